//! The fields and globals that each function uses, and the calls that it makes, read from its code in one pass.

use super::holders::{Holder, Holders};
use crate::models::{Effect, Model};
use crate::program::EntityId;
use crate::threads::class::Class;
use crate::threads::index::{Index, is_label};
use crate::threads::log::Shape;
use crate::threads::tables::Slot;
use coretrace_ir::{Call, Function, InstId, Module, Op, Operand, Order, Passing, Scalar, Table, TypeId};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// The most places that are noted of what one function does through its parameters.
const MOST_TOUCHES: usize = 32;
/// The most instructions that are gone back through, to find where a pointer comes from.
const LONGEST_CHASE: usize = 48;

/// Where a pointer comes from, through any number of fields and loads.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Origin {
    Parameter(u8),
    Global,
    /// A local, or a call's result. No other thread can be shown to have it.
    Own,
}

/// A class of place, or with an offset, a place in what that one points to.
pub type Datum<'a> = (Class<'a>, Option<i64>);

pub struct Use<'a> {
    pub datum: Datum<'a>,
    pub function: EntityId,
    pub inst: InstId,
    pub writes: bool,
    /// It stores a number other than zero.
    pub raises: bool,
    /// It is of an element at an index that is not known.
    pub is_indexed: bool,
    pub origin: Origin,
    /// The pointer to the object that the field lies in, and that object's type.
    pub view: (Operand, TypeId),
}

#[derive(Clone, Copy)]
pub enum Target {
    Function(EntityId),
    Slot(Slot),
    /// A virtual function of the caller's own object, by its place in the table.
    Virtual(i64),
}

pub struct CallSite {
    pub inst: InstId,
    pub target: Target,
    pub arguments: SmallVec<[Origin; 8]>,
}

#[derive(Clone, Copy, PartialEq)]
enum Act {
    Read,
    Write,
    Raise,
    /// A lock is set up or destroyed there.
    Prepare,
    Free,
}

/// What is done at an offset from a pointer, or with `inner`, in what the pointer that lies there points to.
#[derive(Clone, Copy, PartialEq)]
struct Touch {
    offset: i64,
    inner: Option<i64>,
    is_indexed: bool,
    act: Act,
}

impl Act {
    fn manages(self) -> bool {
        matches!(self, Self::Prepare | Self::Free)
    }

    fn here(self) -> Touch {
        Touch { offset: 0, inner: None, is_indexed: false, act: self }
    }
}

#[derive(Default)]
pub struct Reading<'a> {
    pub uses: Vec<Use<'a>>,
    pub calls: Vec<CallSite>,
    /// Functions that it hands to one that starts threads.
    pub started: Vec<EntityId>,
    /// It sets up or tears down these.
    pub managed: SmallVec<[Origin; 8]>,
    /// It allocates or frees memory.
    allocates: bool,
    /// What it does through each parameter with no lock of its own.
    touches: Vec<(u32, Touch)>,
}

/// What has a lock beside it.
pub struct Owners<'a> {
    pub types: FxHashSet<(&'a str, i64)>,
    /// Those of the types, which rule most others out at once.
    pub sizes: FxHashSet<i64>,
    pub globals: bool,
}

pub struct Reader<'r, 'a> {
    pub index: &'r Index<'a>,
    pub holders: &'r Holders<'a>,
    pub owners: &'r Owners<'a>,
    /// Those of the callees are filled in.
    pub readings: &'r Table<EntityId, Reading<'a>>,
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
    reading: Reading<'a>,
}

