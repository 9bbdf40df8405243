//! The config file.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use toml::{Table, Value};
use workyard::{Config, WorkloadConfig};

/// The workloads that take requests. Each has a section at the top of the file.
pub const WORKLOADS: [&str; 2] = ["interactive", "bulk"];

/// `defaults.toml` explains each field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "time")]
    pub deadline: Duration,
    #[serde(deserialize_with = "time")]
    pub timeout: Duration,
    pub max_rounds: u64,
    pub remembered_jobs: usize,
    pub tiers: BTreeMap<String, u32>,
    #[serde(rename = "pool")]
    pub workers: workyard::Settings,
}

impl Settings {
    /// Reads `file`, if there is one, over the defaults.
    pub fn load(file: Option<&Path>) -> Result<Self, String> {
        let read = || Self::parse(&file.map_or(Ok(String::new()), fs::read_to_string)?);
        read().map_err(|error| format!("{:?}: {error}", file.unwrap_or("defaults".as_ref())))
    }

    fn parse(text: &str) -> Result<Self, Box<dyn Error>> {
        let mut table: Table = include_str!("defaults.toml").parse()?;
        for (key, value) in text.parse::<Table>()? {
            match (table.get_mut(&key), value) {
                (Some(Value::Table(section)), Value::Table(keys)) => section.extend(keys),
                (_, value) => drop(table.insert(key, value)),
            }
        }
        let sections = Table::from_iter(WORKLOADS.iter().flat_map(|&it| table.remove_entry(it)));
        let pool = table["pool"].as_table_mut().ok_or("pool is not a table")?;
        if pool.insert("workloads".into(), sections.into()).is_some() {
            return Err("pool.workloads is not read: use [interactive] and [bulk]".into());
        }
        // The error gives its key on a second line, and a log wants one.
        let one_line = |error: toml::de::Error| error.to_string().trim().replace('\n', " ");
        let mut settings: Self = table.try_into().map_err(one_line)?;
        if let Some((tier, n)) = (settings.tiers.iter()).find(|it| !(1..=10_000).contains(it.1)) {
            return Err(format!("tier {tier:?} has {n} shares: give it 1 to 10000").into());
        }

        // The file's threads are for the work, so the one for health checks comes on top. They are
        // checked first, so that an error quotes the file's own numbers.
        let pool = &mut settings.workers.pool;
        pool.validate()?;
        pool.core_threads = pool.core_threads.max(1) + 1;
        pool.max_threads += 1;
        let mut health = WorkloadConfig::default();
        (health.reserved_threads, health.max_concurrency) = (1, Some(1));
        *settings.workers.workload("health") = health;
        Ok(settings)
    }
}

/// Reads a time as a pool's `keep_alive`, so that all times are spelled alike.
pub fn time<'de, D: Deserializer<'de>>(source: D) -> Result<Duration, D::Error> {
    let table = Table::from_iter([("keep_alive".to_owned(), Value::deserialize(source)?)]);
    let config = Config::deserialize(table)
        .map_err(|error| de::Error::custom(error.message().replacen("keep_alive", "it", 1)))?;
    Ok(config.keep_alive)
}
