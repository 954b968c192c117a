//! A linked program. It is the truth about frames and direct calls; the sources add the targets of pointers.

pub(crate) mod elf;
pub(crate) mod graph;
mod names;

pub use elf::is_linked;
pub(crate) use names::Names;

use crate::code::{Disassembly, Isa, Machine, Routine};
use anyhow::{Result, ensure};
use elf::Elf;
use object::SymbolKind;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// A Cortex-M has at most so many vectors.
const MOST_VECTORS: u64 = 512;

pub struct Image {
    pub(crate) machine: Machine,
    pub(crate) is_hosted: bool,
    /// By their addresses.
    pub(crate) functions: Vec<Function>,
    pub(crate) entry: Option<usize>,
    /// The handler of each vector that is set, on a Cortex-M whose table is found.
    pub(crate) vectors: Option<Vec<usize>>,
    pub(crate) constructors: Vec<usize>,
    /// Each function whose address is taken, and by what.
    pub(crate) taken: Vec<(usize, Holder)>,
}

pub(crate) struct Function {
    /// Its symbols, the best first, each with its source file if it is local. There is at least one.
    pub names: Vec<(String, Option<String>)>,
    /// It and its callees are named by their addresses.
    pub routine: Routine,
    /// It refers to the list of constructors.
    pub runs_constructors: bool,
    /// The variables that its code refers to.
    pub globals: Vec<String>,
}

pub(crate) enum Holder {
    Code(usize),
    /// Empty for data that has no name.
    Data(String),
}

impl Image {
    /// Refuses a file that cannot be read, before it is disassembled. Gives the disassembler's further arguments.
    pub fn check(bytes: &[u8]) -> Result<&'static [&'static str]> {
        Ok(if Elf::parse(bytes)?.machine.isa == Isa::Aarch64 { &["--mattr=+all"] } else { &[] })
    }

    /// `listing` is the output of `llvm-objdump -d -z --no-show-raw-insn`.
    pub fn read(bytes: &[u8], listing: &str) -> Result<Self> {
        let elf = Elf::parse(bytes)?;
        let code = Disassembly::new(&elf, listing);
        let table = elf.machine.cortex_m.then(|| vector_table(&elf, &code)).flatten();
        let vectors = table.as_ref().map(|table| &table.1[..]).unwrap_or_default();
        let read = code.routines(&[vectors, &[elf.entry]].concat());
        ensure!(!read.is_empty(), "it holds no code");
        let places: FxHashMap<u64, usize> = read.iter().map(|it| it.address).zip(0..).collect();
        let function_at = |pointer| places.get(&elf.code_address(pointer)?).copied();

        let lists = constructor_lists(&elf);
        let (mut taken, mut constructors) = (Vec::new(), Vec::new());
        let is_data = |name: &str| {
            ![".ARM.ex", ".eh_frame", ".dyn", ".rel", ".gnu", ".note", ".hash", ".fini_array"]
                .iter()
                .any(|it| name.starts_with(it))
        };
        let places_of_words = elf
            .sections
            .iter()
            .filter(|section| is_data(section.name))
            .flat_map(|it| it.range().step_by(elf.word as usize));
        let words = places_of_words
            .filter(|&at| !code.is_instruction(at) && !code.is_literal(at))
            .filter_map(|at| Some((at, elf.read(at, elf.word)?)));
        let is_filled_in = |&(at, _): &(u64, u64)| elf.section_at(at).is_some_and(|section| is_data(section.name));
        for (at, pointer) in words.chain(elf.relocations.iter().copied().filter(is_filled_in)) {
            let Some(function) = function_at(pointer) else { continue };
            if lists.iter().any(|list| list.contains(&at)) {
                constructors.push(function);
            } else if !table.as_ref().is_some_and(|table| table.0.contains(&at)) {
                let before = &elf.symbols[..elf.symbols.partition_point(|symbol| symbol.address <= at)];
                let holder = before.iter().rfind(|symbol| symbol.size > 0).filter(|it| at - it.address < it.size);
                taken.push((function, Holder::Data(holder.map(|symbol| symbol.name.to_owned()).unwrap_or_default())));
            }
        }

        let is_variable = |symbol: &&elf::Symbol| symbol.kind == SymbolKind::Data && symbol.size > 0;
        let variables: Vec<_> = elf.symbols.iter().filter(is_variable).collect();
        let mut functions = Vec::new();
        for (index, it) in read.into_iter().enumerate() {
            taken.extend(it.constants.iter().filter_map(|&value| Some((function_at(value)?, Holder::Code(index)))));
            let symbols = elf.symbols[elf.symbols.partition_point(|symbol| symbol.address < it.address)..].iter();
            let symbols =
                symbols.take_while(|symbol| symbol.address == it.address).filter(|it| it.kind != SymbolKind::Data);
            let mut names: Vec<_> =
                symbols.map(|symbol| (symbol.name.to_owned(), symbol.file.map(str::to_owned))).collect();
            names.extend(names.is_empty().then(|| (it.routine.name.clone(), None)));
            let runs_constructors =
                it.constants.iter().any(|at| lists.iter().any(|list| (list.start..=list.end).contains(at)));
            let variable_at = |at: &u64| {
                let last = variables[..variables.partition_point(|symbol| symbol.address <= *at)].last()?;
                (at - last.address < last.size).then(|| last.name.to_owned())
            };
            let globals = it.constants.iter().chain(&it.accessed).filter_map(variable_at).collect();
            functions.push(Function { names, routine: it.routine, runs_constructors, globals });
        }
        let mut vectors = table.map(|table| table.1.iter().map(|address| places[address]).collect::<Vec<_>>());
        let entry = vectors.as_mut().map(|vectors| vectors.remove(0)).or(places.get(&elf.entry).copied());
        Ok(Self { machine: elf.machine, is_hosted: elf.is_hosted, functions, entry, vectors, constructors, taken })
    }

    /// The names of its functions, without a compiler's suffixes.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.functions.iter().flat_map(|function| &function.names).map(|name| crate::model::stem(&name.0))
    }

    /// The names of the variables that its code refers to.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.functions.iter().flat_map(|function| &function.globals).map(String::as_str)
    }
}

