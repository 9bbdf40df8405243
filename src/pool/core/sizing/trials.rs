//! The search for the fewest threads that keep a workload's throughput, in a lasting overload.
//!
//! It lowers a *ceiling* in steps until throughput falls. Tasks do not queue for each other at that
//! size, so throughput is in proportion to the threads there, which gives the size that is needed. Now
//! and then it tries more and fewer. It forgets all that when the overload ends or the work changes.

use std::mem;
use std::ops::Add;

use super::Sample;

/// The ceiling is this many times the size that is needed.
const HEADROOM: f64 = 1.5;
/// Fewer threads keep the throughput if they have this part of it, and more raise it by this factor.
const KEPT: f64 = 0.75;
const RAISED: f64 = 1.25;
/// The overload has ended after this many seconds below the ceiling and the maximum.
const CALM: f64 = 0.1;
/// So few threads are not worth a search.
const FEW: usize = 12;
/// The fewest seconds between trials of more threads, and of fewer.
const REST_FROM_MORE: f64 = 1.0;
const REST_FROM_FEWER: f64 = 5.0;
/// A trial of fewer threads costs throughput, so the rest after it is this many times as long.
const THRIFT: f64 = 80.0;

/// Throughput over a run of samples.
#[derive(Clone, Copy, Default)]
struct Window {
    seconds: f64,
    finished: f64,
    run_seconds: f64,
    thread_seconds: f64,
}

impl Add for Window {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            seconds: self.seconds + other.seconds,
            finished: self.finished + other.finished,
            run_seconds: self.run_seconds + other.run_seconds,
            thread_seconds: self.thread_seconds + other.thread_seconds,
        }
    }
}

impl Window {
    /// The same figures, with half the weight.
    fn halved(self) -> Self {
        Self {
            seconds: self.seconds / 2.0,
            finished: self.finished / 2.0,
            run_seconds: self.run_seconds / 2.0,
            thread_seconds: self.thread_seconds / 2.0,
        }
    }

    fn rate(&self) -> f64 {
        self.finished.max(0.5) / self.seconds
    }

    /// The mean length of the runs that ended.
    fn latency(&self) -> f64 {
        self.run_seconds / self.finished.max(1.0)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Resting,
    Fewer,
    /// It holds the ceiling to go back to.
    More(usize),
}

#[derive(Default)]
pub(super) struct Trials {
    ceiling: Option<usize>,
    stage: Stage,
    /// What is being measured, and what that is compared with.
    window: Window,
    best: Option<Window>,
    /// Seconds until throughput reflects the ceiling, and until the next trial each way.
    settling: f64,
    until_fewer: f64,
    until_more: f64,
    calm: f64,
    /// How many runs have ended in this overload.
    warmth: usize,
    /// How many threads there were with no ceiling.
    unlimited: f64,
    /// How long a run took at the end of the last search, where runs did not queue for each other.
    unqueued: Option<f64>,
}

impl Trials {
    #[inline]
    pub(super) fn ceiling(&self) -> Option<usize> {
        self.ceiling
    }

    /// No run has ended for `silence` seconds. Returns whether the workload rests under a ceiling.
    pub(super) fn observe(&mut self, sample: &Sample, silence: f64) -> bool {
        self.calm = f64::from(!sample.is_capped) * (self.calm + sample.seconds);
        let is_over = self.calm > CALM || self.warmth == 0 && !sample.is_capped;
        if is_over || self.ceiling.is_none() && sample.threads <= FEW {
            self.forget();
            return false;
        }
        self.until_fewer -= sample.seconds;
        self.until_more -= sample.seconds;
        self.settling -= sample.seconds;
        // Short runs end first, so throughput means little until each thread has ended one.
        self.warmth = self.warmth.saturating_add(sample.finished as usize);
        if self.settling < 0.0 && self.warmth > sample.threads {
            self.window = self.window
                + Window {
                    seconds: sample.seconds,
                    finished: sample.finished.into(),
                    run_seconds: sample.run_seconds,
                    thread_seconds: sample.threads as f64 * sample.seconds,
                };
            self.judge(sample.threads as f64, silence);
        }
        self.stage == Stage::Resting && self.ceiling.is_some()
    }

    fn forget(&mut self) {
        *self = Self {
            unqueued: self.unqueued,
            ..Self::default()
        };
    }

