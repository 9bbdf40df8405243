//! Putting new settings into force, all or none, in one hold of the pool's lock.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use super::core::{Action, Core, Sizes};
use super::telemetry::Telemetry;
use super::{Pool, WorkloadRef};
use crate::config::{WorkloadConfig, validate_reservations};
use crate::error::ConfigError;
use crate::task::WorkloadId;
use crate::unwind;

/// New settings for a pool's sizes and for any of its workloads. Each must be valid in itself.
///
/// Dropping it carries out what follows from them. That may run users' code, so no lock may be held
/// by then.
pub(super) struct Change<'a> {
    pool: &'a Pool,
    sizes: Option<Sizes>,
    parts: Vec<Part>,
    actions: Vec<Action>,
}

struct Part {
    /// `None` for a workload that is yet to be added.
    id: Option<WorkloadId>,
    telemetry: Arc<Telemetry>,
    config: WorkloadConfig,
}

impl<'a> Change<'a> {
    pub(super) fn new(pool: &'a Pool) -> Self {
        Self {
            pool,
            sizes: None,
            parts: Vec::new(),
            actions: Vec::new(),
        }
    }

    pub(super) fn resize(&mut self, mut sizes: Sizes) {
        if self.pool.setup.driven {
            (sizes.core, sizes.max) = (1, 1);
        }
        self.sizes = Some(sizes);
    }

    pub(super) fn add(&mut self, telemetry: &Arc<Telemetry>, config: WorkloadConfig) {
        self.parts.push(Part {
            id: None,
            telemetry: Arc::clone(telemetry),
            config,
        });
    }

    pub(super) fn set(&mut self, workload: &WorkloadRef, config: WorkloadConfig) {
        self.parts.push(Part {
            id: Some(workload.id()),
            telemetry: Arc::clone(workload.telemetry()),
            config,
        });
    }

    /// For a pool that has no thread to spare.
    pub(super) fn drop_reservations(&mut self) {
        (self.parts.iter_mut()).for_each(|it| it.config.reserved_threads = 0);
    }

    /// Returns the new workloads, in the order in which they were added.
    pub(super) fn commit(&mut self) -> Result<Vec<Arc<WorkloadRef>>, ConfigError> {
        self.commit_with(|_, _| {})
    }

    /// The same, after `amend` has seen each workload's settings under the lock.
    pub(super) fn commit_with(
        &mut self,
        amend: impl Fn(&Core, &mut WorkloadConfig),
    ) -> Result<Vec<Arc<WorkloadRef>>, ConfigError> {
        // A test's pool takes whatever the code under test would reserve in production.
        if self.pool.setup.manual_clock {
            self.drop_reservations();
        }
        let mut core = self.pool.lock_revoking(None);
        let added = self.check(&core).map(|()| {
            self.sizes.inspect(|&sizes| core.resize(sizes));
            let mut added = Vec::new();
            for part in &self.parts {
                let mut config = part.config.clone();
                amend(&core, &mut config);
                if let Some(id) = part.id {
                    core.configure(id, config);
                } else {
                    let id = core.add_workload(Arc::clone(&part.telemetry), config);
                    added.push(WorkloadRef::new(self.pool, &mut core, id));
                }
            }
            added
        });
        self.actions = core.release();
        added
    }

    /// Checks that the reservations leave a thread to share, once all of the change is made.
    fn check(&self, core: &Core) -> Result<(), ConfigError> {
        let pool = self.pool.name();
        let ids = BTreeSet::from_iter(self.parts.iter().filter_map(|it| it.id));
        let others = core.reservations().filter(|it| !ids.contains(&it.0));
        let others = Vec::from_iter(others.map(|(_, name, n)| (name.unwrap_or(pool), n)));
        let changed = Vec::from_iter(self.parts.iter().map(|part| {
            let name = part.telemetry.info().workload();
            (name.unwrap_or(pool), part.config.reserved_threads)
        }));
        let max = self.sizes.unwrap_or(core.sizes()).max;
        if max < core.sizes().max {
            return check_max_threads(max, &[others, changed].concat());
        }
        validate_reservations(max, others.iter().map(|it| it.1).sum(), &changed)
    }
}

impl Drop for Change<'_> {
    fn drop(&mut self) {
        (self.pool.perform)(self.pool, mem::take(&mut self.actions));
        unwind::discard(mem::take(&mut self.parts));
    }
}

fn check_max_threads(max: usize, reservations: &[(&str, usize)]) -> Result<(), ConfigError> {
    let reserved: usize = reservations.iter().map(|it| it.1).sum();
    if reserved < max {
        return Ok(());
    }
    let each = (reservations.iter().filter(|it| it.1 > 0))
        .map(|(name, threads)| format!("{threads} in workload {name:?}"));
    let problem = format!(
        "is {max}, which leaves none to share beside reserved_threads ({}): raise it above {reserved} or reserve fewer",
        Vec::from_iter(each).join(", ")
    );
    Err(ConfigError::new("max_threads", problem))
}
