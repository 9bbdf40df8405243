//! What is known about each task of a round, independently of the pool.

use std::fmt;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

/// Something that happens to a task at most once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fact {
    /// It was given a `run_within` or a `finish_within` that it may reach.
    TimeLimited,
    /// It was given a tenant, a key, a priority or a deadline.
    HasOptions,
    // What the task's own values saw.
    /// It is a future, and has had its first poll. It has `Started` only in its last.
    Polled,
    /// It is sure to have ended after its `run_within`.
    Overran,
    Started,
    /// Its submitter, a handler or the caller of `shutdown_now` ran it.
    StartedOutside,
    /// It was run from the jobs that `shutdown_now` returned.
    HandedBack,
    Returned,
    Panicked,
    ClosureDropped,
    ResultDropped,
    /// Its `on_cancel` closure was called.
    Notified,
    GuardDropped,
    // What the submit said. A batch may leave that unsaid.
    Accepted,
    Refused,
    // What the handle said.
    CancelWon,
    ToldValue,
    ToldPanicked,
    ToldCancelled,
    ToldDiscarded,
    ToldExpired,
}

impl Fact {
    const ALL: [Self; 21] = {
        use Fact::*;
        [
            TimeLimited,
            HasOptions,
            Polled,
            Overran,
            Started,
            StartedOutside,
            HandedBack,
            Returned,
            Panicked,
            ClosureDropped,
            ResultDropped,
            Notified,
            GuardDropped,
            Accepted,
            Refused,
            CancelWon,
            ToldValue,
            ToldPanicked,
            ToldCancelled,
            ToldDiscarded,
            ToldExpired,
        ]
    };

    fn bit(self) -> u32 {
        1 << self as u32
    }
}

#[derive(Clone, Copy)]
pub struct Facts(u32);

impl Facts {
    pub fn has(self, fact: Fact) -> bool {
        self.0 & fact.bit() != 0
    }

    pub fn workload(self) -> usize {
        (self.0 >> WORKLOAD_SHIFT) as usize & 3
    }

    /// The move that made the task, as an index into `MOVES`.
    pub fn origin(self) -> usize {
        (self.0 >> ORIGIN_SHIFT) as usize
    }
}

impl fmt::Debug for Facts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set()
            .entries(Fact::ALL.iter().filter(|fact| self.has(**fact)))
            .finish()
    }
}

/// A task's place in the ledger.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Id(u32);

/// Every access is `Relaxed`, so that the ledger adds no ordering that would hide the pool's lack
/// of it. The audit comes after every thread has been joined.
pub struct Ledger {
    /// The facts, with the task's workload and origin above them.
    entries: Vec<AtomicU32>,
    issued: AtomicUsize,
}

const WORKLOAD_SHIFT: u32 = 22;
const ORIGIN_SHIFT: u32 = 24;

impl Ledger {
    pub fn new(tasks: usize) -> Self {
        let entries = (0..tasks).map(|_| AtomicU32::new(0)).collect();
        Self {
            entries,
            issued: AtomicUsize::new(0),
        }
    }

    /// Opens an entry, unless the round has had all of its tasks.
    pub fn issue(&self, workload: usize, origin: u8) -> Option<Id> {
        let entry = (workload as u32) << WORKLOAD_SHIFT | u32::from(origin) << ORIGIN_SHIFT;
        let index = self.issued.fetch_add(1, Relaxed);
        self.entries.get(index)?.store(entry, Relaxed);
        Some(Id(index as u32))
    }

    pub fn issued(&self) -> usize {
        self.issued.load(Relaxed).min(self.entries.len())
    }

    #[track_caller]
    pub fn note(&self, id: Id, fact: Fact) {
        let before = Facts(self.entries[id.0 as usize].fetch_or(fact.bit(), Relaxed));
        assert!(
            !before.has(fact),
            "{id:?}: {fact:?} happened twice: {before:?}"
        );
    }

    /// For a fact that may have been noted before.
    pub fn note_again(&self, id: Id, fact: Fact) {
        self.entries[id.0 as usize].fetch_or(fact.bit(), Relaxed);
    }

    pub fn facts(&self, id: Id) -> Facts {
        Facts(self.entries[id.0 as usize].load(Relaxed))
    }

    pub fn all(&self) -> impl Iterator<Item = (Id, Facts)> {
        (0..self.issued() as u32).map(|index| (Id(index), self.facts(Id(index))))
    }
}
