//! Throughput over a span of time.

use std::ops::{Add, AddAssign};

#[derive(Clone, Copy, Default)]
pub(super) struct Window {
    pub(super) seconds: f64,
    /// The seconds that threads have spent on tasks, without those that are stuck.
    pub(super) thread_seconds: f64,
    /// How many runs have ended, and the sum of their lengths.
    pub(super) finished: f64,
    run_seconds: f64,
}

impl Add for Window {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self += other;
        self
    }
}

impl AddAssign for Window {
    fn add_assign(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.thread_seconds += other.thread_seconds;
        self.finished += other.finished;
        self.run_seconds += other.run_seconds;
    }
}

impl Window {
    pub(super) fn add_run(&mut self, seconds: f64) {
        self.finished += 1.0;
        self.run_seconds += seconds;
    }

    /// The same figures, with half the weight.
    pub(super) fn halved(self) -> Self {
        Self {
            seconds: self.seconds / 2.0,
            thread_seconds: self.thread_seconds / 2.0,
            finished: self.finished / 2.0,
            run_seconds: self.run_seconds / 2.0,
        }
    }

    pub(super) fn threads(&self) -> f64 {
        self.thread_seconds / self.seconds
    }

    /// The mean length of the runs that ended.
    pub(super) fn latency(&self) -> f64 {
        self.run_seconds / self.finished.max(1.0)
    }

    /// The seconds in which as many runs end as there are threads.
    pub(super) fn turnover(&self) -> f64 {
        self.threads() / self.rate()
    }

    /// Runs a second.
    pub(super) fn rate(&self) -> f64 {
        self.finished / self.seconds
    }
}
