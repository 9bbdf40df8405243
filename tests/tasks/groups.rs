//! Polling a group, telling its tasks apart, and cancelling one.

use std::time::Instant;

use workyard::*;

use crate::common::*;

type Joined = Option<(GroupTaskId, Result<u32, TaskError>)>;

#[test]
fn every_way_to_join_says_which_task_a_value_or_an_error_came_from() {
    let _watchdog = watchdog();
    let ways: [fn(&mut Group<u32>) -> Joined; 4] = [
        Group::join_next_with_id,
        Group::try_join_next_with_id,
        |group| group.join_next_timeout_with_id(HOUR),
        |group| block_on(group.join_next_async_with_id()),
    ];
    for join in ways {
        let (pool, driver) = ThreadPoolExecutor::builder().build_driven().unwrap();
        let mut group = pool.group();
        let value = group.task().submit(|| 7).unwrap();
        group.task().weight(0).submit(|| 8).unwrap_err();
        let panic = group.task().priority(Priority::High).submit(boom).unwrap();
        driver.run_pending();
        assert_is!(join(&mut group), Some((id, Err(TaskError::Panicked(_)))) if id == panic);
        assert_is!(join(&mut group), Some((id, Ok(7))) if id == value);
        assert_is!(join(&mut group), None);
        assert_ne!(value, panic);
    }
}

#[test]
fn a_poll_that_finds_nothing_runs_and_loses_nothing() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    inside(&pool, |pool| {
        let (mut group, start) = (pool.group(), Instant::now());
        group.submit(|| 7).unwrap();
        assert_is!(group.try_join_next(), None);
        assert_is!(group.join_next_timeout(ms(20)), None);
        assert!(start.elapsed() >= ms(20));
        assert_eq!((group.len(), pool.stats().queued), (1, 1));
        assert_is!(group.join_next(), Some(Ok(7)));
    });
}

#[test]
fn a_timed_wait_ends_when_a_task_does() {
    let _watchdog = watchdog();
    let (pool, gate) = (fixed(1, 1), Gate::new());
    let mut group = pool.group();
    group.submit(gate.task()).unwrap();
    std::thread::scope(|threads| {
        let waiter = threads.spawn(|| group.join_next_timeout(HOUR));
        steadily("it waits", || !waiter.is_finished());
        gate.open();
        assert_is!(waiter.join().unwrap(), Some(Ok(())));
    });
}

#[test]
fn cancelling_one_task_leaves_the_others_alone() {
    let _watchdog = watchdog();
    let (pool, started) = (fixed(1, 5), Gate::new());
    let mut group = pool.group();
    let running = group.task().submit(until_cancelled(&started)).unwrap();
    let queued = group.task().submit(boom).unwrap();
    let kept = group.task().submit(|| assert!(!current::is_cancelled()));
    let kept = kept.unwrap();
    started.await_arrivals(1);

    assert!(group.cancel(queued) && !group.cancel(queued));
    assert_is!(group.join_next_with_id(), Some((id, Err(TaskError::Cancelled))) if id == queued);
    assert!(!group.cancel(queued) && !group.cancel(running));
    assert_is!(group.join_next_with_id(), Some((id, Ok(()))) if id == running);
    assert_is!(group.join_next_with_id(), Some((id, Ok(()))) if id == kept);
}
