//! What a thread is to do next, from its beginning to its retirement.

use std::cmp::Reverse;
use std::time::Duration;

use super::run::Seat;
use crate::pool::core::queue::{Loan, Phase};
use crate::pool::core::threads::Status;
use crate::pool::core::waiting::{Obstacle, obstacle};
use crate::pool::core::{Core, DEFAULT, Identity, Started, Ticket};
use crate::priority::Priority;
use crate::sync::Deadline;
use crate::task::context::Role;
use crate::task::{EntryId, OrderKey, TaskId, ThreadId, WorkloadId};

/// A worker with tasks of its own still takes every so many from the shared queues.
const SHARED_TURN: u64 = 32;
/// And it steals this often, since a deque's owner may be busy for long. Doing so more often would
/// open many branches of a recursive job at once.
const STEAL_INTERVAL: Duration = Duration::from_millis(10);
/// How long a spare thread waits for another errand.
const SPARE_KEEP_ALIVE: Duration = Duration::from_millis(20);

/// How long a worker leaves brief tasks to another.
const NAP: Duration = Duration::from_micros(200);

pub(crate) enum Step {
    Run(Started),
    /// Watch the intake and the waker for a moment, and ask again.
    Spin,
    Park(Deadline),
    /// Carry out the actions, and ask again.
    Look,
    /// The pool has forgotten the thread, which is still to release its hold.
    Retire,
}

/// The tasks that were queued as a driver began to run them.
pub(crate) struct Round {
    /// Later tasks have higher serial numbers.
    horizon: u64,
    /// At most so many of them are left.
    left: usize,
    /// Those that were left when a later one first came ahead of them, the next one last.
    rest: Option<Vec<TaskId>>,
    /// The order key of the last of those to start. Its next task may have a higher priority.
    last_key: Option<(WorkloadId, OrderKey)>,
}

type Choice = ((WorkloadId, EntryId), Loan);

impl Core {
    // Coming and going.

    /// A thread that was counted has begun.
    pub(crate) fn identify(&mut self, ticket: Ticket, identity: Identity) {
        self.threads.identify(ticket, identity);
    }

    /// The spawner has returned.
    pub(crate) fn spawned(&mut self, ticket: Ticket, has_succeeded: bool) {
        if has_succeeded {
            self.threads.confirm(ticket);
        }
        self.lifecycle.release();
    }

    /// A thread that was counted will never begin.
    pub(crate) fn abandon(&mut self, ticket: Ticket) {
        let errand = self.threads.take_errand(ticket.thread);
        self.threads.abandon(ticket, self.cx.now());
        errand.into_iter().for_each(|it| self.reassign(it));
        self.lifecycle.release();
        self.workloads.edit(DEFAULT);
    }

    /// Records the calling thread, which is about to run a task outside the pool, as a hold.
    pub(crate) fn add_guest(&mut self) -> ThreadId {
        self.lifecycle.hold();
        self.threads.add(Role::Guest, &mut self.cx).thread
    }

    pub(crate) fn remove_thread(&mut self, thread: ThreadId) {
        let removed = self.threads.remove(thread);
        if removed.role() != Role::Guest {
            self.workloads.edit(DEFAULT);
            self.cx.discard(Some(removed));
        }
    }

    // A worker.

    #[inline(always)]
    pub(crate) fn next(&mut self, thread: ThreadId) -> Step {
        // Actions may block, so a thread takes no task while it has some to carry out.
        self.count();
        if self.cx.has_actions() {
            return Step::Look;
        }
        self.disengage(thread);
        let (now, is_surplus) = (self.now(), self.threads.workers() > self.target);
        let is_asleep = self.threads[thread].status() == Status::Sleeping;
        if is_asleep && !is_surplus && !self.workloads.has_work(&self.sizes) {
            return self.sleep_on(thread);
        }
        let may_spin = self.threads.check_in(thread, now);
        if is_surplus {
            self.remove_thread(thread);
            return Step::Retire;
        }
        let total = self.workloads.total();
        if self.threads[thread].is_crowding() && total.busy > 0 && total.runnable > 0 {
            return self.stand_back(thread);
        }
        let choice = match self.rules.steals_work {
            false => self.choose(Priority::Low),
            true => self.choose_with_deques(thread),
        };
        // A worker that finds nothing may have been the last thread that was not blocked.
        self.has_changed |= choice.is_none();
        match choice {
            Some(choice) => self.take(choice, thread),
            None if may_spin && self.threads.spin(thread) => Step::Spin,
            None => {
                self.threads.sleep(thread, now);
                self.sleep_on(thread)
            }
        }
    }

