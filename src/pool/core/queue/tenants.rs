//! The tenants of one workload, and which of them is next.
//!
//! The tasks that have no tenant are one more, which always exists. Any other is remembered for a
//! while after its last task, so that its debt and its use still count when it comes back.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::entry::{Entry, View};
use super::tenant::Tenant;
use super::usage::{WINDOW, threads_of_run};
use crate::config::{TenantConfig, WorkloadConfig};
use crate::pool::core::collections::{Arena, Heap, List, remove_from};
use crate::pool::core::cost::Mean;
use crate::pool::core::fair::{Charge, Fair, ranked};
use crate::priority::Priority;
use crate::sync::{Deadline, Instant};
use crate::task::{EntryId, TaskInfo, TenantId, WordMap};

/// The index of the tenant of tasks that have none.
pub(super) const UNNAMED: u32 = 0;
/// How long a tenant with no task is remembered.
const MEMORY: Duration = Duration::from_secs(5);
/// So many are remembered whatever they have used, and need no timer to forget them.
const FEW_IDLE: usize = 32;
const MOST_IDLE: usize = 16_384;
/// Beyond those few, a tenant is remembered only if it has asked for this many seconds.
const MEMORABLE: f64 = 0.5e-3;
/// So many refused tasks count as use. They tell heavy tenants from light where all have run little.
const REFUSALS: f64 = 3.0;
/// An overload has ended this long after its last refusal.
const OVERLOAD: Duration = Duration::from_millis(500);

pub(crate) struct Tenants {
    all: Arena<Tenant>,
    named: WordMap<TenantId, u32>,
    /// Those with no task, in the order in which their last one left.
    idle: List,
    idle_count: usize,
    fair: Fair,
    /// Those that can start a task, by the age of that task. It is kept only where age can decide.
    by_age: Option<Heap>,
    /// Those with queued tasks, by how many. It is kept from an eviction until none is queued.
    by_queued: Option<BTreeSet<(u32, u32)>>,
    /// Nobody knows how many tenants want more than they get. But those are the ones that are refused,
    /// so a *share* is what the tenants of the last refusals had taken. This is the mean of the
    /// logarithms, which one very long task hardly moves.
    share: Mean,
    /// The part of a share that one task is. In a large crowd it is all of it.
    task_share: Mean,
    /// The ready tasks of each priority that no tenant's limit holds back.
    startable: [usize; 3],
    named_entries: usize,
    /// The limit of a tenant that has no settings of its own.
    limit: Option<usize>,
    settings: WordMap<TenantId, (Arc<str>, TenantConfig)>,
    has_limits: bool,
}

impl Default for Tenants {
    fn default() -> Self {
        let mut all = Arena::default();
        all.insert(Tenant::default());
        Self {
            all,
            named: WordMap::default(),
            idle: List::default(),
            idle_count: 0,
            fair: Fair::default(),
            by_age: None,
            by_queued: None,
            share: Mean::default(),
            task_share: Mean::default(),
            startable: [0; 3],
            named_entries: 0,
            limit: None,
            settings: WordMap::default(),
            has_limits: false,
        }
    }
}

impl Tenants {
    pub(super) fn configure(
        &mut self,
        config: &WorkloadConfig,
        keeps_ages: bool,
        entries: &Arena<Entry>,
        now: Instant,
    ) {
        let settings = config
            .tenants
            .iter()
            .map(|(name, it)| (TenantId::of(name), (name.as_str().into(), it.clone())));
        (self.limit, self.settings) = (config.max_concurrency_per_tenant, settings.collect());
        self.has_limits = self.limit.is_some()
            || config
                .tenants
                .values()
                .any(|it| it.max_concurrency.is_some());
        self.by_age = keeps_ages.then(Heap::default);
        for index in self.all.ids() {
            self.apply_settings(index);
            self.hold_back(index);
            self.rank(index, entries, now);
        }
    }

    pub(crate) fn find(&self, tenant: Option<TenantId>) -> Option<u32> {
        tenant.map_or(Some(UNNAMED), |id| self.named.get(&id).copied())
    }

    pub(crate) fn get(&self, index: u32) -> &Tenant {
        &self.all[index]
    }

    pub(super) fn edit(&mut self, index: u32) -> &mut Tenant {
        &mut self.all[index]
    }

