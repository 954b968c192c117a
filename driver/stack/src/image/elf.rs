//! What is needed of an ELF file: its symbols, its memory and its processor.

use crate::code::{Isa, Machine};
use anyhow::{Context, Result, bail, ensure};
use object::read::elf::{ElfFile, FileHeader, SectionHeader};
use object::{
    Architecture, Object, ObjectKind, ObjectSection, ObjectSymbol, SectionFlags, SectionKind, SymbolKind, elf,
};
use std::ops::Range;

pub struct Elf<'a> {
    pub machine: Machine,
    pub entry: u64,
    pub word: u64,
    /// It is loaded by an operating system.
    pub is_hosted: bool,
    /// Those that are in memory, with contents.
    pub sections: Vec<Section<'a>>,
    /// By their addresses.
    pub symbols: Vec<Symbol<'a>>,
    /// The addresses that a loader fills in, each after its place.
    pub relocations: Vec<(u64, u64)>,
}

pub struct Section<'a> {
    pub name: &'a str,
    pub start: u64,
    bytes: &'a [u8],
}

pub struct Symbol<'a> {
    pub name: &'a str,
    pub address: u64,
    pub size: u64,
    pub kind: SymbolKind,
    pub is_weak: bool,
    /// The source file of a local symbol, without its folder. It may be empty.
    pub file: Option<&'a str>,
}

impl Section<'_> {
    pub fn range(&self) -> Range<u64> {
        self.start..self.start.saturating_add(self.bytes.len() as u64)
    }
}

/// Whether these are the first bytes of a linked program.
pub fn is_linked(header: &[u8]) -> bool {
    matches!(header, [0x7f, b'E', b'L', b'F', rest @ ..] if matches!(rest.get(12..14), Some([2 | 3, 0] | [0, 2 | 3])))
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let file = object::File::parse(bytes).context("it is cut short or damaged")?;
        let isa = match file.architecture() {
            Architecture::Arm => Isa::Arm,
            Architecture::Aarch64 => Isa::Aarch64,
            Architecture::Riscv32 | Architecture::Riscv64 => Isa::RiscV,
            Architecture::X86_64 => Isa::X86_64,
            other => bail!("code for {other:?} is not read from an image; leave the image out"),
        };
        ensure!(file.is_little_endian(), "big-endian code is not read from an image; leave the image out");
        let mut machine = Machine { isa, ..Machine::default() };
        if let (Isa::Arm, object::File::Elf32(file)) = (isa, &file) {
            arm_attributes(file, &mut machine).context("its build attributes are damaged")?;
        }
        let address = |address: u64| if isa == Isa::Arm { address & !1 } else { address };

        let mut sections = Vec::new();
        for section in file.sections().filter(|section| section.kind() != SectionKind::UninitializedData) {
            if matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(elf::SHF_ALLOC)) {
                sections.push(Section { name: section.name()?, start: section.address(), bytes: section.data()? });
            }
        }
        let (mut symbols, mut source) = (Vec::new(), "");
        for symbol in file.symbols() {
            let (name, kind) = (symbol.name()?, symbol.kind());
            if kind == SymbolKind::File {
                source = name.rsplit('/').next().unwrap_or(name);
            } else if symbol.section_index().is_some()
                && !name.is_empty()
                && !name.starts_with(['$', '.'])
                && kind != SymbolKind::Tls
            {
                let address = if kind == SymbolKind::Text { address(symbol.address()) } else { symbol.address() };
                let (size, is_weak, file) = (symbol.size(), symbol.is_weak(), symbol.is_local().then_some(source));
                symbols.push(Symbol { name, address, size, kind, is_weak, file });
            }
        }
        ensure!(
            symbols.iter().any(|symbol| symbol.kind == SymbolKind::Text),
            "it has no symbols: give it before it is stripped"
        );
        symbols
            .sort_by_key(|symbol| (symbol.address, symbol.kind != SymbolKind::Text, symbol.is_weak, symbol.name.len()));

        let relocations = file.dynamic_relocations().into_iter().flatten();
        Ok(Self {
            machine,
            entry: address(file.entry()),
            word: if file.is_64() { 8 } else { 4 },
            is_hosted: file.kind() == ObjectKind::Dynamic
                || [".interp", ".note.ABI-tag"].iter().any(|name| file.section_by_name(name).is_some()),
            sections,
            symbols,
            relocations: relocations.map(|(place, relocation)| (place, relocation.addend() as u64)).collect(),
        })
    }

    pub fn section_at(&self, address: u64) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.range().contains(&address))
    }

    pub fn read(&self, address: u64, bytes: u64) -> Option<u64> {
        let section = self.section_at(address)?;
        let bytes = section.bytes.get((address - section.start) as usize..)?.get(..bytes as usize)?;
        Some(bytes.iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte)))
    }

    /// The address of the code that a pointer with this value leads to. A Cortex-M has only odd ones.
    pub fn code_address(&self, pointer: u64) -> Option<u64> {
        match self.machine.isa {
            Isa::Arm => (pointer & 1 == 1 || !self.machine.cortex_m).then_some(pointer & !1),
            _ => Some(pointer),
        }
    }
}

/// The tags are those of the "Addenda to the ABI for the Arm Architecture".
fn arm_attributes(file: &ElfFile<impl FileHeader>, machine: &mut Machine) -> object::Result<()> {
    let (endian, data) = (file.endian(), file.data());
    for header in file.elf_section_table().iter().filter(|it| it.sh_type(endian) == elf::SHT_ARM_ATTRIBUTES) {
        for vendor in header.attributes(endian, data)?.subsections()? {
            let vendor = vendor?;
            for group in vendor.subsubsections().filter(|_| vendor.vendor() == b"aeabi") {
                let mut attributes = group?.attributes();
                while let Some(tag) = attributes.read_tag()? {
                    let is_text = matches!(tag, 4 | 5) || tag > 32 && tag % 2 == 1;
                    let value = if is_text { 0 } else { attributes.read_integer()? };
                    if is_text || tag == 32 {
                        attributes.read_string()?;
                    }
                    machine.note_attribute(tag, value);
                }
            }
        }
    }
    Ok(())
}
