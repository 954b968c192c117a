//! Reads one function for the fields and globals that it uses, and the calls that it makes. The notes name no entity, so they
//! can be kept with the module.

use super::uses::{Arguments, Origin, Reader};
use crate::models::{Effect, Model};
use crate::program::EntityId;
use crate::threads::guarded_by::holders::Holder;
use crate::threads::log::Shape;
use coretrace_ir::{Call, Function, InstId, Module, Op, Operand, Order, Passing, Scalar, SymbolId, TypeId};

/// The most places that are noted of what one function does through its parameters.
const MOST_TOUCHES: usize = 32;
/// The most instructions that are gone back through, to find where a pointer comes from.
const LONGEST_CHASE: usize = 48;

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Act {
    Read,
    Write,
    Raise,
    /// A lock is set up or destroyed there.
    Prepare,
    Free,
}

/// What is done at an offset from a pointer, or with `inner`, in what the pointer that lies there points to.
#[derive(Clone, Copy, PartialEq, Hash)]
pub struct Touch {
    pub offset: i64,
    pub inner: Option<i64>,
    pub is_indexed: bool,
    pub act: Act,
}

impl Act {
    fn manages(self) -> bool {
        matches!(self, Self::Prepare | Self::Free)
    }

    fn here(self) -> Touch {
        Touch { offset: 0, inner: None, is_indexed: false, act: self }
    }
}

/// What a function's callers see of it.
#[derive(Default, Hash)]
pub struct Behaviour {
    /// It allocates or frees memory.
    allocates: bool,
    /// What it does through each parameter with no lock of its own.
    touches: Vec<(u32, Touch)>,
    /// A model speaks only of the arguments that are pointers.
    is_modelled: bool,
}

impl Behaviour {
    pub fn of(model: &Model) -> Self {
        let synchronises = model.applies(|effect, _| effect.concerns_threads() && effect != Effect::Inert);
        let prepared = model.arguments_of(|effect| effect == Effect::PrepareLock);
        let freed = model.arguments_of(|effect| matches!(effect, Effect::Release | Effect::Drop));
        let (read, all) = (model.arguments_of(Effect::reads_memory), model.arguments_of(|_| true));
        let act = |position: u32| match 1 << position {
            bit if prepared & bit != 0 => Some(Act::Prepare),
            bit if freed & bit != 0 => Some(Act::Free),
            bit if synchronises || all & bit == 0 => None,
            _ if model.writes_argument(position) => Some(Act::Write),
            bit => (read & bit != 0).then_some(Act::Read),
        };
        Self {
            allocates: model.applies(|effect, _| matches!(effect, Effect::Allocate | Effect::Release)),
            touches: (0..u64::BITS).filter_map(|position| Some((position, act(position)?.here()))).collect(),
            is_modelled: true,
        }
    }
}

/// A use of a global, or else of a field of the type in `view`.
pub struct NotedUse {
    pub global: Option<SymbolId>,
    pub touch: Touch,
    pub inst: InstId,
    pub origin: Origin,
    pub view: (Operand, TypeId),
}

pub struct NotedCall {
    pub inst: InstId,
    pub callee: Operand,
    pub arguments: Arguments,
    /// For a virtual function of the caller's own object, its place in the table.
    pub position: Option<i64>,
}

#[derive(Default)]
pub struct Notes {
    pub uses: Vec<NotedUse>,
    pub calls: Vec<NotedCall>,
    /// It sets up or tears down these.
    pub managed: Arguments,
    pub behaviour: Behaviour,
}

struct Pass<'r, 'a> {
    reader: &'r Reader<'r, 'a>,
    id: EntityId,
    module: &'a Module,
    function: &'a Function,
    is_system: bool,
    holder: Option<&'r Holder<'a>>,
    /// For each read of a variable, the last thing other than a number that the code above it has put there.
    sources: Vec<Operand>,
    inst: InstId,
    notes: Notes,
}

impl Notes {
    /// All that this learns from outside the module must be in [`Reader::inputs`].
    pub fn new<'a>(reader: &Reader<'_, 'a>, id: EntityId, function: &'a Function) -> Self {
        let (module, sources) = (reader.index.program.module_of(id), vec![Operand::Unknown; function.insts.len()]);
        let (is_system, holder) = (reader.index.program.is_system(id), reader.holders.0.get(&id));
        let (inst, notes) = (InstId(0), Self::default());
        let mut pass = Pass { reader, id, module, function, is_system, holder, sources, inst, notes };
        let mut variables = vec![Operand::Unknown; function.variables.len()];
        for (at, inst) in function.insts.iter() {
            pass.inst = at;
            match inst.op {
                Op::Set(_, Operand::Int(_)) => {}
                Op::Set(variable, value) => variables[variable.0 as usize] = value,
                Op::Get(variable) => pass.sources[at.0 as usize] = variables[variable.0 as usize],
                Op::Load { address, order: Order::Plain } => pass.touch(address, Act::Read.here()),
                Op::Store { address, value: Operand::Int(1..), order: Order::Plain, .. } => {
                    pass.touch(address, Act::Raise.here())
                }
                Op::Store { address, order: Order::Plain, .. } => pass.touch(address, Act::Write.here()),
                Op::Call(ref call) => pass.call(call),
                _ => {}
            }
        }
        // The C++ library's methods reach their object in ways that are not followed. One that allocates changes it.
        if let Some(this) = function.parameters.iter().position(|parameter| parameter.passing == Passing::This)
            && is_system
            && reader.index.reach[id] == 0
        {
            let changes = pass.notes.behaviour.allocates && !reader.index.name(id).starts_with("_ZNK");
            pass.touch(Operand::Parameter(this as u32), if changes { Act::Write } else { Act::Read }.here());
        }
        pass.notes
    }
}

