//! Every task of one workload, from its submit to its end, and which of them is next.
//!
//! A task is one [`Entry`], in one [`Phase`]. [`shift`] has the one way to change that, which
//! keeps the lists and counts of tenants, keys and limits exact.
//!
//! A queued task can start if it has its key's turn and its tenant is below its limit. Within the
//! highest priority that has such a task, the fair queue picks a tenant, and that tenant's oldest is
//! next.

mod deques;
mod entry;
mod keys;
mod limit;
mod order;
mod shift;
mod tenant;
mod tenants;
mod usage;

use std::cmp::Reverse;
use std::ops::Index;
use std::sync::Arc;

pub(super) use entry::{Entry, Flag, Phase};
pub(super) use shift::Loan;
pub(super) use tenant::Tenant;

use super::collections::{Arena, List};
use super::cost::Costs;
use super::cx::Cx;
use crate::priority::Priority;
use crate::stats::TenantStats;
use crate::sync::{Deadline, Instant};
use crate::task::{
    Address, Closure, Details, EntryId, Id, Options, OrderKey, Runnable, Source, Task, TaskId,
    TaskInfo, TenantId, Token, Weight, WordMap, Work, WorkloadId,
};
use deques::Deques;
use entry::{Extra, Stored};
use keys::Keys;
use limit::Limit;
use tenants::{Tenants, UNNAMED};

#[derive(Default)]
pub(super) struct Queue {
    workload: WorkloadId,
    entries: Arena<Entry>,
    closures: Arena<Option<Closure>>,
    extras: Arena<Extra>,
    /// How many entries are in each phase.
    counts: [usize; Phase::COUNT],
    running: List,
    /// The suspended futures that await tasks.
    awaiting: List,
    deques: Deques,
    tenants: Tenants,
    keys: Keys,
    limit: Limit,
    costs: Costs,
    backlog: [Backlog; 3],
    /// How many of the tasks in `Phase::Queued` are subtasks.
    subtasks: usize,
    /// For each priority, a heavy task that has come first. It stays first, so that nothing lighter
    /// overtakes it.
    heavy: [Option<EntryId>; 3],
    /// The priority of tasks that have none of their own.
    priority: Priority,
    /// A task that has waited so many nanoseconds goes ahead of other tenants' later ones. It is short of
    /// `max_wait`, since the task still has to wait for a thread to come free.
    overdue_after: u64,
}

/// The tasks of one priority that are queued, or have been granted a place in the queue.
#[derive(Clone, Copy, Default)]
pub(super) struct Backlog {
    pub(super) tasks: usize,
    pub(super) granted: usize,
    /// The seconds that they are expected to take.
    pub(super) seconds: f64,
    /// Those of the queued ones that are exclusive, and those of the other heavy ones times their weights.
    pub(super) exclusive: f64,
    pub(super) weighted: f64,
}

impl Index<EntryId> for Queue {
    type Output = Entry;

    fn index(&self, id: EntryId) -> &Entry {
        &self.entries[id]
    }
}

impl Queue {
    pub(super) fn set_workload(&mut self, workload: WorkloadId) {
        self.workload = workload;
    }

    // Coming and going.

    /// Takes in a task, or a wait for a permit, as [`Phase::Held`].
    #[inline(always)]
    pub(super) fn insert(&mut self, work: Option<Work>, options: Options, cx: &mut Cx) -> EntryId {
        let mut tenant = UNNAMED;
        if let Some(id) = options.tenant {
            tenant = self.tenants.acquire(id, &self.entries, cx.now());
            self.tenants.describe(tenant, options.info());
        }
        let cost = self.price(Some(tenant), work.as_ref().map(Work::source));
        let id = self.entries.occupy();
        self.entries[id].reset(&options, tenant, cost, cx.next_serial());
        self.counts[Phase::Held as usize] += 1;
        if let Some(work) = work {
            self.store(id, work);
        }
        match (options.key, options.details) {
            (None, None) => {}
            (key, details) => self.add_extra(id, key, details),
        }
        id
    }

    #[inline(never)]
    fn add_extra(&mut self, id: EntryId, key: Option<OrderKey>, details: Option<Box<Details>>) {
        let extra = self.extras.insert(Extra {
            entry: id,
            info: details.as_ref().and_then(|it| it.info.clone()),
            weight: details.as_ref().map_or(Weight::ONE, |it| it.weight),
            key,
            details,
            ..Extra::default()
        });
        self.entries[id].set_extra(extra);
    }

