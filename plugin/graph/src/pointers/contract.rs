//! Edge contraction, as in the offline variable substitution of Rountev and Chandra (2000).

use super::graph::Node;

#[derive(Clone, Copy, PartialEq)]
enum Sources {
    None,
    One(Node),
    Several,
}

/// Takes out the inner nodes that have no more than one way in or out. What reaches what among the others stays the same.
pub fn contract(edges: &mut Vec<(Node, Node)>, is_inner: &[bool]) {
    for _ in 0..2 {
        merge_into_sources(edges, is_inner);
        edges.iter_mut().for_each(|(from, to)| std::mem::swap(from, to));
    }
}

fn merge_into_sources(edges: &mut Vec<(Node, Node)>, is_inner: &[bool]) {
    let mut sources: Vec<_> = is_inner.iter().map(|&it| if it { Sources::None } else { Sources::Several }).collect();
    for &(from, to) in edges.iter() {
        let known = &mut sources[to as usize];
        *known =
            if [Sources::None, Sources::One(from)].contains(known) { Sources::One(from) } else { Sources::Several };
    }
    // The node that stands for another, unless nothing reaches that. A cycle with no way in ends at a node on the path.
    let mut path = Vec::new();
    let mut find = |mut node: Node| {
        while let Sources::One(source) = sources[node as usize] {
            sources[node as usize] = Sources::None;
            path.push(std::mem::replace(&mut node, source));
        }
        let found = (sources[node as usize] == Sources::Several).then_some(node);
        path.drain(..).for_each(|passed| sources[passed as usize] = found.map_or(Sources::None, Sources::One));
        found
    };
    edges.retain_mut(|edge| match (find(edge.0), find(edge.1)) {
        (Some(from), Some(to)) if from != to && to == edge.1 => {
            edge.0 = from;
            true
        }
        _ => false,
    });
    edges.sort_unstable();
    edges.dedup();
}

#[cfg(test)]
mod tests {
    use super::*;

    const NODES: Node = 4;

    fn reached(edges: &[(Node, Node)], start: Node) -> u32 {
        let step = |set: u32| edges.iter().filter(|it| set >> it.0 & 1 != 0).fold(set, |set, it| set | 1 << it.1);
        (0..NODES).fold(1 << start, |set, _| step(set))
    }

    #[test]
    fn every_small_graph_keeps_what_reaches_what() {
        let pairs: Vec<_> = (0..NODES).flat_map(|from| (0..NODES).map(move |to| (from, to))).collect();
        for chosen in 0..1_u32 << pairs.len() {
            let whole: Vec<_> = (0..).zip(&pairs).filter(|it| chosen >> it.0 & 1 != 0).map(|it| *it.1).collect();
            let mut edges = whole.clone();
            contract(&mut edges, &[false, false, true, true]);
            assert!((0..2).all(|start| reached(&edges, start) & 3 == reached(&whole, start) & 3), "{whole:?}");
        }
    }
}
