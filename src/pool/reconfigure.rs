//! Changing settings while the pool runs.

use super::WorkloadRef;
use super::core::{Core, DEFAULT, Sizes};
use crate::config::{Config, WorkloadConfig};
use crate::error::ConfigError;
use crate::policy::RejectionPolicy;
use crate::sync::thread;
use crate::task::WorkloadId;
use crate::unwind::{self, event};

/// The settings that one edit sees and changes. The sizes belong to the default workload's edits.
#[derive(Clone)]
struct Settings {
    sizes: Sizes,
    workload: WorkloadConfig,
}

fn settings(workload: &WorkloadRef) -> Settings {
    let core = workload.pool().lock();
    Settings {
        sizes: core.sizes(),
        workload: core.config(workload.id()).clone(),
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
    reference.pool().lock().set_policy(reference.id(), policy);
}

/// Applies all of an edit or none.
fn reconfigure(
    reference: &WorkloadRef,
    edit: impl FnOnce(Settings) -> Settings,
) -> Result<(), ConfigError> {
    let (editing, me) = (&reference.editing, Some(thread::current().id()));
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
    let id = reference.id();
    let name = (reference.info().workload()).unwrap_or(reference.pool().name());
    workload
        .validate()
        .map_err(|error| error.in_workload(name))?;
    if id == DEFAULT {
        validate_default(&sizes, &workload)?;
    }
    if reference.pool().setup.driven {
        (sizes.core, sizes.max) = (1, 1);
    }

    let (pool, mut new) = (reference.pool(), workload.clone());
    let mut core = pool.lock_revoking(None);
    if id == DEFAULT && sizes.max != before.sizes.max {
        check_max_threads(&core, pool.name(), sizes.max, workload.reserved_threads)?;
    } else {
        check_reservation(&core, Some(id), workload.reserved_threads)
            .map_err(|it| it.in_workload(name))?;
    }
    if id == DEFAULT {
        core.resize(sizes);
    }
    if new.rejection_policy == before.workload.rejection_policy {
        new.rejection_policy = core.config(id).rejection_policy.clone();
    }
    core.configure(id, new);
    let actions = core.release();
    drop(one_at_a_time);
    // A subscriber may wait for the pool, and the actions may be what moves that on.
    (pool.perform)(pool, actions);

    let pool = reference.pool().name();
    match reference.info().workload() {
        None => event!(INFO, pool, config = ?sizes.with(&workload), "reconfigured"),
        name => event!(INFO, pool, workload = name, config = ?workload, "reconfigured"),
    }
    unwind::discard((before, workload));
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

/// Checks that a workload, which is new if it has no `id`, can reserve so many threads.
pub(super) fn check_reservation(
    core: &Core,
    id: Option<WorkloadId>,
    threads: usize,
) -> Result<(), ConfigError> {
    let others: usize = core
        .reservations()
        .filter(|it| Some(it.0) != id)
        .map(|it| it.2)
        .sum();
    let max = core.sizes().max;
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
fn check_max_threads(
    core: &Core,
    pool: &str,
    max: usize,
    default: usize,
) -> Result<(), ConfigError> {
    let named = core
        .reservations()
        .filter_map(|(_, name, threads)| Some((name?, threads)));
    let all = Vec::from_iter(named.chain((default > 0).then_some((pool, default))));
    let reserved: usize = all.iter().map(|it| it.1).sum();
    if reserved >= max {
        let each = Vec::from_iter(
            all.iter()
                .map(|(name, threads)| format!("{threads} in workload {name:?}")),
        );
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
    let mut core = workload.pool().lock_revoking(None);
    let mut config = core.config(workload.id()).clone();
    if std::mem::take(&mut config.reserved_threads) > 0 {
        core.configure(workload.id(), config);
    }
}
