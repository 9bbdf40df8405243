//! Everything that one workload does not share with the others.

mod fifo;
mod limit;
mod line;
mod load;
mod occupancy;
mod outbox;
mod pace;
mod places;
mod queue;
mod suspended;
mod tagged;
mod tally;
mod time_bound;

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

pub(super) use fifo::{KEPT_CAPACITY, push_back};
pub(super) use line::{Applicant, Ticket};
pub(super) use load::Load;
pub(super) use outbox::{Key, Notice, Outbox, Pending};

use super::telemetry::{Report, Telemetry};
use crate::config::WorkloadConfig;
use crate::policy::RejectionPolicy;
use crate::priority::Priority;
use crate::stats::Stats;
use crate::sync::Instant;
use crate::task::{
    Footprint, Obstacle, Options, Outcome, Paused, Runnable, Tag, Task, Waited, Waiting, Weight,
};
use limit::Limit;
use line::{Line, Served};
use occupancy::Occupancy;
use places::Places;
use queue::Queue;
use suspended::Suspended;
use tally::Tally;
use time_bound::{Corrections, TimeBound};

/// The workload that every pool has.
pub(super) const DEFAULT: Key = 0;

/// A method that takes an [`Outbox`] must be followed by [`settle`](Self::settle).
pub(super) struct WorkloadState {
    places: Places,
    queue: Queue,
    limit: Limit,
    time_bound: Option<Box<TimeBound>>,
    line: Line,
    /// The threads that run tasks with a priority of their own.
    occupancy: Occupancy,
    /// Tasks that have a place and are on their way to the queue.
    expected: Tally,
    suspended: Suspended,
    /// The counters, and the gauge of scheduled tasks.
    counts: Stats,
    /// How many `WorkloadRef`s there are to it.
    refs: usize,
    config: WorkloadConfig,
    telemetry: Arc<Telemetry>,
}

/// What was done under a lease.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub(super) struct Ledger {
    /// The places that the lease had.
    pub(super) leased: usize,
    pub(super) accepted: usize,
    pub(super) started: usize,
    pub(super) completed: usize,
}

impl WorkloadState {
    /// It has no places until it is configured.
    pub(super) fn new(telemetry: Arc<Telemetry>) -> Self {
        Self {
            places: Places::default(),
            queue: Queue::default(),
            limit: Limit::default(),
            time_bound: None,
            line: Line::default(),
            occupancy: Occupancy::default(),
            expected: Tally::default(),
            suspended: Suspended::default(),
            counts: Stats::default(),
            refs: 0,
            config: WorkloadConfig::default(),
            telemetry,
        }
    }

    /// Hands free places to the line, and returns the load that results.
    #[inline(always)]
    pub(super) fn settle(&mut self, outbox: &mut Outbox<'_>) -> Load {
        if self.is_tagged() || self.time_bound.is_some() {
            self.settle_queue(outbox);
        }
        if !self.line.is_empty() {
            self.serve_line(outbox);
        }
        if self.refs == 0 && self.is_unused() {
            outbox.unused();
        }
        self.load(None, outbox)
    }

    #[inline(never)]
    fn settle_queue(&mut self, outbox: &mut Outbox<'_>) {
        (self.queue).settle(self.threads(), self.config.max_wait, outbox);
        if let Some(bound) = &mut self.time_bound {
            bound.observe(&self.queue, self.places.threads(), outbox);
        }
    }

    #[cold]
    fn serve_line(&mut self, outbox: &mut Outbox<'_>) {
        while self.places.free() > 0 {
            let Some(ticket) = self.line.first(|applicant| self.has_room(applicant, 0)) else {
                break;
            };
            match self.line.serve(ticket, outbox) {
                Served::Caller(applicant) => self.grant(applicant),
                Served::Due(task) => {
                    self.admit_due(task, outbox);
                    self.settle_queue(outbox);
                }
            }
        }
        if let Some(at) = self.line.next_lapse().filter(|_| !self.line.is_empty()) {
            outbox.review_by(at);
        }
    }