    /// Forgets a task whose closure and details have been taken. Its cell must have another owner.
    #[inline(always)]
    pub(super) fn remove(&mut self, id: EntryId, cx: &mut Cx) {
        self.entries[id].set(Flag::Polled, false);
        self.shift_from(id, Phase::Running, Phase::Ending, cx);
        self.counts[Phase::Ending as usize] -= 1;
        let entry = &mut self.entries[id];
        entry.work = Stored::Bare(None);
        self.tenants.release(entry.tenant, cx.now());
        if let Some(extra) = entry.extra() {
            self.extras.remove(extra);
        }
        self.entries.vacate(id);
    }

    /// Has a task give up all that it holds, its key's turn included.
    pub(super) fn retire(&mut self, id: EntryId, cx: &mut Cx) {
        self.entries[id].set(Flag::Polled, false);
        self.shift(id, Phase::Ending, cx);
    }

    /// Hands out what a thread needs to run the task or to drop it.
    #[inline(always)]
    pub(super) fn lend(&mut self, id: EntryId) -> (Option<Work>, Option<Box<Details>>) {
        let entry = &mut self.entries[id];
        let details = entry.extra().and_then(|it| self.extras[it].details.take());
        let work = match &mut entry.work {
            Stored::Shared(cell) => Some(Work::Shared(Arc::clone(cell))),
            Stored::Bare(index) => {
                (index.take()).and_then(|it| self.closures.remove(it).map(Work::Bare))
            }
        };
        (work, details)
    }

    /// As `lend`, for a task that is ending. Its cell goes too, since dropping that may run users' code.
    pub(super) fn take(&mut self, id: EntryId) -> Option<Task> {
        let (work, details) = self.lend(id);
        self.entries[id].work = Stored::Bare(None);
        let options = Options {
            details,
            tenant: self.tenant(id).id(),
            ..Options::default()
        };
        Some(Task {
            work: work?,
            options,
        })
    }

    /// Undoes `lend`. A cell has stayed here, and so need not be given.
    #[inline]
    pub(super) fn restore(
        &mut self,
        id: EntryId,
        work: Option<Work>,
        details: Option<Box<Details>>,
    ) {
        if let Some(work) = work {
            self.store(id, work);
        }
        if details.is_some() {
            self.extra_mut(id).details = details;
        }
    }

    #[inline(always)]
    fn store(&mut self, id: EntryId, work: Work) {
        self.entries[id].work = match work {
            Work::Shared(cell) => {
                cell.state().set_entry(id);
                Stored::Shared(cell)
            }
            Work::Bare(closure) => {
                let index = self.closures.occupy();
                self.closures[index] = Some(closure);
                Stored::Bare(Some(index))
            }
        };
    }

    // Finding a task.

    #[inline]
    pub(super) fn id_of(&self, entry: EntryId) -> TaskId {
        TaskId {
            serial: self.entries[entry].serial,
            workload: self.workload,
            entry,
        }
    }

    /// `None` if the task has moved on.
    pub(super) fn get(&self, task: TaskId) -> Option<&Entry> {
        (self.entries.get(task.entry)).filter(|entry| entry.serial == task.serial)
    }

    /// `None` if the task has ended, or is being dropped.
    #[inline]
    pub(super) fn find(&self, task: &dyn Runnable) -> Option<EntryId> {
        let id = task.state().entry();
        let entry = self.entries.get(id)?;
        (Id::of(&**entry.cell()?) == Id::of(task)).then_some(id)
    }

    /// The tasks in these phases, oldest first.
    pub(super) fn all_in(&self, phases: &[Phase]) -> Vec<EntryId> {
        let found = self
            .entries
            .iter()
            .filter(|it| phases.contains(&it.1.phase));
        let mut found = Vec::from_iter(found.map(|(id, entry)| (entry.serial, id)));
        found.sort_unstable();
        found.into_iter().map(|(_, id)| id).collect()
    }

    /// A tenant's tasks that have not ended, newest first.
    pub(super) fn all_of(&self, tenant: TenantId) -> Vec<EntryId> {
        let index = self.tenants.find(Some(tenant));
        let found = self
            .entries
            .iter()
            .filter(|it| Some(it.1.tenant) == index && it.1.phase != Phase::Ending);
        let mut found = Vec::from_iter(found.map(|(id, _)| id));
        found.sort_unstable_by_key(|&id| Reverse(self.entries[id].serial));
        found
    }