    fn judge(&mut self, threads: f64, silence: f64) {
        let window = self.window;
        let Some(best) = self.best else {
            if window.seconds >= window.latency().max(0.2) && window.finished >= 150.0 {
                (self.best, self.unlimited) = (Some(mem::take(&mut self.window)), threads);
                self.until_fewer = REST_FROM_FEWER.max(THRIFT * window.latency());
                if !self.is_unqueued(threads) {
                    self.enter(Stage::Fewer, threads / 2.0, threads);
                }
            }
            return;
        };
        let (ratio, expected) = (window.rate() / best.rate(), best.rate() * window.seconds);
        // Three standard errors of the ratio's logarithm, if runs end at random.
        let noise = 3.0 * (1.0 / expected + 1.0 / best.finished).sqrt();
        let is_whole = window.seconds >= window.latency().max(0.05)
            && (window.finished >= 25.0 || expected > 200.0);
        let is_stuck = silence > best.latency() + 40.0 / best.rate();
        let is_long = expected * window.seconds.max(1.0) > 200.0;
        let is_clear = |threshold: f64| (ratio / threshold).ln().abs() > noise;
        let is_decided = |threshold| is_stuck || is_whole && (is_long || is_clear(threshold));
        let size = self.ceiling.map_or(threads, |it| it as f64);
        match self.stage {
            // The work has changed.
            Stage::Fewer if is_whole && ratio.ln() > 0.2 + noise => self.forget(),
            Stage::Fewer if !is_decided(KEPT) => {}
            Stage::Fewer if ratio >= KEPT && size > 1.0 => {
                let factor = if ratio > 0.9 { 3.5 } else { 2.0 };
                self.enter(Stage::Fewer, size / factor, threads);
            }
            Stage::Fewer => {
                // Late tasks and the pool's core may have kept the threads above the ceiling.
                let threads = window.thread_seconds / window.seconds;
                let needed = if ratio < KEPT { threads / ratio } else { size };
                let latency = best.latency().max(self.unlimited / best.rate());
                self.unqueued = Some(latency * (needed / self.unlimited).min(1.0));
                self.until_fewer = REST_FROM_FEWER.max(THRIFT * window.seconds);
                self.until_more = REST_FROM_MORE;
                self.enter(Stage::Resting, (HEADROOM * needed).ceil(), threads);
                self.ceiling.take_if(|it| *it as f64 >= self.unlimited);
            }
            Stage::More(_) if !is_decided(RAISED) => {}
            Stage::More(_) if ratio >= RAISED && 2.0 * threads >= self.unlimited => self.forget(),
            Stage::More(_) if ratio >= RAISED => {
                (self.best, self.until_fewer) = (Some(window), 0.0);
                self.enter(Stage::More(size as usize), 2.0 * size.max(threads), threads);
            }
            Stage::More(from) => {
                self.until_more = REST_FROM_MORE.max(4.0 * window.seconds);
                self.enter(Stage::Resting, from as f64, threads);
            }
            // The work has changed.
            Stage::Resting if is_stuck || is_whole && ratio.ln().abs() > 0.4 + noise => {
                self.forget()
            }
            Stage::Resting if !is_whole || expected < 150.0 => {}
            Stage::Resting => {
                (self.best, self.window) = (Some(best.halved() + window), Window::default());
                if self.until_fewer <= 0.0 || self.ceiling.is_none() && !self.is_unqueued(threads) {
                    self.enter(Stage::Fewer, threads / 2.5, threads);
                } else if self.until_more <= 0.0 && self.ceiling.is_some() {
                    self.enter(Stage::More(size as usize), 2.0 * size.max(threads), threads);
                }
            }
        }
    }

    /// Whether runs take about as long as they did where the last search ended.
    fn is_unqueued(&self, threads: f64) -> bool {
        let latency = self.best.map(|it| it.latency().max(threads / it.rate()));
        (latency.zip(self.unqueued)).is_some_and(|(now, then)| (0.5..2.0).contains(&(now / then)))
    }

    /// Moves the ceiling. Throughput reflects it once the runs on the present `threads` have ended.
    fn enter(&mut self, stage: Stage, ceiling: f64, threads: f64) {
        (self.stage, self.ceiling) = (stage, Some((ceiling as usize).max(1)));
        self.settling =
            (self.best.map_or(0.0, |it| threads / it.rate())).max(self.window.latency());
        self.window = Window::default();
    }
}
