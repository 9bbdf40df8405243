//! A queue bounded in time beside queues bounded in length, while the cost of a task jumps.

use std::sync::Arc;
use std::time::Duration;

use crate::executor::{Blocking, Executor, Pool};
use crate::load::{Stream, drive};
use crate::report::{Figure, Row};
use crate::side_by_side;
use crate::work::sleep;

const THREADS: usize = 8;
const MAX_WAIT: Duration = Duration::from_millis(40);
/// A task's mean cost in milliseconds, and the load as a multiple of what fits.
const PHASES: [(f64, f64); 6] = [
    (2.0, 3.0),
    (16.0, 6.0),
    (2.0, 6.0),
    (16.0, 3.0),
    (2.0, 0.6),
    (16.0, 0.6),
];
/// The seconds of each phase, and those at its start that do not count.
const LENGTH: f64 = 2.5;
const SETTLE: f64 = 1.0;

pub fn changing_costs() -> Vec<Row> {
    let streams = Vec::from_iter((0..).zip(PHASES).map(|(index, (cost, load))| Stream {
        during: f64::from(index) * LENGTH..f64::from(index + 1) * LENGTH,
        rate: load * THREADS as f64 * 1000.0 / cost,
        senders: 0..1,
        work: Arc::new(move |turn| sleep(cost * (0.5 + turn.luck))),
    }));
    // Little's law: the queue that the threads empty in the longest wait.
    let tuned = |cost: f64| {
        let queue = THREADS as f64 * MAX_WAIT.as_secs_f64() * 1000.0 / cost;
        Box::new(Blocking::new(THREADS, queue as usize, || ()))
    };
    let entrants: [(_, Box<dyn Executor>); 3] = [
        (
            "max_wait",
            Box::new(Pool::start(Pool::fixed(THREADS).max_wait(MAX_WAIT))),
        ),
        ("semaphore tuned for 2 ms", tuned(2.0)),
        ("semaphore tuned for 16 ms", tuned(16.0)),
    ];
    let traces = side_by_side(entrants, |(name, executor)| {
        (name, drive(executor, &streams))
    });

    let mut rows = Vec::new();
    for (stream, (cost, load)) in streams.iter().zip(PHASES) {
        let window = stream.during.start + SETTLE..stream.during.end;
        for (name, trace) in &traces {
            let wait = trace.p99(&window, |it| Some(it.ran.as_ref()?.start - it.offered));
            let refusal = trace.p99(&window, |it| {
                it.ran.is_none().then_some(it.answered - it.offered)
            });
            let busy = 100.0 * trace.mean_running(&window) / THREADS as f64;
            rows.push(Row {
                case: format!("{cost} ms at {load}×"),
                entrant: (*name).into(),
                figures: vec![
                    Figure::lower_is_better("Wait, p99 ms", wait),
                    Figure::higher_is_better("Threads busy, %", busy),
                    Figure::lower_is_better("Refused, %", trace.refused(&window)),
                    Figure::lower_is_better("Time to refuse, p99 ms", refusal),
                ],
            });
        }
    }
    rows
}
