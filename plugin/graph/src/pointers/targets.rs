//! Which functions reach each call. Thousands of functions and calls can meet in one place, so the lists are made once
//! for each such place and type of call, never for each pair.

use super::graph::{Graph, Node, READABLE, WRITTEN};
use super::search::Search;
use super::{Form, Pending, Pointers};
use crate::link::{Id, Linked};
use coretrace_ir::Scalar;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::rc::Rc;

/// The type of a call, as far as the facts tell types apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Signature {
    Start,
    Call { result: Option<Scalar>, arguments: Vec<Scalar> },
}

impl Signature {
    pub fn of(linked: &Linked, site: &Pending) -> Self {
        let call = linked.call_at(site.caller, site.inst);
        let result = linked.body(site.caller).and_then(|body| body.insts[site.inst].scalar);
        let arguments = call.arguments[..call.fixed as usize].iter().map(|argument| argument.1).collect();
        if site.form == Form::Start { Self::Start } else { Self::Call { result, arguments } }
    }

    /// A result may be ignored.
    pub fn suits(&self, linked: &Linked, function: Id) -> bool {
        let declared = linked.entities[function].symbol.declaration.as_deref();
        if let (Self::Call { arguments, .. }, Some(declared), None) = (self, declared, linked.body(function)) {
            return declared.variadic
                || declared.parameters.is_none()
                || declared.arguments as usize == arguments.len();
        }
        linked.body(function).is_none_or(|body| match self {
            Self::Start => body.parameters.len() <= 3,
            Self::Call { result, arguments } => {
                (result.is_none() || *result == body.result)
                    && body.parameters.iter().map(|parameter| &parameter.scalar).eq(arguments)
            }
        })
    }
}

/// How functions come to one call: by themselves, and through these shared or vague nodes.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Ways {
    direct: Vec<Id>,
    through: Vec<Node>,
    takes_unmatched: bool,
}

/// The sorted targets of each site. Notes in `found` what is handed to functions without a body, and what escapes.
pub fn find<'s>(
    linked: &Linked,
    search: &mut Search,
    taken: &[Id],
    (pending, signatures): (&[Pending], &'s [Signature]),
    found: &mut Pointers,
) -> Vec<Rc<[Id]>> {
    let mut ways = vec![Ways::default(); pending.len()];
    let mut passing: BTreeMap<Node, Vec<Id>> = BTreeMap::new();
    let mut called_as: FxHashMap<Node, FxHashSet<&Signature>> = FxHashMap::default();
    // Nothing calls these by their own types, so they are called by others.
    let mut unmatched = Vec::new();
    let near = search.near(&Vec::from_iter(taken.iter().map(|&function| Graph::address_of(function))));
    search.explore(&[READABLE]);
    for (&function, reached) in taken.iter().zip(near) {
        reached.libraries.iter().for_each(|&library| found.handed.entry(library).or_default().push(function));
        reached.sites.iter().for_each(|&site| ways[site].direct.push(function));
        reached.shared.iter().chain(&reached.vague).for_each(|&node| passing.entry(node).or_default().push(function));
        let is_uncalled =
            reached.sites.is_empty() && reached.shared.iter().all(|&node| search.beyond(node).sites.is_empty());
        if is_uncalled || !reached.vague.is_empty() || !reached.libraries.is_empty() {
            found.escaped.push(function);
        }
        if is_uncalled {
            found.uncalled.push(function);
        }
        let is_unmatched = reached.vague.iter().any(|node| [WRITTEN, READABLE].contains(node))
            && is_uncalled
            && reached.libraries.is_empty()
            && reached.vague.iter().all(|&node| {
                let each = || search.beyond(node).sites.iter().map(|&site| &signatures[site]).collect();
                !called_as.entry(node).or_insert_with(each).iter().any(|signature| signature.suits(linked, function))
            });
        unmatched.extend(is_unmatched.then_some(function));
    }
    for &node in passing.keys() {
        search.beyond(node).sites.iter().for_each(|&site| ways[site].through.push(node));
    }
    for &site in &search.beyond(READABLE).sites {
        ways[site].takes_unmatched = pending[site].form == Form::Plain;
    }

    let mut fitting: FxHashMap<(Node, &Signature), Vec<Id>> = FxHashMap::default();
    let mut lists: FxHashMap<(Ways, &Signature), Rc<[Id]>> = FxHashMap::default();
    let mut list = |(ways, signature): &(Ways, &'s Signature)| {
        let mut all = [&ways.direct[..], if ways.takes_unmatched { &unmatched } else { &[] }].concat();
        for &node in &ways.through {
            let suiting = || passing[&node].iter().copied().filter(|&it| signature.suits(linked, it)).collect();
            all.extend_from_slice(match search.is_vague(node) {
                true => fitting.entry((node, *signature)).or_insert_with(suiting),
                false => &passing[&node],
            });
        }
        super::sorted(all)
    };
    ways.into_iter().zip(signatures).map(|key| lists.entry(key).or_insert_with_key(&mut list).clone()).collect()
}
