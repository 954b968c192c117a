//! Which functions have to do with threads, locks or signals, and who calls them.

use super::firmware::{self, Firmware};
use super::slice::Slice;
use super::tables::Tables;
use crate::models::{Effect, Model, Models};
use crate::program::{Body, EntityId, Program, order};
use coretrace_ir::{InstId, Linkage, Lists, Op, Operand, Table};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

/// The most instructions of a function that stands behind a pointer and only passes a request on to a lock.
const WRAPPER_SIZE: usize = 60;
/// The fewest functions of a library in one file, in all and for each unknown function that it calls.
const LIBRARY_FUNCTIONS: usize = 200;
const FUNCTIONS_PER_IMPORT: usize = 20;

/// What a function may come to do, as bits.
pub type Reach = u8;
/// It takes a lock, or waits with one.
pub const LOCKS: Reach = 1;
/// It starts a thread or a process, or installs a signal handler.
pub const STARTS: Reach = 2;
pub const JOINS: Reach = 4;
/// It orders threads in some other way.
pub const ORDERS: Reach = 8;
pub const UNLOCKS: Reach = 16;

pub struct Index<'a> {
    pub program: &'a Program<'a>,
    pub models: Table<EntityId, Option<Arc<Model>>>,
    pub reach: Table<EntityId, Reach>,
    pub callers: Lists<EntityId, EntityId>,
    pub callees: Lists<EntityId, EntityId>,
    pub tables: Tables<'a>,
    /// Each function's calls through pointers that have one callee.
    pub indirect: FxHashMap<EntityId, Vec<(InstId, EntityId)>>,
    /// The functions with bodies, each with its level: callees come before callers, cycles aside.
    order: Vec<EntityId>,
    level: Vec<u32>,
    /// How many of the user's functions lie on the shortest way from each to a start, and to a join.
    distances: [Table<EntityId, u8>; 2],
    slices: Table<EntityId, OnceLock<Box<Slice>>>,
    names: OnceLock<FxHashMap<&'a str, EntityId>>,
    /// The effects that some function of the program has.
    pub effects: Vec<Effect>,
    pub firmware: Option<Firmware<'a>>,
}

/// The models that an entity's name has.
struct Named {
    threads: Option<Arc<Model>>,
    firmware: Option<Arc<Model>>,
}

impl Named {
    fn of(program: &Program, models: &Models, id: EntityId) -> Option<Self> {
        let symbol = program.entities[id].symbol;
        let is_own = symbol.linkage == Linkage::Internal && !program.is_system(id);
        let threads = symbol.global().is_none().then(|| models.find_for_threads(&symbol.name, is_own)).flatten();
        let firmware = models.find_for_firmware(&symbol.name).cloned();
        (threads.is_some() || firmware.is_some()).then_some(Self { threads, firmware })
    }
}

fn reach_of(effect: Effect) -> Reach {
    use Effect::*;
    match effect {
        Lock | LockShared | TryLock | TryLockShared | Wait => LOCKS,
        Spawn | Fork | OnSignal | Task | Schedule | OnInterrupt | OnTimer => STARTS,
        Mask => LOCKS | UNLOCKS,
        Take => LOCKS | ORDERS,
        Give => UNLOCKS | ORDERS,
        TaskOnly | Sleep | EndTask | Reschedule | NewLock | InInterrupt => ORDERS,
        Join | Detach | Abandon => JOINS,
        Unlock => UNLOCKS,
        Notify | Await | Call => ORDERS,
        _ => 0,
    }
}

/// Whether a model only adds to what else is known of the function.
pub fn is_label(model: &Model) -> bool {
    use Effect::*;
    !model.applies(|effect, _| !matches!(effect, Unsafe | Inert | Reap | Reentrant | AtFork | Handler))
}

