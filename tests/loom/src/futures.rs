//! A future's wake-up is never lost, and whatever it races with, the future is dropped once.

use std::future::poll_fn;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use loom::sync::atomic::AtomicBool;
use loom::thread;
use workyard::{TaskError, TaskHandle, ThreadPoolExecutor, current};

use crate::harness::{
    Gate, asleep, assert_terminates, block_on, check, finish, fixed, race, settle,
};

/// What a future waits for. Loom sees only the flag, which is `Relaxed`, so that nothing but the
/// pool orders a wake-up before the poll that it causes.
#[derive(Default)]
struct Event {
    has_happened: AtomicBool,
    waker: Mutex<Option<Waker>>,
    polls: AtomicUsize,
}

impl Event {
    /// Spawns a future that waits for a new event, and calls `in_first_poll` once it has looked.
    fn awaited_on(
        pool: &ThreadPoolExecutor,
        in_first_poll: impl Fn() + Send + 'static,
    ) -> (Arc<Self>, TaskHandle<()>) {
        let event = Arc::new(Self::default());
        let own = Arc::clone(&event);
        let future = poll_fn(move |cx| {
            *own.waker.lock().unwrap() = Some(cx.waker().clone());
            let has_happened = own.has_happened.load(Relaxed);
            if own.polls.fetch_add(1, Relaxed) == 0 {
                in_first_poll();
            }
            match has_happened {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        });
        (event, pool.spawn(future).unwrap())
    }

    fn wake(&self) {
        let waker = self.waker.lock().unwrap().clone();
        waker.expect("the future has been polled").wake();
    }

    fn happen(&self) {
        self.has_happened.store(true, Relaxed);
        self.wake();
    }

    fn happen_elsewhere(self: &Arc<Self>) -> thread::JoinHandle<()> {
        let event = Arc::clone(self);
        thread::spawn(move || event.happen())
    }

    /// Asserts that the future is gone, and returns how often it was polled.
    #[track_caller]
    fn polls(self: &Arc<Self>) -> usize {
        assert_eq!(Arc::strong_count(self), 1, "the future is not dropped");
        self.polls.load(Relaxed)
    }
}

/// A pool of one thread, which is asleep, and a future that is suspended.
fn suspended() -> (ThreadPoolExecutor, Arc<Event>, TaskHandle<()>) {
    let pool = fixed(1).build().unwrap();
    let (event, handle) = Event::awaited_on(&pool, || ());
    settle();
    assert_eq!(pool.stats().suspended, 1);
    (pool, event, handle)
}

/// Begins the race as the future's first poll is about to return `Pending`.
fn pausing() -> (ThreadPoolExecutor, Arc<Event>, TaskHandle<()>) {
    let (pool, gate) = (fixed(1).build().unwrap(), Gate::default());
    let (event, handle) = Event::awaited_on(&pool, gate.waiter());
    settle();
    race();
    gate.open();
    (pool, event, handle)
}

/// The future has either seen the event in a second poll or been cancelled, and is counted as that.
fn assert_one_outcome(pool: &ThreadPoolExecutor, event: &Arc<Event>, handle: TaskHandle<()>) {
    let has_returned = match handle.join() {
        Ok(()) => true,
        Err(TaskError::Cancelled) => false,
        Err(other) => panic!("ended with {other:?}"),
    };
    finish(pool);
    assert_eq!(event.polls(), 1 + usize::from(has_returned));
    let stats = pool.stats();
    let expected = (u64::from(has_returned), u64::from(!has_returned), 0);
    assert_eq!(
        (stats.completed, stats.cancelled, stats.suspended),
        expected
    );
}

#[test]
fn a_wake_up_against_the_end_of_a_poll() {
    check(3, || {
        let (pool, event, handle) = pausing();
        event.happen();
        handle.join().unwrap();
        assert_eq!(event.polls(), 2);
        finish(&pool);
    });
}

/// The second wake-up finds the flag of the first, or a poll that began too early to see the event.
#[test]
fn a_wake_up_against_the_start_of_a_poll() {
    check(3, || {
        let (pool, event, handle) = suspended();
        race();
        event.wake();
        event.happen();
        handle.join().unwrap();
        assert!((2..=3).contains(&event.polls()));
        finish(&pool);
    });
}

#[test]
fn a_wake_up_against_another() {
    check(2, || {
        let (pool, event, handle) = suspended();
        race();
        let waker = event.happen_elsewhere();
        event.wake();
        handle.join().unwrap();
        waker.join().unwrap();
        assert!((2..=3).contains(&event.polls()));
        finish(&pool);
    });
}

#[test]
fn a_wake_up_against_a_cancel() {
    check(2, || {
        let (pool, event, handle) = suspended();
        race();
        let waker = event.happen_elsewhere();
        assert!(!handle.cancel());
        waker.join().unwrap();
        assert_one_outcome(&pool, &event, handle);
    });
}

#[test]
fn a_wake_up_against_shutdown() {
    check(2, || {
        let (pool, event, handle) = suspended();
        race();
        let waker = event.happen_elsewhere();
        pool.close();
        assert!(handle.is_finished());
        waker.join().unwrap();
        handle.join().unwrap();
        assert_eq!(event.polls(), 2);
        finish(&pool);
    });
}

#[test]
fn a_wake_up_against_shutdown_now() {
    check(2, || {
        let (pool, event, handle) = suspended();
        race();
        let waker = event.happen_elsewhere();
        assert!(pool.shutdown_now().is_empty());
        waker.join().unwrap();
        assert_one_outcome(&pool, &event, handle);
    });
}

/// Nothing wakes the future, so a cancel that is missed shows as a deadlock.
#[test]
fn a_cancel_against_the_end_of_a_poll() {
    check(3, || {
        let (pool, event, handle) = pausing();
        assert!(!handle.cancel());
        assert_one_outcome(&pool, &event, handle);
    });
}

#[test]
fn shutdown_now_against_the_end_of_a_poll() {
    check(3, || {
        let (pool, event, handle) = pausing();
        assert!(pool.shutdown_now().is_empty());
        assert_one_outcome(&pool, &event, handle);
    });
}

/// A poll that is still listed after its cancel has not ended, so the future must be dropped.
#[test]
fn a_runs_cancel_against_the_end_of_its_poll() {
    check(3, || {
        let (pool, event, handle) = pausing();
        pool.running().iter().for_each(|run| run.cancel());
        if pool.running().is_empty() {
            handle.cancel();
        }
        assert_one_outcome(&pool, &event, handle);
    });
}

/// The first cancel may be announced when the second task is asleep, and must leave it listening.
#[test]
fn a_runs_cancel_against_the_next_run_falling_asleep() {
    check(2, || {
        let (pool, [started, go]) = (asleep(fixed(1)), [(); 2].map(|()| Gate::default()));
        let (arrive, arrive_again, wait) = (started.opener(), started.opener(), go.waiter());
        pool.execute(move || (arrive(), wait()).1).unwrap();
        let second = pool.submit(move || {
            let is_hit = current::is_cancelled();
            arrive_again();
            (is_hit, current::sleep(std::time::Duration::MAX).is_err())
        });
        started.wait();
        let first = pool.running().remove(0);
        race();
        go.open();
        first.cancel();
        started.wait();
        pool.running()[0].cancel();
        assert_eq!(second.unwrap().join().unwrap(), (false, true));
        finish(&pool);
    });
}

/// Spawns a future that wakes itself in its first three polls and is then suspended for good, and as
/// many `others` that yield once. The race begins in its first
/// poll, and each poll calls `on_poll`.
fn yielding(
    others: usize,
    mut on_poll: impl FnMut() + Send + 'static,
) -> (ThreadPoolExecutor, TaskHandle<()>) {
    let (pool, gate) = (asleep(fixed(1)), Gate::default());
    let (wait, mut polls) = (gate.waiter(), 0);
    let future = poll_fn(move |cx| {
        polls += 1;
        if polls == 1 {
            wait();
        }
        on_poll();
        if polls <= 3 {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    });
    let handle = pool.spawn(future).unwrap();
    for _ in 0..others {
        let mut has_yielded = false;
        let once = poll_fn(move |cx| {
            if std::mem::replace(&mut has_yielded, true) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        });
        pool.spawn(once).unwrap();
    }
    settle();
    race();
    gate.open();
    (pool, handle)
}

/// A task that was accepted before a poll ended runs before the next poll.
#[test]
fn a_push_against_a_future_that_yields() {
    for others in [0, 2] {
        check(2, move || {
            let flags = Arc::new([(); 2].map(|()| AtomicBool::new(false)));
            let (seen, set, mut is_due) = (Arc::clone(&flags), Arc::clone(&flags), false);
            let (pool, handle) = yielding(others, move || {
                let [is_accepted, has_run] = &*seen;
                assert!(!is_due || has_run.load(Relaxed), "it was overtaken");
                is_due = is_accepted.load(Acquire);
            });
            let task = pool.submit(move || set[1].store(true, Relaxed)).unwrap();
            flags[0].store(true, Release);
            block_on(task, &Gate::default()).unwrap();
            loom::stop_exploring();
            handle.cancel();
            assert_terminates(&pool);
        });
    }
}

/// The future never ends by itself, so a cancel that is missed shows as a deadlock.
#[test]
fn a_cancel_against_a_future_that_yields() {
    for others in [0, 2] {
        check(2, move || {
            let owned = Arc::new(());
            let held = Arc::clone(&owned);
            let (pool, handle) = yielding(others, move || _ = Arc::strong_count(&held));
            assert!(!handle.cancel());
            assert!(matches!(handle.join(), Err(TaskError::Cancelled)));
            assert_eq!(Arc::strong_count(&owned), 1, "the future is not dropped");
            finish(&pool);
            let stats = pool.stats();
            let counts = (stats.completed, stats.cancelled, stats.suspended);
            assert_eq!(counts, (others as u64, 1, 0));
        });
    }
}
