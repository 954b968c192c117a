//! How a function uses each of its values, as far as its text shows.

use coretrace_ir::{
    Binary, Cast, Function, InstId, Module, Op, Operand, Predicate, Scalar, Table, Terminator, TypeKind,
};

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// How many instructions and terminators take it.
    pub uses: u32,
    /// It is read as an unsigned integer.
    pub unsigned: bool,
    /// It is compared, or returned for the caller to compare. For a pointer, only comparing with null counts.
    pub tested: bool,
    pub dereferenced: bool,
    /// Its bits are only moved, as those of a struct in registers or of a bit-field's neighbours are.
    pub moved: bool,
    pub returned: bool,
    pub is_pointer: bool,
    /// For an address: the class of what lies there.
    pub field: super::Field,
}

pub struct Uses {
    pub insts: Table<InstId, Usage>,
    /// The variables, then the parameters.
    pub named: Vec<Usage>,
}

impl Uses {
    pub fn new(module: &Module, function: &Function) -> Self {
        let mut named = vec![Usage::default(); function.variables.len() + function.parameters.len()];
        for (usage, variable) in named.iter_mut().zip(function.variables.values()) {
            usage.unsigned = variable.signed == Some(false);
        }
        let scalars = function
            .variables
            .values()
            .iter()
            .map(|it| it.scalar)
            .chain(function.parameters.iter().map(|it| it.scalar));
        named.iter_mut().zip(scalars).for_each(|(usage, scalar)| usage.is_pointer = scalar == Scalar::Pointer);
        let mut uses = Self { insts: vec![Usage::default(); function.insts.len()].into(), named };
        for block in function.blocks.values() {
            let returned = matches!(block.terminator, Terminator::Return(_));
            uses.mark(function, block.terminator.operand(), |usage| {
                *usage = Usage { uses: usage.uses + 1, tested: true, returned, ..*usage };
            });
            let is_decided = matches!(block.terminator, Terminator::Branch { .. } | Terminator::Switch { .. });
            for id in block.insts() {
                let op = &function.insts[id].op;
                op.for_each_operand(|operand| uses.mark(function, [operand], |usage| usage.uses += 1));
                // What is stored just before a test is mostly what is tested.
                if let (&Op::Store { value, .. }, true) = (op, is_decided) {
                    uses.mark(function, [value], |usage| usage.tested = true);
                }
            }
        }
        // Backwards, so that a use is seen before the value's own operands; twice, for uses earlier in a loop.
        function.insts.ids().rev().chain(function.insts.ids().rev()).for_each(|id| uses.pass_back(function, id));
        function.insts.ids().for_each(|id| uses.note_moves(module, function, id));
        for id in function.insts.ids() {
            let field = super::fields::field_at(module, function, Operand::Inst(id));
            uses.insts[id].field = field.map_or(super::BARE, |(name, offset)| super::fields::class_of(name, offset));
        }
        uses
    }

    fn mark(&mut self, function: &Function, operands: impl IntoIterator<Item = Operand>, change: impl Fn(&mut Usage)) {
        for operand in operands {
            match operand {
                Operand::Inst(inst) => change(&mut self.insts[inst]),
                Operand::Parameter(index) => change(&mut self.named[function.variables.len() + index as usize]),
                _ => {}
            }
        }
    }

    /// Tells an instruction's operands how it uses them.
    fn pass_back(&mut self, function: &Function, id: InstId) {
        let inherit = |from: Usage, unsigned: bool| {
            move |usage: &mut Usage| {
                usage.unsigned |= unsigned;
                usage.tested |= from.tested;
                usage.dereferenced |= from.dereferenced;
            }
        };
        let own = self.insts[id];
        match function.insts[id].op {
            Op::Get(variable) => inherit(own, own.unsigned && function.variables[variable].signed.is_none())(
                &mut self.named[variable.0 as usize],
            ),
            Op::Set(variable, value) => {
                let held = self.named[variable.0 as usize];
                self.mark(function, [value], inherit(held, held.unsigned));
            }
            Op::Phi(ref incoming) => {
                self.mark(function, incoming.iter().map(|edge| edge.1), inherit(own, own.unsigned))
            }
            Op::Cast { cast, value, .. } => self.mark(function, [value], inherit(own, cast == Cast::ZeroExtend)),
            Op::Binary { op, left, right, signed } => {
                let unsigned = matches!(op, Binary::UDiv | Binary::URem | Binary::LShr) || own.unsigned && !signed;
                self.mark(function, [left, right], inherit(own, unsigned));
            }
            Op::Select { condition, .. } => self.mark(function, [condition], |usage| usage.tested = true),
            Op::Compare { predicate, left, right, .. } => {
                let is_pointer =
                    matches!(left, Operand::Inst(inst) if function.insts[inst].scalar == Some(Scalar::Pointer));
                let tested = !is_pointer || [left, right].contains(&Operand::Int(0));
                self.mark(
                    function,
                    [left, right],
                    inherit(Usage { tested, ..Usage::default() }, matches!(predicate, Predicate::ULt | Predicate::ULe)),
                );
            }
            Op::Load { address, .. } | Op::Store { address, .. } => {
                self.mark(function, [address], |usage| usage.dereferenced = true)
            }
            Op::Field { base, .. } | Op::Element { base, .. } => {
                self.mark(function, [base], |usage| usage.dereferenced |= own.dereferenced)
            }
            _ => {}
        }
    }

    fn note_moves(&mut self, module: &Module, function: &Function, id: InstId) {
        let op_of = |operand| if let Operand::Inst(inst) = operand { Some(&function.insts[inst].op) } else { None };
        let struct_name =
            |ty| if let TypeKind::Struct { name, .. } = &module.types[ty].kind { Some(name.as_str()) } else { None };
        match function.insts[id].op {
            Op::Load { address, .. } => {
                let is_computed_with =
                    matches!(function.insts.get(InstId(id.0 + 1)).map(|next| &next.op), Some(Op::Binary { .. }));
                self.insts[id].moved |= match (function.insts[id].scalar, address, op_of(address)) {
                    (Some(Scalar::Aggregate(_) | Scalar::Other(_)), ..) => true,
                    (_, Operand::Slot(slot), _) => {
                        struct_name(function.slots[slot].ty).is_some_and(|name| !name.starts_with("union."))
                            && !is_computed_with
                    }
                    (.., Some(&Op::Field { ty, index, .. })) => {
                        // Clang dives into a struct's first member to load all of it.
                        let member = module.field(ty, index).and_then(|field| struct_name(field.ty));
                        struct_name(ty) == Some("")
                            || member.is_some_and(|name| !name.starts_with("union."))
                                && !is_computed_with
                                && self.insts[id].returned
                    }
                    _ => false,
                };
            }
            // A bit-field is set by loading its unit, clearing its bits, adding the new ones and storing the unit.
            Op::Store { address, value, .. } => {
                let Some(&Op::Binary { op: Binary::Or, left, .. }) = op_of(value) else { return };
                let Some(&Op::Binary { op: Binary::And, left: unit @ Operand::Inst(load), .. }) = op_of(left) else {
                    return;
                };
                self.insts[load].moved |=
                    matches!(op_of(unit), Some(&Op::Load { address: same, .. }) if same == address);
            }
            _ => {}
        }
    }
}
