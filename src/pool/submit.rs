//! Submitting a task: the plain way, and the variants for batches and timers.

use std::sync::Arc;
use std::task::Waker;

use super::WorkloadRef;
use super::core::{Applicant, Stage};
use super::enqueue::{Denied, Manner, check, enqueue, own_deque, refuse};
use super::in_line::InLine;
use super::lock::Locked;
use super::reject::{Verdict, reject};
use crate::error::{Refusal, SubmitError};
use crate::policy::RejectionPolicy;
use crate::sync::{Deadline, Instant};
use crate::task::{Task, context};

/// Queues a new task, or has it meet `policy` or else the workload's own.
#[inline]
pub(crate) fn submit(
    workload: &Arc<WorkloadRef>,
    task: Task,
    policy: Option<RejectionPolicy>,
) -> Result<(), Denied> {
    match take_in(workload, task).map(|task| offer(workload, task, policy, Manner::MayBlock)) {
        None => Ok(()),
        Some(Verdict::Done(result)) => result,
        Some(Verdict::Wait(in_line)) => in_line.block(|_| false),
    }
}

/// As `submit`, without ever blocking or running the task on this thread.
pub(crate) async fn submit_async(
    workload: &Arc<WorkloadRef>,
    task: Task,
    policy: Option<RejectionPolicy>,
) -> Result<(), Denied> {
    match take_in(workload, task).map(|task| offer(workload, task, policy, Manner::MustNotBlock)) {
        None => Ok(()),
        Some(Verdict::Done(result)) => result,
        Some(Verdict::Wait(in_line)) => in_line.wait().await,
    }
}

/// Queues a new task if there is a place for it now.
pub(crate) fn try_submit(workload: &WorkloadRef, task: Task) -> Result<(), Denied> {
    let Some(task) = take_in(workload, task) else {
        return Ok(());
    };
    let mut core = workload.lock();
    match admit(&mut core, workload, &task) {
        Ok(None) => enqueue(core, workload, task, Manner::MustNotBlock),
        Ok(Some((_, refusal))) => refuse(core, workload, task, refusal.into()),
        Err(error) => refuse(core, workload, task, error.into()),
    }
}

/// Gives the task back unless the intake accepts it.
#[inline]
fn take_in(workload: &WorkloadRef, task: Task) -> Option<Task> {
    let (pool, deque) = (workload.pool(), own_deque(workload, &task.options));
    (pool.intake).offer(workload.id(), deque, task, || pool.now())
}

#[inline(never)]
fn offer(
    workload: &Arc<WorkloadRef>,
    task: Task,
    policy: Option<RejectionPolicy>,
    manner: Manner,
) -> Verdict<'_> {
    let mut core = workload.lock();
    Verdict::Done(match admit(&mut core, workload, &task) {
        Ok(None) => enqueue(core, workload, task, manner),
        Ok(Some(refused)) => return reject(core, workload, task, refused, policy, manner),
        Err(error) => refuse(core, workload, task, error.into()),
    })
}

/// Returns why a valid task has no place, if it has none.
fn admit(
    core: &mut Locked<'_>,
    workload: &WorkloadRef,
    task: &Task,
) -> Result<Option<(Applicant, Refusal)>, SubmitError> {
    check(core, workload, &task.options)?;
    let (id, source) = (workload.id(), task.work.source());
    let applicant = core.applicant(id, &task.options, Some(source));
    let refusal = core.admit(id, &applicant).err();
    match refusal {
        None => core.expect_more(id, source),
        Some(_) => core.note_refusal(id, &applicant),
    }
    Ok(refusal.map(|it| (applicant, it)))
}

/// Queues a task of a batch, which meets no policy.
///
/// Another thread waits in line, until `give_up` (which is to register its waker) says to cancel the
/// task. One of the pool's own must not, since the place that it would wait for may be its own, so
/// it queues the task beyond the bound.
pub(crate) fn submit_pinned(
    workload: &WorkloadRef,
    mut task: Task,
    give_up: impl FnMut(&Waker) -> bool,
) -> Result<(), Denied> {
    task.options.is_pinned = true;
    let Some(task) = take_in(workload, task) else {
        return Ok(());
    };
    let mut core = workload.lock();
    // A task's batch is part of work that was accepted.
    let is_draining = core.lifecycle().stage() == Stage::Closed && !core.lifecycle().is_stopped();
    match admit(&mut core, workload, &task) {
        Err(SubmitError::ShutDown) if is_draining && context::is_inside(workload.pool().id()) => {}
        Err(error) => return refuse(core, workload, task, error.into()),
        Ok(Some((_, refusal))) if !workload.on_own_thread() => {
            return InLine::new(core, workload, task, refusal, None).block(give_up);
        }
        Ok(_) => {}
    }
    enqueue(core, workload, task, Manner::MayBlock)
}

/// Has a new task join the line at `due`.
pub(crate) fn schedule(workload: &WorkloadRef, task: Task, due: Deadline) -> Result<(), Denied> {
    let (mut core, id) = (workload.lock(), workload.id());
    let has_room = core.scheduled(id) < workload.pool().setup.max_scheduled;
    let checked = (core.check(id, &task.options).map_err(Denied::from))
        .and_then(|()| has_room.then_some(()).ok_or(Refusal::CAPACITY.into()))
        .and_then(|()| {
            core.start_timer()
                .map_err(|it| SubmitError::Spawn(it).into())
        });
    if let Err(why) = checked {
        return refuse(core, workload, task, why);
    }
    let held = core.hold(id, task);
    core.schedule(id, held.entry, due.unwrap_or(Instant::NEVER));
    Ok(())
}
