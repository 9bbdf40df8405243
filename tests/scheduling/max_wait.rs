//! A queue that is bounded in time.
//!
//! A slow machine makes a queue look slower, never faster. So a test that needs a task to be accepted
//! gives it nothing to wait behind, or an hour.

use std::thread;
use std::time::Duration;

use workyard::{
    Driver, Priority, RejectionPolicy, SubmitError, TaskError, ThreadPoolExecutor, current,
};

use crate::common::*;

fn driven(max_wait: Duration) -> (ThreadPoolExecutor, Driver) {
    sized(1, 1000).max_wait(max_wait).build_driven().unwrap()
}

/// Its clock is manual, and its `max_wait` is 50 ms.
fn manual() -> (ThreadPoolExecutor, Driver) {
    let builder = sized(1, 1000).max_wait(ms(50));
    builder.manual_clock().build_driven().unwrap()
}

fn sleep(millis: u64) -> impl FnOnce() + Send {
    move || current::sleep(ms(millis)).unwrap()
}

fn set_max_wait(pool: &ThreadPoolExecutor, time: Duration) {
    pool.reconfigure(|config| config.max_wait = time).unwrap();
}

#[test]
fn with_zero_nothing_queues_behind_another_task_but_every_thread_is_used() {
    let pool = sized(4, 100).max_wait(Duration::ZERO).build().unwrap();
    let stuck = occupy(&pool, 4);
    pool.execute(|| ()).unwrap();
    assert_is!(pool.execute(|| ()), Err(SubmitError::Full));
    stuck.open();
    assert_eq!(finish(&pool).completed, 5);
}

#[test]
fn a_task_with_nothing_ahead_is_never_refused_however_slow_the_work_has_been() {
    let (pool, driver) = driven(Duration::from_micros(10));
    for _ in 0..10 {
        pool.execute(|| thread::sleep(ms(1))).unwrap();
        thread::sleep(ms(1));
        assert_eq!(driver.run_pending(), 1);
    }
}

#[test]
fn the_estimate_rises_while_work_is_stuck_and_no_accepted_task_is_dropped() {
    let pool = sized(1, 1000).max_wait(ms(10)).build().unwrap();
    let stuck = occupy(&pool, 1);
    let accepted = pool.submit(|| 7).unwrap();
    thread::sleep(ms(10));
    assert_is!(pool.execute(|| ()), Err(SubmitError::Full));
    stuck.open();
    assert_eq!(outcome(accepted).unwrap(), 7);
    outcome(pool.submit(|| ()).unwrap()).unwrap();
}

#[test]
fn the_estimate_follows_the_pace_of_the_work() {
    let (pool, driver) = driven(HOUR);
    (0..20).for_each(|_| pool.execute(|| thread::sleep(ms(2))).unwrap());
    driver.run_pending();
    set_max_wait(&pool, ms(20));
    let accepted = (0..).take_while(|_| pool.execute(|| ()).is_ok()).count();
    assert!((1..=11).contains(&accepted), "{accepted} of 2 ms each");
}

#[test]
fn a_trickle_of_brief_tasks_ends_the_memory_of_a_slow_spell() {
    let (pool, driver) = manual();
    for millis in [400; 5].into_iter().chain([0; 15]) {
        pool.execute(sleep(millis)).unwrap();
        driver.advance(ms(millis + 100));
    }
    (0..20).for_each(|_| pool.execute(sleep(0)).unwrap());
}

#[test]
fn the_capacity_still_holds() {
    let (pool, _driver) = driven(HOUR);
    assert_eq!(
        (0..).take_while(|_| pool.execute(|| ()).is_ok()).count(),
        1001
    );
}

#[test]
fn only_tasks_of_the_same_or_a_higher_priority_are_ahead() {
    use Priority::*;
    let accepts = |priorities: [Priority; 4]| {
        let (pool, _driver) = driven(Duration::ZERO);
        priorities.map(|it| pool.task().priority(it).execute(|| ()).is_ok())
    };
    assert_eq!(
        accepts([Low, Normal, High, High]),
        [true, true, true, false]
    );
    assert_eq!(
        accepts([Normal, Low, Normal, High]),
        [true, false, false, true]
    );
}

#[test]
fn every_tenants_tasks_are_ahead_but_not_another_workloads() {
    let (pool, driver) = driven(Duration::ZERO);
    let accepts = |tenant: &str| pool.task().tenant(tenant).execute(|| ()).is_ok();
    assert_eq!(["a", "a", "b"].map(accepts), [true, false, false]);
    assert_is!(pool.execute(|| ()), Err(SubmitError::Full));
    driver.run_pending();
    pool.execute(|| ()).unwrap();
    assert!(!accepts("a"));
    let named = pool.workload("named").build().unwrap();
    assert_eq!(
        [(); 2].map(|()| named.execute(|| ()).is_ok()),
        [true, false]
    );
}

