//! Who calls each function, directly or through a pointer, and which locks all of them hold.

use super::holders::Holders;
use super::uses::{CallSite, Reading, Target};
use crate::program::EntityId;
use crate::threads::class::Class;
use crate::threads::index::Index;
use crate::threads::tables::Slot;
use coretrace_ir::{Linkage, Lists, Table};
use rustc_hash::{FxHashMap, FxHashSet};

/// A table of so many exported functions is the library's interface, for its plug-ins.
const INTERFACE: usize = 32;

/// A call, with the function that makes it.
pub type Caller<'r> = (EntityId, &'r CallSite);

pub struct Callers<'r, 'a> {
    direct: Lists<EntityId, Caller<'r>>,
    through: Lists<Slot, Caller<'r>>,
    slots: Lists<EntityId, Slot>,
    /// Code outside the program can run these, or a thread starts in them.
    entries: FxHashSet<EntityId>,
    pub started: FxHashSet<EntityId>,
    /// The place of each virtual function in its table, and the locks under which an object calls each place of its own.
    positions: FxHashMap<EntityId, i64>,
    self_calls: FxHashSet<(i64, Class<'a>)>,
}

/// The locks that are held on every way to each function. `None` where no entry point other than `main` leads.
pub type Inherited<'a> = Table<EntityId, Option<Vec<Class<'a>>>>;

impl<'r, 'a> Callers<'r, 'a> {
    pub fn new(index: &Index<'a>, readings: &'r Table<EntityId, Reading<'a>>, holders: &Holders<'a>) -> Self {
        let (program, targets) = (index.program, &index.program.indirect.sets);
        let is_exported = |id: EntityId| program.entities[id].symbol.linkage == Linkage::External;
        let (direct, through, slots, entries, started, positions, self_calls) = Default::default();
        let mut callers = Self { direct, through, slots, entries, started, positions, self_calls };
        let (mut direct, mut through) = (Vec::new(), Vec::new());
        for (id, reading) in readings.iter() {
            callers.started.extend(&reading.started);
            for site in &reading.calls {
                match site.target {
                    Target::Function(callee) => direct.push((callee, (id, site))),
                    Target::Slot(slot) => through.push((slot, (id, site))),
                    Target::Virtual(at) => {
                        callers.self_calls.extend(holders.classes_at(id, site.inst).map(|it| (at, it)))
                    }
                }
            }
        }
        let slots = targets.iter().flat_map(|(slot, targets)| targets.iter().map(move |&target| (target, slot)));
        callers.slots = Lists::group(readings.len(), &Vec::from_iter(slots));
        callers.direct = Lists::group(readings.len(), &direct);
        callers.through = Lists::group(targets.len(), &through);
        let mut listed = FxHashSet::default();
        for (id, entity) in program.entities.iter() {
            let Some(table) = entity.symbol.global().and_then(|global| global.initializer.as_ref()) else { continue };
            let word = u64::from(program.module_of(id).target.pointer_bytes);
            let members = table.addresses.iter().map(|it| (program.resolve(id, it.symbol), (it.at / word) as i64));
            let is_exported = |member: &(EntityId, i64)| is_exported(member.0) && index.is_users(member.0);
            if entity.symbol.name.starts_with("_ZTV") {
                // The functions follow the offset to the top and the type's description.
                callers.positions.extend(members.map(|(function, at)| (function, at - 2)));
            } else if members.clone().filter(is_exported).count() >= INTERFACE {
                listed.extend(members.filter(is_exported).map(|member| member.0));
            }
        }
        let mut callbacks = FxHashSet::default();
        for (at, module) in program.modules.iter().enumerate() {
            callbacks
                .extend(module.symbols.iter().filter(|it| it.1.address_taken).map(|it| program.entity_of(at, it.0)));
        }
        for id in program.entities.ids().filter(|&id| index.is_users(id)) {
            let is_offered = callers.positions.contains_key(&id) || is_exported(id) && !callbacks.contains(&id);
            let is_unused = callers.of(id).all(|caller| caller.0 == id);
            let is_listed = listed.contains(&id) && callers.of(id).all(|it| !matches!(it.1.target, Target::Slot(_)));
            if is_offered && is_unused || is_listed || callers.started.contains(&id) {
                callers.entries.insert(id);
            }
        }
        callers
    }

    fn of(&self, function: EntityId) -> impl Iterator<Item = Caller<'r>> {
        self.targets_of(function).flat_map(|target| self.of_target(target)).copied()
    }

    /// What a call may name to reach the function.
    pub fn targets_of(&self, function: EntityId) -> impl Iterator<Item = Target> {
        let slots = self.slots[function].iter().map(|&slot| Target::Slot(slot));
        std::iter::once(Target::Function(function)).chain(slots).filter(|&target| !self.of_target(target).is_empty())
    }

    pub fn of_target(&self, target: Target) -> &[Caller<'r>] {
        match target {
            Target::Function(function) => &self.direct[function],
            Target::Slot(slot) => &self.through[slot],
            Target::Virtual(_) => &[],
        }
    }

    /// The edges of the call graph: from each call to its target, and from each target to its functions.
    pub fn edges(&self) -> usize {
        let calls = self.direct.items().len() + self.through.items().len();
        calls + self.direct.iter().map(|(function, _)| self.targets_of(function).count()).sum::<usize>()
    }

    pub fn is_entry(&self, function: EntityId) -> bool {
        self.entries.contains(&function)
    }

    /// It is a virtual function that its own object may call while holding the lock.
    pub fn is_hook(&self, function: EntityId, lock: Class<'a>) -> bool {
        self.positions.get(&function).is_some_and(|&position| self.self_calls.contains(&(position, lock)))
    }

    /// The ways do not lead through the functions in `known`.
    pub fn inherited(
        &self,
        index: &Index,
        readings: &Table<EntityId, Reading>,
        holders: &Holders<'a>,
        known: &FxHashSet<EntityId>,
    ) -> Inherited<'a> {
        /// Keeps what the two have in common, and says whether that is news.
        fn narrow<'a>(old: &mut Option<Vec<Class<'a>>>, held: &[Class<'a>]) -> bool {
            let before = old.as_ref().map(Vec::len);
            old.get_or_insert_with(|| held.to_vec()).retain(|class| held.contains(class));
            before != old.as_ref().map(Vec::len)
        }
        const MOST: usize = 8;
        let mut inherited: Inherited = vec![None; readings.len()].into();
        let mut slots: Table<Slot, _> = vec![None; self.through.len()].into();
        let is_start = |id: &EntityId| self.is_entry(*id) && !index.is_main(*id) && !known.contains(id);
        let mut pending: std::collections::VecDeque<_> = readings.ids().filter(is_start).collect();
        pending.iter().for_each(|&id| inherited[id] = Some(Vec::new()));
        let mut held = Vec::new();
        while let Some(id) = pending.pop_front() {
            let takes_locks = !holders.of(id).is_empty();
            for site in &readings[id].calls {
                held.clear();
                held.extend(inherited[id].iter().flatten());
                if takes_locks {
                    held.extend(holders.classes_at(id, site.inst));
                    held.truncate(MOST);
                }
                let callees = match &site.target {
                    Target::Function(callee) => std::slice::from_ref(callee),
                    &Target::Slot(slot) if narrow(&mut slots[slot], &held) => &index.program.indirect.sets[slot],
                    _ => &[],
                };
                pending.extend(callees.iter().filter(|&it| !known.contains(it) && narrow(&mut inherited[*it], &held)));
            }
        }
        inherited
    }
}
