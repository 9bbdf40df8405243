//! Defaults, bad settings, and changing the settings of a live pool.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;
use std::time::Duration;

use workyard::{Config, Growth, RejectionPolicy, SubmitError, ThreadPoolExecutor};

use crate::common::*;

fn sizes(config: Config) -> (usize, usize) {
    (config.core_threads, config.max_threads)
}

#[test]
fn the_defaults_are_one_thread_a_core_and_a_bounded_queue() {
    let _watchdog = watchdog();
    let cores = thread::available_parallelism().unwrap().get();
    for config in [
        Config::default(),
        ThreadPoolExecutor::builder().build().unwrap().config(),
    ] {
        assert_eq!(config.keep_alive, Duration::from_secs(60));
        assert_eq!((config.queue_capacity, config.core_timeout), (1024, false));
        assert_is!(config.growth, Growth::QueueFirst);
        assert_is!(config.rejection_policy, RejectionPolicy::Abort);
        assert_eq!(sizes(config), (cores, cores));
    }
}

#[test]
fn a_size_that_is_not_set_follows_the_one_that_is() {
    let _watchdog = watchdog();
    let cores = thread::available_parallelism().unwrap().get();
    let built = |builder: workyard::Builder| sizes(builder.build().unwrap().config());
    let builder = ThreadPoolExecutor::builder;
    assert_eq!(built(builder().max_threads(1)), (1, 1));
    assert_eq!(built(builder().max_threads(cores + 5)), (cores, cores + 5));
    assert_eq!(
        built(builder().core_threads(cores + 5)),
        (cores + 5, cores + 5)
    );
    assert_eq!(built(builder().core_threads(0)), (0, 1));
}

#[test]
fn a_builder_takes_a_whole_config_and_later_setters_edit_it() {
    let _watchdog = watchdog();
    let source = elastic(3, 7, 11)
        .keep_alive(HOUR)
        .core_timeout(true)
        .growth(Growth::ThreadsFirst);
    let mut config = source
        .rejection_policy(RejectionPolicy::Discard)
        .build()
        .unwrap()
        .config();
    let copy = ThreadPoolExecutor::builder()
        .config(config.clone())
        .max_threads(9);
    config.max_threads = 9;
    assert_eq!(
        format!("{:?}", copy.build().unwrap().config()),
        format!("{config:?}")
    );
}

#[test]
fn a_bad_setting_is_named_and_changes_nothing() {
    let _watchdog = watchdog();
    type Edit = fn(&mut Config);
    let cases: [(&str, Edit); 6] = [
        ("max_threads", |c| (c.core_threads, c.max_threads) = (0, 0)),
        ("max_threads", |c| c.max_threads = 32_769),
        ("max_threads", |c| c.max_threads = usize::MAX),
        ("core_threads", |c| c.core_threads = 3),
        ("keep_alive", |c| {
            (c.core_timeout, c.keep_alive) = (true, Duration::ZERO)
        }),
        ("queue_capacity", |c| c.queue_capacity = usize::MAX),
    ];
    let pool = elastic(1, 2, 5).build().unwrap();
    let before = pool.config();
    for (field, edit) in cases {
        let mut bad = before.clone();
        bad.rejection_policy = RejectionPolicy::Discard;
        edit(&mut bad);
        assert_names(
            ThreadPoolExecutor::builder().config(bad.clone()).build(),
            field,
        );
        assert_names(pool.reconfigure(|config| *config = bad), field);
        assert_eq!(format!("{:?}", pool.config()), format!("{before:?}"));
        assert_eq!(free_places(&pool), 7);
    }
}

#[test]
fn a_nul_in_the_name_is_refused() {
    let _watchdog = watchdog();
    assert_names(sized(1, 1).name("a\0b").build(), "name");
}

#[test]
fn settings_at_the_edge_of_what_is_allowed_work() {
    let _watchdog = watchdog();
    let builders = [
        elastic(1, 32_768, 0),
        elastic(0, 1, usize::MAX),
        elastic(1, 2, usize::MAX - 1),
        elastic(1, 32_768, usize::MAX).growth(Growth::ThreadsFirst),
        elastic(0, 2, isize::MAX as usize),
        elastic(0, 2, u32::MAX as usize),
        elastic(0, 1, 0).keep_alive(Duration::ZERO),
        sized(1, 0).core_timeout(true).keep_alive(Duration::MAX),
        sized(1, 0).max_scheduled(usize::MAX).name(""),
    ];
    for builder in builders {
        let pool = builder.build().unwrap();
        for n in 0..3 {
            assert_eq!(outcome(pool.submit(move || n).unwrap()).unwrap(), n);
        }
        pool.shutdown();
        assert!(pool.await_termination(Duration::MAX));
    }
}

#[test]
fn a_keep_alive_of_never_keeps_threads() {
    let _watchdog = watchdog();
    let pool = elastic(0, 2, 0).keep_alive(Duration::MAX).build().unwrap();
    all_run_together(&pool, 2);
    steadily("both stay", || pool.stats().threads == 2);
    all_run_together(&pool, 2);
}

