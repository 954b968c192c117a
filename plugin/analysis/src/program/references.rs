//! One pass over the code for who refers to whom, and which globals may be written.

use super::usage::Uses;
use super::{EntityId, Program};
use coretrace_ir::{Op, Operand, Order, Scalar};
use rustc_hash::FxHashMap;

pub struct References {
    /// For each entity, the functions and constants that it names.
    pub edges: Vec<Vec<EntityId>>,
    pub written: Vec<bool>,
    /// For each function, whether its callers mostly test its pointer for null.
    pub tested: Vec<bool>,
}

fn count_tests(program: &Program) -> Vec<bool> {
    let name = |id: EntityId| program.entities[id].symbol.name.as_str();
    // How many calls use a pointer without testing it, test it, or only pass it on. By name, since each file has its
    // own copy of a header's `static inline` function.
    let mut callers: FxHashMap<&str, [u32; 3]> = FxHashMap::default();
    // The function whose result each wrapper returns.
    let mut wrapped: FxHashMap<&str, &str> = FxHashMap::default();
    for (id, entity) in program.entities.iter().filter(|entry| !program.is_system(entry.0)) {
        let Some(function) = entity.symbol.body() else { continue };
        let mut uses = None;
        for (inst, made) in function.insts.iter().filter(|inst| inst.1.scalar == Some(Scalar::Pointer)) {
            let Op::Call(call) = &made.op else { continue };
            let Operand::Symbol(callee, _) = call.callee else { continue };
            let usage = uses.get_or_insert_with(|| Uses::new(program.module_of(id), function)).insts[inst];
            let callee = name(program.resolve(id, callee));
            let kind = if usage.tested { 1 } else { 2 * usize::from(!usage.dereferenced) };
            callers.entry(callee).or_default()[kind] += 1;
            wrapped.extend(usage.returned.then_some((name(id), callee)));
        }
    }
    // Those who trust a wrapper trust what it wraps, and with that its other wrappers.
    let mut through: FxHashMap<&str, u32> = FxHashMap::default();
    for (wrapper, inner) in &wrapped {
        *through.entry(inner).or_default() += callers.get(wrapper).map_or(0, |counts| counts[0]);
    }
    let trusting = |name| callers.get(name).map_or(0, |counts| counts[0]) + through.get(name).unwrap_or(&0);
    let is_tested = |name| {
        let [_, testing, passing] = callers.get(name).copied().unwrap_or_default();
        trusting(name).max(wrapped.get(name).map_or(0, |&inner| trusting(inner))) <= 1
            && (passing == 0 || testing >= 3 && testing >= 2 * passing)
    };
    program.entities.ids().map(name).map(is_tested).collect()
}

pub fn collect(program: &Program) -> References {
    let mut written = vec![false; program.entities.len()];
    // Code that could not be lowered may write anything that its module names.
    for (module, resolved) in program.modules.iter().zip(&program.resolved) {
        resolved.iter().filter(|_| !module.skipped.is_empty()).for_each(|entity| written[entity.0 as usize] = true);
    }
    let edges = program.entities.iter().map(|(id, entity)| {
        let mut edges = Vec::new();
        let mut refer = |symbol, may_write: bool| {
            let target = program.resolve(id, symbol);
            written[target.0 as usize] |= may_write;
            if program.entities[target].symbol.global().is_none_or(|global| global.constant) {
                edges.push(target);
            }
        };
        if let Some(function) = entity.symbol.body() {
            let mut visit = |operand, may_write| {
                if let Operand::Symbol(symbol, _) = function.root(operand) {
                    refer(symbol, may_write);
                }
            };
            for inst in function.insts.values() {
                match inst.op {
                    Op::Field { .. } | Op::Element { .. } => {}
                    Op::Load { address, order } => visit(address, order != Order::Plain),
                    _ => inst.op.for_each_operand(|operand| visit(operand, true)),
                }
            }
            function
                .blocks
                .values()
                .iter()
                .filter_map(|block| block.terminator.operand())
                .for_each(|value| visit(value, true));
        } else if let Some(initializer) = entity.symbol.global().and_then(|global| global.initializer.as_ref()) {
            initializer.addresses.iter().for_each(|address| refer(address.symbol, true));
        }
        let insts = entity
            .symbol
            .body()
            .filter(|_| !program.hooks.is_empty())
            .into_iter()
            .flat_map(|function| function.insts.values());
        edges.extend(
            insts.filter_map(|inst| if let Op::Call(call) = &inst.op { program.hooked(id, call.callee) } else { None }),
        );
        edges.sort_unstable();
        edges.dedup();
        edges
    });
    References { edges: edges.collect(), written, tested: count_tests(program) }
}
