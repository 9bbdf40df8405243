//! `invoke_all_timeout` and `invoke_any_timeout`.
//!
//! The first part covers the kinds of case that the JDK's conformance tests have for its timed
//! `invokeAll` and `invokeAny`. Their cases of null arguments cannot be written in Rust.

use std::cell::Cell;
use std::time::{Duration, Instant};

use workyard::*;

use crate::common::*;

type Attempt = fn() -> Result<u32, &'static str>;

fn endless() -> Result<u32, &'static str> {
    current::sleep(Duration::MAX).unwrap_err();
    Ok(0)
}

/// Each kind of pool that the JDK tests these calls on, and a limited workload.
fn on_each_kind(check: impl Fn(&Workload)) {
    let _watchdog = watchdog();
    check(&fixed(2, 10));
    check(&elastic(0, 2, 0).build().unwrap());
    check(&sized(2, 10).work_stealing(true).build().unwrap());
    check(&limited(&fixed(4, 10), 2));
}

#[test]
fn all_of_no_closures_is_an_empty_list_at_once() {
    on_each_kind(|pool| assert!(pool.invoke_all_timeout([endless; 0], HOUR).is_empty()));
}

#[test]
fn all_returns_every_value_in_order_without_waiting_out_the_limit() {
    on_each_kind(|pool| {
        let results = pool.invoke_all_timeout((0..100).map(|n| move || n), HOUR);
        assert!(results.into_iter().map(Result::unwrap).eq(0..100));
    });
}

#[test]
fn all_reports_a_panic_in_its_place_and_runs_the_rest() {
    on_each_kind(|pool| {
        let closures: [fn() -> u32; 3] = [|| 1, boom, || 3];
        assert_is!(
            &pool.invoke_all_timeout(closures, HOUR)[..],
            [Ok(1), Err(TaskError::Panicked(panic)), Ok(3)] if panic.message() == Some("boom")
        );
    });
}

#[test]
fn all_keeps_what_finished_in_time_and_stops_the_rest() {
    on_each_kind(|pool| {
        let (closures, start): ([Attempt; 3], _) = ([|| Ok(1), endless, || Ok(3)], Instant::now());
        assert_is!(
            pool.invoke_all_timeout(closures, ms(500))[..],
            [Ok(Ok(1)), Err(TaskError::TimedOut), Ok(Ok(3))]
        );
        assert!(start.elapsed() >= ms(500));
        eventually("the endless task stops", || pool.stats().completed == 3);
    });
}

#[test]
fn any_of_no_closures_fails_at_once() {
    on_each_kind(|pool| {
        let failed = pool.invoke_any_timeout([endless; 0], HOUR).unwrap_err();
        assert!(failed.errors().is_empty() && !failed.timed_out());
    });
}

#[test]
fn any_returns_a_success_and_stops_the_rest() {
    on_each_kind(|pool| {
        let closures: [Attempt; 4] = [endless, || Err("down"), boom, || Ok(7)];
        assert_is!(pool.invoke_any_timeout(closures, HOUR), Ok(7));
        eventually("the endless task stops", || pool.stats().active == 0);
    });
}

#[test]
fn any_gives_every_failure_without_waiting_out_the_limit() {
    on_each_kind(|pool| {
        let closures: [Attempt; 2] = [|| Err("down"), boom];
        let failed = pool.invoke_any_timeout(closures, HOUR).unwrap_err();
        assert!(!failed.timed_out());
        let mut texts = Vec::from_iter(failed.errors().iter().map(ToString::to_string));
        texts.sort();
        assert_eq!(texts, ["down", "the task panicked: boom"]);
    });
}

#[test]
fn any_times_out_if_nothing_succeeds_and_stops_its_tasks() {
    on_each_kind(|pool| {
        let (closures, start): ([Attempt; 2], _) = ([|| Err("down"), endless], Instant::now());
        let failed = pool.invoke_any_timeout(closures, ms(20)).unwrap_err();
        assert!(failed.timed_out() && start.elapsed() >= ms(20));
        assert_names(Err::<(), _>(failed), "time limit");
        eventually("the endless task stops", || pool.stats().active == 0);
    });
}

