//! Which functions of the source went into a routine of generated code.

use crate::code::{Code, Line, Routine, Target};
use crate::graph::Context;
use crate::link::Id;
use crate::model::stem;
use coretrace_ir::Location;
use rustc_hash::{FxHashMap, FxHashSet};

/// A function with more instructions than this is not inlined without leaving one of its lines.
const TRACELESS: usize = 400;

pub struct Origins<'c, 'l, 'a> {
    context: &'c Context<'l, 'a>,
    /// For each module, its functions by name and by where they are defined.
    by_name: Vec<FxHashMap<&'a str, Id>>,
    by_line: Vec<FxHashMap<Line, Vec<Id>>>,
    twins: FxHashMap<Id, Vec<Id>>,
}

impl<'c, 'l, 'a> Origins<'c, 'l, 'a> {
    pub fn new(context: &'c Context<'l, 'a>, code: &[Vec<&Code>]) -> Self {
        let linked = context.linked;
        let (mut by_name, mut by_line) = (Vec::new(), Vec::new());
        for (index, module) in linked.modules.iter().enumerate() {
            let functions =
                module.symbols.iter().map(|(id, symbol)| (symbol.name.as_str(), linked.resolve_in(index, id)));
            by_name.push(functions.filter(|&(_, id)| linked.is_function(id)).collect());
            let mut lines: FxHashMap<_, Vec<_>> = FxHashMap::default();
            for (id, Location { file, line, .. }) in module.functions().map(|(id, body)| (id, body.location)) {
                lines.entry(Line::new(&module.files[file].path, line)).or_default().push(linked.resolve_in(index, id));
            }
            by_line.push(lines);
        }
        let mut origins = Self { context, by_name, by_line, twins: FxHashMap::default() };
        for (module, code) in code.iter().enumerate().flat_map(|(module, all)| all.iter().map(move |it| (module, it))) {
            for (kept, merged) in &code.twins {
                if let (Some(kept), Some(merged)) = (origins.named(module, kept), origins.named(module, merged)) {
                    origins.twins.entry(kept).or_default().push(merged);
                    origins.twins.entry(merged).or_default().push(kept);
                }
            }
        }
        origins
    }

    pub fn named(&self, module: usize, symbol: &str) -> Option<Id> {
        self.by_name[module].get(stem(symbol)).copied()
    }

    /// Compilers differ in how they name some functions of C++, but not in where they are.
    pub fn sources(&self, module: usize, routine: &Routine) -> Vec<Id> {
        let placed = || {
            let (file, line) = routine.defined_at.as_ref().filter(|at| at.1 > 0)?;
            self.by_line[module].get(&Line::new(file, *line)).cloned()
        };
        let named = self.named(module, &routine.name).filter(|&id| self.context.linked.body(id).is_some());
        named.map(|id| vec![id]).or_else(placed).unwrap_or_default()
    }

    /// The sources and all that may have been inlined in them. `is_emitted` says that a function has code of its own.
    pub fn inlined(
        &self,
        module: usize,
        routine: &Routine,
        sources: &[Id],
        is_emitted: impl Fn(Id) -> bool,
    ) -> Vec<Id> {
        let (linked, pointers) = (self.context.linked, self.context.pointers);
        let called = routine.calls.iter().filter(|call| !call.is_tail).filter_map(|call| match &call.target {
            Target::Named(name) => self.named(module, name).filter(|_| !name.contains(".part")),
            _ => None,
        });
        let called: FxHashSet<_> = called.collect();
        let shows = |id: Id| {
            let files = &linked.module(id).files;
            let holds = |at: Location| routine.lines.binary_search(&Line::new(&files[at.file].path, at.line)).is_ok();
            linked.body(id).is_some_and(|body| body.insts.values().iter().any(|inst| holds(inst.location)))
        };
        let is_here = |id: Id| self.by_name[module].get(linked.name(id)) == Some(&id) && linked.body(id).is_some();
        let (mut found, mut seen) = (sources.to_vec(), FxHashSet::from_iter(sources.iter().map(|&id| (id, true))));
        let mut done = 0;
        while let Some(&id) = found.get(done) {
            done += 1;
            let direct = linked.calls()[id].iter().map(|call| (call.1, true));
            let sites = pointers.calls.get(&id).into_iter().flatten();
            let indirect = sites.flat_map(|(_, site)| site.targets.iter()).map(|&target| (target, false));
            for (callee, is_direct) in direct.chain(indirect).filter(|call| is_here(call.0) && seen.insert(*call)) {
                // A call that is gone was dead, or inlined and then merged with other code.
                let is_small = linked.body(callee).is_some_and(|body| body.insts.len() <= TRACELESS);
                let is_gone = is_direct && !called.contains(&callee) && (is_small || !is_emitted(callee));
                found.extend(((is_gone || shows(callee)) && !found.contains(&callee)).then_some(callee));
            }
            for &twin in self.twins.get(&id).into_iter().flatten() {
                found.extend((!found.contains(&twin)).then_some(twin));
            }
        }
        found
    }
}
