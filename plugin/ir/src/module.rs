//! A translation unit: its symbols, globals, types and source files.

use crate::memo::Memo;
use crate::{CountedBy, Declaration, FileId, Function, LibraryFunction, SymbolId, Table, TypeId};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Module {
    /// The main source file, as the compiler was given it.
    pub source: String,
    /// The compiler's working directory, where relative paths start. Empty without debug information.
    pub directory: String,
    pub target: Target,
    pub files: Table<FileId, SourceFile>,
    pub types: Table<TypeId, Type>,
    pub symbols: Table<SymbolId, Symbol>,
    /// Functions that run before `main`.
    pub constructors: Vec<SymbolId>,
    /// Functions that could not be lowered. Each is a declaration in `symbols`.
    pub skipped: Vec<Skipped>,
    /// The user's templates that have no code here. Only a scan lists them.
    pub templates: Vec<Template>,
    #[serde(skip)]
    pub memo: Memo,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Template {
    /// As the source writes it.
    pub name: String,
    pub location: Location,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub triple: String,
    pub pointer_bytes: u8,
    pub wchar_bytes: u8,
    pub big_endian: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceFile {
    /// Absolute, or relative to [`Module::directory`].
    pub path: String,
    /// A header of the C or C++ library, or of the compiler.
    pub system: bool,
}

/// A place in the source. Line or column 0 means that it is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    pub file: FileId,
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub symbol: SymbolId,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Symbol {
    /// The linker's name.
    pub name: String,
    pub linkage: Linkage,
    /// Used other than as the callee of a direct call, in code or in an initialiser.
    pub address_taken: bool,
    pub kind: SymbolKind,
    /// For a function, if the plugin ran in the front end. The C++ library's inline functions have one only if they
    /// promise more than `const`.
    pub declaration: Option<Box<Declaration>>,
    pub library: Option<Box<LibraryFunction>>,
    /// For a header's static function that its file does not use, a digest of its code. Equal copies are bound to one.
    /// They come last, with the symbols that only they refer to.
    pub copy: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Linkage {
    /// Visible in this module alone.
    Internal,
    External,
    /// An inline function or template: every definition means the same.
    Shared,
    /// Another definition may replace this one. A weak declaration may be null.
    Weak,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SymbolKind {
    Function {
        attributes: Attributes,
        body: Option<Box<Function>>,
    },
    Global(Global),
    /// Another name for a symbol of this module.
    Alias(SymbolId),
}

/// What a function's declaration promises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attributes {
    pub no_return: bool,
    pub no_throw: bool,
    /// Writes no memory: `pure` or `const`.
    pub read_only: bool,
    /// Like `setjmp`.
    pub returns_twice: bool,
    /// It has `__attribute__((interrupt))`, or AVR's `signal`.
    pub interrupt: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Global {
    /// The user's name. Empty for a literal or anything else that the compiler made.
    pub name: String,
    pub location: Option<Location>,
    pub ty: TypeId,
    pub constant: bool,
    pub thread_local: bool,
    /// `None` for a declaration, whose size is not to be trusted either.
    pub initializer: Option<Initializer>,
}

/// A global's first contents. Bytes that nothing here covers are zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Initializer {
    /// The leading bytes, in the target's order.
    pub bytes: Vec<u8>,
    /// Pointers to symbols, by ascending offset.
    pub addresses: Vec<Address>,
    /// Some of the plain data is not stated: it was too large to keep, or was an expression with no constant form.
    pub partial: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub at: u64,
    pub symbol: SymbolId,
    pub offset: i64,
}

/// The layout of memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Type {
    /// Bytes from one array element to the next.
    pub size: u64,
    pub kind: TypeKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TypeKind {
    Int,
    Float,
    Pointer,
    Array {
        element: TypeId,
        count: u64,
    },
    /// `name` is LLVM's without its numeric suffix: `struct.Node`, `class.Foo`, `union.Value`; empty for a literal
    /// struct, such as the view through which clang passes a small struct in registers.
    Struct {
        name: String,
        fields: Vec<Field>,
    },
    Opaque,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// Empty where debug information does not say.
    pub name: String,
    pub offset: u64,
    pub ty: TypeId,
    pub counted_by: Option<CountedBy>,
}

impl Symbol {
    pub fn body(&self) -> Option<&Function> {
        match &self.kind {
            SymbolKind::Function { body, .. } => body.as_deref(),
            _ => None,
        }
    }

    pub fn global(&self) -> Option<&Global> {
        match &self.kind {
            SymbolKind::Global(global) => Some(global),
            _ => None,
        }
    }

    pub fn is_defined(&self) -> bool {
        match &self.kind {
            SymbolKind::Function { body, .. } => body.is_some(),
            SymbolKind::Global(global) => global.initializer.is_some(),
            SymbolKind::Alias(_) => true,
        }
    }
}

impl Module {
    /// Removes the [copies](Symbol::copy), and all that only they refer to.
    pub fn drop_copies(&mut self) {
        if let Some(first) = self.symbols.values().iter().position(|symbol| symbol.copy.is_some()) {
            self.symbols.truncate(first);
            self.skipped.retain(|skipped| (skipped.symbol.0 as usize) < first);
        }
    }

    pub fn functions(&self) -> impl Iterator<Item = (SymbolId, &Function)> {
        self.symbols.iter().filter_map(|(id, symbol)| Some((id, symbol.body()?)))
    }

    /// The file's path from the folder of the compile.
    pub fn path(&self, file: FileId) -> String {
        let joined = Path::new(&self.directory).join(&self.files[file].path);
        joined.components().collect::<PathBuf>().to_string_lossy().into_owned()
    }

    /// Field `index` of the struct `ty`.
    pub fn field(&self, ty: TypeId, index: u32) -> Option<&Field> {
        match &self.types[ty].kind {
            TypeKind::Struct { fields, .. } => fields.get(index as usize),
            _ => None,
        }
    }
}
