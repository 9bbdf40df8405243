//! Adaptive growth beside fixed sizes, in a lasting overload.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use workyard::{Growth, ThreadPoolExecutor};

use super::executor::{Executor, Pool, fixed};
use super::traffic::{Stream, Work, drive};
use super::work::{Server, compute, sleep};
use super::{highest, line};
use crate::machine::cores;
use crate::table::Aim::{AtLeast, AtMost};
use crate::table::Line;

const MAX_THREADS: usize = 512;
/// The offered load, as a multiple of what the machine could do at best.
const OVERLOAD: f64 = 1.5;
/// The seconds of a phase that count for the adaptive pool, and for a fixed size.
const ADAPTIVE: Range<f64> = 3.0..4.0;
const FIXED: Range<f64> = 0.2..0.9;
const AT_ONCE: &str = "Most running";

/// One kind of work.
struct Phase {
    name: &'static str,
    work: Work,
    /// Tasks a second at best.
    capacity: f64,
    /// The fixed sizes to try.
    sizes: [usize; 2],
    most_running: usize,
}

pub fn phases() -> Vec<Line> {
    let phases = four_phases();
    let start = |index: usize| index as f64 * ADAPTIVE.end;
    // A task does the work of the phase in which it starts, so a queue does not delay a change.
    let works = phases.each_ref().map(|it| Arc::clone(&it.work));
    let streams = Vec::from_iter(phases.iter().enumerate().map(|(index, phase)| {
        let works = works.clone();
        Stream::new(
            start(index)..start(index + 1),
            OVERLOAD * phase.capacity,
            move |turn| works[(turn.now / ADAPTIVE.end) as usize](turn),
        )
    }));
    let trace = drive(adaptive(), &streams, start(phases.len()));

    let lines = |(index, phase): (usize, &Phase)| {
        let window = start(index) + ADAPTIVE.start..start(index + 1);
        let best = highest(
            phase
                .sizes
                .iter()
                .map(|&size| fixed_throughput(phase, size)),
        );
        let (ours, running) = (trace.throughput(&window), trace.most_running(&window));
        [
            line(
                phase.name,
                "Throughput, %",
                [100.0 * ours / best],
                AtLeast(90.0),
            ),
            line(
                phase.name,
                AT_ONCE,
                [running as f64],
                AtMost(phase.most_running as f64),
            ),
        ]
    };
    phases.iter().enumerate().flat_map(lines).collect()
}

pub fn compute_burst() -> Vec<Line> {
    let (burst, all) = (
        Stream::at_once(0.0, 100 * cores(), |_| compute(3.0)),
        0.0..f64::INFINITY,
    );
    let running = drive(adaptive(), &[burst], all.end).most_running(&all);
    vec![line(
        "CPU burst, idle pool",
        AT_ONCE,
        [running as f64],
        AtMost(4.0 * cores() as f64),
    )]
}

fn adaptive() -> Box<dyn Executor> {
    let builder = ThreadPoolExecutor::builder()
        .core_threads(1)
        .max_threads(MAX_THREADS);
    Box::new(Pool::plain(builder.growth(Growth::Adaptive)))
}

fn fixed_throughput(phase: &Phase, size: usize) -> f64 {
    let (pool, work) = (
        Pool::plain(fixed(size.min(MAX_THREADS))),
        Arc::clone(&phase.work),
    );
    let stream = Stream::new(0.0..FIXED.end, OVERLOAD * phase.capacity, move |turn| {
        work(turn)
    });
    drive(Box::new(pool), &[stream], FIXED.end).throughput(&FIXED)
}

fn four_phases() -> [Phase; 4] {
    let (cores, server, sleeps) = (cores(), Server::new(12), AtomicBool::new(false));
    [
        Phase {
            name: "0.3 ms CPU, 15 ms sleep",
            work: Arc::new(|_| {
                compute(0.3);
                sleep(15.0);
            }),
            capacity: (cores as f64 / 0.0003).min(MAX_THREADS as f64 / 0.0153),
            sizes: [75 * cores, 150 * cores],
            most_running: 150 * cores,
        },
        Phase {
            name: "3 ms CPU",
            work: Arc::new(|_| compute(3.0)),
            capacity: cores as f64 / 0.003,
            sizes: [cores, 8 * cores],
            most_running: 3 * cores,
        },
        Phase {
            name: "A server that admits 12",
            work: Arc::new(move |_| server.call(6.0)),
            capacity: 12.0 / 0.006,
            sizes: [12, 24],
            most_running: 24 * cores,
        },
        Phase {
            name: "2 ms CPU or 30 ms sleep",
            // The two kinds take turns, so that every window has the same mix.
            work: Arc::new(move |_| match sleeps.fetch_xor(true, Relaxed) {
                true => sleep(30.0),
                false => compute(2.0),
            }),
            capacity: (cores as f64 / 0.001).min(MAX_THREADS as f64 / 0.016),
            sizes: [24 * cores, 64 * cores],
            most_running: 48 * cores,
        },
    ]
}
