//! What the controller is told, and what it answers.

/// One interval in the life of a pool.
#[derive(Clone, Copy, Debug)]
pub(in crate::pool) struct Sample {
    pub(in crate::pool) seconds: f64,
    /// Tasks that ended in it.
    pub(in crate::pool) completed: u64,
    /// Workers that had a task at its end.
    pub(in crate::pool) running: usize,
    /// At its end, tasks were waiting that a higher target would have started.
    pub(in crate::pool) backlog: bool,
    pub(in crate::pool) target: usize,
    /// The lowest and the highest target allowed.
    pub(in crate::pool) bounds: (usize, usize),
    pub(in crate::pool) cpu: Cpu,
}

/// What the system says of an interval. Use of the CPU is in cores, as a mean over the interval.
#[derive(Clone, Copy, Debug)]
pub(in crate::pool) struct Cpu {
    /// How many cores the process may use.
    pub(in crate::pool) cores: f64,
    /// How many it did use.
    pub(in crate::pool) used: Option<f64>,
    pub(in crate::pool) workers: Option<Workers>,
}

/// The mean number of workers in each of the kernel's states.
#[derive(Clone, Copy, Debug)]
pub(in crate::pool) struct Workers {
    pub(in crate::pool) on_cpu: f64,
    /// On a core or waiting for one, whether other threads or a quota keep them from it.
    pub(in crate::pool) runnable: f64,
}

impl Sample {
    pub(super) fn bound(&self, target: usize) -> usize {
        target.clamp(self.bounds.0, self.bounds.1)
    }

    /// How many of the running tasks were waiting for something other than a core.
    pub(super) fn blocked(&self, workers: Workers) -> f64 {
        (self.running as f64 - workers.runnable).max(0.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::pool) struct Decision {
    pub(in crate::pool) target: usize,
    pub(in crate::pool) reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::pool) enum Reason {
    UnusedCores,
    Stalled,
    Resumed,
    Crowded,
    TryMore,
    TryFewer,
    NoGain,
    Loss,
    /// Not the controller's: the pool lowers its own target to the threads that idleness has left.
    Idle,
}

impl Reason {
    pub(in crate::pool) fn as_str(self) -> &'static str {
        match self {
            Self::UnusedCores => "tasks wait and there are fewer threads than cores",
            Self::Stalled => "tasks wait and none ends",
            Self::Resumed => "tasks end again",
            Self::Crowded => "threads compete for the CPU",
            Self::TryMore => "trying more threads",
            Self::TryFewer => "trying fewer threads",
            Self::NoGain => "more threads did not raise throughput",
            Self::Loss => "fewer threads lowered throughput",
            Self::Idle => "idle threads have exited",
        }
    }
}
