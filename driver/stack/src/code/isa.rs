//! What one instruction does to the stack pointer and to the flow of control.

use super::arm;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Isa {
    X86,
    X86_64,
    Arm,
    Aarch64,
    RiscV,
    #[default]
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step<'a> {
    Plain,
    /// Takes this many bytes, or gives them back.
    Grow(i64),
    /// Rounds the stack pointer down to a multiple of this.
    Align(u64),
    /// Moves the stack pointer by a register.
    Resize,
    /// Sets the stack pointer from the frame pointer, or from something else.
    Restore {
        from_frame: bool,
    },
    /// `None` is a register or memory.
    Call(Option<&'a str>),
    Jump {
        to: Option<&'a str>,
        always: bool,
    },
    /// A jump to one of the function's own labels.
    Table,
    Return {
        always: bool,
    },
    /// Control goes no further.
    Stop,
    /// Raw bytes or a macro, which may do anything.
    Opaque,
}

impl Isa {
    pub fn of(triple: &str) -> Self {
        let starts = |names: &[&str]| names.iter().any(|name| triple.starts_with(name));
        match () {
            () if starts(&["x86_64"]) => Self::X86_64,
            () if starts(&["i386", "i486", "i586", "i686"]) => Self::X86,
            () if starts(&["aarch64", "arm64"]) => Self::Aarch64,
            () if starts(&["arm", "thumb"]) => Self::Arm,
            () if starts(&["riscv"]) => Self::RiscV,
            () => Self::Other,
        }
    }

    /// What a call instruction pushes.
    pub fn return_address(self) -> u64 {
        match self {
            Self::X86 => 4,
            Self::X86_64 => 8,
            _ => 0,
        }
    }

    pub fn stack_alignment(self) -> u64 {
        if self == Self::Arm { 8 } else { 16 }
    }

    /// Whether an instruction returns from an interrupt. A Cortex-M has no such instruction.
    pub(super) fn ends_trap(self, mnemonic: &str, operands: &str) -> bool {
        let restores_state = ["subs", "movs"].contains(&mnemonic) && operands.starts_with("pc, lr")
            || operands.ends_with("pc}^")
            || operands.ends_with("pc} ^");
        ["mret", "sret", "eret", "iret", "iretl", "iretq", "reti", "rte", "rfi", "rfeia"].contains(&mnemonic)
            || self == Self::Arm && restores_state
    }

    pub(super) fn comment(self) -> &'static str {
        match self {
            Self::Arm => "@",
            Self::Aarch64 => "//",
            _ => "#",
        }
    }

    pub(super) fn step<'a>(self, mnemonic: &str, operands: &'a str) -> Step<'a> {
        match self {
            Self::X86 | Self::X86_64 => x86(mnemonic, operands, self.return_address() as i64),
            Self::Arm => arm::arm(mnemonic, operands),
            Self::Aarch64 => arm::aarch64(mnemonic, operands),
            Self::RiscV => risc_v(mnemonic, operands),
            Self::Other => Step::Plain,
        }
    }
}

pub(super) fn number(text: &str) -> Option<i64> {
    let text = text.trim().trim_start_matches(['#', '$']);
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let value = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |digits| u64::from_str_radix(digits, 16));
    Some((value.ok()? as i64).wrapping_mul(sign))
}

pub(super) fn last(operands: &str) -> &str {
    operands.rsplit(',').next().unwrap_or(operands).trim()
}

/// A branch's target without what tells the linker how to reach it.
pub(super) fn symbol(operand: &str) -> &str {
    let name = operand.trim().trim_matches('"').split(['@', '(']).next().unwrap_or(operand);
    name.strip_prefix(".L").and_then(|name| name.strip_suffix("$local")).unwrap_or(name)
}

pub(super) fn aligned(mask: Option<i64>) -> Step<'static> {
    mask.filter(|&mask| mask < 0).map_or(Step::Resize, |mask| Step::Align(mask.unsigned_abs()))
}

