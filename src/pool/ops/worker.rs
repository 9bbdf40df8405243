//! A worker's loop: take a task and run it; else spin briefly; else sleep, and perhaps retire.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{io, mem};

use super::enqueue::lease;
use super::lock::{Locked, lock};
use super::run::{Ended, Finish, Mode, run};
use super::settle::Effects;
use super::spawn::spawn;
use crate::pool::scheduler::{Deque, Status, Turn};
use crate::pool::telemetry::Telemetry;
use crate::pool::threads::SpawnTicket;
use crate::pool::workload::{DEFAULT, Key};
use crate::pool::{Pool, State};
use crate::sync::{
    AtomicBool, Backoff, Deadline, Instant, MutexGuard, park_until, spin_until, thread_waker,
};
use crate::task::context::{self, Role};
use crate::task::{Id, Runnable, Task, stack};
use crate::unwind::{self, event};

/// The longest spin.
const SPIN: Duration = Duration::from_micros(40);
/// The pause between a spinner's looks while tasks come in a stream. Each look takes cache lines
/// away from a submitter, and a pause lets tasks gather.
const STREAM_GAP: Duration = Duration::from_nanos(1000);
/// The pause while they come singly, as from a submitter that waits for each.
const SINGLE_GAP: Duration = Duration::from_nanos(50);
/// A thread spins only if its last idle spell, waking included, was shorter than this. So a
/// trickle of tasks costs no spinning at all.
const SHORT_SPELL: Duration = Duration::from_micros(100);

/// A thread with tasks of its own still takes every so many from the shared queues.
const SHARED_TURN: u64 = 32;
/// And it steals this often, since a deque's owner may be busy for long. Doing so more often would
/// open many branches of a recursive job at once.
const STEAL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
enum Step {
    /// The task is in the worker's slot.
    Run(Key),
    Spin,
    Park(Deadline),
    /// Decide again.
    Look,
    Retire,
}

impl Step {
    /// Users' code among the effects may park, and so use up a wake-up that is meant for the worker.
    fn after(self, effects: &Effects) -> Self {
        match self {
            Self::Park(_) if !effects.is_empty() => Self::Look,
            step => step,
        }
    }
}

#[derive(Default)]
struct Worker {
    status: Status,
    /// The workload whose task its last step gave it.
    engaged_by: Option<Key>,
    /// What it chose as its last task finished.
    next: Option<Step>,
    slot: Option<Task>,
    /// Which telemetry the loop has, and another to replace it before the next task.
    telemetry: (Option<Id>, Option<Arc<Telemetry>>),
    deque: Option<Arc<Deque>>,
    /// How many tasks it has started, and how many of those before it last ran out.
    started: (u64, u64),
    last_steal: Option<Instant>,
    /// When it first parked since its last task.
    idle_since: Option<Instant>,
    spins: bool,
    backoff: Backoff,
}

fn work(pool: &Arc<Pool>, (): ()) {
    let mut worker = Worker {
        deque: pool.setup.work_stealing.then(Arc::default),
        ..Worker::default()
    };
    let _registration = pool.thread_ids.register_current();
    stack::measure();
    context::set_deque(worker.deque.clone().map(|deque| Box::new(deque) as _));
    let mut telemetry = None;
    context::in_frame(&pool.signal, true, || {
        loop {
            match (worker.next.take()).unwrap_or_else(|| worker.step_alone(pool)) {
                Step::Run(key) => {
                    if worker.telemetry.1.is_some() {
                        unwind::discard(mem::replace(&mut telemetry, worker.telemetry.1.take()));
                    }
                    let telemetry = telemetry.as_deref().expect("it comes with the first task");
                    let mut task = worker.slot.take();
                    run(pool, key, &mut task, telemetry, Mode::Worker, &mut worker);
                }
                Step::Spin => _ = spin_until(SPIN, worker.gap(), || pool.inboxes.has_news()),
                Step::Park(deadline) => _ = park_until(deadline),
                Step::Look => {}
                Step::Retire => return,
            }
        }
    });
}

impl Worker {
    #[inline(never)]
    fn step_alone(&mut self, pool: &Arc<Pool>) -> Step {
        let mut state = lock(pool);
        let step = self.step(&mut state);
        let effects = state.unlock_deferring();
        let step = step.after(&effects);
        effects.apply(pool);
        step
    }

