//! The model of one workload: its places, its queue, its limit and its line.

use std::cmp::Reverse;
use std::collections::VecDeque;

use workyard::{Priority, Stats};

use crate::op::{Policy, Tuning, Weight};

/// Numbers tasks and waiters alike, in the order of their making.
pub type Id = usize;

#[derive(Clone, Copy, Debug)]
pub struct Task {
    pub id: Id,
    pub lane: usize,
    pub priority: Option<Priority>,
    pub weight: Weight,
    pub panics: bool,
    pub scoped: bool,
    /// It is a series, which is scheduled again after a run.
    pub periodic: bool,
    /// It belongs in a thread's own deque.
    pub local: bool,
    /// It was queued during this step by the pool itself, so a thread may have looked before.
    pub arriving: bool,
    /// It was asked to stop while it ran.
    pub signalled: bool,
}

impl Task {
    /// It is never evicted, and `shutdown_now` cancels it instead of handing it back.
    pub fn is_pinned(&self) -> bool {
        self.scoped || self.periodic
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Waiter {
    Reserve(Id),
    Async(Task),
    Due(Task),
}

impl Waiter {
    /// The number of its future, if it has one.
    pub fn future(&self) -> Option<Id> {
        match self {
            Self::Reserve(id) | Self::Async(Task { id, .. }) => Some(*id),
            Self::Due(_) => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Lane {
    pub tuning: Tuning,
    pub policy: Policy,
    /// An exclusive task has been submitted, so that it counts as limited.
    pub has_exclusives: bool,
    /// Oldest first.
    pub queue: Vec<Task>,
    pub running: Vec<Task>,
    pub scheduled: Vec<Task>,
    /// Places that belong to no task yet.
    pub permits: usize,
    pub line: VecDeque<Waiter>,
    /// Only the counters are kept up; [`Lane::stats`] adds the gauges.
    pub counts: Stats,
}

impl Lane {
    pub fn new(tuning: Tuning, policy: Policy) -> Self {
        Self {
            tuning,
            policy,
            has_exclusives: false,
            queue: Vec::new(),
            running: Vec::new(),
            scheduled: Vec::new(),
            permits: 0,
            line: VecDeque::new(),
            counts: Stats::default(),
        }
    }

    pub fn has_place(&self, max_threads: usize) -> bool {
        let width = self
            .tuning
            .limit
            .map_or(max_threads, |limit| limit.min(max_threads));
        let held = self.running.len().min(width) + self.queue.len() + self.permits;
        held < self.tuning.capacity + width
    }

    pub fn level(&self, task: &Task) -> Priority {
        task.priority.unwrap_or(self.tuning.priority)
    }

    /// Queued tasks that follow the workload's priority go to the back of their new level.
    pub fn retune(&mut self, tuning: Tuning) {
        if tuning.priority != self.tuning.priority {
            self.queue.sort_by_key(|task| task.priority.is_none());
        }
        self.tuning = tuning;
    }

    /// Those of the `visible` tasks that could start: the next in order if it fits the limit, and
    /// any in a deque.
    pub fn startable(&self, visible: impl Fn(&Task) -> bool) -> impl Iterator<Item = Task> {
        let shared = self
            .queue
            .iter()
            .filter(|task| !task.local && visible(task));
        let next = shared
            .min_by_key(|task| Reverse(self.level(task)))
            .filter(|task| self.fits(task));
        next.into_iter()
            .chain(self.queue.iter().filter(|task| task.local))
            .copied()
    }

    fn fits(&self, task: &Task) -> bool {
        let weights = self
            .running
            .iter()
            .chain([task])
            .map(|task| match task.weight {
                Weight::Units(units) => Some(units),
                Weight::Exclusive => None,
            });
        let total: Option<usize> = weights.sum();
        self.running.is_empty()
            || total.is_some_and(|total| self.tuning.limit.is_none_or(|limit| total <= limit))
    }

    /// The task that `DiscardOldest` gives up for `newcomer`.
    pub fn victim(&self, newcomer: &Task) -> Option<Task> {
        let evictable = self
            .queue
            .iter()
            .filter(|task| !task.is_pinned() && !task.local);
        let oldest = evictable.min_by_key(|task| self.level(task))?;
        (self.level(oldest) <= self.level(newcomer)).then_some(*oldest)
    }

    /// Removes a task that has not started, wherever it waits.
    pub fn withdraw(&mut self, id: Id) -> bool {
        let waiting = |lane: &Self| lane.queue.len() + lane.scheduled.len() + lane.line.len();
        let before = waiting(self);
        self.queue.retain(|task| task.id != id);
        self.scheduled.retain(|task| task.id != id);
        self.line
            .retain(|waiter| !matches!(waiter, Waiter::Due(task) if task.id == id));
        waiting(self) < before
    }

    pub fn stats(&self) -> Stats {
        let mut stats = self.counts;
        stats.active = self.running.len();
        stats.queued = self.queue.len();
        let due = self
            .line
            .iter()
            .filter(|waiter| matches!(waiter, Waiter::Due(_)));
        stats.scheduled = self.scheduled.len() + due.count();
        stats
    }
}