/// The sections, and the ranges between the symbols that a linker script marks them with.
fn constructor_lists(elf: &Elf) -> Vec<Range<u64>> {
    let address = |name: String| Some(elf.symbols.iter().find(|symbol| symbol.name == name)?.address);
    let marked = |list| Some(address(format!("__{list}_start"))?..address(format!("__{list}_end"))?);
    let sections = elf.sections.iter().filter(|section| section.name.ends_with("init_array"));
    sections
        .map(|section| section.range())
        .chain(["preinit_array", "init_array"].into_iter().filter_map(marked))
        .collect()
}

/// Where the table lies, and its handlers with the reset handler first. It starts with the top of a stack, and is aligned.
fn vector_table(elf: &Elf, code: &Disassembly) -> Option<(Range<u64>, Vec<u64>)> {
    let handler = |at: u64| elf.code_address(elf.read(at, 4)?).filter(|&address| code.starts_instruction(address));
    let is_symbol = |address| elf.symbols.binary_search_by_key(&address, |symbol| symbol.address).is_ok();
    let is_table = |&at: &u64| {
        at % 64 == 0
            && !code.is_instruction(at)
            && elf.read(at, 4).is_some_and(|top| top != 0 && top % 4 == 0)
            && handler(at + 4).is_some_and(is_symbol)
    };
    let starts =
        elf.sections.iter().map(|section| section.start).chain(elf.symbols.iter().map(|symbol| symbol.address));
    let start = starts.filter(is_table).min_by_key(|&at| (handler(at + 4) != Some(elf.entry), at))?;
    // Start-up files often give the table no size, or put the chip's vectors under a second name.
    let section = elf.section_at(start)?.range();
    let sized = elf
        .symbols
        .iter()
        .filter(|symbol| symbol.address == start)
        .map(|symbol| start.saturating_add(symbol.size))
        .max();
    let is_other = |at: u64| {
        let first = elf.symbols.partition_point(|symbol| symbol.address < at);
        let mut here = elf.symbols[first..].iter().take_while(|symbol| symbol.address == at);
        here.any(|it| {
            it.size > 0 && !["vec", "isr", "irq", "interrupt"].iter().any(|word| it.name.to_lowercase().contains(word))
        })
    };
    let is_end = |&at: &u64| at >= sized.unwrap_or(start) && (code.is_instruction(at) || is_other(at));
    let last = section.end.min(start + 4 * MOST_VECTORS);
    let end = (start + 8..last).step_by(4).find(is_end).unwrap_or(last);
    Some((start..end, (start + 4..end).step_by(4).filter_map(handler).collect()))
}
