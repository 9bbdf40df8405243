//! The keys of each kind of table, and what they mean.

use std::collections::BTreeMap;
use std::time::Duration;

use super::values;
use crate::config::{Config, Growth, TenantConfig, WorkloadConfig};
use crate::error::ConfigError;
use crate::policy::RejectionPolicy;
use crate::priority::Priority;
use crate::settings::Settings;

#[derive(Clone, Copy)]
pub(super) struct Kind {
    pub(super) name: &'static str,
    pub(super) keys: &'static [&'static str],
}

impl Kind {
    pub(super) fn key(self, text: &str) -> Result<&'static str, String> {
        let known = self.keys.iter().copied().find(|&key| key == text);
        let (text, keys) = (text.escape_debug(), self.keys.join("`, `"));
        known.ok_or_else(|| format!("unknown field `{text}`, expected one of `{keys}`"))
    }
}

/// The pool's own keys, then those that it shares with a workload, then a workload's own.
const KEYS: &[&str] = &[
    "core_threads",
    "max_threads",
    "keep_alive",
    "core_timeout",
    "growth",
    "queue_capacity",
    "rejection_policy",
    "max_wait",
    "max_concurrency",
    "priority",
    "shares",
    "reserved_threads",
    "max_concurrency_per_tenant",
    "tenants",
    "workloads",
];

pub(super) const SETTINGS: Kind = Kind {
    name: "Settings",
    keys: KEYS,
};
pub(super) const POOL: Kind = Kind {
    name: "Config",
    keys: KEYS.split_at(8).0,
};
pub(super) const WORKLOAD: Kind = Kind {
    name: "WorkloadConfig",
    keys: KEYS.split_at(14).0.split_at(5).1,
};
pub(super) const TENANT: Kind = Kind {
    name: "TenantConfig",
    keys: &["shares", "max_concurrency"],
};

/// What a table of any kind has said. Defaults come later, since a key may follow the sections that
/// inherit it.
#[derive(Default)]
pub(super) struct Table {
    core_threads: Option<usize>,
    max_threads: Option<usize>,
    keep_alive: Option<Duration>,
    core_timeout: bool,
    growth: Growth,
    queue_capacity: Option<usize>,
    rejection_policy: Option<RejectionPolicy>,
    max_wait: Option<Duration>,
    /// `Some(None)` is unbounded.
    max_concurrency: Option<Option<usize>>,
    priority: Priority,
    shares: Option<u32>,
    reserved_threads: usize,
    per_tenant: Option<usize>,
    pub(super) tenants: BTreeMap<String, Table>,
    pub(super) workloads: BTreeMap<String, Table>,
}

impl Table {
    pub(super) fn set(&mut self, key: &'static str, text: &str) -> Result<(), ConfigError> {
        match key {
            // Only these can be null. For a capacity, "none" could also mean "no queue".
            "max_concurrency" | "max_concurrency_per_tenant" | "shares"
                if values::is_null(text) => {}
            "core_threads" => self.core_threads = Some(values::count(key, text)?),
            "max_threads" => self.max_threads = Some(values::count(key, text)?),
            "keep_alive" => self.keep_alive = Some(values::time(key, text)?),
            "core_timeout" => self.core_timeout = values::switch(key, text)?,
            "growth" => self.growth = text.parse()?,
            "queue_capacity" => {
                self.queue_capacity = values::bound(key, text)?.or(Some(usize::MAX))
            }
            "rejection_policy" => self.rejection_policy = Some(text.parse()?),
            "max_wait" => self.max_wait = Some(values::time(key, text)?),
            "max_concurrency" => self.max_concurrency = Some(values::bound(key, text)?),
            "priority" => self.priority = text.parse()?,
            "shares" => self.shares = Some(values::shares(key, text)?),
            "reserved_threads" => self.reserved_threads = values::count(key, text)?,
            "max_concurrency_per_tenant" => self.per_tenant = values::bound(key, text)?,
            _ => unreachable!("{key} is in KEYS and has no arm"),
        }
        Ok(())
    }

    pub(super) fn pool(&self) -> Config {
        let base = Config::with_sizes(self.core_threads, self.max_threads);
        Config {
            keep_alive: self.keep_alive.unwrap_or(base.keep_alive),
            core_timeout: self.core_timeout,
            growth: self.growth,
            queue_capacity: self.queue_capacity.unwrap_or(base.queue_capacity),
            rejection_policy: self.rejection_policy.clone().unwrap_or_default(),
            max_wait: self.max_wait.unwrap_or(base.max_wait),
            ..base
        }
    }

    pub(super) fn workload(&self, base: WorkloadConfig) -> WorkloadConfig {
        let tenants = self.tenants.iter();
        WorkloadConfig {
            queue_capacity: self.queue_capacity.unwrap_or(base.queue_capacity),
            rejection_policy: (self.rejection_policy.clone()).unwrap_or(base.rejection_policy),
            max_wait: self.max_wait.unwrap_or(base.max_wait),
            max_concurrency: self.max_concurrency.flatten(),
            priority: self.priority,
            shares: self.shares,
            reserved_threads: self.reserved_threads,
            max_concurrency_per_tenant: self.per_tenant,
            tenants: (tenants.map(|(name, it)| (name.clone(), it.tenant()))).collect(),
        }
    }

    /// An unbounded tenant is exempt from its workload's limit, which an unset one is not.
    pub(super) fn tenant(&self) -> TenantConfig {
        TenantConfig {
            shares: self.shares,
            max_concurrency: self.max_concurrency.map(|it| it.unwrap_or(usize::MAX)),
        }
    }

    pub(super) fn settings(&self) -> Result<Settings, ConfigError> {
        let pool = self.pool();
        let workload = |table: &Self| table.workload(pool.for_workload());
        let (default, named) = (workload(self), self.workloads.iter());
        default.validate_as_default()?;
        Ok(Settings {
            priority: default.priority,
            shares: default.shares,
            reserved_threads: default.reserved_threads,
            max_concurrency_per_tenant: default.max_concurrency_per_tenant,
            tenants: default.tenants,
            workloads: (named.map(|(name, it)| (name.clone(), workload(it)))).collect(),
            pool,
        })
    }
}
