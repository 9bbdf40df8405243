//! `size/`: the cost of one operation in a pool with 1,000 threads or busy workloads, beside 10.

use std::time::Duration;

use workyard::{Growth, ThreadPoolExecutor, Workload, current};

use crate::load::{cost, execute, time, timed_cost};
use crate::pool::{builder, start};
use crate::row::Row;
use crate::tally;

const HOUR: Duration = Duration::from_secs(3600);

pub fn rows() -> Vec<Row> {
    let row = |name: &str, run: fn(usize) -> f64| {
        Row::new(format!("size/{name}"), move || run(1000))
            .beside("10", move || run(10))
            .target(0.5)
    };
    vec![
        row("submit-by-busy-workloads", submit),
        row("weighted-by-busy-workloads", weighted),
        row("invoke-any-by-sleepers", invoke_any),
        row("steal-by-threads", steal),
        row("close-by-stealing-threads", close),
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

/// Queues tasks behind the running task of one workload.
fn submit(workloads: usize) -> f64 {
    let (pool, busy) = with_busy_workloads(workloads);
    let mut queued = 0;
    let cost = cost(200, |tasks| {
        execute(&busy[0], 1..=tasks);
        queued += tasks;
    });
    assert_eq!(stop(&pool) as u64, queued);
    cost
}

/// Runs tasks that each weigh their workload's whole limit.
fn weighted(workloads: usize) -> f64 {
    let (pool, _busy) = with_busy_workloads(workloads);
    let heavy = pool.workload("heavy").max_concurrency(2).build().unwrap();
    let cost = cost(300, |tasks| {
        for n in 1..tasks {
            heavy
                .task()
                .weight(2)
                .execute(move || tally::add(n))
                .unwrap();
        }
        // They run one at a time and in order, so this one ends last.
        let last = heavy.task().weight(2).submit(move || tally::add(tasks));
        last.unwrap().join().unwrap();
        tally::wait(tasks);
    });
    stop(&pool);
    cost
}

/// Races two attempts. The loser is always running when it is cancelled.
fn invoke_any(sleepers: usize) -> f64 {
    let pool = builder(sleepers + 2).build().unwrap();
    (0..sleepers).for_each(|_| occupy(&pool));
    let race = || {
        let (started, has_started) = crossbeam_channel::bounded(1);
        let attempt = |wins: bool| {
            let (started, has_started) = (started.clone(), has_started.clone());
            move || {
                if wins {
                    return has_started.recv().map_err(drop);
                }
                started.send(()).unwrap();
                current::sleep(HOUR).map_err(drop)
            }
        };
        pool.invoke_any([false, true].map(attempt)).unwrap();
    };
    let cost = cost(10, |races| (0..races).for_each(|_| race()));
    stop(&pool);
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
