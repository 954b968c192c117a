//! Classes of memory for side effects, as in a type-based alias analysis: a field of one struct, or one global.

use coretrace_ir::{Function, Module, Op, Operand, TypeId, TypeKind};
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;

/// A hash, so that it is the same in every run. Fields that share a class only lose precision.
pub type Field = u16;

/// What is reached by a bare pointer or an index.
pub const BARE: Field = 0;
/// A copy of bytes, whatever fields they are.
pub const ANY: Field = Field::MAX;

const WORDS: usize = 16;

pub fn class_of(name: &str, offset: u64) -> Field {
    1 + (FxBuildHasher.hash_one((name, offset)) % (64 * WORDS as u64 - 1)) as Field
}

/// A named struct of one module, and an offset in it.
pub type FieldId = (TypeId, u64);

pub fn field_id_at(module: &Module, function: &Function, address: Operand) -> Option<FieldId> {
    let Operand::Inst(inst) = address else { return None };
    let Op::Field { ty, index, .. } = function.insts[inst].op else { return None };
    let TypeKind::Struct { name, fields } = &module.types[ty].kind else { return None };
    (!name.is_empty()).then_some((ty, fields.get(index as usize)?.offset))
}

/// The struct and the offset, as they are in any module.
pub fn field_of(module: &Module, (ty, offset): FieldId) -> (&str, u64) {
    let name = if let TypeKind::Struct { name, .. } = &module.types[ty].kind { name.as_str() } else { "" };
    (name.trim_end_matches(".base"), offset)
}

/// The struct and the offset that an address names.
pub fn field_at<'a>(module: &'a Module, function: &Function, address: Operand) -> Option<(&'a str, u64)> {
    Some(field_of(module, field_id_at(module, function, address)?))
}

/// A set of classes.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Footprint([u64; WORDS]);

impl Footprint {
    pub const ALL: Self = Self([u64::MAX; WORDS]);

    pub fn of(field: Field) -> Self {
        let mut only = Self::default();
        only.insert(field);
        only
    }

    pub fn insert(&mut self, field: Field) {
        let field = usize::from(if field == ANY { BARE } else { field });
        self.0[field / 64] |= 1 << (field % 64);
    }

    pub fn contains(&self, field: Field) -> bool {
        if field == ANY { !self.is_empty() } else { self.0[usize::from(field) / 64] >> (field % 64) & 1 != 0 }
    }

    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, theirs)| *own |= theirs);
    }

    pub fn is_empty(&self) -> bool {
        self.0 == [0; WORDS]
    }

    pub fn len(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }
}
