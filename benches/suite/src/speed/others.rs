//! The published pools, each at a fixed size, with an unbounded queue and its own handle type.

use std::convert::Infallible;
use std::time::Duration;

use executors::crossbeam_workstealing_pool as stealing;
use executors::parker::{SmallThreadData, StaticParker};
use executors::{Executor, FuturesExecutor};
use futures::executor::block_on;
use futures::task::SpawnExt;
use qubit_executor::ExecutorService;
use qubit_thread_pool::FixedThreadPool;

use super::load::Load;
use super::pool::{Pool, Task};
use super::row::Row;

/// Enters all eight peers in a row.
pub fn enter(row: Row, load: Load, threads: usize) -> Row {
    fn on<P: Pool>(load: Load, threads: usize, build: fn(usize) -> P) -> impl Fn() -> f64 {
        move || load.run(&build(threads).warm(threads))
    }
    row.peer("threadpool", on(load, threads, threadpool::ThreadPool::new))
        .peer("rusty_pool", on(load, threads, rusty_pool))
        .peer("threadfin", on(load, threads, threadfin))
        .peer("rayon", on(load, threads, rayon))
        .peer("futures", on(load, threads, futures))
        .peer("tokio", on(load, threads, tokio))
        .peer("qubit", on(load, threads, qubit))
        .peer("executors", on(load, threads, executors))
}

impl Pool for threadpool::ThreadPool {
    fn post(&self, task: impl Task) {
        self.execute(task);
    }
}

pub fn rusty_pool(threads: usize) -> rusty_pool::ThreadPool {
    rusty_pool::ThreadPool::new(threads, threads, Duration::from_secs(60))
}

impl Pool for rusty_pool::ThreadPool {
    fn post(&self, task: impl Task) {
        self.execute(task);
    }

    fn post_joinable(&self, task: impl Task<u64>) -> impl FnOnce() -> u64 {
        let handle = self.evaluate(task);
        move || handle.await_complete()
    }
}

pub fn threadfin(threads: usize) -> threadfin::ThreadPool {
    threadfin::builder().size(threads).build()
}

impl Pool for threadfin::ThreadPool {
    fn post(&self, task: impl Task) {
        // It has no way to submit without a handle.
        self.execute(task);
    }

    fn post_joinable(&self, task: impl Task<u64>) -> impl FnOnce() -> u64 {
        let handle = self.execute(task);
        move || handle.join()
    }
}

pub fn rayon(threads: usize) -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .unwrap()
}

impl Pool for rayon::ThreadPool {
    fn post(&self, task: impl Task) {
        self.spawn(task);
    }
}

pub fn futures(threads: usize) -> futures::executor::ThreadPool {
    futures::executor::ThreadPool::builder()
        .pool_size(threads)
        .create()
        .unwrap()
}

impl Pool for futures::executor::ThreadPool {
    fn post(&self, task: impl Task) {
        self.spawn_ok(async move { task() });
    }

    fn post_joinable(&self, task: impl Task<u64>) -> impl FnOnce() -> u64 {
        let handle = self.spawn_with_handle(async move { task() }).unwrap();
        move || block_on(handle)
    }
}

/// The fastest of its three parkers, which serves up to 32 threads.
struct Executors(stealing::ThreadPool<StaticParker<SmallThreadData>>);

fn executors(threads: usize) -> Executors {
    Executors(stealing::small_pool(threads))
}

impl Pool for Executors {
    fn post(&self, task: impl Task) {
        self.0.execute(task);
    }

    fn post_joinable(&self, task: impl Task<u64>) -> impl FnOnce() -> u64 {
        let handle = self.0.spawn(async move { task() });
        move || block_on(handle)
    }
}

impl Drop for Executors {
    fn drop(&mut self) {
        self.0.shutdown_borrowed().unwrap();
    }
}

/// A runtime with no threads but the blocking ones.
pub fn tokio(threads: usize) -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(threads)
        .build()
        .unwrap()
}

impl Pool for tokio::runtime::Runtime {
    fn post(&self, task: impl Task) {
        self.spawn_blocking(task);
    }

    fn post_joinable(&self, task: impl Task<u64>) -> impl FnOnce() -> u64 {
        let handle = self.spawn_blocking(task);
        move || block_on(handle).unwrap()
    }
}

/// The fixed pool, whose throughput is higher than that of its resizable one.
fn qubit(threads: usize) -> FixedThreadPool {
    FixedThreadPool::new(threads).unwrap()
}

impl Pool for FixedThreadPool {
    fn post(&self, task: impl Task) {
        self.submit(callable(task)).unwrap();
    }

    fn post_joinable(&self, task: impl Task<u64>) -> impl FnOnce() -> u64 {
        let handle = self.submit_callable(callable(task)).unwrap();
        move || handle.get().unwrap()
    }
}

/// qubit's tasks are `FnMut` and fallible.
fn callable<T>(task: impl Task<T>) -> impl FnMut() -> Result<T, Infallible> + Send + 'static {
    let mut task = Some(task);
    move || Ok(task.take().unwrap()())
}
