//! The search for the fewest threads that keep a workload's throughput, in a lasting overload.
//!
//! It lowers a *ceiling* in steps until throughput falls. Tasks do not queue for each other at that
//! size, so by Little's law their length there, times the best throughput, is the size that is
//! needed. Now and then it tries a little more and a little less. The ceiling goes when the overload
//! ends, or when no task ends under it.

use super::Sample;

/// The ceiling is this much above the size that is needed, and one more.
const HEADROOM: f64 = 1.12;
/// The factors of the first step in each direction, and of those that follow a success.
const DOWN: [f64; 2] = [0.7, 0.5];
const UP: [f64; 2] = [1.3, 2.0];
/// Throughput has fallen if it is below this part of the best.
const KEPT: f64 = 0.88;
/// The overload has ended after this many seconds in which no task has waited.
const CALM: f64 = 0.1;
/// Seconds between trials, at least.
const REST: f64 = 1.0;

/// Throughput over a run of samples.
#[derive(Clone, Copy, Default)]
struct Window {
    seconds: f64,
    finished: f64,
    run_seconds: f64,
    thread_seconds: f64,
    backlog_seconds: f64,
}

impl Window {
    fn of(sample: &Sample) -> Self {
        Self {
            seconds: sample.seconds,
            finished: sample.finished.into(),
            run_seconds: sample.run_seconds,
            thread_seconds: sample.threads as f64 * sample.seconds,
            backlog_seconds: f64::from(sample.has_backlog) * sample.seconds,
        }
    }

    /// Adds `later`, and leaves what was here before with that `weight`.
    fn extend(&mut self, weight: f64, later: Self) {
        self.seconds = weight * self.seconds + later.seconds;
        self.finished = weight * self.finished + later.finished;
        self.run_seconds = weight * self.run_seconds + later.run_seconds;
        self.thread_seconds = weight * self.thread_seconds + later.thread_seconds;
        self.backlog_seconds = weight * self.backlog_seconds + later.backlog_seconds;
    }

    fn covers(&self, seconds: f64, runs: f64) -> bool {
        self.seconds >= seconds && self.finished >= runs
    }

    fn rate(&self) -> f64 {
        self.finished.max(0.5) / self.seconds
    }

    fn threads(&self) -> f64 {
        self.thread_seconds / self.seconds
    }

    /// The mean length of the runs that ended.
    fn latency(&self) -> f64 {
        self.run_seconds / self.finished.max(1.0)
    }

    /// The standard error of the logarithm of the ratio of two rates, if runs end at random.
    fn error_against(&self, other: &Self) -> f64 {
        (1.0 / self.finished.max(1.0) + 1.0 / other.finished.max(1.0)).sqrt()
    }
}

#[derive(Clone, Copy)]
struct Trial {
    is_down: bool,
    /// The ceiling to go back to.
    from: Option<usize>,
    /// Throughput does not reflect the new ceiling yet.
    is_settling: bool,
    steps: u8,
    seconds: f64,
}

#[derive(Default)]
pub(super) struct Trials {
    ceiling: Option<usize>,
    trial: Option<Trial>,
    /// What is being measured, the window before it, and what a trial is compared with.
    window: Window,
    previous: Window,
    best: Window,
    /// For how many windows in a row the threads have multiplied with no gain.
    piling: u8,
    /// Seconds since a task waited, since a run ended, and until the next trial each way.
    calm: f64,
    silence: f64,
    until_down: f64,
    until_up: f64,
    /// How many trials downwards have failed in a row. Each doubles the rest.
    failures: i32,
}

impl Trials {
    #[inline]
    pub(super) fn ceiling(&self) -> Option<usize> {
        self.ceiling
    }

