//! A slab in chunks. One slab would keep the memory of its longest backlog for ever.

use std::collections::BTreeSet;
use std::mem;
use std::ops::{Index, IndexMut};

use slab::Slab;

use super::is_sparse;

const CHUNK: usize = 64;

pub(crate) struct Arena<T> {
    chunks: Vec<Slab<T>>,
    /// The chunk that takes new items. It is the only one that keeps its memory while it is empty.
    current: usize,
    /// The other chunks that have room.
    open: BTreeSet<usize>,
    len: usize,
}

impl<T> Default for Arena<T> {
    fn default() -> Self {
        Self {
            chunks: vec![Slab::new()],
            current: 0,
            open: BTreeSet::new(),
            len: 0,
        }
    }
}

impl<T> Arena<T> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn insert(&mut self, item: T) -> u32 {
        if self.chunks[self.current].len() == CHUNK {
            self.open_next_chunk();
        }
        self.len += 1;
        (self.current * CHUNK + self.chunks[self.current].insert(item)) as u32
    }

    #[inline]
    pub(crate) fn remove(&mut self, id: u32) -> T {
        let index = id as usize / CHUNK;
        let chunk = &mut self.chunks[index];
        let item = chunk.remove(id as usize % CHUNK);
        self.len -= 1;
        if index != self.current && (chunk.is_empty() || chunk.len() == CHUNK - 1) {
            self.reopen(index);
        }
        item
    }

    #[inline]
    pub(crate) fn get(&self, id: u32) -> Option<&T> {
        (self.chunks.get(id as usize / CHUNK)?).get(id as usize % CHUNK)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        self.chunks.iter().enumerate().flat_map(|(index, chunk)| {
            (chunk.iter()).map(move |(slot, item)| ((index * CHUNK + slot) as u32, item))
        })
    }

    /// Whether it holds more memory than a new one would.
    #[inline]
    pub(crate) fn has_grown(&self) -> bool {
        self.chunks.len() > 1
    }

    pub(crate) fn ids(&self) -> Vec<u32> {
        self.iter().map(|(id, _)| id).collect()
    }

    #[cold]
    fn open_next_chunk(&mut self) {
        self.current = self.open.pop_first().unwrap_or(self.chunks.len());
        if self.current == self.chunks.len() {
            assert!(self.current < u32::MAX as usize / CHUNK, "too many tasks");
            self.chunks.push(Slab::new());
        }
        let chunk = &mut self.chunks[self.current];
        chunk.reserve_exact(CHUNK - chunk.len());
    }

    /// For a chunk that has just got room or become empty. New items move to low chunks, so that the
    /// high ones drain.
    #[cold]
    fn reopen(&mut self, mut index: usize) {
        if self.chunks[index].is_empty() && index < self.current {
            self.chunks[index].clear();
            self.open.remove(&index);
            mem::swap(&mut index, &mut self.current);
        }
        match self.chunks[index].len() {
            CHUNK => return,
            0 => self.chunks[index] = Slab::new(),
            _ => {}
        }
        self.open.insert(index);
        while self.chunks.len() > self.current + 1 && self.chunks.last().is_some_and(Slab::is_empty)
        {
            self.chunks.pop();
            self.open.pop_last();
        }
        if is_sparse(self.chunks.len(), self.chunks.capacity()) {
            self.chunks.shrink_to(2 * self.chunks.len());
        }
    }
}

impl<T> Index<u32> for Arena<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        &self.chunks[id as usize / CHUNK][id as usize % CHUNK]
    }
}

impl<T> IndexMut<u32> for Arena<T> {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.chunks[id as usize / CHUNK][id as usize % CHUNK]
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
