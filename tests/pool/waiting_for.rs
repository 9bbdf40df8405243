//! Waiting for idleness, for the end of a series, and for a place.

use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use workyard::*;

use crate::common::*;

#[test]
fn a_timed_wait_for_idleness_says_whether_it_came() {
    let _watchdog = watchdog();
    let pool = fixed(1, 5);
    assert!(pool.wait_idle_timeout(ms(0)));
    let (gate, start) = (occupy(&pool, 1), Instant::now());
    queue(&pool, 3);
    thread::scope(|threads| {
        let patient = threads.spawn(|| pool.wait_idle_timeout(HOUR));
        steadily("it waits", || !patient.is_finished());
        assert!(!pool.wait_idle_timeout(ms(40)));
        assert!(start.elapsed() >= ms(70));
        gate.open();
        assert!(patient.join().unwrap());
    });
    assert_eq!(pool.stats().completed, 4);
}

#[test]
fn on_its_own_threads_a_timed_wait_for_idleness_answers_at_once() {
    let _watchdog = watchdog();
    assert!(!inside(&fixed(2, 0), |pool| pool.wait_idle_timeout(HOUR)));
    let (pool, driver) = ThreadPoolExecutor::builder().build_driven().unwrap();
    pool.execute(|| ()).unwrap();
    assert!(!pool.wait_idle_timeout(HOUR));
    assert_eq!(driver.run_pending(), 1);
    assert!(pool.wait_idle_timeout(HOUR));
}

#[test]
fn the_idle_future_counts_from_its_first_poll_and_misses_no_moment() {
    let _watchdog = watchdog();
    let (pool, driver) = ThreadPoolExecutor::builder().build_driven().unwrap();
    ready(pool.idle());
    let (mut idle, mut abandoned) = (pool.idle(), pool.idle());
    pool.execute(|| ()).unwrap();
    let (wakes, unwanted) = (pending(&mut idle), pending(&mut abandoned));
    drop(abandoned);
    driver.run_pending();
    pool.execute(|| ()).unwrap();
    assert_eq!((wakes.get(), unwanted.get()), (1, 0));
    ready(idle);
}

#[test]
fn the_idle_future_does_not_keep_the_pool_open() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let (idle, terminated) = (pool.idle(), pool.terminated());
    drop(pool);
    block_on(terminated);
    ready(idle);
}

#[test]
fn a_series_ends_for_its_waiters_only_when_its_last_run_has() {
    let _watchdog = watchdog();
    let (pool, gate, drops) = (fixed(1, 0), Gate::new(), Counter::new());
    let (run, token) = (gate.clone(), drops.token());
    let series = pool.schedule_at_fixed_rate(ms(0), ms(1), move || {
        let _owned = &token;
        run.wait();
    });
    let mut series = series.unwrap();
    gate.await_arrivals(1);
    assert!(!series.canceller().cancel());
    assert!(!series.join_timeout(ms(5)));
    let wakes = pending(&mut series);
    gate.open();
    eventually("the waiter is woken", || wakes.get() == 1);
    assert_eq!((drops.get(), gate.arrivals()), (1, 1));
    ready(&mut series);
    assert!(series.join_timeout(ms(0)));
    series.join().unwrap();
}

#[test]
fn shutdown_ends_the_wait_for_a_series() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let series = pool.schedule_with_fixed_delay(HOUR, HOUR, || ()).unwrap();
    let waiter = thread::spawn(|| series.join());
    steadily("it waits", || !waiter.is_finished());
    pool.shutdown();
    waiter.join().unwrap().unwrap();
}

/// Joins a series that ends itself in its third run.
fn join_three_runs(workload: &Workload) -> Result<usize, TaskError> {
    let (runs, own) = (Counter::new(), Arc::new(OnceLock::<Canceller>::new()));
    let (count, canceller) = (runs.clone(), Arc::clone(&own));
    let series = workload.schedule_at_fixed_rate(ms(0), ms(1), move || {
        if count.bump() == 2 {
            canceller.wait().cancel();
        }
    })?;
    own.set(series.canceller()).unwrap();
    series.join().map(|()| runs.get())
}

#[test]
fn joining_a_series_on_the_only_thread_does_its_runs() {
    let _watchdog = watchdog();
    assert_is!(inside(&fixed(1, 0), |pool| join_three_runs(pool)), Ok(3));
    let (pool, _driver) = ThreadPoolExecutor::builder().build_driven().unwrap();
    assert_is!(join_three_runs(&pool), Ok(3));
}

