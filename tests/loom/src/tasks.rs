//! Each task has one outcome, and its handle hears of it.

use std::sync::{Arc, Mutex};

use loom::cell::Cell;
use workyard::TaskError;

use crate::harness::{Gate, MOMENT, Probe, asleep, block_on, check, finish, fixed, poll, race};

#[test]
fn cancel_against_start() {
    check(3, || {
        let (pool, probe) = (asleep(fixed(1)), Probe::default());
        let handle = pool.submit(probe.task()).unwrap();
        race();
        let cancelled = handle.cancel();
        match handle.join() {
            Ok(()) => assert!(!cancelled),
            Err(error) => assert!(cancelled && matches!(error, TaskError::Cancelled)),
        }
        probe.assert_ran(!cancelled);
        let stats = pool.stats();
        assert_eq!(stats.cancelled, u64::from(cancelled));
        assert_eq!(stats.completed, u64::from(!cancelled));
        finish(&pool);
    });
}

#[test]
fn expiry_against_start() {
    check(2, || {
        let (pool, probe) = (asleep(fixed(1)), Probe::default());
        let handle = pool.task().start_within(MOMENT).submit(probe.task());
        race();
        let expired = match handle.unwrap().join() {
            Ok(()) => false,
            Err(TaskError::Expired) => true,
            Err(other) => panic!("ended with {other:?}"),
        };
        probe.assert_ran(!expired);
        let stats = pool.stats();
        assert_eq!(stats.expired, u64::from(expired));
        assert_eq!(stats.completed, u64::from(!expired));
        finish(&pool);
    });
}

/// Only the second waker is listened to, so it must take the first one's place.
#[test]
fn completion_against_a_waker_being_registered() {
    check(3, || {
        let pool = asleep(fixed(1));
        let mut handle = pool.submit(|| 42).unwrap();
        race();
        let result = poll(&mut handle, &Gate::default());
        let result = result.unwrap_or_else(|| block_on(handle, &Gate::default()));
        assert_eq!(result.unwrap(), 42);
        finish(&pool);
    });
}

/// The pool has one place, so it must be free by the time that the handle resolves.
#[test]
fn completion_against_the_next_submit() {
    check(3, || {
        let pool = asleep(fixed(1).queue_capacity(0));
        let handle = pool.submit(|| ()).unwrap();
        race();
        handle.join().unwrap();
        pool.execute(|| ()).unwrap();
        finish(&pool);
    });
}

/// The last cancel comes while the woken thread looks for work.
#[test]
fn cancels_against_a_worker_taking_a_task() {
    check(2, || {
        let pool = asleep(fixed(1));
        let order = Arc::new(Mutex::new(Vec::new()));
        let [a, first, b, second, c, last] = [0, 1, 0, 2, 0, 0].map(|number| {
            let order = Arc::clone(&order);
            pool.submit(move || order.lock().unwrap().push(number))
                .unwrap()
        });
        assert!(a.cancel() && b.cancel() && c.cancel());
        race();
        last.cancel();
        second.join().unwrap();
        assert!(first.is_finished());
        assert_eq!(order.lock().unwrap()[..2], [1, 2]);
        finish(&pool);
    });
}

/// The thread that takes the first task looks just once for more, before it wakes the other.
#[test]
fn cancels_against_a_searcher_passing_the_wake_up_on() {
    check(2, || {
        let (pool, second_ran) = (asleep(fixed(2)), Gate::default());
        let first = pool.submit(second_ran.waiter()).unwrap();
        pool.execute(second_ran.opener()).unwrap();
        let [a, b, c, last] = [(); 4].map(|()| pool.submit(|| ()).unwrap());
        assert!(a.cancel() && b.cancel() && c.cancel());
        race();
        last.cancel();
        first.join().unwrap();
        finish(&pool);
    });
}

/// Loom fails the model unless the task's write to the cell happens before the read.
#[test]
fn a_scopes_end_against_its_last_task() {
    check(2, || {
        let (pool, unclaimed) = (asleep(fixed(2)), Arc::new(()));
        let mut cells = [Cell::new(0), Cell::new(0)];
        pool.scope(|scope| {
            for cell in &mut cells {
                let result = Arc::clone(&unclaimed);
                let task = move || {
                    cell.set(1);
                    result
                };
                scope.submit(task).unwrap();
            }
            race();
        });
        assert_eq!(cells.map(|cell| cell.get()), [1, 1]);
        assert_eq!(Arc::strong_count(&unclaimed), 1);
        finish(&pool);
    });
}
