//! Making a pool, its workloads and its first threads.

use std::io;
use std::sync::Arc;

use super::lock::{Locked, lock};
use super::reconfigure::check_reservation;
use super::{WorkloadRef, timer, worker};
use crate::config::{Config, WorkloadConfig};
use crate::error::ConfigError;
use crate::pool::scheduler::{Inboxes, Scheduler};
use crate::pool::telemetry::Telemetry;
use crate::pool::threads::sizing::Sizes;
use crate::pool::threads::{Roster, Spares};
use crate::pool::workload::WorkloadState;
use crate::pool::{Launch, Pool, Setup, State};
use crate::sync::Mutex;

/// Returns the new pool's default workload. `config` must be valid.
pub(crate) fn open(setup: Setup, config: &Config) -> Arc<WorkloadRef> {
    let (inboxes, telemetry) = (Arc::<Inboxes>::default(), telemetry(&setup, None));
    let state = State {
        lifecycle: Default::default(),
        scheduler: Scheduler::new(Arc::clone(&inboxes), setup.work_stealing),
        idle: Default::default(),
        roster: Roster::new(Sizes::of(config)),
        timer: Default::default(),
    };
    let pool = Arc::new(Pool {
        setup,
        launch: Launch {
            worker: worker::launch,
            timer: timer::launch,
        },
        signal: Arc::default(),
        state: Mutex::new(state).into(),
        inboxes,
        changed: Default::default(),
        exits: Arc::default(),
        spares: Spares::new(),
        thread_ids: Default::default(),
        activities: Default::default(),
        publishing: Mutex::default(),
    });
    insert(
        lock(&pool),
        WorkloadState::new(telemetry),
        config.for_workload(),
    )
}

/// `config` must be valid in itself.
pub(crate) fn add_workload(
    pool: &Arc<Pool>,
    name: &str,
    config: WorkloadConfig,
) -> Result<Arc<WorkloadRef>, ConfigError> {
    let workload = WorkloadState::new(telemetry(&pool.setup, Some(name)));
    let pool = lock(pool);
    if let Err(error) = check_reservation(&pool, None, config.reserved_threads) {
        drop(pool);
        return Err(error.in_workload(name));
    }
    Ok(insert(pool, workload, config))
}

fn telemetry(setup: &Setup, workload: Option<&str>) -> Arc<Telemetry> {
    let probe = setup
        .probes
        .as_ref()
        .map(|make| make(&setup.name, workload));
    Telemetry::new(workload, probe)
}

fn insert(
    mut pool: Locked<'_>,
    workload: WorkloadState,
    config: WorkloadConfig,
) -> Arc<WorkloadRef> {
    let (key, max) = (
        pool.scheduler.workloads_mut().insert(workload),
        pool.roster.sizes().max,
    );
    let reference = WorkloadRef::new(&mut pool, key);
    let _defaults = pool.scheduler.configure(key, config, max);
    reference
}

pub(crate) fn prestart(pool: &Arc<Pool>) -> io::Result<usize> {
    // Bounded, because threads with a short keep-alive may go as fast as they come.
    let core = lock(pool).roster.sizes().core;
    for started in 0..core {
        let mut state = lock(pool);
        if !state.lifecycle.is_open() || state.roster.threads() >= state.roster.sizes().core {
            return Ok(started);
        }
        let ticket = state.count_thread();
        drop(state);
        worker::launch(pool, ticket)?;
    }
    Ok(core)
}
