//! What a rule may ask about the path.

use crate::domain::{Kind, Stamp, Term, Value};
use crate::engine::Executor;
use crate::engine::event::Access;
use crate::heap::{Region, State};
use crate::program::{Belief, EntityId};
use crate::trace::Site;
use coretrace_ir::Scalar;
use coretrace_ir::{Op, Operand, TypeKind, VariableId};

pub struct Query<'q, 'a> {
    pub(super) engine: &'q Executor<'a>,
    pub(super) state: &'q State,
}

impl<'q, 'a> Query<'q, 'a> {
    pub(super) fn new(engine: &'q Executor<'a>, state: &'q State) -> Self {
        Self { engine, state }
    }

    pub fn function(&self, function: EntityId) -> String {
        self.engine.program.display_name(function)
    }

    pub fn region(&self, object: Term) -> Region {
        self.engine.heap.region(object)
    }

    pub fn number(&self, value: Value) -> Option<i64> {
        self.engine.heap.range(self.state, value).single()
    }

    pub fn variable(&self, variable: VariableId) -> Option<String> {
        Some(self.engine.trace.body().function.variables[variable].name.clone()).filter(|name| !name.is_empty())
    }

    pub fn expression(&self, operand: Operand) -> Option<String> {
        self.engine.trace.namer(self.engine.trace.here).value(operand)
    }

    /// What lies at an address in the function under analysis.
    pub fn member(&self, address: Operand) -> Option<String> {
        self.engine.trace.namer(self.engine.trace.here).place(address)
    }

    /// The instruction at hand.
    pub fn current_expression(&self) -> Option<String> {
        self.expression(Operand::Inst(self.engine.trace.here.inst?))
    }

    /// What lies at an access's address, where the function under analysis names it itself.
    pub fn place(&self, access: Access) -> Option<String> {
        (self.engine.trace.here.frame == 0 && access.by.is_none())
            .then(|| self.engine.trace.namer(self.engine.trace.here).place(access.operand))?
    }

    /// A pointer's name: the caller's, if it passed the pointer down.
    pub fn pointer(&self, pointer: Value, operand: Operand) -> Option<String> {
        let engine = self.engine;
        let chain: Vec<_> = engine.trace.chain(engine.trace.here).collect();
        let passed = chain.last_chunk().and_then(|&[callee, call]: &[Site; 2]| {
            let Op::Call(made) = &engine.trace.frames[0].body.function.insts[call.inst?].op else { return None };
            let is_it = |&(&argument, given): &(&Value, &(Operand, Scalar))| match pointer.constant() {
                Some(_) => {
                    given.1 == Scalar::Pointer && argument == Value::ZERO && [0, pointer.tag].contains(&argument.tag)
                }
                None => engine.heap.terms.base(argument) == engine.heap.terms.base(pointer),
            };
            let (_, given) = engine.trace.frame(callee).arguments.iter().zip(&made.arguments).find(is_it)?;
            engine.trace.namer(call).pointer(given.0).filter(|name| name != "0")
        });
        passed.or_else(|| {
            engine.trace.namer(engine.trace.here).pointer(operand).filter(|name| name != "0" && !self.is_in_library())
        })
    }

    /// The name of a local or a global, or of the variable that first held a block.
    pub fn object(&self, object: Term) -> Option<String> {
        let engine = self.engine;
        let name = match *engine.heap.terms.kind(object) {
            _ if let Some(local) = engine.heap.local(object) => local.body.function.slots[local.slot].name.clone(),
            Kind::Entity(entity) if self.is_literal(object) => {
                return engine.program.body(EntityId(entity)).map(|body| self.function(body.entity));
            }
            Kind::Entity(entity) => self.function(EntityId(entity)),
            Kind::Parameter(index) => engine.trace.frames[0].body.function.parameters.get(index as usize)?.name.clone(),
            _ => {
                let made = engine.trace.chain(engine.birthplace(object)?).last()?;
                let result = engine.trace.frames[0].body.function.insts[made.inst?].scalar;
                (engine.heap.terms.traits(object).pointer == (result == Some(Scalar::Pointer))).then_some(())?;
                engine.trace.assigned_at(made).or_else(|| {
                    engine.trace.namer(made).value(Operand::Inst(made.inst?)).filter(|name| !name.ends_with(')'))
                })?
            }
        };
        Some(name).filter(|name| !name.is_empty())
    }

    pub fn is_struct(&self, object: Term) -> bool {
        self.engine.heap.is_struct(object)
    }

    pub fn is_literal(&self, object: Term) -> bool {
        let symbol = self.engine.heap.entity(object).map(|entity| self.engine.program.entities[entity].symbol);
        symbol.is_some_and(|symbol| {
            symbol.global().is_none_or(|global| global.name.is_empty() && symbol.name.starts_with('.'))
        })
    }

