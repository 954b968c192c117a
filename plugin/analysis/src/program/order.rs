//! Orders functions so that callees come first.

use super::EntityId;
use coretrace_ir::Lists;

/// Each node's height in the graph that is left when the edges that close a cycle are dropped. Nodes of one height do
/// not depend on each other. The search keeps its own stack, since call chains can be very deep.
pub fn levels(edges: &Lists<EntityId, EntityId>) -> Vec<u32> {
    let mut levels = vec![0; edges.len()];
    let mut seen = vec![false; edges.len()];
    let mut stack = Vec::new();
    for (start, callees) in edges.iter() {
        if !std::mem::replace(&mut seen[start.0 as usize], true) {
            stack.push((start, callees.iter()));
        }
        while let Some((node, rest)) = stack.last_mut() {
            match rest.next() {
                Some(&next) if !std::mem::replace(&mut seen[next.0 as usize], true) => {
                    stack.push((next, edges[next].iter()))
                }
                Some(_) => {}
                None => {
                    let highest = edges[*node].iter().map(|callee| levels[callee.0 as usize]).max();
                    levels[node.0 as usize] = 1 + highest.unwrap_or(0);
                    stack.pop();
                }
            }
        }
    }
    levels
}
