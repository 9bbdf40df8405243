//! What handles, jobs and waiters can ask of a workload.

use std::sync::Arc;

use super::enqueue::{Entry, try_enqueue};
use super::lock::lock;
use super::{WorkloadRef, abort, help, obstacle, reject};
use crate::error::TaskError;
use crate::pool::workload::Applicant;
use crate::stats::Stats;
use crate::task::context::{self, WorkloadId};
use crate::task::{Help, Helped, Host, Obstacle, Origin, Runnable, Task, TaskInfo};

impl Host for WorkloadRef {
    fn id(&self) -> WorkloadId {
        WorkloadId {
            pool: self.pool().id(),
            key: self.key(),
        }
    }

    fn info(&self) -> &TaskInfo {
        Self::info(self)
    }

    fn stats(&self) -> Stats {
        Self::stats(self)
    }

    fn cancel(&self, task: Arc<dyn Runnable>, error: TaskError) -> bool {
        abort::cancel(self.lock(), self.key(), task, error)
    }

    fn abort(&self, task: Task, error: TaskError) {
        abort::abort(self.lock(), self.key(), task, error);
    }

    fn run_here(&self, task: Task, origin: Origin) {
        reject::run_outside(self.lock(), self, task, origin);
    }

    fn try_enqueue(&self, mut task: Task) -> Result<(), Task> {
        task.restamp();
        let mut pool = self.lock();
        if !pool.lifecycle.is_open() || !pool.find_room(self.key(), Applicant::of(task.options())) {
            return Err(task);
        }
        try_enqueue(pool, self, task, Entry::Job).map_err(|(task, _)| task)
    }

    fn resume(&self, task: Arc<dyn Runnable>) {
        let (mut pool, key) = (lock(self.pool()), self.key());
        if task.state().queue(false) {
            pool.scheduler.collect_from(key);
            pool.update(key, |workload, outbox| workload.resume(task, outbox));
        }
    }

    fn joins_inline(&self) -> bool {
        self.pool().setup.inline_join
    }

    fn is_driven(&self) -> bool {
        self.pool().setup.driven
    }

    fn on_own_thread(&self) -> bool {
        context::is_thread_of(self.pool().id())
    }

    fn help(&self, task: &Arc<dyn Runnable>, help: Help) -> Helped {
        help::help(self, task, help)
    }

    fn suspended_for(&self, task: &Arc<dyn Runnable>) -> Option<Arc<dyn Runnable>> {
        obstacle::suspended_for(self, task)
    }

    fn obstacle_to_start(&self, task: &dyn Runnable) -> Obstacle {
        obstacle::obstacle_to_start(self, task)
    }

    fn obstacle_to_place(&self) -> Obstacle {
        obstacle::obstacle_to_place(self)
    }

    fn obstacle_to_idle(&self) -> Obstacle {
        obstacle::obstacle_to_idle(self.pool())
    }
}
