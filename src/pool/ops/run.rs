//! Running a claimed task, and counting it.

use std::sync::Arc;

use super::abort::abort;
use super::lock::{Locked, lock};
use super::settle::Effects;
use super::watch::report_return;
use crate::error::{SubmitError, TaskError};
use crate::pool::telemetry::Telemetry;
use crate::pool::timer::Alarm;
use crate::pool::workload::Key;
use crate::pool::{Pool, State};
use crate::sync::{Deadline, Instant, MutexGuard};
use crate::task::{
    Again, Footprint, Options, Origin, Outcome, Paused, RunContext, Runnable, Runner, Task,
    TaskHooks, TaskInfo, context, stack,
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

/// How a task's place is given back. A worker does more under the same lock.
pub(super) trait Finish {
    /// `last` promises that no users' code follows.
    fn finish(&mut self, pool: &Arc<Pool>, ended: Ended, last: bool) -> Effects;

    /// Takes the pool's lock at the end of a run.
    fn lock<'a>(&mut self, pool: &'a Pool) -> MutexGuard<'a, State> {
        pool.state.lock()
    }

    /// Queues a future that was woken during its poll and starts the next task, if that changes no
    /// count. Otherwise it gives the future back.
    fn take_turns(
        &mut self,
        _: &mut State,
        _: Key,
        future: Arc<dyn Runnable>,
    ) -> Option<Arc<dyn Runnable>> {
        Some(future)
    }

    /// Releases the lock under which a run has been counted. No users' code follows.
    fn go_on(&mut self, pool: Locked<'_>) -> Effects {
        pool.unlock_deferring()
    }
}

impl Finish for () {
    fn finish(&mut self, pool: &Arc<Pool>, ended: Ended, _: bool) -> Effects {
        let mut pool = lock(pool);
        ended.count(&mut pool);
        pool.unlock_deferring()
    }
}

/// A run that is over, and has not been counted.
#[derive(Clone, Copy)]
pub(super) struct Ended {
    pub(super) key: Key,
    mode: Mode,
    /// `None` for a plain one, which then costs no copying.
    footprint: Option<Footprint>,
    outcome: Outcome,
    stop_by: Deadline,
}

impl Ended {
    /// Whether counting it comes down to one more task completed.
    #[inline(always)]
    pub(super) fn is_plain(&self) -> bool {
        self.footprint.is_none() && self.outcome == Outcome::Returned && self.stop_by.is_none()
    }

    pub(super) fn count(self, pool: &mut Locked<'_>) {
        let Self {
            key,
            mode,
            footprint,
            outcome,
            stop_by,
        } = self;
        let footprint = footprint.unwrap_or(Footprint::PLAIN);
        if stop_by.is_some_and(|at| at <= Instant::now()) {
            pool.update(key, |workload, _| workload.counts_mut().overran += 1);
        }
        pool.update(key, |workload, _| match (mode, outcome) {
            (Mode::Outside(_), Outcome::Refused) => {}
            (Mode::Outside(origin), _) => {
                let counts = workload.counts_mut();
                counts.caller_ran += u64::from(origin == Origin::Rejected);
                counts.caller_panicked += u64::from(outcome == Outcome::Panicked);
            }
            _ => workload.finish(&footprint, mode == Mode::Nested, outcome),
        });
    }
}

struct Run<'a, F> {
    pool: &'a Arc<Pool>,
    telemetry: &'a Telemetry,
    /// What it will count as, if it returns.
    ended: Ended,
    /// When it was queued and when it started, if there is a probe.
    times: Option<(Instant, Instant)>,
    effects: Effects,
    finisher: &'a mut F,
}

/// Runs the claimed task in `slot` in the top frame, unless it has turned out overdue or unwanted.
/// Returns whether it ran.
#[inline(always)]
pub(super) fn run(
    pool: &Arc<Pool>,
    key: Key,
    slot: &mut Option<Task>,
    telemetry: &Telemetry,
    mode: Mode,
    finisher: &mut impl Finish,
) -> bool {
    let Some(task) = slot else { return false };
    let details = task.options().details();
    let mut run = Run {
        pool,
        telemetry,
        ended: Ended {
            key,
            mode,
            footprint: None,
            outcome: Outcome::Returned,
            stop_by: None,
        },
        times: None,
        effects: Effects::default(),
        finisher,
    };
    let has_place = !matches!(mode, Mode::Outside(_));
    if let Some(details) = details.filter(|it| !it.footprint.is_plain()) {
        run.ended.footprint = Some(details.footprint);
    }
    if !task.is_plain() {
        if let Some(error) = task.reason_to_skip() {
            skip(pool, run.ended, slot, error);
            return false;
        }
        let queued_at = task.queued_at().filter(|_| has_place);
        run.times = queued_at.map(|at| (at, Instant::now()));
    }
    if let Some(details) = details {
        if task.options().has_alarm() {
            lock(pool).disarm(task.options());
        }
        run.ended.stop_by = task.options().begin_run(task.has_paused());
        context::set_task(task, key, has_place, details.info.as_ref());
        context::set_options(details.footprint, run.ended.stop_by);
    } else {
        context::set_task(task, key, has_place, None);
    }
    let again = task.run(&mut run);
    let is_shared = task.shared().is_some();
    *slot = None;
    let Run {
        ended, finisher, ..
    } = run;
    match again {
        Some(Again { task, .. }) if task.is_future() => pause(pool, ended, task, finisher),
        Some(again) => repeat(pool, ended, again),
        None if is_shared => context::clear_task(),
        None => {}
    }
    true
}

