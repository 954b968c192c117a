//! The fields and globals that each function uses, and the calls that it makes.

use super::holders::Holders;
use super::notes::{Act, Behaviour, NotedCall, NotedUse, Notes};
use crate::parallel;
use crate::program::EntityId;
use crate::threads::class::Class;
use crate::threads::index::{Index, is_label};
use crate::threads::log::Shape;
use crate::threads::tables::Slot;
use coretrace_ir::{InstId, Op, Operand, Table, TypeId};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};
use twox_hash::XxHash64;

/// How many functions one task reads.
const BATCH: usize = 256;

/// Where a pointer comes from, through any number of fields and loads.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Origin {
    Parameter(u8),
    Global,
    /// A local, or a call's result. No other thread can be shown to have it.
    Own,
}

pub type Arguments = SmallVec<[Origin; 8]>;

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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Target {
    Function(EntityId),
    Slot(Slot),
    /// A virtual function of the caller's own object, by its place in the table.
    Virtual(i64),
}

pub struct CallSite {
    pub inst: InstId,
    pub target: Target,
    pub arguments: Arguments,
}

#[derive(Default)]
pub struct Reading<'a> {
    pub uses: Vec<Use<'a>>,
    pub calls: Vec<CallSite>,
    /// Functions that it hands to one that starts threads.
    pub started: Vec<EntityId>,
    /// It sets up or tears down these.
    pub managed: Arguments,
}

/// What has a lock beside it.
pub struct Owners<'a> {
    pub types: BTreeSet<(&'a str, i64)>,
    /// Those of the types, which rule most others out at once.
    pub sizes: FxHashSet<i64>,
    pub globals: bool,
}

/// A function's notes, with a hash of their behaviour.
type Hashed = (Arc<Notes>, u64);

/// The last that were made of a function, and a hash of their inputs.
#[derive(Default)]
struct Last(Mutex<Option<(u64, Hashed)>>);

pub struct Reader<'r, 'a> {
    pub index: &'r Index<'a>,
    pub holders: &'r Holders<'a>,
    pub owners: &'r Owners<'a>,
    owners_hash: u64,
    are_unchanging: Table<EntityId, bool>,
    /// Of the functions that have models, and of those on lower levels.
    callees: Table<EntityId, Option<Hashed>>,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = XxHash64::default();
    value.hash(&mut hasher);
    hasher.finish()
}

fn hashed(notes: Notes) -> Hashed {
    let hash = hash(&notes.behaviour);
    (Arc::new(notes), hash)
}

/// Callees come first. A function's code is read again only if it has changed, or something that it depends on has.
pub fn read<'a>(
    index: &Index<'a>,
    holders: &Holders<'a>,
    owners: &Owners<'a>,
    in_parallel: bool,
) -> Table<EntityId, Reading<'a>> {
    let model = |id| index.models[id].as_deref().filter(|model| !is_label(model)).or(index.program.model(id));
    let modelled = |id| Some(hashed(Notes { behaviour: Behaviour::of(model(id)?), ..Notes::default() }));
    let (owners_hash, callees) = (hash((&owners.types, owners.globals)), index.reach.ids().map(modelled).collect());
    let are_unchanging = index.reach.ids().map(|id| index.program.is_unchanging(id)).collect();
    let mut reader = Reader { index, holders, owners, owners_hash, are_unchanging, callees };
    let lasts = index.program.read_bodies(|_, _| Last::default());
    let mut readings: Table<EntityId, _> = index.reach.ids().map(|_| Reading::default()).collect();
    for level in index.levels() {
        let read = |&id: &EntityId| {
            let notes = reader.notes(id, lasts.get(id.0 as usize).expect("a level has functions with bodies"));
            (reader.reading(id, &notes.0), notes)
        };
        let read = |batch: &&[EntityId]| Vec::from_iter(batch.iter().map(read));
        let batches = parallel::map(&Vec::from_iter(level.chunks(BATCH)), in_parallel, read);
        for (&id, (reading, notes)) in level.iter().zip(batches.into_iter().flatten()) {
            readings[id] = reading;
            reader.callees[id].get_or_insert(notes);
        }
    }
    readings
}

