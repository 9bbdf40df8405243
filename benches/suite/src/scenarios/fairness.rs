//! Tenants that flood, and workloads that divide the threads by shares.

use std::ops::Range;

use super::executor::{Blocking, BlockingBySender, Executor, Pool, QUEUE, fixed};
use super::trace::Trace;
use super::traffic::{Stream, drive};
use super::work::sleep;
use super::{highest, line, side_by_side};
use crate::table::Aim::{AtLeast, AtMost};
use crate::table::Line;

/// Quiet tenants have the pool to themselves. Then three others flood it, with tasks of unequal lengths.
pub fn floods() -> Vec<Line> {
    const THREADS: usize = 16;
    const FLOODS: Range<usize> = 0..3;
    const QUIET: Range<usize> = 3..2003;
    let (calm, flood) = (0.3..1.5, 1.5..4.5);
    // The run outlasts the window, so that the window's last tasks wait behind real work.
    let end = flood.end + 0.3;
    let mut streams = vec![Stream::new(0.0..end, 600.0, |_| sleep(5.0)).sent_by(QUIET)];
    streams.extend(FLOODS.zip([10.0, 20.0, 30.0]).map(|(tenant, millis)| {
        Stream::new(flood.start..end, 2000.0, move |_| sleep(millis)).sent_by(tenant..tenant + 1)
    }));
    // Four threads for each tenant suits exactly three floods.
    let peer = BlockingBySender::new(Blocking::new(THREADS, QUEUE), |_| (4, 16));
    let entrants: [Box<dyn Executor>; 2] =
        [Box::new(Pool::by_tenant(fixed(THREADS))), Box::new(peer)];
    let traces = side_by_side(entrants, |it| drive(it, &streams, end));

    let rise = |it: &Trace| it.of(QUIET).p99_latency(&flood) - it.of(QUIET).p99_latency(&calm);
    let off = |it: &Trace| {
        highest(FLOODS.map(|tenant| points_off(&it.of(FLOODS), tenant, 1.0 / 3.0, &flood)))
    };
    let line = |measure, figure: &dyn Fn(&Trace) -> f64, aim| {
        line(
            "3 floods, 2,000 quiet tenants",
            measure,
            traces.each_ref().map(figure),
            aim,
        )
    };
    vec![
        line(
            "Quiet refused, %",
            &|it| it.of(QUIET).refused(&flood),
            AtMost(0.0),
        ),
        line("Quiet p99's rise, ms", &rise, AtMost(20.0)),
        line("Points off equal shares", &off, AtMost(5.0)),
        line("Busy, %", &|it| it.busy(&flood, THREADS), AtLeast(95.0)),
    ]
}

/// Tasks of 1 ms and of 50 ms compete, under three divisions. The figure is the worst of those.
pub fn shares() -> Vec<Line> {
    const THREADS: usize = 8;
    /// Long enough to outlast a late driver.
    const EACH_QUEUE: usize = 256;
    let window = 0.3..1.8;
    let streams = [(0, 1.0), (1, 50.0)].map(|(sender, millis)| {
        // Either could keep every thread busy.
        let rate = 1.5 * THREADS as f64 * 1000.0 / millis;
        Stream::new(0.0..window.end, rate, move |_| sleep(millis)).sent_by(sender..sender + 1)
    });
    let cases = [[100, 100], [900, 100], [100, 900]].map(|shares: [u32; 2]| {
        let part =
            move |sender: usize| f64::from(shares[sender]) / f64::from(shares[0] + shares[1]);
        let limits = move |sender| ((part(sender) * THREADS as f64).round() as usize, EACH_QUEUE);
        let entrants: [Box<dyn Executor>; 2] = [
            Box::new(Pool::by_workload(
                fixed(THREADS).queue_capacity(EACH_QUEUE),
                &shares,
            )),
            Box::new(BlockingBySender::new(Blocking::new(THREADS, QUEUE), limits)),
        ];
        side_by_side(entrants, |it| {
            points_off(&drive(it, &streams, window.end), 0, part(0), &window)
        })
    });
    let worst = [0, 1].map(|entrant| highest(cases.iter().map(|it| it[entrant])));
    vec![line(
        "Workloads of 1 and 50 ms",
        "Points off their shares",
        worst,
        AtMost(3.0),
    )]
}

/// How far a sender's part of the threads' time is from `due`, in percentage points.
fn points_off(trace: &Trace, sender: usize, due: f64, window: &Range<f64>) -> f64 {
    let got = trace.of(sender..sender + 1).mean_running(window) / trace.mean_running(window);
    100.0 * (got - due).abs()
}
