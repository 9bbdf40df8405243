//! The search for the fewest threads that keep throughput at its peak.
//!
//! It rests, tries a size, and compares throughput with that of the rest. Trials go up and down in
//! turn. A clear success is followed at once by a longer step the same way. While the CPU is the
//! limit there are no trials.
//!
//! A trial is judged by its *elasticity*: the change in the logarithm of throughput over that in the
//! logarithm of the size. It is 1 where every thread adds its full share, and 0 on a plateau. Steps
//! are long, so that they show through noise. A trial ends as soon as its result is beyond doubt.

use super::window::Window;
use super::{Reason, Sample};

/// More threads stay if the elasticity is above this.
const WORTH_ADDING: f64 = 0.17;
/// Fewer threads stay if it is below this. The gap between the two keeps the size from swinging.
const WORTH_KEEPING: f64 = 0.11;
/// By how many standard errors more threads have to win.
const DOUBT: f64 = 0.8;
/// Above this, the peak is probably further up.
const STILL_RISING: f64 = 0.55;

/// The share of the time with a backlog below which the pool keeps up.
const KEEPS_UP: f64 = 0.3;

/// The factors of the first step in each direction, and of those that follow a success.
const UP: [f64; 2] = [1.5, 2.0];
const DOWN: [f64; 3] = [0.75, 0.5, 0.4];

/// Seconds between trials.
const REST: f64 = 0.6;
/// The same when the work has just changed.
const SHORT_REST: f64 = 0.14;
/// The same at most, when no task waits. A trial with fewer threads then makes tasks wait, so each
/// one that fails makes the rest four times as long.
const LONGEST_REST: f64 = 60.0;

#[derive(Default)]
pub(super) struct Search {
    size: usize,
    /// How many tasks have to end before throughput reflects the size.
    unsettled: Option<u64>,
    /// What has been measured at this size.
    window: Window,
    /// The latest samples of a rest, which join `window` unless they show that the work has changed.
    recent: Window,
    trial: Option<Trial>,
    /// Seconds until the next trial.
    rest: f64,
    next_is_down: bool,
    /// Tasks seldom waited when the rest began.
    kept_up: bool,
    /// How many more trials follow a short rest.
    hurried: u8,
    /// How many trials in a row have failed. Each makes the rest longer.
    failures: i32,
}

#[derive(Clone, Copy)]
struct Trial {
    /// The size to go back to.
    from: usize,
    /// How many threads were in use then, and what they did.
    used: usize,
    before: Window,
    /// Which of the factors it uses. Each success moves on to the next.
    streak: usize,
}

impl Search {
    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// Starts again from a size that was chosen elsewhere.
    pub(super) fn restart(&mut self, size: usize, sample: &Sample) {
        self.resize(sample.bound(size), sample);
        self.hurry();
    }

    /// Returns the reason if it changes the size.
    pub(super) fn observe(&mut self, sample: &Sample) -> Option<Reason> {
        if sample.bound(self.size) != self.size {
            self.restart(self.size, sample);
        }
        if let Some(tasks) = self.unsettled {
            self.unsettled = tasks.checked_sub(sample.completed).filter(|&left| left > 0);
            return None;
        }
        match self.trial {
            Some(trial) => self.judge(trial, sample),
            None => self.rest(sample),
        }
    }

    fn resize(&mut self, size: usize, sample: &Sample) {
        (self.size, self.trial) = (size, None);
        (self.window, self.recent) = Default::default();
        self.unsettled = Some(sample.running as u64);
    }

    fn hurry(&mut self) {
        (self.rest, self.next_is_down) = (SHORT_REST, false);
        self.kept_up = false;
        (self.hurried, self.failures) = (3, 0);
    }

    fn rest(&mut self, sample: &Sample) -> Option<Reason> {
        self.rest -= sample.seconds;
        self.recent.extend(1.0, Window::of(sample));
        if !self.recent.covers(SHORT_REST, 4.0, 1.0) {
            return None;
        }
        let recent = std::mem::take(&mut self.recent);
        if self.has_changed(&recent) {
            // These samples may straddle the change, so they are no basis for a trial.
            self.window = Window::default();
            self.hurry();
            return None;
        }
        let is_long = self.window.covers(0.8, 100.0, 4.0);
        self.window.extend(if is_long { 0.8 } else { 1.0 }, recent);
        // Rests stretch for a pool that keeps up, and end when it no longer does.
        if self.kept_up && self.window.backlog() > 0.5 {
            self.hurry();
        }
        if self.rest > 0.0 {
            return None;
        }
        let down = self.next_is_down;
        // After a change of work the best size may be far away, so the first step down is longer,
        // unless tasks are so slow that a mistake would last.
        let streak = usize::from(down && self.hurried > 0 && self.window.latency() < 1.0);
        self.begin(down, streak, sample).or_else(|| {
            self.schedule(!down, self.window);
            None
        })
    }