    /// Whether the workload has had a tenant of late.
    pub(crate) fn has_named(&self) -> bool {
        !self.named.is_empty()
    }

    /// How many entries have a tenant.
    pub(crate) fn named_entries(&self) -> usize {
        self.named_entries
    }

    /// How many tenants have a task.
    pub(crate) fn active(&self) -> usize {
        self.named.len() - self.idle_count
    }

    // Coming and going.

    /// Counts one more entry of a tenant, and returns the tenant's index.
    #[inline]
    pub(super) fn acquire(&mut self, id: TenantId, entries: &Arena<Entry>, now: Instant) -> u32 {
        let index = match self.named.get(&id) {
            None => self.add(id, entries, now),
            Some(&index) if self.all[index].entries > 0 => index,
            Some(&index) => {
                self.idle.remove(index, &mut self.all);
                self.idle_count -= 1;
                index
            }
        };
        self.all[index].entries += 1;
        self.named_entries += 1;
        index
    }

    #[inline(never)]
    fn add(&mut self, id: TenantId, entries: &Arena<Entry>, now: Instant) -> u32 {
        let index = self.all.insert(Tenant::default());
        self.all[index].id = Some(id);
        self.named.insert(id, index);
        if self.has_limits || !self.settings.is_empty() {
            self.apply_settings(index);
        }
        // Until now the tasks that have no tenant had nobody to be ranked against.
        if self.named.len() == 1 {
            self.fair.forgive(&mut self.all[UNNAMED].account, now);
            self.rank(UNNAMED, entries, now);
        }
        index
    }

    fn apply_settings(&mut self, index: u32) {
        let tenant = &mut self.all[index];
        let Some(id) = tenant.id else { return };
        let own = self.settings.get(&id);
        tenant.limit = own.and_then(|it| it.1.max_concurrency).or(self.limit);
        tenant.set_shares = own.and_then(|it| it.1.shares);
        tenant.name = own.map(|it| Arc::clone(&it.0)).or(tenant.name.take());
        tenant.rescale();
    }

    /// Takes note of what a tenant's new task says of it.
    #[inline]
    pub(super) fn describe(&mut self, index: u32, info: Option<&TaskInfo>) {
        let (tenant, shares) = (&mut self.all[index], info.and_then(TaskInfo::shares));
        if let Some(info) = info.filter(|_| tenant.name.is_none()) {
            tenant.name.clone_from(&info.tenant);
        }
        if std::mem::replace(&mut tenant.own_shares, shares) != shares {
            tenant.rescale();
        }
    }

    pub(super) fn named(&self) -> impl Iterator<Item = (u32, &Tenant)> {
        self.all.iter().filter(|it| it.0 != UNNAMED)
    }

    /// Undoes `acquire`.
    #[inline(always)]
    pub(super) fn release(&mut self, index: u32, now: Instant) {
        if index != UNNAMED {
            self.named_entries -= 1;
            self.all[index].entries -= 1;
            if self.all[index].entries == 0 {
                self.rest(index, now);
            }
        }
    }

    #[inline(never)]
    fn rest(&mut self, index: u32, now: Instant) {
        self.all[index].moved_at = now;
        self.idle.push_back(index, &mut self.all);
        self.idle_count += 1;
        if let Some(oldest) = self.idle.first().filter(|_| self.idle_count > FEW_IDLE) {
            let is_trifling = |&index: &u32| {
                let usage = self.all[index].usage.at(now);
                usage.used + usage.refused < MEMORABLE
            };
            let excess = (self.idle_count > MOST_IDLE).then_some(oldest);
            if let Some(index) = [oldest, index].into_iter().find(is_trifling).or(excess) {
                self.forget(index);
            }
        }
    }

    /// When enough memory could be freed for it to be worth a call of `forget_quiet`.
    #[inline]
    pub(crate) fn next_forgetting(&self) -> Deadline {
        let oldest = self
            .idle
            .first()
            .filter(|_| self.idle_count > FEW_IDLE || self.all.has_grown())?;
        Some(self.all[oldest].moved_at + (MEMORY + Duration::from_secs(1)))
    }

