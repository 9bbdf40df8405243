//! Shutting a pool down, and waiting for it to be idle or gone.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::core::Stage;
use super::lock::Locked;
use super::report::publish;
use super::wait::wait;
use super::{Pool, WorkloadRef};
use crate::sync::{Deadline, Instant, Listener};
use crate::task::{Awaited, Job, Origin, Runs, context};
use crate::unwind::event;

pub(crate) fn shutdown(pool: &Pool) {
    close(pool, |_| (), |()| ());
}

/// Shuts down, signals the running tasks, and returns those that have not started.
pub(crate) fn shutdown_now(pool: &Pool) -> Vec<Job> {
    let stop = |core: &mut Locked<'_>| {
        let (mut hosts, mut jobs) = (BTreeMap::new(), Vec::new());
        for (task, info) in core.stop_all() {
            let host = hosts.entry(task.workload);
            let host = host.or_insert_with(|| WorkloadRef::new(pool, core, task.workload));
            jobs.push(Job::new(task, info, host.clone(), Origin::HandedBack));
        }
        // It runs no users' code here, and a task that sees the pool shut down is to see this too.
        (jobs, pool.stop.begin_cancel())
    };
    close(pool, stop, |(jobs, cancelling)| {
        drop(cancelling);
        let (pool, unstarted) = (pool.name(), jobs.len());
        event!(INFO, pool, unstarted, "shutdown now");
        jobs
    })
}

/// Closes the pool, and calls `locked` in the same hold of the lock. The pool does not terminate before
/// `then` has had the result.
fn close<T, R>(
    pool: &Pool,
    locked: impl FnOnce(&mut Locked<'_>) -> T,
    then: impl FnOnce(T) -> R,
) -> R {
    let mut core = pool.lock_revoking(None);
    let (is_first, value) = (core.shutdown(), locked(&mut core));
    core.lifecycle().hold();
    let actions = core.release();
    let result = context::holding(pool.id(), || {
        if is_first {
            event!(INFO, pool = pool.name(), "shutdown");
        }
        let result = then(value);
        (pool.perform)(pool, actions);
        result
    });
    pool.lock().lifecycle().release();
    result
}

pub(crate) fn is_shutdown(pool: &Pool) -> bool {
    !pool.lock().lifecycle().is_open()
}

pub(crate) fn is_terminated(pool: &Pool) -> bool {
    pool.lock().lifecycle().stage() == Stage::Terminated
}

/// A wait for a pool to be idle, or to terminate.
pub(crate) struct Watch {
    pool: Arc<Pool>,
    listener: Listener,
    /// When it first asked whether the pool is idle.
    since: Option<u64>,
}

impl Watch {
    pub(crate) fn new(pool: &Arc<Pool>) -> Self {
        Self {
            pool: Arc::clone(pool),
            listener: Listener::default(),
            since: None,
        }
    }

    /// It is ready once the pool has had no task at any moment since the first call.
    pub(crate) fn poll_idle(&mut self, waker: &Waker) -> Poll<()> {
        let pool = &self.pool;
        let since = *self
            .since
            .get_or_insert_with(|| pool.lock().lifecycle().watch());
        pool.changed.listen(&mut self.listener, waker);
        if !pool.lock().lifecycle().has_been_idle(since) {
            return Poll::Pending;
        }
        publish(pool);
        Poll::Ready(())
    }

    pub(crate) fn poll_terminated(&mut self, waker: &Waker) -> Poll<()> {
        self.pool.changed.listen(&mut self.listener, waker);
        match is_terminated(&self.pool) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.since
            .inspect(|&it| self.pool.lock().lifecycle().unwatch(it));
        self.pool.changed.forget(&mut self.listener);
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pool.name().fmt(f)
    }
}

/// Returns whether the pool became idle in time. One of its own threads only looks.
pub(crate) fn wait_idle(default: &WorkloadRef, deadline: Deadline) -> bool {
    let deadline = default.on_own_thread().then(Instant::now).or(deadline);
    let mut watch = Watch::new(default.pool());
    let mut poll = |waker: &Waker| watch.poll_idle(waker).is_ready();
    wait(default, Awaited::Pool, Runs::Never, deadline, &mut poll)
}

/// Waits for termination and for the threads to exit, unless that would be waiting for itself.
pub(crate) fn await_exit(default: &WorkloadRef, deadline: Deadline) -> bool {
    let (pool, id) = (default.pool(), default.pool().id());
    let is_own = default.on_own_thread() || context::started_by(id).is_some();
    if is_own || context::is_holding(id) && !is_terminated(pool) {
        return false;
    }
    let mut watch = Watch::new(pool);
    let mut poll = |waker: &Waker| watch.poll_terminated(waker).is_ready();
    wait(default, Awaited::Pool, Runs::Never, deadline, &mut poll)
        && pool.exits.wait(deadline, pool.setup.spawner.is_some())
}
