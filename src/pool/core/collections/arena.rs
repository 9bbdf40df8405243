//! A slab that prefers its low slots. One that reuses the last slot freed would keep the memory of its
//! longest backlog for ever.
//!
//! A vacant slot holds the default value, so that indexing is one bounds check, which the compiler can
//! share among several uses.

use std::collections::BTreeSet;
use std::mem;
use std::ops::{Index, IndexMut};

const CHUNK: usize = u64::BITS as usize;

pub(crate) struct Arena<T> {
    slots: Vec<T>,
    /// For each chunk of slots, a bit for each that is in use.
    chunks: Vec<u64>,
    /// The chunk that takes new items.
    current: usize,
    /// The other chunks that have room.
    open: BTreeSet<usize>,
    len: usize,
}

impl<T> Default for Arena<T> {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            chunks: vec![0],
            current: 0,
            open: BTreeSet::new(),
            len: 0,
        }
    }
}

impl<T: Default> Arena<T> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, item: T) -> u32 {
        if self.chunks[self.current] == u64::MAX {
            self.open_next_chunk();
        }
        let chunk = &mut self.chunks[self.current];
        let id = self.current * CHUNK + chunk.trailing_ones() as usize;
        *chunk |= *chunk + 1;
        self.len += 1;
        if id == self.slots.len() {
            self.grow();
        }
        self.slots[id] = item;
        id as u32
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, id: u32) -> T {
        let (index, item) = (id as usize / CHUNK, mem::take(&mut self[id]));
        let was_full = self.chunks[index] == u64::MAX;
        self.chunks[index] &= !(1 << (id as usize % CHUNK));
        self.len -= 1;
        let is_empty = self.chunks[index] == 0;
        if was_full && index != self.current || is_empty && (index > 0 || self.current > 0) {
            self.reopen(index);
        }
        item
    }

    #[inline]
    pub(crate) fn get(&self, id: u32) -> Option<&T> {
        self.contains(id).then(|| &self[id])
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..).zip(&self.slots).filter(|it| self.contains(it.0))
    }

    /// Whether it holds more memory than a new one would.
    #[inline]
    pub(crate) fn has_grown(&self) -> bool {
        self.chunks.len() > 1
    }

    pub(crate) fn ids(&self) -> Vec<u32> {
        self.iter().map(|(id, _)| id).collect()
    }

    /// A large one grows by an eighth, since doubling would add half to what a queued task costs.
    #[cold]
    fn grow(&mut self) {
        if self.slots.len() == self.slots.capacity() {
            let len = self.slots.len();
            self.slots
                .reserve_exact((len / 8).max(len.clamp(1, 4 * CHUNK)));
        }
        let end = self.slots.capacity().min((self.current + 1) * CHUNK);
        self.slots.resize_with(end, T::default);
    }

    #[cold]
    fn open_next_chunk(&mut self) {
        self.current = self.open.pop_first().unwrap_or(self.chunks.len());
        if self.current == self.chunks.len() {
            assert!(self.current < u32::MAX as usize / CHUNK, "too many tasks");
            self.chunks.push(0);
        }
    }

    /// For a chunk that has just got room or become empty. New items move to low chunks, so that the
    /// high ones drain.
    #[cold]
    fn reopen(&mut self, index: usize) {
        self.open.insert(index);
        if self.chunks[index] != 0 {
            return;
        }
        self.open
            .extend((self.chunks[self.current] != u64::MAX).then_some(self.current));
        self.open_next_chunk();
        while self.chunks.len() > self.current + 1 && self.chunks.last() == Some(&0) {
            self.chunks.pop();
            self.open.pop_last();
        }
        self.slots.truncate(self.chunks.len() * CHUNK);
        if self.slots.capacity() > 2 * self.chunks.len() * CHUNK {
            self.slots.shrink_to_fit();
            self.chunks.shrink_to_fit();
        }
    }
}

impl<T> Arena<T> {
    #[inline]
    fn contains(&self, id: u32) -> bool {
        let chunk = self.chunks.get(id as usize / CHUNK);
        chunk.is_some_and(|it| it & 1 << (id as usize % CHUNK) != 0)
    }
}

impl<T> Index<u32> for Arena<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        debug_assert!(self.contains(id));
        &self.slots[id as usize]
    }
}

impl<T> IndexMut<u32> for Arena<T> {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut T {
        debug_assert!(self.contains(id));
        &mut self.slots[id as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_keep_their_ids_and_a_trickle_lets_a_backlogs_chunks_go() {
        let (mut arena, mut rng) = (Arena::default(), fastrand::Rng::with_seed(1));
        let mut items = Vec::from_iter((0..10_000).map(|n| (arena.insert(n), n)));
        for n in 0..30_000 {
            let (id, item) = items.swap_remove(rng.usize(..items.len()));
            assert_eq!(arena.remove(id), item);
            if n % 2 == 0 || items.is_empty() {
                items.push((arena.insert(n), n));
            }
        }
        assert_eq!((arena.len(), arena.ids()), (1, vec![items[0].0]));
        assert!(arena.chunks.len() <= 2, "{}", arena.chunks.len());
    }
}
