//! What a task's options mean to the scheduler.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, Hash, Hasher, RandomState};
use std::num::NonZero;
use std::sync::LazyLock;

use crate::priority::Priority;

/// How much of its workload's limit a running task uses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Weight {
    Units(usize),
    Exclusive,
}

impl Weight {
    pub(crate) const ONE: Self = Self::Units(1);
}

/// A tenant or an order key. The hash's key is secret, so nobody can choose values that collide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Tag(NonZero<u64>);

impl Tag {
    pub(crate) fn of(value: impl Hash) -> Self {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(NonZero::new(KEY.hash_one(value)).unwrap_or(NonZero::<u64>::MIN))
    }
}

/// A map from tags or addresses. Users cannot choose those, so one multiplication hashes them.
pub(crate) type WordMap<K, V> = HashMap<K, V, BuildHasherDefault<WordHasher>>;

#[derive(Default)]
pub(crate) struct WordHasher(u64);

impl Hasher for WordHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, word: u64) {
        self.0 = (self.0 ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    fn finish(&self) -> u64 {
        // The table uses the low bits, and the product's best bits are its high ones.
        self.0.rotate_left(26)
    }
}

/// What a task holds in its workload while it runs, besides its place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Footprint {
    pub(crate) weight: Weight,
    /// `None` follows the workload's.
    pub(crate) priority: Option<Priority>,
    pub(crate) tenant: Option<Tag>,
    pub(crate) order: Option<Tag>,
}

impl Footprint {
    /// That of a task that chooses nothing.
    pub(crate) const PLAIN: Self = Self {
        weight: Weight::ONE,
        priority: None,
        tenant: None,
        order: None,
    };

    #[inline]
    pub(crate) fn is_tagged(&self) -> bool {
        self.tenant.is_some() || self.order.is_some()
    }

    /// Whether it has the priority and the weight of a task that chooses neither.
    #[inline]
    pub(crate) fn is_ordinary(&self) -> bool {
        self.weight == Weight::ONE && self.priority.is_none()
    }

    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.is_ordinary() && !self.is_tagged()
    }
}

impl Default for Footprint {
    fn default() -> Self {
        Self::PLAIN
    }
}
