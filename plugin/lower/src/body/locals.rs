//! Parameters, variables and slots.

use super::Body;
use crate::types::layers;
use coretrace_ir::{Inst, Location, Op, Operand, Parameter, Passing, Scalar, Slot, Variable, VariableId};
use coretrace_llvm::read::{Declare, Node, Opcode, Ordering, Shape, Tag, Value};

/// Each path of the engine holds every variable, so the locals beyond this many stay in memory.
const MOST_VARIABLES: usize = 1024;

impl<'m> Body<'_, 'm> {
    pub(super) fn locals(&mut self, function: Value<'m>, entry: Value<'m>) {
        for declare in function.declares() {
            self.declares.entry(declare.address).or_insert(declare);
        }
        // A coroutine's locals outlive its return, so each must have an address that can escape.
        let promote = !function.has_attribute("presplitcoroutine");
        for alloca in entry.instructions().filter(|&inst| is_fixed_local(inst)) {
            self.local(alloca, promote && self.function.variables.len() < MOST_VARIABLES);
        }
        for (index, argument) in (0..).zip(function.parameters()) {
            self.values.insert(argument, Operand::Parameter(index));
            let declare = self.home(argument).filter(|declare| declare.variable.is_parameter());
            let scalar = self.scalar(argument);
            let passing = if function.parameter_type(index, "sret").is_some() {
                Passing::Result
            } else if let Some(copied) = function.parameter_type(index, "byval") {
                Passing::Copied(self.module.unit.size_of(copied))
            } else if declare.is_some_and(|found| is_indirect(found, argument)) {
                Passing::Indirect
            } else {
                declare.filter(|_| scalar == Scalar::Pointer).map_or(Passing::Value, |found| passing(found.variable))
            };
            let (name, location) = self.name_and_location(declare);
            self.function.parameters.push(Parameter { name, location, scalar, passing });
        }
    }

    fn local(&mut self, alloca: Value<'m>, promote: bool) {
        let declare = self.declares.get(&alloca).copied();
        let source_type = declare.and_then(|declare| declare.variable.base());
        let (name, location) = self.name_and_location(declare);
        let ty = alloca.allocated_type();
        match self.module.types.scalar(ty) {
            Some(scalar @ (Scalar::Int(_) | Scalar::Pointer | Scalar::Float(_))) if promote && is_private(alloca) => {
                // Clang declares parameters and its own variables after it has set them.
                let unset_at = declare.filter(|declare| !name.is_empty() && !declare.variable.is_parameter());
                let (signed, pointee) = (signed(source_type), pointee(source_type).unwrap_or_default());
                let id = self.function.variables.push(Variable { name, location, scalar, signed, pointee });
                self.variables.insert(alloca, id);
                if let Some(declare) = unset_at {
                    self.declared_before.entry(declare.before).or_default().push(id);
                }
            }
            _ => {
                let ty = self.module.types.id(ty, source_type);
                let id = self.function.slots.push(Slot { name, location, ty, align: alloca.allocated_alignment() });
                self.values.insert(alloca, Operand::Slot(id));
            }
        }
    }

    fn name_and_location(&mut self, declare: Option<Declare<'m>>) -> (String, Option<Location>) {
        let Some(Declare { variable, column, .. }) = declare else { return (String::new(), None) };
        let name = variable.name();
        let name = if variable.is_artificial() && name != "this" { String::new() } else { name.into_owned() };
        (name, self.module.files.declared(variable, column).filter(|location| location.line != 0))
    }

    /// The declaration of the place where the prologue keeps an argument.
    fn home(&self, argument: Value<'m>) -> Option<Declare<'m>> {
        self.declares.get(&argument).copied().or_else(|| {
            argument.users().find_map(|user| match user.opcode()? {
                Opcode::LLVMStore if user.operand(0) == argument => {
                    let mut address = user.operand(1);
                    // A struct that came in registers is stored piece by piece.
                    while address.opcode() == Some(Opcode::LLVMGetElementPtr) {
                        address = address.operand(0);
                    }
                    self.declares.get(&address).copied()
                }
                // A `bool`, or a promoted parameter of an old-style definition.
                Opcode::LLVMZExt | Opcode::LLVMTrunc | Opcode::LLVMFPTrunc => self.home(user),
                _ => None,
            })
        })
    }

    /// An `alloca` that [`Self::locals`] did not take is made as the function runs.
    pub(super) fn allocate(&mut self, alloca: Value<'m>) -> Option<Operand> {
        if self.variables.contains_key(&alloca) || self.values.contains_key(&alloca) {
            return None;
        }
        let declare = self.declares.get(&alloca).copied();
        let ty = alloca.allocated_type();
        let op = Op::Allocate {
            count: self.operand(alloca.operand(0)),
            element: self.module.types.id(ty, declare.and_then(|declare| declare.variable.base())),
            name: self.name_and_location(declare).0.into(),
            is_array: std::mem::take(&mut self.stack_saved)
                || declare.is_some()
                || ty.shape() != Shape::Int { bits: 8 },
        };
        Some(self.emit(op, Scalar::Pointer))
    }

    /// A lifetime marker. Its last argument is the local.
    pub(super) fn scope_marker(&mut self, marker: Value<'m>, begins: bool) {
        let Some(local) = marker.arguments().last() else { return };
        match (self.variables.get(&local), self.values.get(&local)) {
            (Some(&variable), _) if begins && self.in_loop => self.unset(variable),
            (_, Some(&Operand::Slot(slot))) => {
                _ = self.emit(if begins { Op::Begin(slot) } else { Op::End(slot) }, None)
            }
            _ => {}
        }
    }

    pub(super) fn unset(&mut self, variable: VariableId) {
        let block_start = self.function.blocks.values().last().map_or(0, |block| block.end.0 as usize);
        let last = self.function.insts.values()[block_start..].last();
        // The lifetime marker and the debug record both say so.
        if !matches!(last, Some(Inst { op: Op::Unset(same), .. }) if *same == variable) {
            let location = self.function.variables[variable].location.unwrap_or(self.location);
            self.function.insts.push(Inst { op: Op::Unset(variable), scalar: None, location });
        }
    }
}

