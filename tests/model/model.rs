//! The model of a pool: what the documentation promises, with no threads and no time.
//!
//! Where the promises leave a choice, it lists the tasks that may start, and is told which did.

use std::collections::VecDeque;
use std::mem;

use workyard::{Growth, Overload, Priority};

use crate::lane::{Id, Lane, Newcomer, Task, Waiter};
use crate::op::{Kind, Policy, Setup, Sizes, Tuning, Weight};

/// How many places beyond the bound a holder's rejected tasks may take.
const OVERDRAFT: usize = 64;

/// What a call said.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Ok,
    Pending,
    Full,
    ShutDown,
    InvalidWeight,
}

/// What became of a task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Value {
        saw_cancel: bool,
    },
    Panicked,
    Cancelled,
    Discarded,
    Expired,
    /// It was never accepted, so it has no handle.
    Refused,
}

/// What a submitter's thread may be asked to do.
#[derive(Clone, Copy, PartialEq)]
pub enum Submitter {
    Thread,
    PoolThread,
    /// A pool's thread whose task holds a key or a part of a limit.
    Holder,
    Future,
}

/// A task that has left the pool without starting.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub task: Task,
    pub rejected: bool,
}

#[derive(Clone, Debug)]
pub struct Model {
    pub kind: Kind,
    pub fair: bool,
    pub sizes: Sizes,
    /// For each workload.
    pub max_scheduled: usize,
    pub threads: usize,
    pub largest: usize,
    pub closed: bool,
    /// `shutdown_now` has been called.
    pub stopped: bool,
    pub lanes: Vec<Lane>,
    pub jobs: Vec<Job>,
    /// Futures that are owed a wake and an answer, by workload. Those answered `Ok` hold a place.
    pub woken: VecDeque<(usize, Waiter, Answer)>,
    /// Outcomes that have not been compared yet.
    pub ended: Vec<(Id, Outcome)>,
}

impl Model {
    pub fn new(setup: &Setup) -> Self {
        let default = Tuning {
            limit: None,
            capacity: setup.sizes.capacity,
            priority: Priority::Normal,
        };
        let tunings = [default].into_iter().chain(setup.named.iter().copied());
        let mut model = Self {
            kind: setup.kind,
            fair: setup.fair,
            sizes: setup.sizes,
            max_scheduled: setup.max_scheduled,
            threads: 0,
            largest: 0,
            closed: false,
            stopped: false,
            lanes: tunings
                .zip(setup.policies)
                .map(|(tuning, policy)| Lane::new(tuning, policy))
                .collect(),
            jobs: Vec::new(),
            woken: VecDeque::new(),
            ended: Vec::new(),
        };
        model.fit_threads();
        model
    }

    // Threads.

    pub fn running(&self) -> impl Iterator<Item = &Task> {
        self.lanes.iter().flat_map(|lane| &lane.running)
    }

    /// Queued and running.
    pub fn tasks(&self) -> usize {
        self.lanes
            .iter()
            .map(|lane| lane.queue.len() + lane.running.len())
            .sum()
    }

    pub fn suspended(&self) -> impl Iterator<Item = &Task> {
        self.lanes.iter().flat_map(|lane| &lane.suspended)
    }

    pub fn free_threads(&self) -> usize {
        self.threads.saturating_sub(self.running().count())
    }

    pub fn reserved_threads(&self) -> usize {
        self.lanes.iter().map(|lane| lane.fairness.reserved).sum()
    }

    pub fn has_valid_reservations(&self) -> bool {
        self.reserved_threads() < self.sizes.max
            && self.lanes.iter().all(Lane::can_use_its_reservation)
    }

    /// Whether some workload sets shares or reserves threads.
    pub fn is_divided(&self) -> bool {
        self.reserved_threads() > 0 || self.lanes.iter().any(|lane| lane.fairness.shares.is_some())
    }

    fn has_shared_thread(&self) -> bool {
        let claimed = |lane: &Lane| lane.running.len().max(lane.fairness.reserved);
        self.reserved_threads() == 0
            || self.lanes.iter().map(claimed).sum::<usize>() < self.sizes.max
    }

