//! A pool's workloads by name, and how long each one lasts.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::change::Change;
use super::core::Sizes;
use super::telemetry::Telemetry;
use super::{Pool, WorkloadRef, open, publish};
use crate::config::WorkloadConfig;
use crate::error::ConfigError;
use crate::settings::Settings;
use crate::sync::Mutex;

/// Each workload that `add`, `find` or `all` returns is held until it is given to `release`.
pub(crate) struct Registry {
    default: Arc<WorkloadRef>,
    /// It is taken before the pool's lock, so a name and its reservation come and go together.
    named: Mutex<BTreeMap<String, Named>>,
}

struct Named {
    workload: Arc<WorkloadRef>,
    holders: usize,
    /// Some `Settings` have named it, so it lasts as long as the pool, and follows later ones.
    follows_settings: bool,
}

impl Named {
    fn new(workload: Arc<WorkloadRef>) -> Self {
        Self {
            workload,
            holders: 0,
            follows_settings: false,
        }
    }

    fn hold(&mut self) -> Arc<WorkloadRef> {
        self.holders += 1;
        Arc::clone(&self.workload)
    }
}

impl Registry {
    pub(super) fn new(default: Arc<WorkloadRef>) -> Self {
        let named = Mutex::default();
        Self { default, named }
    }

    pub(crate) fn default_workload(&self) -> &Arc<WorkloadRef> {
        &self.default
    }

    fn pool(&self) -> &Pool {
        self.default.pool()
    }

    pub(crate) fn find(&self, name: &str) -> Option<Arc<WorkloadRef>> {
        self.named.lock().get_mut(name).map(Named::hold)
    }

    pub(crate) fn all(&self) -> Vec<Arc<WorkloadRef>> {
        self.named.lock().values_mut().map(Named::hold).collect()
    }

    /// The name and `config` must be valid in themselves.
    pub(crate) fn add(
        &self,
        name: &str,
        config: &WorkloadConfig,
    ) -> Result<Arc<WorkloadRef>, ConfigError> {
        let telemetry = open::telemetry(self.pool(), Some(name));
        let mut change = Change::new(self.pool());
        let mut named = self.named.lock();
        if named.contains_key(name) {
            let problem = format!("{name:?} is in use: choose another, or clone that workload");
            return Err(ConfigError::new("name", problem));
        }
        change.add(&telemetry, config.clone());
        let workload = change.commit()?.remove(0);
        let entry = named.entry(name.to_owned());
        let workload = entry.or_insert(Named::new(workload)).hold();
        drop((named, change));
        publish(self.pool());
        Ok(workload)
    }

    /// A workload that nothing holds gives up its name and its reserved threads. Its tasks go on, on
    /// the shared threads.
    pub(crate) fn release(&self, workload: &WorkloadRef) {
        let Some(name) = workload.info().workload() else {
            return;
        };
        let mut named = self.named.lock();
        // A task can still get at a workload that has given up its name.
        let Some(entry) = named
            .get_mut(name)
            .filter(|it| it.workload.id() == workload.id())
        else {
            return;
        };
        entry.holders -= 1;
        if entry.holders > 0 || entry.follows_settings {
            return;
        }
        named.remove(name);
        let mut core = self.pool().lock_revoking(None);
        if core.config(workload.id()).reserved_threads > 0 {
            let mut config = core.config(workload.id()).clone();
            config.reserved_threads = 0;
            core.configure(workload.id(), config);
        }
        // Releasing the pool's lock may run users' code.
        drop(named);
    }

    /// Applies all of the settings or none. They must be valid in themselves.
    pub(crate) fn apply(&self, settings: &Settings) -> Result<(), ConfigError> {
        let pool = self.pool();
        // Making a workload's telemetry calls the metrics recorder, so no lock may be held for it.
        let mut telemetry = BTreeMap::<&str, Arc<Telemetry>>::new();
        let mut change = Change::new(pool);
        let (turn, mut named) = loop {
            let (turn, named) = (pool.edits.wait_for_turn(None)?, self.named.lock());
            let is_missing =
                |name: &&str| !named.contains_key(*name) && !telemetry.contains_key(name);
            let names = settings.workloads.keys().map(String::as_str);
            let missing = Vec::from_iter(names.filter(is_missing));
            if missing.is_empty() {
                break (turn, named);
            }
            drop((named, turn));
            telemetry.extend((missing.into_iter()).map(|it| (it, open::telemetry(pool, Some(it)))));
        };

        change.resize(Sizes::of(&settings.pool));
        change.set(&self.default, settings.default_workload());
        for (name, config) in &settings.workloads {
            match named.get(name) {
                Some(entry) => change.set(&entry.workload, config.clone()),
                None => change.add(&telemetry[name.as_str()], config.clone()),
            }
        }
        for (name, entry) in named.iter() {
            if entry.follows_settings && !settings.workloads.contains_key(name) {
                change.set(&entry.workload, settings.pool.for_workload());
            }
        }
        if pool.setup.driven {
            change.drop_reservations();
        }
        let mut added = change.commit()?.into_iter();
        for name in settings.workloads.keys() {
            let new = || Named::new(added.next().expect("each missing workload was added"));
            named
                .entry(name.clone())
                .or_insert_with(new)
                .follows_settings = true;
        }
        drop((named, turn, change));
        publish(pool);
        Ok(())
    }
}
