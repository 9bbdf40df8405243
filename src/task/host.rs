//! What a task needs from its pool.

use std::any::Any;
use std::sync::{Arc, Weak};
use std::task::Waker;

use super::{Awaited, Id, Runnable, Runs, TaskId, Token, WorkloadId};
use crate::error::TaskError;
use crate::stats::Stats;
use crate::sync::{Deadline, Instant};

/// A workload, as its handles and jobs see it.
pub(crate) trait Host: Send + Sync {
    fn address(&self) -> Address;
    fn stats(&self) -> Stats;
    /// Ends a task with `error` if it is not running, and otherwise asks it to stop.
    fn cancel(&self, task: &dyn Runnable, error: TaskError) -> Cancel;
    /// Queues a suspended future, unless it has been cancelled.
    fn resume(&self, task: &dyn Runnable);
    /// Runs a job on this thread, unless it has been cancelled or has expired.
    fn run_job(&self, job: TaskId, origin: Origin);
    fn drop_job(&self, job: TaskId, error: TaskError);
    /// Queues a job if a place is free. Otherwise it returns the job's name, which may be new.
    fn enqueue_job(&self, job: TaskId) -> Result<(), TaskId>;
    /// Whether a `join` may run the task that it waits for.
    fn joins_inline(&self) -> bool;
    /// Runs the task or one that it needs, if this is one of the pool's threads and none is idle.
    fn help(&self, task: &dyn Fn() -> Awaited, runs: Runs);
    /// Calls `poll` after each wake-up until it is true, or else returns false at the deadline.
    /// `poll` must register the waker and then look at its condition.
    fn wait(
        &self,
        awaited: Awaited,
        runs: Runs,
        deadline: Deadline,
        poll: &mut dyn FnMut(&Waker) -> bool,
    ) -> bool;
}

/// A pool, as the tasks that run in it see it.
pub(crate) trait Scheduler: Any + Send + Sync {
    fn now(&self) -> Instant;
    /// What `shutdown_now` cancels.
    fn stop_token(&self) -> &Token;
    /// The token of a run that is in progress.
    fn token_of(&self, run: TaskId) -> Arc<Token>;
    /// Asks a run to stop, unless it has ended.
    fn stop_run(&self, run: TaskId);
    /// Has the timer wake a waker. The alarm must be withdrawn, whether or not it has rung.
    fn wake_at(&self, at: Instant, waker: Waker) -> AlarmId;
    fn withdraw_alarm(&self, alarm: AlarmId);
    /// Sleeps until then, or until `token` is cancelled.
    fn sleep(&self, until: Deadline, token: &Token);
}

#[derive(Clone, Copy)]
pub(crate) struct AlarmId(pub(crate) Instant, pub(crate) u32);

/// Where a task was submitted. Dropping it runs no users' code.
#[derive(Clone)]
pub(crate) struct Address {
    pub(crate) pool: Weak<dyn Scheduler>,
    pub(crate) workload: WorkloadId,
}

impl Address {
    pub(crate) fn pool_id(&self) -> Id {
        Id::at(self.pool.as_ptr())
    }
}

/// What came of a cancel.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cancel {
    /// The task had not started, and never will.
    Prevented,
    /// It had started. It has been asked to stop, or has been dropped between two polls.
    Interrupted,
    /// It has ended, or has been asked before.
    Needless,
}

/// Why a task is outside its pool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    Rejected,
    HandedBack,
}

/// Whose stack a task runs on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Runner {
    /// That of a thread which is there to run tasks.
    Pool,
    /// That of a thread which waits for the task.
    Waiter,
    /// That of its submitter, or of the owner of its `Job`. The task holds no place.
    Caller(Origin),
}
