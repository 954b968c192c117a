//! One pass over the code for who calls whom, and which globals may be written.

use super::{EntityId, Program};
use coretrace_ir::{Op, Operand, Order};

pub struct References {
    /// For each entity, the functions that it calls.
    pub edges: Vec<Vec<EntityId>>,
    pub written: Vec<bool>,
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
                    Op::Call(ref call) => {
                        if let Operand::Symbol(callee, _) = call.callee {
                            edges.push(program.resolve(id, callee));
                        }
                        call.arguments.iter().for_each(|argument| visit(argument.0, true));
                    }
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
        edges.extend(program.targets_in(id).flatten());
        edges.sort_unstable();
        edges.dedup();
        edges
    });
    References { edges: edges.collect(), written }
}
