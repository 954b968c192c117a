//! Rewrites all in a symbol that depends on where it lies in its module.

use crate::{Function, Location, Op, Operand, Symbol, SymbolId, SymbolKind, Terminator, TypeId};

pub trait Renumber {
    fn symbol(&mut self, symbol: &mut SymbolId);
    fn ty(&mut self, ty: &mut TypeId);
    fn location(&mut self, location: &mut Location);
}

impl Symbol {
    pub fn renumber(&mut self, with: &mut impl Renumber) {
        match &mut self.kind {
            SymbolKind::Function { body: Some(body), .. } => body.renumber(with),
            SymbolKind::Function { body: None, .. } => {}
            SymbolKind::Global(global) => {
                with.ty(&mut global.ty);
                global.location.iter_mut().for_each(|location| with.location(location));
                let addresses = global.initializer.iter_mut().flat_map(|initializer| &mut initializer.addresses);
                addresses.for_each(|address| with.symbol(&mut address.symbol));
            }
            SymbolKind::Alias(target) => with.symbol(target),
        }
    }
}

impl Function {
    fn renumber(&mut self, with: &mut impl Renumber) {
        let Self { location, parameters, variadic: _, result: _, variables, slots, blocks, insts } = self;
        with.location(location);
        let parameters = parameters.iter_mut().map(|parameter| &mut parameter.location);
        let variables = variables.values_mut().iter_mut().map(|variable| &mut variable.location);
        parameters.chain(variables).flatten().for_each(|location| with.location(location));
        for slot in slots.values_mut() {
            with.ty(&mut slot.ty);
            slot.location.iter_mut().for_each(|location| with.location(location));
        }
        for block in blocks.values_mut() {
            with.location(&mut block.location);
            if let Terminator::Branch { condition: value, .. }
            | Terminator::Switch { value, .. }
            | Terminator::Return(Some(value)) = &mut block.terminator
            {
                renumber_operands([value], with);
            }
        }
        for inst in insts.values_mut() {
            with.location(&mut inst.location);
            if let Op::Field { ty, .. } | Op::Element { element: ty, .. } | Op::Allocate { element: ty, .. } =
                &mut inst.op
            {
                with.ty(ty);
            }
            inst.op.renumber(with);
        }
    }
}

impl Op {
    fn renumber(&mut self, with: &mut impl Renumber) {
        match self {
            Op::Get(_) | Op::Unset(_) | Op::Fence(_) | Op::Begin(_) | Op::End(_) | Op::LandingPad => {}
            Op::Set(_, only)
            | Op::Assume(only)
            | Op::Load { address: only, .. }
            | Op::Field { base: only, .. }
            | Op::Allocate { count: only, .. }
            | Op::Cast { value: only, .. }
            | Op::Extract { aggregate: only, .. } => renumber_operands([only], with),
            Op::Store { address: left, value: right, .. }
            | Op::Exchange { address: left, value: right, .. }
            | Op::Element { base: left, index: right, .. }
            | Op::Binary { left, right, .. }
            | Op::Compare { left, right, .. }
            | Op::FloatBinary { left, right, .. }
            | Op::FloatCompare { left, right, .. }
            | Op::Insert { aggregate: left, value: right, .. } => renumber_operands([left, right], with),
            Op::Select { condition, then, otherwise } => renumber_operands([condition, then, otherwise], with),
            Op::Phi(incoming) => renumber_operands(incoming.iter_mut().map(|(_, value)| value), with),
            Op::Call(call) => {
                renumber_operands([&mut call.callee], with);
                renumber_operands(call.arguments.iter_mut().map(|(value, _)| value), with);
            }
            Op::Unknown { operands, .. } => renumber_operands(operands.iter_mut(), with),
        }
    }
}

fn renumber_operands<'o>(operands: impl IntoIterator<Item = &'o mut Operand>, with: &mut impl Renumber) {
    for operand in operands {
        if let Operand::Symbol(symbol, _) = operand {
            with.symbol(symbol);
        }
    }
}