    /// Its load, as it is or as it would be with one more task queued.
    #[inline(always)]
    pub(super) fn load(&mut self, newcomer: Option<&Options>, outbox: &mut Outbox<'_>) -> Load {
        let new = usize::from(newcomer.is_some());
        let (queued, running) = (self.places.queued() + new, self.places.running());
        let mut runnable = queued;
        if let Some(tagged) = self.queue.tagged() {
            let blocks = newcomer.is_some_and(|it| tagged.would_block(it.footprint()));
            runnable = queued.saturating_sub(tagged.blocked() + usize::from(blocks));
        }
        if self.limit.applies() {
            // The queued tasks are taken to weigh what the first does.
            let first = self.queue.peek(outbox).map(Task::options).or(newcomer);
            let weight = first.map_or(Weight::ONE, Options::weight);
            runnable = runnable.min(self.limit.room_for(weight, running));
        }
        let mut beyond = self.places.beyond_capacity();
        if newcomer.is_some() && self.places.queued() >= self.config.queue_capacity {
            beyond += 1;
        }
        if let Some(bound) = &self.time_bound {
            beyond = beyond.max(bound.excess(&self.queue, outbox));
        }
        let urgent = runnable.min(self.queue.startable_at(Priority::High));
        Load {
            tasks: queued + running + self.places.suspended(),
            suspended: self.places.suspended(),
            busy: self.places.threads(),
            runnable,
            urgent,
            pressing: urgent.max(runnable.min(beyond)),
        }
    }

    // Settings and figures.

    pub(super) fn config(&self) -> &WorkloadConfig {
        &self.config
    }

    #[inline]
    pub(super) fn telemetry(&self) -> &Arc<Telemetry> {
        &self.telemetry
    }

    /// Returns the old settings, to drop with no lock held. `fit_to` must follow.
    #[must_use]
    pub(super) fn configure(
        &mut self,
        config: WorkloadConfig,
        outbox: &mut Outbox<'_>,
    ) -> WorkloadConfig {
        self.limit.set(config.max_concurrency);
        self.time_bound = TimeBound::renew(self.time_bound.take(), config.max_wait);
        self.queue.configure(&config, outbox);
        mem::replace(&mut self.config, config)
    }

    #[must_use]
    pub(super) fn replace_policy(&mut self, policy: RejectionPolicy) -> RejectionPolicy {
        mem::replace(&mut self.config.rejection_policy, policy)
    }

    pub(super) fn end_reservation(&mut self) {
        self.config.reserved_threads = 0;
    }

    pub(super) fn fit_to(&mut self, max_threads: usize) {
        let width = self.width(max_threads);
        self.places.resize(self.config.queue_capacity, width);
    }

    /// How many of its tasks can run at once.
    pub(super) fn width(&self, max_threads: usize) -> usize {
        max_threads.min(self.config.max_concurrency.unwrap_or(usize::MAX))
    }

    /// Its figures, without those of the threads.
    pub(super) fn stats(&self) -> Stats {
        Stats {
            active: self.places.running(),
            queued: self.places.queued(),
            suspended: self.places.suspended(),
            permits: self.places.permits(),
            waiters: self.line.len(),
            ..self.counts
        }
    }

    /// What its probe is told, without the figures of the threads.
    pub(super) fn report(&self) -> (Arc<Telemetry>, Report) {
        let report = Report {
            stats: self.stats(),
            queue_capacity: self.config.queue_capacity,
            max_threads: 0,
        };
        (Arc::clone(&self.telemetry), report)
    }

    pub(super) fn counts_mut(&mut self) -> &mut Stats {
        &mut self.counts
    }

    /// Counts a task that ended on one of the pool's threads, or without running.
    #[inline]
    pub(super) fn count(&mut self, outcome: Outcome) {
        let counts = &mut self.counts;
        counts.panicked += u64::from(outcome == Outcome::Panicked);
        match outcome {
            Outcome::Returned | Outcome::Panicked => counts.completed += 1,
            Outcome::Cancelled => counts.cancelled += 1,
            Outcome::Discarded => counts.discarded += 1,
            Outcome::Expired => counts.expired += 1,
            Outcome::Refused => {}
        }
    }

    pub(super) fn add_ref(&mut self) {
        self.refs += 1;
    }

    pub(super) fn remove_ref(&mut self) {
        self.refs -= 1;
    }

    /// Whether it has no task, and nothing can give it one.
    pub(super) fn is_unused(&self) -> bool {
        let placed = self.places.queued() + self.places.running() + self.places.suspended();
        self.refs + placed + self.counts.scheduled == 0
    }

    // Places.

    /// Whether a newcomer can take a place, given how many queued tasks are `leaving` for threads that
    /// are free. The line is served first, so none in it could.
    #[inline]
    pub(super) fn has_room(&self, applicant: Applicant, leaving: usize) -> bool {
        self.places.free() > self.held_against(applicant) && self.is_in_time(applicant, leaving)
    }

