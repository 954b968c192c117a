//! Who calls whom, and which globals may be written.

use super::{EntityId, Program};
use coretrace_ir::{Function, Lists, Op, Operand, Order, SymbolId};

pub struct References {
    /// For each entity, the functions that it calls.
    pub edges: Lists<EntityId, EntityId>,
    pub written: Vec<bool>,
}

/// The symbols that a function calls, and those that it may write or let others write.
struct Named {
    called: Vec<SymbolId>,
    written: Vec<SymbolId>,
}

impl Named {
    fn new(function: &Function) -> Self {
        let (mut called, mut written) = (Vec::new(), Vec::new());
        let mut write = |operand| {
            if let Operand::Symbol(symbol, _) = function.root(operand) {
                written.push(symbol);
            }
        };
        for inst in function.insts.values() {
            match inst.op {
                Op::Field { .. } | Op::Element { .. } | Op::Load { order: Order::Plain, .. } => {}
                Op::Call(ref call) => {
                    if let Operand::Symbol(callee, _) = call.callee {
                        called.push(callee);
                    }
                    call.arguments.iter().for_each(|argument| write(argument.0));
                }
                _ => inst.op.for_each_operand(&mut write),
            }
        }
        function.blocks.values().iter().filter_map(|block| block.terminator.operand()).for_each(write);
        for symbols in [&mut called, &mut written] {
            symbols.sort_unstable();
            symbols.dedup();
        }
        Self { called, written }
    }
}

pub fn collect(program: &Program) -> References {
    let mut written = vec![false; program.entities.len()];
    // Code that could not be lowered may write anything that its module names.
    for (module, resolved) in program.modules.iter().zip(&program.resolved) {
        resolved.iter().filter(|_| !module.skipped.is_empty()).for_each(|entity| written[entity.0 as usize] = true);
    }
    let named = program.read_bodies(|_, function| Named::new(function));
    let (mut all, mut edges) = (Lists::default(), Vec::new());
    for (id, entity) in program.entities.iter() {
        let mut write = |symbol| written[program.resolve(id, symbol).0 as usize] = true;
        if let Some(named) = named.get(id.0 as usize) {
            edges.extend(named.called.iter().map(|&callee| program.resolve(id, callee)));
            named.written.iter().copied().for_each(write);
        } else if let Some(initializer) = entity.symbol.global().and_then(|global| global.initializer.as_ref()) {
            initializer.addresses.iter().for_each(|address| write(address.symbol));
        }
        edges.extend(program.targets_in(id).flatten());
        edges.sort_unstable();
        edges.dedup();
        all.push(edges.drain(..));
    }
    References { edges: all, written }
}
