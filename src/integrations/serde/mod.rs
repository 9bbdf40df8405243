//! The stored form of the settings, which `docs/config-file.md` describes.
//!
//! It is a format that users keep in files: add keys and spellings, but never remove one.

mod reader;
mod table;
mod values;
mod writer;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::config::{Config, Growth, TenantConfig, WorkloadConfig};
use crate::policy::RejectionPolicy;
use crate::priority::Priority;
use crate::settings::Settings;
use reader::{read_table, read_value};
use table::{POOL, SETTINGS, TENANT, WORKLOAD};

/// A workload's missing keys take the pool's values. Whether the settings fit together is checked
/// when they are given to a pool.
impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        (read_table(source, SETTINGS)?.settings()).map_err(de::Error::custom)
    }
}

/// Missing keys take the builder's defaults. Whether the settings fit together is checked when
/// they are given to a pool.
impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Ok(read_table(source, POOL)?.pool())
    }
}

/// Missing keys take the values of [`WorkloadConfig::default`].
impl<'de> Deserialize<'de> for WorkloadConfig {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Ok(read_table(source, WORKLOAD)?.workload(Self::default()))
    }
}

impl<'de> Deserialize<'de> for TenantConfig {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Ok(read_table(source, TENANT)?.tenant())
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
