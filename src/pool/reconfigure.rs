//! Users' edits of the settings while the pool runs.

use std::sync::Arc;

use super::WorkloadRef;
use super::change::Change;
use super::core::{DEFAULT, Sizes};
use crate::config::{Config, WorkloadConfig};
use crate::error::ConfigError;
use crate::policy::RejectionPolicy;
use crate::sync::{Event, Mutex, thread};
use crate::task::WorkloadId;
use crate::unwind::{self, event};

/// Makes edits that concern the same workload take turns. Submitters and threads never look at it.
#[derive(Default)]
pub(super) struct Edits {
    /// Each edit in progress: its workload, or `None` for all of them, and its thread.
    active: Mutex<Vec<(Option<WorkloadId>, thread::ThreadId)>>,
    ended: Event,
}

impl Edits {
    /// The turn ends when the result is dropped.
    pub(super) fn wait_for_turn(&self, id: Option<WorkloadId>) -> Result<impl Sized, ConfigError> {
        let me = thread::current().id();
        let clashes = |other: Option<_>| id.zip(other).is_none_or(|(a, b)| a == b);
        if (self.active.lock().iter()).any(|it| clashes(it.0) && it.1 == me) {
            let call = if id.is_some() { "reconfigure" } else { "apply" };
            let mend = "was called from an edit of the same settings: make all the changes in one";
            return Err(ConfigError::new(call, mend));
        }
        self.ended.wait_until(None, || {
            let mut active = self.active.lock();
            let is_free = !active.iter().any(|it| clashes(it.0));
            active.extend(is_free.then_some((id, me)));
            is_free
        });
        Ok(scopeguard::guard(id, |id| {
            self.active.lock().retain(|it| it.0 != id);
            self.ended.notify_all();
        }))
    }
}

pub(crate) fn pool_config(default: &WorkloadRef) -> Config {
    let core = default.pool().lock();
    core.sizes().with(core.config(DEFAULT))
}

pub(crate) fn edit_pool(
    default: &Arc<WorkloadRef>,
    edit: impl FnOnce(&mut Config),
) -> Result<(), ConfigError> {
    reconfigure(default, |sizes, workload| {
        let mut config = sizes.with(workload);
        edit(&mut config);
        (*sizes, *workload) = (Sizes::of(&config), config.apply_to(workload.clone()));
    })
}

/// It does not wait for an edit, so an edit may call it. An edit that leaves the policy alone does
/// not undo it.
pub(crate) fn set_rejection_policy(reference: &WorkloadRef, policy: RejectionPolicy) {
    let (pool, workload) = (reference.pool().name(), reference.info().workload());
    event!(INFO, pool, workload, %policy, "reconfigured");
    reference.pool().lock().set_policy(reference.id(), policy);
}

/// Applies all of an edit or none. Only the default workload's edits change the sizes.
pub(crate) fn reconfigure(
    reference: &Arc<WorkloadRef>,
    edit: impl FnOnce(&mut Sizes, &mut WorkloadConfig),
) -> Result<(), ConfigError> {
    let (pool, id) = (reference.pool(), reference.id());
    let mut change = Change::new(pool);
    let turn = pool.edits.wait_for_turn(Some(id))?;
    let before = reference.config();
    let mut sizes = pool.lock().sizes();
    let mut config = before.clone();
    edit(&mut sizes, &mut config);
    (config.validate()).map_err(|error| error.in_workload(reference.name()))?;
    if id == DEFAULT {
        sizes.with(&config).validate()?;
        config.validate_as_default()?;
        change.resize(sizes);
    }
    change.set(reference, config.clone());
    change.commit(|core, new| {
        if new.rejection_policy == before.rejection_policy {
            new.rejection_policy = core.config(id).rejection_policy.clone();
        }
    })?;
    // A subscriber may wait for the pool, and the change's actions may be what moves that on.
    drop((turn, change));

    let pool = pool.name();
    match reference.info().workload() {
        None => event!(INFO, pool, config = ?sizes.with(&config), "reconfigured"),
        workload => event!(INFO, pool, workload, ?config, "reconfigured"),
    }
    unwind::discard((before, config));
    Ok(())
}
