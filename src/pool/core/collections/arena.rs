//! A slab that prefers its low slots. One that reuses the last slot freed would keep the memory of its
//! longest backlog for ever.
//!
//! A vacant slot holds a value too, so that indexing is one bounds check, which the compiler can
//! share among several uses.

use std::mem;
use std::ops::{Index, IndexMut};

const CHUNK: usize = u64::BITS as usize;

pub(crate) struct Arena<T> {
    slots: Vec<T>,
    /// For each chunk of slots, a bit for each that is in use.
    chunks: Vec<u64>,
    /// The chunk that takes new items.
    current: usize,
    /// A bit for each chunk, which is set if it has room. That of the current one may be out of date.
    open: Vec<u64>,
    len: usize,
}

impl<T> Default for Arena<T> {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            chunks: vec![0],
            current: 0,
            open: vec![0],
            len: 0,
        }
    }
}

impl<T: Default> Arena<T> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, item: T) -> u32 {
        let id = self.occupy();
        self[id] = item;
        id
    }

    /// Returns a slot for the caller to fill in place, which is quicker than moving a large item there.
    #[inline(always)]
    pub(crate) fn occupy(&mut self) -> u32 {
        if self.chunks[self.current] == u64::MAX {
            self.open_next_chunk();
        }
        let chunk = &mut self.chunks[self.current];
        let id = self.current * CHUNK + chunk.trailing_ones() as usize;
        *chunk |= *chunk + 1;
        self.len += 1;
        if id >= self.slots.len() {
            self.grow();
        }
        id as u32
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, id: u32) -> T {
        let item = mem::take(&mut self[id]);
        self.vacate(id);
        item
    }

    /// Frees a slot whose item no longer owns anything.
    #[inline(always)]
    pub(crate) fn vacate(&mut self, id: u32) {
        let index = id as usize / CHUNK;
        let before = self.chunks[index];
        self.chunks[index] &= !(1 << (id as usize % CHUNK));
        self.len -= 1;
        if before == u64::MAX || self.chunks[index] == 0 && self.chunks.len() > 1 {
            self.reopen(index);
        }
    }

    pub(crate) fn get(&self, id: u32) -> Option<&T> {
        self.contains(id).then(|| &self[id])
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..).zip(&self.slots).filter(|it| self.contains(it.0))
    }

    /// Whether it holds more memory than a new one would.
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

    /// Makes the lowest chunk that has room the current one.
    #[cold]
    fn open_next_chunk(&mut self) {
        self.set_open(self.current, self.chunks[self.current] != u64::MAX);
        let word = self.open.iter().position(|&it| it != 0);
        let lowest = word.map(|it| it * CHUNK + self.open[it].trailing_zeros() as usize);
        self.current = lowest.unwrap_or(self.chunks.len());
        if self.current == self.chunks.len() {
            assert!(self.current < u32::MAX as usize / CHUNK, "too many tasks");
            self.chunks.push(0);
            self.open.resize(self.chunks.len().div_ceil(CHUNK), 0);
        }
    }

    fn set_open(&mut self, index: usize, has_room: bool) {
        let word = &mut self.open[index / CHUNK];
        *word = *word & !(1 << (index % CHUNK)) | u64::from(has_room) << (index % CHUNK);
    }

    /// For a chunk that has just got room or become empty. New items move to low chunks, so that the
    /// high ones drain.
    #[cold]
    fn reopen(&mut self, index: usize) {
        self.set_open(index, true);
        if self.chunks[index] != 0 {
            return;
        }
        self.open_next_chunk();
        while self.chunks.len() > self.current + 1 && self.chunks.last() == Some(&0) {
            self.chunks.pop();
            self.set_open(self.chunks.len(), false);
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
