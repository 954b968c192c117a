//! Arrays whose length another field holds, as `counted_by` says.

use super::Executor;
use crate::domain::{Range, Traits, Value};
use crate::heap::{State, Target};
use crate::program::{Body, class_of};
use coretrace_ir::{InstId, Op, Operand, TypeKind};

impl Executor<'_> {
    /// Checks the index of the element `inst`, whose array starts at `start`.
    pub(super) fn check_counted(
        &mut self,
        state: &mut State,
        inst: InstId,
        array: Operand,
        start: Value,
        index: Value,
    ) {
        let Body { function, module, layout, .. } = self.trace.body();
        let Operand::Inst(field) = array else { return };
        let Op::Field { ty, index: position, .. } = function.insts[field].op else { return };
        let Some((field, counted)) = module.field(ty, position).and_then(|it| Some((it, it.counted_by?))) else {
            return;
        };
        let (TypeKind::Struct { name, .. }, &TypeKind::Array { element, .. }) =
            (&module.types[ty].kind, &module.types[field.ty].kind)
        else {
            return;
        };
        let place = self.heap.target(state, start.plus(counted.offset as i64 - field.offset as i64).tagged(0));
        let is_checked = layout.usage[inst].dereferenced && counted.element_bytes == module.types[element].size;
        let Some(place) = place.filter(|it| is_checked && it.offset.constant().is_some()) else { return };
        let place = Target { field: self.heap.field_in(place.base, class_of(name, counted.offset)), ..place };
        let bits = counted.size.clamp(1, 8) as u8 * 8;
        let count = self.heap.load(state, place, (bits / 8).into(), Traits::within(Range::of_type(bits, true)), false);
        // A count is often set only after its elements.
        if !count.is_uninitialised() && count != Value::ZERO {
            self.check_index(state, index, count);
        }
    }
}
