//! The state word of a task that more than one party can reach.
//!
//! ```text
//!     queue, unqueue        claim
//! UNQUEUED ◀──────▶ QUEUED ─────▶ CLAIMED ──▶ DONE
//!  ▲ │                             ▲ │
//!  │ └──────────── claim ──────────┘ │
//!  └──────────────── release ────────┘
//! ```
//!
//! 1. An `UNQUEUED` task holds no place: it is being submitted, waits for its time, or is a `Job`.
//!    The exception is a future that has paused, which is *suspended* and keeps its place.
//! 2. A `QUEUED` task holds a place.
//! 3. A thread, a joiner, a cancel, a deadline, an eviction and a shutdown may all try to claim it.
//!    One succeeds. Only that one touches the closure, gives the place back, and moves the task on.
//!
//! 4. A `QUEUED` task is claimed only under the lock that counts it: the pool's, or its deque's.
//!
//! Until it is submitted, a task has one owner, which may change the word by a plain store.
//! Every change releases and every read acquires, each the partner of the change before it.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use crate::sync::AtomicU8;

const UNQUEUED: u8 = 0;
const QUEUED: u8 = 1;
const CLAIMED: u8 = 2;
const DONE: u8 = 3;
const PHASE: u8 = 0b11;

/// Somebody asked the task to stop.
const CANCELLED: u8 = 1 << 2;
/// The handle is gone.
const DETACHED: u8 = 1 << 3;
/// It belongs to a batch or a series, or has paused, so it is never evicted or handed back.
const UNEVICTABLE: u8 = 1 << 4;

/// It was queued in a thread's own deque.
const LOCAL: u8 = 1 << 5;

/// It is a future, and a poll of it has ended.
const PAUSED: u8 = 1 << 6;
/// It is a future, and has been woken since its last poll began.
const WOKEN: u8 = 1 << 7;

pub(crate) struct State(AtomicU8);

/// What becomes of a future whose poll has ended.
#[derive(Clone, Copy, PartialEq)]
#[must_use]
pub(crate) enum Paused {
    Suspended,
    /// It is marked as queued.
    Woken,
    /// The caller still has the claim, and must abort it.
    Cancelled,
}

/// Where a task waited when it was claimed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Waited {
    Unqueued,
    InQueue,
    InDeque,
}

/// What a request to stop achieved.
#[must_use]
pub(crate) enum Stop {
    /// Nothing, because nobody has claimed the task. The caller may try to.
    Unclaimed,
    /// Somebody has claimed it, and this is the first request to stop.
    Signalled,
    /// It has finished, or has been asked before.
    Needless,
}

impl State {
    #[inline]
    pub(super) fn new() -> Self {
        Self(AtomicU8::new(UNQUEUED))
    }

    /// Queues a task that nobody else can reach yet.
    #[inline]
    pub(super) fn queue_new(&self, local: bool) {
        let flag = if local { LOCAL } else { 0 };
        self.0.store(self.0.load(Acquire) | QUEUED | flag, Release);
    }

    #[must_use]
    pub(crate) fn queue(&self, local: bool) -> bool {
        let queued = if local { QUEUED | LOCAL } else { QUEUED };
        let queue = |word| (word & PHASE == UNQUEUED).then_some(word & !LOCAL | queued);
        self.0.fetch_update(AcqRel, Acquire, queue).is_ok()
    }

    #[must_use]
    pub(crate) fn unqueue(&self) -> bool {
        self.shift(QUEUED, UNQUEUED)
    }

    #[must_use]
    #[inline]
    pub(crate) fn claim_queued(&self) -> bool {
        self.shift(QUEUED, CLAIMED)
    }

    #[must_use]
    pub(crate) fn claim_unqueued(&self) -> bool {
        self.shift(UNQUEUED, CLAIMED)
    }

    /// Claims the task wherever it waits.
    #[must_use]
    pub(crate) fn claim(&self) -> Option<Waited> {
        let claim = |word| (word & PHASE < CLAIMED).then_some(word & !PHASE | CLAIMED);
        self.0.fetch_update(AcqRel, Acquire, claim).ok().map(waited)
    }