/// Ends a poll that has left a future pending.
#[inline(never)]
fn pause(shared: &Arc<Pool>, ended: Ended, task: Arc<dyn Runnable>, finisher: &mut impl Finish) {
    let run = context::current_run();
    context::clear_task();
    let key = ended.key;
    if let Mode::Outside(_) = ended.mode {
        return abort(lock(shared), key, Task::Shared(task), TaskError::Cancelled);
    }
    let mut state = finisher.lock(shared);
    // `shutdown_now` sets its signal under the lock, so it finds the future suspended or is seen here.
    // `running` takes the lock too, so a poll that it lists after a cancel is seen to be stopped.
    if run.is_some_and(|run| run.is_stopped()) || shared.signal.is_stopped() {
        _ = task.state().request_stop();
    }
    let (paused, nested) = (task.state().pause(), ended.mode == Mode::Nested);
    let task = match paused {
        Paused::Woken if ended.footprint.is_none() => finisher.take_turns(&mut state, key, task),
        _ => Some(task),
    };
    let Some(task) = task else { return };
    let mut pool = Locked::new(shared, state);
    pool.scheduler.collect_from(key);
    pool.update(key, |it, outbox| it.pause(&task, nested, paused, outbox));
    if paused == Paused::Cancelled {
        return abort(pool, key, Task::Shared(task), TaskError::Cancelled);
    }
    // The workload has a reference of its own now.
    drop(task);
    finisher.go_on(pool).apply(shared);
}

#[cold]
fn skip(pool: &Arc<Pool>, ended: Ended, slot: &mut Option<Task>, error: TaskError) {
    let (mut pool, outcome) = (lock(pool), Outcome::Refused);
    Ended { outcome, ..ended }.count(&mut pool);
    context::set_finished();
    match (slot.take().expect("it has a task"), error) {
        (Task::Shared(task), TaskError::Expired) => expire(pool, ended.key, task),
        (task, error) => abort(pool, ended.key, task, error),
    }
}

/// Expires a claimed task that holds no place. A periodic one loses only this run.
pub(super) fn expire(mut pool: Locked<'_>, key: Key, task: Arc<dyn Runnable>) {
    let Some(cadence) = task.options().cadence() else {
        return abort(pool, key, Task::Shared(task), TaskError::Expired);
    };
    pool.disarm(task.options());
    pool.update(key, |workload, _| workload.count(Outcome::Expired));
    reschedule(pool, key, task, cadence.next_due());
}

/// Runs a claimed task on a thread that is in the middle of something else.
pub(super) fn run_nested(pool: &Arc<Pool>, started: Started, mode: Mode) {
    let (mut task, heeds_stop) = (
        Some(started.task),
        mode != Mode::Outside(Origin::HandedBack),
    );
    stack::with_room(|| {
        context::in_frame(&pool.signal, heeds_stop, || {
            run(
                pool,
                started.key,
                &mut task,
                &started.telemetry,
                mode,
                &mut (),
            );
        });
    });
}

/// Ends a task that was to run nested and has nowhere to. It counts as cancelled.
pub(super) fn abandon(pool: &Arc<Pool>, Started { key, task, .. }: Started, why: SubmitError) {
    let mut pool = lock(pool);
    let ended = Ended {
        key,
        mode: Mode::Nested,
        footprint: Some(*task.options().footprint()),
        outcome: Outcome::Cancelled,
        stop_by: None,
    };
    ended.count(&mut pool);
    abort(pool, key, task, TaskError::Refused(why));
}

/// Ends one run of a repeating task, and schedules the next. A series was checked against
/// `max_scheduled` when it began, so its later runs are not.
#[cold]
fn repeat(pool: &Arc<Pool>, ended: Ended, Again { task, outcome, due }: Again) {
    context::clear_task();
    let (mut pool, key) = (lock(pool), ended.key);
    Ended { outcome, ..ended }.count(&mut pool);
    reschedule(pool, key, task, due);
}

/// Has a claimed task that holds no place wait for its next run, unless it is to have none.
fn reschedule(mut pool: Locked<'_>, key: Key, task: Arc<dyn Runnable>, due: Deadline) {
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

impl<F: Finish> RunContext for Run<'_, F> {
    #[inline]
    fn hooks(&self) -> &TaskHooks {
        &self.pool.setup.task_hooks
    }

    #[inline]
    fn info(&self) -> &TaskInfo {
        self.telemetry.info()
    }

    #[inline]
    fn runner(&self) -> Runner {
        let is_on_spare = || context::role_in(self.pool.id()) == Some(context::Role::Spare);
        match self.ended.mode {
            Mode::Worker => Runner::Pool,
            Mode::Nested if context::depth() == 1 && is_on_spare() => Runner::Pool,
            Mode::Nested => Runner::Waiter,
            Mode::Outside(_) => Runner::Caller,
        }
    }

    #[inline]
    fn returned(&self, options: &Options) {
        if self.pool.setup.watchdog.is_some() {
            report_return(self.pool, self.ended.key, options.info_or(self.info()));
        }
        if let Some((queued_at, started_at)) = self.times {
            (self.telemetry).ran(started_at - queued_at, started_at.elapsed());
        }
    }

    #[inline(always)]
    fn finish(&mut self, outcome: Outcome, last: bool) {
        context::set_finished();
        let ended = Ended {
            outcome,
            ..self.ended
        };
        let effects = self.finisher.finish(self.pool, ended, last);
        if !effects.is_empty() {
            self.effects = effects;
        }
    }

    #[inline(always)]
    fn notify(&mut self) {
        if !self.effects.is_empty() {
            std::mem::take(&mut self.effects).apply(self.pool);
        }
    }
}
