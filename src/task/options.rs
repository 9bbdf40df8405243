//! What a task carries besides its closure.

use std::sync::Arc;
use std::time::Duration;

use super::{Awaits, Captured, OrderKey, TaskInfo, TenantId, Token, Trace, context};
use crate::priority::{MOST_SHARES, Priority};
use crate::sync::{Deadline, Instant, earlier};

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
    /// It is asked to stop then, whenever it started.
    pub(crate) finish_by: Deadline,
    /// The earlier of those two, once it has started.
    pub(crate) stop_by: Deadline,
    /// A future's token, if something listens to that between polls.
    pub(crate) token: Option<Arc<Token>>,
    pub(crate) contexts: Vec<Captured>,
    pub(crate) schedule: Option<Box<Schedule>>,
    pub(crate) trace: Option<Trace>,
    pub(crate) awaits: Option<Box<Awaits>>,
}

impl Details {
    /// Returns when a run that begins `now` is asked to stop. The polls of a future are one run.
    #[inline]
    pub(crate) fn begin_run(&mut self, now: Instant, has_been_polled: bool) -> Deadline {
        if !has_been_polled {
            self.stop_by = earlier(
                self.finish_by,
                self.run_within.and_then(|it| now.checked_add(it)),
            );
        }
        self.stop_by
    }

    /// Sets the deadlines of a task that is submitted, or is due, at this time.
    pub(crate) fn count_from(&mut self, time: Instant, within: Within) {
        let after = |limit: Option<Duration>| time.checked_add(limit?);
        self.finish_by = after(within.finish);
        self.start_by = earlier(after(within.start), self.finish_by);
    }
}

impl Options {
    /// Gives it the tenant of the task that is running on this thread, unless it has chosen.
    #[inline]
    pub(crate) fn inherit_tenant(&mut self, workload: &TaskInfo) {
        let Some((tenant, parent)) = (!self.chose_tenant && self.tenant.is_none())
            .then(context::tenant)
            .flatten()
        else {
            return;
        };
        self.tenant = Some(tenant);
        if let Some(parent) = parent.filter(|it| it.tenant.is_some() || it.shares().is_some()) {
            let info = self.info_mut(workload);
            info.tenant = parent.tenant.clone();
            info.inherited_shares = parent.shares();
        }
    }

    /// It starts out as its `workload`'s.
    pub(crate) fn info_mut(&mut self, workload: &TaskInfo) -> &mut TaskInfo {
        Arc::make_mut(
            self.edit()
                .info
                .get_or_insert_with(|| workload.clone().into()),
        )
    }

    #[inline]
    pub(crate) fn has_valid_shares(&self) -> bool {
        (self.info().and_then(|it| it.tenant_shares))
            .is_none_or(|it| (1..=MOST_SHARES).contains(&it))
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

/// How soon a task is to start, and to finish.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Within {
    pub(crate) start: Option<Duration>,
    pub(crate) finish: Option<Duration>,
}

/// What a task that waits for a time needs for each of its runs.
#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    /// They count from when a run is due.
    pub(crate) within: Within,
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
