//! Working off a backlog with no bookkeeping for each task.
//!
//! Suppose that one workload alone has tasks to start, and nothing waits for its places. A worker
//! that ends one of its tasks and starts the next then changes nothing that anybody acts on. So the
//! workload's queue is lent to a *streak*, which only pops and counts. That happens under the pool's
//! lock, and whoever takes that lock for anything else ends the streak first. So nobody ever sees
//! the counts out of date. A future that yields only swaps with the next task, which changes no count.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use super::Workloads;
use crate::pool::workload::Key;
use crate::priority::Priority;
use crate::task::{Runnable, Task};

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
        let advances = self.start_next(key, into);
        self.turnover += usize::from(advances);
        advances
    }

    /// For a worker whose plain future has been marked as queued again. Puts the next task `into` an
    /// empty slot and the future at the back, or else gives the future back.
    pub(super) fn rotate(
        &mut self,
        key: Key,
        future: Arc<dyn Runnable>,
        into: &mut Option<Task>,
    ) -> Option<Arc<dyn Runnable>> {
        if !self.start_next(key, into) {
            return Some(future);
        }
        self.tasks.push_back(Task::requeued(future));
        None
    }

    #[inline(always)]
    fn start_next(&mut self, key: Key, into: &mut Option<Task>) -> bool {
        let takes = |next: &Task| {
            next.is_plain() || next.options().footprint().is_plain() && next.claim_queued()
        };
        let starts = self.of.is_some_and(|of| of.0 == key) && self.tasks.front().is_some_and(takes);
        if starts {
            mem::forget(mem::replace(into, self.tasks.pop_front()));
        }
        starts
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
