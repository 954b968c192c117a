//! Checks that every id of a module leads somewhere, so that its readers may index without checking.

use crate::{
    Function, Id, InstId, Location, Module, Op, Operand, Scalar, SymbolId, SymbolKind, Terminator, TypeId, TypeKind,
};

/// What is wrong, if anything.
type Checked = Result<(), &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn check_bits(bits: u8) -> Checked {
    require((1..=64).contains(&bits), "an integer has an impossible width")
}

fn check_scalar(scalar: Scalar) -> Checked {
    if let Scalar::Int(bits) = scalar { check_bits(bits) } else { Ok(()) }
}

impl Module {
    /// Says what is malformed. Lowering makes only valid modules, but stored ones may have been damaged.
    pub fn validate(&self) -> Checked {
        require((1..=8).contains(&self.target.pointer_bytes), "the pointer size is impossible")?;
        require((1..=8).contains(&self.target.wchar_bytes), "the wide character size is impossible")?;
        for (id, ty) in self.types.iter() {
            // A type follows its parts, so none can contain itself.
            let sound = match &ty.kind {
                TypeKind::Array { element, .. } => *element < id,
                TypeKind::Struct { fields, .. } => fields.iter().all(|field| field.ty < id),
                _ => true,
            };
            require(sound, "a type comes before its parts")?;
        }
        let mut listed = self.constructors.iter().chain(self.skipped.iter().map(|skipped| &skipped.symbol));
        listed.try_for_each(|&symbol| self.check_symbol(symbol))?;
        self.templates.iter().try_for_each(|template| self.check_location(template.location))?;
        self.symbols.values().iter().try_for_each(|symbol| match &symbol.kind {
            SymbolKind::Function { body, .. } => body.as_ref().map_or(Ok(()), |body| self.check_function(body)),
            SymbolKind::Alias(target) => {
                self.check_symbol(*target)?;
                require(!matches!(self.symbols[*target].kind, SymbolKind::Alias(_)), "an alias names an alias")
            }
            SymbolKind::Global(global) => {
                self.check_type(global.ty)?;
                self.check_location(global.location)?;
                let mut addresses = global.initializer.iter().flat_map(|initializer| &initializer.addresses);
                addresses.try_for_each(|address| self.check_symbol(address.symbol))
            }
        })
    }

    fn check_symbol(&self, id: SymbolId) -> Checked {
        require(self.symbols.get(id).is_some(), "no such symbol")
    }

    fn check_type(&self, id: TypeId) -> Checked {
        require(self.types.get(id).is_some(), "no such type")
    }

    fn check_location(&self, location: impl Into<Option<Location>>) -> Checked {
        require(location.into().is_none_or(|location| self.files.get(location.file).is_some()), "no such file")
    }

    fn check_function(&self, function: &Function) -> Checked {
        self.check_location(function.location)?;
        function.result.map_or(Ok(()), check_scalar)?;
        for parameter in &function.parameters {
            self.check_location(parameter.location).and(check_scalar(parameter.scalar))?;
        }
        for variable in function.variables.values() {
            self.check_location(variable.location).and(check_scalar(variable.scalar))?;
        }
        for slot in function.slots.values() {
            self.check_location(slot.location).and(self.check_type(slot.ty))?;
        }
        let all = InstId::new(function.insts.len());
        let mut next = InstId(0);
        for block in function.blocks.values() {
            require(block.start == next && (next..=all).contains(&block.end), "the blocks do not share out the code")?;
            next = block.end;
            block.insts().try_for_each(|id| self.check_inst(function, id))?;
            self.check_location(block.location)?;
            block.terminator.operand().map_or(Ok(()), |value| self.check_operand(function, value, block.end))?;
            let mut found = true;
            block.terminator.for_each_successor(|target| found &= function.blocks.get(target).is_some());
            require(found, "no such block")?;
            match block.terminator {
                Terminator::Switch { bits, .. } => check_bits(bits)?,
                Terminator::Invoke { .. } => {
                    let last = block.insts().next_back().map(|id| &function.insts[id].op);
                    require(matches!(last, Some(Op::Call(_))), "an invoke follows no call")?;
                }
                _ => {}
            }
        }
        require(next == all && !function.blocks.is_empty(), "the blocks do not share out the code")
    }

    fn check_inst(&self, function: &Function, id: InstId) -> Checked {
        let inst = &function.insts[id];
        self.check_location(inst.location).and(inst.scalar.map_or(Ok(()), check_scalar))?;
        // Only a phi may use what comes after it.
        let limit = if let Op::Phi(_) = inst.op { InstId::new(function.insts.len()) } else { id };
        let mut operands = Ok(());
        inst.op.for_each_operand(|value| operands = operands.and(self.check_operand(function, value, limit)));
        operands?;
        match inst.op {
            Op::Get(id) | Op::Set(id, _) | Op::Unset(id) => {
                require(function.variables.get(id).is_some(), "no such variable")
            }
            Op::Begin(id) | Op::End(id) => require(function.slots.get(id).is_some(), "no such slot"),
            Op::Phi(ref incoming) => {
                require(incoming.iter().all(|&(from, _)| function.blocks.get(from).is_some()), "no such block")
            }
            Op::Field { ty, index, .. } => {
                self.check_type(ty)?;
                require(self.field(ty, index).is_some(), "no such field")
            }
            Op::Element { element, .. } | Op::Allocate { element, .. } => self.check_type(element),
            Op::Compare { bits, .. } => check_bits(bits),
            Op::Store { scalar, .. } | Op::Exchange { scalar, .. } | Op::Insert { scalar, .. } => check_scalar(scalar),
            Op::Cast { from, .. } => check_scalar(from),
            Op::Call(ref call) => {
                require(call.fixed as usize <= call.arguments.len(), "a call lacks arguments")?;
                call.arguments.iter().try_for_each(|&(_, scalar)| check_scalar(scalar))
            }
            _ => Ok(()),
        }
    }

    fn check_operand(&self, function: &Function, operand: Operand, limit: InstId) -> Checked {
        match operand {
            Operand::Inst(id) => require(id < limit, "a value is used before it is made"),
            Operand::Parameter(index) => require((index as usize) < function.parameters.len(), "no such parameter"),
            Operand::Slot(id) => require(function.slots.get(id).is_some(), "no such slot"),
            Operand::Symbol(id, _) => self.check_symbol(id),
            Operand::Int(_) | Operand::Float(_) | Operand::Unknown => Ok(()),
        }
    }
}
