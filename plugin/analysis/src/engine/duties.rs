//! Follows the [duties](crate::program::Duties) of the function under analysis along its paths, and finds the way out
//! that forgets one.

use super::Executor;
use super::event::Event;
use crate::domain::{Entry, Term};
use crate::domain::{Stamp, Value};
use crate::heap::State;
use crate::heap::object::Life;
use crate::heap::{Debts, Exit, NEGATIVE, Path, ZERO, signs};
use crate::models::Effect;
use crate::program::{Acquires, Duties, Duty, EntityId};
use crate::summary::{Data, Ending, Form};
use crate::trace::Site;
use coretrace_ir::Operand;
use coretrace_ir::{BlockId, InstId, Location, Op, Scalar};

#[derive(Default)]
pub struct Ledger {
    duties: Duties,
    /// When each duty first arose.
    since: Vec<Stamp>,
    /// What the executor has itself followed of each.
    resources: Vec<(usize, Term)>,
}

impl Ledger {
    pub fn new(duties: Duties) -> Self {
        Self { since: vec![0; duties.all.len()], resources: Vec::new(), duties }
    }

    pub fn cross(&self, debts: &mut Debts, from: BlockId, to: BlockId) {
        if debts.owed | debts.doubted != 0
            && let Some(change) = self.duties.edges.get(&(from, to))
        {
            debts.owed |= debts.doubted & change.gets & !debts.shared;
            debts.end(change.ends);
        }
    }
}