    fn wants_thread(&self, level: Priority) -> bool {
        let Sizes {
            core,
            max,
            growth,
            capacity,
            ..
        } = self.sizes;
        let may_wait = if growth == Growth::QueueFirst && level != Priority::High {
            capacity
        } else {
            0
        };
        self.threads < max && (self.threads < core.max(1) || self.tasks() > self.threads + may_wait)
    }

    fn set_threads(&mut self, threads: usize) {
        self.threads = threads;
        self.largest = self.largest.max(threads);
    }

    /// Starts the threads that queued tasks call for, and retires those that may not stay.
    fn fit_threads(&mut self) {
        let most = self.sizes.max.max(self.running().count());
        if self.kind != Kind::Elastic {
            return self.set_threads(most);
        }
        while self.tasks() > self.threads && self.wants_thread(Priority::Normal) {
            self.set_threads(self.threads + 1);
        }
        let urgent = self.lanes[0]
            .queue
            .iter()
            .filter(|task| self.level(task) == Priority::High);
        let needed = self.running().count() + urgent.count();
        self.set_threads(self.threads.max(needed.min(self.sizes.max)));
        self.threads = self
            .threads
            .min(most)
            .min(if self.closed { self.tasks() } else { most });
    }

    pub fn reap(&mut self) {
        let lasting = if self.sizes.core_timeout {
            0
        } else {
            self.sizes.core
        };
        self.threads = self.threads.min(lasting.max(self.running().count()));
    }

    pub fn prestart(&mut self) -> usize {
        let missing = if self.closed {
            0
        } else {
            self.sizes.core.saturating_sub(self.threads)
        };
        self.set_threads(self.threads + missing);
        missing
    }

    pub fn resize(&mut self, sizes: Sizes) {
        self.sizes = sizes;
        self.lanes[0].tuning.capacity = sizes.capacity;
        self.fit_threads();
    }

    // The way in.

    /// What a newcomer that does not wait is told. Nobody in line could have had the place.
    pub fn admission(&self, index: usize, newcomer: Newcomer) -> Answer {
        match self.overload(index, newcomer) {
            _ if self.closed => Answer::ShutDown,
            None => Answer::Ok,
            Some(_) => Answer::Full,
        }
    }

    /// Why there is no place for a newcomer, if there is none.
    pub fn overload(&self, index: usize, newcomer: Newcomer) -> Option<Overload> {
        let (lane, tenant) = (&self.lanes[index], newcomer.tags.tenant);
        // A waiter that has been granted a place counts as queued.
        let granted = self.woken.iter().filter(|(own, ..)| *own == index);
        let granted = Vec::from_iter(granted.map(|(_, waiter, _)| waiter.newcomer()));
        let backlog = lane.backlog_for(newcomer, &granted);
        let granted = granted.iter().filter(|it| it.tags.tenant == tenant);
        let suspended = lane
            .suspended
            .iter()
            .filter(|task| task.tags.tenant == tenant);
        let held = lane.queued_by(tenant).count() + suspended.count() + granted.count();
        match lane.free_places(self.sizes.max) {
            0 => Some(Overload::Capacity),
            free if tenant.is_some() && free <= held => Some(Overload::Tenant),
            _ => backlog.filter(|_| lane.no_wait),
        }
    }

    pub fn enqueue(&mut self, task: Task) {
        let lane = &mut self.lanes[task.lane];
        lane.queue.push(task);
        let level = lane.level(&task);
        if self.wants_thread(level) {
            self.set_threads(self.threads + 1);
        }
    }

    /// `None` if the submitter's thread would block, or what follows is left to a race or a tie.
    pub fn submit(
        &mut self,
        task: Task,
        policy: Option<Policy>,
        submitter: Submitter,
    ) -> Option<Answer> {
        if !self.is_valid(&task) {
            return Some(self.refuse(task, Answer::InvalidWeight));
        }
        self.lanes[task.lane].has_exclusives |= task.weight == Weight::Exclusive;
        match self.admission(task.lane, task.newcomer()) {
            Answer::Ok => self.enqueue(task),
            Answer::Full => return self.meet_policy(task, policy, submitter),
            closed => return Some(self.refuse(task, closed)),
        }
        Some(Answer::Ok)
    }

