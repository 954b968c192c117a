//! Finds uses of uninitialised values.
//!
//! New memory is filled with a pattern, which copies carry and any write replaces, whoever makes it. A value that is
//! loaded from memory gets its *distance* from that pattern. A scalar local whose address is not taken has its distance
//! in a variable beside it, which the optimiser mostly removes. Arithmetic takes the least of its operands' distances,
//! and a small one calls the runtime where the value decides a branch, is an index, or is passed or returned. An
//! uninitialised result that is stored becomes the pattern again.
//!
//! Nothing is followed through masks and shifts, since a word may be initialised bit by bit.

mod narrow;

use crate::context::{self, Context, call, call_as, called, instructions};
use crate::marker::HIDDEN_MEMORY;
use crate::{address, scopes, stack_users};
use coretrace_abi::layout::NEAR_UNSET;
use coretrace_llvm::edit::{Builder, Convention};
use coretrace_llvm::read::{IntPredicate, Opcode, Ordering, Shape, Type, Value};
use rustc_hash::FxHashMap;

/// Larger locals are filled by the runtime.
const LARGEST_INLINE: u64 = 64;
/// How deep an expression is followed.
const DEEPEST: usize = 16;
/// LLVM's `memory(read, inaccessiblemem: readwrite)`, and what `argmem: write` adds.
const READS_ALL: u64 = 0b0101_1101;
const WRITES_ARGUMENTS: u64 = 0b10;

struct Function<'c, 'm> {
    context: &'c Context<'m>,
    function: Value<'m>,
    /// For each scalar local that is only loaded and stored, the variable that holds its distance.
    companions: FxHashMap<Value<'m>, Value<'m>>,
    distances: FxHashMap<Value<'m>, Option<Value<'m>>>,
}

fn is_scalar(context: &Context, ty: Type) -> bool {
    let is_aggregate = matches!(ty.shape(), Shape::Array { .. } | Shape::Struct { .. } | Shape::Void);
    !is_aggregate && ty.lanes().is_none() && !ty.is_scalable() && matches!(context.unit.size_of(ty), 1 | 2 | 4 | 8)
}

fn is_variable(context: &Context, local: Value) -> bool {
    let ty = local.allocated_type();
    let is_plain = |user: Value| match user.opcode() {
        Some(Opcode::LLVMLoad) => user.ty() == ty,
        Some(Opcode::LLVMStore) => user.operand(0) != local && user.operand(0).ty() == ty,
        _ => scopes::marked(user).is_some(),
    };
    local.operand(0).as_int() == Some(1) && is_scalar(context, ty) && local.users().all(is_plain)
}

pub fn run<'m>(context: &Context<'m>, function: Value<'m>) {
    let mut this = Function { context, function, companions: FxHashMap::default(), distances: FxHashMap::default() };
    let code: Vec<_> = instructions(function).collect();
    // After `longjmp`, a variable and its companion may disagree.
    let keeps_companions = !context::returns_twice(function);
    for &local in code.iter().filter(|inst| inst.opcode() == Some(Opcode::LLVMAlloca) && inst.ty().is_plain_pointer()) {
        if context::is_fixed_local(local) && is_variable(context, local) {
            if keeps_companions {
                this.add_companion(local);
            }
        } else if !stack_users::is_landmark(local) {
            this.fill(local);
        }
    }
    narrow::count_transitions(context, function, &code);
    let (mut uses, mut stores) = (Vec::new(), Vec::new());
    for &instruction in &code {
        if instruction.opcode() == Some(Opcode::LLVMStore)
            && let Some(&companion) = this.companions.get(&instruction.operand(1))
        {
            let distance = this.distance(instruction.operand(0), 0).unwrap_or(this.far());
            context.before(instruction).store(distance, companion);
        } else if instruction.opcode() == Some(Opcode::LLVMStore) && !is_in_global(context, instruction.operand(1)) {
            stores.push((instruction, this.distance_to_store(instruction)));
        }
        for used in used_by(context, function, instruction) {
            uses.extend(this.distance(used, 0).map(|distance| (instruction, distance)));
        }
    }
    for (store, distance) in stores.into_iter().rev() {
        narrow::watch_store(context, store, distance);
        if let Some(distance) = distance {
            this.store_pattern_if_unset(store, distance);
        }
    }
    uses.into_iter().rev().for_each(|(instruction, distance)| this.check(instruction, distance));
}

