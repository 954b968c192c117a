//! Follows the points-to graph from a function's address to the calls that it can reach.

use super::graph::{Node, Successors};
use crate::link::Id;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    None,
    /// What passes it may have been meant for another type of call.
    Vague,
    /// The same, for a cast between structs that do not begin alike. What has passed a vague node does not pass it too.
    Unlike,
    /// So many reach it that one search from it serves them all.
    Shared,
    Site(u32),
    Library(u32),
}

pub const VAGUE: [Role; 2] = [Role::Vague, Role::Unlike];

/// What the search from one node meets.
#[derive(Default)]
pub struct Reached {
    pub sites: Vec<usize>,
    pub libraries: Vec<Id>,
    pub vague: Vec<Node>,
    pub shared: Vec<Node>,
}

pub struct Search {
    successors: Successors,
    roles: Vec<Role>,
    /// The number of the last search that saw each node.
    seen: Vec<u32>,
    searches: u32,
    beyond: FxHashMap<Node, Reached>,
}

impl Search {
    pub fn new(successors: Successors, roles: Vec<Role>) -> Self {
        Self { seen: vec![0; roles.len()], successors, roles, searches: 0, beyond: FxHashMap::default() }
    }

    /// What lies before any vague node, but for the sites beyond a shared one.
    pub fn near(&mut self, start: Node) -> Reached {
        let mut reached = self.from(&[start], &[Role::Vague, Role::Unlike, Role::Shared]);
        for &node in &reached.shared {
            let Reached { libraries, vague, .. } = self.beyond(node);
            reached.libraries.extend(libraries);
            reached.vague.extend(vague);
        }
        reached.vague.sort_unstable();
        reached.vague.dedup();
        reached
    }

    pub fn from(&mut self, starts: &[Node], stops: &[Role]) -> Reached {
        self.searches += 1;
        let (mut reached, mut work) = (Reached::default(), starts.to_vec());
        while let Some(node) = work.pop() {
            if std::mem::replace(&mut self.seen[node as usize], self.searches) == self.searches {
                continue;
            }
            match self.roles[node as usize] {
                role if stops.contains(&role) => {
                    if role == Role::Shared { &mut reached.shared } else { &mut reached.vague }.push(node);
                    continue;
                }
                Role::Site(site) => reached.sites.push(site as usize),
                Role::Library(id) => reached.libraries.push(id as usize),
                _ => {}
            }
            work.extend_from_slice(self.successors.of(node));
        }
        reached
    }

    pub fn is_vague(&self, node: Node) -> bool {
        VAGUE.contains(&self.roles[node as usize])
    }

    /// All that lies beyond a vague node, or what lies between a shared one and the vague ones.
    pub fn beyond(&mut self, node: Node) -> &Reached {
        if !self.beyond.contains_key(&node) {
            let stops: &[_] = match self.roles[node as usize] {
                Role::Unlike => &[],
                Role::Vague => &[Role::Unlike],
                _ => &VAGUE,
            };
            let reached = self.from(&[node], stops);
            self.beyond.insert(node, reached);
        }
        &self.beyond[&node]
    }

    pub fn marks(&mut self, starts: &[Node], stops: &[Role], count: usize) -> Vec<bool> {
        let mut marks = vec![false; count];
        self.from(starts, stops).sites.into_iter().for_each(|site| marks[site] = true);
        marks
    }
}
