//! One deadline for a request.

use std::time::Duration;

use workyard::{Cancelled, TaskError, current};

use crate::common::*;
use crate::routes::*;

#[test]
fn a_task_knows_its_earliest_deadline_and_is_stopped_then() {
    let _watchdog = watchdog();
    let cases: [(Options, _); 5] = [
        (|task| task.start_within(ms(5)), None),
        (|task| task.finish_within(Duration::MAX), None),
        (|task| task.finish_within(ms(50)), Some(ms(50))),
        (
            |task| task.finish_within(ms(50)).run_within(ms(20)),
            Some(ms(20)),
        ),
        (
            |task| task.finish_within(ms(50)).run_within(HOUR),
            Some(ms(50)),
        ),
    ];
    for (with, left) in cases {
        for rig in Rig::each_manual(|| sized(1, 9)) {
            let body = || {
                (
                    current::time_left(),
                    current::sleep(ms(99)).is_err(),
                    current::time_left(),
                )
            };
            assert_eq!(
                rig.run(&rig.pool, with, body),
                (left, left.is_some(), left.and(Some(NOW)))
            );
        }
    }
    assert_eq!(current::time_left(), None);
}

#[test]
fn the_tasks_of_a_batch_share_one_deadline() {
    let (_watchdog, (pool, _driver)) = (watchdog(), manual(sized(1, 0)));
    let step = |_| current::sleep(ms(40)).map(|()| current::time_left().unwrap());
    let results = Vec::from_iter(pool.task().finish_within(ms(100)).map(0..4, step));
    assert_is!(
        results[..],
        [Ok(Ok(a)), Ok(Ok(b)), Ok(Err(Cancelled)), Err(TaskError::Expired)] if (a, b) == (ms(60), ms(20))
    );
}

#[test]
fn a_batch_knows_its_parents_deadline_in_any_pool() {
    let (_watchdog, pool, other) = (watchdog(), fixed(2, 9), fixed(2, 9));
    for way in [
        Way::Scope,
        Way::InvokeAll,
        Way::InvokeAny,
        Way::Map,
        Way::TimedBatch,
    ] {
        for to in [pool.clone(), other.clone()] {
            let parent = move || way.run(to.task().finish_within(HOUR), current::time_left);
            let left = outcome(pool.task().finish_within(HOUR / 2).submit(parent).unwrap());
            assert_is!(left, Ok(Ok(Some(left))) if left > HOUR / 4 && left <= HOUR / 2);
        }
    }
}

#[test]
fn a_future_keeps_its_deadline_between_polls() {
    let (pool, driver) = manual(sized(1, 9));
    let timer = pool.schedule(ms(30), || ()).unwrap();
    let future = async { timer.await.map(|()| current::time_left()) };
    let task = pool.task().finish_within(ms(50)).spawn(future).unwrap();
    driver.advance(HOUR);
    assert_eq!(ready(task).unwrap().unwrap(), Some(ms(20)));
}

#[test]
fn each_run_of_a_series_has_its_own_deadline() {
    let ((pool, driver), left) = (manual(sized(1, 9)), Log::new());
    let log = left.clone();
    let run = move || log.push((current::time_left(), current::sleep(HOUR)));
    let series = pool.task().finish_within(ms(30));
    series
        .schedule_at_fixed_rate(ms(100), ms(100), run)
        .unwrap();
    assert_eq!(driver.advance(ms(350)), 3);
    assert_eq!(left.entries(), [(Some(ms(30)), Err(Cancelled)); 3]);
}
