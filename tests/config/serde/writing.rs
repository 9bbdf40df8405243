//! What is written reads back the same.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use workyard::{Config, Growth, Priority, RejectionPolicy, ThreadPoolExecutor, WorkloadConfig};

use super::formats::FORMATS;

fn size() -> impl Strategy<Value = usize> {
    prop_oneof![
        0..3usize,
        any::<usize>(),
        Just(usize::MAX - 1),
        Just(usize::MAX)
    ]
}

fn time() -> impl Strategy<Value = Duration> {
    let edges = vec![
        Duration::ZERO,
        Duration::MAX - Duration::from_nanos(1),
        Duration::MAX,
    ];
    prop_oneof![
        select(edges),
        any::<u64>().prop_map(Duration::from_nanos),
        any::<Duration>()
    ]
}

fn policy() -> impl Strategy<Value = RejectionPolicy> {
    use RejectionPolicy::*;
    prop_oneof![
        select(vec![Abort, CallerRuns, Discard, DiscardOldest]),
        time().prop_map(Block)
    ]
}

proptest! {
    #[test]
    fn a_pools_settings_survive_every_format(
        sizes in (0..=32_768usize, 0..=32_768usize, size()),
        max_wait in time(),
        reaping in (time(), any::<bool>()),
        growth in select(vec![Growth::QueueFirst, Growth::ThreadsFirst, Growth::Adaptive]),
        policy in policy(),
    ) {
        let mut config = Config::default();
        (config.core_threads, config.max_threads, config.queue_capacity) = sizes;
        config.max_wait = max_wait;
        (config.keep_alive, config.core_timeout) = reaping;
        (config.growth, config.rejection_policy) = (growth, policy);
        for format in FORMATS {
            prop_assert_eq!(format.read(&format.write(&config).unwrap()), Ok(config.clone()));
        }
    }

    #[test]
    fn a_workloads_settings_survive_every_format(
        sizes in (proptest::option::of(size()), size()),
        max_wait in time(),
        fairness in (any::<Option<u32>>(), size(), proptest::option::of(size())),
        priority in select(vec![Priority::Low, Priority::Normal, Priority::High]),
        policy in policy(),
    ) {
        let mut config = WorkloadConfig::default();
        (config.max_concurrency, config.queue_capacity) = sizes;
        config.max_wait = max_wait;
        (config.shares, config.reserved_threads, config.max_concurrency_per_tenant) = fairness;
        (config.priority, config.rejection_policy) = (priority, policy);
        for format in FORMATS {
            prop_assert_eq!(format.read(&format.write(&config).unwrap()), Ok(config.clone()));
        }
    }
}

#[test]
fn a_custom_policy_refuses_to_be_written() {
    let mut config = Config::default();
    config.rejection_policy = RejectionPolicy::custom(|_, _| Ok(()));
    for format in FORMATS {
        let error = format.write(&config).unwrap_err();
        assert!(error.contains("rejection_policy is custom"), "{error}");
    }
}

#[test]
fn stats_are_written_under_their_field_names() {
    let (pool, _driver) = ThreadPoolExecutor::builder().build_driven().unwrap();
    pool.execute(|| {}).unwrap();
    pool.execute(|| {}).unwrap();
    pool.submit(|| {}).unwrap().cancel();
    for format in FORMATS {
        let stats: serde_json::Value = format.read(&format.write(&pool.stats()).unwrap()).unwrap();
        assert_eq!(
            [&stats["queued"], &stats["cancelled"], &stats["caller_ran"]],
            [2, 1, 0]
        );
    }
}
