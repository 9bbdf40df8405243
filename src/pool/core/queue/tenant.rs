//! One tenant of one workload: its queued tasks, and what it holds and has used.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::entry::{Entry, Flag, View};
use super::usage::{Usage, WINDOW};
use crate::pool::core::collections::{Arena, Links, List, linked};
use crate::pool::core::cost::Mean;
use crate::pool::core::fair::{Account, Accounts, ranked};
use crate::priority::Priority;
use crate::stats::TenantStats;
use crate::sync::Instant;
use crate::task::{EntryId, Source, TenantId};

/// Older runs say nothing of how long the next will wait for other tasks.
const RECENT: Duration = Duration::from_secs(1);

/// A queued task is *ready* unless it waits for the turn of its order key.
#[derive(Default)]
pub(crate) struct Tenant {
    /// `None` for the tasks that have no tenant.
    pub(super) id: Option<TenantId>,
    pub(super) name: Option<Arc<str>>,
    /// How many tasks it may run at once.
    pub(super) limit: Option<usize>,
    /// What its latest task said, and what the workload's settings say, which wins.
    pub(super) own_shares: Option<u32>,
    pub(super) set_shares: Option<u32>,
    pub(super) rejected: u64,
    /// The oldest ready task of the highest priority.
    head: Option<(Priority, EntryId)>,
    /// How many entries belong to it.
    pub(super) entries: u32,
    /// Its tasks that hold a place and are not running, and those of them that are queued.
    pub(super) waiting: u32,
    pub(super) queued: u32,
    /// Its running tasks, without those that borrow.
    pub(super) running: u32,
    pub(super) ready: [u32; 3],
    /// How many of the ready ones its limit holds back.
    pub(super) held: [u32; 3],
    /// The seconds that its queued tasks are expected to take.
    pub(super) backlog: f64,
    /// When it last started a task, or else when its last task left.
    pub(super) moved_at: Instant,
    /// The kind of task that it ran last, and what such tasks of its have cost.
    cost: (usize, Mean),
    /// The seconds for which each of its runs has kept a part of its limit to wait for other tasks.
    overhead: Mean,
    pub(super) usage: Usage,
    /// A run counts in `usage` in full as it ends. This much of that would have faded by then.
    pub(super) stale_usage: Usage,
    pub(super) account: Account,
    /// Its account or its head has changed since it was last put in order.
    pub(super) is_rank_stale: bool,
    levels: [Level; 3],
    /// The tasks that have the turn of their key, by priority and age.
    turns: BTreeMap<u64, EntryId>,
    /// Its neighbours among the tenants that have no task.
    pub(super) links: Links,
}

linked!(Tenant);

impl Accounts for Arena<Tenant> {
    fn account(&mut self, id: u32) -> &mut Account {
        &mut self[id].account
    }
}

/// The queued tasks of one priority, oldest first. They lie apart so that neither a start nor an
/// eviction has to skip any. A pinned task with a key is in none of the lists.
#[derive(Default)]
struct Level {
    plain: List,
    pinned: List,
    keyed: List,
}

impl Level {
    #[inline]
    fn list_of(&mut self, entry: &Entry, is_keyed: bool) -> Option<&mut List> {
        match (is_keyed, entry.is(Flag::Pinned)) {
            (false, false) => Some(&mut self.plain),
            (false, true) => Some(&mut self.pinned),
            (true, false) => Some(&mut self.keyed),
            (true, true) => None,
        }
    }
}

#[inline]
fn older(a: Option<EntryId>, b: Option<EntryId>, entries: &Arena<Entry>) -> Option<EntryId> {
    match a.zip(b) {
        Some((a, b)) if entries[b].serial < entries[a].serial => Some(b),
        _ => a.or(b),
    }
}

impl Tenant {
    pub(super) fn head(&self) -> Option<(Priority, EntryId)> {
        self.head
    }

    /// Returns whether the task is ready.
    #[inline(always)]
    pub(super) fn push(&mut self, it: View, all: &mut Arena<Entry>) -> bool {
        if let Some(list) = self.levels[it.level as usize].list_of(&all[it.id], it.is_keyed) {
            list.push_back(it.id, all);
        }
        self.queued += 1;
        if !it.is_keyed {
            self.ready[it.level as usize] += 1;
            if self.head.is_none_or(|head| head.0 < it.level) {
                (self.head, self.is_rank_stale) = (Some((it.level, it.id)), true);
            }
        }
        !it.is_keyed
    }

