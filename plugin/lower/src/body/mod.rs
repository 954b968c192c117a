//! A function's blocks, and the operands of its instructions.

mod address;
mod call;
mod inst;
mod intrinsic;
mod locals;

use crate::symbols::Lowering;
use coretrace_ir::{Block, BlockId, Function, Id, Inst, InstId, Location, Op, Operand, Scalar, Terminator, VariableId};
use coretrace_llvm::read::{Declare, Opcode, Shape, Value, ValueKind};
use rustc_hash::FxHashMap;

/// The state of one function's lowering.
struct Body<'a, 'm> {
    module: &'a mut Lowering<'m>,
    function: Function,
    blocks: FxHashMap<Value<'m>, BlockId>,
    values: FxHashMap<Value<'m>, Operand>,
    variables: FxHashMap<Value<'m>, VariableId>,
    /// The first declaration of each address.
    declares: FxHashMap<Value<'m>, Declare<'m>>,
    /// The variables that are declared just before an instruction.
    declared_before: FxHashMap<Value<'m>, Vec<VariableId>>,
    /// The result and the overflow flag of each checked operation.
    checked: FxHashMap<Value<'m>, [Operand; 2]>,
    phis: Vec<(InstId, Value<'m>)>,
    location: Location,
    /// The current block may lie on a cycle.
    in_loop: bool,
    /// The current block has saved the stack pointer, as it does before a variable-length array.
    stack_saved: bool,
}

pub fn lower<'m>(module: &mut Lowering<'m>, source: Value<'m>) -> Function {
    let order = source.entry().expect("a definition has a block").reverse_postorder();
    let location = module.files.of_function(source);
    let signature = source.content_type();
    let function = Function {
        location,
        parameters: Vec::new(),
        variadic: matches!(signature.shape(), Shape::Function { variadic: true, .. }),
        result: module.types.scalar(signature.result()),
        variables: Default::default(),
        slots: Default::default(),
        blocks: Vec::with_capacity(order.len()).into(),
        insts: Vec::with_capacity(order.len() * 8).into(),
    };
    let mut body = Body {
        module,
        function,
        blocks: order.iter().enumerate().map(|(index, &block)| (block, BlockId::new(index))).collect(),
        values: FxHashMap::with_capacity_and_hasher(order.len() * 8, Default::default()),
        variables: FxHashMap::default(),
        declares: FxHashMap::default(),
        declared_before: FxHashMap::default(),
        checked: FxHashMap::default(),
        phis: Vec::new(),
        location,
        in_loop: false,
        stack_saved: false,
    };
    body.locals(source, order[0]);
    for (block, in_loop) in order.iter().zip(body.spanned_by_back_edge(&order)) {
        (body.in_loop, body.stack_saved) = (in_loop, false);
        body.block(*block);
    }
    body.fill_phis();
    body.function
}

