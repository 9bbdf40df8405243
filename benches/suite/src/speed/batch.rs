//! `scope` and `map` over 4 µs items, beside rayon's `scope` and `par_bridge`.

use rayon::iter::{ParallelBridge, ParallelIterator};
use workyard::ThreadPoolExecutor;

use super::load::{MICROSECOND, cost, work};
use super::pool::{Pool, plain};
use super::row::Row;
use super::{others, tally};
use crate::table::Aim::AtLeast;

const THREADS: usize = 2;

pub fn rows() -> Vec<Row> {
    let row =
        |name, label, ours: fn(&ThreadPoolExecutor, u64), theirs: fn(&rayon::ThreadPool, u64)| {
            Row::new(name, label, AtLeast(0.9), move || {
                run(&plain(THREADS), ours)
            })
            .peer("rayon", move || {
                run(&others::rayon(THREADS).warm(THREADS), theirs)
            })
        };
    vec![
        row("scope", "`scope`", scope, rayon_scope),
        row("map", "`map`", map, par_bridge),
    ]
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

fn rayon_scope(pool: &rayon::ThreadPool, items: u64) {
    pool.scope(|scope| (1..=items).for_each(|n| scope.spawn(move |_| item(n))));
}

fn par_bridge(pool: &rayon::ThreadPool, items: u64) {
    pool.install(|| (1..=items).par_bridge().for_each(item));
}
