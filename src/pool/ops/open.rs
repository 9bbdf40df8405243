//! Making a pool, its workloads and its first threads.

use std::io;
use std::sync::Arc;

use super::lock::lock;
use super::{WorkloadRef, timer, worker};
use crate::config::{Config, WorkloadConfig};
use crate::pool::scheduler::{Inboxes, Scheduler};
use crate::pool::telemetry::Telemetry;
use crate::pool::threads::sizing::Sizes;
use crate::pool::threads::{Roster, Spares};
use crate::pool::workload::WorkloadState;
use crate::pool::{Launch, Pool, Setup, State};
use crate::sync::Mutex;

/// Returns the new pool's default workload. `config` must be valid.
pub(crate) fn open(setup: Setup, config: &Config) -> Arc<WorkloadRef> {
    let inboxes = Arc::<Inboxes>::default();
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
        publishing: Mutex::default(),
    });
    add_workload(&pool, None, config.for_workload())
}

/// `config` must be valid.
pub(crate) fn add_workload(
    pool: &Arc<Pool>,
    name: Option<&str>,
    config: WorkloadConfig,
) -> Arc<WorkloadRef> {
    let probe = pool
        .setup
        .probes
        .as_ref()
        .map(|make| make(pool.name(), name));
    let workload = WorkloadState::new(Telemetry::new(name, probe));
    let mut pool = lock(pool);
    let (key, max) = (
        pool.scheduler.workloads_mut().insert(workload),
        pool.roster.sizes().max,
    );
    let reference = WorkloadRef::new(&mut pool, key);
    pool.update(key, |workload, outbox| {
        let _defaults = workload.configure(config, outbox);
        workload.fit_to(max);
    });
    drop(pool);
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
