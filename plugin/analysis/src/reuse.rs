//! Keeps each function's analysis in the caller's cache, for as long as nothing that it looked at changes.

use crate::models::Models;
use crate::parallel::map;
use crate::program::{EntityId, Program};
use crate::report::Report;
use crate::summary::{Summaries, Summary};
use crate::{Cache, Options};
use coretrace_ir::link::{COMMON, Modules};
use coretrace_ir::{Module, SymbolKind};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::sync::OnceLock;

type Digest = [u8; 16];

pub struct Reuse<'a> {
    cache: &'a dyn Cache,
    program: &'a Program<'a>,
    summaries: &'a Summaries,
    setting: Digest,
    /// Of each entity's body, and of all in its module but the other bodies.
    contents: Vec<Digest>,
    /// What an entity is called in any run: its name, and its file or program if it is local to one.
    names: Vec<Digest>,
    by_name: FxHashMap<Digest, EntityId>,
    summary_digests: Vec<OnceLock<Digest>>,
    entity_digests: Vec<OnceLock<Digest>>,
}

#[derive(Serialize, Deserialize)]
struct Stored<A> {
    /// The name and the state of each entity that was consulted.
    consulted: Vec<(Digest, Digest)>,
    /// Those of the entities that the summary names.
    named: Vec<Digest>,
    /// Of the summary and those names. It spares a later run the encoding of every summary that it reuses.
    summary: Digest,
    analysis: A,
}

/// What the analysis of one function leaves for its callers and for the report.
#[derive(Default, Serialize, Deserialize)]
pub struct Analysis {
    pub summary: Summary,
    pub reports: Vec<Report>,
    pub dropped: Vec<crate::Dropped>,
    /// Why it was not finished.
    pub unfinished: Option<String>,
    pub needs_second_pass: bool,
    pub passed: Vec<crate::report::Passed>,
}

/// A function, and whether this is its second analysis.
pub type Pass = (EntityId, bool);

fn digest(item: &impl Serialize) -> Digest {
    let bytes = postcard::to_stdvec(item).expect("plain data always encodes");
    *blake3::hash(&bytes).as_bytes().first_chunk().expect("a hash has 32 bytes")
}

/// The digests of a module without its functions' bodies, and of each body together with that.
///
/// A body names symbols, types and files by their places in the module. So an edit that leaves those as they are changes
/// the digests of only the functions that it touches or moves.
#[derive(Serialize, Deserialize)]
struct Parts {
    frame: Digest,
    bodies: Vec<Digest>,
}

impl Parts {
    fn of(cache: &dyn Cache, index: usize, module: &Module) -> Self {
        let key = blake3::derive_key("parts", &cache.digest(index));
        cache.get(&key).and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_else(|| {
            let (mut frame, mut bodies) = (module.clone(), Vec::new());
            for symbol in frame.symbols.values_mut() {
                if let SymbolKind::Function { body, .. } = &mut symbol.kind {
                    bodies.push(body.take());
                }
            }
            let frame = digest(&(frame, Vec::from_iter(bodies.iter().map(Option::is_some))));
            let parts = Self { frame, bodies: bodies.iter().flatten().map(|body| digest(&(frame, body))).collect() };
            cache.put(key, postcard::to_stdvec(&parts).expect("plain data always encodes"));
            parts
        })
    }
}

