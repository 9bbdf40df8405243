//! Whole services in real time, under traffic that ignores what becomes of it.

mod executor;
mod fairness;
mod max_wait;
mod mixed;
mod sizing;
mod trace;
mod traffic;
mod work;

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::Context;

use crate::benchmark::Benchmark;
use crate::machine;
use crate::table::{Aim, Cell, Line, Run, Table};

pub use self::mixed::{LIGHT_REFUSED, REFUSED, WAIT};

pub const MIXED: Table = Table {
    name: "mixed",
    method: "The README's pool from a cold start, beside the same with `ThreadsFirst`, and \
        `spawn_blocking` with semaphores for the pool and each tenant or workload. Arrivals are \
        Poisson. Tasks sleep unless stated.",
    columns: &[
        "Traffic",
        "Measure",
        "workyard",
        "ThreadsFirst",
        "spawn_blocking",
    ],
    judged_by: Run::Worst,
};

const SIZING: Table = Table {
    name: "sizing",
    method: "One adaptive pool is offered 1.5 times what fits, of four kinds of work in turn, and \
        measured three seconds after each change. Throughput is relative to the better of two \
        fixed sizes chosen for that work.",
    columns: &["Work", "Measure", "workyard"],
    judged_by: Run::Worst,
};

const OVERLOAD: Table = Table {
    name: "overload",
    method: "Pools of a fixed size, beside `spawn_blocking` with semaphores tuned to the load.",
    columns: &["Traffic", "Measure", "workyard", "spawn_blocking"],
    judged_by: Run::Worst,
};

/// A scenario that takes this long has hung.
const TIME_LIMIT: Duration = Duration::from_secs(60);

type Scenario = (&'static Table, &'static str, fn() -> Vec<Line>);

const SCENARIOS: [Scenario; 14] = [
    (&MIXED, "steady", mixed::steady),
    (&MIXED, "cold-start", mixed::cold_start),
    (&MIXED, "step", mixed::step),
    (&MIXED, "bursts", mixed::bursts),
    (&MIXED, "slowdown", mixed::slowdown),
    (&MIXED, "batches", mixed::batches),
    (&MIXED, "crowd", mixed::crowd),
    (&MIXED, "hung", mixed::hung),
    (&SIZING, "phases", sizing::phases),
    (&SIZING, "compute-burst", sizing::compute_burst),
    (&OVERLOAD, "floods", fairness::floods),
    (&OVERLOAD, "shares", fairness::shares),
    (&OVERLOAD, "max-wait", max_wait::changing_costs),
    (&OVERLOAD, "in-time", max_wait::in_time),
];

pub fn benchmarks() -> impl Iterator<Item = Benchmark> {
    SCENARIOS.into_iter().map(|(table, name, run)| {
        Benchmark::new(table, name, move || {
            let (sender, lines) = mpsc::channel();
            thread::spawn(move || sender.send(machine::watch_others(run)));
            lines
                .recv_timeout(TIME_LIMIT)
                .context("the scenario panicked or hung")
        })
    })
}

/// workyard's figure is the first of `figures`.
fn line<const N: usize>(case: &str, measure: &str, figures: [f64; N], aim: Aim) -> Line {
    Line {
        labels: vec![case.into(), measure.into()],
        figure: figures[0],
        others: figures[1..].iter().copied().map(Cell::Number).collect(),
        aim,
    }
}

/// Maps the items, each on a thread of its own. It suits entrants whose tasks only sleep.
fn side_by_side<T: Send, R: Send, const N: usize>(
    items: [T; N],
    f: impl Fn(T) -> R + Sync,
) -> [R; N] {
    thread::scope(|scope| {
        let threads = items.map(|item| scope.spawn(|| f(item)));
        threads.map(|it| it.join().expect("a run failed"))
    })
}

/// The highest value. Unlike `f64::max`, it does not hide a NaN.
fn highest(values: impl Iterator<Item = f64>) -> f64 {
    let higher = |a: f64, b: f64| if a.is_nan() || a > b { a } else { b };
    values.reduce(higher).unwrap_or(f64::NAN)
}

fn lowest(values: impl Iterator<Item = f64>) -> f64 {
    -highest(values.map(|it| -it))
}
