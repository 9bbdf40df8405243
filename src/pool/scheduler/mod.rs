//! Which task is next, and who sleeps. Workers and the driver both take their tasks here.

mod deque;
mod idle;
mod inbox;
mod leases;
mod ready;
mod reservations;
mod shares;
mod streak;
mod workloads;

use std::sync::Arc;
use std::task::Waker;

pub(super) use deque::Deque;
pub(super) use idle::{Idle, Status};
pub(super) use inbox::Inboxes;
pub(super) use workloads::Workloads;

use super::threads::sizing::Headroom;
use super::workload::{DEFAULT, Key, Outbox};
use crate::config::WorkloadConfig;
use crate::priority::Priority;
use crate::sync::Deadline;
use crate::task::{Runnable, Task};
use deque::Deques;
use leases::Leases;
use streak::Streak;

/// The most places that a deque's lease starts with.
const DEQUE_LEASE: usize = 256;

/// It holds the tasks that are outside their workload's queue, in an inbox, a deque or a streak.
pub(super) struct Scheduler {
    workloads: Workloads,
    leases: Leases,
    deques: Option<Deques>,
    streak: Streak,
}

/// Where a worker with a deque looks first, after work of high priority.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Turn {
    Own,
    Shared,
    Steal,
}

#[derive(Clone, Copy)]
enum Source {
    /// The workloads' queues, from this priority up.
    Shared(Priority),
    Own,
    Stolen,
}

impl Scheduler {
    pub(super) fn new(inboxes: Arc<Inboxes>, work_stealing: bool) -> Self {
        Self {
            workloads: Workloads::default(),
            leases: Leases::new(inboxes),
            deques: work_stealing.then(Deques::default),
            streak: Streak::default(),
        }
    }

    #[inline]
    pub(super) fn workloads(&self) -> &Workloads {
        &self.workloads
    }

    #[inline]
    pub(super) fn workloads_mut(&mut self) -> &mut Workloads {
        &mut self.workloads
    }

    /// Gives a workload new settings. Returns the old ones, to drop with no lock held.
    #[must_use]
    pub(super) fn configure(
        &mut self,
        key: Key,
        config: WorkloadConfig,
        max_threads: usize,
    ) -> WorkloadConfig {
        self.recall_all();
        self.workloads.admit_held_back();
        let old = self.workloads.configure(key, config, max_threads);
        if self.workloads.is_divided() {
            // A task in a deque would start without asking shares and reservations.
            self.empty_deques(None);
        }
        old
    }

    /// Queues a task that has been marked as queued, in a place that was free or that of a `permit`.
    pub(super) fn push(&mut self, key: Key, task: Task, permit: bool, deque: Option<&Arc<Deque>>) {
        self.workloads.update(key, |workload, outbox| {
            workload.add_permits(-i64::from(permit));
            let Some((deques, deque)) = self.deques.as_mut().zip(deque) else {
                return workload.push(task, outbox);
            };
            deques.push(deque, task, outbox);
            workload.add_local(1);
        });
    }

    /// Claims and starts the next task, for a thread that has no deque, and puts it `into` a slot.
    #[inline(always)]
    pub(super) fn start_next(&mut self, into: &mut Option<Task>) -> Option<Key> {
        self.leases.collect_needed(&mut self.workloads);
        self.workloads.start_next(Priority::Low, into)
    }

    /// The same for a worker that has one.
    pub(super) fn start_next_with(
        &mut self,
        own: &Arc<Deque>,
        turn: Turn,
        into: &mut Option<Task>,
    ) -> Option<Key> {
        use Source::{Own, Shared, Stolen};
        self.leases.collect_needed(&mut self.workloads);
        let (high, normal, low) = (
            Shared(Priority::High),
            Shared(Priority::Normal),
            Shared(Priority::Low),
        );
        let order = match turn {
            Turn::Own => [high, Own, normal, Stolen, low],
            Turn::Shared => [high, normal, Own, Stolen, low],
            Turn::Steal => [high, Stolen, normal, Own, low],
        };
        order.into_iter().find_map(|source| {
            *into = match source {
                Shared(floor) => return self.workloads.start_next(floor, into),
                Own => self.with_deques(|deques, outbox| deques.pop(own, outbox))?,
                Stolen => self.with_deques(|deques, outbox| deques.steal(own, outbox))?,
            };
            let footprint = into.as_ref()?.options().footprint();
            self.workloads.update(DEFAULT, |workload, _| {
                workload.add_local(-1);
                workload.start(footprint, false);
            });
            Some(DEFAULT)
        })
    }