    #[inline(always)]
    fn disengage(&mut self, thread: ThreadId) {
        if let Some(engagement) = self.threads[thread].engagement.take() {
            self.workloads.disengage(engagement, self.cx.now());
            self.count();
        }
    }

    #[inline(always)]
    fn take(&mut self, ((id, entry), loan): Choice, thread: ThreadId) -> Step {
        let estimate = self.workloads[id].queue[entry].cost();
        let engagement = self.workloads.engage(id, estimate, self.cx.now());
        self.threads[thread].engagement = Some(engagement);
        match self.begin((id, entry), loan, thread, Seat::Worker) {
            Some(started) => Step::Run(started),
            None => Step::Look,
        }
    }

    /// The next task of the shared queues, of those with at least the `lowest` priority.
    #[inline(always)]
    fn choose(&mut self, lowest: Priority) -> Option<Choice> {
        let now = self.now();
        let id = self.workloads.take_turn(lowest, &self.sizes, now)?;
        let (entry, loan) = self.workloads.edit(id).choose(now)?;
        Some(((id, entry), loan))
    }

    #[inline(never)]
    fn choose_with_deques(&mut self, thread: ThreadId) -> Option<Choice> {
        let has_local = self.workloads[DEFAULT].queue.count(Phase::Local) > 0;
        if !has_local || !self.workloads.may_start(DEFAULT, &self.sizes) {
            return self.choose(Priority::Low);
        }
        let (now, record) = (self.cx.now(), &mut self.threads[thread]);
        record.taken += 1;
        let is_shared_turn = record.taken % SHARED_TURN == 0;
        let steals =
            is_shared_turn && now - *record.last_steal.get_or_insert(now) >= STEAL_INTERVAL;
        if steals {
            record.last_steal = Some(now);
        }
        let local = |core: &Self, is_own| {
            let deques = core.workloads[DEFAULT].queue.deques();
            let entry = match is_own {
                true => deques.newest_of(thread),
                false => deques.loot_for(thread),
            };
            Some(((DEFAULT, entry?), None))
        };
        let (own, loot) = (local(self, true), |core: &Self| local(core, false));
        (self.choose(Priority::High))
            .or_else(|| steals.then(|| loot(self))?)
            .or(own.filter(|_| !is_shared_turn))
            .or_else(|| self.choose(Priority::Normal))
            .or(own)
            .or_else(|| loot(self))
    }

    /// Lets the other workers have a backlog of brief tasks. One worker naps as the searcher, so that
    /// nobody wakes the rest, and then sees whether the tasks are still that brief.
    #[cold]
    fn stand_back(&mut self, thread: ThreadId) -> Step {
        if self.threads.nap(thread) {
            return Step::Park(Some(self.now() + NAP));
        }
        // It has not run out of work, so it is not to retire yet, however short its keep-alive.
        self.threads.sleep(thread, self.cx.now());
        Step::Park(Some(self.now() + 50 * NAP))
    }

    /// Decides for a sleeper that has nothing to do.
    fn sleep_on(&mut self, thread: ThreadId) -> Step {
        let (record, is_open) = (&self.threads[thread], self.lifecycle.is_open());
        let limit = match record.role() {
            Role::Spare if is_open || !self.is_idle() => SPARE_KEEP_ALIVE,
            Role::Spare => Duration::ZERO,
            _ => (self.sizes).idle_limit(self.threads.workers(), is_open, !self.is_idle()),
        };
        let until = record.idle_since().and_then(|it| it.checked_add(limit));
        if until.is_none_or(|until| until > self.now()) {
            return Step::Park(until);
        }
        let is_worker = record.role() == Role::Worker;
        self.remove_thread(thread);
        if is_open && is_worker {
            let target = self.sizes.first_target(self.threads.workers());
            self.set_target(target, "threads are idle");
        }
        Step::Retire
    }

    // A spare.

