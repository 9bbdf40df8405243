//! The cost of one operation in a pool with 1,000 threads or busy workloads, beside 10.

use std::time::Duration;

use workyard::{Growth, ThreadPoolExecutor, Workload, current};

use super::load::{cost, execute, time, timed_cost};
use super::pool::{Pool, builder, start};
use super::row::Row;
use super::tally;
use crate::table::Aim::AtMost;

const HOUR: Duration = Duration::from_secs(3600);

pub fn rows() -> Vec<Row> {
    let row = |name, label, run: fn(usize) -> f64| {
        Row::new(name, label, AtMost(2.0), move || run(1000)).beside("small", move || run(10))
    };
    vec![
        row("busy-workloads", "1,000 busy workloads; 10", submit),
        row("steal", "Stealing among 1,000 threads; 10", steal),
        row("close", "Closing 1,000 threads; 10", close),
    ]
}

/// Keeps a thread in `current::sleep` until [`stop`].
fn occupy(workload: &Workload) {
    let (started, has_started) = oneshot::channel();
    let sleep = move || {
        started.send(()).unwrap();
        current::sleep(HOUR).unwrap_err();
    };
    workload.execute(sleep).unwrap();
    has_started.recv().unwrap();
}

/// Returns how many tasks had not started.
fn stop(pool: &ThreadPoolExecutor) -> usize {
    let unstarted = pool.shutdown_now().len();
    pool.close();
    unstarted
}

/// A pool that stays below its maximum, so that each task raises the question of another thread,
/// with serial workloads that each have a task running.
fn with_busy_workloads(count: usize) -> (ThreadPoolExecutor, Vec<Workload>) {
    let growing = builder(2).max_threads(2000).growth(Growth::ThreadsFirst);
    let pool = growing.queue_capacity(usize::MAX).build().unwrap();
    let serial = |n| {
        pool.workload(format!("busy-{n}"))
            .max_concurrency(1)
            .build()
    };
    let workloads = Vec::from_iter((0..count).map(|n| serial(n).unwrap()));
    workloads.iter().for_each(occupy);
    (pool, workloads)
}

/// Queues tasks behind the running task of every workload, in turn.
fn submit(workloads: usize) -> f64 {
    let (pool, busy) = with_busy_workloads(workloads);
    let mut queued = 0;
    let cost = cost(10_000, |tasks| {
        for (n, workload) in (1..=tasks).zip(busy.iter().cycle()) {
            workload.post(move || tally::add(n));
        }
        queued += tasks;
    });
    assert_eq!(stop(&pool) as u64, queued);
    cost
}

/// One task fills its deque and waits, while the only free thread steals all of it.
fn steal(threads: usize) -> f64 {
    let pool = builder(threads).work_stealing(true).build().unwrap();
    (2..threads).for_each(|_| occupy(&pool));
    pool.prestart_core_threads().unwrap();
    let same = pool.clone();
    let owner = pool.submit(move || {
        cost(5000, |tasks| {
            execute(&same, 1..=tasks);
            tally::wait(tasks);
        })
    });
    let cost = owner.unwrap().join().unwrap();
    stop(&pool);
    cost
}

/// The cost, for each thread, of closing a stealing pool whose threads have all run a task.
fn close(threads: usize) -> f64 {
    timed_cost(threads as u64, |threads| {
        let pool = start(builder(threads as usize).work_stealing(true));
        pool.wait_idle();
        time(|| pool.close())
    })
}
