//! What a task carries besides its closure.

use std::sync::Arc;
use std::time::Duration;

use super::{Awaits, OrderKey, TaskInfo, TenantId, Trace, context};
use crate::priority::Priority;
use crate::sync::{Deadline, Instant};

/// What most tasks of a service have lies here, and the rest lies in one box.
#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(crate) tenant: Option<TenantId>,
    pub(crate) key: Option<OrderKey>,
    /// `None` follows the workload's.
    pub(crate) priority: Option<Priority>,
    /// The submitter chose the tenant, or chose to have none. Otherwise the tenant is the parent's.
    pub(crate) chose_tenant: bool,
    /// It belongs to a batch or a series, so it is never evicted or handed back.
    pub(crate) is_pinned: bool,
    /// It stays out of the submitting thread's own deque.
    pub(crate) prefers_fairness: bool,
    /// A task of the same workload has split it off, and holds its handle.
    pub(crate) is_subtask: bool,
    pub(crate) details: Option<Box<Details>>,
}

/// The pool keeps these while the task waits, and lends them to the thread that runs it.
#[derive(Clone, Default)]
pub(crate) struct Details {
    pub(crate) info: Option<Arc<TaskInfo>>,
    pub(crate) weight: Weight,
    /// It expires unless it starts by then.
    pub(crate) start_by: Deadline,
    /// `start_by` is the time limit of its batch, so it times out instead of expiring.
    pub(crate) times_out: bool,
    /// It is asked to stop this long after it starts.
    pub(crate) run_within: Option<Duration>,
    /// When it is asked to stop.
    pub(crate) stop_by: Deadline,
    pub(crate) schedule: Option<Box<Schedule>>,
    pub(crate) trace: Option<Trace>,
    pub(crate) awaits: Option<Box<Awaits>>,
}

impl Details {
    /// Returns when a run that begins `now` is asked to stop. The polls of a future are one run.
    #[inline]
    pub(crate) fn begin_run(&mut self, now: Instant, has_been_polled: bool) -> Deadline {
        if let Some(time) = self.run_within.filter(|_| !has_been_polled) {
            self.stop_by = now.checked_add(time);
        }
        self.stop_by
    }
}

impl Options {
    /// Gives it the tenant of the task that is running on this thread, unless it has chosen.
    #[inline]
    pub(crate) fn inherit_tenant(&mut self) {
        if !self.chose_tenant {
            self.tenant = self.tenant.or_else(context::tenant);
        }
    }

    #[inline]
    pub(crate) fn edit(&mut self) -> &mut Details {
        self.details.get_or_insert_default()
    }

    #[inline]
    pub(crate) fn weight(&self) -> Weight {
        self.details.as_ref().map_or(Weight::ONE, |it| it.weight)
    }

    #[inline]
    pub(crate) fn start_by(&self) -> Deadline {
        self.details.as_ref()?.start_by
    }

    pub(crate) fn info(&self) -> Option<&TaskInfo> {
        self.details.as_ref()?.info.as_deref()
    }
}

/// How much of its workload's limit a running task uses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Weight {
    Units(usize),
    Exclusive,
}

impl Weight {
    pub(crate) const ONE: Self = Self::Units(1);
}

impl Default for Weight {
    fn default() -> Self {
        Self::ONE
    }
}

/// What a task that waits for a time needs for each of its runs.
#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    /// A run expires this long after it is due.
    pub(crate) start_within: Option<Duration>,
    /// A periodic task has one, and goes on after a run that expires.
    pub(crate) cadence: Option<Cadence>,
}

/// The beat of a periodic task.
#[derive(Clone, Copy)]
pub(crate) struct Cadence {
    /// Not zero.
    pub(crate) period: Duration,
    /// A tick, if runs are to keep to whole periods from it.
    pub(crate) grid: Option<Instant>,
}

impl Cadence {
    /// When the next run is due, if the last one ends or is skipped `now`.
    pub(crate) fn next_due(self, now: Instant) -> Instant {
        let late = |tick| (now - tick).as_nanos() % self.period.as_nanos();
        // The remainder is no more than a time that has really passed, so it fits 584 years.
        now + (self.period - Duration::from_nanos(self.grid.map_or(0, late) as u64))
    }
}