    /// The same, if it first gave up a permit.
    pub(super) fn has_room_for_permit(&self, applicant: Applicant) -> bool {
        self.places.free() >= self.held_against(applicant) && self.is_in_time(applicant, 0)
    }

    #[inline]
    fn is_in_time(&self, applicant: Applicant, leaving: usize) -> bool {
        self.time_bound.as_ref().is_none_or(|bound| {
            let own = self.queue.level_for(applicant.priority);
            let is_ahead = |priority| self.queue.level_for(priority) >= own;
            let corrections = Corrections {
                expected: self.expected.of(applicant.tenant, is_ahead),
                // The line counts on no free thread, and a newcomer must not jump it.
                leaving: if self.line.is_empty() { leaving } else { 0 },
            };
            bound.admits(&self.queue, applicant, corrections)
        })
    }

    /// How many places must be free besides the one that it takes: as many as its tenant has queued
    /// or suspended.
    fn held_against(&self, applicant: Applicant) -> usize {
        applicant.tenant.map_or(0, |tenant| {
            let queued = self.queue.tagged().map_or(0, |it| it.queued_by(tenant));
            let suspended = self.suspended.tenants().of(Some(tenant), |_| true);
            queued + suspended + self.expected.of(Some(tenant), |_| true)
        })
    }

    /// Whether a waiter in line may be about to get a place without any task having to move.
    pub(super) fn may_have_room(&self) -> bool {
        self.places.free() > 0 && self.line.is_empty() || self.places.permits() > 0
    }

    /// Sets a place aside as a permit's, and counts its task as queued until it is `redeem`ed.
    pub(super) fn grant(&mut self, applicant: Applicant) {
        self.places.add_permits(1);
        self.expected.add(applicant);
    }

    pub(super) fn redeem(&mut self, applicant: Applicant) {
        self.expected.remove(applicant);
    }

    fn revoke(&mut self, applicant: Applicant) {
        self.places.add_permits(-1);
        self.redeem(applicant);
    }

    pub(super) fn total_places(&self) -> usize {
        self.places.limit()
    }

    pub(super) fn add_permits(&mut self, places: i64) {
        self.places.add_permits(places);
    }

    /// How many places a lease could have, and how many of those are slots of the queue.
    pub(super) fn leasable(&self) -> (usize, usize) {
        match self.line.is_empty() && self.time_bound.is_none() {
            true => (self.places.surely_free(), self.places.free_slots()),
            false => (0, 0),
        }
    }

    /// How many newcomers in a row are sure to find a place, whatever their tenants. Each takes a
    /// free place and adds a queued task, so it narrows the gap between the two by two.
    pub(super) fn leasable_to_tenants(&self) -> usize {
        let queued = self.queue.tagged().map_or(0, |it| it.most_queued());
        let most = queued + self.expected.named_total() + self.suspended.tenants().named_total();
        self.places.surely_free().saturating_sub(most).div_ceil(2)
    }

    pub(super) fn lease(&mut self, places: usize) {
        self.places.add_leased(places as i64);
    }

    /// Takes in what an inbox's lease has accepted, and gives up `returned` more of its places.
    pub(super) fn receive(
        &mut self,
        tasks: &mut VecDeque<Task>,
        plain: bool,
        returned: usize,
        outbox: &mut Outbox<'_>,
    ) {
        self.places.add_leased(-((tasks.len() + returned) as i64));
        self.places.add_queued(tasks.len() as i64);
        if !plain {
            (tasks.drain(..)).for_each(|task| self.queue.push(task, outbox));
        } else if !tasks.is_empty() {
            self.queue.append(tasks, outbox);
        }
    }

    /// Ends a deque's lease.
    pub(super) fn post(&mut self, ledger: Ledger) {
        let (accepted, started) = (ledger.accepted as i64, ledger.started as i64);
        self.places.add_leased(-(ledger.leased as i64));
        self.add_local(accepted - started);
        (self.places).add_running(started - ledger.completed as i64, false);
        self.counts.completed += ledger.completed as u64;
    }

    // The line.

    pub(super) fn new_ticket(&mut self) -> Ticket {
        self.line.new_ticket()
    }

    #[must_use]
    pub(super) fn wait(
        &mut self,
        waiter: (Ticket, Applicant),
        waker: Waker,
        patience: Option<Duration>,
    ) -> Option<Waker> {
        self.line.wait(waiter, waker, patience)
    }

