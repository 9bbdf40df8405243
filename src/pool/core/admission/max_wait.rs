//! The bound on a workload's queue that `max_wait` sets.
//!
//! A newcomer's wait is the expected time of the tasks ahead of it, over the threads that will work
//! them off. That holds first in, first out, and the queue keeps to that order for tasks that have
//! waited most of `max_wait`. A tenant may fill less of the time the more it has had. That leaves room for the
//! light ones, and evens out the heavy ones.

use std::time::Duration;

use super::Applicant;
use crate::error::{Overload, Refusal};
use crate::pool::core::queue::{Flag, Phase, Queue, Tenant};
use crate::priority::Priority;
use crate::sync::Instant;
use crate::task::{OrderKey, Weight};

/// The pace is remembered for this many times `max_wait`.
const MEMORY: f64 = 2.0;
/// The pace may be this many nanoseconds out of date.
const GRAIN: u64 = 10_000;
/// The least part of `max_wait` that any tenant may fill.
pub(super) const LEAST: f64 = 0.1;

/// The threads that a workload can count on.
#[derive(Clone, Copy)]
pub(crate) struct Supply {
    /// How many run its tasks now.
    pub(crate) busy: usize,
    /// How many of those are above a ceiling, and will take no other task.
    pub(crate) surplus: usize,
    /// How many more are free for it, or would be started.
    pub(crate) free: usize,
    /// Its even part of the threads, which it will get as others' tasks end.
    pub(crate) part: f64,
    /// The most tasks' worth of work that gets done at once, however many threads there are.
    pub(crate) speed: f64,
}

/// The expected seconds of the tasks that have started, over the seconds for which some have waited.
/// It shows what the count of threads does not: threads that hang, and prices that are wrong.
#[derive(Clone, Copy, Default)]
struct Pace {
    started: f64,
    waited: f64,
}

#[derive(Default)]
pub(crate) struct TimeBound {
    /// In seconds.
    max_wait: f64,
    paces: [Pace; 3],
    /// A bit for each priority at which tasks wait.
    waiting: u8,
    observed_at: Instant,
    faded_at: Instant,
    last_start: Instant,
}

impl TimeBound {
    pub(crate) fn set(&mut self, max_wait: Duration) {
        self.max_wait = max_wait.as_secs_f64();
    }

    pub(super) fn seconds(&self) -> f64 {
        self.max_wait
    }

    #[inline]
    pub(crate) fn note_start(&mut self, level: Priority, cost: f32, now: Instant) {
        self.paces[level as usize].started += f64::from(cost);
        self.last_start = now;
    }

    /// Notes how many tasks of each priority wait for a thread from `now` on.
    #[inline(always)]
    pub(crate) fn observe(&mut self, waiting: [usize; 3], now: Instant) {
        let waiting = (0..3).fold(0, |bits, it| bits | u8::from(waiting[it] > 0) << it);
        if waiting != self.waiting || now.nanos_since(self.observed_at) > GRAIN {
            self.integrate(now);
            self.waiting = waiting;
        }
    }

    #[inline(never)]
    fn integrate(&mut self, now: Instant) {
        let (memory, age) = (MEMORY * self.max_wait, now.seconds_since(self.faded_at));
        if age > memory / 4.0 {
            let factor = (-age / memory).exp();
            for pace in &mut self.paces {
                (pace.started, pace.waited) = (factor * pace.started, factor * pace.waited);
            }
            self.faded_at = now;
        }
        let passed = now.seconds_since(self.observed_at).min(memory);
        for (level, pace) in self.paces.iter_mut().enumerate() {
            pace.waited += passed * f64::from(self.waiting >> level & 1);
        }
        self.observed_at = now;
    }

    /// The part of the recent time in which tasks of this priority have waited.
    fn pressure(&self, level: Priority) -> f64 {
        (self.paces[level as usize].waited / (MEMORY * self.max_wait)).min(1.0)
    }

