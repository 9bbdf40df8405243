//! Putting new settings into force, all or none, in one hold of the pool's lock.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use super::core::{Action, Core, Sizes};
use super::{Pool, WorkloadRef};
use crate::config::{WorkloadConfig, validate_reservations};
use crate::error::ConfigError;
use crate::unwind;

/// New settings for a pool's sizes and for any of its workloads. Each must be valid in itself.
///
/// Dropping it carries out what follows from them. That may run users' code, so no lock may be held
/// by then.
pub(super) struct Change<'a> {
    pool: &'a Pool,
    sizes: Option<Sizes>,
    parts: Vec<(Arc<WorkloadRef>, WorkloadConfig)>,
    actions: Vec<Action>,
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

    pub(super) fn set(&mut self, workload: &Arc<WorkloadRef>, config: WorkloadConfig) {
        self.parts.push((Arc::clone(workload), config));
    }

    /// For a pool that has no thread to spare.
    pub(super) fn drop_reservations(&mut self) {
        (self.parts.iter_mut()).for_each(|(_, it)| it.reserved_threads = 0);
    }

    /// `amend` sees each workload's new settings under the lock, just before they take effect.
    pub(super) fn commit(
        &mut self,
        amend: impl Fn(&Core, &mut WorkloadConfig),
    ) -> Result<(), ConfigError> {
        // A test's pool takes whatever the code under test would reserve in production.
        if self.pool.setup.manual_clock {
            self.drop_reservations();
        }
        let mut core = self.pool.lock_revoking(None);
        let checked = self.check(&core);
        if checked.is_ok() {
            self.sizes.inspect(|&sizes| core.resize(sizes));
            for (workload, config) in &self.parts {
                let mut config = config.clone();
                amend(&core, &mut config);
                core.configure(workload.id(), config);
            }
        }
        self.actions = core.release();
        checked
    }

    /// Checks that the reservations leave a thread to share, once all of the change is made.
    fn check(&self, core: &Core) -> Result<(), ConfigError> {
        let pool = self.pool.name();
        let ids = BTreeSet::from_iter(self.parts.iter().map(|(it, _)| it.id()));
        let others = core.reservations().filter(|it| !ids.contains(&it.0));
        let others = Vec::from_iter(others.map(|(_, name, n)| (name.unwrap_or(pool), n)));
        let changed = Vec::from_iter(
            self.parts
                .iter()
                .map(|(it, config)| (it.name(), config.reserved_threads)),
        );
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
