//! The effects on what escapes, on sinks, and on the path itself.

use super::{Case, Given};
use crate::domain::{Entry, Guard, Kind, Value};
use crate::engine::access::Halt;
use crate::engine::event::{Event, Sink};
use crate::models::Effect;
use crate::program::Footprint;
use crate::trace::What;
use coretrace_ir::Operand;

impl Case<'_, '_> {
    /// Ends the case unless the value can be other than zero.
    fn require(&mut self, value: Value, is_supposed: bool) -> Result<(), Halt> {
        let (executor, state) = (&mut *self.executor, &mut self.state);
        let condition = executor.heap.solver(state).is_zero(value).not();
        let (mut paths, mut is_tainted) = ([Guard::TRUE; 2], false);
        if condition.constant().is_none() {
            executor
                .heap
                .terms
                .visit_sources(value, &mut |atom| is_tainted |= executor.heap.terms.traits(atom).taint != 0);
            if is_supposed && !is_tainted {
                executor.heap.suspect(state, executor.trace.now());
            }
            if !self.is_alone || executor.heap.terms.entry(condition) != Entry::No {
                paths = executor.heap.meaning(condition, executor.test());
            }
        }
        if executor.assume(state, condition, true, paths) { Ok(()) } else { Err(Halt) }
    }

    pub(in crate::engine) fn steer(&mut self, effect: Effect, operands: &[Given]) -> Result<(), Halt> {
        let (value, operand) = operands.first().copied().unwrap_or((Value::ZERO, Operand::Unknown));
        let (base, by, state) = (self.executor.heap.terms.base(value), self.callee, &mut self.state);
        match effect {
            Effect::Keep => self.executor.heap.escape(state, value),
            Effect::Expose => base.into_iter().for_each(|base| self.executor.heap.expose(state, base)),
            Effect::Forget => self.forget(operands[0]),
            Effect::Clobber => self.executor.heap.havoc_all(state),
            Effect::Opaque => {
                let others = self
                    .invocation
                    .arguments
                    .iter()
                    .filter(|&&argument| operands.iter().all(|named| named.0 != argument));
                others.for_each(|&argument| self.executor.heap.escape(state, argument));
                self.executor.heap.havoc_all(state);
            }
            // A launcher is meant to run what the vector of arguments that it passes on names.
            Effect::Command
                if let Kind::Load { base: vector, .. } = *self.executor.heap.terms.kind(value.term)
                    && self
                        .invocation
                        .arguments
                        .iter()
                        .any(|&it| self.executor.heap.terms.base(it) == Some(vector))
                    && !self.executor.heap.is_local(vector) => {}
            Effect::Command => self.check_sink(Sink::Command, operands[0]),
            Effect::Shell
                if self
                    .executor
                    .heap
                    .known_string(state, value, 1)
                    .is_some_and(|flag| flag == b"-c".map(u32::from)) =>
            {
                self.check_sink(Sink::Command, operands[1]);
            }
            Effect::Shell => {}
            Effect::ScanList => {
                if let Some(rest) = self.executor.rest_of_list(state, operands[1].0) {
                    self.executor.heap.write_weakly(state, rest, &Footprint::ALL);
                }
            }
            Effect::StartList => self.executor.start_list(state, value),
            Effect::CopyList => {
                match (self.executor.heap.target(state, value), self.executor.heap.target(state, operands[1].0)) {
                    (Some(to), Some(from)) => {
                        let size = self.executor.list_layout().map_or(self.executor.heap.word(), |layout| layout.0);
                        self.executor.heap.copy(state, to, from, Value::int(size));
                    }
                    _ => self.forget(operands[0]),
                }
            }
            Effect::Sanitise => {
                self.executor.heap.solver(state).sanitise(value);
                self.executor.calls.inspect(&self.executor.heap.terms, value);
            }
            Effect::Attach => {
                self.executor.heap.escape(state, operands[1].0);
                self.executor.heap.attached.insert(value.term, operands[1].0);
            }
            Effect::TestPath => drop(self.executor.trace.record(state, What::PathTested(value, by))),
            Effect::UsePath => {
                let tested = self.executor.trace.path(state).find_map(|(stamp, step)| match step.what {
                    What::PathTested(path, tester) if path == value => Some((stamp, tester)),
                    _ => None,
                });
                if let Some((tested, tester)) = tested {
                    let taint = self.executor.heap.taint_in_string(state, value);
                    self.executor.announce(state, &Event::PathRaced { operand, tested, tester, by, taint });
                }
            }
            Effect::When | Effect::Suppose => return self.require(value, effect == Effect::Suppose),
            Effect::Starve => state.allocation_failure = true,
            Effect::Throw => {
                base.into_iter().for_each(|base| self.executor.heap.expose(state, base));
                // A handler of a thrown pointer gets that pointer, and not the place that holds it.
                let class = self.invocation.arguments.get(1).and_then(|it| self.executor.heap.entity(it.term));
                let is_pointer =
                    class.is_some_and(|it| self.executor.program.entities[it].symbol.name.starts_with("_ZTIP"));
                (self.throws, state.thrown) = (true, self.executor.trace.record(state, What::Thrown));
                state.exception = base.filter(|_| !is_pointer).map(Value::of);
            }
            _ => return Err(Halt),
        }
        Ok(())
    }
}
