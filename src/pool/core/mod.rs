//! Every decision of a pool, as one deterministic state machine.
//!
//! It has no lock, clock or thread, and runs no users' code. Its caller tells it the time, calls any
//! number of [operations](ops), and then calls [`Core::settle`], which returns what is left to do as
//! a list of [`Action`]s.

mod action;
mod admission;
mod collections;
mod cost;
mod cx;
mod fair;
mod lifecycle;
mod load;
mod ops;
mod queue;
#[cfg(test)]
mod simulation;
mod sizing;
#[cfg(test)]
mod tests;
mod threads;
mod timers;
mod waiting;
mod workload;
mod workloads;

use std::task::Waker;
use std::time::Duration;

pub(crate) use action::{Action, Event, Look, Suspect, Ticket};
pub(crate) use admission::{Allowance, Applicant};
pub(crate) use lifecycle::{Lifecycle, Stage};
pub(crate) use ops::{Accepted, Ended, Step, Terms, Turn};
pub(crate) use sizing::Sizes;
pub(crate) use threads::{Identity, Started};
pub(crate) use waiting::{CHECK_IN, Finding, Wait, find_deadlock};
pub(crate) use workloads::DEFAULT;

use crate::sync::Instant;
use crate::task::{ThreadId, WorkloadId};
use collections::Arena;
use cx::Cx;
use threads::Threads;
use timers::Timers;
use workloads::Workloads;

/// What is fixed when a pool is built.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rules {
    /// A driver runs the tasks, and the pool starts no thread for them.
    pub(crate) is_driven: bool,
    pub(crate) steals_work: bool,
    /// It has hooks or probes to show each run to.
    pub(crate) is_observed: bool,
    pub(crate) stuck_after: Option<Duration>,
}

pub(crate) struct Core {
    cx: Cx,
    rules: Rules,
    sizes: Sizes,
    /// Workers beyond this many retire.
    target: usize,
    /// How many cores the process may use, as of the last sample.
    cores: f64,
    lifecycle: Lifecycle,
    workloads: Workloads,
    threads: Threads,
    timers: Timers,
    /// What `Alarm::Wake` wakes.
    wakers: Arena<Option<Waker>>,
    /// The workloads that the next sample is for.
    sampled: Vec<WorkloadId>,
    /// The workloads in which a blocked thread wants a task that is queued.
    wanting: Vec<WorkloadId>,
    /// When a worker last ended a run, and which.
    last_end: Instant,
    last_to_end: ThreadId,
    /// That was just after another worker had ended one.
    was_handed_over: bool,
    /// A task has come, gone or moved since the last settling.
    has_changed: bool,
}

impl Core {
    pub(crate) fn new(rules: Rules, sizes: Sizes) -> Self {
        Self {
            cx: Cx::default(),
            rules,
            sizes,
            target: sizes.first_target(0),
            cores: f64::INFINITY,
            lifecycle: Lifecycle::default(),
            workloads: Workloads::default(),
            threads: Threads::default(),
            timers: Timers::default(),
            wakers: Arena::default(),
            sampled: Vec::new(),
            wanting: Vec::new(),
            last_end: Instant::START,
            last_to_end: 0,
            was_handed_over: false,
            has_changed: false,
        }
    }

    /// Sets the time of the operations that follow.
    pub(crate) fn advance_to(&mut self, now: Instant) {
        self.cx.advance_to(now);
    }

    pub(crate) fn now(&self) -> Instant {
        self.cx.now()
    }

    pub(crate) fn sizes(&self) -> Sizes {
        self.sizes
    }

    pub(crate) fn lifecycle(&mut self) -> &mut Lifecycle {
        &mut self.lifecycle
    }
}
