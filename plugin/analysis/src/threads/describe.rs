//! Names and places for what a walk has logged.

use super::hazard::{Link, Party, Role, Runner, Spot, note};
use super::index::Index;
use super::log::{Access, Act, Log, Names, Nesting, Step};
use super::state::Mode;
use super::value::{Kind, Mask, Site, ThreadId, Value};
use crate::program::{EntityId, Program};
use coretrace_finding::Place;
use coretrace_ir::{Location, Module, TypeId, TypeKind};

/// A finished walk.
#[derive(Clone, Copy)]
pub struct Walked<'w, 'a> {
    pub index: &'w Index<'a>,
    pub root: EntityId,
    pub names: &'w Names<'a>,
    pub log: &'w Log,
}

/// `.field[2].inner`, as far as the user's own names go.
pub fn field_path(module: &Module, mut ty: TypeId, mut offset: u64) -> String {
    let mut text = String::new();
    loop {
        match &module.types[ty].kind {
            &TypeKind::Array { element, .. } if module.types[element].size > 0 => {
                let size = module.types[element].size;
                text += &format!("[{}]", offset / size);
                (ty, offset) = (element, offset % size);
            }
            TypeKind::Struct { name, fields } if !name.starts_with("union.") && !name.contains(".std::") => {
                let Some(field) = fields.iter().rfind(|field| field.offset <= offset) else { return text };
                if field.name.starts_with("__") {
                    return text;
                }
                text.extend((!field.name.is_empty()).then(|| format!(".{}", field.name)));
                (ty, offset) = (field.ty, offset - field.offset);
            }
            _ => return text,
        }
    }
}

/// `steps` are a place, then the calls that lead to it.
pub fn spot_of(program: &Program, steps: &[(EntityId, Location)]) -> Spot {
    let place = |(function, location)| program.place(function, location);
    let call = |pair: &[(EntityId, Location)]| {
        note(&place(pair[1]), format!("`{}` runs from here", function_name(program, pair[0].0)))
    };
    Spot { place: place(steps[0]), calls: steps.windows(2).rev().map(call).collect() }
}

pub fn function_name(program: &Program, function: EntityId) -> String {
    let name = program.display_name(function);
    match name.split_once("::$_").or(name.split_once("::{lambda")) {
        Some((outer, _)) => format!("{}::lambda", outer.split('(').next().unwrap_or(outer)),
        None => name.replace("(anonymous namespace)::", ""),
    }
}

impl Walked<'_, '_> {
    fn user_steps(&self, site: Site) -> impl Iterator<Item = Step> {
        self.names.chain(site).filter(|step| !self.index.program.is_system(step.function))
    }

    /// The innermost of the user's functions at a site.
    pub fn function_at(&self, site: Site) -> EntityId {
        self.user_steps(site).next().map_or(self.root, |step| step.function)
    }

    pub fn place(&self, site: Site) -> Place {
        let step = self.user_steps(site).next().unwrap_or(self.names.sites[site]);
        self.index.program.place(step.function, step.location)
    }

    pub fn spot(&self, site: Site) -> Spot {
        let own = self.user_steps(site).next().is_none().then(|| self.names.sites[site]);
        let steps = self.user_steps(site).chain(own).map(|step| (step.function, step.location));
        spot_of(self.index.program, &Vec::from_iter(steps))
    }

    /// Leaves out the wrappers around a lock operation: those of the user's functions that `is_wrapper` accepts.
    pub fn outside(&self, mut site: Site, is_wrapper: impl Fn(EntityId) -> bool) -> Site {
        while let Step { caller: Some(caller), function, .. } = self.names.sites[site]
            && (self.index.program.is_system(function) || is_wrapper(function))
        {
            site = caller;
        }
        site
    }

    pub fn function(&self, function: EntityId) -> String {
        function_name(self.index.program, function)
    }

    pub fn runner(&self, thread: ThreadId) -> Runner {
        let thread = &self.log.threads[thread];
        let function = thread.function.map(|function| self.function(function)).unwrap_or_default();
        let start = thread.origin.filter(|_| thread.role != Role::Interrupt).map(|origin| self.place(origin.1));
        Runner { function, start, role: thread.role }
    }

