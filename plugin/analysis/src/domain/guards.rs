//! Path conditions, as reduced ordered binary decision diagrams (Bryant, 1986) over the tests that paths have made.
//!
//! Intervals forget, when paths are merged, which tests went together. The diagram does not. The latest test is at its
//! root, so adding a test and merging the two sides of one each take constant time.

use super::{Batch, Stamp, Value};
use rustc_hash::FxHashMap;

/// The suspicion of a path on which nothing is to be believed any more.
pub const FOR_GOOD: Stamp = Stamp::MAX - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guard(u32);

impl Guard {
    pub const FALSE: Self = Self(0);
    pub const TRUE: Self = Self(1);

    pub fn of(truth: bool) -> Self {
        Self(truth.into())
    }
}

/// A variable of the diagrams.
#[derive(Clone, Copy, Default)]
pub struct Test {
    /// `None` for a choice that no condition describes.
    pub condition: Option<Value>,
    /// For false and for true: a path that goes this way is possibly infeasible, so evidence from before this moment
    /// is not to be reported on it.
    pub suspect: [Stamp; 2],
    pub made: Stamp,
    /// Tells apart the places in the function under analysis. 0 in a callee.
    pub place: u32,
    /// It decides whether a loop goes on.
    pub is_loop_test: bool,
    /// It stands for tests that were too many to keep.
    pub is_opaque: bool,
}

#[derive(Clone, Copy)]
struct Node {
    test: u32,
    sides: [Guard; 2],
    /// That of the least suspect way to satisfy it.
    suspect: Stamp,
}

/// What has been made with one test at its root. Most work is on the latest tests, whose tables are then in the
/// processor's cache.
#[derive(Default)]
struct Tables {
    /// By their sides.
    nodes: FxHashMap<[Guard; 2], Guard>,
    /// By their operands, in ascending order for a conjunction and in descending order for a disjunction.
    results: FxHashMap<[Guard; 2], Guard>,
}

pub struct Guards {
    tests: Vec<Test>,
    by_condition: FxHashMap<Value, u32>,
    pub batch: Batch<u32>,
    nodes: Vec<Node>,
    tables: Vec<Tables>,
    /// The most nodes that one operation may visit.
    most: u32,
    /// How many have been visited in all.
    pub visited: u64,
    pub overflows: u32,
}

impl Guards {
    pub fn new(most: u32) -> Self {
        let leaf = |guard, suspect| Node { test: 0, sides: [guard; 2], suspect };
        let nodes = vec![leaf(Guard::FALSE, Stamp::MAX), leaf(Guard::TRUE, 0)];
        let (by_condition, batch) = Default::default();
        Self {
            tests: vec![Test::default()],
            by_condition,
            batch,
            nodes,
            tables: vec![Tables::default()],
            most,
            visited: 0,
            overflows: 0,
        }
    }

    /// The guards of a test's being false and true. A condition that was tested before keeps its first description.
    pub fn literals(&mut self, test: Test) -> [Guard; 2] {
        if let Some(negated) = test.condition.filter(|condition| condition.scale < 0) {
            let suspect = [test.suspect[1], test.suspect[0]];
            let [no, yes] = self.literals(Test { condition: Some(negated.not()), suspect, ..test });
            return [yes, no];
        }
        let next = self.tests.len() as u32;
        let index = match test.condition {
            Some(condition) => *self.by_condition.entry(condition).or_insert(next),
            None if test.is_opaque => next,
            None => {
                let kind = test.suspect.map(|since| (since == 0, since == FOR_GOOD));
                self.batch.recall(kind).unwrap_or_else(|ticket| self.batch.keep(ticket, next))
            }
        };
        if index == next {
            self.tests.push(test);
            self.tables.push(Tables::default());
        }
        [self.node(index, [Guard::TRUE, Guard::FALSE]), self.node(index, [Guard::FALSE, Guard::TRUE])]
    }

    /// The same paths, possibly infeasible from `now` on.
    pub fn suspected(&mut self, guard: Guard, now: Stamp) -> Guard {
        let [_, taken] = self.literals(Test { suspect: [0, now], made: now, ..Test::default() });
        self.and(guard, taken)
    }

    /// Evidence from before this moment holds on no path that is sure to be feasible.
    pub fn suspect(&self, guard: Guard) -> Stamp {
        self.nodes[guard.0 as usize].suspect
    }

    /// The latest test that the guard depends on, and what remains where that is false and where it is true.
    pub fn root(&self, guard: Guard) -> Option<(&Test, [Guard; 2])> {
        let node = &self.nodes[guard.0 as usize];
        (node.test != 0).then(|| (&self.tests[node.test as usize], node.sides))
    }

    fn node(&mut self, test: u32, sides: [Guard; 2]) -> Guard {
        if sides[0] == sides[1] {
            return sides[0];
        }
        let next = Guard(self.nodes.len() as u32);
        let guard = *self.tables[test as usize].nodes.entry(sides).or_insert(next);
        if guard == next {
            let (own, below) = (self.tests[test as usize].suspect, sides.map(|side| self.suspect(side)));
            // Where both ways lead on, it does not matter which of them is the feasible one.
            let suspect = own[0].max(below[0]).min(own[1].max(below[1])).min(below[0].max(below[1]));
            self.nodes.push(Node { test, sides, suspect });
        }
        guard
    }