    /// `uncrowded` is how long a run takes with few beside it. Returns why the ceiling has come down.
    pub(super) fn observe(
        &mut self,
        sample: &Sample,
        uncrowded: Option<f64>,
        is_cpu_full: bool,
        computes: bool,
        max: usize,
    ) -> Option<&'static str> {
        self.window.extend(1.0, Window::of(sample));
        self.calm = if sample.has_backlog {
            0.0
        } else {
            self.calm + sample.seconds
        };
        self.silence = if sample.finished > 0 {
            0.0
        } else {
            self.silence + sample.seconds
        };
        self.until_down -= sample.seconds;
        self.until_up -= sample.seconds;
        let longest_silence = (2.0 * self.best.latency())
            .max(8.0 / self.best.rate())
            .max(0.02);
        if self.ceiling.is_some() && (self.calm > CALM || self.silence > longest_silence) {
            let failures = self.failures + 1;
            *self = Self::default();
            (self.failures, self.until_down) = (failures, REST * 2f64.powi(failures.min(3)));
            return None;
        }
        let before = self.ceiling.unwrap_or(max);
        match self.trial {
            Some(trial) if trial.is_down => self.judge_fewer(trial, sample, uncrowded),
            Some(trial) => self.judge_more(trial, sample),
            None => {
                if self.measure(sample, uncrowded) && !computes {
                    self.begin(sample, uncrowded, is_cpu_full);
                }
            }
        }
        if self.ceiling.take_if(|ceiling| *ceiling >= max).is_some() {
            (self.trial, self.best) = (None, Window::default());
        }
        (self.ceiling? < before).then_some("fewer threads may keep the throughput")
    }

    /// Returns whether a window has just ended, in an overload whose throughput is steady.
    fn measure(&mut self, sample: &Sample, uncrowded: Option<f64>) -> bool {
        if !self.window.covers(0.12, 40.0) && !self.window.covers(1.0, 8.0) {
            return false;
        }
        let recent = std::mem::take(&mut self.window);
        let previous = std::mem::replace(&mut self.previous, recent);
        // Threads can pile up at a lock for seconds before the maximum makes a task wait.
        let gained = recent.threads() - previous.threads();
        let is_piling = gained > 0.1 * recent.finished
            && recent.rate() < 1.1 * previous.rate()
            && recent.latency() > 1.15 * previous.latency()
            && uncrowded.is_some_and(|it| recent.latency() > 4.0 * it);
        self.piling = if is_piling {
            self.piling.saturating_add(1)
        } else {
            0
        };
        let is_steady = (0.8..1.25).contains(&(recent.threads() / sample.threads as f64));
        let is_overloaded = recent.backlog_seconds > 0.5 * recent.seconds && is_steady;
        if !is_overloaded && self.piling < 2 && self.ceiling.is_none() {
            self.best = Window::default();
            return false;
        }
        let shift = (recent.rate() / self.best.rate()).ln().abs();
        if self.best.finished > 0.0 && shift > 0.15 + 2.5 * recent.error_against(&self.best) {
            // The work has changed.
            (self.best, self.until_up, self.until_down, self.failures) = (recent, 0.0, 0.0, 0);
            return self.ceiling.is_some() && self.step(false, 1, sample.threads as f64 * UP[1]);
        }
        let is_long = self.best.covers(1.0, 4.0 * sample.threads as f64);
        self.best.extend(if is_long { 0.85 } else { 1.0 }, recent);
        true
    }

    /// Starts a trial, if it is time for one.
    fn begin(&mut self, sample: &Sample, uncrowded: Option<f64>, is_cpu_full: bool) {
        let threads = sample.threads as f64;
        let needed = uncrowded.map_or(threads, |it| 2.0 * self.best.rate() * it + 1.0);
        if self.until_down <= 0.0 && sample.threads > 2 {
            // Runs that take far longer than they did in a small crowd allow a long first step.
            if needed < threads / 2.0 && self.failures == 0 {
                self.step(true, 0, needed);
            } else if self.best.finished >= threads && self.piling == 0 {
                self.step(true, 0, threads * DOWN[0]);
            }
        } else if self.until_up <= 0.0 && !is_cpu_full {
            (self.ceiling)
                .inspect(|&it| _ = self.step(false, 0, (it as f64 * UP[0]).max(it as f64 + 1.0)));
        }
    }

    /// Tries a ceiling. It returns false, since nothing more is to begin.
    fn step(&mut self, is_down: bool, steps: u8, ceiling: f64) -> bool {
        let earlier = self.trial;
        self.trial = Some(Trial {
            is_down,
            from: earlier
                .filter(|_| is_down)
                .map_or(self.ceiling, |it| it.from),
            is_settling: true,
            steps,
            seconds: earlier.map_or(0.0, |it| it.seconds),
        });
        (self.ceiling, self.window) = (Some((ceiling as usize).max(1)), Window::default());
        false
    }

    fn judge_fewer(&mut self, mut trial: Trial, sample: &Sample, uncrowded: Option<f64>) {
        let (ceiling, window, best) = (self.ceiling.unwrap_or(1), self.window, self.best.rate());
        trial.seconds += sample.seconds;
        if trial.is_settling {
            // Throughput that fails while threads are still leaving shows that the rest are stuck.
            let is_telling = window.seconds > (30.0 / best).max(2.0 * uncrowded.unwrap_or(0.0));
            if is_telling && window.rate() < 0.5 * best {
                return self.end_fewer(trial, trial.from);
            }
            trial.is_settling = sample.threads > ceiling;
            if is_telling || !trial.is_settling {
                self.window = Window::default();
            }
        }
        self.trial = Some(trial);
        let (size, ratio) = (ceiling as f64, window.rate() / best);
        let is_clear = window.covers(0.05, size)
            && ratio.ln() < KEPT.ln() - 3.0 * window.error_against(&self.best);
        let is_over = window.covers(0.08, size.max(150.0)) || window.covers(0.3, size.max(20.0));
        if self.window.seconds == 0.0 || !(is_clear || is_over) {
            return;
        }
        if ratio < KEPT {
            let needed = (HEADROOM * size / ratio) as usize + 1;
            let saves = needed < (0.85 * self.best.threads()) as usize;
            self.end_fewer(trial, if saves { Some(needed) } else { trial.from });
        } else if ceiling > 2 {
            self.step(true, trial.steps + 1, size * DOWN[1]);
        } else {
            self.end_fewer(trial, Some(2));
        }
    }

    fn end_fewer(&mut self, trial: Trial, ceiling: Option<usize>) {
        self.failures = if ceiling == trial.from {
            self.failures + 1
        } else {
            0
        };
        self.until_down = match self.failures {
            0 => 0.3,
            failures => REST.max(6.0 * trial.seconds) * 2f64.powi(failures.min(3)),
        };
        self.until_up = REST;
        (self.ceiling, self.trial) = (ceiling, None);
        (self.window, self.best) = Default::default();
    }

    fn judge_more(&mut self, mut trial: Trial, sample: &Sample) {
        let (size, window) = (self.ceiling.unwrap_or(1) as f64, self.window);
        if trial.is_settling && window.seconds >= self.best.latency() {
            (trial.is_settling, self.window) = (false, Window::default());
        }
        self.trial = Some(trial);
        let (gain, error) = (
            (window.rate() / self.best.rate()).ln(),
            window.error_against(&self.best),
        );
        let is_over = window.covers(0.08, size.max(300.0)) || window.covers(0.4, size.max(20.0));
        if trial.is_settling || self.window.seconds == 0.0 || !(is_over || gain > 0.1 + 3.0 * error)
        {
            return;
        }
        if gain > 0.05 + error.max(0.05) {
            self.best = window;
            self.step(false, trial.steps + 1, size * UP[1]);
            return;
        }
        // After a climb, the best size lies between the last two, and trials downwards find it.
        let has_climbed = trial.steps > 1 || trial.steps == 1 && self.until_up < -REST;
        (self.until_up, self.trial) = (REST.max(4.0 * window.seconds), None);
        if has_climbed {
            (self.until_down, self.failures) = (0.0, 0);
        } else {
            self.ceiling = trial.from;
        }
        _ = sample;
        (self.window, self.best) = Default::default();
    }
}
