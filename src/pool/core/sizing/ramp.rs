//! How many threads one workload of an adaptive pool may use: its *allowance*.
//!
//! While its tasks wait, the pool looks every few milliseconds at the threads that run the others. A
//! thread that is blocked leaves its core to another, so the allowance multiplies while the cores have
//! room. Once they are full, it moves to where a few threads are runnable for each core.
//!
//! A look cannot tell a sleep, which more threads overlap, from a lock or a full server, which they do
//! not. Only throughput shows that, so in a lasting overload [`trials`](super::trials) set a ceiling.

use std::mem;

use super::Sample;
use super::trials::Trials;
use super::window::Window;
use crate::sync::Instant;

/// How many runnable threads fill a core.
const PER_CORE: f64 = 2.0;
/// Tasks that block come back at random moments. So the cores stay busy only if more threads are
/// runnable, by this factor times the square root of those that are blocked.
const SAFETY: f64 = 1.5;
/// Once the cores are full, one look has this weight.
const WEIGHT: f64 = 0.3;
/// The time constant with which the peak of the blocked threads fades.
const FADING: f64 = 0.25;
/// Admission counts on more threads until the cores have been full for this many seconds.
const SURE: f64 = 0.02;
/// A run is stuck once it has lasted this many times the mean of the last hundred or two.
const STUCK: f64 = 10.0;
/// An overload has ended after this many seconds in which no task has waited.
const CALM: f64 = 0.1;

/// What the system says of the CPU, for one workload.
#[derive(Clone, Copy)]
pub(crate) struct Cpu {
    /// Its part of the cores that the process may use.
    pub(crate) cores: f64,
    /// The share of its threads that are on a core or waiting for one. It is `None` if all that is known
    /// is that the process fills its cores.
    pub(crate) runnable: Option<f64>,
}

/// How one workload stands at a sample.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    /// How many workers run its tasks, and the most that could beside the other workloads.
    pub(crate) threads: usize,
    pub(crate) reach: usize,
    /// How many it has under any ceiling, since the pool keeps its core threads busy.
    pub(crate) floor: usize,
    /// How many of them have run for longer than [`Controller::stuck_after`].
    pub(crate) stuck: usize,
    /// It has tasks that wait only for a thread.
    pub(crate) is_waiting: bool,
}

#[derive(Default)]
pub(crate) struct Controller {
    /// How many threads the CPU has room for, beyond the first.
    extra: f64,
    /// A moving mean of `Cpu::runnable`.
    runnable: f64,
    /// The most threads that have been blocked of late.
    blocked: f64,
    is_full: bool,
    /// For how many seconds the cores have been full of late, no task has waited, and no run has ended.
    full: f64,
    calm: f64,
    silence: f64,
    trials: Trials,
    is_holding: bool,
    /// The runs of late, and how many threads have been in one for far longer.
    recent: Window,
    stuck: usize,
    // What has happened since the last sample.
    sampled_at: Option<Instant>,
    window: Window,
    has_refused: bool,
}

impl Controller {
    pub(crate) fn allowance(&self) -> usize {
        (self.extra as u32 as usize + 1).min(self.ceiling().unwrap_or(usize::MAX))
    }

    /// The allowance for a task that is late. Only tasks that compute are reason to hold that back.
    pub(crate) fn allowance_if_late(&self) -> usize {
        (self.extra + 3.0 * self.blocked) as usize + 1
    }

    pub(crate) fn ceiling(&self) -> Option<usize> {
        Some(self.trials.ceiling()? + self.stuck)
    }

    /// The most threads that the workload would get, if more are known not to help it.
    pub(crate) fn known_bound(&self) -> Option<usize> {
        let by_cpu = (self.is_full && self.full > SURE).then(|| self.allowance());
        by_cpu.or(self.ceiling())
    }

    /// A run that has lasted this many seconds is stuck, and its thread is no capacity.
    pub(crate) fn stuck_after(&self) -> f64 {
        match self.recent.finished {
            0.0 => f64::INFINITY,
            _ => (STUCK * self.recent.latency()).max(0.05),
        }
    }

    /// The most threads that it gives to tasks which only compute.
    pub(crate) fn bound_for(cores: f64) -> usize {
        (PER_CORE * cores) as usize
    }

    /// Whether it has seen that tasks wait, and has no thread to add for them.
    pub(crate) fn is_holding(&self) -> bool {
        self.is_holding
    }

    /// Whether it wants more samples.
    pub(crate) fn is_watching(&self) -> bool {
        self.sampled_at.is_some()
    }

    pub(crate) fn watch(&mut self, now: Instant) {
        (self.sampled_at, self.calm, self.silence) = (Some(now), 0.0, 0.0);
        self.window = Window::default();
    }

