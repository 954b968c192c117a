//! One translation unit's facts. Its interface is enough to place it in a program, so a run whose results are cached
//! never decodes the rest.

use crate::programs::Program;
use coretrace_cache::{Digest, digest, digest_bytes};
use coretrace_compdb::resolve;
use coretrace_finding::Place;
use coretrace_ir::{FileId, Linkage, Module, Template, facts};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub(crate) digest: Digest,
    pub(crate) interface: Interface,
    /// The stored form, until it is decoded.
    record: Mutex<ByteBuf>,
    #[serde(skip)]
    module: OnceLock<Module>,
    /// Other units have each of its [copies](Interface::copies), so the module goes without them.
    #[serde(skip)]
    is_lean: bool,
}

/// A hash of a linker's name.
pub(crate) type Name = u64;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Interface {
    /// Definitions that a program can hold only one of.
    pub strong: Vec<(Name, String)>,
    /// Weak and inline definitions.
    pub soft: Vec<Name>,
    /// What it declares, and the weak definitions that another may replace.
    pub needs: Vec<Name>,
    /// The variables among those.
    pub variables_used: Vec<Name>,
    /// One for each function outside system headers, and the same in every unit that has the function.
    pub functions: Vec<u64>,
    /// The digests of its headers' static functions that it does not use.
    pub copies: Vec<u64>,
    /// The source and the user's headers.
    pub files: Vec<PathBuf>,
    /// The user's templates that have no code here, and a hash of the file and line of each function that has.
    pub templates: Vec<Place>,
    pub lines: Vec<u64>,
    /// The functions that could not be lowered, and why.
    pub skipped: Vec<(String, String)>,
}

pub(crate) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub(crate) fn file_path(module: &Module, file: FileId) -> PathBuf {
    resolve(Path::new(&module.directory), &module.files[file].path)
}

impl Facts {
    /// `record` is the stored form of `module`.
    pub(crate) fn new(module: Module, record: Vec<u8>) -> Self {
        let interface = Interface::of(&module);
        Self {
            digest: digest_bytes(&record),
            interface,
            record: Mutex::new(record.into()),
            module: module.into(),
            is_lean: false,
        }
    }

    pub fn module(&self) -> &Module {
        self.module.get_or_init(|| {
            let record = std::mem::take(&mut *self.record.lock().unwrap());
            let module = facts::decode(&record).ok().and_then(|mut modules| modules.pop());
            let mut module = module.expect("this build of the driver has decoded these bytes before");
            if self.is_lean {
                module.drop_copies();
            }
            module
        })
    }

    /// Frees one of the two forms of new facts. A module with copies is decoded again once it is known if they are needed.
    pub(crate) fn settle(&mut self) {
        match self.interface.copies.is_empty() {
            true => self.record = Mutex::default(),
            false => self.module = OnceLock::new(),
        }
    }
}

/// Every unit has a copy of each static function in its headers, which can be most of its code. Only the units that are
/// the first in some program to have one keep theirs. So do those that are in use elsewhere.
pub(crate) fn drop_spare_copies(facts: &mut [Arc<Facts>], programs: &[Program]) {
    let mut is_needed = vec![false; facts.len()];
    for program in programs {
        let mut seen = FxHashSet::default();
        for &member in &program.members {
            let before = seen.len();
            seen.extend(facts[member].interface.copies.iter().copied());
            is_needed[member] |= seen.len() > before;
        }
    }
    let spare = facts.iter_mut().zip(is_needed).filter(|it| !it.1).filter_map(|it| Arc::get_mut(it.0));
    for facts in spare.filter(|facts| !facts.interface.copies.is_empty() && facts.module.get().is_none()) {
        (facts.is_lean, facts.digest) = (true, digest(&("lean", facts.digest)));
    }
}

impl Interface {
    fn of(module: &Module) -> Self {
        let mut interface = Self::default();
        let paths: Vec<_> =
            module.files.ids().map(|file| file_path(module, file).to_string_lossy().into_owned()).collect();
        for symbol in module.symbols.values() {
            let name = hash(&symbol.name);
            interface.copies.extend(symbol.copy);
            match (symbol.linkage, symbol.is_defined()) {
                (Linkage::Internal, _) => {}
                (Linkage::External, true) => interface.strong.push((name, symbol.name.clone())),
                (Linkage::Shared, true) => interface.soft.push(name),
                (linkage, defined) => {
                    interface.soft.extend((linkage == Linkage::Weak && defined).then_some(name));
                    interface.variables_used.extend(symbol.global().map(|_| name));
                    interface.needs.push(name);
                }
            }
            if let Some(at) = symbol.body().map(|body| body.location).filter(|at| !module.files[at.file].system) {
                interface.functions.push(hash((name, &module.files[at.file].path, at.line)));
                interface.lines.push(hash((&paths[at.file.0 as usize], at.line)));
            }
        }
        let own = module.files.iter().filter(|(_, file)| !file.system);
        interface.files = own.map(|(file, _)| file_path(module, file)).collect();
        for Template { name, location: at } in &module.templates {
            let file = paths[at.file.0 as usize].clone();
            interface.templates.push(Place { file, line: at.line, column: 0, function: name.clone() });
        }
        let skipped = module.skipped.iter();
        interface.skipped = skipped.map(|it| (module.symbols[it.symbol].name.clone(), it.reason.clone())).collect();
        interface
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use coretrace_ir::{Symbol, SymbolKind};

    /// As a scan leaves them: a function of the unit's own, and then these copies.
    fn scanned(copies: &[u64]) -> Arc<Facts> {
        let symbol = |copy| Symbol {
            name: format!("{copy:?}"),
            linkage: Linkage::Internal,
            address_taken: false,
            kind: SymbolKind::Function { attributes: Default::default(), body: None },
            declaration: None,
            library: None,
            copy,
        };
        let symbols = [None].into_iter().chain(copies.iter().copied().map(Some)).map(symbol).collect();
        let target = coretrace_ir::Target { pointer_bytes: 8, wchar_bytes: 4, ..Default::default() };
        let module = Module { symbols, target, ..Module::default() };
        let record = facts::encode(&module);
        let mut facts = Facts::new(module, record);
        facts.settle();
        Arc::new(facts)
    }

    #[test]
    fn only_the_first_unit_of_a_program_to_have_a_copy_keeps_it() {
        let mut units = [&[1][..], &[1], &[1, 2], &[2], &[2]].map(scanned);
        let program = |members| Program::new("".as_ref(), members, true);
        drop_spare_copies(&mut units, &[program(vec![0, 1, 2, 3]), program(vec![4])]);
        assert_eq!(units.each_ref().map(|it| it.module().symbols.len()), [2, 1, 3, 1, 2]);
        assert_ne!(units[0].digest, units[1].digest, "the cache would take one form for the other");
    }
}
