//! What the core leaves to be done once the lock is released.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crate::error::TaskError;
use crate::pool::sensors::Vitals;
use crate::task::context::Role;
use crate::task::{Sighting, Source, Task, TaskId, TaskInfo, ThreadId, Token, WorkloadId};

pub(crate) enum Action {
    Wake(Waker),
    /// A submitter in this workload's line has a place, or is to look again.
    WakeInLine(WorkloadId, Waker),
    /// End the task unrun, and then call `forget`.
    Abort(TaskId, Box<Task>, TaskError),
    /// Ask whoever listens to the token to stop.
    Cancel(Arc<Token>),
    Drop(Box<dyn Send>),
    Spawn(Ticket),
    /// Look for a deadlock.
    Search(Suspect),
    /// Ask the system about these threads, and then call `adapt`.
    Sample(Vec<Look>),
    /// Call the `on_stuck` hook, and then release a hold.
    ReportStuck(Box<Sighting>),
    Log(Box<Event>),
    /// The pool has become idle.
    TellWatchers,
    /// Figures have changed, and are to go to the probes.
    Publish,
    Terminate,
}

/// A thread that has been counted, and that its holder is to start.
#[derive(Clone, Copy)]
#[must_use]
pub(crate) struct Ticket {
    pub(crate) thread: ThreadId,
    pub(crate) role: Role,
    /// It differs for each attempt.
    pub(crate) serial: u64,
    /// For a worker's name.
    pub(crate) number: u64,
}

/// Something that may just have become part of a deadlock.
#[derive(Clone, Copy)]
pub(crate) enum Suspect {
    Thread(ThreadId),
    Threads,
    /// The holders of a workload's limit, or of that of the tenant with this index.
    Holders(WorkloadId, Option<u32>),
    Places(WorkloadId),
    Task(TaskId),
}

/// A running task whose thread may be runnable or blocked.
pub(crate) struct Look {
    pub(crate) task: TaskId,
    pub(crate) source: Source,
    pub(crate) vitals: Option<Arc<Vitals>>,
    /// For the system's answer.
    pub(crate) is_runnable: Option<bool>,
}

pub(crate) enum Event {
    TargetChanged {
        from: usize,
        to: usize,
        reason: &'static str,
    },
    /// It says what the task was waiting for.
    Expired(TaskInfo, &'static str),
    LimitPassed(TaskInfo),
    StuckTaskEnded(TaskInfo, Duration),
}