impl<'a> Reader<'_, 'a> {
    fn notes(&self, id: EntityId, Last(last): &Last) -> Hashed {
        let (inputs, mut last) = (self.inputs(id), last.lock().unwrap_or_else(|poisoned| poisoned.into_inner()));
        last.take_if(|(earlier, _)| *earlier != inputs);
        let function = self.index.program.entities[id].symbol.body().expect("a level has functions with bodies");
        last.get_or_insert_with(|| (inputs, hashed(Notes::new(self, id, function)))).1.clone()
    }

    /// A hash of all that a function's notes depend on, but for its module.
    fn inputs(&self, id: EntityId) -> u64 {
        let (program, mut hasher) = (self.index.program, XxHash64::default());
        let outline = program.outline(id).expect("a level has functions with bodies");
        let locked = self.holders.0.get(&id).map(|holder| holder.locked());
        (self.owners_hash, self.index.reach[id] == 0, locked).hash(&mut hasher);
        for &(_, callee) in &outline.calls {
            hasher.write_u64(self.callee(id, callee).map_or(0, |callee| callee.1));
        }
        for &symbol in outline.named.iter().filter(|_| self.owners.globals) {
            self.are_unchanging[program.resolve(id, symbol)].hash(&mut hasher);
        }
        hasher.finish()
    }

    fn callee(&self, caller: EntityId, callee: Operand) -> Option<&Hashed> {
        let Target::Function(callee) = self.target(caller, callee)? else { return None };
        self.callees[callee].as_ref()
    }

    pub fn behaviour(&self, caller: EntityId, callee: Operand) -> Option<&Behaviour> {
        self.callee(caller, callee).map(|(notes, _)| &notes.behaviour)
    }

    fn target(&self, caller: EntityId, callee: Operand) -> Option<Target> {
        let Index { program, tables, .. } = self.index;
        if let Operand::Symbol(symbol, _) = callee {
            return Some(Target::Function(program.resolve(caller, symbol)));
        }
        let slot = tables.slot(caller, callee)?;
        Some(tables.callee(caller, callee).map_or(Target::Slot(slot), Target::Function))
    }

    fn reading(&self, function: EntityId, notes: &Notes) -> Reading<'a> {
        let program = self.index.program;
        let used = |&NotedUse { global, touch, inst, origin, view }: &NotedUse| {
            let class = match global {
                Some(symbol) => Class::Global(program.resolve(function, symbol), touch.offset),
                None => {
                    Class::field(&Shape { start: 0, module: program.module_of(function), ty: view.1 }, touch.offset)
                }
            };
            let (writes, raises, is_indexed) = (touch.act != Act::Read, touch.act == Act::Raise, touch.is_indexed);
            Use { datum: (class, touch.inner), function, inst, writes, raises, is_indexed, origin, view }
        };
        let (mut calls, mut started) = (Vec::with_capacity(notes.calls.len()), Vec::new());
        for &NotedCall { inst, callee, ref arguments, position } in &notes.calls {
            let Some(target) = self.target(function, callee).or(position.map(Target::Virtual)) else { continue };
            calls.push(CallSite { inst, target, arguments: Arguments::from_slice(arguments) });
            if matches!(target, Target::Function(callee) if self.index.starts_within(callee, 2))
                && let Some(Op::Call(call)) = program.entities[function].symbol.body().map(|it| &it.insts[inst].op)
            {
                for &(argument, _) in &call.arguments {
                    if let Operand::Symbol(symbol, 0) = argument {
                        started.push(program.resolve(function, symbol));
                    }
                }
            }
        }
        Reading { uses: notes.uses.iter().map(used).collect(), calls, started, managed: notes.managed.clone() }
    }
}