    /// Asks a task that has been claimed to stop.
    pub(crate) fn request_stop(&self) -> Stop {
        let flag = |word| (word & (PHASE | CANCELLED) == CLAIMED).then_some(word | CANCELLED);
        match self.0.fetch_update(AcqRel, Acquire, flag) {
            Ok(_) => Stop::Signalled,
            Err(word) if word & PHASE < CLAIMED => Stop::Unclaimed,
            Err(_) => Stop::Needless,
        }
    }

    /// Gives up a claim, so that the task can wait again. It fails if the task was cancelled
    /// meanwhile: the caller still has the claim, and must abort it.
    #[must_use]
    pub(crate) fn release(&self) -> bool {
        let release = |word| (word & CANCELLED == 0).then_some(word & !PHASE | UNQUEUED);
        self.0.fetch_update(AcqRel, Acquire, release).is_ok()
    }

    /// Forgets the wake-ups so far. It acquires what their wakers wrote, for the poll to see.
    pub(super) fn begin_poll(&self) {
        self.0.fetch_and(!WOKEN, AcqRel);
    }

    /// Gives up the claim on a future that is pending. Only under the pool's lock.
    pub(crate) fn pause(&self) -> Paused {
        let next = |word: u8| match (word & CANCELLED, word & WOKEN) {
            (0, 0) => (Paused::Suspended, UNQUEUED),
            (0, _) => (Paused::Woken, QUEUED),
            _ => (Paused::Cancelled, CLAIMED),
        };
        let pause = |word| Some(word & !PHASE | next(word).1 | PAUSED | UNEVICTABLE);
        let (Ok(word) | Err(word)) = self.0.fetch_update(AcqRel, Acquire, pause);
        next(word).0
    }

    /// Returns whether the future is suspended and the caller is the one to queue it.
    #[must_use]
    pub(super) fn wake(&self) -> bool {
        self.0.fetch_or(WOKEN, AcqRel) & (PHASE | WOKEN) == UNQUEUED
    }

    pub(crate) fn has_paused(&self) -> bool {
        self.bits(PAUSED) != 0
    }

    pub(crate) fn is_suspended(&self) -> bool {
        self.bits(PHASE | PAUSED) == UNQUEUED | PAUSED
    }

    #[inline]
    pub(super) fn finish(&self) {
        self.0.fetch_or(DONE, AcqRel);
    }

    pub(super) fn detach(&self) {
        self.0.fetch_or(DETACHED, AcqRel);
    }

    /// Only while nobody else can reach the task.
    pub(super) fn set_unevictable(&self) {
        self.0.store(self.0.load(Acquire) | UNEVICTABLE, Release);
    }

    pub(crate) fn is_queued(&self) -> bool {
        self.bits(PHASE) == QUEUED
    }

    pub(crate) fn is_local(&self) -> bool {
        self.bits(LOCAL) != 0
    }

    pub(crate) fn is_unclaimed(&self) -> bool {
        self.bits(PHASE) < CLAIMED
    }

    #[inline]
    pub(crate) fn is_done(&self) -> bool {
        self.bits(PHASE) == DONE
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.bits(CANCELLED) != 0
    }

    #[inline]
    pub(super) fn is_detached(&self) -> bool {
        self.bits(DETACHED) != 0
    }

    pub(super) fn is_unevictable(&self) -> bool {
        self.bits(UNEVICTABLE) != 0
    }

    #[inline]
    fn bits(&self, mask: u8) -> u8 {
        self.0.load(Acquire) & mask
    }

    #[inline]
    fn shift(&self, from: u8, to: u8) -> bool {
        let shift = |word| (word & PHASE == from).then_some(word & !PHASE | to);
        self.0.fetch_update(AcqRel, Acquire, shift).is_ok()
    }
}

fn waited(word: u8) -> Waited {
    match (word & PHASE, word & LOCAL) {
        (QUEUED, 0) => Waited::InQueue,
        (QUEUED, _) => Waited::InDeque,
        _ => Waited::Unqueued,
    }
}
