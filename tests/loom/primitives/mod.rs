//! The names of `src/sync/primitives.rs`, on loom. The crate includes this in place of that for the models.
//!
//! Each promises no more than the real one documents, so that code which needs more fails there.
//! All of a model's threads share one real thread and switch only at loom's operations. So the `std`
//! locks and cells in here are never contended, and order nothing that loom can see.

mod atomic;
mod channel;
mod clock;
pub(crate) mod thread;

use std::time::Duration;

pub(crate) use crossbeam_utils::CachePadded;
pub(crate) use loom::sync::MutexGuard;

pub(crate) use atomic::{AtomicBool, AtomicU8, AtomicUsize};
pub(crate) use channel::{Receiver, Sender, unbounded};
pub(super) use clock::uptime;

/// loom's macro does not take a `const` block as it is written, but does as an expression.
macro_rules! model_local {
    ($($(#[$doc:meta])* $vis:vis static $name:ident: $type:ty = $init:expr);+ $(;)?) => {
        loom::thread_local!($($(#[$doc])* $vis static $name: $type = $init;)+);
    };
}
pub(crate) use model_local as thread_local;

/// Loom's threads have stacks of its own making, which the system knows nothing of.
pub(crate) fn remaining_stack() -> Option<usize> {
    Some(usize::MAX)
}

pub(crate) fn grow_stack<R>(_: usize, f: impl FnOnce() -> R) -> R {
    f()
}

#[derive(Default)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().expect("a model ends at its first panic")
    }

    pub(crate) fn into_inner(self) -> T {
        self.0
            .into_inner()
            .expect("a model ends at its first panic")
    }
}

/// Polls once. Loom tries that one look before and after whatever it might see.
pub(crate) fn spin_until(_: Duration, _: Duration, mut ready: impl FnMut() -> bool) -> bool {
    ready()
}

pub(crate) fn lock_busy<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock()
}
