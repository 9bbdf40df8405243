//! What the pool does for a thread that waits.

use std::mem;
use std::sync::Arc;

use super::errand::{Errand, Force};
use super::obstacle::{Obstacle, is_doomed, obstacle};
use super::wants::{ANY_RUN, Need, Want, need};
use super::{CHECK_IN, Wait};
use crate::error::TaskError;
use crate::pool::core::ops::Seat;
use crate::pool::core::queue::{Flag, Phase};
use crate::pool::core::workload::Workload;
use crate::pool::core::{Action, Core, Started, Suspect};
use crate::task::context::Role;
use crate::task::{Awaited, EntryId, Runner, Runs, ThreadId, WorkloadId};

impl Core {
    /// Begins a task that `thread` waits for on that thread, if no worker is free for it.
    pub(crate) fn help(
        &mut self,
        id: WorkloadId,
        thread: ThreadId,
        awaited: &Awaited,
        is_patient: bool,
    ) -> Option<Started> {
        self.count();
        let (queue, now) = (&self.workloads[id].queue, self.now());
        // Listing the ancestors takes time in a deep recursion, and most tasks can do without them.
        let found = match need(queue, awaited, &[], now) {
            found @ Need::Thread { is_own: true, .. } => found,
            _ => need(queue, awaited, &self.ancestors(id, thread), now),
        };
        match found {
            Need::Thread {
                entry,
                loan,
                is_own: true,
            } if !self.has_worker_for(id, is_patient.then_some(thread)) => {
                self.begin((id, entry), loan, thread, Seat::Nested(Runner::Waiter))
            }
            _ => None,
        }
    }

    /// The runs in a workload that cannot go on until a thread's wait ends, the innermost first. They
    /// matter only where something is limited.
    pub(super) fn ancestors(&self, id: WorkloadId, thread: ThreadId) -> Vec<EntryId> {
        let queue = &self.workloads[id].queue;
        if !queue.limit().applies() && !queue.tenants().has_limits() && !queue.has_keys() {
            return Vec::new();
        }
        let runs = self.threads[thread].chain().iter().rev().map(|it| it.run);
        let holds = |&entry: &EntryId| queue[entry].phase() == Phase::Running;
        runs.filter(|it| it.workload == id)
            .map(|it| it.entry)
            .filter(holds)
            .collect()
    }

    /// Whether a worker is free, and may take a task of this workload. For a `patient` waiter, one
    /// whose run has just ended counts as free.
    pub(super) fn has_worker_for(&self, id: WorkloadId, patient: Option<ThreadId>) -> bool {
        // A waiter with no run may be the very worker that is expected back.
        let expects_one = patient.is_some_and(|it| !self.threads[it].frames.is_empty())
            && self.now() - self.last_end < CHECK_IN;
        let taken = if expects_one {
            self.workloads.total().busy
        } else {
            self.workloads.engaged()
        };
        !self.rules.is_driven
            && self.threads.workers() > taken
            && self.workloads.may_start(id, &self.sizes)
    }

    /// Notes a wait for something in this pool, by a `thread` of it or of another. Returns its key.
    pub(crate) fn want(&mut self, wait: &Arc<Wait>, thread: Option<ThreadId>) -> u64 {
        let id = wait.address.workload;
        let ancestors = thread.map_or_else(Vec::new, |it| self.ancestors(id, it));
        let (key, queue) = (self.cx.next_serial(), &self.workloads[id].queue);
        if let (Awaited::Task(task), None) = (&wait.awaited, wait.limit) {
            let queued = queue
                .find(&**task)
                .filter(|&it| queue[it].phase() == Phase::Queued);
            if let Some(entry) = queued.filter(|&it| is_doomed(queue, it, &ancestors)) {
                self.abort(id, entry, TaskError::Deadlocked);
            }
        }
        let want = Want {
            wait: Arc::clone(wait),
            thread: thread.filter(|&it| self.threads[it].role() != Role::Guest),
            ancestors,
            behind: None,
        };
        self.workloads.edit(id).wants.insert(key, want);
        key
    }

