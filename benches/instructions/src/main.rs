//! `workyard-instructions CASE SIZE ROUNDS` queues `SIZE` tasks and runs them, `ROUNDS` times.
//! Without arguments, it lists the cases.
//!
//! The count must not depend on how threads are scheduled. The pool therefore has one worker, which
//! takes turns with the main thread: one is blocked at a barrier while the other works. The worker
//! is held inside a task, so it never spins in search of one.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{env, process};

use workyard::{Builder, ThreadPoolExecutor};

/// How many tasks of a round each tenant, key or workload has, so that their number grows with the size.
const TASKS_EACH: usize = 8;

/// Takes the size and the number of rounds.
type Case = fn(usize, usize);

const CASES: [(&str, Case); 6] = [
    ("bare", bare),
    ("tenants", |size, rounds| tenants(builder(), size, rounds)),
    ("tenants-max-wait", |size, rounds| {
        tenants(
            builder().max_wait(Duration::from_secs(86_400)),
            size,
            rounds,
        )
    }),
    ("keys", keys),
    ("workloads", workloads),
    ("joined-futures", joined_futures),
];

fn main() {
    let args = Vec::from_iter(env::args().skip(1));
    if args.is_empty() {
        return CASES.iter().for_each(|(name, _)| println!("{name}"));
    }
    let Some((case, size, rounds)) = parse(&args) else {
        eprintln!(
            "usage: workyard-instructions [CASE SIZE ROUNDS], with a size of {TASKS_EACH} or more"
        );
        process::exit(2);
    };
    case(size, rounds);
}

fn parse(args: &[String]) -> Option<(Case, usize, usize)> {
    let [name, size, rounds] = args else {
        return None;
    };
    let (_, case) = CASES.iter().find(|case| case.0 == name)?;
    let size = size.parse().ok().filter(|&size| size >= TASKS_EACH)?;
    Some((*case, size, rounds.parse().ok()?))
}

fn builder() -> Builder {
    ThreadPoolExecutor::builder()
        .core_threads(1)
        .max_threads(1)
        .queue_capacity(1 << 20)
}

fn bare(size: usize, rounds: usize) {
    let pool = builder().build().unwrap();
    take_turns(&pool, size, rounds, |_| pool.execute(count_down).unwrap());
}

fn tenants(builder: Builder, size: usize, rounds: usize) {
    let pool = builder.build().unwrap();
    take_turns(&pool, size, rounds, |n| {
        let tenant = n % (size / TASKS_EACH);
        pool.task().tenant(tenant).execute(count_down).unwrap();
    });
}

fn keys(size: usize, rounds: usize) {
    let pool = builder().build().unwrap();
    take_turns(&pool, size, rounds, |n| {
        let key = n % (size / TASKS_EACH);
        pool.task().in_order(key).execute(count_down).unwrap();
    });
}

fn workloads(size: usize, rounds: usize) {
    let pool = builder().build().unwrap();
    let workload = |n: usize| pool.workload(n.to_string()).build().unwrap();
    let workloads = Vec::from_iter((0..size / TASKS_EACH).map(workload));
    take_turns(&pool, size, rounds, |n| {
        workloads[n % workloads.len()].execute(count_down).unwrap();
    });
}

/// One task spawns the futures and then joins them, so each is still queued when it is joined.
fn joined_futures(size: usize, rounds: usize) {
    let pool = builder().build().unwrap();
    take_turns(&pool, 1, rounds, |_| {
        let same = pool.clone();
        let parent = move || {
            let handles = Vec::from_iter((0..size).map(|n| same.spawn(async move { n }).unwrap()));
            for (n, handle) in handles.into_iter().enumerate() {
                assert_eq!(handle.join().unwrap(), n);
            }
            count_down();
        };
        pool.execute(parent).unwrap();
    });
}

/// The tasks of this round that have not run. `Relaxed` is enough, since `TURN` orders the threads.
static LEFT: AtomicUsize = AtomicUsize::new(1);
static TURN: Barrier = Barrier::new(2);

/// The last task of a round holds the worker until the next round is queued.
fn count_down() {
    if LEFT.fetch_sub(1, Relaxed) == 1 {
        TURN.wait();
        TURN.wait();
    }
}

/// Ends the process, with the worker still held. `submit` must queue a task that calls [`count_down`].
fn take_turns(pool: &ThreadPoolExecutor, tasks: usize, rounds: usize, submit: impl Fn(usize)) -> ! {
    pool.execute(count_down).unwrap();
    TURN.wait();
    for _ in 0..rounds {
        LEFT.store(tasks, Relaxed);
        (0..tasks).for_each(&submit);
        TURN.wait();
        TURN.wait();
    }
    process::exit(0)
}
