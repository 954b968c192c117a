//! Analyses a program's functions, callees first, and gathers their findings.

use crate::engine::{Executor, Setting};
use crate::parallel::map;
use crate::program::{EntityId, Program};
use crate::report::Reporter;
use crate::reuse::Reuse;
use crate::summary::{Analysis, Report, Summaries};
use crate::{Cache, Models, Options, Outcome, Refuter, Unfinished, rules};
use coretrace_finding::Finding;
use coretrace_ir::link::Modules;
use rustc_hash::FxHashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[derive(Default)]
struct Done {
    reports: Vec<Report>,
    reused: bool,
    unfinished: Option<String>,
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
    let program = Program::link(modules, models, options.whole_program);
    let summaries = Summaries::new(&program);
    let reuse = cache.map(|cache| Reuse::new(cache, modules, &program, &summaries, models, options));
    let is_wanted =
        |&id: &EntityId| program.entities[id].symbol.body().is_some() && (options.system || !program.is_system(id));
    let mut functions: Vec<_> = program.entities.ids().filter(is_wanted).collect();
    functions.sort_by_key(|&id| program.entities[id].level);

    let analyze_one = |id: EntityId| {
        let cached = reuse.as_ref().and_then(|reuse| reuse.get(id));
        let reused = cached.is_some();
        let analysis = cached.unwrap_or_else(|| {
            let body = program.body(id).expect("only functions with code are scheduled");
            let mut reporter = Reporter::new(rules::judge);
            let mut executor =
                Executor::new(Setting { program: &program, summaries: &summaries, options }, body, &mut reporter);
            let entry = executor.entry(body);
            let (summary, finished) = executor.analyze(body, entry);
            let mut consulted: Vec<_> = executor.heap.consulted.into_iter().collect();
            consulted.sort_unstable();
            let mut analysis = Analysis { summary, reports: reporter.reports, finished, consulted };
            analysis.reports.extend(rules::survey(&program, body, &mut analysis.consulted, options));
            reuse.iter().for_each(|reuse| reuse.put(id, &analysis));
            analysis
        });
        summaries.insert(id, analysis.summary);
        Done {
            reports: analysis.reports,
            reused,
            unfinished: (!analysis.finished).then(|| "it ran out of budget".to_owned()),
        }
    };
    let guarded = |&id: &EntityId| {
        catch_unwind(AssertUnwindSafe(|| analyze_one(id))).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Done {
                unfinished: Some(format!("internal error: {}", text.unwrap_or("the engine failed"))),
                ..Done::default()
            }
        })
    };

    let mut outcome = Outcome { functions: functions.len(), ..Outcome::default() };
    let mut reports = Vec::new();
    let mut run_engine = || {
        for level in functions.chunk_by(|&a, &b| program.entities[a].level == program.entities[b].level) {
            for (&id, done) in level.iter().zip(map(level, options.parallel, guarded)) {
                reports.extend(done.reports);
                outcome.reused += usize::from(done.reused);
                let location = program.entities[id].symbol.body().map(|function| function.location);
                outcome.unfinished.extend(
                    done.unfinished
                        .zip(location)
                        .map(|(reason, at)| Unfinished { place: program.place(id, at), reason }),
                );
            }
        }
    };
    // The concurrency rules need no summaries, so their serial parts run beside the engine.
    let mut unfinished = Vec::new();
    let mut run_threads = || crate::threads::analyze(&program, models, options, reuse.as_ref(), &mut unfinished);
    let ((), hazards) =
        if options.parallel { rayon::join(run_engine, run_threads) } else { (run_engine(), run_threads()) };
    outcome.unfinished.extend(unfinished);
    if let Some(refuter) = refuter {
        let is_refuted = |report: &Report| {
            !report.paths.is_empty() && report.paths.iter().all(|path| refuter.refutes(&report.finding.rule, path))
        };
        let mut refuted = map(&reports, options.parallel, is_refuted).into_iter();
        let before = reports.len();
        reports.retain(|_| refuted.next() == Some(false));
        outcome.refuted = before - reports.len();
    }
    let hazards = hazards.iter().filter_map(rules::judge_hazard);
    reports.extend(hazards.map(|finding| Report { chain: vec![finding.place.clone()], paths: Vec::new(), finding }));
    outcome.findings = distinct(reports);
    outcome.unfinished.sort();
    outcome
}

/// Drops a fault that a callee has by itself from its callers, and one in a header from all files but one.
fn distinct(reports: Vec<Report>) -> Vec<Finding> {
    let own: FxHashSet<_> = reports.iter().map(|report| (&report.finding.rule, &report.chain[..])).collect();
    let is_inherited = |report: &Report| {
        (1..report.chain.len()).any(|skip| own.contains(&(&report.finding.rule, &report.chain[skip..])))
    };
    let mut findings: Vec<_> =
        reports.iter().filter(|report| !is_inherited(report)).map(|report| report.finding.clone()).collect();
    findings.sort_by(|a, b| spot(a).cmp(&spot(b)).then_with(|| a.cmp(b)));
    findings.dedup_by(|a, b| a.place.line != 0 && spot(a) == spot(b));
    findings.sort();
    findings
}

fn spot(Finding { place, rule, exit, .. }: &Finding) -> impl Ord {
    (&place.file, place.line, place.column, rule, exit.as_ref().map(|exit| (exit.line, exit.column)))
}
