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
use crate::task::{Address, Awaited, Runs};

/// A wait that ends by itself this soon is no part of any deadlock.
const BRIEF: Duration = Duration::from_secs(1);

/// One spell for which a thread is parked.
pub(crate) struct Wait {
    /// Where the thing is that it waits for.
    pub(crate) address: Address,
    pub(crate) awaited: Awaited,
    pub(crate) runs: Runs,
    /// How long it lasts at most.
    pub(crate) limit: Option<Duration>,
    /// It stays woken once it has been.
    pub(crate) parker: Arc<Parker>,
}

impl Wait {
    /// Whether the thread will go on whatever the pools do.
    fn is_ending(&self) -> bool {
        // A join with a time limit asks for no help, so the limit is how it means to end.
        let is_unhelped = self.runs == Runs::Never && self.awaited.id().is_some();
        self.parker.is_woken() || self.limit.is_some_and(|it| it < BRIEF || is_unhelped)
    }
}