    pub fn party(&self, access: &Access) -> Party {
        let locks = access.at.held.iter().filter(|held| held.mode != Mode::Once).map(|held| self.lock_name(held.lock));
        let mut locks: Vec<_> = locks.collect();
        locks.dedup();
        let (at, runner) = (self.spot(access.at.site), self.runner(access.at.thread));
        Party { at, runner, writes: access.act == Act::Write, locks }
    }

    pub fn link(&self, nesting: &Nesting, is_wrapper: impl Fn(EntityId) -> bool + Copy) -> Link {
        Link {
            holds: self.lock_name(nesting.outer.lock),
            since: self.place(self.outside(nesting.outer.site, is_wrapper)),
            wants: self.lock_name(nesting.wanted.lock),
            at: self.spot(self.outside(nesting.wanted.site, is_wrapper)),
            runner: self.runner(nesting.at.thread),
        }
    }

    /// The variable that an object is, with its type.
    pub fn variable(&self, object: Value) -> Option<(String, &Module, TypeId)> {
        let program = self.index.program;
        match self.names.atoms.kind(object) {
            Kind::Entity(id) | Kind::ThreadLocal(id, _) => {
                Some((program.display_name(id), program.module_of(id), program.entities[id].symbol.global()?.ty))
            }
            Kind::Local(_, function, slot) => {
                let slot = &program.entities[function].symbol.body()?.slots[slot];
                Some((slot.name.clone(), program.module_of(function), slot.ty)).filter(|_| !slot.name.is_empty())
            }
            _ => None,
        }
    }

    /// A lock that is an object of its own goes by the pointer to it.
    pub fn lock_name(&self, lock: Value) -> String {
        match self.names.atoms.kind(lock) {
            Kind::Mask(Mask::Interrupts) => "the interrupt mask".to_owned(),
            Kind::Mask(Mask::Critical) => "the critical section".to_owned(),
            Kind::Mask(Mask::Scheduler) => "the scheduler's lock".to_owned(),
            _ if lock.offset != 0 || !self.names.is_mere_lock(lock) => self.name(lock),
            _ if let Some(holder) = self.names.holder(lock) => self.name(holder),
            Kind::Named(function, _) => format!("{}(…)", self.function(function)),
            _ => self.name(lock),
        }
    }

    /// What the user calls the memory at a place.
    pub fn name(&self, place: Value) -> String {
        let kind = self.names.atoms.kind(place);
        if let Some((name, module, ty)) = self.variable(place) {
            return name + &field_path(module, ty, place.offset.max(0) as u64);
        }
        let shapes = self.names.shapes.get(&place.atom).into_iter().flatten();
        let around = shapes.filter(|shape| shape.holds(place.offset)).max_by_key(|shape| shape.size());
        let fields = around.map(|shape| field_path(shape.module, shape.ty, (place.offset - shape.start) as u64));
        let pointer = match kind {
            Kind::Parameter(index) => {
                let function = self.index.program.entities[self.root].symbol.body();
                function.map(|function| function.parameters[index as usize].name.clone())
            }
            _ if let Some(holder) = self.names.holder(place) => Some(self.name(holder)),
            Kind::Named(function, _) => Some(format!("{}(…)", self.function(function))),
            Kind::Indexed(array, _) => {
                let array = self.name(array);
                return format!("{}[…]{}", array.split("[0]").next().unwrap_or(&array), fields.unwrap_or_default());
            }
            _ => None,
        };
        match (pointer.filter(|name| !name.is_empty()), fields.as_deref().and_then(|it| it.strip_prefix('.'))) {
            (Some(pointer), Some(fields)) => format!("{pointer}->{fields}"),
            (Some(pointer), None) => format!("*{pointer}"),
            (None, Some(fields)) => format!("{}::{fields}", around.map_or("", |shape| shape.name())),
            (None, None) if matches!(kind, Kind::Local(..)) => "(a temporary)".to_owned(),
            (None, None) => "(a heap block)".to_owned(),
        }
    }
}
