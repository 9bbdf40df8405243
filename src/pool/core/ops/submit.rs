//! Taking a task in, and queuing it.

use crate::error::{SubmitError, TaskError};
use crate::pool::core::queue::{Flag, Phase};
use crate::pool::core::timers::Alarm;
use crate::pool::core::{Applicant, Core, DEFAULT, Ticket};
use crate::sync::{Deadline, Instant};
use crate::task::context::Role;
use crate::task::{EntryId, Options, Runnable, Task, TaskId, ThreadId, Weight, WorkloadId};

/// A task that the intake has accepted.
pub(crate) struct Accepted {
    pub(crate) id: WorkloadId,
    /// That of the worker that has submitted it, in a pool that steals work.
    pub(crate) deque: Option<ThreadId>,
    pub(crate) task: Task,
    /// When it was accepted, if anybody will ask.
    pub(crate) at: Option<Instant>,
}

impl Core {
    /// Checks what does not depend on there being a place.
    pub(crate) fn check(&mut self, id: WorkloadId, options: &Options) -> Result<(), SubmitError> {
        if !options.has_valid_shares() {
            return Err(SubmitError::InvalidShares);
        }
        let limit = self.workloads[id].config().max_concurrency;
        match options.weight() {
            Weight::Units(units) if (1..=limit.unwrap_or(usize::MAX)).contains(&units) => {}
            // Tasks in deques start without asking the limit, so nothing could keep them out.
            Weight::Exclusive if id != DEFAULT || !self.rules.steals_work => {
                self.workloads.edit(id).queue.expect_exclusive();
            }
            _ => return Err(SubmitError::InvalidWeight),
        }
        (self.lifecycle.is_open().then_some(())).ok_or(SubmitError::ShutDown)
    }

    /// Whether only the queue can tell when such a task may run.
    pub(crate) fn is_limited(&self, id: WorkloadId, options: &Options) -> bool {
        self.workloads[id]
            .queue
            .is_limited(options.tenant, options.key)
    }

    /// Whether a run on this thread holds a part of a limit, or the turn of an order key.
    pub(crate) fn holds_limit(&self, thread: ThreadId) -> bool {
        self.threads[thread]
            .with_place()
            .map(|it| it.run)
            .any(|run| {
                let queue = &self.workloads[run.workload].queue;
                queue.is_limited(queue.tenant(run.entry).id(), queue.key(run.entry))
            })
    }

    /// Takes in a task without giving it a place. From now on it can be cancelled, and can expire.
    pub(crate) fn hold(&mut self, id: WorkloadId, Task { work, options }: Task) -> TaskId {
        let (start_by, queue) = (options.start_by(), &mut self.workloads.edit(id).queue);
        let entry = queue.insert(Some(work), options, &mut self.cx);
        let task = queue.id_of(entry);
        if start_by.is_some() {
            self.set_alarm(id, entry, start_by);
        }
        task
    }

    /// Undoes `hold`, unless the task has ended meanwhile. There is none to return for a permit.
    #[must_use]
    pub(crate) fn unhold(&mut self, task: TaskId) -> Option<Task> {
        self.workloads[task.workload].queue.get(task)?;
        self.stop_waiting(task);
        self.set_alarm(task.workload, task.entry, None);
        let queue = &mut self.workloads.edit(task.workload).queue;
        let taken = queue.take(task.entry);
        queue.remove(task.entry, &mut self.cx);
        taken
    }

    #[inline(always)]
    pub(crate) fn accept(
        &mut self,
        Accepted {
            id,
            deque,
            task,
            at,
        }: Accepted,
    ) {
        let deque = deque.filter(|_| self.has_deques(id));
        let (start_by, queue) = (task.options.start_by(), &mut self.workloads.edit(id).queue);
        let entry = queue.insert(Some(task.work), task.options, &mut self.cx);
        queue.push(entry, deque, &mut self.cx);
        at.inspect(|&at| queue.backdate(entry, at));
        if start_by.is_some() {
            self.set_alarm(id, entry, start_by);
        }
    }

