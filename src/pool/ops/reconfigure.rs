//! Changing settings while the pool runs.

use super::WorkloadRef;
use super::lock::{Locked, lock};
use crate::config::{Config, WorkloadConfig};
use crate::error::ConfigError;
use crate::policy::RejectionPolicy;
use crate::pool::threads::sizing::Sizes;
use crate::pool::workload::{DEFAULT, Key};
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
    let name = (reference.info().workload()).unwrap_or(reference.pool().name());
    workload
        .validate()
        .map_err(|error| error.in_workload(name))?;
    if key == DEFAULT {
        validate_default(&sizes, &workload)?;
    }
    if reference.pool().setup.driven {
        (sizes.core, sizes.max) = (1, 1);
    }

    let mut pool = lock(reference.pool());
    if key == DEFAULT && sizes.max != before.sizes.max {
        check_max_threads(&pool, sizes.max, workload.reserved_threads)?;
    } else {
        check_reservation(&pool, Some(key), workload.reserved_threads)
            .map_err(|error| error.in_workload(name))?;
    }
    if key == DEFAULT {
        pool.roster.resize(sizes);
        pool.nudge_sleepers();
    }
    let (max, mut new) = (pool.roster.sizes().max, workload.clone());
    if new.rejection_policy == before.workload.rejection_policy {
        new.rejection_policy = pool.workload(key).config().rejection_policy.clone();
    }
    let old = pool.scheduler.configure(key, new, max);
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

fn validate_default(sizes: &Sizes, workload: &WorkloadConfig) -> Result<(), ConfigError> {
    sizes.with(workload).validate()?;
    if workload.max_concurrency.is_some() {
        let mend = "cannot be set on the default workload: build a named one";
        return Err(ConfigError::new("max_concurrency", mend));
    }
    Ok(())
}

/// Checks that a workload, which is new if it has no `key`, can reserve so many threads.
pub(super) fn check_reservation(
    pool: &Locked<'_>,
    key: Option<Key>,
    threads: usize,
) -> Result<(), ConfigError> {
    let others = pool.scheduler.workloads().reservations();
    let others: usize = others.filter(|it| Some(it.0) != key).map(|it| it.1).sum();
    let max = pool.roster.sizes().max;
    let most = max - others - 1;
    if threads > most {
        let problem = format!(
            "is {threads}, which with the {others} that other workloads reserve leaves none of max_threads ({max}) to share: lower it to {most} or raise max_threads"
        );
        return Err(ConfigError::new("reserved_threads", problem));
    }
    Ok(())
}

/// Checks that a new maximum leaves a thread to share. The default workload reserves `default`.
fn check_max_threads(pool: &Locked<'_>, max: usize, default: usize) -> Result<(), ConfigError> {
    let named = pool
        .scheduler
        .workloads()
        .reservations()
        .filter(|it| it.0 != DEFAULT);
    let all: Vec<_> = named
        .chain((default > 0).then_some((DEFAULT, default)))
        .collect();
    let reserved: usize = all.iter().map(|it| it.1).sum();
    if reserved >= max {
        let name =
            |key| (pool.workload(key).telemetry().info().workload()).unwrap_or(pool.pool().name());
        let each: Vec<_> = (all
            .iter()
            .map(|&(key, threads)| format!("{threads} in workload {:?}", name(key))))
        .collect();
        let problem = format!(
            "is {max}, which leaves none to share beside reserved_threads ({}): raise it above {reserved} or reserve fewer",
            each.join(", ")
        );
        return Err(ConfigError::new("max_threads", problem));
    }
    Ok(())
}

/// For a workload whose last clone has gone. Its tasks go on, on the shared threads.
pub(crate) fn end_reservation(workload: &WorkloadRef) {
    lock(workload.pool()).update(workload.key(), |it, _| it.end_reservation());
}
