//! Tasks that a thread runs for a waiter: a spare thread if there can be one, or else a blocked one.
//!
//! The task stays queued until that thread is there to begin it, so a spare that fails to start leaves
//! nothing to undo.

use std::io;

use super::obstacle::{Obstacle, is_strict, obstacle};
use super::wants::Want;
use crate::error::{SubmitError, TaskError};
use crate::pool::core::ops::Seat;
use crate::pool::core::queue::{Flag, Loan};
use crate::pool::core::{Action, Core, Event, Started, Suspect};
use crate::task::context::Role;
use crate::task::{Awaited, Id, Runner, TaskId, ThreadId};

/// With this many spare threads busy, errands go to blocked threads.
const MOST_SPARES: usize = 256;

#[derive(Clone, Copy)]
pub(crate) struct Errand {
    pub(crate) task: TaskId,
    pub(super) loan: Loan,
    pub(super) force: Force,
    /// A blocked thread that cannot go on without the task, and is to run it.
    pub(super) host: Option<Host>,
    /// The thread that it is for, and what that waits for.
    pub(super) waiter: Option<(ThreadId, Id)>,
    /// That thread must not run it, and is to be told if no spare can.
    pub(super) may_be_refused: bool,
}

/// A thread, and whether it waits for the task through nothing but joins.
pub(super) type Host = (ThreadId, bool);

/// What an errand may disregard.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Force {
    /// The order of the queue.
    Order,
    /// That, and any limit that may be passed.
    Limit,
}

impl Core {
    fn may_add_spare(&self) -> bool {
        !self.rules.is_driven && self.threads.busy_spares() < MOST_SPARES
    }

    /// A search follows each failure of the spawner, so its cure must not fail the same way again.
    pub(super) fn has_spares(&self) -> bool {
        self.may_add_spare() && !self.threads.lacks_spares(self.now())
    }

    /// Whether a thread is blocked, and need not be free to leave at a deadline.
    pub(super) fn may_run_errand(&self, id: ThreadId) -> bool {
        let thread = self
            .threads
            .get(id)
            .filter(|it| it.role() != Role::Guest && !it.has_errand());
        let wait = thread.and_then(|it| it.wait());
        wait.is_some_and(|it| {
            it.limit.is_none() || matches!(it.awaited, Awaited::Place(_)) && !it.is_ending()
        })
    }

    pub(super) fn dispatch(&mut self, errand: Errand) {
        // A waiter's own request tries the spawner even if that has just failed.
        let may_spawn = if errand.waiter.is_some() {
            self.may_add_spare()
        } else {
            self.has_spares()
        };
        if errand.host.is_some() || !may_spawn {
            self.give_to_blocked(errand);
            return;
        }
        let spare = self.threads.wake_spare(&mut self.cx).unwrap_or_else(|| {
            let ticket = self.add_thread(Role::Spare);
            self.cx.push(Action::Spawn(ticket));
            ticket.thread
        });
        self.threads.give_errand(spare, errand);
    }

    /// The spare thread for an errand has failed to start.
    pub(in crate::pool::core) fn reassign(&mut self, errand: Errand) {
        if errand.may_be_refused {
            let cause = io::Error::other("a time limit called for a spare thread");
            self.abort_held(errand.task, TaskError::Refused(SubmitError::Spawn(cause)));
        } else if !self.give_to_blocked(errand) {
            // The waiter has a time limit, and waits that out rather than have the spawner called again.
            let wants = self.workloads.get(errand.task.workload).map(|it| &it.wants);
            let is_its = |it: &(u64, &Want)| it.1.thread == errand.waiter.map(|it| it.0);
            if let Some((key, _)) = wants.and_then(|it| it.behind(None).find(is_its)) {
                (self.workloads.wants(errand.task.workload))
                    .put_behind(key, Some(errand.task.entry));
            }
        }
    }

    fn give_to_blocked(&mut self, errand: Errand) -> bool {
        let any = || {
            self.threads
                .own()
                .map(|it| it.0)
                .find(|&it| self.may_run_errand(it))
        };
        let chosen = errand
            .host
            .map(|it| it.0)
            .or(errand.waiter.map(|it| it.0))
            .or_else(any);
        let Some(thread) = chosen.filter(|&it| self.may_run_errand(it)) else {
            return false;
        };
        self.threads.interrupt(thread, &mut self.cx);
        self.threads.give_errand(thread, errand);
        true
    }

    /// Begins a thread's errand, unless the task has moved on or can no longer start.
    pub(in crate::pool::core) fn run_errand(&mut self, thread: ThreadId) -> Option<Started> {
        let Errand {
            task,
            loan,
            force,
            waiter,
            host,
            ..
        } = self.threads.take_errand(thread)?;
        let (id, entry, now) = (task.workload, task.entry, self.now());
        self.workloads.get(id)?;
        let workload = self.workloads.edit(id);
        let queue = &workload.queue;
        queue.get(task)?;
        let loan = loan.filter(|&it| queue.get(it).is_some_and(|it| !it.is(Flag::Lends)));
        let fits = queue.limit().may_be_passed_by(queue.weight(entry));
        let is_in_turn = !is_strict(queue, entry) || queue.peek(now).is_none_or(|it| it == entry);
        match obstacle(queue, entry, loan, now) {
            None => {}
            Some(Obstacle::Ahead(_)) if is_in_turn => {}
            Some(Obstacle::Limit | Obstacle::Tenant) if force == Force::Limit && fits => {
                workload.counts.over_limit += 1;
                self.cx.push(Action::Log(Box::new(Event::LimitPassed(
                    workload.info(entry).clone(),
                ))));
            }
            Some(_) => {
                self.cx.push(Action::Search(Suspect::Task(task)));
                return None;
            }
        }
        let is_spare =
            self.threads[thread].role() == Role::Spare && self.threads[thread].frames.is_empty();
        let runner = if is_spare {
            Runner::Pool
        } else {
            Runner::Waiter
        };
        let seat = if host.is_some_and(|it| it.1) {
            Seat::Nested(runner)
        } else {
            Seat::Errand(runner)
        };
        let started = self.begin((id, entry), loan, thread, seat)?;
        if let Some((waiter, awaited)) =
            waiter.filter(|it| it.0 != thread && self.threads.get(it.0).is_some())
        {
            self.threads[waiter].helper = Some((awaited, started.run));
        }
        Some(started)
    }
}
