//! What a change to a workload leaves for others to do.

use std::sync::Arc;
use std::task::Waker;

use crate::sync::Instant;
use crate::task::{Runnable, Task};

/// A workload's index in its pool. It is used again once the workload is gone.
pub(in crate::pool) type Key = usize;

pub(in crate::pool) enum Notice {
    /// To be dropped with no lock held, since it may be the last reference to a batch.
    Tombstone(Arc<dyn Runnable>),
    /// To be woken with no lock held: a waiter has a place, or is to look again.
    Wake(Key, Waker),
    /// This queued task needs an alarm for its deadline.
    Deadline(Key, Arc<dyn Runnable>),
    /// The timer is to review the workload by then.
    Review(Key, Instant),
    /// The workload may have become unused.
    Unused(Key),
    /// Some workload has new figures for its probe.
    Changed,
}

/// What all of a pool's workloads have left for others.
#[derive(Default)]
pub(in crate::pool) struct Pending {
    pub(in crate::pool) notices: Vec<Notice>,
    /// While a driver runs what was ready on entry: the tasks that have been queued since.
    pub(in crate::pool) held_back: Option<Vec<(Key, Task)>>,
}

/// One workload's way to add to that.
pub(in crate::pool) struct Outbox<'a> {
    key: Key,
    expects_more: bool,
    pending: &'a mut Pending,
    now: Option<Instant>,
}

impl<'a> Outbox<'a> {
    #[inline]
    pub(in crate::pool) fn new(key: Key, expects_more: bool, pending: &'a mut Pending) -> Self {
        Self {
            key,
            expects_more,
            pending,
            now: None,
        }
    }

    /// The time of this change. The clock is read at most once.
    pub(super) fn now(&mut self) -> Instant {
        *self.now.get_or_insert_with(Instant::now)
    }

    /// Whether tasks are streaming in, so that buffers are worth keeping.
    #[inline]
    pub(super) fn expects_more(&self) -> bool {
        self.expects_more
    }

    /// Gives the task back unless new tasks are being held back.
    #[inline]
    pub(super) fn hold_back(&mut self, task: Task) -> Option<Task> {
        let Some(held_back) = &mut self.pending.held_back else {
            return Some(task);
        };
        held_back.push((self.key, task));
        None
    }

    #[cold]
    pub(in crate::pool) fn discard(&mut self, tombstone: Option<Task>) {
        if let Some(Task::Shared(cell)) = tombstone {
            self.pending.notices.push(Notice::Tombstone(cell));
        }
    }

    /// Makes a queued task claimable, and asks for an alarm at its deadline.
    #[cold]
    pub(super) fn watch_deadline(&mut self, task: Task) -> Task {
        let cell = task.into_shared(Some(false));
        let notice = Notice::Deadline(self.key, Arc::clone(&cell));
        self.pending.notices.push(notice);
        Task::Shared(cell)
    }

    pub(super) fn wake(&mut self, waker: Waker) {
        self.pending.notices.push(Notice::Wake(self.key, waker));
    }

    pub(super) fn review_by(&mut self, at: Instant) {
        self.pending.notices.push(Notice::Review(self.key, at));
    }

    pub(super) fn unused(&mut self) {
        self.pending.notices.push(Notice::Unused(self.key));
    }
}
