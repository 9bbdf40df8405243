//! Joins on pool threads end, although nothing says what a suspended future waits for.

use workyard::{Priority, RejectionPolicy, TaskError, ThreadPoolExecutor};

use super::remote::{Remote, await_suspended};
use crate::common::*;

/// Pools of one thread, which would hang if a join only waited.
fn narrow_pools() -> [ThreadPoolExecutor; 3] {
    [
        sized(1, 99),
        sized(1, 99).work_stealing(true),
        elastic(1, 4, 99),
    ]
    .map(|it| it.build().unwrap())
}

#[test]
fn a_join_on_the_only_thread_polls_the_future_exactly_as_often_as_it_is_woken() {
    for pool in narrow_pools() {
        let (remote, own) = (Remote::new(), pool.clone());
        let future = remote.future();
        let joiner = pool.submit(move || own.spawn(future).unwrap().join());
        for polls in 1..4 {
            await_suspended(&pool, 1);
            assert_eq!(remote.counts(), (polls, 0));
            if polls < 3 {
                remote.wake()
            } else {
                remote.release()
            }
        }
        outcome(joiner.unwrap()).unwrap().unwrap();
        assert_eq!((remote.counts(), finish(&pool).completed), ((4, 1), 2));
    }
}

async fn awaits_every_kind(pool: ThreadPoolExecutor) -> u32 {
    let other = pool.workload("other").build().unwrap();
    pool.submit(|| 1).unwrap().await.unwrap()
        + other.submit(|| 2).unwrap().await.unwrap()
        + pool.schedule(ms(1), || 4).unwrap().await.unwrap()
        + pool
            .spawn(async { (yield_now().await, 8).1 })
            .unwrap()
            .await
            .unwrap()
}

#[test]
fn a_join_on_the_only_thread_ends_when_the_future_awaits_queued_tasks() {
    for pool in narrow_pools() {
        let join =
            |pool: &ThreadPoolExecutor| pool.spawn(awaits_every_kind(pool.clone())).unwrap().join();
        assert_eq!(inside(&pool, join).unwrap(), 15);
        finish(&pool);
    }
}

#[test]
fn the_same_on_a_driver_inside_a_task_or_outside() {
    let _watchdog = watchdog();
    for in_task in [false, true] {
        let (pool, driver) = sized(1, 9).build_driven().unwrap();
        let same = pool.clone();
        let join = move || same.spawn(awaits_every_kind(same.clone())).unwrap().join();
        let sum = if in_task {
            let task = pool.submit(join).unwrap();
            driver.run_pending();
            outcome(task).unwrap()
        } else {
            join()
        };
        assert_eq!(sum.unwrap(), 15);
    }
}

#[test]
fn every_thread_may_join_a_future_that_awaits_a_task() {
    let pool = fixed(3, 99);
    let same = pool.clone();
    let sums = on_each_thread(&pool, 3, move || {
        let child = same.submit(|| 14).unwrap();
        same.spawn(child).unwrap().join().unwrap().unwrap()
    });
    assert_eq!(sums, [14; 3]);
}

/// The tasks ahead of the one that wakes the future wait for tasks behind it, each on a spare thread.
#[test]
fn a_join_on_a_future_ends_even_when_every_spare_thread_is_taken() {
    const SPARES: usize = 256;
    let (pool, remote, started) = (fixed(1, usize::MAX), Remote::new(), Counter::new());
    let (future, gate) = (remote.suspend_on(&pool), occupy(&pool, 1));
    let joiner = pool.submit(|| future.join()).unwrap();
    let ahead = Vec::from_iter((0..SPARES).map(|_| {
        let (last, start) = (
            pool.task().priority(Priority::Low).submit(|| ()),
            started.task(),
        );
        let wait = move || (start(), last.unwrap().join_timeout(HOUR).is_ok()).1;
        pool.submit(wait).unwrap()
    }));
    pool.execute(move || remote.release()).unwrap();
    gate.open();
    for count in 0..SPARES {
        eventually("the next task starts", || started.get() > count);
    }
    outcome(joiner).unwrap().unwrap();
    assert_eq!(join_all(ahead), [true; SPARES]);
}

#[test]
fn a_task_that_waits_for_the_joiner_is_not_run_on_its_stack() {
    let (pool, remote, gate) = (fixed(1, 9), Remote::new(), Gate::new());
    let (future, start) = (remote.suspend_on(&pool), gate.task());
    let joiner = pool.submit(move || (start(), future.join()).1).unwrap();
    let behind = pool.submit(move || joiner.join()).unwrap();
    pool.execute(move || remote.release()).unwrap();
    gate.open();
    outcome(behind).unwrap().unwrap().unwrap();
}

