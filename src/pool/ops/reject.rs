//! The rejection policies, at work.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Waker;

use super::abort::{abort_unqueued, count, refusal, refuse};
use super::acquire::Turn;
use super::enqueue::{Entry, enqueue};
use super::lock::Locked;
use super::run::{Mode, Started, run_nested};
use super::{Acquire, Reservation, WorkloadRef};
use crate::error::{SubmitError, TaskError};
use crate::policy::{Rejection, RejectionPolicy};
use crate::pool::workload::Applicant;
use crate::sync::{Deadline, Instant, deadline_after, earlier};
use crate::task::context::{self, Role};
use crate::task::wait::{Awaited, Runs, Wait};
use crate::task::{Host, Job, Origin, Task, stack};
use crate::unwind::{self, event};

/// What is left to do once a policy has been consulted.
pub(super) enum Verdict {
    Done(Result<(), SubmitError>),
    /// Wait in line until then.
    Wait(Task, Deadline),
}

/// Meets `policy`, or else the workload's own, with a task that found no place.
#[cold]
pub(super) fn reject(
    mut pool: Locked<'_>,
    workload: &Arc<WorkloadRef>,
    task: Task,
    policy: Option<RejectionPolicy>,
    entry: Entry,
) -> Verdict {
    if entry == Entry::Try {
        return Verdict::Done(refuse(pool, workload, task, SubmitError::Full));
    }
    let (key, id) = (workload.key(), workload.pool().id());
    pool.update(key, |workload, _| workload.counts_mut().saturated += 1);
    let policy = policy.unwrap_or_else(|| pool.workload(key).config().rejection_policy.clone());
    let is_limited = pool.workload(key).is_limited(task.options().footprint()) || task.is_future();
    drop(pool);
    let (name, info) = (
        workload.pool().name(),
        task.options().info_or(workload.info()),
    );
    event!(DEBUG, pool = name, workload = info.workload(), task = info.name(), %policy, "task rejected");

    // The place that one of the pool's threads would wait for may be its own, and the timer never
    // blocks or runs a task. A future may wait, but not run one.
    let (is_own, is_timer) = (
        context::is_thread_of(id),
        context::role_in(id) == Some(Role::Timer),
    );
    let may_wait = entry == Entry::Async || !(is_own || is_timer);
    let may_run = entry != Entry::Async && !is_limited && !is_timer;
    let may_run = may_run && (is_own || !workload.pool().setup.driven);
    let expiry = task.deadline();
    Verdict::Done(match policy {
        RejectionPolicy::Block(time) if may_wait => {
            return Verdict::Wait(
                watched(workload, task),
                earlier(deadline_after(time), expiry),
            );
        }
        RejectionPolicy::CallerRuns if may_wait && !may_run => {
            return Verdict::Wait(watched(workload, task), expiry);
        }
        RejectionPolicy::CallerRuns | RejectionPolicy::Block(_)
            if may_run && stack::may_nest_submit() =>
        {
            run_in_caller(workload, task)
        }
        RejectionPolicy::Abort | RejectionPolicy::CallerRuns | RejectionPolicy::Block(_) => {
            refuse(workload.lock(), workload, task, SubmitError::Full)
        }
        RejectionPolicy::Discard => {
            abort_unqueued(workload, task, TaskError::Discarded);
            Ok(())
        }
        RejectionPolicy::DiscardOldest => replace_oldest(workload, task),
        RejectionPolicy::Custom(handler) => {
            let job = Job::new(watched(workload, task), workload.clone(), Origin::Rejected);
            let result = handler.rejected(job, &Rejection { host: &**workload });
            unwind::discard(handler);
            result.map_err(|error| refusal(workload.lock(), workload, error))
        }
    })
}

/// Has a task expire on time while it is outside the queue.
fn watched(workload: &WorkloadRef, task: Task) -> Task {
    if task.deadline().is_none() {
        return task;
    }
    let task = task.into_shared(None);
    workload.lock().watch_deadline(workload.key(), &task);
    Task::Shared(task)
}