    pub(crate) fn next_errand(&mut self, thread: ThreadId) -> Step {
        self.count();
        if self.cx.has_actions() {
            return Step::Look;
        }
        if self.threads[thread].has_errand() {
            return self.run_errand(thread).map_or(Step::Look, Step::Run);
        }
        if self.threads[thread].status() != Status::Sleeping {
            self.threads.sleep(thread, self.cx.now());
            // It may have been the last thread that was not blocked.
            self.has_changed = true;
        }
        self.sleep_on(thread)
    }

    // A driver. Between rounds it is a sleeper, so submitters need not know the difference.

    pub(crate) fn begin_round(&mut self, thread: ThreadId) -> Round {
        self.count();
        self.threads.activate(thread);
        Round {
            horizon: self.cx.next_serial(),
            left: self.workloads.queued(),
            rest: None,
            last_key: None,
        }
    }

    /// It is `Park` at the end of the round.
    pub(crate) fn next_in_round(&mut self, thread: ThreadId, round: &mut Round) -> Step {
        self.count();
        if self.cx.has_actions() {
            return Step::Look;
        }
        self.disengage(thread);
        let Some(left) = round.left.checked_sub(1) else {
            return Step::Park(None);
        };
        round.left = left;
        let is_early = |core: &Self, ((id, entry), _): Choice| {
            core.workloads[id].queue[entry].serial() < round.horizon
        };
        let choice = match round.rest.is_none().then(|| self.choose(Priority::Low)) {
            Some(None) => None,
            Some(Some(choice)) if is_early(self, choice) => Some(choice),
            _ => self.next_of_rest(round),
        };
        let Some(choice) = choice else {
            return Step::Park(None);
        };
        self.take(choice, thread)
    }

    fn next_of_rest(&mut self, round: &mut Round) -> Option<Choice> {
        let rest = round.rest.get_or_insert_with(|| {
            let early = self
                .queued()
                .into_iter()
                .filter(|it| it.serial < round.horizon);
            early.rev().collect()
        });
        let level_if_ready = |task: TaskId| {
            let queue = &self.workloads.get(task.workload)?.queue;
            queue.get(task).filter(|_| task.serial < round.horizon)?;
            let obstacle = obstacle(queue, task.entry, None, self.now());
            matches!(obstacle, None | Some(Obstacle::Ahead(_))).then(|| queue.level(task.entry))
        };
        while rest.pop_if(|it| level_if_ready(*it).is_none()).is_some() {}
        let heir = round.last_key.and_then(|(id, key)| {
            let queue = &self.workloads.get(id)?.queue;
            let entry = queue.turn_of(key)?;
            (queue[entry].phase() == Phase::Queued).then(|| queue.id_of(entry))
        });
        let level = rest.last().and_then(|&it| level_if_ready(it));
        let task = (heir.filter(|&it| level_if_ready(it) > level)).or_else(|| rest.pop())?;
        let key = self.workloads[task.workload].queue.key(task.entry);
        round.last_key = key.map(|key| (task.workload, key));
        Some(((task.workload, task.entry), None))
    }

    /// The queued tasks of all workloads, highest priority first.
    pub(super) fn queued(&self) -> Vec<TaskId> {
        let mut tasks = Vec::new();
        for id in self.workloads.ids() {
            let queue = &self.workloads[id].queue;
            tasks.extend(
                queue
                    .in_order()
                    .into_iter()
                    .map(|(level, it)| (level, queue.id_of(it))),
            );
        }
        tasks.sort_by_key(|&(level, _)| Reverse(level));
        tasks.into_iter().map(|(_, task)| task).collect()
    }

    pub(crate) fn end_round(&mut self, thread: ThreadId) {
        self.threads.sleep(thread, self.cx.now());
    }

    pub(crate) fn is_asleep(&self, thread: ThreadId) -> bool {
        self.threads[thread].status() == Status::Sleeping
    }

    /// Whether no task can come to the driver any more. Until `shutdown_now`, whoever else has a hold
    /// may be running a task that starts a batch.
    pub(crate) fn is_finished(&mut self) -> bool {
        self.count();
        let is_last = self.lifecycle.is_stopped() || self.lifecycle.holds() == 1;
        !self.lifecycle.is_open() && is_last && self.is_idle()
    }
}
