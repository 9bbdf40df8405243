//! Places, policies, permits and deadlines.

use std::sync::{Arc, OnceLock};
use std::thread;

use workyard::{RejectionPolicy, SubmitError, TaskError, ThreadPoolExecutor};

use super::remote::{Remote, await_suspended};
use crate::common::*;

/// A pool whose one place a suspended future holds.
fn full(policy: RejectionPolicy) -> (ThreadPoolExecutor, Remote) {
    let pool = sized(1, 0).rejection_policy(policy).build().unwrap();
    let holder = Remote::new();
    holder.suspend_on(&pool);
    (pool, holder)
}

#[test]
fn a_future_holds_its_place_until_it_ends_and_its_wake_ups_meet_no_policy() {
    for policy in every_policy() {
        let (pool, holder) = full(policy);
        assert_eq!(free_places(&pool), 0);
        holder.release();
        assert!(pool.wait_idle_timeout(PATIENCE));
        assert_eq!((holder.counts(), free_places(&pool)), ((2, 1), 1));
        assert_eq!(pool.stats().saturated, 0);
    }
}

#[test]
fn a_future_that_is_refused_or_discarded_is_dropped_unpolled() {
    use RejectionPolicy::{Abort, Block, Discard, DiscardOldest};
    let dropping = RejectionPolicy::custom(|_, _| Ok(()));
    for policy in [Abort, Block(ms(1)), Discard, DiscardOldest, dropping] {
        let refuses = matches!(policy, Abort | Block(_));
        let ((pool, holder), remote) = (full(policy), Remote::new());
        let result = pool.spawn(remote.future()).map(outcome);
        match refuses {
            true => assert_is!(result, Err(SubmitError::Full)),
            false => assert_is!(result, Ok(Err(TaskError::Discarded))),
        }
        assert_eq!((remote.counts(), holder.counts()), ((0, 1), (1, 0)));
        assert_eq!(pool.stats().saturated, 1);
        pool.shutdown_now();
    }
}

#[test]
fn caller_runs_and_block_wait_in_line() {
    let _watchdog = watchdog();
    for policy in [RejectionPolicy::CallerRuns, RejectionPolicy::Block(HOUR)] {
        let (pool, holder) = full(policy);
        let same = pool.clone();
        let submitter = thread::spawn(move || same.spawn(async { thread_id() }).unwrap());
        await_stats(&pool, |stats| stats.saturated == 1);
        steadily("it waits", || !submitter.is_finished());
        holder.release();
        let ran_on = outcome(submitter.join().unwrap()).unwrap();
        assert_eq!(ran_on, inside(&pool, |_| thread_id()));
        assert_eq!(finish(&pool).caller_ran, 0);
    }
}

#[test]
fn on_a_pool_thread_caller_runs_and_block_refuse_a_future() {
    for policy in [RejectionPolicy::CallerRuns, RejectionPolicy::Block(HOUR)] {
        let pool = sized(1, 0).rejection_policy(policy).build().unwrap();
        let refused = inside(&pool, |pool| pool.spawn(async {}));
        assert_is!(refused, Err(SubmitError::Full));
    }
}

#[test]
fn discard_oldest_passes_over_a_woken_future_and_evicts_an_unpolled_one() {
    for has_tenant in [false, true] {
        let builder = sized(1, 1).rejection_policy(RejectionPolicy::DiscardOldest);
        let (pool, driver) = builder.build_driven().unwrap();
        let (woken, unpolled) = (Remote::new(), Remote::new());
        let kept = match has_tenant {
            true => pool.task().tenant("acme").spawn(woken.future()),
            false => pool.spawn(woken.future()),
        };
        driver.run_pending();
        woken.release();
        let evicted = pool.spawn(unpolled.future()).unwrap();
        pool.execute(|| ()).unwrap();
        assert_is!(outcome(evicted), Err(TaskError::Discarded));
        assert_eq!(driver.run_pending(), 2);
        outcome(kept.unwrap()).unwrap();
        assert_eq!((woken.counts(), unpolled.counts()), ((2, 1), (0, 1)));
    }
}

