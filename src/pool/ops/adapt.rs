//! Sampling an adaptive pool on the timer's thread, and moving its target.
//!
//! # Why no backlog goes unseen
//!
//! Under a lease, tasks join a backlog without the pool's lock, so sampling cannot wait for one.
//! It runs for as long as a task is queued or running. It stops only under the lock, when none is,
//! and recalls every lease as it does. So the next task's submitter takes the lock, and releasing
//! that with the task still there starts the sampling again.

use std::mem;
use std::time::Duration;

use super::lock::{Locked, lock};
use crate::pool::Pool;
use crate::pool::threads::Sensors;
use crate::pool::threads::adaptive::{Controller, Decision, Reason, Sample};
use crate::pool::timer::Chore;
use crate::pool::workload::DEFAULT;
use crate::sync::Instant;
use crate::unwind::event;

/// The time between samples.
const INTERVAL: Duration = Duration::from_millis(50);

/// What the timer's thread keeps between samples.
#[derive(Default)]
pub(super) struct Sampler {
    controller: Controller,
    sensors: Sensors,
    /// The totals at the last sample, unless sampling has stopped since.
    last: Option<Totals>,
}

#[derive(Clone, Copy)]
struct Totals {
    at: Instant,
    completed: u64,
    /// How often a submitter found no place.
    turned_away: u64,
}

impl Sampler {
    pub(super) fn sample(&mut self, mut pool: Locked<'_>) {
        let shared = pool.pool();
        pool.scheduler.collect();
        let (stats, load) = {
            let workloads = pool.scheduler.workloads();
            (workloads.stats(), *workloads.total())
        };
        let now = Totals {
            at: Instant::now(),
            completed: stats.completed,
            turned_away: stats.saturated + stats.rejected,
        };
        let (threads, is_active) = (pool.roster.threads(), pool.scheduler.is_active());
        let state = pool.roster.target_mut();
        let (target, bounds, lapsed) = (state.get(), state.bounds(), state.take_lapsed());
        let goes_on = state.adapts() && is_active;
        let last = mem::replace(&mut self.last, goes_on.then_some(now));
        let completed = last.map_or(0, |it| {
            state.within(now.completed - it.completed, load.busy)
        });
        if goes_on {
            pool.request(Chore::Sample, now.at.saturating_add(INTERVAL));
        } else {
            state.stop_sampling();
            pool.scheduler.recall_all();
        }
        drop(pool);

        if let Some(from) = lapsed {
            let reason = Reason::Idle;
            report(shared, from, Decision { target, reason });
        }
        let last = match last {
            _ if !goes_on => return,
            None => return self.sensors.start(&shared.thread_ids),
            Some(last) => last,
        };
        let seconds = (now.at - last.at).as_secs_f64();
        // A short queue is often empty although the pool is too small, and then refusals show it.
        let is_short = load.runnable > load.free_of(threads) || now.turned_away > last.turned_away;
        let sample = Sample {
            seconds,
            completed,
            running: load.busy,
            backlog: threads >= target && is_short,
            target,
            bounds,
            cpu: self.sensors.read(&shared.thread_ids, seconds),
        };
        let decision = self.controller.decide(&sample);
        if let Some(decision) = decision.filter(|it| retarget(lock(shared), target, it.target)) {
            report(shared, target, decision);
        }
    }
}

/// Returns false if the pool has been reconfigured so that the decision no longer applies.
fn retarget(mut pool: Locked<'_>, from: usize, to: usize) -> bool {
    if !pool.roster.target_mut().replace(from, to) {
        return false;
    }
    // Leases were granted for the old target.
    pool.scheduler.recall_all();
    pool.scheduler.workloads_mut().touch(DEFAULT);
    if pool.roster.has_surplus() {
        pool.nudge_sleepers();
    }
    true
}

fn report(pool: &Pool, from: usize, Decision { target, reason }: Decision) {
    let (pool, reason) = (pool.name(), reason.as_str());
    event!(
        DEBUG,
        pool,
        from,
        to = target,
        reason,
        "thread target changed"
    );
}
