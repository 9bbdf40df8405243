//! `tagged/` and `setting/`: what fairness and self-sizing add to an `execute`, beside a plain one.

use std::time::Duration;

use workyard::{Builder, Growth, TaskBuilder};

use crate::load::{Load, cost};
use crate::pool::{Pool, builder, plain, start};
use crate::row::Row;
use crate::tally;

const THREADS: usize = 2;
const LEAST_BACKLOG: u64 = 20_000;

type Tag = fn(TaskBuilder<'_>, u64) -> TaskBuilder<'_>;

pub fn rows() -> Vec<Row> {
    let tags: [(&str, Tag); 2] = [
        ("tenants", |task, tag| task.tenant(tag)),
        ("keys", |task, tag| task.in_order(tag)),
    ];
    let mut rows = Vec::new();
    for (name, tag) in tags {
        for active in [10, 100_000] {
            let row = Row::new(format!("tagged/{active}-{name}"), move || {
                backlog(tag, active)
            });
            rows.push(
                row.beside("plain", move || backlog(|task, _| task, active))
                    .target(1.0 / 3.0),
            );
        }
    }
    let row = |name, run: fn() -> f64| {
        Row::new(format!("setting/{name}"), run).beside("plain", || execute(|it| it))
    };
    rows.extend([
        row("shares", with_shares),
        row("adaptive", || {
            execute(|it| it.max_threads(64).growth(Growth::Adaptive))
        }),
        row("max-wait", || {
            execute(|it| it.max_wait(Duration::from_secs(60)))
        }),
        row("on-stuck", || {
            execute(|it| it.on_stuck(Duration::from_secs(60), |_| ()))
        }),
    ]);
    rows
}

/// Queues a backlog while the threads are held, so that each of `active` tags has at least two tasks,
/// and then runs it.
fn backlog(tag: Tag, active: u64) -> f64 {
    let pool = plain(THREADS);
    cost(LEAST_BACKLOG.max(2 * active), |tasks| {
        let release = pool.hold(THREADS);
        for n in 1..=tasks {
            tag(pool.task(), n % active)
                .execute(move || tally::add(n))
                .unwrap();
        }
        release();
        tally::wait(tasks);
    })
}

fn execute(set: fn(Builder) -> Builder) -> f64 {
    Load::Execute(1).run(&start(set(builder(THREADS))))
}

fn with_shares() -> f64 {
    let pool = plain(THREADS);
    Load::Execute(1).run(&pool.workload("busy").shares(900).build().unwrap())
}
