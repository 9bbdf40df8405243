//! Seeing what the pool's threads run, and reporting the runs that take too long.

use std::cmp::Reverse;
use std::sync::Arc;

use super::lock::{Locked, lock};
use crate::pool::Pool;
use crate::pool::timer::Chore;
use crate::pool::workload::Key;
use crate::sync::Instant;
use crate::task::{Activity, CLOCK_ERROR, Id, RunningTask, Sighting, TaskInfo, Trace, context};
use crate::unwind::{self, event};

/// While it lasts, the pool can see what the thread that made it runs.
pub(super) struct Visible {
    pool: Arc<Pool>,
    activity: Arc<Activity>,
}

impl Visible {
    pub(super) fn new(pool: &Arc<Pool>) -> Self {
        let activity = context::start_recording();
        (pool.activities.lock()).insert(Id::of(&*activity), Arc::clone(&activity));
        Self {
            pool: Arc::clone(pool),
            activity,
        }
    }
}

impl Drop for Visible {
    fn drop(&mut self) {
        self.pool.activities.lock().remove(&Id::of(&*self.activity));
        context::stop_recording();
    }
}

/// A run ends before it is counted out, so under the lock its workload is still there.
fn look(pool: &Locked<'_>) -> Vec<Sighting> {
    let mut found = Vec::new();
    (pool.pool().activities.lock().values()).for_each(|thread| thread.look(&mut found));
    found.retain(|sighting| sighting.workload.pool == pool.pool().id());
    found.sort_by_key(|sighting| Reverse(sighting.elapsed));
    found
}

fn describe(pool: &Locked<'_>, sighting: Sighting) -> RunningTask {
    let unnamed = pool.workload(sighting.workload.key).telemetry().info();
    RunningTask::new(sighting, unnamed)
}

pub(crate) fn running(pool: &Arc<Pool>) -> Vec<RunningTask> {
    let pool = lock(pool);
    (look(&pool).into_iter())
        .map(|sighting| describe(&pool, sighting))
        .collect()
}

/// For the timer: reports the runs that have passed their time, and looks again when the next will.
pub(super) fn report_stuck(mut pool: Locked<'_>) {
    let shared = pool.pool();
    let Some(watchdog) = &shared.setup.watchdog else {
        return;
    };
    let (limit, mut stuck) = (watchdog.after.saturating_add(CLOCK_ERROR), Vec::new());
    for sighting in look(&pool) {
        if sighting.elapsed < limit {
            let left = (limit - sighting.elapsed).max(CLOCK_ERROR);
            pool.request(Chore::Watch, Instant::now().saturating_add(left));
            break;
        }
        if sighting.run.mark_stuck() {
            pool.update(sighting.workload.key, |it, _| it.counts_mut().stuck += 1);
            stuck.push(describe(&pool, sighting));
        }
    }
    pool.unlock_holding(|| {
        for run in &stuck {
            let (task, workload) = (run.info().name(), run.info().workload());
            let (origin, thread, elapsed) = (run.origin(), run.thread_name(), run.elapsed());
            Trace::dispatching(watchdog.trace.as_ref(), || {
                event!(
                    WARN,
                    pool = shared.name(),
                    workload,
                    task,
                    origin,
                    thread,
                    ?elapsed,
                    "task is stuck"
                );
            });
            unwind::contain("on_stuck", || (watchdog.hook)(run));
        }
    });
}

/// For a thread whose task has returned, in a pool with a watchdog.
#[cold]
pub(super) fn report_return(pool: &Arc<Pool>, key: Key, info: &TaskInfo) {
    if let Some(elapsed) = context::current_run().and_then(|run| run.mark_returned()) {
        lock(pool).update(key, |it, _| it.counts_mut().stuck -= 1);
        let (task, workload) = (info.name(), info.workload());
        event!(
            WARN,
            pool = pool.name(),
            workload,
            task,
            ?elapsed,
            "stuck task has ended"
        );
    }
}
