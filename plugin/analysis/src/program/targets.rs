//! The targets of calls through pointers, from the call graph that the stack figures also use.

use super::{EntityId, Program};
use crate::budget::TARGETS;
use coretrace_graph::link::Linked;
use coretrace_graph::pointers;
use coretrace_ir::{InstId, Operand, Table};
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
    /// It is an entry of a table of operations, and all that are in sight release the same argument, so any other must too.
    pub(super) is_destructor: bool,
    pub(super) inst: InstId,
    /// Many libraries let their users replace `malloc` and `free`. Whatever is installed behaves like the default.
    pub(super) allocator: Option<EntityId>,
}

#[derive(Default)]
pub struct Targets {
    pub sets: Table<TargetSet, Vec<EntityId>>,
    /// What some function of each set may do with its arguments.
    pub(super) keeping: Table<TargetSet, super::Keeping>,
    /// By the caller and the pointer that it calls.
    pub(super) calls: FxHashMap<(EntityId, Operand), Indirect>,
}

impl Targets {
    /// `is_closed` says that no other code of the user's sets the pointers.
    pub fn new(linked: &Linked, is_closed: bool) -> Self {
        let (mut targets, mut sets) = (Self::default(), FxHashMap::default());
        if linked.outlines.iter().all(|(_, outline)| outline.indirect.is_empty()) {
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
                targets.calls.insert(
                    call,
                    Indirect {
                        set,
                        is_open: site.is_open,
                        is_virtual: site.is_virtual,
                        inst,
                        allocator: None,
                        is_destructor: false,
                    },
                );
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
        let Some(call) = self.indirect.calls.get(&(caller, pointer)) else { return &[] };
        match (&call.allocator, &self.indirect.sets[call.set][..]) {
            (Some(default), _) => std::slice::from_ref(default),
            (_, targets) if (!call.is_open || call.is_destructor) && targets.len() <= TARGETS => targets,
            _ => &[],
        }
    }

    /// Whether a call through a pointer may go to code that is out of sight, other than a replaced allocator.
    pub fn is_open(&self, caller: EntityId, pointer: Operand) -> bool {
        self.indirect.of(caller, pointer).is_none_or(|call| call.is_open && call.allocator.is_none())
    }

    /// Each call through a pointer, with its caller and its instruction.
    pub fn indirect_calls(&self) -> impl Iterator<Item = (EntityId, TargetSet, InstId)> {
        self.indirect.calls.iter().map(|(&(caller, _), call)| (caller, call.set, call.inst))
    }

    /// Those of each call in a function.
    pub fn targets_in(&self, caller: EntityId) -> impl Iterator<Item = &[EntityId]> {
        let calls = self.outline(caller).into_iter().flat_map(|outline| &outline.indirect);
        calls.map(move |&(_, pointer)| self.targets(caller, pointer))
    }
}
