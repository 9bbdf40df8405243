//! A submitter that waits for a place, as a thread or as a future.

use std::future::poll_fn;
use std::mem::{self, ManuallyDrop};
use std::task::{Poll, Waker};
use std::time::Duration;

use super::WorkloadRef;
use super::acquire::TIME_TO_COLLECT;
use super::core::Turn;
use super::enqueue::{Denied, Manner, enqueue_or_refuse, refuse_held};
use super::lock::Locked;
use super::wait::wait;
use crate::error::{Refusal, SubmitError, TaskError};
use crate::sync::Deadline;
use crate::task::{Awaited, Runs, Task, TaskId};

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
        let Self { workload, task, .. } = *this;
        let mut poll = |waker: &Waker| {
            result = this.poll(waker, None);
            result.is_ready() || give_up(waker)
        };
        let place = Awaited::Place(task);
        let is_in_time = wait(workload, place, Runs::Never, this.until, &mut poll);
        match result {
            Poll::Ready(result) => result,
            Poll::Pending if is_in_time => {
                workload.lock().abort_held(task, TaskError::Cancelled);
                Ok(())
            }
            Poll::Pending => refuse_held(workload.lock(), workload, task, this.refusal.into()),
        }
    }

    pub(super) async fn wait(self) -> Result<(), Denied> {
        let result = poll_fn(|cx| self.poll(cx.waker(), Some(TIME_TO_COLLECT))).await;
        mem::forget(self);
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
                let manner = Manner::MustNotBlock;
                return Poll::Ready(enqueue_or_refuse(core, workload, self.task, None, manner));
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