fn contents(cache: &dyn Cache, program: &Program, parallel: bool) -> Vec<Digest> {
    let modules = Vec::from_iter(program.modules.iter().enumerate());
    let parts = map(&modules, parallel, |&(index, module)| Parts::of(cache, index, module));
    let mut contents: Vec<_> = program.entities.values().iter().map(|entity| parts[entity.module].frame).collect();
    for ((index, module), parts) in modules.into_iter().zip(parts) {
        for ((symbol, _), body) in module.functions().zip(parts.bodies) {
            let id = program.entity_of(index, symbol);
            if std::ptr::eq(program.entities[id].symbol, &module.symbols[symbol]) {
                contents[id.0 as usize] = body;
            }
        }
    }
    contents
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
        let modules: Vec<_> = (0..program.modules.len()).map(|module| digest(&cache.digest(module))).collect();
        let mut owners: FxHashMap<u32, Digest> = FxHashMap::default();
        for (&owner, module) in linked.owners.iter().zip(&modules).filter(|entry| *entry.0 != COMMON) {
            owners.insert(owner, digest(&(owners.get(&owner), module)));
        }
        let names: Vec<_> = (program.entities.values().iter())
            .map(|entity| {
                let (module, name) = (program.modules[entity.module], &entity.symbol.name);
                let owner = owners.get(&linked.owner(entity.module));
                digest(&(name, entity.is_local.then_some((&module.directory, &module.source)), owner))
            })
            .collect();
        let by_name = names.iter().copied().zip(program.entities.ids()).collect();
        let [summary_digests, entity_digests] = [(); 2].map(|()| vec![OnceLock::new(); names.len()]);
        let contents = contents(cache, program, options.parallel);
        Self { cache, program, summaries, setting, contents, names, by_name, summary_digests, entity_digests }
    }

    fn key(&self, (function, is_second): Pass) -> [u8; 32] {
        let (content, name) = (self.contents[function.0 as usize], self.name(function));
        *blake3::hash(&[self.setting, content, name, [is_second.into(); 16]].concat()).as_bytes()
    }

    fn name(&self, entity: EntityId) -> Digest {
        self.names[entity.0 as usize]
    }

    fn names(&self, entities: &[EntityId]) -> Vec<Digest> {
        entities.iter().map(|&entity| self.name(entity)).collect()
    }

    /// All that `function` can learn of `other`.
    fn state(&self, (function, is_second): Pass, other: EntityId) -> Digest {
        let (entity, at) = (&self.program.entities[other], other.0 as usize);
        let summary = self.summaries.visible(self.program, Some(function).filter(|_| !is_second), other);
        let summary = summary.map(|it| self.summary_digests[at].get_or_init(|| self.digest_of(it)));
        let own = self.entity_digests[at].get_or_init(|| {
            let definition = entity.symbol.is_defined().then(|| self.contents[at]);
            let targets: Vec<_> = self.program.targets_in(other).map(|targets| self.names(targets)).collect();
            let promises = (entity.attributes(), &entity.symbol.declaration);
            digest(&(
                definition,
                targets,
                entity.trusted,
                entity.belief,
                Vec::from_iter(self.program.keeping_in(other)),
                (entity.releases, entity.keeping, entity.acquires, &entity.owning_stores, &entity.disposals),
                self.program.is_unchanging(other),
                promises,
            ))
        });
        // Both are hashes already, and of different things.
        summary.map_or(*own, |summary| std::array::from_fn(|at| own[at] ^ summary[at]))
    }

    fn digest_of(&self, summary: &Summary) -> Digest {
        digest(&(summary, self.names(&summary.entities)))
    }

    /// Callers see only the summary of the first pass.
    fn note_summary(&self, (function, is_second): Pass, digest: Digest) {
        if !is_second {
            _ = self.summary_digests[function.0 as usize].set(digest);
        }
    }

    pub fn get(&self, pass: Pass) -> Option<Analysis> {
        let Stored::<Analysis> { consulted, named, summary, mut analysis } =
            postcard::from_bytes(&self.cache.get(&self.key(pass))?).ok()?;
        for (name, state) in consulted {
            (self.state(pass, *self.by_name.get(&name)?) == state).then_some(())?;
        }
        analysis.summary.entities = named.iter().map(|name| self.by_name.get(name).copied()).collect::<Option<_>>()?;
        self.note_summary(pass, summary);
        Some(analysis)
    }

    /// `consulted` are the other entities that it depends on.
    pub fn put(&self, pass: Pass, analysis: &Analysis, consulted: &[EntityId]) {
        let consulted = consulted.iter().map(|&other| (self.name(other), self.state(pass, other))).collect();
        let summary = self.digest_of(&analysis.summary);
        self.note_summary(pass, summary);
        let stored = Stored { consulted, named: self.names(&analysis.summary.entities), summary, analysis };
        self.cache.put(self.key(pass), postcard::to_stdvec(&stored).expect("plain data always encodes"));
    }
}

/// For results that are kept otherwise than by function and summary.
impl Reuse<'_> {
    /// What an entity is called in any run, and a digest of its definition or its first declaration.
    pub fn identity(&self, entity: EntityId) -> (Digest, Digest) {
        (self.names[entity.0 as usize], self.contents[entity.0 as usize])
    }

    pub fn entity(&self, name: &Digest) -> Option<EntityId> {
        self.by_name.get(name).copied()
    }

    /// The cache, and the key in it of what `subject` describes.
    pub fn slot(&self, subject: &impl Serialize) -> (&dyn Cache, [u8; 32]) {
        (self.cache, *blake3::hash(&[self.setting, digest(subject)].concat()).as_bytes())
    }
}
