//! The pool's side of the inboxes: who has a lease, and moving what they accept into the queues.

use std::collections::VecDeque;
use std::iter;
use std::sync::Arc;

use super::inbox::{INBOXES, Inboxes, Terms};
use super::workloads::{Stream, Workloads};
use crate::pool::workload::{KEPT_CAPACITY, Key};
use crate::sync::Deadline;
use crate::task::Task;

pub(super) struct Leases {
    inboxes: Arc<Inboxes>,
    holders: [Option<Key>; INBOXES],
    /// The lease that counts on free threads, and on how many.
    on_threads: Option<(Key, usize)>,
    /// Empty. It is swapped into an inbox, so that buffers go round and none is allocated.
    buffer: VecDeque<Task>,
    doorbell: Doorbell,
}

/// What the pool has last written to the doorbell, so that it need not write it again.
#[derive(Clone, Copy, PartialEq)]
enum Doorbell {
    Quiet,
    Armed,
    Rung,
}

fn slots(mut bits: usize) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let slot = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(slot)
    })
}

impl Leases {
    pub(super) fn new(inboxes: Arc<Inboxes>) -> Self {
        Self {
            inboxes,
            holders: [None; INBOXES],
            on_threads: None,
            buffer: VecDeque::new(),
            doorbell: Doorbell::Quiet,
        }
    }

    /// The workload must have no lease.
    pub(super) fn grant(&mut self, all: &mut Workloads, key: Key, places: usize, review: Deadline) {
        self.take(all, key % INBOXES, true);
        self.holders[key % INBOXES] = Some(key);
        let workload = all.get(key);
        let beyond_tenants =
            (workload.is_tagged()).then(|| places.saturating_sub(workload.leasable_to_tenants()));
        all.set_stream(
            key,
            Some(beyond_tenants.map_or(Stream::Untagged, |_| Stream::Tagged)),
        );
        all.update(key, |workload, _| workload.lease(places));
        self.inboxes.lease(
            key,
            Terms {
                places,
                reviewed_by: review,
                beyond_tenants,
            },
        );
    }

    /// Notes that the lease just granted holds only while that many threads are free.
    pub(super) fn count_on_threads(&mut self, key: Key, threads: usize) {
        self.on_threads = Some((key, threads));
    }

    /// Recalls the lease that counts on threads, if it counts on more than are `unclaimed`.
    #[inline]
    pub(super) fn check_threads(&mut self, all: &mut Workloads, unclaimed: usize) {
        if let Some((key, _)) = self.on_threads.filter(|&(_, threads)| threads > unclaimed) {
            self.recall(all, key);
        }
    }

    #[inline]
    pub(super) fn recall(&mut self, all: &mut Workloads, key: Key) {
        if self.holders[key % INBOXES] == Some(key) {
            self.take(all, key % INBOXES, true);
        }
    }

    pub(super) fn recall_all(&mut self, all: &mut Workloads) {
        (0..INBOXES).for_each(|slot| self.take(all, slot, true));
    }

    /// Empties the inboxes whose tasks could be next. The others are left to fill.
    #[inline(always)]
    pub(super) fn collect_needed(&mut self, all: &mut Workloads) {
        for slot in slots(self.inboxes.pending()) {
            if self.holders[slot].is_some_and(|key| !all.has_backlog(key)) {
                self.take(all, slot, false);
            }
        }
    }

    #[inline]
    pub(super) fn collect(&mut self, all: &mut Workloads, key: Key) {
        if self.inboxes.pending() & (1 << (key % INBOXES)) != 0 {
            self.take(all, key % INBOXES, false);
        }
    }

    pub(super) fn collect_all(&mut self, all: &mut Workloads) {
        slots(self.inboxes.pending()).for_each(|slot| self.take(all, slot, false));
    }

    #[inline]
    pub(super) fn has_pending(&self) -> bool {
        self.inboxes.pending() != 0
    }

    #[inline(always)]
    pub(super) fn has_pending_besides(&self, key: Key) -> bool {
        let own = usize::from(self.holders[key % INBOXES] == Some(key)) << (key % INBOXES);
        self.inboxes.pending() & !own != 0
    }

    #[inline(never)]
    fn take(&mut self, all: &mut Workloads, slot: usize, recall: bool) {
        let Some(key) = self.holders[slot] else {
            return;
        };
        let taken = self.inboxes.take(slot, recall, &mut self.buffer);
        let received = self.buffer.len();
        all.update(key, |workload, outbox| {
            workload.receive(&mut self.buffer, taken.plain, taken.returned, outbox);
            if recall {
                workload.trim();
            }
        });
        if recall || self.buffer.capacity() > 64 * KEPT_CAPACITY {
            self.buffer.shrink_to(KEPT_CAPACITY);
        }
        if let Some((_, threads)) = self.on_threads.as_mut().filter(|it| it.0 == key) {
            *threads -= received;
        }
        if recall {
            self.holders[slot] = None;
            self.on_threads = self.on_threads.filter(|it| it.0 != key);
            all.set_stream(key, None);
        }
    }

    /// Has the next task that arrives wake a sleeper. Returns whether some have arrived already.
    #[inline]
    pub(super) fn arm(&mut self) -> bool {
        if self.doorbell == Doorbell::Armed {
            // A push since then has seen `ARMED`, and its submitter is on the way to the lock.
            return self.has_pending();
        }
        self.reset();
        self.doorbell = Doorbell::Armed;
        self.inboxes.arm()
    }

    /// Calls the spinner.
    pub(super) fn ring(&mut self) {
        if self.doorbell != Doorbell::Rung {
            self.reset();
            self.doorbell = Doorbell::Rung;
            self.inboxes.ring();
        }
    }

    #[inline]
    pub(super) fn reset(&mut self) {
        if self.doorbell != Doorbell::Quiet {
            self.doorbell = Doorbell::Quiet;
            self.inboxes.reset();
        }
    }
}
