//! Assembly in the GNU syntax, as instructions, labels and functions.

use super::isa::{Step, number, symbol};
use super::{Binding, Figures, Isa, Line, Machine};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) struct Instruction<'a> {
    pub mnemonic: &'a str,
    pub operands: &'a str,
    pub step: Step<'a>,
    /// The user wrote it, so the compiler's figures know nothing of it.
    pub is_inline: bool,
    pub is_labelled: bool,
    /// Clang says that this jump is a call.
    pub is_tail_call: bool,
}

#[derive(Default)]
pub(super) struct Function<'a> {
    pub name: &'a str,
    pub start: usize,
    pub lines: Vec<Line>,
    /// The operands of its literal pools.
    pub literals: Vec<&'a str>,
    /// The largest frame that its unwind information states.
    pub unwound: u64,
    /// In an image: where its unlikely blocks lie, which GCC moves away from it.
    pub cold: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Listing<'a> {
    pub machine: Machine,
    /// It is the disassembly of an image, for which there are no figures of a compiler.
    pub is_linked: bool,
    pub instructions: Vec<Instruction<'a>>,
    /// By ascending start.
    pub functions: Vec<Function<'a>>,
    pub aliases: Vec<(&'a str, &'a str)>,
    /// Names that are declared to be functions.
    entries: FxHashSet<&'a str>,
    /// Only a number can label several places.
    labels: FxHashMap<&'a str, Vec<usize>>,
    bindings: FxHashMap<&'a str, Binding>,
}

#[derive(Default)]
struct Reader<'a> {
    listing: Listing<'a>,
    files: FxHashMap<&'a str, &'a str>,
    is_inline: bool,
    is_labelled: bool,
    /// The user's assembly has left the function's section for a while.
    sections_pushed: usize,
    is_in_function: bool,
    next_is_function: bool,
    has_macros: bool,
}

const DATA: [&str; 13] = [
    ".word", ".long", ".quad", ".xword", ".4byte", ".byte", ".short", ".hword", ".2byte", ".inst", ".inst.w",
    ".inst.n", ".insn",
];

impl<'a> Listing<'a> {
    pub fn parse(text: &'a str, isa: Isa, figures: &Figures) -> Self {
        let mut reader = Reader::default();
        reader.listing.machine.isa = isa;
        for line in text.lines().map(str::trim) {
            let (code, comment) = match line.strip_prefix('#') {
                Some(comment) => ("", comment),
                None if line.starts_with(".file") || line.starts_with(".type") => (line, ""),
                None => line.split_once(isa.comment()).unwrap_or((line, "")),
            };
            // GCC for Arm marks the user's assembly only as a preprocessor marks an included file.
            match comment.trim() {
                _ if !code.is_empty() => {}
                "APP" => reader.is_inline = true,
                "NO_APP" | "0 \"\" 2" => reader.is_inline = false,
                marker => reader.is_inline |= marker.ends_with("\" 1"),
            }
            let holds_text = [".asci", ".string", ".file", ".ident"].iter().any(|name| code.starts_with(name));
            for statement in code.split(|letter| letter == ';' && !holds_text) {
                reader.statement(statement.trim(), comment, figures);
            }
        }
        reader.listing.finish();
        reader.listing
    }

    pub fn linked(machine: Machine) -> Self {
        Self { machine, is_linked: true, ..Self::default() }
    }

    /// Names the place of the next instruction.
    pub fn add_label(&mut self, name: &'a str) {
        self.labels.entry(name).or_default().push(self.instructions.len());
    }

    pub fn finish(&mut self) {
        let step = Step::Stop;
        self.instructions.push(Instruction {
            mnemonic: "",
            operands: "",
            step,
            is_inline: false,
            is_labelled: true,
            is_tail_call: false,
        });
    }

    pub fn binding(&self, name: &str) -> Binding {
        self.bindings.get(name).copied().unwrap_or_default()
    }

    /// Where a branch at `from` goes, unless that is the start of a function or lies in another file.
    pub fn label(&self, name: &str, from: usize) -> Option<usize> {
        let numbered =
            |direction| self.labels.get(name.strip_suffix(direction).filter(|digits| digits.parse::<u32>().is_ok())?);
        if let Some(places) = numbered('b') {
            places.iter().copied().rfind(|&place| place <= from)
        } else if let Some(places) = numbered('f') {
            places.iter().copied().find(|&place| place > from)
        } else if name == "." {
            Some(from)
        } else {
            self.labels.get(name).map(|places| places[0])
        }
    }

    /// The first function that starts after this place.
    pub fn function_after(&self, place: usize) -> Option<&Function<'a>> {
        self.functions.get(self.functions.partition_point(|function| function.start <= place))
    }
}

