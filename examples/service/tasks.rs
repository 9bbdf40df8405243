//! The running tasks, under ids that a client can hand back.

use std::mem;

use serde_json::{Value, json};
use workyard::{RunningTask, ThreadPoolExecutor};

/// The runs of the latest listing. An id is never used again, so it cannot come to mean a later task.
#[derive(Default)]
pub struct Tasks {
    last_id: u64,
    listed: Vec<(u64, RunningTask)>,
}

impl Tasks {
    /// Longest first. A run keeps its id from one listing to the next.
    pub fn list(&mut self, pool: &ThreadPoolExecutor) -> Value {
        let known = mem::take(&mut self.listed);
        let entries = pool.running().into_iter().map(|task| {
            let id = known.iter().find(|it| it.1 == task).map(|it| it.0);
            let id = id.unwrap_or_else(|| {
                self.last_id += 1;
                self.last_id
            });
            let mut entry = describe(&task);
            entry["id"] = id.into();
            self.listed.push((id, task));
            entry
        });
        entries.collect()
    }

    /// Asks a run to stop, and returns whether it was still going.
    pub fn cancel(&self, pool: &ThreadPoolExecutor, id: u64) -> bool {
        let task = self.listed.iter().find(|it| it.0 == id).map(|it| &it.1);
        let task = task.filter(|task| pool.running().contains(task));
        task.map(RunningTask::cancel).is_some()
    }
}

pub fn describe(task: &RunningTask) -> Value {
    json!({
        "name": task.info().name(),
        "workload": task.info().workload(),
        "tenant": task.info().tenant(),
        "origin": task.origin(),
        "thread": task.thread_name(),
        "elapsed_seconds": task.elapsed().as_secs_f64(),
    })
}
