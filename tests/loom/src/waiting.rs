//! A task that waits hears of what it waits for.

use std::time::Duration;

use workyard::{TaskHandle, ThreadPoolExecutor, current};

use crate::harness::{Gate, asleep, assert_terminates, check, finish, fixed, race};

/// A task that has started, and is about to sleep for longer than any model lasts.
fn about_to_sleep(pool: &ThreadPoolExecutor) -> TaskHandle<bool> {
    let running = Gate::default();
    let report = running.opener();
    let task = pool.submit(move || {
        race();
        report();
        current::sleep(Duration::from_secs(60)).is_err()
    });
    running.wait();
    task.unwrap()
}

#[test]
fn a_cancel_against_a_task_going_to_sleep() {
    check(3, || {
        let pool = asleep(fixed(1));
        let task = about_to_sleep(&pool);
        task.cancel();
        assert!(task.join().unwrap());
        finish(&pool);
    });
}

#[test]
fn shutdown_now_against_a_task_going_to_sleep() {
    check(3, || {
        let pool = asleep(fixed(1));
        let task = about_to_sleep(&pool);
        assert!(pool.shutdown_now().is_empty());
        assert!(task.join().unwrap());
        finish(&pool);
    });
}

#[test]
fn a_join_across_two_pools_against_the_tasks_end() {
    check(2, || {
        let [first, second] = [(); 2].map(|()| asleep(fixed(1)));
        let other = second.clone();
        let outer = first.submit(move || {
            let inner = other.submit(|| 42).unwrap();
            race();
            inner.join().unwrap()
        });
        assert_eq!(outer.unwrap().join().unwrap(), 42);
        finish(&first);
        assert_terminates(&second);
    });
}

/// Each pool's one thread waits for the other pool, so a waiter has to start the innermost task.
#[test]
fn joins_that_cross_two_pools_and_come_back() {
    check(1, || {
        let [first, second] = [(); 2].map(|()| asleep(fixed(1)));
        let (back, other) = (first.clone(), second.clone());
        let outer = first.submit(move || {
            let middle = other.submit(move || back.submit(|| 42).unwrap().join().unwrap());
            race();
            middle.unwrap().join().unwrap()
        });
        assert_eq!(outer.unwrap().join().unwrap(), 42);
        finish(&first);
        assert_terminates(&second);
    });
}
