//! Moving a task from one phase to another.
//!
//! Each move is one `leave` and one `enter`. They are inlined into the three moves that every task makes,
//! where the phases are constants, and that takes two thirds off their cost.

use std::time::Duration;

use super::entry::View;
use super::{Flag, Phase, Queue};
use crate::config::WorkloadConfig;
use crate::pool::core::cx::Cx;
use crate::pool::core::fair::Charge;
use crate::priority::Priority;
use crate::sync::Instant;
use crate::task::{EntryId, TaskId, ThreadId, Weight};

/// The waiting parent on whose part of its tenant's limit a task starts, if it has none of its own.
pub(crate) type Loan = Option<TaskId>;

impl Queue {
    /// Changes a task's phase.
    #[inline(never)]
    pub(crate) fn shift(&mut self, id: EntryId, to: Phase, cx: &mut Cx) {
        let it = self.leave(id, self.entries[id].phase, cx.now());
        self.enter(it, to, cx);
    }

    /// As `shift`, but compiled in place for a task that comes from its `usual` phase.
    #[inline(always)]
    pub(super) fn shift_from(&mut self, id: EntryId, usual: Phase, to: Phase, cx: &mut Cx) {
        if self.entries[id].phase != usual {
            return self.shift(id, to, cx);
        }
        let it = self.leave(id, usual, cx.now());
        self.enter(it, to, cx);
    }

    /// Queues a task, in a worker's `deque` if it may stay there, or else for all.
    #[inline(always)]
    pub(crate) fn push(&mut self, id: EntryId, deque: Option<ThreadId>, cx: &mut Cx) {
        match deque.filter(|_| self.may_stay_local(id)) {
            None => self.shift_from(id, Phase::Held, Phase::Queued, cx),
            Some(thread) => {
                self.entries[id].set_thread(thread);
                self.shift(id, Phase::Local, cx);
            }
        }
    }

    /// A deque knows nothing of priorities, tenants, keys or weights.
    fn may_stay_local(&self, id: EntryId) -> bool {
        self.level(id) == Priority::Normal
            && self.tenant(id).id().is_none()
            && self.key(id).is_none()
            && self.weight(id) == Weight::ONE
            && self.entries[id].cell().is_none_or(|it| !it.is_future())
    }

    /// Has a task run on `thread`, in one of the two phases for that.
    #[inline(always)]
    pub(crate) fn start(&mut self, id: EntryId, to: Phase, thread: ThreadId, cx: &mut Cx) {
        self.shift_from(id, Phase::Queued, to, cx);
        // Until now the entry may have named the owner of its deque.
        self.entries[id].set_thread(thread);
    }

    /// Says on whose part a task is about to start.
    #[cold]
    pub(crate) fn borrow(&mut self, id: EntryId, lender: TaskId) {
        self.entries[id].set(Flag::Borrows, true);
        self.entries[lender.entry].set(Flag::Lends, true);
        self.extra_mut(id).lender = Some(lender);
    }

    /// A poll of a running future has ended. The future is now past its start deadline and eviction.
    #[inline]
    pub(crate) fn set_polled(&mut self, id: EntryId) {
        self.entries[id].set(Flag::Polled, true);
        self.entries[id].set(Flag::Pinned, true);
    }

    /// Takes a task's price anew, before it comes to wait once more.
    pub(crate) fn requeue(&mut self, id: EntryId, to: Phase, cx: &mut Cx) {
        let it = self.leave(id, self.entries[id].phase, cx.now());
        self.entries[id].cost = self.price(Some(it.tenant), self.source(id));
        self.enter(it, to, cx);
    }

