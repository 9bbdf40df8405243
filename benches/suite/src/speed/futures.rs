//! Spawning futures and joining their handles, beside the pools that run futures.

use std::future::poll_fn;
use std::task::Poll;

use futures::executor::block_on;
use futures::task::SpawnExt;

use super::load::cost;
use super::others;
use super::pool::{Pool, plain};
use super::row::Row;
use crate::table::Aim::AtLeast;

const THREADS: usize = 2;

pub fn rows() -> Vec<Row> {
    let row = |name, label, least, at_once, yields| {
        Row::new(name, label, AtLeast(least), move || {
            run(plain, at_once, yields)
        })
        .peer("futures", move || run(others::futures, at_once, yields))
        .peer("threadfin", move || run(others::threadfin, at_once, yields))
        .peer("rusty_pool", move || {
            run(others::rusty_pool, at_once, yields)
        })
    };
    vec![
        row("futures-yield", "100 futures that yield", 0.6, 100, 100),
        row("futures-ready", "1,000 ready futures", 1.0, 1000, 0),
    ]
}

trait Spawn: Pool {
    /// Returns the future's `join`.
    fn start(&self, future: impl Future<Output = u64> + Send + 'static) -> impl FnOnce() -> u64;
}

/// The cost of a future, when `at_once` of them are spawned and then joined.
fn run<P: Spawn>(build: fn(usize) -> P, at_once: u64, yields: u32) -> f64 {
    let pool = build(THREADS).warm(THREADS);
    cost(10 * at_once, |futures| {
        for _ in 0..futures / at_once {
            let joins = Vec::from_iter((0..at_once).map(|n| pool.start(yielding(n, yields))));
            (joins.into_iter().zip(0..)).for_each(|(join, n)| assert_eq!(join(), n));
        }
    })
}

fn yielding(value: u64, mut yields: u32) -> impl Future<Output = u64> {
    poll_fn(move |context| {
        if yields == 0 {
            return Poll::Ready(value);
        }
        yields -= 1;
        context.waker().wake_by_ref();
        Poll::Pending
    })
}

impl Spawn for workyard::ThreadPoolExecutor {
    fn start(&self, future: impl Future<Output = u64> + Send + 'static) -> impl FnOnce() -> u64 {
        let handle = self.spawn(future).unwrap();
        move || handle.join().unwrap()
    }
}

impl Spawn for futures::executor::ThreadPool {
    fn start(&self, future: impl Future<Output = u64> + Send + 'static) -> impl FnOnce() -> u64 {
        let handle = self.spawn_with_handle(future).unwrap();
        move || block_on(handle)
    }
}

impl Spawn for threadfin::ThreadPool {
    fn start(&self, future: impl Future<Output = u64> + Send + 'static) -> impl FnOnce() -> u64 {
        let handle = self.execute_future(future);
        move || handle.join()
    }
}

impl Spawn for rusty_pool::ThreadPool {
    fn start(&self, future: impl Future<Output = u64> + Send + 'static) -> impl FnOnce() -> u64 {
        let handle = self.spawn_await(future);
        move || handle.await_complete()
    }
}
