//! Which cell of the points-to graph an address names.

use super::graph::{Cell, FOREIGN, HANDED, Node};
use super::scan::Scan;
use crate::constants::Reader;
use crate::link::Id;
use coretrace_ir::{Module, Op, Operand, Scalar, TypeId, TypeKind};

/// An address within an object whose type is known.
#[derive(Clone, Copy)]
pub struct Within<'a> {
    pub module: &'a Module,
    pub ty: TypeId,
    offset: u64,
    whole: Cell,
    pub is_constant: bool,
}

fn element_type(module: &Module, mut ty: TypeId) -> TypeId {
    while let TypeKind::Array { element, .. } = module.types[ty].kind {
        ty = element;
    }
    ty
}

pub fn innermost(module: &Module, ty: TypeId) -> &TypeKind {
    &module.types[element_type(module, ty)].kind
}

/// The type of what an address points to, where the code shows it.
pub fn pointee(at: &Reader, address: Operand) -> Option<TypeId> {
    match (address, at.op(address)) {
        (Operand::Slot(slot), _) => Some(at.function.slots[slot].ty),
        (Operand::Symbol(symbol, _), _) => at.module.symbols[symbol].global().map(|global| global.ty),
        (_, Some(&Op::Field { ty, index, .. })) => at.module.field(ty, index).map(|field| field.ty),
        (_, Some(&Op::Element { element, .. })) => Some(element),
        _ => None,
    }
}

impl<'a> Scan<'_, 'a> {
    pub fn within_global(&self, id: Id, offset: i64) -> Result<Within<'a>, Cell> {
        let global = self.linked.entities[id].symbol.global().ok_or(Cell::Nothing)?;
        match global.initializer {
            Some(_) => {
                let (module, whole) = (self.linked.module(id), Cell::Named(self.contents_of(id)));
                Ok(Within { module, ty: global.ty, offset: offset as u64, whole, is_constant: global.constant })
            }
            // The linker marks the ends of a section with such names.
            None if self.linked.name(id).starts_with('_') && !self.linked.name(id).starts_with("_Z") => {
                Err(Cell::Loose)
            }
            None => Err(Cell::Foreign),
        }
    }

    pub fn locate(&mut self, within: Within<'a>) -> Cell {
        self.graph.locate(within.module, within.ty, within.offset, within.whole, None)
    }

    fn within(&mut self, at: &Reader<'_, 'a>, address: Operand) -> Result<Within<'a>, Cell> {
        let module = at.module;
        match (address, at.op(address)) {
            (Operand::Slot(slot), _) => {
                let whole = Cell::Named(self.node(at, address));
                Ok(Within { module, ty: at.function.slots[slot].ty, offset: 0, whole, is_constant: false })
            }
            (Operand::Symbol(symbol, offset), _) => self.within_global(self.linked.resolve(at.id, symbol), offset),
            (Operand::Int(_), _) | (_, Some(Op::Cast { from: Scalar::Int(_), .. })) => Err(Cell::Foreign),
            (_, Some(&Op::Field { base, ty, index })) => {
                let TypeKind::Struct { name, fields } = &module.types[ty].kind else { return Err(Cell::Loose) };
                let (outer, offset) = (self.within(at, base), fields[index as usize].offset);
                if name.is_empty() {
                    let outer = outer.map_err(|_| Cell::Nothing)?;
                    return Ok(Within { offset: outer.offset.wrapping_add(offset), ..outer });
                }
                let within = Within { module, ty, offset, whole: Cell::Loose, is_constant: false };
                if *innermost(module, fields[index as usize].ty) == TypeKind::Pointer {
                    let named = self.locate(within);
                    let declared = match outer {
                        Ok(outer) => self.locate(Within { offset: outer.offset.wrapping_add(offset), ..outer }),
                        Err(Cell::Foreign) => Cell::Foreign,
                        Err(_) => named,
                    };
                    // The object is declared as a union, as bytes or as another struct.
                    if named != declared {
                        let (held, written) = (self.graph.load(declared), self.graph.load(named));
                        self.graph.store(held, named);
                        self.graph.store(written, declared);
                    }
                }
                Ok(within)
            }
            (_, Some(&Op::Element { base, index, element, count })) => {
                let (within, size) = (self.within(at, base)?, module.types[element].size);
                match index {
                    Operand::Int(index) if count.is_none() => {
                        Ok(Within { offset: within.offset.wrapping_add(size.wrapping_mul(index as u64)), ..within })
                    }
                    _ => Ok(within),
                }
            }
            _ => Err(Cell::Loose),
        }
    }

    pub fn cell(&mut self, at: &Reader<'_, 'a>, address: Operand) -> Cell {
        self.within(at, address).map_or_else(|cell| cell, |within| self.locate(within))
    }

    /// The cell that a pointer lets its holder reach without naming a field.
    pub fn bare_cell(&mut self, at: &Reader<'_, 'a>, address: Operand) -> Cell {
        match pointee(at, address).map(|ty| innermost(at.module, ty)) {
            Some(TypeKind::Struct { .. }) => Cell::Nothing,
            Some(TypeKind::Int | TypeKind::Float) if !matches!(at.op(address), Some(Op::Element { .. })) => {
                Cell::Nothing
            }
            _ => self.cell(at, address),
        }
    }

    /// Code that is out of sight may put any pointer in the object that it is given.
    pub fn overwrite(&mut self, at: &Reader<'_, 'a>, address: Operand) {
        let cell = self.bare_cell(at, address);
        self.overwrite_object(at.module, cell, pointee(at, address), &[FOREIGN, HANDED]);
    }

    /// Lets what `sources` hold into each pointer of an object.
    pub fn overwrite_object(&mut self, module: &'a Module, whole: Cell, ty: Option<TypeId>, sources: &[Node]) {
        let (mut cells, mut types) = (vec![whole], Vec::from_iter(ty));
        let mut seen = rustc_hash::FxHashSet::default();
        while let Some(ty) = types.pop() {
            let ty = element_type(module, ty);
            if !seen.insert(ty) {
                continue;
            }
            let TypeKind::Struct { fields, .. } = &module.types[ty].kind else { continue };
            for field in fields {
                match innermost(module, field.ty) {
                    TypeKind::Pointer => cells.push(self.graph.locate(module, ty, field.offset, Cell::Loose, None)),
                    _ => types.push(field.ty),
                }
            }
        }
        for cell in cells {
            if let Cell::Named(node) = cell {
                sources.iter().for_each(|&from| self.graph.join(from, node));
            }
        }
    }
}
