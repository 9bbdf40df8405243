//! The search for the fewest threads that keep a workload's throughput, in a lasting overload.
//!
//! It lowers a *ceiling* in steps until throughput falls. Tasks do not queue for each other at that
//! size, so throughput is in proportion to the threads there, which gives the size that is needed. Now
//! and then it tries more and fewer. It forgets all that when the overload ends or the work changes.

use std::mem;

use super::Sample;

/// The ceiling is this many times the size that is needed.
const HEADROOM: f64 = 1.5;
/// Fewer threads keep the throughput if they have this part of it, and more raise it by this factor.
const KEPT: f64 = 0.75;
const RAISED: f64 = 1.25;
/// The overload has ended after this many seconds below the ceiling and the maximum.
const CALM: f64 = 0.1;
/// The fewest seconds between trials of more threads, and of fewer.
const REST_FROM_MORE: f64 = 1.0;
const REST_FROM_FEWER: f64 = 5.0;
/// A trial of fewer threads costs throughput, so the rest after it is this many times as long.
const THRIFT: f64 = 30.0;

/// Throughput over a run of samples.
#[derive(Clone, Copy, Default)]
struct Window {
    seconds: f64,
    finished: f64,
    run_seconds: f64,
}

impl Window {
    fn add(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.finished += other.finished;
        self.run_seconds += other.run_seconds;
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
}

impl Trials {
    #[inline]
    pub(super) fn ceiling(&self) -> Option<usize> {
        self.ceiling
    }

    /// No run has ended for `silence` seconds, and one takes `uncrowded` with few beside it. Returns
    /// whether the workload rests under a ceiling.
    pub(super) fn observe(
        &mut self,
        sample: &Sample,
        silence: f64,
        uncrowded: Option<f64>,
    ) -> bool {
        self.calm = f64::from(!sample.is_capped) * (self.calm + sample.seconds);
        if self.calm > CALM || self.calm > 0.0 && self.window.seconds == 0.0 && self.best.is_none()
        {
            *self = Self::default();
            return false;
        }
        self.until_fewer -= sample.seconds;
        self.until_more -= sample.seconds;
        self.settling -= sample.seconds;
        if self.settling < 0.0 {
            self.window.add(Window {
                seconds: sample.seconds,
                finished: sample.finished.into(),
                run_seconds: sample.run_seconds,
            });
            self.judge(sample.threads as f64, silence, uncrowded);
        }
        self.stage == Stage::Resting && self.ceiling.is_some()
    }

    fn judge(&mut self, threads: f64, silence: f64, uncrowded: Option<f64>) {
        let window = self.window;
        let Some(best) = self.best else {
            if window.seconds >= 0.25 && window.finished >= threads.clamp(40.0, 150.0) {
                self.best = Some(mem::take(&mut self.window));
                self.begin(window, threads, uncrowded);
            }
            return;
        };
        let (ratio, expected) = (window.rate() / best.rate(), best.rate() * window.seconds);
        // The standard error of the ratio's logarithm, if runs end at random.
        let error = (1.0 / expected + 1.0 / best.finished).sqrt();
        let is_whole = window.seconds >= window.latency().max(0.05) && expected >= 40.0;
        let is_stuck = silence > best.latency() + 40.0 / best.rate();
        let is_decided = |threshold: f64| {
            is_stuck
                || is_whole && ((ratio / threshold).ln().abs() > 2.0 * error || expected > 200.0)
        };
        let size = self.ceiling.map_or(threads, |it| it as f64);
        match self.stage {
            Stage::Fewer if !is_decided(KEPT) => {}
            Stage::Fewer if ratio >= KEPT && size > 1.0 => {
                self.enter(Stage::Fewer, size / 3.0, threads)
            }
            Stage::Fewer => {
                let needed = (size / ratio.min(1.0)).max(best.rate() * window.latency());
                self.until_fewer = REST_FROM_FEWER.max(THRIFT * window.seconds);
                self.until_more = REST_FROM_MORE;
                self.enter(Stage::Resting, (HEADROOM * needed).ceil(), threads);
            }
            Stage::More(_) if !is_decided(RAISED) => {}
            Stage::More(_) if ratio >= RAISED => *self = Self::default(),
            Stage::More(from) => {
                self.until_more = REST_FROM_MORE.max(4.0 * window.seconds);
                self.enter(Stage::Resting, from as f64, threads);
            }
            Stage::Resting if is_stuck || is_whole && ratio.ln().abs() > 0.3 + 3.0 * error => {
                // The work has changed.
                *self = Self::default();
            }
            Stage::Resting if !is_whole || expected < 150.0 => {}
            Stage::Resting => {
                self.best.iter_mut().for_each(|it| it.add(window));
                self.window = Window::default();
                if self.until_fewer <= 0.0 {
                    self.enter(Stage::Fewer, threads / 2.5, threads);
                } else if self.until_more <= 0.0 && size <= threads && self.ceiling.is_some() {
                    self.enter(Stage::More(size as usize), 2.0 * size, threads);
                }
            }
        }
    }

    /// Starts the first trial. By Little's law, the length of a run in no crowd hints at its outcome.
    fn begin(&mut self, first: Window, threads: f64, uncrowded: Option<f64>) {
        let crowding = uncrowded.map_or(2.0, |it| first.latency() / it);
        if (0.7..1.4).contains(&crowding) && first.latency() > 0.1 {
            self.until_fewer = THRIFT * first.latency();
        } else {
            let size = threads / (crowding / 4.0).clamp(2.0, 8.0);
            self.enter(Stage::Fewer, size, threads);
        }
    }

    /// Moves the ceiling. Throughput reflects it once the runs on the present `threads` have ended.
    fn enter(&mut self, stage: Stage, ceiling: f64, threads: f64) {
        (self.stage, self.ceiling) = (stage, Some((ceiling as usize).max(1)));
        let turnover = self.best.map_or(0.0, |it| threads / it.rate());
        self.settling = turnover.max(self.window.latency().min(turnover * 8.0));
        self.window = Window::default();
    }
}
