//! One workload of one pool: what the public types hold, and what handles and jobs call back.

use std::sync::Arc;

use super::lock::{Locked, lock};
use super::report::with_threads;
use crate::config::WorkloadConfig;
use crate::pool::Pool;
use crate::pool::telemetry::Telemetry;
use crate::pool::workload::Key;
use crate::stats::Stats;
use crate::sync::{Instant, Mutex, thread};
use crate::task::{Extras, TaskInfo, Trace, tracing_is_on};

/// It keeps the workload's state in the pool, but does not keep the pool open.
///
/// Aligned so that its reference count, which every handle changes, has a cache line to itself.
#[repr(align(128))]
pub(crate) struct WorkloadRef {
    pool: Arc<Pool>,
    key: Key,
    telemetry: Arc<Telemetry>,
    editing: Editing,
}

/// Held while a user's edit of the settings runs. Submitters and threads never take it.
#[derive(Default)]
pub(super) struct Editing {
    pub(super) lock: Mutex<()>,
    pub(super) holder: Mutex<Option<thread::ThreadId>>,
}

impl WorkloadRef {
    /// It must not be dropped under the lock.
    pub(super) fn new(pool: &mut Locked<'_>, key: Key) -> Arc<Self> {
        pool.update(key, |workload, _| workload.add_ref());
        Arc::new(Self {
            pool: Arc::clone(pool.pool()),
            key,
            telemetry: Arc::clone(pool.workload(key).telemetry()),
            editing: Editing::default(),
        })
    }

    #[inline]
    pub(crate) fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    #[inline]
    pub(super) fn key(&self) -> Key {
        self.key
    }

    pub(super) fn telemetry(&self) -> &Arc<Telemetry> {
        &self.telemetry
    }

    pub(super) fn editing(&self) -> &Editing {
        &self.editing
    }

    /// What describes its tasks that have no name.
    pub(crate) fn info(&self) -> &TaskInfo {
        self.telemetry.info()
    }

    /// Locks the pool, and recalls this workload's lease.
    #[inline]
    pub(super) fn lock(&self) -> Locked<'_> {
        let mut pool = lock(&self.pool);
        pool.scheduler.recall(self.key);
        pool
    }

    /// Adds what every task gets when it is submitted. Without a subscriber or a probe it is nothing.
    #[inline(always)]
    pub(crate) fn complete(&self, mut extras: Extras, trace: Option<Trace>) -> Extras {
        extras.set_trace(trace);
        if self.telemetry.has_probe() {
            extras.set_queued_at(Instant::now());
        }
        extras
    }

    /// Whether [`complete`](Self::complete) might add anything.
    #[inline(always)]
    pub(super) fn adds_extras(&self) -> bool {
        self.telemetry.has_probe() || tracing_is_on()
    }

    /// The extras of a task that chooses no option.
    #[inline(always)]
    pub(crate) fn plain(&self) -> Extras {
        self.complete(Extras::default(), Trace::current())
    }

    pub(crate) fn config(&self) -> WorkloadConfig {
        lock(&self.pool).workload(self.key).config().clone()
    }

    /// How many places it has, and how many tasks it can run at once.
    pub(crate) fn room(&self) -> (usize, usize) {
        let pool = lock(&self.pool);
        let workload = pool.workload(self.key);
        (
            workload.total_places(),
            workload.width(pool.roster.sizes().max),
        )
    }

    pub(crate) fn max_threads(&self) -> usize {
        self.pool.state.lock().roster.sizes().max
    }

    pub(crate) fn stats(&self) -> Stats {
        let mut pool = lock(&self.pool);
        pool.scheduler.collect();
        with_threads(pool.workload(self.key).stats(), &pool.roster)
    }

    /// The figures of all of its pool's workloads together.
    pub(crate) fn pool_stats(&self) -> Stats {
        let mut pool = lock(&self.pool);
        pool.scheduler.collect();
        with_threads(pool.scheduler.workloads().stats(), &pool.roster)
    }
}

impl Drop for WorkloadRef {
    fn drop(&mut self) {
        self.lock()
            .update(self.key, |workload, _| workload.remove_ref());
    }
}