    /// For a pool that becomes adaptive while the workload has `threads`.
    pub(crate) fn restart(&mut self, threads: usize) {
        *self = Self::default();
        self.extra = threads.saturating_sub(1) as f64;
    }

    /// Whether a task has been refused since the last sample.
    pub(crate) fn has_refused(&self) -> bool {
        self.has_refused
    }

    /// The share of its threads that have been runnable of late.
    pub(crate) fn runnable(&self) -> f64 {
        self.runnable
    }

    pub(crate) fn note_refusal(&mut self) {
        self.has_refused = true;
    }

    /// A run has ended after `seconds`. If no task waits, `idle` says how many still run. The allowance
    /// follows those down, so the next burst is looked at anew.
    #[inline]
    pub(crate) fn note_run(&mut self, seconds: f64, idle: Option<usize>) {
        self.window.add_run(seconds);
        if let Some(running) = idle {
            self.extra = self.extra.min(2.0 * running as f64);
            self.is_holding = false;
        }
    }

    /// Returns why the workload needs fewer threads than it did, if it does.
    pub(crate) fn sample(
        &mut self,
        demand: Demand,
        cpu: Option<Cpu>,
        now: Instant,
    ) -> Option<&'static str> {
        let Demand {
            threads,
            reach,
            stuck,
            is_waiting,
            ..
        } = demand;
        // A short queue is often empty although the pool is too small, and refusals show that.
        let is_short = mem::take(&mut self.has_refused) || is_waiting;
        let mut window = mem::take(&mut self.window);
        window.seconds = now.seconds_since(self.sampled_at.replace(now)?);
        window.thread_seconds = window.seconds * (threads - stuck) as f64;
        let sample = Sample {
            window,
            is_short,
            floor: demand.floor,
            threads: threads - stuck,
            is_capped: is_short && threads >= self.ceiling().unwrap_or(reach).min(reach),
        };
        self.stuck = stuck;
        self.recent += window;
        while self.recent.finished > 200.0 {
            self.recent = self.recent.halved();
        }
        let lasted =
            |seconds: f64, goes_on: bool| f64::from(goes_on) * (seconds + sample.window.seconds);
        self.calm = lasted(self.calm, !is_short);
        self.silence = lasted(self.silence, sample.window.finished == 0.0);
        if let Some(cpu) = cpu.filter(|_| is_short) {
            self.follow_cpu(&sample, cpu);
        } else if !is_short {
            self.full = (self.full - sample.window.seconds).max(0.0);
        }
        if self.calm > CALM {
            (self.blocked, self.full) = (0.0, 0.0);
            // Other workloads must know of threads that still compute, and only a sample lifts a ceiling.
            let is_done = (self.runnable <= 0.5 || threads <= 1) && self.ceiling().is_none();
            self.sampled_at.take_if(|_| is_done);
        }
        let has_ceiling = self.trials.observe(&sample, self.silence);
        let is_full = self.is_full && self.full > CALM / 2.0;
        self.is_holding = is_waiting && (is_full || sample.is_capped);
        (has_ceiling.then_some("fewer threads keep the throughput"))
            .or(is_full.then_some("threads compete for the CPU"))
    }

    /// Sets the allowance from the threads' states.
    fn follow_cpu(&mut self, sample: &Sample, cpu: Cpu) {
        let threads = (sample.threads + self.stuck) as f64;
        // Tasks may spin until a queued one has run, so a long silence earns threads, ever more slowly.
        let budget = PER_CORE * cpu.cores + self.silence.sqrt().floor();
        let weight = if self.full > 0.0 { WEIGHT } else { 1.0 };
        self.runnable += cpu
            .runnable
            .map_or(0.0, |seen| weight * (seen - self.runnable));
        // If the process is full, all count as runnable, so the threads dwindle until it has room.
        let runnable = cpu.runnable.map_or(threads, |_| self.runnable * threads);
        let blocked = threads - runnable;
        self.blocked = blocked.max(self.blocked * (-sample.window.seconds / FADING).exp());
        self.is_full = runnable >= cpu.cores.min(blocked);
        let change = if self.is_full {
            sample.window.seconds
        } else {
            -sample.window.seconds
        };
        self.full = (self.full + change).clamp(0.0, CALM);

        // While the cores have room, threads that are all blocked are tripled.
        let leap = if self.full > 0.0 {
            0.0
        } else {
            2.0 * (blocked - runnable)
        };
        let allowance = budget
            + self.blocked
            + SAFETY * (self.blocked - self.stuck as f64).max(0.0).sqrt()
            + leap;
        self.extra = (allowance - 1.0).max(0.0);
    }
}
