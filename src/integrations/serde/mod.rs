//! The stored form of the settings, which `docs/config-file.md` describes.
//!
//! It is a format that users keep in files: add keys and spellings, but never remove one.

mod reader;
mod values;

use std::time::Duration;

use serde::ser::{self, SerializeStruct};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::config::{Config, Growth, WorkloadConfig};
use crate::policy::RejectionPolicy;
use crate::priority::Priority;
use crate::spelling;
use reader::{read_table, read_value};
use values::{Bound, Count};

const POOL_KEYS: &[&str] = &[
    "core_threads",
    "max_threads",
    "keep_alive",
    "core_timeout",
    "queue_capacity",
    "growth",
    "rejection_policy",
    "max_wait",
];

const WORKLOAD_KEYS: &[&str] = &[
    "max_concurrency",
    "queue_capacity",
    "priority",
    "rejection_policy",
    "max_wait",
    "shares",
    "reserved_threads",
    "max_concurrency_per_tenant",
];

/// Missing keys take the builder's defaults. Whether the settings fit together is checked when
/// they are given to a pool.
impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let mut config = Self::default();
        let (mut core, mut max) = (None, None);
        read_table(source, "Config", POOL_KEYS, |key, text| {
            match key {
                "core_threads" => core = Some(values::count(key, text)?),
                "max_threads" => max = Some(values::count(key, text)?),
                "keep_alive" => config.keep_alive = values::time(key, text)?,
                "core_timeout" => config.core_timeout = values::switch(key, text)?,
                "queue_capacity" => config.queue_capacity = values::capacity(key, text)?,
                "max_wait" => config.max_wait = values::time(key, text)?,
                "growth" => config.growth = text.parse()?,
                "rejection_policy" => config.rejection_policy = text.parse()?,
                _ => unreachable!("{key} is in POOL_KEYS and has no arm"),
            }
            Ok(())
        })?;
        let sizes = Self::with_sizes(core, max);
        (config.core_threads, config.max_threads) = (sizes.core_threads, sizes.max_threads);
        Ok(config)
    }
}

impl Serialize for Config {
    fn serialize<S: Serializer>(&self, sink: S) -> Result<S::Ok, S::Error> {
        let max_wait = unless_never(self.max_wait);
        let len = POOL_KEYS.len() - usize::from(max_wait.is_none());
        let mut table = sink.serialize_struct("Config", len)?;
        table.serialize_field("core_threads", &Count(self.core_threads))?;
        table.serialize_field("max_threads", &Count(self.max_threads))?;
        table.serialize_field("keep_alive", &spelling::format_duration(self.keep_alive))?;
        table.serialize_field("core_timeout", &self.core_timeout)?;
        table.serialize_field("queue_capacity", &Bound::of_queue(self.queue_capacity))?;
        table.serialize_field("growth", &self.growth)?;
        table.serialize_field("rejection_policy", &self.rejection_policy)?;
        write_if_set(&mut table, "max_wait", max_wait)?;
        table.end()
    }
}

/// Missing keys take the values of [`WorkloadConfig::default`].
impl<'de> Deserialize<'de> for WorkloadConfig {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let mut config = Self::default();
        read_table(source, "WorkloadConfig", WORKLOAD_KEYS, |key, text| {
            match key {
                "max_concurrency" => config.max_concurrency = values::limit(key, text)?,
                "queue_capacity" => config.queue_capacity = values::capacity(key, text)?,
                "priority" => config.priority = text.parse()?,
                "rejection_policy" => config.rejection_policy = text.parse()?,
                "max_wait" => config.max_wait = values::time(key, text)?,
                "shares" => config.shares = values::shares(key, text)?,
                "reserved_threads" => config.reserved_threads = values::count(key, text)?,
                "max_concurrency_per_tenant" => {
                    config.max_concurrency_per_tenant = values::limit(key, text)?
                }
                _ => unreachable!("{key} is in WORKLOAD_KEYS and has no arm"),
            }
            Ok(())
        })?;
        Ok(config)
    }
}

impl Serialize for WorkloadConfig {
    fn serialize<S: Serializer>(&self, sink: S) -> Result<S::Ok, S::Error> {
        let reserved = Some(self.reserved_threads).filter(|&threads| threads > 0);
        let per_tenant = self.max_concurrency_per_tenant.map(|it| Bound(Some(it)));
        let max_wait = unless_never(self.max_wait);
        let unset = [
            max_wait.is_none(),
            self.shares.is_none(),
            reserved.is_none(),
            per_tenant.is_none(),
        ];
        let len = WORKLOAD_KEYS.len() - unset.into_iter().filter(|&unset| unset).count();
        let mut table = sink.serialize_struct("WorkloadConfig", len)?;
        table.serialize_field("max_concurrency", &Bound(self.max_concurrency))?;
        table.serialize_field("queue_capacity", &Bound::of_queue(self.queue_capacity))?;
        table.serialize_field("priority", &self.priority)?;
        table.serialize_field("rejection_policy", &self.rejection_policy)?;
        write_if_set(&mut table, "max_wait", max_wait)?;
        write_if_set(&mut table, "shares", self.shares)?;
        write_if_set(&mut table, "reserved_threads", reserved.map(Count))?;
        write_if_set(&mut table, "max_concurrency_per_tenant", per_tenant)?;
        table.end()
    }
}

fn unless_never(time: Duration) -> Option<String> {
    (time != Duration::MAX).then(|| spelling::format_duration(time))
}

/// For the keys of format 2, so that a file that uses none is still in format 1.
fn write_if_set<T: SerializeStruct>(
    table: &mut T,
    key: &'static str,
    value: Option<impl Serialize>,
) -> Result<(), T::Error> {
    match value {
        Some(value) => table.serialize_field(key, &value),
        None => table.skip_field(key),
    }
}

impl<'de> Deserialize<'de> for RejectionPolicy {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        read_value(source, "rejection_policy")
    }
}

/// A custom policy is code, so writing one is an error.
impl Serialize for RejectionPolicy {
    fn serialize<S: Serializer>(&self, sink: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Custom(_) => Err(ser::Error::custom(
                "rejection_policy is custom, which cannot be written: set it in code after loading",
            )),
            _ => sink.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Growth {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        read_value(source, "growth")
    }
}

impl Serialize for Growth {
    fn serialize<S: Serializer>(&self, sink: S) -> Result<S::Ok, S::Error> {
        sink.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Priority {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        read_value(source, "priority")
    }
}

impl Serialize for Priority {
    fn serialize<S: Serializer>(&self, sink: S) -> Result<S::Ok, S::Error> {
        sink.collect_str(self)
    }
}
