//! The two ends of a submit: queuing a task and making sure of a thread for it, or refusing it.

use std::io;
use std::time::Duration;

use tracing::field::display;

use super::core::Ticket;
use super::lock::Locked;
use super::report::task_event;
use super::{WorkloadRef, worker};
use crate::error::{Refusal, SubmitError};
use crate::sync::deadline_after;
use crate::task::context::{self, Role};
use crate::task::{Options, Task, TaskId, TaskInfo, TenantId, ThreadId};

/// How long a submitter waits for another to get through the spawner, which is users' code and may
/// itself be waiting.
const SPAWNER_PATIENCE: Duration = Duration::from_millis(100);

/// An error on its way to a submitter, and its reason if that is `Full`.
pub(crate) struct Denied {
    pub(crate) error: SubmitError,
    pub(crate) refusal: Option<Refusal>,
}

impl From<SubmitError> for Denied {
    fn from(error: SubmitError) -> Self {
        Self {
            error,
            refusal: None,
        }
    }
}

impl From<Refusal> for Denied {
    fn from(refusal: Refusal) -> Self {
        let (error, refusal) = (SubmitError::Full, Some(refusal));
        Self { error, refusal }
    }
}

impl From<Denied> for SubmitError {
    fn from(denied: Denied) -> Self {
        denied.error
    }
}

/// What a submitter can put up with.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Manner {
    MayBlock,
    MustNotBlock,
    /// Its task has evicted another, and so can no longer be refused.
    Committed,
}

/// Checks what does not depend on there being a place.
pub(super) fn check(
    core: &mut Locked<'_>,
    workload: &WorkloadRef,
    options: &Options,
) -> Result<(), SubmitError> {
    core.check(workload.id(), options)?;
    (options.start_by()).map_or(Ok(()), |_| core.start_timer().map_err(SubmitError::Spawn))
}

/// This thread's deque, if such a task may go there.
#[inline]
pub(super) fn own_deque(workload: &WorkloadRef, options: &Options) -> Option<ThreadId> {
    let may_be_local = workload.pool().setup.work_stealing && !options.prefers_fairness;
    let (thread, role) = may_be_local.then(|| context::thread_in(workload.pool().id()))??;
    (role == Role::Worker).then_some(thread)
}

/// Queues a new task, whether or not there is a place.
pub(super) fn enqueue(
    mut core: Locked<'_>,
    workload: &WorkloadRef,
    task: Task,
    manner: Manner,
) -> Result<(), Denied> {
    let deque = own_deque(workload, &task.options);
    let held = core.hold(workload.id(), task);
    enqueue_or_refuse(core, workload, held, deque, manner)
}

/// Queues a held task, and refuses it if it needs a thread that cannot start.
pub(super) fn enqueue_or_refuse(
    core: Locked<'_>,
    workload: &WorkloadRef,
    held: TaskId,
    deque: Option<ThreadId>,
    manner: Manner,
) -> Result<(), Denied> {
    enqueue_held(core, workload, held, deque, manner).or_else(|(held, error)| {
        let why = SubmitError::Spawn(error).into();
        refuse_held(workload.lock(), workload, held, why)
    })
}

/// Queues a held task. It is held again, under a new name, if it needs a thread that cannot start.
pub(super) fn enqueue_held(
    mut core: Locked<'_>,
    workload: &WorkloadRef,
    held: TaskId,
    deque: Option<ThreadId>,
    manner: Manner,
) -> Result<(), (TaskId, io::Error)> {
    let (task, ticket) = core.enqueue(held, deque);
    let must_wait = manner == Manner::MayBlock && core.lacks_first_worker();
    drop(core);
    let ticket = ticket.or_else(|| must_wait.then(|| await_first_worker(workload))?);
    match ticket.map(|it| worker::launch(workload.pool(), it)) {
        Some(Err(error)) if manner != Manner::Committed && workload.lock().withdraw(task) => {
            Err((task, error))
        }
        _ => Ok(()),
    }
}

/// Somebody else is starting the pool's first worker. Returns a ticket to try again if they fail.
#[cold]
fn await_first_worker(workload: &WorkloadRef) -> Option<Ticket> {
    let (pool, mut ticket) = (workload.pool(), None);
    pool.changed
        .wait_until(deadline_after(SPAWNER_PATIENCE), || {
            let mut core = pool.lock();
            if core.workers() == 0 && !core.is_idle() {
                ticket = Some(core.add_thread(Role::Worker));
            }
            ticket.is_some() || !core.lacks_first_worker() || core.is_idle()
        });
    ticket
}

/// Drops a task that was not accepted, and returns the error.
#[cold]
pub(super) fn refuse(
    core: Locked<'_>,
    workload: &WorkloadRef,
    task: Task,
    why: Denied,
) -> Result<(), Denied> {
    let info = task.options.info().unwrap_or(workload.info());
    let why = report(core, workload, (task.options.tenant, info), why);
    task.refuse();
    Err(why)
}

/// The same for a held task, unless that has expired meanwhile, which is then its one outcome.
pub(super) fn refuse_held(
    mut core: Locked<'_>,
    workload: &WorkloadRef,
    held: TaskId,
    why: Denied,
) -> Result<(), Denied> {
    core.unhold(held)
        .map_or(Ok(()), |task| refuse(core, workload, task, why))
}

/// Counts and logs an error on its way to the caller.
pub(super) fn report(
    mut core: Locked<'_>,
    workload: &WorkloadRef,
    (tenant, info): (Option<TenantId>, &TaskInfo),
    why: Denied,
) -> Denied {
    let overload = why.refusal.map(|it| it.overload);
    overload.inspect(|&it| core.count_rejection(workload.id(), (tenant, info), it));
    drop(core);
    let (error, reason) = (&why.error, overload.map(display));
    task_event!(DEBUG, workload.pool(), info, reason, %error, "task refused");
    why
}
