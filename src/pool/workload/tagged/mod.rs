//! The queue of a workload whose tasks have tenants or order keys.
//!
//! A task can start if it has its key's turn and its tenant is below its limit. Within a priority
//! the fair queue picks a tenant, and that tenant's oldest such task is next.

mod keys;
mod list;
mod ranking;
mod tenants;

use std::sync::Arc;
use std::time::Duration;

use slab::Slab;

use super::occupancy::Occupancy;
use super::pace::Pace;
use super::{KEPT_CAPACITY, Outbox};
use crate::priority::Priority;
use crate::task::{Footprint, Id, Runnable, Tag, Task, Weight, WordMap};
use keys::Keys;
use tenants::{Arrival, Position, Tenants};

/// It has no tombstones: a task that is claimed is removed at once. [`settle`](Self::settle) must
/// follow every change.
pub(super) struct Tagged {
    entries: Slab<Entry>,
    /// The entries of the tasks that others can claim.
    shared: WordMap<Id, usize>,
    last_serial: u64,
    tenants: Tenants,
    keys: Keys,
    /// A heavy task that has come first. It stays first, so that nothing lighter overtakes it.
    heavy: Option<usize>,
}

struct Entry {
    task: Task,
    position: Position,
}

impl Tagged {
    pub(super) fn new() -> Self {
        Self {
            entries: Slab::new(),
            shared: WordMap::default(),
            last_serial: 0,
            tenants: Tenants::new(),
            keys: Keys::default(),
            heavy: None,
        }
    }

    /// Queued tasks that have no priority of their own follow the workload's.
    pub(super) fn configure(&mut self, priority: Priority, limit: Option<usize>) {
        let moves = |(_, entry): (_, &Entry)| {
            entry.task.options().priority().is_none() && entry.position.level() != priority
        };
        let mut tasks = Vec::new();
        if self.entries.iter().any(moves) {
            for index in self.in_order() {
                tasks.push((
                    self.entries[index].position.is_evictable(),
                    self.remove(index),
                ));
            }
        }
        self.tenants.configure(priority, limit);
        (tasks.into_iter()).for_each(|(evictable, task)| self.insert(task, evictable));
    }

    /// Whether nothing is queued, and nothing that runs has a tenant or a key.
    pub(super) fn is_unused(&self) -> bool {
        self.entries.is_empty() && !self.tenants.has_named() && self.keys.is_empty()
    }

    /// Readies an unused queue for another use. Returns false if it has grown too large to keep.
    pub(super) fn reset(&mut self) -> bool {
        self.tenants.reset();
        let tables = self.tenants.capacity().max(self.keys.capacity());
        tables.max(self.entries.capacity()) <= KEPT_CAPACITY
    }

    pub(super) fn settle(
        &mut self,
        threads: Occupancy,
        max_wait: Duration,
        outbox: &mut Outbox<'_>,
    ) {
        self.tenants.settle(threads, max_wait, outbox);
    }

    #[inline]
    pub(super) fn startable_at(&self, level: Priority) -> usize {
        self.tenants.startable_at(level)
    }

    /// How many of its tasks wait for their key or for their tenant's limit.
    pub(super) fn blocked(&self) -> usize {
        let startable = Priority::ALL.map(|level| self.startable_at(level));
        self.entries.len() - startable.iter().sum::<usize>()
    }

    /// Whether a newcomer would be one of those.
    pub(super) fn would_block(&self, newcomer: &Footprint) -> bool {
        newcomer.order.is_some_and(|key| self.keys.has(key))
            || self.tenants.is_saturated(newcomer.tenant)
    }

    pub(super) fn queued_by(&self, tenant: Tag) -> usize {
        self.tenants.queued(Some(tenant))
    }

    /// As [`Tenants::backlog_of`].
    pub(super) fn backlog_of(
        &self,
        tenant: Option<Tag>,
        level: Priority,
    ) -> (usize, Option<&Pace>) {
        self.tenants.backlog_of(tenant, level)
    }

    pub(super) fn most_queued(&self) -> usize {
        self.tenants.most_queued()
    }

    pub(super) fn running_for(&self, tenant: Tag) -> usize {
        self.tenants.running(tenant)
    }

    pub(super) fn has_key(&self, key: Tag) -> bool {
        self.keys.has(key)
    }

    /// The queued task that has a key's turn. `None` if one that has started has it.
    pub(super) fn next_of(&self, key: Tag) -> Option<&Task> {
        Some(&self.entries[self.keys.next(key)?].task)
    }

    pub(super) fn push(&mut self, mut task: Task, evictable: bool, outbox: &mut Outbox<'_>) {
        if task.deadline().is_some() {
            // Tasks do not leave in the order in which they came, so each needs its own alarm.
            task = outbox.watch_deadline(task);
        }
        self.insert(task, evictable);
    }