    fn is_valid(&self, task: &Task) -> bool {
        match task.weight {
            Weight::Units(units) => {
                units > 0
                    && self.lanes[task.lane]
                        .tuning
                        .limit
                        .is_none_or(|limit| units <= limit)
            }
            Weight::Exclusive => task.lane != 0 || self.kind != Kind::Stealing,
        }
    }

    fn meet_policy(
        &mut self,
        task: Task,
        policy: Option<Policy>,
        submitter: Submitter,
    ) -> Option<Answer> {
        use {Policy::*, Submitter::*};
        let free_threads = self.free_threads();
        let lane = &mut self.lanes[task.lane];
        lane.counts.saturated += 1;
        let limited = lane.is_limited(&task);
        match (policy.unwrap_or(lane.policy), submitter) {
            (CallerRuns, Thread) | (CallerRuns | BlockNoTime | BlockForever, PoolThread)
                if !limited =>
            {
                self.run_job(Job {
                    task,
                    rejected: true,
                });
            }
            (CallerRuns | BlockNoTime | BlockForever, Holder) if !limited => {
                if lane.places_beyond_the_bound(self.sizes.max) >= OVERDRAFT {
                    return None;
                }
                self.enqueue(task);
            }
            (Abort | BlockNoTime, _) | (CallerRuns | BlockForever, PoolThread | Holder) => {
                let reason = self.overload(task.lane, task.newcomer()).unwrap();
                self.lanes[task.lane].count_rejection(reason);
                return Some(self.refuse(task, Answer::Full));
            }
            (CallerRuns | BlockForever, Thread) => return None,
            (CallerRuns | BlockForever, Future) => {
                lane.line.push_back(Waiter::Async(task));
                return Some(Answer::Pending);
            }
            (Keep, _) => self.jobs.push(Job {
                task,
                rejected: true,
            }),
            (Discard, _) => self.end(task, Outcome::Discarded),
            // With no queue, what waits while a thread is free has been handed off, not queued.
            (DiscardOldest, _) if lane.tuning.capacity == 0 && free_threads > 0 => {
                self.end(task, Outcome::Discarded)
            }
            (DiscardOldest, _) => match lane.victims(&task)[..] {
                [] => self.end(task, Outcome::Discarded),
                // A free thread may see the victim gone before the newcomer is there to go first.
                [victim]
                    if free_threads > 0
                        && lane.level(&victim) < lane.level(&task)
                        && self.kind != Kind::Driven =>
                {
                    return None;
                }
                [_, _, ..] => return None,
                [victim] => {
                    lane.withdraw(victim.id);
                    self.end(victim, Outcome::Discarded);
                    self.enqueue(task);
                }
            },
        }
        Some(Answer::Ok)
    }

    /// What a call to schedule a task is told. `None` if that depends on whether a series counts
    /// against `max_scheduled` while it is queued or runs, which is not promised either way.
    pub fn schedule_admission(&self, lane: usize) -> Option<Answer> {
        let lane = &self.lanes[lane];
        let waiting = lane.stats().scheduled;
        let placed = lane.queue.iter().chain(&lane.running);
        let series = placed.filter(|task| task.periodic).count();
        if self.closed {
            Some(Answer::ShutDown)
        } else if waiting >= self.max_scheduled {
            Some(Answer::Full)
        } else {
            (waiting + series < self.max_scheduled).then_some(Answer::Ok)
        }
    }

    pub fn refuse(&mut self, task: Task, answer: Answer) -> Answer {
        self.end(task, Outcome::Refused);
        answer
    }

    /// With a `waiter`, it joins the line instead of being refused.
    pub fn reserve(&mut self, lane: usize, waiter: Option<Id>) -> Answer {
        let reason = self.overload(lane, Newcomer::default());
        let (answer, lane) = (
            self.admission(lane, Newcomer::default()),
            &mut self.lanes[lane],
        );
        match (answer, waiter) {
            (Answer::Ok, _) => lane.permits += 1,
            (Answer::Full, None) => lane.count_rejection(reason.unwrap()),
            (Answer::Full, Some(id)) => {
                lane.line.push_back(Waiter::Reserve(id));
                return Answer::Pending;
            }
            _ => {}
        }
        answer
    }

