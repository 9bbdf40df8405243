//! What it costs for tasks to wait for each other, and for a pool to wait for tasks.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Barrier, RwLock, mpsc};
use std::thread;
use std::time::Duration;

use cpu_time::{ProcessTime, ThreadTime};

use super::execute::readme;
use super::load::time;
use super::pool::{Pool, builder, plain};
use super::row::Row;
use crate::table::Aim::AtMost;

pub fn rows() -> Vec<Row> {
    let slowest = || (1..=7).map(|power| parents(1 << power)).fold(0.0, f64::max);
    vec![
        Row::new(
            "parents",
            "512 parents each join a child, under the slowest of the limits 2, 4, … 128, ms",
            AtMost(1000.0),
            slowest,
        ),
        Row::new(
            "await",
            "An await in a joined future while all workers join, µs",
            AtMost(100.0),
            awaits,
        ),
        Row::new(
            "joiners",
            "1,000 blocked joiners, % of a core",
            AtMost(1.0),
            joiners,
        ),
        Row::new(
            "idle",
            "The README's pool when idle, % of a core",
            AtMost(0.01),
            idle,
        ),
    ]
}

/// The parents are all queued before any goes on, so that they hold the whole limit when they join.
fn parents(limit: usize) -> f64 {
    let pool = builder(2 * limit).build().unwrap();
    let limited = pool
        .workload("limited")
        .max_concurrency(limit)
        .build()
        .unwrap();
    let gate = Arc::new(RwLock::new(()));
    let closed = gate.write().unwrap();
    let parents = Vec::from_iter((0..512).map(|n| {
        let (same, gate) = (limited.clone(), gate.clone());
        limited.post_joinable(move || {
            drop(gate.read());
            same.post_joinable(move || n)()
        })
    }));
    let spent = time(|| {
        drop(closed);
        parents
            .into_iter()
            .zip(0..)
            .for_each(|(join, n)| assert_eq!(join(), n));
    });
    pool.close();
    spent.as_secs_f64() * 1e3
}

/// Each worker joins a future that awaits one empty task after another. The futures share one count,
/// so that neither ends early and leaves its worker free to run the other's tasks.
fn awaits() -> f64 {
    const THREADS: u32 = 2;
    const AWAITS_EACH: u32 = 300;
    // `Relaxed` is enough, because the count publishes no other data.
    static BEGUN: AtomicU32 = AtomicU32::new(0);
    let pool = plain(THREADS as usize);
    let all = Arc::new(Barrier::new(THREADS as usize));
    let joiners = [(); THREADS as usize].map(|()| {
        let (outer, inner, all) = (pool.clone(), pool.clone(), all.clone());
        let future = async move {
            while BEGUN.fetch_add(1, Relaxed) < THREADS * AWAITS_EACH {
                inner.submit(|| ()).unwrap().await.unwrap();
            }
        };
        let join = move || {
            all.wait();
            time(|| outer.spawn(future).unwrap().join().unwrap())
        };
        pool.submit(join).unwrap()
    });
    let slowest = joiners.map(|it| it.join().unwrap()).into_iter().max();
    (slowest.unwrap() / AWAITS_EACH).as_secs_f64() * 1e6
}

/// Every joiner is a worker that waits for a task behind a held one in a serial lane.
fn joiners() -> f64 {
    const JOINERS: u64 = 1000;
    let pool = builder(JOINERS as usize + 2).build().unwrap();
    let lane = pool.workload("lane").max_concurrency(1).build().unwrap();
    let (release, (joining, are_joining)) = (lane.hold(1), mpsc::channel());
    let joiners = Vec::from_iter((0..JOINERS).map(|n| {
        let (lane, joining) = (lane.clone(), joining.clone());
        pool.post_joinable(move || {
            let join = lane.post_joinable(move || n);
            joining.send(()).unwrap();
            join()
        })
    }));
    (0..JOINERS).for_each(|_| are_joining.recv().unwrap());
    let percent = cpu_of_other_threads();
    release();
    joiners
        .into_iter()
        .zip(0..)
        .for_each(|(join, n)| assert_eq!(join(), n));
    percent
}

fn idle() -> f64 {
    let pool = readme();
    (0..100).for_each(|tenant| pool.task().tenant(tenant).execute(|| ()).unwrap());
    pool.wait_idle();
    cpu_of_other_threads()
}

/// As a percentage of one core, once they have had time to fall asleep.
fn cpu_of_other_threads() -> f64 {
    const WINDOW: Duration = Duration::from_millis(500);
    thread::sleep(Duration::from_millis(200));
    let (own, all) = (ThreadTime::now(), ProcessTime::now());
    thread::sleep(WINDOW);
    100.0
        * all
            .elapsed()
            .saturating_sub(own.elapsed())
            .div_duration_f64(WINDOW)
}