#[test]
fn a_task_that_waits_for_its_tenants_limit_is_ahead_only_of_that_tenant() {
    let pool = sized(3, 100).max_wait(Duration::ZERO).build().unwrap();
    let api = pool.workload("api").max_concurrency_per_tenant(1);
    let (api, gate) = (api.build().unwrap(), Gate::new());
    let accepts = |tenant: &str| api.task().tenant(tenant).execute(gate.task()).is_ok();
    assert!(accepts("a"));
    gate.await_arrivals(1);
    assert_eq!(["a", "a", "b"].map(accepts), [true, false, true]);
    gate.open();
}

#[test]
fn a_burst_of_heavy_tasks_counts_only_on_the_threads_that_it_can_use_at_once() {
    for is_exclusive in [true, false] {
        let pool = sized(64, 1000).build().unwrap();
        let (db, gate) = (limited(&pool, 64), Gate::new());
        let heavy = || match is_exclusive {
            true => db.task().exclusive(),
            false => db.task().weight(64),
        };
        outcome(heavy().submit(|| thread::sleep(ms(20))).unwrap()).unwrap();
        heavy().execute(gate.task()).unwrap();
        gate.await_arrivals(1);
        db.reconfigure(|config| config.max_wait = ms(100)).unwrap();
        let accepted = (0..100).filter(|_| heavy().execute(|| ()).is_ok()).count();
        gate.open();
        assert_is!(accepted, 1..=6);
    }
}

#[test]
fn tasks_in_a_deque_are_not_ahead() {
    let builder = sized(1, 100).max_wait(Duration::ZERO);
    let pool = builder.work_stealing(true).build().unwrap();
    inside(&pool, |pool| {
        (0..10).for_each(|_| pool.execute(|| ()).unwrap())
    });
    assert_eq!(finish(&pool).completed, 11);
}

#[test]
fn a_task_that_waits_for_an_order_key_is_ahead_only_in_that_key() {
    let pool = sized(2, 100).max_wait(Duration::ZERO).build().unwrap();
    let turn = Gate::new();
    let accepts = |key: &str| pool.task().in_order(key).execute(turn.task()).is_ok();
    assert!(accepts("doc"));
    turn.await_arrivals(1);
    assert_eq!(["doc", "doc", "other"].map(accepts), [true, false, true]);
    turn.open();
    assert_eq!(finish(&pool).completed, 3);
}

#[test]
fn the_time_for_which_futures_keep_their_key_while_suspended_is_ahead() {
    let (pool, driver) = manual();
    let spawn = || {
        let same = pool.clone();
        let pause = async move { same.schedule(ms(10), || ()).unwrap().await };
        pool.task().in_order("doc").spawn(pause).is_ok()
    };
    assert!((0..4).all(|_| spawn()));
    driver.advance(ms(20));
    let accepted = (0..100).filter(|_| spawn()).count();
    assert_is!(accepted, 2..=5);
}

#[test]
fn the_time_for_which_parents_keep_a_key_or_a_tenants_limit_is_ahead() {
    for is_keyed in [true, false] {
        let (pool, _driver) = manual();
        let api = pool.workload("api").max_concurrency_per_tenant(1);
        let api = api.build().unwrap();
        let submit = || {
            let same = pool.clone();
            let parent = move || same.submit(sleep(10)).unwrap().join().unwrap();
            match is_keyed {
                true => api.task().in_order("doc").submit(parent),
                false => api.task().tenant("acme").submit(parent),
            }
        };
        let [first, _] = [(); 2].map(|()| submit().unwrap());
        first.join().unwrap();
        let accepted = (0..100).filter(|_| submit().is_ok()).count();
        assert_is!(accepted, 1..=6);
    }
}

#[test]
fn a_lone_recursive_job_is_not_refused_for_its_own_children() {
    for threads in [1, 4] {
        let pool = sized(threads, 1000)
            .max_wait(Duration::ZERO)
            .build()
            .unwrap();
        assert_eq!(inside(&pool, |pool| fibonacci(pool, 12)), 144);
        assert_eq!(finish(&pool).rejected, 0);
    }
}

#[test]
fn children_are_refused_if_they_are_too_many_have_no_handle_or_meet_other_work() {
    let pool = sized(1, 1000).max_wait(Duration::ZERO).build().unwrap();
    let accepted = |submit: fn(&ThreadPoolExecutor) -> bool| {
        let count = inside(&pool, move |pool| (0..100).filter(|_| submit(pool)).count());
        pool.wait_idle();
        count
    };
    // The first has nothing ahead of it, and so may or may not count among the 32.
    assert_is!(accepted(|pool| pool.submit(|| ()).is_ok()), 32..=33);
    assert_eq!(accepted(|pool| pool.execute(|| ()).is_ok()), 1);
    assert_eq!(
        accepted(|pool| (pool.execute(|| ()), pool.submit(|| ())).1.is_ok()),
        0
    );
}

