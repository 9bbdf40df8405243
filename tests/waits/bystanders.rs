//! A thread that is only held up by a deadlock is not used to break it, since it cannot.

use workyard::{RejectionPolicy, TaskError, TaskHandle, ThreadPoolExecutor};

use crate::common::*;

/// Occupies the pool's thread with a task that, past `gate`, joins a child which can never start.
fn doomed_parent(pool: &ThreadPoolExecutor, gate: &Gate) -> TaskHandle<Result<(), TaskError>> {
    let (serial, wait) = (limited(pool, 1), gate.task());
    let same = serial.clone();
    let parent = serial.submit(move || {
        let child = same.submit(|| ()).unwrap();
        wait();
        child.join()
    });
    gate.await_arrivals(1);
    parent.unwrap()
}

#[test]
fn a_producer_behind_a_deadlock_keeps_to_the_queues_bound() {
    let block = sized(1, 2).rejection_policy(RejectionPolicy::Block(HOUR));
    let (pool, other, gate) = (block.build().unwrap(), fixed(1, 0), Gate::new());
    let (parent, same) = (doomed_parent(&pool, &gate), pool.clone());
    let producer = other.submit(move || {
        let queued_after_submit = |_| {
            same.execute(|| ()).unwrap();
            same.stats().queued
        };
        (0..50).map(queued_after_submit).max().unwrap()
    });
    await_stats(&pool, |stats| stats.saturated > 0);
    steadily("the producer waits", || pool.stats().saturated == 1);
    gate.open();
    assert_is!(outcome(parent), Ok(Err(TaskError::Deadlocked)));
    let most = outcome(producer.unwrap()).unwrap();
    assert!(most <= 4, "{most} tasks were queued");
}

#[test]
fn a_joiner_behind_a_deadlock_does_not_run_another_pools_task() {
    let (pool, other, gate) = (fixed(1, 2), fixed(1, 0), Gate::new());
    let home = inside(&pool, |_| thread_id());
    let parent = doomed_parent(&pool, &gate);
    let task = pool.submit(thread_id).unwrap();
    let joiner = other.submit(|| task.join().unwrap()).unwrap();
    steadily("the joiner waits", || !joiner.is_finished());
    gate.open();
    assert_is!(outcome(parent), Ok(Err(TaskError::Deadlocked)));
    assert_eq!(outcome(joiner).unwrap(), home);
}
