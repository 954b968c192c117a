//! Constant propagation within a basic block. It tells the size of a large frame, and the target of a long call.

use super::Isa;
use super::isa::number;
use crate::image::elf::Elf;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Value {
    /// `is_whole` says that it is not just the upper part of an address.
    Constant {
        value: i64,
        is_whole: bool,
    },
    /// A constant plus something unknown.
    Indexed(i64),
    /// So far below the stack pointer, and then rounded down to a multiple.
    Stack {
        below: i64,
        multiple: u64,
    },
    /// The frame pointer plus a constant.
    Frame,
    /// From memory, or from the stack by a `pop`.
    Loaded,
    Popped,
}

#[derive(Default)]
pub(super) struct Registers<'a>(FxHashMap<&'a str, Value>);

/// The two widths of an AArch64 register are one.
fn register(isa: Isa, name: &str) -> &str {
    if isa == Isa::Aarch64 { name.strip_prefix(['w', 'x']).unwrap_or(name) } else { name }
}

impl<'a> Registers<'a> {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn stack_moved(&mut self) {
        self.0.retain(|_, value| !matches!(value, Value::Stack { .. }));
    }

    pub fn get(&self, isa: Isa, operand: &str) -> Option<Value> {
        let constant = |value| Value::Constant { value, is_whole: false };
        match (isa, operand) {
            _ if let Some(&known) = self.0.get(register(isa, operand)) => Some(known),
            (_, "sp") => Some(Value::Stack { below: 0, multiple: 1 }),
            (Isa::Arm, "r7" | "r11") | (Isa::Aarch64, "x29") | (Isa::RiscV, "s0") => Some(Value::Frame),
            _ => number(operand).map(constant),
        }
    }

    /// What an instruction leaves in its first operand. `noted` is the address in the disassembler's comment.
    pub fn result(&self, elf: &Elf, at: u64, mnemonic: &str, operands: &[&str], noted: Option<u64>) -> Option<Value> {
        let isa = elf.machine.isa;
        let get = |index: usize| self.get(isa, operands.get(index)?);
        let constant = |index| if let Some(Value::Constant { value, .. }) = get(index) { Some(value) } else { None };
        let narrowed = |value: i64| if elf.word == 4 { i64::from(value as i32) } else { value };
        let made = |value: i64, is_whole| Some(Value::Constant { value: narrowed(value), is_whole });
        // With two operands, the first is also the left one.
        let (left, right) = if operands.len() > 2 { (1, 2) } else { (0, 1) };
        let shift = match operands.get(3).or(operands.get(2).filter(|it| it.starts_with("lsl "))) {
            Some(text) => u32::try_from(number(text.strip_prefix("lsl ")?)?).ok(),
            None => Some(0),
        };
        let sum = |sign: i64| match (
            get(left),
            get(right),
            constant(right).and_then(|it| it.checked_shl(shift?)?.checked_mul(sign)),
        ) {
            (Some(Value::Constant { value, .. }), _, Some(more)) => made(value.wrapping_add(more), true),
            (Some(Value::Stack { below, multiple: 1 }), _, Some(more)) => {
                Some(Value::Stack { below: below.checked_sub(more)?, multiple: 1 })
            }
            (Some(kept @ (Value::Frame | Value::Indexed(_))), _, Some(_)) => Some(kept),
            (Some(Value::Constant { value, .. }), None, _) | (None, Some(Value::Constant { value, .. }), _)
                if sign > 0 && operands.get(right).is_some_and(|it| number(it).is_none()) =>
            {
                Some(Value::Indexed(value))
            }
            _ => None,
        };
        let rounded = |from: usize, multiple: i64| match get(from)? {
            Value::Stack { below, multiple: 1 } if multiple > 0 && multiple.count_ones() == 1 => {
                Some(Value::Stack { below, multiple: multiple as u64 })
            }
            _ => None,
        };
        match mnemonic.strip_suffix(".w").unwrap_or(mnemonic) {
            "mov" | "movs" | "movw" | "mv" | "li" if operands.len() == 2 => get(1),
            "movt" => made(constant(0)? & 0xffff | constant(1)? << 16, true),
            "movk" => made(constant(0)? & !0xffff_i64.checked_shl(shift?)? | constant(1)?.checked_shl(shift?)?, true),
            "lui" => made(i64::from((constant(1)? << 12) as i32), false),
            "auipc" => made((at as i64).wrapping_add(i64::from((constant(1)? << 12) as i32)), false),
            "adrp" => made(noted? as i64, false),
            "adr" if elf.machine.cortex_m => made(((at + 4) & !3) as i64 + constant(1)?, true),
            "adr" if isa == Isa::Aarch64 => made(noted? as i64, true),
            "add" | "adds" | "addw" | "addi" | "addiw" => sum(1),
            "sub" | "subs" | "subw" => sum(-1),
            "lsls" | "slli" => made(constant(left)?.checked_shl(constant(right)?.try_into().ok()?)?, false),
            "rsbs" => made(constant(right)?.wrapping_sub(constant(left)?), false),
            "bic" => rounded(left, constant(right)?.checked_add(1)?),
            "and" | "andi" => rounded(left, constant(right)?.checked_neg()?),
            "bfc" if constant(1)? == 0 => rounded(0, 1i64.checked_shl(constant(2)?.try_into().ok()?)?),
            "ldr" if let Some(literal) = noted => made(elf.read(literal, elf.word)? as i64, true),
            "ldr" | "lw" | "ld" => Some(Value::Loaded),
            _ => None,
        }
    }

    /// Any instruction but a plain store or a comparison may change each register that it names.
    pub fn update(&mut self, isa: Isa, mnemonic: &str, operands: &'a str, result: Option<Value>) {
        let writes_back = operands.contains('!') || operands.contains("],");
        let only_reads = ["str", "cmp", "tst", "stp"].iter().any(|it| mnemonic.starts_with(it))
            && !mnemonic.starts_with("strex")
            || ["sw", "sd", "sh", "sb"].contains(&mnemonic);
        let mut named = operands
            .split(|letter: char| !letter.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .map(|it| register(isa, it));
        let first = named.clone().next();
        if writes_back || result.is_none() && !only_reads {
            named.clone().for_each(|name| _ = self.0.remove(name));
        }
        if mnemonic.starts_with("pop") {
            self.0.extend(named.by_ref().map(|name| (name, Value::Popped)));
        }
        self.0.extend(first.filter(|&name| name != "sp").zip(result));
    }
}
