//! The model of one workload: its places, its queue, its limit and its line.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

use workyard::{Overload, Priority, Stats};

use crate::op::{Fairness, Policy, TENANTS, Tags, Tuning, Weight};

/// Numbers tasks and waiters alike, in the order of their making.
pub type Id = usize;

#[derive(Clone, Copy, Debug)]
pub struct Task {
    pub id: Id,
    pub lane: usize,
    pub priority: Option<Priority>,
    pub weight: Weight,
    pub tags: Tags,
    pub panics: bool,
    /// It has a `finish_within`.
    pub must_finish: bool,
    pub scoped: bool,
    /// It is a series, which is scheduled again after a run.
    pub periodic: bool,
    /// A task of its own workload submitted it, and has its handle.
    pub joinable_child: bool,
    /// It belongs in a thread's own deque.
    pub local: bool,
    /// It was queued during this step by the pool itself, so a thread may have looked before.
    pub arriving: bool,
    /// It is arriving even later than others, as a cancelled future of its key is dropped.
    pub follows_a_drop: bool,
    /// It was asked to stop while it ran.
    pub signalled: bool,
    pub future: bool,
    /// It is a future that has been pending.
    pub paused: bool,
    /// It is a future that was woken during this poll.
    pub woken: bool,
}

/// What admission knows of a task. It knows nothing of a permit's.
#[derive(Clone, Copy, Default)]
pub struct Newcomer {
    pub tags: Tags,
    pub priority: Option<Priority>,
    pub joinable_child: bool,
}

impl Task {
    pub fn newcomer(&self) -> Newcomer {
        Newcomer {
            tags: self.tags,
            priority: self.priority,
            joinable_child: self.joinable_child,
        }
    }

    /// It is never evicted, and `shutdown_now` cancels it instead of handing it back.
    pub fn is_pinned(&self) -> bool {
        self.scoped || self.periodic || self.paused
    }

