//! Places: who gets one now, who waits in line, and how many the intake may give out.

use std::task::Waker;
use std::time::Duration;

use super::adapt::FAST_SAMPLE;
use crate::error::Refusal;
use crate::pool::core::admission::{Supply, Waiter};
use crate::pool::core::queue::Phase;
use crate::pool::core::sizing::Controller;
use crate::pool::core::timers::Chore;
use crate::pool::core::{Action, Allowance, Applicant, Core};
use crate::priority::Priority;
use crate::sync::{Deadline, earlier};
use crate::task::{EntryId, Options, Source, TaskId, WorkloadId};

/// What a submitter finds when it looks at its position in line.
#[derive(PartialEq)]
pub(crate) enum Turn {
    /// It has a place, which it is to use or give up under this hold of the lock.
    Granted,
    Pending,
    /// Its task has expired or has been cancelled.
    Gone,
    ShutDown,
}

/// On what terms the intake may accept one workload's tasks without asking.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    pub(crate) allowance: Allowance,
    /// When the timer next drains the intake. A task that expires sooner needs an alarm of its own.
    pub(crate) drained_by: Deadline,
    /// Somebody will ask how long each task has waited.
    pub(crate) is_timed: bool,
}

impl Core {
    pub(crate) fn applicant(
        &self,
        id: WorkloadId,
        options: &Options,
        of: Option<Source>,
    ) -> Applicant {
        Applicant {
            tenant: options.tenant,
            key: options.key,
            level: options
                .priority
                .unwrap_or(self.workloads[id].config().priority),
            source: of,
            is_subtask: options.is_subtask,
        }
    }

    /// Whether there is a place for a newcomer. Nobody in line could use it, or they would have it.
    pub(crate) fn admit(&mut self, id: WorkloadId, applicant: &Applicant) -> Result<(), Refusal> {
        self.count();
        let (workload, supply) = (&self.workloads[id], || self.supply(id, applicant.source));
        (workload.places).check(
            &workload.queue,
            applicant,
            workload.free_places(),
            supply,
            self.now(),
        )
    }

    /// Whether there is a place for a job, unless that has ended.
    pub(crate) fn admit_held(&mut self, job: TaskId) -> Option<bool> {
        let queue = &self.workloads[job.workload].queue;
        let applicant = queue.get(job).map(|_| Applicant::of(queue, job.entry))?;
        Some(self.lifecycle.is_open() && self.admit(job.workload, &applicant).is_ok())
    }

    /// A newcomer has found no place, whatever becomes of it.
    pub(crate) fn note_refusal(&mut self, id: WorkloadId, applicant: &Applicant) {
        let (now, workload) = (self.now(), self.workloads.edit(id));
        workload.controller.note_refusal();
        if let Some(source) = applicant.source {
            workload.queue.record_refusal(applicant.tenant, source, now);
        }
    }

    /// The threads that a workload can count on, for tasks of one kind.
    fn supply(&self, id: WorkloadId, source: Option<Source>) -> Supply {
        let (workload, total) = (&self.workloads[id], self.workloads.total());
        let (own, busy) = (self.workloads.load(id), workload.busy());
        let crowd = source.and_then(|it| workload.queue.costs().computes(it));
        let by_cpu = crowd.map(|_| Controller::bound_for(self.cores));
        let known = workload.controller.known_bound().or(by_cpu);
        let bound = known.filter(|_| self.sizes.adapts()).unwrap_or(usize::MAX);
        let bound = bound.max(self.sizes.floor()).min(workload.places.width());
        let reach = self
            .sizes
            .max
            .saturating_sub(self.workloads.unused_by_others(id));
        let others = total.busy - own.busy + total.startable - own.startable;
        let reserved = workload.config().reserved_threads;
        let part = reach as f64 / (total.active - own.active + 1) as f64;
        // Others may still be running on threads that were reserved after their tasks had started.
        let kept = reserved.min(self.sizes.max.saturating_sub(total.busy - own.busy));
        let free = reach.saturating_sub(others).max(kept).min(bound);
        Supply {
            busy,
            surplus: busy.saturating_sub(bound.max(workload.controller.allowance())),
            // A driver comes when its owner pleases.
            free: if self.rules.is_driven {
                0
            } else {
                free.saturating_sub(busy)
            },
            part: part.max(reserved as f64).min(bound as f64),
            // A price that was measured in a crowd includes the wait for a core.
            speed: crowd.map_or(f64::INFINITY, |crowd| self.cores.max(crowd.into())),
        }
    }

    // Permits.

    pub(crate) fn add_permit(&mut self, id: WorkloadId) {
        self.workloads.edit(id).places.add_permit();
    }

    pub(crate) fn remove_permit(&mut self, id: WorkloadId) {
        self.workloads.edit(id).places.remove_permit();
    }

    /// Makes the entry with which a caller waits in line for a permit.
    pub(crate) fn hold_for_permit(&mut self, id: WorkloadId) -> TaskId {
        let queue = &mut self.workloads.edit(id).queue;
        let entry = queue.insert(None, Options::default(), &mut self.cx);
        queue.id_of(entry)
    }

    // The line.

