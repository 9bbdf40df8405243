//! Ending a task other than by its run, and asking a run to stop.

use crate::error::TaskError;
use crate::pool::core::queue::{Flag, Phase};
use crate::pool::core::threads::Stop;
use crate::pool::core::waiting::{Obstacle, obstacle};
use crate::pool::core::{Action, Core, Event};
use crate::task::{Cancel, EntryId, Runnable, TaskId, TenantId, WorkloadId};

impl Core {
    /// Ends a task with `error` if it is not running, and otherwise asks it to stop.
    pub(crate) fn cancel(
        &mut self,
        id: WorkloadId,
        task: &dyn Runnable,
        error: TaskError,
    ) -> Cancel {
        let entry = self.workloads[id].queue.find(task);
        entry.map_or(Cancel::Needless, |entry| {
            self.cancel_entry(id, entry, error)
        })
    }

    /// Returns how many tasks it has ended or asked to stop.
    pub(crate) fn cancel_tenant(&mut self, id: WorkloadId, tenant: TenantId) -> usize {
        let entries = self.workloads[id].queue.all_of(tenant).into_iter();
        entries
            .filter(|&it| self.cancel_entry(id, it, TaskError::Cancelled) != Cancel::Needless)
            .count()
    }

    fn cancel_entry(&mut self, id: WorkloadId, entry: EntryId, error: TaskError) -> Cancel {
        let queue = &self.workloads[id].queue;
        let has_begun = queue[entry].is(Flag::Polled);
        if matches!(queue[entry].phase(), Phase::Running | Phase::Outside) {
            return self.stop(queue.id_of(entry), Stop::Task);
        }
        self.abort(id, entry, error);
        if has_begun {
            Cancel::Interrupted
        } else {
            Cancel::Prevented
        }
    }

    /// Asks a run to stop, unless it has ended. A series goes on after it.
    pub(crate) fn stop_run(&mut self, run: TaskId) {
        self.stop(run, Stop::Run);
    }

    fn stop(&mut self, run: TaskId, what: Stop) -> Cancel {
        let Some(frame) = self.frame(run).filter(|it| it.stop < what) else {
            return Cancel::Needless;
        };
        frame.stop = what;
        let token = self.workloads[run.workload].queue.token(run.entry).cloned();
        token
            .into_iter()
            .for_each(|it| self.cx.push(Action::Cancel(it)));
        Cancel::Interrupted
    }

    /// Ends a held task, unless it has ended.
    pub(crate) fn abort_held(&mut self, task: TaskId, error: TaskError) {
        if (self.workloads.get(task.workload)).is_some_and(|it| it.queue.get(task).is_some()) {
            self.abort(task.workload, task.entry, error);
        }
    }

    /// A task has missed its time to start. A periodic one loses only this run.
    pub(super) fn expire(&mut self, id: WorkloadId, entry: EntryId) {
        let details = self.workloads[id].queue.details(entry);
        let cadence = details.and_then(|it| it.schedule.as_ref()?.cadence);
        let error = match details.is_some_and(|it| it.times_out) {
            true => TaskError::TimedOut,
            false => TaskError::Expired,
        };
        let event = Event::Expired(
            self.workloads[id].info(entry).clone(),
            self.waits_for(id, entry),
        );
        self.cx.push(Action::Log(Box::new(event)));
        let Some(cadence) = cadence else {
            return self.abort(id, entry, error);
        };
        self.workloads.edit(id).counts.expired += 1;
        if !self.lifecycle.is_open() {
            return self.abort(id, entry, TaskError::Cancelled);
        }
        self.schedule(id, entry, cadence.next_due(self.now()));
        self.note_moved(id, entry);
    }

    fn waits_for(&self, id: WorkloadId, entry: EntryId) -> &'static str {
        let queue = &self.workloads[id].queue;
        match queue[entry].phase() {
            Phase::Queued | Phase::Local => match obstacle(queue, entry, None, self.now()) {
                Some(Obstacle::Key(_)) => "its order key",
                Some(Obstacle::Tenant) => "its tenant's limit",
                Some(Obstacle::Limit) => "its workload's limit",
                Some(Obstacle::Ahead(_)) | None => "a thread",
            },
            _ => "a place",
        }
    }

    /// Frees a task's place, and has it dropped. The pool cannot terminate until `forget` follows.
    pub(in crate::pool::core) fn abort(
        &mut self,
        id: WorkloadId,
        entry: EntryId,
        error: TaskError,
    ) {
        self.leave_line(id, entry);
        self.set_alarm(id, entry, None);
        let workload = self.workloads.edit(id);
        *match error {
            TaskError::Discarded => &mut workload.counts.discarded,
            TaskError::Expired | TaskError::TimedOut => &mut workload.counts.expired,
            _ => &mut workload.counts.cancelled,
        } += 1;
        workload.queue.shift(entry, Phase::Ending, &mut self.cx);
        let task = workload
            .queue
            .take(entry)
            .expect("a permit's entry is only ever released");
        (self.cx).push(Action::Abort(
            workload.queue.id_of(entry),
            Box::new(task),
            error,
        ));
        self.lifecycle.hold();
        self.note_moved(id, entry);
    }

    /// An aborted task has been dropped, and its handle has resolved.
    pub(crate) fn forget(&mut self, task: TaskId) {
        self.remove(task.workload, task.entry);
        self.lifecycle.release();
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, id: WorkloadId, entry: EntryId) {
        if self.is_awaited(id) {
            let queue = &mut self.workloads.edit(id).queue;
            queue.retire(entry, &mut self.cx);
            self.note_moved(id, entry);
        }
        self.workloads.edit(id).queue.remove(entry, &mut self.cx);
    }
}
