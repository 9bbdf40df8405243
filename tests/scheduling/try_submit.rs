//! `try_submit` consults no policy, and hands the closure back.

use workyard::*;

use crate::common::*;

/// Requires that `task` refuses a closure and gives it back whole. Returns why.
#[track_caller]
fn refusal(task: TaskBuilder<'_>) -> SubmitError {
    let drops = Counter::new();
    let token = drops.token();
    let refused = task.try_submit(move || token).unwrap_err();
    let error = refused.error().clone();
    let token = refused.into_inner()();
    assert_eq!(drops.get(), 0);
    drop(token);
    assert_eq!(drops.get(), 1);
    error
}

#[test]
fn a_full_workload_hands_the_closure_back_under_every_policy() {
    let _watchdog = watchdog();
    for policy in every_policy() {
        let pool = sized(1, 1).rejection_policy(policy.clone());
        let pool = pool.build().unwrap();
        let gate = occupy(&pool, 1);
        let queued = pool.try_submit(|| 7).unwrap();
        assert_is!(refusal(pool.task()), SubmitError::Full);
        let with_options = pool.task().rejection_policy(policy).start_within(HOUR);
        assert_is!(refusal(with_options), SubmitError::Full);
        gate.open();
        assert_is!(outcome(queued), Ok(7));
        let stats = finish(&pool);
        assert_eq!((stats.rejected, stats.saturated), (2, 0));
        assert_eq!(
            (stats.completed, stats.cancelled, stats.discarded),
            (2, 0, 0)
        );
    }
}

#[test]
fn every_other_error_hands_it_back_too_and_counts_nothing() {
    let _watchdog = watchdog();
    let spawns = Spawns::new();
    let pool = spawns.install(sized(1, 1)).build().unwrap();
    let permit = || pool.try_reserve().unwrap().task();
    assert_is!(refusal(pool.task().weight(0)), SubmitError::InvalidWeight);
    assert_is!(refusal(permit().weight(0)), SubmitError::InvalidWeight);
    spawns.fail(true);
    assert_is!(refusal(pool.task()), SubmitError::Spawn(_));
    assert_is!(refusal(permit().start_within(HOUR)), SubmitError::Spawn(_));
    spawns.fail(false);
    assert_is!(outcome(pool.try_submit(|| 7).unwrap()), Ok(7));

    let late = permit();
    let stats = finish(&pool);
    assert_is!(refusal(pool.task()), SubmitError::ShutDown);
    assert_is!(refusal(late), SubmitError::ShutDown);
    assert_eq!((stats.completed, stats.cancelled), (1, 0));
    assert_eq!(pool.stats().rejected, 0);
}

#[test]
fn it_does_not_jump_the_line() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let (held, mut waiting) = (pool.try_reserve().unwrap(), pool.reserve());
    pending(&mut waiting);
    drop(held);
    assert_is!(refusal(pool.task()), SubmitError::Full);
    assert!(ready(waiting).is_ok());
}

#[test]
fn an_accepted_closure_is_dropped_when_it_is_cancelled() {
    let _watchdog = watchdog();
    let (pool, _driver) = ThreadPoolExecutor::builder().build_driven().unwrap();
    let drops = Counter::new();
    let task = pool.try_submit(owning(drops.token())).unwrap();
    assert!(task.cancel());
    assert_eq!(drops.get(), 1);
    assert_is!(outcome(task), Err(TaskError::Cancelled));
}

#[test]
fn a_large_closure_runs_or_comes_back_as_a_small_one_does() {
    let _watchdog = watchdog();
    let (pool, data) = (fixed(1, 0), [7u8; 4096]);
    let held = pool.try_reserve().unwrap();
    let f = pool.try_submit(move || data).unwrap_err().into_inner();
    drop(held);
    assert_eq!(outcome(pool.try_submit(f).unwrap()).unwrap(), data);
}

#[test]
fn racing_a_shutdown_each_closure_runs_or_comes_back_and_never_both() {
    let _watchdog = watchdog();
    for round in 0..100 {
        let stealing = round % 2 == 0;
        let pool = sized(2, 2).work_stealing(stealing).build().unwrap();
        let (runs, drops, full) = (Counter::new(), Counter::new(), Counter::new());
        race(3, |racer| {
            if racer == 0 {
                dawdle(round);
                return pool.shutdown();
            }
            for _ in 0..50 {
                let (run, token) = (runs.task(), drops.token());
                if let Err(refused) = pool.try_submit(move || (run(), drop(token))) {
                    if let SubmitError::Full = refused.error() {
                        full.bump();
                    }
                    refused.into_inner()();
                }
            }
        });
        assert_eq!(finish(&pool).rejected, full.get() as u64);
        assert_eq!((runs.get(), drops.get()), (100, 100));
    }
}
