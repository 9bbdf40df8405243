//! The README's pool under traffic that changes, beside `ThreadsFirst` and `spawn_blocking`.

use std::ops::Range;
use std::time::Duration;

use workyard::{Builder, Growth, ThreadPoolExecutor};

use super::executor::{Blocking, BlockingBySender, Executor, Pool, QUEUE};
use super::trace::Trace;
use super::traffic::{Stream, drive};
use super::work::{compute, sleep};
use super::{line, side_by_side};
use crate::machine::cores;
use crate::table::Aim::{AtLeast, AtMost};
use crate::table::Line;

// The measures that the plot shows.
pub const LIGHT_REFUSED: &str = "Light tenants refused, %";
pub const REFUSED: &str = "Refused, %";
pub const WAIT: &str = "p99 wait, ms";

const THREADS: usize = 256;
const MAX_WAIT_MS: u64 = 50;
/// How many milliseconds longer than in the reference a task may wait, while the load fits.
const SLACK: f64 = 25.0;

pub fn steady() -> Vec<Line> {
    fits("40/s of 300 ms", &[sleeping(0.0..6.0, 40.0, 300.0)])
}

pub fn cold_start() -> Vec<Line> {
    fits("2,000/s of 20 ms", &[sleeping(0.0..3.0, 2000.0, 20.0)])
}

pub fn step() -> Vec<Line> {
    let streams = [
        sleeping(0.0..1.0, 200.0, 20.0),
        sleeping(1.0..3.0, 4000.0, 20.0),
    ];
    fits("200/s, then 4,000/s", &streams)
}

pub fn bursts() -> Vec<Line> {
    fits(
        "Bursts of 3,000/s",
        &[0.0, 2.0, 4.0].map(|at| sleeping(at..at + 0.3, 3000.0, 20.0)),
    )
}

pub fn slowdown() -> Vec<Line> {
    let streams = [
        sleeping(0.0..1.0, 500.0, 5.0),
        sleeping(1.0..3.0, 500.0, 200.0),
    ];
    fits("5 ms, then 200 ms", &streams)
}

pub fn batches() -> Vec<Line> {
    fits(
        "100 at once, every second",
        &[0.0, 1.0, 2.0].map(|at| Stream::at_once(at, 100, |_| sleep(100.0))),
    )
}

/// 500 tenants offer twice what fits. 200 others each offer a quarter of an equal share.
pub fn crowd() -> Vec<Line> {
    const THREADS: usize = 32;
    const MILLIS: f64 = 20.0;
    const HEAVY: Range<usize> = 0..500;
    const LIGHT: Range<usize> = 500..700;
    let (during, window) = (0.0..4.0, 1.0..4.0);
    let capacity = THREADS as f64 * 1000.0 / MILLIS;
    let light = capacity / LIGHT.end as f64 / 4.0 * LIGHT.len() as f64;
    let streams = [
        sleeping(during.clone(), 2.0 * capacity, MILLIS).sent_by(HEAVY),
        sleeping(during, light, MILLIS).sent_by(LIGHT),
    ];
    let [adaptive, eager] = pools(|builder| {
        Pool::by_tenant(
            builder
                .max_threads(THREADS)
                .core_threads(cores().min(THREADS)),
        )
    });
    // The peer's queue is what the threads empty within the longest wait.
    let queue = (capacity * MAX_WAIT_MS as f64 / 1000.0) as usize;
    let peer = BlockingBySender::new(Blocking::new(THREADS, queue), |_| (1, 1));
    let traces = side_by_side([adaptive, eager, Box::new(peer)], |it| {
        drive(it, &streams, f64::INFINITY)
    });
    let line = |measure, figure: &dyn Fn(&Trace) -> f64, aim| {
        line(
            "700 tenants overload 32 threads",
            measure,
            traces.each_ref().map(figure),
            aim,
        )
    };
    vec![
        line(
            LIGHT_REFUSED,
            &|it| it.of(LIGHT).refused(&window),
            AtMost(2.0),
        ),
        line(
            WAIT,
            &|it| it.p99_wait(&window),
            AtMost(1.5 * MAX_WAIT_MS as f64),
        ),
        line("Busy, %", &|it| it.busy(&window, THREADS), AtLeast(90.0)),
    ]
}

/// One workload has the pool to itself. Then a second fills the CPU, and 16 calls of a third hang.
pub fn hung() -> Vec<Line> {
    const END: f64 = 2.5;
    let (alone, beside) = (0.0..0.5, 0.5..END);
    let streams = [
        sleeping(0.0..END, 200.0, 5.0),
        Stream::new(beside.clone(), 1.5 * cores() as f64 / 0.02, |_| {
            compute(20.0)
        })
        .sent_by(1..2),
        Stream::at_once(1.0, 16, |turn| sleep(1000.0 * (END - turn.now))).sent_by(2..3),
    ];
    let [adaptive, eager] = pools(|builder| Pool::by_workload(builder, &[100; 3]));
    let limits = |sender| (if sender == 1 { cores() } else { 64 }, 64);
    let peer = BlockingBySender::new(Blocking::new(THREADS, QUEUE), limits);
    // The entrants take turns, because their tasks compute.
    let traces = [adaptive, eager, Box::new(peer)].map(|it| drive(it, &streams, END).of(0..1));
    keeps_up(
        "Beside hung and computing workloads",
        &traces,
        &beside,
        traces[0].p99_wait(&alone),
    )
}

/// A load that needs only some of the threads. Every task counts, from the first one on.
fn fits(case: &str, streams: &[Stream]) -> Vec<Line> {
    let ([adaptive, eager], all) = (pools(Pool::plain), 0.0..f64::INFINITY);
    let entrants = [adaptive, eager, Box::new(Blocking::new(THREADS, QUEUE))];
    let traces = side_by_side(entrants, |it| drive(it, streams, all.end));
    keeps_up(case, &traces, &all, traces[1].p99_wait(&all))
}

fn keeps_up(
    case: &str,
    traces: &[Trace; 3],
    window: &Range<f64>,
    reference_wait: f64,
) -> Vec<Line> {
    let traces = traces.each_ref();
    vec![
        line(
            case,
            REFUSED,
            traces.map(|it| it.refused(window)),
            AtMost(0.1),
        ),
        line(
            case,
            WAIT,
            traces.map(|it| it.p99_wait(window)),
            AtMost(reference_wait + SLACK),
        ),
    ]
}

/// The README's pool, and the same with `ThreadsFirst`.
fn pools(build: impl Fn(Builder) -> Pool) -> [Box<dyn Executor>; 2] {
    [Growth::Adaptive, Growth::ThreadsFirst].map(|growth| {
        let builder = ThreadPoolExecutor::builder()
            .max_threads(THREADS)
            .growth(growth);
        Box::new(build(builder.max_wait(Duration::from_millis(MAX_WAIT_MS)))) as _
    })
}

fn sleeping(during: Range<f64>, rate: f64, millis: f64) -> Stream {
    Stream::new(during, rate, move |_| sleep(millis))
}
