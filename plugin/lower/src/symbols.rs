//! Walks from the user's definitions to every symbol that they reach.

use crate::files::Files;
use crate::library::Library;
use crate::types::Types;
use crate::{body, declarations, guarded};
use coretrace_ir::{self as ir, Attributes, Skipped, Symbol, SymbolId, SymbolKind, Table};
use coretrace_llvm::front_end::{self, Declared, Signature};
use coretrace_llvm::read::{Linkage, Shape, Type, Unit, Value, ValueKind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

/// The state of one module's lowering.
pub struct Lowering<'m> {
    pub unit: Unit<'m>,
    pub files: Files<'m>,
    pub types: Types<'m>,
    signatures: FxHashMap<&'m str, &'m Signature>,
    templates: &'m [front_end::Template],
    symbols: Table<SymbolId, Symbol>,
    by_value: FxHashMap<Value<'m>, SymbolId>,
    /// Library functions that lowering calls by name.
    by_name: FxHashMap<String, SymbolId>,
    pending: VecDeque<(SymbolId, Value<'m>)>,
}

/// An `available_externally` body is a copy that clang emits only when it optimises.
pub fn has_own_definition(symbol: Value) -> bool {
    !symbol.is_declaration() && symbol.linkage() != Linkage::LLVMAvailableExternallyLinkage
}

fn linkage(symbol: Value) -> ir::Linkage {
    use Linkage::*;
    match symbol.linkage() {
        LLVMInternalLinkage | LLVMPrivateLinkage => ir::Linkage::Internal,
        LLVMLinkOnceODRLinkage | LLVMWeakODRLinkage => ir::Linkage::Shared,
        LLVMLinkOnceAnyLinkage | LLVMWeakAnyLinkage | LLVMExternalWeakLinkage | LLVMCommonLinkage => ir::Linkage::Weak,
        _ => ir::Linkage::External,
    }
}

/// What an alias names in the end.
fn aliased(alias: Value) -> Value {
    if alias.kind() == ValueKind::LLVMGlobalAliasValueKind { aliased(alias.operand(0)) } else { alias }
}

/// The function that a `_FORTIFY_SOURCE` wrapper such as `memcpy.inline` stands for.
fn wrapped_name(function: Value) -> Option<String> {
    function.name().strip_suffix(".inline").map(str::to_owned)
}

/// The same in each file that has the function, but for the numbers that clang gives its string literals.
fn code_digest(module: &ir::Module, id: SymbolId) -> u64 {
    let mut hasher = DefaultHasher::new();
    for piece in module.dump(id).to_string().split("@.str") {
        piece.trim_start_matches(|letter: char| letter == '.' || letter.is_ascii_digit()).hash(&mut hasher);
    }
    hasher.finish()
}

impl<'m> Lowering<'m> {
    pub fn new(unit: Unit<'m>, declared: &'m Declared, system_directories: &'m [PathBuf]) -> Self {
        Self {
            unit,
            files: Files::new(unit, system_directories),
            types: Types::new(unit, &declared.counts),
            signatures: declared.functions.iter().map(|signature| (signature.name.as_str(), signature)).collect(),
            templates: &declared.templates,
            symbols: Table::default(),
            by_value: FxHashMap::default(),
            by_name: FxHashMap::default(),
            pending: VecDeque::new(),
        }
    }

    pub fn run(mut self) -> ir::Module {
        let unit = self.unit;
        let (mut constructors, mut in_headers) = (Vec::new(), Vec::new());
        for symbol in unit.functions().chain(unit.globals()).chain(unit.aliases()) {
            if symbol.linkage() == Linkage::LLVMAppendingLinkage {
                constructors.extend(self.special_list(symbol));
            } else if has_own_definition(symbol) && self.is_root(symbol) {
                match self.is_static_in_header(symbol) {
                    true => in_headers.push(symbol),
                    false => _ = self.symbol(symbol),
                }
            }
        }
        let mut skipped = self.define_pending();
        in_headers.retain(|symbol| !self.by_value.contains_key(symbol));
        let unused: Vec<_> = in_headers.into_iter().map(|symbol| self.symbol(symbol)).collect();
        skipped.extend(self.define_pending());
        self.describe_library();
        let templates = self.templates_without_code();
        for id in self.symbols.ids() {
            if let Symbol { kind: SymbolKind::Alias(target), address_taken: true, .. } = self.symbols[id] {
                self.symbols[target].address_taken = true;
            }
        }
        let mut module = ir::Module {
            source: unit.source().into_owned(),
            directory: self.files.directory,
            target: ir::Target {
                triple: unit.triple().into_owned(),
                pointer_bytes: unit.pointer_bytes() as u8,
                wchar_bytes: unit.wchar_bytes().unwrap_or(4) as u8,
                big_endian: unit.big_endian(),
            },
            files: self.files.table,
            types: self.types.table,
            symbols: self.symbols,
            constructors,
            skipped,
            templates,
            memo: Default::default(),
        };
        for id in unused {
            module.symbols[id].copy = module.symbols[id].is_defined().then(|| code_digest(&module, id));
        }
        module
    }

    /// Returns those that could not be lowered.
    fn define_pending(&mut self) -> Vec<Skipped> {
        let mut skipped = Vec::new();
        while let Some((symbol, value)) = self.pending.pop_front() {
            if let Err(reason) = guarded(|| self.define(symbol, value)) {
                skipped.push(Skipped { symbol, reason });
            }
        }
        skipped
    }

    fn describe_library(&mut self) {
        let mut library = Library::new(self.unit);
        let functions = self.unit.functions().filter_map(|function| Some((*self.by_value.get(&function)?, function)));
        let described: Vec<_> = functions
            .filter_map(|(id, function)| Some((id, library.describe(function, &self.symbols[id].name)?)))
            .collect();
        for (id, function) in described {
            self.symbols[id].library = Some(Box::new(library.finish(function)));
        }
    }

    fn is_static_in_header(&mut self, symbol: Value<'m>) -> bool {
        symbol.kind() == ValueKind::LLVMFunctionValueKind
            && linkage(symbol) == ir::Linkage::Internal
            && self.files.of_function(symbol).file != Files::MAIN
    }

    fn templates_without_code(&mut self) -> Vec<ir::Template> {
        let bodies = self.symbols.values().iter().filter_map(Symbol::body);
        let with_code: FxHashSet<_> = bodies.map(|body| (body.location.file, body.location.line)).collect();
        let lower = |template: &front_end::Template| {
            let location = ir::Location { file: self.files.add(template.file.clone()), line: template.line, column: 0 };
            let has_code = with_code.contains(&(location.file, location.line));
            (!has_code).then(|| ir::Template { name: template.name.clone(), location })
        };
        self.templates.iter().filter_map(lower).collect()
    }

    /// Whether a definition is kept even if nothing here refers to it.
    fn is_root(&mut self, symbol: Value<'m>) -> bool {
        let location = match symbol.kind() {
            _ if matches!(linkage(symbol), ir::Linkage::External | ir::Linkage::Weak) => return true,
            // An explicit instantiation, which other files count on.
            _ if symbol.linkage() == Linkage::LLVMWeakODRLinkage => return true,
            ValueKind::LLVMFunctionValueKind if wrapped_name(symbol).is_none() => Some(self.files.of_function(symbol)),
            _ if symbol.linkage() == Linkage::LLVMPrivateLinkage => None,
            ValueKind::LLVMGlobalVariableValueKind => symbol.definition().and_then(|node| self.files.declared(node, 0)),
            _ => None,
        };
        location.is_some_and(|location| !self.files.is_system(location))
    }

    /// Reads one of LLVM's lists, and returns the constructors in it, in the order that they run.
    fn special_list(&mut self, list: Value<'m>) -> Vec<SymbolId> {
        let Some(items) = list.initializer() else { return Vec::new() };
        match &*list.name() {
            "llvm.global_ctors" => {
                let mut entries: Vec<_> = items.operands().filter(|entry| entry.operand_count() >= 2).collect();
                entries.sort_by_key(|entry| entry.operand(0).as_int());
                let functions = entries.iter().map(|entry| entry.operand(1)).filter(|function| function.is_symbol());
                return functions.map(|function| self.symbol(function)).collect();
            }
            "llvm.global_dtors" | "llvm.used" | "llvm.compiler.used" => _ = self.constant(items),
            _ => {}
        }
        Vec::new()
    }

    pub fn symbol(&mut self, value: Value<'m>) -> SymbolId {
        if let Some(&id) = self.by_value.get(&value) {
            return id;
        }
        let is_function = value.kind() == ValueKind::LLVMFunctionValueKind;
        let id = match wrapped_name(value).filter(|_| is_function) {
            Some(plain) => self.library_function(&plain),
            None => {
                let attributes = is_function.then(|| Attributes {
                    no_return: value.has_attribute("noreturn"),
                    no_throw: value.has_attribute("nounwind"),
                    read_only: value.only_reads(),
                    returns_twice: value.has_attribute("returns_twice"),
                    interrupt: value.is_interrupt_handler(),
                });
                // A leading 1 marks an `asm` label, to which the target adds no prefix.
                let name = value.name().trim_start_matches('\u{1}').to_owned();
                let signature = self.signatures.get(name.as_str()).filter(|_| is_function).copied();
                let id = self.declare(name, linkage(value), attributes.unwrap_or_default());
                self.symbols[id].declaration = signature.map(|it| Box::new(declarations::lower(it, value)));
                self.pending.push_back((id, value));
                id
            }
        };
        self.by_value.insert(value, id);
        id
    }

    pub fn address_of(&mut self, value: Value<'m>) -> SymbolId {
        let id = self.symbol(value);
        self.symbols[id].address_taken = true;
        id
    }

    /// The C library's function of this name, whether or not the module declares it.
    pub fn library_function(&mut self, name: &str) -> SymbolId {
        if let Some(&id) = self.by_name.get(name) {
            return id;
        }
        let id = match self.unit.function(name).filter(|&declared| linkage(declared) != ir::Linkage::Internal) {
            Some(declared) => self.symbol(declared),
            None => {
                let attributes = Attributes { no_throw: true, ..Attributes::default() };
                self.declare(name.to_owned(), ir::Linkage::External, attributes)
            }
        };
        self.by_name.insert(name.to_owned(), id);
        id
    }

    fn declare(&mut self, name: String, linkage: ir::Linkage, attributes: Attributes) -> SymbolId {
        let kind = SymbolKind::Function { attributes, body: None };
        self.symbols.push(Symbol {
            name,
            linkage,
            address_taken: false,
            kind,
            declaration: None,
            library: None,
            copy: None,
        })
    }

    /// Fills in a symbol, which until now is a function's declaration.
    fn define(&mut self, id: SymbolId, value: Value<'m>) {
        match value.kind() {
            ValueKind::LLVMFunctionValueKind if has_own_definition(value) => {
                let lowered = body::lower(self, value);
                if let SymbolKind::Function { body, .. } = &mut self.symbols[id].kind {
                    *body = Some(Box::new(lowered));
                }
            }
            ValueKind::LLVMGlobalVariableValueKind => self.symbols[id].kind = SymbolKind::Global(self.global(value)),
            ValueKind::LLVMGlobalAliasValueKind if aliased(value).is_symbol() => {
                self.symbols[id].kind = SymbolKind::Alias(self.symbol(aliased(value)));
            }
            // An alias into the middle of something, or an `ifunc`: what it refers to is used in unknown ways.
            ValueKind::LLVMGlobalAliasValueKind | ValueKind::LLVMGlobalIFuncValueKind => {
                _ = self.constant(value.operand(0));
            }
            _ => {}
        }
    }

    /// The type and byte offset of part `index` of a struct or an array.
    pub fn step(&self, ty: Type<'m>, index: i64) -> Option<(Type<'m>, i64)> {
        match ty.shape() {
            Shape::Struct { .. } => Some((ty.field(index as u32), self.unit.offset_of(ty, index as u32) as i64)),
            Shape::Array { element, .. } => Some((element, index.wrapping_mul(self.unit.size_of(element) as i64))),
            _ => None,
        }
    }
}
