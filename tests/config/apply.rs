//! The settings of a pool and of all its workloads, applied as one.

use std::thread;

use workyard::{Priority, RejectionPolicy, Settings, ThreadPoolExecutor, WorkloadConfig};

use crate::common::*;

fn reserving(threads: usize, reservations: &[(&str, usize)]) -> Settings {
    let mut settings = Settings::default();
    (settings.pool.core_threads, settings.pool.max_threads) = (threads, threads);
    for &(name, threads) in reservations {
        settings.workload(name).reserved_threads = threads;
    }
    settings
}

fn build(settings: Settings) -> ThreadPoolExecutor {
    let builder = ThreadPoolExecutor::builder().settings(settings);
    builder.build().unwrap()
}

fn config_of(pool: &ThreadPoolExecutor, name: &str) -> WorkloadConfig {
    pool.find_workload(name).unwrap().config()
}

#[test]
fn a_builder_takes_all_of_the_settings_and_later_setters_edit_the_pools() {
    let mut settings = reserving(4, &[("db", 1)]);
    (settings.priority, settings.shares) = (Priority::High, Some(7));
    let builder = || ThreadPoolExecutor::builder().settings(settings.clone());
    let pool = builder().max_threads(8).build().unwrap();
    let default = pool.default_workload().config();
    assert_eq!(
        (default.priority, default.shares),
        (Priority::High, Some(7))
    );
    assert_eq!(config_of(&pool, "db"), settings.workloads["db"]);
    assert_eq!(pool.config().max_threads, 8);

    let terminated = Counter::new();
    let too_small = builder().core_threads(1).max_threads(1);
    assert_names(too_small.on_terminated(terminated.task()).build(), "\"db\"");
    assert_eq!(terminated.get(), 0);
}

#[test]
fn a_workload_from_settings_lasts_as_long_as_the_pool_and_does_not_keep_it_open() {
    let (_watchdog, pool) = (watchdog(), build(reserving(2, &[("db", 1)])));
    let task = pool.find_workload("db").unwrap().submit(|| ());
    task.unwrap().join().unwrap();
    let db = pool.find_workload("db").unwrap();
    assert_eq!((db.stats().completed, db.config().reserved_threads), (1, 1));
    assert_eq!(pool.workload("db").build().unwrap_err().field(), "name");

    let (weak, terminated) = (pool.downgrade(), pool.terminated());
    drop(pool);
    assert!(!db.is_shutdown());
    drop(db);
    assert!(weak.upgrade().is_none());
    block_on(terminated);
}

#[test]
fn a_workload_whose_section_is_gone_follows_the_pool_and_others_are_left_alone() {
    let pool = fixed(4, 9);
    let own = pool.workload("own").max_concurrency(3).build().unwrap();
    let adopted = pool.workload("adopted").shares(5).build().unwrap();
    let before = own.config();
    pool.apply(&reserving(4, &[("db", 1), ("adopted", 2)]))
        .unwrap();
    assert_eq!(
        (adopted.config().shares, adopted.config().reserved_threads),
        (None, 2)
    );
    drop(adopted);

    for capacity in [5, 6] {
        let mut settings = reserving(1, &[]);
        (settings.pool.queue_capacity, settings.pool.max_wait) = (capacity, HOUR);
        settings.pool.rejection_policy = RejectionPolicy::Discard;
        pool.apply(&settings).unwrap();
        let fresh = pool.workload("fresh").build().unwrap().config();
        assert_eq!(fresh.queue_capacity, capacity);
        assert_eq!(config_of(&pool, "db"), fresh);
        assert_eq!(config_of(&pool, "adopted"), fresh);
    }
    assert_eq!(own.config(), before);
}

#[test]
fn settings_that_fail_change_nothing_and_build_nothing() {
    let pool = build(reserving(8, &[("db", 1)]));
    let _own = pool.workload("own").reserved_threads(3).build().unwrap();
    let state = || format!("{:?} {:?}", pool.config(), pool.workloads());
    let before = state();
    let mut zero = reserving(9, &[("a", 1), ("db", 2)]);
    zero.workload("z").max_concurrency = Some(0);
    for (settings, field, culprit) in [
        (zero, "max_concurrency", "\"z\""),
        (
            reserving(9, &[("a", 4), ("db", 5)]),
            "reserved_threads",
            "\"db\"",
        ),
        (
            reserving(9, &[("a", 4), ("db", 2)]),
            "reserved_threads",
            "lower it to 3",
        ),
        (
            reserving(4, &[("a", 1)]),
            "max_threads",
            "3 in workload \"own\"",
        ),
    ] {
        let result = pool.apply(&settings);
        assert_eq!(result.as_ref().unwrap_err().field(), field);
        assert_names(result, culprit);
        assert_eq!(state(), before);
    }
}