impl<'a> Reader<'a> {
    fn statement(&mut self, mut text: &'a str, comment: &str, figures: &Figures) {
        while let Some((label, rest)) = text.split_once(':').filter(|(label, _)| !label.contains([' ', '\t'])) {
            self.label(label.trim_matches('"'), figures);
            text = rest.trim();
        }
        let (word, rest) = text.split_once([' ', '\t']).map_or((text, ""), |(word, rest)| (word, rest.trim()));
        if let Some(target) = rest.strip_prefix('=').filter(|_| !word.starts_with(".L")) {
            self.listing.aliases.push((word, symbol(target)));
        } else if word.starts_with('.') {
            self.directive(word, rest, figures);
        } else if !word.is_empty() && self.sections_pushed == 0 {
            let isa = self.listing.machine.isa;
            let step = match self.is_inline {
                true if self.has_macros || isa == Isa::Other => Step::Opaque,
                true => isa.step(&word.to_ascii_lowercase(), rest),
                false => isa.step(word, rest),
            };
            self.push(word, rest, step, comment);
        }
    }

    fn push(&mut self, mnemonic: &'a str, operands: &'a str, step: Step<'a>, comment: &str) {
        let (is_inline, is_labelled) = (self.is_inline, std::mem::take(&mut self.is_labelled));
        // Before `blx`, Arm calls through a register by setting the return address and jumping.
        let is_linked = self.listing.instructions.last().is_some_and(|last| last.operands == "lr, pc");
        let step = if let (Step::Jump { to, .. }, true) = (step, is_linked) { Step::Call(to) } else { step };
        let is_tail_call = comment.contains("TAILCALL");
        self.listing.instructions.push(Instruction { mnemonic, operands, step, is_inline, is_labelled, is_tail_call });
    }

    fn label(&mut self, name: &'a str, figures: &Figures) {
        let listing = &mut self.listing;
        let start = listing.instructions.len();
        // GCC moves a function's unlikely blocks to a symbol of their own, but they run in its frame.
        let is_part = name.starts_with(".L") || name.contains(".cold");
        let is_declared = std::mem::take(&mut self.next_is_function)
            || listing.entries.contains(name)
            || self.is_inline && !self.is_in_function && listing.bindings.contains_key(name);
        if figures.functions.contains_key(name) || is_declared && !is_part {
            listing.functions.push(Function { name, start, ..Function::default() });
            self.is_in_function = figures.functions.contains_key(name);
        } else if symbol(name) == name {
            listing.add_label(name);
            self.is_labelled = true;
        }
    }

    fn directive(&mut self, word: &'a str, rest: &'a str, figures: &Figures) {
        let listing = &mut self.listing;
        let (first, second) = rest.split_once(',').map_or((rest, ""), |(first, second)| (first, second.trim()));
        let first = first.trim().trim_matches('"');
        match word {
            ".type" if second.contains("function") && !second.contains("indirect") => _ = listing.entries.insert(first),
            ".thumb_func" => self.next_is_function = rest.is_empty(),
            ".globl" | ".global" => _ = listing.bindings.entry(first).or_insert(Binding::Global),
            ".weak" => _ = listing.bindings.insert(first, Binding::Weak),
            ".set" | ".thumb_set" | ".equ" if !second.contains(['+', '-']) => {
                listing.aliases.push((first, symbol(second)))
            }
            ".size" if listing.functions.last().is_some_and(|function| function.name == first) => {
                self.is_in_function = false
            }
            ".file" => {
                let mut names = rest.split('"').skip(1).step_by(2);
                self.files
                    .extend(rest.split([' ', '\t']).next().zip(names.next().map(|one| names.next().unwrap_or(one))));
            }
            ".loc" => {
                let mut words = rest.split_whitespace();
                let (file, line) = (words.next().and_then(|file| self.files.get(file)), words.next().and_then(number));
                if let (Some(function), Some(file), Some(line)) = (listing.functions.last_mut(), file, line) {
                    function.lines.push(Line::new(file, line as u32));
                }
            }
            ".cfi_def_cfa_offset" if self.is_in_function => {
                if let (Some(function), Some(bytes @ 0..)) = (listing.functions.last_mut(), number(rest)) {
                    function.unwound = function.unwound.max(bytes as u64);
                }
            }
            ".arch" | ".cpu" | ".eabi_attribute" | ".fpu" => {
                let machine = &mut listing.machine;
                if let (Some(tag), Some(value)) = (number(first), number(second)) {
                    machine.note_attribute(tag as u64, value as u64);
                }
                machine.cortex_m |= word == ".arch" && rest.contains("-m") && machine.isa == Isa::Arm;
                machine.version_8 |= rest.starts_with("armv8");
                machine.version_8_1 |= rest.starts_with("armv8.1-m");
                machine.fpu |= word == ".fpu" && rest != "softvfp" && rest != "none" || rest.contains("+mve");
            }
            ".pushsection" if self.is_inline => self.sections_pushed += 1,
            ".popsection" => self.sections_pushed = self.sections_pushed.saturating_sub(1),
            ".macro" | ".include" => self.has_macros = true,
            ".rept" | ".irp" | ".irpc" | ".intel_syntax" => self.push(word, rest, Step::Opaque, ""),
            ".section" if figures.functions.is_empty() => self.push(word, "", Step::Stop, ""),
            _ if !DATA.contains(&word) || self.sections_pushed > 0 => {}
            _ if self.is_inline || figures.functions.is_empty() => self.push(word, rest, Step::Opaque, ""),
            _ if self.is_in_function => listing.functions.last_mut().into_iter().for_each(|it| it.literals.push(rest)),
            _ => {}
        }
    }
}
