//! The settings of a pool and of all its workloads, as one value.

use std::collections::BTreeMap;

use crate::config::{
    Config, TenantConfig, WorkloadConfig, validate_reservations, validate_workload,
};
use crate::error::ConfigError;
use crate::priority::Priority;

/// The settings of a pool and of its workloads, for [`Builder::settings`](crate::Builder::settings)
/// and [`ThreadPoolExecutor::apply`](crate::ThreadPoolExecutor::apply).
///
/// With the `serde` feature it is a whole config file.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// let mut settings = Settings::default();
/// settings.pool.queue_capacity = 50;
/// settings.workload("db").max_concurrency = Some(4);
///
/// let pool = ThreadPoolExecutor::builder().settings(settings).build()?;
/// let db = pool.find_workload("db").unwrap().config();
/// assert_eq!((db.max_concurrency, db.queue_capacity), (Some(4), 50));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// The pool's sizes, with the queue's bounds and the policy of its default workload.
    pub pool: Config,
    /// The default workload's [`WorkloadConfig::priority`].
    pub priority: Priority,
    /// The default workload's [`WorkloadConfig::shares`].
    pub shares: Option<u32>,
    /// The default workload's [`WorkloadConfig::reserved_threads`].
    pub reserved_threads: usize,
    /// The default workload's [`WorkloadConfig::max_concurrency_per_tenant`].
    pub max_concurrency_per_tenant: Option<usize>,
    /// The default workload's [`WorkloadConfig::tenants`].
    pub tenants: BTreeMap<String, TenantConfig>,
    /// The named workloads.
    pub workloads: BTreeMap<String, WorkloadConfig>,
}

impl Settings {
    /// The settings of a named workload. If it has none yet, they start from the values that
    /// [`pool`](Self::pool) has now, as in a [`WorkloadBuilder`](crate::WorkloadBuilder).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let mut settings = Settings::default();
    /// settings.pool.rejection_policy = RejectionPolicy::Discard;
    /// assert_eq!(settings.workload("logs").rejection_policy, RejectionPolicy::Discard);
    /// ```
    pub fn workload(&mut self, name: impl Into<String>) -> &mut WorkloadConfig {
        let entry = self.workloads.entry(name.into());
        entry.or_insert_with(|| self.pool.for_workload())
    }

    /// Checks each part, and that the parts fit together, without applying them.
    ///
    /// # Errors
    ///
    /// The one that [`Builder::build`](crate::Builder::build) would give for these settings.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let mut settings = Settings::default();
    /// settings.workload("health").reserved_threads = settings.pool.max_threads;
    /// assert_eq!(settings.validate().unwrap_err().field(), "reserved_threads");
    /// ```
    pub fn validate(&self) -> Result<(), ConfigError> {
        self.pool.validate()?;
        self.default_workload().validate()?;
        let mut reservations = vec![("default", self.reserved_threads)];
        for (name, config) in &self.workloads {
            validate_workload(name, config)?;
            reservations.push((name, config.reserved_threads));
        }
        validate_reservations(self.pool.max_threads, 0, &reservations)
    }

    pub(crate) fn default_workload(&self) -> WorkloadConfig {
        WorkloadConfig {
            priority: self.priority,
            shares: self.shares,
            reserved_threads: self.reserved_threads,
            max_concurrency_per_tenant: self.max_concurrency_per_tenant,
            tenants: self.tenants.clone(),
            ..self.pool.for_workload()
        }
    }
}

impl From<Config> for Settings {
    fn from(pool: Config) -> Self {
        Self {
            pool,
            priority: Priority::default(),
            shares: None,
            reserved_threads: 0,
            max_concurrency_per_tenant: None,
            tenants: BTreeMap::new(),
            workloads: BTreeMap::new(),
        }
    }
}
