//! An `execute` as a service makes it, beside peers that do the same by hand.
//!
//! Every entrant has the Prometheus recorder and a `fmt` subscriber installed.

use std::time::{Duration, Instant};
use std::{io, thread};

use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::sync::Semaphore;
use tracing::Span;
use workyard::ThreadPoolExecutor;

use super::load::{BATCH, execute, time, timed_cost};
use super::pool::{CAPACITY, Pool, Task, builder, plain, start};
use super::row::Row;
use super::{others, tally};
use crate::table::Aim::{AtLeast, AtMost};

const THREADS: usize = 2;
/// No task waits this long.
const DEADLINE: Duration = Duration::from_secs(60);

pub fn rows() -> Vec<Row> {
    let metered = || start(builder(THREADS).metrics());
    let rusty_pool = || Metered::new(others::rusty_pool(THREADS).warm(THREADS));
    let tokio = || Metered::new(others::tokio(THREADS).warm(THREADS));
    vec![
        Row::new(
            "metrics-deadline-span",
            "Metrics, deadline and span",
            AtLeast(1.0),
            move || in_span(|| Within(metered()), |pool| pool.0.wait_idle()),
        )
        .peer("rusty_pool", move || {
            in_span(|| Guarded(rusty_pool()), |_| ())
        })
        .peer("tokio", move || in_span(|| Guarded(tokio()), |_| ())),
        Row::new("metrics", "Metrics", AtLeast(0.8), move || {
            with_metrics(metered, ThreadPoolExecutor::wait_idle)
        })
        .peer("rusty_pool", move || with_metrics(rusty_pool, |_| ()))
        .peer("tokio", move || with_metrics(tokio, |_| ())),
    ]
}

pub fn deadline() -> Row {
    Row::new("deadline", "A deadline; none", AtMost(3.0), || {
        run(&install(), &Within(plain(THREADS)), |_| ()).0
    })
    .beside("plain", || run(&install(), &plain(THREADS), |_| ()).0)
}

fn install() -> PrometheusHandle {
    tracing_subscriber::fmt().with_writer(io::sink).init();
    PrometheusBuilder::new().install_recorder().unwrap()
}

fn with_metrics<P: Pool>(build: impl Fn() -> P, flush: fn(&P)) -> f64 {
    run_metered(&install(), &build(), flush)
}

fn in_span<P: Pool>(build: impl Fn() -> P, flush: fn(&P)) -> f64 {
    let (exporter, pool) = (install(), build());
    let span = tracing::info_span!("request");
    assert!(!span.is_disabled());
    span.in_scope(|| run_metered(&exporter, &pool, flush))
}

/// Also waits until both histograms hold every task, so an entrant that skips them never ends.
fn run_metered<P: Pool>(exporter: &PrometheusHandle, pool: &P, flush: fn(&P)) -> f64 {
    let (cost, tasks) = run(exporter, pool, flush);
    let is_full_count = |line: &&str| {
        let (series, value) = line.rsplit_once(' ').unwrap_or_default();
        series.contains("_seconds_count") && value.parse().is_ok_and(|count: u64| count >= tasks)
    };
    while exporter.render().lines().filter(is_full_count).count() < 2 {
        thread::sleep(Duration::from_millis(1));
    }
    cost
}

/// Returns the cost and the number of tasks. `flush` is timed, so that a pool which reports late
/// still pays for it. Draining the exporter's histograms is not.
fn run<P: Pool>(exporter: &PrometheusHandle, pool: &P, flush: fn(&P)) -> (f64, u64) {
    let mut total = 0;
    let cost = timed_cost(BATCH, |tasks| {
        exporter.run_upkeep();
        total += tasks;
        time(|| {
            execute(pool, 1..=tasks);
            tally::wait(tasks);
            flush(pool);
        })
    });
    (cost, total)
}

/// workyard, with a start deadline on every task.
struct Within(ThreadPoolExecutor);

impl Pool for Within {
    fn post(&self, task: impl Task) {
        self.0.task().start_within(DEADLINE).execute(task).unwrap();
    }
}

/// A peer with a bound and metrics.
struct Metered<P> {
    pool: P,
    /// Leaked, as a `static` would be, so that a task pays for no reference count.
    meters: &'static Meters,
}

struct Meters {
    places: Semaphore,
    queued: Gauge,
    active: Gauge,
    completed: Counter,
    waited: Histogram,
    took: Histogram,
}

impl<P: Pool> Metered<P> {
    fn new(pool: P) -> Self {
        let meters = Box::leak(Box::new(Meters {
            places: Semaphore::new(CAPACITY),
            queued: gauge!("tasks_queued"),
            active: gauge!("tasks_active"),
            completed: counter!("tasks_completed_total"),
            waited: histogram!("task_wait_seconds"),
            took: histogram!("task_run_seconds"),
        }));
        Self { pool, meters }
    }

    /// Tells the task how long it waited, which saves a deadline from reading the clock again.
    fn post_timed(&self, task: impl FnOnce(Duration) + Send + 'static) {
        let meters = self.meters;
        let place = meters.places.try_acquire().unwrap();
        meters.queued.increment(1.0);
        let queued_at = Instant::now();
        self.pool.post(move || {
            let started_at = Instant::now();
            let waited = started_at - queued_at;
            meters.queued.decrement(1.0);
            meters.active.increment(1.0);
            meters.waited.record(waited);
            task(waited);
            meters.took.record(started_at.elapsed());
            meters.active.decrement(1.0);
            meters.completed.increment(1);
            drop(place);
        });
    }
}

impl<P: Pool> Pool for Metered<P> {
    fn post(&self, task: impl Task) {
        self.post_timed(|_| task());
    }
}

/// A metered peer that also checks a deadline at the start and enters the submitter's span.
struct Guarded<P>(Metered<P>);

impl<P: Pool> Pool for Guarded<P> {
    fn post(&self, task: impl Task) {
        let span = Span::current();
        self.0.post_timed(move |waited| {
            if waited <= DEADLINE {
                span.in_scope(task);
            }
        });
    }
}
