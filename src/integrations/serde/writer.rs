//! Writes settings so that they read back equal.
//!
//! A key that is newer than version 1 of the format is written only where it says something. So a
//! file that uses none is still in version 1.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use super::table::{Kind, POOL, SETTINGS, TENANT, WORKLOAD};
use super::values::UNBOUNDED;
use crate::config::{Config, TenantConfig, WorkloadConfig};
use crate::policy::RejectionPolicy;
use crate::priority::Priority;
use crate::settings::Settings;
use crate::spelling::format_duration;

#[derive(Serialize)]
#[serde(untagged)]
enum Value<'a> {
    Number(usize),
    Switch(bool),
    Text(String),
    Policy(&'a RejectionPolicy),
    Tenants(&'a BTreeMap<String, TenantConfig>),
    Workloads(BTreeMap<&'a str, Entries<'a>>),
}

fn text(value: impl ToString) -> Value<'static> {
    Value::Text(value.to_string())
}

/// TOML's integers are signed, so the largest numbers are written as text.
fn number(count: usize) -> Value<'static> {
    i64::try_from(count).map_or_else(|_| text(count), |_| Value::Number(count))
}

fn bound(count: usize) -> Value<'static> {
    match count {
        usize::MAX => text(UNBOUNDED),
        _ => number(count),
    }
}

/// The keys of one table, in order.
struct Entries<'a>(Kind, Vec<(&'static str, Value<'a>)>);

impl<'a> Entries<'a> {
    fn with(mut self, key: &'static str, value: impl Into<Option<Value<'a>>>) -> Self {
        self.1.extend(value.into().map(|value| (key, value)));
        self
    }

    fn of_pool(kind: Kind, it: &'a Config) -> Self {
        Self(kind, Vec::new())
            .with("core_threads", number(it.core_threads))
            .with("max_threads", number(it.max_threads))
            .with("keep_alive", text(format_duration(it.keep_alive)))
            .with("core_timeout", Value::Switch(it.core_timeout))
            .with("queue_capacity", bound(it.queue_capacity))
            .with("growth", text(it.growth))
            .with("rejection_policy", Value::Policy(&it.rejection_policy))
            .with_max_wait(it.max_wait, Duration::MAX)
    }

    fn of_workload(it: &'a WorkloadConfig, inherited_max_wait: Duration) -> Self {
        let limit = it.max_concurrency.map_or(text(UNBOUNDED), number);
        Self(WORKLOAD, Vec::new())
            .with("max_concurrency", limit)
            .with("queue_capacity", bound(it.queue_capacity))
            .with("priority", text(it.priority))
            .with("rejection_policy", Value::Policy(&it.rejection_policy))
            .with_max_wait(it.max_wait, inherited_max_wait)
            .with_fairness(it)
    }

    fn with_max_wait(self, own: Duration, inherited: Duration) -> Self {
        let time = (own != inherited).then(|| format_duration(own));
        self.with("max_wait", time.map(Value::Text))
    }

    fn with_fairness(self, it: &'a WorkloadConfig) -> Self {
        let (reserved, per_tenant) = (it.reserved_threads, it.max_concurrency_per_tenant);
        let tenants = Some(&it.tenants).filter(|tenants| !tenants.is_empty());
        self.with("shares", it.shares.map(|shares| number(shares as usize)))
            .with("reserved_threads", (reserved > 0).then(|| number(reserved)))
            .with("max_concurrency_per_tenant", per_tenant.map(number))
            .with("tenants", tenants.map(Value::Tenants))
    }
}

impl Serialize for Entries<'_> {
    fn serialize<S: Serializer>(&self, sink: S) -> Result<S::Ok, S::Error> {
        let mut table = sink.serialize_struct(self.0.name, self.1.len())?;
        for (key, value) in &self.1 {
            table.serialize_field(key, value)?;
        }
        table.end()
    }
}

impl Serialize for Settings {
    fn serialize<S: Serializer>(&self, sink: S) -> Result<S::Ok, S::Error> {
        let default = self.default_workload();
        let priority = Some(self.priority).filter(|&it| it != Priority::default());
        let section = |config| Entries::of_workload(config, self.pool.max_wait);
        let workloads = (self.workloads.iter()).map(|(name, it)| (name.as_str(), section(it)));
        let workloads = (workloads.len() > 0).then(|| Value::Workloads(workloads.collect()));
        Entries::of_pool(SETTINGS, &self.pool)
            .with("priority", priority.map(text))
            .with_fairness(&default)
            .with("workloads", workloads)
            .serialize(sink)
    }
}

impl Serialize for Config {
    fn serialize<S: Serializer>(&self, sink: S) -> Result<S::Ok, S::Error> {
        Entries::of_pool(POOL, self).serialize(sink)
    }
}

impl Serialize for WorkloadConfig {
    fn serialize<S: Serializer>(&self, sink: S) -> Result<S::Ok, S::Error> {
        Entries::of_workload(self, Duration::MAX).serialize(sink)
    }
}

impl Serialize for TenantConfig {
    fn serialize<S: Serializer>(&self, sink: S) -> Result<S::Ok, S::Error> {
        Entries(TENANT, Vec::new())
            .with("shares", self.shares.map(|shares| number(shares as usize)))
            .with("max_concurrency", self.max_concurrency.map(bound))
            .serialize(sink)
    }
}
