//! When a scheduled task is next due, and how late it may start.

use std::time::Duration;

use crate::sync::{Deadline, Instant};

/// The beat of a periodic task.
#[derive(Clone, Copy)]
pub(crate) struct Cadence {
    /// Not zero.
    pub(crate) period: Duration,
    /// A tick, if runs are to keep to whole periods from it.
    pub(crate) grid: Option<Instant>,
}

impl Cadence {
    /// When the next run is due, if the last one ends or is skipped now.
    pub(crate) fn next_due(self) -> Deadline {
        let now = Instant::now();
        let late = self
            .grid
            .map_or(Duration::ZERO, |tick| remainder(now - tick, self.period));
        now.checked_add(self.period - late)
    }
}

fn remainder(time: Duration, period: Duration) -> Duration {
    // No more than `time`, which has really passed, so it fits 584 years.
    Duration::from_nanos((time.as_nanos() % period.as_nanos()) as u64)
}

/// The start deadline of each run of a scheduled task.
pub(crate) struct Lateness {
    /// A run expires this long after it is due.
    pub(crate) limit: Duration,
    /// How the task goes on after that. Without one, it expires with the run.
    pub(crate) cadence: Option<Cadence>,
}
