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
use crate::pool::Pool;
use crate::pool::lifecycle::Phase;
use crate::pool::scheduler::Deque;
use crate::pool::workload::{Applicant, DEFAULT};
use crate::sync::Deadline;
use crate::task::context::{self, Role};
use crate::task::{Footprint, Task};

/// As `submit`, for a closure with no handle and no option.
#[inline(always)]
pub(crate) fn execute(workload: &Arc<WorkloadRef>, mut task: Task) -> Result<(), SubmitError> {
    let pool = workload.pool();
    // Inlined, this writes the closure straight into the inbox.
    if !workload.adds_extras() && !pool.setup.work_stealing {
        let Some(vacancy) = pool
            .inboxes
            .reserve(workload.key(), &Footprint::PLAIN, None)
        else {
            return submit(workload, task, None);
        };
        if vacancy.fill(task) {
            wake(pool);
        }
        return Ok(());
    }
    if let Task::Bare(_, extras) = &mut task {
        *extras = workload.plain();
    }
    submit(workload, task, None)
}

/// Queues a new task, or has it meet `policy` or else the workload's own.
#[inline(never)]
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

/// Queues a new task if there is a place for it now.
pub(crate) fn try_submit(workload: &Arc<WorkloadRef>, task: Task) -> Result<(), SubmitError> {
    match push_leased(workload, task).map(|task| offer(workload, task, None, Entry::Try)) {
        None => Ok(()),
        Some(Verdict::Done(result)) => result,
        Some(Verdict::Wait(..)) => unreachable!("only a policy makes a task wait"),
    }
}

/// Queues a new task under a lease, or gives it back.
#[inline(always)]
fn push_leased(workload: &WorkloadRef, task: Task) -> Option<Task> {
    let (pool, key, deadline) = (workload.pool(), workload.key(), task.deadline());
    if !task.options().footprint().is_ordinary() || deadline.is_some() && task.is_unevictable() {
        return Some(task);
    }
    let may_be_local = pool.setup.work_stealing && key == DEFAULT && task.may_stay_local();
    if may_be_local && context::role_in(pool.id()) == Some(Role::Worker) {
        return push_local(pool, task);
    }
    let Some(vacancy) = pool
        .inboxes
        .reserve(key, task.options().footprint(), deadline)
    else {
        return Some(task);
    };
    if vacancy.fill(task) {
        wake(pool);
    }
    None
}

/// Queues a new task under the lease of this thread's deque, or gives it back.
fn push_local(pool: &Pool, task: Task) -> Option<Task> {
    context::with_deque(pool.id(), |deque: Option<&Arc<Deque>>| match deque {
        Some(deque) if task.deadline().is_none() => deque.push(task),
        _ => Some(task),
    })
}

/// Releasing the lock wakes a sleeper if one is needed.
#[cold]
fn wake(pool: &Arc<Pool>) {
    drop(lock(pool));
}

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
    if !pool.find_room(key, Applicant::of(task.options())) {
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
        Ok(())
            if pool.find_room(key, Applicant::of(task.options())) || context::is_thread_of(id) => {}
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