    /// Newest first.
    pub(super) fn running(&self) -> impl Iterator<Item = EntryId> {
        self.running.newest_first(&self.entries)
    }

    pub(super) fn longest_running(&self) -> impl Iterator<Item = EntryId> {
        self.running.oldest_first(&self.entries)
    }

    /// The running tasks of the tenant with this index, or all that hold a part of the limit.
    pub(super) fn holders(&self, tenant: Option<u32>) -> impl Iterator<Item = EntryId> {
        let in_callers = self.limit.in_callers().filter(move |_| tenant.is_none());
        let is_of = move |&it: &EntryId| tenant.is_none_or(|of| self.entries[it].tenant == of);
        self.running().filter(is_of).chain(in_callers)
    }

    /// Newest first.
    pub(super) fn awaiting(&self) -> impl Iterator<Item = EntryId> {
        self.awaiting.newest_first(&self.entries)
    }

    /// The tasks that a future awaited as its last poll ended.
    pub(super) fn awaits(&self, id: EntryId) -> impl Iterator<Item = (&dyn Runnable, &Address)> {
        (self
            .details(id)
            .and_then(|it| it.awaits.as_ref())
            .into_iter())
        .flat_map(|it| it.iter())
    }

    // One task's options.

    fn extra(&self, id: EntryId) -> Option<&Extra> {
        Some(&self.extras[self.entries[id].extra()?])
    }

    #[inline]
    fn extra_mut(&mut self, id: EntryId) -> &mut Extra {
        if !self.entries[id].has_extra() {
            self.add_extra(id, None, None);
        }
        &mut self.extras[self.entries[id].extra().expect("it has one now")]
    }

    pub(super) fn weight(&self, id: EntryId) -> Weight {
        self.extra(id).map_or(Weight::ONE, |it| it.weight)
    }

    pub(super) fn key(&self, id: EntryId) -> Option<OrderKey> {
        self.extra(id)?.key
    }

    pub(super) fn level(&self, id: EntryId) -> Priority {
        self.entries[id].priority().unwrap_or(self.priority)
    }

    pub(super) fn tenant(&self, id: EntryId) -> &Tenant {
        self.tenants.get(self.entries[id].tenant)
    }

    pub(super) fn info(&self, id: EntryId) -> Option<&TaskInfo> {
        self.extra(id)?.info.as_deref()
    }

    /// `None` while the task runs, and for a wait for a permit.
    #[inline]
    pub(super) fn source(&self, id: EntryId) -> Option<Source> {
        match self.entries[id].work {
            Stored::Shared(ref cell) => Some(cell.source()),
            Stored::Bare(closure) => self.closures[closure?].as_ref().map(Closure::source),
        }
    }

    /// `None` while the task runs.
    pub(super) fn details(&self, id: EntryId) -> Option<&Details> {
        self.extra(id)?.details.as_deref()
    }

    pub(super) fn details_mut(&mut self, id: EntryId) -> &mut Details {
        self.extra_mut(id).details.get_or_insert_default()
    }

    /// Returns when a run that has begun `now` is asked to stop.
    #[inline(never)]
    pub(super) fn begin_run(&mut self, id: EntryId, now: Instant) -> Deadline {
        let extra = &mut self.extras[self.entries[id].extra()?];
        let details = extra.details.as_mut()?;
        extra.token.clone_from(&details.token);
        details.begin_run(now, self.entries[id].is(Flag::Polled))
    }

    /// What a running task listens to, if it has asked whether to stop.
    pub(super) fn token(&self, id: EntryId) -> Option<&Arc<Token>> {
        self.extra(id)?.token.as_ref()
    }

    pub(super) fn set_token(&mut self, id: EntryId, token: Option<Arc<Token>>) {
        if token.is_some() || self.entries[id].has_extra() {
            self.extra_mut(id).token = token;
        }
    }

    /// Notes when the task's one alarm rings, and returns when it did.
    pub(super) fn replace_alarm(&mut self, id: EntryId, at: Deadline) -> Deadline {
        std::mem::replace(&mut self.extras[self.entries[id].extra()?].alarm, at)
    }

    /// Says that a task was accepted at an earlier time than it was queued.
    pub(super) fn backdate(&mut self, id: EntryId, at: Instant) {
        self.entries[id].since = self.entries[id].since.min(at);
    }

    // The whole.