    pub fn use_permit(&mut self, task: Task) -> Answer {
        self.lanes[task.lane].permits -= 1;
        if self.closed {
            return self.refuse(task, Answer::ShutDown);
        }
        self.enqueue(task);
        Answer::Ok
    }

    pub fn leave_line(&mut self, id: Id) {
        for lane in &mut self.lanes {
            let index = lane
                .line
                .iter()
                .position(|waiter| waiter.future() == Some(id));
            if let Some(Waiter::Async(_)) = index.and_then(|index| lane.line.remove(index)) {
                self.ended.push((id, Outcome::Refused));
            }
        }
    }

    /// Hands free places to those who have waited longest, of those who may have one.
    pub fn serve_lines(&mut self) {
        for index in 0..self.lanes.len() {
            loop {
                let has_place =
                    |waiter: &Waiter| self.admission(index, waiter.newcomer()) == Answer::Ok;
                let first = self.lanes[index].line.iter().position(has_place);
                match first.and_then(|at| self.lanes[index].line.remove(at)) {
                    None if self.lanes[index].dropping.is_empty() => break,
                    None => self.lanes[index].finish_dropping(),
                    Some(Waiter::Due(task)) => self.enqueue(Task {
                        arriving: true,
                        ..task
                    }),
                    Some(caller) => {
                        self.lanes[index].permits += 1;
                        self.woken.push_back((index, caller, Answer::Ok));
                    }
                }
            }
        }
    }

    // Running.

    /// The tasks that a free thread may take next.
    pub fn candidates(&self) -> Vec<Task> {
        let startable = |visible: fn(&Task) -> bool| {
            self.lanes
                .iter()
                .flat_map(move |lane| lane.startable(visible))
        };
        let top = startable(|task| !task.arriving)
            .map(|task| self.level(&task))
            .max();
        let all = startable(|_| true)
            .chain(startable(|task| !task.arriving))
            .chain(startable(|task| !task.follows_a_drop));
        let has_shared_thread = self.has_shared_thread();
        let has_thread = |task: &Task| {
            let lane = &self.lanes[task.lane];
            lane.running.len() < lane.fairness.reserved
                || has_shared_thread && Some(self.level(task)) >= top
        };
        all.filter(has_thread).collect()
    }

    pub fn level(&self, task: &Task) -> Priority {
        self.lanes[task.lane].level(task)
    }

    pub fn start(&mut self, task: Task) {
        self.lanes[task.lane].withdraw(task.id);
        self.lanes[task.lane].running.push(task);
    }

    pub fn finish(&mut self, task: Task) {
        let lane = &mut self.lanes[task.lane];
        lane.running.retain(|other| other.id != task.id);
        lane.counts.completed += 1;
        lane.counts.panicked += u64::from(task.panics);
        if !task.periodic {
            self.end_run(task, task.signalled || self.stopped);
        } else if task.signalled || self.closed {
            self.end(task, Outcome::Cancelled);
        } else {
            lane.scheduled.push(task);
        }
        self.fit_threads();
    }

    /// Ends a poll that leaves a running future pending.
    pub fn suspend(&mut self, task: Task) {
        let lane = &mut self.lanes[task.lane];
        lane.running.retain(|other| other.id != task.id);
        if task.signalled || self.stopped {
            lane.dropping.push(task);
            self.end(task, Outcome::Cancelled);
        } else {
            lane.suspended.push(Task {
                paused: true,
                woken: false,
                ..task
            });
            if task.woken {
                self.wake(task);
            }
        }
        self.fit_threads();
    }

    /// A suspended future goes to the back of the queue, however full that is.
    pub fn wake(&mut self, Task { id, lane, .. }: Task) {
        let lane = &mut self.lanes[lane];
        (lane.running.iter_mut()).for_each(|task| task.woken |= task.id == id);
        if let Some(at) = lane.suspended.iter().position(|task| task.id == id) {
            lane.queue.push(lane.suspended.remove(at));
        }
    }

    pub fn run_job(&mut self, Job { task, rejected }: Job) {
        self.lanes[task.lane].counts.caller_ran += u64::from(rejected);
        self.end_run(task, rejected && self.stopped);
    }

