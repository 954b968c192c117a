//! Digests of each function and global that do not depend on where in its module it lies, so that an edit changes only
//! those of what it touches.

use coretrace_ir::{FileId, Location, Module, Renumber, Symbol, SymbolId, SymbolKind, Table, TypeId, TypeKind};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

pub type Digest = [u8; 16];

pub fn digest(item: &impl Serialize) -> Digest {
    match postcard::to_slice(item, &mut [0; 256]) {
        Ok(bytes) => digest_bytes(bytes),
        Err(_) => digest_bytes(&postcard::to_stdvec(item).expect("plain data always encodes")),
    }
}

/// Several times as fast as [`digest`], and not cryptographic. It is for combining digests with a few small values.
pub fn quick_digest(item: &impl Serialize) -> u128 {
    match postcard::to_slice(item, &mut [0; 256]) {
        Ok(bytes) => XxHash3_128::oneshot(bytes),
        Err(_) => XxHash3_128::oneshot(&postcard::to_stdvec(item).expect("plain data always encodes")),
    }
}

pub fn digest_bytes(bytes: &[u8]) -> Digest {
    *blake3::hash(bytes).as_bytes().first_chunk().expect("a hash has 32 bytes")
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Content {
    /// Of its name, and of its file if only that can name it.
    pub names: [Digest; 2],
    /// Of what it promises its users.
    pub promises: Digest,
    /// Of the symbol, with the types and the declarations that it names. Its lines count from its first.
    pub shape: Digest,
    pub line: u32,
}

/// Replaces a symbol's ids with what they stand for.
struct Canonical<'m> {
    tables: &'m Tables,
    /// The symbol's own place.
    start: Option<Location>,
    /// Of what the ids stood for, in order.
    meanings: Vec<u8>,
}

struct Tables {
    files: Table<FileId, Digest>,
    types: Table<TypeId, Digest>,
    symbols: Table<SymbolId, Digest>,
}

impl Renumber for Canonical<'_> {
    fn symbol(&mut self, symbol: &mut SymbolId) {
        self.meanings.extend(self.tables.symbols[std::mem::replace(symbol, SymbolId(0))]);
    }

    fn ty(&mut self, ty: &mut TypeId) {
        self.meanings.extend(self.tables.types[std::mem::replace(ty, TypeId(0))]);
    }

    fn location(&mut self, location: &mut Location) {
        match self.start {
            Some(start) if start.file == location.file && location.line >= start.line && start.line != 0 => {
                *location = Location { file: FileId(0), line: location.line - start.line, ..*location };
            }
            _ => self.meanings.extend(self.tables.files[std::mem::replace(&mut location.file, FileId(1))]),
        }
    }
}

impl Tables {
    /// Also gives the first line.
    fn shape(&self, mut symbol: Symbol) -> (Digest, u32) {
        let start = symbol.body().map(|body| body.location).or(symbol.global().and_then(|global| global.location));
        let mut canonical = Canonical { tables: self, start, meanings: Vec::new() };
        symbol.renumber(&mut canonical);
        let all = (symbol, start.map(|start| self.files[start.file]));
        let bytes = postcard::to_extend(&all, canonical.meanings).expect("plain data always encodes");
        (digest_bytes(&bytes), start.map_or(0, |start| start.line))
    }
}

/// A type's parts come before it.
fn types(module: &Module) -> Table<TypeId, Digest> {
    let mut digests: Table<TypeId, Digest> = Table::default();
    for ty in module.types.values() {
        let (mut ty, mut parts) = (ty.clone(), Vec::new());
        let mut replace = |part: &mut TypeId| parts.push(digests[std::mem::replace(part, TypeId(0))]);
        match &mut ty.kind {
            TypeKind::Array { element, .. } => replace(element),
            TypeKind::Struct { fields, .. } => fields.iter_mut().for_each(|field| replace(&mut field.ty)),
            TypeKind::Int | TypeKind::Float | TypeKind::Pointer | TypeKind::Opaque => {}
        }
        digests.push(digest(&(ty, parts)));
    }
    digests
}

pub fn contents(module: &Module) -> Table<SymbolId, Content> {
    let home = digest(&(&module.directory, &module.source));
    let files = module.files.values().iter().map(|file| digest(&(file, &module.directory, &module.target))).collect();
    let names = module.symbols.values().iter().map(|symbol| digest(&symbol.name)).collect();
    let mut tables = Tables { files, types: types(module), symbols: names };
    // A function sees of a symbol all but its code, and of the symbols in a global, their names.
    let promises = |symbol: &Symbol| match &symbol.kind {
        SymbolKind::Function { attributes, .. } => digest(&(attributes, &symbol.declaration)),
        _ => Digest::default(),
    };
    let seen = |symbol: &Symbol| match symbol.kind {
        SymbolKind::Function { .. } => digest(&(&symbol.name, symbol.linkage, promises(symbol), &symbol.library)),
        _ => tables.shape(symbol.clone()).0,
    };
    let seen = module.symbols.values().iter().map(seen).collect();
    let names = std::mem::replace(&mut tables.symbols, seen);
    let content = |(id, symbol): (SymbolId, &Symbol)| {
        let (shape, line) = tables.shape(symbol.clone());
        Content { names: [names[id], digest(&(names[id], home))], promises: promises(symbol), shape, line }
    };
    module.symbols.iter().map(content).collect()
}
