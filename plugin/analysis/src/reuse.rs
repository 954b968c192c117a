//! Keeps each function's analysis in the caller's cache, for as long as nothing that it looked at changes.

use crate::models::Models;
use crate::program::{EntityId, Program};
use crate::summary::{Analysis, Report, Summaries, Summary};
use crate::{Cache, Options};
use coretrace_ir::link::{COMMON, Modules};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::sync::OnceLock;

type Digest = [u8; 16];

pub struct Reuse<'a> {
    cache: &'a dyn Cache,
    program: &'a Program<'a>,
    summaries: &'a Summaries,
    setting: Digest,
    modules: Vec<Digest>,
    /// What an entity is called in any run: its name, and its file or program if it is local to one.
    names: Vec<Digest>,
    by_name: FxHashMap<Digest, EntityId>,
    summary_digests: Vec<OnceLock<Digest>>,
}

#[derive(Serialize, Deserialize)]
struct Stored<S, R> {
    /// The name and the state of each entity that was consulted.
    consulted: Vec<(Digest, Digest)>,
    summary: S,
    reports: R,
    finished: bool,
}

fn digest(item: &impl Serialize) -> Digest {
    let bytes = postcard::to_stdvec(item).expect("plain data always encodes");
    *blake3::hash(&bytes).as_bytes().first_chunk().expect("a hash has 32 bytes")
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
        let hooks: Vec<_> =
            program.hooks.iter().map(|(hook, &target)| (hook, &program.entities[target].symbol.name)).collect();
        let setting = digest(&(
            models.digest().as_bytes(),
            profile as u8,
            advice,
            system,
            options.stack_limit,
            options.formulas,
            program.whole,
            runs_first,
            hooks,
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
        let summary_digests = names.iter().map(|_| OnceLock::new()).collect();
        Self { cache, program, summaries, setting, modules, names, by_name, summary_digests }
    }

    fn key(&self, function: EntityId) -> [u8; 32] {
        let module = self.modules[self.program.entities[function].module];
        *blake3::hash(&[self.setting, module, self.names[function.0 as usize]].concat()).as_bytes()
    }

    /// All that `function` can learn of `other`.
    fn state(&self, function: EntityId, other: EntityId) -> Digest {
        let entity = &self.program.entities[other];
        let summary = self.summaries.visible(self.program, function, other);
        let summary = summary.map(|summary| self.summary_digests[other.0 as usize].get_or_init(|| digest(summary)));
        let definition = entity.symbol.is_defined().then(|| self.modules[entity.module]);
        digest(&(
            definition,
            summary,
            entity.trusted,
            entity.is_tested,
            self.program.is_unchanging(other),
            entity.attributes(),
        ))
    }

    pub fn get(&self, function: EntityId) -> Option<Analysis> {
        let stored: Stored<Summary, Vec<Report>> = postcard::from_bytes(&self.cache.get(&self.key(function))?).ok()?;
        let unchanged = |(name, state): &(Digest, Digest)| {
            self.by_name.get(name).copied().filter(|&other| self.state(function, other) == *state)
        };
        let consulted = stored.consulted.iter().map(unchanged).collect::<Option<_>>()?;
        Some(Analysis { summary: stored.summary, reports: stored.reports, finished: stored.finished, consulted })
    }

    pub fn put(&self, function: EntityId, analysis: &Analysis) {
        let consulted = analysis
            .consulted
            .iter()
            .map(|&other| (self.names[other.0 as usize], self.state(function, other)))
            .collect();
        let stored =
            Stored { consulted, summary: &analysis.summary, reports: &analysis.reports, finished: analysis.finished };
        self.cache.put(self.key(function), postcard::to_stdvec(&stored).expect("plain data always encodes"));
    }
}

/// For results that are kept otherwise than by function and summary.
impl Reuse<'_> {
    /// What an entity is called in any run, and a digest of the module that defines or first declares it.
    pub fn identity(&self, entity: EntityId) -> (Digest, Digest) {
        (self.names[entity.0 as usize], self.modules[self.program.entities[entity].module])
    }

    pub fn entity(&self, name: &Digest) -> Option<EntityId> {
        self.by_name.get(name).copied()
    }

    /// The cache, and the key in it of what `subject` describes.
    pub fn slot(&self, subject: &impl Serialize) -> (&dyn Cache, [u8; 32]) {
        (self.cache, *blake3::hash(&[self.setting, digest(subject)].concat()).as_bytes())
    }
}