impl<'a> Pass<'_, 'a> {
    fn op(&self, operand: Operand) -> Option<&'a Op> {
        if let Operand::Inst(inst) = operand { Some(&self.function.insts[inst].op) } else { None }
    }

    /// The pointer that one is made from, and whether it is loaded from there.
    fn before(&self, pointer: Operand) -> Option<(Operand, bool)> {
        let Operand::Inst(inst) = pointer else { return None };
        match self.function.insts[inst].op {
            Op::Get(_) => Some((self.sources[inst.0 as usize], false)),
            Op::Field { base, .. } | Op::Element { base, .. } | Op::Cast { value: base, .. } => Some((base, false)),
            Op::Load { address, .. } => Some((address, true)),
            _ => None,
        }
    }

    fn origin(&self, pointer: Operand) -> Origin {
        let chain = std::iter::successors(Some(pointer), |&pointer| Some(self.before(pointer)?.0));
        match chain.take(LONGEST_CHASE).last() {
            Some(Operand::Parameter(index)) => u8::try_from(index).map_or(Origin::Own, Origin::Parameter),
            Some(Operand::Symbol(symbol, _))
                if self.module.symbols[symbol].global().is_some_and(|it| !it.thread_local) =>
            {
                Origin::Global
            }
            _ => Origin::Own,
        }
    }

    /// Notes a use of each field that the place lies in, from the innermost outwards.
    fn touch(&mut self, mut pointer: Operand, mut touch: Touch) {
        let Reader { index, owners, .. } = *self.reader;
        let (is_system, mut is_copy) = (self.is_system, false);
        if touch.act == Act::Prepare {
            self.manage(pointer);
        }
        for _ in 0..LONGEST_CHASE {
            match (pointer, self.op(pointer)) {
                (Operand::Parameter(parameter), _) => {
                    if touch.act == Act::Free {
                        self.manage(pointer);
                    }
                    // An object of the C++ library counts as one place.
                    let touch = if is_system { Touch { offset: 0, inner: None, ..touch } } else { touch };
                    let touches = &mut self.notes.behaviour.touches;
                    if touches.len() < MOST_TOUCHES
                        && !touches.contains(&(parameter, touch))
                        && (touch.act.manages() || self.holder.is_none_or(|it| it.at(self.inst).next().is_none()))
                    {
                        touches.push((parameter, touch));
                    }
                }
                (Operand::Symbol(symbol, offset), _) if owners.globals && !is_system => {
                    let id = index.program.resolve(self.id, symbol);
                    if let Some(global) = self.module.symbols[symbol]
                        .global()
                        .filter(|it| !it.name.is_empty() || it.initializer.is_none())
                        && !index.program.is_unchanging(id)
                    {
                        self.note(
                            Some(symbol),
                            Touch { offset: touch.offset.wrapping_add(offset), ..touch },
                            (pointer, global.ty),
                        );
                    }
                }
                (_, Some(&Op::Field { base, ty, index })) => {
                    let offset = self.module.field(ty, index).map_or(0, |field| field.offset as i64);
                    touch.offset = touch.offset.wrapping_add(offset);
                    let shape = Shape { start: 0, module: self.module, ty };
                    if !is_system
                        && owners.sizes.contains(&shape.size())
                        && owners.types.contains(&(shape.name(), shape.size()))
                    {
                        self.note(None, touch, (base, ty));
                    }
                }
                (_, Some(&Op::Element { index: Operand::Int(index), element, .. })) => {
                    touch.offset =
                        touch.offset.wrapping_add(index.wrapping_mul(self.module.types[element].size as i64));
                }
                (_, Some(Op::Element { .. })) => touch.is_indexed = true,
                (_, Some(Op::Get(_))) => is_copy = true,
                _ => {}
            }
            let Some((earlier, is_loaded)) = self.before(pointer) else { return };
            if is_loaded {
                // A pointer is copied to a variable so that it can be used once the lock has been released.
                if touch.inner.is_some() || is_copy || touch.act.manages() {
                    return;
                }
                (touch.offset, touch.inner) = (0, Some(touch.offset));
            }
            pointer = earlier;
        }
    }

    fn manage(&mut self, pointer: Operand) {
        let origin = self.origin(pointer);
        self.notes.managed.extend((!self.notes.managed.contains(&origin)).then_some(origin));
    }

    fn note(&mut self, global: Option<SymbolId>, touch: Touch, view: (Operand, TypeId)) {
        if !touch.act.manages() {
            self.notes.uses.push(NotedUse { global, touch, inst: self.inst, origin: self.origin(view.0), view });
        }
    }

    fn position(&self, callee: Operand) -> Option<i64> {
        let &Op::Load { address, .. } = self.op(callee)? else { return None };
        let &Op::Element { base, index: Operand::Int(position), .. } = self.op(address)? else { return None };
        let &Op::Load { address: object, .. } = self.op(base)? else { return None };
        (self.before(object) == Some((Operand::Parameter(0), false))).then_some(position)
    }

    fn call(&mut self, call: &Call) {
        let arguments = call.arguments.iter().map(|argument| self.origin(argument.0)).collect();
        let (inst, callee) = (self.inst, call.callee);
        self.notes.calls.push(NotedCall { inst, callee, arguments, position: self.position(callee) });
        let Some(behaviour) = self.reader.behaviour(self.id, callee) else { return };
        self.notes.behaviour.allocates |= behaviour.allocates;
        for &(parameter, touch) in &behaviour.touches {
            if let Some(&(argument, scalar)) = call.arguments.get(parameter as usize)
                && (scalar == Scalar::Pointer || !behaviour.is_modelled)
            {
                self.touch(argument, touch);
            }
        }
    }
}
