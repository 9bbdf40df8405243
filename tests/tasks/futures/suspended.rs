//! A suspended future holds up no task that could run.

use std::future::pending;
use std::time::Duration;

use crate::common::*;

#[test]
fn a_join_on_a_future_ends_while_the_only_idle_thread_is_reserved() {
    let pool = sized(2, 8).build().unwrap();
    pool.prestart_core_threads().unwrap();
    let reserved = pool
        .workload("futures")
        .reserved_threads(1)
        .build()
        .unwrap();
    let same = pool.clone();
    let parent = pool.submit(move || {
        let child = same.submit(|| 7).unwrap();
        reserved.spawn(child).unwrap().join().unwrap().unwrap()
    });
    assert_eq!(ends(|| parent.unwrap().join().unwrap()), 7);
}

#[test]
fn a_driver_keeps_a_due_task_that_gets_its_place_as_run_pending_ends() {
    let (pool, driver) = sized(1, 1).build_driven().unwrap();
    let _holder = pool.spawn(pending::<()>()).unwrap();
    assert_eq!(driver.run_pending(), 1);

    let same = pool.clone();
    let parent = pool.submit(move || {
        let due = same.schedule(Duration::ZERO, || ()).unwrap();
        eventually("it is in line", || same.stats().waiters == 1);
        due
    });
    assert_eq!(driver.run_pending(), 1);
    let due = parent.unwrap().join().unwrap();
    driver.run_pending();
    assert!(due.is_finished());
}