/// The plainest of the functions behind one pointer, if all either do the same to a lock or call nothing at all.
fn wrapper_among(program: &Program, reach: &Table<EntityId, Reach>, targets: &[EntityId]) -> Option<EntityId> {
    let mut found = Vec::new();
    for &id in targets {
        let insts = program.entities[id].symbol.body().map_or(&[][..], |function| function.insts.values());
        let calls =
            insts.iter().filter_map(|inst| if let Op::Call(call) = &inst.op { Some(call.callee) } else { None });
        let does = calls.clone().fold(reach[id], |sum, callee| match callee {
            Operand::Symbol(symbol, _) => sum | reach[program.resolve(id, symbol)],
            _ => sum,
        });
        match does {
            LOCKS | UNLOCKS => found.push((does, id)),
            _ if calls.count() == 0 => {}
            _ => return None,
        }
    }
    let size = |id| program.body(id).map_or(0, |body| Slice::new(body).size());
    let &(does, plainest) = found.iter().min_by_key(|&&(_, id)| (size(id), id))?;
    let are_small = targets.iter().all(|&id| size(id) <= WRAPPER_SIZE);
    (are_small && found.iter().all(|other| other.0 == does)).then_some(plainest)
}

impl<'a> Index<'a> {
    /// `None` for a program with no threads, locks or signals.
    pub fn new(program: &'a Program<'a>, models: &Models) -> Option<Self> {
        let named = program.read_symbols(|id| Named::of(program, models, id));
        let named = |id: EntityId| named.get(id.0 as usize);
        let mut models: Table<EntityId, _> = program.entities.ids().map(|id| named(id)?.threads.clone()).collect();
        let is_firmware = firmware::add_models(program, |id| named(id)?.firmware.as_ref(), &mut models);
        let effects_of =
            |model: &Option<Arc<Model>>| model.as_ref().map(|model| model.thread_effects()).unwrap_or_default();
        let own = |model| effects_of(model).into_iter().fold(0, |sum, effect| sum | reach_of(effect));
        let reach: Table<EntityId, Reach> = models.values().iter().map(own).collect();
        (is_firmware || reach.values().iter().any(|reach| reach & (LOCKS | STARTS) != 0)).then_some(())?;
        let mut effects: Vec<_> = models.values().iter().flat_map(effects_of).collect();
        effects.sort_by_key(|&effect| effect as u8);
        effects.dedup();
        let tables = Tables::new(program, |targets| wrapper_among(program, &reach, targets));
        let (callers, callees, order, level, distances, names) = Default::default();
        let slices = program.entities.ids().map(|_| OnceLock::new()).collect();
        let mut index = Self {
            program,
            callers,
            callees,
            models,
            reach,
            tables,
            indirect: FxHashMap::default(),
            order,
            level,
            distances,
            slices,
            names,
            effects,
            firmware: None,
        };
        let users = index.link();
        index.spread(&users);
        index.level = order::levels(&index.callees);
        index.order = program.entities.ids().filter(|&id| program.entities[id].symbol.body().is_some()).collect();
        index.order.sort_by_cached_key(|id| index.level[id.0 as usize]);
        index.distances = [STARTS, JOINS].map(|reach| index.distances_to(reach));
        index.firmware = is_firmware.then(|| Firmware::new(&index));
        Some(index)
    }

    /// The functions with bodies, callees first. Those of one level do not call each other, cycles aside.
    pub fn levels(&self) -> impl Iterator<Item = &[EntityId]> {
        self.order.chunk_by(|a, b| self.level[a.0 as usize] == self.level[b.0 as usize])
    }

    fn distances_to(&self, reach: Reach) -> Table<EntityId, u8> {
        let is_source = |id| self.reach[id] & reach != 0 && !self.is_users(id);
        let mut distances: Table<EntityId, u8> =
            self.reach.ids().map(|id| if is_source(id) { 0 } else { u8::MAX }).collect();
        let mut pending: VecDeque<_> = distances.ids().filter(|&id| distances[id] == 0).collect();
        while let Some(id) = pending.pop_front() {
            let further = distances[id].saturating_add(1);
            for &caller in &self.callers[id] {
                if further < distances[caller] {
                    distances[caller] = further;
                    pending.push_back(caller);
                }
            }
        }
        distances
    }

    /// A thread, a process or a signal handler is started in no more than so many of the user's functions, from this one down.
    pub fn starts_within(&self, function: EntityId, calls: u8) -> bool {
        self.distances[0][function] <= calls
    }

