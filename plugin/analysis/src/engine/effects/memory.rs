//! The effects that read and write memory.

use super::{Case, Given};
use crate::domain::{Kind, Range, Traits, Value};
use crate::engine::Executor;
use crate::engine::access::Halt;
use crate::engine::event::{Access, Expected, Mode, Sink};
use crate::engine::summaries::Latent;
use crate::heap::Target;
use crate::heap::object::FAR;
use crate::models::Effect;
use crate::summary::Check;

impl Case<'_, '_> {
    pub(in crate::engine) fn reach(
        &mut self,
        pointer: Given,
        bytes: Value,
        mode: Mode,
    ) -> Result<Option<Target>, Halt> {
        let access = self.access(pointer, bytes, mode);
        self.executor.reach(&mut self.state, access)
    }

    pub(in crate::engine) fn check_sink(&mut self, sink: Sink, text: Given) {
        self.executor.check_sink(&self.state, sink, text, self.callee, self.unit);
    }

    /// Lets the callee write the variable or the member that a pointer is seen to lead to, or else the whole object.
    pub(in crate::engine) fn forget(&mut self, (pointer, operand): Given) {
        let (Executor { heap, trace, .. }, state) = (&mut *self.executor, &mut self.state);
        match (heap.target(state, pointer), trace.body().extent(operand)) {
            (Some(target), Some(bytes)) => heap.forget_range(state, target, Value::int(bytes), 0, false),
            (Some(target), None) => heap.havoc_object(state, target.base, false),
            (None, _) => {}
        }
    }

    /// A count of characters as bytes, unless it is one that no object has.
    fn counted(&mut self, (count, operand): Given) -> Value {
        if self.executor.check_size(&mut self.state, count, operand, self.callee) {
            self.executor.heap.terms.scale(count, self.unit)
        } else {
            self.executor
                .heap
                .terms
                .fresh(Kind::Fresh, Traits { imprecise: true, ..Traits::within(Range::new(1, FAR)) })
        }
    }

    pub(in crate::engine) fn touch_memory(&mut self, effect: Effect, operands: &[Given]) -> Result<(), Halt> {
        match (effect, operands) {
            (Effect::Use, &[pointer]) if self.executor.heap.terms.traits(pointer.0.term).pointer => {
                self.reach(pointer, Value::ZERO, Mode::Use)?;
            }
            (Effect::Use, &[handle]) => {
                self.executor.is_dead(&self.state, self.access(handle, Value::ZERO, Mode::Use), handle.0.term, true);
                let latent = Latent {
                    check: Check::Handle,
                    values: [handle.0, Value::ZERO],
                    operand: handle.1,
                    by: Some(self.callee),
                };
                self.executor.defer(&self.state, latent);
            }
            (Effect::Read | Effect::Send, &[pointer, count]) => {
                let bytes = self.counted(count);
                let expected = if effect == Effect::Send { Expected::Complete } else { Expected::Initialised };
                let access = Access { expected, ..self.access(pointer, bytes, Mode::Read) };
                if let Some(target) = self.executor.reach(&mut self.state, access)? {
                    self.executor.check_initialised(&self.state, access, target);
                }
            }
            (Effect::Room | Effect::Write | Effect::Receive, &[pointer, count]) => {
                let bytes = self.counted(count);
                if let Some(target) = self.reach(pointer, bytes, Mode::Write)?.filter(|_| effect != Effect::Room) {
                    let taint = match effect {
                        Effect::Receive => self.executor.trace.mark(),
                        _ => self.taint,
                    };
                    self.executor.heap.havoc_range(&mut self.state, target, bytes, taint);
                }
            }
            (Effect::Fill, &[pointer, (value, _), count]) => {
                let bytes = self.counted(count);
                if let Some(target) = self.reach(pointer, bytes, Mode::Write)? {
                    self.executor.heap.fill(
                        &mut self.state,
                        target,
                        self.executor.trace.stamped(value),
                        self.unit,
                        bytes,
                    );
                }
            }
            (Effect::Copy, &[destination, source, count]) => {
                let bytes = self.counted(count);
                match (self.reach(destination, bytes, Mode::Write)?, self.reach(source, bytes, Mode::Read)?) {
                    (Some(to), Some(from)) => self.executor.heap.copy(&mut self.state, to, from, bytes),
                    (Some(to), None) => self.executor.heap.havoc_range(&mut self.state, to, bytes, 0),
                    (None, Some(from)) => self.executor.heap.expose(&mut self.state, from.base),
                    (None, None) => {}
                }
            }
            (Effect::Zero, &[(block, _)]) => {
                let everything = Value::int(FAR);
                self.executor.heap.fill(
                    &mut self.state,
                    self.executor.heap.start_of(block.term),
                    self.executor.trace.stamped(Value::ZERO),
                    1,
                    everything,
                );
            }
            (Effect::Replicate, &[(block, _), (source, _), (count, _)]) => {
                let bytes = self.executor.heap.terms.scale(count, self.unit);
                match self.executor.heap.target(&self.state, source).filter(|from| from.offset.offset.abs() < FAR) {
                    Some(from) => {
                        self.executor.heap.copy(&mut self.state, self.executor.heap.start_of(block.term), from, bytes)
                    }
                    None => self.executor.heap.havoc_object(&mut self.state, block.term, false),
                }
            }
            (Effect::Store, &[pointer, (value, _), ref size @ ..]) => {
                let room = self
                    .executor
                    .heap
                    .terms
                    .base(pointer.0)
                    .and_then(|base| self.executor.heap.size(base)?.constant())
                    .unwrap_or(FAR);
                let bytes = size.first().map_or(self.executor.heap.word().min(room), |size| size.0.offset).clamp(1, 8);
                let checked =
                    if size.is_empty() && !self.executor.heap.terms.traits(value.term).pointer { 1 } else { bytes };
                match self.reach(pointer, Value::int(checked), Mode::Write)? {
                    Some(target) => self.executor.heap.store(
                        &mut self.state,
                        target,
                        bytes,
                        self.executor.trace.stamped(value),
                        false,
                    ),
                    None => self.executor.heap.escape(&mut self.state, value),
                }
            }
            (Effect::Terminate, &[(pointer, _), (length, _)]) => {
                if let Some(target) = self.executor.heap.target(&self.state, pointer).filter(|target| {
                    self.executor.heap.range(&self.state, length).low < FAR / 8 && target.offset.offset.abs() < FAR
                }) {
                    self.executor.heap.terminate(&mut self.state, target, length, self.unit);
                }
            }
            _ => return self.steer(effect, operands),
        }
        Ok(())
    }
}
