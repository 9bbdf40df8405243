//! A queue bounded in time beside one bounded in length, while the cost of a task jumps.

use std::ops::Range;
use std::time::Duration;

use super::executor::{Blocking, Executor, Pool, fixed};
use super::trace::Trace;
use super::traffic::{Stream, drive};
use super::work::{compute, sleep};
use super::{WAIT, highest, line, lowest, side_by_side};
use crate::machine::cores;
use crate::table::Aim::{AtLeast, AtMost};
use crate::table::Line;

/// The seconds after a jump that do not count.
const SETTLE: f64 = 1.0;

/// Each figure is from the worst of the phases that it applies to.
pub fn changing_costs() -> Vec<Line> {
    const THREADS: usize = 8;
    const LENGTH: f64 = 1.8;
    /// A task's mean cost in milliseconds, and the load as a multiple of what fits.
    const PHASES: [(f64, f64); 5] = [(2.0, 3.0), (16.0, 6.0), (2.0, 6.0), (16.0, 0.6), (2.0, 0.6)];
    let streams = Vec::from_iter((0..).zip(PHASES).map(|(index, (cost, load))| {
        let (start, rate) = (
            f64::from(index) * LENGTH,
            load * THREADS as f64 * 1000.0 / cost,
        );
        Stream::new(start..start + LENGTH, rate, move |turn| {
            sleep(cost * (0.5 + turn.luck))
        })
    }));
    // A queue tuned for the longer tasks does better here than one tuned for the shorter.
    let entrants = [bounded_in_time(THREADS, 40), tuned(THREADS, 40, 16.0)];
    let traces = side_by_side(entrants, |it| drive(it, &streams, f64::INFINITY));

    let windows = |is_overload: bool| {
        let phases = streams
            .iter()
            .zip(PHASES)
            .filter(move |(_, (_, load))| (*load > 1.0) == is_overload);
        phases.map(|(it, _)| it.during.start + SETTLE..it.during.end)
    };
    let line = |measure, figure: &dyn Fn(&Trace) -> f64, aim| {
        line(
            "`max_wait` 40 ms, load up to 6×",
            measure,
            traces.each_ref().map(figure),
            aim,
        )
    };
    vec![
        line(
            WAIT,
            &|it| highest(windows(true).map(|at| it.p99_wait(&at))),
            AtMost(60.0),
        ),
        line(
            "Busy, %",
            &|it| lowest(windows(true).map(|at| it.busy(&at, THREADS))),
            AtLeast(95.0),
        ),
        line(
            "Refused at 0.6×, %",
            &|it| highest(windows(false).map(|at| it.refused(&at))),
            AtMost(0.2),
        ),
    ]
}

/// Four times the computing that fits, in tasks of 4 ms and then of 20 ms. The pool is left as it is,
/// and the peer is tuned for each. The figure is from the pool's worse phase.
pub fn in_time() -> Vec<Line> {
    const COUNTED: f64 = 1.25;
    /// A queue of fixed length is full within these seconds.
    const FILL: f64 = 0.25;
    let stream = |during: Range<f64>, cost: f64| {
        Stream::new(during, 4.0 * cores() as f64 * 1000.0 / cost, move |_| {
            compute(cost)
        })
    };
    let in_time =
        |trace: &Trace, end: f64| trace.ended_within(0.1).throughput(&(end - COUNTED..end));
    let length = SETTLE + COUNTED;
    let phases = [(4.0, length), (20.0, 2.0 * length)];
    let streams = phases.map(|(cost, end)| stream(end - length..end, cost));
    let ours = drive(bounded_in_time(cores(), 50), &streams, 2.0 * length);
    let percentages = phases.map(|(cost, end)| {
        let short = FILL + COUNTED;
        let theirs = drive(tuned(cores(), 50, cost), &[stream(0.0..short, cost)], short);
        100.0 * in_time(&ours, end) / in_time(&theirs, short)
    });
    let figures = [lowest(percentages.into_iter()), 100.0];
    vec![line(
        "`max_wait` 50 ms, computing at 4×",
        "Done within 100 ms, relative",
        figures,
        AtLeast(97.0),
    )]
}

fn bounded_in_time(threads: usize, wait_ms: u64) -> Box<dyn Executor> {
    Box::new(Pool::plain(
        fixed(threads).max_wait(Duration::from_millis(wait_ms)),
    ))
}

/// By Little's law, its queue is what the threads empty within the wait.
fn tuned(threads: usize, wait_ms: u64, cost_ms: f64) -> Box<dyn Executor> {
    let queue = threads as f64 * wait_ms as f64 / cost_ms;
    Box::new(Blocking::new(threads, queue as usize))
}