    /// The waiter has a reference of its own to the wait, so this drops nothing of a user's.
    pub(crate) fn unwant(&mut self, id: WorkloadId, key: u64) {
        self.workloads.edit(id).wants.remove(key);
    }

    /// One of this pool's threads is about to park, for something in any pool.
    pub(crate) fn block(&mut self, thread: ThreadId, wait: &Arc<Wait>) {
        self.threads.interrupt(thread, &mut self.cx);
        self.threads
            .set_wait(thread, Some(Arc::clone(wait)), self.cx.now());
        self.has_changed = true;
    }

    /// It has woken. Time spent on a `sibling`, which is a task of the same pool, is not its run's cost.
    pub(crate) fn unblock(&mut self, thread: ThreadId, was_for_sibling: bool) -> Option<Started> {
        let (_, seconds) = self.threads.set_wait(thread, None, self.cx.now())?;
        if let Some(frame) = self.threads[thread]
            .frames
            .last_mut()
            .filter(|_| was_for_sibling)
        {
            frame.excluded += seconds;
        }
        self.run_errand(thread)
    }

    /// Finds threads for the wanted tasks that lack nothing else.
    pub(in crate::pool::core) fn serve_wants(&mut self) {
        let mut wanting = mem::take(&mut self.wanting);
        wanting.retain(|&id| self.serve_wants_of(id));
        self.wanting = wanting;
    }

    /// Returns whether to look again even if the workload does not change.
    fn serve_wants_of(&mut self, id: WorkloadId) -> bool {
        let (workload, now) = (&self.workloads[id], self.now());
        let (mut dormant, mut found) = (Vec::new(), None);
        for (key, want) in workload.wants.behind(None) {
            let helped = want.thread.filter(|_| want.wait.runs != Runs::Never);
            // A waiter has one spare thread at a time.
            let helper = helped
                .and_then(|it| self.threads[it].helper)
                .filter(|it| Some(it.0) == want.wait.awaited.id());
            let helper =
                helper.filter(|it| it.1.workload == id && workload.queue.get(it.1).is_some());
            match (
                need(&workload.queue, &want.wait.awaited, &want.ancestors, now),
                helper,
            ) {
                (Need::Nothing, _) => dormant.push((key, EntryId::MAX)),
                (Need::Limit | Need::Tenant, _) if want.ancestors.is_empty() => {
                    dormant.push((key, ANY_RUN))
                }
                (Need::Patience(entry), _) => dormant.push((key, entry)),
                (Need::Thread { is_own, .. }, Some(_)) if !want.wait.runs_inline(is_own) => {}
                (need @ (Need::Thread { .. } | Need::Place(_)), _) if helped.is_some() => {
                    found = helped.map(|thread| (need, thread, Arc::clone(&want.wait)));
                    break;
                }
                _ => {}
            }
        }
        for (key, entry) in dormant {
            self.workloads.edit(id).wants.put_behind(key, Some(entry));
        }
        match found {
            Some((Need::Place(entry), ..)) => self.grant(id, entry),
            // The waiter that has been woken comes back, and the others get their turn then.
            Some((_, _, wait)) if wait.parker.is_woken() => {}
            Some((_, thread, wait))
                if self.has_worker_for(id, wait.is_patient.then_some(thread)) => {}
            Some((
                Need::Thread {
                    entry,
                    loan,
                    is_own,
                },
                thread,
                wait,
            )) => {
                if wait.runs_inline(is_own) {
                    self.cx.push(Action::Wake(wait.parker.waker()));
                    return false;
                }
                // One at a time, so that many waiters do not each get a spare for the same free part.
                if self.threads.has_errands() {
                    return true;
                }
                self.dispatch(Errand {
                    task: self.workloads[id].queue.id_of(entry),
                    loan,
                    force: Force::Order,
                    host: None,
                    waiter: wait.awaited.id().map(|it| (thread, it)),
                    may_be_refused: is_own && wait.runs == Runs::OnlyAside,
                });
            }
            _ => return false,
        }
        true
    }

