//! Permits and suspended futures hold places and keys, and no wait hangs on them.

use workyard::{RejectionPolicy, ThreadPoolExecutor};

use crate::common::*;

/// Submits eight tasks to `far` in one of three ways that wait for places. Each calls back to `near`.
fn call_back(way: &str, near: &ThreadPoolExecutor, far: &ThreadPoolExecutor) -> u32 {
    let near = near.clone();
    let task = move || near.submit(|| 1).unwrap().join().unwrap();
    let tasks = std::iter::repeat_n(task, 8);
    match way {
        "batch" => far.invoke_all(tasks).into_iter().flatten().sum(),
        "scope" => far.scope(|scope| {
            let handles = Vec::from_iter(tasks.map(|task| scope.submit(task).unwrap()));
            handles.into_iter().map(|it| it.join().unwrap()).sum()
        }),
        _ => {
            let patient = || far.task().rejection_policy(RejectionPolicy::Block(HOUR));
            let handles = Vec::from_iter(tasks.map(|task| patient().submit(task).unwrap()));
            handles.into_iter().map(|it| it.join().unwrap()).sum()
        }
    }
}

#[test]
fn an_unused_permit_does_not_keep_two_pools_waiting_for_each_other() {
    for way in ["batch", "scope", "block"] {
        for permits in [1, 2] {
            let (near, far) = (fixed(1, 8), fixed(1, 2));
            let _unused = Vec::from_iter((0..permits).map(|_| far.try_reserve().unwrap()));
            assert_eq!(inside(&near, move |near| call_back(way, near, &far)), 8);
        }
    }
}

#[test]
fn every_way_to_wait_gets_past_a_future_that_has_the_key_and_needs_the_waiters_pool() {
    Way::each(|way| {
        let (near, far, log) = (fixed(1, 8), fixed(2, 8), Log::new());
        let (awaited, behind) = (log.task("awaited"), log.task("behind"));
        inside(&near, move |near| {
            let awaited = near.submit(awaited).unwrap();
            far.task().in_order("doc").spawn(awaited).unwrap();
            way.run(far.task().in_order("doc"), behind).unwrap();
        });
        assert_eq!(log.entries(), ["awaited", "behind"]);
    });
}

#[test]
fn a_batch_gets_past_futures_that_have_every_place_and_need_the_waiters_pool() {
    for way in [
        Way::Scope,
        Way::InvokeAll,
        Way::InvokeAny,
        Way::Map,
        Way::TimedBatch,
    ] {
        let (near, far) = (fixed(1, 8), fixed(1, 1));
        let value = inside(&near, move |near| {
            for _ in 0..2 {
                far.spawn(near.submit(|| ()).unwrap()).unwrap();
            }
            await_stats(&far, |stats| stats.suspended == 2);
            way.run(far.task(), || 7)
        });
        assert_is!(value, Ok(7));
    }
}

#[test]
fn a_future_with_the_only_place_may_await_a_task_that_blocks_for_one() {
    let near = fixed(1, 8);
    let far = sized(1, 0).rejection_policy(RejectionPolicy::Block(HOUR));
    let far = far.build().unwrap();
    let same = far.clone();
    let future = far.spawn(async move { near.submit(move || same.submit(|| 7)).unwrap().await });
    let late = outcome(future.unwrap()).unwrap().unwrap().unwrap();
    assert_is!(outcome(late), Ok(7));
}

#[test]
fn a_future_with_the_only_place_may_await_a_scheduled_task() {
    let pool = fixed(1, 0);
    let same = pool.clone();
    let future = pool.spawn(async move { same.schedule(ms(1), || 7).unwrap().await });
    assert_is!(outcome(future.unwrap()), Ok(Ok(7)));
}
