//! Throughput over a run of samples, and how far to trust it.

use super::{Sample, crowding};

/// The variance that the machine adds to the logarithm of a rate measured for one second.
const MACHINE_NOISE: f64 = 0.0003;

#[derive(Clone, Copy, Default)]
pub(super) struct Window {
    seconds: f64,
    completed: f64,
    /// The sum of the time that tasks ran.
    task_seconds: f64,
    /// The time for which there was a backlog.
    backlog_seconds: f64,
    /// The time for which the workers had all the CPU that they could get.
    cpu_bound_seconds: f64,
}

impl Window {
    pub(super) fn of(sample: &Sample) -> Self {
        Self {
            seconds: sample.seconds,
            completed: sample.completed as f64,
            task_seconds: sample.running as f64 * sample.seconds,
            backlog_seconds: f64::from(sample.backlog) * sample.seconds,
            cpu_bound_seconds: f64::from(crowding::is_full(sample)) * sample.seconds,
        }
    }

    /// Adds `later`, and leaves what was here before with that `weight`.
    pub(super) fn extend(&mut self, weight: f64, later: Self) {
        self.seconds = weight * self.seconds + later.seconds;
        self.completed = weight * self.completed + later.completed;
        self.task_seconds = weight * self.task_seconds + later.task_seconds;
        self.backlog_seconds = weight * self.backlog_seconds + later.backlog_seconds;
        self.cpu_bound_seconds = weight * self.cpu_bound_seconds + later.cpu_bound_seconds;
    }

    /// Whether it covers that long, that many tasks, and that many for each running task.
    pub(super) fn covers(&self, seconds: f64, tasks: f64, rounds: f64) -> bool {
        self.seconds >= seconds && self.completed >= tasks.max(rounds * self.running())
    }

    pub(super) fn rate(&self) -> f64 {
        self.completed.max(0.5) / self.seconds
    }

    /// The mean number of running tasks.
    pub(super) fn running(&self) -> f64 {
        self.task_seconds / self.seconds
    }

    /// How many seconds a task runs, by Little's law.
    pub(super) fn latency(&self) -> f64 {
        self.running().max(1.0) / self.rate()
    }

    /// The share of the time for which there was a backlog.
    pub(super) fn backlog(&self) -> f64 {
        self.backlog_seconds / self.seconds
    }

    /// The share of the time for which the CPU was the limit.
    pub(super) fn cpu_bound(&self) -> f64 {
        self.cpu_bound_seconds / self.seconds
    }

    /// The standard error of the logarithm of the ratio of two rates, if tasks end at random.
    pub(super) fn error_against(&self, other: &Self) -> f64 {
        let variance = |it: &Self| 1.0 / it.completed.max(1.0) + MACHINE_NOISE / it.seconds;
        (variance(self) + variance(other)).sqrt()
    }
}
