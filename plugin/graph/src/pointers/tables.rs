//! Constant tables whose addresses go nowhere. Each read of one is resolved where it stands, so its entries need not
//! count for the fields of every other struct that looks like its rows.

use super::cells::pointee;
use crate::constants::{Reader, initializer};
use crate::link::{Id, Linked};
use coretrace_ir::{Linkage, Op, Operand, Scalar, Terminator, TypeKind};
use rustc_hash::FxHashSet;

pub fn private(linked: &Linked, module: usize) -> FxHashSet<Id> {
    let is_table = |&id: &Id| {
        let symbol = linked.entities[id].symbol;
        let has_function = |it: &coretrace_ir::Initializer| {
            it.addresses.iter().any(|entry| linked.is_function(linked.resolve(id, entry.symbol)))
        };
        symbol.linkage == Linkage::Internal
            && symbol.global().is_some_and(|it| it.constant && it.initializer.as_ref().is_some_and(has_function))
            && linked.module(id).skipped.is_empty()
    };
    let own = linked.homes.entities_in(module);
    let mut tables: FxHashSet<_> = own.iter().copied().filter(is_table).collect();
    if tables.is_empty() {
        return tables;
    }
    let mut read = FxHashSet::default();
    for &id in own {
        for address in initializer(linked, id).iter().flat_map(|first| &first.addresses) {
            tables.remove(&linked.resolve(id, address.symbol));
        }
        let Some(body) = linked.body(id) else { continue };
        let reader = Reader::new(linked, id, body);
        let mut escape = |operand| {
            if let Operand::Symbol(symbol, _) = body.root(operand) {
                tables.remove(&linked.resolve(id, symbol));
            }
        };
        for inst in body.insts.values() {
            match inst.op {
                Op::Field { .. } | Op::Element { .. } => {}
                Op::Load { address, .. }
                    if let Some(places) = reader.in_constant(address)
                        && is_member(&reader, address, inst.scalar) =>
                {
                    read.insert(places.global);
                }
                _ => inst.op.for_each_operand(&mut escape),
            }
        }
        for block in body.blocks.values() {
            if let Terminator::Return(Some(value)) = block.terminator {
                escape(value);
            }
        }
    }
    // One that nothing reads by its name is found through its section.
    tables.retain(|table| read.contains(table));
    tables
}

/// Whether a load reads one member or element as it is declared. A row that is passed by value is read as words instead.
fn is_member(at: &Reader, address: Operand, scalar: Option<Scalar>) -> bool {
    let types = &at.module.types;
    let is_view = matches!(at.op(address), Some(&Op::Field { ty, .. })
        if matches!(&types[ty].kind, TypeKind::Struct { name, .. } if name.is_empty()));
    !is_view
        && pointee(at, address).is_some_and(|ty| match (&types[ty].kind, scalar) {
            (TypeKind::Pointer, Some(Scalar::Pointer)) | (TypeKind::Float, _) => true,
            (TypeKind::Int, Some(Scalar::Int(bits))) => u64::from(bits) <= 8 * types[ty].size,
            _ => false,
        })
}