#[test]
fn a_winner_whose_result_comes_too_late_leaves_the_others_timed_out() {
    thread_local!(static HAS_WON: Cell<bool> = const { Cell::new(false) });
    let (submitted, returned) = (Gate::new(), Gate::new());
    let held = returned.clone();
    let hold_the_winner = move |_: &TaskInfo| _ = HAS_WON.take().then(|| held.wait());
    let pool = sized(2, 4).after_task(hold_the_winner).build().unwrap();
    // The third is still queued when the first wins, since the second has the other thread.
    let attempt = |number| {
        let submitted = submitted.clone();
        move || match number {
            0 => Ok((submitted.wait(), HAS_WON.set(true))),
            _ => Err(endless()),
        }
    };
    let attempts = (0..3)
        .map(attempt)
        .chain(std::iter::from_fn(|| (submitted.open(), None).1));
    let failed = pool.invoke_any_timeout(attempts, ms(100)).unwrap_err();
    submitted.open();
    returned.open();
    let is_cancelled = |it: &_| matches!(it, BatchError::Task(TaskError::Cancelled));
    assert!(
        failed.timed_out() && !failed.errors().iter().any(is_cancelled),
        "{failed:?}"
    );
}

#[test]
fn a_limit_of_zero_runs_nothing() {
    on_each_kind(|pool| {
        assert_is!(
            pool.invoke_all_timeout([endless; 2], ms(0))[..],
            [Err(TaskError::TimedOut), Err(TaskError::TimedOut)]
        );
        let failed = pool.invoke_any_timeout(std::iter::repeat(endless), ms(0));
        assert!(failed.unwrap_err().timed_out());
        assert_eq!(pool.stats().threads, 0);
    });
}

#[test]
fn after_shutdown_each_item_is_refused() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    pool.shutdown();
    assert_is!(
        pool.invoke_all_timeout([endless], HOUR)[..],
        [Err(TaskError::Refused(SubmitError::ShutDown))]
    );
    let failed = pool.invoke_any_timeout([endless], HOUR).unwrap_err();
    assert_is!(failed.errors(), [BatchError::Task(TaskError::Refused(_))]);
}

// What the JDK's tests do not ask.

#[test]
fn a_task_that_ignores_the_request_to_stop_is_not_waited_for() {
    let _watchdog = watchdog();
    let (pool, gate, drops) = (fixed(1, 1), Gate::new(), Counter::new());
    let (stuck, token) = (gate.task(), drops.token());
    // The iterator ends only once the task has started.
    let started = std::iter::from_fn(|| {
        gate.await_arrivals(1);
        None
    });
    let closures = [move || (stuck(), token)].into_iter().chain(started);
    assert_is!(
        pool.invoke_all_timeout(closures, ms(300))[..],
        [Err(TaskError::TimedOut)]
    );
    gate.open();
    finish(&pool);
    assert_eq!(drops.get(), 1);
}

#[test]
fn the_limit_covers_the_wait_for_places_and_leaves_nothing_behind() {
    let _watchdog = watchdog();
    let (pool, drops) = (fixed(1, 2), Counter::new());
    let gate = occupy(&pool, 1);
    let results = pool.invoke_all_timeout((0..5).map(|_| owning(drops.token())), ms(20));
    assert_eq!(results.len(), 5);
    for result in results {
        assert_is!(result, Err(TaskError::TimedOut));
    }
    let failed = pool.invoke_any_timeout(std::iter::repeat(endless), ms(20));
    assert!(failed.unwrap_err().timed_out());
    let stats = pool.stats();
    assert_eq!((stats.queued, stats.rejected, stats.saturated), (0, 0, 0));
    gate.open();
    let stats = finish(&pool);
    assert_eq!((drops.get(), stats.completed, stats.cancelled), (5, 1, 0));
}

#[test]
fn in_a_task_of_a_full_pool_a_timed_batch_runs_on_other_threads() {
    let _watchdog = watchdog();
    for stealing in [false, true] {
        let pool = sized(1, 0).work_stealing(stealing).build().unwrap();
        inside(&pool, |pool| {
            // The longer batch is more than its owner may queue beyond the bound.
            for count in [1, 300] {
                let threads = pool.invoke_all_timeout(vec![thread_id; count], HOUR);
                assert_eq!(threads.len(), count);
                assert!(threads.into_iter().all(|id| id.unwrap() != thread_id()));
            }
            let any = pool.invoke_any_timeout([|| Ok::<_, ()>(thread_id())], HOUR);
            assert_ne!(any.unwrap(), thread_id());
        });
    }
}

