//! The entrants, behind one way to offer a task.

use std::sync::Arc;

use tokio::runtime::{self, Runtime};
use tokio::sync::Semaphore;
use workyard::{SubmitError, ThreadPoolExecutor};

/// The length of a pool's queue by default.
pub const QUEUE: usize = 1024;

pub type Task = Box<dyn FnOnce() + Send>;

/// Dropping it waits for its threads, so that they do not disturb the next run.
pub trait Executor: Send {
    /// Never waits. Returns whether the task was accepted.
    fn offer(&mut self, sender: usize, task: Task) -> bool;
}

/// A pool that is not told who sends a task.
pub struct Pool(pub ThreadPoolExecutor);

impl Executor for Pool {
    fn offer(&mut self, _: usize, task: Task) -> bool {
        is_accepted(self.0.execute(task))
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.0.close();
    }
}

pub fn is_accepted(result: Result<(), SubmitError>) -> bool {
    match result {
        Ok(()) => true,
        Err(SubmitError::Full) => false,
        Err(error) => panic!("a submit failed: {error}"),
    }
}

/// `spawn_blocking` behind a semaphore that turns the excess away.
pub struct Blocking {
    runtime: Runtime,
    places: Arc<Semaphore>,
}

impl Blocking {
    pub fn new(threads: usize, queue: usize, on_thread_start: fn()) -> Self {
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .max_blocking_threads(threads)
            .on_thread_start(on_thread_start)
            .build();
        Self {
            runtime: runtime.expect("a runtime starts"),
            places: Arc::new(Semaphore::new(threads + queue)),
        }
    }
}

impl Executor for Blocking {
    fn offer(&mut self, _: usize, task: Task) -> bool {
        let Ok(place) = Arc::clone(&self.places).try_acquire_owned() else {
            return false;
        };
        self.runtime.spawn_blocking(move || {
            let _place = place;
            task();
        });
        true
    }
}
