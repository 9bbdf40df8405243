//! Threads that are reserved for one workload.

use std::sync::Mutex;
use std::task::Waker;

use workyard::{ConfigError, Growth, Priority, ThreadPoolExecutor, Workload};

use super::setups::on_each_kind;
use crate::common::*;

fn reserving(pool: &ThreadPoolExecutor, name: &str, threads: usize) -> Workload {
    pool.workload(name)
        .reserved_threads(threads)
        .build()
        .unwrap()
}

/// Queues ten tasks that wait at the gate, and requires that exactly `running` of them start.
#[track_caller]
fn flood(workload: &Workload, running: usize) -> Gate {
    let gate = Gate::new();
    (0..10).for_each(|_| workload.execute(gate.task()).unwrap());
    gate.await_arrivals(running);
    steadily("no more start", || gate.arrivals() == running);
    gate
}

#[track_caller]
fn assert_error(result: Result<impl std::fmt::Debug, ConfigError>, field: &str, parts: [&str; 2]) {
    let error = result.unwrap_err();
    assert_eq!(error.field(), field);
    assert!(
        parts.iter().all(|it| error.to_string().contains(it)),
        "{error}"
    );
}

#[test]
fn a_reserved_thread_is_there_when_all_others_are_stuck_even_in_urgent_work() {
    let _watchdog = watchdog();
    on_each_kind(3, 100, |pool, health| {
        health
            .reconfigure(|config| config.reserved_threads = 1)
            .unwrap();
        let urgent = pool
            .workload("urgent")
            .priority(Priority::High)
            .shares(10_000);
        let stuck = flood(&urgent.build().unwrap(), 2);
        outcome(health.submit(|| ()).unwrap()).unwrap();
        outcome(health.try_reserve().unwrap().submit(|| ()).unwrap()).unwrap();
        assert_is!(outcome(health.submit(boom::<()>).unwrap()), Err(_));
        outcome(health.task().tenant(1).in_order(2).submit(|| ()).unwrap()).unwrap();
        assert_eq!(stuck.arrivals(), 2);
        stuck.open();
    });
}

/// A waker that waits at the gate.
fn held_at(gate: &Gate) -> Waker {
    let gate = gate.clone();
    waker(move || gate.wait())
}

#[test]
fn a_worker_that_is_held_up_after_its_task_does_not_cost_the_reserved_thread() {
    let _watchdog = watchdog();
    for in_destructor in [false, true] {
        let pool = fixed(2, 100);
        pool.prestart_core_threads().unwrap();
        let (health, running, after) = (reserving(&pool, "health", 1), Gate::new(), Gate::new());
        let (task, guard) = (running.task(), in_destructor.then(|| on_drop(after.task())));
        let mut future = (pool.spawn(async move {
            let _guard = guard;
            task();
            if in_destructor {
                std::future::pending().await
            }
        }))
        .unwrap();
        running.await_arrivals(1);
        if in_destructor {
            future.cancel();
        } else {
            assert!(poll_with(&mut future, &held_at(&after)).is_pending());
        }
        let stuck = flood(&pool, 0);
        running.open();
        after.await_arrivals(1);
        outcome(health.submit(|| ()).unwrap()).unwrap();
        assert_eq!(stuck.arrivals(), 0);
        after.open();
        stuck.await_arrivals(1);
        stuck.open();
        finish(&pool);
    }
}

/// Has a worker end a task of `workload`, and then wait in a waker until the gate is opened.
fn hold_after_task(workload: &Workload) -> Gate {
    let (running, after) = (Gate::new(), Gate::new());
    let mut task = workload.submit(running.task()).unwrap();
    assert!(poll_with(&mut task, &held_at(&after)).is_pending());
    running.open();
    after.await_arrivals(1);
    after
}

#[test]
fn a_reserved_thread_starts_while_the_only_worker_is_held_up_after_its_task() {
    let _watchdog = watchdog();
    for growth in [Growth::QueueFirst, Growth::ThreadsFirst, Growth::Adaptive] {
        let pool = elastic(1, 2, 100).growth(growth).build().unwrap();
        let health = reserving(&pool, "health", 1);
        let after = hold_after_task(&pool);
        // The gate gives way after `PATIENCE`, and the worker would then run it.
        let checked = health.submit(|| ()).unwrap().join_timeout(PATIENCE / 2);
        after.open();
        assert!(checked.is_ok(), "it did not start under {growth:?}");
        finish(&pool);
    }
}

#[test]
fn a_worker_that_is_held_up_after_a_reserved_task_does_not_cost_a_shared_thread() {
    let _watchdog = watchdog();
    let pool = fixed(2, 100);
    pool.prestart_core_threads().unwrap();
    let health = reserving(&pool, "health", 1);
    let after = hold_after_task(&health);
    let ran = pool.submit(|| ()).unwrap().join_timeout(PATIENCE / 2);
    after.open();
    assert!(ran.is_ok());
}

#[test]
fn a_waker_may_join_a_task_for_which_only_a_reserved_thread_is_idle() {
    let _watchdog = watchdog();
    for is_future in [false, true] {
        let pool = fixed(2, 100);
        pool.prestart_core_threads().unwrap();
        let (_health, running, joined) = (reserving(&pool, "health", 1), Gate::new(), Gate::new());
        let mut first = pool.submit(running.task()).unwrap();
        running.await_arrivals(1);
        let second = pool.submit(|| ()).unwrap();
        let awaited = Mutex::new(Some(match is_future {
            true => pool.spawn(async { second.await.unwrap() }).unwrap(),
            false => second,
        }));
        let report = joined.clone();
        let joins = waker(move || {
            awaited.lock().unwrap().take().unwrap().join().unwrap();
            report.open();
        });
        assert!(poll_with(&mut first, &joins).is_pending());
        running.open();
        joined.wait();
        finish(&pool);
    }
}

