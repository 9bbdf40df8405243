//! Shutting a pool down, and waiting for it to be idle or gone.

use std::collections::BTreeMap;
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
        event!(
            INFO,
            pool = pool.name(),
            unstarted = jobs.len(),
            "shutdown now"
        );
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

/// A wait for the next moment at which a pool has no task.
pub(crate) struct IdleWatch {
    pool: Arc<Pool>,
    since: u64,
    listener: Listener,
}

impl IdleWatch {
    pub(crate) fn new(pool: &Arc<Pool>) -> Self {
        Self {
            pool: Arc::clone(pool),
            since: pool.lock().lifecycle().watch(),
            listener: Listener::default(),
        }
    }

    pub(crate) fn poll(&mut self, waker: &Waker) -> bool {
        self.pool.changed.listen(&mut self.listener, waker);
        let has_come = self.pool.lock().lifecycle().has_been_idle(self.since);
        if has_come {
            publish(&self.pool);
        }
        has_come
    }
}

impl Drop for IdleWatch {
    fn drop(&mut self) {
        self.pool.lock().lifecycle().unwatch(self.since);
        self.pool.changed.forget(&mut self.listener);
    }
}

/// Returns whether the pool became idle in time. One of its own threads only looks.
pub(crate) fn wait_idle(default: &WorkloadRef, deadline: Deadline) -> bool {
    let (mut watch, deadline) = (
        IdleWatch::new(default.pool()),
        default.on_own_thread().then(Instant::now).or(deadline),
    );
    wait(
        default,
        Awaited::Pool,
        Runs::Never,
        deadline,
        &mut |waker| watch.poll(waker),
    )
}

/// Waits for termination and for the threads to exit, unless that would be waiting for itself.
pub(crate) fn await_exit(default: &WorkloadRef, deadline: Deadline) -> bool {
    let (pool, id, mut listener) = (default.pool(), default.pool().id(), Listener::default());
    let is_own = default.on_own_thread() || context::started_by(id).is_some();
    if is_own || context::is_holding(id) && !is_terminated(pool) {
        return false;
    }
    let mut poll = |waker: &Waker| poll_terminated(pool, &mut listener, waker).is_ready();
    let has_terminated = wait(default, Awaited::Pool, Runs::Never, deadline, &mut poll);
    stop_listening(pool, &mut listener);
    has_terminated && pool.exits.wait(deadline, pool.setup.spawner.is_some())
}

pub(crate) fn poll_terminated(pool: &Pool, listener: &mut Listener, waker: &Waker) -> Poll<()> {
    pool.changed.listen(listener, waker);
    if is_terminated(pool) {
        Poll::Ready(())
    } else {
        Poll::Pending
    }
}

pub(crate) fn stop_listening(pool: &Pool, listener: &mut Listener) {
    pool.changed.forget(listener);
}
