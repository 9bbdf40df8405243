//! `stealing/`: tasks that submit tasks, with work stealing on, beside it off and beside rayon.

use workyard::ThreadPoolExecutor;

use crate::load::{cost, time, timed_cost};
use crate::pool::{Pool, builder, start};
use crate::row::Row;
use crate::{peers, tally};

const TASKS: u64 = 250_000;

pub fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for threads in [2, 32] {
        let ours = move |stealing| start(builder(threads).work_stealing(stealing));
        let rayon = move || peers::rayon(threads).warm(threads);
        rows.extend([
            Row::new(format!("stealing/fan-out-off/{threads}t"), move || {
                fan_out(ours(true))
            })
            .beside("off", move || fan_out(ours(false)))
            .target(2.0),
            Row::new(format!("stealing/fan-out/{threads}t"), move || {
                fan_out(ours(true))
            })
            .peer("rayon", move || rayon_fan_out(&rayon()))
            .target(0.8),
            Row::new(format!("stealing/quicksort/{threads}t"), move || {
                let pool = ours(true);
                sorting(|items| {
                    pool.scope(|scope| drop(scope.submit(|| sort(&pool, items)).unwrap()))
                })
            })
            .peer("rayon", move || {
                let pool = rayon();
                sorting(|items| pool.install(|| rayon_sort(items)))
            }),
        ]);
    }
    rows
}

/// The tasks form a binary tree, numbered level by level.
fn children(number: u64, tasks: u64) -> impl Iterator<Item = u64> {
    (2 * number..2 * number + 2).filter(move |&child| child <= tasks)
}

fn fan_out(pool: ThreadPoolExecutor) -> f64 {
    fn spawn(pool: &'static ThreadPoolExecutor, number: u64, tasks: u64) {
        pool.post(move || {
            children(number, tasks).for_each(|child| spawn(pool, child, tasks));
            tally::add(number);
        });
    }
    // As a pool in a `static` would be: rayon's tasks do not carry a clone of their pool either.
    let pool = &*Box::leak(Box::new(pool));
    let cost = cost(TASKS, |tasks| {
        spawn(pool, 1, tasks);
        tally::wait(tasks);
    });
    pool.close();
    cost
}

fn rayon_fan_out(pool: &rayon::ThreadPool) -> f64 {
    fn spawn(number: u64, tasks: u64) {
        rayon::spawn(move || {
            children(number, tasks).for_each(|child| spawn(child, tasks));
            tally::add(number);
        });
    }
    cost(TASKS, |tasks| {
        pool.install(|| spawn(1, tasks));
        tally::wait(tasks);
    })
}

/// The cost, for each item, of sorting a million scrambled ones.
fn sorting(sort: impl Fn(&mut [u32])) -> f64 {
    timed_cost(1_000_000, |length| {
        let scramble = |n: u64| ((n * n).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32;
        let mut items = Vec::from_iter((0..length).map(scramble));
        let spent = time(|| sort(&mut items));
        assert!(items.is_sorted());
        spent
    })
}

/// Splits around the median, or sorts a slice that is too short to be worth two tasks.
fn partition(items: &mut [u32]) -> Option<(&mut [u32], &mut [u32])> {
    if items.len() <= 1024 {
        items.sort_unstable();
        return None;
    }
    let (low, _, high) = items.select_nth_unstable(items.len() / 2);
    Some((low, high))
}

fn sort(pool: &ThreadPoolExecutor, items: &mut [u32]) {
    if let Some((low, high)) = partition(items) {
        pool.scope(|scope| {
            scope.submit(|| sort(pool, high)).unwrap();
            sort(pool, low);
        });
    }
}

fn rayon_sort(items: &mut [u32]) {
    if let Some((low, high)) = partition(items) {
        rayon::join(|| rayon_sort(low), || rayon_sort(high));
    }
}
