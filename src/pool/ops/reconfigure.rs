//! Changing settings while the pool runs.

use super::WorkloadRef;
use super::lock::lock;
use crate::config::{Config, WorkloadConfig};
use crate::error::ConfigError;
use crate::policy::RejectionPolicy;
use crate::pool::threads::sizing::Sizes;
use crate::pool::workload::DEFAULT;
use crate::sync::thread;
use crate::unwind::{self, event};

/// The settings that one edit sees and changes. The sizes belong to the default workload's edits.
#[derive(Clone)]
struct Settings {
    sizes: Sizes,
    workload: WorkloadConfig,
}

fn settings(workload: &WorkloadRef) -> Settings {
    let pool = lock(workload.pool());
    Settings {
        sizes: *pool.roster.sizes(),
        workload: pool.workload(workload.key()).config().clone(),
    }
}

pub(crate) fn pool_config(default: &WorkloadRef) -> Config {
    let Settings { sizes, workload } = settings(default);
    sizes.with(&workload)
}

pub(crate) fn edit_pool(
    default: &WorkloadRef,
    edit: impl FnOnce(&mut Config),
) -> Result<(), ConfigError> {
    reconfigure(default, |Settings { sizes, workload }| {
        let mut config = sizes.with(&workload);
        edit(&mut config);
        Settings {
            sizes: Sizes::of(&config),
            workload: config.apply_to(workload),
        }
    })
}

pub(crate) fn edit_workload(
    workload: &WorkloadRef,
    edit: impl FnOnce(&mut WorkloadConfig),
) -> Result<(), ConfigError> {
    reconfigure(workload, |mut settings| {
        edit(&mut settings.workload);
        settings
    })
}

/// It does not wait for an edit, so an edit may call it. An edit that leaves the policy alone does
/// not undo it.
pub(crate) fn set_rejection_policy(reference: &WorkloadRef, policy: RejectionPolicy) {
    let (pool, workload) = (reference.pool().name(), reference.info().workload());
    event!(INFO, pool, workload, %policy, "reconfigured");
    let old = lock(reference.pool()).update(reference.key(), |it, _| it.replace_policy(policy));
    unwind::discard(old);
}

/// Applies all of an edit or none.
fn reconfigure(
    reference: &WorkloadRef,
    edit: impl FnOnce(Settings) -> Settings,
) -> Result<(), ConfigError> {
    let (editing, me) = (reference.editing(), Some(thread::current().id()));
    if *editing.holder.lock() == me {
        let mend = "was called from its own edit: make all the changes in one edit";
        return Err(ConfigError::new("reconfigure", mend));
    }
    let one_at_a_time = editing.lock.lock();
    *editing.holder.lock() = me;
    let before = settings(reference);
    let edited = unwind::catch(|| edit(before.clone()));
    *editing.holder.lock() = None;
    let Settings {
        mut sizes,
        workload,
    } = edited.unwrap_or_else(|panic| panic.resume());
    let key = reference.key();
    validate(key == DEFAULT, &sizes, &workload)?;
    if reference.pool().setup.driven {
        (sizes.core, sizes.max) = (1, 1);
    }

    let mut pool = lock(reference.pool());
    pool.scheduler.recall_all();
    pool.scheduler.workloads_mut().admit_held_back();
    if key == DEFAULT {
        pool.roster.resize(sizes);
        pool.nudge_sleepers();
    }
    let (max, mut new) = (pool.roster.sizes().max, workload.clone());
    if new.rejection_policy == before.workload.rejection_policy {
        new.rejection_policy = pool.workload(key).config().rejection_policy.clone();
    }
    let old = pool.update(key, |workload, outbox| {
        let old = workload.configure(new, outbox);
        workload.fit_to(max);
        old
    });
    for other in (key == DEFAULT)
        .then(|| pool.scheduler.workloads().keys())
        .into_iter()
        .flatten()
    {
        pool.update(other, |workload, _| workload.fit_to(max));
    }
    let effects = pool.unlock_deferring();
    drop(one_at_a_time);
    // A subscriber may wait for the pool, and the effects may be what moves that on.
    effects.apply(reference.pool());

    let pool = reference.pool().name();
    match reference.info().workload() {
        None => event!(INFO, pool, config = ?sizes.with(&workload), "reconfigured"),
        name => event!(INFO, pool, workload = name, config = ?workload, "reconfigured"),
    }
    unwind::discard((before, old, workload));
    Ok(())
}

fn validate(is_default: bool, sizes: &Sizes, workload: &WorkloadConfig) -> Result<(), ConfigError> {
    workload.validate()?;
    if is_default {
        sizes.with(workload).validate()?;
    }
    if is_default && workload.max_concurrency.is_some() {
        let mend = "cannot be set on the default workload: build a named one";
        return Err(ConfigError::new("max_concurrency", mend));
    }
    Ok(())
}