impl<'a> Reader<'_, 'a> {
    pub fn read(&self, id: EntityId) -> Reading<'a> {
        let Some(function) = self.index.program.entities[id].symbol.body() else { return Reading::default() };
        let (module, sources) = (self.index.program.module_of(id), vec![Operand::Unknown; function.insts.len()]);
        let (is_system, holder) = (self.index.program.is_system(id), self.holders.0.get(&id));
        let mut pass = Pass {
            reader: self,
            id,
            module,
            function,
            is_system,
            holder,
            sources,
            inst: InstId(0),
            reading: Reading::default(),
        };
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
            && self.index.program.is_system(id)
            && self.index.reach[id] == 0
        {
            let changes = pass.reading.allocates && !self.index.name(id).starts_with("_ZNK");
            pass.touch(Operand::Parameter(this as u32), if changes { Act::Write } else { Act::Read }.here());
        }
        pass.reading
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
                    let touches = &mut self.reading.touches;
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
                        self.note(Class::Global(id, touch.offset.wrapping_add(offset)), touch, (pointer, global.ty));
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
                        self.note(Class::field(&shape, touch.offset), touch, (base, ty));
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
        self.reading.managed.extend((!self.reading.managed.contains(&origin)).then_some(origin));
    }

    fn note(&mut self, class: Class<'a>, Touch { inner, is_indexed, act, .. }: Touch, view: (Operand, TypeId)) {
        if !act.manages() {
            let (writes, raises, origin) = (act != Act::Read, act == Act::Raise, self.origin(view.0));
            let (datum, function, inst) = ((class, inner), self.id, self.inst);
            self.reading.uses.push(Use { datum, function, inst, writes, raises, is_indexed, origin, view });
        }
    }

    fn target(&self, callee: Operand) -> Option<Target> {
        let Index { program, tables, .. } = self.reader.index;
        if let Operand::Symbol(symbol, _) = callee {
            return Some(Target::Function(program.resolve(self.id, symbol)));
        }
        if let Some(slot) = tables.slot(self.id, callee) {
            return Some(tables.callee(self.id, callee).map_or(Target::Slot(slot), Target::Function));
        }
        let &Op::Load { address, .. } = self.op(callee)? else { return None };
        let &Op::Element { base, index: Operand::Int(position), .. } = self.op(address)? else { return None };
        let &Op::Load { address: object, .. } = self.op(base)? else { return None };
        (self.before(object) == Some((Operand::Parameter(0), false))).then_some(Target::Virtual(position))
    }

    fn call(&mut self, call: &Call) {
        let Reader { index, readings, .. } = *self.reader;
        let Some(target) = self.target(call.callee) else { return };
        let arguments = call.arguments.iter().map(|argument| self.origin(argument.0)).collect();
        self.reading.calls.push(CallSite { inst: self.inst, target, arguments });
        let Target::Function(callee) = target else { return };
        for &(argument, _) in call.arguments.iter().filter(|_| index.starts_within(callee, 2)) {
            if let Operand::Symbol(symbol, 0) = argument {
                self.reading.started.push(index.program.resolve(self.id, symbol));
            }
        }
        let model = index.models[callee].as_deref().filter(|model| !is_label(model)).or(index.program.model(callee));
        let allocates = |model: &Model| model.applies(|effect, _| matches!(effect, Effect::Allocate | Effect::Release));
        self.reading.allocates |= model.map_or(readings[callee].allocates, allocates);
        let Some(model) = model else {
            for &(parameter, touch) in &readings[callee].touches {
                call.arguments.get(parameter as usize).into_iter().for_each(|argument| self.touch(argument.0, touch));
            }
            return;
        };
        for (position, &(argument, _)) in (0..).zip(&call.arguments).filter(|it| it.1.1 == Scalar::Pointer) {
            let does = |test: fn(Effect) -> bool| {
                model.applies(|effect, operands| {
                    test(effect) && operands.iter().any(|it| it.argument() == Some(position))
                })
            };
            let act = match () {
                _ if does(|it| it == Effect::PrepareLock) => Act::Prepare,
                _ if does(|it| matches!(it, Effect::Release | Effect::Drop)) => Act::Free,
                _ if model.applies(|effect, _| effect.concerns_threads() && effect != Effect::Inert) => continue,
                _ if does(|_| true) && model.writes_argument(position) => Act::Write,
                _ if does(Effect::reads_memory) => Act::Read,
                _ => continue,
            };
            self.touch(argument, act.here());
        }
    }
}
