//! Which task is next, which is evicted, and in which order they are handed back.

use std::cmp::Reverse;

use super::{Flag, Phase, Queue, Tenant};
use crate::priority::Priority;
use crate::sync::Instant;
use crate::task::{EntryId, OrderKey, TenantId, Weight, WordMap};

impl Queue {
    /// Chooses the next task, which stays queued. It may not fit the workload's limit.
    #[inline(always)]
    pub(crate) fn choose(&mut self, now: Instant) -> Option<EntryId> {
        self.tenants.refresh(now);
        let next = self.peek(now)?;
        if self.limit.has_queued_heavy() && self.limit.applies() && self.weight(next) != Weight::ONE
        {
            self.heavy[self.level(next) as usize] = Some(next);
        }
        Some(next)
    }

    /// How many queued tasks the workload's limit has room for. They are taken to weigh what the first does.
    #[inline]
    pub(crate) fn room(&mut self, now: Instant) -> usize {
        let first = self.limit.has_queued_heavy().then(|| self.choose(now));
        (self.limit).room_for(first.flatten().map_or(Weight::ONE, |it| self.weight(it)))
    }

    /// As `choose`, by the tenants' service as it was last brought up to date.
    #[inline(always)]
    pub(crate) fn peek(&self, now: Instant) -> Option<EntryId> {
        let (level, fairest) = self.tenants.fairest()?;
        let can_start = |&id: &EntryId| self.tenant(id).room() > 0;
        let next = self.heavy[level as usize]
            .filter(can_start)
            .unwrap_or(fairest);
        let Some(oldest) = self.tenants.oldest().filter(|&oldest| oldest != next) else {
            return Some(next);
        };
        let is_overdue = now.nanos_since(self.entries[oldest].since) >= self.overdue_after;
        // A serial lane is a journal, whose order must not depend on whose children its tasks are.
        let keeps_order = self.limit.is_serial() && !self.entries[next].is(Flag::ChoseTenant);
        Some(if keeps_order || is_overdue {
            oldest
        } else {
            next
        })
    }

    /// The highest priority at which a task could start.
    #[inline]
    pub(crate) fn top(&self) -> Option<Priority> {
        let startable = self.tenants.startable();
        Priority::highest(|level| startable[level as usize] > 0)
    }

    /// Since when the oldest task of that priority has waited. It is known only under a `max_wait`.
    pub(crate) fn waiting_since(&self) -> Option<Instant> {
        Some(self.entries[self.tenants.oldest()?].since)
    }

    /// Since when a tenant has had a ready task and has started none.
    pub(crate) fn stalled_since(&self, tenant: &Tenant) -> Option<Instant> {
        Some(self.entries[tenant.head()?.1].since.max(tenant.moved_at))
    }

    /// The task that has the turn of a key.
    pub(crate) fn turn_of(&self, key: OrderKey) -> Option<EntryId> {
        self.keys.get(key)?.first(&self.extras)
    }

    /// How many tasks a key has, the one with its turn included, and their expected seconds. Each turn
    /// is taken to outlast its run by a `step` at least.
    pub(crate) fn backlog_of(&self, key: OrderKey, step: f64) -> (usize, f64) {
        self.keys.get(key).map_or((0, 0.0), |chain| {
            let overhead = step.max(chain.overhead.get(1).unwrap_or(0.0).into());
            (chain.len, chain.seconds + chain.len as f64 * overhead)
        })
    }

    /// Since when the first task of a key has had the turn.
    pub(crate) fn turn_since(&self, key: OrderKey) -> Option<Instant> {
        Some(self.keys.get(key)?.since)
    }

    /// The task that a newcomer of this tenant and priority may replace.
    pub(crate) fn victim(&mut self, tenant: Option<TenantId>, level: Priority) -> Option<EntryId> {
        self.tenants.victim(tenant, level, &self.entries)
    }

    /// The queued tasks by priority and age, each with its priority. A task that is behind a lower
    /// one of its key takes that one's priority.
    pub(crate) fn in_order(&self) -> Vec<(Priority, EntryId)> {
        let mut ids = self.all_in(&[Phase::Queued, Phase::Local]);
        // A future that has been polled is ahead of all the tasks of its key, however old they are.
        ids.sort_by_key(|&id| !(self.entries[id].is(Flag::Polled) && self.key(id).is_some()));
        let mut lowest = WordMap::default();
        let with_level = |id| {
            let own = self.level(id);
            let of_key = self.key(id).map(|key| lowest.entry(key).or_insert(own));
            let level = of_key.map_or(own, |lowest| {
                *lowest = own.min(*lowest);
                *lowest
            });
            (level, id)
        };
        let mut tasks = Vec::from_iter(ids.into_iter().map(with_level));
        tasks.sort_by_key(|&(level, _)| Reverse(level));
        tasks
    }
}
