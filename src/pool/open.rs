//! Making a pool and its first threads.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::core::{Core, Rules, Sizes};
use super::lock::State;
use super::perform::perform;
use super::registry::Registry;
use super::{Pool, Setup, timer, worker};
use crate::error::ConfigError;
use crate::settings::Settings;
use crate::sync::Mutex;
use crate::task::context::Role;

pub(crate) fn open(setup: Setup, settings: &Settings) -> Result<Arc<Registry>, ConfigError> {
    settings.validate()?;
    let config = &settings.pool;
    static POOLS: AtomicU64 = AtomicU64::new(0);
    let rules = Rules {
        is_driven: setup.driven,
        steals_work: setup.work_stealing,
        is_observed: setup.probes.is_some() || !setup.task_hooks.is_empty(),
        stuck_after: setup.watchdog.as_ref().map(|it| it.after),
    };
    let pool = Arc::new_cyclic(|me| Pool {
        me: me.clone(),
        rank: POOLS.fetch_add(1, Relaxed),
        registry: Default::default(),
        manual_clock: setup.manual_clock.then(Default::default),
        setup,
        state: Mutex::new(State::new(Core::new(rules, Sizes::of(config)))).into(),
        intake: Default::default(),
        stop: Default::default(),
        changed: Default::default(),
        exits: Arc::default(),
        sensors: Mutex::default(),
        publishing: Mutex::default(),
        edits: Default::default(),
        perform,
        start_timer: timer::start,
    });
    let registry = Registry::new(&pool);
    registry.apply(settings)?;
    Ok(registry)
}

pub(crate) fn prestart(pool: &Pool) -> io::Result<usize> {
    // Bounded, because threads with a short keep-alive may go as fast as they come.
    let wanted = pool.lock().sizes().core;
    for started in 0..wanted {
        let mut core = pool.lock();
        if !core.lifecycle().is_open() || core.workers() >= core.sizes().core {
            return Ok(started);
        }
        let ticket = core.add_thread(Role::Worker);
        drop(core);
        worker::launch(pool, ticket)?;
    }
    Ok(wanted)
}
