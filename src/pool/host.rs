//! What handles, jobs and running tasks can ask of a workload and of a pool.

use std::sync::Arc;
use std::task::Waker;

use super::core::Stage;
use super::enqueue::{Manner, enqueue_held};
use super::run::run_outside;
use super::{Pool, WorkloadRef, timer, wait};
use crate::error::TaskError;
use crate::stats::Stats;
use crate::sync::{Deadline, Instant};
use crate::task::{
    Address, AlarmId, Awaited, Cancel, Host, Origin, Runnable, Runs, Scheduler, TaskId, Token,
};

impl Host for WorkloadRef {
    fn address(&self) -> Address {
        Self::address(self)
    }

    fn stats(&self) -> Stats {
        Self::stats(self)
    }

    fn cancel(&self, task: &dyn Runnable, error: TaskError) -> Cancel {
        self.pool().lock().cancel(self.id(), task, error)
    }

    fn resume(&self, task: &dyn Runnable) {
        self.pool().lock().resume(self.id(), task);
    }

    fn run_job(&self, job: TaskId, origin: Origin) {
        run_outside(self.pool(), self.pool().lock(), job, origin);
    }

    fn drop_job(&self, job: TaskId, error: TaskError) {
        self.pool().lock().abort_held(job, error);
    }

    fn enqueue_job(&self, job: TaskId) -> Result<(), TaskId> {
        let mut core = self.lock();
        match core.admit_held(job) {
            Some(true) => {
                enqueue_held(core, self, job, None, Manner::MustNotBlock).map_err(|it| it.0)
            }
            Some(false) => Err(job),
            None => Ok(()),
        }
    }

    fn joins_inline(&self) -> bool {
        self.pool().setup.inline_join
    }

    fn help(&self, task: &dyn Fn() -> Awaited, runs: Runs) {
        wait::help(self, task, runs, true);
    }

    fn wait(
        &self,
        awaited: Awaited,
        runs: Runs,
        deadline: Deadline,
        poll: &mut dyn FnMut(&Waker) -> bool,
    ) -> bool {
        wait::wait(self, awaited, runs, deadline, poll)
    }
}

impl Scheduler for Pool {
    fn now(&self) -> Instant {
        Self::now(self)
    }

    fn stop_token(&self) -> &Token {
        &self.stop
    }

    fn token_of(&self, run: TaskId) -> Arc<Token> {
        let (token, batch) = self.lock().make_token(run);
        batch.inspect(|it| it.adopt(&token));
        token
    }

    fn stop_run(&self, run: TaskId) {
        self.lock().stop_run(run);
    }

    fn wake_at(&self, at: Instant, waker: Waker) -> AlarmId {
        let mut core = self.lock();
        if core.lifecycle().stage() >= Stage::Ending && self.manual_clock.is_none() {
            timer::start_late(self, &mut core);
        }
        core.wake_at(at, waker)
    }

    fn withdraw_alarm(&self, alarm: AlarmId) {
        let mut core = self.lock();
        core.withdraw_alarm(alarm);
        if core.lifecycle().stage() >= Stage::Ending {
            core.wake_timer();
        }
    }

    fn sleep(&self, until: Deadline, token: &Token) {
        if self.manual_clock.is_some() {
            // A sleep with no end goes from alarm to alarm, since one of them may cancel it.
            while let Some(end) = until.or_else(|| self.ring_alarms()) {
                if token.is_cancelled(|| self.now()) || !self.step_clock(end) && until.is_some() {
                    return;
                }
            }
        }
        token.block_until(until, |_| false);
    }
}