impl<'m> Body<'_, 'm> {
    /// For each block, whether an edge leads from it or a later block to it or an earlier one. That holds of every
    /// block on a cycle.
    fn spanned_by_back_edge(&self, order: &[Value<'m>]) -> Vec<bool> {
        let mut spanned = vec![false; order.len()];
        let mut earliest = usize::MAX;
        for (index, block) in order.iter().enumerate().rev() {
            earliest =
                block.terminator().successors().map(|next| self.blocks[&next].index()).fold(earliest, usize::min);
            spanned[index] = earliest <= index;
        }
        spanned
    }

    fn block(&mut self, block: Value<'m>) {
        let start = self.next_inst();
        let last = block.terminator();
        // What came before in this order may be another branch, so a block starts from its own first line.
        if !self.function.blocks.is_empty() {
            let first = block.instructions().find_map(|inst| self.module.files.of_instruction(inst));
            self.location = first.unwrap_or(self.location);
        }
        for inst in block.instructions() {
            self.location = self.module.files.of_instruction(inst).unwrap_or(self.location);
            if self.in_loop {
                self.declared_before.remove(&inst).into_iter().flatten().for_each(|variable| self.unset(variable));
            }
            if (inst != last || inst.is_call())
                && let Some(value) = self.instruction(inst)
            {
                self.values.insert(inst, value);
            }
        }
        let terminator = self.terminator(last, start);
        self.function.blocks.push(Block { start, end: self.next_inst(), terminator, location: self.location });
    }

    fn terminator(&mut self, inst: Value<'m>, start: InstId) -> Terminator {
        let targets: Vec<_> = inst.successors().map(|block| self.blocks[&block]).collect();
        let ends_in_call = || {
            let insts = &self.function.insts.values()[start.index()..];
            matches!(insts.last(), Some(Inst { op: Op::Call(_), .. }))
        };
        match (inst.opcode(), &targets[..]) {
            (Some(Opcode::LLVMRet), _) => Terminator::Return(inst.operands().next().map(|value| self.operand(value))),
            (Some(Opcode::LLVMUnreachable), _) => Terminator::Unreachable,
            (Some(Opcode::LLVMBr), &[target]) => Terminator::Jump(target),
            (Some(Opcode::LLVMBr), &[then, otherwise]) => {
                Terminator::Branch { condition: self.operand(inst.operand(0)), then, otherwise }
            }
            (Some(Opcode::LLVMSwitch), &[default, ref others @ ..])
                if let Scalar::Int(bits) = self.scalar(inst.operand(0)) =>
            {
                let cases = (0..).zip(others).filter_map(|(index, &target)| {
                    let number = inst.case(index)?.as_int()?;
                    Some((if bits == 1 { number & 1 } else { number }, target))
                });
                Terminator::Switch { cases: cases.collect(), value: self.operand(inst.operand(0)), bits, default }
            }
            (Some(Opcode::LLVMInvoke), &[normal, unwind]) if ends_in_call() => Terminator::Invoke { normal, unwind },
            (Some(Opcode::LLVMIndirectBr), []) => Terminator::Unreachable,
            (_, []) => Terminator::Resume,
            _ => Terminator::AnyOf(targets.into()),
        }
    }

    /// A phi may name values that come after it, so its operands are read last.
    fn fill_phis(&mut self) {
        for (id, phi) in std::mem::take(&mut self.phis) {
            let incoming = phi.incoming().filter_map(|(block, value)| {
                let block = *self.blocks.get(&block)?;
                Some((block, self.values.get(&value).copied().unwrap_or_else(|| self.module.constant(value))))
            });
            self.function.insts[id].op = Op::Phi(incoming.collect());
        }
    }

    fn next_inst(&self) -> InstId {
        InstId::new(self.function.insts.len())
    }

    fn emit(&mut self, op: Op, scalar: impl Into<Option<Scalar>>) -> Operand {
        Operand::Inst(self.function.insts.push(Inst { op, scalar: scalar.into(), location: self.location }))
    }

    /// The shape of a value that is not `void`.
    fn scalar(&self, value: Value<'m>) -> Scalar {
        self.module.types.scalar(value.ty()).unwrap_or(Scalar::Other(0))
    }

    fn pointer_bits(&self) -> u8 {
        (self.module.unit.pointer_bytes() * 8) as u8
    }

    /// It may emit instructions, for a constant that has structure.
    fn operand(&mut self, value: Value<'m>) -> Operand {
        match value.kind() {
            ValueKind::LLVMInstructionValueKind | ValueKind::LLVMArgumentValueKind => {
                self.values.get(&value).copied().unwrap_or(Operand::Unknown)
            }
            ValueKind::LLVMConstantExprValueKind => self.constant_expression(value),
            // Such as a pointer to a member function.
            ValueKind::LLVMConstantStructValueKind => {
                let whole = self.scalar(value);
                (0..).zip(value.operands()).fold(Operand::Unknown, |aggregate, (index, field)| {
                    let offset = self.module.unit.offset_of(value.ty(), index) as u32;
                    let op = Op::Insert { aggregate, offset, value: self.operand(field), scalar: self.scalar(field) };
                    self.emit(op, whole)
                })
            }
            _ => self.module.constant(value),
        }
    }

    fn unknown(&mut self, inst: Value<'m>, operands: impl Iterator<Item = Value<'m>>, writes: bool) -> Operand {
        let operands = operands.map(|value| self.operand(value)).filter(|&value| value != Operand::Unknown).collect();
        self.emit(Op::Unknown { operands, writes }, self.module.types.scalar(inst.ty()))
    }
}
