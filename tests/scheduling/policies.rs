//! What each rejection policy does with a task that finds no place.

use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use workyard::RejectionPolicy::{Abort, Block, CallerRuns, Custom, Discard, DiscardOldest};
use workyard::{
    Job, Rejection, RejectionHandler, RejectionPolicy, SubmitError, TaskError, ThreadPoolExecutor,
};

use crate::common::*;

/// A pool whose only thread waits at the gate.
fn stuck(capacity: usize, policy: RejectionPolicy) -> (ThreadPoolExecutor, Gate) {
    let pool = sized(1, capacity).rejection_policy(policy).build().unwrap();
    let gate = occupy(&pool, 1);
    (pool, gate)
}

#[test]
fn no_policy_is_consulted_while_there_is_a_place() {
    let _watchdog = watchdog();
    for policy in every_policy() {
        let (pool, gate) = stuck(2, policy);
        let queued = queue(&pool, 2);
        gate.open();
        join_all(queued);
        assert_eq!(pool.stats().saturated, 0);
    }
}

#[test]
fn abort_refuses_the_task_and_drops_it() {
    let _watchdog = watchdog();
    let ((pool, gate), drops) = (stuck(0, Abort), Counter::new());
    assert_is!(pool.submit(owning(drops.token())), Err(SubmitError::Full));
    assert_is!(pool.execute(owning(drops.token())), Err(SubmitError::Full));
    assert_is!(
        ready(pool.submit_async(owning(drops.token()))),
        Err(SubmitError::Full)
    );
    assert_eq!(drops.get(), 3);
    gate.open();
    let stats = finish(&pool);
    assert_eq!(
        (stats.saturated, stats.rejected, stats.completed),
        (3, 3, 1)
    );
    assert_eq!((stats.discarded, stats.cancelled), (0, 0));
}

#[test]
fn caller_runs_runs_the_task_before_submit_returns() {
    let _watchdog = watchdog();
    let (pool, gate) = stuck(0, CallerRuns);
    assert_eq!(ready(pool.submit(thread_id).unwrap()).unwrap(), thread_id());
    gate.open();
    let stats = finish(&pool);
    assert_eq!(
        (
            stats.saturated,
            stats.caller_ran,
            stats.completed,
            stats.rejected
        ),
        (1, 1, 1, 0)
    );
    assert_eq!(stats.active, 0);
}

#[test]
fn caller_runs_keeps_a_panic_from_the_caller() {
    let _watchdog = watchdog();
    let (pool, gate) = stuck(0, CallerRuns);
    assert_is!(
        ready(pool.submit(boom::<()>).unwrap()),
        Err(TaskError::Panicked(_))
    );
    pool.execute(boom).unwrap();
    gate.open();
    let stats = finish(&pool);
    assert_eq!((stats.caller_ran, stats.panicked), (2, 0));
}

#[test]
fn a_task_run_by_its_caller_holds_no_place() {
    let _watchdog = watchdog();
    let (pool, gate) = stuck(0, CallerRuns);
    let (inner, opened) = (pool.clone(), gate.clone());
    let task = pool.submit(move || {
        opened.open();
        eventually("the place is free", || free_places(&inner) == 1);
    });
    ready(task.unwrap()).unwrap();
    assert_eq!(free_places(&pool), 1);
}

#[test]
fn discard_resolves_the_handle_and_drops_the_closure() {
    let _watchdog = watchdog();
    let ((pool, gate), drops) = (stuck(0, Discard), Counter::new());
    let task = pool.submit(owning(drops.token())).unwrap();
    pool.execute(owning(drops.token())).unwrap();
    assert_eq!(drops.get(), 2);
    assert!(!task.cancel());
    assert_is!(ready(task), Err(TaskError::Discarded));
    assert_is!(
        ready(ready(pool.submit_async(|| ())).unwrap()),
        Err(TaskError::Discarded)
    );
    gate.open();
    let stats = finish(&pool);
    assert_eq!(
        (stats.saturated, stats.discarded, stats.rejected),
        (3, 3, 0)
    );
}

#[test]
fn discard_oldest_keeps_the_newest_tasks_in_order() {
    let _watchdog = watchdog();
    let ((pool, gate), log) = (stuck(3, DiscardOldest), Log::new());
    let mut tasks: Vec<_> = (0..10).map(|n| pool.submit(log.task(n)).unwrap()).collect();
    for evicted in tasks.drain(..7) {
        assert_is!(ready(evicted), Err(TaskError::Discarded));
    }
    assert_eq!(pool.stats().queued, 3);
    gate.open();
    join_all(tasks);
    assert_eq!(log.entries(), [7, 8, 9]);
    assert_eq!((pool.stats().discarded, free_places(&pool)), (7, 4));
}