    /// Queues a held task, whether or not there is a place. A worker that submits it offers its `deque`.
    /// Returns the task's new name, and the worker that the submitter is to start for it.
    pub(crate) fn enqueue(
        &mut self,
        task: TaskId,
        deque: Option<ThreadId>,
    ) -> (TaskId, Option<Ticket>) {
        let (id, entry) = (task.workload, task.entry);
        if self.workloads[id].queue[entry].phase() != Phase::Held {
            self.stop_waiting(task);
        }
        let deque = deque.filter(|_| self.has_deques(id));
        let queue = &mut self.workloads.edit(id).queue;
        queue.push(entry, deque, &mut self.cx);
        let (task, workers) = (queue.id_of(entry), self.threads.workers());
        self.note_moved(id, entry);
        if workers >= self.sizes.max || self.rules.is_driven {
            return (task, None);
        }
        self.count();
        let (demand, own) = (self.workloads.demand(&self.sizes), self.workloads.load(id));
        let lacks_thread = self.sizes.lacks_thread(workers, &demand, Some(own));
        (task, lacks_thread.then(|| self.add_thread(Role::Worker)))
    }

    /// A deque knows nothing of workloads, shares or reservations.
    fn has_deques(&self, id: WorkloadId) -> bool {
        id == DEFAULT && !self.workloads.is_divided()
    }

    /// Whether a task that has just been queued depends on a worker that may yet fail to start.
    pub(crate) fn lacks_first_worker(&self) -> bool {
        self.threads.confirmed() == 0 && !self.rules.is_driven
    }

    pub(crate) fn workers(&self) -> usize {
        self.threads.workers()
    }

    /// A worker that a queued task called for has failed to start. If the task has no place without
    /// that, it is held again, and this returns true.
    pub(crate) fn withdraw(&mut self, task: TaskId) -> bool {
        self.count();
        let (workers, workload) = (self.threads.confirmed(), &self.workloads[task.workload]);
        let places = workload.config().queue_capacity.saturating_add(workers);
        let has_place = workers > 0 && self.workloads.load(task.workload).tasks <= places;
        if has_place || workload.queue.get(task).is_none() {
            return false;
        }
        let queue = &mut self.workloads.edit(task.workload).queue;
        queue.shift(task.entry, Phase::Held, &mut self.cx);
        self.note_moved(task.workload, task.entry);
        true
    }

    /// Discards the task that a newcomer may replace, and returns whether there was one.
    pub(crate) fn evict(&mut self, id: WorkloadId, applicant: &Applicant) -> bool {
        let has_free_worker = self.threads.workers() > self.workloads.total().busy;
        let workload = self.workloads.edit(id);
        // With no queue, a task that a free worker is about to take is not waiting for anything.
        let is_hand_off = workload.config().queue_capacity == 0 && has_free_worker;
        let victim =
            (!is_hand_off).then(|| workload.queue.victim(applicant.tenant, applicant.level));
        (victim
            .flatten()
            .map(|it| self.abort(id, it, TaskError::Discarded)))
        .is_some()
    }

    /// Queues a suspended future, unless it has been cancelled.
    pub(crate) fn resume(&mut self, id: WorkloadId, future: &dyn Runnable) {
        let queue = &mut self.workloads.edit(id).queue;
        if let Some(entry) = queue
            .find(future)
            .filter(|&it| queue[it].phase() == Phase::Suspended)
        {
            queue.requeue(entry, Phase::Queued, &mut self.cx);
            self.note_moved(id, entry);
        }
    }

    /// Has a task that holds no place join the line at `due`.
    pub(crate) fn schedule(&mut self, id: WorkloadId, entry: EntryId, due: Instant) {
        self.leave_line(id, entry);
        let queue = &mut self.workloads.edit(id).queue;
        queue.shift(entry, Phase::Scheduled, &mut self.cx);
        let details = queue.details_mut(entry);
        let within = details.schedule.as_ref().map(|it| it.within);
        details.count_from(due, within.unwrap_or_default());
        self.set_alarm(id, entry, Some(due));
    }

    /// Sets or clears a task's one alarm.
    #[inline]
    pub(super) fn set_alarm(&mut self, id: WorkloadId, entry: EntryId, at: Deadline) {
        let old = self.workloads.edit(id).queue.replace_alarm(entry, at);
        if old != at {
            self.timers.reset(Alarm::Task(id, entry), old, at);
        }
    }

    /// When a task expires. A future that has been polled no longer does.
    #[inline]
    pub(super) fn start_by(&self, id: WorkloadId, entry: EntryId) -> Deadline {
        let queue = &self.workloads[id].queue;
        queue
            .details(entry)?
            .start_by
            .filter(|_| !queue[entry].is(Flag::Polled))
    }
}
