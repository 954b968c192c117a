//! A linked image as `llvm-objdump` lists it, turned into the steps that assembly is turned into.

use super::isa::{Step, number};
use super::listing::{Function, Instruction, Listing};
use super::values::{Registers, Value};
use super::{Figures, Isa, Routine, walk};
use crate::image::elf::{Elf, Symbol};
use object::SymbolKind;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// Stands for a callee that is reached through the global offset table.
const SHARED: &str = "(a function of a shared library)";

pub(crate) struct Disassembly<'a> {
    elf: &'a Elf<'a>,
    /// By their addresses.
    lines: Vec<Line<'a>>,
    /// The addresses of the words that code loads as constants.
    literals: FxHashSet<u64>,
}

struct Line<'a> {
    address: u64,
    /// The address as text, which is how a [`Listing`] names places.
    label: String,
    /// Empty for data.
    mnemonic: &'a str,
    operands: &'a str,
    /// The address that it branches to or refers to, and the symbol that the disassembler gives that.
    noted: Option<(u64, &'a str)>,
}

pub(crate) struct Placed {
    pub address: u64,
    pub routine: Routine,
    /// The addresses that its code makes, other than to call them at once.
    pub constants: Vec<u64>,
    /// The fixed addresses that it loads from or stores to.
    pub accessed: Vec<u64>,
}

/// The state within one basic block.
#[derive(Default)]
struct Block<'a> {
    registers: Registers<'a>,
    /// It has set the stack pointer of tasks, so a jump through a register returns from an exception.
    sets_task_stack: bool,
    /// The constant that the last instruction stored on the stack. A veneer for Thumb-1 pops its target from there.
    stored: Option<i64>,
}

impl<'a> Line<'a> {
    /// Reads `ADDRESS: [BYTES]<tab>MNEMONIC<tab>OPERANDS [COMMENT]`.
    fn parse(text: &'a str, isa: Isa) -> Option<Self> {
        let (address, rest) = text.trim_start().split_once(':')?;
        let address = u64::from_str_radix(address, 16).ok()?;
        let code = rest.split_once('\t').map_or("", |(_, code)| code.trim());
        let (mnemonic, rest) = code.split_once(['\t', ' ']).unwrap_or((code, ""));
        let note = rest.rsplit_once(" <").and_then(|(before, name)| {
            let address = number(before.rsplit([' ', '\t']).next()?)?;
            Some((address as u64, name.split('>').next()?))
        });
        let comment = if isa == Isa::X86_64 { " # " } else { isa.comment() };
        let operands = rest.split(" <").next()?.split(comment).next()?.trim();
        let mnemonic = if mnemonic.starts_with('.') { "" } else { mnemonic };
        Some(Self { address, label: format!("{address:#x}"), mnemonic, operands, noted: note })
    }

    fn is_padding(&self) -> bool {
        self.mnemonic.starts_with("nop")
            || self.mnemonic == "int3"
            || (self.mnemonic, self.operands) == ("mov", "r8, r8")
    }
}

impl<'a> Disassembly<'a> {
    pub fn new(elf: &'a Elf, text: &'a str) -> Self {
        let mut lines: Vec<_> = text.lines().filter_map(|line| Line::parse(line, elf.machine.isa)).collect();
        // The stubs of shared libraries' functions stand for those functions.
        lines.retain(|line| elf.section_at(line.address).is_some_and(|section| !section.name.contains("plt")));
        lines.sort_by_key(|line| line.address);
        let literals = lines.iter().filter(|line| line.mnemonic.starts_with("ldr")).filter_map(|line| line.noted);
        Self { elf, literals: literals.map(|noted| noted.0).collect(), lines }
    }

