//! A pool with no thread of its own, whose tasks run where the `Driver` is.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use workyard::{
    Driver, Priority, RejectionPolicy, SubmitError, TaskError, ThreadPoolExecutor, current,
};

use crate::common::*;

fn driven(capacity: usize) -> (ThreadPoolExecutor, Driver) {
    ThreadPoolExecutor::builder()
        .queue_capacity(capacity)
        .build_driven()
        .unwrap()
}

#[test]
fn tasks_run_only_when_the_driver_is_asked_and_only_on_its_thread() {
    let _watchdog = watchdog();
    let (pool, driver) = driven(5);
    let tasks = [(); 3].map(|()| pool.submit(thread_id).unwrap());
    steadily("nothing runs", || pool.stats().queued == 3);
    assert_eq!((driver.run_pending(), driver.run_pending()), (3, 0));
    assert_eq!(join_all(tasks), [thread_id(); 3]);
    assert_eq!((pool.stats().threads, pool.stats().completed), (1, 3));
}

#[test]
fn the_driver_counts_as_the_one_thread_whatever_is_configured() {
    let _watchdog = watchdog();
    let spawns = Spawns::new();
    let (pool, driver) = spawns.install(sized(4, 2)).build_driven().unwrap();
    assert_eq!(free_places(&pool), 3);
    let _ = pool.prestart_core_threads();
    let _ = pool.reconfigure(|config| (config.core_threads, config.max_threads) = (8, 8));
    (0..3).for_each(|_| pool.task().priority(Priority::High).execute(|| ()).unwrap());
    assert_is!(pool.execute(|| ()), Err(SubmitError::Full));
    assert_eq!((driver.run_pending(), spawns.started()), (3, 0));
}

#[test]
fn run_pending_leaves_what_arrives_meanwhile_for_the_next_call() {
    let _watchdog = watchdog();
    for stealing in [false, true] {
        let (pool, driver) = sized(1, 9).work_stealing(stealing).build_driven().unwrap();
        let log = Log::new();
        let (inner, child) = (pool.clone(), log.task("child"));
        pool.execute(move || inner.execute(child).unwrap()).unwrap();
        pool.submit(|| ()).unwrap().cancel();
        pool.execute(log.task("sibling")).unwrap();
        assert_eq!((driver.run_pending(), log.entries()), (2, vec!["sibling"]));
        assert_eq!(driver.run_pending(), 1);
    }
}

#[test]
fn run_pending_runs_everything_that_was_ready_even_if_urgent_work_arrives() {
    let _watchdog = watchdog();
    let ((pool, driver), ran) = (driven(9), Counter::new());
    let inner = pool.clone();
    pool.execute(move || {
        inner
            .task()
            .priority(Priority::High)
            .execute(|| ())
            .unwrap()
    })
    .unwrap();
    pool.execute(ran.task()).unwrap();
    driver.run_pending();
    assert_eq!(ran.get(), 1);
}

#[test]
fn priorities_limits_and_panics_work_as_in_any_pool() {
    let _watchdog = watchdog();
    let ((pool, driver), log) = (driven(9), Log::new());
    let lane = limited(&pool, 1);
    (1..=3).for_each(|n| lane.execute(log.task(n)).unwrap());
    let failed = pool.submit(boom::<()>).unwrap();
    pool.task()
        .priority(Priority::High)
        .execute(log.task(0))
        .unwrap();
    assert_eq!((driver.run_pending(), log.entries()), (5, vec![0, 1, 2, 3]));
    assert_is!(ready(failed), Err(TaskError::Panicked(_)));
}

#[test]
fn run_serves_other_threads_and_timers_until_shutdown_and_drains() {
    let _watchdog = watchdog();
    let ((pool, driver), here) = (driven(5), thread_id());
    thread::scope(|threads| {
        let client = threads.spawn(|| {
            for round in 0..1_000 {
                assert_eq!(pool.submit(thread_id).unwrap().join().unwrap(), here);
                dawdle(round);
            }
            assert_eq!(
                pool.schedule(ms(1), thread_id).unwrap().join().unwrap(),
                here
            );
            let last = queue(&pool, 5);
            pool.shutdown();
            last
        });
        driver.run();
        client
            .join()
            .unwrap()
            .into_iter()
            .for_each(|task| ready(task).unwrap());
    });
    assert!(pool.is_terminated());
}

