//! Submitting a task: the plain path, and the variants for batches and timers.

use std::sync::Arc;
use std::task::Waker;

use super::WorkloadRef;
use super::abort::refuse;
use super::enqueue::{Entry, check, enqueue};
use super::lock::lock;
use super::reject::{Verdict, await_in_line, reject, wait_in_line};
use super::run::set_due;
use crate::error::SubmitError;
use crate::policy::RejectionPolicy;
use crate::pool::lifecycle::Phase;
use crate::pool::scheduler::{Deque, Pushed};
use crate::pool::workload::DEFAULT;
use crate::sync::Deadline;
use crate::task::{Task, context};

/// Queues a new task, or has it meet `policy` or else the workload's own.
#[inline]
pub(crate) fn submit(
    workload: &Arc<WorkloadRef>,
    task: Task,
    policy: Option<RejectionPolicy>,
) -> Result<(), SubmitError> {
    let Some(task) = push_leased(workload, task) else {
        return Ok(());
    };
    match offer(workload, task, policy, Entry::Blocking) {
        Verdict::Done(result) => result,
        Verdict::Wait(task, until) => wait_in_line(workload, task, until, |_| false),
    }
}

/// As `submit`, without ever blocking or running the task on this thread.
pub(crate) async fn submit_async(
    workload: &Arc<WorkloadRef>,
    task: Task,
    policy: Option<RejectionPolicy>,
) -> Result<(), SubmitError> {
    let Some(task) = push_leased(workload, task) else {
        return Ok(());
    };
    match offer(workload, task, policy, Entry::Async) {
        Verdict::Done(result) => result,
        Verdict::Wait(task, until) => await_in_line(workload, task, until).await,
    }
}

/// Queues a new task under a lease, or gives it back.
#[inline(always)]
fn push_leased(workload: &WorkloadRef, mut task: Task) -> Option<Task> {
    let (pool, key, options) = (workload.pool(), workload.key(), task.options());
    if !options.is_ordinary() || options.deadline().is_some() && task.is_unevictable() {
        return Some(task);
    }
    if pool.setup.work_stealing && key == DEFAULT && options.may_stay_local() {
        task = match context::with_deque(pool.id(), |deque: Option<&Arc<Deque>>| match deque {
            Some(deque) if task.deadline().is_none() => Err(deque.push(task)),
            Some(_) => Err(Some(task)),
            None => Ok(task),
        }) {
            Ok(task) => task,
            Err(declined) => return declined,
        };
    }
    match pool.inboxes.push(key, task) {
        Pushed::Done => None,
        Pushed::MustWake => {
            drop(lock(pool));
            None
        }
        Pushed::Declined(task) => Some(task),
    }
}

#[inline(never)]
fn offer(
    workload: &Arc<WorkloadRef>,
    task: Task,
    policy: Option<RejectionPolicy>,
    entry: Entry,
) -> Verdict {
    let (mut pool, key) = (workload.lock(), workload.key());
    if let Err(error) = check(&mut pool, key, &task) {
        return Verdict::Done(refuse(pool, workload, task, error));
    }
    if !pool.find_room(key) {
        return reject(pool, workload, task, policy, entry);
    }
    Verdict::Done(enqueue(pool, workload, task, entry))
}

/// Queues a task of a batch, which meets no policy.
///
/// Another thread waits in line, until `give_up` (which is to register its waker) says to cancel the
/// task. One of the pool's own must not, since the place that it would wait for may be its own, so
/// it queues the task beyond the bound.
pub(crate) fn submit_unevictable(
    workload: &Arc<WorkloadRef>,
    task: Task,
    give_up: impl FnMut(&Waker) -> bool,
) -> Result<(), SubmitError> {
    task.set_unevictable();
    let Some(task) = push_leased(workload, task) else {
        return Ok(());
    };
    let (mut pool, key, id) = (workload.lock(), workload.key(), workload.pool().id());
    // A task's batch is part of work that was accepted.
    let is_draining = pool.lifecycle.phase() == Phase::Closed && !pool.pool().signal.is_stopped();
    match check(&mut pool, key, &task) {
        Err(SubmitError::ShutDown) if is_draining && context::is_inside(id) => {}
        Err(error) => return refuse(pool, workload, task, error),
        Ok(()) if pool.find_room(key) || context::is_thread_of(id) => {}
        Ok(()) => {
            drop(pool);
            let expiry = task.deadline();
            return wait_in_line(workload, task, expiry, give_up);
        }
    }
    enqueue(pool, workload, task, Entry::Blocking)
}

/// Has a new task join the line at `due`.
pub(crate) fn schedule(
    workload: &WorkloadRef,
    task: Task,
    due: Deadline,
) -> Result<(), SubmitError> {
    let (mut pool, key) = (lock(workload.pool()), workload.key());
    let has_room = pool.workload(key).stats().scheduled < workload.pool().setup.max_scheduled;
    let checked = check(&mut pool, key, &task)
        .and_then(|()| has_room.then_some(()).ok_or(SubmitError::Full))
        .and_then(|()| pool.start_timer());
    if let Err(error) = checked {
        return refuse(pool, workload, task, error);
    }
    set_due(&mut pool, key, task.into_shared(None), due);
    Ok(())
}
