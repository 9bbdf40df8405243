//! How a request to stop reaches a running task.
//!
//! A pool, a batch and a run each have a [`Token`]. A run's token is a child of its batch's and of
//! its pools', and a batch's is a child of the run that started it. A cancel is pushed down this
//! tree, so asking and sleeping cost the same at any depth. A deadline needs nobody to set it:
//! whoever asks or sleeps looks at the clock.
//!
//! A cancel sets the flag and then takes the listeners. A listener registers and then reads the flag.
//! The listeners' lock orders the two, so one of them sees the other.

use std::mem;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::{Arc, Weak};
use std::task::Waker;

use slab::Slab;

use crate::sync::{AtomicBool, Deadline, Instant, Mutex, block_until, earlier};
use crate::unwind;

#[derive(Default)]
pub(crate) struct Token {
    /// `Acquire` pairs with the swap in `cancel`, so a task sees what its canceller did before.
    cancelled: AtomicBool,
    /// Its run is over. `Acquire` in `has_ended` pairs with `Release` in `end`.
    ended: AtomicBool,
    /// The earliest deadline of those above it and its own, on its pool's clock.
    stop_by: Deadline,
    /// As that, with the time limits of batches, at which their owners cancel them.
    due_by: Deadline,
    listeners: Mutex<Slab<Listener>>,
}

enum Listener {
    Child(Weak<Token>),
    Sleeper(Waker),
}

/// Dropping it wakes those who listened for a cancel.
pub(crate) struct Cancelling(Vec<Waker>);

impl Drop for Cancelling {
    fn drop(&mut self) {
        self.0.drain(..).for_each(unwind::wake);
    }
}

impl Token {
    pub(crate) fn new(stop_by: Deadline, due_by: Deadline) -> Arc<Self> {
        Arc::new(Self {
            stop_by,
            due_by: earlier(stop_by, due_by),
            ..Self::default()
        })
    }

    pub(crate) fn due_by(&self) -> Deadline {
        self.due_by
    }

    pub(crate) fn end(&self) {
        self.ended.store(true, Release);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended.load(Acquire)
    }

    /// Has `child` cancelled when this is.
    pub(crate) fn adopt(&self, child: &Arc<Self>) {
        self.listen(Listener::Child(Arc::downgrade(child)));
        if self.cancelled.load(Acquire) {
            child.cancel();
        }
    }

    pub(crate) fn stop_by(&self) -> Deadline {
        self.stop_by
    }

    /// Returns whether this was the first call. No lock may be held.
    pub(crate) fn cancel(&self) -> bool {
        self.begin_cancel().is_some()
    }

    /// Sets the flags of this and all below it, unless it has been cancelled. It runs no users' code.
    pub(crate) fn begin_cancel(&self) -> Option<Cancelling> {
        let (mut rest, mut wakers) = (self.set()?, Vec::new());
        // This is a loop because the tree has no bound on its depth.
        while let Some(listener) = rest.pop() {
            match listener {
                Listener::Child(child) => {
                    rest.extend(child.upgrade().and_then(|it| it.set()).unwrap_or_default());
                }
                Listener::Sleeper(waker) => wakers.push(waker),
            }
        }
        Some(Cancelling(wakers))
    }

    #[inline]
    pub(crate) fn is_cancelled(&self, now: impl FnOnce() -> Instant) -> bool {
        self.cancelled.load(Acquire) || self.stop_by.is_some_and(|at| at <= now())
    }

    /// As [`block_until`], but it also ends, with true, once this is cancelled.
    pub(crate) fn block_until(
        &self,
        deadline: Deadline,
        mut poll: impl FnMut(&Waker) -> bool,
    ) -> bool {
        let mut key = None;
        let ended = block_until(deadline, |waker| {
            let is_first = key.is_none();
            key.get_or_insert_with(|| self.wake_on_cancel(waker.clone()));
            let is_cancelled = self.cancelled.load(Acquire);
            // Even a future that is cancelled already is polled once.
            let is_ready = (is_first || !is_cancelled) && poll(waker);
            is_ready || is_cancelled
        });
        key.into_iter().for_each(|key| self.forget(key));
        ended
    }

    /// Sets the flag, and returns the listeners if it was clear.
    fn set(&self) -> Option<Vec<Listener>> {
        if self.cancelled.swap(true, AcqRel) {
            return None;
        }
        let listeners = mem::take(&mut *self.listeners.lock());
        Some(listeners.into_iter().map(|(_, it)| it).collect())
    }

    /// Returns the key to `forget` it by. The caller must look at the flag afterwards.
    pub(super) fn wake_on_cancel(&self, waker: Waker) -> usize {
        self.listen(Listener::Sleeper(waker))
    }

    fn listen(&self, listener: Listener) -> usize {
        let mut listeners = self.listeners.lock();
        // Sweeping just before the slab would grow spreads the cost over the calls.
        if listeners.len() == listeners.capacity() {
            listeners.retain(|_, it| !matches!(it, Listener::Child(it) if it.strong_count() == 0));
            let kept = listeners.len();
            listeners.reserve(kept);
        }
        listeners.insert(listener)
    }

    pub(super) fn forget(&self, key: usize) {
        let mut listeners = self.listeners.lock();
        // After a cancel, the key may name a listener that came later.
        let _dropped_last = (!self.cancelled.load(Acquire)).then(|| listeners.remove(key));
        drop(listeners);
    }
}
