//! `flat/`: the cost of one operation at a large size, beside the same at a small size.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Duration;

use workyard::{Permit, Reserve, TaskHandle};

use super::overhead::named;
use crate::load::{Load, cost, execute, time, timed_cost};
use crate::pool::{Pool, builder, plain, start};
use crate::row::Row;
use crate::tally;

const THREADS: usize = 2;

/// Larger sizes miss the cache, so "flat" allows half as much again.
const FLAT: f64 = 1.0 / 1.5;

pub fn rows() -> Vec<Row> {
    let row = |name: &str, run: fn(u64) -> f64, large, (label, small)| {
        Row::new(format!("flat/{name}"), move || run(large))
            .beside(label, move || run(small))
            .target(FLAT)
    };
    let threads = |threads| Load::Execute(1).run(&plain(threads as usize));
    vec![
        row("backlog-100k", backlog, 100_000, ("10k", 10_000)),
        row("backlog-1m", backlog, 1_000_000, ("10k", 10_000)),
        row("threads/32t", threads, 32, ("2t", 2)),
        row("threads/512t", threads, 512, ("2t", 2)),
        row("idle-workloads-1k", idle_workloads, 1000, ("none", 0)),
        row(
            "cancels-100k",
            |size| cancels(size, inside_out),
            100_000,
            ("10k", 10_000),
        ),
        row(
            "cancels-newest-first-100k",
            |size| cancels(size, newest_first),
            100_000,
            ("10k", 10_000),
        ),
        row(
            "cancel-behind-100k",
            cancel_behind,
            100_000,
            ("10k", 10_000),
        ),
        row(
            "waiters-served-100k",
            waiters_served,
            100_000,
            ("10k", 10_000),
        ),
        row(
            "waiters-leaving-100k",
            waiters_leaving,
            100_000,
            ("10k", 10_000),
        ),
        // An ordered structure is logarithmic: five thirds of the depth here.
        row("timers-100k", timers, 100_000, ("1k", 1000)).target(0.5),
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

/// Runs empty tasks in one named workload among idle ones.
fn idle_workloads(count: u64) -> f64 {
    let pool = plain(THREADS);
    let _idle = Vec::from_iter((0..count).map(|n| named(&pool, &format!("idle-{n}"))));
    Load::Execute(1).run(&named(&pool, "busy"))
}

type Handles = Vec<TaskHandle<()>>;

/// Cancels a whole backlog, in this order.
fn cancels(size: u64, order: fn(Handles) -> Handles) -> f64 {
    let pool = plain(THREADS);
    let release = pool.hold(THREADS);
    let cost = timed_cost(size, |tasks| {
        let handles = (0..tasks)
            .map(|_| pool.submit(|| tally::add(1)).unwrap())
            .collect();
        let handles = order(handles);
        time(|| {
            handles
                .into_iter()
                .for_each(|handle| assert!(handle.cancel()))
        })
    });
    release();
    cost
}

/// Submits and cancels one task at a time, behind a backlog that stays.
fn cancel_behind(size: u64) -> f64 {
    let pool = plain(THREADS);
    let release = pool.hold(THREADS);
    execute(&pool, 1..=size);
    // A batch as long as the backlog includes the work that is spread over that many cancels.
    let cost = cost(size, |tasks| {
        (0..tasks).for_each(|_| assert!(pool.submit(|| tally::add(1)).unwrap().cancel()))
    });
    release();
    tally::wait(size);
    cost
}

/// Puts futures in line, then passes a place down the line.
fn waiters_served(size: u64) -> f64 {
    with_line(size, |place, line| {
        drop(place);
        line.into_iter()
            .for_each(|mut waiter| assert!(is_served(&mut waiter)));
    })
}

/// Puts futures in line, then drops them.
fn waiters_leaving(size: u64) -> f64 {
    with_line(size, |_place, line| drop(inside_out(line)))
}

/// Calls `finish` with the one place of a pool, and the line that waits for it.
fn with_line(size: u64, finish: fn(Permit, Vec<Reserve>)) -> f64 {
    let pool = start(builder(1).queue_capacity(0));
    pool.wait_idle();
    cost(size, |waiters| {
        let place = pool.try_reserve().unwrap();
        let mut line = Vec::from_iter((0..waiters).map(|_| pool.reserve()));
        line.iter_mut()
            .for_each(|waiter| assert!(!is_served(waiter)));
        finish(place, line);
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

fn newest_first<T>(mut items: Vec<T>) -> Vec<T> {
    items.reverse();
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