impl Executor<'_> {
    /// For an instruction of the function under analysis that has just run.
    pub(super) fn update_debts(&mut self, inst: InstId, paths: &mut [Path]) {
        if self.ledger.duties.all.is_empty() || self.trace.here.frame != 0 {
            return;
        }
        let (body, change) = (self.trace.body(), self.ledger.duties.changes.get(&inst).copied().unwrap_or_default());
        let mut kept = 0;
        if let Op::Call(call) = &body.function.insts[inst].op {
            let program = self.program;
            for (index, set) in self.ledger.duties.lent.get(&inst).cloned().into_iter().flatten() {
                let mut callees = program.callees(body.entity, call).peekable();
                let may_keep = index.is_none_or(|at| {
                    !program.keeping_at(body.entity, call.callee).only_borrows(at)
                        && (callees.peek().is_none() || callees.any(|it| self.may_keep(it, at)))
                });
                kept |= if may_keep { set } else { 0 };
            }
        }
        for Path { state, registers, .. } in paths {
            let debts = &mut state.debts;
            debts.owed |= debts.doubted & change.goes_on;
            debts.paid |= (debts.owed | debts.doubted) & change.releases;
            debts.end(change.releases | change.ends | change.tells & debts.shared);
            debts.lend(kept);
            for at in (0..self.ledger.since.len()).filter(|at| (change.gets | change.may_get) >> at & 1 != 0) {
                self.incur(state, registers, at, change.gets != 0);
            }
        }
    }

    /// For an edge that a path of the function under analysis has chosen to take.
    pub(super) fn waive(&mut self, state: &mut State, from: BlockId, to: BlockId) {
        let waived = self.ledger.duties.edges.get(&(from, to)).map_or(0, |change| change.waives);
        let resources = self.ledger.resources.iter().filter(|it| waived >> it.0 & 1 != 0 && self.trace.here.frame == 0);
        resources.for_each(|it| self.heap.escape(state, Value::of(it.1)));
    }

    /// Starts a duty, unless the local gets a null or what the caller already holds.
    fn incur(&mut self, state: &mut State, registers: &[Value], at: usize, is_result: bool) {
        let (body, Duty { source, local, .. }) = (self.trace.body(), self.ledger.duties.all[at]);
        let value = match (source, local) {
            (None, _) => None,
            (Some(call), _) if is_result => Some(registers[body.layout.register(call)]),
            (_, Operand::Inst(load))
                if let Op::Load { address: Operand::Slot(slot), .. } = body.function.insts[load].op =>
            {
                let slot = self.trace.slot_address(&mut self.heap, slot).term;
                let held = self.heap.cells(state, self.heap.start_of(slot), 0, self.heap.word())[0].content.value();
                let Some(held) = held.filter(|it| *it == Value::of(it.term) && it.term >= self.calls.horizon) else {
                    return;
                };

                Some(held)
            }
            _ => return,
        };
        let mut is_shared = false;
        if let Some(value) = value {
            let Some(object) = self.heap.object_of(value).filter(|&it| self.heap.is_held(state, it)) else { return };
            let (program, op) = (self.program, source.map(|call| &body.function.insts[call].op));
            let call = if let Some(Op::Call(call)) = op { Some(call) } else { None };
            let callees = || call.into_iter().flat_map(|call| program.callees(body.entity, call));
            let is_counted = callees().any(|callee| program.entities[callee].acquires == Acquires::Reference);
            if self.heap.local(object).is_some() || self.heap.terms.traits(object).entry != Entry::No && !is_counted {
                return;
            } else if self.heap.resource(object).is_some() {
                self.ledger.resources.push((at, object));
            }
            // What is not seen to be new may have come out of a cache or a list.
            let is_seen = |callee: EntityId| program.entities[callee].symbol.is_defined() && !is_counted;
            is_shared = !self.heap.is_private(state, object)
                && (self.heap.resource(object).is_some() || callees().any(is_seen));
        }
        state.debts.begin(1 << at, is_shared);
        if self.ledger.since[at] == 0 {
            let (here, location) =
                (self.trace.here, source.map_or(body.function.location, |it| body.function.insts[it].location));
            self.trace.here = Site { location, inst: source, frame: 0 };
            (self.ledger.since[at], self.trace.here) = (self.trace.mark(), here);
        }
    }

    /// Whether the executor has followed the resource well enough to know that it is released, null, or still private.
    fn is_accounted_for(&self, state: &State, at: usize) -> bool {
        let mut objects =
            self.ledger.resources.iter().filter(|it| it.0 == at).filter_map(|it| Some((it.1, state.object(it.1)?)));
        objects
            .any(|(base, object)| object.life != Life::Live || object.escaped == 0 || !self.heap.is_held(state, base))
    }

    /// Whether a callee may store, return or release an argument.
    fn may_keep(&mut self, callee: EntityId, index: usize) -> bool {
        if let Some(model) = self.program.model(callee) {
            return model.applies(|effect, operands| {
                use Effect::*;
                let is_given = operands.iter().any(|operand| operand.argument() == Some(index as u32));
                effect == Opaque || is_given && matches!(effect, Keep | Attach | Reallocate | Return | Store)
            });
        }
        let Some((summary, cases)) = self.summary_of(callee).and_then(|it| Some((it, it.cases.as_ref()?))) else {
            return self
                .program
                .promised(callee)
                .is_none_or(|it| it.lent.checked_shr(index as u32).is_none_or(|bits| bits & 1 == 0));
        };
        let declared = self.program.entities[callee].symbol.body().map_or(0, |it| it.parameters.len());
        let is_it = |value: &crate::summary::Expr| {
            let is_parameter = |it: &crate::summary::Expr| {
                it.scale != 0
                    && matches!(summary.atoms[it.atom as usize].form, Form::Parameter(own) if own as usize == index)
            };
            is_parameter(value)
                || value.scale != 0
                    && match &summary.atoms[value.atom as usize].form {
                        Form::Unknown { origins, .. } => origins.iter().any(|it| !it.1 && is_parameter(&it.0)),
                        Form::Sum(parts) => parts.iter().any(is_parameter),
                        _ => false,
                    }
        };
        cases.iter().any(|case| {
            let mut stores = case.objects.iter().flat_map(|change| &change.writes);
            case.kept >> index.min(declared).min(63) & 1 != 0
                || matches!(&case.ending, Ending::Returns(Some(value)) if is_it(value))
                || stores.any(|store| matches!(&store.data, Data::Value { value, .. } if is_it(value)))
        })
    }

    pub(super) fn check_debts(&mut self, exits: &[Exit]) {
        let function = self.trace.body().function;
        let returns: Vec<_> =
            exits.iter().filter(|exit| !exit.throws).map(|exit| (exit, signs(&self.heap, exit))).collect();
        for at in 0..self.ledger.duties.all.len() {
            let duty = &self.ledger.duties.all[at];
            let (local, release, is_parameter) = (duty.local, duty.release, duty.source.is_none());
            let having =
                |set: fn(&Debts) -> u32| returns.iter().filter(move |it| set(&it.0.state.debts) >> at & 1 != 0);
            let count = |set| {
                let mut places: Vec<Location> = having(set).map(|it| it.0.at).collect();
                places.sort_unstable_by_key(|it| (it.line, it.column));
                places.dedup();
                places.len()
            };
            let (paying, owing) = (count(|debts| debts.paid), count(|debts| debts.owed));
            let paid_signs = having(|debts| debts.paid).fold(0, |all, it| all | it.1);
            for &(exit, signs) in having(|debts| debts.owed).filter(|_| paying > 0) {
                // What a callee may have kept, or the caller may still own, is owed only on an exit like those that pay.
                let is_failure = signs == NEGATIVE || signs == ZERO && function.result == Some(Scalar::Pointer);
                let is_alike = function.result.is_some() && signs & !paid_signs == 0;
                let is_deviant = match exit.state.debts.shared >> at & 1 != 0 {
                    _ if is_parameter => paying >= 2 && owing == 1 && is_alike,
                    true => is_failure || is_alike && owing <= paying,
                    false => true,
                };
                if is_deviant && !self.is_accounted_for(&exit.state, at) {
                    self.trace.here =
                        Site { frame: 0, location: function.insts[release].location, inst: Some(release) };
                    let released = self.trace.mark();
                    self.trace.here = Site { frame: 0, location: exit.at, inst: None };
                    let event = Event::Omitted { local, since: self.ledger.since[at], released, exit: exit.at };
                    self.announce(&exit.state, &event);
                }
            }
        }
    }
}
