//! Running a claimed task, and counting it.

use std::sync::Arc;

use super::abort::abort;
use super::lock::{Locked, lock};
use super::settle::Effects;
use crate::error::TaskError;
use crate::pool::Pool;
use crate::pool::telemetry::Telemetry;
use crate::pool::timer::Alarm;
use crate::pool::workload::{DEFAULT, Key, WorkloadState};
use crate::sync::{Deadline, Instant};
use crate::task::{
    Again, Origin, Outcome, RunContext, Runnable, Task, TaskHooks, TaskInfo, Weight, context, stack,
};

/// Where a task runs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// On a thread that took it from a queue.
    Worker,
    /// On a thread that waits for it, or on a spare.
    Nested,
    /// Outside the pool, holding no place.
    Outside(Origin),
}

/// A claimed task, with what running it needs of its workload.
pub(in crate::pool) struct Started {
    pub(super) key: Key,
    pub(super) task: Task,
    pub(super) telemetry: Arc<Telemetry>,
}

/// What a thread does as its task finishes, to save taking the pool's lock again.
pub(super) trait Next {
    /// Counts a plain task of the default workload under a deque's lease, if there is one.
    fn finish_leased(&mut self, _last: bool) -> bool {
        false
    }

    /// Chooses what to do next.
    fn choose(&mut self, _pool: &mut Locked<'_>) {}
}

impl Next for () {}

struct Run<'a, N> {
    pool: &'a Arc<Pool>,
    key: Key,
    telemetry: &'a Telemetry,
    mode: Mode,
    weight: Weight,
    /// When it was queued and when it started, if there is a probe.
    times: Option<(Instant, Instant)>,
    effects: Effects,
    next: &'a mut N,
}

/// Runs a claimed task in the top frame, unless it has turned out overdue or unwanted. Returns
/// whether it ran.
#[inline(always)]
pub(super) fn run(
    pool: &Arc<Pool>,
    (key, task): (Key, Task),
    telemetry: &Telemetry,
    mode: Mode,
    next: &mut impl Next,
) -> bool {
    let weight = task.options().weight();
    if task.options().has_alarm() {
        lock(pool).disarm(task.options());
    }
    if let Some(error) = task.reason_to_skip() {
        let mut pool = lock(pool);
        pool.update(key, |it, _| finish(it, mode, weight, Outcome::Refused));
        abort(pool, key, task, error);
        return false;
    }
    let has_place = !matches!(mode, Mode::Outside(_));
    let timed = has_place && telemetry.has_probe();
    let mut run = Run {
        pool,
        key,
        telemetry,
        mode,
        weight,
        times: timed
            .then(|| Some((task.queued_at()?, Instant::now())))
            .flatten(),
        effects: Effects::default(),
        next,
    };
    context::set_task(task.shared().cloned(), has_place.then_some((key, weight)));
    let again = task.run(&mut run);
    drop(context::set_task(None, None));
    if let Some(again) = again {
        repeat(pool, key, mode, again);
    }
    true
}

/// Runs a claimed task on a thread that is in the middle of something else.
pub(super) fn run_nested(pool: &Arc<Pool>, started: Started, mode: Mode) {
    let (task, heeds_stop) = (
        (started.key, started.task),
        mode != Mode::Outside(Origin::HandedBack),
    );
    stack::with_room(|| {
        context::in_frame(&pool.signal, heeds_stop, || {
            run(pool, task, &started.telemetry, mode, &mut ());
        });
    });
}

#[inline(always)]
fn finish(workload: &mut WorkloadState, mode: Mode, weight: Weight, outcome: Outcome) {
    match (mode, outcome) {
        (Mode::Outside(_), Outcome::Refused) => {}
        (Mode::Outside(origin), _) => {
            let counts = workload.counts_mut();
            counts.caller_ran += u64::from(origin == Origin::Rejected);
            counts.caller_panicked += u64::from(outcome == Outcome::Panicked);
        }
        _ => workload.finish(weight, mode == Mode::Nested, outcome),
    }
}

/// Ends one run of a repeating task, and schedules the next. A series was checked against
/// `max_scheduled` when it began, so its later runs are not.
#[cold]
fn repeat(pool: &Arc<Pool>, key: Key, mode: Mode, Again { task, outcome, due }: Again) {
    let mut pool = lock(pool);
    pool.update(key, |it, _| {
        finish(it, mode, task.options().weight(), outcome)
    });
    if pool.lifecycle.is_open() && task.state().release() {
        set_due(&mut pool, key, task, due);
    } else {
        abort(pool, key, Task::Shared(task), TaskError::Cancelled);
    }
}

/// Has an unqueued task join the line at `due`. The timer must have started.
pub(super) fn set_due(pool: &mut Locked<'_>, key: Key, task: Arc<dyn Runnable>, due: Deadline) {
    pool.update(key, |workload, _| workload.schedule(task.options()));
    let alarm = Alarm::Due(key, Arc::clone(&task));
    let alarm = pool.timer.insert(due.unwrap_or(Instant::NEVER), alarm);
    task.options().set_alarm(alarm);
}

impl<N: Next> RunContext for Run<'_, N> {
    #[inline]
    fn hooks(&self) -> &TaskHooks {
        &self.pool.setup.task_hooks
    }

    #[inline]
    fn info(&self) -> &TaskInfo {
        self.telemetry.info()
    }

    #[inline]
    fn returned(&self) {
        if let Some((queued_at, started_at)) = self.times {
            (self.telemetry).ran(started_at - queued_at, started_at.elapsed());
        }
    }

    #[inline(always)]
    fn finish(&mut self, outcome: Outcome, last: bool) {
        let Self {
            key, mode, weight, ..
        } = *self;
        if !last {
            context::set_finished();
        }
        let is_plain = key == DEFAULT && weight == Weight::ONE && outcome == Outcome::Returned;
        if is_plain && self.next.finish_leased(last) {
            return;
        }
        let mut pool = lock(self.pool);
        pool.update(key, |workload, _| finish(workload, mode, weight, outcome));
        if last && pool.is_quiet() {
            self.next.choose(&mut pool);
        }
        self.effects = pool.unlock_deferring();
    }

    #[inline(always)]
    fn notify(&mut self) {
        if !self.effects.is_empty() {
            context::set_finished();
            std::mem::take(&mut self.effects).apply(self.pool);
        }
    }
}
