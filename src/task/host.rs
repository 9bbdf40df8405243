//! What a task needs from its pool.

use std::sync::Arc;

use super::context::WorkloadId;
use super::{Options, Origin, Runnable, Tag, Task, TaskHooks, TaskInfo, Weight};
use crate::error::TaskError;
use crate::stats::Stats;
use crate::unwind::Panic;

/// A workload, as its handles, jobs and waiters see it.
pub(crate) trait Host: Send + Sync {
    fn id(&self) -> WorkloadId;
    /// What describes its tasks that have no name.
    fn info(&self) -> &TaskInfo;
    fn stats(&self) -> Stats;
    /// Ends a task without running it, unless somebody else has claimed it. Returns whether it did.
    fn cancel(&self, task: Arc<dyn Runnable>, error: TaskError) -> bool;
    /// Ends a claimed task that holds no place, without running it.
    fn abort(&self, task: Task, error: TaskError);
    /// Runs a claimed task that holds no place, on this thread.
    fn run_here(&self, task: Task, origin: Origin);
    /// Queues an unqueued task if a place is free.
    fn try_enqueue(&self, task: Task) -> Result<(), Task>;
    /// Queues a suspended future, unless somebody has claimed it.
    fn resume(&self, task: Arc<dyn Runnable>);
    /// Whether a `join` may run the task that it waits for.
    fn joins_inline(&self) -> bool;
    /// Whether only a driver's thread may run the pool's tasks.
    fn is_driven(&self) -> bool;
    /// Whether the calling thread is one of those that run the pool's tasks.
    fn on_own_thread(&self) -> bool;
    /// Starts a task that the calling thread waits for, or the first of its order key, unless that is
    /// better left to others.
    fn help(&self, task: &Arc<dyn Runnable>, help: Help) -> Helped;

    // These four run no users' code and change nothing.

    /// The suspended future that holds up a task: the task itself, or the one with its key's turn.
    fn suspended_for(&self, task: &Arc<dyn Runnable>) -> Option<Arc<dyn Runnable>>;
    /// What keeps an unclaimed task from starting.
    fn obstacle_to_start(&self, task: &dyn Runnable) -> Obstacle;
    /// What keeps a place from coming free.
    fn obstacle_to_place(&self) -> Obstacle;
    /// What keeps the pool from becoming idle.
    fn obstacle_to_idle(&self) -> Obstacle;
}

/// What has to move before a wait can end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Obstacle {
    /// Nothing that could be blocked: an idle thread, the timer or a permit's holder is next to act.
    None,
    /// One of the pool's threads that are not idle.
    Threads { busy: usize },
    /// One of the workload's running tasks, which hold its places.
    Places { running: usize },
    /// One of the running tasks that hold the workload's limit, or else this tenant's.
    Limit {
        tenant: Option<Tag>,
        running: usize,
        limit: Option<usize>,
        /// How much of it the task needs.
        weight: Weight,
        /// A tenant and its limit, if that is in the way as well as the workload's.
        also: Option<(Tag, usize)>,
    },
    /// The task that has the turn of this order key.
    Turn(Tag),
}

/// How a waiter offers to start a task.
#[derive(Clone, Copy)]
pub(crate) struct Help {
    /// On a spare thread, so that the waiter can go on before the task ends.
    pub(crate) aside: bool,
    /// On a spare thread or not at all, because the waiter has a time limit.
    pub(crate) only_aside: bool,
    /// The waiter has waited long enough to give up on the pool's threads.
    pub(crate) impatient: bool,
    pub(crate) force: Force,
}

/// What a waiter may disregard, because that is the way out of a deadlock.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Force {
    None,
    /// The queue's order. A limit still holds, since it may have filled after the deadlock was found.
    Order,
    /// That, and a limit that only blocked tasks hold.
    Limit,
}

/// What came of an offer to start a task.
#[derive(Clone, Copy, PartialEq)]
#[must_use]
pub(crate) enum Helped {
    /// It ran on this thread, or somebody else has claimed it.
    Gone,
    /// It has started on a spare thread.
    Aside,
    /// Not now: an idle thread may take it, or it cannot start yet.
    Later,
}

/// Whose stack a task runs on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Runner {
    /// That of a thread which is there to run tasks.
    Pool,
    /// That of a thread which waits for the task.
    Waiter,
    /// That of its submitter, or of the owner of its `Job`.
    Caller,
}

/// What surrounds one run of a task.
pub(crate) trait RunContext {
    fn hooks(&self) -> &TaskHooks;
    /// What describes the task if it has no name.
    fn info(&self) -> &TaskInfo;
    fn runner(&self) -> Runner;
    /// The task's closure has returned or panicked. No lock is held.
    fn returned(&self, options: &Options);
    /// Counts the task and gives its place back. It runs no users' code, so a lock may be held.
    /// `last` promises that no users' code follows either, so the thread can choose its next task.
    fn finish(&mut self, outcome: Outcome, last: bool);
    /// Tells whoever waited for that place. No lock may be held.
    fn notify(&mut self);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Returned,
    Panicked,
    Cancelled,
    Discarded,
    Expired,
    /// Never accepted, so never counted.
    Refused,
}

impl Outcome {
    #[inline]
    pub(super) fn of_run(panic: Option<&Panic>) -> Self {
        panic.map_or(Self::Returned, |_| Self::Panicked)
    }

    pub(crate) fn of_abort(error: &TaskError) -> Self {
        match error {
            TaskError::Panicked(_) => Self::Panicked,
            TaskError::Cancelled | TaskError::Deadlocked => Self::Cancelled,
            TaskError::Discarded => Self::Discarded,
            TaskError::Expired | TaskError::TimedOut => Self::Expired,
            TaskError::Refused(_) => Self::Refused,
        }
    }
}
