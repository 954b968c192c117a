//! The targets of calls through pointers, as tightly as is safe.
//!
//! An entry of a constant table is read off. Any other pointer is followed from where the function's address is taken,
//! through variables, arguments and struct fields. Where it passes through memory that has no name, it counts for each
//! call that reads such memory and has its type. A pointer from code that is out of sight leaves the call open.

mod cells;
mod contract;
mod fragment;
mod graph;
mod scan;
mod search;
mod tables;
mod targets;
mod virtuals;

use crate::link::{Id, Linked};
use coretrace_ir::InstId;
use graph::{FOREIGN, Graph, HANDED, MEMBER, NUMBER, Node, PART, READABLE, RETURNED, WRITTEN};
use rustc_hash::{FxHashMap, FxHashSet};
use scan::Marks;
use search::{Reached, Role, Search, VAGUE};
use std::rc::Rc;
use targets::Signature;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Plain,
    /// Through this offset in a virtual table.
    Virtual(i64),
    /// No call, but the entry that is given to a creator of threads.
    Start,
}

#[derive(Clone, Copy)]
struct Pending {
    caller: Id,
    inst: InstId,
    form: Form,
    node: Node,
}

#[derive(Default)]
pub struct Site {
    pub targets: Rc<[Id]>,
    /// It may also go to code that is out of sight.
    pub is_open: bool,
    /// It is open only because some pointer from such code lies in memory that has no name.
    pub is_open_by_alias: bool,
    pub is_virtual: bool,
    /// No function is seen to reach it, so the targets are all whose type suits it.
    pub is_guessed: bool,
}

#[derive(Default)]
pub struct Pointers {
    /// By their callers.
    pub calls: FxHashMap<Id, Vec<(InstId, Site)>>,
    pub starts: FxHashMap<(Id, InstId), Vec<Id>>,
    /// The functions that are given to each function that has no body.
    pub handed: FxHashMap<Id, Vec<Id>>,
    /// The functions whose addresses reach no call, a function without a body, a number or memory that has no name.
    /// Sorted.
    pub escaped: Vec<Id>,
    /// Those of them that no call is seen to read by the name of a variable or a field. Sorted.
    pub uncalled: Vec<Id>,
    /// The calls that are open only because no function is seen to reach them.
    pub unset: FxHashSet<(Id, InstId)>,
}

/// The arguments of [`resolve`].
struct Setting<'s> {
    creators: &'s [Option<usize>],
    is_closed: bool,
    vectors: &'s [Id],
}

/// A node that this many others lead to is shared.
const CROWD: u32 = 8;

fn sorted(mut functions: Vec<Id>) -> Rc<[Id]> {
    functions.sort();
    functions.dedup();
    functions.into()
}

/// The ways that no one module's code shows.
fn add_unnamed_ways(linked: &Linked, graph: &mut Graph, is_closed: bool) {
    // A table that no code reads by name is found through its section, by a bare pointer.
    let (is_read, globals) = (graph.are_read(), linked.ids().filter(|&id| !linked.is_function(id)));
    globals.map(Graph::contents_of).filter(|&it| !is_read[it as usize]).for_each(|it| graph.join(it, READABLE));
    linked.constructors().for_each(|id| graph.join(Graph::address_of(id), WRITTEN));
    // A function that could not be lowered may store any pointer anywhere.
    let is_whole = is_closed && linked.modules.iter().all(|module| module.skipped.is_empty());
    graph.join((!is_whole).then_some(FOREIGN), WRITTEN);
}

