//! Files in each released version of the format, which must always load with the same meaning.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use workyard::{Config, Growth, Priority, RejectionPolicy, Settings, TenantConfig, WorkloadConfig};

use super::formats::Format;

const VERSION_1: [(Format, &str); 3] = [
    (Format::Toml, include_str!("format-1.toml")),
    (Format::Json, include_str!("format-1.json")),
    (Format::Yaml, include_str!("format-1.yaml")),
];

const VERSION_2: [(Format, &str); 3] = [
    (Format::Toml, include_str!("format-2.toml")),
    (Format::Json, include_str!("format-2.json")),
    (Format::Yaml, include_str!("format-2.yaml")),
];

/// In the JSON, the workloads come before the keys that they inherit.
const VERSION_3: [(Format, &str); 3] = [
    (Format::Toml, include_str!("format-3.toml")),
    (Format::Json, include_str!("format-3.json")),
    (Format::Yaml, include_str!("format-3.yaml")),
];

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
struct File {
    pool: Config,
    endless: Config,
    db: WorkloadConfig,
    web: WorkloadConfig,
}

fn meaning() -> File {
    let mut file = File::default();
    let File {
        pool,
        endless,
        db,
        web,
    } = &mut file;
    (pool.core_threads, pool.max_threads) = (4, 16);
    (pool.keep_alive, pool.core_timeout) = (Duration::from_secs(90), true);
    (pool.queue_capacity, pool.growth) = (1000, Growth::ThreadsFirst);
    pool.rejection_policy = RejectionPolicy::Block(Duration::from_millis(250));

    (endless.core_threads, endless.max_threads) = (2, 2);
    (endless.keep_alive, endless.queue_capacity) = (Duration::MAX, usize::MAX);
    endless.rejection_policy = RejectionPolicy::Block(Duration::MAX);

    (db.max_concurrency, db.queue_capacity) = (Some(4), 0);
    (db.priority, db.rejection_policy) = (Priority::Low, RejectionPolicy::DiscardOldest);

    (web.max_concurrency, web.queue_capacity) = (None, usize::MAX);
    (web.priority, web.rejection_policy) = (Priority::High, RejectionPolicy::CallerRuns);
    file
}

fn meaning_2() -> File {
    let mut file = meaning();
    let File { pool, db, .. } = &mut file;
    (pool.max_wait, db.max_wait) = (Duration::from_millis(40), Duration::from_millis(40));
    (db.shares, db.reserved_threads) = (Some(900), 1);
    db.max_concurrency_per_tenant = Some(2);
    file
}

fn meaning_3() -> Settings {
    let tenant = |name: &str, shares, limit| {
        let mut config = TenantConfig::default();
        (config.shares, config.max_concurrency) = (shares, limit);
        (name.to_owned(), config)
    };
    let mut settings = Settings::default();
    let pool = &mut settings.pool;
    (pool.core_threads, pool.max_threads, pool.growth) = (4, 16, Growth::Adaptive);
    (pool.queue_capacity, pool.max_wait) = (1000, Duration::from_millis(40));
    pool.rejection_policy = RejectionPolicy::Block(Duration::from_millis(250));
    (settings.priority, settings.shares) = (Priority::High, Some(200));
    (
        settings.reserved_threads,
        settings.max_concurrency_per_tenant,
    ) = (2, Some(8));
    settings.tenants = [tenant("acme", Some(400), None)].into();

    let db = settings.workload("db");
    (db.max_concurrency, db.reserved_threads) = (Some(4), 1);
    db.max_concurrency_per_tenant = Some(2);
    db.tenants = [
        tenant("acme", Some(900), Some(usize::MAX)),
        tenant("café.example", None, Some(1)),
    ]
    .into();

    let reports = settings.workload("reports");
    (reports.queue_capacity, reports.max_wait) = (0, Duration::MAX);
    (reports.priority, reports.rejection_policy) = (Priority::Low, RejectionPolicy::Abort);
    settings
}

#[test]
fn version_3_loads_in_every_format_and_reads_back_as_written() {
    for (format, text) in VERSION_3 {
        assert_eq!(format.read(text), Ok(meaning_3()), "{format:?}");
        let written = format.write(&meaning_3()).unwrap();
        assert_eq!(format.read(&written), Ok(meaning_3()), "{written}");
    }
    meaning_3().validate().unwrap();
}

#[test]
fn a_pools_table_of_an_older_version_loads_as_settings_and_is_written_the_same() {
    #[derive(Deserialize)]
    struct Pools {
        pool: Settings,
        endless: Settings,
    }
    for (files, meaning) in [(VERSION_1, meaning()), (VERSION_2, meaning_2())] {
        for (format, text) in files {
            let read: Pools = format.read(text).unwrap();
            assert_eq!(read.pool, meaning.pool.clone().into());
            assert_eq!(read.endless, meaning.endless.clone().into());
            assert_eq!(format.write(&read.pool), format.write(&meaning.pool));
        }
    }
}

#[test]
fn version_1_loads_in_every_format() {
    for (format, text) in VERSION_1 {
        assert_eq!(format.read(text), Ok(meaning()), "{format:?}");
    }
}

#[test]
fn version_1_loads_with_windows_line_ends() {
    for (format, text) in VERSION_1 {
        let text = text.lines().collect::<Vec<_>>().join("\r\n");
        assert_eq!(format.read(&text), Ok(meaning()), "{format:?}");
    }
}

#[test]
fn settings_that_use_no_new_key_are_written_as_version_1() {
    for (format, text) in VERSION_1 {
        let written = format.write(&meaning()).unwrap();
        let tree = |text| format.read::<serde_json::Value>(text).unwrap();
        assert_eq!(tree(&written), tree(text), "{format:?}");
    }
}

#[test]
fn version_2_loads_in_every_format_and_its_keys_are_written_where_they_are_set() {
    for (format, text) in VERSION_2 {
        assert_eq!(format.read(text), Ok(meaning_2()), "{format:?}");
        let written = format.write(&meaning_2()).unwrap();
        let tree = |text| format.read::<serde_json::Value>(text).unwrap();
        assert_eq!(tree(&written), tree(text), "{format:?}");
    }
}

#[test]
fn a_key_of_version_2_can_say_that_it_is_unset_and_names_itself_in_an_error() {
    for (key, unset) in [
        ("max_wait", "\"never\""),
        ("shares", "\"none\""),
        ("reserved_threads", "0"),
        ("max_concurrency_per_tenant", "\"unbounded\""),
    ] {
        for (format, _) in VERSION_2 {
            assert_eq!(format.read_entry(key, unset), Ok(WorkloadConfig::default()));
            for bad in ["-1", "1.5", "\"many\""] {
                let error = format.read_entry::<WorkloadConfig>(key, bad).unwrap_err();
                assert!(error.contains(key), "{error}");
            }
        }
    }
}
