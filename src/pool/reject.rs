//! The rejection policies, at work.

use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::acquire::PATIENCE;
use super::core::{Applicant, Turn};
use super::enqueue::{Denied, Manner, enqueue, enqueue_held, refuse, refuse_held, report};
use super::lock::Locked;
use super::run::run_outside;
use super::wait::wait;
use super::{WorkloadRef, downcast};
use crate::error::{Refusal, SubmitError, TaskError};
use crate::policy::{Rejection, RejectionPolicy};
use crate::sync::{Deadline, Instant};
use crate::task::context::{self, Home, Role};
use crate::task::{Awaited, Job, Origin, Runs, Task, TaskId, stack};
use crate::unwind::{self, event};

/// How far beyond its bound a workload queues the tasks that a holder of a limit must not run itself.
const OVERDRAFT: usize = 64;

/// What is left to do once a policy has been consulted.
pub(super) enum Verdict<'a> {
    Done(Result<(), Denied>),
    Wait(InLine<'a>),
}

/// Meets `policy`, or else the workload's own, with a task that found no place.
#[cold]
pub(super) fn reject<'a>(
    mut core: Locked<'a>,
    workload: &'a Arc<WorkloadRef>,
    task: Task,
    (applicant, refusal): (Applicant, Refusal),
    policy: Option<RejectionPolicy>,
    manner: Manner,
) -> Verdict<'a> {
    let (pool, id) = (workload.pool(), workload.id());
    core.counts(id).saturated += 1;
    let policy = policy.unwrap_or_else(|| core.config(id).rejection_policy.clone());
    let is_limited = core.is_limited(id, &task.options) || task.work.is_future();
    if policy == RejectionPolicy::Abort {
        return Verdict::Done(refuse(core, workload, task, refusal.into()));
    }
    drop(core);
    let info = task.options.info().unwrap_or(workload.info()).clone();
    // One whose submitter gets an error, or waits, has its event if it is refused in the end.
    let tell = |policy: &RejectionPolicy| {
        let (workload, task, tenant, reason) = (
            info.workload(),
            info.name(),
            info.tenant(),
            refusal.overload,
        );
        event!(DEBUG, pool = pool.name(), workload, task, tenant, %reason, %policy, "task rejected");
    };

    // The place that one of the pool's threads would wait for may be its own, and the timer never
    // blocks or runs a task. A future may wait, but not run one.
    let (is_own, is_timer) = (
        workload.on_own_thread(),
        context::started_by(pool.id()) == Some(Role::Timer),
    );
    let may_wait = manner == Manner::MustNotBlock || !(is_own || is_timer);
    let may_run =
        manner == Manner::MayBlock && !is_limited && !is_timer && (is_own || !pool.setup.driven);
    // A task that ran inside a holder of a limit would find the limit taken if it came to need it.
    let holds_limit = |home: Home| downcast(home.pool).lock().holds_limit(home.thread);
    let is_holder = may_run && context::homes().into_iter().any(holds_limit);
    let may_nest = stack::may_nest_submit();
    let mut core = workload.lock();
    if !core.lifecycle().is_open() {
        return Verdict::Done(refuse(core, workload, task, SubmitError::ShutDown.into()));
    }
    let in_line =
        |core, task, until| Verdict::Wait(InLine::new(core, workload, task, refusal, until));
    let result = match &policy {
        RejectionPolicy::Block(time) if may_wait => {
            // The timer ends a future's wait, and a thread ends its own.
            let now = if manner == Manner::MayBlock {
                Instant::now()
            } else {
                pool.now()
            };
            return in_line(core, task, now.checked_add(*time));
        }
        RejectionPolicy::CallerRuns if may_wait && (!may_run || is_holder) => {
            return in_line(core, task, None);
        }
        RejectionPolicy::CallerRuns | RejectionPolicy::Block(_) if may_run && is_holder => {
            if core.overdraft(id) >= OVERDRAFT {
                return in_line(core, task, None);
            }
            enqueue(core, workload, task, manner)
        }
        RejectionPolicy::CallerRuns | RejectionPolicy::Block(_) if may_run && may_nest => {
            let held = core.hold(id, task);
            run_outside(pool, core, held, Origin::Rejected);
            Ok(())
        }
        RejectionPolicy::Abort | RejectionPolicy::CallerRuns | RejectionPolicy::Block(_) => {
            refuse(core, workload, task, refusal.into())
        }
        RejectionPolicy::DiscardOldest if core.admit(id, &applicant).is_ok() => {
            enqueue(core, workload, task, Manner::MustNotBlock)
        }
        RejectionPolicy::DiscardOldest if core.evict(id, &applicant) => {
            enqueue(core, workload, task, Manner::Committed)
        }
        RejectionPolicy::Discard | RejectionPolicy::DiscardOldest => {
            let held = core.hold(id, task);
            core.abort_held(held, TaskError::Discarded);
            Ok(())
        }
        RejectionPolicy::Custom(handler) => {
            let held = core.hold(id, task);
            let job = Job::new(held, info.clone(), workload.clone(), Origin::Rejected);
            drop(core);
            let result = handler.rejected(
                job,
                &Rejection {
                    host: &**workload,
                    refusal,
                },
            );
            let refusal = matches!(result, Err(SubmitError::Full)).then_some(refusal);
            result.map_err(|error| {
                report(
                    workload.lock(),
                    workload,
                    (applicant.tenant, &info),
                    Denied { error, refusal },
                )
            })
        }
    };
    if result.is_ok() {
        tell(&policy);
    }
    unwind::discard(policy);
    Verdict::Done(result)
}

