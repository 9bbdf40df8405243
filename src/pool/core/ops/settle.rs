//! What follows from any change: places go to the line, threads to the tasks, and the pool may end.

use std::mem;

use crate::pool::core::timers::Chore;
use crate::pool::core::{Action, Core, DEFAULT, Suspect, Ticket};
use crate::pool::telemetry::TICK;
use crate::task::WorkloadId;
use crate::task::context::Role;

impl Core {
    /// Must follow the operations under each hold of the lock.
    #[inline(always)]
    #[must_use]
    pub(crate) fn settle(&mut self) -> Vec<Action> {
        self.count();
        if !self.wanting.is_empty() {
            self.serve_wants();
            self.count();
        }
        let has_changed = mem::take(&mut self.has_changed);
        if self.workloads.total().runnable > 0 {
            if self.threads.needs_alert() && self.workloads.has_work(&self.sizes) {
                self.threads.alert(&mut self.cx);
            }
            if self.threads.workers() < self.sizes.max {
                self.grow();
            }
            if has_changed && self.threads.are_all_blocked() {
                self.cx.push(Action::Search(Suspect::Threads));
            }
        }
        if self.workloads.has_unreported() {
            self.timers.request(Chore::Report, self.now() + TICK);
        }
        if self.lifecycle.wants_review() {
            self.review_lifecycle();
        }
        self.cx.take_actions()
    }

    /// Whether the timer has an earlier alarm than it is sleeping for. It says so once.
    pub(crate) fn take_timer_news(&mut self) -> bool {
        self.timers.take_moved()
    }

    /// Serves the lines of the workloads that have changed, and brings their loads up to date.
    #[inline(always)]
    pub(in crate::pool::core) fn count(&mut self) {
        while let Some(id) = self.workloads.last_dirty() {
            self.count_one(id);
        }
    }

    #[inline(never)]
    fn count_one(&mut self, id: WorkloadId) {
        if !self.workloads[id].line.is_empty() {
            self.serve_line(id);
        }
        let (workload, load) =
            (self.workloads).count(id, &self.sizes, &mut self.timers, self.cx.now());
        self.has_changed = true;
        if workload.wants.has_active() && !self.wanting.contains(&id) {
            self.wanting.push(id);
        }
        if workload.is_unused() {
            if let Some(unused) = self.workloads.remove_unused(id, &mut self.timers) {
                self.sampled.retain(|&it| it != id);
                self.wanting.retain(|&it| it != id);
                self.cx.discard(Some(unused));
            }
        } else if self.sizes.adapts() {
            let is_at_max = load.runnable > 0 && self.workloads.total().busy >= self.sizes.max;
            if load.runnable > load.startable || is_at_max {
                self.note_starved(id);
            }
        }
    }

    /// Starts workers for the tasks that are queued already.
    fn grow(&mut self) {
        let demand = self.workloads.demand(&self.sizes);
        loop {
            let workers = self.threads.workers();
            let is_short = self.sizes.lacks_thread(workers, &demand, None)
                || workers < self.sizes.max && self.workloads.lacks_reserved_thread(workers);
            if !is_short || self.rules.is_driven {
                return;
            }
            if let Err(retry) = self.threads.may_respawn(self.now()) {
                retry.inspect(|&at| self.timers.request(Chore::Respawn, at));
                return;
            }
            let ticket = self.add_thread(Role::Worker);
            self.cx.push(Action::Spawn(ticket));
        }
    }

    /// Counts a thread that is to be started. It is one hold, and the call of the spawner is another.
    pub(crate) fn add_thread(&mut self, role: Role) -> Ticket {
        let ticket = self.threads.add(role, &mut self.cx);
        self.lifecycle.hold();
        self.lifecycle.hold();
        // The figures of the threads are reported with the default workload's.
        self.workloads.edit(DEFAULT);
        if role == Role::Worker && self.threads.workers() > self.target {
            self.set_target(self.threads.workers(), "tasks wait for a thread");
        }
        ticket
    }

    fn review_lifecycle(&mut self) {
        let review = self.lifecycle.review(self.is_idle());
        if review.dismiss_threads {
            self.threads.nudge(&mut self.cx);
        }
        if review.tell_watchers {
            self.cx.push(Action::TellWatchers);
        }
        if review.end {
            self.cx.push(Action::Terminate);
        }
    }

    /// Whether no task is queued, running or suspended, as of the last count.
    pub(crate) fn is_idle(&self) -> bool {
        self.workloads.total().tasks == 0
    }
}
