//! What generated code does with the stack, read from a compiler's assembly and its own figures.

mod arm;
mod disassembly;
mod figures;
pub mod flags;
mod isa;
mod listing;
mod objdump;
mod values;
mod views;
mod walk;

pub(crate) use disassembly::Disassembly;
pub use figures::Figures;
pub use isa::Isa;
pub use views::{Statement, Unseen, unseen_uses};

use listing::Listing;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;

/// One compile's functions, or one member of a library.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Code {
    pub machine: Machine,
    pub routines: Vec<Routine>,
    /// Other names, each with its binding and the routine that it stands for.
    pub aliases: Vec<(String, Binding, String)>,
    /// Functions that the compiler found equal, so that the code of either may run for both.
    pub twins: Vec<(String, String)>,
    pub unseen_uses: Unseen,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    pub isa: Isa,
    pub cortex_m: bool,
    /// Armv8-M, whose kernels also save a stack limit.
    pub version_8: bool,
    /// Armv8.1-M, whose kernels may also save a key.
    pub version_8_1: bool,
    pub fpu: bool,
    /// It runs in TrustZone's secure state.
    pub secure: bool,
}

impl Machine {
    /// Takes in one of Arm's build attributes.
    pub(crate) fn note_attribute(&mut self, tag: u64, value: u64) {
        const ARCHITECTURE: u64 = 6;
        const PROFILE: u64 = 7;
        const FLOATING_POINT: u64 = 10;
        const VECTORS: u64 = 48;
        match (tag, value) {
            (PROFILE, 77) => self.cortex_m = self.isa == Isa::Arm,
            (ARCHITECTURE, 16 | 17) => self.version_8 = true,
            (ARCHITECTURE, 21) => (self.version_8, self.version_8_1) = (true, true),
            (FLOATING_POINT | VECTORS, 1..) => self.fpu = true,
            _ => {}
        }
    }
}

/// In the order of a linker's preference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Binding {
    #[default]
    Local,
    Weak,
    Global,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Routine {
    pub name: String,
    pub binding: Binding,
    /// The file's name and the line.
    pub defined_at: Option<(String, u32)>,
    /// All that it takes by itself, with the return address and the red zone, but without blocks of variable size.
    pub frame: u64,
    /// It makes blocks of variable size, each of which may take this many bytes beyond its rounded size.
    pub block_padding: Option<u64>,
    pub calls: Vec<Call>,
    pub returns: bool,
    /// It returns from an interrupt, as a function with `__attribute__((interrupt))` does.
    pub ends_trap: bool,
    /// In an image: it sets the stack pointer to that of another stack.
    pub switch: Option<Switch>,
    /// Why `frame` or `calls` may leave something out.
    pub doubt: Option<String>,
    /// For one that calls through pointers or makes blocks: the source lines of its code, sorted.
    pub lines: Vec<Line>,
    /// For one that calls through pointers: the symbols that its code names.
    pub mentions: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Switch {
    /// What it takes of the stack that it is entered on, if it calls nothing there.
    pub frame_before: Option<u64>,
    /// It makes calls on the other stack.
    pub goes_on: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Call {
    pub target: Target,
    /// The caller's bytes that are in use while the callee runs. A tail call leaves none.
    pub depth: u64,
    pub is_tail: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Target {
    Named(String),
    Pointer,
    /// A jump through a register, which may also be a `switch` or a return.
    PointerOrTable,
    /// A pointer in code that has no C or C++ source.
    Unseen,
}

/// A line of a file. Compilers spell folders differently, so only the file's own name counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Line(u32, u32);

impl Line {
    pub fn new(path: &str, line: u32) -> Self {
        Self(FxBuildHasher.hash_one(path.rsplit('/').next()) as u32, line)
    }
}

impl Code {
    /// `None` if only the assembly could tell the calls, and its instruction set is not known.
    pub fn from_assembly(assembly: &str, figures: &Figures, triple: &str) -> Option<Self> {
        let isa = Isa::of(triple);
        (isa != Isa::Other || figures.is_gcc).then(|| Self::read(&Listing::parse(assembly, isa, figures), figures))
    }

    /// Each member of an archive, from the output of GNU `objdump -drt --no-show-raw-insn`.
    pub fn from_disassembly(text: &str, isa: Isa) -> Vec<Self> {
        let none = Figures::default();
        let members = objdump::to_assembly(text);
        members.iter().map(|assembly| Self::read(&Listing::parse(assembly, isa, &none), &none)).collect()
    }

    fn read(listing: &Listing, figures: &Figures) -> Self {
        let routines = listing.functions.iter().map(|function| walk::routine(listing, function, figures));
        let alias = |&(name, target): &(&str, &str)| (name.to_owned(), listing.binding(name), target.to_owned());
        Self {
            machine: listing.machine,
            routines: routines.collect(),
            aliases: listing.aliases.iter().map(alias).collect(),
            twins: figures.twins.clone(),
            unseen_uses: Unseen::default(),
        }
    }

    /// Marks every figure as one that the real build may exceed.
    pub fn cast_doubt(&mut self, reason: &str) {
        self.routines.iter_mut().for_each(|routine| routine.doubt = Some(reason.to_owned()));
    }
}

#[cfg(test)]
mod tests;
