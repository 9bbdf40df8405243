//! What a suspended future costs.

use std::future::poll_fn;
use std::hint::black_box;
use std::task::Poll;

use workyard::{TaskBuilder, ThreadPoolExecutor};

use crate::common::{await_stats, elastic, finish, inside};
use crate::heap::{Mark, SLACK, turn};

const FUTURES: usize = 100_000;

/// The bytes that each takes beyond its own size, which includes the waker that it keeps.
fn overhead(what: &str, task: impl Fn(&ThreadPoolExecutor) -> TaskBuilder<'_>) -> usize {
    let _turn = turn();
    let pool = elastic(1, 8, 4 * FUTURES).name("futures").build().unwrap();
    inside(&pool, |_| ());
    let future = || {
        let mut waker = None;
        poll_fn(move |cx| {
            black_box(waker.replace(cx.waker().clone()));
            Poll::<()>::Pending
        })
    };
    let mark = Mark::now();
    (0..FUTURES).for_each(|_| drop(task(&pool).spawn(future()).unwrap()));
    await_stats(&pool, |stats| stats.suspended == FUTURES);
    let bytes = mark.growth() / FUTURES - size_of_val(&future());
    println!("{what}: {bytes} bytes a suspended future");
    #[cfg(target_os = "linux")]
    assert_eq!(crate::common::OsThread::named("futures-").len(), 1);
    pool.shutdown_now();
    let stats = finish(&pool);
    assert_eq!(
        (stats.largest_threads, stats.cancelled),
        (1, FUTURES as u64)
    );
    assert!(mark.growth() < SLACK, "{} bytes are kept", mark.growth());
    bytes
}

#[test]
fn a_suspended_future_takes_under_300_bytes_and_no_thread() {
    assert!(overhead("plain", |pool| pool.task()) < 300);
}

#[test]
fn options_add_a_few_hundred_bytes() {
    assert!(overhead("with a tenant", |pool| pool.task().tenant(1)) < 600);
}
