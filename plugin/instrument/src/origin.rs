//! Holds an access to the object that its pointer comes from, where that can be seen. This catches an index that jumps
//! over the redzone, and makes the shadow needless for most variables.

use crate::access::{Access, Mark};
use crate::address::{self, LONGEST_CHAIN, Offset};
use crate::context::{Context, PREFIX, calls};
use crate::library::{self, Size};
use crate::marker::Marker;
use crate::scopes::Scopes;
use crate::stack_users;
use coretrace_abi::event::Storage;
use coretrace_abi::layout::{SMALLEST_PAGE, outside};
use coretrace_llvm::edit::Builder;
use coretrace_llvm::read::{Opcode, Shape, Unit, Value};

/// An object whose start and size the code shows.
#[derive(Clone, Copy)]
pub struct Origin<'m> {
    /// The `alloca`, the global or the call.
    pub object: Value<'m>,
    pub storage: Storage,
    /// The size is the product of these, rounded up to the last.
    size: (Value<'m>, Value<'m>, u64),
    /// It is a global that may be larger than it is declared here.
    open_ended: bool,
}

impl<'m> Origin<'m> {
    pub fn of(unit: Unit<'m>, pointer: Value<'m>) -> Option<Self> {
        let object = if calls(pointer, "llvm.threadlocal.address") { pointer.operand(0) } else { pointer };
        let sized = |storage, count, each| Some(Self { object, storage, size: (count, each, 1), open_ended: false });
        if object.opcode() == Some(Opcode::LLVMAlloca) {
            if stack_users::is_landmark(object) || object.allocated_type().is_scalable() {
                return None;
            }
            return sized(Storage::Stack, object.operand(0), unit.word(unit.size_of(object.allocated_type())));
        }
        if object.is_variable() {
            let ty = object.content_type();
            // `extern char _end[]` and the tables that linkers gather in sections are indexed past their types.
            let whole_array =
                matches!(ty.shape(), Shape::Array { count: 2.., .. }) && !object.name().starts_with("_ZT");
            let open_ended = object.is_left_alone()
                || object.may_be_replaced()
                || (object.is_declaration() || object.section().is_some()) && !whole_array;
            return Some(Self { open_ended, ..sized(Storage::Global, unit.word(1), unit.word(unit.size_of(ty)))? });
        }
        let (size, _) = library::allocator(&library::called_by(object)?)?;
        let argument =
            |index| object.arguments().nth(index as usize).filter(|it| matches!(it.ty().shape(), Shape::Int { .. }));
        match size {
            Size::Argument(index) => sized(Storage::Heap, argument(index)?, unit.word(1)),
            Size::Product(count, each) => sized(Storage::Heap, argument(count)?, argument(each)?),
            // A mapping at a chosen place may be one piece of a larger whole.
            Size::Pages(index) if object.operand(0).is_zero() => Some(Self {
                object,
                storage: Storage::Heap,
                size: (argument(index)?, unit.word(1), SMALLEST_PAGE),
                open_ended: false,
            }),
            Size::Pages(_) | Size::Unknown => None,
        }
    }

    pub fn fixed_extent(&self) -> Option<u64> {
        let (count, each, unit) = self.size;
        (count.as_int()? as u64).checked_mul(each.as_int()? as u64)?.checked_next_multiple_of(unit)
    }

    pub fn extent(&self, at: &Builder<'m>) -> Value<'m> {
        let (count, each, unit) = self.size;
        let bytes = at.mul(at.to_word(count), at.to_word(each));
        if unit == 1 { bytes } else { at.and(at.add(bytes, at.unit.word(unit - 1)), at.unit.word(unit.wrapping_neg())) }
    }

    /// Adds the check, unless it cannot fail. `alive` says that a local is in scope.
    pub fn hold(
        &self,
        context: &Context<'m>,
        function: Value<'m>,
        access: &Access<'m>,
        offset: &Offset<'m>,
        alive: bool,
    ) {
        let known = offset.fixed().zip(access.fixed_size()).zip(self.fixed_extent());
        let inside = known.is_some_and(|((offset, size), extent)| address::fits(offset, size, extent));
        if self.open_ended && !inside {
            return;
        }
        if !inside {
            let at = context.before(access.instruction);
            let (variable, pointer) = match self.storage {
                Storage::Heap => (context.null(), access.pointer),
                _ => (context.description(function, self.object, self.fixed_extent().unwrap_or(0)), context.null()),
            };
            let pages = if self.size.2 == SMALLEST_PAGE { outside::PAGES } else { 0 };
            let kind = context.unit.word(pages | if access.write { outside::WRITE } else { 0 });
            let (offset, size, extent) = (offset.build(&at), at.to_word(access.size), self.extent(&at));
            Marker { offset, size, extent, kind, variable, pointer }.place(context, &at);
        }
        access.mark(Mark::Bounded);
        self.cover(context, access, alive);
    }

    /// Of a global.
    fn may_await_constructor(&self) -> bool {
        let global = self.object;
        !global.is_thread_local()
            && (global.has_dynamic_initialiser()
                || global.is_declaration() && !["_ZT", PREFIX].iter().any(|it| global.name().starts_with(it)))
    }

    /// Spares an access that is inside this object from the shadow, if the object cannot be dead.
    fn cover(&self, context: &Context, access: &Access, alive: bool) {
        let lives = match self.storage {
            Storage::Global => !(context.constructs && self.may_await_constructor()),
            storage => storage == Storage::Stack && alive,
        };
        let whole_scalar = access.pointer == self.object && access.fixed_size() == self.fixed_extent();
        if lives && (!context.poisons && context.settings.proofs || whole_scalar) {
            access.mark(Mark::Covered);
        }
    }
}

/// The one pointer that all the ways into a phi or a select are computed from.
fn common_root<'m>(unit: Unit<'m>, joined: Value<'m>) -> Option<Value<'m>> {
    let (mut seen, mut next, mut root) = (vec![joined], 0, None);
    while let Some(&pointer) = seen.get(next) {
        next += 1;
        let conditions = match pointer.opcode() {
            Some(Opcode::LLVMPHI) => 0,
            Some(Opcode::LLVMSelect) => 1,
            _ if root.replace(pointer).is_none() => continue,
            _ => return None,
        };
        for source in pointer.operands().skip(conditions).map(|source| address::split(unit, source).0) {
            if seen.len() > LONGEST_CHAIN {
                return None;
            } else if !seen.contains(&source) {
                seen.push(source);
            }
        }
    }
    root
}

/// Holds an access of optimised code to its origin, which inlining may have brought into view.
pub fn bound<'m>(context: &Context<'m>, function: Value<'m>, scopes: &mut Scopes<'m>, access: &Access<'m>) {
    if access.is(Mark::Covered) {
        return;
    }
    let (base, mut offset) = address::split(context.unit, access.pointer);
    let Some(root) = common_root(context.unit, base) else { return };
    let Some(origin) = Origin::of(context.unit, root) else { return };
    // Tables that the optimiser made are indexed rightly.
    if origin.storage == Storage::Global && origin.object.name().starts_with("switch.table") {
        return access.mark(Mark::Covered);
    }
    let alive = origin.storage == Storage::Stack && scopes.surely_alive(origin.object, access.instruction);
    if access.is(Mark::Bounded) {
        return origin.cover(context, access, alive);
    }
    if base != root {
        if origin.open_ended {
            return;
        }
        let at = context.before(access.instruction);
        offset.terms.push((at.sub(at.to_word(base), at.to_word(root)), 1));
    }
    origin.hold(context, function, access, &offset, alive);
}
