//! Sorts translation units into the programs that they make, as a linker would.

mod families;

pub(crate) use families::joined;

use crate::facts::{Interface, Name, hash};
use crate::inputs::nearness;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Units that are analysed together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    /// The source that holds `main`, or else the first one.
    pub name: PathBuf,
    /// Places in [`crate::Project::facts`].
    pub members: Vec<usize>,
    /// Where several programs have been joined, the one that each member is a part of.
    pub owners: Vec<u32>,
    /// No other code of the user's can write its variables.
    pub whole: bool,
    /// It is several files of a project that has more programs, and all of which is scanned.
    pub is_of_whole_project: bool,
}

impl Program {
    pub(crate) fn new(name: &Path, members: impl IntoIterator<Item = usize>, whole: bool) -> Self {
        Self {
            name: name.to_owned(),
            members: members.into_iter().collect(),
            owners: Vec::new(),
            whole,
            is_of_whole_project: false,
        }
    }
}

pub(crate) struct Member<'a> {
    pub source: &'a Path,
    /// The programs and libraries that it is built for, where that is known.
    pub targets: &'a [PathBuf],
    pub interface: &'a Interface,
}

/// One link line of the build.
pub(crate) struct Link {
    pub objects: Vec<usize>,
    /// In the order that the linker searches them.
    pub libraries: Vec<usize>,
}

/// CMake keeps a target's objects in `NAME.dir` and Meson in `NAME.p`. What is no object is a target itself.
pub(crate) fn target_of(output: &Path) -> Option<PathBuf> {
    let ends_in =
        |path: &Path, ends: &[&str]| path.extension().is_some_and(|end| ends.iter().any(|known| end == *known));
    match ends_in(output, &["o", "obj", "lo", "os"]) {
        true => output.ancestors().find(|folder| ends_in(folder, &["dir", "p"])).map(Path::to_owned),
        false => Some(output.to_owned()),
    }
}

/// Every member is in at least one program. `links` is called only if some name has several definitions. `complete`
/// says that the members are all of the user's code. The notes name each choice that the build did not make for us.
pub(crate) fn resolve(
    members: &[Member],
    links: impl FnOnce() -> Vec<Link>,
    complete: bool,
    name: &dyn Fn(&Path) -> String,
) -> (Vec<Program>, Vec<String>) {
    let mut linker = Linker::new(members, name);
    let mains = linker.strong.get(&hash("main")).cloned().unwrap_or_default();
    if linker.strong.values().all(|definers| definers.len() == 1) {
        let whole = complete && (members.len() > 1 || !mains.is_empty());
        let first = members.get(mains.first().copied().unwrap_or(0));
        let all = first.map(|first| Program::new(first.source, 0..members.len(), whole));
        return (Vec::from_iter(all), Vec::new());
    }

    let mut groups: Vec<Group> =
        links().iter().filter(|link| !link.objects.is_empty()).map(|link| linker.link(link)).collect();
    let linked = covered(&groups);
    for &main in mains.iter().filter(|main| !linked.contains(main)) {
        groups.extend(linker.programs_of(main));
    }
    let placed = covered(&groups);
    let mut rest: Vec<_> = (0..members.len()).filter(|member| !placed.contains(member)).collect();
    if let [only] = &mut groups[..] {
        rest.retain(|&member| linker.is_contested(member) || !linker.add(only, member));
    }
    // A handler or a constructor needs no caller, and may write what it declares.
    let written: FxHashSet<_> = rest.iter().flat_map(|&member| &members[member].interface.variables_used).collect();
    let program_count = groups.len();
    groups.extend(linker.leftovers(&rest));

    let program = |(index, group): (usize, Group)| {
        let alone = program_count == 0 && group.members.len() > 1;
        let whole =
            complete && (alone || index < program_count && !written.iter().any(|name| group.strong.contains(name)));
        let is_of_whole_project = complete && group.members.len() > 1;
        Program { is_of_whole_project, ..Program::new(members[group.root].source, group.members, whole) }
    };
    let mut programs: Vec<_> = groups.into_iter().enumerate().map(program).collect();
    programs.sort_by(|left, right| left.members.cmp(&right.members));
    programs.dedup_by(|left, right| left.members == right.members);
    (programs, linker.notes.into_iter().collect())
}

fn covered(groups: &[Group]) -> FxHashSet<usize> {
    groups.iter().flat_map(|group| &group.members).copied().collect()
}

/// Members among which no name is defined twice.
#[derive(Default)]
struct Group {
    root: usize,
    members: BTreeSet<usize>,
    strong: FxHashSet<Name>,
    soft: FxHashSet<Name>,
    needs: Vec<Name>,
}

struct Linker<'a> {
    members: &'a [Member<'a>],
    strong: FxHashMap<Name, Vec<usize>>,
    soft: FxHashMap<Name, Vec<usize>>,
    used: FxHashSet<Name>,
    targets: FxHashMap<&'a Path, Vec<usize>>,
    /// How many `main`s each target holds.
    mains: FxHashMap<&'a Path, usize>,
    name: &'a dyn Fn(&Path) -> String,
    notes: BTreeSet<String>,
}