    pub(super) fn forget_quiet(&mut self, now: Instant) {
        while let Some(oldest) = self.idle.first() {
            if now - self.all[oldest].moved_at < MEMORY {
                return;
            }
            self.forget(oldest);
        }
    }

    fn forget(&mut self, index: u32) {
        self.idle.remove(index, &mut self.all);
        self.idle_count -= 1;
        let tenant = self.all.remove(index);
        tenant.id.map(|id| remove_from(&mut self.named, &id));
        if self.named.is_empty() {
            (self.fair).update(
                UNNAMED,
                &mut self.all[UNNAMED].account,
                None,
                Instant::START,
            );
            self.by_age.iter_mut().for_each(|ages| ages.remove(UNNAMED));
        }
    }

    // Use.

    #[inline(always)]
    pub(super) fn start(&mut self, index: u32, charge: Charge, now: Instant) {
        let tenant = &mut self.all[index];
        (tenant.running, tenant.moved_at) = (tenant.running + 1, now);
        tenant.is_rank_stale = true;
        match self.named.is_empty() {
            true => tenant.account.count(charge, 1.0),
            false => self.fair.start(&mut tenant.account, charge, now),
        }
    }

    /// Undoes `start`, for a task that ran `since` then.
    #[inline(always)]
    pub(super) fn stop(&mut self, index: u32, charge: Charge, since: Instant, now: Instant) {
        let tenant = &mut self.all[index];
        tenant.running -= 1;
        tenant.is_rank_stale = true;
        match self.named.is_empty() {
            true => tenant.account.count(charge, -1.0),
            false => self.fair.stop(&mut tenant.account, charge, now),
        }
        let (seconds, weight) = (now.seconds_since(since), f64::from(charge.weight));
        tenant.usage = tenant.usage.at(now);
        tenant.usage.used += seconds * weight;
        if seconds > WINDOW / 20.0 {
            tenant.stale_usage = tenant.stale_usage.at(now);
            tenant.stale_usage.used += (seconds - WINDOW * threads_of_run(seconds)) * weight;
        }
    }

    /// Notes that a task of so many seconds was refused.
    pub(super) fn refuse(&mut self, index: u32, seconds: f32, now: Instant) {
        let usage = &mut self.all[index].usage;
        *usage = usage.at(now);
        usage.refused = (usage.refused + f64::from(seconds)).min(REFUSALS * f64::from(seconds));
        let taken = (self.all[index].taken(now) as f32).max(f32::MIN_POSITIVE);
        self.share.add(taken.ln(), now);
        self.task_share.add((seconds / taken).min(1.0), now);
    }

    /// How many shares a tenant would have taken with one more task. It is `None` unless tasks are
    /// being refused.
    pub(crate) fn standing(&self, tenant: Option<&Tenant>, now: Instant) -> Option<f64> {
        let share = self.share.since(OVERLOAD, now)?.exp();
        let taken = tenant.map_or(0.0, |it| it.taken(now));
        Some(taken / f64::from(share) + f64::from(self.task_share.get(1)?))
    }

    // Who is next.

    pub(crate) fn has_limits(&self) -> bool {
        self.has_limits
    }

    #[inline]
    pub(crate) fn limits(&self, tenant: Option<TenantId>) -> bool {
        let own = || self.settings.get(&tenant?)?.1.max_concurrency;
        self.has_limits && tenant.and(self.limit).or_else(own).is_some()
    }

    /// How many tasks of each priority wait for nothing but a thread and the workload's limit.
    pub(crate) fn startable(&self) -> [usize; 3] {
        self.startable
    }

    #[inline(always)]
    pub(super) fn push(&mut self, it: View, entries: &mut Arena<Entry>) {
        let is_ready = self.all[it.tenant].push(it, entries);
        let startable = &mut self.startable[it.level as usize];
        *startable = startable.wrapping_add(is_ready.into());
        self.rerank(it.tenant, 1);
    }

    pub(super) fn give_turn(&mut self, id: EntryId, level: Priority, entries: &Arena<Entry>) {
        self.all[entries[id].tenant].give_turn(id, level, entries);
        self.startable[level as usize] = self.startable[level as usize].wrapping_add(1);
    }

