//! The targets of calls through pointers, from the call graph that the stack figures also use.

use super::{EntityId, Program};
use crate::budget::{TARGETS, WRAPPER};
use crate::models::Effect;
use coretrace_graph::link::Linked;
use coretrace_graph::pointers;
use coretrace_ir::Scalar;
use coretrace_ir::{Op, Operand, Table};
use rustc_hash::FxHashMap;

coretrace_ir::ids! {
    /// The functions that reach some calls through pointers.
    TargetSet,
}

#[derive(Clone, Copy)]
pub struct Indirect {
    pub set: TargetSet,
    /// It may also go to code that is out of sight.
    pub is_open: bool,
    pub is_virtual: bool,
    /// Its result is a pointer, or it has none, as with an allocator.
    may_allocate: bool,
}

#[derive(Default)]
pub struct Targets {
    pub sets: Table<TargetSet, Vec<EntityId>>,
    /// By the caller and the pointer that it calls.
    calls: FxHashMap<(EntityId, Operand), Indirect>,
    /// Many libraries let their users replace `malloc` and `free`. Whatever is installed behaves like the default.
    pub allocators: FxHashMap<TargetSet, EntityId>,
}

impl Targets {
    /// `is_closed` says that no other code of the user's sets the pointers.
    pub fn new(linked: &Linked, is_closed: bool) -> Self {
        let (mut targets, mut sets) = (Self::default(), FxHashMap::default());
        let is_indirect = |op: &Op| matches!(op, Op::Call(call) if !matches!(call.callee, Operand::Symbol(..)));
        if !linked.functions().any(|(_, body)| body.insts.values().iter().any(|inst| is_indirect(&inst.op))) {
            return targets;
        }
        let mut found: Vec<_> =
            pointers::resolve(linked, &vec![None; linked.entities.len()], is_closed, None).calls.into_iter().collect();
        found.sort_by_key(|calls| calls.0);
        for (caller, sites) in found {
            // Where nothing is seen to reach a call, the graph lists all that could.
            for (inst, site) in sites.into_iter().filter(|(_, site)| !site.is_guessed && !site.targets.is_empty()) {
                let members = site.targets.iter().map(|&target| EntityId(target as u32));
                let set = *sets.entry(site.targets.clone()).or_insert_with(|| targets.sets.push(members.collect()));
                let call = (EntityId(caller as u32), linked.call_at(caller, inst).callee);
                let result = linked.body(caller).and_then(|body| body.insts[inst].scalar);
                let may_allocate = !site.is_virtual && result.is_none_or(|result| result == Scalar::Pointer);
                targets
                    .calls
                    .insert(call, Indirect { set, is_open: site.is_open, is_virtual: site.is_virtual, may_allocate });
            }
        }
        targets
    }

    pub fn of(&self, caller: EntityId, pointer: Operand) -> Option<Indirect> {
        self.calls.get(&(caller, pointer)).copied()
    }
}

impl Program<'_> {
    /// All that a call through a pointer can reach, if those are few. Otherwise none.
    pub fn targets(&self, caller: EntityId, pointer: Operand) -> &[EntityId] {
        let Some(call) = self.indirect.of(caller, pointer) else { return &[] };
        match (self.indirect.allocators.get(&call.set), &self.indirect.sets[call.set][..]) {
            (Some(default), _) if call.may_allocate => std::slice::from_ref(default),
            (_, targets) if !call.is_open && targets.len() <= TARGETS => targets,
            _ => &[],
        }
    }

    /// The plainest allocator of each small set that is mostly made of them.
    pub(super) fn default_allocators(&self) -> FxHashMap<TargetSet, EntityId> {
        let rank = |&id: &EntityId| Some((self.allocator_size(id)?, self.entities[id].symbol.name.as_str(), id));
        let plainest = |targets: &[EntityId]| {
            let allocators: Vec<_> = targets.iter().filter_map(rank).collect();
            allocators.iter().min().filter(|_| 2 * allocators.len() >= targets.len()).map(|it| it.2)
        };
        if std::env::var_os("CT_SETS").is_some() {
            for (_, t) in self.indirect.sets.iter().filter(|set| set.1.iter().any(|it| rank(it).is_some())) {
                eprintln!(
                    "SET {} {:?}",
                    t.len(),
                    t.iter()
                        .take(9)
                        .map(|&it| format!("{}{}", self.display_name(it), if rank(&it).is_some() { "*" } else { "" }))
                        .collect::<Vec<_>>()
                );
            }
        } // TMP
        let small = self.indirect.sets.iter().filter(|set| set.1.len() <= TARGETS);
        small.filter_map(|(set, targets)| Some((set, plainest(targets)?))).collect()
    }

    /// For the allocator itself or a thin wrapper of it, its size.
    fn allocator_size(&self, id: EntityId) -> Option<usize> {
        let manages = |effect, _: &[_]| matches!(effect, Effect::Allocate | Effect::Reallocate | Effect::Release);
        let is_allocator = |id| {
            let model = self.model(id).filter(|_| !self.entities[id].symbol.is_defined());
            model.is_some_and(|model| model.applies(manages) && !model.applies(|effect, _| effect == Effect::Keep))
        };
        let Some(function) = self.entities[id].symbol.body() else { return is_allocator(id).then_some(0) };
        let has = |test: &dyn Fn(&Op) -> bool| function.insts.values().iter().any(|inst| test(&inst.op));
        let allocates = |op: &Op| matches!(op, Op::Call(call) if matches!(call.callee, Operand::Symbol(to, _) if is_allocator(self.resolve(id, to))));
        (function.insts.len() <= WRAPPER && has(&allocates) && !has(&|op| matches!(op, Op::Field { .. })))
            .then_some(function.insts.len())
    }

    /// Those of each call in a function.
    pub fn targets_in(&self, caller: EntityId) -> impl Iterator<Item = &[EntityId]> {
        let insts = self.entities[caller].symbol.body().into_iter().flat_map(|function| function.insts.values());
        insts.filter_map(move |inst| match &inst.op {
            Op::Call(call) if !matches!(call.callee, Operand::Symbol(..)) => Some(self.targets(caller, call.callee)),
            _ => None,
        })
    }
}
