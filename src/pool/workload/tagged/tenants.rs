//! The tenants of one workload: what each has queued and running, and which is next.
//!
//! A tenant exists only while it has a task. Tasks with no tenant are one more, which always exists.

use std::collections::BTreeMap;
use std::time::Duration;

use slab::Slab;

use super::list::{Links, List};
use super::ranking::Ranking;
use crate::pool::fair::{DEFAULT_SHARES, Demand, Fair};
use crate::pool::workload::Outbox;
use crate::pool::workload::occupancy::Occupancy;
use crate::pool::workload::pace::Pace;
use crate::priority::Priority;
use crate::task::{Tag, WordMap};

/// The tenant of tasks that name none.
const UNNAMED: usize = 0;

/// Changes take effect in what can start only at the next [`settle`](Self::settle).
pub(super) struct Tenants {
    all: Slab<Tenant>,
    named: WordMap<Tag, usize>,
    changed: Vec<usize>,
    /// By the number of queued tasks.
    ranking: Ranking,
    fair: [Fair; 3],
    ready_links: Links,
    evictable_links: Links,
    /// The sum of the tenants' own.
    startable: [usize; 3],
    /// The sum of the named tenants' own.
    named_threads: Occupancy,
    limit: Option<usize>,
    /// The workload's.
    priority: Priority,
}

#[derive(Default)]
struct Tenant {
    tag: Option<Tag>,
    levels: [Level; 3],
    running: usize,
    threads: Occupancy,
    is_changed: bool,
}

/// One tenant's tasks of one priority. A task is *ready* unless it waits for its order key.
#[derive(Default)]
struct Level {
    /// Those that were ready when they came, in order.
    arrived: List,
    /// Those that became ready later, by serial number, so that they keep their position.
    released: BTreeMap<u64, usize>,
    ready: usize,
    /// How many of the ready ones the tenant's limit would let start now.
    startable: usize,
    /// Ready or not, in order.
    evictable: List,
    /// Kept only under a `max_wait`.
    pace: Option<Box<Pace>>,
}

/// Where one queued task is.
#[derive(Clone, Copy)]
pub(super) struct Position {
    index: usize,
    serial: u64,
    tenant: usize,
    level: Priority,
    evictable: bool,
    status: Status,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Arrived,
    Blocked,
    Released,
}

/// A task that is being queued.
pub(super) struct Arrival {
    pub(super) index: usize,
    pub(super) serial: u64,
    pub(super) tenant: Option<Tag>,
    pub(super) priority: Option<Priority>,
    pub(super) ready: bool,
    pub(super) evictable: bool,
}

impl Position {
    pub(super) fn serial(&self) -> u64 {
        self.serial
    }

    pub(super) fn level(&self) -> Priority {
        self.level
    }

    pub(super) fn is_evictable(&self) -> bool {
        self.evictable
    }
}

impl Tenants {
    pub(super) fn new() -> Self {
        Self {
            all: Slab::from_iter([(UNNAMED, Tenant::default())]),
            named: WordMap::default(),
            changed: Vec::new(),
            ranking: Ranking::default(),
            fair: Default::default(),
            ready_links: Links::default(),
            evictable_links: Links::default(),
            startable: [0; 3],
            named_threads: Occupancy::default(),
            limit: None,
            priority: Priority::default(),
        }
    }

    /// No task may be queued, if the priority changes.
    pub(super) fn configure(&mut self, priority: Priority, limit: Option<usize>) {
        (self.priority, self.limit) = (priority, limit);
        for (id, tenant) in &mut self.all {
            if !std::mem::replace(&mut tenant.is_changed, true) {
                self.changed.push(id);
            }
        }
    }

    /// Forgets the history of the unnamed tenant, which must be the only one.
    pub(super) fn reset(&mut self) {
        self.fair.iter_mut().for_each(Fair::clear);
        self.all[UNNAMED] = Tenant::default();
    }

    pub(super) fn has_named(&self) -> bool {
        !self.named.is_empty()
    }

    pub(super) fn capacity(&self) -> usize {
        self.all.capacity()
    }