fn replace_oldest(workload: &WorkloadRef, task: Task) -> Result<(), SubmitError> {
    let (mut pool, key) = (workload.lock(), workload.key());
    if !pool.lifecycle.is_open() {
        return refuse(pool, workload, task, SubmitError::ShutDown);
    }
    if pool.find_room(key, Applicant::of(task.options())) {
        return enqueue(pool, workload, task, Entry::Async);
    }
    // With no queue, a task that a free thread is about to take is not waiting for anything.
    let free_threads = pool
        .scheduler
        .workloads()
        .total()
        .free_of(pool.roster.threads());
    let handing_off = pool.workload(key).config().queue_capacity == 0 && free_threads > 0;
    pool.scheduler.workloads_mut().admit_held_back();
    let victim = pool.update(key, |workload, outbox| {
        let victim = (!handing_off).then(|| workload.evict(task.options(), outbox))??;
        workload.grant(Applicant::of(task.options()));
        Some(victim)
    });
    let Some(victim) = victim else {
        drop(pool);
        abort_unqueued(workload, task, TaskError::Discarded);
        return Ok(());
    };
    count(&mut pool, key, &victim, &TaskError::Discarded);
    pool.lifecycle.hold();
    let result = context::holding(workload.pool().id(), || {
        let result = enqueue(pool, workload, task, Entry::Replacement);
        victim.abort(TaskError::Discarded);
        result
    });
    workload.lock().lifecycle.release();
    result
}

fn run_in_caller(workload: &WorkloadRef, task: Task) -> Result<(), SubmitError> {
    let pool = workload.lock();
    if !pool.lifecycle.is_open() {
        return refuse(pool, workload, task, SubmitError::ShutDown);
    }
    if task.claim_unqueued() {
        run_outside(pool, workload, task, Origin::Rejected);
    }
    Ok(())
}

/// Runs a claimed task that holds no place, on this thread.
pub(super) fn run_outside(pool: Locked<'_>, workload: &WorkloadRef, task: Task, origin: Origin) {
    let started = Started {
        key: workload.key(),
        task,
        telemetry: Arc::clone(workload.telemetry()),
    };
    pool.unlock_holding(|| run_nested(workload.pool(), started, Mode::Outside(origin)));
}

/// Blocks in line until there is a place, or `until` passes, or `give_up` says to cancel the task.
/// `give_up` is to register its waker.
#[cold]
pub(super) fn wait_in_line(
    workload: &Arc<WorkloadRef>,
    task: Task,
    until: Deadline,
    mut give_up: impl FnMut(&Waker) -> bool,
) -> Result<(), SubmitError> {
    let (mut acquire, host) = (
        Acquire::new(workload, None).for_task(&task),
        workload.clone() as Arc<dyn Host>,
    );
    let turn = Wait::new(&host, Awaited::Place, Runs::Never, until).until(|waker| {
        acquire
            .poll(waker)
            .map(Some)
            .or_else(|| give_up(waker).then_some(None))
    });
    drop(acquire);
    match turn {
        Some(None) => {
            abort_unqueued(workload, task, TaskError::Cancelled);
            Ok(())
        }
        // The tasks that hold the places are waiting for this thread.
        None if until.is_none_or(|at| at > Instant::now()) => {
            end_wait(workload, task, Some(Ok(Reservation::overdraw(workload))))
        }
        turn => end_wait(workload, task, turn.flatten()),
    }
}

pub(super) async fn await_in_line(
    workload: &Arc<WorkloadRef>,
    task: Task,
    until: Deadline,
) -> Result<(), SubmitError> {
    let mut acquire = Acquire::for_future(workload).for_task(&task);
    let mut unsent = Unsent {
        workload,
        task: Some(task),
    };
    let turn = poll_fn(|cx| acquire.poll_until(until, cx.waker())).await;
    drop(acquire);
    let task = unsent.task.take().expect("only its drop takes the task");
    end_wait(workload, task, turn)
}

fn end_wait(workload: &WorkloadRef, mut task: Task, turn: Turn) -> Result<(), SubmitError> {
    match turn {
        Some(Ok(place)) => {
            task.restamp();
            place.submit_after_wait(task)
        }
        Some(Err(error)) => refuse(workload.lock(), workload, task, error),
        None if task.is_overdue() => {
            abort_unqueued(workload, task, TaskError::Expired);
            Ok(())
        }
        None => refuse(workload.lock(), workload, task, SubmitError::Full),
    }
}

/// The task of a `submit_async` that is waiting. Dropping the future drops it unaccepted.
struct Unsent<'a> {
    workload: &'a WorkloadRef,
    task: Option<Task>,
}

impl Drop for Unsent<'_> {
    fn drop(&mut self) {
        if let Some(task) = self.task.take() {
            abort_unqueued(self.workload, task, TaskError::Refused(SubmitError::Full));
        }
    }
}
