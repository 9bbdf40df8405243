//! The tasks of a batch that a waiting pool thread may run itself.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use crate::sync::Mutex;
use crate::task::Runnable;

/// Oldest first. Tasks that have started since are dropped lazily.
#[derive(Default)]
pub(super) struct Unstarted(Mutex<VecDeque<Arc<dyn Runnable>>>);

impl Unstarted {
    pub(super) fn push(&self, task: Arc<dyn Runnable>) {
        let mut tasks = self.0.lock();
        // Just before it would grow, which makes the cost constant on average.
        if tasks.len() == tasks.capacity() {
            tasks.retain(|task| task.state().is_unclaimed());
            let kept = tasks.len();
            tasks.reserve(kept);
        }
        tasks.push_back(task);
    }

    pub(super) fn replace(&self, tasks: VecDeque<Arc<dyn Runnable>>) {
        let _old = mem::replace(&mut *self.0.lock(), tasks);
    }

    /// A queued one if there is any, since a rejection handler may keep a loose one for long.
    pub(super) fn oldest(&self) -> Option<Arc<dyn Runnable>> {
        let mut tasks = self.0.lock();
        while tasks
            .front()
            .is_some_and(|task| !task.state().is_unclaimed())
        {
            tasks.pop_front();
        }
        tasks
            .iter()
            .find(|task| task.state().is_queued())
            .or(tasks.front())
            .cloned()
    }

    pub(super) fn count(&self) -> usize {
        let tasks = self.0.lock();
        tasks
            .iter()
            .filter(|task| task.state().is_unclaimed())
            .count()
    }
}
