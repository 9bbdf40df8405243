//! Ending tasks without running them.

use std::sync::Arc;

use super::WorkloadRef;
use super::lock::Locked;
use crate::error::{SubmitError, TaskError};
use crate::pool::workload::Key;
use crate::task::{Outcome, Runnable, Task};
use crate::unwind::event;

/// Counts a claimed task that holds no place any more. It is still to be aborted.
pub(super) fn count(pool: &mut Locked<'_>, key: Key, task: &Task, error: &TaskError) {
    pool.disarm(task.options());
    pool.update(key, |workload, _| workload.count(Outcome::of_abort(error)));
}

/// Ends a claimed task that holds no place any more.
pub(super) fn abort(mut pool: Locked<'_>, key: Key, task: Task, error: TaskError) {
    count(&mut pool, key, &task, &error);
    // A future that has been polled keeps its turn while its destructors run.
    let turn = (task.options().footprint().order).filter(|_| task.has_paused());
    let turn = turn.map(|order| (WorkloadRef::new(&mut pool, key), order));
    // An accepted task has ended only once its handle resolves.
    pool.unlock_holding(|| task.abort(error));
    if let Some((workload, order)) = turn {
        workload.lock().update(key, |it, _| it.pass_turn(order));
    }
}

/// Claims a task wherever it waits, and frees its place. The workload's lease must have been recalled.
#[must_use]
pub(super) fn claim(pool: &mut Locked<'_>, key: Key, task: &dyn Runnable) -> bool {
    claim_run(pool, key, task, false)
}

/// As `claim`, for a task that may be queued `again`.
#[must_use]
pub(super) fn claim_run(pool: &mut Locked<'_>, key: Key, task: &dyn Runnable, again: bool) -> bool {
    pool.scheduler.workloads_mut().admit_held_back();
    let Some(waited) = task.state().claim() else {
        return false;
    };
    pool.update(key, |it, outbox| it.forget(task, waited, again, outbox));
    true
}

/// Ends a task unless somebody else has claimed it, and returns whether it did.
pub(super) fn cancel(
    mut pool: Locked<'_>,
    key: Key,
    task: Arc<dyn Runnable>,
    error: TaskError,
) -> bool {
    if !claim(&mut pool, key, &*task) {
        drop(pool);
        return false;
    }
    abort(pool, key, Task::Shared(task), error);
    true
}

/// Ends a task that was never queued, unless its deadline has done so.
pub(super) fn abort_unqueued(workload: &WorkloadRef, task: Task, error: TaskError) {
    if task.claim_unqueued() {
        abort(workload.lock(), workload.key(), task, error);
    }
}

/// Drops a task that was not accepted, and returns the error; unless the task has expired
/// meanwhile, which is then its one outcome.
#[cold]
pub(super) fn refuse(
    mut pool: Locked<'_>,
    workload: &WorkloadRef,
    task: Task,
    error: SubmitError,
) -> Result<(), SubmitError> {
    if !task.claim_unqueued() {
        drop(pool);
        return Ok(());
    }
    pool.disarm(task.options());
    let error = refusal(pool, workload, error);
    // The cause does not matter: the handle is dropped without reaching the caller.
    task.abort(TaskError::Refused(SubmitError::Full));
    Err(error)
}

/// Counts and logs an error on its way to the caller.
pub(super) fn refusal(
    mut pool: Locked<'_>,
    workload: &WorkloadRef,
    error: SubmitError,
) -> SubmitError {
    if let SubmitError::Full = error {
        pool.update(workload.key(), |it, _| it.counts_mut().rejected += 1);
    }
    drop(pool);
    let (pool, workload) = (workload.pool().name(), workload.info().workload());
    event!(DEBUG, pool, workload, %error, "task refused");
    error
}
