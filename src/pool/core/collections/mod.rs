//! Containers that take constant or logarithmic time, and give their memory back as they empty.

mod arena;
mod heap;
mod list;

pub(super) use arena::Arena;
pub(super) use heap::Heap;
pub(super) use list::{Linked, Links, List, linked};

use std::hash::Hash;

use crate::task::WordMap;

/// How many items a container keeps room for, however few it has.
const KEPT: usize = 128;

/// Whether a container has so much more room than items that it is to shrink.
fn is_sparse(len: usize, capacity: usize) -> bool {
    capacity > 2 * KEPT && len < capacity / 8
}

/// Removes a key, and shrinks the map if that leaves it mostly empty.
#[inline]
pub(super) fn remove_from<K: Eq + Hash, V>(map: &mut WordMap<K, V>, key: &K) -> Option<V> {
    let value = map.remove(key);
    // Removals lower the capacity that a map reports, so an empty one is always shrunk.
    if map.is_empty() || is_sparse(map.len(), map.capacity()) {
        map.shrink_to(KEPT.max(2 * map.len()));
    }
    value
}