    /// By itself or through a wrapper.
    pub fn joins_threads(&self, function: EntityId) -> bool {
        self.distances[1][function] <= 2
    }

    pub fn named(&self, name: &str) -> Option<EntityId> {
        self.names.get_or_init(|| self.reach.ids().rev().map(|id| (self.name(id), id)).collect()).get(name).copied()
    }

    /// Notes the direct calls, and returns who names each entity in any way.
    fn link(&mut self) -> Lists<EntityId, EntityId> {
        let (program, mut named) = (self.program, Lists::default());
        let (mut callees, mut others) = (Vec::new(), Vec::new());
        let mut last_callers: Table<EntityId, _> = vec![None; self.models.len()].into();
        for (id, entity) in program.entities.iter() {
            let is_replaced = !self.models[id].as_deref().is_none_or(is_label);
            if let Some(outline) = program.outline(id).filter(|_| !is_replaced) {
                others.extend(outline.named.iter().map(|&symbol| program.resolve(id, symbol)));
                for &(at, callee) in &outline.calls {
                    if let Some(callee) = match callee {
                        Operand::Symbol(symbol, _) => Some(program.resolve(id, symbol)),
                        pointer => {
                            let callee = self.tables.callee(id, pointer);
                            others.extend(callee);
                            callee.inspect(|&callee| self.indirect.entry(id).or_default().push((at, callee)))
                        }
                    } && callee != id
                        && last_callers[callee].replace(id) != Some(id)
                    {
                        callees.push(callee);
                    }
                }
            } else if let Some(table) = entity.symbol.global().filter(|global| global.constant && !is_replaced) {
                let addresses = table.initializer.iter().flat_map(|table| &table.addresses);
                others.extend(addresses.map(|address| program.resolve(id, address.symbol)));
            }
            self.callees.push(callees.drain(..));
            named.push(others.drain(..));
        }
        self.callers = self.callees.reversed();
        named.reversed()
    }

    fn spread(&mut self, users: &Lists<EntityId, EntityId>) {
        let mut pending: Vec<_> = self.reach.ids().filter(|&id| self.reach[id] != 0).collect();
        while let Some(id) = pending.pop() {
            for &user in &users[id] {
                if self.reach[id] & !self.reach[user] != 0 {
                    self.reach[user] |= self.reach[id];
                    pending.push(user);
                }
            }
        }
    }

    pub fn slice(&self, body: Body) -> &Slice {
        self.slices[body.entity].get_or_init(|| Box::new(Slice::new(body)))
    }

    pub fn has(&self, effect: Effect) -> bool {
        self.effects.contains(&effect)
    }

    /// Some function collects child processes whatever it is given.
    pub fn always_reaps(&self) -> bool {
        let reaps =
            |model: &Arc<Model>| model.applies(|effect, operands| effect == Effect::Reap && operands.is_empty());
        self.models.values().iter().flatten().any(reaps)
    }

    /// How many functions are called of which nothing is known.
    pub fn unknown_callees(&self) -> usize {
        let is_known = |id: EntityId| {
            self.program.entities[id].symbol.is_defined()
                || self.models[id].is_some()
                || self.program.model(id).is_some()
        };
        self.callers.iter().filter(|(id, callers)| !callers.is_empty() && !is_known(*id)).count()
    }

    /// A large file that needs next to nothing from others is a whole library, however it was given.
    pub fn is_self_contained(&self) -> bool {
        let is_own =
            |&&id: &&EntityId| self.is_users(id) && self.program.entities[id].symbol.linkage != Linkage::Shared;
        let functions = self.order.iter().filter(is_own).count();
        functions >= LIBRARY_FUNCTIONS && functions >= FUNCTIONS_PER_IMPORT * self.unknown_callees()
    }

    /// A function with a body, outside system headers, that no model replaces.
    pub fn is_users(&self, id: EntityId) -> bool {
        self.program.entities[id].symbol.body().is_some()
            && !self.program.is_system(id)
            && self.models[id].as_deref().is_none_or(is_label)
    }

    pub fn name(&self, id: EntityId) -> &'a str {
        &self.program.entities[id].symbol.name
    }

    pub fn is_main(&self, id: EntityId) -> bool {
        self.name(id) == "main"
    }
}
