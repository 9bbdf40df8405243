//! A priority queue of small numbers, in which any of them can be moved or removed.

use super::{KEPT, is_sparse};

const ABSENT: u32 = u32::MAX;
/// Four children share a cache line, and the tree is half as deep as a binary one.
const ARITY: usize = 4;

#[derive(Default)]
pub(crate) struct Heap {
    /// Each key with its item. The least key is first.
    nodes: Vec<(u64, u32)>,
    /// For each item, where it is in `nodes`.
    positions: Vec<u32>,
}

impl Heap {
    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn first(&self) -> Option<(u64, u32)> {
        self.nodes.first().copied()
    }

    /// Inserts an item, or moves it.
    #[inline]
    pub(crate) fn set(&mut self, item: u32, key: u64) {
        match self.positions.get(item as usize) {
            None | Some(&ABSENT) => self.insert(item, key),
            Some(&position) if self.nodes[position as usize].0 == key => {}
            Some(&position) => self.replace(position as usize, (key, item)),
        }
    }

    #[inline(never)]
    fn insert(&mut self, item: u32, key: u64) {
        let len = self.positions.len().max(item as usize + 1);
        self.positions.resize(len, ABSENT);
        self.nodes.push((key, item));
        self.raise(self.nodes.len() - 1, (key, item));
    }

    #[inline]
    pub(crate) fn remove(&mut self, item: u32) {
        let Some(position) = self.positions.get_mut(item as usize) else {
            return;
        };
        let position = std::mem::replace(position, ABSENT);
        if position == ABSENT {
            return;
        }
        if let Some(last) = self.nodes.pop().filter(|last| last.1 != item) {
            self.replace(position as usize, last);
        }
        let is_idle = self.nodes.is_empty() && self.positions.len() > 32 * KEPT;
        if is_idle || is_sparse(self.nodes.len(), self.nodes.capacity()) {
            self.shrink();
        }
    }

    #[cold]
    fn shrink(&mut self) {
        let end = self.nodes.iter().map(|node| node.1 as usize + 1).max();
        self.positions.truncate(end.unwrap_or(0));
        self.positions.shrink_to_fit();
        self.nodes.shrink_to(2 * self.nodes.len());
    }

    /// Puts `node` in place of the one at `position`, and then where it belongs.
    #[inline]
    fn replace(&mut self, position: usize, node: (u64, u32)) {
        match node.0 < self.nodes[position].0 {
            true => self.raise(position, node),
            false => self.sink(position, node),
        }
    }

    #[inline]
    fn raise(&mut self, mut position: usize, node: (u64, u32)) {
        while position > 0 && node.0 < self.nodes[(position - 1) / ARITY].0 {
            let parent = (position - 1) / ARITY;
            self.put(position, self.nodes[parent]);
            position = parent;
        }
        self.put(position, node);
    }

    /// It sinks below its equals, so that they take turns.
    fn sink(&mut self, mut position: usize, node: (u64, u32)) {
        while ARITY * position + 1 < self.nodes.len() {
            let (first, last) = (ARITY * position + 1, self.nodes.len() - 1);
            // A tournament without branches, in which the last node stands in for missing children.
            let child = |n: usize| (self.nodes[last.min(first + n)].0, last.min(first + n));
            let lesser = |a: (u64, usize), b: (u64, usize)| if b.0 < a.0 { b } else { a };
            let (key, least) = lesser(lesser(child(0), child(1)), lesser(child(2), child(3)));
            if node.0 < key {
                break;
            }
            self.put(position, self.nodes[least]);
            position = least;
        }
        self.put(position, node);
    }

    #[inline]
    fn put(&mut self, position: usize, node: (u64, u32)) {
        self.nodes[position] = node;
        self.positions[node.1 as usize] = position as u32;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn the_least_key_is_first_after_any_changes() {
        let (mut heap, mut keys) = (Heap::default(), BTreeMap::new());
        let mut rng = fastrand::Rng::with_seed(1);
        for step in 0..20_000 {
            let (item, key) = (rng.u32(..600), rng.u64(..1000));
            if rng.u32(..20_000) > step {
                heap.set(item, key);
                keys.insert(item, key);
            } else {
                heap.remove(item);
                keys.remove(&item);
            }
            let first = heap.first().map(|(key, item)| (key, keys[&item]));
            assert_eq!(first, keys.values().min().map(|&least| (least, least)));
        }
    }
}