impl<'a> Linker<'a> {
    fn new(members: &'a [Member], name: &'a dyn Fn(&Path) -> String) -> Self {
        let (strong, soft, targets, mains, notes) = Default::default();
        let used = members.iter().flat_map(|member| &member.interface.needs).copied().collect();
        let mut linker = Self { members, strong, soft, used, targets, mains, name, notes };
        for (index, member) in members.iter().enumerate() {
            member.interface.strong.iter().for_each(|(name, _)| linker.strong.entry(*name).or_default().push(index));
            member.interface.soft.iter().for_each(|name| linker.soft.entry(*name).or_default().push(index));
            let has_main = linker.has_main(index);
            for target in member.targets.iter().collect::<BTreeSet<_>>() {
                linker.targets.entry(target).or_default().push(index);
                *linker.mains.entry(target).or_default() += usize::from(has_main);
            }
        }
        linker
    }

    fn has_main(&self, member: usize) -> bool {
        self.members[member].interface.strong.iter().any(|(_, name)| name == "main")
    }

    /// It defines a name that some unit uses, and that another source file defines too.
    fn is_contested(&self, member: usize) -> bool {
        let Member { source, interface, .. } = self.members[member];
        let is_rival = |&other: &usize| self.members[other].source != source;
        interface.strong.iter().any(|(name, _)| self.used.contains(name) && self.strong[name].iter().any(is_rival))
    }

    fn fits(&self, group: &Group, member: usize) -> bool {
        let strong = &self.members[member].interface.strong;
        !group.members.contains(&member) && strong.iter().all(|(name, _)| !group.strong.contains(name))
    }

    fn add(&self, group: &mut Group, member: usize) -> bool {
        let fits = self.fits(group, member);
        if fits {
            let interface = self.members[member].interface;
            group.members.insert(member);
            group.strong.extend(interface.strong.iter().map(|(name, _)| name));
            group.soft.extend(&interface.soft);
            group.needs.extend(&interface.needs);
        }
        fits
    }

    /// A linker would refuse a program's own objects if they clashed.
    fn add_objects(&mut self, group: &mut Group, objects: &[usize]) {
        for &member in objects {
            if !self.add(group, member) && !group.members.contains(&member) {
                let [left_out, program] = [member, group.root].map(|member| (self.name)(self.members[member].source));
                self.notes.insert(format!(
                    "{left_out} is analysed apart from {program}, whose program defines its names twice"
                ));
            }
        }
    }

    /// A library comes whole, so that its code looks the same in every program and is analysed once.
    fn add_with_library(&self, group: &mut Group, member: usize, allowed: impl Fn(usize) -> bool) {
        self.add(group, member);
        let library = self.members[member].targets.iter().find(|target| self.mains[target.as_path()] == 0);
        for &sibling in library.map_or(&[][..], |library| &self.targets[library.as_path()]) {
            if allowed(sibling) {
                self.add(group, sibling);
            }
        }
    }

    /// The members that could give `group` a definition of `name` that it lacks. A strong one beats a weak one.
    fn candidates(&self, group: &Group, name: Name, allowed: impl Fn(usize) -> bool) -> Vec<usize> {
        let usable = |definers: Option<&Vec<usize>>| {
            definers
                .into_iter()
                .flatten()
                .copied()
                .filter(|&member| allowed(member) && self.fits(group, member))
                .collect::<Vec<_>>()
        };
        if group.strong.contains(&name) {
            return Vec::new();
        }
        match usable(self.strong.get(&name)) {
            strong if strong.is_empty() && !group.soft.contains(&name) => {
                usable(self.soft.get(&name)).into_iter().take(1).collect()
            }
            strong => strong,
        }
    }

    fn link(&mut self, link: &Link) -> Group {
        let root = link.objects.iter().copied().find(|&member| self.has_main(member)).unwrap_or(link.objects[0]);
        let mut group = Group { root, needs: vec![hash("main")], ..Group::default() };
        self.add_objects(&mut group, &link.objects);
        let order: FxHashMap<_, _> =
            link.libraries.iter().enumerate().rev().map(|(at, &member)| (member, at)).collect();
        let on_line = |member| order.contains_key(&member);
        while let Some(name) = group.needs.pop() {
            if let Some(first) = self.candidates(&group, name, on_line).into_iter().min_by_key(|member| order[member]) {
                self.add_with_library(&mut group, first, on_line);
            }
        }
        group
    }