    pub fn and(&mut self, a: Guard, b: Guard) -> Guard {
        self.limited(true, a, b).unwrap_or_else(|| {
            let opaque = self.opaque(self.suspect(a).max(self.suspect(b)));
            // The second is mostly the test that was just made.
            self.limited(true, opaque, b).unwrap_or(opaque)
        })
    }

    pub fn or(&mut self, a: Guard, b: Guard) -> Guard {
        self.limited(false, a, b).unwrap_or_else(|| self.opaque(self.suspect(a).min(self.suspect(b))))
    }

    /// What takes the place of a guard that has grown too large.
    fn opaque(&mut self, suspect: Stamp) -> Guard {
        self.overflows += 1;
        self.literals(Test { suspect: [0, suspect], is_opaque: true, ..Test::default() })[1]
    }

    pub fn overlap(&mut self, a: Guard, b: Guard) -> bool {
        self.limited(true, a, b) != Some(Guard::FALSE)
    }

    pub fn implies(&mut self, a: Guard, b: Guard) -> bool {
        self.limited(true, a, b) == Some(a)
    }

    fn limited(&mut self, is_and: bool, a: Guard, b: Guard) -> Option<Guard> {
        self.apply(is_and, a, b, self.visited + u64::from(self.most))
    }

    fn apply(&mut self, is_and: bool, a: Guard, b: Guard, limit: u64) -> Option<Guard> {
        let (a, b) = (a.min(b), a.max(b));
        if a == b || a == Guard::of(is_and) {
            return Some(b);
        } else if a <= Guard::TRUE {
            return Some(a);
        }
        let operands = if is_and { [a, b] } else { [b, a] };
        let test = self.nodes[a.0 as usize].test.max(self.nodes[b.0 as usize].test);
        if let Some(&known) = self.tables[test as usize].results.get(&operands) {
            return Some(known);
        }
        self.visited += 1;
        (self.visited <= limit).then_some(())?;

        let [own, theirs] = [a, b].map(|guard| match self.nodes[guard.0 as usize] {
            node if node.test == test => node.sides,
            _ => [guard; 2],
        });
        let sides = [self.apply(is_and, own[0], theirs[0], limit)?, self.apply(is_and, own[1], theirs[1], limit)?];
        let result = self.node(test, sides);
        self.tables[test as usize].results.insert(operands, result);
        Some(result)
    }

    /// The nodes that the guard leads to and that are not `known`, each after those below it.
    pub fn nodes(&self, guard: Guard, is_known: impl Fn(Guard) -> bool) -> Vec<Guard> {
        let (mut found, mut pending) = (rustc_hash::FxHashSet::default(), vec![guard]);
        while let Some(guard) = pending.pop() {
            if guard > Guard::TRUE && !is_known(guard) && found.insert(guard) {
                pending.extend(self.nodes[guard.0 as usize].sides);
            }
        }
        let mut found: Vec<_> = found.into_iter().collect();
        found.sort_unstable();
        found
    }

    /// The latest tests that the guard depends on, the latest first.
    pub fn latest_tests(&self, guard: Guard, most: usize) -> Vec<Test> {
        let mut pending = std::collections::BTreeSet::from([(self.nodes[guard.0 as usize].test, guard)]);
        let mut found = Vec::new();
        while let Some((test, guard)) = pending.pop_last().filter(|it| it.0 != 0 && found.len() < most) {
            found.extend((found.last() != Some(&test)).then_some(test));
            pending.extend(self.nodes[guard.0 as usize].sides.map(|side| (self.nodes[side.0 as usize].test, side)));
        }
        found.into_iter().map(|test| self.tests[test as usize]).collect()
    }

    /// The paths on which a test came out so, unless they are only those that never made it.
    pub fn only_if(&mut self, guard: Guard, test: Test, truth: bool) -> Option<Guard> {
        let sides = self.literals(test).map(|literal| self.and(guard, literal));
        let keep = |it: &Test| if it.condition == test.condition { Keep::No } else { Keep::Yes };
        let [own, other] =
            [truth, !truth].map(|side| self.project(sides[usize::from(side)], &mut Projected::default(), keep).0);
        (!self.implies(own, other)).then_some(sides[usize::from(truth)])
    }

    /// Existential quantification of the tests that are not kept. `done` serves calls with the same `keep`.
    pub fn project(
        &mut self,
        guard: Guard,
        done: &mut Projected,
        mut keep: impl FnMut(&Test) -> Keep,
    ) -> (Guard, bool) {
        let find = |done: &Projected, guard| done.get(&guard).copied().unwrap_or((guard, false));
        for each in self.nodes(guard, |guard| done.contains_key(&guard)) {
            let Node { test, sides, .. } = self.nodes[each.0 as usize];
            let [(no, first), (yes, second)] = sides.map(|side| find(done, side));
            let result = match keep(&self.tests[test as usize]) {
                Keep::Yes => (self.node(test, [no, yes]), first || second),
                keep => match self.limited(false, no, yes) {
                    Some(either) => (either, first || second || keep == Keep::Regretfully && no != yes),
                    None => (Guard::TRUE, true),
                },
            };
            done.insert(each, result);
        }
        find(done, guard)
    }
}

/// Each guard's projection, and whether that lost a test which [`Keep::Regretfully`] was said of.
pub type Projected = FxHashMap<Guard, (Guard, bool)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Yes,
    No,
    /// No, but the loss is to be known.
    Regretfully,
}