#[test]
fn run_outlasts_the_keep_alive_and_ends_when_the_last_clone_is_dropped() {
    let _watchdog = watchdog();
    let builder = elastic(0, 1, 1).keep_alive(Duration::ZERO);
    let (pool, driver) = builder.build_driven().unwrap();
    let client = thread::spawn(move || {
        steadily("the driver stays", || pool.stats().threads == 1);
        outcome(pool.submit(|| ()).unwrap())
    });
    driver.run();
    client.join().unwrap().unwrap();
}

#[test]
fn a_pool_that_is_shut_down_terminates_once_run_pending_has_drained_it() {
    let _watchdog = watchdog();
    let (pool, driver) = driven(1);
    pool.execute(|| ()).unwrap();
    pool.shutdown();
    assert!(!pool.is_terminated());
    assert_eq!(driver.run_pending(), 1);
    assert!(pool.is_terminated());
}

#[test]
fn a_loop_that_sleeps_until_on_work_misses_no_task() {
    let _watchdog = watchdog();
    let ((pool, driver), (wake, woken)) = (driven(4), mpsc::channel());
    driver.on_work(move || _ = wake.send(()));
    let lane = limited(&pool, 1);
    let client = thread::spawn(move || {
        for round in 0..500 {
            let inner = pool.clone();
            let child = pool.submit(move || inner.submit(|| ()).unwrap()).unwrap();
            dawdle(round);
            let others = [
                lane.submit(|| ()),
                pool.schedule(Duration::from_micros(10), || ()),
            ];
            join_all(others.map(Result::unwrap));
            outcome(outcome(child).unwrap()).unwrap();
        }
        pool
    });
    let mut ran = 0;
    while ran < 2_000 {
        woken.recv_timeout(PATIENCE).unwrap();
        ran += driver.run_pending();
    }
    client.join().unwrap();
}

#[test]
fn on_work_hears_of_work_that_came_before_it() {
    let _watchdog = watchdog();
    let ((pool, driver), calls) = (driven(1), Counter::new());
    pool.execute(|| ()).unwrap();
    driver.on_work(calls.task());
    assert_eq!(calls.get(), 1);
}

#[test]
fn on_work_may_call_back_and_panic() {
    let _watchdog = watchdog();
    let ((pool, driver), calls) = (driven(1), Counter::new());
    let (weak, count) = (pool.downgrade(), calls.task());
    driver.on_work(move || {
        let _ = weak
            .upgrade()
            .map(|pool| (pool.stats(), pool.reconfigure(|_| ())));
        count();
        boom()
    });
    pool.reconfigure(|_| ()).unwrap();
    for _ in 0..2 {
        driver.run_pending();
        let before = calls.get();
        pool.execute(|| ()).unwrap();
        assert_eq!((calls.get() - before, driver.run_pending()), (1, 1));
    }
}

#[test]
fn dropping_the_driver_cancels_everything_and_terminates_the_pool() {
    let _watchdog = watchdog();
    let ends = Counter::new();
    let (pool, driver) = sized(1, 0)
        .on_terminated(ends.task())
        .build_driven()
        .unwrap();
    let tasks = [
        pool.submit(|| ()).unwrap(),
        pool.schedule(HOUR, || ()).unwrap(),
    ];
    let mut waiter = pool.reserve();
    pending(&mut waiter);
    drop(driver);
    assert_is!(
        tasks.map(ready),
        [Err(TaskError::Cancelled), Err(TaskError::Cancelled)]
    );
    assert_is!(ready(waiter), Err(SubmitError::ShutDown));
    finish(&pool);
    assert_eq!(ends.get(), 1);
}

#[test]
fn shutdown_now_cancels_the_task_that_the_driver_runs_and_nothing_after_it() {
    let _watchdog = watchdog();
    let ((pool, driver), started) = (driven(1), Gate::new());
    pool.execute(until_cancelled(&started)).unwrap();
    let stopper = thread::spawn(move || (started.await_arrivals(1), pool.shutdown_now()));
    driver.run();
    stopper.join().unwrap();
    assert!(!current::is_cancelled());
}

