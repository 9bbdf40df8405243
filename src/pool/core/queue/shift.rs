//! Moving a task from one phase to another.

use std::time::Duration;

use super::{Flag, Phase, Queue};
use crate::config::WorkloadConfig;
use crate::pool::core::cx::Cx;
use crate::pool::core::fair::Charge;
use crate::priority::Priority;
use crate::sync::Instant;
use crate::task::{EntryId, TaskId, ThreadId, Weight};

/// The waiting parent on whose part of its tenant's limit a task starts, if it has none of its own.
pub(crate) type Loan = Option<TaskId>;

/// What the lists and counts need to know of one entry.
#[derive(Clone, Copy)]
struct View {
    id: EntryId,
    tenant: u32,
    level: Priority,
    weight: Weight,
    is_keyed: bool,
}

impl Queue {
    /// The one way to change a task's phase.
    #[inline(never)]
    pub(crate) fn shift(&mut self, id: EntryId, to: Phase, cx: &mut Cx) {
        let (view, now) = (self.view(id), cx.now());
        self.leave(view, now);
        let entry = &mut self.entries[id];
        // A submitter keeps its position in line for as long as it waits.
        if !matches!(to, Phase::InLine | Phase::Granted | Phase::Held) {
            entry.serial = cx.next_serial();
        }
        (entry.phase, entry.since) = (to, now);
        self.enter(view, now);
        if view.is_keyed {
            self.keep_order(view, now);
        }
        self.tenants.update(view.tenant, &self.entries, now);
    }

    /// Moves a task onto a thread, or into that thread's deque.
    #[inline]
    pub(crate) fn assign(&mut self, id: EntryId, to: Phase, thread: ThreadId, cx: &mut Cx) {
        if self.entries[id].phase == Phase::Local {
            // The entry names its deque until it has left that.
            self.shift(id, Phase::Held, cx);
        }
        self.entries[id].set_thread(thread);
        self.shift(id, to, cx);
    }

    /// Says on whose part a task is about to start.
    #[inline]
    pub(crate) fn borrow(&mut self, id: EntryId, loan: Loan) {
        if let Some(lender) = loan {
            self.entries[id].set(Flag::Borrows, true);
            self.entries[lender.entry].set(Flag::Lends, true);
            self.extra_mut(id).lender = Some(lender);
        }
    }

    /// A poll of a running future has ended. The future is now past its start deadline and eviction.
    #[inline]
    pub(crate) fn set_polled(&mut self, id: EntryId) {
        self.entries[id].set(Flag::Polled, true);
        self.entries[id].set(Flag::Pinned, true);
    }

    /// Takes a task's price anew, before it comes to wait once more.
    #[inline]
    pub(crate) fn requeue(&mut self, id: EntryId, to: Phase, cx: &mut Cx) {
        if self.entries[id].phase == Phase::Running {
            // Its charge depends on the old price, and its key must stay with it meanwhile.
            self.shift(id, Phase::Suspended, cx);
        }
        self.entries[id].cost = self.price(Some(self.entries[id].tenant), self.source(id));
        self.shift(id, to, cx);
    }

    /// Queued tasks that have no priority of their own go to the back of the workload's new one.
    pub(crate) fn configure(&mut self, config: &WorkloadConfig, cx: &mut Cx) {
        let mut moving = Vec::new();
        if config.priority != self.priority {
            moving = self.all_in(&[Phase::Queued, Phase::Granted]);
            // The tasks of a key all move, so that their ages still show their order.
            moving.retain(|&id| self.entries[id].priority().is_none() || self.key(id).is_some());
        }
        // A suspended task keeps its place and its position in its key, and is in no priority's list.
        let phases = Vec::from_iter(moving.iter().map(|&id| self.entries[id].phase));
        for (&id, &phase) in moving.iter().zip(&phases) {
            let aside = if phase == Phase::Queued {
                Phase::Suspended
            } else {
                Phase::Held
            };
            let since = self.entries[id].since;
            self.shift(id, aside, cx);
            self.backdate(id, since);
        }
        self.priority = config.priority;
        for (id, phase) in moving.into_iter().zip(phases) {
            let since = self.entries[id].since;
            self.shift(id, phase, cx);
            self.backdate(id, since);
        }
        self.limit.set(config.max_concurrency);
        self.overdue_after = (config.max_wait != Duration::MAX).then(|| config.max_wait / 3 * 2);
        let keeps_ages = self.overdue_after.is_some() || self.limit.is_serial();
        (self.tenants).configure(config, keeps_ages, &self.entries, cx.now());
    }

