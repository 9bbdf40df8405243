//! The pool's lock, as a guard that settles the pool when it is released.

use std::mem;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::settle::{self, Effects, settle};
use crate::error::SubmitError;
use crate::pool::threads::SpawnTicket;
use crate::pool::timer::Chore;
use crate::pool::workload::{Applicant, DEFAULT, Key, Outbox, WorkloadState};
use crate::pool::{Pool, State};
use crate::sync::{Instant, MutexGuard};
use crate::task::{Options, Runnable, context};

pub(super) struct Locked<'a> {
    pool: &'a Arc<Pool>,
    /// `None` once it has been released.
    state: Option<MutexGuard<'a, State>>,
    effects: Effects,
}

#[inline(always)]
pub(super) fn lock(pool: &Arc<Pool>) -> Locked<'_> {
    Locked::new(pool, pool.state.lock())
}

impl<'a> Locked<'a> {
    #[inline(always)]
    pub(super) fn new(pool: &'a Arc<Pool>, mut state: MutexGuard<'a, State>) -> Self {
        state.scheduler.end_streak();
        Self {
            pool,
            state: Some(state),
            effects: Effects::default(),
        }
    }

    #[inline]
    pub(super) fn pool(&self) -> &'a Arc<Pool> {
        self.pool
    }

    #[inline]
    pub(super) fn workload(&self, key: Key) -> &WorkloadState {
        self.scheduler.workloads().get(key)
    }

    #[inline(always)]
    pub(super) fn update<R>(
        &mut self,
        key: Key,
        change: impl FnOnce(&mut WorkloadState, &mut Outbox<'_>) -> R,
    ) -> R {
        self.scheduler.workloads_mut().update(key, change)
    }

    /// Whether a newcomer can take a place, once those that are only set aside have been taken back.
    /// The workload's own lease must have been recalled.
    pub(super) fn find_room(&mut self, key: Key, applicant: Applicant) -> bool {
        if self.workload(key).has_room(applicant, 0) {
            return true;
        }
        if key == DEFAULT {
            self.scheduler.recall_deques();
        }
        self.update(key, WorkloadState::lapse_grants);
        self.workload(key).has_room(applicant, self.leaving(key))
    }

    /// How many of a workload's queued tasks wait only for a thread to wake or to start.
    fn leaving(&self, key: Key) -> usize {
        let (workloads, threads) = (self.scheduler.workloads(), self.roster.threads());
        if self.pool.setup.driven || !workloads.may_use_thread_soon(key) {
            return 0;
        }
        let (total, own) = (workloads.total(), workloads.load(key).runnable);
        let free = total.free_of(threads) + self.roster.sizes().kept_for_overflow(threads);
        own.min(free.saturating_sub(total.runnable.saturating_sub(own)))
    }

    /// Counts a new worker, which the caller is to launch after the lock.
    pub(super) fn count_thread(&mut self) -> SpawnTicket {
        let (state, effects) = self.parts();
        settle::count_thread(state, effects)
    }

    pub(super) fn nudge_sleepers(&mut self) {
        let (state, effects) = self.parts();
        effects.nudge_sleepers(state);
    }

    pub(super) fn start_timer(&mut self) -> Result<(), SubmitError> {
        settle::start_timer(self.pool, self).map_err(SubmitError::Spawn)
    }

    pub(super) fn request(&mut self, chore: Chore, at: Instant) {
        settle::request(self.pool, self, chore, at);
    }

    pub(super) fn watch_deadline(&mut self, key: Key, task: &Arc<dyn Runnable>) {
        settle::watch_deadline(self.pool, self, key, task);
    }

    /// Removes the alarm of a task that the caller has claimed, and still has a reference to.
    #[inline]
    pub(super) fn disarm(&mut self, options: &Options) {
        _ = options.take_alarm().map(|key| self.timer.remove(key));
    }

    /// Has a value that may be a user's dropped after the lock.
    pub(super) fn discard(&mut self, value: Option<impl Send + 'static>) {
        value.into_iter().for_each(|it| self.effects.discard(it));
    }

    /// Whether the changes so far have left no users' code to run.
    #[inline]
    pub(super) fn is_quiet(&self) -> bool {
        self.effects.is_empty() && !self.scheduler.workloads().has_notices()
    }

    /// Releases the lock and runs `f`, which must not unwind, while the pool cannot terminate.
    pub(super) fn unlock_holding<R>(mut self, f: impl FnOnce() -> R) -> R {
        let pool = self.pool;
        self.lifecycle.hold();
        let result = context::holding(pool.id(), || {
            drop(self);
            f()
        });
        lock(pool).lifecycle.release();
        result
    }

    /// Releases the lock for a caller that holds another, and has to apply the effects later.
    #[inline(always)]
    pub(super) fn unlock_deferring(mut self) -> Effects {
        self.release(false)
    }

    /// The same for a worker that has just chosen its next step.
    #[inline(always)]
    pub(super) fn unlock_for_streak(mut self) -> Effects {
        self.release(true)
    }

    #[inline(never)]
    fn release(&mut self, streak: bool) -> Effects {
        if let Some(mut state) = self.state.take() {
            settle(self.pool, &mut state, &mut self.effects);
            // Workers in a streak would not notice that they are to retire.
            if streak && !state.roster.has_surplus() {
                state.scheduler.begin_streak();
            }
        }
        mem::take(&mut self.effects)
    }

    fn parts(&mut self) -> (&mut State, &mut Effects) {
        let state = self.state.as_deref_mut().expect("it is held until dropped");
        (state, &mut self.effects)
    }

    #[inline(never)]
    fn unlock(&mut self) {
        self.release(false).apply(self.pool);
    }
}

impl Drop for Locked<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.state.is_some() {
            self.unlock();
        }
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    #[inline(always)]
    fn deref(&self) -> &State {
        self.state.as_deref().expect("it is held until dropped")
    }
}

impl DerefMut for Locked<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut State {
        self.state.as_deref_mut().expect("it is held until dropped")
    }
}
