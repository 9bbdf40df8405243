//! The config file.

use std::error::Error;
use std::fs;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use toml::{Table, Value};
use workyard::{Builder, Config, ConfigError, ThreadPoolExecutor, Workload, WorkloadConfig};

/// `defaults.toml` explains each field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "time")]
    pub deadline: Duration,
    pub max_rounds: u64,
    pub remembered_jobs: usize,
    pool: Config,
    interactive: WorkloadConfig,
    bulk: WorkloadConfig,
}

impl Settings {
    /// Reads `file`, if there is one, over the defaults, and checks the result as a whole.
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
        // A section is read on its own, so the pool's `max_wait` is handed down here.
        if let Some(max_wait) = table["pool"].get("max_wait").cloned() {
            for name in ["interactive", "bulk"] {
                if let Some(Value::Table(section)) = table.get_mut(name) {
                    section.entry("max_wait").or_insert(max_wait.clone());
                }
            }
        }
        // The error gives its key on a second line, and a log wants one.
        let one_line = |error: toml::de::Error| error.to_string().trim().replace('\n', " ");
        let settings = table.try_into().map_err(one_line)?;
        // A trial pool starts no thread, and finds what would make a reload stop half way.
        Workers::new(ThreadPoolExecutor::builder(), &settings)?;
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

/// What the settings describe: one set of threads, and the workloads that share it.
pub struct Workers {
    pub pool: ThreadPoolExecutor,
    pub interactive: Workload,
    pub bulk: Workload,
    pub health: Workload,
}

impl Workers {
    pub fn new(builder: Builder, settings: &Settings) -> Result<Self, ConfigError> {
        let pool = builder
            .config(with_health_thread(&settings.pool)?)
            .build()?;
        let workload =
            |name, config: &WorkloadConfig| pool.workload(name).config(config.clone()).build();
        let mut health = WorkloadConfig::default();
        (health.reserved_threads, health.max_concurrency) = (1, Some(1));
        Ok(Self {
            interactive: workload("interactive", &settings.interactive)?,
            bulk: workload("bulk", &settings.bulk)?,
            health: workload("health", &health)?,
            pool,
        })
    }

    pub fn reconfigure(&self, new: &Settings) -> Result<(), ConfigError> {
        // Each step must leave a thread to share, so reservations fall first and rise last.
        for (workload, new) in [
            (&self.interactive, &new.interactive),
            (&self.bulk, &new.bulk),
        ] {
            workload.reconfigure(|c| {
                c.reserved_threads = c.reserved_threads.min(new.reserved_threads)
            })?;
        }
        let pool = with_health_thread(&new.pool)?;
        self.pool.reconfigure(|c| *c = pool)?;
        self.interactive
            .reconfigure(|c| *c = new.interactive.clone())?;
        self.bulk.reconfigure(|c| *c = new.bulk.clone())
    }
}

/// The file's threads are for the work, so the one that is reserved for health checks comes on top.
fn with_health_thread(config: &Config) -> Result<Config, ConfigError> {
    // Checked as written, so that an error quotes the file's own numbers.
    let mut config = ThreadPoolExecutor::builder()
        .config(config.clone())
        .build()?
        .config();
    config.core_threads = config.core_threads.max(1) + 1;
    config.max_threads += 1;
    Ok(config)
}