#[test]
fn a_permit_is_given_only_in_time_and_is_then_never_refused() {
    let (pool, driver) = driven(Duration::ZERO);
    let permit = pool.try_reserve().unwrap();
    pool.execute(|| ()).unwrap();
    assert_is!(pool.try_reserve(), Err(SubmitError::Full));
    permit.execute(|| ()).unwrap();
    let mut reserve = pool.reserve();
    let wakes = pending(&mut reserve);
    assert_eq!(driver.run_pending(), 2);
    assert_ne!(wakes.get(), 0);
    assert!(ready(reserve).is_ok());
}

#[cfg(feature = "tower")]
#[test]
fn a_service_is_not_ready_while_its_queue_is_too_slow() {
    use tower::{Service, ServiceExt};

    let (pool, driver) = driven(Duration::ZERO);
    let mut service = pool.service(|n: u32| n + 1);
    let response = ready(service.ready()).unwrap().call(1);
    let wakes = pending(&mut service.ready());
    driver.run_pending();
    assert_ne!(wakes.get(), 0);
    ready(service.ready()).unwrap();
    assert_eq!(ready(response).unwrap(), 2);
}

#[test]
fn a_task_that_would_wait_too_long_meets_the_policy() {
    use RejectionPolicy::*;
    for policy in every_policy() {
        let builder = sized(1, 100).max_wait(Duration::ZERO);
        let pool = builder.rejection_policy(policy.clone()).build().unwrap();
        let stuck = occupy(&pool, 1);
        let oldest = pool.submit(thread_id).unwrap();
        match policy {
            Abort => assert_is!(pool.submit(thread_id), Err(SubmitError::Full)),
            CallerRuns => assert_eq!(
                outcome(pool.submit(thread_id).unwrap()).unwrap(),
                thread_id()
            ),
            Block(_) => thread::scope(|threads| {
                threads.spawn(|| outcome(pool.submit(thread_id).unwrap()).unwrap());
                await_stats(&pool, |stats| stats.saturated == 1);
                stuck.open();
            }),
            DiscardOldest => {
                pool.submit(thread_id).unwrap();
                assert_is!(outcome(oldest), Err(TaskError::Discarded));
            }
            _ => assert_is!(
                outcome(pool.submit(thread_id).unwrap()),
                Err(TaskError::Discarded)
            ),
        }
        stuck.open();
        assert_eq!(finish(&pool).saturated, 1, "{policy}");
    }
}

#[test]
fn a_batch_and_due_tasks_pass_through_a_queue_with_no_time_to_spare() {
    let _watchdog = watchdog();
    let pool = sized(2, 100).max_wait(Duration::ZERO).build().unwrap();
    let due = Vec::from_iter((0..20).map(|n| pool.schedule(ms(1), move || n).unwrap()));
    assert!(pool.map(0..200, |n| n).map(Result::unwrap).eq(0..200));
    assert_eq!(join_all(due), Vec::from_iter(0..20));
}

#[test]
fn a_change_applies_at_once_and_drops_nothing() {
    let (pool, driver) = driven(Duration::MAX);
    queue(&pool, 10);
    set_max_wait(&pool, Duration::ZERO);
    assert_is!(pool.execute(|| ()), Err(SubmitError::Full));
    let mut reserve = pool.reserve();
    let wakes = pending(&mut reserve);
    set_max_wait(&pool, Duration::MAX);
    assert_eq!(wakes.get(), 1);
    ready(reserve).unwrap().execute(|| ()).unwrap();
    assert_eq!(driver.run_pending(), 11);
}

#[test]
fn queue_first_grows_when_the_bound_is_reached_and_refuses_only_at_its_maximum() {
    let pool = elastic(1, 3, usize::MAX).max_wait(ms(5)).build().unwrap();
    let stuck = occupy(&pool, 1);
    pool.execute(stuck.task()).unwrap();
    for running in 2..=3 {
        thread::sleep(ms(5));
        pool.execute(stuck.task()).unwrap();
        stuck.await_arrivals(running);
    }
    thread::sleep(ms(5));
    assert_is!(pool.execute(|| ()), Err(SubmitError::Full));
    stuck.open();
}

#[test]
fn the_line_is_let_in_no_faster_than_the_bound_allows_at_any_priority() {
    for priority in [Priority::Low, Priority::Normal, Priority::High] {
        let (pool, _driver) = driven(Duration::ZERO);
        pool.set_rejection_policy(RejectionPolicy::Block(HOUR));
        let submit = || Box::pin(pool.task().priority(priority).submit_async(|| ()));
        let first = ready(submit()).unwrap();
        let mut waiters = [(); 5].map(|()| submit());
        waiters.iter_mut().for_each(|waiter| _ = pending(waiter));
        assert!(first.cancel());
        waiters.iter_mut().for_each(|waiter| _ = poll_once(waiter));
        assert_eq!(pool.stats().queued, 1, "{priority:?}");
    }
}
