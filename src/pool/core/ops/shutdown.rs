//! Closing a pool.

use crate::error::TaskError;
use crate::pool::core::Core;
use crate::pool::core::queue::{Flag, Phase};
use crate::task::{TaskId, TaskInfo};

impl Core {
    /// Refuses new tasks from now on, and cancels the scheduled ones that are not due. Those that are
    /// due are accepted work, so they are queued whether or not there is a place. Returns whether this
    /// was the first call.
    pub(crate) fn shutdown(&mut self) -> bool {
        self.threads.retry_now(self.cx.now());
        if !self.lifecycle.is_open() {
            return false;
        }
        self.ring_task_alarms();
        self.lifecycle.close();
        self.threads.nudge(&mut self.cx);
        for id in self.workloads.ids() {
            let waiting = [Phase::Scheduled, Phase::Due, Phase::InLine];
            for entry in self.workloads[id].queue.all_in(&waiting) {
                match self.workloads[id].queue[entry].phase() {
                    Phase::Scheduled => self.abort(id, entry, TaskError::Cancelled),
                    Phase::Due => self.grant(id, entry),
                    _ => self.dismiss(id, entry),
                }
            }
        }
        true
    }

    /// Follows `shutdown`. Holds and returns the tasks that have not started, in the order in which they
    /// would have. Pinned ones are cancelled instead, and so are futures that have been polled.
    pub(crate) fn stop_all(&mut self) -> Vec<(TaskId, TaskInfo)> {
        self.lifecycle.stop();
        let mut unstarted = Vec::new();
        for task in self.queued() {
            let workload = self.workloads.edit(task.workload);
            if workload.queue[task.entry].is(Flag::Pinned) {
                self.abort(task.workload, task.entry, TaskError::Cancelled);
            } else {
                workload.queue.shift(task.entry, Phase::Held, &mut self.cx);
                unstarted.push((task, workload.info(task.entry).clone()));
            }
        }
        for id in self.workloads.ids() {
            for entry in self.workloads[id].queue.all_in(&[Phase::Suspended]) {
                self.abort(id, entry, TaskError::Cancelled);
            }
        }
        unstarted
    }
}
