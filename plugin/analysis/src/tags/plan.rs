//! The instructions of a function that touch a tag or depend on one.

use super::annotation::Type;
use super::pointees::{Pointee, Pointees, callee};
use super::schema::{Schema, structure};
use super::set::Set;
use crate::program::{Body, Program};
use coretrace_ir::{InstId, Op, Operand, Passing, Scalar, TypeKind};
use rustc_hash::FxHashMap;

/// A type that something is used as, and the tags that allow it.
#[derive(Clone, Debug, PartialEq)]
pub struct Want {
    pub ty: Type,
    pub allowed: Set,
}

#[derive(Debug)]
pub enum Action {
    ReadTag,
    WriteTag(Operand),
    Read(Want),
    Write(Want),
    /// The payload gets bytes of no particular type.
    Fill,
    /// The payload is used in a way that names no type.
    Untyped,
    /// With whether the pointer is declared as the base, and not just used as one.
    Downcast(Want, bool),
    /// An upcast is made, or a restricted field is reached. If that is a pointer, the tag lies this far into what it points to.
    Assume(Set, Option<i64>),
    /// A value is put in a restricted field, or a tag is.
    Restrict(Want),
    RestrictTag(Operand, Want),
}

/// What an instruction does with the tag at `pointer + offset`.
#[derive(Debug)]
pub struct Touch {
    pub binding: usize,
    pub pointer: Operand,
    pub offset: i64,
    pub action: Action,
}

pub type Plan = FxHashMap<InstId, Vec<Touch>>;

struct Planner<'a, 's> {
    body: Body<'a>,
    schema: &'s Schema,
    plan: Plan,
}

pub fn plan<'a>(program: &Program, body: Body<'a>, schema: &Schema, pointees: &Pointees<'a, '_>) -> Plan {
    let mut planner = Planner { body, schema, plan: Plan::default() };
    for (id, inst) in body.function.insts.iter() {
        match &inst.op {
            &Op::Load { address, .. } => {
                let ty = inst.scalar.and_then(|scalar| type_of(scalar, || pointees.used_as(Operand::Inst(id))));
                planner.access(id, address, ty, None);
            }
            &Op::Store { address, value, scalar, .. } => {
                planner.access(id, address, type_of(scalar, || pointees.made_as(value)), Some(value));
            }
            Op::Call(call) => {
                let name = callee(body, call).map(|callee| &program.entities[callee].symbol.name[..]);
                if let (Some(name @ ("memcpy" | "memmove" | "memset")), [to, from, ..]) = (name, &call.arguments[..]) {
                    planner.copy(id, to.0, Some(from.0).filter(|_| name != "memset"));
                } else {
                    for &(argument, _) in &call.arguments {
                        for (binding, offset) in planner.payloads(argument) {
                            planner.add(id, binding, argument, offset, Action::Untyped);
                        }
                    }
                }
            }
            &Op::Field { base, .. } => {
                for it in planner.restricted(Operand::Inst(id)).into_iter().filter(|it| !it.is_pointer) {
                    let offset = it.offset + schema.bindings[it.binding].tag_offset;
                    planner.add(id, it.binding, base, offset, Action::Assume(it.allowed, None));
                }
            }
            _ => {}
        }
        for (pointer, pointee, _) in pointees.uses_in(&inst.op) {
            planner.convert(id, pointer, pointee, pointees);
        }
    }
    planner.plan
}

fn type_of<'a>(scalar: Scalar, pointee: impl FnOnce() -> Option<Pointee<'a>>) -> Option<Type> {
    match scalar {
        Scalar::Int(bits) => Some(Type::Int(bits.div_ceil(8))),
        Scalar::Float(bytes) => Some(Type::Float(if bytes > 8 { 16 } else { bytes })),
        Scalar::Pointer => Some(Pointee::pointer(pointee())),
        _ => None,
    }
}

impl<'a, 's> Planner<'a, 's> {
    fn add(&mut self, inst: InstId, binding: usize, pointer: Operand, offset: i64, action: Action) {
        self.plan.entry(inst).or_default().push(Touch { binding, pointer, offset, action });
    }

    fn want(&self, binding: usize, ty: Type) -> Want {
        Want { allowed: self.schema.allowing(binding, &ty), ty }
    }

