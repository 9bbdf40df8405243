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
//! that untrue closes it before releasing the pool's lock, and then drains it. A task is sent under the
//! lock of the terms, so it is either among those that are drained, or is not accepted here.

use std::mem;

use super::core::{Accepted, Terms};
use crate::priority::Priority;
use crate::sync::{CachePadded, Instant, Mutex, Receiver, Sender, unbounded};
use crate::task::{Task, ThreadId, Weight, WorkloadId};

/// The most tasks under one grant of terms. It bounds the time that one drain holds the pool's lock.
const BATCH: usize = 1024;

pub(super) struct Intake {
    gate: CachePadded<Mutex<Gate>>,
    sender: Sender<Accepted>,
    receiver: Receiver<Accepted>,
}

#[derive(Default)]
struct Gate {
    /// Each workload's, by its index.
    terms: Vec<Terms>,
    is_open: bool,
}

impl Default for Intake {
    fn default() -> Self {
        let (gate, (sender, receiver)) = (CachePadded::default(), unbounded());
        Self {
            gate,
            sender,
            receiver,
        }
    }
}

impl Intake {
    /// Gives the task back unless the terms cover it.
    #[inline]
    pub(super) fn offer(
        &self,
        id: WorkloadId,
        deque: Option<ThreadId>,
        task: Task,
        now: impl FnOnce() -> Instant,
    ) -> Option<Task> {
        if task.options.priority == Some(Priority::High)
            || task.options.weight() != Weight::ONE
            || !task.options.has_valid_shares()
        {
            return Some(task);
        }
        let gate = &mut *self.gate.lock();
        let Some(terms) =
            (gate.terms.get_mut(id as usize)).filter(|it| gate.is_open && it.allowance.tasks > 0)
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
        // The receiver lasts as long as the sender, so this cannot fail.
        _ = self.sender.send(Accepted {
            id,
            deque,
            task,
            at,
        });
        None
    }

    #[inline]
    pub(super) fn has_tasks(&self) -> bool {
        !self.receiver.is_empty()
    }

    /// Only under the pool's lock. It ends, since no terms are granted meanwhile.
    #[inline]
    pub(super) fn drain(&self) -> impl Iterator<Item = Accepted> {
        self.receiver.try_iter()
    }

    pub(super) fn open(&self, id: WorkloadId, mut terms: Terms) {
        let mut gate = self.gate.lock();
        let len = gate.terms.len().max(id as usize + 1);
        gate.terms.resize(len, Terms::default());
        terms.allowance.tasks = terms.allowance.tasks.min(BATCH);
        (gate.terms[id as usize], gate.is_open) = (terms, true);
    }

    /// The terms stay, for when it is opened again.
    pub(super) fn close(&self) {
        self.gate.lock().is_open = false;
    }

    /// Revokes the terms of one workload, or of all.
    pub(super) fn revoke(&self, id: Option<WorkloadId>) {
        let terms = &mut self.gate.lock().terms;
        match id {
            Some(id) => _ = terms.get_mut(id as usize).map(mem::take),
            None => terms.clear(),
        }
    }
}
