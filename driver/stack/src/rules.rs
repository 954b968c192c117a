//! The rules about the depth of the stack.

use crate::entries::Found;
use crate::entry::{Cause, Role, Step, Via};
use crate::link::{Id, Linked};
use crate::recursion::Recursion;
use crate::worst::{self, Bound, Cycle};
use crate::{Analysis, Mode, estimate};
use coretrace_finding::words::bare_name;
use coretrace_finding::{Confidence, Finding, Note, Place, Rule, Severity};
use coretrace_ir::InstId;

/// How many calls of a path a finding shows.
const STEPS_SHOWN: usize = 32;

pub const TOO_LARGE: Rule = Rule {
    id: "StackFrameTooLarge",
    cwe: 121,
    severity: Severity::Error,
    title: "Stack use passes the limit",
    explanation: "A function and the deepest chain of calls under it need more stack than `--stack-limit`, or a thread or task \
        needs more than it is created with, or is created with more than its buffer holds. Without `--require-bounds` it is \
        a warning where the path rests on a choice among the targets of a pointer or among C libraries, on the bound of a \
        block of variable size, or on an estimate of a task's frames. It is advice where that estimate fits without its \
        scalar locals, which an optimiser keeps in registers.\n\n\
        Move the largest locals to the heap or to static storage, or enlarge the stack. `coretrace-driver stack` shows \
        the path.",
};

const UNCONDITIONAL: Rule = Rule {
    id: "Recursion.Unconditional",
    cwe: 674,
    severity: Severity::Error,
    title: "Recursion with no way out",
    explanation: "Every path through the function calls it again, directly or through other functions, before it can return. \
        The stack overflows, or the optimiser makes an endless loop of it.\n\n\
        Add the case that ends the recursion, or call the function that was meant.",
};

const DETECTED: Rule = Rule {
    id: "Recursion.Detected",
    cwe: 674,
    severity: Severity::Info,
    title: "Recursion",
    explanation: "The function calls itself, directly or through other functions, so its use of the stack depends on the data.\n\n\
        Use a loop, or state the greatest depth in a `--stack-model`.",
};

const NOT_BOUNDED: Rule = Rule {
    id: "StackNotBounded",
    cwe: 770,
    severity: Severity::Error,
    title: "Stack use has no bound",
    explanation: "The figure of an entry point, thread, task or interrupt is only \"at least\", or is unbounded, or the size of \
        a task's stack is not known. The rule speaks only under `coretrace-driver stack --require-bounds`.\n\n\
        State what is missing in a `--stack-model`: the cost of a function, the targets of a pointer, a depth of \
        recursion, or the size of a block or a stack.",
};

pub static RULES: &[&Rule] = &[&TOO_LARGE, &UNCONDITIONAL, &DETECTED, &NOT_BOUNDED];

fn too_large(
    place: Place,
    what: &str,
    limit: &str,
    (bytes, bound): (u64, Bound),
    path: &[Step],
    is_sure: bool,
) -> Finding {
    let least = if bound == Bound::Bounded { "" } else { "at least " };
    let mut finding = TOO_LARGE.finding(place, format!("{what} needs {least}{bytes} bytes of stack, {limit}"));
    let note = |step: &Step| {
        let times = if step.times > 1 { format!(", {} times", step.times) } else { String::new() };
        Note {
            place: step.place(),
            message: format!("`{}` takes {} bytes{times}", bare_name(&step.function), step.bytes),
        }
    };
    let placed = path.iter().filter(|step| step.line > 0);
    finding.related =
        placed.clone().max_by_key(|step| step.bytes.saturating_mul(step.times)).map(note).into_iter().collect();
    finding.trace = placed.filter(|_| path.len() > 1).take(STEPS_SHOWN).map(note).collect();
    finding.related.retain(|note| note.place != finding.place);
    finding.subject = bare_name(&finding.place.function).into_owned();
    if !is_sure {
        (finding.severity, finding.confidence) = (Severity::Warning, Confidence::Medium);
    }
    finding
}