    fn find(&self, tenant: Option<Tag>) -> Option<usize> {
        tenant.map_or(Some(UNNAMED), |tag| self.named.get(&tag).copied())
    }

    fn find_or_add(&mut self, tag: Option<Tag>) -> usize {
        let add = || {
            self.all.insert(Tenant {
                tag,
                ..Tenant::default()
            })
        };
        tag.map_or(UNNAMED, |tag| *self.named.entry(tag).or_insert_with(add))
    }

    fn touch(&mut self, id: usize) {
        if !std::mem::replace(&mut self.all[id].is_changed, true) {
            self.changed.push(id);
        }
    }

    pub(super) fn queued(&self, tenant: Option<Tag>) -> usize {
        self.find(tenant).map_or(0, |id| self.ranking.count(id))
    }

    /// How many ready tasks of a level a tenant has, and the pace at which they start.
    pub(super) fn backlog_of(
        &self,
        tenant: Option<Tag>,
        level: Priority,
    ) -> (usize, Option<&Pace>) {
        let tasks = self
            .find(tenant)
            .map(|id| &self.all[id].levels[level as usize]);
        tasks.map_or((0, None), |tasks| (tasks.ready, tasks.pace.as_deref()))
    }

    /// This task is leaving the queue in its turn.
    pub(super) fn note_start(&mut self, position: &Position) {
        if let Some(pace) = &mut self.all[position.tenant].levels[position.level as usize].pace {
            pace.note_start();
        }
    }

    pub(super) fn most_queued(&self) -> usize {
        self.ranking.largest_count()
    }

    pub(super) fn running(&self, tenant: Tag) -> usize {
        self.find(Some(tenant)).map_or(0, |id| self.all[id].running)
    }

    /// Whether one more ready task of this tenant would have to wait for its limit.
    pub(super) fn is_saturated(&self, tenant: Option<Tag>) -> bool {
        self.find(tenant).is_some_and(|id| {
            let ready: usize = self.all[id].levels.iter().map(|level| level.ready).sum();
            ready >= self.all[id].room(self.limit)
        })
    }

    #[inline]
    pub(super) fn startable_at(&self, level: Priority) -> usize {
        self.startable[level as usize]
    }

    pub(super) fn can_start(&self, position: &Position) -> bool {
        self.all[position.tenant].levels[position.level as usize].startable > 0
    }

    /// One of these tasks is the next of a level: the older.
    pub(super) fn candidates(&self, level: Priority) -> impl Iterator<Item = usize> {
        let next = self.fair[level as usize].first();
        let level = next.map(|id| &self.all[id].levels[level as usize]);
        let released = level.and_then(|it| it.released.values().next().copied());
        (level.and_then(|it| it.arrived.first()).into_iter()).chain(released)
    }

    /// The oldest evictable task of the lowest level up to `ceiling`, of the tenant with the most
    /// queued that has one. A tenant with fewer queued than the `newcomer` is left alone.
    pub(super) fn victim(&self, ceiling: Priority, newcomer: Option<Tag>) -> Option<usize> {
        let (own, ranking) = (self.queued(newcomer), &self.ranking);
        let mut larger = (ranking.order().iter()).take_while(|&&id| ranking.count(id) >= own);
        larger.find_map(|&id| {
            let levels = &self.all[id].levels[..=ceiling as usize];
            levels.iter().find_map(|level| level.evictable.first())
        })
    }

    pub(super) fn push(&mut self, task: Arrival) -> Position {
        let (tenant, level) = (
            self.find_or_add(task.tenant),
            task.priority.unwrap_or(self.priority),
        );
        let tasks = &mut self.all[tenant].levels[level as usize];
        if task.evictable {
            self.evictable_links
                .push_back(&mut tasks.evictable, task.index);
        }
        if task.ready {
            self.ready_links.push_back(&mut tasks.arrived, task.index);
            tasks.ready += 1;
        }
        self.ranking.increment(tenant);
        self.touch(tenant);
        Position {
            index: task.index,
            serial: task.serial,
            tenant,
            level,
            evictable: task.evictable,
            status: if task.ready {
                Status::Arrived
            } else {
                Status::Blocked
            },
        }
    }

