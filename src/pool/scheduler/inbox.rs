//! Submitting without the pool's lock.
//!
//! A workload whose next tasks need no decision gets a *lease*: so many places, set aside in an
//! inbox. A submitter then only appends under the inbox's own lock, whose cache line stays with it.
//! Workers take a whole inbox at once, and only when the workload's queue has run dry. Whoever needs
//! exact figures, or is about to change what the lease assumed, recalls it first. So a lease changes
//! the cost of a submit and never its outcome.
//!
//! # Why no task is left in an inbox beside a sleeper
//!
//! The bad case would be:
//!
//! ```text
//! submitter: ...................... push, see nobody to wake
//! worker:    look (inbox empty) .................................. sleep
//! ```
//!
//! But both sides go through one word, the *doorbell*. A push to an empty inbox sets that inbox's
//! bit, and whoever leaves the pool with sleepers and no searcher sets `ARMED`. Each is a
//! read-modify-write that returns the other's bit, so whichever comes second sees the first. Either
//! the submitter takes the pool's lock to wake a sleeper, or the other collects the inbox. A push to
//! an inbox that is not empty needs neither, since the inbox is taken whole.
//!
//! `Relaxed` is enough for the doorbell. The argument needs only the order of changes to that one
//! word, and the tasks themselves pass through the inbox's lock.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use crate::pool::workload::{KEPT_CAPACITY, Key, push_back};
use crate::sync::{AtomicUsize, CachePadded, Deadline, Mutex, MutexGuard};
use crate::task::{Footprint, Task};

/// How many workloads can have a lease at once. Those whose keys collide take turns.
pub(super) const INBOXES: usize = 8;

/// The bits of the inboxes that have tasks.
const PENDING: usize = (1 << INBOXES) - 1;
/// A task that arrives has to wake a sleeper.
const ARMED: usize = 1 << INBOXES;
/// There is work elsewhere for the spinner.
const RUNG: usize = ARMED << 1;

#[derive(Default)]
pub(in crate::pool) struct Inboxes {
    doorbell: CachePadded<AtomicUsize>,
    inboxes: [CachePadded<Mutex<Inbox>>; INBOXES],
}

#[derive(Default)]
struct Inbox {
    key: Key,
    terms: Terms,
    /// Some task has to be looked at when it is queued.
    mixed: bool,
    tasks: VecDeque<Task>,
}

/// What a lease still accepts.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms {
    pub(super) places: usize,
    /// The timer reviews the workload by then, so a later deadline needs nothing more.
    pub(super) reviewed_by: Deadline,
    /// `None` if it takes no task with a tenant or an order key. Otherwise, how many of its last
    /// places a tenant's task cannot be sure to be entitled to.
    pub(super) beyond_tenants: Option<usize>,
}

impl Terms {
    #[inline]
    fn cover(&self, task: &Footprint, deadline: Deadline) -> bool {
        let floor = match self.beyond_tenants {
            None if task.is_tagged() => return false,
            Some(places) if task.tenant.is_some() => places,
            _ => 0,
        };
        let is_watched = |at| self.reviewed_by.is_some_and(|review| review <= at);
        self.places > floor && deadline.is_none_or(is_watched)
    }
}

/// A place in a locked inbox.
pub(in crate::pool) struct Vacancy<'a> {
    inbox: MutexGuard<'a, Inbox>,
    doorbell: &'a AtomicUsize,
}

impl Vacancy<'_> {
    /// Returns whether the caller must take the pool's lock, which wakes a sleeper.
    #[inline(always)]
    #[must_use]
    pub(in crate::pool) fn fill(mut self, task: Task) -> bool {
        task.mark_new_queued(false);
        push_back(&mut self.inbox.tasks, task);
        let bit = 1 << (self.inbox.key % INBOXES);
        self.inbox.tasks.len() == 1 && self.doorbell.fetch_or(bit, Relaxed) & ARMED != 0
    }
}

/// What an inbox held besides its tasks.
pub(super) struct Taken {
    pub(super) plain: bool,
    /// Its unused places, if the lease has ended.
    pub(super) returned: usize,
}

impl Inboxes {
    /// Takes a place under the workload's lease, for a new task of ordinary priority and weight.
    ///
    /// The task comes in a second step, so that its submitter can build it where it is to lie.
    #[inline]
    pub(in crate::pool) fn reserve(
        &self,
        key: Key,
        task: &Footprint,
        deadline: Deadline,
    ) -> Option<Vacancy<'_>> {
        let mut inbox = self.inboxes[key % INBOXES].lock();
        if inbox.key != key || !inbox.terms.cover(task, deadline) {
            return None;
        }
        inbox.terms.places -= 1;
        inbox.mixed |= deadline.is_some() || task.is_tagged();
        let doorbell = &self.doorbell;
        Some(Vacancy { inbox, doorbell })
    }

    /// Whether the spinner should come and look.
    #[inline]
    pub(in crate::pool) fn has_news(&self) -> bool {
        self.doorbell.load(Relaxed) & !ARMED != 0
    }

    /// The inbox must be empty, and have no lease.
    pub(super) fn lease(&self, key: Key, terms: Terms) {
        let mut inbox = self.inboxes[key % INBOXES].lock();
        (inbox.key, inbox.terms) = (key, terms);
    }

    /// Swaps the inbox's tasks with the empty `buffer`.
    pub(super) fn take(&self, slot: usize, recall: bool, buffer: &mut VecDeque<Task>) -> Taken {
        if recall {
            buffer.shrink_to(KEPT_CAPACITY);
        }
        let mut inbox = self.inboxes[slot].lock();
        mem::swap(&mut inbox.tasks, buffer);
        if !buffer.is_empty() {
            self.doorbell.fetch_and(!(1 << slot), Relaxed);
        }
        Taken {
            plain: !mem::take(&mut inbox.mixed),
            returned: if recall {
                mem::take(&mut inbox.terms.places)
            } else {
                0
            },
        }
    }

    /// A bit for each inbox that has tasks.
    #[inline]
    pub(super) fn pending(&self) -> usize {
        self.doorbell.load(Relaxed) & PENDING
    }

    /// Has the next task that arrives wake a sleeper. Returns whether some have arrived already.
    pub(super) fn arm(&self) -> bool {
        self.doorbell.fetch_or(ARMED, Relaxed) & PENDING != 0
    }

    pub(super) fn ring(&self) {
        self.doorbell.fetch_or(RUNG, Relaxed);
    }

    /// Undoes `arm` and `ring`.
    pub(super) fn reset(&self) {
        self.doorbell.fetch_and(PENDING, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::Extras;

    #[test]
    fn a_lease_takes_so_many_tasks_of_one_workload_and_the_first_wakes() {
        let inboxes = Inboxes::default();
        let push = |key| {
            Some(
                inboxes
                    .reserve(key, &Footprint::PLAIN, None)?
                    .fill(Task::bare(|| (), Extras::default())),
            )
        };
        inboxes.lease(
            1,
            Terms {
                places: 2,
                ..Terms::default()
            },
        );
        assert!(!inboxes.arm());
        assert_eq!(
            [1 + INBOXES, 1, 1, 1].map(push),
            [None, Some(true), Some(false), None]
        );
        assert!(inboxes.arm());
        let mut tasks = VecDeque::new();
        assert_eq!(inboxes.take(1, true, &mut tasks).returned, 0);
        assert_eq!((tasks.len(), inboxes.pending()), (2, 0));
    }
}