    #[inline(never)]
    fn step(&mut self, pool: &mut Locked<'_>) -> Step {
        pool.roster.check_in();
        if let Some(key) = self.engaged_by.take() {
            pool.scheduler.workloads_mut().disengage(key);
        }
        let was = self.status;
        if was != Status::Working {
            if let Some(step) = self.sleep_on(pool) {
                return step;
            }
            pool.idle.activate(&mut self.status);
        }
        if pool.roster.has_surplus() && !is_needed_urgently(pool) {
            return self.retire(pool);
        }
        let found = match &self.deque {
            None => pool.scheduler.start_next(&mut self.slot),
            Some(_) => self.start_with_deque(pool),
        };
        let Some(key) = found else {
            return self.rest(pool, was);
        };
        pool.scheduler.workloads_mut().engage(key);
        self.engaged_by = Some(key);
        let telemetry = pool.workload(key).telemetry();
        if self.telemetry.0 != Some(Id::of(&**telemetry)) {
            self.telemetry = (Some(Id::of(&**telemetry)), Some(Arc::clone(telemetry)));
        }
        (self.started.0, self.idle_since) = (self.started.0 + 1, None);
        Step::Run(key)
    }

    #[inline(never)]
    fn start_with_deque(&mut self, pool: &mut Locked<'_>) -> Option<Key> {
        let deque = self.deque.as_ref()?;
        let turn = match self.is_shared_turn().then(Instant::now) {
            None => Turn::Own,
            Some(now) if now - *self.last_steal.get_or_insert(now) < STEAL_INTERVAL => Turn::Shared,
            Some(now) => {
                self.last_steal = Some(now);
                Turn::Steal
            }
        };
        pool.scheduler.recall_deque(deque);
        let found = pool
            .scheduler
            .start_next_with(deque, turn, &mut self.slot)?;
        if deque.has_entries() {
            lease(pool, DEFAULT, Some(deque));
        }
        Some(found)
    }

    fn is_shared_turn(&self) -> bool {
        (self.started.0 + 1) % SHARED_TURN == 0
    }

    fn gap(&mut self) -> Duration {
        let streak = self.started.0 - mem::replace(&mut self.started.1, self.started.0);
        if streak > 1 { STREAM_GAP } else { SINGLE_GAP }
    }

    /// Decides for a worker that has found no task.
    #[inline(never)]
    fn rest(&mut self, pool: &mut Locked<'_>, was: Status) -> Step {
        if self.spins && was != Status::Spinning && pool.idle.spin(&mut self.status) {
            return Step::Spin;
        }
        pool.idle.park(&mut self.status, thread_waker());
        if pool.idle.sleepers() == pool.roster.threads() {
            // That frees the buffers of a stream of tasks.
            pool.scheduler.recall_all();
        }
        self.idle_since.get_or_insert_with(Instant::now);
        // A sleeper whose time is up as it lies down looks again at once.
        self.sleep_on(pool).unwrap_or(Step::Look)
    }

    /// Decides for a worker that is parked. `None` means that it is to look for a task.
    fn sleep_on(&mut self, pool: &mut Locked<'_>) -> Option<Step> {
        let idle_since = self
            .idle_since
            .filter(|_| self.status != Status::Spinning)?;
        if !pool.idle.is_asleep(self.status) || pool.roster.has_surplus() {
            self.spins = idle_since.elapsed() < SHORT_SPELL;
            return None;
        }
        let (open, busy) = (pool.lifecycle.is_open(), !pool.scheduler.is_idle());
        let limit = pool
            .roster
            .sizes()
            .idle_limit(pool.roster.threads(), open, busy);
        let until = idle_since.checked_add(limit);
        if until.is_none_or(|until| !limit.is_zero() && until > Instant::now()) {
            return Some(Step::Park(until));
        }
        // A lease may have counted on this thread.
        pool.scheduler.recall_all();
        if pool.scheduler.has_work() {
            return None;
        }
        pool.idle.activate(&mut self.status);
        Some(self.retire(pool))
    }

    #[cold]
    fn retire(&mut self, pool: &mut Locked<'_>) -> Step {
        pool.roster.retire();
        pool.scheduler.recall_all();
        context::set_deque(None);
        if let Some(deque) = self.deque.take() {
            pool.scheduler.empty_deques(Some(&deque));
        }
        pool.scheduler.workloads_mut().touch(DEFAULT);
        Step::Retire
    }
}

/// Whether a worker above the target is to stay for an urgent task, which it will take first.
#[cold]
fn is_needed_urgently(pool: &mut Locked<'_>) -> bool {
    pool.scheduler.collect();
    let workloads = pool.scheduler.workloads();
    let stays = pool.roster.threads() <= pool.roster.sizes().max
        && workloads.total().urgent > 0
        && workloads.has_startable();
    if stays {
        pool.roster.target_mut().count_exempt();
    }
    stays
}

