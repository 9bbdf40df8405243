//! How many threads one workload of an adaptive pool may use: its *allowance*.
//!
//! While its tasks wait, the pool looks every few milliseconds at the threads that run the others. A
//! thread that is blocked leaves its core to another, so the allowance grows with the blocked threads,
//! and stops once enough are runnable to fill the cores. That keeps up with any load that fits.
//!
//! It cannot tell a sleep, which more threads overlap, from a lock or a full server, which they do
//! not. Only throughput shows that, so in a lasting overload [`trials`](super::trials) set a ceiling.

use super::Sample;
use super::trials::Trials;
use crate::pool::core::cost::Mean;
use crate::sync::Instant;

/// How many runnable threads fill a core: at first, and once they have for [`LASTING`] seconds.
const PER_CORE: f64 = 2.5;
const PER_CORE_LASTING: f64 = 2.0;
const LASTING: f64 = 0.5;
/// Tasks that block come back at random moments, so the cores stay busy only if this many more threads
/// are runnable for each that is blocked.
const PER_BLOCKED: f64 = 0.2;
/// The CPU counts as full, for admission too, after this many samples in a row have said so.
const SURE: u8 = 3;
/// A run that starts beside no more than this many others shows what tasks cost without a crowd.
const UNCROWDED: usize = 4;
/// Sampling stops after this many seconds in which no task has waited.
const CALM: f64 = 1.0;

/// What the system says of the CPU, for one workload.
#[derive(Clone, Copy)]
pub(crate) struct Cpu {
    /// Its part of the cores that the process may use.
    pub(crate) cores: f64,
    /// The share of its threads that are on a core or waiting for one.
    pub(crate) runnable: Option<f64>,
    /// The whole pool has as many runnable threads as is of any use.
    pub(crate) is_exhausted: bool,
}

/// How one workload stands at a sample.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    /// How many workers run its tasks, and the most that could.
    pub(crate) threads: usize,
    pub(crate) max: usize,
    /// It has tasks that wait only for a thread, and some of them only for its allowance.
    pub(crate) is_waiting: bool,
    pub(crate) is_starved: bool,
}

#[derive(Default)]
pub(crate) struct Controller {
    /// How many threads the workload may use beyond its first.
    extra: usize,
    /// How many that rose by at the last sample.
    step: f64,
    /// A moving mean of `Cpu::runnable`.
    runnable: Option<f64>,
    /// For how many samples and seconds the CPU has been full, and with how many threads.
    full_samples: u8,
    full_seconds: f64,
    enough: usize,
    trials: Trials,
    uncrowded: Mean,
    // What has happened since the last sample.
    sampled_at: Option<Instant>,
    finished: u32,
    run_seconds: f64,
    has_refused: bool,
    calm: f64,
    is_holding: bool,
}

impl Controller {
    #[inline]
    pub(crate) fn allowance(&self) -> usize {
        (self.extra + 1).min(self.trials.ceiling().unwrap_or(usize::MAX))
    }

    /// The most threads that the workload would get, if more are known not to help it.
    pub(crate) fn known_bound(&self) -> Option<usize> {
        let cpu = (self.full_samples >= SURE).then_some(self.enough);
        cpu.into_iter().chain(self.trials.ceiling()).min()
    }

    /// The most threads that it gives to tasks which only compute.
    pub(crate) fn bound_for(cores: f64) -> usize {
        (PER_CORE * cores) as usize
    }

    /// Whether it has seen that tasks wait, and has no thread to add for them.
    #[inline]
    pub(crate) fn is_holding(&self) -> bool {
        self.is_holding
    }

    /// Whether it wants more samples.
    #[inline]
    pub(crate) fn is_watching(&self) -> bool {
        self.sampled_at.is_some()
    }

    pub(crate) fn watch(&mut self, now: Instant) {
        (self.sampled_at, self.calm) = (Some(now), 0.0);
        (self.finished, self.run_seconds) = (0, 0.0);
    }

    /// For a pool that becomes adaptive while the workload has `threads`.
    pub(crate) fn restart(&mut self, threads: usize) {
        *self = Self::default();
        self.extra = threads.saturating_sub(1);
    }

    pub(crate) fn note_refusal(&mut self) {
        self.has_refused = true;
    }

