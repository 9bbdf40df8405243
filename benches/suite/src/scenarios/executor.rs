//! The entrants, behind one way to offer a task.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::runtime::{self, Runtime};
use tokio::sync::Semaphore;
use workyard::{Builder, SubmitError, ThreadPoolExecutor, Workload};

/// The length of a pool's queue by default.
pub const QUEUE: usize = 1024;

pub type Task = Box<dyn FnOnce() + Send>;

/// Dropping it waits for its threads, so that they do not disturb the next run.
pub trait Executor: Send {
    /// Never waits. Returns whether the task was accepted.
    fn offer(&mut self, sender: usize, task: Task) -> bool;
}

/// workyard, from a cold start.
pub struct Pool {
    pool: ThreadPoolExecutor,
    senders: Senders,
}

/// What the pool is told of a task's sender.
enum Senders {
    Unknown,
    Tenants,
    Workloads(Vec<Workload>),
}

pub fn fixed(threads: usize) -> Builder {
    ThreadPoolExecutor::builder()
        .core_threads(threads)
        .max_threads(threads)
}

impl Pool {
    pub fn plain(builder: Builder) -> Self {
        Self::new(builder, |_| Senders::Unknown)
    }

    pub fn by_tenant(builder: Builder) -> Self {
        Self::new(builder, |_| Senders::Tenants)
    }

    /// Each sender has a workload, with these shares.
    pub fn by_workload(builder: Builder, shares: &[u32]) -> Self {
        Self::new(builder, |pool| {
            let workload = |(sender, &shares): (usize, _)| {
                let builder = pool.workload(sender.to_string()).shares(shares);
                builder.build().expect("the shares are valid")
            };
            Senders::Workloads(shares.iter().enumerate().map(workload).collect())
        })
    }

    fn new(builder: Builder, senders: impl FnOnce(&ThreadPoolExecutor) -> Senders) -> Self {
        let pool = builder.build().expect("the settings are valid");
        let senders = senders(&pool);
        Self { pool, senders }
    }
}

impl Executor for Pool {
    fn offer(&mut self, sender: usize, task: Task) -> bool {
        let result = match &self.senders {
            Senders::Unknown => self.pool.execute(task),
            Senders::Tenants => self.pool.task().tenant(sender).execute(task),
            Senders::Workloads(workloads) => workloads[sender].execute(task),
        };
        match result {
            Ok(()) => true,
            Err(SubmitError::Full) => false,
            Err(error) => panic!("a submit failed: {error}"),
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.pool.close();
    }
}

/// `spawn_blocking` behind a semaphore that turns the excess away.
pub struct Blocking {
    runtime: Runtime,
    places: Arc<Semaphore>,
}

impl Blocking {
    pub fn new(threads: usize, queue: usize) -> Self {
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .max_blocking_threads(threads)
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

/// [`Blocking`], with two more semaphores for each sender. One turns the sender's excess away, and
/// its tasks wait at the other for a thread.
pub struct BlockingBySender {
    shared: Blocking,
    /// A sender's threads, and the length of its queue.
    limits: Box<dyn Fn(usize) -> (usize, usize) + Send>,
    senders: HashMap<usize, [Arc<Semaphore>; 2]>,
}

impl BlockingBySender {
    pub fn new(
        shared: Blocking,
        limits: impl Fn(usize) -> (usize, usize) + Send + 'static,
    ) -> Self {
        Self {
            shared,
            limits: Box::new(limits),
            senders: HashMap::new(),
        }
    }
}

impl Executor for BlockingBySender {
    fn offer(&mut self, sender: usize, task: Task) -> bool {
        let [places, threads] = self.senders.entry(sender).or_insert_with(|| {
            let (threads, queue) = (self.limits)(sender);
            [threads + queue, threads].map(|permits| Arc::new(Semaphore::new(permits)))
        });
        let take = |places: &Arc<Semaphore>| Arc::clone(places).try_acquire_owned().ok();
        let Some(held) = take(places).and_then(|own| Some((own, take(&self.shared.places)?)))
        else {
            return false;
        };
        let threads = Arc::clone(threads);
        self.shared.runtime.spawn(async move {
            let thread = threads.acquire_owned().await;
            tokio::task::spawn_blocking(move || {
                let _held = (held, thread);
                task();
            });
        });
        true
    }
}
