//! When to start a thread and when to let one go, as pure functions of the load.

use std::time::Duration;

use crate::config::{Config, Growth, WorkloadConfig};
use crate::pool::workload::Load;

/// How long a thread idles after shutdown while tasks still run, since their batches may go on.
const LINGER: Duration = Duration::from_millis(10);

/// The part of a [`Config`] that is about threads.
#[derive(Clone, Copy)]
pub(in crate::pool) struct Sizes {
    pub(in crate::pool) core: usize,
    pub(in crate::pool) max: usize,
    keep_alive: Duration,
    core_timeout: bool,
    growth: Growth,
}

/// A task that is about to be queued, as the load of its workload before and after.
#[derive(Clone, Copy)]
pub(in crate::pool) struct Newcomer {
    pub(in crate::pool) before: Load,
    pub(in crate::pool) after: Load,
    /// It is of high priority.
    pub(in crate::pool) urgent: bool,
}

/// How many more tasks a workload can queue with no thread being called for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::pool) enum Headroom {
    /// Any number.
    Unlimited,
    /// As many as its queue has slots left.
    Queue,
    /// As many as there are threads free, whichever workloads take them.
    Threads,
    None,
}

impl Sizes {
    pub(in crate::pool) fn of(config: &Config) -> Self {
        Self {
            core: config.core_threads,
            max: config.max_threads,
            keep_alive: config.keep_alive,
            core_timeout: config.core_timeout,
            growth: config.growth,
        }
    }

    pub(in crate::pool) fn with(self, default: &WorkloadConfig) -> Config {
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

    /// How many threads idleness never removes.
    pub(in crate::pool) fn lasting(&self) -> usize {
        if self.core_timeout { 0 } else { self.core }
    }

    /// The lowest and the highest target.
    pub(in crate::pool) fn target_bounds(&self) -> (usize, usize) {
        match self.growth {
            Growth::Adaptive => (self.core.max(1), self.max),
            _ => (self.max, self.max),
        }
    }

    /// Whether a pool of `threads` is to start another, for what is queued or for a newcomer.
    #[inline]
    pub(in crate::pool) fn should_spawn(
        &self,
        threads: usize,
        target: usize,
        total: &Load,
        newcomer: Option<Newcomer>,
    ) -> bool {
        if threads >= self.max {
            return false;
        }
        let (below_core, free) = (threads < self.core.max(1), total.free_of(threads));
        let eager = below_core || self.growth != Growth::QueueFirst && threads < target;
        let pressing = |load: &Load, urgent| match eager || urgent {
            true => load.runnable,
            false if threads >= target => load.urgent,
            false => load.pressing,
        };
        let Some(Newcomer {
            before,
            after,
            urgent,
        }) = newcomer
        else {
            return pressing(total, false) > free;
        };
        // The other workloads' tasks may take the free threads first.
        let (own, others) = (
            pressing(&after, urgent),
            total.runnable.saturating_sub(before.runnable),
        );
        below_core || own > 0 && own + others > free
    }

    /// How far [`should_spawn`](Self::should_spawn) is sure to say no to newcomers.
    pub(in crate::pool) fn headroom(
        &self,
        threads: usize,
        target: usize,
        urgent: bool,
    ) -> Headroom {
        match self.growth {
            _ if threads >= self.max || threads >= target && !urgent => Headroom::Unlimited,
            _ if threads < self.core.max(1) => Headroom::None,
            Growth::QueueFirst if !urgent => Headroom::Queue,
            _ => Headroom::Threads,
        }
    }

    /// How many threads a pool of `threads` would start only for tasks beyond a queue's bound.
    pub(in crate::pool) fn kept_for_overflow(&self, threads: usize) -> usize {
        match self.growth {
            Growth::QueueFirst => self.max.saturating_sub(threads),
            _ => 0,
        }
    }

    /// How long one of `threads` may idle before it retires.
    pub(in crate::pool) fn idle_limit(&self, threads: usize, open: bool, busy: bool) -> Duration {
        match open {
            true if threads <= self.lasting() => Duration::MAX,
            true => self.keep_alive,
            false if busy => LINGER,
            false => Duration::ZERO,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(growth: Growth) -> Sizes {
        Sizes::of(&Config {
            growth,
            ..Config::with_sizes(Some(2), Some(4))
        })
    }

    fn load(busy: usize, runnable: usize, pressing: usize) -> Load {
        Load {
            busy,
            runnable,
            pressing,
            ..Load::default()
        }
    }

    #[test]
    fn above_the_core_only_pressing_tasks_grow_a_queue_first_pool() {
        let (queue, threads) = (sizes(Growth::QueueFirst), sizes(Growth::ThreadsFirst));
        assert!(queue.should_spawn(1, 4, &load(1, 1, 0), None));
        assert!(!queue.should_spawn(2, 4, &load(2, 9, 0), None));
        assert!(queue.should_spawn(2, 4, &load(2, 9, 1), None));
        assert!(threads.should_spawn(2, 4, &load(2, 1, 0), None));
        assert!(!threads.should_spawn(2, 4, &load(1, 1, 0), None));
        assert!(!threads.should_spawn(4, 4, &load(4, 9, 9), None));
    }

    #[test]
    fn above_its_target_only_urgent_tasks_grow_an_adaptive_pool() {
        let (sizes, backlog) = (sizes(Growth::Adaptive), load(2, 9, 9));
        assert!(sizes.should_spawn(2, 3, &load(2, 1, 0), None));
        assert!(!sizes.should_spawn(2, 2, &backlog, None));
        assert!(sizes.should_spawn(
            2,
            2,
            &Load {
                urgent: 1,
                ..backlog
            },
            None
        ));
    }

    #[test]
    fn an_urgent_newcomer_does_not_count_on_a_thread_that_others_wait_for() {
        let newcomer = |urgent| {
            let (before, after) = (load(0, 0, 0), load(0, 1, 0));
            Some(Newcomer {
                before,
                after,
                urgent,
            })
        };
        let sizes = sizes(Growth::QueueFirst);
        assert!(sizes.should_spawn(2, 4, &load(1, 1, 0), newcomer(true)));
        assert!(!sizes.should_spawn(2, 4, &load(1, 0, 0), newcomer(true)));
        assert!(!sizes.should_spawn(2, 4, &load(1, 1, 0), newcomer(false)));
    }
}