#[test]
fn the_owner_of_the_driver_runs_what_it_waits_for() {
    let _watchdog = watchdog();
    let (pool, _driver) = driven(0);
    assert_eq!(pool.submit(|| 7).unwrap().join().unwrap(), 7);
    assert_is!(pool.invoke_all([|| 1; 3])[..], [Ok(1), Ok(1), Ok(1)]);
    assert_eq!(pool.map(0..5, |n| n).map(Result::unwrap).sum::<i32>(), 10);
}

#[test]
fn the_owner_of_the_driver_never_blocks_on_its_own_pool() {
    let _watchdog = watchdog();
    let (pool, driver) = driven(0);
    pool.set_rejection_policy(RejectionPolicy::Block(HOUR));
    pool.execute(|| ()).unwrap();
    ready(pool.submit(|| ()).unwrap()).unwrap();
    pool.close();
    assert!(!pool.await_termination(Duration::MAX));
    assert_eq!(driver.run_pending(), 1);
}

#[test]
fn caller_runs_does_not_run_a_task_on_another_thread() {
    let _watchdog = watchdog();
    let ((pool, driver), here) = (driven(0), thread_id());
    pool.set_rejection_policy(RejectionPolicy::CallerRuns);
    pool.execute(|| ()).unwrap();
    let inner = pool.clone();
    let client = thread::spawn(move || {
        let _stop = on_drop(|| inner.shutdown());
        inner.submit(thread_id).unwrap()
    });
    await_stats(&pool, |stats| stats.saturated == 1);
    driver.run();
    assert_eq!(client.join().unwrap().join().unwrap(), here);
}

#[test]
fn one_thread_may_own_several_drivers_and_drop_them_in_any_order() {
    let _watchdog = watchdog();
    let [(first, first_driver), (second, second_driver)] = [driven(1), driven(1)];
    let inner = first.clone();
    let nested = second
        .submit(move || inner.submit(|| 1).unwrap().join().unwrap())
        .unwrap();
    assert_eq!(
        (second_driver.run_pending(), ready(nested).unwrap()),
        (1, 1)
    );
    drop(first_driver);
    assert_eq!(second.submit(|| 2).unwrap().join().unwrap(), 2);
}

#[test]
fn a_task_of_another_pool_may_drive_one_and_stays_a_task_of_its_own() {
    let _watchdog = watchdog();
    inside(&fixed(1, 1), |outer| {
        let (pool, driver) = driven(1);
        let inner = outer.clone();
        let task = pool
            .submit(move || inner.submit(|| 1).unwrap().join().unwrap())
            .unwrap();
        driver.run_pending();
        drop(driver);
        assert!(!current::is_cancelled());
        assert_eq!(
            ready(task).unwrap() + outer.submit(|| 2).unwrap().join().unwrap(),
            3
        );
    });
}

#[test]
fn on_work_may_shut_the_pool_down() {
    let _watchdog = watchdog();
    let (pool, driver) = driven(1);
    let weak = pool.downgrade();
    driver.on_work(move || weak.upgrade().iter().for_each(ThreadPoolExecutor::shutdown));
    pool.shutdown();
    driver.run();
    assert!(pool.is_terminated());
}

#[test]
fn a_task_that_gets_its_keys_turn_has_its_priority_although_later_tasks_wait() {
    let ((pool, driver), log) = (driven(9), Log::new());
    let same = pool.clone();
    let later = move || same.task().priority(Priority::High).execute(|| ()).unwrap();
    pool.execute(later).unwrap();
    for (n, key, priority) in [
        (1, 0, Priority::Low),
        (3, 1, Priority::Low),
        (2, 0, Priority::Normal),
    ] {
        let (task, log) = (pool.task().in_order(key).priority(priority), log.clone());
        task.execute(move || log.push(n)).unwrap();
    }
    assert_eq!(driver.run_pending(), 4);
    assert_eq!(log.entries(), [1, 2, 3]);
}
