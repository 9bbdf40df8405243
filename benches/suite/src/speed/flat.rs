//! The cost of one operation at a large size, beside the same at a small size.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Duration;

use workyard::Reserve;

use super::load::{Load, cost, execute, time, timed_cost};
use super::pool::{Pool, builder, plain, start};
use super::row::Row;
use super::tally;
use crate::table::Aim::AtMost;

const THREADS: usize = 2;

/// Larger sizes miss the cache, so "flat" allows half as much again.
const FLAT: f64 = 1.5;

pub fn rows() -> Vec<Row> {
    let row = |name, label, most, run: fn(u64) -> f64, [large, small]: [u64; 2]| {
        Row::new(name, label, AtMost(most), move || run(large)).beside("small", move || run(small))
    };
    let threads = |threads| Load::Execute(1).run(&plain(threads as usize));
    vec![
        row(
            "backlog",
            "1,000,000 queued; 10,000",
            FLAT,
            backlog,
            [1_000_000, 10_000],
        ),
        row("threads", "512 threads; 2", FLAT, threads, [512, 2]),
        row(
            "cancels",
            "100,000 cancels; 10,000",
            FLAT,
            cancels,
            [100_000, 10_000],
        ),
        row(
            "waiters",
            "100,000 waiters; 10,000",
            FLAT,
            waiters,
            [100_000, 10_000],
        ),
        // An ordered structure is logarithmic: five thirds of the depth here.
        row(
            "timers",
            "100,000 timers; 1,000",
            2.0,
            timers,
            [100_000, 1000],
        ),
    ]
}

/// Queues tasks behind stuck threads, then lets them drain.
fn backlog(size: u64) -> f64 {
    let pool = plain(THREADS);
    timed_cost(size, |tasks| {
        let release = pool.hold(THREADS);
        time(|| {
            execute(&pool, 1..=tasks);
            release();
            tally::wait(tasks);
        })
    })
}

/// Cancels a whole backlog.
fn cancels(size: u64) -> f64 {
    let pool = plain(THREADS);
    let release = pool.hold(THREADS);
    let cost = timed_cost(size, |tasks| {
        let handles = (0..tasks)
            .map(|_| pool.submit(|| tally::add(1)).unwrap())
            .collect();
        let handles = inside_out(handles);
        time(|| {
            handles
                .into_iter()
                .for_each(|handle| assert!(handle.cancel()))
        })
    });
    release();
    cost
}

/// Puts futures in line for the one place of a pool, then passes the place down the line.
fn waiters(size: u64) -> f64 {
    let pool = start(builder(1).queue_capacity(0));
    pool.wait_idle();
    cost(size, |waiters| {
        let place = pool.try_reserve().unwrap();
        let mut line = Vec::from_iter((0..waiters).map(|_| pool.reserve()));
        line.iter_mut()
            .for_each(|waiter| assert!(!is_served(waiter)));
        drop(place);
        line.into_iter()
            .for_each(|mut waiter| assert!(is_served(&mut waiter)));
    })
}

/// Polls once, and gives the place straight back.
fn is_served(waiter: &mut Reserve) -> bool {
    Pin::new(waiter)
        .poll(&mut Context::from_waker(Waker::noop()))
        .map(Result::unwrap)
        .is_ready()
}

/// Starts from the middle: the worst order for a search from either end.
fn inside_out<T>(mut items: Vec<T>) -> Vec<T> {
    let middle = items.len() / 2;
    items.rotate_left(middle);
    items
}

/// Sets and cancels a timer whose deadline falls somewhere among the pending ones.
fn timers(pending: u64) -> f64 {
    let pool = plain(THREADS);
    let mut count = 0_u64;
    let mut set = || {
        count += 1;
        let scattered = Duration::from_nanos(count.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24);
        pool.schedule(Duration::from_secs(3600) + scattered, || tally::add(1))
            .unwrap()
    };
    (0..pending).for_each(|_| drop(set()));
    let cost = cost(10_000, |timers| {
        (0..timers).for_each(|_| assert!(set().cancel()))
    });
    assert_eq!(pool.stats().scheduled as u64, pending);
    // Whichever thread clears the timers away must finish before the next sample.
    pool.close();
    cost
}
