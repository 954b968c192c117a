//! Finds the user's code that a process had without checks, by the symbols of its modules.

use super::symbols::is_users_file;
use crate::compiler::line::FileKind;
use coretrace_finding::words::count;
use object::read::elf::{ElfFile64, Sym};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, ReadCache, StringTable, SymbolKind};
use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

/// The beginnings of the sources that a toolchain adds to a link.
const OF_TOOLCHAINS: &str = "crtstuff. crtbegin. crtend. abi-note. static-reloc. elf-init. libgcc2. lse-init. Fuzzer \
    InstrProfiling GCDAProfiling.";
const MOST_NAMED: usize = 3;

pub fn note(modules: &BTreeSet<String>) -> Option<String> {
    let parts = modules.iter().filter(|module| is_users_file(module)).filter_map(|module| parts_of(module));
    let parts: BTreeSet<_> = parts.flatten().collect();
    let mut named = Vec::from_iter(parts.iter().take(MOST_NAMED).cloned()).join(", ");
    if parts.len() > MOST_NAMED {
        named += &format!(" and {}", count(parts.len() - MOST_NAMED, "more file"));
    }
    (!parts.is_empty())
        .then(|| format!("only the calls to libc are checked in what coretrace-cc did not compile: {named}"))
}

/// The module itself if none of it is instrumented, and otherwise those of its sources that are not.
fn parts_of(module: &str) -> Option<Vec<String>> {
    let bytes = ReadCache::new(File::open(module).ok()?);
    let file = ElfFile64::<Endianness, _>::parse(&bytes).ok()?;
    if !file.dynamic_symbols().any(|symbol| symbol.name() == Ok("__ct_register")) {
        return Some(vec![module.to_owned()]);
    }
    // Read whole, or each name would take a system call.
    let names = file.section_by_name(".strtab")?.data().ok()?;
    let names = StringTable::new(names, 0, names.len() as u64);
    // The linker lists each object's local symbols after the name of its source.
    let mut sources = Vec::new();
    for symbol in file.symbols() {
        let name = symbol.elf_symbol().name(file.endian(), names).ok()?;
        let name = str::from_utf8(name).unwrap_or_default();
        match sources.last_mut() {
            _ if symbol.kind() == SymbolKind::File => sources.push((name, false)),
            Some((_, is_instrumented)) if name.starts_with("__ct_on_load") => *is_instrumented = true,
            _ => {}
        }
    }
    // glibc's start-up code has an `init.c`, as many projects do.
    let start_up = sources.iter().position(|&(name, _)| name == "crtstuff.c").unwrap_or(0);
    let is_plain = |&(index, (name, is_instrumented)): &(usize, (&str, bool))| {
        let is_toolchains = OF_TOOLCHAINS.split_whitespace().any(|start| name.starts_with(start))
            || name == "init.c" && index < start_up;
        !is_instrumented && !is_toolchains && FileKind::of(Path::new(name)) != FileKind::Other
    };
    Some(sources.into_iter().enumerate().filter(is_plain).map(|(_, (name, _))| name.to_owned()).collect())
}