#[test]
fn both_sizes_move_in_one_step_in_either_direction() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    for (core, max) in [(20, 30), (40, 60), (2, 4)] {
        resize(&pool, core, max);
        assert_eq!(
            (sizes(pool.config()), free_places(&pool)),
            ((core, max), max)
        );
    }
    assert_eq!(pool.stats().threads, 0);
}

#[test]
fn racing_edits_run_one_at_a_time_and_are_seen_whole() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    race(4, |_| {
        for _ in 0..300 {
            let grow = |config: &mut Config| {
                config.max_threads += 1;
                thread::yield_now();
                config.queue_capacity += 1;
            };
            pool.reconfigure(grow).unwrap();
            let config = pool.config();
            assert_eq!(config.max_threads, config.queue_capacity);
        }
    });
    assert_eq!(pool.config().max_threads, 1_201);
}

#[test]
fn a_policy_set_during_an_edit_is_not_lost() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    pool.reconfigure(|_| pool.set_rejection_policy(RejectionPolicy::Discard))
        .unwrap();
    assert_is!(pool.config().rejection_policy, RejectionPolicy::Discard);
}

#[test]
fn the_pool_keeps_working_during_an_edit() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let edit = |config: &mut Config| {
        config.queue_capacity = 9;
        assert_eq!(pool.config().queue_capacity, 0);
        assert_eq!(inside(&pool, free_places), 0);
    };
    pool.reconfigure(edit).unwrap();
    assert_eq!(free_places(&pool), 10);
}

#[test]
fn an_edit_that_panics_changes_nothing_and_blocks_no_later_edit() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let edit = |config: &mut Config| config.queue_capacity = (config.max_threads = 9, boom()).1;
    assert!(catch_unwind(AssertUnwindSafe(|| pool.reconfigure(edit))).is_err());
    assert_eq!(sizes(pool.config()), (1, 1));
    resize(&pool, 2, 2);
}

#[test]
fn a_higher_core_starts_threads_for_queued_tasks_only() {
    let _watchdog = watchdog();
    let pool = fixed(1, 10);
    let gate = occupy(&pool, 1);
    (0..2).for_each(|_| pool.execute(gate.task()).unwrap());
    resize(&pool, 8, 8);
    gate.await_arrivals(3);
    assert_eq!(pool.stats().threads, 3);
    gate.open();
}

#[test]
fn any_edit_that_calls_for_more_threads_starts_them() {
    let _watchdog = watchdog();
    let edits: [fn(&mut Config); 2] = [
        |config| config.growth = Growth::ThreadsFirst,
        |config| config.queue_capacity = 0,
    ];
    for edit in edits {
        let pool = elastic(1, 3, 10).build().unwrap();
        let gate = occupy(&pool, 1);
        (0..2).for_each(|_| pool.execute(gate.task()).unwrap());
        pool.reconfigure(edit).unwrap();
        gate.await_arrivals(3);
        gate.open();
    }
}

#[test]
fn a_higher_core_is_accepted_even_if_no_thread_can_start() {
    let _watchdog = watchdog();
    let spawns = Spawns::new();
    let pool = spawns.install(sized(1, 3)).build().unwrap();
    let gate = occupy(&pool, 1);
    let queued = queue(&pool, 3);
    spawns.fail(true);
    resize(&pool, 4, 4);
    gate.open();
    join_all(queued);
    assert_eq!(finish(&pool).largest_threads, 1);
}

#[test]
fn a_lower_maximum_holds_as_soon_as_the_current_tasks_end() {
    let _watchdog = watchdog();
    let (pool, backlog) = (fixed(8, 100), Gate::new());
    let current = occupy(&pool, 8);
    (0..100).for_each(|_| pool.execute(backlog.task()).unwrap());
    resize(&pool, 2, 2);
    current.open();
    await_stats(&pool, |stats| stats.completed == 8 && stats.threads == 2);
    backlog.await_arrivals(2);
    steadily("two run", || backlog.arrivals() == 2);
    backlog.open();
    assert_eq!(finish(&pool).completed, 108);
}

#[test]
fn a_task_running_above_a_lowered_maximum_holds_no_place() {
    let _watchdog = watchdog();
    let pool = fixed(4, 2);
    let gate = occupy(&pool, 4);
    resize(&pool, 1, 1);
    assert_eq!(free_places(&pool), 2);
    resize(&pool, 3, 3);
    assert_eq!(free_places(&pool), 2);
    gate.open();
    pool.wait_idle();
    assert_eq!(free_places(&pool), 5);
}

#[test]
fn tasks_that_end_above_a_lowered_maximum_free_no_place() {
    let _watchdog = watchdog();
    let pool = fixed(3, 1);
    let (last, first) = (occupy(&pool, 1), occupy(&pool, 2));
    resize(&pool, 1, 1);
    queue(&pool, 1);
    first.open();
    await_stats(&pool, |stats| stats.threads == 1);
    assert_eq!((free_places(&pool), pool.stats().queued), (0, 1));
    last.open();
}

