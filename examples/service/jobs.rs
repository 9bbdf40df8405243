//! Background jobs, and a bounded memory of how they ended.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};
use workyard::TaskHandle;

pub struct Job {
    pub handle: TaskHandle<()>,
    pub progress: Arc<Progress>,
}

#[derive(Default)]
pub struct Progress {
    started: OnceLock<()>,
    digest: OnceLock<Option<String>>,
}

impl Progress {
    pub fn track(&self, work: impl FnOnce() -> Option<String>) {
        self.started.get_or_init(|| ());
        self.digest.get_or_init(work);
    }
}

impl Job {
    pub fn report(&self, id: u64) -> Value {
        // Read first: once the handle has finished, the progress is final.
        let ended = self.handle.is_finished();
        match (self.progress.digest.get(), self.progress.started.get()) {
            (Some(Some(digest)), _) => json!({ "id": id, "status": "done", "digest": digest }),
            _ if ended => json!({ "id": id, "status": "cancelled" }),
            (_, Some(())) => json!({ "id": id, "status": "running" }),
            (_, None) => json!({ "id": id, "status": "queued" }),
        }
    }
}

#[derive(Default)]
pub struct Jobs {
    last_id: u64,
    by_id: BTreeMap<u64, Job>,
}

impl Jobs {
    /// Gives `job` an id, and forgets all but the newest `remembered` of the jobs that have ended.
    pub fn insert(&mut self, job: Job, remembered: usize) -> u64 {
        let ended = self.by_id.iter().filter(|it| it.1.handle.is_finished());
        let stale: Vec<u64> = ended.rev().skip(remembered).map(|(&id, _)| id).collect();
        for id in stale {
            self.by_id.remove(&id);
        }
        self.last_id += 1;
        self.by_id.insert(self.last_id, job);
        self.last_id
    }

    pub fn get(&self, id: u64) -> Option<&Job> {
        self.by_id.get(&id)
    }
}