impl Analysis<'_, '_, '_> {
    /// `None` unless the node's worst path passes the limit.
    pub(crate) fn over_limit(&self, node: usize, source: Id) -> Option<Finding> {
        let (worst, limit) = (&self.solution.worst[node], self.context.settings.limit);
        (worst.bytes > limit).then_some(())?;
        let path = self.steps(node, 4 * STEPS_SHOWN);
        // A block's bound is that of its worst caller. Against the usual limit, the rules for blocks judge it better.
        let variable = path.iter().map(|step| step.variable.saturating_mul(step.times)).fold(0, u64::saturating_add);
        (self.context.settings.is_limit_given || worst.bytes.saturating_sub(variable) > limit).then_some(())?;
        // The part of the path that runs whenever its calls are made.
        let sure = path.iter().take_while(|step| step.via != Via::Choice);
        let sure = sure.map(|step| step.bytes.saturating_sub(step.variable).saturating_mul(step.times));
        let is_sure = self.context.settings.require_bounds || sure.fold(0, u64::saturating_add) > limit;
        let place = self.context.linked.place_of(source, None);
        let (what, limit) =
            (format!("`{}`", bare_name(&place.function)), format!("which exceeds the limit of {limit}"));
        Some(too_large(place, &what, &limit, (worst.bytes, worst.bound), &path, is_sure))
    }

    /// `has_main_stack` says that another entry stands for `main` with the interrupts.
    pub(crate) fn judge(&self, found: &Found, has_main_stack: bool) -> Option<Finding> {
        let (settings, entry, what) = (self.context.settings, &found.entry, found.entry.title());
        let placed = || entry.path.iter().find(|step| step.line > 0).map(Step::place);
        let whole =
            || Place { file: self.context.home.to_owned(), function: entry.function.clone(), ..Place::default() };
        let place = found.created_at.clone().or_else(placed).unwrap_or_else(whole);
        if let (Some(declared), Some(buffer)) = (found.declared_size, entry.stack_size) {
            let message = format!("{what} is created with {declared} bytes of stack, but its buffer has {buffer}");
            return Some(Finding { subject: what, ..TOO_LARGE.finding(place, message) });
        }
        // A function that passes the limit by itself has its own finding.
        let is_told =
            |size| entry.kind == Role::Main && (has_main_stack || size == settings.limit && entry.bytes > size);
        if let Some(size) = entry.stack_size.filter(|&size| entry.needed() > size && !is_told(size)) {
            let is_sure = settings.require_bounds || settings.mode == Mode::Abi && found.is_sure;
            let spare = if entry.bytes > size {
                String::new()
            } else {
                format!(", of which {} must stay spare", entry.reserved)
            };
            let limit = format!("but its stack has {size}{spare}");
            let finding = too_large(place, &what, &limit, (entry.bytes, entry.bound), &entry.path, is_sure);
            let may_fit = !is_sure && entry.needed().saturating_sub(self.excess(found.node)) <= size;
            let severity = if may_fit { Severity::Info } else { finding.severity };
            return Some(Finding { subject: what, severity, ..finding });
        }
        let message = match entry.reasons.iter().find(|reason| reason.cause == Cause::Size) {
            _ if !settings.require_bounds => return None,
            _ if entry.bound != Bound::Bounded => {
                let reason = entry.reasons.first().map_or("", |reason| &reason.text);
                format!("the stack of {what} has no known bound: {reason}")
            }
            Some(reason) if entry.has_own_stack() => format!("{what} needs {} bytes, but {}", entry.bytes, reason.text),
            _ => return None,
        };
        Some(Finding { subject: what, ..NOT_BOUNDED.finding(place, message) })
    }

    /// How much of an estimate may not be needed: the calls through pointers that nothing is seen to set, whose targets
    /// are a guess, and the scalars, which an optimiser keeps in registers.
    fn excess(&self, node: usize) -> u64 {
        if self.context.settings.mode != Mode::Ir {
            return 0;
        }
        let (linked, sure) = (self.context.linked, worst::solve(&self.graph.without_unset_calls()));
        let in_registers = sure.path(node).filter_map(|hop| {
            let id = self.graph.nodes[hop.node].source?;
            Some(estimate::in_registers(linked.module(id), linked.body(id)?).saturating_mul(hop.times))
        });
        let guessed = self.solution.worst[node].bytes.saturating_sub(sure.worst[node].bytes);
        in_registers.fold(guessed, u64::saturating_add)
    }

    pub(crate) fn recursion(&self, recursion: &Recursion, id: Id, cycle: Cycle) -> Option<Finding> {
        let linked = self.context.linked;
        let is_wanted = self.context.settings.advice && !matches!(cycle, Cycle::Limited(_));
        let advice = || {
            recursion.direct.get(&id).filter(|_| is_wanted).map(|&call| calls_itself(linked, id, &DETECTED, call, ""))
        };
        endless_recursion(linked, recursion, id).or_else(|| Some(Finding { confidence: Confidence::Low, ..advice()? }))
    }
}

pub(crate) fn endless_recursion(linked: &Linked, recursion: &Recursion, id: Id) -> Option<Finding> {
    recursion.unconditional.get(&id).map(|&call| calls_itself(linked, id, &UNCONDITIONAL, call, " on every path"))
}

fn calls_itself(linked: &Linked, id: Id, rule: &Rule, (inst, callee): (InstId, Id), every: &str) -> Finding {
    let name = bare_name(linked.name(id)).into_owned();
    let through = if callee == id { String::new() } else { format!(", through `{}`", bare_name(linked.name(callee))) };
    let message = format!("`{name}` calls itself{every}{through}");
    Finding { subject: name, ..rule.finding(linked.place_of(id, Some(inst)), message) }
}
