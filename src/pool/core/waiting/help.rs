//! What the pool does for a thread that waits.

use std::mem;
use std::sync::Arc;

use super::errand::Errand;
use super::obstacle::is_doomed;
use super::wants::{ANY_RUN, Need, Outlook, Start, Want};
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
        is_in_task: bool,
    ) -> Option<Started> {
        self.count();
        let own = |ancestors: &[EntryId]| match self.need(id, awaited, ancestors, is_in_task) {
            Need::Thread(start) if start.is_own => Some(start),
            _ => None,
        };
        // Listing the ancestors takes time in a deep recursion, and most tasks can do without them.
        let Start { entry, loan, .. } = own(&[]).or_else(|| own(&self.ancestors(id, thread)))?;
        if self.has_worker_for(id, is_patient.then_some(thread)) {
            return None;
        }
        self.begin((id, entry), loan, thread, Seat::Nested(Runner::Waiter))
    }

    fn need(&self, id: WorkloadId, of: &Awaited, ancestors: &[EntryId], is_in_task: bool) -> Need {
        let outlook = Outlook {
            queue: &self.workloads[id].queue,
            ancestors,
            is_holder: !ancestors.is_empty(),
            must_stack: is_in_task && !self.has_spares(),
            now: self.now(),
        };
        outlook.need(of)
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
        let is_helped =
            |&it: &_| wait.runs != Runs::Never && self.threads[it].role() != Role::Guest;
        let want = Want {
            wait: Arc::clone(wait),
            thread: thread.filter(is_helped),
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
        let frame = self.threads[thread].frames.last_mut();
        if let Some(frame) = frame.filter(|_| was_for_sibling) {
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
        let (mut from, mut is_unserved) = (0, false);
        loop {
            let Some((key, want)) = self.workloads[id].wants.active(from).next() else {
                return is_unserved;
            };
            from = key + 1;
            let wait = &want.wait;
            let need = self.need(id, &wait.awaited, &want.ancestors, wait.is_in_task);
            let behind = match (need, want.thread) {
                (Need::Nothing, _) => EntryId::MAX,
                (Need::Limit | Need::Tenant, _) if want.ancestors.is_empty() => ANY_RUN,
                (Need::Patience(entry), _) => entry,
                (Need::Place(entry), Some(_)) => {
                    self.grant(id, entry);
                    return true;
                }
                (Need::Thread(start), Some(thread)) if !self.has_helper(thread, wait, start) => {
                    if self.find_thread(thread, &Arc::clone(wait), start) {
                        return true;
                    }
                    is_unserved = true;
                    continue;
                }
                _ => continue,
            };
            self.workloads.edit(id).wants.put_behind(key, Some(behind));
        }
    }

    /// A waiter has one spare thread at a time, for the tasks that it does not run itself.
    fn has_helper(&self, waiter: ThreadId, wait: &Wait, start: Start) -> bool {
        let id = wait.address.workload;
        self.threads[waiter].helper.is_some_and(|(awaited, run)| {
            let is_running = run.workload == id && self.workloads[id].queue.get(run).is_some();
            is_running
                && Some(awaited) == wait.awaited.id()
                && !(start.is_own && wait.runs_inline())
        })
    }

    /// Returns whether some thread is on its way. The other wants get their turn once that has come, so
    /// that many waiters do not each get a thread for the same free part of a limit.
    fn find_thread(&mut self, waiter: ThreadId, wait: &Wait, start: Start) -> bool {
        let id = wait.address.workload;
        if wait.parker.is_woken() || self.has_worker_for(id, wait.is_patient.then_some(waiter)) {
            return true;
        }
        if start.is_own && wait.runs_inline() {
            self.cx.push(Action::Wake(wait.parker.waker()));
            return true;
        }
        let errand = Errand {
            waiter: wait.awaited.id().map(|it| (waiter, it)),
            may_be_refused: start.is_own && wait.runs == Runs::OnlyAside,
            ..Errand::new(self.workloads[id].queue.id_of(start.entry), start.loan)
        };
        self.threads.has_errands() || self.dispatch(errand)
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
        for suspect in self.suspects(id, entry).into_iter().flatten() {
            self.cx.push(Action::Search(suspect));
        }
        let queue = &self.workloads[id].queue;
        let has_tasks =
            queue.count(Phase::Suspended) + queue.count(Phase::Running) + queue.queued() > 0;
        self.workloads.wants(id).is_followed &= has_tasks;
    }

    /// A move can only close a cycle through something that the task has held or now needs: its key, a
    /// limit, a place or its own result. Such a thing is suspect if it is in demand, and all who have it
    /// are waiting themselves.
    fn suspects(&self, id: WorkloadId, entry: EntryId) -> [Option<Suspect>; 6] {
        let workload = &self.workloads[id];
        let (queue, wants) = (&workload.queue, &workload.wants);
        let waits = |it: EntryId| match queue[it].phase() {
            Phase::Running | Phase::Outside => self.threads[queue[it].thread()].wait().is_some(),
            Phase::Suspended => queue.awaits(it).next().is_some(),
            _ => false,
        };
        let holders = |of| {
            let all_wait = queue.holders(of).next().is_some() && queue.holders(of).all(waits);
            all_wait.then_some(Suspect::Holders(id, of))
        };
        let tenant_of = |it: EntryId| {
            let is_limited = queue.tenant(it).room() < usize::MAX;
            (is_limited && self.threads.has_blocked()).then(|| holders(Some(queue[it].tenant())))?
        };
        let task = |it: EntryId| waits(it).then(|| Suspect::Task(queue.id_of(it)));
        // The task that has got the turn of its key has moved too.
        let turn = queue.key(entry).and_then(|it| queue.turn_of(it));
        let is_key_needed = wants.is_followed || !wants.is_empty();
        let is_limit_needed = queue.limit().applies() && queue.queued() > 0;
        let is_place_needed =
            !workload.line.is_empty() && (queue.count(Phase::Due) > 0 || !wants.is_empty());
        // Futures that await tasks hold places too, and may be the last that do.
        let are_places_stuck = || {
            queue.holders(None).chain(queue.awaiting()).next().is_some()
                && queue.holders(None).all(waits)
        };
        [
            is_limit_needed.then(|| holders(None)).flatten(),
            tenant_of(entry),
            turn.filter(|&it| it != entry).and_then(tenant_of),
            (is_place_needed && are_places_stuck()).then_some(Suspect::Places(id)),
            turn.filter(|_| is_key_needed).and_then(task),
            wants.is_followed.then(|| task(entry)).flatten(),
        ]
    }

    /// For a change of settings, which can have any effect.
    pub(in crate::pool::core) fn suspect_waiters(&mut self, id: WorkloadId) {
        self.workloads.wants(id).revive(ANY_RUN);
        for (thread, _) in self.threads.iter().filter(|it| it.1.wait().is_some()) {
            self.cx.push(Action::Search(Suspect::Thread(thread)));
        }
    }
}