    /// One program for each target that `main` is built for, and for each way in which a file that it needs is built.
    fn programs_of(&mut self, main: usize) -> Vec<Group> {
        let own = self.members[main].targets.iter().filter(|target| self.mains[target.as_path()] == 1);
        let mut seeds: Vec<_> = own.map(|target| self.targets[target.as_path()].clone()).collect();
        if seeds.is_empty() {
            seeds.push(Vec::new());
        }
        let mut groups = Vec::new();
        for seed in seeds {
            for variant in 0.. {
                let mut group = Group { root: main, ..Group::default() };
                self.add(&mut group, main);
                self.add_objects(&mut group, &seed);
                let variants = self.close(&mut group, variant);
                groups.push(group);
                if variant + 1 >= variants {
                    break;
                }
            }
        }
        groups
    }

    /// Units in no program share as few groups as their names allow. A contested one keeps apart, lest its neighbours
    /// take its definitions by chance.
    fn leftovers(&mut self, rest: &[usize]) -> Vec<Group> {
        let mut bundles: Vec<_> = rest.iter().map(|&member| (self.members[member].targets.first(), member)).collect();
        bundles.sort();
        let mut apart: Vec<Group> = Vec::new();
        let mut shared: Vec<Group> = Vec::new();
        for bundle in bundles.chunk_by(|(left, _), (right, _)| left.is_some() && left == right) {
            let mut waiting: Vec<_> = bundle.iter().map(|&(_, member)| member).collect();
            let contested = waiting.iter().any(|&member| self.is_contested(member));
            let groups = if contested { &mut apart } else { &mut shared };
            while let Some(&root) = waiting.first() {
                let has_room = |group: &Group| !contested && waiting.iter().all(|&member| self.fits(group, member));
                let roomy = groups.iter().position(has_room);
                let at = roomy.unwrap_or_else(|| {
                    groups.push(Group { root, ..Group::default() });
                    groups.len() - 1
                });
                waiting.retain(|&member| !self.add(&mut groups[at], member));
            }
        }
        shared.extend(apart);
        shared.iter_mut().for_each(|group| _ = self.close(group, 0));
        shared
    }

    /// Adds what the group needs. Names with one definition go first, since they often settle the others. Of a file
    /// that is built in several ways it takes the given `variant`, and returns the most ways that it met.
    fn close(&mut self, group: &mut Group, variant: usize) -> usize {
        let mut variants = 1;
        let mut contested = BTreeSet::new();
        loop {
            let (name, last_resort) = match group.needs.pop() {
                Some(name) => (name, false),
                None => match contested.pop_first() {
                    Some(name) => (name, true),
                    None => return variants,
                },
            };
            let shareable = |member| self.is_shareable(member);
            let choice = match self.candidates(group, name, shareable)[..] {
                [] => None,
                [only] => Some(only),
                _ if !last_resort => {
                    contested.insert(name);
                    None
                }
                ref rivals => {
                    let uses = |&member: &usize| self.members[member].interface.needs.contains(&name);
                    let user = group.members.iter().copied().find(uses).filter(|_| !self.has_main(group.root));
                    let builds = self.choose(user.unwrap_or(group.root), name, rivals);
                    variants = variants.max(builds.len());
                    builds.get(variant).or(builds.last()).copied()
                }
            };
            if let Some(member) = choice {
                self.add_with_library(group, member, |member| self.is_shareable(member));
            }
        }
    }

    /// It is not known to belong to one particular program.
    fn is_shareable(&self, member: usize) -> bool {
        let targets = self.members[member].targets;
        let in_library = targets.iter().any(|target| self.mains[target.as_path()] != 1);
        (targets.is_empty() || in_library) && !self.has_main(member)
    }

    /// The builds of the one source among `rivals` that lies nearest to `root`, or none if there is no such one.
    fn choose(&mut self, root: usize, name: Name, rivals: &[usize]) -> Vec<usize> {
        let source = |member: usize| self.members[member].source;
        let sources: BTreeSet<_> = rivals.iter().map(|&member| source(member)).collect();
        if sources.len() == 1 {
            return rivals.to_vec();
        }
        let near = |path: &Path| nearness(path, source(root));
        let best = sources.iter().map(|path| near(path)).max();
        let nearest: Vec<_> = sources.iter().copied().filter(|path| Some(near(path)) == best).collect();

        let spelled = self.members[rivals[0]].interface.strong.iter().find(|(known, _)| *known == name);
        let symbol = coretrace_finding::words::demangle(spelled.map_or("", |(_, spelled)| spelled));
        let places = sources.iter().map(|path| (self.name)(path)).collect::<Vec<_>>().join(" and ");
        let user = (self.name)(source(root));
        let (outcome, builds) = match nearest[..] {
            [chosen] => {
                let builds = rivals.iter().copied().filter(|&member| source(member) == chosen).collect();
                (format!("{user} is analysed with the nearer, {}", (self.name)(chosen)), builds)
            }
            _ => (format!("nothing says which {user} links, so its calls are not followed"), Vec::new()),
        };
        self.notes.insert(format!("`{symbol}` is defined in {places}; {outcome}"));
        builds
    }
}

#[cfg(test)]
mod tests;
