//! Analyses a program's functions, callees first, and gathers their findings.

use crate::engine::event::Filter;
use crate::engine::{Executor, Setting};
use crate::parallel::map;
use crate::program::{EntityId, Program};
use crate::report::{Report, Reporter, is_unreached, select};
use crate::reuse::{Analysis, Pass, Reuse};
use crate::summary::{Summaries, Summary};
use crate::{Cache, Dropped, Models, Options, Outcome, Refuter, Unfinished, rules};
use coretrace_ir::link::Modules;
use std::panic::{AssertUnwindSafe, catch_unwind};

struct Scheduler<'a> {
    program: &'a Program<'a>,
    summaries: &'a Summaries,
    reuse: Option<Reuse<'a>>,
    options: Options,
}

impl Scheduler<'_> {
    /// Also says whether it came from the cache. A first pass leaves its summary for the callers.
    fn analyze(&self, pass @ (id, is_second_pass): Pass) -> (Analysis, bool) {
        let Self { program, summaries, options, .. } = *self;
        if let Some(cached) = self.reuse.as_ref().and_then(|reuse| reuse.get(pass)) {
            return (cached, true);
        }
        let (body, mut reporter) =
            (program.body(id).expect("only functions with code are scheduled"), Reporter::new(rules::judge));
        let mut executor = Executor::new(Setting { program, summaries, is_second_pass, options }, body, &mut reporter);
        let entry = executor.entry(body);
        let (mut summary, unfinished) = executor.analyze(body, entry);
        let needs_second_pass = executor.lacks_summary();
        let mut consulted: Vec<_> = executor.heap.consulted.into_iter().collect();
        consulted.sort_unstable();
        let Reporter { mut reports, dropped, passed, .. } = reporter;
        summary.has_premises = reports.iter().any(|report| !report.premises.is_empty());
        reports.extend(rules::survey(program, body, &mut consulted, options));
        let analysis = Analysis {
            reports,
            dropped,
            unfinished: unfinished.map(str::to_owned),
            needs_second_pass,
            passed: passed.into_iter().collect(),
        };
        self.reuse.iter().for_each(|reuse| reuse.put(pass, (&analysis, &summary), &consulted));
        if !is_second_pass {
            summaries.insert(id, summary);
        }
        (analysis, false)
    }

    fn guarded(&self, pass: Pass) -> (Analysis, bool) {
        catch_unwind(AssertUnwindSafe(|| self.analyze(pass))).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            self.summaries.insert(pass.0, Summary::default());
            let unfinished = Some(format!("internal error: {}", text.unwrap_or("the engine failed")));
            (Analysis { unfinished, ..Analysis::default() }, false)
        })
    }

    /// A function that calls into its own cycle is analysed again at the end, with the summaries that it lacked.
    fn run(&self, functions: &[EntityId]) -> Vec<(EntityId, (Analysis, bool))> {
        let (mut done, level) = (Vec::with_capacity(functions.len()), |id: EntityId| self.program.entities[id].level);
        for functions in functions.chunk_by(|&a, &b| level(a) == level(b)) {
            done.extend(map(functions, self.options.parallel, |&id| (id, self.guarded((id, false)))));
        }
        let again: Vec<_> = done.extract_if(.., |entry| entry.1.0.needs_second_pass).map(|entry| entry.0).collect();
        done.extend(map(&again, self.options.parallel, |&id| (id, self.guarded((id, true)))));
        done.sort_by_cached_key(|entry| entry.0);
        done
    }
}

/// Analyses the modules as one program. A finding is dropped if the refuter shows its every path to be impossible.
pub fn analyze(
    modules: Modules,
    models: &Models,
    options: Options,
    cache: Option<&dyn Cache>,
    refuter: Option<&dyn Refuter>,
) -> Outcome {
    let options = Options { formulas: refuter.is_some(), ..options };
    let program = &Program::link(modules, models, options.whole_program);
    let summaries = &Summaries::new(program);
    let reuse =
        cache.filter(|_| !options.explains).map(|it| Reuse::new(it, modules, program, summaries, models, options));
    let scheduler = Scheduler { program, summaries, reuse, options };
    let is_wanted =
        |&id: &EntityId| program.entities[id].symbol.body().is_some() && (options.system || !program.is_system(id));
    let mut functions: Vec<_> = program.entities.ids().filter(is_wanted).collect();
    functions.sort_by_cached_key(|&id| program.entities[id].level);

    let mut outcome = Outcome { functions: functions.len(), ..Outcome::default() };
    // The concurrency rules need no summaries, so their serial parts run beside the engine.
    let run_engine = || scheduler.run(&functions);
    let mut run_threads = || crate::threads::analyze(program, models, options, scheduler.reuse.as_ref(), &mut outcome);
    let (mut done, hazards) =
        if options.parallel { rayon::join(run_engine, run_threads) } else { (run_engine(), run_threads()) };
    let mut reports = Vec::new();
    let calls = done
        .iter_mut()
        .flat_map(|&mut (id, ref mut done)| done.0.passed.drain(..).map(move |(call, it)| ((id, call), it)));
    let passed = calls.collect();
    for (id, (analysis, is_reused)) in done {
        let place = || program.place(id, program.entities[id].symbol.body().expect("it was analysed").location);
        for report in analysis.reports {
            if is_unreached(program, id, &report, &passed) {
                outcome.dropped.push(Dropped { finding: report.finding, filter: Filter::Unreached.name().to_owned() });
            } else {
                reports.push(report);
            }
        }
        outcome.dropped.extend(analysis.dropped);
        outcome.reused += usize::from(is_reused);
        outcome.unfinished.extend(analysis.unfinished.map(|reason| Unfinished { place: place(), reason }));
        let summary = options.explains.then(|| summaries.visible(program, None, id)).flatten();
        outcome.summaries.extend(summary.map(|summary| (place(), summary.text(program))));
    }
    if let Some(refuter) = refuter {
        let is_refuted = |report: &Report| {
            !report.paths.is_empty() && report.paths.iter().all(|path| refuter.refutes(&report.finding.rule, path))
        };
        let mut refuted = map(&reports, options.parallel, is_refuted).into_iter();
        let before = reports.len();
        reports.retain(|_| refuted.next() == Some(false));
        outcome.refuted = before - reports.len();
    }
    reports.extend(hazards.iter().filter_map(rules::judge_hazard).map(Report::of));
    reports.extend(rules::survey_members(program, options));
    outcome.findings = select(program, reports, &mut outcome.dropped);
    let is_reported = |dropped: &Dropped| {
        let from = outcome.findings.partition_point(|finding| finding.place < dropped.finding.place);
        let mut here = outcome.findings[from..].iter().take_while(|finding| finding.place == dropped.finding.place);
        here.any(|finding| (&finding.rule, &finding.exit) == (&dropped.finding.rule, &dropped.finding.exit))
    };
    outcome.dropped.retain(|dropped| options.explains && !is_reported(dropped));
    outcome.dropped.sort();
    outcome.dropped.dedup_by(|a, b| {
        (&a.finding.place, &a.finding.rule, &a.filter) == (&b.finding.place, &b.finding.rule, &b.filter)
    });
    outcome.unfinished.sort();
    outcome.summaries.sort();
    outcome
}