    /// Queued tasks that have no priority of their own go to the back of the workload's new one.
    pub(crate) fn configure(&mut self, config: &WorkloadConfig, cx: &mut Cx) {
        let mut moving = Vec::new();
        if config.priority != self.priority {
            moving = self.all_in(&[Phase::Queued, Phase::Granted]);
            // The tasks of a key all move, so that their ages still show their order.
            moving.retain(|&id| self.entries[id].priority().is_none() || self.key(id).is_some());
        }
        let leave = |id: EntryId| {
            let (phase, since) = (self.entries[id].phase, self.entries[id].since);
            (self.leave(id, phase, cx.now()), phase, since)
        };
        let moving = Vec::from_iter(moving.into_iter().map(leave));
        self.priority = config.priority;
        for (it, phase, since) in moving {
            let level = self.level(it.id);
            self.enter(View { level, ..it }, phase, cx);
            self.backdate(it.id, since);
        }
        self.limit.set(config.max_concurrency);
        self.overdue_after =
            u64::try_from((config.max_wait / 3 * 2).as_nanos()).unwrap_or(u64::MAX);
        let keeps_ages = config.max_wait != Duration::MAX || self.limit.is_serial();
        (self.tenants).configure(config, keeps_ages, &self.entries, cx.now());
    }

    /// Takes a task out of the lists and counts of the phase that it is in.
    #[inline(always)]
    fn leave(&mut self, id: EntryId, from: Phase, now: Instant) -> View {
        let entry = &self.entries[id];
        let extra = entry.extra().map(|it| &self.extras[it]);
        let it = View {
            id,
            tenant: entry.tenant,
            level: entry.priority().unwrap_or(self.priority),
            weight: extra.map_or(Weight::ONE, |it| it.weight),
            is_keyed: extra.is_some_and(|it| it.key.is_some()),
        };
        self.counts[from as usize] -= 1;
        match from {
            Phase::Granted => self.count_backlog(it, from, -1),
            Phase::Queued => {
                self.count_backlog(it, from, -1);
                self.tenants.pull(it, &mut self.entries);
            }
            Phase::Local => self.deques.remove(id, &mut self.entries),
            Phase::Outside => self.limit.release_caller(id),
            Phase::Running => {
                let weight = extra.map_or(1.0, |it| it.charged.max(1.0));
                let (estimate, since) = (entry.cost, entry.since);
                if entry.is(Flag::Lends) {
                    self.bequeath(id, now);
                }
                match self.entries[id].is(Flag::Borrows) {
                    true => self.repay(id),
                    false => {
                        (self.tenants).stop(it.tenant, Charge { weight, estimate }, since, now)
                    }
                }
                self.running.remove(id, &mut self.entries);
                self.limit.release(it.weight);
            }
            Phase::Suspended => {
                self.tenants.edit(it.tenant).waiting -= 1;
                if self.details(id).is_some_and(|it| it.awaits.is_some()) {
                    self.awaiting.remove(id, &mut self.entries);
                }
            }
            _ => {}
        }
        it
    }

    /// Follows `leave`.
    #[inline(always)]
    fn enter(&mut self, it: View, to: Phase, cx: &mut Cx) {
        let (entry, now) = (&mut self.entries[it.id], cx.now());
        // A submitter keeps its position in line for as long as it waits.
        if !matches!(to, Phase::InLine | Phase::Granted | Phase::Held) {
            entry.serial = cx.next_serial();
        }
        (entry.phase, entry.since) = (to, now);
        self.counts[to as usize] += 1;
        match to {
            Phase::Granted => self.count_backlog(it, to, 1),
            Phase::Queued => {
                self.count_backlog(it, to, 1);
                self.tenants.push(it, &mut self.entries);
            }
            Phase::Local => self.deques.push(it.id, &mut self.entries),
            Phase::Running => {
                let (weight, estimate) = (self.limit.charge_for(it.weight), entry.cost);
                (entry.extra()).inspect(|&it| self.extras[it].charged = weight);
                if !entry.is(Flag::Borrows) {
                    (self.tenants).start(it.tenant, Charge { weight, estimate }, now);
                }
                self.running.push_back(it.id, &mut self.entries);
                self.limit.acquire(it.weight);
            }
            Phase::Suspended => {
                self.tenants.edit(it.tenant).waiting += 1;
                if self.details(it.id).is_some_and(|it| it.awaits.is_some()) {
                    self.awaiting.push_back(it.id, &mut self.entries);
                }
            }
            _ => {}
        }
        if it.is_keyed {
            self.keep_order(it.id, now);
        }
        self.tenants.update(it.tenant, &self.entries, now);
    }

