//! Threads that block in one pool's waits while another, or the same, depends on them.
//!
//! Local rules keep most waits short. A queued task that such a thread waits for is *wanted*. It goes
//! first if the waiter holds a part of its workload's limit, and if no worker is free for it, it runs
//! in the waiter or as an *errand* on a spare thread. What these rules leave is a real deadlock, which
//! a [search](search) finds and cures. Both happen when something changes, so waiting costs nothing.

mod cure;
mod errand;
mod help;
mod obstacle;
mod search;
mod wants;

use std::sync::Arc;
use std::time::Duration;

pub(super) use errand::Errand;
pub(super) use obstacle::{Obstacle, obstacle};
pub(crate) use search::{Finding, find_deadlock};
pub(super) use wants::{First, Wants};

use crate::sync::Parker;
use crate::task::context::Home;
use crate::task::{Address, Awaited, Id, Runs, ThreadId};

/// A wait that ends by itself this soon is no part of any deadlock.
const BRIEF: Duration = Duration::from_secs(1);

/// A worker whose run has ended is expected back for a task within this time. It may instead be blocked
/// in a waker or a destructor.
pub(crate) const CHECK_IN: Duration = Duration::from_millis(50);

/// One spell for which a thread is parked.
pub(crate) struct Wait {
    /// Where the thing is that it waits for.
    pub(crate) address: Address,
    pub(crate) awaited: Awaited,
    pub(crate) runs: Runs,
    /// How long it lasts at most.
    pub(crate) limit: Option<Duration>,
    /// It lasts no longer than [`CHECK_IN`].
    pub(crate) is_patient: bool,
    /// Some pool's task is on the thread's stack.
    pub(crate) is_in_task: bool,
    /// The pools that have a record of the thread.
    pub(crate) homes: Vec<Home>,
    /// It stays woken once it has been.
    pub(crate) parker: Arc<Parker>,
}

impl Wait {
    pub(crate) fn thread_in(&self, pool: Id) -> Option<ThreadId> {
        let home = self.homes.iter().find(|it| Id::of(&*it.pool) == pool);
        home.map(|it| it.thread)
    }

    fn is_over(&self) -> bool {
        self.parker.is_woken() || matches!(&self.awaited, Awaited::Batch(it) if it.has_result())
    }

    /// Whether the thread will go on whatever the pools do.
    fn is_ending(&self) -> bool {
        self.parker.is_woken() || self.limit.is_some_and(|it| it < BRIEF)
    }

    /// Whether its thread is to run the task that it waits for.
    fn runs_inline(&self) -> bool {
        self.awaited.narrow(self.runs) == Runs::Inline
    }

    /// A join with a time limit asks for no help.
    fn is_unhelped(&self) -> bool {
        self.limit.is_some() && self.runs == Runs::Never && self.awaited.id().is_some()
    }
}
