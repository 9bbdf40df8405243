//! Telling probes, subscribers and the watchdog's hook what the core has seen.

use super::Pool;
use super::core::Event;
use crate::task::{RunningTask, Sighting, Trace};
use crate::unwind::{self, event};

/// Emits an event that names a pool and one of its tasks. No lock may be held.
macro_rules! task_event {
    ($level:ident, $pool:expr, $info:expr, $($fields:tt)+) => {{
        let (pool, workload) = ($pool.name(), $info.workload());
        let (task, tenant) = ($info.name(), $info.tenant());
        $crate::unwind::event!($level, pool, workload, task, tenant, $($fields)+)
    }};
}
pub(super) use task_event;

/// Hands the figures that have changed to the probes.
pub(crate) fn publish(pool: &Pool) {
    if pool.setup.probes.is_none() {
        return;
    }
    let publishing = pool.publishing.lock();
    // The next submit then counts as a change, and asks for the next report.
    let mut core = pool.lock_revoking(None);
    let (reports, actions) = (core.take_reports(), core.release());
    (reports.iter()).for_each(|(telemetry, report)| telemetry.changed(report));
    drop(publishing);
    (pool.perform)(pool, actions);
    unwind::discard(reports);
}

pub(crate) fn running(pool: &Pool) -> Vec<RunningTask> {
    let sightings = pool.lock().running();
    sightings.into_iter().map(|it| describe(pool, it)).collect()
}

fn describe(pool: &Pool, seen: Sighting) -> RunningTask {
    let pool = pool.me.clone();
    RunningTask { pool, seen }
}

pub(super) fn report_stuck(pool: &Pool, sighting: Sighting) {
    let (run, watchdog) = (describe(pool, sighting), pool.setup.watchdog.as_ref());
    let watchdog = watchdog.expect("only it asks for such reports");
    let (info, origin) = (run.info(), run.origin());
    let (thread, elapsed) = (run.thread_name(), run.elapsed());
    Trace::dispatching(watchdog.trace.as_ref(), || {
        task_event!(WARN, pool, info, origin, thread, ?elapsed, "task is stuck");
    });
    unwind::contain("on_stuck", || (watchdog.hook)(&run));
}

pub(super) fn log(pool: &Pool, event: Event) {
    match event {
        Event::TargetChanged { from, to, reason } => {
            let pool = pool.name();
            event!(DEBUG, pool, from, to, reason, "thread target changed");
        }
        Event::Expired(info, waited_for) => {
            task_event!(DEBUG, pool, info, waited_for, "task expired")
        }
        Event::LimitPassed(info) => {
            task_event!(
                WARN,
                pool,
                info,
                "task started beyond a limit to end a deadlock"
            );
        }
        Event::StuckTaskEnded(info, elapsed) => {
            let watchdog = pool.setup.watchdog.as_ref();
            Trace::dispatching(watchdog.and_then(|it| it.trace.as_ref()), || {
                task_event!(WARN, pool, info, ?elapsed, "stuck task has ended")
            });
        }
    }
}