#[test]
fn a_reserved_thread_starts_under_any_growth_order() {
    for (growth, running) in [(Growth::QueueFirst, 1), (Growth::ThreadsFirst, 2)] {
        let pool = elastic(1, 4, 100).growth(growth).build().unwrap();
        let health = reserving(&pool, "health", 2);
        let (stuck, checks) = (flood(&pool, running), Gate::new());
        (0..2).for_each(|_| health.execute(checks.task()).unwrap());
        checks.await_arrivals(2);
        checks.open();
        stuck.open();
        finish(&pool);
    }
}

#[test]
fn a_workload_may_use_the_shared_threads_too_but_not_anothers() {
    let pool = fixed(4, 100);
    let [a, b] = ["a", "b"].map(|name| reserving(&pool, name, 1));
    let stuck = flood(&a, 3);
    outcome(b.submit(|| ()).unwrap()).unwrap();
    stuck.open();
}

#[test]
fn tasks_from_a_pool_thread_are_not_stolen_by_a_reserved_one() {
    let pool = sized(3, 100).work_stealing(true).build().unwrap();
    let (health, stuck) = (reserving(&pool, "health", 1), Gate::new());
    let task = stuck.task();
    inside(&pool, move |pool| {
        (0..10).for_each(|_| pool.execute(task.clone()).unwrap())
    });
    stuck.await_arrivals(2);
    steadily("two run", || stuck.arrivals() == 2);
    outcome(health.submit(|| ()).unwrap()).unwrap();
    stuck.open();
}

#[test]
fn a_join_does_not_wait_for_an_idle_thread_that_is_reserved() {
    let pool = fixed(2, 1000);
    pool.prestart_core_threads().unwrap();
    let _health = reserving(&pool, "health", 1);
    assert_eq!(inside(&pool, |pool| fibonacci(pool, 8)), 21);
}

#[test]
fn a_reservation_shrinks_live_and_ends_with_its_workloads_last_clone() {
    let pool = fixed(4, 100);
    let health = reserving(&pool, "health", 2);
    let (stuck, _permit) = (flood(&pool, 2), health.try_reserve().unwrap());
    health
        .reconfigure(|config| config.reserved_threads = 1)
        .unwrap();
    stuck.await_arrivals(3);
    drop(health.clone());
    steadily("three run", || stuck.arrivals() == 3);
    drop(health);
    stuck.await_arrivals(4);
    stuck.open();
}

#[test]
fn a_new_reservation_gets_the_next_thread_that_comes_free_and_keeps_it() {
    let pool = fixed(2, 100);
    let first = occupy(&pool, 1);
    let stuck = flood(&pool, 1);
    let health = reserving(&pool, "health", 1);
    let check = health.submit(|| ()).unwrap();
    first.open();
    outcome(check).unwrap();
    steadily("one runs", || stuck.arrivals() == 1);
    stuck.open();
}

#[test]
fn shutdown_finishes_the_tasks_that_a_reservation_held_back() {
    let pool = fixed(2, 100);
    let _health = reserving(&pool, "health", 1);
    let stuck = flood(&pool, 1);
    pool.shutdown();
    stuck.open();
    assert_eq!(finish(&pool).completed, 10);
}

#[test]
fn reservations_that_leave_no_thread_to_share_are_an_error_from_whichever_call() {
    let pool = sized(4, 1).name("main").build().unwrap();
    let (a, b) = (reserving(&pool, "a", 2), reserving(&pool, "b", 1));
    let built = pool.workload("c").reserved_threads(usize::MAX).build();
    assert_error(built, "reserved_threads", ["\"c\"", "lower it to 0"]);
    let edited = b.reconfigure(|it| it.reserved_threads = 2);
    assert_error(edited, "reserved_threads", ["\"b\"", "lower it to 1"]);
    let default = Workload::reconfigure(&pool, |it| it.reserved_threads = 1);
    assert_error(
        default,
        "reserved_threads",
        ["\"main\"", "raise max_threads"],
    );
    let shrink = || pool.reconfigure(|it| (it.core_threads, it.max_threads) = (3, 3));
    assert_error(
        shrink(),
        "max_threads",
        ["2 in workload \"a\"", "raise it above 3"],
    );
    assert_eq!(
        (pool.config().max_threads, b.config().reserved_threads),
        (4, 1)
    );
    drop(a);
    shrink().unwrap();
    reserving(&pool, "c", 1);
}

#[test]
fn a_reservation_above_the_workloads_limit_or_on_a_driven_pool_is_an_error() {
    let built = fixed(4, 1)
        .workload("db")
        .max_concurrency(1)
        .reserved_threads(2)
        .build();
    assert_error(
        built,
        "reserved_threads",
        ["\"db\"", "raise max_concurrency"],
    );
    let (pool, _driver) = sized(4, 1).build_driven().unwrap();
    let built = pool.workload("ui").reserved_threads(1).build();
    assert_error(built, "reserved_threads", ["\"ui\"", "lower it to 0"]);
}
