//! The names by which a pool knows tasks, threads, tenants and order keys.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher, RandomState};
use std::num::NonZero;
use std::sync::LazyLock;

/// A workload's index in its pool. It is used again once the workload is gone.
pub(crate) type WorkloadId = u32;
/// A task's index in its workload's queue. It is used again once the task is gone.
pub(crate) type EntryId = u32;
/// A thread's index in its pool. It is used again once the thread is gone.
pub(crate) type ThreadId = u32;

/// One stay of a task in a queue, in a line, in a job or on a thread. It never names another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TaskId {
    /// It rises with each stay in the pool.
    pub(crate) serial: u64,
    pub(crate) workload: WorkloadId,
    pub(crate) entry: EntryId,
}

/// The address of something that outlives its mention. It is only ever compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id(usize);

impl Id {
    #[inline]
    pub(crate) fn of<T: ?Sized>(value: &T) -> Self {
        Self::at(value)
    }

    #[inline]
    pub(crate) fn at<T: ?Sized>(pointer: *const T) -> Self {
        Self(pointer.addr())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TenantId(NonZero<u64>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct OrderKey(NonZero<u64>);

impl TenantId {
    pub(crate) fn of(value: impl Hash) -> Self {
        Self(fingerprint(value))
    }
}

impl OrderKey {
    pub(crate) fn of(value: impl Hash) -> Self {
        Self(fingerprint(value))
    }
}

/// The hash's key is secret, so nobody can choose values that collide.
fn fingerprint(value: impl Hash) -> NonZero<u64> {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let mut hasher = ByValue(KEY.build_hasher());
    value.hash(&mut hasher);
    NonZero::new(hasher.finish()).unwrap_or(NonZero::<u64>::MIN)
}

/// Hashes an integer by its value, so that `7_u32` and `7_i64` are one tenant or key.
struct ByValue(DefaultHasher);

impl ByValue {
    #[inline]
    fn write_number(&mut self, is_negative: bool, magnitude: u128) {
        match u64::try_from(magnitude) {
            Ok(small) if !is_negative && small < u64::MAX => self.0.write_u64(small),
            _ => (u64::MAX, is_negative, magnitude).hash(&mut self.0),
        }
    }
}

macro_rules! write_by_value {
    ($($unsigned:ident($u:ty), $signed:ident($i:ty);)*) => {$(
        #[inline]
        fn $unsigned(&mut self, number: $u) {
            self.write_number(false, number as u128);
        }

        #[inline]
        fn $signed(&mut self, number: $i) {
            self.write_number(number < 0, number.unsigned_abs() as u128);
        }
    )*};
}

impl Hasher for ByValue {
    write_by_value! {
        write_u8(u8), write_i8(i8);
        write_u16(u16), write_i16(i16);
        write_u32(u32), write_i32(i32);
        write_u64(u64), write_i64(i64);
        write_u128(u128), write_i128(i128);
        write_usize(usize), write_isize(isize);
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.write(bytes);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0.finish()
    }
}

/// A map from these names. Users cannot choose them, so one multiplication hashes them.
pub(crate) type WordMap<K, V> = HashMap<K, V, BuildHasherDefault<WordHasher>>;

#[derive(Default)]
pub(crate) struct WordHasher(u64);

impl Hasher for WordHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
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
