//! Working off a backlog with no bookkeeping for each task.
//!
//! Suppose that one workload alone has tasks to start, and nothing waits for its places. A worker
//! that ends one of its tasks and starts the next then changes nothing that anybody acts on. So the
//! workload's queue is lent to a *streak*, which only pops and counts. That happens under the pool's
//! lock, and whoever takes that lock for anything else ends the streak first. So nobody ever sees
//! the counts out of date.

use std::collections::VecDeque;
use std::mem;

use super::Workloads;
use crate::pool::workload::Key;
use crate::priority::Priority;
use crate::task::Task;

#[derive(Default)]
pub(super) struct Streak {
    /// The queue that is lent.
    of: Option<(Key, Priority)>,
    tasks: VecDeque<Task>,
    /// How many tasks have ended, and so how many have started.
    turnover: usize,
}

impl Streak {
    /// Begins if the workloads allow it.
    #[inline]
    pub(super) fn begin(&mut self, workloads: &mut Workloads) {
        self.of = workloads.lend_queue(&mut self.tasks);
    }

    /// For a worker whose plain task has returned. Counts that and puts the next task `into` an
    /// empty slot, or else does neither.
    #[inline(always)]
    pub(super) fn advance(&mut self, key: Key, into: &mut Option<Task>) -> bool {
        let takes = |next: &Task| next.options().footprint().is_plain() && next.claim_queued();
        let advances =
            self.of.is_some_and(|of| of.0 == key) && self.tasks.front().is_some_and(takes);
        if advances {
            self.turnover += 1;
            mem::forget(mem::replace(into, self.tasks.pop_front()));
        }
        advances
    }

    #[inline(always)]
    pub(super) fn end(&mut self, workloads: &mut Workloads) {
        if let Some(of) = self.of {
            self.give_back(of, workloads);
        }
    }

    fn give_back(&mut self, (key, level): (Key, Priority), workloads: &mut Workloads) {
        self.of = None;
        let turnover = mem::take(&mut self.turnover);
        workloads.update(key, |workload, outbox| {
            workload.take_back_queue(level, &mut self.tasks, turnover, outbox);
        });
    }
}
