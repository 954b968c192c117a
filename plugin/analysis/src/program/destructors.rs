//! The members that a struct's destructor forgets.

use super::fields::{field_at, field_of};
use super::owners::{Key, Owners, member_name, reached_from};
use super::parameters::bit;
use super::sources::Sources;
use super::{EntityId, Program};
use crate::budget::DESTRUCTOR_DEPTH;
use coretrace_ir::{InstId, Op, Operand};
use rustc_hash::FxHashSet;
use std::cell::OnceCell;
use std::collections::BTreeMap;

type Site = (EntityId, InstId);

/// A member that a function which ends its struct's life takes no notice of.
pub struct Forgotten {
    /// Of the struct, or else of another member.
    pub release: Site,
    pub is_of_holder: bool,
    pub member: String,
    /// Where another destructor releases it, or else where it gets a resource.
    pub evidence: Site,
    pub is_released_elsewhere: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    /// It releases a struct that it is not given, and may have made itself.
    Maker,
    /// It releases members alone.
    Emptier,
    Releaser,
}

struct Destructor {
    release: Site,
    role: Role,
    /// The offsets of the members that it releases itself, and of all that it and its callees look after.
    releases: Vec<u64>,
    handles: OnceCell<FxHashSet<u64>>,
}

impl<'a> Owners<'a> {
    pub fn forgotten(&self, program: &Program<'a>) -> Vec<Forgotten> {
        let mut sites = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (id, handling) in self.handlings.iter().map(|(id, handling)| (EntityId(id as u32), handling)) {
            for &(inst, ty, is_given) in &handling.destroyed {
                let name = field_of(program.module_of(id), (ty, 0)).0;
                sites.entry(name).or_default().insert(id, (inst, if is_given { Role::Releaser } else { Role::Maker }));
            }
        }
        for (&(name, _), member) in &self.members {
            // A function that is named after a member is for that one alone.
            let own = member_name(program, member.acquired[0]).map(|name| format!("_{name}"));
            let is_its_own = |id| own.as_ref().is_some_and(|own| program.entities[id].symbol.name.ends_with(own));
            for &(id, inst) in
                member.releases.iter().filter(|site| !is_its_own(site.0) && only_empties(program, **site, name))
            {
                sites.entry(name).or_default().entry(id).or_insert((inst, Role::Emptier));
            }
        }
        sites.into_iter().flat_map(|(name, sites)| self.forgotten_of(program, name, sites)).collect()
    }

    fn forgotten_of(
        &self,
        program: &Program<'a>,
        name: &'a str,
        sites: BTreeMap<EntityId, (InstId, Role)>,
    ) -> Vec<Forgotten> {
        let members = || self.members.range((name, 0)..=(name, u64::MAX)).map(|it| (it.0.1, it.1));
        if members().next().is_none() {
            return Vec::new();
        }
        let describe = |(id, (inst, role))| Destructor {
            release: (id, inst),
            role,
            releases: members().filter(|it| it.1.releases.iter().any(|site| site.0 == id)).map(|it| it.0).collect(),
            handles: OnceCell::new(),
        };
        let handled_from = |start| {
            let handled = reached_from(program, start).into_iter().flat_map(|id| self.handled_by(program, id));
            handled.filter(|key: &Key| key.0 == name).map(|key| key.1).collect()
        };
        let handles = |by: &Destructor, offset| by.handles.get_or_init(|| handled_from(by.release.0)).contains(&offset);
        let destructors: Vec<_> = sites.into_iter().map(describe).collect();
        let mut found = Vec::new();
        for (offset, member) in members() {
            let mut add = |by: &Destructor, evidence, is_released_elsewhere| {
                let (release, is_of_holder) = (by.release, by.role == Role::Releaser);
                let name = member_name(program, member.acquired[0]);
                found.extend(name.map(|member| Forgotten {
                    release,
                    is_of_holder,
                    member,
                    evidence,
                    is_released_elsewhere,
                }));
            };
            if member.releases.is_empty()
                && !member.is_passed
                && !member.is_taken
                && destructors.iter().all(|it| !handles(it, offset))
                && !member.acquired.iter().any(|&store| stores_shared(program, store))
            {
                let fullest = destructors
                    .iter()
                    .filter(|it| it.role != Role::Maker)
                    .max_by_key(|it| (it.releases.len(), it.role));
                fullest.into_iter().for_each(|by| add(by, member.acquired[0], false));
            }
            // Two destructors that agree on some members are for the same objects, and so are three.
            for by in destructors.iter().filter(|it| it.role == Role::Releaser) {
                let is_twin = |other: &&Destructor| {
                    other.role != Role::Emptier
                        && other.releases.contains(&offset)
                        && by.releases.iter().all(|it| other.releases.contains(it))
                        && other.releases.len() == by.releases.len() + 1
                };
                let twin = destructors.iter().filter(is_twin).nth(by.releases.is_empty().into());
                let site = twin.and_then(|twin| member.releases.iter().find(|site| site.0 == twin.release.0));
                site.filter(|_| {
                    !handles(by, offset) && !self.is_left_to_callers(program, by.release.0, (name, offset))
                })
                .into_iter()
                .for_each(|&site| add(by, site, true));
            }
        }
        found
    }