    /// Has a held task wait in line, or renews its waker. A future has `patience` to answer that, and
    /// is also woken at `until`.
    pub(crate) fn line_up(
        &mut self,
        task: TaskId,
        waker: Waker,
        patience: Option<Duration>,
        until: Deadline,
    ) -> Turn {
        let (id, entry) = (task.workload, task.entry);
        let turn = match self.workloads[id].queue.get(task).map(|it| it.phase()) {
            None => Turn::Gone,
            Some(_) if !self.lifecycle.is_open() => Turn::ShutDown,
            Some(Phase::Granted) => Turn::Granted,
            Some(_) => Turn::Pending,
        };
        if turn != Turn::Pending {
            self.cx.discard(Some(waker));
            return turn;
        }
        let replaced = self.workloads.edit(id).line.leave(task.serial);
        self.cx.discard(replaced);
        if self
            .admit(id, &Applicant::of(&self.workloads[id].queue, entry))
            .is_ok()
        {
            self.cx.discard(Some(waker));
            return Turn::Granted;
        }
        self.join_line(id, entry, Phase::InLine, Waiter::Caller(waker, patience));
        if until.is_some() {
            let start_by = self.workloads.edit(id).queue.details_mut(entry).start_by;
            self.set_alarm(id, entry, earlier(start_by, until));
        }
        Turn::Pending
    }

    pub(super) fn join_line(&mut self, id: WorkloadId, entry: EntryId, to: Phase, waiter: Waiter) {
        let workload = self.workloads.edit(id);
        let queue = &mut workload.queue;
        queue.shift(entry, to, &mut self.cx);
        let kind = (queue[entry].tenant(), queue.level(entry), queue.key(entry));
        workload
            .line
            .join(queue[entry].serial(), entry, kind, waiter);
    }

    /// Takes a task out of the line, if it is there, and has its submitter look again.
    #[inline]
    pub(super) fn leave_line(&mut self, id: WorkloadId, entry: EntryId) {
        let workload = self.workloads.edit(id);
        let it = &workload.queue[entry];
        if matches!(it.phase(), Phase::Due | Phase::InLine | Phase::Granted) {
            let waker = workload.line.leave(it.serial());
            waker
                .into_iter()
                .for_each(|it| self.cx.push(Action::WakeInLine(id, it)));
        }
    }

    /// For a submitter that stops waiting, and so is not to be woken.
    pub(crate) fn stop_waiting(&mut self, task: TaskId) {
        let waker = self.workloads.edit(task.workload).line.leave(task.serial);
        self.cx.discard(waker);
    }

    pub(super) fn serve_line(&mut self, id: WorkloadId) {
        let now = self.now();
        while let free @ 1.. = self.workloads[id].free_places() {
            // A thread that is free at this moment may go to another workload, and each start serves the
            // line again.
            let supply = Supply {
                free: 0,
                ..self.supply(id, None)
            };
            let workload = self.workloads.edit(id);
            let (queue, places) = (&workload.queue, &workload.places);
            let has_place =
                |it| places.check(queue, &Applicant::of(queue, it), free, || supply, now);
            match workload.line.find(|it| has_place(it).is_ok()) {
                Some(entry) => self.grant(id, entry),
                None => return,
            }
        }
    }

    /// Gives a place to one that waits in line, whether or not there is one.
    pub(in crate::pool::core) fn grant(&mut self, id: WorkloadId, entry: EntryId) {
        let (now, workload) = (self.now(), self.workloads.edit(id));
        let (phase, position) = (
            workload.queue[entry].phase(),
            workload.queue[entry].serial(),
        );
        let waker = workload.line.grant(position, entry, now);
        waker
            .into_iter()
            .for_each(|it| self.cx.push(Action::WakeInLine(id, it)));
        let to = if phase == Phase::Due {
            Phase::Queued
        } else {
            Phase::Granted
        };
        workload.queue.requeue(entry, to, &mut self.cx);
        self.note_moved(id, entry);
    }

    // The intake.

    /// Whether a worker will come to drain the intake without being told to.
    pub(crate) fn will_drain(&self) -> bool {
        !self.threads.needs_waking() && !self.threads.are_all_blocked()
    }

    /// The terms for tasks like the last one. They cover only tasks that `admit` would accept, and for
    /// which no thread would be started before the intake is next drained.
    pub(crate) fn terms(&self, id: WorkloadId, source: Source) -> Terms {
        let (workload, now) = (&self.workloads[id], self.now());
        let (queue, places, config) = (&workload.queue, &workload.places, workload.config());
        let workers = self.threads.confirmed();
        let is_sampled = self.timers.time_of(Chore::Sample).is_some_and(|at| {
            workload.controller.is_watching()
                && (at <= now + FAST_SAMPLE || workload.controller.is_holding())
        });
        let unattended = match self.sizes.queues_first() {
            _ if workers == self.sizes.max => usize::MAX,
            _ if workers < self.sizes.floor() || workers > self.sizes.max => 0,
            _ if config.priority == Priority::High || config.reserved_threads > 0 => 0,
            true if !places.has_time_bound() || queue.waiting_since().is_some() => {
                places.free_slots(queue)
            }
            false if is_sampled => usize::MAX,
            _ => 0,
        };
        if unattended == 0 || !self.lifecycle.is_open() || !workload.line.is_empty() {
            return Terms::default();
        }
        let mut allowance = places.allowance(queue, workload.free_places(), source, now);
        allowance.tasks = allowance.tasks.min(unattended);
        Terms {
            allowance,
            drained_by: self.timers.wakes_at(),
            is_timed: self.rules.is_observed || places.has_time_bound(),
        }
    }
}
