//! A blocked thread sleeps until it can go on, and help comes as soon as it is possible.

use crate::common::*;

/// Even at a few milliseconds for each, these would outlast the test's patience.
const AWAITS: usize = 10_000;

#[test]
fn a_joined_future_gets_through_many_awaits_while_every_worker_is_joining() {
    for threads in [1, 2] {
        let pool = fixed(threads, 8);
        let same = pool.clone();
        let sums = on_each_thread(&pool, threads, move || {
            let inner = same.clone();
            let future = same.spawn(async move {
                let mut sum = 0;
                for _ in 0..AWAITS {
                    sum += inner.submit(|| 1).unwrap().await.unwrap();
                }
                sum
            });
            future.unwrap().join().unwrap()
        });
        assert_eq!(sums, vec![AWAITS; threads]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_blocked_thread_is_not_woken_until_its_wait_is_over() {
    let (pool, holder) = (fixed(Way::ALL.len() + 1, 100), Gate::new());
    let (lane, threads) = (limited(&pool, 1), Log::new());
    lane.execute(holder.task()).unwrap();
    holder.await_arrivals(1);
    let waiters = Way::ALL.map(|way| {
        let (lane, threads) = (lane.clone(), threads.clone());
        let waiter = move || {
            threads.push(OsThread::current());
            way.run(lane.task(), || ()).unwrap();
        };
        pool.submit(waiter).unwrap()
    });
    eventually("all wait", || lane.stats().queued == Way::ALL.len());
    let sleeps = || Vec::from_iter(threads.entries().iter().map(OsThread::sleeps));
    eventually("no thread wakes for a second", || {
        let before = sleeps();
        std::thread::sleep(ms(1000));
        sleeps() == before
    });
    holder.open();
    join_all(waiters);
}