    fn has_changed(&self, recent: &Window) -> bool {
        let earlier = &self.window;
        let shift = (recent.latency() / earlier.latency()).ln().abs();
        earlier.covers(SHORT_REST, 4.0, 1.0)
            && (shift > 0.15 + 2.5 * recent.error_against(earlier)
                || earlier.cpu_bound() - recent.cpu_bound() > 0.7)
    }

    /// Sets the time and the direction of the next trial.
    fn schedule(&mut self, down: bool, measured: Window) {
        (self.next_is_down, self.kept_up) = (down, measured.backlog() < KEEPS_UP);
        let growth: f64 = if self.kept_up { 4.0 } else { 1.2 };
        self.hurried = self.hurried.saturating_sub(1);
        self.rest = match self.hurried {
            0 => REST.max(6.0 * measured.latency()) * growth.powi(self.failures),
            _ => SHORT_REST,
        }
        .min(LONGEST_REST);
    }

    /// Starts a trial, unless it is known to be pointless.
    fn begin(&mut self, down: bool, streak: usize, sample: &Sample) -> Option<Reason> {
        let (from, before) = (self.size, self.window);
        if before.cpu_bound() > 0.5 {
            // More threads cannot help, and a surplus shows as crowding, which needs no trial.
            return None;
        }
        let keeps_up = before.backlog() < KEEPS_UP;
        let used = match keeps_up {
            true => from.min(before.running().round() as usize),
            false => from,
        };
        let step = |factors: &[f64]| used as f64 * factors[streak.min(factors.len() - 1)];
        let (size, reason) = if down {
            // A worker that is on a core all the time is not one too many.
            let computing = sample.cpu.workers.map_or(0.0, |it| it.on_cpu.round());
            let size = sample.bound(step(&DOWN).max(computing) as usize);
            let is_small = keeps_up && used as f64 <= 2.0 * sample.cpu.cores;
            let is_step = size as f64 <= 0.85 * used as f64;
            (is_step && !is_small).then_some((size, Reason::TryFewer))?
        } else {
            // Few threads end few tasks, and only a long step shows through their noise.
            let size = sample.bound((step(&UP) as usize).max(used + used.min(8)));
            (size > from && !keeps_up).then_some((size, Reason::TryMore))?
        };
        self.resize(size, sample);
        self.trial = Some(Trial {
            from,
            used,
            before,
            streak,
        });
        Some(reason)
    }

    fn judge(&mut self, trial: Trial, sample: &Sample) -> Option<Reason> {
        self.window.extend(1.0, Window::of(sample));
        let (after, down) = (self.window, self.size < trial.from);
        if !after.covers(0.09, 4.0, 1.0) {
            return None;
        }
        let step = (self.size as f64 / trial.used as f64).ln();
        let elasticity = (after.rate() / trial.before.rate()).ln() / step;
        let error = after.error_against(&trial.before) / step.abs();
        let margin = elasticity - if down { WORTH_KEEPING } else { WORTH_ADDING };
        let is_clear = margin.abs() > 2.0 * error
            // The step is so long that a loss that matters would have shown.
            || down && elasticity + error < 2.0 * WORTH_KEEPING;
        let is_over = after.covers(0.29, 150.0, 1.0) || after.covers(0.44, 20.0, 1.5);
        // If the limit is now the submitters or the CPU, the new threads do not wait for a lock.
        let has_arrived = !down && (after.backlog() < KEEPS_UP || after.cpu_bound() > 0.5);
        if !(is_clear || is_over || has_arrived) {
            return None;
        }
        // Doubt counts for fewer threads, since the next trial upwards mends a mistake.
        match (down, margin > DOUBT * error || has_arrived) {
            (true, false) => self.keep(trial, true, sample),
            (false, true) => self.keep(trial, elasticity > STILL_RISING, sample),
            _ => self.go_back(trial, sample),
        }
    }

    fn keep(&mut self, trial: Trial, goes_on: bool, sample: &Sample) -> Option<Reason> {
        let down = self.size < trial.from;
        (self.trial, self.failures) = (None, 0);
        self.schedule(!down, self.window);
        goes_on.then(|| self.begin(down, trial.streak + 1, sample))?
    }

    fn go_back(&mut self, trial: Trial, sample: &Sample) -> Option<Reason> {
        let (down, after) = (self.size < trial.from, self.window);
        // So few tasks ended that a large gain could have hidden.
        let was_blind = !down && after.error_against(&trial.before) > 0.2 && self.hurried > 0;
        self.resize(sample.bound(trial.from), sample);
        // If the work changed during the trial, the next samples will differ from these.
        self.window = trial.before;
        self.failures = (self.failures + 1).min(4);
        // After a long step down has gone too far, a short one may still succeed.
        let next_is_down = if down { trial.streak > 1 } else { !was_blind };
        self.schedule(next_is_down, trial.before);
        Some(if down { Reason::Loss } else { Reason::NoGain })
    }
}