#[test]
fn threads_and_reservations_move_together_in_any_direction_while_tasks_run() {
    let _watchdog = watchdog();
    let all = [
        reserving(2, &[("a", 1), ("b", 0)]),
        reserving(8, &[("a", 7), ("b", 0)]),
        reserving(8, &[("a", 0), ("b", 7)]),
        reserving(1, &[]),
    ];
    let (pool, ran) = (build(all[0].clone()), Counter::new());
    race(3, |racer| {
        for round in 0..100 {
            pool.apply(&all[round * (racer + 1) % all.len()]).unwrap();
            let workload = pool.find_workload(["a", "b"][round % 2]).unwrap();
            workload.execute(ran.task()).unwrap();
        }
    });
    pool.apply(&all[2]).unwrap();
    let (b, gate) = (pool.find_workload("b").unwrap(), Gate::new());
    (0..8).for_each(|_| b.execute(gate.task()).unwrap());
    gate.await_arrivals(8);
    gate.open();
    pool.close();
    assert_eq!(ran.get(), 300);
}

#[test]
fn queued_tasks_start_when_their_limit_is_lifted() {
    let (_watchdog, mut settings) = (watchdog(), reserving(3, &[]));
    settings.workload("db").max_concurrency = Some(1);
    let (pool, gate) = (build(settings), Gate::new());
    let db = pool.find_workload("db").unwrap();
    (0..3).for_each(|_| db.execute(gate.task()).unwrap());
    gate.await_arrivals(1);
    assert_eq!(db.stats().queued, 2);
    pool.apply(&reserving(3, &[])).unwrap();
    gate.await_arrivals(3);
    gate.open();
}

#[test]
fn an_edit_in_progress_does_not_undo_settings() {
    let (_watchdog, pool, gate) = (watchdog(), build(reserving(2, &[])), Gate::new());
    thread::scope(|scope| {
        scope.spawn(|| pool.reconfigure(|_| gate.task()()).unwrap());
        gate.await_arrivals(1);
        let applying = scope.spawn(|| pool.apply(&reserving(8, &[("db", 4)])).unwrap());
        steadily("it waits for the edit", || !applying.is_finished());
        gate.open();
    });
    assert_eq!(pool.config().max_threads, 8);
}

#[test]
fn an_edit_that_applies_gets_an_error_instead_of_a_deadlock() {
    let (_watchdog, pool) = (watchdog(), build(reserving(2, &[("db", 0)])));
    let edit = |_: &mut _| assert_names(pool.apply(&Settings::default()), "apply");
    pool.find_workload("db").unwrap().reconfigure(edit).unwrap();
}

#[test]
fn a_name_has_one_workload_however_builds_drops_and_settings_race() {
    let _watchdog = watchdog();
    for _ in 0..200 {
        let (pool, settings) = (fixed(2, 1), reserving(2, &[("db", 1)]));
        race(3, |racer| match racer {
            0 => pool.apply(&settings).unwrap(),
            _ => {
                let built = pool.workload("db").reserved_threads(1).build();
                assert!(built.err().is_none_or(|error| error.field() == "name"));
            }
        });
        assert_eq!(config_of(&pool, "db"), settings.workloads["db"]);
    }
}

#[test]
fn a_driven_pool_takes_production_settings_and_still_checks_them() {
    let mut settings = reserving(64, &[("health", 2)]);
    settings.reserved_threads = 8;
    let builder = ThreadPoolExecutor::builder().settings(settings.clone());
    let (pool, driver) = builder.build_driven().unwrap();
    settings.workload("db").reserved_threads = 4;
    pool.apply(&settings).unwrap();
    for workload in pool.workloads().iter().chain([pool.default_workload()]) {
        workload.reconfigure(|it| it.shares = Some(5)).unwrap();
        workload.execute(|| ()).unwrap();
    }
    assert_eq!((driver.run_pending(), pool.config().max_threads), (3, 1));
    assert_names(pool.apply(&reserving(2, &[("db", 2)])), "reserved_threads");
}

#[test]
fn a_pool_with_a_manual_clock_takes_reservations_from_code_too() {
    let (pool, driver) = sized(8, 1).manual_clock().build_driven().unwrap();
    let health = pool.workload("health").reserved_threads(1).build().unwrap();
    health.reconfigure(|it| it.reserved_threads = 2).unwrap();
    health.execute(|| ()).unwrap();
    pool.execute(|| ()).unwrap();
    assert_eq!(driver.run_pending(), 2);
}

#[test]
fn a_tenants_own_limit_wins_over_its_workloads_in_either_direction() {
    let (_watchdog, mut settings) = (watchdog(), reserving(9, &[]));
    let api = settings.workload("api");
    api.max_concurrency_per_tenant = Some(2);
    for (name, limit) in [("slowed", 1), ("exempt", usize::MAX)] {
        api.tenants.entry(name.into()).or_default().max_concurrency = Some(limit);
    }
    let (pool, gate) = (build(settings), Gate::new());
    let api = pool.find_workload("api").unwrap();
    for tenant in ["slowed", "usual", "exempt"].repeat(3) {
        api.task()
            .named_tenant(tenant)
            .execute(gate.task())
            .unwrap();
    }
    gate.await_arrivals(1 + 2 + 3);
    steadily("no more start", || api.stats().queued == 3);
    pool.apply(&reserving(9, &[])).unwrap();
    gate.await_arrivals(9);
    gate.open();
}
