//! A list for each id, all in one allocation: compressed sparse rows.

use crate::Id;
use std::marker::PhantomData;
use std::ops::Index;

pub struct Lists<I, T> {
    /// Where each list starts, and where the last one ends.
    starts: Vec<u32>,
    items: Vec<T>,
    id: PhantomData<fn(I)>,
}

impl<I: Id, T> Lists<I, T> {
    /// Adds the list of the next id.
    pub fn push(&mut self, list: impl IntoIterator<Item = T>) {
        self.items.extend(list);
        self.starts.push(self.items.len() as u32);
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = (I, &[T])> {
        (0..self.len()).map(I::new).map(|id| (id, &self[id]))
    }

    /// Those of every list.
    pub fn items(&self) -> &[T] {
        &self.items
    }
}

impl<I: Id, T: Copy> Lists<I, T> {
    /// Sorts items into the lists of `count` ids. Each list keeps their order.
    pub fn group(count: usize, pairs: &[(I, T)]) -> Self {
        let mut starts = vec![0; count + 1];
        pairs.iter().for_each(|pair| starts[pair.0.index()] += 1);
        (1..=count).for_each(|index| starts[index] += starts[index - 1]);
        let mut items = Vec::from_iter(pairs.iter().map(|pair| pair.1));
        for &(id, item) in pairs.iter().rev() {
            starts[id.index()] -= 1;
            items[starts[id.index()] as usize] = item;
        }
        Self { starts, items, id: PhantomData }
    }
}

impl<I: Id> Lists<I, I> {
    /// The same graph, with each edge turned round.
    pub fn reversed(&self) -> Self {
        let mut edges = Vec::with_capacity(self.items.len());
        self.iter().for_each(|(from, list)| edges.extend(list.iter().map(|&to| (to, from))));
        Self::group(self.len(), &edges)
    }
}

impl<I, T> Default for Lists<I, T> {
    fn default() -> Self {
        Self { starts: vec![0], items: Vec::new(), id: PhantomData }
    }
}

impl<I: Id, T> Index<I> for Lists<I, T> {
    type Output = [T];

    fn index(&self, id: I) -> &[T] {
        &self.items[self.starts[id.index()] as usize..self.starts[id.index() + 1] as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grouping_and_reversing_keep_the_order() {
        let graph = Lists::<usize, usize>::group(4, &[(2, 3), (0, 2), (2, 0), (0, 3)]);
        let lists = |graph: &Lists<usize, usize>| Vec::from_iter(graph.iter().map(|(_, list)| list.to_vec()));
        assert_eq!(lists(&graph), [vec![2, 3], vec![], vec![3, 0], vec![]]);
        assert_eq!(lists(&graph.reversed()), [vec![2], vec![], vec![0], vec![0, 2]]);
    }
}