    /// Whether a change in this workload may matter to a thread that waits.
    #[inline]
    pub(in crate::pool::core) fn is_awaited(&self, id: WorkloadId) -> bool {
        let Workload { wants, line, .. } = &self.workloads[id];
        self.threads.has_blocked() || !wants.is_empty() || wants.is_followed || !line.is_empty()
    }

    /// Follows each move of a task, other than its start. Whatever waits behind the task may now be able
    /// to go on, or may have lost its last way to.
    #[inline]
    pub(in crate::pool::core) fn note_moved(&mut self, id: WorkloadId, entry: EntryId) {
        if self.is_awaited(id) {
            self.suspect_after_move(id, entry);
        }
    }

    #[inline(never)]
    fn suspect_after_move(&mut self, id: WorkloadId, entry: EntryId) {
        self.workloads.wants(id).revive(entry);
        // A task that has only just been queued frees nothing.
        let it = &self.workloads[id].queue[entry];
        if it.phase() != Phase::Queued || it.is(Flag::Polled) {
            self.workloads.wants(id).revive(ANY_RUN);
        }
        let (workload, now) = (&self.workloads[id], self.now());
        let queue = &workload.queue;
        // The task that has got the turn of its key has moved too.
        let next = queue
            .key(entry)
            .and_then(|it| queue.turn_of(it))
            .unwrap_or(entry);
        let is_blocked = |it: EntryId| self.threads[queue[it].thread()].wait().is_some();
        let are_blocked = |tenant: Option<u32>| {
            queue.holders(tenant).next().is_some() && queue.holders(tenant).all(is_blocked)
        };
        let mut suspects = Vec::new();
        if self.threads.has_blocked() {
            if queue.limit().applies() && queue.queued() > 0 && are_blocked(None) {
                suspects.push(Suspect::Holders(id, None));
            }

            for it in [entry, next]
                .into_iter()
                .take(1 + usize::from(entry != next))
            {
                let tenant = queue[it].tenant();
                if queue.tenants().room_of(queue.tenant(it)) < usize::MAX
                    && are_blocked(Some(tenant))
                {
                    suspects.push(Suspect::Holders(id, Some(tenant)));
                }
            }
        }
        // Futures that await tasks hold places too, and may be the last that do.
        let is_line_needed = queue.count(Phase::Due) > 0 || !workload.wants.is_empty();
        let has_holders = queue.running().chain(queue.awaiting()).next().is_some();
        if is_line_needed
            && !workload.line.is_empty()
            && has_holders
            && queue.running().all(is_blocked)
        {
            suspects.push(Suspect::Places(id));
        }
        let awaits = |it| queue.awaits(it).next().is_some();
        let is_suspect = match queue[entry].phase() {
            Phase::Suspended => {
                let is_needed = workload.wants.is_followed || queue.count(Phase::Due) > 0;
                awaits(entry)
                    && (is_needed || !workload.wants.is_empty() && queue.key(entry).is_some())
            }
            Phase::Due => self.threads.has_blocked() || queue.awaiting().next().is_some(),
            Phase::Queued => matches!(obstacle(queue, entry, None, now),
                Some(Obstacle::Key(turn)) if awaits(turn) || queue[turn].phase() == Phase::Running && is_blocked(turn)),
            _ => false,
        };
        suspects.extend(is_suspect.then(|| Suspect::Task(queue.id_of(entry))));
        let has_tasks =
            queue.count(Phase::Suspended) + queue.count(Phase::Running) + queue.queued() > 0;
        self.workloads.wants(id).is_followed &= has_tasks;
        suspects
            .into_iter()
            .for_each(|it| self.cx.push(Action::Search(it)));
    }

    /// For a change of settings, which can have any effect.
    pub(in crate::pool::core) fn suspect_waiters(&mut self, id: WorkloadId) {
        self.workloads.wants(id).revive(ANY_RUN);
        for (thread, _) in self.threads.iter().filter(|it| it.1.wait().is_some()) {
            self.cx.push(Action::Search(Suspect::Thread(thread)));
        }
    }
}
