//! Which variables are reached only in ways that are checked already, and so need no redzones.

use crate::access::{self, Access, Mark};
use crate::address::{self, Offset};
use crate::context::{Context, called, calls};
use crate::marker::Marker;
use coretrace_llvm::read::{Opcode, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// How deep calls are followed.
const DEEPEST: usize = 6;

/// One use of a pointer, which is at this offset if that is constant.
enum Use<'m> {
    Access(Access<'m>, Option<i64>),
    /// A call that touches no more than so many bytes, and keeps nothing.
    Lent(Value<'m>, u64, Option<i64>),
}

pub struct Escapes<'c, 'm> {
    context: &'c Context<'m>,
    /// How many bytes each function touches through each pointer parameter, if that is all that it does with it.
    extents: FxHashMap<Value<'m>, Option<u64>>,
}

impl<'c, 'm> Escapes<'c, 'm> {
    /// It must see the functions before they are instrumented.
    pub fn of(context: &'c Context<'m>) -> Self {
        let mut escapes = Self { context, extents: FxHashMap::default() };
        for function in context.checked_functions() {
            function.parameters().for_each(|parameter| _ = escapes.extent(parameter, 0));
        }
        escapes
    }

    fn extent(&mut self, parameter: Value<'m>, depth: usize) -> Option<u64> {
        if let Some(&known) = self.extents.get(&parameter) {
            return known;
        }
        // A recursive call finds this.
        self.extents.insert(parameter, None);
        let mut extent = 0;
        let bounded = parameter.ty().is_plain_pointer()
            && self.all_uses(parameter, depth, |usage| {
                let (size, offset) = match usage {
                    Use::Access(access, offset) => (access.fixed_size(), offset),
                    Use::Lent(_, 0, _) => return true,
                    Use::Lent(_, size, offset) => (Some(size), offset),
                };
                let end = offset.zip(size).and_then(|(offset, size)| u64::try_from(offset).ok()?.checked_add(size));
                end.inspect(|&end| extent = end.max(extent)).is_some()
            });
        self.extents.insert(parameter, bounded.then_some(extent));
        bounded.then_some(extent)
    }

    /// Whether a variable needs the shadow. `alive` says whether it is in scope at an instruction.
    pub fn escapes(&mut self, variable: Value<'m>, size: u64, mut alive: impl FnMut(Value<'m>) -> bool) -> bool {
        let proofs = self.context.settings.proofs;
        !self.all_uses(variable, DEEPEST, |usage| match usage {
            Use::Access(access, _) if access.is_markable() => access.is(Mark::Covered),
            Use::Access(Access { instruction, size: bytes, .. }, offset) => {
                offset.zip(bytes.as_int()).is_some_and(|(at, bytes)| address::fits(at, bytes as u64, size))
                    && alive(instruction)
            }
            Use::Lent(call, bytes, offset) => {
                proofs && offset.is_some_and(|at| address::fits(at, bytes, size)) && alive(call)
            }
        })
    }

    fn all_uses(&mut self, root: Value<'m>, depth: usize, mut accept: impl FnMut(Use<'m>) -> bool) -> bool {
        let (mut pending, mut seen) = (vec![(root, Some(0i64))], FxHashSet::default());
        while let Some((pointer, offset)) = pending.pop() {
            for user in pointer.users() {
                let harmless = match user.opcode() {
                    Some(Opcode::LLVMGetElementPtr | Opcode::LLVMPHI | Opcode::LLVMSelect) => {
                        let step = address::steps(self.context.unit, user).and_then(|steps| Offset::of(&steps).fixed());
                        if seen.insert(user) {
                            pending.push((user, offset.zip(step).and_then(|(offset, step)| offset.checked_add(step))));
                        }
                        user.ty().is_plain_pointer()
                    }
                    Some(Opcode::LLVMICmp) => true,
                    Some(Opcode::LLVMCall) if calls(user, "llvm.threadlocal.address") => {
                        pending.push((user, offset));
                        true
                    }
                    // Only its distance from another pointer, or their order, is taken. Programs learn in this way how
                    // their stack grows, and need the locals to be on the real one.
                    Some(Opcode::LLVMPtrToInt) => user.users().all(|sum| {
                        matches!(sum.opcode(), Some(Opcode::LLVMSub | Opcode::LLVMICmp))
                            && sum.operands().all(|it| it.opcode() == Some(Opcode::LLVMPtrToInt))
                    }),
                    // With no offset, any access through these copies counts as unbounded.
                    Some(Opcode::LLVMStore) if is_spill(user, pointer) => {
                        pending.extend(user.operand(1).users().filter(|&it| it != user).map(|load| (load, None)));
                        true
                    }
                    _ if user.is_instruction() => self.uses_in(user, pointer, offset, depth, &mut accept),
                    _ => false,
                };
                if !harmless {
                    return false;
                }
            }
        }
        true
    }

    fn uses_in(
        &mut self,
        user: Value<'m>,
        pointer: Value<'m>,
        offset: Option<i64>,
        depth: usize,
        accept: &mut impl FnMut(Use<'m>) -> bool,
    ) -> bool {
        let accesses: Vec<_> = access::of(self.context, user).filter(|access| access.pointer == pointer).collect();
        if accesses.len() == user.operands().filter(|&operand| operand == pointer).count() {
            return accesses.into_iter().all(|access| accept(Use::Access(access, offset)));
        }
        let Some(callee) = called(user) else { return false };
        if callee.is_intrinsic() {
            let name = callee.name();
            let inert =
                ["llvm.lifetime.", "llvm.va_", "llvm.assume", "llvm.prefetch", "llvm.invariant.", "llvm.fake.use"];
            return inert.iter().any(|prefix| name.starts_with(prefix));
        }
        if callee.is_declaration() || callee.may_be_replaced() || callee.content_type() != user.callee_type() {
            return Marker::of(user).is_some();
        }
        let parameters = callee.parameters().map(Some).chain(std::iter::repeat(None));
        user.arguments().zip(parameters).filter(|(argument, _)| *argument == pointer).all(|(_, parameter)| {
            let extent = parameter
                .and_then(|it| if depth < DEEPEST { self.extent(it, depth + 1) } else { *self.extents.get(&it)? });
            extent.is_some_and(|extent| accept(Use::Lent(user, extent, offset)))
        })
    }
}

/// Whether a store puts a parameter in a slot that is otherwise only read, as unoptimised code does with each.
fn is_spill(store: Value, pointer: Value) -> bool {
    let (is_parameter, slot) = (pointer.opcode().is_none() && !pointer.is_symbol(), store.operand(1));
    let is_read = |user: Value| user.opcode() == Some(Opcode::LLVMLoad) && user.ty().is_plain_pointer();
    is_parameter && slot.opcode() == Some(Opcode::LLVMAlloca) && slot.users().all(|user| user == store || is_read(user))
}
