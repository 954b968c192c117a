//! The targets of virtual calls.
//!
//! The facts do not say which class a call is made on, only which slot it uses. But overriders share a name, so any one
//! class that is seen to reach the call tells the method, and every method of that name in that slot is a target.

use super::graph::Graph;
use super::scan::{Marks, is_virtual_table};
use crate::constants::initializer;
use crate::link::{Id, Linked};
use coretrace_finding::words::bare_name;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;

struct Slot {
    table: Id,
    function: Id,
    method: OnceCell<String>,
}

pub struct Tables<'l, 'a> {
    linked: &'l Linked<'a>,
    tables: Vec<Id>,
    /// By the distance from where an object points.
    slots: FxHashMap<i64, Vec<Slot>>,
    /// A library that is out of sight has classes that the program uses.
    pub has_foreign_class: bool,
}

impl<'l, 'a> Tables<'l, 'a> {
    /// Also puts each table's address in the objects that are of its class.
    pub fn new(linked: &'l Linked<'a>, graph: &mut Graph, marks: &Marks) -> Self {
        let mut points: FxHashMap<Id, Vec<i64>> = FxHashMap::default();
        marks.address_points.iter().for_each(|&(table, point)| points.entry(table).or_default().push(point));
        let tables: Vec<_> = linked.ids().filter(|&id| is_virtual_table(linked.name(id))).collect();
        let mut slots: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for &table in &tables {
            let word = u64::from(linked.module(table).target.pointer_bytes);
            let (mut start, mut previous) = (0, None);
            // Each run of functions follows the offsets and the type information of one base class.
            for address in initializer(linked, table).iter().flat_map(|first| &first.addresses) {
                let function = linked.resolve(table, address.symbol);
                if !linked.is_function(function) {
                    continue;
                }
                if previous.is_none_or(|previous| address.at > previous + 2 * word) {
                    start = address.at;
                }
                previous = Some(address.at);
                // Unused slots are null, so where the program itself points into the table counts as well.
                let stated = points.get(&table).into_iter().flatten().map(|&point| point as u64);
                let stated = stated.filter(|&point| point > 0 && point <= address.at).max();
                for point in [Some(start), stated.filter(|&point| point != start)].into_iter().flatten() {
                    let slot = Slot { table, function, method: OnceCell::new() };
                    slots.entry((address.at - point) as i64).or_default().push(slot);
                }
                if linked.body(function).is_some_and(|body| !body.parameters.is_empty()) {
                    let this = linked.body(function).map_or(0, |body| {
                        body.parameters.iter().position(|it| it.passing == coretrace_ir::Passing::This).unwrap_or(0)
                    });
                    graph.join(Graph::address_of(table), graph.parameter(function, this));
                }
            }
        }
        let mut installed: FxHashMap<Id, Vec<Id>> = FxHashMap::default();
        marks.installers.iter().for_each(|&(function, table)| installed.entry(function).or_default().push(table));
        // A constructor of a complete object may leave all to the one of its base part.
        for &(constructor, object) in &marks.constructions {
            let helpers = linked.calls()[constructor]
                .iter()
                .map(|call| call.1)
                .filter(|_| linked.name(constructor).contains("C1E"));
            for table in helpers.chain([constructor]).filter_map(|function| installed.get(&function)).flatten() {
                graph.join(Graph::address_of(*table), object);
            }
        }
        let is_foreign = |id| {
            let name = linked.name(id);
            let is_class = is_virtual_table(name) || name.starts_with("_ZTIS") || name.starts_with("_ZTIN");
            is_class && !name.contains("__cxxabiv1") && !linked.entities[id].symbol.is_defined()
        };
        let makes_objects =
            |id| linked.name(id).starts_with("_Z") && linked.is_function(id) && linked.body(id).is_none();
        let is_runtime = |id| ["_Zn", "_Zd"].iter().any(|start| linked.name(id).starts_with(start));
        let has_foreign_class = linked
            .ids()
            .any(|id| is_foreign(id) || makes_objects(id) && !is_runtime(id) || linked.name(id).starts_with("dl"));
        Self { linked, tables, slots, has_foreign_class }
    }

    pub fn all(&self) -> impl Iterator<Item = Id> {
        self.tables.iter().copied()
    }

    /// The name without its class. All destructors are one method.
    fn method<'s>(&self, slot: &'s Slot) -> &'s str {
        slot.method.get_or_init(|| {
            let name = bare_name(self.linked.name(slot.function));
            // The name of a thunk is in braces, with its parameters.
            let name = if name.starts_with('{') { "" } else { name.rsplit("::").next().unwrap_or_default() };
            if name.starts_with('~') { "~" } else { name }.to_owned()
        })
    }

    /// `classes` are some tables that the object may have, or none if they are not known.
    pub fn targets(&self, offset: i64, classes: &[Id], suits: impl Fn(Id) -> bool + Copy) -> Vec<Id> {
        let is_real = |slot: &&Slot| !self.linked.name(slot.function).starts_with("__cxa_") && suits(slot.function);
        let slots = self.slots.get(&offset).into_iter().flatten().filter(is_real);
        let seen = slots.clone().filter(|slot| classes.contains(&slot.table));
        let methods: Vec<_> = seen.map(|slot| self.method(slot)).collect();
        let is_any = methods.is_empty() || methods.contains(&"");
        let is_named = |slot: &&Slot| is_any || self.method(slot).is_empty() || methods.contains(&self.method(slot));
        slots.filter(is_named).map(|slot| slot.function).collect()
    }
}
