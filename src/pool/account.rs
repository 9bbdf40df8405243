//! The way out: running or aborting a claimed task, and counting it.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Pool;
use super::here::{Id, SEATED, Seated};
use super::lane::Lane;
use crate::error::TaskError;
use crate::sync::Instant;
use crate::task::{Held, Origin, Outcome, Task, TaskHooks, TaskInfo, Venue, Weight, current};

/// Where a task runs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Seat {
    /// On a thread that took it from a queue.
    Thread,
    /// On a thread that waits for it.
    Nested,
    /// Outside the pool, holding no place.
    Outside(Origin),
}

#[derive(Clone, Copy)]
enum Claim {
    Waiting(Held),
    /// With what the thread was doing before.
    Started(Seat, Seated),
}

struct Account<'a> {
    pool: &'a Arc<Pool>,
    lane: &'a Arc<Lane>,
    claim: Claim,
    weight: Weight,
}

impl Pool {
    /// Runs a claimed task, unless it has turned out overdue or unwanted. Returns whether it ran.
    #[inline(always)]
    pub(super) fn run(self: &Arc<Self>, lane: &Arc<Lane>, task: Task, seat: Seat) -> bool {
        let outer = SEATED.with(Cell::get);
        let account = self.account(lane, &task, Claim::Started(seat, outer));
        if let Some(error) = task.reason_to_skip() {
            self.abort_on(&account, task, error);
            return false;
        }
        if task.options().deadline().is_some() {
            self.disarm(lane, task.options());
        }
        account.restaff();
        let lane_id = Id::of(&**lane);
        SEATED.with(|seated| match seat {
            Seat::Thread => seated.set(Seated {
                lane: lane_id,
                busy_in: self.id(),
            }),
            Seat::Nested => seated.set(Seated {
                lane: lane_id,
                ..outer
            }),
            Seat::Outside(_) => {}
        });

        let queued_at = lane
            .reporter
            .as_ref()
            .and_then(|_| task.options().details()?.queued_at.lock().take());
        let timing = queued_at.map(|queued_at| (queued_at, Instant::now()));
        self.report(lane);
        let again = task.run(&account);
        if let (Some(reporter), Some((queued_at, started_at))) = (&lane.reporter, timing) {
            reporter.ran(started_at - queued_at, started_at.elapsed());
        }
        if let Some((task, due)) = again {
            self.reschedule(lane, task, due);
        }
        true
    }

    /// Runs a claimed task on a thread that is in the middle of something else.
    pub(super) fn run_as_guest(self: &Arc<Self>, lane: &Arc<Lane>, task: Task, seat: Seat) {
        let heeds_stop = seat != Seat::Outside(Origin::HandedBack);
        self.holding(|| {
            current::with_signal(&self.signal, heeds_stop, || self.run(lane, task, seat))
        });
    }

    /// Ends a claimed task that was waiting.
    pub(super) fn abort(
        self: &Arc<Self>,
        lane: &Arc<Lane>,
        task: Task,
        held: Held,
        error: TaskError,
    ) {
        self.abort_on(
            &self.account(lane, &task, Claim::Waiting(held)),
            task,
            error,
        );
    }

    #[inline(always)]
    fn account<'a>(
        self: &'a Arc<Self>,
        lane: &'a Arc<Lane>,
        task: &Task,
        claim: Claim,
    ) -> Account<'a> {
        Account {
            pool: self,
            lane,
            claim,
            weight: task.options().weight(),
        }
    }

    /// Ends a loose task, unless somebody else has. Returns whether it did.
    pub(super) fn abort_loose(
        self: &Arc<Self>,
        lane: &Arc<Lane>,
        task: Task,
        error: TaskError,
    ) -> bool {
        let claimed = task.claim_loose();
        if claimed {
            self.abort(lane, task, Held::Nothing, error);
        }
        claimed
    }

    #[cold]
    fn abort_on(&self, account: &Account<'_>, task: Task, error: TaskError) {
        self.disarm(account.lane, task.options());
        match error {
            TaskError::Refused(_) => task.abort(account, error),
            // An accepted task has ended only once its handle resolves, after its place is free.
            _ => self.holding(|| task.abort(account, error)),
        }
    }
}

impl Account<'_> {
    /// A heavy task that starts or ends changes how many of those behind it could run.
    #[inline(always)]
    fn restaff(&self) {
        if self.weight != Weight::ONE {
            self.pool.staff();
        }
    }
}

impl Venue for Account<'_> {
    fn hooks(&self) -> &TaskHooks {
        &self.pool.setup.task_hooks
    }

    fn info(&self) -> &TaskInfo {
        &self.lane.info
    }

    #[inline(always)]
    fn settle(&self, outcome: Outcome) {
        let Lane {
            counters, backlog, ..
        } = &**self.lane;
        let ran = matches!(outcome, Outcome::Returned | Outcome::Panicked);
        let counter = match (outcome, self.claim) {
            (_, Claim::Started(Seat::Outside(origin), _)) if ran => {
                let panicked = matches!(outcome, Outcome::Panicked);
                counters.caller_panicked.fetch_add(panicked.into(), Relaxed);
                (origin == Origin::Rejected).then_some(&counters.caller_ran)
            }
            (Outcome::Returned | Outcome::Refused, _) => None,
            (Outcome::Panicked, _) => Some(&counters.panicked),
            (Outcome::Cancelled, _) => Some(&counters.cancelled),
            (Outcome::Discarded, _) => Some(&counters.discarded),
            (Outcome::Expired, _) => Some(&counters.expired),
        };
        if let Some(counter) = counter {
            counter.fetch_add(1, Relaxed);
        }

        match self.claim {
            Claim::Waiting(Held::Nothing) | Claim::Started(Seat::Outside(_), _) => {}
            Claim::Waiting(Held::Place) => backlog.withdraw(),
            Claim::Started(seat, outer) => {
                SEATED.with(|seated| seated.set(outer));
                backlog.finish(self.weight, ran);
                if seat == Seat::Nested {
                    backlog.places.unnest();
                }
            }
        }
    }

    #[inline(always)]
    fn settled(&self) {
        self.restaff();
        self.pool.after_release(self.lane);
    }
}
