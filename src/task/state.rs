//! The state word of a task with a handle.
//!
//! Where a task waits is the pool's business, under its lock. This word settles the races that
//! happen outside that lock, and each is between two read-modify-writes of it. So whichever comes
//! second sees the first.
//!
//! 1. **The end and a waker.** A handle stores its waker and sets `AWAITED`. The task sets `DONE`.
//! 2. **The end and a dropped handle**, which sets `DETACHED`. The second disposes of the result.
//! 3. **A wake-up and the end of a poll.** A waker sets `WOKEN`, and the poll's thread `SUSPENDED`.
//!    The second queues the future. A waker needs the pool's lock for that, which the thread holds
//!    as it sets its flag, so the future has been counted as suspended by then.
//!
//! Every change releases and every read acquires, each the partner of the change before it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::EntryId;
use crate::sync::AtomicU8;

const DONE: u8 = 1;
const AWAITED: u8 = 1 << 1;
const DETACHED: u8 = 1 << 2;
/// The handle was gone as the closure returned, so no result was kept.
const UNHEARD: u8 = 1 << 3;
/// The handle went before the task was done.
const ABANDONED: u8 = 1 << 4;
const WOKEN: u8 = 1 << 5;
const SUSPENDED: u8 = 1 << 6;

pub(crate) struct State {
    flags: AtomicU8,
    /// `Relaxed` is enough, because it is used only under the pool's lock.
    entry: AtomicU32,
}

impl State {
    #[inline]
    pub(super) fn new() -> Self {
        Self {
            flags: AtomicU8::new(0),
            entry: AtomicU32::new(EntryId::MAX),
        }
    }

    /// Where its workload last had it. That entry may be another task's by now.
    #[inline]
    pub(crate) fn entry(&self) -> EntryId {
        self.entry.load(Relaxed)
    }

    #[inline]
    pub(crate) fn set_entry(&self, entry: EntryId) {
        self.entry.store(entry, Relaxed);
    }

    /// Returns whether there is a waker to wake, or a result that nobody will take.
    #[inline]
    #[must_use]
    pub(super) fn finish(&self) -> bool {
        let before = self.set(DONE);
        before & (AWAITED | DETACHED) != 0 && before & UNHEARD == 0
    }

    /// Returns whether the task is done.
    #[must_use]
    pub(super) fn set_awaited(&self) -> bool {
        self.set(AWAITED) & DONE != 0
    }

    /// Returns whether the task is done, so that the caller is to dispose of its result.
    #[must_use]
    pub(super) fn detach(&self) -> bool {
        let detach = |it| Some(it | DETACHED | if it & DONE == 0 { ABANDONED } else { 0 });
        let (Ok(before) | Err(before)) = self.flags.fetch_update(AcqRel, Acquire, detach);
        before & DONE != 0
    }

    /// Whether whoever ended the task is to dispose of its result.
    pub(super) fn was_detached_first(&self) -> bool {
        self.flags.load(Acquire) & ABANDONED != 0
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.flags.load(Acquire) & AWAITED != 0
    }

    pub(super) fn set_unheard(&self) {
        self.set(UNHEARD);
    }

    /// Forgets the wake-ups so far. It acquires what their wakers wrote, for the poll to see.
    pub(super) fn begin_poll(&self) {
        self.flags.fetch_and(!(WOKEN | SUSPENDED), AcqRel);
    }

    /// Returns whether the future has been woken during its poll. Only under the pool's lock.
    #[must_use]
    pub(crate) fn suspend(&self) -> bool {
        self.set(SUSPENDED) & WOKEN != 0
    }

    /// Returns whether the future is suspended and the caller is the one to queue it.
    #[must_use]
    pub(super) fn wake(&self) -> bool {
        self.set(WOKEN) & (SUSPENDED | WOKEN) == SUSPENDED
    }

    #[inline]
    pub(crate) fn is_done(&self) -> bool {
        self.flags.load(Acquire) & DONE != 0
    }

    #[inline]
    pub(crate) fn is_detached(&self) -> bool {
        self.flags.load(Acquire) & DETACHED != 0
    }

    #[inline]
    fn set(&self, flag: u8) -> u8 {
        self.flags.fetch_or(flag, AcqRel)
    }
}
