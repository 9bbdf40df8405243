//! Telling probes, subscribers and the watchdog's hook what the core has seen.

use super::Pool;
use super::core::{Event, Sighting};
use crate::task::{RunningTask, Trace};
use crate::unwind::{self, event};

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

fn describe(pool: &Pool, it: Sighting) -> RunningTask {
    RunningTask {
        pool: pool.me.clone(),
        run: it.run,
        info: it.info,
        source: it.source,
        thread_name: it.thread_name,
        elapsed: it.elapsed,
    }
}

pub(super) fn report_stuck(pool: &Pool, sighting: Sighting) {
    let (run, name) = (describe(pool, sighting), pool.name());
    let watchdog = pool
        .setup
        .watchdog
        .as_ref()
        .expect("only it asks for such reports");
    let (task, workload, tenant) = (
        run.info().name(),
        run.info().workload(),
        run.info().tenant(),
    );
    let (origin, thread, elapsed) = (run.origin(), run.thread_name(), run.elapsed());
    Trace::dispatching(watchdog.trace.as_ref(), || {
        event!(
            WARN,
            pool = name,
            workload,
            task,
            tenant,
            origin,
            thread,
            ?elapsed,
            "task is stuck"
        );
    });
    unwind::contain("on_stuck", || (watchdog.hook)(&run));
}

pub(super) fn log(pool: &Pool, event: Event) {
    let (watchdog, pool) = (pool.setup.watchdog.as_ref(), pool.name());
    match event {
        Event::TargetChanged { from, to, reason } => {
            event!(DEBUG, pool, from, to, reason, "thread target changed");
        }
        Event::Expired(info, waited_for) => {
            let (task, workload, tenant) = (info.name(), info.workload(), info.tenant());
            event!(
                DEBUG,
                pool,
                workload,
                task,
                tenant,
                waited_for,
                "task expired"
            );
        }
        Event::LimitPassed(info) => {
            let (task, workload, tenant) = (info.name(), info.workload(), info.tenant());
            event!(
                WARN,
                pool,
                workload,
                task,
                tenant,
                "task started beyond a limit to end a deadlock"
            );
        }
        Event::StuckTaskEnded(info, elapsed) => {
            let (task, workload, tenant) = (info.name(), info.workload(), info.tenant());
            Trace::dispatching(watchdog.and_then(|it| it.trace.as_ref()), || {
                event!(
                    WARN,
                    pool,
                    workload,
                    task,
                    tenant,
                    ?elapsed,
                    "stuck task has ended"
                )
            });
        }
    }
}