#[test]
fn a_handler_that_runs_the_job_blocks_on_the_future() {
    let _watchdog = watchdog();
    let (pool, _) = full(RejectionPolicy::custom(|job, _| {
        job.run();
        Ok(())
    }));
    let handle = pool.spawn(async { (yield_now().await, thread_id()).1 });
    assert_eq!(outcome(handle.unwrap()).unwrap(), thread_id());
    assert_eq!(pool.stats().caller_ran, 1);
    pool.shutdown_now();
}

#[test]
fn a_handler_may_queue_the_job_after_all() {
    let (pool, remote) = (fixed(1, 0), Remote::new());
    let holder = Remote::new().suspend_on(&pool).canceller();
    pool.set_rejection_policy(RejectionPolicy::custom(move |job, rejection| {
        holder.cancel();
        rejection.try_enqueue(job).map_err(|_| SubmitError::Full)
    }));
    let handle = pool.spawn(remote.future()).unwrap();
    await_suspended(&pool, 1);
    remote.release();
    outcome(handle).unwrap();
    assert_eq!(remote.counts(), (2, 1));
}

#[test]
fn a_future_takes_over_its_permits_place_and_passes_it_to_the_line() {
    let (pool, remote) = (fixed(1, 0), Remote::new());
    let handle = pool.try_reserve().unwrap().spawn(remote.future()).unwrap();
    let mut next = pool.reserve();
    let wakes = pending(&mut next);
    await_suspended(&pool, 1);
    assert_eq!(wakes.get(), 0);
    remote.release();
    outcome(handle).unwrap();
    let (permit, late) = (block_on(next).unwrap(), Remote::new());
    pool.shutdown();
    assert_is!(permit.spawn(late.future()), Err(SubmitError::ShutDown));
    assert_eq!((remote.counts(), late.counts()), ((2, 1), (0, 1)));
}

#[test]
fn start_within_bounds_the_first_poll_and_no_other() {
    // A task with a tenant has an alarm of its own, and one without has none.
    for has_tenant in [false, true] {
        let (pool, driver) = sized(1, 9).build_driven().unwrap();
        let spawn = |remote: &Remote| {
            let task = pool.task().start_within(ms(20));
            let task = if has_tenant { task.tenant(1) } else { task };
            task.spawn(remote.future()).unwrap()
        };
        // Only the clock can say whether the first poll comes in time.
        let in_time = std::iter::repeat_with(Remote::new).find_map(|remote| {
            let handle = spawn(&remote);
            (driver.run_pending() == 1).then_some((remote, handle))
        });
        let ((polled, handle), unpolled) = (in_time.unwrap(), Remote::new());
        polled.release();
        assert_is!(outcome(spawn(&unpolled)), Err(TaskError::Expired));
        assert_eq!(driver.run_pending(), 1);
        outcome(handle).unwrap();
        assert_eq!((polled.counts(), unpolled.counts()), ((2, 1), (0, 1)));
    }
}

/// The spawner fails only after the pool's other thread has polled the future and queued it again.
#[test]
fn a_future_that_has_been_polled_is_not_refused_for_want_of_a_thread() {
    let (first_task, second_task, calls) = (Gate::new(), Gate::new(), Counter::new());
    let (first, second) = (first_task.clone(), second_task.clone());
    let builder = elastic(1, 2, 0).spawner(move |thread, body| match calls.bump() {
        0 => thread.spawn(body),
        _ => {
            first.open();
            second.await_arrivals(1);
            Err(Spawns::ERROR.into())
        }
    });
    let pool = builder.build().unwrap();
    pool.execute(first_task.task()).unwrap();
    first_task.await_arrivals(1);
    let (same, blocker, polled) = (pool.clone(), second_task.task(), Arc::new(OnceLock::new()));
    let note = Arc::clone(&polled);
    let handle = pool.spawn(async move {
        note.set(same.execute(blocker)).unwrap();
        yield_now().await;
    });
    second_task.open();
    assert_is!(polled.get(), Some(Ok(())));
    outcome(handle.unwrap()).unwrap();
}
