//! Tasks that submit tasks, with work stealing on, beside it off and beside rayon.

use workyard::ThreadPoolExecutor;

use super::load::cost;
use super::pool::{Pool, builder, start};
use super::row::Row;
use super::{others, tally};
use crate::table::Aim::{AtLeast, AtMost};

const THREADS: usize = 2;
const TASKS: u64 = 100_000;

pub fn rows() -> Vec<Row> {
    let row = Row::new("fan-out", "Fan-out with stealing", AtLeast(0.8), stealing);
    vec![row.peer("rayon", || {
        rayon_fan_out(&others::rayon(THREADS).warm(THREADS))
    })]
}

pub fn on_and_off() -> Row {
    Row::new(
        "stealing",
        "Fan-out with stealing; without",
        AtMost(0.5),
        stealing,
    )
    .beside("off", || fan_out(start(builder(THREADS))))
}

fn stealing() -> f64 {
    fan_out(start(builder(THREADS).work_stealing(true)))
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