/// Globals start at zero, and seldom get a copy of what is uninitialised.
fn is_in_global(context: &Context, pointer: Value) -> bool {
    !pointer.ty().is_plain_pointer() || address::split(context.unit, pointer).0.is_variable()
}

/// The pattern, in at most 64 bits.
fn pattern<'m>(at: &Builder<'m>, bytes: u64) -> Value<'m> {
    at.load(at.unit.int(8 * bytes as u32), pattern_variable(at))
}

fn pattern_variable<'m>(at: &Builder<'m>) -> Value<'m> {
    at.unit.declare_constant("__ct_unset_pattern", at.unit.int(64))
}

/// What `rare` computes if a condition holds, and else `usual`. It splits the block before an instruction.
fn if_rare<'m>(
    context: &Context<'m>,
    before: Value<'m>,
    condition: Value<'m>,
    usual: Value<'m>,
    rare: impl FnOnce(&Builder<'m>) -> Value<'m>,
) -> Value<'m> {
    let (skipped, end) = (before.parent(), before.precede_if(condition, true));
    let value = rare(&context.before(end).with_position_of(before));
    context.before(before).phi(&[(skipped, usual), (end.parent(), value)])
}

/// Asks the runtime, which tells one place in the code from another by the return address.
fn ask<'m>(at: &Builder<'m>, name: &str, memory: u64, argument: Value<'m>) -> Value<'m> {
    let answer = call_as(at, name, Convention::C, at.unit.int(32), &[argument]);
    describe(answer, memory);
    answer.add_attribute("cold", 0);
    answer.forbid_tail_call();
    answer
}

/// The operands whose values matter to an instruction.
fn used_by<'m>(context: &Context<'m>, function: Value<'m>, instruction: Value<'m>) -> Vec<Value<'m>> {
    match instruction.opcode() {
        _ if instruction.has_metadata("nosanitize") => Vec::new(),
        Some(Opcode::LLVMBr) if instruction.operand_count() == 1 => Vec::new(),
        // A pointer that is loaded from new memory faults by itself, but one that is a local has no pattern.
        Some(Opcode::LLVMLoad | Opcode::LLVMStore) => {
            let pointer = instruction.operands().last().map(|pointer| address::split(context.unit, pointer).0);
            let is_local = |it: &Value| it.opcode() == Some(Opcode::LLVMLoad) && context::is_fixed_local(it.operand(0));
            pointer.filter(is_local).into_iter().collect()
        }
        Some(Opcode::LLVMBr | Opcode::LLVMSwitch | Opcode::LLVMSelect) => vec![instruction.operand(0)],
        Some(Opcode::LLVMGetElementPtr) => instruction.operands().skip(1).collect(),
        Some(Opcode::LLVMRet) if function.is_noundef(None) || function.name() == "main" => {
            instruction.operands().filter(|_| instruction.previous().is_none_or(|last| !last.is_must_tail())).collect()
        }
        _ if instruction.is_call() && !called(instruction).is_some_and(Value::is_intrinsic) => {
            let arguments = (0..).zip(instruction.arguments());
            arguments.filter(|&(index, _)| instruction.is_noundef(Some(index))).map(|(_, argument)| argument).collect()
        }
        _ => Vec::new(),
    }
}