#[test]
fn discard_oldest_discards_the_newcomer_if_nothing_is_queued() {
    let _watchdog = watchdog();
    let (pool, gate) = stuck(0, DiscardOldest);
    assert_is!(
        ready(pool.submit(|| ()).unwrap()),
        Err(TaskError::Discarded)
    );
    pool.reconfigure(|config| config.queue_capacity = 1)
        .unwrap();
    let _permit = pool.try_reserve().unwrap();
    assert_is!(
        ready(pool.submit(|| ()).unwrap()),
        Err(TaskError::Discarded)
    );
    gate.open();
}

#[test]
fn discard_oldest_looks_past_cancelled_tasks() {
    let _watchdog = watchdog();
    let (pool, gate) = stuck(1, DiscardOldest);
    assert!(pool.submit(|| ()).unwrap().cancel());
    let [oldest, newest] = [1, 2].map(|n| pool.submit(move || n).unwrap());
    assert_is!(ready(oldest), Err(TaskError::Discarded));
    assert_eq!(free_places(&pool), 0);
    gate.open();
    assert_eq!(newest.join().unwrap(), 2);
}

#[test]
fn the_place_of_an_evicted_task_goes_to_the_newcomer_not_the_line() {
    let _watchdog = watchdog();
    let ((pool, gate), drops) = (stuck(1, DiscardOldest), Counter::new());
    pool.execute(owning(drops.token())).unwrap();
    let mut waiter = pool.reserve();
    let wakes = pending(&mut waiter);
    let newcomer = ready(pool.submit_async(|| 1)).unwrap();
    assert_eq!((drops.get(), wakes.get()), (1, 0));
    gate.open();
    assert_eq!(newcomer.join().unwrap(), 1);
}

#[test]
fn racing_evictions_and_cancels_leave_each_task_one_outcome() {
    let _watchdog = watchdog();
    let pool = sized(1, 2).rejection_policy(DiscardOldest).build().unwrap();
    let (ran, drops) = (Counter::new(), Counter::new());
    race(3, |racer| {
        for _ in 0..5_000 {
            let (run, token) = (ran.task(), drops.token());
            let task = pool.submit(move || (run(), drop(token))).unwrap();
            if racer == 0 {
                task.cancel();
            }
        }
    });
    pool.wait_idle();
    assert_eq!(free_places(&pool), 3);
    let stats = finish(&pool);
    assert_eq!(stats.completed, ran.get() as u64);
    assert_eq!(stats.completed + stats.discarded + stats.cancelled, 15_000);
    assert_eq!(drops.get(), 15_000);
}

#[test]
fn block_waits_for_a_place() {
    let _watchdog = watchdog();
    for limit in [HOUR, Duration::MAX] {
        let (pool, gate) = stuck(0, Block(limit));
        thread::scope(|threads| {
            let submitter = threads.spawn(|| pool.submit(|| 7));
            await_stats(&pool, |stats| stats.saturated == 1);
            steadily("it blocks", || !submitter.is_finished());
            gate.open();
            assert_eq!(submitter.join().unwrap().unwrap().join().unwrap(), 7);
        });
        assert_eq!((pool.stats().saturated, pool.stats().rejected), (1, 0));
    }
}

#[test]
fn block_gives_up_after_its_time_and_leaves_the_line() {
    let _watchdog = watchdog();
    for limit in [Duration::ZERO, ms(20)] {
        let ((pool, gate), start) = (stuck(0, Block(limit)), Instant::now());
        // A stale token must not cut the wait short.
        thread::current().unpark();
        assert_is!(pool.submit(|| ()), Err(SubmitError::Full));
        assert!(start.elapsed() >= limit);
        assert_eq!((pool.stats().saturated, pool.stats().rejected), (1, 1));
        gate.open();
        pool.wait_idle();
        assert_eq!(free_places(&pool), 1);
    }
}

#[test]
fn block_on_a_thread_of_the_same_pool_runs_the_task() {
    let _watchdog = watchdog();
    let pool = sized(1, 0).rejection_policy(Block(HOUR)).build().unwrap();
    inside(&pool, |pool| {
        assert_eq!(ready(pool.submit(thread_id).unwrap()).unwrap(), thread_id());
    });
    assert_eq!(pool.stats().caller_ran, 1);
}

