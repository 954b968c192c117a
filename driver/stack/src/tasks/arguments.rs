//! Reads the arguments of a call that creates a task: out of structs, and out of what a callee has filled in.
//!
//! Each answer is sure or [`Known::Unknown`], since a size that is too large would pass a stack that overflows.

use crate::constants::{Known, Reader, initializer, read};
use crate::link::{Id, Linked};
use coretrace_ir::{InstId, Module, Op, Operand, SymbolId, TypeId, TypeKind};

/// Where a creator takes one of its values from.
#[derive(Clone, Copy)]
pub enum Source {
    None,
    Argument(usize),
    /// The member that lies so many words into the struct that the argument points to, and its bytes if no pointer.
    Member(usize, i64, Option<u8>),
}

/// A value as it is, or the bytes from where it points to the end of that array.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Value,
    Room,
}

pub struct Site<'l, 'a> {
    linked: &'l Linked<'a>,
    pub reader: Reader<'l, 'a>,
    inst: InstId,
    /// Whether a function only reads the struct that it is given.
    is_creator: &'l dyn Fn(Id) -> bool,
}

impl<'l, 'a> Site<'l, 'a> {
    pub fn new(linked: &'l Linked<'a>, (caller, inst): (Id, InstId), is_creator: &'l dyn Fn(Id) -> bool) -> Self {
        let body = linked.body(caller).expect("a call lies in a body");
        Self { linked, reader: Reader::new(linked, caller, body), inst, is_creator }
    }

    pub fn argument(&self, index: usize) -> Operand {
        self.linked.call_at(self.reader.id, self.inst).arguments.get(index).map_or(Operand::Unknown, |it| it.0)
    }

    /// One value, or one for each row of the table that it comes from.
    pub fn read(&self, source: Source, wanted: Wanted) -> Vec<Known> {
        match source {
            Source::None => vec![Known::Unknown],
            Source::Argument(index) => self.operand(self.argument(index), wanted),
            Source::Member(index, words, bytes) => {
                let word = self.reader.module.target.pointer_bytes;
                self.member(self.argument(index), words * i64::from(word), bytes.unwrap_or(word), wanted)
            }
        }
    }

    fn operand(&self, operand: Operand, wanted: Wanted) -> Vec<Known> {
        match self.reader.op(self.reader.origin(operand)) {
            Some(&Op::Cast { value, .. }) => self.operand(value, wanted),
            Some(&Op::Load { address: local @ Operand::Slot(_), .. }) => vec![self.filled_in(local, wanted)],
            Some(&Op::Load { address: Operand::Symbol(symbol, 0), .. }) if self.is_variable(symbol) => {
                vec![self.held_by(self.linked.resolve(self.reader.id, symbol), wanted)]
            }
            _ => evaluate(self.linked, &self.reader, operand, wanted),
        }
    }

    fn is_variable(&self, symbol: SymbolId) -> bool {
        let module = self.reader.module;
        let is_scalar = |ty: TypeId| matches!(module.types[ty].kind, TypeKind::Int | TypeKind::Pointer);
        module.symbols[symbol].global().is_some_and(|global| !global.constant && is_scalar(global.ty))
    }

    /// A global that is only ever given one value other than zero.
    fn held_by(&self, global: Id, wanted: Wanted) -> Known {
        let linked = self.linked;
        let Some(ty) = linked.entities[global].symbol.global().map(|it| it.ty) else { return Known::Unknown };
        let first = read(linked, global, 0, linked.module(global).types[ty].size.min(8) as u8);
        let mut values = Vec::from_iter((first != Known::Number(0)).then(|| shaped(linked, first, wanted)));
        for (id, body) in linked.functions() {
            let is_it = |it| matches!(it, Operand::Symbol(symbol, _) if linked.resolve(id, symbol) == global);
            for inst in body.insts.values().iter().filter(|inst| uses(&inst.op, is_it)) {
                match inst.op {
                    Op::Load { .. } | Op::Store { value: Operand::Int(0), .. } => {}
                    Op::Store { value, .. } if !is_it(value) => {
                        values.extend(
                            evaluate(linked, &Reader::new(linked, id, body), value, wanted).into_iter().map(own),
                        );
                    }
                    _ => return Known::Unknown,
                }
            }
        }
        if is_pointed_to(linked, global) { Known::Unknown } else { agreed(&values) }
    }

