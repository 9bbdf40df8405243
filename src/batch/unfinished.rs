//! The tasks of a batch, for a pool that is to help its waiter.

use std::collections::VecDeque;
use std::mem;
use std::ops::ControlFlow;
use std::sync::Arc;

use crate::sync::Mutex;
use crate::task::Runnable;

/// Oldest first. Tasks that are done are dropped lazily, which runs no users' code, since whoever
/// disposes of a result has a reference of its own.
#[derive(Default)]
pub(super) struct Unfinished(Mutex<VecDeque<Arc<dyn Runnable>>>);

impl Unfinished {
    pub(super) fn push(&self, task: Arc<dyn Runnable>) {
        let mut tasks = self.0.lock();
        // Just before it would grow, which makes the cost constant on average.
        if tasks.len() == tasks.capacity() {
            tasks.retain(|task| !task.state().is_done());
            let kept = tasks.len();
            tasks.reserve(kept);
        }
        tasks.push_back(task);
    }

    pub(super) fn replace(&self, tasks: VecDeque<Arc<dyn Runnable>>) {
        let _old = mem::replace(&mut *self.0.lock(), tasks);
    }

    pub(super) fn visit(&self, visit: &mut dyn FnMut(&dyn Runnable) -> ControlFlow<()>) {
        let (mut tasks, mut position) = (self.0.lock(), 0);
        while let Some(task) = tasks.get(position) {
            if task.state().is_done() {
                tasks.remove(position);
            } else if visit(&**task).is_break() {
                return;
            } else {
                position += 1;
            }
        }
    }
}