#[test]
fn block_on_a_thread_of_another_pool_waits() {
    let _watchdog = watchdog();
    let (pool, gate) = stuck(0, Block(ms(5)));
    inside(&fixed(1, 0), move |_| {
        assert_is!(pool.submit(|| ()), Err(SubmitError::Full))
    });
    gate.open();
}

#[test]
fn blocked_submitters_get_through_when_every_task_panics() {
    let _watchdog = watchdog();
    let pool = sized(1, 0).rejection_policy(Block(HOUR)).build().unwrap();
    race(5, |_| pool.execute(boom).unwrap());
    assert_eq!(finish(&pool).panicked, 5);
}

#[test]
fn submit_async_waits_in_line_instead_of_blocking_or_running_the_task() {
    let _watchdog = watchdog();
    for policy in [Block(HOUR), Block(Duration::MAX), CallerRuns] {
        let (pool, gate) = stuck(0, policy);
        let mut submit = Box::pin(pool.submit_async(thread_id));
        pending(&mut submit);
        let wakes = pending(&mut submit);
        gate.open();
        eventually("the future is woken", || wakes.get() == 1);
        assert_ne!(ready(submit).unwrap().join().unwrap(), thread_id());
        assert_eq!((pool.stats().saturated, pool.stats().caller_ran), (1, 0));
    }
}

#[test]
fn submit_async_under_block_gives_up_after_its_time_with_no_runtime() {
    let _watchdog = watchdog();
    for limit in [Duration::ZERO, ms(20)] {
        let ((pool, gate), start) = (stuck(0, Block(limit)), Instant::now());
        assert_is!(block_on(pool.submit_async(|| ())), Err(SubmitError::Full));
        assert!(start.elapsed() >= limit);
        assert_eq!((pool.stats().rejected, pool.stats().scheduled), (1, 0));
        gate.open();
        pool.wait_idle();
        assert_eq!(free_places(&pool), 1);
    }
}

#[test]
fn submit_async_on_a_pool_thread_never_runs_the_task() {
    let _watchdog = watchdog();
    for policy in [Block(HOUR), CallerRuns] {
        let pool = sized(1, 0).rejection_policy(policy).build().unwrap();
        inside(&pool, |pool| {
            drop(pending(&mut Box::pin(pool.submit_async(|| ()))))
        });
        assert_eq!(pool.stats().caller_ran, 0);
    }
}

#[test]
fn dropping_a_waiting_submit_async_drops_the_task_and_loses_no_place() {
    let _watchdog = watchdog();
    let ((pool, gate), drops) = (stuck(0, Block(HOUR)), Counter::new());
    let mut submit = Box::pin(pool.submit_async(owning(drops.token())));
    pending(&mut submit);
    drop(submit);
    assert_eq!(drops.get(), 1);
    gate.open();
    pool.wait_idle();
    assert_eq!(free_places(&pool), 1);
    assert_eq!(finish(&pool).completed, 1);
}

#[test]
fn the_time_limit_of_a_dropped_submit_async_does_not_keep_its_waker() {
    let _watchdog = watchdog();
    let ((pool, gate), drops) = (stuck(0, Block(HOUR)), Counter::new());
    let token = drops.token();
    let waker = waker(move || _ = std::hint::black_box(&token));
    let mut waiting = Box::pin(pool.submit_async(|| ()));
    for _ in 0..2 {
        assert!(poll_with(&mut waiting, &waker).is_pending());
    }
    drop((waiting, waker));
    assert_eq!(drops.get(), 1);
    gate.open();
}

#[test]
fn a_handler_that_drops_the_job_discards_the_task() {
    let _watchdog = watchdog();
    let (pool, gate) = stuck(0, RejectionPolicy::custom(|_, _| Ok(())));
    assert_is!(
        ready(pool.submit(|| ()).unwrap()),
        Err(TaskError::Discarded)
    );
    assert_is!(
        ready(ready(pool.submit_async(|| ())).unwrap()),
        Err(TaskError::Discarded)
    );
    pool.execute(|| ()).unwrap();
    assert_eq!((pool.stats().saturated, pool.stats().discarded), (3, 3));
    gate.open();
}