    /// Whether the ticket has been granted a place, as by `grant`.
    pub(super) fn collect(&mut self, ticket: Ticket) -> bool {
        self.line.collect(ticket).is_some()
    }

    /// Gives up a position in line, and any place that it has been granted.
    #[must_use]
    pub(super) fn leave(&mut self, ticket: Ticket) -> Option<Waker> {
        if let Some(applicant) = self.line.collect(ticket) {
            self.revoke(applicant);
        }
        self.line.leave(ticket)
    }

    /// Takes back the places that futures have failed to collect.
    pub(super) fn lapse_grants(&mut self, outbox: &mut Outbox<'_>) {
        if self.line.next_lapse().is_some() {
            let lapsed = self.line.lapse(Instant::now(), outbox);
            lapsed
                .into_iter()
                .for_each(|applicant| self.revoke(applicant));
        }
    }

    /// Has a scheduled task whose time has come wait for a place.
    pub(super) fn line_up(&mut self, task: &Arc<dyn Runnable>) {
        let ticket = self.line.wait_due(Arc::clone(task));
        task.options().set_waiting(Waiting::InLine(ticket));
    }

    /// Counts a task that waits for its time.
    pub(super) fn schedule(&mut self, options: &Options) {
        self.counts.scheduled += 1;
        options.set_waiting(Waiting::ForItsTime);
    }

    /// Queues a scheduled task whose time has come, whether or not there is room.
    pub(super) fn admit_due(&mut self, task: Arc<dyn Runnable>, outbox: &mut Outbox<'_>) {
        self.unschedule(task.options());
        let mut task = Task::Shared(task);
        task.restamp();
        if task.mark_queued(false) {
            self.push(task, outbox);
        }
    }

    /// A task no longer counts as scheduled, and leaves the line if it is in it.
    pub(super) fn unschedule(&mut self, options: &Options) {
        let Some(details) = options.details() else {
            return;
        };
        let waiting = mem::take(&mut *details.waiting.lock());
        self.counts.scheduled -= usize::from(waiting != Waiting::No);
        if let Waiting::InLine(ticket) = waiting {
            _ = self.line.leave(ticket);
        }
    }

    /// For shutdown: wakes those in line, and returns the due tasks, which still count as scheduled.
    pub(super) fn dismiss_line(&mut self, outbox: &mut Outbox<'_>) -> Vec<Arc<dyn Runnable>> {
        self.line.dismiss(outbox)
    }

    // The queue.

    #[inline]
    pub(super) fn level_of(&self, options: &Options) -> Priority {
        self.queue.level_of(options)
    }

    /// The level of the next task in its shared queue.
    #[inline]
    pub(super) fn top(&self) -> Option<Priority> {
        self.queue.top()
    }

    /// Whether a task that it is yet to receive would have others ahead of it.
    #[inline]
    pub(super) fn has_backlog(&self) -> bool {
        !self.is_tagged() && self.queue.startable_at(self.config.priority) > 0
    }

    /// Whether it has tasks with a tenant or an order key.
    #[inline]
    pub(super) fn is_tagged(&self) -> bool {
        self.queue.tagged().is_some()
    }

    fn threads(&self) -> Occupancy {
        self.occupancy.filled_to(self.places.threads())
    }

    /// How many workers run its tasks of each priority.
    pub(super) fn threads_by_level(&self) -> [usize; 3] {
        self.threads().by_level(self.config.priority)
    }

    /// Queues a task that has been marked as queued.
    #[inline]
    pub(super) fn push(&mut self, task: Task, outbox: &mut Outbox<'_>) {
        self.places.add_queued(1);
        let applicant = Applicant::of(task.options());
        match outbox.hold_back(task) {
            Some(task) => self.queue.push(task, outbox),
            None => self.expected.add(applicant),
        }
    }

    /// Lets a task that was held back into the queue.
    pub(super) fn admit(&mut self, task: Task, outbox: &mut Outbox<'_>) {
        self.expected.remove(Applicant::of(task.options()));
        self.queue.push(task, outbox);
    }

    /// Counts tasks that have entered or left deques.
    pub(super) fn add_local(&mut self, tasks: i64) {
        self.places.add_local(tasks);
    }

    /// Moves a task here from a deque.
    pub(super) fn adopt(&mut self, task: Task, outbox: &mut Outbox<'_>) {
        // Its state word is to say that it is no longer in a deque.
        let moved = task.mark_unqueued() && task.mark_queued(false);
        debug_assert!(moved);
        self.places.add_local(-1);
        self.places.add_queued(1);
        self.queue.adopt(task, outbox);
    }