    /// A local that one callee sets through its address, and that is otherwise only cleared.
    fn filled_in(&self, local: Operand, wanted: Wanted) -> Known {
        let mut values = Vec::new();
        for inst in self.reader.function.insts.values().iter().filter(|inst| uses(&inst.op, |it| it == local)) {
            match &inst.op {
                Op::Load { .. } | Op::Store { value: Operand::Int(0), .. } => {}
                &Op::Store { value, .. } => values.extend(evaluate(self.linked, &self.reader, value, wanted)),
                Op::Call(call) => {
                    let callee = self.linked.callee(self.reader.id, call);
                    let index = call.arguments.iter().position(|argument| argument.0 == local);
                    let (Some(callee), Some(index)) = (callee, index) else { return Known::Unknown };
                    let Some(body) = self.linked.body(callee) else { return Known::Unknown };
                    let reader = Reader::new(self.linked, callee, body);
                    let is_it = |operand| reader.origin(operand) == Operand::Parameter(index as u32);
                    for inst in body.insts.values().iter().filter(|inst| uses(&inst.op, is_it)) {
                        match inst.op {
                            Op::Store { address, value, .. } if is_it(address) => {
                                values.extend(evaluate(self.linked, &reader, value, wanted).into_iter().map(own));
                            }
                            Op::Set(_, Operand::Parameter(_)) | Op::Load { .. } | Op::Compare { .. } => {}
                            _ => return Known::Unknown,
                        }
                    }
                }
                _ => return Known::Unknown,
            }
        }
        agreed(&values)
    }

    fn member(&self, pointer: Operand, at: i64, bytes: u8, wanted: Wanted) -> Vec<Known> {
        if let (local @ Operand::Slot(_), Some(start)) = located(&self.reader, pointer) {
            return vec![self.local_member(local, start + at, bytes, wanted)];
        }
        let one = |value| match value {
            Known::Address(global, start) if self.is_never_written(global) => {
                shaped(self.linked, read(self.linked, global, start + at, bytes), wanted)
            }
            _ => Known::Unknown,
        };
        evaluate(self.linked, &self.reader, pointer, Wanted::Value).into_iter().map(one).collect()
    }

    /// The last write in the call's own block, or else what the writes that may reach it agree on.
    fn local_member(&self, local: Operand, at: i64, bytes: u8, wanted: Wanted) -> Known {
        let (reader, mut writes) = (&self.reader, Vec::new());
        let is_in_it = |operand| located(reader, operand).0 == local;
        for (id, inst) in reader.function.insts.iter().filter(|(_, inst)| uses(&inst.op, is_in_it)) {
            let written = match &inst.op {
                Op::Field { .. } | Op::Element { .. } | Op::Load { .. } => continue,
                &Op::Store { address, value, .. } if !is_in_it(value) => match located(reader, address).1 {
                    Some(offset) if offset != at => continue,
                    Some(_) => agreed(&evaluate(self.linked, reader, value, wanted)),
                    None => Known::Unknown,
                },
                Op::Call(call) => match (self.linked.callee(reader.id, call), &call.arguments[..]) {
                    (Some(callee), _) if (self.is_creator)(callee) => continue,
                    (Some(callee), &[(to, _), (from, _), _]) if located(reader, to) == (local, Some(0)) => {
                        match (self.linked.name(callee), from) {
                            ("memset", Operand::Int(0)) => shaped(self.linked, Known::Number(0), wanted),
                            ("memcpy", _) if !is_in_it(from) => agreed(&self.member(from, at, bytes, wanted)),
                            _ => return Known::Unknown,
                        }
                    }
                    _ => return Known::Unknown,
                },
                _ => return Known::Unknown,
            };
            writes.push((id, written));
        }
        let blocks = reader.function.blocks.values();
        let start = blocks.iter().find(|block| (block.start..block.end).contains(&self.inst)).map(|block| block.start);
        match writes.iter().rfind(|(id, _)| start.is_some_and(|start| (start..self.inst).contains(id))) {
            Some(&(_, last)) => last,
            None => {
                // What the entry block writes last is in force until another block writes.
                let first =
                    writes.iter().rposition(|(id, _)| *id < reader.function.blocks.values()[0].end).unwrap_or(0);
                agreed(&writes[first..].iter().map(|write| write.1).collect::<Vec<_>>())
            }
        }
    }

