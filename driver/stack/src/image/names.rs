//! Which functions of the sources each function of an image was made from, and where the two disagree.

use super::{Holder, Image};
use crate::link::{Id, Linked};
use crate::model::stem;
use coretrace_ir::{Linkage, Module, TypeId, TypeKind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

pub struct Names {
    /// For each function of the image. Several where functions were merged, or where static ones cannot be told apart.
    pub sources: Vec<Vec<Id>>,
    /// For each entity, the functions that run when it is called through its address.
    pub code: Vec<Vec<usize>>,
}

impl Names {
    pub fn new(image: &Image, linked: &Linked) -> Self {
        let mut by_name: FxHashMap<&str, Vec<Id>> = FxHashMap::default();
        for (index, module) in linked.modules.iter().enumerate() {
            for (symbol, id) in module.symbols.iter().map(|(id, symbol)| (symbol, linked.resolve_in(index, id))) {
                let namesakes = by_name.entry(&symbol.name).or_default();
                namesakes.extend((linked.is_function(id) && !namesakes.contains(&id)).then_some(id));
            }
        }
        let namesakes = |name: &str| by_name.get(stem(name)).into_iter().flatten().copied();
        let fits = |(name, file): &(String, Option<String>), id: Id| match file {
            None if stem(name) == name => linked.entities[id].symbol.linkage != Linkage::Internal,
            _ => linked.module(id).source.rsplit('/').next() == file.as_deref(),
        };
        let symbols = image.functions.iter().flat_map(|function| &function.names);
        let is_whole = |symbol: &&(String, _)| stem(&symbol.0) == symbol.0;
        let placed: FxHashSet<Id> =
            symbols.filter(is_whole).flat_map(|symbol| namesakes(&symbol.0).filter(|&id| fits(symbol, id))).collect();

        let mut names = Self { sources: Vec::new(), code: vec![Vec::new(); linked.entities.len()] };
        for (index, function) in image.functions.iter().enumerate() {
            let mut sources = Vec::new();
            for symbol @ (name, _) in &function.names {
                let mut own: Vec<_> = namesakes(name).filter(|&id| fits(symbol, id)).collect();
                // Link-time optimisation makes symbols local, and forgets their files.
                if own.is_empty() {
                    own.extend(namesakes(name).filter(|id| !placed.contains(id) || !is_whole(&symbol)));
                }
                let is_copy = [".part", ".isra", ".constprop"].iter().any(|suffix| name.contains(suffix));
                own.iter().filter(|_| !is_copy).for_each(|&id| names.code[id].push(index));
                sources.extend(own.into_iter().filter(|&id| linked.body(id).is_some()));
            }
            sources.dedup();
            names.sources.push(sources);
        }
        names.code.iter_mut().for_each(Vec::dedup);
        names
    }

    /// The globals that code without a source refers to. Start-up code names the first of a section, as its start.
    pub fn named_without_source<'i>(&self, image: &'i Image) -> Vec<&'i str> {
        let is_start = |index: usize| {
            let name = image.functions[index].names[0].0.to_lowercase();
            image.entry == Some(index) || name.starts_with('_') && name.contains("start")
        };
        let others = (0..image.functions.len()).filter(|&index| self.sources[index].is_empty() && !is_start(index));
        others.flat_map(|index| &image.functions[index].globals).map(String::as_str).collect()
    }

    /// The functions without a source whose addresses are taken, but for the C library's, which begin with an underscore.
    pub fn vendors_callbacks<'i>(&self, image: &'i Image) -> Vec<&'i str> {
        let unread = image.taken.iter().map(|taken| taken.0).filter(|&function| self.sources[function].is_empty());
        let names: BTreeSet<_> = unread.map(|function| image.functions[function].names[0].0.as_str()).collect();
        names.into_iter().filter(|name| !name.starts_with('_') || name.starts_with("_Z")).collect()
    }

    /// The functions whose addresses the image takes, although the sources do not.
    pub fn unexplained<'i>(&self, image: &'i Image, linked: &Linked) -> Vec<&'i str> {
        let mut is_explained = vec![false; image.functions.len()];
        let taken = linked.ids().filter(|&id| linked.entities[id].address_taken || linked.name(id) == "main");
        let started = image.vectors.iter().flatten().chain(&image.entry).chain(&image.constructors);
        taken.flat_map(|id| &self.code[id]).chain(started).for_each(|&function| is_explained[function] = true);

        // For each global of the sources, whether it can hold an address.
        let mut globals: FxHashMap<&str, bool> = FxHashMap::default();
        for id in linked.ids() {
            if let Some((global, first)) =
                linked.entities[id].symbol.global().and_then(|it| Some((it, it.initializer.as_ref()?)))
            {
                let holds = !first.addresses.is_empty() || has_pointer(linked.module(id), global.ty);
                for name in [linked.name(id), &global.name].into_iter().filter(|name| !name.is_empty()) {
                    *globals.entry(name).or_default() |= holds;
                }
            }
        }
        let is_ours = |function: usize| !self.sources[function].is_empty();
        let is_unexplained = |&&(function, ref holder): &&(usize, Holder)| {
            let by_sources = match holder {
                Holder::Code(holder) if *holder == function => return false,
                // Compilers name lambdas differently.
                Holder::Code(holder) => is_ours(*holder) || image.functions[*holder].names[0].0.starts_with("_ZZ"),
                Holder::Data(name) => match globals.get(stem(name)) {
                    Some(false) => return false,
                    holds => holds.is_some(),
                },
            };
            !is_explained[function] && !image.functions[function].routine.ends_trap && (by_sources || is_ours(function))
        };
        image.taken.iter().filter(is_unexplained).map(|taken| stem(&image.functions[taken.0].names[0].0)).collect()
    }
}

fn has_pointer(module: &Module, ty: TypeId) -> bool {
    match &module.types[ty].kind {
        TypeKind::Pointer => true,
        TypeKind::Array { element, .. } => has_pointer(module, *element),
        TypeKind::Struct { fields, .. } => fields.iter().any(|field| has_pointer(module, field.ty)),
        _ => false,
    }
}
