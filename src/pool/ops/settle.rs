//! What follows every change to a pool: threads start and wake, alarms are set, and it may end.
//!
//! [`settle`] decides under the lock. The [`Effects`] that it leaves are applied after the lock,
//! because wakers, destructors, spawners and hooks are users' code.

use std::io;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::report::publish;
use crate::pool::lifecycle::Phase;
use crate::pool::telemetry::TICK;
use crate::pool::threads::SpawnTicket;
use crate::pool::timer::{Alarm, Chore};
use crate::pool::workload::{DEFAULT, Key, Notice};
use crate::pool::{Pool, State};
use crate::sync::Instant;
use crate::task::context::{self, WorkloadId};
use crate::task::{CLOCK_ERROR, Runnable};
use crate::unwind::{self, event};

/// How soon after its first task an adaptive pool is sampled. A pool that is idle again by then
/// costs the timer one wake-up.
const FIRST_SAMPLE: Duration = Duration::from_millis(20);

#[derive(Default)]
#[must_use]
pub(super) struct Effects(Vec<Effect>);

enum Effect {
    Wake(Waker),
    WakeInLine(Key, Waker),
    DropTask(Arc<dyn Runnable>),
    Drop(Box<dyn Send>),
    Spawn(SpawnTicket),
    TellWatchers,
    Publish,
    Terminate,
}

#[inline(always)]
pub(super) fn settle(pool: &Arc<Pool>, state: &mut State, effects: &mut Effects) {
    if state.roster.target().is_unsettled(state.roster.threads()) {
        ensure_threads(pool, state, effects);
    }
    if let Some(sleeper) = state.scheduler.alert(&mut state.idle) {
        effects.0.push(Effect::Wake(sleeper));
    }
    if state.scheduler.workloads().has_notices() {
        act_on_notices(pool, state, effects);
    }
    if let Some(watchdog) = &pool.setup.watchdog {
        keep_watch(pool, state, watchdog.after);
    }
    if state.lifecycle.wants_review() {
        review(state, effects);
    }
}

/// Has the timer look at the running tasks before one that starts now could be stuck.
fn keep_watch(pool: &Arc<Pool>, state: &mut State, after: Duration) {
    if state.scheduler.is_active() && state.timer.time_of(Chore::Watch).is_none() {
        let time = after.saturating_add(CLOCK_ERROR);
        request(
            pool,
            state,
            Chore::Watch,
            Instant::now().saturating_add(time),
        );
    }
}

/// Starts the threads that the queued tasks call for.
fn ensure_threads(pool: &Arc<Pool>, state: &mut State, effects: &mut Effects) {
    if state.roster.target().awaits_sampling() && state.scheduler.is_active() {
        start_sampling(pool, state);
    }
    state.scheduler.check_leases(state.roster.threads());
    let is_short = |State {
                        roster, scheduler, ..
                    }: &State| {
        let (threads, target) = (roster.threads(), roster.target().get());
        let (sizes, workloads) = (roster.sizes(), scheduler.workloads());
        sizes.should_spawn(threads, target, workloads.total(), None)
            || threads < sizes.max && workloads.lacks_reserved_thread(threads)
    };
    while is_short(state) && !pool.setup.driven {
        if let Some(at) = state.roster.next_retry() {
            // Without a timer, the next change to the pool is the next attempt.
            return request(pool, state, Chore::Respawn, at);
        }
        let ticket = count_thread(state, effects);
        effects.0.push(Effect::Spawn(ticket));
    }
}

/// Without a timer, the next change to the pool is the next attempt.
#[cold]
fn start_sampling(pool: &Arc<Pool>, state: &mut State) {
    if start_timer(pool, state).is_ok() {
        let threads = state.roster.threads();
        state.roster.target_mut().start_sampling(threads);
        state.scheduler.workloads_mut().touch(DEFAULT);
        let first = Instant::now().saturating_add(FIRST_SAMPLE);
        state.timer.request(Chore::Sample, first);
    }
}

pub(super) fn count_thread(state: &mut State, effects: &mut Effects) -> SpawnTicket {
    let ticket = state.roster.add();
    // One hold is the thread's, and the other lasts until its spawner has returned.
    state.lifecycle.hold();
    state.lifecycle.hold();
    state.scheduler.workloads_mut().touch(DEFAULT);
    if state.roster.threads() == state.roster.sizes().lasting() + 1 {
        // Core threads sleep with no time limit, and now they need one.
        effects.nudge_sleepers(state);
    }
    ticket
}