#[test]
fn the_error_of_a_handler_reaches_the_submitter() {
    let _watchdog = watchdog();
    struct Refuse(Log<(Option<String>, usize)>);
    impl RejectionHandler for Refuse {
        fn rejected(&self, job: Job, rejection: &Rejection<'_>) -> Result<(), SubmitError> {
            self.0.push((
                job.info().name().map(String::from),
                rejection.stats().queued,
            ));
            Err(SubmitError::Full)
        }
    }
    let seen = Log::new();
    let (pool, gate) = stuck(2, Custom(Arc::new(Refuse(seen.clone()))));
    queue(&pool, 2);
    assert_is!(
        pool.task().name("late").submit(|| ()),
        Err(SubmitError::Full)
    );
    assert_eq!(seen.entries(), [(Some("late".to_owned()), 2)]);
    assert_eq!(pool.stats().rejected, 1);
    gate.open();
}

/// A policy that sends each job to the receiver.
fn diverting() -> (RejectionPolicy, mpsc::Receiver<Job>) {
    let (jobs, diverted) = mpsc::channel();
    let policy = RejectionPolicy::custom(move |job, _| {
        jobs.send(job).unwrap();
        Ok(())
    });
    (policy, diverted)
}

#[test]
fn a_job_may_be_run_anywhere_even_after_its_pool_is_gone() {
    let _watchdog = watchdog();
    let (policy, diverted) = diverting();
    let (pool, gate) = stuck(0, policy);
    let tasks = [pool.submit(|| 7).unwrap(), pool.submit(boom).unwrap()];
    gate.open();
    finish(&pool);
    drop(pool);
    thread::spawn(move || diverted.try_iter().for_each(Job::run))
        .join()
        .unwrap();
    assert_is!(tasks.map(ready), [Ok(7), Err(TaskError::Panicked(_))]);
}

#[test]
fn a_job_cancelled_while_a_handler_keeps_it_never_runs_and_frees_no_place() {
    let _watchdog = watchdog();
    let ((policy, diverted), ran) = (diverting(), Counter::new());
    let (pool, gate) = stuck(0, policy);
    let task = pool.submit(ran.task()).unwrap();
    assert!(task.cancel());
    diverted.recv().unwrap().run();
    assert_is!(ready(task), Err(TaskError::Cancelled));
    assert_eq!(
        (ran.get(), free_places(&pool), pool.stats().queued),
        (0, 0, 0)
    );
    gate.open();
}

#[test]
fn try_enqueue_hands_the_job_back_until_there_is_a_place() {
    let _watchdog = watchdog();
    let gate = Gate::new();
    let opened = gate.clone();
    let retry = RejectionPolicy::custom(move |job, rejection| {
        let mut job = rejection
            .try_enqueue(job)
            .expect_err("there is no place yet");
        opened.open();
        while let Err(back) = rejection.try_enqueue(job) {
            job = back;
            thread::yield_now();
        }
        Ok(())
    });
    let pool = sized(1, 0).rejection_policy(retry).build().unwrap();
    pool.execute(gate.task()).unwrap();
    assert_ne!(pool.submit(thread_id).unwrap().join().unwrap(), thread_id());
    let stats = finish(&pool);
    assert_eq!(
        (
            stats.saturated,
            stats.completed,
            stats.discarded,
            stats.rejected
        ),
        (1, 2, 0, 0)
    );
}

#[test]
fn enqueueing_a_job_that_was_cancelled_meanwhile_costs_no_place() {
    let _watchdog = watchdog();
    let (policy, diverted) = diverting();
    let pool = sized(1, 0).rejection_policy(policy).build().unwrap();
    let permit = pool.try_reserve().unwrap();
    assert!(pool.submit(|| ()).unwrap().cancel());
    let kept = Mutex::new(Some((permit, diverted.recv().unwrap())));
    pool.set_rejection_policy(RejectionPolicy::custom(move |_, rejection| {
        let (permit, cancelled) = kept.lock().unwrap().take().unwrap();
        drop(permit);
        rejection.try_enqueue(cancelled).unwrap();
        Ok(())
    }));
    pool.execute(|| ()).unwrap();
    assert_eq!(free_places(&pool), 1);
    assert_eq!(finish(&pool).completed, 0);
}

#[test]
fn try_enqueue_hands_the_job_back_after_shutdown() {
    let _watchdog = watchdog();
    let (pool, gate) = stuck(0, Abort);
    let (inner, opened) = (pool.clone(), gate.clone());
    let late = RejectionPolicy::custom(move |job, rejection| {
        opened.open();
        inner.close();
        rejection
            .try_enqueue(job)
            .map_err(|_| SubmitError::ShutDown)
    });
    assert_is!(
        pool.task().rejection_policy(late).submit(|| ()),
        Err(SubmitError::ShutDown)
    );
}

