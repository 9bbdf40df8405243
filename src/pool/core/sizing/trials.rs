//! The search for the fewest threads that keep a workload's throughput, in a lasting overload.
//!
//! It lowers a *ceiling* in steps until throughput falls. Tasks do not queue for each other at that
//! size, so throughput is in proportion to the threads there, which gives the size that is needed. Now
//! and then it tries more and fewer. It forgets all that when the overload ends or the work changes.
//!
//! Throughput is measured in *laps*, in each of which as many runs end as there are threads. Runs of one
//! length end in waves, so a count over any other span would depend on where it falls.
//!
//! Each trial is a sequential test between two outcomes: throughput is unchanged, or it has changed in
//! proportion to the threads. It ends after the first lap that rules one of them out.

use std::mem;

use super::Sample;
use super::window::Window;

/// The ceiling is this many times the size that is needed.
const HEADROOM: f64 = 1.5;
/// Fewer threads keep the throughput if they have this part of it, and more raise it by this factor.
const KEPT: f64 = 0.72;
const RAISED: f64 = 1.25;
/// Throughput that moves by this factor at one size, beyond chance, shows a change of work.
const CHANGED: f64 = 1.4;
/// A measurement to compare with takes so many runs, and a trial the time of twice as many at most.
const RUNS: f64 = 150.0;
/// A lap is at least this long.
const LAP_SECONDS: f64 = 0.04;
const LAP_RUNS: f64 = 25.0;
/// The variance of a count of runs, over that count. It is 1 if they end at random, and more at a lock.
const VARIANCE: f64 = 2.0;
/// The overload has ended after this many seconds below the ceiling and the maximum.
const CALM: f64 = 0.1;
/// So few threads are not worth a search.
const FEW: usize = 12;
/// The fewest seconds between trials of more threads, and of fewer.
const REST_FROM_MORE: f64 = 1.0;
const REST_FROM_FEWER: f64 = 3.0;
/// A trial of fewer threads costs throughput, so the rest after it is this many times as long.
const THRIFT: f64 = 80.0;

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Resting,
    /// Each holds the size that it has come from.
    Fewer(f64),
    More(f64),
}

#[derive(Default)]
pub(super) struct Trials {
    ceiling: Option<usize>,
    stage: Stage,
    lap: Window,
    /// So many runs are to end before the next lap, since they began under another ceiling.
    skip: f64,
    /// The laps that are being judged, and what they are compared with.
    window: Window,
    best: Option<Window>,
    /// Seconds until the next trial each way.
    until_fewer: f64,
    until_more: f64,
    /// It has ended when this reaches 1.
    calm: f64,
    is_overloaded: bool,
    /// How many threads there were with no ceiling.
    unlimited: f64,
    /// How long a run took when a search last found that all the threads were needed.
    futile_at: Option<f64>,
}

impl Trials {
    pub(super) fn ceiling(&self) -> Option<usize> {
        self.ceiling
    }

    /// No run has ended for `silence` seconds. Returns whether the workload rests under a ceiling.
    pub(super) fn observe(&mut self, sample: &Sample, silence: f64) -> bool {
        let (window, threads) = (sample.window, sample.threads as f64);
        let has_few = self.ceiling.is_none() && sample.threads <= FEW;
        if self.is_over(sample) || self.has_stalled(threads, silence) || has_few {
            self.forget();
            return false;
        }
        if !self.is_overloaded {
            // Short runs end first, so throughput means little until each thread has ended one. And a
            // trial may cost a hundred runs, so with few threads to save it waits for ten times that.
            (self.is_overloaded, self.skip) =
                (sample.is_capped, threads.max(1000.0 - 8.0 * threads));
        }
        self.until_fewer -= window.seconds;
        self.until_more -= window.seconds;
        self.lap += window;
        if self.skip > 0.0 {
            self.skip -= window.finished;
            if self.skip <= 0.0 {
                self.lap = Window::default();
            }
        } else if self.lap.seconds > LAP_SECONDS
            && self.lap.finished >= self.lap.threads().max(LAP_RUNS)
        {
            self.window += mem::take(&mut self.lap);
            match self.best {
                Some(best) => self.judge(best, sample.floor as f64),
                None => self.measure(),
            }
        }
        self.stage == Stage::Resting && self.ceiling.is_some()
    }

    /// Whether the overload has ended. It takes a while for one to fill the threads that a trial frees.
    fn is_over(&mut self, sample: &Sample) -> bool {
        let is_filling = matches!(self.stage, Stage::More(from) if sample.threads as f64 > from);
        let patience = match sample.is_short {
            true => 20.0 * CALM,
            false => (self.best).map_or(CALM, |it| it.turnover().clamp(CALM, 10.0 * CALM)),
        };
        self.calm += sample.window.seconds / patience;
        if sample.is_capped || is_filling {
            self.calm = 0.0;
        }
        self.calm > 1.0
    }

    /// Whether runs have become so much slower under a ceiling that the lap need not be waited for.
    fn has_stalled(&self, threads: f64, silence: f64) -> bool {
        let slowdown = if matches!(self.stage, Stage::Fewer(_)) {
            10.0
        } else {
            5.0
        };
        self.best
            .filter(|_| self.ceiling.is_some())
            .is_some_and(|best| {
                let expected = self.lap.seconds * best.rate();
                silence > best.latency() + 40.0 / best.rate()
                    || expected > slowdown * (self.lap.finished + threads + LAP_RUNS / 2.0)
            })
    }

    fn forget(&mut self) {
        *self = Self {
            futile_at: self.futile_at,
            ..Self::default()
        };
    }

