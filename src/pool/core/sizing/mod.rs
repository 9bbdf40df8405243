//! When to start a thread and when to let one go.

mod ramp;
mod trials;
mod window;

use std::time::Duration;

pub(super) use ramp::{Controller, Cpu, Demand};

use super::load::Load;
use crate::config::{Config, Growth, WorkloadConfig};
use window::Window;

/// How long a thread idles after shutdown while tasks still run, since their batches may go on.
const CLOSING_KEEP_ALIVE: Duration = Duration::from_millis(10);

/// The part of a [`Config`] that is about threads.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub(crate) core: usize,
    pub(crate) max: usize,
    keep_alive: Duration,
    core_timeout: bool,
    growth: Growth,
    /// The same, unless the sizes leave no choice.
    order: Growth,
}

/// One interval in the life of one workload of an adaptive pool.
#[derive(Clone, Copy)]
struct Sample {
    window: Window,
    /// No ceiling keeps the pool below so many threads.
    floor: usize,
    /// How many workers had one of its tasks at its end, and were not stuck.
    threads: usize,
    /// Tasks were waiting or being refused.
    is_short: bool,
    /// That was at its ceiling or at the pool's maximum.
    is_capped: bool,
}

impl Sizes {
    pub(crate) fn of(config: &Config) -> Self {
        Self {
            core: config.core_threads,
            max: config.max_threads,
            keep_alive: config.keep_alive,
            core_timeout: config.core_timeout,
            growth: config.growth,
            order: match config.core_threads.max(1) < config.max_threads {
                true => config.growth,
                false => Growth::ThreadsFirst,
            },
        }
    }

    pub(crate) fn with(self, default: &WorkloadConfig) -> Config {
        Config {
            core_threads: self.core,
            max_threads: self.max,
            keep_alive: self.keep_alive,
            core_timeout: self.core_timeout,
            growth: self.growth,
            queue_capacity: default.queue_capacity,
            max_wait: default.max_wait,
            rejection_policy: default.rejection_policy.clone(),
        }
    }

    /// Up to this many threads, a task gets one under any growth order.
    pub(super) fn floor(&self) -> usize {
        self.core.max(1)
    }

    /// Whether there is a choice of sizes for the pool to make.
    pub(super) fn adapts(&self) -> bool {
        self.order == Growth::Adaptive
    }

    pub(super) fn queues_first(&self) -> bool {
        self.order == Growth::QueueFirst
    }

    /// The target of a pool that has `workers`, until it learns better.
    pub(super) fn first_target(&self, workers: usize) -> usize {
        if self.adapts() {
            workers.clamp(self.floor(), self.max)
        } else {
            self.max
        }
    }

    /// How many threads idleness never removes.
    pub(super) fn lasting(&self) -> usize {
        if self.core_timeout { 0 } else { self.core }
    }

    /// The one growth decision: whether a pool of `threads` is to start another for its `demand`.
    ///
    /// For a submit, `newcomer` is the load of the task's own workload, in which the task counts as
    /// urgent if it is. The other workloads' tasks may take the free threads first.
    #[inline]
    pub(super) fn lacks_thread(
        &self,
        threads: usize,
        demand: &Load,
        newcomer: Option<&Load>,
    ) -> bool {
        let is_below_core = threads < self.floor();
        let wanted = |load: &Load| match is_below_core || !self.queues_first() {
            true => load.startable,
            false => load.pressing,
        };
        let free = threads.saturating_sub(demand.busy);
        threads < self.max
            && match newcomer {
                None => wanted(demand) > free,
                Some(own) => {
                    let others = demand.startable.saturating_sub(own.startable);
                    is_below_core || wanted(own) > 0 && wanted(own) + others > free
                }
            }
    }

    /// How long one of `threads` may idle before it retires.
    pub(super) fn idle_limit(&self, threads: usize, is_open: bool, has_tasks: bool) -> Duration {
        match is_open {
            true if threads <= self.lasting() => Duration::MAX,
            true => self.keep_alive,
            false if has_tasks => CLOSING_KEEP_ALIVE,
            false => Duration::ZERO,
        }
    }
}