    /// When a block or handle was acquired, or 0.
    pub fn acquired(&self, object: Term) -> Stamp {
        self.engine.heap.resource(object).map_or(0, |resource| resource.made)
    }

    /// Whether it is a local or global number or pointer.
    pub fn is_scalar(&self, object: Term) -> bool {
        let kind = self.engine.heap.declared_type(object).map(|(module, ty)| &module.types[ty].kind);
        matches!(kind, Some(TypeKind::Int | TypeKind::Float | TypeKind::Pointer))
    }

    pub fn acquires(&self, function: EntityId) -> bool {
        self.engine.program.entities[function].acquires.anything()
    }

    pub fn is_main(&self) -> bool {
        self.engine.program.is_main(self.engine.trace.frames[0].body.entity)
    }

    /// Whether an allocation has failed on the path.
    pub fn follows_failed_allocation(&self) -> bool {
        self.state.allocation_failure
    }

    /// How firmly the program expects a null from this function, and from the library's allocators.
    pub fn beliefs(&self, callee: EntityId) -> (Belief, Belief) {
        (self.engine.program.entities[callee].belief, self.engine.program.beliefs.allocations.belief())
    }

    /// When an object came to be.
    pub fn began(&self, object: Term) -> Stamp {
        self.engine.heap.began(object)
    }

    /// The function that the one under analysis called at this moment.
    pub fn called_at(&self, stamp: Stamp) -> Option<String> {
        let site = self.engine.trace.chain(self.engine.trace.step(stamp).site).last()?;
        let Op::Call(call) = &self.engine.trace.frame(site).body.function.insts[site.inst?].op else {
            return None;
        };
        self.engine.trace.namer(site).value(call.callee)
    }

    /// Whether the function under analysis has itself thrown then.
    pub fn is_own_throw(&self, thrown: Stamp) -> bool {
        let (site, body) = (self.engine.trace.step(thrown).site, self.engine.trace.frames[0].body);
        let op = site.inst.filter(|_| site.frame == 0).map(|inst| &body.function.insts[inst].op);
        matches!(op, Some(Op::Call(call)) if call.no_return || self.engine.program.callees(body.entity, call).any(|it| self.engine.program.never_returns(it)))
    }

    pub fn has_guessed_outcome(&self, since: Stamp) -> bool {
        self.engine.has_guessed_outcome(self.state, since)
    }

    pub fn is_in_callee(&self) -> bool {
        self.engine.trace.here.frame != 0
    }

    /// Whether a function searches the program's data.
    pub fn searches(&self, function: EntityId) -> bool {
        let program = self.engine.program;
        program.body(function).is_none_or(|body| {
            let gives_pointer = |inst: &coretrace_ir::Inst| {
                matches!(inst.op, Op::Call(_) | Op::Load { .. }) && inst.scalar == Some(Scalar::Pointer)
            };
            !body.layout.nest.loops.is_empty() || body.function.insts.values().iter().any(gives_pointer)
        })
    }

    /// Whether the current call is told a size.
    pub fn call_has_size(&self) -> bool {
        let op = self.engine.trace.here.inst.map(|inst| &self.engine.trace.body().function.insts[inst].op);
        matches!(op, Some(Op::Call(call)) if call.arguments[..call.fixed as usize].iter().any(|argument| argument.1 != Scalar::Pointer))
    }

    /// Whether the fault is in a header of the C++ library.
    pub fn is_in_library(&self) -> bool {
        self.engine.trace.in_system_code(self.engine.trace.here) && !self.engine.options.system
    }

    pub fn arose_in_library(&self, stamp: Stamp) -> bool {
        stamp != 0
            && self.engine.trace.in_system_code(self.engine.trace.step(stamp).site)
            && !self.engine.options.system
    }

    /// Whether the user's code called the library on an iterator or a smart pointer that it had from before `since`,
    /// and that points into the object.
    pub fn is_through_stale_handle(&self, object: Term, since: Stamp) -> bool {
        let engine = self.engine;
        let entered =
            engine.trace.chain(engine.trace.here).take_while(|&site| engine.trace.in_system_code(site)).last();
        let called = entered.map(|site| engine.trace.frame(site)).filter(|called| called.started > since);
        called.and_then(|called| called.arguments.first()).is_some_and(|handle| {
            let mut held = self.state.object(handle.term).into_iter().flat_map(|handle| handle.values());
            matches!(engine.heap.terms.kind(handle.term), Kind::Slot(_))
                && engine.heap.size(handle.term) == Some(Value::int(engine.heap.word()))
                && held.any(|value| engine.heap.terms.base(value) == Some(object))
        })
    }

    /// Whether library code is handling an object of its own, which it knows better than the engine does.
    pub fn is_library_business(&self, object: Term) -> bool {
        self.is_in_library() && self.engine.belongs_to_library(object)
    }
}