fn x86<'a>(mnemonic: &str, operands: &'a str, word: i64) -> Step<'a> {
    if ["notrack", "bnd", "rep", "repz", "data16", "cs"].contains(&mnemonic) {
        let (mnemonic, operands) = operands.split_once([' ', '\t']).unwrap_or((operands, ""));
        return x86(mnemonic, operands.trim(), word);
    }
    let is = |name: &str| mnemonic.strip_prefix(name).is_some_and(|suffix| ["", "q", "l"].contains(&suffix));
    let target = || match operands.strip_prefix('*') {
        Some(memory) => {
            ["@GOTPCREL(", "@GOT(", "@TLSCALL("].iter().any(|it| memory.contains(it)).then(|| symbol(memory))
        }
        None => Some(symbol(operands)),
    };
    let source = operands.rsplit_once(',').map_or("", |(source, _)| source);
    let amount = source.strip_prefix('$').and_then(number);
    match () {
        () if is("call") => Step::Call(target()),
        () if mnemonic.starts_with('j') || mnemonic.starts_with("loop") => {
            Step::Jump { to: target(), always: is("jmp") }
        }
        () if is("ret") || is("iret") => Step::Return { always: true },
        () if is("push") || is("pushf") => Step::Grow(word),
        () if is("pop") || is("popf") => Step::Grow(-word),
        () if is("leave") => Step::Restore { from_frame: true },
        () if mnemonic.starts_with("push") || is("enter") => Step::Opaque,
        () if mnemonic == "ud2" => Step::Stop,
        // GCC aligns by clearing the low bits.
        () if last(operands) == "%spl" && !mnemonic.starts_with("test") => Step::Align(1 << 8),
        () if last(operands) == "%sp" && !mnemonic.starts_with("test") => Step::Align(1 << 16),
        () if !["%rsp", "%esp"].contains(&last(operands)) || is("cmp") || is("test") => Step::Plain,
        () if is("sub") => amount.map_or(Step::Resize, Step::Grow),
        () if is("add") => amount.map_or(Step::Resize, |bytes| Step::Grow(-bytes)),
        () if is("and") => aligned(amount),
        () if is("lea") && source.ends_with("sp)") => {
            source.split('(').next().and_then(number).map_or(Step::Resize, |bytes| Step::Grow(-bytes))
        }
        () => Step::Restore { from_frame: source.contains("bp") },
    }
}

fn risc_v<'a>(mnemonic: &str, operands: &'a str) -> Step<'a> {
    let mut words = operands.split(',').map(str::trim);
    let (first, second) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let named = Some(symbol(last(operands)));
    match mnemonic.trim_start_matches("c.") {
        "jal" if ["zero", "x0"].contains(&first) => Step::Jump { to: named, always: true },
        "call" | "jal" => Step::Call(named),
        "jalr" => Step::Call(None),
        "tail" | "j" => Step::Jump { to: named, always: true },
        "jump" => Step::Jump { to: Some(symbol(first)), always: true },
        "jr" if first != "ra" => Step::Jump { to: None, always: true },
        "jr" | "ret" | "mret" | "sret" | "cm.popret" | "cm.popretz" => Step::Return { always: true },
        "cm.push" => number(last(operands)).map_or(Step::Resize, |bytes| Step::Grow(-bytes)),
        "unimp" => Step::Stop,
        "cm.jt" | "cm.jalt" => Step::Opaque,
        name if ["beq", "bne", "blt", "bge", "bgt", "ble"].iter().any(|test| name.starts_with(test)) => {
            Step::Jump { to: named, always: false }
        }
        _ if first != "sp" => Step::Plain,
        "sw" | "sd" => Step::Plain,
        "addi" | "add" if second == "sp" => number(last(operands)).map_or(Step::Resize, |bytes| Step::Grow(-bytes)),
        "andi" if second == "sp" => aligned(number(last(operands))),
        _ if second == "sp" => Step::Resize,
        _ => Step::Restore { from_frame: second == "s0" },
    }
}