    /// Whether a newcomer would start in time. One with nothing ahead of it always may try.
    pub(super) fn check(
        &self,
        queue: &Queue,
        applicant: &Applicant,
        tenant: Option<&Tenant>,
        supply: Supply,
        now: Instant,
    ) -> Result<(), Refusal> {
        // A job that splits itself up runs its own parts as it joins them, so they never wait.
        if applicant.is_subtask && queue.has_only_subtasks() {
            return Ok(());
        }
        let standing = queue.tenants().standing(tenant, now);
        // A queue that is often empty needs no margin, and one would keep the refusals going.
        let eased = |it: f64| part_for(it * self.pressure(applicant.level)).min(1.0);
        let part_of = |it: Option<f64>| it.map_or(1.0, |it| part_for(it).max(eased(it)));
        let part = part_of(standing);
        // The queue of a key or of a tenant's limit has no room to keep for others, only the margin.
        let own_part = standing.map_or(1.0, |_| 0.5);
        let within = |wait: f64, part: f64, overload| match wait - part * self.max_wait {
            excess if excess > 0.0 => Err(Refusal::after(overload, excess)),
            _ => Ok(()),
        };
        let blame = standing.map_or(1.0, |it| it.min(1.0));
        let (wait, step) = self.wait_for_thread(queue, applicant.level, blame, supply, now);
        // It is the tenant's own doing if one that has had nothing would get in.
        let for_newcomers = part_of(queue.tenants().standing(None, now));
        match applicant.tenant.is_some() && wait <= for_newcomers * self.max_wait {
            true => within(wait, part, Overload::Tenant)?,
            false => within(wait, part, Overload::MaxWait)?,
        }
        let for_limit = tenant.and_then(|it| wait_for_limit(queue, it, applicant.level, now));
        within(for_limit.unwrap_or(0.0), own_part, Overload::Tenant)?;
        let for_key = (applicant.key).and_then(|it| wait_for_key(queue, it, step, now));
        within(for_key.unwrap_or(0.0), own_part, Overload::OrderKey)
    }

    /// The seconds until a thread would be free for a newcomer, and those from one start to the next.
    /// What is in doubt counts against it by its `blame`, from 0 for a light tenant to 1.
    fn wait_for_thread(
        &self,
        queue: &Queue,
        level: Priority,
        blame: f64,
        supply: Supply,
        now: Instant,
    ) -> (f64, f64) {
        let (mut ahead, mut tasks, mut seconds, mut heavy) = (0, 0, 0.0, 0.0);
        for level in level as usize..3 {
            let backlog = queue.backlog()[level];
            ahead += queue.tenants().startable()[level] + backlog.granted;
            (tasks, seconds) = (tasks + backlog.tasks, seconds + backlog.seconds);
            heavy += queue.limit().seconds_for(backlog);
        }
        let first = queue.peek(now).map_or(Weight::ONE, |it| queue.weight(it));
        let room = supply.free.min(queue.limit().room_for(first));
        if ahead <= room {
            return (0.0, 0.0);
        }
        let mut threads = (supply.busy as f64).max(if room == 0 { supply.part } else { 0.0 });
        let pace = self.paces[level as usize];
        if pace.waited > self.max_wait / 2.0 {
            threads = threads.min(pace.started / pace.waited);
        }
        let speed = (threads + room as f64).min(supply.speed).max(1e-3);
        let step = ((seconds / speed).max(heavy) / tasks as f64).max(1e-9);
        // A queue that has stood still, or is late already, is slower than its prices say.
        let waited = queue
            .waiting_since()
            .map_or(0.0, |at| now.seconds_since(at));
        let stall = waited.min(now.seconds_since(self.last_start));
        let ahead = (tasks - room) as f64 * step;
        let doubt = ahead.min(stall) + supply.surplus as f64 * step;
        let lateness = (waited - self.max_wait).max(0.0);
        (ahead.max(stall) + blame * doubt + lateness, step)
    }
}

/// The part of `max_wait` that a tenant with this standing may fill: about all of it up to half a share,
/// and a quarter at a whole one. A longer queue would get no more done in an overload, and the margin
/// covers the tasks that take longer than their price.
fn part_for(standing: f64) -> f64 {
    LEAST + 1.15 / (1.0 + 7.0 * standing.powi(4))
}

/// A newcomer waits for its tenant's limit only if the tasks that are ready ahead of it would fill that.
fn wait_for_limit(queue: &Queue, tenant: &Tenant, level: Priority, now: Instant) -> Option<f64> {
    let (limit, room) = (tenant.limit()?, tenant.room());
    if tenant.ready_from(level) < room.max(1) {
        return None;
    }
    let staying = tenant.waiting().checked_sub(room).filter(|&it| it > 0)?;
    let seconds = tenant.backlog(now).max(1e-9) * staying as f64 / tenant.waiting() as f64;
    Some(seconds / limit as f64 + now.seconds_since(queue.stalled_since(tenant)?))
}

/// The tasks of a key run one after another, and each first waits a `step` for its thread.
fn wait_for_key(queue: &Queue, key: OrderKey, step: f64, now: Instant) -> Option<f64> {
    let (_, seconds) = Some(queue.backlog_of(key, step)).filter(|&(tasks, _)| tasks > 1)?;
    let first = &queue[queue.turn_of(key)?];
    // A first task that has outlasted its price is taken to go on for as long again.
    let (price, age) = (f64::from(first.cost()), now.seconds_since(first.since()));
    let correction = match first.phase() {
        _ if first.is(Flag::Polled) => now.seconds_since(queue.turn_since(key)?),
        Phase::Queued => 0.0,
        _ if age < price => -age,
        _ => age - price,
    };
    Some((seconds + correction).max(1e-9))
}