    pub fn shares_a_key_with(&self, other: &Self) -> bool {
        self.tags.key.is_some() && (self.lane, self.tags.key) == (other.lane, other.tags.key)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Waiter {
    Reserve(Id),
    Async(Task),
    Due(Task),
}

impl Waiter {
    pub fn newcomer(&self) -> Newcomer {
        match self {
            Self::Reserve(_) => Newcomer::default(),
            Self::Async(task) | Self::Due(task) => task.newcomer(),
        }
    }

    /// The number of its future, if it has one.
    pub fn future(&self) -> Option<Id> {
        match self {
            Self::Reserve(id) | Self::Async(Task { id, .. }) => Some(*id),
            Self::Due(_) => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Lane {
    pub tuning: Tuning,
    pub fairness: Fairness,
    pub policy: Policy,
    /// Its `max_wait` is zero.
    pub no_wait: bool,
    /// An exclusive task has been submitted, so that it counts as limited.
    pub has_exclusives: bool,
    /// Oldest first.
    pub queue: Vec<Task>,
    pub running: Vec<Task>,
    pub suspended: Vec<Task>,
    /// Cancelled futures that have been polled. Each has freed its place, and keeps its key's turn
    /// until its destructors have run.
    pub dropping: Vec<Task>,
    pub scheduled: Vec<Task>,
    /// Places that belong to no task yet.
    pub permits: usize,
    pub line: VecDeque<Waiter>,
    /// Only the counters are kept up; [`Lane::stats`] adds the gauges.
    pub counts: Stats,
}

impl Lane {
    pub fn new(tuning: Tuning, policy: Policy) -> Self {
        Self {
            tuning,
            fairness: Fairness::default(),
            policy,
            has_exclusives: false,
            queue: Vec::new(),
            running: Vec::new(),
            suspended: Vec::new(),
            dropping: Vec::new(),
            no_wait: false,
            scheduled: Vec::new(),
            permits: 0,
            line: VecDeque::new(),
            counts: Stats::default(),
        }
    }

    pub fn free_places(&self, max_threads: usize) -> usize {
        let (places, held) = self.places(max_threads);
        places.saturating_sub(held)
    }

    pub fn places_beyond_the_bound(&self, max_threads: usize) -> usize {
        let (places, held) = self.places(max_threads);
        held.saturating_sub(places)
    }

    /// How many places there are, and how many are held.
    fn places(&self, max_threads: usize) -> (usize, usize) {
        let width = self
            .tuning
            .limit
            .map_or(max_threads, |limit| limit.min(max_threads));
        let held =
            self.running.len().min(width) + self.queue.len() + self.suspended.len() + self.permits;
        (self.tuning.capacity + width, held)
    }

    /// Its tasks in the shared queue, oldest first.
    pub fn queued_by(&self, tenant: Option<u8>) -> impl Iterator<Item = &Task> {
        (self.queue.iter()).filter(move |task| !task.local && task.tags.tenant == tenant)
    }

    fn tenants(&self) -> BTreeSet<Option<u8>> {
        self.queue.iter().map(|task| task.tags.tenant).collect()
    }

    pub fn can_use_its_reservation(&self) -> bool {
        (self.tuning.limit).is_none_or(|limit| self.fairness.reserved <= limit)
    }

    /// Whether a task may not run in its caller.
    pub fn is_limited(&self, task: &Task) -> bool {
        task.future || self.is_holder(task)
    }

    /// Whether a running task holds a key, or a part of a limit that others may be waiting for. Where
    /// there are exclusive tasks, any task keeps those out, as a reader keeps out a writer.
    pub fn is_holder(&self, task: &Task) -> bool {
        self.tuning.limit.is_some()
            || self.has_exclusives
            || task.tags.key.is_some()
            || self.limit_of(task.tags.tenant).is_some()
    }

    pub fn limit_of(&self, tenant: Option<u8>) -> Option<usize> {
        self.fairness.own_limits[usize::from(tenant?)].or(self.fairness.tenant_limit)
    }

    /// A cancelled future frees its place at once, and its key only once it has been dropped. A free
    /// thread may take a task between the two.
    pub fn finish_dropping(&mut self) {
        let had_turn = Vec::from_iter(self.queue.iter().map(|task| self.has_turn(task)));
        self.dropping.clear();
        for (at, had_turn) in had_turn.into_iter().enumerate() {
            if !had_turn && self.has_turn(&self.queue[at]) {
                (self.queue[at].arriving, self.queue[at].follows_a_drop) = (true, true);
            }
        }
    }

    /// A future keeps its key's turn through its pauses.
    fn has_turn(&self, task: &Task) -> bool {
        let older = self.queue.iter().take_while(|other| other.id != task.id);
        let paused = self
            .queue
            .iter()
            .chain(&self.suspended)
            .filter(|other| other.paused);
        let mut ahead = older
            .chain(&self.running)
            .chain(paused)
            .chain(&self.dropping);
        task.paused || !ahead.any(|other| other.shares_a_key_with(task))
    }

    /// Where a newcomer would have a task ahead of it that has not started. Those in a deque do not
    /// count, and the `granted` waiters, which have a place and have not used it yet, do.
    pub fn backlog_for(&self, newcomer: Newcomer, granted: &[Newcomer]) -> Option<Overload> {
        let queued = || self.queue.iter().filter(|task| !task.local);
        // No script is long enough for one run to use up its allowance of 32 such children.
        if newcomer.joinable_child && granted.is_empty() && queued().all(|it| it.joinable_child) {
            return None;
        }
        let Tags { tenant, key } = newcomer.tags;
        let level = |it: &Newcomer| it.priority.unwrap_or(self.tuning.priority);
        let for_a_thread = (queued()
            .filter(|task| self.is_ready(task))
            .map(Task::newcomer))
        .chain(granted.iter().copied())
        .any(|other| level(&other) >= level(&newcomer));
        let accepted = queued()
            .chain(&self.running)
            .chain(&self.suspended)
            .chain(&self.dropping);
        let for_the_key = key.is_some() && accepted.filter(|it| it.tags.key == key).count() >= 2;
        let is_ahead = |it: &Task| self.has_turn(it) && self.level(it) >= level(&newcomer);
        let for_the_tenant = self.is_at_its_limit(tenant) && self.queued_by(tenant).any(is_ahead);
        (for_a_thread.then_some(Overload::MaxWait))
            .or(for_the_tenant.then_some(Overload::Tenant))
            .or(for_the_key.then_some(Overload::OrderKey))
    }

    /// Whether a queued task has its key's turn, and its tenant is below its limit.
    fn is_ready(&self, task: &Task) -> bool {
        self.has_turn(task) && !self.is_at_its_limit(task.tags.tenant)
    }

    fn is_at_its_limit(&self, tenant: Option<u8>) -> bool {
        let own = self.running.iter().filter(|it| it.tags.tenant == tenant);
        self.limit_of(tenant)
            .is_some_and(|limit| own.count() >= limit)
    }

    /// Whether the children of `parent` find room in their tenant's limit once it lends them its part.
    pub fn has_room_for_children_of(&self, parent: &Task) -> bool {
        let tenant = parent.tags.tenant;
        let others =
            (self.running.iter()).filter(|it| it.tags.tenant == tenant && it.id != parent.id);
        self.limit_of(tenant)
            .is_none_or(|limit| others.count() < limit)
    }

    pub fn level(&self, task: &Task) -> Priority {
        task.priority.unwrap_or(self.tuning.priority)
    }

    /// Queued tasks that follow the workload's priority go to the back of their new level.
    pub fn retune(&mut self, tuning: Tuning) {
        if tuning.priority != self.tuning.priority {
            self.queue.sort_by_key(|task| task.priority.is_none());
        }
        self.tuning = tuning;
    }

    /// Those of the `visible` tasks that could start: each tenant's next, if it fits the limit, and
    /// any in a deque.
    pub fn startable(&self, visible: impl Fn(&Task) -> bool) -> impl Iterator<Item = Task> {
        let next_of = move |tenant| {
            let ready =
                (self.queued_by(tenant)).filter(|task| visible(task) && self.is_ready(task));
            ready.min_by_key(|task| Reverse(self.level(task)))
        };
        (self.tenants().into_iter().filter_map(next_of))
            .filter(|task| self.fits(task))
            .chain(self.queue.iter().filter(|task| task.local))
            .copied()
    }

    fn fits(&self, task: &Task) -> bool {
        let weights = self
            .running
            .iter()
            .chain([task])
            .map(|task| match task.weight {
                Weight::Units(units) => Some(units),
                Weight::Exclusive => None,
            });
        let total: Option<usize> = weights.sum();
        self.running.is_empty()
            || total.is_some_and(|total| self.tuning.limit.is_none_or(|limit| total <= limit))
    }

    /// The tasks that `DiscardOldest` may give up for `newcomer`: one of each tenant that ties for the
    /// most queued. A tenant with fewer than the newcomer's loses none.
    pub fn victims(&self, newcomer: &Task) -> Vec<Task> {
        let victim_of = |tenant| {
            let evictable = self.queued_by(tenant).filter(|task| !task.is_pinned());
            let oldest = evictable.min_by_key(|task| self.level(task))?;
            (self.level(oldest) <= self.level(newcomer)).then_some(*oldest)
        };
        let queued = |task: &Task| self.queued_by(task.tags.tenant).count();
        let mut victims = Vec::from_iter(self.tenants().into_iter().filter_map(victim_of));
        let most = victims.iter().chain([newcomer]).map(queued).max();
        victims.retain(|task| Some(queued(task)) == most);
        victims
    }

    /// Removes a task that has not started, wherever it waits.
    pub fn withdraw(&mut self, id: Id) -> bool {
        let waiting = |lane: &Self| lane.queue.len() + lane.scheduled.len() + lane.line.len();
        let before = waiting(self);
        self.queue.retain(|task| task.id != id);
        self.scheduled.retain(|task| task.id != id);
        self.line
            .retain(|waiter| !matches!(waiter, Waiter::Due(task) if task.id == id));
        waiting(self) < before
    }

    pub fn count_rejection(&mut self, reason: Overload) {
        self.counts.rejected += 1;
        *match reason {
            Overload::Capacity => &mut self.counts.rejected_for_capacity,
            Overload::Tenant => &mut self.counts.rejected_for_tenant,
            Overload::OrderKey => &mut self.counts.rejected_for_order_key,
            Overload::MaxWait => &mut self.counts.rejected_for_max_wait,
            other => panic!("the model has no such reason: {other}"),
        } += 1;
    }

    /// The name of each tenant that has tasks queued or running, and how many of each.
    pub fn busy_tenants(&self) -> Vec<(Option<String>, usize, usize)> {
        let figures = |(tenant, name): (u8, &str)| {
            let count = |tasks: &[Task]| {
                tasks
                    .iter()
                    .filter(|it| it.tags.tenant == Some(tenant))
                    .count()
            };
            (
                (tenant > 0).then(|| name.into()),
                count(&self.queue),
                count(&self.running),
            )
        };
        let all = (0..).zip(TENANTS).map(figures);
        all.filter(|(_, queued, active)| queued + active > 0)
            .collect()
    }

    pub fn stats(&self) -> Stats {
        let mut stats = self.counts;
        stats.active = self.running.len();
        stats.suspended = self.suspended.len();
        stats.queued = self.queue.len();
        let due = self
            .line
            .iter()
            .filter(|waiter| matches!(waiter, Waiter::Due(_)));
        stats.scheduled = self.scheduled.len() + due.count();
        stats
    }
}