#[test]
fn a_job_enqueued_in_another_pool_leaves_the_places_of_both_right() {
    let _watchdog = watchdog();
    let (policy, diverted) = diverting();
    let (home, home_gate) = stuck(0, policy);
    let task = home.submit(|| 7).unwrap();
    let (other, other_gate) = stuck(0, Abort);
    let (foreign, inner) = (std::sync::Mutex::new(diverted), other.clone());
    let adopt = RejectionPolicy::custom(move |_, rejection| {
        other_gate.open();
        inner.wait_idle();
        let job = foreign.lock().unwrap().recv().unwrap();
        rejection.try_enqueue(job).unwrap_or_else(Job::run);
        Ok(())
    });
    other.task().rejection_policy(adopt).execute(|| ()).unwrap();
    assert_eq!(outcome(task).unwrap(), 7);
    home_gate.open();
    for pool in [home, other] {
        pool.wait_idle();
        assert_eq!(free_places(&pool), 1);
        finish(&pool);
    }
}

#[test]
fn the_policy_of_a_task_overrides_that_of_the_pool_for_it_alone() {
    let _watchdog = watchdog();
    let (pool, gate) = stuck(0, Abort);
    let task = pool.task().rejection_policy(CallerRuns).submit(|| 7);
    assert_eq!(ready(task.unwrap()).unwrap(), 7);
    let task = ready(pool.task().rejection_policy(Discard).submit_async(|| ()));
    assert_is!(ready(task.unwrap()), Err(TaskError::Discarded));
    assert_is!(pool.submit(|| ()), Err(SubmitError::Full));
    gate.open();
}

#[test]
fn a_new_policy_applies_to_the_next_task() {
    let _watchdog = watchdog();
    let (pool, gate) = stuck(0, Abort);
    pool.set_rejection_policy(Discard);
    assert_is!(pool.config().rejection_policy, Discard);
    assert_is!(
        ready(pool.submit(|| ()).unwrap()),
        Err(TaskError::Discarded)
    );
    pool.reconfigure(|config| config.rejection_policy = CallerRuns)
        .unwrap();
    assert_is!(ready(pool.submit(|| ()).unwrap()), Ok(()));
    gate.open();
}

#[test]
fn after_shutdown_every_policy_refuses_whether_or_not_the_pool_is_full() {
    let _watchdog = watchdog();
    for capacity in [0, 1] {
        for policy in every_policy() {
            let ((pool, gate), ran) = (stuck(capacity, policy), Counter::new());
            pool.shutdown();
            assert_is!(pool.submit(ran.task()), Err(SubmitError::ShutDown));
            assert_is!(pool.execute(ran.task()), Err(SubmitError::ShutDown));
            assert_is!(
                ready(pool.submit_async(ran.task())),
                Err(SubmitError::ShutDown)
            );
            gate.open();
            let stats = finish(&pool);
            assert_eq!((ran.get(), stats.saturated, stats.rejected), (0, 0, 0));
        }
    }
}

#[test]
fn a_policy_reads_back_from_its_text() {
    let _watchdog = watchdog();
    let spellings = [
        (Abort, "abort"),
        (CallerRuns, "caller-runs"),
        (Discard, "discard"),
        (DiscardOldest, "discard-oldest"),
        (Block(ms(250)), "block 250ms"),
    ];
    for (policy, text) in spellings {
        assert_eq!(policy.to_string(), text);
        assert_eq!(text.parse::<RejectionPolicy>().unwrap().to_string(), text);
    }
    for time in [Duration::ZERO, Duration::new(90, 1), Duration::MAX] {
        assert_is!(Block(time).to_string().parse(), Ok(Block(read)) if read == time);
    }
}

#[test]
fn text_that_is_no_policy_gets_an_error_that_quotes_it() {
    let _watchdog = watchdog();
    for text in [
        "explode",
        "block soon",
        "abort 5s",
        "custom",
        "block 99999999999999999999y",
    ] {
        let error = text.parse::<RejectionPolicy>().unwrap_err().to_string();
        assert!(error.contains(text.rsplit(' ').next().unwrap()), "{error}");
    }
    assert!("".parse::<RejectionPolicy>().is_err());
}