/// Clang counts a declared local as `i32 1`; any other count comes from `alloca` or a variable-length array.
fn is_fixed_local(inst: Value) -> bool {
    inst.opcode() == Some(Opcode::LLVMAlloca)
        && inst.operand(0).as_int() == Some(1)
        && inst.operand(0).ty().shape() == Shape::Int { bits: 32 }
}

/// Whether a local is only ever loaded and stored whole.
fn is_private(alloca: Value) -> bool {
    let ty = alloca.allocated_type();
    let plain = |access: Value| !access.is_volatile() && access.ordering() == Ordering::LLVMAtomicOrderingNotAtomic;
    alloca.users().all(|user| match user.opcode() {
        Some(Opcode::LLVMLoad) => user.ty() == ty && plain(user),
        Some(Opcode::LLVMStore) => user.operand(0) != alloca && user.operand(0).ty() == ty && plain(user),
        Some(Opcode::LLVMCall) => user.callee().name().starts_with("llvm.lifetime."),
        _ => false,
    })
}

fn signed(ty: Option<Node>) -> Option<bool> {
    let ty = layers(ty).last()?;
    if ty.tag() == Tag::Enumeration { signed(ty.base()) } else { ty.signed() }
}

/// An unnamed struct goes by its typedef.
fn pointee(ty: Option<Node>) -> Option<String> {
    let target = layers(ty).last().filter(|ty| matches!(ty.tag(), Tag::Pointer | Tag::Reference))?.base();
    layers(target).last().filter(|ty| ty.tag() == Tag::Struct)?;
    let name = layers(target).map(Node::name).filter(|name| !name.is_empty()).last()?;
    name.split('<').next().map(str::to_owned)
}

/// Whether the source declares a class where the argument is a pointer to one, and no part of it.
fn is_indirect(Declare { address, variable, .. }: Declare, argument: Value) -> bool {
    let holds_pointer =
        address.opcode() == Some(Opcode::LLVMAlloca) && address.allocated_type().shape() == Shape::Pointer;
    (address == argument || holds_pointer) && layers(variable.base()).last().is_some_and(|ty| ty.tag() == Tag::Struct)
}

fn passing(parameter: Node) -> Passing {
    if parameter.is_artificial() && parameter.name() == "this" {
        return Passing::This;
    }
    let is_const = |ty| layers(ty).any(|layer| layer.tag() == Tag::Const);
    let Some(ty) = layers(parameter.base()).last() else { return Passing::Value };
    match ty.tag() {
        Tag::Pointer => Passing::Pointer { to_const: is_const(ty.base()), itself_const: is_const(parameter.base()) },
        Tag::Reference => Passing::Reference { to_const: is_const(ty.base()) },
        Tag::RvalueReference => Passing::RvalueReference,
        _ => Passing::Value,
    }
}
