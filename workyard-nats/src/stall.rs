//! Noticing that a workload's threads are stuck, so that its queued jobs can go elsewhere.
//!
//! A slow job looks like a hung one, so this needs a sign: a handler that is past its deadline, or a
//! task that the pool's `on_stuck` has reported.

use std::convert::Infallible;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use workyard::Workload;

use crate::task::Task;

/// A workload with a stuck thread has stalled if it has tasks queued, and ends none, for this long.
const STALLED_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct Stall {
    workload: Workload,
    stopping: CancellationToken,
    state: Mutex<State>,
}

struct State {
    /// Tasks that were still running when they were given up.
    overrunning: Vec<Task>,
    /// Is cancelled during a stall, and when the worker stops.
    withdraw: CancellationToken,
}

impl Stall {
    pub(crate) fn new(workload: Workload, stopping: CancellationToken) -> Self {
        let state = State {
            overrunning: Vec::new(),
            withdraw: stopping.child_token(),
        };
        Self {
            workload,
            stopping,
            state: Mutex::new(state),
        }
    }

    /// Is cancelled when a job that is queued now should be given back.
    pub(crate) fn withdrawal(&self) -> CancellationToken {
        self.lock().withdraw.clone()
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.lock().withdraw.is_cancelled()
    }

    /// Notes that the workload has run a task again.
    pub(crate) fn end(&self) {
        self.lock().withdraw = self.stopping.child_token();
    }

    pub(crate) fn note_overrun(&self, task: Task) {
        self.lock().overrunning.push(task);
    }

    pub(crate) async fn watch(&self) -> Infallible {
        let mut before = None;
        loop {
            sleep(STALLED_AFTER).await;
            let stats = self.workload.stats();
            let mut state = self.lock();
            state.overrunning.retain(|task| !task.is_finished());
            let is_stuck = stats.stuck > 0 || !state.overrunning.is_empty();
            let now = (is_stuck && stats.queued > 0).then_some(stats.completed);
            let withdraw = state.withdraw.clone();
            drop(state);
            if now.is_some() && now == before && !withdraw.is_cancelled() {
                tracing::warn!(
                    "the workload's threads are stuck, so its queued jobs are given back"
                );
                withdraw.cancel();
            }
            before = now;
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
