//! Tasks that a thread runs for a waiter: a spare thread if there can be one, or else a blocked one.
//!
//! The task stays queued until that thread is there to begin it, so a spare that fails to start leaves
//! nothing to undo.

use std::io;

use super::Wait;
use super::obstacle::{Obstacle, is_strict, obstacle};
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
    /// It may start beyond a limit, and not only out of the queue's order.
    pub(super) may_pass_limit: bool,
    /// A blocked thread that cannot go on without the task, and is to run it.
    pub(super) host: Option<ThreadId>,
    /// It is nested only if its host waits for it through nothing but joins.
    pub(super) seat: Seat,
    /// The thread that it is for, and what that waits for.
    pub(super) waiter: Option<(ThreadId, Id)>,
    /// That thread must not run it, and is to be told if no spare can.
    pub(super) may_be_refused: bool,
}

impl Errand {
    /// For whichever thread can be had.
    pub(super) fn new(task: TaskId, loan: Loan) -> Self {
        Self {
            task,
            loan,
            may_pass_limit: false,
            host: None,
            seat: Seat::Errand(Runner::Waiter),
            waiter: None,
            may_be_refused: false,
        }
    }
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
        let thread = &self.threads[id];
        let can_stay = |it: &Wait| {
            it.limit.is_none() || matches!(it.awaited, Awaited::Place(_)) && !it.is_ending()
        };
        thread.role() != Role::Guest && !thread.has_errand() && thread.wait().is_some_and(can_stay)
    }

    /// Returns whether there is a thread for it.
    pub(super) fn dispatch(&mut self, errand: Errand) -> bool {
        // No task is refused only because the spawner has failed for another.
        let may_spawn = self.has_spares() || errand.may_be_refused && self.may_add_spare();
        if errand.host.is_none() && may_spawn {
            let spare = self.threads.wake_spare(&mut self.cx).unwrap_or_else(|| {
                let ticket = self.add_thread(Role::Spare);
                self.cx.push(Action::Spawn(ticket));
                ticket.thread
            });
            let seat = Seat::Errand(Runner::Pool);
            self.threads.give_errand(spare, Errand { seat, ..errand });
            return true;
        }
        let may_run = |&it: &ThreadId| self.may_run_errand(it);
        let blocked = match errand.host.or(errand.waiter.map(|it| it.0)) {
            Some(thread) => Some(thread).filter(may_run),
            None => self.threads.own().map(|it| it.0).find(may_run),
        };
        if let Some(thread) = blocked {
            self.threads.interrupt(thread, &mut self.cx);
            self.threads.give_errand(thread, errand);
        }
        blocked.is_some()
    }

    /// The spare thread for an errand has failed to start. A blocked thread may have to run another task
    /// than a spare would, so the rules and the search decide anew.
    pub(in crate::pool::core) fn reassign(&mut self, errand: Errand) {
        if errand.may_be_refused {
            let cause = io::Error::other("a time limit called for a spare thread");
            self.abort_held(errand.task, TaskError::Refused(SubmitError::Spawn(cause)));
        }
        self.cx.push(Action::Search(Suspect::Task(errand.task)));
    }

    /// Begins a thread's errand, unless the task has moved on or can no longer start.
    pub(in crate::pool::core) fn run_errand(&mut self, thread: ThreadId) -> Option<Started> {
        let errand = self.threads.take_errand(thread)?;
        let Errand { task, loan, .. } = errand;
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
            Some(Obstacle::Limit | Obstacle::Tenant) if errand.may_pass_limit && fits => {
                workload.counts.over_limit += 1;
                let event = Event::LimitPassed(workload.info(entry).clone());
                self.cx.push(Action::Log(Box::new(event)));
            }
            Some(_) => {
                self.cx.push(Action::Search(Suspect::Task(task)));
                return None;
            }
        }
        let started = self.begin((id, entry), loan, thread, errand.seat)?;
        let is_other = |it: &(ThreadId, Id)| it.0 != thread && self.threads.get(it.0).is_some();
        if let Some((waiter, awaited)) = errand.waiter.filter(is_other) {
            self.threads[waiter].helper = Some((awaited, started.run));
        }
        Some(started)
    }
}
