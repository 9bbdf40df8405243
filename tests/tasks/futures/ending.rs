//! Cancels, panics and shutdowns.

use std::future::{pending as never, poll_fn};
use std::task::Poll;
use std::thread;

use workyard::{SubmitError, TaskError, current};

use super::remote::{Remote, await_suspended};
use crate::common::*;

#[test]
fn cancel_before_the_first_poll_drops_it_unpolled() {
    let ((pool, driver), remote) = (sized(1, 0).build_driven().unwrap(), Remote::new());
    let handle = pool.spawn(remote.future()).unwrap();
    assert!(handle.cancel());
    assert_eq!((driver.run_pending(), remote.counts()), (0, (0, 1)));
    assert_is!(outcome(handle), Err(TaskError::Cancelled));
}

#[test]
fn cancel_drops_a_suspended_or_woken_future_at_once_and_frees_its_place() {
    for is_woken in [false, true] {
        let ((pool, driver), remote) = (sized(1, 0).build_driven().unwrap(), Remote::new());
        let handle = pool.spawn(remote.future()).unwrap();
        driver.run_pending();
        if is_woken {
            remote.wake();
        }
        assert!(!handle.canceller().cancel(), "it had started");
        assert_eq!((remote.counts(), free_places(&pool)), ((1, 1), 1));
        remote.wake();
        assert_eq!((driver.run_pending(), pool.stats().cancelled), (0, 1));
        assert_is!(outcome(handle), Err(TaskError::Cancelled));
    }
}

#[test]
fn every_cancel_during_a_poll_is_seen_in_it_and_drops_the_future_as_it_pauses() {
    for way in ["handle", "run", "pool"] {
        let (pool, remote, started) = (fixed(1, 1), Remote::new(), Gate::new());
        let arrive = started.clone();
        let handle = pool.spawn(remote.future_with(move |_| until_cancelled(&arrive)()));
        let handle = handle.unwrap();
        started.await_arrivals(1);
        remote.wake();
        match way {
            "handle" => assert!(!handle.cancel()),
            "run" => pool.running()[0].cancel(),
            _ => assert!(pool.shutdown_now().is_empty()),
        }
        assert_is!(outcome(handle), Err(TaskError::Cancelled));
        let stats = finish(&pool);
        assert_eq!((remote.counts(), stats.cancelled), ((1, 1), 1), "{way}");
    }
}

#[test]
fn a_poll_that_is_cancelled_and_ends_the_future_still_gives_the_value() {
    let (pool, started) = (fixed(1, 1), Gate::new());
    let wait = until_cancelled(&started);
    let handle = pool.spawn(async { (wait(), 42).1 }).unwrap();
    started.await_arrivals(1);
    handle.cancel();
    assert_eq!(outcome(handle).unwrap(), 42);
}

#[test]
fn cancelling_a_poll_that_has_ended_leaves_the_future_alone() {
    let (pool, remote, runs) = (fixed(1, 1), Remote::new(), Log::new());
    let (same, log) = (pool.clone(), runs.clone());
    let handle = pool.spawn(remote.future_with(move |_| {
        assert!(!current::is_cancelled());
        log.push(same.running().remove(0));
    }));
    await_suspended(&pool, 1);
    runs.entries()[0].cancel();
    remote.wake();
    await_suspended(&pool, 1);
    remote.release();
    outcome(handle.unwrap()).unwrap();
    assert_eq!(remote.counts(), (3, 1));
}

#[test]
fn dropping_the_handle_detaches_unless_it_cancels_on_drop() {
    let (pool, detached, cancelled) = (fixed(1, 1), Remote::new(), Remote::new());
    drop(detached.suspend_on(&pool));
    drop(cancelled.suspend_on(&pool).cancel_on_drop());
    assert_eq!((detached.counts(), cancelled.counts()), ((1, 0), (1, 1)));
    detached.release();
    finish(&pool);
    assert_eq!(detached.counts(), (2, 1));
}

#[test]
fn a_long_chain_of_futures_that_cancel_each_other_overflows_no_stack() {
    const LENGTH: usize = 20_000;
    let pool = fixed(1, usize::MAX);
    let mut last = pool.spawn(never::<()>()).unwrap();
    for _ in 1..LENGTH {
        let inner = last.cancel_on_drop();
        last = pool.spawn(async { _ = inner.await }).unwrap();
    }
    await_suspended(&pool, LENGTH);
    last.cancel();
    assert_eq!(finish(&pool).cancelled, LENGTH as u64);
}

#[test]
fn a_panic_in_a_later_poll_goes_to_the_handle_and_costs_no_thread_or_place() {
    let (pool, remote) = (fixed(1, 0), Remote::new());
    let thread = inside(&pool, |_| thread_id());
    let future = remote.future_with(|poll| (poll == 2).then(boom::<()>).unwrap_or(()));
    let handle = pool.spawn(future).unwrap();
    await_suspended(&pool, 1);
    remote.wake();
    assert_is!(outcome(handle), Err(TaskError::Panicked(ref it)) if it.message() == Some("boom"));
    remote.wake();
    assert_eq!(inside(&pool, |_| thread_id()), thread);
    assert_eq!((remote.counts(), finish(&pool).panicked), ((2, 1), 1));
}