    /// Claims and starts the next task of a level, whatever the workload's limit says.
    #[inline(always)]
    pub(super) fn start_next(
        &mut self,
        level: Priority,
        nested: bool,
        into: &mut Option<Task>,
        outbox: &mut Outbox<'_>,
    ) {
        self.queue.pop(level, into, outbox);
        if let Some(task) = into {
            self.places.add_queued(-1);
            self.start(task.options().footprint(), nested);
            if let Some(bound) = &mut self.time_bound {
                bound.note_start(level);
            }
        }
    }

    /// Swaps the tasks of a level into `tasks`, unless the end of a task needs more than counting.
    pub(super) fn lend_queue(&mut self, level: Priority, tasks: &mut VecDeque<Task>) -> bool {
        self.line.is_empty()
            && !self.limit.applies()
            && self.time_bound.is_none()
            && self.queue.lend(level, tasks)
    }

    /// Undoes `lend_queue`, after which so many tasks have returned and so many have started.
    pub(super) fn take_back_queue(
        &mut self,
        level: Priority,
        tasks: &mut VecDeque<Task>,
        turnover: usize,
        outbox: &mut Outbox<'_>,
    ) {
        self.queue.take_back(level, tasks, turnover, outbox);
        self.places.add_queued(-(turnover as i64));
        self.counts.completed += turnover as u64;
    }

    /// Counts a claimed task as running. If it is still to be counted out of the queue, that must
    /// come second, or its key's turn would pass on.
    #[inline]
    pub(super) fn start(&mut self, task: &Footprint, nested: bool) {
        self.places.add_running(1, nested);
        if !task.is_plain() {
            self.limit.start(task.weight);
            if task.priority.is_some() && !nested {
                *self.occupancy.count_mut(task.priority) += 1;
            }
            if let Some(tagged) = self.queue.tagged_mut() {
                tagged.start(task, nested);
            }
        }
    }

    /// Gives back the place of a task that was started.
    #[inline]
    pub(super) fn finish(&mut self, task: &Footprint, nested: bool, outcome: Outcome) {
        self.places.add_running(-1, nested);
        self.count(outcome);
        if !task.is_plain() {
            self.limit.finish(task.weight);
            if task.priority.is_some() && !nested {
                *self.occupancy.count_mut(task.priority) -= 1;
            }
            if let Some(tagged) = self.queue.tagged_mut() {
                tagged.finish(task, nested);
            }
        }
    }

    /// Counts out a task that has been taken from where it waited, and may be queued `again`.
    pub(super) fn forget(
        &mut self,
        task: &dyn Runnable,
        waited: Waited,
        again: bool,
        outbox: &mut Outbox<'_>,
    ) {
        match waited {
            Waited::Unqueued if self.suspended.remove(task) => self.places.add_suspended(-1),
            Waited::Unqueued => self.unschedule(task.options()),
            Waited::InDeque => self.add_local(-1),
            Waited::InQueue => {
                self.places.add_queued(-1);
                self.queue.forget(task, again, outbox);
            }
        }
    }

    /// Claims the task that a newcomer may replace. Its place is free afterwards.
    pub(super) fn evict(&mut self, newcomer: &Options, outbox: &mut Outbox<'_>) -> Option<Task> {
        let task = self.queue.evict(newcomer, outbox)?;
        self.places.add_queued(-1);
        Some(task)
    }

    /// Claims the tasks at the front whose deadline has passed, and asks for the next review.
    pub(super) fn take_overdue(&mut self, now: Instant, outbox: &mut Outbox<'_>) -> Vec<Task> {
        let mut overdue = Vec::new();
        loop {
            match self.queue.pop_overdue(now, outbox) {
                Ok(task) => overdue.push(task),
                Err(next) => {
                    next.into_iter().for_each(|at| outbox.review_by(at));
                    self.places.add_queued(-(overdue.len() as i64));
                    return overdue;
                }
            }
        }
    }

    /// Removes the tasks of a level without claiming them.
    pub(super) fn drain(&mut self, level: Priority, outbox: &mut Outbox<'_>) -> Vec<Task> {
        let tasks = self.queue.drain(level, outbox);
        self.places.add_queued(-(tasks.len() as i64));
        tasks
    }

    pub(super) fn trim(&mut self) {
        self.queue.trim();
    }

