//! Counted references: the functions that take one, by raising a count that a releasing function lowers.

use super::beliefs::spelling;
use super::fields::field_at;
use super::releases::uncast;
use super::{Program, block_of};
use coretrace_ir::{Binary, Function, Op, Operand, Terminator};
use rustc_hash::FxHashSet;

/// The address of the counter that an instruction steps, and by how much.
fn step(function: &Function, op: &Op) -> Option<(Operand, i64)> {
    let (address, op, amount) = match *op {
        Op::Exchange { address, value: Operand::Int(amount), update: Some(op), .. } => (address, op, amount),
        Op::Store { address, value, .. } => {
            let Operand::Inst(sum) = uncast(function, value) else { return None };
            let Op::Binary { op, left, right: Operand::Int(amount), .. } = function.insts[sum].op else { return None };
            let Operand::Inst(old) = uncast(function, left) else { return None };
            let is_same = |from| spelling(function, from) == spelling(function, address);
            matches!(function.insts[old].op, Op::Load { address: from, .. } if is_same(from)).then_some(())?;
            (address, op, amount)
        }
        _ => return None,
    };
    match op {
        Binary::Add => Some((address, amount)),
        Binary::Sub => Some((address, amount.wrapping_neg())),
        _ => None,
    }
}

impl Program<'_> {
    /// For each entity, whether it returns an object whose count it has raised.
    pub(super) fn infer_takers(&self, releases: &[u32]) -> Vec<bool> {
        let mut counts = FxHashSet::default();
        for (id, entity) in self.entities.iter().filter(|entry| releases[entry.0.0 as usize] != 0) {
            let Some(function) = entity.symbol.body() else { continue };
            let sources = super::sources::Sources::new(function);
            let is_released = |source| matches!(source, Operand::Parameter(index) if releases[id.0 as usize].checked_shr(index).is_some_and(|it| it & 1 != 0));
            let lowered =
                function.insts.values().iter().filter_map(|inst| step(function, &inst.op)).filter(|it| it.1 == -1);
            let own = lowered.filter(|it| sources.of(function.root(it.0)).any(is_released));
            counts.extend(own.filter_map(|it| field_at(self.module_of(id), function, it.0)));
        }
        let takes = |(id, entity): (_, &super::Entity)| {
            let Some(function) = entity
                .symbol
                .body()
                .filter(|it| !counts.is_empty() && it.result == Some(coretrace_ir::Scalar::Pointer))
            else {
                return false;
            };
            let raised =
                function.insts.values().iter().filter_map(|inst| step(function, &inst.op)).filter(|it| it.1 == 1);
            let mut raised =
                raised.filter(|it| field_at(self.module_of(id), function, it.0).is_some_and(|it| counts.contains(&it)));
            raised.any(|(address, _)| {
                let sources = super::sources::Sources::new(function);
                let spelt: Vec<_> = sources.of(function.root(address)).map(|it| spelling(function, it)).collect();
                sources.returned().any(|it| it != Operand::Int(0) && spelt.contains(&spelling(function, it)))
            })
        };
        self.entities.iter().map(takes).collect()
    }
}

/// A bit for each parameter whose count of references the function lowers, and then tests. What it does with the last
/// need not be seen, since a pool may take it back.
pub fn dropped_references(module: &coretrace_ir::Module, function: &Function) -> u32 {
    let is_count = |address| {
        let Operand::Inst(inst) = address else { return false };
        let Op::Field { ty, index, .. } = function.insts[inst].op else { return false };
        let name = module.field(ty, index).map_or(String::new(), |field| field.name.to_lowercase());
        ["refcount", "refcnt", "refs", "nref", "ref"].contains(&&*name.replace('_', ""))
    };
    let lowered = function
        .insts
        .iter()
        .filter(|it| step(function, &it.1.op).is_some_and(|(address, by)| by == -1 && is_count(address)));
    let dropped = lowered.filter_map(|(inst, found)| {
        let is_tested = matches!(function.blocks[block_of(function, inst)].terminator, Terminator::Branch { .. });
        match super::sources::Sources::new(function).of(function.root(step(function, &found.op)?.0)).next() {
            Some(Operand::Parameter(index)) if is_tested => 1_u32.checked_shl(index),
            _ => None,
        }
    });
    dropped.fold(0, |mask, bit| mask | bit)
}