    fn insert(&mut self, task: Task, evictable: bool) {
        let (index, footprint) = (self.entries.vacant_key(), *task.options().footprint());
        let ready = match footprint.order {
            Some(key) if task.has_paused() => {
                self.keys.resume(key, index);
                true
            }
            order => order.is_none_or(|key| self.keys.push(key, index)),
        };
        self.last_serial += 1;
        let position = self.tenants.push(Arrival {
            index,
            serial: self.last_serial,
            tenant: footprint.tenant,
            priority: footprint.priority,
            ready,
            evictable: evictable && !task.is_unevictable(),
        });
        if let Some(cell) = task.shared() {
            self.shared.insert(Id::of(&**cell), index);
        }
        self.entries.insert(Entry { task, position });
    }

    /// The same, as a task that the caller can claim.
    pub(super) fn share_next_of(&mut self, key: Tag) -> Option<Arc<dyn Runnable>> {
        let index = self.keys.next(key)?;
        let cell = self.entries[index].task.share_queued();
        self.shared.insert(Id::of(&**cell), index);
        Some(Arc::clone(cell))
    }

    fn next(&mut self, level: Priority) -> Option<usize> {
        let holds = |&index: &usize| {
            let position = &self.entries[index].position;
            position.level() == level && self.tenants.can_start(position)
        };
        if let Some(heavy) = self.heavy.filter(holds) {
            return Some(heavy);
        }
        let candidates = self.tenants.candidates(level);
        let next = candidates.min_by_key(|&index| self.entries[index].position.serial())?;
        if self.entries[next].task.options().weight() != Weight::ONE {
            self.heavy = Some(next);
        }
        Some(next)
    }

    /// The next task of a level, which stays queued.
    pub(super) fn peek(&mut self, level: Priority) -> Option<&Task> {
        let next = self.next(level)?;
        Some(&self.entries[next].task)
    }

    /// Claims the next task of a level, which keeps its key's turn.
    pub(super) fn pop(&mut self, level: Priority) -> Option<Task> {
        let next = self.next(level)?;
        if let Some(key) = self.entries[next].task.options().footprint().order {
            self.keys.take(key);
        }
        self.tenants.note_start(&self.entries[next].position);
        Some(self.claim(next))
    }

    /// As [`Tenants::victim`], and claims it.
    pub(super) fn evict(&mut self, ceiling: Priority, newcomer: Option<Tag>) -> Option<Task> {
        let victim = self.tenants.victim(ceiling, newcomer)?;
        Some(self.claim(victim))
    }

    /// Removes a task that somebody else has claimed or unqueued. A future that has paused keeps its turn.
    pub(super) fn forget(&mut self, task: &dyn Runnable) -> Task {
        if let Some(key) = (task.options().footprint().order).filter(|_| task.state().has_paused())
        {
            self.keys.take(key);
        }
        self.remove(self.shared[&Id::of(task)])
    }

    /// Removes the tasks of this level and above without claiming them, oldest first. One that is
    /// behind a lower task of its key stays.
    pub(super) fn drain(&mut self, level: Priority) -> Vec<Task> {
        let mut tasks = Vec::new();
        for index in self.in_order() {
            let Entry { task, position } = &self.entries[index];
            let order = task.options().footprint().order;
            let is_first = order.is_none_or(|key| self.keys.first(key) == Some(index));
            if is_first && position.level() >= level {
                tasks.push(self.remove(index));
            }
        }
        tasks
    }

    /// For a task that is still queued, or has come from `pop`.
    pub(super) fn start(&mut self, task: &Footprint, nested: bool) {
        if let Some(tenant) = task.tenant {
            self.tenants.add_running(tenant, task.priority, nested, 1);
        }
        if let Some(key) = task.order {
            self.keys.take(key);
        }
    }

    pub(super) fn finish(&mut self, task: &Footprint, nested: bool) {
        if let Some(tenant) = task.tenant {
            self.tenants.add_running(tenant, task.priority, nested, -1);
        }
        task.order.into_iter().for_each(|key| self.pass_turn(key));
    }

    pub(super) fn pass_turn(&mut self, key: Tag) {
        if let Some(next) = self.keys.pass(key) {
            self.tenants.release(&mut self.entries[next].position);
        }
    }

    fn in_order(&self) -> Vec<usize> {
        let mut indices: Vec<usize> = self.entries.iter().map(|(index, _)| index).collect();
        // A future that has paused is ahead of all the tasks of its key, however old they are.
        let age = |entry: &Entry| (!entry.task.has_paused(), entry.position.serial());
        indices.sort_by_key(|&index| age(&self.entries[index]));
        indices
    }

    fn claim(&mut self, index: usize) -> Task {
        let task = self.remove(index);
        let claimed = task.claim_queued();
        debug_assert!(claimed, "a queued task is claimed only under the lock");
        task
    }

    fn remove(&mut self, index: usize) -> Task {
        let Entry { task, position } = self.entries.remove(index);
        self.tenants.remove(position);
        if let Some(cell) = task.shared() {
            self.shared.remove(&Id::of(&**cell));
        }
        let order = task.options().footprint().order;
        if let Some(next) = order.and_then(|key| self.keys.remove(key, index)) {
            self.tenants.release(&mut self.entries[next].position);
        }
        self.heavy = self.heavy.filter(|&heavy| heavy != index);
        task
    }
}
