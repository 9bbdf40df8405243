//! How hooks, logs and metrics know a workload.

use std::sync::Arc;
use std::time::Duration;

use crate::stats::Stats;
use crate::task::TaskInfo;
use crate::unwind;

/// How often figures that have changed go to the probes.
pub(super) const TICK: Duration = Duration::from_millis(50);

/// A workload's figures, and the limits to hold them against.
#[derive(Default)]
#[cfg_attr(not(feature = "metrics"), allow(dead_code))]
pub(crate) struct Report {
    pub(crate) stats: Stats,
    pub(crate) queue_capacity: usize,
    pub(crate) max_threads: usize,
}

/// Watches one workload. It is called from any thread, with no lock held that tasks need.
pub(crate) trait Probe: Send + Sync {
    /// Called on the tick, and when the pool comes to rest. Calls never overlap.
    fn changed(&self, report: &Report);
    /// One of the pool's threads ran a task.
    fn ran(&self, waited: Duration, took: Duration);
}

/// Makes a probe from the pool's name and the workload's.
pub(crate) type ProbeFactory = Box<dyn Fn(&str, Option<&str>) -> Box<dyn Probe> + Send + Sync>;

/// The part of a workload that never changes, and so is read with no lock.
pub(crate) struct Telemetry {
    info: TaskInfo,
    probe: Option<Box<dyn Probe>>,
}

impl Telemetry {
    pub(super) fn new(name: Option<&str>, probe: Option<Box<dyn Probe>>) -> Arc<Self> {
        let info = TaskInfo::new(None, name.map(Arc::from));
        Arc::new(Self { info, probe })
    }

    /// What describes the workload's tasks that have no name.
    pub(super) fn info(&self) -> &TaskInfo {
        &self.info
    }

    #[inline]
    pub(super) fn has_probe(&self) -> bool {
        self.probe.is_some()
    }

    pub(super) fn changed(&self, report: &Report) {
        if let Some(probe) = &self.probe {
            unwind::contain("metrics", || probe.changed(report));
        }
    }

    #[inline]
    pub(super) fn ran(&self, waited: Duration, took: Duration) {
        if let Some(probe) = &self.probe {
            unwind::contain("metrics", || probe.ran(waited, took));
        }
    }
}