    /// A run that started beside `crowd` others has ended after `seconds`. If no task waits, `idle`
    /// says how many still run. The allowance follows those down, so the next burst is looked at anew.
    #[inline]
    pub(crate) fn note_run(
        &mut self,
        seconds: f64,
        crowd: usize,
        idle: Option<usize>,
        now: Instant,
    ) {
        self.finished = self.finished.saturating_add(1);
        self.run_seconds += seconds;
        if crowd <= UNCROWDED {
            self.uncrowded.add(seconds as f32, now);
        }
        if let Some(running) = idle {
            self.extra = self.extra.min(2 * running);
            self.is_holding &= running > 0;
        }
    }

    /// Returns why the pool needs
    /// fewer threads than it did, if it does.
    pub(crate) fn sample(
        &mut self,
        Demand {
            threads,
            max,
            is_starved,
            is_waiting,
        }: Demand,
        cpu: Cpu,
        now: Instant,
    ) -> Option<&'static str> {
        let has_refused = std::mem::take(&mut self.has_refused);
        let sample = Sample {
            seconds: now.seconds_since(self.sampled_at.replace(now)?),
            finished: std::mem::take(&mut self.finished),
            run_seconds: std::mem::take(&mut self.run_seconds),
            threads,
            // A short queue is often empty although the pool is too small, and refusals show that.
            has_backlog: is_starved
                || is_waiting && threads >= max
                || has_refused && self.known_bound().is_some(),
        };
        let is_crowded = sample.has_backlog && self.follow_cpu(&sample, cpu);
        self.calm = if sample.has_backlog {
            0.0
        } else {
            self.calm + sample.seconds
        };
        if self.calm > 0.05 {
            (self.full_samples, self.full_seconds, self.runnable) = (0, 0.0, None);
        }
        if self.calm > CALM || self.calm > 0.1 && threads <= UNCROWDED {
            (self.sampled_at, self.trials) = (None, Trials::default());
        }
        let computes = self.full_samples > 0 && threads <= Self::bound_for(cpu.cores) + 1;
        let is_full = self.full_seconds > 0.0;
        let uncrowded = self.uncrowded.get(1).map(f64::from);
        let verdict = (self.trials).observe(
            &sample,
            uncrowded.filter(|_| !computes),
            is_full,
            computes,
            max,
        );
        self.extra = self.extra.min(max - 1);
        let is_at_bound = threads >= self.trials.ceiling().unwrap_or(max)
            || threads < self.allowance() && self.step == 0.0;
        self.is_holding = sample.has_backlog && (self.full_samples >= SURE || is_at_bound);
        verdict.or(is_crowded.then_some("threads compete for the CPU"))
    }

    /// Sets the allowance from the threads' states. Returns whether that is below the threads.
    fn follow_cpu(&mut self, sample: &Sample, cpu: Cpu) -> bool {
        let (threads, seen) = (sample.threads as f64, cpu.runnable.unwrap_or(0.0));
        let weight = if self.full_seconds > LASTING {
            0.1
        } else {
            0.5
        };
        let mean = self
            .runnable
            .map_or(seen, |mean| mean + weight * (seen - mean));
        self.runnable = Some(mean);
        let per_core = if self.full_seconds > LASTING {
            PER_CORE_LASTING
        } else {
            PER_CORE
        };
        let budget = (per_core * cpu.cores).floor().max(1.0);
        let room = |share: f64| budget + PER_BLOCKED * (1.0 - share) * threads - share * threads;

        if room(mean) < 1.0 || cpu.is_exhausted && mean > 0.5 {
            let enough = threads + room(mean).min(0.0).max(-threads / 2.0).round();
            self.enough = (enough as usize).max(1);
            // One sample that finds room after all is reason to look again soon.
            self.full_samples = if seen < mean / 4.0 {
                0
            } else {
                self.full_samples.saturating_add(1)
            };
            self.full_seconds += sample.seconds;
            (self.extra, self.step) = (self.enough - 1, 0.0);
            return self.enough < sample.threads;
        }
        self.full_seconds = (self.full_seconds - 4.0 * sample.seconds).clamp(0.0, 2.0 * LASTING);
        self.full_samples = if self.full_seconds > LASTING / 2.0 {
            self.full_samples
        } else {
            0
        };
        // Each step is at most three times the last, so threads that hang do not let in a crowd.
        let share = mean.max(seen);
        let (runnable, blocked) = (share * threads, (1.0 - share) * threads);
        let by_blocked = (2.0 * (blocked - 4.0 * runnable)).clamp(0.0, 3.0 * self.step + budget);
        let step = (room(share).min(budget).max(0.0) + by_blocked).floor();
        self.step = if sample.threads >= self.allowance() {
            step
        } else {
            0.0
        };
        if self.step > 0.0 {
            self.extra = sample.threads + self.step as usize - 1;
            self.enough = self.extra + 1;
        }
        false
    }
}
