//! What the benchmark asks of a pool, and workyard's answer.

use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use workyard::{Builder, ThreadPoolExecutor, Workload};

use super::tally;

pub trait Task<T = ()>: FnOnce() -> T + Send + 'static {}
impl<T, F: FnOnce() -> T + Send + 'static> Task<T> for F {}

/// A pool whose threads exit when it is dropped.
///
/// The names are not `execute` and `submit`, which would hide those that workyard has through
/// `Deref`.
pub trait Pool: Sync + Sized {
    fn post(&self, task: impl Task);

    /// Returns the task's `join`. A pool with no handle type gets a one-shot channel.
    fn post_joinable(&self, task: impl Task<u64>) -> impl FnOnce() -> u64 {
        let (sender, receiver) = oneshot::channel();
        self.post(move || sender.send(task()).unwrap());
        move || receiver.recv().unwrap()
    }

    /// Occupies `threads` threads until the returned closure is called.
    fn hold(&self, threads: usize) -> impl FnOnce() {
        let gate = Arc::new(Barrier::new(threads + 1));
        // One at a time, or a pool that takes tasks in batches could put two on one thread.
        for _ in 0..threads {
            let (started, has_started) = oneshot::channel();
            let gate = gate.clone();
            self.post(move || {
                tally::add(0);
                started.send(()).unwrap();
                gate.wait();
            });
            has_started.recv().unwrap();
        }
        move || _ = gate.wait()
    }

    /// Has every thread start, run a task and go idle.
    fn warm(self, threads: usize) -> Self {
        self.hold(threads)();
        thread::sleep(Duration::from_millis(2));
        self
    }
}

/// Room for the largest backlog.
pub const CAPACITY: usize = 1 << 20;

/// Every default, apart from the thread count and the capacity.
pub fn builder(threads: usize) -> Builder {
    ThreadPoolExecutor::builder()
        .core_threads(threads)
        .queue_capacity(CAPACITY)
}

pub fn start(builder: Builder) -> ThreadPoolExecutor {
    let pool = builder.build().unwrap();
    let threads = pool.config().core_threads;
    pool.warm(threads)
}

pub fn plain(threads: usize) -> ThreadPoolExecutor {
    start(builder(threads))
}

/// A workload with no limit that has run a task before.
pub fn named(pool: &ThreadPoolExecutor, name: &str) -> Workload {
    let workload = pool.workload(name).build().unwrap();
    workload.submit(|| ()).unwrap().join().unwrap();
    workload
}

macro_rules! impl_pool {
    ($($pool:ty),*) => {$(
        impl Pool for $pool {
            fn post(&self, task: impl Task) {
                self.execute(task).unwrap();
            }

            fn post_joinable(&self, task: impl Task<u64>) -> impl FnOnce() -> u64 {
                let handle = self.submit(task).unwrap();
                move || handle.join().unwrap()
            }
        }
    )*};
}
impl_pool!(ThreadPoolExecutor, Workload);