#[test]
fn in_a_task_a_timed_batch_returns_while_its_own_task_is_stuck() {
    let _watchdog = watchdog();
    let (pool, gate) = (fixed(1, 0), Gate::new());
    let stuck = vec![gate.task(); 300];
    let results = inside(&pool, |pool| pool.invoke_all_timeout(stuck, ms(50)));
    assert!((results.iter()).all(|result| matches!(result, Err(TaskError::TimedOut))));
    gate.open();
    finish(&pool);
}

#[test]
fn timed_batches_nest_on_one_thread() {
    let _watchdog = watchdog();
    fn depth(pool: &ThreadPoolExecutor, n: u32) -> u32 {
        let same = pool.clone();
        let child = (n > 0).then_some(move || depth(&same, n - 1) + 1);
        let results = pool.invoke_all_timeout(child, HOUR);
        results.into_iter().map(Result::unwrap).sum()
    }
    assert_eq!(inside(&fixed(1, 0), |pool| depth(pool, 20)), 20);
}

#[test]
fn a_timed_batch_on_another_pool_that_waits_for_this_one_ends() {
    let _watchdog = watchdog();
    let (pools, gate) = ([fixed(1, 1), fixed(1, 1)], Gate::new());
    let tasks = [0, 1].map(|side| {
        let (other, gate) = (pools[1 - side].clone(), gate.clone());
        let task = move || {
            gate.meet(2);
            let ran_on = other.invoke_all_timeout([thread_id], HOUR).remove(0);
            ran_on.unwrap() != thread_id()
        };
        pools[side].submit(task).unwrap()
    });
    assert_eq!(join_all(tasks), [true, true]);
}

#[test]
fn a_timed_batch_never_passes_a_limit() {
    let _watchdog = watchdog();
    let pool = fixed(2, 5);
    let serial = limited(&pool, 1);
    let same = serial.clone();
    let parent = serial.submit(move || same.invoke_all_timeout([|| ()], ms(50)));
    assert_is!(
        outcome(parent.unwrap()).unwrap()[..],
        [Err(TaskError::TimedOut)]
    );
    assert_eq!(finish(&pool).completed, 1);
}

#[test]
fn if_no_spare_thread_can_start_the_item_is_refused_rather_than_run_by_its_waiter() {
    let _watchdog = watchdog();
    let spawns = Spawns::new();
    let pool = spawns.install(sized(1, 1)).build().unwrap();
    let results = inside(&pool, move |pool| {
        spawns.fail(true);
        pool.invoke_all_timeout([|| ()], HOUR)
    });
    assert_is!(
        results[..],
        [Err(TaskError::Refused(SubmitError::Spawn(_)))]
    );
    assert_eq!(free_places(&pool), 2);
    let stats = finish(&pool);
    assert_eq!((stats.completed, stats.cancelled), (1, 1));
}

#[test]
fn on_the_driver_a_timed_batch_runs_nothing_and_one_without_a_limit_runs_all() {
    let _watchdog = watchdog();
    let (pool, driver) = ThreadPoolExecutor::builder().build_driven().unwrap();
    assert_is!(
        pool.invoke_all_timeout([|| 1], ms(5))[..],
        [Err(TaskError::TimedOut)]
    );
    assert_eq!((driver.run_pending(), pool.stats().completed), (0, 0));
    assert_is!(pool.invoke_all_timeout([|| 1], Duration::MAX)[..], [Ok(1)]);
}

#[test]
fn a_timed_batch_in_a_task_hears_its_cancellation_and_outlasts_a_graceful_shutdown() {
    let _watchdog = watchdog();
    let (pool, started) = (fixed(1, 0), Gate::new());
    let (same, child) = (pool.clone(), until_cancelled(&started));
    let parent = pool.submit(move || {
        same.shutdown();
        same.invoke_all_timeout([child], HOUR)
    });
    let parent = parent.unwrap();
    started.await_arrivals(1);
    parent.cancel();
    assert_is!(outcome(parent).unwrap()[..], [Ok(())]);
    finish(&pool);
}