    /// It is a constant, or is only read and given to creators.
    fn is_never_written(&self, global: Id) -> bool {
        let linked = self.linked;
        let only_reads = |(id, body): (Id, &coretrace_ir::Function)| {
            let is_in_it =
                |it| matches!(body.root(it), Operand::Symbol(symbol, _) if linked.resolve(id, symbol) == global);
            body.insts.values().iter().filter(|inst| uses(&inst.op, is_in_it)).all(|inst| match &inst.op {
                Op::Field { .. } | Op::Element { .. } | Op::Load { .. } => true,
                Op::Call(call) => linked.callee(id, call).is_some_and(self.is_creator),
                _ => false,
            })
        };
        linked.entities[global].symbol.global().is_some_and(|it| it.constant)
            || linked.functions().all(only_reads) && !is_pointed_to(linked, global)
    }
}

/// Whether another global starts with its address.
fn is_pointed_to(linked: &Linked, global: Id) -> bool {
    let holds = |id| {
        initializer(linked, id).is_some_and(|it| it.addresses.iter().any(|to| linked.resolve(id, to.symbol) == global))
    };
    linked.ids().any(holds)
}

fn uses(op: &Op, wanted: impl Fn(Operand) -> bool) -> bool {
    let mut found = false;
    op.for_each_operand(|operand| found |= wanted(operand));
    found
}

fn agreed(values: &[Known]) -> Known {
    values.first().copied().filter(|first| values.iter().all(|value| value == first)).unwrap_or(Known::Unknown)
}

/// Another function's parameter means nothing here.
fn own(value: Known) -> Known {
    if value.is_passed_in() { Known::Unknown } else { value }
}

/// The object that an address lies in, and the offset if it is fixed.
fn located(reader: &Reader, address: Operand) -> (Operand, Option<i64>) {
    let (base, offset) = match reader.op(address) {
        Some(&Op::Field { base, ty, index }) => (base, reader.module.field(ty, index).map(|field| field.offset as i64)),
        Some(&Op::Element { base, index: Operand::Int(index), element, .. }) => {
            (base, index.checked_mul(reader.module.types[element].size as i64))
        }
        Some(&Op::Element { base, .. }) => (base, None),
        _ => return (address, Some(0)),
    };
    let (object, start) = located(reader, base);
    (object, start.zip(offset).and_then(|(start, offset)| start.checked_add(offset)))
}

fn evaluate(linked: &Linked, reader: &Reader, operand: Operand, wanted: Wanted) -> Vec<Known> {
    let operand = reader.origin(operand);
    let types = &reader.module.types;
    match (wanted, reader.op(operand), located(reader, operand)) {
        (Wanted::Room, Some(&Op::Element { index: Operand::Int(0), element, count: Some(count), .. }), _) => {
            vec![Known::Number(count.saturating_mul(types[element].size) as i64)]
        }
        (_, Some(Op::Field { .. } | Op::Element { .. }), (Operand::Symbol(symbol, start), Some(offset))) => {
            vec![shaped(
                linked,
                Known::Address(linked.resolve(reader.id, symbol), start.saturating_add(offset)),
                wanted,
            )]
        }
        _ => reader.values(operand).into_iter().map(|value| shaped(linked, value, wanted)).collect(),
    }
}

fn shaped(linked: &Linked, value: Known, wanted: Wanted) -> Known {
    match (wanted, value) {
        (Wanted::Value, _) | (_, Known::Parameter(_)) => value,
        (Wanted::Room, Known::Address(id, at @ 0..)) => {
            let global = linked.entities[id].symbol.global().filter(|global| global.initializer.is_some());
            let room = global.and_then(|global| room(linked.module(id), global.ty, at as u64));
            room.map_or(Known::Unknown, |bytes| Known::Number(bytes as i64))
        }
        (Wanted::Room, _) => Known::Unknown,
    }
}

/// To the end of the row or the struct's member that holds the offset. A struct's first member may stand for all of it.
fn room(module: &Module, ty: TypeId, at: u64) -> Option<u64> {
    let rest = module.types[ty].size.checked_sub(at)?;
    match &module.types[ty].kind {
        &TypeKind::Array { element, .. } if matches!(module.types[element].kind, TypeKind::Array { .. }) => {
            room(module, element, at.checked_rem(module.types[element].size)?)
        }
        TypeKind::Struct { name, fields } if at > 0 && name.starts_with("struct.") => {
            let field = fields.iter().rfind(|field| field.offset <= at)?;
            room(module, field.ty, at - field.offset)
        }
        _ => Some(rest),
    }
}