    pub(super) fn count(&self, phase: Phase) -> usize {
        self.counts[phase as usize]
    }

    /// How many tasks hold a place and wait for a thread, their key or a limit.
    pub(super) fn queued(&self) -> usize {
        self.count(Phase::Queued) + self.count(Phase::Local)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.len() == 0
    }

    pub(super) fn backlog(&self) -> &[Backlog; 3] {
        &self.backlog
    }

    /// Whether a task with this tenant and key needs a part of a limit, or a turn, to run.
    pub(super) fn is_limited(&self, tenant: Option<TenantId>, key: Option<OrderKey>) -> bool {
        self.limit.applies() || key.is_some() || self.tenants.limits(tenant)
    }

    pub(super) fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    pub(super) fn has_only_subtasks(&self) -> bool {
        self.subtasks == self.count(Phase::Queued)
    }

    pub(super) fn tenants(&self) -> &Tenants {
        &self.tenants
    }

    pub(super) fn limit(&self) -> &Limit {
        &self.limit
    }

    pub(super) fn deques(&self) -> &Deques {
        &self.deques
    }

    pub(super) fn expect_exclusive(&mut self) {
        // No policy runs a task in its caller once the limit applies.
        let in_callers = (!self.limit.applies()).then(|| self.all_in(&[Phase::Outside]));
        self.limit.expect_exclusive(in_callers.unwrap_or_default());
    }

    pub(super) fn forget_quiet_tenants(&mut self, now: Instant) {
        self.tenants.forget_quiet(now);
    }

    pub(super) fn count_rejection(&mut self, tenant: Option<TenantId>, info: &TaskInfo) {
        if let Some(index) = tenant.and_then(|_| self.tenants.find(tenant)) {
            self.tenants.describe(index, Some(info));
            self.tenants.edit(index).rejected += 1;
        }
    }

    pub(super) fn tenant_stats(&self, now: Instant) -> Vec<TenantStats> {
        let mut all = WordMap::from_iter(
            self.tenants
                .named()
                .map(|(index, it)| (index, it.stats(now))),
        );
        // A run counts in its tenant's use only once it has ended.
        for entry in self.running().map(|id| &self.entries[id]) {
            if let Some(stats) = all.get_mut(&entry.tenant) {
                stats.active += 1;
                stats.recent_threads += usage::threads_of_run(now.seconds_since(entry.since));
            }
        }
        all.into_values().collect()
    }

    // Costs.

    pub(super) fn costs(&self) -> &Costs {
        &self.costs
    }

    /// How many seconds a task is expected to take. Its tenant's own such tasks are too few to say it
    /// better than all of its kind do, unless they are far shorter.
    #[inline(always)]
    pub(super) fn price(&self, tenant: Option<u32>, source: Option<Source>) -> f32 {
        let source = source.unwrap_or(Source::of::<()>());
        let own = tenant.and_then(|it| self.tenants.get(it).cost_of(source, 4));
        let usual = self.costs.of(source);
        own.filter(|&own| own < usual / 3.0).unwrap_or(usual)
    }

    /// A running task has taken so many seconds of its own, and has `waited` so many for other tasks.
    #[inline(always)]
    pub(super) fn record_cost(
        &mut self,
        id: EntryId,
        source: Source,
        seconds: f32,
        waited: f32,
        now: Instant,
    ) {
        (self.entries[id].extra()).inspect(|&it| self.extras[it].last_run = seconds);
        (self.costs).record(source, seconds, self.count(Phase::Running), now);
        if self.tenants.has_named() {
            (self.tenants.edit(self.entries[id].tenant)).record_cost(source, seconds, waited, now);
        }
    }

    pub(super) fn record_look(&mut self, source: Source, is_runnable: bool) {
        self.costs.record_look(source, is_runnable);
    }

    /// A task has found no place. That counts in its tenant's demand.
    pub(super) fn record_refusal(&mut self, tenant: Option<TenantId>, of: Source, now: Instant) {
        // The price counts against the tenant, which so gets the benefit of the doubt.
        let own = (self.tenants.find(tenant)).and_then(|it| self.tenants.get(it).cost_of(of, 1));
        let seconds = own.unwrap_or(f32::INFINITY).min(self.costs.of(of));
        let index = tenant.map_or(UNNAMED, |it| self.tenants.acquire(it, &self.entries, now));
        self.tenants.refuse(index, seconds, now);
        self.tenants.release(index, now);
    }
}