impl Finish for Worker {
    #[inline(always)]
    fn finish(&mut self, pool: &Arc<Pool>, ended: Ended, last: bool) -> Effects {
        if self.deque.is_some() && self.finish_in_deque(ended, last) {
            return Effects::default();
        }
        let mut state = self.lock(pool);
        if last && ended.is_plain() && state.scheduler.advance_streak(ended.key, &mut self.slot) {
            self.start(ended.key);
            return Effects::default();
        }
        self.finish_locked(Locked::new(pool, state), ended, last)
    }

    #[inline(always)]
    fn lock<'a>(&mut self, pool: &'a Pool) -> MutexGuard<'a, State> {
        self.backoff.lock(&pool.state)
    }

    fn take_turns(
        &mut self,
        state: &mut State,
        key: Key,
        future: Arc<dyn Runnable>,
    ) -> Option<Arc<dyn Runnable>> {
        if state.roster.has_surplus() {
            return Some(future);
        }
        let left = state.scheduler.take_turns(key, future, &mut self.slot);
        if left.is_none() {
            self.start(key);
        }
        left
    }

    #[inline(always)]
    fn go_on(&mut self, mut pool: Locked<'_>) -> Effects {
        if !pool.is_quiet() {
            return pool.unlock_deferring();
        }
        let step = self.step(&mut pool);
        let effects = pool.unlock_for_streak();
        self.next = Some(step.after(&effects));
        effects
    }
}

impl Worker {
    #[inline(always)]
    fn start(&mut self, key: Key) {
        (self.started.0, self.next) = (self.started.0 + 1, Some(Step::Run(key)));
    }

    /// Counts a task under the lease of its deque, if it can.
    fn finish_in_deque(&mut self, ended: Ended, last: bool) -> bool {
        let may_start = last && !self.is_shared_turn();
        let deque = self
            .deque
            .as_ref()
            .filter(|_| ended.key == DEFAULT && ended.is_plain());
        let counted = deque.is_some_and(|deque| deque.finish(may_start.then_some(&mut self.slot)));
        if self.slot.is_some() {
            self.start(DEFAULT);
        }
        counted
    }

    #[inline(never)]
    fn finish_locked(&mut self, mut pool: Locked<'_>, ended: Ended, last: bool) -> Effects {
        ended.count(&mut pool);
        if last {
            self.go_on(pool)
        } else {
            pool.unlock_deferring()
        }
    }
}

/// A worker that has been counted and has not begun. Dropping it takes the count back.
struct Starting {
    pool: Option<Arc<Pool>>,
    key: u64,
    dropped: Arc<AtomicBool>,
}

impl Drop for Starting {
    fn drop(&mut self) {
        let Some(pool) = self.pool.take() else { return };
        self.dropped.store(true, SeqCst);
        let mut state = lock(&pool);
        state.roster.abandon(self.key);
        state.scheduler.recall_all();
        state.scheduler.workloads_mut().touch(DEFAULT);
        state.lifecycle.release();
    }
}

/// Starts a worker that has been counted.
pub(super) fn launch(pool: &Arc<Pool>, SpawnTicket { key, number }: SpawnTicket) -> io::Result<()> {
    let dropped = Arc::new(AtomicBool::new(false));
    let mut starting = Starting {
        pool: Some(Arc::clone(pool)),
        key,
        dropped: Arc::clone(&dropped),
    };
    let begin = move || _ = starting.take().map(|pool| lock(&pool).roster.confirm(key));
    let name = format!("{}-{number}", pool.name());
    context::holding(pool.id(), || {
        let spawned = spawn(pool, name, Role::Worker, begin, work).and_then(|()| {
            let error = || io::Error::other("the spawner dropped the thread's body");
            if dropped.load(SeqCst) {
                Err(error())
            } else {
                Ok(())
            }
        });
        if let Err(error) = &spawned {
            event!(WARN, pool = pool.name(), %error, "thread could not start");
        }
        let mut state = lock(pool);
        match spawned {
            Ok(()) => state.roster.confirm(key),
            Err(_) => state.roster.free_number(number),
        }
        state.lifecycle.release();
        drop(state);
        pool.changed.notify_all();
        spawned
    })
}

impl Starting {
    fn take(&mut self) -> Option<Arc<Pool>> {
        self.pool.take()
    }
}