#[test]
fn joins_and_awaits_may_alternate() {
    fn descend(pool: ThreadPoolExecutor, depth: u32) -> u32 {
        let same = pool.clone();
        let below = async move {
            same.clone()
                .submit(move || descend(same, depth - 1))
                .unwrap()
                .await
        };
        match depth {
            0 => 0,
            _ => pool.spawn(below).unwrap().join().unwrap().unwrap() + 1,
        }
    }
    let pool = fixed(1, 999);
    assert_eq!(inside(&pool, |pool| descend(pool.clone(), 30)), 30);
}

#[test]
fn a_poll_may_join_tasks_and_run_batches_on_the_only_thread() {
    for pool in narrow_pools() {
        let same = pool.clone();
        let handle = pool.spawn(async move {
            yield_now().await;
            let squares = same.invoke_all((1..4).map(|n| move || n * n));
            yield_now().await;
            fibonacci(&same, 6) + squares.into_iter().flatten().sum::<u32>()
        });
        assert_eq!(outcome(handle.unwrap()).unwrap(), 8 + 14);
    }
}

#[test]
fn a_join_behind_a_futures_order_key_sees_that_future_to_its_end() {
    for pool in narrow_pools() {
        let joined = inside(&pool, |pool| {
            let first = pool
                .task()
                .in_order(1)
                .spawn(awaits_every_kind(pool.clone()));
            let second = pool
                .task()
                .in_order(1)
                .submit(move || first.unwrap().is_finished());
            second.unwrap().join()
        });
        assert!(joined.unwrap());
    }
}

#[test]
fn a_join_that_the_joiners_own_limit_or_key_keeps_out_is_deadlocked() {
    let (pool, remote) = (fixed(2, 9), Remote::new());
    let lane = limited(&pool, 1);
    let (future, own) = (lane.spawn(remote.future()).unwrap(), remote.clone());
    let joiner = lane.submit(move || (own.wake(), future.join()).1).unwrap();
    assert_is!(outcome(joiner), Ok(Err(TaskError::Deadlocked)));
    assert_eq!(remote.counts(), (1, 1));

    let same = pool.clone();
    let keyed = pool.task().in_order(1).spawn(async move {
        yield_now().await;
        same.task().in_order(1).submit(|| ()).unwrap().join()
    });
    assert_is!(outcome(keyed.unwrap()), Ok(Err(TaskError::Deadlocked)));
}

#[test]
fn shutdown_now_ends_a_join_on_a_suspended_future() {
    let (pool, remote) = (fixed(1, 9), Remote::new());
    let (same, future) = (pool.clone(), remote.future());
    let joiner = pool.submit(move || same.spawn(future).unwrap().join());
    await_suspended(&pool, 1);
    pool.shutdown_now();
    assert_is!(outcome(joiner.unwrap()), Ok(Err(TaskError::Cancelled)));
}

#[test]
fn a_suspended_future_does_not_hide_a_deadlock_over_the_other_places() {
    let builder = sized(1, 1).rejection_policy(RejectionPolicy::Block(HOUR));
    let (front, back) = (builder.build().unwrap(), fixed(1, 1));
    Remote::new().suspend_on(&front);
    let called_back = inside(&front, move |front| {
        let front = front.clone();
        back.submit(move || front.execute(|| ())).unwrap().join()
    });
    called_back.unwrap().unwrap();
    front.shutdown_now();
}

#[test]
fn another_pools_thread_waits_for_the_place_of_a_suspended_future() {
    let builder = sized(1, 0).rejection_policy(RejectionPolicy::Block(HOUR));
    let (pool, other, remote) = (builder.build().unwrap(), fixed(1, 1), Remote::new());
    remote.suspend_on(&pool);
    let same = pool.clone();
    let submitter = other.submit(move || same.execute(|| ())).unwrap();
    await_stats(&pool, |stats| stats.saturated == 1);
    steadily("it waits", || !submitter.is_finished());
    remote.release();
    outcome(submitter).unwrap().unwrap();
}

/// `run_pending` holds a woken future back for the next call, and it has its key's turn meanwhile.
#[test]
fn a_join_on_a_future_that_a_blocked_driver_holds_back_ends() {
    let _watchdog = watchdog();
    for is_behind in [false, true] {
        let ((pool, driver), other) = (sized(1, 9).build_driven().unwrap(), fixed(1, 9));
        let mut joined = pool.task().in_order(1).spawn(yield_now()).unwrap();
        if is_behind {
            joined = pool.task().in_order(1).submit(|| ()).unwrap();
        }
        let task = pool.submit(move || other.submit(|| joined.join()).unwrap().join());
        driver.run_pending();
        outcome(task.unwrap()).unwrap().unwrap().unwrap();
    }
}