    fn op(&self, operand: Operand) -> Option<&'a Op> {
        if let Operand::Inst(inst) = operand { Some(&self.body.function.insts[inst].op) } else { None }
    }

    /// A pointer is used as `pointee`, which may be a downcast or an upcast.
    fn convert(&mut self, id: InstId, pointer: Operand, pointee: Pointee<'a>, pointees: &Pointees<'a, '_>) {
        let (Pointee::Struct(to), declared) = (pointee, pointees.declared(pointer)) else { return };
        let base = pointees.used_as(pointer).and_then(|base| pointees.downcast(base));
        let (binding, derived) = match (base, pointees.downcast(pointee).zip(declared)) {
            (Some(binding), _) if declared.is_some() || !self.is_this(pointer) => (binding, to),
            (None, Some(upcast)) => upcast,
            _ => return,
        };
        let (want, of) = (self.want(binding, Type::Struct(derived.to_owned())), &self.schema.bindings[binding]);
        if derived != of.structure && !want.allowed.is_empty() {
            let action = match base {
                Some(_) => Action::Downcast(want, declared.is_some()),
                None => Action::Assume(want.allowed, None),
            };
            self.add(id, binding, pointer, of.tag_offset, action);
        }
    }

    /// A method uses its own object as its class and as each base, with no cast.
    fn is_this(&self, pointer: Operand) -> bool {
        let function = self.body.function;
        function.parameters.iter().any(|parameter| parameter.passing == Passing::This)
            && match self.op(pointer) {
                Some(&Op::Get(variable)) => function.variables[variable].name == "this",
                _ => pointer == Operand::Parameter(0),
            }
    }

    /// The fields that an address is the start of, each as its struct and its offset.
    fn fields(&self, address: Operand) -> Vec<(&'a str, i64)> {
        let (module, mut found) = (self.body.module, Vec::new());
        if let Some(&Op::Field { ty, index, .. }) = self.op(address) {
            found.extend(structure(module, ty).and_then(|it| Some((it.0, it.1.get(index as usize)?.offset as i64))));
        } else if let Operand::Symbol(symbol, offset) = address {
            let mut inside = module.symbols[symbol].global().map(|global| (global.ty, offset as u64));
            while let Some((ty, offset)) = inside {
                inside = match &module.types[ty].kind {
                    &TypeKind::Array { element, .. } => {
                        offset.checked_rem(module.types[element].size).map(|it| (element, it))
                    }
                    TypeKind::Struct { name, fields } => fields.iter().rfind(|it| it.offset <= offset).map(|field| {
                        found.extend((field.offset == offset).then_some((&name[..], offset as i64)));
                        (field.ty, offset - field.offset)
                    }),
                    _ => None,
                };
            }
        }
        found
    }

    /// The bindings whose payload starts at an address, each with the distance to its tag.
    fn payloads(&self, address: Operand) -> Vec<(usize, i64)> {
        let (fields, bindings) = (self.fields(address), self.schema.bindings.iter().enumerate());
        bindings
            .filter_map(|(index, it)| {
                fields
                    .contains(&(&it.structure, it.payload_offset?))
                    .then_some((index, it.tag_offset - it.payload_offset?))
            })
            .collect()
    }

    fn restricted(&self, address: Operand) -> Vec<&'s super::schema::Restriction> {
        let fields = self.fields(address);
        self.schema.restrictions.iter().filter(|it| fields.contains(&(&it.structure, it.offset))).collect()
    }

    fn access(&mut self, id: InstId, address: Operand, ty: Option<Type>, stored: Option<Operand>) {
        let (schema, fields) = (self.schema, self.fields(address));
        for (index, binding) in schema.bindings.iter().enumerate() {
            if fields.contains(&(&binding.structure, binding.tag_offset)) {
                self.add(id, index, address, 0, stored.map_or(Action::ReadTag, Action::WriteTag));
                let (Some(&Op::Field { base, .. }), Some(tag)) = (self.op(address), stored) else { continue };
                for it in self.restricted(base).into_iter().filter(|it| !it.is_pointer && it.binding == index) {
                    self.add(
                        id,
                        index,
                        address,
                        0,
                        Action::RestrictTag(tag, Want { ty: it.ty.clone(), allowed: it.allowed }),
                    );
                }
            }
        }
        for it in self.restricted(address).into_iter().filter(|it| it.is_pointer && stored != Some(Operand::Int(0))) {
            let (offset, want) =
                (schema.bindings[it.binding].tag_offset, Want { ty: it.ty.clone(), allowed: it.allowed });
            match stored {
                Some(value) => self.add(id, it.binding, value, offset, Action::Restrict(want)),
                None => self.add(id, it.binding, address, 0, Action::Assume(it.allowed, Some(offset))),
            }
        }
        // The access may lie deep in a member of the payload: the step that leaves the payload's start names its type.
        let (mut step, mut address, mut ty, mut is_element) = (id, address, ty, false);
        loop {
            for (binding, offset) in self.payloads(address) {
                let want = ty.clone().map(|ty| self.want(binding, ty));
                let action = match (want, stored) {
                    (Some(want), None) => Action::Read(want),
                    (None, None) if is_element => Action::Untyped,
                    (None, None) => continue,
                    // Zero clears a payload of any type.
                    (Some(want), Some(value)) if value != Operand::Int(0) || !matches!(want.ty, Type::Pointer(_)) => {
                        Action::Write(want)
                    }
                    _ => Action::Fill,
                };
                self.add(step, binding, address, offset, action);
            }
            let (Operand::Inst(inst), Some(op)) = (address, self.op(address)) else { return };
            is_element |= matches!(op, Op::Element { .. });
            (step, (address, ty)) = (
                inst,
                match *op {
                    Op::Field { base, ty, .. } => {
                        let name = structure(self.body.module, ty).map(|it| it.0);
                        let name = name.filter(|name| !name.is_empty() && !name.starts_with("union."));
                        (base, name.map(|name| Type::Struct(name.to_owned())))
                    }
                    Op::Element { base, count: Some(_), .. } => (base, None),
                    _ => return,
                },
            );
        }
    }

    fn copy(&mut self, id: InstId, to: Operand, from: Option<Operand>) {
        for (binding, offset) in self.payloads(to) {
            self.add(id, binding, to, offset, Action::Fill);
        }
        for (it, from) in self.restricted(to).into_iter().filter(|it| !it.is_pointer).zip(from) {
            let (offset, want) =
                (self.schema.bindings[it.binding].tag_offset, Want { ty: it.ty.clone(), allowed: it.allowed });
            self.add(id, it.binding, from, offset, Action::Restrict(want));
        }
    }
}
