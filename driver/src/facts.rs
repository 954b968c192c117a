//! One translation unit's facts. Its interface is enough to place it in a program, so a run whose results are cached
//! never decodes the rest.

use coretrace_cache::{Digest, digest_bytes};
use coretrace_compdb::resolve;
use coretrace_finding::Place;
use coretrace_ir::{FileId, Linkage, Module, Template, facts};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub(crate) digest: Digest,
    pub(crate) interface: Interface,
    record: ByteBuf,
    #[serde(skip)]
    module: OnceLock<Module>,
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
        Self { digest: digest_bytes(&record), interface, record: record.into(), module: module.into() }
    }

    pub fn module(&self) -> &Module {
        self.module.get_or_init(|| {
            let module = facts::decode(&self.record).ok().and_then(|mut modules| modules.pop());
            module.expect("this build of the driver has decoded these bytes before")
        })
    }

    /// Frees the stored form, if the module has been decoded.
    pub(crate) fn shed_record(&mut self) {
        if self.module.get().is_some() {
            self.record = ByteBuf::new();
        }
    }
}

impl Interface {
    fn of(module: &Module) -> Self {
        let mut interface = Self::default();
        let paths: Vec<_> =
            module.files.ids().map(|file| file_path(module, file).to_string_lossy().into_owned()).collect();
        for symbol in module.symbols.values() {
            let name = hash(&symbol.name);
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
