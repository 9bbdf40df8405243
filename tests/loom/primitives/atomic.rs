//! Atomics whose `SeqCst` accesses are sequentially consistent, which loom's own are not.
//!
//! Loom lets a `SeqCst` load return a stale value, and so reports races that cannot happen. A fence
//! round each access would stop that, but would also order other memory, and so stand in for
//! any ordering that the pool had left out. Instead, a `SeqCst` load is an exchange that fails and a
//! `SeqCst` store is a swap. Both meet the newest value, so all such accesses fall into the one order
//! in which loom ran them, and to other memory they are only acquire and release.
//!
//! Weaker accesses are loom's own, stale values and all, after a [`Turnstile`].

// The whole family, whichever of it the pool uses today.
#![allow(dead_code)]

use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};

/// Has loom try every order of the weak accesses to one atomic.
///
/// Loom remembers only the last access to each. If one thread loads, and another loads and then
/// writes, it forgets the first load and never tries it after the write. An exchange that fails
/// conflicts with every other, and with `Relaxed` it orders nothing.
#[derive(Debug, Default)]
struct Turnstile(loom::sync::atomic::AtomicBool);

impl Turnstile {
    fn pass(&self, order: Ordering) {
        if order != SeqCst {
            _ = self.0.compare_exchange(true, true, Relaxed, Relaxed);
        }
    }
}

macro_rules! writes {
    ($int:ty: $($method:ident)+) => {$(
        pub(crate) fn $method(&self, value: $int, order: Ordering) -> $int {
            self.turnstile.pass(order);
            let old = self.value.$method(value, order);
            self.wrote(order);
            old
        }
    )+};
}

macro_rules! integer {
    ($name:ident, $int:ty) => {
        #[derive(Debug, Default)]
        pub(crate) struct $name {
            value: loom::sync::atomic::$name,
            turnstile: Turnstile,
            /// The newest write was not `SeqCst`, so even a `SeqCst` load may miss it.
            weak: std::sync::atomic::AtomicBool,
        }

        impl $name {
            pub(crate) fn new(value: $int) -> Self {
                Self {
                    value: loom::sync::atomic::$name::new(value),
                    turnstile: Turnstile::default(),
                    weak: false.into(),
                }
            }

            pub(crate) fn load(&self, order: Ordering) -> $int {
                self.turnstile.pass(order);
                if order != SeqCst || self.weak.load(Relaxed) {
                    return self.value.load(order);
                }
                // Should it ever match, the exchange changes nothing.
                const UNLIKELY: $int = <$int>::MAX / 3;
                let (Ok(value) | Err(value)) = self
                    .value
                    .compare_exchange(UNLIKELY, UNLIKELY, SeqCst, SeqCst);
                value
            }

            pub(crate) fn store(&self, value: $int, order: Ordering) {
                self.turnstile.pass(order);
                if order == SeqCst {
                    self.value.swap(value, order);
                } else {
                    self.value.store(value, order);
                }
                self.wrote(order);
            }

            writes!($int: swap fetch_add fetch_sub fetch_and fetch_or fetch_max fetch_min);

            pub(crate) fn compare_exchange(
                &self,
                old: $int,
                new: $int,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$int, $int> {
                self.turnstile.pass(success);
                self.value
                    .compare_exchange(old, new, success, failure)
                    .inspect(|_| self.wrote(success))
            }

            pub(crate) fn fetch_update(
                &self,
                success: Ordering,
                failure: Ordering,
                mut update: impl FnMut($int) -> Option<$int>,
            ) -> Result<$int, $int> {
                let mut old = self.load(failure);
                while let Some(new) = update(old) {
                    match self.compare_exchange(old, new, success, failure) {
                        Ok(_) => return Ok(old),
                        Err(newer) => old = newer,
                    }
                }
                Err(old)
            }

            fn wrote(&self, order: Ordering) {
                self.weak.store(order != SeqCst, Relaxed);
            }
        }
    };
}

integer!(AtomicU8, u8);
integer!(AtomicU64, u64);
integer!(AtomicUsize, usize);

#[derive(Debug, Default)]
pub(crate) struct AtomicBool(AtomicU8);

impl AtomicBool {
    pub(crate) fn new(value: bool) -> Self {
        Self(AtomicU8::new(value.into()))
    }

    pub(crate) fn load(&self, order: Ordering) -> bool {
        self.0.load(order) != 0
    }

    pub(crate) fn store(&self, value: bool, order: Ordering) {
        self.0.store(value.into(), order);
    }

    pub(crate) fn swap(&self, value: bool, order: Ordering) -> bool {
        self.0.swap(value.into(), order) != 0
    }
}