    #[inline]
    fn view(&self, id: EntryId) -> View {
        let entry = &self.entries[id];
        let extra = entry.extra().map(|it| &self.extras[it]);
        View {
            id,
            tenant: entry.tenant,
            level: entry.priority().unwrap_or(self.priority),
            weight: extra.map_or(Weight::ONE, |it| it.weight),
            is_keyed: extra.is_some_and(|it| it.key.is_some()),
        }
    }

    #[inline]
    fn enter(&mut self, it: View, now: Instant) {
        let entry = &self.entries[it.id];
        let (phase, estimate) = (entry.phase, entry.cost);
        self.counts[phase as usize] += 1;
        match phase {
            Phase::Queued | Phase::Granted => self.count_backlog(it, 1),
            Phase::Local => self.deques.push(it.id, &mut self.entries),
            Phase::Running => {
                let (borrows, weight) = (entry.is(Flag::Borrows), self.limit.charge_for(it.weight));
                entry
                    .extra()
                    .inspect(|&it| self.extras[it].charged = weight);
                self.running.push_back(it.id, &mut self.entries);
                self.limit.acquire(it.weight);
                if !borrows {
                    (self.tenants).start(it.tenant, Charge { weight, estimate }, now);
                }
            }
            Phase::Suspended => {
                self.tenants.edit(it.tenant).waiting += 1;
                if self.details(it.id).is_some_and(|it| it.awaits.is_some()) {
                    self.awaiting.push_back(it.id, &mut self.entries);
                }
            }
            _ => {}
        }
    }

    #[inline]
    fn leave(&mut self, it: View, now: Instant) {
        let entry = &self.entries[it.id];
        let (phase, estimate, since) = (entry.phase, entry.cost, entry.since);
        self.counts[phase as usize] -= 1;
        match phase {
            Phase::Queued | Phase::Granted => self.count_backlog(it, -1),
            Phase::Local => self.deques.remove(it.id, &mut self.entries),
            Phase::Running => {
                let weight = entry
                    .extra()
                    .map_or(1.0, |it| self.extras[it].charged.max(1.0));
                if entry.is(Flag::Lends) {
                    self.bequeath(it.id, now);
                }
                match self.entries[it.id].is(Flag::Borrows) {
                    true => self.repay(it.id),
                    false => {
                        (self.tenants).stop(it.tenant, Charge { weight, estimate }, since, now)
                    }
                }
                self.running.remove(it.id, &mut self.entries);
                self.limit.release(it.weight);
            }
            Phase::Suspended => {
                self.tenants.edit(it.tenant).waiting -= 1;
                if self.details(it.id).is_some_and(|it| it.awaits.is_some()) {
                    self.awaiting.remove(it.id, &mut self.entries);
                }
            }
            _ => {}
        }
    }

    /// Counts a queued or granted task in or out.
    #[inline]
    fn count_backlog(&mut self, it: View, change: i32) {
        let entry = &self.entries[it.id];
        let seconds = f64::from(change) * f64::from(entry.cost);
        let add = |count: &mut usize| *count = count.wrapping_add_signed(change as isize);
        let (backlog, tenant) = (
            &mut self.backlog[it.level as usize],
            self.tenants.edit(it.tenant),
        );
        add(&mut backlog.tasks);
        backlog.seconds += seconds;
        tenant.waiting = tenant.waiting.wrapping_add_signed(change);
        tenant.backlog += seconds;
        if entry.phase == Phase::Granted {
            return add(&mut backlog.granted);
        }
        if !entry.is(Flag::Subtask) {
            add(&mut self.outsiders);
        }
        self.limit.set_queued(it.weight, entry.serial, change > 0);
        let before = tenant.queued;
        if change > 0 {
            tenant.push(it.id, it.level, it.is_keyed, &mut self.entries);
        } else {
            tenant.pull(it.id, it.level, it.is_keyed, &mut self.entries);
            self.heavy[it.level as usize].take_if(|&mut heavy| heavy == it.id);
        }
        self.tenants.rerank(it.tenant, before);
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
    fn keep_order(&mut self, it: View, now: Instant) {
        let entry = &self.entries[it.id];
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
            (false, true) => {
                (self.keys.join(key, index, entry.cost, &mut self.extras)).then_some(it.id)
            }
            (true, false) => self.keys.leave(key, index, &mut self.extras),
            (true, true) if entry.phase == Phase::Queued => {
                self.turn_of(key).filter(|&id| id == it.id)
            }
            _ => None,
        };
        if let Some(next) = next.filter(|&id| self.entries[id].phase == Phase::Queued) {
            let (level, entry) = (self.level(next), &self.entries[next]);
            (self.tenants.edit(entry.tenant)).give_turn(next, level, entry.serial);
            if entry.tenant != it.tenant {
                self.tenants.update(entry.tenant, &self.entries, now);
            }
        }
    }
}
