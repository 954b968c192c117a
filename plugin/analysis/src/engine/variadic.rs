//! A `va_list`. Its arguments lie in one block, and the list is set so that `va_arg` takes them all from the stack.

use super::Executor;
use super::access::Halt;
use super::call::Invocation;
use super::effects::{Case, Given};
use super::summaries::Latent;
use crate::domain::{Kind, LONGEST, Range, Traits, Value};
use crate::heap::object::Content;
use crate::heap::{Role, State, Target};
use crate::program::EntityId;
use crate::summary::Check;
use coretrace_ir::{Call, Operand, Scalar};

impl Executor<'_> {
    /// The size of a `va_list` that is a struct, and where in it the pointer to the stack lies.
    pub(super) fn list_layout(&self) -> Option<(i64, i64)> {
        match &self.trace.body().module.target.triple {
            triple if triple.contains("apple") && !triple.starts_with("x86_64") || triple.contains("windows") => None,
            triple if triple.starts_with("x86_64") => Some((24, 8)),
            triple => triple.starts_with("aarch64").then_some((32, 0)),
        }
    }

    /// A block that holds a call's arguments from `first` on.
    pub(super) fn variadic_block(&mut self, state: &mut State, invocation: &Invocation, first: usize) -> Value {
        let block = self.heap.create(state, Role::Bundle, None, Traits::OBJECT, self.trace.mark());
        let mut at = 0;
        for (&value, &(_, scalar)) in invocation.arguments.iter().zip(&invocation.call.arguments).skip(first) {
            let (bytes, value) = (self.heap.bytes_of(scalar), self.trace.stamped(value));
            let target = Target { offset: Value::int(at), ..self.heap.start_of(block.term) };
            self.heap.store(state, target, bytes, value, matches!(scalar, Scalar::Float(_)));
            at += bytes.max(self.heap.word());
        }
        block
    }

    pub(super) fn start_list(&mut self, state: &mut State, list: Value) {
        let block = self.trace.frame(self.trace.here).arguments.last().copied();
        let (Some(block), Some(list)) = (block, self.heap.target(state, list)) else { return };
        let (size, at) = self.list_layout().unwrap_or_default();
        // Counts of used registers that are this large leave none.
        self.heap.fill(state, list, Value::int(1), 1, Value::int(size));
        self.heap.store(state, Target { offset: list.offset.plus(at), ..list }, self.heap.word(), block, false);
    }

    /// The arguments that a `va_list`, as it is passed to a function, has still to give.
    pub(super) fn rest_of_list(&mut self, state: &mut State, list: Value) -> Option<Value> {
        let Some((_, at)) = self.list_layout() else { return Some(list) };
        let target = self.heap.target(state, list.plus(at)).filter(|target| target.offset.constant().is_some())?;
        Some(self.heap.load(state, target, self.heap.word(), Traits::POINTER, false))
            .filter(|rest| !rest.is_uninitialised())
    }

    /// Checks a `vprintf` of the arguments in a block, and gives the length of its output.
    pub(super) fn print_list(
        &mut self,
        state: &mut State,
        by: EntityId,
        text: Given,
        block: Value,
        unit: i64,
    ) -> Result<Value, Halt> {
        let (mut arguments, mut operands) = (vec![text.0], vec![(text.1, Scalar::Pointer)]);
        let object = state.object(block.term).filter(|_| self.heap.is_local(block.term));
        for cell in object.into_iter().flat_map(|object| &object.cells).filter(|cell| cell.start >= block.offset) {
            let Content::Value { value, .. } = cell.content else { break };
            arguments.push(value);
            operands.push((Operand::Unknown, Scalar::Pointer));
        }
        let is_known = object.is_some();
        self.defer(
            state,
            Latent { check: Check::Format(unit as u8), values: [text.0, block], operand: text.1, by: Some(by) },
        );
        let call = Call { callee: Operand::Unknown, arguments: operands.into(), fixed: 1, no_return: false };
        let invocation = Invocation { call: &call, target: Value::ZERO, arguments };
        let mut case = Case::new(self, by, &invocation, unit, std::mem::take(state));
        let length = case.print(0);
        *state = case.state;
        if is_known {
            length
        } else {
            length.map(|_| self.heap.terms.fresh(Kind::Fresh, Traits::within(Range::new(0, LONGEST))))
        }
    }
}