impl<'m> Function<'_, 'm> {
    fn far(&self) -> Value<'m> {
        self.context.unit.int(32).constant(-1)
    }

    /// The places at which a local comes to life.
    fn births(&self, local: Value<'m>) -> Vec<Builder<'m>> {
        let starts = scopes::markers(local).filter(|&(_, starts)| starts);
        let births: Vec<_> = starts.map(|(marker, _)| self.context.after(marker)).collect();
        match births.is_empty() {
            false => births,
            true if context::is_fixed_local(local) && Some(local.parent()) == self.function.entry() => {
                vec![self.context.before(context::start(self.function))]
            }
            true => vec![self.context.after(local)],
        }
    }

    fn add_companion(&mut self, local: Value<'m>) {
        let (unit, ty) = (self.context.unit, local.allocated_type());
        let companion = self.context.before(local).alloca(unit.int(32), 4);
        // A result that is never set is a fault only in a caller that uses it, and clang's own slots have no names.
        let is_users = self.context.is_declared(self.function, local) || scopes::markers(local).next().is_some();
        self.context.before(context::start(self.function)).store(self.far(), companion);
        for at in self.births(local).into_iter().filter(|_| is_users) {
            at.store(unit.int(32).zero(), companion);
            // For the copies that are made of it. A second store would hide where a pointer comes from.
            if matches!(ty.shape(), Shape::Int { bits: 32 | 64 }) {
                at.store(pattern(&at, unit.size_of(ty)), local);
            }
        }
        self.companions.insert(local, companion);
    }

    fn fill(&self, local: Value<'m>) {
        let unit = self.context.unit;
        let each = unit.size_of(local.allocated_type());
        for at in self.births(local) {
            let size = at.mul(at.to_word(local.operand(0)), unit.word(each));
            match size.as_int().map(|size| size as u64) {
                Some(size @ ..=LARGEST_INLINE) if !narrow::is_within(local.allocated_type()) => {
                    for offset in (0..size / 4 * 4).step_by(4) {
                        at.store(pattern(&at, 4), at.offset(local, offset as i64));
                    }
                }
                _ => describe(call(&at, "__ct_unset_fill", &[local, size]), READS_ALL | WRITES_ARGUMENTS),
            }
        }
    }

    /// `None` for a value that is taken to be initialised.
    fn distance(&mut self, value: Value<'m>, depth: usize) -> Option<Value<'m>> {
        use Opcode::*;
        if !value.is_instruction() || depth > DEEPEST || !is_scalar(self.context, value.ty()) {
            return None;
        }
        if let Some(&known) = self.distances.get(&value) {
            return known;
        }
        let distance = match value.opcode()? {
            LLVMLoad => self.of_load(value),
            LLVMTrunc if value.ty() == self.context.unit.int(1) => self.of_bool(value.operand(0), depth),
            LLVMCall if context::calls(value, "llvm.fmuladd.") || context::calls(value, "llvm.fabs.") => {
                self.least(value, depth)
            }
            // The other factor may be zero, or leave the lowest byte so.
            LLVMMul if value.operands().all(|factor| factor.as_int().is_none_or(|factor| factor % 0x100 == 0)) => None,
            LLVMTrunc | LLVMZExt | LLVMSExt | LLVMSIToFP | LLVMUIToFP | LLVMFPToSI | LLVMFPToUI | LLVMFPExt
            | LLVMFPTrunc | LLVMPtrToInt | LLVMAdd | LLVMSub | LLVMMul | LLVMSDiv | LLVMUDiv | LLVMSRem | LLVMURem
            | LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFDiv | LLVMFNeg | LLVMICmp | LLVMFCmp => self.least(value, depth),
            // The negation of a condition.
            LLVMXor if value.ty() == self.context.unit.int(1) => self.distance(value.operand(0), depth + 1),
            _ => None,
        };
        self.distances.insert(value, distance);
        distance
    }

    /// The least of the distances of an instruction's operands.
    fn least(&mut self, value: Value<'m>, depth: usize) -> Option<Value<'m>> {
        let distances: Vec<_> = value.operands().filter_map(|it| self.distance(it, depth + 1)).collect();
        let at = self.context.after(value);
        distances
            .into_iter()
            .reduce(|one, other| at.select(at.compare(IntPredicate::LLVMIntULT, one, other), one, other))
    }

    fn of_load(&self, load: Value<'m>) -> Option<Value<'m>> {
        let (unit, at, pointer) = (self.context.unit, self.context.after(load), load.operand(0));
        if let Some(&companion) = self.companions.get(&pointer) {
            return Some(at.load(unit.int(32), companion));
        }
        let is_atomic = load.ordering() != Ordering::LLVMAtomicOrderingNotAtomic;
        if is_in_global(self.context, pointer) || is_atomic || load.has_metadata("nosanitize") {
            return None;
        }
        match unit.size_of(load.ty()) {
            4 => Some(at.xor(at.to_bits(load), pattern(&at, 4))),
            8 => Some(self.unless(&at, at.compare(IntPredicate::LLVMIntEQ, at.to_bits(load), pattern(&at, 8)))),
            _ => narrow::distance(self.context, load),
        }
    }

    /// No byte of the pattern is a `bool`.
    fn of_bool(&mut self, byte: Value<'m>, depth: usize) -> Option<Value<'m>> {
        let is_stored = byte.opcode() == Some(Opcode::LLVMLoad) && byte.ty() == self.context.unit.int(8);
        let is_variable = is_stored && self.companions.contains_key(&byte.operand(0));
        is_variable.then(|| self.distance(byte, depth + 1)).flatten().or_else(|| {
            // clang's own load promises 0 or 1.
            let at = is_stored.then(|| self.context.before(byte))?;
            let byte = at.load(byte.ty(), byte.operand(0));
            Some(self.unless(&at, at.compare(IntPredicate::LLVMIntUGT, byte, byte.ty().constant(1))))
        })
    }

    /// A distance of 0 if a condition holds, and else a long one.
    fn unless(&self, at: &Builder<'m>, is_unset: Value<'m>) -> Value<'m> {
        at.select(is_unset, self.context.unit.int(32).zero(), self.far())
    }

    /// The distance of a number that a store would otherwise make look initialised.
    fn distance_to_store(&mut self, store: Value<'m>) -> Option<Value<'m>> {
        let data = store.operand(0);
        let carries_pattern = data.opcode() == Some(Opcode::LLVMLoad)
            && !self.companions.contains_key(&data.operand(0))
            && store.stored_size(data) >= 4;
        let is_bool = data.opcode() == Some(Opcode::LLVMZExt) && data.operand(0).ty() == self.context.unit.int(1);
        let is_atomic = store.ordering() != Ordering::LLVMAtomicOrderingNotAtomic;
        if carries_pattern || is_bool || is_atomic || store.is_volatile() || data.ty().shape() == Shape::Pointer {
            return None;
        }
        self.distance(data, 0)
    }

    fn is_near(&self, before: Value<'m>, distance: Value<'m>) -> Value<'m> {
        self.context.before(before).compare(
            IntPredicate::LLVMIntULT,
            distance,
            distance.ty().constant(NEAR_UNSET.into()),
        )
    }

    fn store_pattern_if_unset(&self, store: Value<'m>, distance: Value<'m>) {
        let (data, size) = (store.operand(0), store.stored_size(store.operand(0)));
        let stored = if_rare(self.context, store, self.is_near(store, distance), data, |at| {
            let is_unset = ask(at, "__ct_unset_is_believed", HIDDEN_MEMORY, distance);
            let bits =
                if size < 4 { narrow::pattern_at(self.context, at, store.operand(1), size) } else { pattern(at, size) };
            at.select(
                at.compare(IntPredicate::LLVMIntNE, is_unset, is_unset.ty().zero()),
                at.cast_bits(bits, data.ty()),
                data,
            )
        });
        store.set_operand(0, stored);
    }

    fn check(&self, instruction: Value<'m>, distance: Value<'m>) {
        let is_near = self.is_near(instruction, distance);
        let at = self.context.before(instruction.precede_if(is_near, true)).with_position_of(instruction);
        let report = call(&at, "__ct_unset_use", &[distance]);
        describe(report, HIDDEN_MEMORY);
        report.add_attribute("cold", 0);
        report.forbid_tail_call();
    }
}

/// Says what memory a function of the runtime touches, and that it frees none.
fn describe(call: Value, memory: u64) {
    call.callee().add_attribute("memory", memory);
    ["nofree", "nosync", "nocallback", "willreturn"].iter().for_each(|name| call.callee().add_attribute(name, 0));
    call.add_text_attribute("call-inline-cost", "0");
}