    /// Whether a function has callers, and each of them looks after the member.
    fn is_left_to_callers(&self, program: &Program<'a>, callee: EntityId, member: Key) -> bool {
        let calls = |&id: &EntityId| {
            let mut calls = program.outline(id).into_iter().flat_map(|outline| &outline.calls);
            calls.any(|call| program.callees_at(id, call.1).any(|it| it == callee))
        };
        let mut callers = program.entities.ids().filter(calls).peekable();
        callers.peek().is_some() && callers.all(|id| self.handled_by(program, id).any(|it| it == member))
    }

    fn handled_by(&self, program: &Program<'a>, id: EntityId) -> impl Iterator<Item = Key<'a>> {
        let handled = self.handlings.get(id.0 as usize).into_iter().flat_map(|it| &it.handled);
        handled.map(move |&member| field_of(program.module_of(id), member))
    }
}

/// Whether a function that releases a member of its parameter's struct gives no member anything new, and no result.
fn only_empties(program: &Program, (id, release): Site, name: &str) -> bool {
    let Some(function) = program.entities[id].symbol.body().filter(|it| it.result.is_none()) else { return false };
    let is_member = |address| field_at(program.module_of(id), function, address).is_some_and(|it| it.0 == name);
    let is_refill = |op: &Op| matches!(*op, Op::Store { address, value: Operand::Inst(_), .. } if is_member(address));
    let (Op::Call(call), sources) = (&function.insts[release].op, Sources::new(function)) else { return false };
    let is_parameter = |value| matches!(value, Operand::Parameter(_));
    let is_given = |pointer| sources.of(function.root(pointer)).all(is_parameter);
    // An implementation finds its own struct in the one that it is given.
    let is_private_part = |value| match value {
        Operand::Inst(inst) => match &function.insts[inst].op {
            &Op::Load { address, .. } => is_given(address),
            Op::Call(call) => matches!(call.arguments[..], [(only, _)] if is_given(only)),
            _ => false,
        },
        _ => false,
    };
    let is_parameters = |value| match value {
        Operand::Inst(inst) if let Op::Load { address, .. } = function.insts[inst].op => {
            is_member(address) && sources.of(function.root(address)).all(|it| is_parameter(it) || is_private_part(it))
        }
        _ => false,
    };
    call.arguments.iter().any(|it| sources.of(it.0).any(is_parameters))
        && !function.insts.values().iter().any(|inst| is_refill(&inst.op))
}

/// Whether a store is of a call's result that the callee has also put somewhere else, as in a pool that owns it.
fn stores_shared(program: &Program, (id, store): Site) -> bool {
    let Some(function) = program.entities[id].symbol.body() else { return false };
    let (Op::Store { value, .. }, sources) = (&function.insts[store].op, Sources::new(function)) else { return false };
    let mut callees = sources.of(*value).filter_map(|it| sources.call(it)).flat_map(|call| program.callees(id, call));
    callees.any(|callee| shares_result(program, callee, DESTRUCTOR_DEPTH))
}

/// A call's first argument is the object that it sets up, and the later ones are what it may put in a container.
fn shares_result(program: &Program, id: EntityId, depth: usize) -> bool {
    let body = program.entities[id].symbol.body().filter(|_| depth > 0 && program.model(id).is_none());
    let Some((function, sources)) = body.map(|function| (function, Sources::new(function))) else { return false };
    let results: Vec<_> = sources.returned().filter(|&it| it != Operand::Int(0)).collect();
    let is_result = |value| sources.of(value).any(|it| results.contains(&it));
    let shares = |op: &Op| match op {
        &Op::Store { address, value, .. } => {
            is_result(value)
                && !is_result(function.root(address))
                && !matches!(function.root(address), Operand::Slot(_))
        }
        Op::Call(call) => {
            let releases = program.callees(id, call).fold(0, |mask, it| mask | program.entities[it].releases);
            let keeps = |index| program.keeping_at(id, call.callee).keeps(index) && releases & bit(index) == 0;
            call.arguments.iter().enumerate().skip(1).any(|(index, it)| is_result(it.0) && keeps(index))
        }
        _ => false,
    };
    let gives_shared = |&result| {
        sources
            .call(result)
            .is_some_and(|call| program.callees(id, call).any(|it| shares_result(program, it, depth - 1)))
    };
    function.insts.values().iter().any(|inst| shares(&inst.op)) || results.iter().any(gives_shared)
}
