//! Handing figures to the probes.

use crate::pool::Pool;
use crate::pool::threads::Roster;
use crate::stats::Stats;
use crate::unwind;

/// Reports what has changed. Tasks that only a lease has counted are left out.
pub(crate) fn publish(pool: &Pool) {
    if pool.setup.probes.is_none() {
        return;
    }
    let publishing = pool.publishing.lock();
    let mut state = pool.state.lock();
    // The next task to end then counts as a change, and asks for the next tick.
    state.scheduler.end_streak();
    let mut reports = state.scheduler.workloads_mut().take_reports();
    for (_, report) in &mut reports {
        report.stats = with_threads(report.stats, &state.roster);
        report.max_threads = state.roster.sizes().max;
    }
    drop(state);
    for (telemetry, report) in &reports {
        telemetry.changed(report);
    }
    drop(publishing);
    unwind::discard(reports);
}

pub(super) fn with_threads(stats: Stats, roster: &Roster) -> Stats {
    Stats {
        threads: roster.threads(),
        largest_threads: roster.largest(),
        target_threads: roster.target().get(),
        ..stats
    }
}
