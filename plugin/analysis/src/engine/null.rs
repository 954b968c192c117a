//! Uses of pointers that may be null, and what evidence there is that they are.

use super::Executor;
use super::access::Halt;
use super::event::{Access, Event, Failure, Filter, Null};
use crate::domain::{Entry, Kind, Range, Stamp, Term, Traits, Value};
use crate::heap::State;
use crate::program::{Body, EntityId, block_of, expects_null, is_required};
use crate::trace::{Step, What};
use coretrace_ir::Operand;
use coretrace_ir::{Op, Scalar};

impl Executor<'_> {
    /// A null pointer that is no evidence by itself, until the code tests it.
    pub(super) fn failure(&mut self, state: &mut State) -> Value {
        let null = self.heap.terms.fresh(Kind::Fresh, Traits::POINTER);
        self.heap.solver(state).assume(null, Range::exactly(0));
        null
    }

    pub(super) fn require_object(&mut self, state: &mut State, access: Access, base: Term) -> Result<(), Halt> {
        let address = Value::of(base);
        if !state.constraints.may_be(&self.heap.terms, address, 0) {
            return Ok(());
        }
        if self.heap.range(state, address).single().is_some() {
            return Err(self.null_used(state, access, Some(base)));
        }
        if let Some(&cause) = self.calls.results.get(&base) {
            self.claim = Some((address, Range::exactly(0)));
            self.announce_null(state, access, cause, None);
            self.claim = None;
        }
        if self.trace.here.frame == 0 && access.by.is_none() {
            self.trace.record(state, What::Used(base));
        }
        self.heap.solver(state).assume(address, Range::at_least(1));
        Ok(())
    }

    pub(super) fn null_used(&mut self, state: &mut State, access: Access, atom: Option<Term>) -> Halt {
        self.lossy = true;
        if let Some((cause, filter)) = self.cause_of_null(state, access.pointer.tag, atom) {
            self.announce_null(state, access, cause, filter);
        }
        Halt
    }

    fn announce_null(&mut self, state: &State, access: Access, cause: Null, filter: Option<Filter>) {
        let screened = || match cause {
            Null::Assigned(_) | Null::Returned { why: Failure::Allocation, .. } => None,
            Null::Tested(since) | Null::Exhausted(since) | Null::Returned { call: since, .. } => {
                self.is_screened(state, since).then_some(Filter::Screened)
            }
        };
        let filter = filter.or_else(screened);
        self.announce(state, &Event::Null { access, cause, filter });
    }

    /// The evidence that a pointer is null: a constant that arose at `born`, or an atom that the path has pinned.
    pub(super) fn cause_of_null(
        &self,
        state: &State,
        born: Stamp,
        atom: Option<Term>,
    ) -> Option<(Null, Option<Filter>)> {
        let (own, atom) = (atom, atom.map(|atom| self.heap.merged_nulls.get(&atom).copied().unwrap_or(atom)));
        let is_it = |value: Value| {
            atom.map_or(born != 0 && value.tag == born, |atom| value.term == atom || Some(value.term) == own)
        };
        let source = self.trace.step(born);
        let is_callees = atom.is_none()
            && born != 0
            && (!self.trace.is_active(source.site) || matches!(source.what, What::Summarised | What::Outcome { .. }));
        let returned = match (atom, source.what) {
            (Some(atom), _) => self.calls.results.get(&atom).copied(),
            (None, What::Outcome { callee, is_allocation_failure, .. }) => {
                let why = match is_allocation_failure {
                    true => Failure::Allocation,
                    false if self.is_accessor(callee) => Failure::Possible,
                    false => Failure::Shown,
                };
                Some(Null::Returned { call: born, callee, why })
            }
            _ => None,
        };
        let (mut stopped, mut caution) = (None, None);
        for (stamp, step) in self.trace.path(state) {
            match step.what {
                What::MayStop => stopped = Some(Filter::MayHaveStopped),
                What::FoundNull(value) if is_it(value) && (is_callees || atom.is_some()) => {
                    return Some((Null::Tested(stamp), stopped));
                }
                // What a callee was taken to do can leave a null behind, or make the next one return it.
                What::Outcome { is_allocation_failure: false, .. } if is_callees && returned.is_none() => {
                    caution = Some(Filter::Caution);
                }
                _ if step.assumption().zip(atom).is_some_and(|(it, atom)| self.heap.terms.mentions(it.0, atom)) => {
                    // A test inside a callee that has returned is that callee's caution, and says nothing of this pointer.
                    let is_own = self.trace.is_active(step.site) && !self.trace.in_system_code(step.site);
                    let function = self.trace.frame(step.site).body.function;
                    let is_meant =
                        !matches!(step.what, What::Choice { operand, .. } if !expects_null(function, operand));
                    // What a loop changes is forgotten for its later iterations, with all that kept it from being null.
                    let is_forgotten = matches!(self.trace.step(step.parent).what, What::LaterIteration)
                        && atom.is_some_and(|atom| self.heap.terms.traits(atom).imprecise);
                    let cause = if self.is_in_earlier_loop(step) { Null::Exhausted } else { Null::Tested };
                    return Some(match returned {
                        Some(returned) if !is_own || !is_meant => (returned, stopped),
                        _ if !is_own || !is_meant => (cause(stamp), Some(Filter::Caution)),
                        _ => (cause(stamp), is_forgotten.then_some(Filter::Imprecise).or(stopped)),
                    });
                }
                _ => {}
            }
        }
        returned.map(|cause| (cause, None)).or(atom.is_none().then_some((Null::Assigned(born), caution)))
    }

    /// Whether the path's last step has taken a pointer of the caller's to be null.
    pub(super) fn has_just_found_null(&self, state: &State) -> bool {
        let Some((condition, _)) = self.trace.step(state.trace).assumption() else { return false };
        matches!(*self.heap.terms.kind(condition.term), Kind::IsZero(tested)
            if self.heap.terms.traits(tested.term).pointer && self.heap.terms.entry(tested) != Entry::No && !self.heap.is_held(state, tested.term))
    }

    /// Whether a function neither searches nor acquires. Its null then says only that it was asked for what is not there.
    fn is_accessor(&self, callee: EntityId) -> bool {
        let is_plain = |body: Body| {
            let insts = || body.function.insts.values().iter();
            body.layout.nest.loops.is_empty()
                && insts().any(|inst| matches!(inst.op, Op::Load { .. }))
                && !insts().any(|inst| inst.scalar == Some(Scalar::Pointer) && matches!(inst.op, Op::Call(_)))
        };
        self.program.body(callee).is_some_and(is_plain)
    }

    /// Whether the current place lies behind some other test made since `test`, which may well imply it.
    pub(super) fn is_screened(&self, state: &State, test: Stamp) -> bool {
        self.trace.path(state).take_while(|step| step.0 > test).any(|(_, step)| {
            let What::Choice { operand, truth, .. } = step.what else { return false };
            let onward =
                self.trace.chain(self.trace.here).find(|site| site.frame == step.site.frame).and_then(|site| site.inst);
            onward.is_some_and(|inst| is_required(self.trace.frame(step.site).body.function, operand, truth, inst))
        })
    }

    /// Whether a choice was made in a loop that does not hold the current place.
    pub(super) fn is_in_earlier_loop(&self, step: &Step) -> bool {
        let Body { function, layout, .. } = self.trace.frame(step.site).body;
        let onward = self.trace.chain(self.trace.here).find(|site| site.frame == step.site.frame);
        let (What::Choice { operand: Operand::Inst(test), .. }, Some(now)) =
            (step.what, onward.and_then(|site| site.inst))
        else {
            return false;
        };
        let nest = &layout.nest;
        nest.innermost[block_of(function, test)]
            .is_some_and(|id| !nest.loops[id].holds(nest.position[block_of(function, now)]))
    }
}
