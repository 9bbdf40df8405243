//! A pool's workloads by name, and how long each one lasts.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::change::Change;
use super::core::Sizes;
use super::{Pool, WorkloadRef, publish, shutdown};
use crate::config::WorkloadConfig;
use crate::error::ConfigError;
use crate::settings::Settings;
use crate::sync::Mutex;

/// What every clone of a pool and of its workloads shares. Dropping it shuts the pool down.
pub(crate) struct Registry {
    default: Arc<WorkloadRef>,
    /// It is taken before the pool's lock, so a name and its reservation come and go together.
    named: Mutex<BTreeMap<String, Named>>,
}

/// Keeps a pool open, and one of its workloads registered.
pub(crate) struct Owner {
    pub(crate) workload: Arc<WorkloadRef>,
    pub(crate) registry: Arc<Registry>,
}

struct Named {
    workload: Arc<WorkloadRef>,
    /// How many [`Owner`]s it has, for as long as that decides how long it lasts.
    owners: usize,
    /// Some `Settings` have named it, so it lasts as long as the pool, and follows later ones.
    follows_settings: bool,
}

impl Named {
    fn new(workload: &Arc<WorkloadRef>) -> Self {
        Self {
            workload: Arc::clone(workload),
            owners: 0,
            follows_settings: false,
        }
    }

    fn own(&mut self, registry: &Arc<Registry>) -> Owner {
        self.owners += 1;
        registry.owner_of(&self.workload)
    }
}

impl Registry {
    pub(super) fn new(pool: &Pool) -> Arc<Self> {
        let (default, named) = (WorkloadRef::add(pool, None), Mutex::default());
        let registry = Arc::new(Self { default, named });
        pool.registry.get_or_init(|| Arc::downgrade(&registry));
        registry
    }

    fn owner_of(self: &Arc<Self>, workload: &Arc<WorkloadRef>) -> Owner {
        let (workload, registry) = (Arc::clone(workload), Arc::clone(self));
        Owner { workload, registry }
    }

    pub(crate) fn default_workload(self: &Arc<Self>) -> Owner {
        self.owner_of(&self.default)
    }

    pub(crate) fn find(self: &Arc<Self>, name: &str) -> Option<Owner> {
        Some(self.named.lock().get_mut(name)?.own(self))
    }

    pub(crate) fn all(self: &Arc<Self>) -> Vec<Owner> {
        Vec::from_iter(self.named.lock().values_mut().map(|it| it.own(self)))
    }

    /// The name and `config` must be valid in themselves.
    pub(crate) fn add(
        self: &Arc<Self>,
        name: &str,
        config: &WorkloadConfig,
    ) -> Result<Owner, ConfigError> {
        let pool = self.default.pool();
        let workload = WorkloadRef::add(pool, Some(name));
        let mut change = Change::new(pool);
        let mut named = self.named.lock();
        if named.contains_key(name) {
            let problem = format!("{name:?} is in use: choose another, or clone that workload");
            return Err(ConfigError::new("name", problem));
        }
        change.set(&workload, config.clone());
        change.commit(|_, _| {})?;
        let entry = named.entry(name.to_owned());
        let owner = entry.or_insert(Named::new(&workload)).own(self);
        drop((named, change));
        publish(pool);
        Ok(owner)
    }

    /// Applies all of the settings or none. They must be valid in themselves.
    pub(crate) fn apply(self: &Arc<Self>, settings: &Settings) -> Result<(), ConfigError> {
        let pool = self.default.pool();
        // No lock may be held to add a workload, so each name gets one first. Those that are found
        // keep their names meanwhile, and a new one gives way if another thread takes its name.
        let find_or_add = |name: &String| {
            let add = || self.owner_of(&WorkloadRef::add(pool, Some(name)));
            self.find(name).unwrap_or_else(add)
        };
        let owners = Vec::from_iter(settings.workloads.keys().map(find_or_add));
        let mut change = Change::new(pool);
        let (turn, mut named) = (pool.edits.wait_for_turn(None)?, self.named.lock());

        change.resize(Sizes::of(&settings.pool));
        change.set(&self.default, settings.default_workload());
        for ((name, config), owner) in settings.workloads.iter().zip(&owners) {
            let workload = named.get(name).map_or(&owner.workload, |it| &it.workload);
            change.set(workload, config.clone());
        }
        for (name, entry) in named.iter() {
            if entry.follows_settings && !settings.workloads.contains_key(name) {
                change.set(&entry.workload, settings.pool.for_workload());
            }
        }
        if pool.setup.driven {
            change.drop_reservations();
        }
        change.commit(|_, _| {})?;
        for (name, owner) in settings.workloads.keys().zip(&owners) {
            let entry = named.entry(name.clone());
            let new = || Named::new(&owner.workload);
            entry.or_insert_with(new).follows_settings = true;
        }
        drop((named, turn, change, owners));
        publish(pool);
        Ok(())
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        shutdown::shutdown(self.default.pool());
    }
}

impl Owner {
    /// That of the innermost run on this thread, unless its pool has no owner left.
    pub(crate) fn current() -> Option<Self> {
        let workload = WorkloadRef::current()?;
        let registry = workload.pool().registry.get()?.upgrade()?;
        let named = (workload.info().workload()).and_then(|name| registry.find(name));
        let same = named.filter(|it| it.workload.id() == workload.id());
        Some(same.unwrap_or_else(|| registry.owner_of(&workload)))
    }
}

/// A workload that has no owner left gives up its name and its reserved threads. Its tasks go on, on
/// the shared threads.
impl Drop for Owner {
    fn drop(&mut self) {
        let (workload, id) = (&self.workload, self.workload.id());
        let Some(name) = workload.info().workload() else {
            return;
        };
        let mut named = self.registry.named.lock();
        // A task can still get at a workload that has given up its name.
        let Some(entry) = named.get_mut(name).filter(|it| it.workload.id() == id) else {
            return;
        };
        if entry.follows_settings {
            return;
        }
        entry.owners -= 1;
        if entry.owners > 0 {
            return;
        }
        named.remove(name);
        let mut core = workload.pool().lock_revoking(None);
        if core.config(id).reserved_threads > 0 {
            let mut config = core.config(id).clone();
            config.reserved_threads = 0;
            core.configure(id, config);
        }
        // Releasing the pool's lock may run users' code.
        drop(named);
    }
}
