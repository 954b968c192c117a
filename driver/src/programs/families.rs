//! Joins programs that share most of their code, as a library's tests do, so that the library is walked once.

use super::Program;
use crate::facts::{Interface, Name};
use coretrace_ir::link::COMMON;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;

/// Fewer programs are analysed one by one, which tells their writes to shared variables apart.
const FEWEST: usize = 8;
/// That is not worth analysing this many functions again.
const COSTLY: usize = 1000;

/// Programs in whose shared members no name is defined twice.
#[derive(Default)]
struct Family<'p> {
    programs: Vec<&'p Program>,
    members: FxHashSet<usize>,
    strong: FxHashSet<Name>,
}

/// The programs, with each large family of them as one.
pub(crate) fn joined(programs: &[Program], interfaces: &[&Interface]) -> Vec<Program> {
    let uses = uses(programs.iter());
    let size = |program: &Program| program.members.iter().map(|&it| 1 + interfaces[it].functions.len()).sum::<usize>();
    let mut sorted: Vec<_> = programs.iter().collect();
    sorted.sort_by_cached_key(|program| Reverse(size(program)));

    let mut families: Vec<Family> = Vec::new();
    for program in sorted {
        let shared = || program.members.iter().copied().filter(|member| uses[member] > 1);
        let strong = |member: usize| interfaces[member].strong.iter().map(|(name, _)| name);
        let admits = |family: &Family| {
            let mut added = shared().filter(|member| !family.members.contains(member)).flat_map(strong);
            family.programs[0].whole == program.whole
                && shared().any(|member| family.members.contains(&member))
                && added.all(|name| !family.strong.contains(name))
        };
        let at = families.iter().position(admits).unwrap_or_else(|| {
            families.push(Family::default());
            families.len() - 1
        });
        let Family { programs, members, strong: names } = &mut families[at];
        programs.push(program);
        names.extend(shared().filter(|&member| members.insert(member)).flat_map(strong));
    }
    let each = families.into_iter().flat_map(|Family { programs, .. }| {
        let apart: usize = programs.iter().map(|program| size(program)).sum();
        let pays = |one: &Program| programs.len() >= FEWEST && 2 * size(one) <= apart || size(one) + COSTLY <= apart;
        let one = (programs.len() > 1).then(|| as_one(&programs, interfaces)).filter(pays);
        one.map_or_else(|| programs.into_iter().cloned().collect(), |one| vec![one])
    });
    each.collect()
}

/// In how many programs each member is.
fn uses<'p>(programs: impl Iterator<Item = &'p Program>) -> FxHashMap<usize, u32> {
    let mut uses = FxHashMap::default();
    programs.flat_map(|program| &program.members).for_each(|&member| *uses.entry(member).or_default() += 1);
    uses
}

/// A shared member that needs some program's own, as a test runner needs the tests, is taken once for each program.
fn as_one(programs: &[&Program], interfaces: &[&Interface]) -> Program {
    let uses = uses(programs.iter().copied());
    let (mut common, mut work): (FxHashSet<_>, Vec<_>) = Default::default();
    let mut users: FxHashMap<Name, Vec<usize>> = FxHashMap::default();
    for (&member, &count) in &uses {
        if count > 1 {
            common.insert(member);
            interfaces[member].needs.iter().for_each(|&name| users.entry(name).or_default().push(member));
        } else {
            work.push(member);
        }
    }
    let in_common: FxHashSet<_> = common.iter().flat_map(|&member| &interfaces[member].soft).collect();
    while let Some(Interface { strong, soft, .. }) = work.pop().map(|member| interfaces[member]) {
        let inline = soft.iter().filter(|name| !in_common.contains(name));
        let needing = strong.iter().map(|(name, _)| name).chain(inline).filter_map(|name| users.remove(name));
        work.extend(needing.flatten().filter(|user| common.remove(user)));
    }
    let mut owned: Vec<_> = common.iter().map(|&member| (COMMON, member)).collect();
    for (owner, program) in (COMMON + 1..).zip(programs) {
        owned.extend(program.members.iter().filter(|member| !common.contains(member)).map(|&member| (owner, member)));
    }
    owned.sort_unstable();
    let (owners, members) = owned.into_iter().unzip();
    Program { members, owners, ..programs[0].clone() }
}
