//! The order of a function's blocks, and the stretches between its barriers.

use coretrace_llvm::edit::Flow;
use coretrace_llvm::read::Value;
use rustc_hash::{FxHashMap, FxHashSet};

/// The last barrier on every way to a point, or else the block where different ways met. No memory can become invalid
/// between two points of one epoch, if the first dominates the second.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Epoch<'m>(Value<'m>);

impl<'m> Epoch<'m> {
    pub fn after(barrier: Value<'m>) -> Self {
        Self(barrier)
    }
}

pub struct Order<'m> {
    /// Those that can be reached, each after the blocks that dominate it.
    pub blocks: Vec<Value<'m>>,
    /// For each block: its place in that list, and the place after the last block that it dominates.
    spans: FxHashMap<Value<'m>, (usize, usize)>,
    dominators: FxHashMap<Value<'m>, Value<'m>>,
    barriers: FxHashSet<Value<'m>>,
    epochs: FxHashMap<Value<'m>, Epoch<'m>>,
}

impl<'m> Order<'m> {
    pub fn of(function: Value<'m>, is_barrier: impl Fn(Value<'m>) -> bool) -> Self {
        let (flow, entry) = (Flow::of_blocks(function), function.entry().expect("a definition"));
        let (mut children, mut dominators) = (FxHashMap::<_, Vec<_>>::default(), FxHashMap::default());
        for (block, dominator) in function.blocks().filter_map(|block| Some((block, flow.dominator(block)?))) {
            children.entry(dominator).or_default().push(block);
            dominators.insert(block, dominator);
        }
        let (mut blocks, mut pending) = (Vec::new(), vec![entry]);
        while let Some(block) = pending.pop() {
            blocks.push(block);
            pending.extend(children.get(&block).into_iter().flatten().rev());
        }
        let mut spans = FxHashMap::<_, (usize, usize)>::default();
        for (place, block) in blocks.iter().enumerate().rev() {
            let end = children.get(block).and_then(|children| children.last()).map_or(place + 1, |last| spans[last].1);
            spans.insert(*block, (place, end));
        }
        let barriers: Vec<_> =
            blocks.iter().flat_map(|block| block.instructions()).filter(|&inst| is_barrier(inst)).collect();
        let last_barriers = barriers.iter().map(|&barrier| (barrier.parent(), Epoch(barrier))).collect();
        let epochs = epochs(&blocks, &last_barriers);
        Self { blocks, spans, dominators, barriers: barriers.into_iter().collect(), epochs }
    }

    pub fn is_reachable(&self, block: Value<'m>) -> bool {
        self.spans.contains_key(&block)
    }

    pub fn dominates(&self, earlier: Value<'m>, later: Value<'m>) -> bool {
        let (Some(&(start, end)), Some((place, _))) = (self.spans.get(&earlier), self.spans.get(&later)) else {
            return false;
        };
        (start..end).contains(place)
    }

    pub fn dominator(&self, block: Value<'m>) -> Option<Value<'m>> {
        self.dominators.get(&block).copied()
    }

    pub fn is_barrier(&self, instruction: Value<'m>) -> bool {
        self.barriers.contains(&instruction)
    }

    pub fn epoch_at(&self, block: Value<'m>) -> Epoch<'m> {
        self.epochs[&block]
    }
}

/// The epoch at the start of each block. A block is taken to share that of its predecessors until they differ.
fn epochs<'m>(
    blocks: &[Value<'m>],
    last_barriers: &FxHashMap<Value<'m>, Epoch<'m>>,
) -> FxHashMap<Value<'m>, Epoch<'m>> {
    let mut predecessors = FxHashMap::<_, Vec<_>>::default();
    for &block in blocks {
        block.terminator().successors().for_each(|next| predecessors.entry(next).or_default().push(block));
    }
    let sequence = blocks[0].reverse_postorder();
    let mut epochs = FxHashMap::from_iter([(blocks[0], Epoch(blocks[0]))]);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in &sequence[1..] {
            let old = epochs.get(&block).copied();
            let mut arriving =
                predecessors[&block].iter().filter_map(|from| last_barriers.get(from).or(epochs.get(from)));
            let first = *arriving.next().expect("one predecessor comes earlier");
            let new =
                if old != Some(Epoch(block)) && arriving.all(|&other| other == first) { first } else { Epoch(block) };
            changed |= epochs.insert(block, new) != Some(new);
        }
    }
    epochs
}
