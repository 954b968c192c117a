//! Keeps each function's analysis in the caller's cache, for as long as nothing that it looked at changes.

use crate::digests::{self, Content, Digest, digest, digest_bytes, quick_digest};
use crate::models::Models;
use crate::parallel::map;
use crate::program::{EntityId, Program};
use crate::report::Report;
use crate::summary::{Summaries, Summary};
use crate::{Cache, Options};
use coretrace_ir::link::{COMMON, Modules};
use coretrace_ir::{Module, Operand, SymbolId, Table};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::sync::{Arc, OnceLock};

pub struct Reuse<'a> {
    cache: &'a dyn Cache,
    program: &'a Program<'a>,
    summaries: &'a Summaries,
    setting: Digest,
    /// By module.
    contents: Vec<Arc<Table<SymbolId, Content>>>,
    /// What an entity is called in any run: its name, and its file or program if it is local to one.
    names: Vec<Digest>,
    by_name: FxHashMap<u128, EntityId>,
    summary_digests: Vec<OnceLock<Digest>>,
    entity_digests: Vec<u128>,
}

/// The encoded summary follows it.
#[derive(Serialize, Deserialize)]
struct Stored<'b, A> {
    /// The names of the entities that were consulted, one after another, and the sum of their states.
    consulted: &'b [u8],
    #[serde(with = "postcard::fixint::le")]
    states: u128,
    /// Findings have places, so they hold only while the function and those entities start on the same lines.
    lines: Option<Digest>,
    /// Those of the entities that the summary names.
    named: &'b [u8],
    /// Each symbol among the summary's operands: its function's place in `named`, its id there, and its name.
    symbols: Vec<(u32, SymbolId, Digest)>,
    /// Of the summary and those names. It spares a later run the decoding of every summary that it reuses.
    summary: Digest,
    analysis: A,
}

/// What the analysis of one function leaves for the report.
#[derive(Default, Serialize, Deserialize)]
pub struct Analysis {
    pub reports: Vec<Report>,
    pub dropped: Vec<crate::Dropped>,
    /// Why it was not finished.
    pub unfinished: Option<String>,
    pub needs_second_pass: bool,
    pub passed: Vec<crate::report::Passed>,
}

/// A function, and whether this is its second analysis.
pub type Pass = (EntityId, bool);

fn contents(cache: &dyn Cache, index: usize, module: &Module) -> Arc<Table<SymbolId, Content>> {
    module.memo.get((), || {
        let key = blake3::derive_key("contents", &cache.digest(index));
        cache.get(&key).and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_else(|| {
            let contents = digests::contents(module);
            cache.put(key, postcard::to_stdvec(&contents).expect("plain data always encodes"));
            contents
        })
    })
}

impl<'a> Reuse<'a> {
    pub fn new(
        cache: &'a dyn Cache,
        linked: Modules,
        program: &'a Program<'a>,
        summaries: &'a Summaries,
        models: &Models,
        options: Options,
    ) -> Self {
        let Options { profile, advice, system, .. } = options;
        let runs_first = program.modules.iter().any(|module| !module.constructors.is_empty());
        let setting = digest(&(
            models.digest().as_bytes(),
            profile as u8,
            advice,
            system,
            options.stack_limit,
            options.formulas,
            program.whole,
            runs_first,
            program.beliefs.allocations.belief(),
        ));
        let mut owners: FxHashMap<u32, Digest> = FxHashMap::default();
        for (module, &owner) in linked.owners.iter().enumerate().filter(|entry| *entry.1 != COMMON) {
            owners.insert(owner, digest(&(owners.get(&owner), cache.digest(module))));
        }
        let modules = Vec::from_iter(program.modules.iter().enumerate());
        let contents = map(&modules, options.parallel, |&(index, module)| contents(cache, index, module));
        let names: Vec<_> = (program.entities.values().iter())
            .map(|entity| {
                let name = contents[entity.module][entity.id].names[usize::from(entity.is_local)];
                owners.get(&linked.owner(entity.module)).map_or(name, |owner| digest(&(name, owner)))
            })
            .collect();
        let by_name = names.iter().copied().map(u128::from_le_bytes).zip(program.entities.ids()).collect();
        let (summary_digests, entity_digests) = (vec![OnceLock::new(); names.len()], Vec::new());
        let reuse =
            Self { cache, program, summaries, setting, contents, names, by_name, summary_digests, entity_digests };
        Self { entity_digests: program.entities.ids().map(|id| reuse.entity_digest(id)).collect(), ..reuse }
    }

    fn content(&self, id: EntityId) -> &Content {
        let entity = &self.program.entities[id];
        &self.contents[entity.module][entity.id]
    }

    fn key(&self, (function, is_second): Pass) -> [u8; 32] {
        let destructor = self.program.destructor_for(function).map(|it| self.name(it)).unwrap_or_default();
        let mut name = self.name(function);
        name[0] ^= u8::from(is_second);
        // These are digests already, each of another kind of thing.
        let code = [self.setting, self.content(function).shape, destructor].map(u128::from_le_bytes);
        let code = code.into_iter().fold(0, u128::wrapping_add).to_le_bytes();
        [name, code].as_flattened().try_into().expect("a digest has 16 bytes")
    }

    fn name(&self, entity: EntityId) -> Digest {
        self.names[entity.0 as usize]
    }

    fn names(&self, entities: &[EntityId]) -> Vec<Digest> {
        entities.iter().map(|&entity| self.name(entity)).collect()
    }