    /// Counts a queued or granted task in or out.
    #[inline(always)]
    fn count_backlog(&mut self, it: View, phase: Phase, change: i32) {
        let entry = &self.entries[it.id];
        let seconds = f64::from(change) * f64::from(entry.cost);
        let add = |count: &mut usize| *count = count.wrapping_add_signed(change as isize);
        let backlog = &mut self.backlog[it.level as usize];
        add(&mut backlog.tasks);
        backlog.seconds += seconds;
        if phase == Phase::Granted {
            add(&mut backlog.granted);
        } else if entry.is(Flag::Subtask) {
            add(&mut self.subtasks);
        }
        if phase == Phase::Queued && it.weight != Weight::ONE {
            match it.weight {
                Weight::Units(units) => backlog.weighted += seconds * units as f64,
                Weight::Exclusive => backlog.exclusive += seconds,
            }
            self.limit.set_queued(it.weight, entry.serial, change > 0);
            self.heavy[it.level as usize].take_if(|&mut heavy| heavy == it.id);
        }
        let tenant = self.tenants.edit(it.tenant);
        tenant.waiting = tenant.waiting.wrapping_add_signed(change);
        tenant.backlog += seconds;
    }

    /// A parent has stopped waiting and is ending, so its borrower gets a part of its own.
    #[cold]
    fn bequeath(&mut self, id: EntryId, now: Instant) {
        let lender = Some(self.id_of(id));
        let is_borrower = |&it: &EntryId| self.extra(it).is_some_and(|it| it.lender == lender);
        let heir = self
            .running()
            .find(is_borrower)
            .expect("a loan ends with its borrower's run");
        self.repay(heir);
        let (weight, entry) = (self.extra_mut(heir).charged.max(1.0), &self.entries[heir]);
        self.tenants.start(
            entry.tenant,
            Charge {
                weight,
                estimate: entry.cost,
            },
            now,
        );
    }

    #[cold]
    fn repay(&mut self, id: EntryId) {
        self.entries[id].set(Flag::Borrows, false);
        let extra = self.entries[id].extra();
        let lender = extra.and_then(|it| self.extras[it].lender.take());
        if let Some(lender) = lender.filter(|&it| self.get(it).is_some()) {
            self.entries[lender.entry].set(Flag::Lends, false);
        }
    }

    /// Has a task join or leave the tasks of its key, as its new phase calls for.
    #[inline(never)]
    fn keep_order(&mut self, id: EntryId, now: Instant) {
        let entry = &self.entries[id];
        let Some((index, key)) = entry
            .extra()
            .and_then(|it| Some((it, self.extras[it].key?)))
        else {
            return;
        };
        let is_chained = match entry.phase {
            Phase::Queued | Phase::Running | Phase::Suspended => true,
            // A future that has been polled keeps its turn while its destructors run.
            Phase::Ending => entry.is(Flag::Polled),
            _ => false,
        };
        let was_chained = std::mem::replace(&mut self.extras[index].is_chained, is_chained);
        let next = match (was_chained, is_chained) {
            (false, true) => (self
                .keys
                .join(key, index, entry.cost, now, &mut self.extras))
            .then_some(id),
            (true, false) => self.keys.leave(key, index, now, &mut self.extras),
            (true, true) if entry.phase == Phase::Queued => {
                self.turn_of(key).filter(|&first| first == id)
            }
            _ => None,
        };
        if let Some(next) = next.filter(|&id| self.entries[id].phase == Phase::Queued) {
            let tenant = self.entries[next].tenant;
            (self.tenants).give_turn(next, self.level(next), &self.entries);
            if tenant != entry.tenant {
                self.tenants.update(tenant, &self.entries, now);
            }
        }
    }
}
