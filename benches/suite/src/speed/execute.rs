//! An `execute` with the settings and options that a service has, beside rusty_pool's bare one.

use std::time::Duration;

use workyard::{Growth, TaskBuilder, ThreadPoolExecutor};

use super::load::{BATCH, Load, cost};
use super::pool::{Pool, builder, named, plain, start};
use super::row::Row;
use super::{others, tally};
use crate::table::Aim::AtMost;

const THREADS: usize = 2;

pub fn rows() -> Vec<Row> {
    let row = |name, label, most, run: fn() -> f64| {
        Row::new(name, label, AtMost(most), run).peer("rusty_pool", || {
            Load::Execute(1).run(&others::rusty_pool(THREADS).warm(THREADS))
        })
    };
    vec![
        row("bare", "Bare", 0.8, || {
            Load::Execute(1).run(&plain(THREADS))
        }),
        row("16-workloads", "In turn over 16 workloads", 1.5, workloads),
        row("readme", "README", 2.0, || Load::Execute(1).run(&readme())),
        row("10-tenants", "README, 10 tenants", 2.5, || {
            tagged(BATCH, |task, n| task.tenant(n % 10))
        }),
        row("1000-keys", "README, 10 tenants, 1,000 keys", 3.0, || {
            tagged(BATCH, |task, n| task.tenant(n % 10).in_order(n % 1000))
        }),
        row("100k-tenants", "README, 100,000 tenants", 5.0, || {
            tagged(100_000, |task, n| task.tenant(n))
        }),
    ]
}

pub fn readme() -> ThreadPoolExecutor {
    let growing = builder(THREADS).max_threads(256).growth(Growth::Adaptive);
    start(growing.max_wait(Duration::from_secs(3600)))
}

fn workloads() -> f64 {
    let pool = plain(THREADS);
    let workloads = Vec::from_iter((0..16).map(|n| named(&pool, &n.to_string())));
    cost(BATCH, |tasks| {
        for (n, workload) in (1..=tasks).zip(workloads.iter().cycle()) {
            workload.post(move || tally::add(n));
        }
        tally::wait(tasks);
    })
}

fn tagged(batch: u64, tag: impl Fn(TaskBuilder<'_>, u64) -> TaskBuilder<'_>) -> f64 {
    let pool = readme();
    cost(batch, |tasks| {
        for n in 1..=tasks {
            tag(pool.task(), n).execute(move || tally::add(n)).unwrap();
        }
        tally::wait(tasks);
    })
}