#[test]
fn joining_a_series_that_the_joiner_keeps_out_is_an_error() {
    let _watchdog = watchdog();
    let pool = fixed(2, 5);
    let serial = limited(&pool, 1);
    let same = serial.clone();
    let parent = serial.submit(move || join_three_runs(&same)).unwrap();
    assert_is!(outcome(parent), Ok(Err(TaskError::Deadlocked)));
}

#[test]
fn a_blocking_reserve_waits_its_turn_and_consults_no_policy() {
    let _watchdog = watchdog();
    let pool = sized(1, 0).rejection_policy(RejectionPolicy::Discard);
    let pool = pool.build().unwrap();
    let (held, mut first) = (pool.reserve_blocking(ms(0)).unwrap(), pool.reserve());
    pending(&mut first);
    thread::scope(|threads| {
        let second = threads.spawn(|| pool.reserve_blocking(Duration::MAX));
        steadily("it waits", || !second.is_finished());
        drop(held);
        let place = ready(first).unwrap();
        steadily("it still waits", || !second.is_finished());
        drop(place);
        let permit = second.join().unwrap().unwrap();
        assert_is!(outcome(permit.submit(|| 7).unwrap()), Ok(7));
    });
    assert_eq!((pool.stats().saturated, pool.stats().rejected), (0, 0));
}

#[test]
fn a_blocking_reserve_ends_at_its_limit_or_at_shutdown_and_loses_no_place() {
    let _watchdog = watchdog();
    let (pool, start) = (fixed(1, 0), Instant::now());
    let held = pool.try_reserve().unwrap();
    assert_is!(pool.reserve_blocking(ms(10)), Err(SubmitError::Full));
    assert!(start.elapsed() >= ms(10));
    assert_eq!(pool.stats().rejected, 1);
    drop(held);
    let _held = pool.try_reserve().unwrap();
    thread::scope(|threads| {
        let waiter = threads.spawn(|| pool.reserve_blocking(HOUR));
        steadily("it waits", || !waiter.is_finished());
        pool.shutdown();
        assert_is!(waiter.join().unwrap(), Err(SubmitError::ShutDown));
    });
}

#[test]
fn a_blocking_reserve_never_waits_on_a_worker_the_driver_or_the_timer() {
    let _watchdog = watchdog();
    let forever = |pool: &ThreadPoolExecutor| pool.reserve_blocking(Duration::MAX).map(drop);
    assert_is!(inside(&fixed(1, 1), forever), Ok(()));
    assert_is!(inside(&fixed(1, 0), forever), Err(SubmitError::Full));

    let (pool, _driver) = sized(1, 0).build_driven().unwrap();
    let _only_place = pool.try_reserve().unwrap();
    assert_is!(forever(&pool), Err(SubmitError::Full));

    let (same, seen) = (pool.clone(), Log::new());
    let log = seen.clone();
    let on_timer = owning(on_drop(move || log.push(forever(&same))));
    let task = pool.task().start_within(ms(1)).schedule(ms(0), on_timer);
    assert_is!(outcome(task.unwrap()), Err(TaskError::Expired));
    assert_is!(seen.entries()[..], [Err(SubmitError::Full)]);
}

#[test]
fn two_pools_that_reserve_in_each_other_do_not_deadlock() {
    let _watchdog = watchdog();
    let (pools, gate) = ([fixed(1, 0), fixed(1, 0)], Gate::new());
    let tasks = [0, 1].map(|side| {
        let (other, gate) = (pools[1 - side].clone(), gate.clone());
        let task = move || {
            gate.meet(2);
            other.reserve_blocking(Duration::MAX).is_ok()
        };
        pools[side].submit(task).unwrap()
    });
    assert_eq!(join_all(tasks), [true, true]);
    assert_eq!(pools.each_ref().map(free_places), [1, 1]);
}

#[cfg(target_os = "linux")]
#[test]
fn every_waiter_sees_an_idle_moment_that_the_first_one_ends() {
    for _ in 0..5 {
        let (pool, later, released) = (fixed(1, 8), Gate::new(), Gate::new());
        let gate = occupy(&pool, 1);
        for _ in 0..4 {
            let (pool, task, released) = (pool.clone(), later.clone(), released.clone());
            spawn_until_asleep(move || {
                pool.wait_idle();
                pool.execute(until_cancelled(&task)).unwrap();
                released.meet(1);
            });
        }
        gate.open();
        released.await_arrivals(4);
        pool.shutdown_now();
    }
}