    /// A queued task has got the turn of its key.
    pub(super) fn give_turn(&mut self, id: EntryId, level: Priority, all: &Arena<Entry>) {
        self.turns.insert(ranked(level, all[id].serial), id);
        self.ready[level as usize] += 1;
        let rank = |(level, id): (Priority, EntryId)| ranked(level, all[id].serial);
        if self.head.is_none_or(|head| rank((level, id)) < rank(head)) {
            (self.head, self.is_rank_stale) = (Some((level, id)), true);
        }
    }

    /// Returns whether the task was ready.
    #[inline(always)]
    pub(super) fn pull(&mut self, it: View, all: &mut Arena<Entry>) -> bool {
        let was_ready = !it.is_keyed || self.take_turn(ranked(it.level, all[it.id].serial));
        if let Some(list) = self.levels[it.level as usize].list_of(&all[it.id], it.is_keyed) {
            list.remove(it.id, all);
        }
        self.queued -= 1;
        self.ready[it.level as usize] -= u32::from(was_ready);
        if self.head.is_some_and(|head| head.1 == it.id) {
            (self.head, self.is_rank_stale) = (self.find_head(all), true);
        }
        was_ready
    }

    #[inline(never)]
    fn take_turn(&mut self, rank: u64) -> bool {
        match self.turns.first_entry() {
            Some(first) if *first.key() == rank => Some(first.remove()),
            _ => self.turns.remove(&rank),
        }
        .is_some()
    }

    #[inline(always)]
    fn find_head(&self, entries: &Arena<Entry>) -> Option<(Priority, EntryId)> {
        let level = Priority::highest(|it| self.ready[it as usize] > 0)?;
        let Level { plain, pinned, .. } = &self.levels[level as usize];
        let mut first = older(plain.first(), pinned.first(), entries);
        if !self.turns.is_empty() {
            let turn = self.turns.first_key_value();
            let turn = turn.filter(|(key, _)| *key ^ ranked(level, 0) < 1 << 62);
            first = older(first, turn.map(|(_, &id)| id), entries);
        }
        Some((level, first?))
    }

    /// How many of its tasks of this priority and above are ready.
    pub(crate) fn ready_from(&self, level: Priority) -> usize {
        self.ready[level as usize..].iter().sum::<u32>() as usize
    }

    pub(crate) fn limit(&self) -> Option<usize> {
        self.limit
    }

    /// How many more tasks it may start.
    #[inline]
    pub(crate) fn room(&self) -> usize {
        let room = |limit: usize| limit.saturating_sub(self.running as usize);
        self.limit.map_or(usize::MAX, room)
    }

    /// Its oldest task of the lowest priority, of those up to `ceiling` that may be evicted.
    pub(super) fn victim(&self, ceiling: Priority, entries: &Arena<Entry>) -> Option<EntryId> {
        let mut levels = self.levels[..=ceiling as usize].iter();
        levels.find_map(|level| older(level.plain.first(), level.keyed.first(), entries))
    }

    /// How many seconds its own tasks of this kind take, once so many have run.
    #[inline]
    pub(crate) fn cost_of(&self, source: Source, runs: u8) -> Option<f32> {
        self.cost
            .1
            .get(runs)
            .filter(|_| self.cost.0 == source.kind())
    }

    #[inline]
    pub(super) fn record_cost(&mut self, source: Source, seconds: f32, waited: f32, now: Instant) {
        if self.limit.is_some() {
            self.overhead.add(waited, now);
        }
        if self.cost.0 != source.kind() {
            self.cost = (source.kind(), Mean::default());
        }
        self.cost.1.add(seconds, now);
    }

    /// The seconds that it has used of late and has queued, scaled to the default shares.
    pub(super) fn taken(&self, now: Instant) -> f64 {
        let usage = self.usage.at(now);
        (usage.used + usage.refused + self.backlog) * self.account.scale()
    }

    /// Its shares may have changed.
    pub(super) fn rescale(&mut self) {
        self.account.set_shares(self.set_shares.or(self.own_shares));
    }

    /// Its figures, without its running tasks.
    pub(super) fn stats(&self, now: Instant) -> TenantStats {
        TenantStats {
            name: self.name.as_deref().map(str::to_owned),
            queued: self.queued as usize,
            active: 0,
            recent_threads: (self.usage.at(now).used - self.stale_usage.at(now).used) / WINDOW,
            rejected: self.rejected,
        }
    }

    pub(crate) fn id(&self) -> Option<TenantId> {
        self.id
    }

    /// How many of its tasks hold a place and are not running.
    pub(crate) fn waiting(&self) -> usize {
        self.waiting as usize
    }

    /// The seconds for which its waiting tasks are expected to keep a part of its limit.
    pub(crate) fn backlog(&self, now: Instant) -> f64 {
        let overhead = self.overhead.since(RECENT, now).unwrap_or(0.0);
        self.backlog + f64::from(overhead) * f64::from(self.waiting)
    }
}
