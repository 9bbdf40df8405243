//! Submitters' one way past the pool's lock.
//!
//! The core grants a workload [`Terms`]: how many more tasks it is sure to accept with no other effect
//! than queuing them. Submitters use those up here, and whoever takes the pool's lock first moves the
//! tasks into the core. Anything else that takes a place revokes the terms first, so counts are exact
//! under the lock.
//!
//! # Why no task is left here
//!
//! The intake is open only while some worker will come for a task without being woken. Whoever makes
//! that untrue closes it before releasing the pool's lock, and takes its tasks in the same hold of the
//! intake's own. So a task is either among those, or is not accepted here.

use std::mem;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::core::Terms;
use crate::priority::Priority;
use crate::sync::{AtomicBool, CachePadded, Instant, Mutex};
use crate::task::{Task, Weight, WorkloadId};

/// The most tasks under one grant of terms. It bounds the time that one drain holds the pool's lock.
const BATCH: usize = 256;

/// A task, and when it was accepted if anybody will ask.
pub(super) type Accepted = (WorkloadId, Task, Option<Instant>);

#[derive(Default)]
pub(super) struct Intake {
    inner: CachePadded<Mutex<Inner>>,
    /// It is set and cleared under the lock. A submit that has returned has set it, so whoever comes
    /// after that submit finds its task.
    has_tasks: CachePadded<AtomicBool>,
}

#[derive(Default)]
pub(super) struct Inner {
    tasks: Vec<Accepted>,
    terms: Vec<Terms>,
    is_open: bool,
}

impl Intake {
    /// Gives the task back unless the terms cover it.
    #[inline]
    pub(super) fn offer(
        &self,
        id: WorkloadId,
        task: Task,
        now: impl FnOnce() -> Instant,
    ) -> Option<Task> {
        if task.options.priority == Some(Priority::High)
            || task.options.weight() != Weight::ONE
            || !task.options.has_valid_shares()
        {
            return Some(task);
        }
        let inner = &mut *self.inner.lock();
        let Some(terms) =
            (inner.terms.get_mut(id as usize)).filter(|it| inner.is_open && it.allowance.tasks > 0)
        else {
            return Some(task);
        };
        let (at, allowance) = (terms.is_timed.then(now), &mut terms.allowance);
        let is_covered = allowance
            .kind
            .is_none_or(|kind| kind == task.work.source().kind())
            && allowance.until.is_none_or(|until| at < Some(until))
            && (task.options.start_by())
                .is_none_or(|by| terms.drained_by.is_some_and(|it| it <= by));
        if !is_covered {
            return Some(task);
        }
        allowance.tasks -= 1;
        if inner.tasks.is_empty() {
            self.has_tasks.store(true, Release);
        }
        inner.tasks.push((id, task, at));
        None
    }

    #[inline]
    pub(super) fn has_tasks(&self) -> bool {
        self.has_tasks.load(Acquire)
    }

    /// Makes a change, and in the same hold of the lock swaps its tasks for an `empty` buffer.
    #[inline]
    pub(super) fn exchange(&self, empty: &mut Vec<Accepted>, change: impl FnOnce(&mut Inner)) {
        let mut inner = self.inner.lock();
        change(&mut inner);
        if !inner.tasks.is_empty() {
            mem::swap(&mut inner.tasks, empty);
            self.has_tasks.store(false, Release);
        }
    }

    pub(super) fn open(&self, id: WorkloadId, mut terms: Terms) {
        let mut inner = self.inner.lock();
        let len = inner.terms.len().max(id as usize + 1);
        inner.terms.resize(len, Terms::default());
        terms.allowance.tasks = terms.allowance.tasks.min(BATCH);
        (inner.terms[id as usize], inner.is_open) = (terms, true);
    }
}

impl Inner {
    /// The terms stay, for when it is opened again.
    pub(super) fn close(&mut self) {
        self.is_open = false;
        if self.tasks.is_empty() {
            self.tasks.shrink_to(BATCH / 8);
        }
    }

    /// Revokes the terms of one workload, or of all.
    pub(super) fn revoke(&mut self, id: Option<WorkloadId>) {
        match id {
            Some(id) => _ = self.terms.get_mut(id as usize).map(mem::take),
            None => self.terms.clear(),
        }
    }
}
