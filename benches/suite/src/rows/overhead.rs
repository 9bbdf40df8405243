//! `overhead/`: what a feature adds to a task, beside a plain pool's default workload.

use std::hint::black_box;
use std::time::Duration;
use std::{io, thread};

use cpu_time::{ProcessTime, ThreadTime};
use workyard::{ThreadPoolExecutor, Workload};

use crate::load::Load;
use crate::pool::{builder, plain, start};
use crate::row::Row;

const THREADS: usize = 2;

pub fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for (name, load) in [("execute", Load::Execute(1)), ("submit", Load::SubmitBatch)] {
        let row = |feature, run: fn(Load) -> f64| {
            Row::new(format!("overhead/{feature}/{name}"), move || run(load))
                .beside("plain", move || load.run(&plain(THREADS)))
        };
        rows.extend([
            row("hooks", with_hooks),
            row("subscriber", with_subscriber),
            row("subscriber-span", in_span),
            row("named", |load| load.run(&named(&plain(THREADS), "busy"))).target(0.5),
            row("idle-features", with_idle_features).target(0.95),
            row("stealing-on", with_stealing),
        ]);
    }
    rows.push(Row::new("overhead/idle-cpu-per-ms", idle_cpu));
    rows
}

/// A workload with no limit that has run a task before.
pub fn named(pool: &ThreadPoolExecutor, name: &str) -> Workload {
    let workload = pool.workload(name).build().unwrap();
    workload.submit(|| ()).unwrap().join().unwrap();
    workload
}

fn with_hooks(load: Load) -> f64 {
    let builder = builder(THREADS)
        .before_task(|info| _ = black_box(info))
        .after_task(|info| _ = black_box(info));
    load.run(&start(builder))
}

/// The usual subscriber at its usual level, `INFO`.
pub fn subscribe() {
    tracing_subscriber::fmt().with_writer(io::sink).init();
}

fn with_subscriber(load: Load) -> f64 {
    subscribe();
    load.run(&plain(THREADS))
}

fn in_span(load: Load) -> f64 {
    subscribe();
    let pool = plain(THREADS);
    tracing::info_span!("request").in_scope(|| load.run(&pool))
}

fn with_idle_features(load: Load) -> f64 {
    let pool = plain(THREADS);
    let _workloads = add_idle_features(&pool);
    load.run(&pool)
}

/// No task submits another, so stealing has nothing to gain.
fn with_stealing(load: Load) -> f64 {
    load.run(&start(builder(THREADS).work_stealing(true)))
}

/// A far timer, and workloads with and without a limit.
fn add_idle_features(pool: &ThreadPoolExecutor) -> [Workload; 2] {
    pool.schedule(Duration::from_secs(3600), || ()).unwrap();
    let limited = pool.workload("limited").max_concurrency(1).build().unwrap();
    limited.submit(|| ()).unwrap().join().unwrap();
    [limited, named(pool, "unlimited")]
}

/// Nanoseconds of CPU that a pool with every feature uses in a millisecond with nothing to do.
fn idle_cpu() -> f64 {
    const MILLIS: u64 = 50;
    let pool = start(builder(THREADS).work_stealing(true));
    let _workloads = add_idle_features(&pool);
    thread::sleep(Duration::from_millis(5));
    let (own, all) = (ThreadTime::now(), ProcessTime::now());
    thread::sleep(Duration::from_millis(MILLIS));
    all.elapsed().saturating_sub(own.elapsed()).as_nanos() as f64 / MILLIS as f64
}