#[test]
fn idle_threads_follow_new_settings_without_a_task_to_wake_them() {
    let _watchdog = watchdog();
    let pool = sized(6, 0).keep_alive(HOUR).build().unwrap();
    pool.prestart_core_threads().unwrap();
    resize(&pool, 3, 5);
    await_stats(&pool, |stats| stats.threads == 5);
    pool.reconfigure(|config| config.keep_alive = ms(1))
        .unwrap();
    await_stats(&pool, |stats| stats.threads == 3);
    resize(&pool, 2, 5);
    await_stats(&pool, |stats| stats.threads == 2);
    pool.reconfigure(|config| config.core_timeout = true)
        .unwrap();
    await_stats(&pool, |stats| stats.threads == 0);
}

#[test]
fn frequent_edits_do_not_keep_idle_threads_alive() {
    let _watchdog = watchdog();
    let pool = elastic(1, 3, 0).keep_alive(ms(50)).build().unwrap();
    all_run_together(&pool, 3);
    eventually("the pool shrinks", || {
        pool.reconfigure(|config| config.queue_capacity += 1)
            .unwrap();
        pool.stats().threads == 1
    });
}

#[test]
fn a_lower_capacity_drops_nothing_and_refuses_newcomers() {
    let _watchdog = watchdog();
    let pool = fixed(1, usize::MAX);
    let gate = occupy(&pool, 1);
    let queued = queue(&pool, 10);
    pool.reconfigure(|config| config.queue_capacity = 2)
        .unwrap();
    assert_is!(pool.submit(|| ()), Err(SubmitError::Full));
    gate.open();
    join_all(queued);
    assert_eq!(free_places(&pool), 3);
}

#[test]
fn resizing_under_load_loses_no_task_and_no_place() {
    let _watchdog = watchdog();
    let pool = sized(2, 2)
        .rejection_policy(RejectionPolicy::Block(HOUR))
        .build()
        .unwrap();
    let (ran, done) = (Counter::new(), Counter::new());
    race(3, |racer| {
        if racer > 0 {
            (0..3_000).for_each(|_| pool.execute(ran.task()).unwrap());
            done.bump();
        }
        for turn in (0..).take_while(|_| racer == 0 && done.get() < 2) {
            resize(&pool, turn % 2, 1 + turn % 4);
            pool.reconfigure(|config| config.queue_capacity = turn % 3)
                .unwrap();
            thread::yield_now();
        }
    });
    pool.wait_idle();
    let config = pool.config();
    assert_eq!(
        (ran.get(), free_places(&pool)),
        (6_000, config.max_threads + config.queue_capacity)
    );
}

#[test]
fn an_edit_does_not_reopen_a_pool() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    pool.close();
    let _ = pool.reconfigure(|config| (config.core_threads, config.max_threads) = (4, 4));
    assert_is!(pool.submit(|| ()), Err(SubmitError::ShutDown));
    assert!(pool.is_terminated());
}

#[test]
fn an_edit_that_reconfigures_gets_an_error_instead_of_a_deadlock() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    pool.reconfigure(|_| assert_names(pool.reconfigure(|_| ()), "reconfigure"))
        .unwrap();
}

#[test]
fn a_time_that_overflows_is_an_error() {
    let max = u64::MAX;
    for time in [
        format!("{max}s 1000ms"),
        format!("{max}s1s"),
        format!("500ms {max}.5s"),
        format!("{max}.5s 0.5s"),
        format!("{max}s 1000000000.5ns"),
        format!("{max}m"),
    ] {
        let policy = format!("block {time}").parse::<RejectionPolicy>();
        assert_eq!(policy.unwrap_err().field(), "rejection_policy", "{time}");
    }
    assert_eq!(
        format!("block {max}s 999999999ns").parse(),
        Ok(RejectionPolicy::Block(Duration::MAX))
    );
}

#[test]
fn a_space_inside_a_number_only_groups_thousands() {
    let block = |time| format!("block {time}").parse::<RejectionPolicy>();
    for time in ["1 30s", "1h 1 30 s", "1 5000ms", "1.5 30s"] {
        let error = block(time).unwrap_err().to_string();
        assert!(error.contains("a number has no unit"), "{error}");
    }
    for time in ["90 000ms", "1 m 30 000 ms", "90\u{a0}000 ms"] {
        let ninety = RejectionPolicy::Block(Duration::from_secs(90));
        assert_eq!(block(time), Ok(ninety), "{time}");
    }
}

#[test]
fn the_malformed_part_of_a_time_is_named() {
    let error = "block 1h 2,5m 3s".parse::<RejectionPolicy>().unwrap_err();
    let named = r#""2,5m" is not a number and a unit"#;
    assert!(error.to_string().contains(named), "{error}");
}