/// `creators` has, for each function that starts a thread, which argument is the entry.
/// `is_closed` says that no other code of the user's calls into the program or writes its memory.
/// `vectors` is a table that only the processor reads.
pub fn resolve(linked: &Linked, creators: &[Option<usize>], is_closed: bool, vectors: Option<Id>) -> Pointers {
    let taken: Vec<_> =
        linked.ids().filter(|&id| linked.is_function(id) && linked.entities[id].address_taken).collect();
    let vectors: Vec<_> = vectors.into_iter().chain(crate::vectors::of_zephyr(linked)).collect();
    let fragments = fragment::all(linked, &Setting { creators, is_closed, vectors: &vectors });
    let (mut graph, mut marks) = (Graph::new(linked, linked.ids()), Marks::default());
    fragments.iter().for_each(|(fragment, neighbours)| fragment.add_to(&mut graph, &mut marks, neighbours));
    add_unnamed_ways(linked, &mut graph, is_closed);
    let tables = virtuals::Tables::new(linked, &mut graph, &marks);
    let pending = marks.pending;
    let crowded: Vec<_> = [HANDED, RETURNED].into_iter().chain(graph.arguments.iter().copied()).collect();
    let (successors, vague) = graph.finish(is_closed);
    let role = |entries| if entries >= CROWD { Role::Shared } else { Role::None };
    let mut roles: Vec<_> = successors.entries().into_iter().map(role).collect();
    crowded.iter().for_each(|&node| roles[node as usize] = Role::Shared);
    vague.iter().for_each(|&(node, role)| roles[node as usize] = role);
    (0..).zip(&pending).for_each(|(index, site)| roles[site.node as usize] = Role::Site(index));
    linked.ids().for_each(|id| roles[Graph::passed_to(id) as usize] = Role::Library(id as u32));
    let mut search = Search::new(successors, roles);

    let signatures: Vec<_> = pending.iter().map(|site| Signature::of(linked, site)).collect();
    let suits = |site: usize, function: Id| signatures[site].suits(linked, function);
    let mut found = Pointers::default();
    let targets = targets::find(linked, &mut search, &taken, (&pending, &signatures), &mut found);

    let count = pending.len();
    let [is_number, is_member, is_plainly_foreign] = search.marks([NUMBER, MEMBER, FOREIGN], &VAGUE, count);
    let [is_foreign, vague @ ..] = search.marks([FOREIGN, WRITTEN, PART, NUMBER], &[], count);
    let mut classes = vec![Vec::new(); count];
    let near = search.near(&Vec::from_iter(tables.all().map(Graph::address_of)));
    for (table, Reached { mut sites, shared, .. }) in tables.all().zip(near) {
        shared.into_iter().for_each(|node| sites.extend(&search.beyond(node).sites));
        sites.into_iter().for_each(|site| classes[site].push(table));
    }
    for (index, site) in pending.iter().enumerate().filter(|(_, site)| site.form == Form::Plain) {
        if targets[index].is_empty() && !(is_foreign[index] || is_number[index] || is_member[index]) {
            found.unset.insert((site.caller, site.inst));
        }
    }
    let mut only_started = vec![false; linked.entities.len()];
    for (site, targets) in pending.iter().zip(&targets).filter(|(site, _)| site.form == Form::Start) {
        found.starts.insert((site.caller, site.inst), targets.to_vec());
        targets.iter().for_each(|&target| only_started[target] = true);
    }
    for table in vectors {
        for address in crate::constants::initializer(linked, table).iter().flat_map(|first| &first.addresses) {
            only_started[linked.resolve(table, address.symbol)] = true;
        }
    }
    let mut widened = FxHashMap::default();
    for (index, (site, mut targets)) in pending.iter().zip(targets).enumerate() {
        let (mut is_open, mut is_guessed) = (is_foreign[index] || is_number[index], false);
        match site.form {
            Form::Start => continue,
            Form::Virtual(offset) => {
                let known = if vague.iter().any(|marks| marks[index]) { &[][..] } else { &classes[index] };
                targets = sorted(tables.targets(offset, known, |function| suits(index, function)));
                is_open = !is_closed || targets.is_empty() || is_foreign[index] && tables.has_foreign_class;
            }
            // No function is seen to reach it, so the pointer is never set, or is set in a way that is not followed.
            Form::Plain if is_member[index] || is_number[index] || targets.is_empty() && !is_open => {
                is_open |= !is_member[index] && targets.is_empty();
                is_guessed = true;
                let widen = |(targets, _): &(Rc<[Id]>, _)| {
                    let others = taken.iter().filter(|&&function| !only_started[function] && suits(index, function));
                    sorted(targets.iter().chain(others).copied().collect())
                };
                targets = widened.entry((targets, &signatures[index])).or_insert_with_key(widen).clone();
            }
            Form::Plain => {}
        }
        let is_virtual = site.form != Form::Plain;
        let is_open_by_alias = is_foreign[index] && !(is_virtual || is_guessed || is_plainly_foreign[index]);
        let resolved = Site { targets, is_open, is_open_by_alias, is_virtual, is_guessed };
        found.calls.entry(site.caller).or_default().push((site.inst, resolved));
    }
    found
}