    fn end_run(&mut self, task: Task, saw_cancel: bool) {
        self.end(
            task,
            if task.panics {
                Outcome::Panicked
            } else {
                Outcome::Value { saw_cancel }
            },
        );
    }

    // The other ways out.

    pub fn end(&mut self, task: Task, outcome: Outcome) {
        let counts = &mut self.lanes[task.lane].counts;
        counts.cancelled += u64::from(outcome == Outcome::Cancelled);
        counts.discarded += u64::from(outcome == Outcome::Discarded);
        counts.expired += u64::from(outcome == Outcome::Expired);
        self.ended.push((task.id, outcome));
    }

    /// Returns whether the task was kept from starting, or the series was ended by this call.
    pub fn cancel(&mut self, task: Task) -> bool {
        let was_job = self.take_job(task.id).is_some();
        let lane = &mut self.lanes[task.lane];
        if let Some(running) = lane.running.iter_mut().find(|other| other.id == task.id) {
            return !mem::replace(&mut running.signalled, true) && task.periodic;
        }
        let is_own = |other: &Task| other.id == task.id && other.paused;
        if lane.queue.iter().chain(&lane.suspended).any(is_own) {
            lane.suspended.retain(|other| other.id != task.id);
            lane.withdraw(task.id);
            lane.dropping.push(task);
            self.end(task, Outcome::Cancelled);
            return false;
        }
        let kept = was_job || lane.withdraw(task.id);
        if kept {
            self.end(task, Outcome::Cancelled);
        }
        kept
    }

    /// Returns how many tasks it has dropped or asked to stop, and those whose submitters were in line.
    pub fn cancel_tenant(&mut self, index: usize, tenant: u8) -> (usize, Vec<Task>) {
        let is_own = |task: &Task| task.lane == index && task.tags.tenant == Some(tenant);
        let (lane, mut dismissed) = (&mut self.lanes[index], Vec::new());
        lane.line.retain(|waiter| match waiter {
            Waiter::Async(task) if is_own(task) => {
                dismissed.push(*task);
                false
            }
            _ => true,
        });
        let running = lane.running.iter().filter(|task| !task.signalled);
        let jobs = self.jobs.iter().map(|job| &job.task);
        let all = running
            .chain(&lane.queue)
            .chain(&lane.suspended)
            .chain(jobs);
        let accepted = Vec::from_iter(all.copied().filter(is_own));
        for &task in &accepted {
            self.cancel(task);
        }
        for &task in &dismissed {
            self.end(task, Outcome::Cancelled);
        }
        (accepted.len() + dismissed.len(), dismissed)
    }

    pub fn take_job(&mut self, id: Id) -> Option<Job> {
        let index = self.jobs.iter().position(|job| job.task.id == id)?;
        Some(self.jobs.remove(index))
    }

    pub fn shutdown(&mut self) {
        self.closed = true;
        for index in 0..self.lanes.len() {
            for task in mem::take(&mut self.lanes[index].scheduled) {
                self.end(task, Outcome::Cancelled);
            }
            for waiter in mem::take(&mut self.lanes[index].line) {
                match waiter {
                    Waiter::Due(task) => self.enqueue(Task {
                        arriving: true,
                        ..task
                    }),
                    caller => self.woken.push_back((index, caller, Answer::ShutDown)),
                }
            }
        }
        self.fit_threads();
    }

    /// Returns the tasks that are handed back, each workload's oldest first.
    pub fn shutdown_now(&mut self) -> Vec<Task> {
        self.shutdown();
        self.stopped = true;
        let queued = self
            .lanes
            .iter_mut()
            .flat_map(|lane| [mem::take(&mut lane.queue), mem::take(&mut lane.suspended)].concat());
        let (pinned, jobs): (Vec<_>, _) = queued.partition(Task::is_pinned);
        pinned
            .into_iter()
            .for_each(|task| self.end(task, Outcome::Cancelled));
        self.jobs.extend(jobs.iter().map(|&task| Job {
            task,
            rejected: false,
        }));
        self.fit_threads();
        jobs
    }
}
