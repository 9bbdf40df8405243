//! Gauges and counters.

use crate::error::Overload;

/// A snapshot of a pool or of one workload.
///
/// The figures are exact while the pool is at rest, and a task is counted before its handle
/// resolves. Threads are shared, so a workload reports those of its pool.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
/// pool.execute(|| ())?;
/// pool.submit(|| ())?.cancel();
/// assert_eq!(pool.stats().queued, 1);
/// driver.run_pending();
/// let Stats { queued, completed, cancelled, .. } = pool.stats();
/// assert_eq!((queued, completed, cancelled), (0, 1, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Stats {
    /// Threads alive, not counting the timer's or the spare ones that run a task for a waiter.
    #[doc(alias = "getPoolSize")]
    pub threads: usize,
    /// The most threads that were ever alive together.
    #[doc(alias = "getLargestPoolSize")]
    pub largest_threads: usize,
    /// How many threads [adaptive growth](crate::Growth::Adaptive) aims for at present. With any
    /// other growth it is `max_threads`.
    pub target_threads: usize,
    /// Tasks running on the pool's threads.
    #[doc(alias = "getActiveCount")]
    pub active: usize,
    /// Tasks that hold a place and have not started.
    pub queued: usize,
    /// Delayed and periodic tasks that are not due yet, or are due and wait in line for a place.
    pub scheduled: usize,
    /// Futures that wait to be woken. Each holds a place and no thread.
    pub suspended: usize,
    /// Places that are held for tasks which have not been submitted yet, as by a
    /// [`Permit`](crate::Permit).
    pub permits: usize,
    /// Submitters, reservations and due tasks that wait in line for a place.
    pub waiters: usize,
    /// Running tasks that [`on_stuck`](crate::Builder::on_stuck) has reported.
    pub stuck: usize,
    /// Tasks that the pool's threads ran to their end. Each run of a periodic task counts.
    #[doc(alias = "getCompletedTaskCount")]
    pub completed: u64,
    /// Those of `completed` that panicked.
    pub panicked: u64,
    /// Tasks that ended after their [`run_within`](crate::TaskBuilder::run_within).
    pub overran: u64,
    /// Tasks that started beyond a limit, because that ended a deadlock.
    pub over_limit: u64,
    /// Tasks cancelled before they started, and futures dropped before they ended.
    pub cancelled: u64,
    /// Tasks dropped by a rejection policy.
    pub discarded: u64,
    /// Tasks that did not start by their deadline.
    pub expired: u64,
    /// Times that no place was free, so that a rejection policy was consulted.
    pub saturated: u64,
    /// Times that a caller got [`SubmitError::Full`](crate::SubmitError::Full).
    pub rejected: u64,
    /// Those of `rejected` whose reason was [`Overload::Capacity`].
    pub rejected_for_capacity: u64,
    /// Those of `rejected` whose reason was [`Overload::Tenant`].
    pub rejected_for_tenant: u64,
    /// Those of `rejected` whose reason was [`Overload::OrderKey`].
    pub rejected_for_order_key: u64,
    /// Those of `rejected` whose reason was [`Overload::MaxWait`].
    pub rejected_for_max_wait: u64,
    /// Tasks that a rejection policy ran outside the pool.
    pub caller_ran: u64,
    /// Tasks that panicked outside the pool, under
    /// [`CallerRuns`](crate::RejectionPolicy::CallerRuns) or in [`Job::run`](crate::Job::run).
    /// They are not in `panicked`.
    pub caller_panicked: u64,
}

impl Stats {
    pub(crate) fn count_rejection(&mut self, reason: Overload) {
        self.rejected += 1;
        *match reason {
            Overload::Capacity => &mut self.rejected_for_capacity,
            Overload::Tenant => &mut self.rejected_for_tenant,
            Overload::OrderKey => &mut self.rejected_for_order_key,
            Overload::MaxWait => &mut self.rejected_for_max_wait,
        } += 1;
    }

    /// Adds another workload's tasks to these.
    pub(crate) fn add_tasks(&mut self, other: &Self) {
        self.active += other.active;
        self.queued += other.queued;
        self.scheduled += other.scheduled;
        self.suspended += other.suspended;
        self.permits += other.permits;
        self.waiters += other.waiters;
        self.stuck += other.stuck;
        self.overran += other.overran;
        self.over_limit += other.over_limit;
        self.completed += other.completed;
        self.panicked += other.panicked;
        self.cancelled += other.cancelled;
        self.discarded += other.discarded;
        self.expired += other.expired;
        self.saturated += other.saturated;
        self.rejected += other.rejected;
        self.rejected_for_capacity += other.rejected_for_capacity;
        self.rejected_for_tenant += other.rejected_for_tenant;
        self.rejected_for_order_key += other.rejected_for_order_key;
        self.rejected_for_max_wait += other.rejected_for_max_wait;
        self.caller_ran += other.caller_ran;
        self.caller_panicked += other.caller_panicked;
    }
}

/// One tenant's figures in one workload, from [`Workload::tenants`](crate::Workload::tenants).
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
/// pool.task().tenant("a secret key").execute(|| ())?;
/// let tenant: TenantStats = pool.tenants().remove(0);
/// assert_eq!((tenant.name, tenant.queued), (None, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct TenantStats {
    /// Its name, if a task or the workload's settings have given one.
    pub name: Option<String>,
    /// Its tasks that are queued.
    pub queued: usize,
    /// Its tasks that are running.
    pub active: usize,
    /// How many threads it has kept busy, on average over the last two seconds or so. Under a limit, a
    /// task counts by its weight.
    pub recent_threads: f64,
    /// Times that one of its tasks was refused as [`Full`](crate::SubmitError::Full), for as long as
    /// it has been remembered.
    pub rejected: u64,
}
