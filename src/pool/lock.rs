//! The one way to the core. Taking the lock drains the intake, and releasing it settles the core and
//! then carries out the actions.

use std::ops::{Deref, DerefMut};
use std::{io, mem};

use super::Pool;
use super::core::{Action, Core};
use crate::sync::{Instant, MutexGuard, lock_busy, thread};
use crate::task::{Source, WorkloadId};

pub(super) struct State {
    core: Core,
    timer: Option<thread::Thread>,
    /// What the intake was last told, so that it is not told twice.
    is_intake_open: bool,
    has_terms: bool,
    /// The next tasks of the submitter that holds the lock are likely to be of this workload and kind.
    expected: Option<(WorkloadId, Source)>,
}

impl State {
    pub(super) fn new(core: Core) -> Self {
        Self {
            core,
            timer: None,
            is_intake_open: false,
            has_terms: false,
            expected: None,
        }
    }

    #[inline(never)]
    fn close_intake(&mut self, pool: &Pool, actions: &mut Vec<Action>) {
        pool.intake.close();
        self.drain(pool);
        actions.extend(self.core.settle());
    }

    #[inline(never)]
    fn drain(&mut self, pool: &Pool) {
        for accepted in pool.intake.drain() {
            self.core.accept(accepted);
        }
    }
}

pub(super) struct Locked<'a> {
    pool: &'a Pool,
    /// `None` once it is released.
    state: Option<MutexGuard<'a, State>>,
}

impl Pool {
    /// Enough for whatever takes no place and keeps every worker.
    pub(super) fn lock(&self) -> Locked<'_> {
        self.lock_at(self.now())
    }

    #[inline(always)]
    pub(super) fn lock_at(&self, now: Instant) -> Locked<'_> {
        let mut state = lock_busy(&self.state);
        state.core.advance_to(now);
        if self.intake.has_tasks() {
            state.drain(self);
        }
        Locked {
            pool: self,
            state: Some(state),
        }
    }

    /// For anything else. It revokes the terms of one workload, or of all.
    #[inline]
    pub(super) fn lock_revoking(&self, id: Option<WorkloadId>) -> Locked<'_> {
        let mut locked = self.lock();
        locked.revoke(id);
        locked
    }
}

impl<'a> Locked<'a> {
    #[inline]
    fn state(&mut self) -> &mut State {
        self.state
            .as_mut()
            .expect("it is not used after its release")
    }

    #[inline]
    pub(super) fn revoke(&mut self, id: Option<WorkloadId>) {
        let (pool, state) = (self.pool, self.state());
        if state.has_terms {
            state.has_terms = id.is_some();
            pool.intake.revoke(id);
            if pool.intake.has_tasks() {
                state.drain(pool);
            }
        }
    }

    /// Has the release grant terms for more such tasks. The old ones must have been revoked.
    pub(super) fn expect_more(&mut self, id: WorkloadId, source: Source) {
        self.state().expected = Some((id, source));
    }

    /// Makes sure that there is a thread to ring the alarms.
    pub(super) fn start_timer(&mut self) -> io::Result<()> {
        let (pool, state) = (self.pool, self.state());
        if state.timer.is_none() && pool.manual_clock.is_none() {
            state.timer = Some((pool.start_timer)(pool)?);
        }
        Ok(())
    }

    /// The old one is woken, to find that it is no longer the timer.
    pub(super) fn replace_timer(&mut self, timer: thread::Thread) {
        self.wake_timer();
        self.state().timer = Some(timer);
    }

    pub(super) fn is_on_timer(&mut self) -> bool {
        (self.state().timer.as_ref()).is_some_and(|it| it.id() == thread::current().id())
    }

    pub(super) fn wake_timer(&mut self) {
        self.state().timer.iter().for_each(thread::Thread::unpark);
    }

    /// Releases the lock, and leaves the actions to the caller.
    #[inline(never)]
    #[must_use]
    pub(super) fn release(&mut self) -> Vec<Action> {
        let (pool, state) = (self.pool, self.state());
        let (mut actions, expected) = (state.core.settle(), state.expected.take());
        if !state.core.will_drain() {
            if mem::take(&mut state.is_intake_open) {
                state.close_intake(pool, &mut actions);
            }
        } else if let Some((id, source)) = expected {
            let terms = state.core.terms(id, source);
            if terms.allowance.tasks > 0 {
                pool.intake.open(id, terms);
                (state.is_intake_open, state.has_terms) = (true, true);
            }
        }
        if state.core.take_timer_news() {
            // A timer that cannot start is tried again with the next alarm.
            match self.start_timer() {
                Ok(()) => self.wake_timer(),
                Err(_) => self.forget_next_tick(),
            }
        }
        self.state = None;
        actions
    }

    /// Releases the lock and carries out the actions. Returns whether there were any. They may park,
    /// and so use up a wake-up that is meant for this thread.
    #[inline]
    pub(super) fn unlock(&mut self) -> bool {
        let actions = self.release();
        let has_actions = !actions.is_empty();
        if has_actions {
            (self.pool.perform)(self.pool, actions);
        }
        has_actions
    }
}

impl Drop for Locked<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.state.is_some() {
            self.unlock();
        }
    }
}

impl Deref for Locked<'_> {
    type Target = Core;

    #[inline]
    fn deref(&self) -> &Core {
        &self
            .state
            .as_ref()
            .expect("it is not used after its release")
            .core
    }
}

impl DerefMut for Locked<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Core {
        &mut self.state().core
    }
}
