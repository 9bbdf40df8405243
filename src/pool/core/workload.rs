//! Everything that one workload does not share with the others.

use std::mem;
use std::sync::Arc;

use super::admission::{Line, Places};
use super::cx::Cx;
use super::load::Load;
use super::queue::{Loan, Phase, Queue};
use super::sizing::{Controller, Sizes};
use super::waiting::{First, Wants};
use crate::config::WorkloadConfig;
use crate::policy::RejectionPolicy;
use crate::pool::telemetry::Telemetry;
use crate::priority::Priority;
use crate::stats::Stats;
use crate::sync::{Deadline, Instant, earlier};
use crate::task::{EntryId, TaskInfo};

/// Its components guard their own fields, and the operations combine them.
pub(super) struct Workload {
    pub(super) queue: Queue,
    pub(super) places: Places,
    pub(super) line: Line,
    pub(super) wants: Wants,
    pub(super) controller: Controller,
    /// The counters, and the gauge of stuck tasks.
    pub(super) counts: Stats,
    /// How many workers are running its tasks.
    busy: usize,
    /// How many `WorkloadRef`s there are to it.
    refs: usize,
    config: WorkloadConfig,
    telemetry: Arc<Telemetry>,
}

impl Workload {
    /// It has no places until it is configured.
    pub(super) fn new(telemetry: Arc<Telemetry>) -> Self {
        Self {
            queue: Queue::default(),
            places: Places::default(),
            line: Line::default(),
            wants: Wants::default(),
            controller: Controller::default(),
            counts: Stats::default(),
            busy: 0,
            refs: 0,
            config: WorkloadConfig::default(),
            telemetry,
        }
    }

    pub(super) fn config(&self) -> &WorkloadConfig {
        &self.config
    }

    /// Returns the old settings, to drop with no lock held.
    #[must_use]
    pub(super) fn configure(
        &mut self,
        new: WorkloadConfig,
        max: usize,
        cx: &mut Cx,
    ) -> WorkloadConfig {
        self.queue.configure(&new, cx);
        let old = mem::replace(&mut self.config, new);
        self.fit_to(max);
        old
    }

    pub(super) fn fit_to(&mut self, max_threads: usize) {
        let config = &self.config;
        let width = max_threads.min(config.max_concurrency.unwrap_or(usize::MAX));
        (self.places).configure(config.queue_capacity, width, config.max_wait);
    }

    #[must_use]
    pub(super) fn replace_policy(&mut self, policy: RejectionPolicy) -> RejectionPolicy {
        mem::replace(&mut self.config.rejection_policy, policy)
    }

    pub(super) fn telemetry(&self) -> &Arc<Telemetry> {
        &self.telemetry
    }

    pub(super) fn info(&self, id: EntryId) -> &TaskInfo {
        self.queue.info(id).unwrap_or(self.telemetry.info())
    }

    pub(super) fn add_ref(&mut self) {
        self.refs += 1;
    }

    pub(super) fn remove_ref(&mut self) {
        self.refs -= 1;
    }

    /// Whether it has no task, and nothing can give it one.
    pub(super) fn is_unused(&self) -> bool {
        self.refs == 0 && self.queue.is_empty()
    }

    pub(super) fn busy(&self) -> usize {
        self.busy
    }

    pub(super) fn add_worker(&mut self) {
        self.busy += 1;
    }

    pub(super) fn remove_worker(&mut self) {
        self.busy -= 1;
    }

    pub(super) fn free_places(&self) -> usize {
        self.places.free(&self.queue, self.busy)
    }

    /// Its figures, without those of the threads.
    pub(super) fn stats(&self) -> Stats {
        let count = |phase| self.queue.count(phase);
        Stats {
            active: count(Phase::Running),
            queued: self.queue.queued(),
            scheduled: count(Phase::Scheduled) + count(Phase::Due),
            suspended: count(Phase::Suspended),
            permits: self.places.permits() + count(Phase::Granted),
            waiters: count(Phase::InLine) + count(Phase::Due),
            ..self.counts
        }
    }

    /// The task that a free worker is to take from the shared queue. The load must allow one.
    #[inline(always)]
    pub(super) fn choose(&mut self, now: Instant) -> Option<(EntryId, Loan)> {
        match self.wants.first(&self.queue, now) {
            First::Ready(id, loan) => Some((id, loan)),
            First::Waiting => None,
            // Time alone may have brought a heavier task to the front since the load was measured.
            First::None => {
                let (next, queue) = (self.queue.choose(now)?, &self.queue);
                let fits =
                    !queue.limit().applies() || queue.limit().room_for(queue.weight(next)) > 0;
                fits.then_some((next, None))
            }
        }
    }

    /// Its load, and the priority at which a task of its shared queue could start.
    #[inline(always)]
    pub(super) fn measure(&mut self, sizes: &Sizes, now: Instant) -> (Load, Option<Priority>) {
        let by_level = self.queue.tenants().startable();
        let (mut shared, mut level) = (by_level.iter().sum::<usize>(), self.queue.top());
        if self.queue.limit().applies() {
            shared = shared.min(self.queue.room(now));
        }
        match self.wants.first(&self.queue, now) {
            First::None => {}
            First::Waiting => shared = 0,
            First::Ready(id, _) => {
                (shared, level) = (shared.max(1), level.max(Some(self.queue.level(id))));
            }
        }
        if let Some(bound) = self.places.time_bound() {
            bound.observe(by_level, now);
        }
        let runnable = shared + self.queue.count(Phase::Local);
        let urgent = || {
            let reserved = self.config.reserved_threads.saturating_sub(self.busy);
            shared.min(by_level[Priority::High as usize] + reserved)
        };
        let (mut startable, mut pressing) = (runnable, 0);
        if sizes.adapts() {
            startable = runnable.min(self.allowed(now)).max(urgent());
        } else if sizes.queues_first() {
            pressing = match self.pressing_from() {
                Some(at) if at <= now => runnable,
                _ => (runnable.min(self.places.beyond_capacity(&self.queue))).max(urgent()),
            };
        }
        let started = self.queue.count(Phase::Running) + self.queue.count(Phase::Suspended);
        let load = Load {
            tasks: self.queue.queued() + started,
            busy: self.busy,
            runnable,
            startable,
            pressing,
            active: usize::from(self.busy + runnable > 0),
        };
        (load, level.filter(|_| shared > 0))
    }

    /// How many more of its tasks adaptive growth lets start. Late ones pass the allowance singly.
    #[inline]
    fn allowed(&self, now: Instant) -> usize {
        let is_late = |since| now - since >= self.config.max_wait;
        match self.controller.allowance().saturating_sub(self.busy) {
            0 if self.queue.waiting_since().is_some_and(is_late) => {
                usize::from(self.busy < self.controller.allowance_if_late())
            }
            room => room,
        }
    }

    /// When a pool that queues first stops doing so, because half of `max_wait` is gone.
    #[inline]
    fn pressing_from(&self) -> Deadline {
        let since = (self.places.has_time_bound()).then(|| self.queue.waiting_since())??;
        Some(since + self.config.max_wait / 2)
    }

    /// When the passing of time alone will change something in it.
    #[inline(always)]
    pub(super) fn next_review(&self, sizes: &Sizes, now: Instant) -> Deadline {
        let mut next = self.line.next_lapse();
        if let Some(at) = self.queue.tenants().next_forgetting() {
            next = earlier(next, Some(at));
        }
        if sizes.queues_first() {
            next = earlier(next, self.pressing_from().filter(|&at| at > now));
        }
        next
    }
}