    fn entities(&self, names: &[u8]) -> Option<SmallVec<[EntityId; 16]>> {
        let mut entities = SmallVec::with_capacity(names.len() / size_of::<Digest>());
        for name in names.as_chunks().0 {
            entities.push(self.entity(name)?);
        }
        Some(entities)
    }

    /// All that can be learnt of an entity, but for its summary and the line that it starts on.
    fn entity_digest(&self, id: EntityId) -> u128 {
        let (entity, Content { shape, promises, .. }) = (&self.program.entities[id], self.content(id));
        let targets: Vec<_> = self.program.targets_in(id).map(|targets| self.names(targets)).collect();
        quick_digest(&(
            (self.name(id), self.names(&self.program.globals_in_model(id))),
            if entity.symbol.is_defined() { shape } else { promises },
            targets,
            entity.trusted,
            entity.belief,
            Vec::from_iter(self.program.keeping_in(id)),
            (entity.releases, entity.keeping, entity.acquires, &entity.owning_stores, &entity.disposals),
            self.program.is_unchanging(id),
        ))
    }

    /// All that `function` can learn of `other`, but for the line that it starts on.
    fn state(&self, (function, is_second): Pass, other: EntityId) -> u128 {
        let is_visible = || self.summaries.is_visible(self.program, Some(function).filter(|_| !is_second), other);
        let summary = self.summary_digests[other.0 as usize].get().filter(|_| is_visible());
        // Both are hashes already, and of different things.
        self.entity_digests[other.0 as usize] ^ summary.copied().map_or(0, u128::from_le_bytes)
    }

    fn states(&self, pass: Pass, consulted: &[EntityId]) -> u128 {
        consulted.iter().fold(0, |sum, &other| sum.wrapping_add(self.state(pass, other)))
    }

    fn lines(&self, (function, _): Pass, consulted: &[EntityId]) -> Digest {
        digest(&Vec::from_iter(consulted.iter().chain([&function]).map(|&id| self.content(id).line)))
    }

    /// The name of what a symbol of a function's module stands for.
    fn symbol_name(&self, function: EntityId, symbol: SymbolId) -> Option<Digest> {
        self.program.module_of(function).symbols.get(symbol).map(|_| self.name(self.program.resolve(function, symbol)))
    }

    /// Also leaves the summary of a first pass for the callers.
    pub fn get(&self, pass @ (function, is_second): Pass) -> Option<Analysis> {
        let bytes = self.cache.get(&self.key(pass))?;
        let (stored, rest) = postcard::take_from_bytes::<Stored<Analysis>>(&bytes).ok()?;
        let (consulted, entities) = (self.entities(stored.consulted)?, self.entities(stored.named)?);
        let is_same = |&(at, symbol, name): &(u32, _, _)| self.symbol_name(entities[at as usize], symbol) == Some(name);
        let holds = self.states(pass, &consulted) == stored.states
            && stored.lines.is_none_or(|lines| lines == self.lines(pass, &consulted))
            && stored.symbols.iter().all(is_same);
        holds.then_some(())?;
        let (Stored { summary, analysis, .. }, start) = (stored, bytes.len() - rest.len());
        if !is_second {
            _ = self.summary_digests[function.0 as usize].set(summary);
            self.summaries.insert_with(function, move || {
                let summary = postcard::from_bytes(&bytes[start..]).expect("this build has encoded it");
                Box::new(Summary { entities: entities.into_vec(), ..summary })
            });
        }
        Some(analysis)
    }

    /// `consulted` are the other entities that it depends on.
    pub fn put(
        &self,
        pass @ (function, is_second): Pass,
        (analysis, summary): (&Analysis, &Summary),
        consulted: &[EntityId],
    ) {
        // Callers see only the summary of the first pass.
        let summary = if is_second { &Summary::default() } else { summary };
        let (encoded, named) =
            (postcard::to_stdvec(summary).expect("plain data always encodes"), self.names(&summary.entities));
        let symbols = summary.needs.iter().filter_map(|need| {
            let Operand::Symbol(symbol, _) = need.operand else { return None };
            Some((need.function, symbol, self.symbol_name(summary.entities[need.function as usize], symbol)?))
        });
        let has_places = !analysis.reports.is_empty() || !analysis.dropped.is_empty();
        let consulted_names = self.names(consulted);
        let stored = Stored {
            consulted: consulted_names.as_flattened(),
            states: self.states(pass, consulted),
            lines: has_places.then(|| self.lines(pass, consulted)),
            named: named.as_flattened(),
            symbols: symbols.collect(),
            summary: digest(&(self.name(function), digest_bytes(&encoded), &named)),
            analysis,
        };
        if !is_second {
            _ = self.summary_digests[function.0 as usize].set(stored.summary);
        }
        let header = postcard::to_stdvec(&stored).expect("plain data always encodes");
        self.cache.put(self.key(pass), [header, encoded].concat());
    }
}

/// For results that are kept otherwise than by function and summary.
impl Reuse<'_> {
    /// What an entity is called in any run, and a digest of its definition or its first declaration, with its place.
    pub fn identity(&self, entity: EntityId) -> (Digest, Digest) {
        let Content { shape, line, .. } = *self.content(entity);
        (self.name(entity), (u128::from_le_bytes(shape) ^ u128::from(line)).to_le_bytes())
    }

    pub fn entity(&self, name: &Digest) -> Option<EntityId> {
        self.by_name.get(&u128::from_le_bytes(*name)).copied()
    }

    /// The cache, and the key in it of what `subject` describes.
    pub fn slot(&self, subject: &impl Serialize) -> (&dyn Cache, [u8; 32]) {
        (self.cache, *blake3::hash(&[self.setting, digest(subject)].concat()).as_bytes())
    }
}