    #[inline(always)]
    pub(super) fn pull(&mut self, it: View, entries: &mut Arena<Entry>) {
        let was_ready = self.all[it.tenant].pull(it, entries);
        // If its tenant's limit was holding the task back, the sum is short until the `update`.
        let startable = &mut self.startable[it.level as usize];
        *startable = startable.wrapping_sub(was_ready.into());
        self.rerank(it.tenant, -1);
    }

    /// Brings the counts and the order up to date with a tenant that has changed.
    #[inline(always)]
    pub(super) fn update(&mut self, index: u32, entries: &Arena<Entry>, now: Instant) {
        // With no other tenant, there is no limit and no order to keep.
        if self.has_named() {
            if self.all[index].limit.is_some() {
                self.hold_back(index);
            }
            if self.all[index].is_rank_stale {
                self.rank(index, entries, now);
            }
        }
    }

    #[inline(never)]
    fn hold_back(&mut self, index: u32) {
        let tenant = &mut self.all[index];
        let mut room = u32::try_from(tenant.room()).unwrap_or(u32::MAX);
        for level in (0..3).rev() {
            let held = tenant.ready[level].saturating_sub(room);
            room = room.saturating_sub(tenant.ready[level]);
            let before = std::mem::replace(&mut tenant.held[level], held);
            let change = before as isize - held as isize;
            self.startable[level] = self.startable[level].wrapping_add_signed(change);
        }
    }

    #[inline(never)]
    fn rank(&mut self, index: u32, entries: &Arena<Entry>, now: Instant) {
        let tenant = &mut self.all[index];
        let head = (tenant.head()).filter(|_| tenant.room() > 0 && !self.named.is_empty());
        tenant.is_rank_stale = false;
        (self.fair).update(index, &mut tenant.account, head.map(|it| it.0), now);
        match (&mut self.by_age, head) {
            (Some(ages), Some((level, id))) => ages.set(index, ranked(level, entries[id].serial)),
            (Some(ages), None) => ages.remove(index),
            (None, _) => {}
        }
    }

    #[inline]
    pub(super) fn refresh(&mut self, now: Instant) {
        if self.fair.waiting() > 1 {
            self.fair.refresh(&mut self.all, now);
        }
    }

    /// The next task of the tenant that has had least.
    pub(super) fn fairest(&self) -> Option<(Priority, EntryId)> {
        self.head_of(self.fair.first())
    }

    /// The oldest task of the highest priority that could start, if ages are kept.
    #[inline]
    pub(super) fn oldest(&self) -> Option<EntryId> {
        let first = self.by_age.as_ref()?.first();
        Some(self.head_of(first.map(|it| it.1))?.1)
    }

    /// The head of the first tenant in an order, which is empty while no tenant has a name.
    #[inline]
    fn head_of(&self, first: Option<u32>) -> Option<(Priority, EntryId)> {
        self.all[if self.has_named() { first? } else { UNNAMED }].head()
    }

    // Eviction.

    /// Notes a `change` in how many tasks a tenant has queued.
    #[inline(always)]
    fn rerank(&mut self, index: u32, change: i32) {
        #[cold]
        fn rerank(ranking: &mut BTreeSet<(u32, u32)>, index: u32, from: u32, to: u32) {
            ranking.remove(&(from, index));
            ranking.extend((to > 0).then_some((to, index)));
        }
        if let Some(ranking) = &mut self.by_queued {
            let queued = self.all[index].queued;
            rerank(ranking, index, queued.wrapping_add_signed(-change), queued);
            self.by_queued.take_if(|ranking| ranking.is_empty());
        }
    }

    /// The task that a newcomer may replace. It belongs to the tenant with the most queued, and never
    /// to one that has fewer than the newcomer's.
    pub(super) fn victim(
        &mut self,
        newcomer: Option<TenantId>,
        ceiling: Priority,
        entries: &Arena<Entry>,
    ) -> Option<EntryId> {
        let own = self.find(newcomer).map_or(0, |it| self.all[it].queued);
        let ranking = self.by_queued.get_or_insert_with(|| {
            let counts = self.all.iter().map(|(index, it)| (it.queued, index));
            counts.filter(|it| it.0 > 0).collect()
        });
        let mut heaviest_first = ranking.range((own, 0)..).rev();
        heaviest_first.find_map(|&(_, index)| self.all[index].victim(ceiling, entries))
    }
}
