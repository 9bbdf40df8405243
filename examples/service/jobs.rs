//! Background jobs, and a bounded memory of how they ended.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};
use workyard::{SubmitError, TaskBuilder, TaskHandle};

pub struct Job {
    handle: TaskHandle<()>,
    progress: Arc<Progress>,
}

#[derive(Default)]
struct Progress {
    started: OnceLock<()>,
    digest: OnceLock<String>,
}

impl Job {
    pub async fn submit(
        options: TaskBuilder<'_>,
        work: impl FnOnce() -> Option<String> + Send + 'static,
    ) -> Result<Self, SubmitError> {
        let progress = Arc::new(Progress::default());
        let shared = Arc::clone(&progress);
        let task = move || {
            shared.started.get_or_init(|| ());
            if let Some(digest) = work() {
                shared.digest.get_or_init(|| digest);
            }
        };
        let handle = options.submit_async(task).await?;
        Ok(Self { handle, progress })
    }

    /// A queued job ends at once, and a running one when it next looks.
    pub fn cancel(&self) {
        self.handle.cancel();
    }

    pub fn report(&self, id: u64) -> Value {
        // Read first: once the handle has finished, the progress is final.
        let ended = self.handle.is_finished();
        match (self.progress.digest.get(), self.progress.started.get()) {
            (Some(digest), _) => json!({ "id": id, "status": "done", "digest": digest }),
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
        let ended = self
            .by_id
            .iter()
            .filter(|(_, job)| job.handle.is_finished());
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