#[test]
fn a_panic_in_a_destructor_is_contained_however_the_future_ends() {
    for way in ["returns", "panics", "cancel", "shutdown_now"] {
        let (pool, drops) = (fixed(1, 0), Counter::new());
        let bomb = (on_drop(boom::<()>), drops.token());
        let handle = pool.spawn(poll_fn(move |_| {
            let _owned = &bomb;
            match way {
                "returns" => Poll::Ready(42),
                "panics" => boom(),
                _ => Poll::Pending,
            }
        }));
        let handle = handle.unwrap();
        await_stats(&pool, |stats| stats.queued + stats.active == 0);
        match way {
            "shutdown_now" => drop(pool.shutdown_now()),
            _ => drop(handle.cancel()),
        }
        match way {
            "returns" => assert_is!(outcome(handle), Ok(42)),
            "panics" => assert_is!(outcome(handle), Err(TaskError::Panicked(_))),
            _ => assert_is!(outcome(handle), Err(TaskError::Cancelled)),
        }
        if !pool.is_shutdown() {
            inside(&pool, |_| ());
        }
        assert_eq!((drops.get(), finish(&pool).largest_threads), (1, 1));
    }
}

#[test]
fn a_destructor_may_wake_its_own_future_and_take_its_place() {
    let _watchdog = watchdog();
    let (pool, remote, ran) = (fixed(1, 0), Remote::new(), Counter::new());
    let (same, own, task) = (pool.clone(), remote.clone(), ran.task());
    let guard = on_drop(move || {
        own.wake();
        same.execute(task).unwrap();
    });
    let handle = pool.spawn(remote.future_with(move |_| _ = std::hint::black_box(&guard)));
    await_suspended(&pool, 1);
    handle.unwrap().cancel();
    finish(&pool);
    assert_eq!((remote.counts(), ran.get()), ((1, 1), 1));
}

#[test]
fn shutdown_and_wait_idle_wait_for_a_suspended_future() {
    let (pool, remote) = (fixed(2, 1), Remote::new());
    let handle = remote.suspend_on(&pool);
    assert!(!pool.wait_idle_timeout(ms(10)));
    pool.shutdown();
    assert_is!(pool.spawn(async {}), Err(SubmitError::ShutDown));
    assert!(!pool.await_termination(ms(30)));
    remote.release();
    assert!(pool.wait_idle_timeout(PATIENCE));
    assert_eq!((finish(&pool).completed, remote.counts()), (1, (2, 1)));
    outcome(handle).unwrap();
}

#[test]
fn a_closed_pool_or_its_driver_ends_when_its_last_future_is_cancelled() {
    let _watchdog = watchdog();
    let pool = fixed(2, 1);
    let handle = Remote::new().suspend_on(&pool);
    pool.shutdown();
    handle.cancel();
    assert_eq!(finish(&pool).cancelled, 1);

    let (pool, driver) = sized(1, 1).build_driven().unwrap();
    let handle = pool.spawn(never::<()>()).unwrap();
    pool.shutdown();
    thread::scope(|threads| {
        threads.spawn(|| (await_suspended(&pool, 1), handle.cancel()));
        driver.run();
    });
    assert_eq!(pool.stats().cancelled, 1);
}

#[test]
fn shutdown_now_cancels_those_that_have_started_and_hands_back_the_rest() {
    let _watchdog = watchdog();
    let (pool, driver) = sized(1, 3).build_driven().unwrap();
    let [suspended, woken, unpolled] = [(); 3].map(|()| Remote::new());
    let started = [&suspended, &woken].map(|it| pool.spawn(it.future()).unwrap());
    driver.run_pending();
    woken.wake();
    let own = unpolled.clone();
    let handed_back = pool.spawn(unpolled.future_with(move |poll| match poll {
        1 => own.release(),
        _ => assert!(!current::is_cancelled()),
    }));
    let mut jobs = pool.shutdown_now();
    assert_eq!((suspended.counts(), woken.counts()), ((1, 1), (1, 1)));
    for handle in started {
        assert_is!(outcome(handle), Err(TaskError::Cancelled));
    }
    assert_eq!((jobs.len(), unpolled.counts()), (1, (0, 0)));
    jobs.remove(0).run();
    outcome(handed_back.unwrap()).unwrap();
    assert_eq!(unpolled.counts(), (2, 1));
}

#[test]
fn cancel_ends_a_job_that_blocks_on_its_future() {
    let _watchdog = watchdog();
    let ((pool, _driver), remote) = (sized(1, 1).build_driven().unwrap(), Remote::new());
    let handle = pool.spawn(remote.future()).unwrap();
    let job = pool.shutdown_now().remove(0);
    let runner = thread::spawn(|| job.run());
    eventually("it is polled", || remote.counts() == (1, 0));
    handle.cancel();
    runner.join().unwrap();
    assert_is!(outcome(handle), Err(TaskError::Cancelled));
    assert_eq!(remote.counts(), (1, 1));
}

#[test]
fn dropping_the_driver_cancels_a_suspended_future() {
    let ((pool, driver), remote) = (sized(1, 1).build_driven().unwrap(), Remote::new());
    let handle = pool.spawn(remote.future()).unwrap();
    driver.run_pending();
    drop(driver);
    assert_is!(outcome(handle), Err(TaskError::Cancelled));
    assert!(remote.counts() == (1, 1) && pool.is_terminated());
}

#[test]
fn a_future_outlives_every_clone_of_its_pool_and_its_waker_keeps_nothing_alive() {
    let (remote, hooks) = (Remote::new(), Counter::new());
    let token = hooks.token();
    let builder = sized(1, 1).before_task(move |_| _ = std::hint::black_box(&token));
    let pool = builder.build().unwrap();
    let workload = pool.workload("gone").build().unwrap();
    drop(workload.spawn(remote.future()).unwrap());
    await_suspended(&pool, 1);
    let terminated = pool.terminated();
    drop((pool, workload));
    remote.release();
    block_on(terminated);
    eventually("the pool is freed", || hooks.get() == 1);
    remote.wake();
    assert_eq!(remote.counts(), (2, 1));
}
