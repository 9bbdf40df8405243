//! The rejection policies, at work.

use std::sync::Arc;

use super::core::Applicant;
use super::enqueue::{Denied, Manner, enqueue, refuse, report};
use super::in_line::InLine;
use super::lock::Locked;
use super::report::task_event;
use super::run::run_outside;
use super::{WorkloadRef, downcast};
use crate::error::{Refusal, SubmitError, TaskError};
use crate::policy::{Rejection, RejectionPolicy};
use crate::sync::Instant;
use crate::task::context::{self, Home, Role};
use crate::task::{Job, Origin, Task, stack};
use crate::unwind;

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

    // The place that one of the pool's threads would wait for may be its own, and the timer never
    // blocks or runs a task. A future may wait, but not run one.
    let is_own = workload.on_own_thread();
    let is_timer = context::started_by(pool.id()) == Some(Role::Timer);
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
    // The workload may have become limited while the lock was released.
    let may_run = may_run && !core.is_limited(id, &task.options);
    // The timer ends a future's wait, and a thread ends its own.
    let until = match policy {
        RejectionPolicy::Block(time) if manner == Manner::MayBlock => {
            Instant::now().checked_add(time)
        }
        RejectionPolicy::Block(time) => pool.deadline_after(time),
        _ => None,
    };
    let in_line = |core, task| Verdict::Wait(InLine::new(core, workload, task, refusal, until));
    let result = match &policy {
        RejectionPolicy::Block(_) if may_wait => return in_line(core, task),
        RejectionPolicy::CallerRuns if may_wait && (!may_run || is_holder) => {
            return in_line(core, task);
        }
        RejectionPolicy::CallerRuns | RejectionPolicy::Block(_) if is_holder => {
            if core.overdraft(id) >= OVERDRAFT {
                return in_line(core, task);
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
            let host = &**workload;
            (handler.rejected(job, &Rejection { host, refusal })).map_err(|error| {
                let refusal = matches!(error, SubmitError::Full).then_some(refusal);
                let why = Denied { error, refusal };
                report(workload.lock(), workload, (applicant.tenant, &info), why)
            })
        }
    };
    // A task whose submitter gets an error, or waits, has its event if it is refused in the end.
    if result.is_ok() {
        task_event!(DEBUG, pool, info, reason = %refusal.overload, %policy, "task rejected");
    }
    unwind::discard(policy);
    Verdict::Done(result)
}