    /// Calls `f` if some deque is listed, and posts the ledgers of the leases that it ends.
    #[inline]
    fn with_deques<R>(&mut self, f: impl FnOnce(&mut Deques, &mut Outbox<'_>) -> R) -> Option<R> {
        let deques = self.deques.as_mut().filter(|deques| !deques.is_empty())?;
        Some(self.workloads.update(DEFAULT, |workload, outbox| {
            let result = f(deques, outbox);
            deques.take_ended().for_each(|ledger| workload.post(ledger));
            result
        }))
    }

    /// Whether a thread should look for a task, leaving the inboxes aside.
    #[inline]
    pub(super) fn has_work(&mut self) -> bool {
        self.with_deques(|deques, _| deques.has_entries()) == Some(true)
            || self.workloads.first_ready(Priority::Low).is_some()
    }

    /// Whether there is a task besides suspended futures. Those that leases hide are left out.
    pub(super) fn is_active(&self) -> bool {
        let total = self.workloads.total();
        total.tasks > total.suspended
    }

    /// Whether there is no task, queued, running or suspended.
    pub(super) fn is_idle(&self) -> bool {
        let leased = self.deques.as_ref().is_some_and(Deques::has_leases);
        self.workloads.total().tasks == 0 && !leased && !self.leases.has_pending()
    }

    /// Makes sure that some thread will find whatever could start. Returns a sleeper to wake.
    #[inline(always)]
    #[must_use]
    pub(super) fn alert(&mut self, idle: &mut Idle) -> Option<Waker> {
        // An owner with a lease takes no look at the shared queues.
        let leased = self.deques.as_ref().is_some_and(Deques::has_leases);
        if leased && self.workloads.first_ready(Priority::High).is_some() {
            self.recall_deques();
        }
        if idle.needs_waking() {
            return self.wake_or_arm(idle);
        }
        if idle.has_spinner() && self.has_work() {
            self.leases.ring();
        } else {
            self.leases.reset();
        }
        None
    }

    fn wake_or_arm(&mut self, idle: &mut Idle) -> Option<Waker> {
        while !self.has_work() {
            if !self.leases.arm() {
                return None;
            }
            self.leases.collect_all(&mut self.workloads);
        }
        self.leases.reset();
        idle.wake_one()
    }

    // Streaks.

    /// It must be the last thing that is done under the lock.
    #[inline]
    pub(super) fn begin_streak(&mut self) {
        if self.deques.as_ref().is_none_or(Deques::is_empty) {
            self.streak.begin(&mut self.workloads);
        }
    }

    /// As [`Streak::advance`], unless another workload's inbox may have a task that is to go first.
    #[inline(always)]
    pub(super) fn advance_streak(&mut self, key: Key, into: &mut Option<Task>) -> bool {
        !self.leases.has_pending_besides(key) && self.streak.advance(key, into)
    }

    /// For a worker whose plain future has been marked as queued again. Puts the next task `into` an
    /// empty slot and queues the future, if that changes no count. Otherwise it gives the future back.
    pub(super) fn take_turns(
        &mut self,
        key: Key,
        future: Arc<dyn Runnable>,
        into: &mut Option<Task>,
    ) -> Option<Arc<dyn Runnable>> {
        if self.leases.has_pending() {
            return Some(future);
        }
        // A streak begins with tasks to start, and these figures stand still while it lasts.
        let is_alone =
            self.workloads.is_uncontested(key) && self.deques.as_ref().is_none_or(Deques::is_empty);
        if is_alone && future.state().claim_queued() {
            *into = Some(Task::requeued(future));
            return None;
        }
        self.streak.rotate(key, future, into)
    }

    /// It must be the first thing that is done under the lock.
    #[inline(always)]
    pub(super) fn end_streak(&mut self) {
        self.streak.end(&mut self.workloads);
    }

    // Leases.

    /// Lets a workload, which has no lease, accept as many tasks as need no decision.
    pub(super) fn lease(&mut self, key: Key, headroom: Headroom, threads: usize, review: Deadline) {
        if headroom == Headroom::Threads {
            self.leases.check_threads(&mut self.workloads, 0);
        }
        let (free, slots) = self.workloads.get(key).leasable();
        // Deques need places to lease too.
        let free = if self.deques.is_some() {
            free / 2
        } else {
            free
        };
        let places = match headroom {
            Headroom::Unlimited => free,
            Headroom::Queue => free.min(slots),
            Headroom::Threads => free.min(self.unclaimed_threads(threads)),
            Headroom::None => 0,
        };
        let is_urgent = self.workloads.get(key).config().priority == Priority::High;
        let reserves = self.workloads.get(key).config().reserved_threads > 0;
        let must_be_seen = reserves || is_urgent && self.deques.is_some();
        if places > 0 && !self.workloads.holds_back() && !must_be_seen {
            self.leases.grant(&mut self.workloads, key, places, review);
            if headroom == Headroom::Threads {
                self.leases.count_on_threads(key, places);
            }
        }
    }

    /// Lets one of `threads` workers, which has no lease, use its deque without the pool's lock.
    pub(super) fn lease_deque(&mut self, deque: &Arc<Deque>, threads: usize) {
        let workload = self.workloads.get(DEFAULT);
        let (free, _) = workload.leasable();
        let allowed = free > 0
            && workload.config().priority == Priority::Normal
            && !self.workloads.is_divided();
        if let Some(deques) = self.deques.as_mut().filter(|_| allowed) {
            let places = DEQUE_LEASE.min(free / (2 * threads));
            deques.lease(deque, places);
            (self.workloads).update(DEFAULT, |workload, _| workload.lease(places));
        }
    }

    /// Must follow each change to a pool that is below its maximum.
    #[inline]
    pub(super) fn check_leases(&mut self, threads: usize) {
        let unclaimed = self.unclaimed_threads(threads);
        self.leases.check_threads(&mut self.workloads, unclaimed);
    }

    fn unclaimed_threads(&self, threads: usize) -> usize {
        let total = self.workloads.total();
        total.free_of(threads).saturating_sub(total.runnable)
    }

    #[inline]
    pub(super) fn recall(&mut self, key: Key) {
        self.leases.recall(&mut self.workloads, key);
    }

    /// Must precede the queuing of a task that does not come through the inbox. Such tasks could
    /// otherwise keep up a backlog for ever, and the inbox would never be collected.
    #[inline]
    pub(super) fn collect_from(&mut self, key: Key) {
        self.leases.collect(&mut self.workloads, key);
    }

    pub(super) fn recall_deque(&mut self, deque: &Deque) {
        self.with_deques(|deques, _| deques.recall(deque));
    }

    pub(super) fn recall_deques(&mut self) {
        self.with_deques(|deques, _| deques.recall_all());
    }

    /// Afterwards every count is exact, and stays so while the lock is held.
    pub(super) fn recall_all(&mut self) {
        self.leases.recall_all(&mut self.workloads);
        self.recall_deques();
    }

    /// Counts every task that has been accepted, but leaves the inboxes their leases.
    pub(super) fn collect(&mut self) {
        self.leases.collect_all(&mut self.workloads);
        self.recall_deques();
    }

    /// Moves the tasks of `only` that deque, or else of all, to the default workload's queue.
    pub(super) fn empty_deques(&mut self, only: Option<&Arc<Deque>>) {
        let tasks = self.drain_deques(only);
        self.workloads.update(DEFAULT, |workload, outbox| {
            (tasks.into_iter()).for_each(|task| workload.adopt(task, outbox));
        });
    }

    /// Removes the tasks of `only` that deque or else of all. They still count as queued.
    pub(super) fn drain_deques(&mut self, only: Option<&Arc<Deque>>) -> Vec<Task> {
        let tasks = self.with_deques(|deques, outbox| deques.drain(only, outbox));
        tasks.unwrap_or_default()
    }
}
