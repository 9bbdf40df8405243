//! `batch/`: `scope` and `map` over 4 µs items, beside rayon's `scope` and `par_bridge`.

use rayon::iter::{ParallelBridge, ParallelIterator};
use workyard::ThreadPoolExecutor;

use crate::load::{MICROSECOND, cost, work};
use crate::pool::{Pool, plain};
use crate::row::Row;
use crate::{peers, tally};

pub fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for threads in [2, 32] {
        let row =
            |name, ours: fn(&ThreadPoolExecutor, u64), theirs: fn(&rayon::ThreadPool, u64)| {
                Row::new(format!("batch/{name}/{threads}t"), move || {
                    run(&plain(threads), ours)
                })
                .peer("rayon", move || {
                    run(&peers::rayon(threads).warm(threads), theirs)
                })
                .target(0.9)
            };
        rows.extend([
            row("scope", scope, rayon_scope),
            row("map", map, par_bridge),
            row("map-unordered", map_unordered, par_bridge),
        ]);
    }
    rows
}

fn run<P>(pool: &P, batch: fn(&P, u64)) -> f64 {
    cost(5000, |items| {
        batch(pool, items);
        tally::wait(items);
    })
}

fn item(number: u64) {
    work(number, 4 * MICROSECOND);
}

fn scope(pool: &ThreadPoolExecutor, items: u64) {
    pool.scope(|scope| (1..=items).for_each(|n| drop(scope.submit(move || item(n)).unwrap())));
}

fn map(pool: &ThreadPoolExecutor, items: u64) {
    pool.map(1..=items, item).for_each(Result::unwrap);
}

fn map_unordered(pool: &ThreadPoolExecutor, items: u64) {
    pool.map_unordered(1..=items, item).for_each(Result::unwrap);
}

fn rayon_scope(pool: &rayon::ThreadPool, items: u64) {
    pool.scope(|scope| (1..=items).for_each(|n| scope.spawn(move |_| item(n))));
}

fn par_bridge(pool: &rayon::ThreadPool, items: u64) {
    pool.install(|| (1..=items).par_bridge().for_each(item));
}