    /// A task that waited for its order key has the turn.
    pub(super) fn release(&mut self, position: &mut Position) {
        let tasks = &mut self.all[position.tenant].levels[position.level as usize];
        tasks.released.insert(position.serial, position.index);
        tasks.ready += 1;
        position.status = Status::Released;
        self.touch(position.tenant);
    }

    pub(super) fn remove(&mut self, position: Position) {
        let tasks = &mut self.all[position.tenant].levels[position.level as usize];
        if position.evictable {
            self.evictable_links
                .remove(&mut tasks.evictable, position.index);
        }
        match position.status {
            Status::Arrived => self.ready_links.remove(&mut tasks.arrived, position.index),
            Status::Released => _ = tasks.released.remove(&position.serial),
            Status::Blocked => {}
        }
        tasks.ready -= usize::from(position.status != Status::Blocked);
        self.ranking.decrement(position.tenant);
        self.touch(position.tenant);
    }

    /// Counts a task in or out of those that run. A `nested` one is not charged for its time, since
    /// the task that waits for it is.
    pub(super) fn add_running(
        &mut self,
        tag: Tag,
        priority: Option<Priority>,
        nested: bool,
        tasks: isize,
    ) {
        let id = self.find_or_add(Some(tag));
        let (tenant, threads) = (&mut self.all[id], if nested { 0 } else { tasks });
        tenant.running = tenant.running.wrapping_add_signed(tasks);
        for occupancy in [&mut tenant.threads, &mut self.named_threads] {
            let count = occupancy.count_mut(priority);
            *count = count.wrapping_add_signed(threads);
        }
        self.touch(id);
    }

    /// Takes in the changes, given the threads that the whole workload occupies.
    pub(super) fn settle(
        &mut self,
        threads: Occupancy,
        max_wait: Duration,
        outbox: &mut Outbox<'_>,
    ) {
        // Tasks with no tenant can start and end under a lease, so they are not counted one by one.
        if self.all[UNNAMED].threads != threads - self.named_threads {
            self.all[UNNAMED].threads = threads - self.named_threads;
            self.touch(UNNAMED);
        }
        // In order of arrival, which breaks ties between new tenants.
        let mut changed = std::mem::take(&mut self.changed);
        changed
            .drain(..)
            .for_each(|id| self.settle_tenant(id, max_wait, outbox));
        self.changed = changed;
    }

    fn settle_tenant(&mut self, id: usize, max_wait: Duration, outbox: &mut Outbox<'_>) {
        let tenant = &mut self.all[id];
        let (mut room, threads) = (
            tenant.room(self.limit),
            tenant.threads.by_level(self.priority),
        );
        for (level, tasks) in tenant.levels.iter_mut().enumerate().rev() {
            let startable = tasks.ready.min(room);
            room -= startable;
            self.startable[level] = self.startable[level] + startable - tasks.startable;
            tasks.startable = startable;
            let demand = Demand {
                waiting: startable > 0,
                running: threads[level],
                shares: DEFAULT_SHARES,
            };
            self.fair[level].set(id, demand, || outbox.now());
            if max_wait == Duration::MAX {
                tasks.pace = None;
            } else if tasks.ready > 0 || tasks.pace.is_some() {
                let pace = tasks.pace.get_or_insert_default();
                pace.observe(tasks.ready, threads[level], max_wait, || outbox.now());
            }
        }
        tenant.is_changed = false;
        if let Some(tag) = (tenant.tag).filter(|_| tenant.running + self.ranking.count(id) == 0) {
            self.fair.iter_mut().for_each(|fair| fair.close(id));
            self.named.remove(&tag);
            self.all.remove(id);
        }
    }
}

impl Tenant {
    /// How many more of its tasks may run.
    fn room(&self, limit: Option<usize>) -> usize {
        let limit = limit.filter(|_| self.tag.is_some());
        limit.map_or(usize::MAX, |limit| limit.saturating_sub(self.running))
    }
}