/// A task whose submitter waits for a place. Dropping this drops the task unaccepted.
pub(super) struct InLine<'a> {
    workload: &'a WorkloadRef,
    task: TaskId,
    /// What the submitter is told if no place comes by `until`.
    refusal: Refusal,
    until: Deadline,
}

impl<'a> InLine<'a> {
    pub(super) fn new(
        mut core: Locked<'_>,
        workload: &'a WorkloadRef,
        task: Task,
        refusal: Refusal,
        until: Deadline,
    ) -> Self {
        let task = core.hold(workload.id(), task);
        Self {
            workload,
            task,
            refusal,
            until,
        }
    }

    /// Blocks, unless `give_up` says to cancel the task. `give_up` is to register its waker.
    pub(super) fn block(self, mut give_up: impl FnMut(&Waker) -> bool) -> Result<(), Denied> {
        let (this, mut result) = (ManuallyDrop::new(self), Poll::Pending);
        let is_in_time = wait(
            this.workload,
            Awaited::Place(this.task),
            Runs::Never,
            this.until,
            &mut |waker| {
                result = this.poll(waker, None);
                result.is_ready() || give_up(waker)
            },
        );
        match result {
            Poll::Ready(result) => result,
            Poll::Pending if is_in_time => {
                this.workload
                    .lock()
                    .abort_held(this.task, TaskError::Cancelled);
                Ok(())
            }
            Poll::Pending => refuse_held(
                this.workload.lock(),
                this.workload,
                this.task,
                this.refusal.into(),
            ),
        }
    }

    pub(super) async fn wait(self) -> Result<(), Denied> {
        let result = poll_fn(|cx| self.poll(cx.waker(), Some(PATIENCE))).await;
        std::mem::forget(self);
        result
    }

    /// A future has `patience`, and needs the timer to end its wait.
    fn poll(&self, waker: &Waker, patience: Option<Duration>) -> Poll<Result<(), Denied>> {
        let (workload, until) = (self.workload, patience.and(self.until));
        // Cloning a waker is users' code.
        let (waker, mut core) = (waker.clone(), workload.lock());
        let why = match core.line_up(self.task, waker, patience, until) {
            Turn::Gone => return Poll::Ready(Ok(())),
            Turn::Granted => {
                match enqueue_held(core, workload, self.task, None, Manner::MustNotBlock) {
                    Ok(()) => return Poll::Ready(Ok(())),
                    Err((held, error)) => {
                        return Poll::Ready(refuse_held(
                            workload.lock(),
                            workload,
                            held,
                            SubmitError::Spawn(error).into(),
                        ));
                    }
                }
            }
            Turn::ShutDown => SubmitError::ShutDown.into(),
            Turn::Pending if until.is_some_and(|at| at <= core.now()) => self.refusal.into(),
            Turn::Pending => match until.map(|_| core.start_timer()) {
                Some(Err(error)) => SubmitError::Spawn(error).into(),
                _ => return Poll::Pending,
            },
        };
        Poll::Ready(refuse_held(core, workload, self.task, why))
    }
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        let task = self.workload.lock().unhold(self.task);
        task.into_iter().for_each(Task::refuse);
    }
}