    fn line_at(&self, address: u64) -> Option<&Line<'a>> {
        let index = self.lines.binary_search_by_key(&address, |line| line.address).ok()?;
        Some(&self.lines[index]).filter(|line| !line.mnemonic.is_empty())
    }

    pub fn starts_instruction(&self, address: u64) -> bool {
        self.line_at(address).is_some()
    }

    /// Whether an instruction covers the address.
    pub fn is_instruction(&self, address: u64) -> bool {
        let before = self.lines[..self.lines.partition_point(|line| line.address <= address)].last();
        let is_near = |line: &Line| self.elf.section_at(line.address).is_some_and(|it| it.range().contains(&address));
        before.is_some_and(|line| !line.mnemonic.is_empty() && is_near(line))
    }

    pub fn is_literal(&self, address: u64) -> bool {
        self.literals.contains(&address)
    }

    /// Where functions start, by their symbols.
    fn starts(&self, roots: &[u64], jumped_to: &FxHashSet<u64>) -> BTreeSet<u64> {
        let (elf, isa) = (self.elf, self.elf.machine.isa);
        let is_run_into = |address: u64| {
            let before = self.lines[..self.lines.partition_point(|line| line.address < address)].iter();
            before.rev().find(|line| !line.is_padding()).is_some_and(|line| {
                let step = isa.step(line.mnemonic, line.operands);
                let ends = matches!(
                    step,
                    Step::Jump { always: true, .. } | Step::Return { always: true } | Step::Call(_) | Step::Stop
                );
                !line.mnemonic.is_empty() && !ends
            })
        };
        // A label that nothing leads to is entered from outside. GCC's cold parts run in their function's frame.
        let symbols = elf.symbols.iter().filter(|symbol| match symbol.kind {
            SymbolKind::Text => !symbol.name.contains(".cold"),
            SymbolKind::Data => false,
            _ => symbol.file.is_none() || !jumped_to.contains(&symbol.address) && !is_run_into(symbol.address),
        });
        let starts = symbols.map(|symbol| symbol.address).chain(roots.iter().copied());
        starts.filter(|&address| self.starts_instruction(address)).collect()
    }

    /// Every function. `roots` are where the processor starts code, with or without a symbol.
    pub fn routines(&self, roots: &[u64]) -> Vec<Placed> {
        let (elf, isa) = (self.elf, self.elf.machine.isa);
        let is_jump = |line: &&Line| matches!(isa.step(line.mnemonic, line.operands), Step::Jump { to: Some(_), .. });
        let jumped_to: FxHashSet<_> =
            self.lines.iter().filter(is_jump).filter_map(|line| Some(line.noted?.0)).collect();
        let starts = self.starts(roots, &jumped_to);
        let sized = elf.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Text && symbol.size > 0);
        let ends: FxHashMap<_, _> =
            sized.map(|symbol| (symbol.address, symbol.address.saturating_add(symbol.size))).collect();

        let owner = |part: &Symbol| {
            let name = part.name.split_once(".cold")?.0;
            let namesakes = elf.symbols.iter().filter(|symbol| symbol.name == name);
            Some((part.address, namesakes.max_by_key(|symbol| symbol.file == part.file)?.address))
        };
        let owners: FxHashMap<_, _> = elf.symbols.iter().filter_map(owner).collect();
        let (mut cold, mut owner) = (FxHashMap::<u64, Vec<usize>>::default(), None);

        let mut listing = Listing::linked(elf.machine);
        let (mut block, mut constants) = (Block::default(), FxHashMap::<u64, Vec<u64>>::default());
        let (mut function, mut end, mut accessed) = (u64::MAX, u64::MAX, FxHashMap::<u64, Vec<u64>>::default());
        let global_pointer = elf.symbols.iter().find(|symbol| symbol.name == "__global_pointer$").map(|it| it.address);
        for (index, line) in self.lines.iter().enumerate() {
            let start = listing.instructions.len();
            if starts.contains(&line.address) {
                listing.functions.push(Function { name: &line.label, start, ..Function::default() });
                function = line.address;
            } else {
                listing.add_label(&line.label);
            }
            if starts.contains(&line.address) || owners.contains_key(&line.address) {
                (end, owner) = (ends.get(&line.address).copied().unwrap_or(u64::MAX), owners.get(&line.address));
            }
            if starts.contains(&line.address) || jumped_to.contains(&line.address) {
                block = Block::default();
            }
            if line.is_padding() {
                continue;
            }
            if let Some(address) = self.accessed(line, &block, global_pointer) {
                accessed.entry(owner.copied().unwrap_or(function)).or_default().push(address);
            }
            let mut steps =
                self.steps(line, &mut block, constants.entry(owner.copied().unwrap_or(function)).or_default());
            // Compilers put nothing after what does not return.
            let next = self.lines[index + 1..].iter().find(|line| !line.is_padding());
            let is_last = next.is_none_or(|next| next.mnemonic.is_empty() || line.address < end && next.address >= end);
            if is_last
                && (matches!(steps[0], Step::Call(_)) || ["svc", "bkpt", "ebreak", "hlt"].contains(&line.mnemonic))
            {
                steps.push(Step::Stop);
            }
            let (mnemonic, operands, is_labelled) =
                (line.mnemonic, line.operands, line.address < end && owner.is_none());
            let instruction =
                |step| Instruction { mnemonic, operands, step, is_inline: false, is_labelled, is_tail_call: false };
            listing.instructions.extend(steps.into_iter().map(instruction));
            if let Some(&owner) = owner.filter(|_| line.address < end) {
                cold.entry(owner).or_default().push(start);
            }
        }
        listing.finish();
        for (function, address) in listing.functions.iter_mut().zip(&starts) {
            function.cold = cold.remove(address).unwrap_or_default();
        }
        let routines = listing.functions.iter().map(|function| walk::routine(&listing, function, &Figures::default()));
        let placed = |(address, routine)| {
            let [constants, accessed] =
                [&mut constants, &mut accessed].map(|all| all.remove(&address).unwrap_or_default());
            Placed { address, routine, constants, accessed }
        };
        starts.into_iter().zip(routines).map(placed).collect()
    }

    /// The address of a memory operand, `offset(base)` or `[base, #offset]`, where it is fixed.
    fn accessed(&self, line: &Line, block: &Block, global_pointer: Option<u64>) -> Option<u64> {
        let (base, offset) = match (self.elf.machine.isa, line.operands.split_once('[')) {
            (Isa::X86_64, _) => return line.noted.filter(|_| line.operands.contains("(%rip)")).map(|noted| noted.0),
            (_, Some((_, inner))) => {
                let inner = inner.split(']').next()?;
                inner.split_once(", ").unwrap_or((inner, "0"))
            }
            (_, None) => {
                let (offset, base) = line.operands.rsplit(' ').next()?.strip_suffix(')')?.split_once('(')?;
                (base, offset)
            }
        };
        let base = match block.registers.get(self.elf.machine.isa, base) {
            Some(Value::Constant { value, .. } | Value::Indexed(value)) => value,
            _ => global_pointer.filter(|_| base == "gp")? as i64,
        };
        Some(self.address(base.wrapping_add(number(offset).unwrap_or(0))))
    }

    /// The name of the code at an address.
    fn target<'s>(&'s self, address: u64, symbol: &'s str) -> &'s str {
        self.line_at(address).map_or(symbol.trim_end_matches("@plt"), |line| &line.label)
    }

    /// What one line does. There is at least one step.
    fn steps<'s>(&'s self, line: &'s Line<'a>, block: &mut Block<'s>, constants: &mut Vec<u64>) -> Vec<Step<'s>> {
        let (elf, isa, noted) = (self.elf, self.elf.machine.isa, line.noted.map(|noted| noted.0));
        if line.mnemonic.is_empty() || line.mnemonic == "<unknown>" {
            *block = Block::default();
            return vec![if self.is_harmless_extension(line) { Step::Plain } else { Step::Opaque }];
        }
        let mut step = isa.step(line.mnemonic, line.operands);
        if isa == Isa::X86_64 {
            return vec![self.x86(line, step, constants)];
        }
        let operands: Vec<_> = line.operands.split(',').map(str::trim).collect();
        let result = block.registers.result(elf, line.address, line.mnemonic, &operands, noted);
        let mut steps = Vec::new();
        match (step, line.noted) {
            (Step::Call(Some(_)), Some((_, name))) if let Some(saved) = name.strip_prefix("__riscv_save_") => {
                let (word, saved) = (elf.word as i64, saved.parse::<i64>().unwrap_or(12));
                let [most, kept] = [12, saved].map(|count| ((count + 1) * word + 15) / 16 * 16);
                steps.push(Step::Grow(most));
                step = Step::Grow(kept - most);
            }
            (Step::Jump { .. }, Some((_, name))) if name.starts_with("__riscv_restore_") => {
                step = Step::Return { always: true }
            }
            (Step::Call(Some(_)), Some((to, name))) => step = Step::Call(Some(self.target(to, name))),
            (Step::Jump { to: Some(_), always }, Some((to, name))) => {
                step = Step::Jump { to: Some(self.target(to, name)), always }
            }
            (Step::Call(None) | Step::Jump { to: None, .. }, _) => {
                step = self.through_register(line, step, block, result, constants)
            }
            (Step::Return { always }, _)
                if let Some(to) =
                    block.stored.and_then(|value| self.line_at(elf.code_address(self.address(value))?))
                    && line.mnemonic == "pop" =>
            {
                constants.pop();
                step = Step::Jump { to: Some(&to.label), always };
            }
            (Step::Resize | Step::Restore { .. }, _) => {
                step = match result {
                    Some(Value::Stack { below, multiple: 1 }) => Step::Grow(below),
                    Some(Value::Stack { below, multiple }) => {
                        steps.push(Step::Grow(below));
                        Step::Align(multiple)
                    }
                    Some(Value::Frame) => Step::Restore { from_frame: true },
                    Some(Value::Constant { .. } | Value::Loaded | Value::Popped) => Step::Restore { from_frame: false },
                    Some(Value::Indexed(_)) | None => Step::Resize,
                }
            }
            _ => {}
        }
        if let (Step::Plain, Some(Value::Constant { value, is_whole: true })) = (step, result) {
            constants.push(self.address(value));
        }
        block.stored = match block.registers.get(isa, operands[0]) {
            Some(Value::Constant { value, is_whole: true })
                if line.mnemonic == "str" && line.operands.contains("[sp") =>
            {
                Some(value)
            }
            _ => None,
        };
        block.sets_task_stack |= line.mnemonic == "msr" && operands[0] == "psp";
        match step {
            Step::Plain | Step::Jump { always: false, .. } => {}
            Step::Grow(_) | Step::Align(_) | Step::Resize | Step::Restore { .. } => block.registers.stack_moved(),
            _ => block.registers.clear(),
        }
        block.registers.update(isa, line.mnemonic, line.operands, result);
        steps.push(step);
        steps
    }

    fn address(&self, value: i64) -> u64 {
        if self.elf.word == 4 { u64::from(value as u32) } else { value as u64 }
    }

    /// A long call, a return, a jump through a table, or what it seems: a pointer.
    fn through_register<'s>(
        &'s self,
        line: &Line,
        step: Step<'s>,
        block: &Block,
        result: Option<Value>,
        constants: &mut Vec<u64>,
    ) -> Step<'s> {
        let operand = line.operands.rsplit(' ').next().unwrap_or_default();
        let (offset, register) = operand.trim_end_matches(')').split_once('(').unwrap_or(("0", operand));
        let sets_pc = line.operands.starts_with("pc,");
        let value = if sets_pc { result } else { block.registers.get(self.elf.machine.isa, register) };
        let symbols_before = |address: u64| self.elf.symbols.partition_point(|symbol| symbol.address <= address);
        let is_near = |value| symbols_before(self.address(value)) == symbols_before(line.address);
        match (step, value) {
            (_, Some(Value::Constant { value, .. })) => {
                let pointer = self.address(value.wrapping_add(number(offset).unwrap_or(0)));
                if constants.last() == Some(&pointer) {
                    constants.pop();
                }
                let to =
                    Some(self.target(self.elf.code_address(pointer).unwrap_or(pointer), "(code outside the image)"));
                if let Step::Jump { always, .. } = step { Step::Jump { to, always } } else { Step::Call(to) }
            }
            (Step::Jump { always, .. }, Some(Value::Popped)) => Step::Return { always },
            (Step::Jump { always, .. }, _) if block.sets_task_stack => Step::Return { always },
            (Step::Jump { always: true, .. }, Some(Value::Indexed(base))) if is_near(base) => Step::Table,
            _ => step,
        }
    }

    fn x86<'s>(&'s self, line: &'s Line<'a>, step: Step<'s>, constants: &mut Vec<u64>) -> Step<'s> {
        let is_shared = |at| self.elf.section_at(at).is_some_and(|section| section.name.starts_with(".got"));
        let to = |direct: Option<_>| match line.noted {
            Some((_, name)) if walk::THUNKS.iter().any(|thunk| name.starts_with(thunk)) => Some(name),
            Some((to, name)) if direct.is_some() => Some(self.target(to, name)),
            noted => noted.filter(|noted| is_shared(noted.0)).map(|_| SHARED),
        };
        match step {
            Step::Call(direct) => Step::Call(to(direct)),
            Step::Jump { to: direct, always } => Step::Jump { to: to(direct), always },
            // GCC keeps the entry's stack pointer in a register while it realigns a frame.
            Step::Restore { .. } if line.mnemonic.starts_with("lea") && line.noted.is_none() => {
                Step::Restore { from_frame: true }
            }
            Step::Restore { from_frame: false } if line.operands.starts_with('%') => Step::Resize,
            _ => {
                let immediate = line.operands.strip_prefix('$').and_then(|text| number(text.split(',').next()?));
                let immediate =
                    immediate.filter(|_| line.mnemonic.starts_with("mov") || line.mnemonic.starts_with("push"));
                let loaded = line.noted.filter(|_| line.mnemonic.starts_with("lea")).map(|noted| noted.0);
                // Code that may be loaded anywhere has no address as a number.
                constants.extend(loaded.or(
                    immediate.map(|value| value as u64).filter(|_| self.elf.relocations.iter().all(|it| it.1 == 0)),
                ));
                step
            }
        }
    }

    /// A vendor's RISC-V instruction in one of the arithmetic groups, which writes a register other than `sp`.
    fn is_harmless_extension(&self, line: &Line) -> bool {
        let word =
            self.elf.read(line.address, 4).filter(|_| self.elf.machine.isa == Isa::RiscV && !line.mnemonic.is_empty());
        word.is_some_and(|word| [0x13, 0x1b, 0x33, 0x3b].contains(&(word & 0x7f)) && word >> 7 & 0x1f != 2)
    }
}