#[cold]
fn act_on_notices(pool: &Arc<Pool>, state: &mut State, effects: &mut Effects) {
    for notice in state.scheduler.workloads_mut().take_notices() {
        match notice {
            Notice::Tombstone(task) => effects.0.push(Effect::DropTask(task)),
            Notice::Wake(key, waker) => effects.0.push(Effect::WakeInLine(key, waker)),
            Notice::Deadline(key, task) => {
                watch_deadline(pool, state, key, &task);
                effects.0.push(Effect::DropTask(task));
            }
            Notice::Review(key, at) if state.scheduler.workloads().contains(key) => {
                request(pool, state, Chore::Review(key), at);
            }
            Notice::Review(..) | Notice::Unused(DEFAULT) => {}
            Notice::Unused(key) => {
                if let Some(workload) = state.scheduler.workloads_mut().remove(key) {
                    state.timer.withdraw(Chore::Review(key));
                    effects.discard(workload);
                }
            }
            Notice::Changed if state.lifecycle.phase() >= Phase::Ending => {
                effects.0.push(Effect::Publish);
            }
            Notice::Changed => request(
                pool,
                state,
                Chore::Tick,
                Instant::now().saturating_add(TICK),
            ),
        }
    }
}

#[cold]
fn review(state: &mut State, effects: &mut Effects) {
    let review = state.lifecycle.review(state.scheduler.is_idle());
    if review.dismiss_threads {
        effects.nudge_sleepers(state);
    }
    effects
        .0
        .extend(review.tell_watchers.then_some(Effect::TellWatchers));
    if review.end {
        state.timer.wake();
        effects.0.push(Effect::Terminate);
    }
}

/// It starts under the lock, so it does not go through the user's spawner.
pub(super) fn start_timer(pool: &Arc<Pool>, state: &mut State) -> io::Result<()> {
    if !state.timer.is_started() && state.lifecycle.phase() < Phase::Ending {
        state.timer.start((pool.launch.timer)(pool)?);
    }
    Ok(())
}

/// If the timer cannot start, the chore is done once it can.
pub(super) fn request(pool: &Arc<Pool>, state: &mut State, chore: Chore, at: Instant) {
    _ = start_timer(pool, state);
    state.timer.request(chore, at);
}

/// Gives an unclaimed task an alarm of its own for its deadline, if it has one.
pub(super) fn watch_deadline(
    pool: &Arc<Pool>,
    state: &mut State,
    key: Key,
    task: &Arc<dyn Runnable>,
) {
    let options = task.options();
    let needed = task.state().is_unclaimed() && !options.has_alarm();
    if let Some(at) = options.deadline().filter(|_| needed) {
        _ = start_timer(pool, state);
        options.set_alarm(state.timer.insert(at, Alarm::Expire(key, Arc::clone(task))));
    }
}

impl Effects {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Has a value that may be a user's dropped after the lock.
    pub(super) fn discard(&mut self, value: impl Send + 'static) {
        self.0.push(Effect::Drop(Box::new(value)));
    }

    /// Has every sleeper reconsider how long to sleep.
    pub(super) fn nudge_sleepers(&mut self, state: &State) {
        self.0.extend(state.idle.wakers().map(Effect::Wake));
    }

    /// No lock may be held.
    #[inline(always)]
    pub(super) fn apply(self, pool: &Arc<Pool>) {
        if !self.0.is_empty() {
            apply_all(self.0, pool);
        }
    }
}

#[cold]
fn apply_all(effects: Vec<Effect>, pool: &Arc<Pool>) {
    for effect in effects {
        match effect {
            Effect::Wake(waker) => unwind::wake(waker),
            Effect::WakeInLine(key, waker) => {
                context::wake_in_line(
                    WorkloadId {
                        pool: pool.id(),
                        key,
                    },
                    waker,
                );
            }
            Effect::DropTask(task) => unwind::discard(task),
            Effect::Drop(value) => unwind::discard(value),
            Effect::Spawn(ticket) => _ = (pool.launch.worker)(pool, ticket),
            Effect::TellWatchers => pool.changed.notify_all(),
            Effect::Publish => publish(pool),
            Effect::Terminate => terminate(pool),
        }
    }
}

fn terminate(pool: &Pool) {
    context::holding(pool.id(), || {
        publish(pool);
        let hook = pool.setup.on_terminated.lock().take();
        hook.map(|hook| unwind::contain("on_terminated", hook));
        event!(DEBUG, pool = pool.name(), "terminated");
    });
    pool.state.lock().lifecycle.terminate();
    pool.changed.notify_all();
}