    // Futures.

    /// Ends a poll of a future, which keeps its order key's turn, and its place unless it is cancelled.
    pub(super) fn pause(
        &mut self,
        task: &Arc<dyn Runnable>,
        nested: bool,
        paused: Paused,
        outbox: &mut Outbox<'_>,
    ) {
        let footprint = Footprint {
            order: None,
            ..*task.options().footprint()
        };
        self.finish(&footprint, nested, Outcome::Refused);
        match paused {
            Paused::Suspended => {
                self.places.add_suspended(1);
                self.suspended.insert(Arc::clone(task));
            }
            Paused::Woken => self.push(Task::requeued(Arc::clone(task)), outbox),
            Paused::Cancelled => {}
        }
    }

    /// Queues a suspended future that has been marked as queued.
    pub(super) fn resume(&mut self, task: Arc<dyn Runnable>, outbox: &mut Outbox<'_>) {
        self.suspended.remove(&*task);
        self.places.add_suspended(-1);
        self.push(Task::requeued(task), outbox);
    }

    /// Whether a running task that was queued again would be first, and within the limit.
    pub(super) fn is_unobstructed(&self) -> bool {
        self.places.queued() == 0 && !self.limit.applies()
    }

    pub(super) fn suspended(&self) -> Vec<Arc<dyn Runnable>> {
        self.suspended.all()
    }

    /// Whether a task is a suspended future, or waits for the order key of one.
    pub(super) fn awaits_wake_up(&self, task: &dyn Runnable) -> bool {
        let order = task.options().footprint().order;
        task.state().is_suspended() || order.is_some_and(|key| self.suspended.holds(key))
    }

    /// The suspended future that has the turn of `key`.
    pub(super) fn suspended_with(&self, key: Tag) -> Option<&Arc<dyn Runnable>> {
        self.suspended.holder(key)
    }

    /// A future that was aborted after a pause has been dropped.
    pub(super) fn pass_turn(&mut self, key: Tag) {
        if let Some(tagged) = self.queue.tagged_mut() {
            tagged.pass_turn(key);
        }
    }

    // Limits and order keys.

    pub(super) fn expect_exclusive(&mut self) {
        self.limit.expect_exclusive();
    }

    /// Whether running a task outside the pool could break a promise to the others.
    pub(super) fn is_limited(&self, task: &Footprint) -> bool {
        let has_limit = task
            .tenant
            .and(self.config.max_concurrency_per_tenant)
            .is_some();
        self.limit.applies() || has_limit || task.order.is_some()
    }

    /// The limit that keeps a task from starting now, if one does.
    pub(super) fn limit_against(&self, task: &Footprint) -> Option<Obstacle> {
        let running_for = |tenant| self.queue.tagged().map_or(0, |it| it.running_for(tenant));
        let per_tenant = (task.tenant.zip(self.config.max_concurrency_per_tenant))
            .filter(|&(tenant, limit)| running_for(tenant) >= limit);
        let running = self.places.running();
        // The workload's comes first, because its holders include the tenant's.
        if self.limit.room_for(task.weight, running) == 0 {
            return Some(Obstacle::Limit {
                tenant: None,
                running,
                limit: self.config.max_concurrency,
                weight: task.weight,
                also: per_tenant,
            });
        }
        per_tenant.map(|(tenant, limit)| Obstacle::Limit {
            tenant: Some(tenant),
            running: running_for(tenant),
            limit: Some(limit),
            weight: Weight::ONE,
            also: None,
        })
    }

    /// Whether a task with this order key is running or has reached the queue.
    pub(super) fn has_key(&self, key: Tag) -> bool {
        self.queue.tagged().is_some_and(|it| it.has_key(key))
    }

    /// The queued task that has the turn of an order key. `None` if one that has started has it.
    pub(super) fn next_of(&self, key: Tag) -> Option<&Task> {
        self.queue.tagged()?.next_of(key)
    }

    /// The same, as a task that the caller can claim.
    pub(super) fn share_next_of(&mut self, key: Tag) -> Option<Arc<dyn Runnable>> {
        self.queue.tagged_mut()?.share_next_of(key)
    }

    /// Whether starting `task` now would break the order of a serial lane.
    pub(super) fn is_out_of_turn(&mut self, task: &dyn Runnable, outbox: &mut Outbox<'_>) -> bool {
        self.config.max_concurrency == Some(1)
            && self.queue.peek(outbox).is_some_and(|first| !first.is(task))
    }
}
