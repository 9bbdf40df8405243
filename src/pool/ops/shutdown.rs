//! Shutting a pool down, and waiting for it to be idle or gone.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::WorkloadRef;
use super::abort::{claim, count};
use super::lock::{Locked, lock};
use super::report::publish;
use crate::error::TaskError;
use crate::pool::Pool;
use crate::pool::lifecycle::Phase;
use crate::pool::workload::{DEFAULT, Key};
use crate::priority::Priority;
use crate::sync::{Deadline, Instant, Listener};
use crate::task::wait::{Awaited, Runs, Wait};
use crate::task::{Host, Job, Origin, Runnable, Task, context};
use crate::unwind::event;

/// What closing a pool leaves to be dealt with.
#[derive(Default)]
struct Closing {
    /// This call closed it.
    first: bool,
    /// Scheduled tasks whose time has come, in order. They still count as scheduled.
    due: Vec<(Key, Arc<dyn Runnable>)>,
    /// Claimed and counted, and to be aborted after the lock.
    cancelled: Vec<Task>,
}

impl Closing {
    /// Refuses new tasks from now on, and cancels the scheduled ones that are not due.
    fn begin(pool: &mut Locked<'_>) -> Self {
        let mut closing = Self {
            first: pool.lifecycle.close(),
            ..Self::default()
        };
        pool.scheduler.recall_all();
        pool.roster.retry_now();
        if !closing.first {
            return closing;
        }
        pool.nudge_sleepers();
        for key in pool.scheduler.workloads().keys() {
            let in_line = pool.update(key, |workload, outbox| workload.dismiss_line(outbox));
            closing
                .due
                .extend(in_line.into_iter().map(|task| (key, task)));
        }
        let now = Instant::now();
        for (at, key, task) in pool.timer.take_scheduled() {
            task.options().take_alarm();
            match at <= now {
                true => closing.due.push((key, task)),
                false => closing.cancel(pool, key, task),
            }
        }
        closing
    }

    fn cancel(&mut self, pool: &mut Locked<'_>, key: Key, task: Arc<dyn Runnable>) {
        let (claimed, task) = (claim(pool, key, &*task), Task::Shared(task));
        debug_assert!(claimed, "only a job is claimed without the lock");
        count(pool, key, &task, &TaskError::Cancelled);
        self.cancelled.push(task);
    }

    fn end(self, pool: Locked<'_>, then: impl FnOnce()) {
        let name = pool.pool().name();
        pool.unlock_holding(|| {
            if self.first {
                event!(INFO, pool = name, "shutdown");
            }
            (self.cancelled.into_iter()).for_each(|task| task.abort(TaskError::Cancelled));
            then();
        });
    }
}

pub(crate) fn shutdown(pool: &Arc<Pool>) {
    let mut pool = lock(pool);
    let mut closing = Closing::begin(&mut pool);
    // Due tasks are accepted work, so they are queued whether or not there is room.
    for (key, task) in closing.due.drain(..) {
        pool.update(key, |workload, outbox| workload.admit_due(task, outbox));
    }
    closing.end(pool, || ());
}

/// Shuts down, signals the running tasks, and returns those that have not started, in the order in
/// which they would have. Unevictable ones are cancelled instead, and so are suspended futures.
pub(crate) fn shutdown_now(shared: &Arc<Pool>) -> Vec<Job> {
    let mut pool = lock(shared);
    let mut closing = Closing::begin(&mut pool);
    let mut unstarted = unqueue_all(&mut pool);
    for (key, task) in closing.due.drain(..) {
        pool.update(key, |workload, _| workload.unschedule(task.options()));
        unstarted.push((key, Task::Shared(task)));
    }
    shared.signal.stop();
    for key in pool.scheduler.workloads().keys() {
        for future in pool.workload(key).suspended() {
            closing.cancel(&mut pool, key, future);
        }
    }

    let (mut hosts, mut jobs) = (BTreeMap::new(), Vec::new());
    for (key, mut task) in unstarted {
        if task.is_unevictable() {
            closing.cancel(&mut pool, key, task.into_shared(None));
            continue;
        }
        if task.deadline().is_some() {
            task = Task::Shared(task.into_shared(None));
            task.shared().inspect(|task| pool.watch_deadline(key, task));
        }
        let host = (hosts.entry(key)).or_insert_with(|| WorkloadRef::new(&mut pool, key));
        jobs.push(Job::new(task, host.clone(), Origin::HandedBack));
    }
    closing.end(pool, || {
        event!(
            INFO,
            pool = shared.name(),
            unstarted = jobs.len(),
            "shutdown now"
        )
    });
    jobs
}

