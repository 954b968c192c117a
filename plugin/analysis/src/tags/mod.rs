//! Checks tagged unions and downcasts against an annotation. The engine runs each function and keeps, beside each
//! path, the set of values that each tag can have. A function that trusts the tag of a parameter passes the question
//! on to its callers.

mod annotation;
mod conditions;
mod infer;
mod known;
mod plan;
mod pointees;
mod report;
mod schema;
mod set;
mod syntax;
mod tracker;

pub use annotation::Annotation;
pub(crate) use annotation::Type;
pub use infer::infer;
pub use report::{Cast, RULES, Verdict, findings};
pub use schema::Schema;
pub use syntax::Problem;

use crate::engine::Setting;
use crate::program::{EntityId, Program};
use crate::summary::Summaries;
use crate::{Models, Options, Unfinished, parallel};
use coretrace_ir::link::Modules;
use coretrace_ir::{InstId, Op, Operand};
use plan::{Plan, Want};
use pointees::{Pointees, Signatures};
use rustc_hash::{FxHashMap, FxHashSet};
use set::Set;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Use {
    Read,
    Write,
    Retag,
    Downcast,
    Restrict,
    /// The payload's address is passed on, or an array in it is indexed.
    Untyped,
}

/// A use that only some tags allow.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Demand {
    pub origin: (EntityId, InstId),
    /// The pointer, among the operands at the origin.
    pub pointer: Operand,
    pub binding: usize,
    pub how: Use,
    pub want: Want,
    /// It is a downcast of a pointer that is only used as the base, and may be declared as something else.
    pub is_guess: bool,
}

/// A demand on the tag that lies `offset` into a parameter.
#[derive(Clone, PartialEq)]
pub(crate) struct Requirement {
    pub parameter: usize,
    pub offset: i64,
    pub demand: Demand,
}

/// How a demand fared on one path.
pub(crate) struct Observation {
    /// The instruction of the function under analysis: the origin, or a call that leads there.
    pub inst: InstId,
    pub demand: Demand,
    pub tags: Set,
    pub verdict: Verdict,
}

pub(crate) struct Checker<'a> {
    pub schema: &'a Schema,
    pub plans: FxHashMap<EntityId, Plan>,
    pub requirements: FxHashMap<EntityId, Vec<Requirement>>,
    /// Functions whose every caller is in sight, and is analysed after them.
    pub answered_for: FxHashSet<EntityId>,
}

#[derive(Default)]
pub struct Checked {
    pub casts: Vec<Cast>,
    pub unfinished: Vec<Unfinished>,
}

/// Checks the modules as one program.
pub fn check(modules: Modules, models: &Models, options: Options, schema: &Schema) -> Checked {
    let program = Program::link(modules, models, options.whole_program);
    let (observed, unfinished) = observe(&program, options, schema);
    let casts = observed.iter().flat_map(|(function, seen)| report::casts(&program, schema, *function, seen));
    Checked { casts: casts.collect(), unfinished }
}

type Observed = Vec<(EntityId, Vec<Observation>)>;

fn observe(program: &Program, options: Options, schema: &Schema) -> (Observed, Vec<Unfinished>) {
    let level = |id: EntityId| program.entities[id].level;
    let mut bodies: Vec<_> = program.entities.ids().filter_map(|id| program.body(id)).collect();
    bodies.retain(|body| options.system || !body.system);
    bodies.sort_by_key(|body| level(body.entity));

    let (plans, requirements, answered_for) = Default::default();
    let mut checker = Checker { schema, plans, requirements, answered_for };
    let (mut signatures, mut open) = (Signatures::default(), FxHashSet::default());
    for &body in &bodies {
        let pointees = Pointees::new(body, schema, &signatures);
        checker.plans.insert(body.entity, plan::plan(program, body, schema, &pointees));
        signatures.insert(body.entity, pointees.signature());
        for inst in body.function.insts.values() {
            let Op::Call(call) = &inst.op else { continue };
            let Some(callee) = pointees::callee(body, call) else { continue };
            let is_later = level(callee) < level(body.entity) && program.model(callee).is_none();
            if is_later { &mut checker.answered_for } else { &mut open }.insert(callee);
        }
    }
    for (index, module) in program.modules.iter().enumerate() {
        open.extend(module.symbols.iter().filter(|it| it.1.address_taken).map(|it| program.entity_of(index, it.0)));
    }
    checker.answered_for.retain(|function| !open.contains(function));

    let (summaries, mut observed, mut unfinished) = (Summaries::new(program), Vec::new(), Vec::new());
    for bodies in bodies.chunk_by(|a, b| level(a.entity) == level(b.entity)) {
        let results = parallel::map(bodies, options.parallel, |&body| {
            catch_unwind(AssertUnwindSafe(|| {
                tracker::check_tags(
                    Setting { program, summaries: &summaries, options, is_second_pass: false },
                    body,
                    &checker,
                )
            }))
            .ok()
        });
        for (body, result) in bodies.iter().zip(results) {
            let reason = match &result {
                Some(result) => (!result.finished).then_some("it ran out of budget"),
                None => Some("internal error: the engine failed"),
            };
            let place = program.place(body.entity, body.function.location);
            unfinished.extend(reason.map(|reason| Unfinished { place, reason: reason.to_owned() }));
            if let Some(result) = result {
                summaries.insert(body.entity, result.summary);
                checker.requirements.insert(body.entity, result.requirements);
                observed.push((body.entity, result.observations));
            }
        }
    }
    (observed, unfinished)
}