    /// Takes the throughput with no ceiling.
    fn measure(&mut self) {
        let window = self.window;
        if window.seconds < 0.2 || window.finished < RUNS {
            return;
        }
        self.window = Window::default();
        // These two agree once the runs of earlier work have ended, and hung ones count as stuck.
        if !(0.8..1.3).contains(&(window.latency() / window.turnover())) {
            return;
        }
        (self.best, self.unlimited) = (Some(window), window.threads());
        self.until_fewer = REST_FROM_FEWER.max(THRIFT * window.turnover());
        if !self.is_futile(window) {
            self.enter(
                Stage::Fewer(window.threads()),
                window.threads() / 2.0,
                window,
            );
        }
    }

    /// No ceiling keeps the workload below `floor` threads.
    fn judge(&mut self, best: Window, floor: f64) {
        let (window, threads) = (self.window, self.window.threads());
        let (ratio, expected) = (window.rate() / best.rate(), best.rate() * window.seconds);
        // Chance moves the ratio by no more than this factor, which is three standard errors.
        let chance = (3.0 * (VARIANCE / expected + VARIANCE / best.finished).sqrt()).exp();
        let (is_long, shift) = (expected > 2.0 * RUNS, ratio.max(1.0 / ratio));
        // One long call stalls a lock for a whole lap, so it takes more to show a fall than a rise.
        let has_fallen = ratio < 0.25 || expected > RUNS / 2.0 && ratio < 1.0 / chance;
        // Late tasks and the pool's core may have kept the threads above the ceiling.
        let ceiling = self.ceiling.map_or(threads, |it| it as f64);
        let size = ceiling.max(threads);
        match self.stage {
            Stage::Fewer(_) if ratio > RAISED * chance => self.forget(),
            Stage::Fewer(_) if ratio < KEPT && (is_long || has_fallen) => {
                self.rest_at(threads / ratio, best, window);
            }
            Stage::Fewer(from) if ratio >= KEPT && (is_long || ratio > chance * threads / from) => {
                let is_level = ratio > 0.9;
                self.best = Some(if is_level { best + window } else { best });
                match (size > 1.2 * floor, is_level) {
                    (true, true) => self.enter(Stage::Fewer(size), size / 3.5, window),
                    (true, false) => self.enter(Stage::Fewer(size), size / 2.0, window),
                    (false, true) => self.rest_at((size / HEADROOM).max(1.0), best, window),
                    (false, false) => self.rest_at(size / ratio, best, window),
                }
            }
            Stage::More(_) if ratio > chance.max(1.5) => self.forget(),
            Stage::More(from) if is_long || ratio < RAISED.min(threads / from / chance) => {
                self.until_more = REST_FROM_MORE.max(2.0 * window.seconds);
                // A load that nearly fitted has used only some of the new threads, and gains less.
                if threads < 1.1 * from || ratio < RAISED.min((threads / from).powf(0.4)) {
                    return self.enter(Stage::Resting, from, window);
                }
                (self.best, self.until_fewer, self.until_more) = (Some(window), -1.0, 0.0);
                self.enter(Stage::Resting, ceiling, window);
            }
            Stage::Fewer(_) | Stage::More(_) => {}
            Stage::Resting if shift > CHANGED * chance => self.forget(),
            Stage::Resting if window.finished.max(expected) < RUNS => {}
            Stage::Resting if self.ceiling.is_some() && shift > chance => {
                self.best = Some(best.halved().halved() + window);
                self.enter(Stage::More(ceiling), 2.0 * size, window);
            }
            Stage::Resting => {
                let best = best.halved() + window;
                (self.best, self.window) = (Some(best), Window::default());
                if self.ceiling.is_none() && !self.is_futile(best) {
                    self.forget();
                } else if self.ceiling.is_some() && self.until_more <= self.until_fewer.min(0.0) {
                    self.enter(Stage::More(ceiling), 2.0 * size, window);
                } else if self.until_fewer <= 0.0 {
                    self.until_fewer = REST_FROM_FEWER;
                    if threads > HEADROOM * floor.max(2.0) {
                        self.enter(Stage::Fewer(threads), threads / 2.0, window);
                    }
                }
            }
        }
    }

    /// Ends a search, whose `last` trial has found that so many threads are `needed`.
    fn rest_at(&mut self, needed: f64, best: Window, last: Window) {
        self.until_more = REST_FROM_MORE;
        self.enter(
            Stage::Resting,
            (HEADROOM * needed).ceil().min(self.unlimited),
            last,
        );
        self.ceiling.take_if(|it| *it as f64 + 1.0 > self.unlimited);
        // Half of a ceiling is only a little below the size that is needed, so that trial costs less.
        let thrift = THRIFT / if self.ceiling.is_some() { 4.0 } else { 1.0 };
        self.until_fewer = REST_FROM_FEWER.max(thrift * last.seconds);
        // Where lengths vary, the first of these is too short and the second too long.
        let turnover = (self.unlimited / best.rate() * last.turnover()).sqrt();
        self.futile_at = self.ceiling.is_none().then_some(turnover);
    }

    /// Whether runs take about as long as they did when a search last saved nothing.
    fn is_futile(&self, window: Window) -> bool {
        (self.futile_at).is_some_and(|then| (0.5..2.0).contains(&(window.turnover() / then)))
    }

    /// Moves the ceiling, after the `last` window.
    fn enter(&mut self, stage: Stage, ceiling: f64, last: Window) {
        (self.stage, self.ceiling) = (stage, Some((ceiling.round() as usize).max(1)));
        (self.skip, self.window) = (ceiling.max(last.threads()), Window::default());
    }
}