/// Takes every task out of the queues and deques, highest priority first.
fn unqueue_all(pool: &mut Locked<'_>) -> Vec<(Key, Task)> {
    pool.scheduler.workloads_mut().admit_held_back();
    let (keys, mut tasks) = (pool.scheduler.workloads().keys(), Vec::new());
    for level in Priority::Low.and_above() {
        for &key in &keys {
            let queued = pool.update(key, |workload, outbox| workload.drain(level, outbox));
            tasks.extend(queued.into_iter().map(|task| (key, task)));
        }
        if level == Priority::Normal {
            let local = pool.scheduler.drain_deques(None);
            pool.update(DEFAULT, |it, _| it.add_local(-(local.len() as i64)));
            tasks.extend(local.into_iter().map(|task| (DEFAULT, task)));
        }
    }
    for (_, task) in &tasks {
        let unqueued = task.mark_unqueued();
        debug_assert!(unqueued, "a queued task is claimed only under the lock");
    }
    tasks
}

pub(crate) fn is_shutdown(pool: &Pool) -> bool {
    !pool.state.lock().lifecycle.is_open()
}

pub(crate) fn is_terminated(pool: &Pool) -> bool {
    pool.state.lock().lifecycle.phase() == Phase::Terminated
}

/// A wait for the next moment at which a pool has no task.
pub(crate) struct IdleWatch {
    pool: Arc<Pool>,
    since: u64,
    listener: Listener,
}

impl IdleWatch {
    pub(crate) fn new(pool: &Arc<Pool>) -> Self {
        let mut state = lock(pool);
        state.scheduler.collect();
        Self {
            pool: Arc::clone(pool),
            since: state.lifecycle.watch(),
            listener: Listener::default(),
        }
    }

    pub(crate) fn poll(&mut self, waker: &Waker) -> bool {
        self.pool.changed.listen(&mut self.listener, waker);
        let has_come = self.pool.state.lock().lifecycle.has_been_idle(self.since);
        if has_come {
            publish(&self.pool);
        }
        has_come
    }
}

impl Drop for IdleWatch {
    fn drop(&mut self) {
        self.pool.state.lock().lifecycle.unwatch(self.since);
        self.pool.changed.forget(&mut self.listener);
    }
}

/// Returns whether the pool became idle in time. One of its own threads only looks.
pub(crate) fn wait_idle(default: &Arc<WorkloadRef>, deadline: Deadline) -> bool {
    let (mut watch, host) = (
        IdleWatch::new(default.pool()),
        default.clone() as Arc<dyn Host>,
    );
    let deadline = host.on_own_thread().then(Instant::now).or(deadline);
    Wait::new(&host, Awaited::Pool, Runs::Never, deadline)
        .until(|waker| watch.poll(waker).then_some(()))
        .is_some()
}

/// Waits for termination and for the threads to exit, unless that would be waiting for itself.
pub(crate) fn await_exit(default: &Arc<WorkloadRef>, deadline: Deadline) -> bool {
    let (pool, id) = (default.pool(), default.pool().id());
    let is_own = context::is_thread_of(id) || context::role_in(id).is_some();
    if is_own || context::is_holding(id) && !is_terminated(pool) {
        return false;
    }
    wait_for(default, deadline, || is_terminated(pool))
        && pool.exits.wait(deadline, pool.setup.spawner.is_some())
}

fn wait_for(default: &Arc<WorkloadRef>, deadline: Deadline, condition: impl Fn() -> bool) -> bool {
    let (changed, host) = (&default.pool().changed, default.clone() as Arc<dyn Host>);
    let mut listener = Listener::default();
    let held = Wait::new(&host, Awaited::Pool, Runs::Never, deadline).until(|waker| {
        changed.listen(&mut listener, waker);
        condition().then_some(())
    });
    changed.forget(&mut listener);
    held.is_some()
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
