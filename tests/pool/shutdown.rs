//! Draining, stopping and dropping a pool.

use std::any::Any;
use std::cell::RefCell;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use workyard::{Job, RejectionPolicy, SubmitError, TaskError, ThreadPoolExecutor, current};

use crate::common::*;

const STOPS: [fn(&ThreadPoolExecutor); 2] = [ThreadPoolExecutor::shutdown, |pool| {
    drop(pool.shutdown_now())
}];

/// Drops `value` when the calling thread exits.
fn keep_until_exit(value: impl Any) {
    thread_local!(static KEPT: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) });
    KEPT.with_borrow_mut(|kept| kept.push(Box::new(value)));
}

#[test]
fn shutdown_refuses_new_tasks_and_finishes_accepted_ones_uncancelled() {
    let _watchdog = watchdog();
    let pool = fixed(1, 5);
    let gate = occupy(&pool, 1);
    let queued = [(); 3].map(|()| pool.submit(current::is_cancelled).unwrap());
    assert!(!pool.is_shutdown());
    pool.shutdown();
    assert!(pool.is_shutdown() && !pool.is_terminated());
    assert_is!(pool.submit(|| ()), Err(SubmitError::ShutDown));
    assert_is!(pool.try_reserve(), Err(SubmitError::ShutDown));
    assert_is!(ready(pool.reserve()), Err(SubmitError::ShutDown));
    gate.open();
    pool.close();
    assert_is!(queued.map(ready), [Ok(false), Ok(false), Ok(false)]);
    assert!(pool.is_terminated());
    assert_eq!(pool.stats().threads, 0);
}

#[test]
fn a_task_cannot_submit_after_shutdown() {
    let _watchdog = watchdog();
    inside(&fixed(1, 5), |pool| {
        pool.shutdown();
        assert_is!(pool.submit(|| ()), Err(SubmitError::ShutDown));
    });
}

#[test]
fn a_pool_that_never_had_a_thread_terminates_at_once() {
    let _watchdog = watchdog();
    for stop in STOPS {
        let ends = Counter::new();
        let pool = sized(2, 2).on_terminated(ends.task()).build().unwrap();
        stop(&pool);
        assert!(pool.is_terminated() && pool.await_termination(Duration::ZERO));
        ready(pool.terminated());
        assert_eq!(ends.get(), 1);
    }
}

#[test]
fn await_termination_waits_its_time_and_does_not_shut_down() {
    let _watchdog = watchdog();
    let (pool, start) = (fixed(1, 0), Instant::now());
    assert!(!pool.await_termination(ms(20)));
    assert!(start.elapsed() >= ms(20) && !pool.is_shutdown());
}

#[test]
fn shutdown_releases_everyone_in_line_while_the_threads_are_stuck() {
    let _watchdog = watchdog();
    for stop in STOPS {
        let pool = sized(1, 0)
            .rejection_policy(RejectionPolicy::Block(HOUR))
            .build()
            .unwrap();
        let gate = occupy(&pool, 1);
        let (mut reserve, mut submit) = (pool.reserve(), Box::pin(pool.submit_async(|| ())));
        let wakes = [pending(&mut reserve), pending(&mut submit)];
        thread::scope(|threads| {
            let blocked = threads.spawn(|| pool.submit(|| ()));
            await_stats(&pool, |stats| stats.saturated == 2);
            stop(&pool);
            assert_is!(blocked.join().unwrap(), Err(SubmitError::ShutDown));
        });
        assert!(wakes.iter().all(|wakes| wakes.get() >= 1));
        assert_is!(ready(reserve), Err(SubmitError::ShutDown));
        assert_is!(ready(submit), Err(SubmitError::ShutDown));
        gate.open();
        finish(&pool);
    }
}

#[test]
fn unused_permits_do_not_delay_termination_and_are_refused_after_it() {
    let _watchdog = watchdog();
    let pool = fixed(1, 2);
    pool.prestart_core_threads().unwrap();
    let [first, second, third] = [(); 3].map(|()| pool.try_reserve().unwrap());
    let mut served = pool.reserve();
    pending(&mut served);
    drop(third);
    pool.wait_idle();
    finish(&pool);
    assert_is!(first.submit(|| ()), Err(SubmitError::ShutDown));
    assert_is!(second.task().execute(|| ()), Err(SubmitError::ShutDown));
    assert_is!(
        ready(served).and_then(|late| late.execute(|| ())),
        Err(SubmitError::ShutDown)
    );
}

#[test]
fn shutdown_now_hands_back_the_live_jobs_in_order() {
    let _watchdog = watchdog();
    let (pool, log) = (fixed(1, 10), Log::new());
    let gate = occupy(&pool, 1);
    let [a, b, c] = ["a", "b", "c"].map(|n| pool.task().name(n).submit(log.task(n)).unwrap());
    pool.execute(log.task("d")).unwrap();
    b.cancel();
    let jobs = pool.shutdown_now();
    let names: Vec<_> = jobs.iter().map(|job| job.info().name()).collect();
    assert_eq!(names, [Some("a"), Some("c"), None]);
    assert!(pool.shutdown_now().is_empty());
    gate.open();
    assert_eq!(finish(&pool).queued, 0);
    assert!(!a.is_finished());
    jobs.into_iter().for_each(Job::run);
    assert_is!([a, c].map(ready), [Ok(()), Ok(())]);
    assert_eq!(
        (log.entries(), pool.stats().completed),
        (vec!["a", "c", "d"], 1)
    );
}

#[test]
fn a_job_that_was_handed_back_is_cancelled_once_by_its_drop_or_its_handle() {
    let _watchdog = watchdog();
    let pool = fixed(1, 2);
    let gate = occupy(&pool, 1);
    let tasks = queue(&pool, 2);
    let jobs = pool.shutdown_now();
    assert!(tasks[0].cancel());
    drop(jobs);
    for task in tasks {
        assert_is!(ready(task), Err(TaskError::Cancelled));
    }
    gate.open();
    assert_eq!(finish(&pool).cancelled, 2);
}

#[test]
fn shutdown_now_cancels_running_tasks_with_or_without_a_handle() {
    let _watchdog = watchdog();
    let (pool, started) = (fixed(3, 1), Gate::new());
    pool.execute(until_cancelled(&started)).unwrap();
    pool.submit(until_cancelled(&started)).unwrap();
    let (inner, child) = (pool.clone(), until_cancelled(&started));
    let parent = pool.submit(move || {
        inner.submit(child).unwrap().join().unwrap();
        current::is_cancelled()
    });
    started.await_arrivals(3);
    pool.shutdown();
    pool.shutdown_now();
    assert!(outcome(parent.unwrap()).unwrap());
    assert_eq!(finish(&pool).panicked, 0);
}

#[test]
fn a_job_run_after_shutdown_now_is_not_born_cancelled() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    let gate = occupy(&pool, 1);
    let task = pool.submit(current::is_cancelled).unwrap();
    pool.shutdown_now().into_iter().for_each(Job::run);
    assert!(!ready(task).unwrap());
    gate.open();
}

#[test]
fn a_task_that_starts_as_shutdown_now_comes_does_not_miss_it() {
    let _watchdog = watchdog();
    for round in 0..500 {
        let pool = fixed(1, 0);
        pool.execute(until_cancelled(&Gate::new())).unwrap();
        dawdle(round);
        pool.shutdown_now();
        finish(&pool);
    }
}

#[test]
fn a_task_that_races_shutdown_is_run_refused_or_handed_back_exactly_once() {
    let _watchdog = watchdog();
    for round in 0..400 {
        let pool = sized(2, 4)
            .rejection_policy(RejectionPolicy::Block(HOUR))
            .build()
            .unwrap();
        let named = pool.workload("named").max_concurrency(1).build().unwrap();
        let (ran, accepted, jobs) = (Counter::new(), Counter::new(), Mutex::new(Vec::new()));
        race(4, |racer| {
            let submit = || match racer {
                1 => pool.execute(ran.task()),
                2 => block_on(pool.reserve())?.submit(ran.task()).map(drop),
                _ => named.execute(ran.task()),
            };
            if racer > 0 {
                while submit().is_ok() {
                    accepted.bump();
                }
                return;
            }
            dawdle(round);
            match round % 2 {
                0 => pool.shutdown(),
                _ => *jobs.lock().unwrap() = pool.shutdown_now(),
            }
            pool.close();
            assert_eq!(pool.stats().completed, ran.get() as u64);
        });
        assert_eq!(ran.get() + jobs.into_inner().unwrap().len(), accepted.get());
    }
}

#[test]
fn racing_closers_all_return_after_one_termination() {
    let _watchdog = watchdog();
    for _ in 0..100 {
        let (ends, exits) = (Counter::new(), Counter::new());
        let pool = sized(2, 0).on_terminated(ends.task()).build().unwrap();
        let tokens = exits.clone();
        on_each_thread(&pool, 2, move || keep_until_exit(tokens.token()));
        race(3, |racer| {
            STOPS[racer % 2](&pool);
            pool.close();
            assert_eq!((ends.get(), exits.get()), (1, 2));
        });
    }
}

#[test]
fn termination_waits_for_every_hook() {
    let _watchdog = watchdog();
    let (after, stop, end) = (Gate::new(), Gate::new(), Gate::new());
    let (in_after, in_stop) = (after.clone(), stop.clone());
    let builder = sized(1, 0).after_task(move |_| in_after.wait());
    let builder = builder
        .on_thread_stop(move || in_stop.wait())
        .on_terminated(end.task());
    let pool = builder.build().unwrap();
    let mut terminated = pool.terminated();
    pool.execute(|| ()).unwrap();
    pool.shutdown();
    for hook in [after, stop, end] {
        hook.await_arrivals(1);
        assert!(!pool.await_termination(ms(5)) && !pool.is_terminated());
        pending(&mut terminated);
        hook.open();
    }
    block_on(terminated);
}

#[test]
fn termination_waits_for_the_stop_hook_of_a_thread_that_retired_earlier() {
    let _watchdog = watchdog();
    let gate = Gate::new();
    let hook = gate.clone();
    let builder = elastic(0, 1, 0).keep_alive(Duration::ZERO);
    let pool = builder.on_thread_stop(move || hook.wait()).build().unwrap();
    pool.execute(|| ()).unwrap();
    gate.await_arrivals(1);
    pool.shutdown();
    steadily("it is not terminated", || !pool.is_terminated());
    gate.open();
    finish(&pool);
}

#[test]
fn await_termination_covers_thread_local_destructors_and_still_times_out() {
    let _watchdog = watchdog();
    for keep_alive in [HOUR, Duration::ZERO] {
        let (pool, gate) = (
            elastic(0, 1, 0).keep_alive(keep_alive).build().unwrap(),
            Gate::new(),
        );
        let slow = on_drop(gate.task());
        inside(&pool, |_| keep_until_exit(slow));
        if keep_alive.is_zero() {
            gate.await_arrivals(1);
            inside(&pool, |_| ());
        }
        pool.shutdown();
        gate.await_arrivals(1);
        race(2, |_| assert!(!pool.await_termination(ms(10))));
        gate.open();
        finish(&pool);
    }
}

#[test]
fn a_thread_local_destructor_may_use_and_close_its_pool() {
    let _watchdog = watchdog();
    let (pool, done) = (fixed(1, 0), Counter::new());
    let token = done.token();
    inside(&pool, |pool| {
        let pool = pool.clone();
        keep_until_exit(on_drop(move || {
            let _ = (
                pool.execute(|| ()),
                current::is_cancelled(),
                current::sleep(ms(1)),
            );
            pool.close();
            drop(token);
        }));
    });
    finish(&pool);
    assert_eq!(done.get(), 1);
}

#[test]
fn a_thread_local_destructor_elsewhere_may_submit_join_and_close() {
    let _watchdog = watchdog();
    let (pool, ran) = (fixed(1, 0), Counter::new());
    let (inner, task) = (pool.clone(), ran.task());
    let user = thread::spawn(move || {
        let late = inner.clone();
        keep_until_exit(on_drop(move || {
            late.submit(task).unwrap().join().unwrap();
            late.close();
        }));
        inner.submit(|| ()).unwrap().join().unwrap();
    });
    user.join().unwrap();
    assert!(ran.get() == 1 && pool.is_terminated());
}

#[test]
fn every_terminated_future_is_woken_even_when_the_pool_was_dropped() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let gate = occupy(&pool, 1);
    let mut futures = [(); 3].map(|()| pool.terminated());
    let wakes = futures.each_mut().map(pending);
    drop(pool);
    gate.open();
    eventually("all are woken", || {
        wakes.iter().all(|wakes| wakes.get() > 0)
    });
    futures.into_iter().for_each(block_on);
}

#[test]
fn dropping_the_last_clone_drains_the_pool_without_blocking() {
    let _watchdog = watchdog();
    let pool = fixed(1, 3);
    let gate = occupy(&pool, 1);
    drop(pool.clone());
    let (queued, terminated) = (queue(&pool, 3), pool.terminated());
    drop(pool);
    gate.open();
    block_on(terminated);
    queued.into_iter().for_each(|task| ready(task).unwrap());
}

#[test]
fn handles_permits_futures_and_weak_references_do_not_keep_a_pool_open() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let task = pool.submit(|| 7).unwrap();
    let permit = block_on(pool.reserve()).unwrap();
    let (weak, mut waiter, terminated) = (pool.downgrade(), pool.reserve(), pool.terminated());
    pending(&mut waiter);
    assert_eq!(weak.upgrade().unwrap().name(), pool.name());
    assert!(!pool.is_shutdown());
    drop(pool);
    block_on(terminated);
    assert!(weak.upgrade().is_none());
    assert_is!(permit.execute(|| ()), Err(SubmitError::ShutDown));
    assert_is!(ready(waiter), Err(SubmitError::ShutDown));
    assert_eq!(task.join().unwrap(), 7);
}

#[test]
fn a_workload_keeps_its_pool_open() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let (workload, terminated) = (pool.workload("w").build().unwrap(), pool.terminated());
    drop(pool);
    assert_eq!(workload.submit(|| 7).unwrap().join().unwrap(), 7);
    drop(workload);
    block_on(terminated);
}

#[test]
fn an_upgrade_that_races_the_last_drop_gets_an_open_pool_or_none() {
    let _watchdog = watchdog();
    for _ in 0..500 {
        let pool = fixed(1, 0);
        let (weak, last) = (pool.downgrade(), Mutex::new(Some(pool)));
        race(2, |racer| match racer {
            0 => drop(last.lock().unwrap().take()),
            _ => (0..50).for_each(|_| assert!(!weak.upgrade().is_some_and(|p| p.is_shutdown()))),
        });
    }
}

#[test]
fn the_last_clone_may_be_dropped_inside_a_task() {
    let _watchdog = watchdog();
    let (spawns, gate) = (Spawns::new(), Gate::new());
    let pool = spawns.install(sized(2, 1)).build().unwrap();
    let (last, wait, terminated) = (pool.clone(), gate.task(), pool.terminated());
    let task = pool.submit(move || (wait(), drop(last)).1).unwrap();
    pool.prestart_core_threads().unwrap();
    drop(pool);
    gate.open();
    outcome(task).unwrap();
    block_on(terminated);
    eventually("the threads exit", || spawns.alive() == 0);
}

#[test]
fn a_dropped_pool_frees_its_hooks_and_its_policy() {
    let _watchdog = watchdog();
    let drops = Counter::new();
    let (in_hook, in_policy) = (drops.token(), drops.token());
    let policy = RejectionPolicy::custom(move |_, _| {
        _ = &in_policy;
        Ok(())
    });
    let builder = sized(2, 5).before_task(move |_| _ = &in_hook);
    let pool = builder.rejection_policy(policy).build().unwrap();
    let named = pool.workload("named").max_concurrency(1).build().unwrap();
    let gate = occupy(&pool, 2);
    pool.submit(|| ()).unwrap().cancel();
    pool.schedule(HOUR, || ()).unwrap();
    named.task().start_within(HOUR).execute(|| ()).unwrap();
    named.submit(|| ()).unwrap().cancel();
    gate.open();
    drop((pool, named));
    eventually("both are dropped", || drops.get() == 2);
}

#[test]
fn wait_idle_covers_tasks_that_tasks_submit_and_leaves_the_pool_open() {
    let _watchdog = watchdog();
    fn chain(pool: ThreadPoolExecutor, links: usize, ran: Counter) {
        if ran.bump() + 1 < links {
            pool.clone()
                .execute(move || chain(pool, links, ran))
                .unwrap();
        }
    }
    let pool = fixed(2, 4);
    pool.wait_idle();
    for _ in 0..200 {
        let ran = Counter::new();
        chain(pool.clone(), 20, ran.clone());
        race(2, |_| {
            pool.wait_idle();
            assert_eq!(ran.get(), 20);
        });
    }
    assert!(!pool.is_shutdown());
}

#[test]
fn wait_idle_covers_named_workloads_and_ends_after_shutdown_now() {
    let _watchdog = watchdog();
    let (pool, started) = (fixed(1, 1), Gate::new());
    let named = pool.workload("named").build().unwrap();
    named.execute(until_cancelled(&started)).unwrap();
    named.execute(|| ()).unwrap();
    thread::scope(|threads| {
        let waiter = threads.spawn(|| pool.wait_idle());
        steadily("it waits", || !waiter.is_finished());
        let _jobs = pool.shutdown_now();
        waiter.join().unwrap();
    });
}

/// Gives this thread a local whose destructor arrives at `reached` and lasts until `release` ends.
fn set_slow_local(reached: Gate, release: mpsc::Receiver<()>) {
    thread_local!(static LOCAL: RefCell<Option<Box<dyn Send>>> = const { RefCell::new(None) });
    LOCAL.set(Some(Box::new(on_drop(move || {
        reached.meet(1);
        // A gate would panic if it timed out, and that aborts in a thread-local's destructor.
        _ = release.recv_timeout(PATIENCE);
    }))));
}

#[test]
fn await_termination_times_out_on_a_slow_thread_local_whoever_set_it() {
    for setter in ["spawner, before", "spawner, after", "task"] {
        let (reached, (release, released)) = (Gate::new(), mpsc::channel());
        let (arrive, released) = (
            reached.clone(),
            std::sync::Arc::new(std::sync::Mutex::new(Some(released))),
        );
        let set_if = move |place: &str| {
            if let Some(released) = released.lock().unwrap().take_if(|_| place == setter) {
                set_slow_local(arrive.clone(), released);
            }
        };
        let in_task = set_if.clone();
        let builder = sized(1, 0).spawner(move |thread, body| {
            let set_if = set_if.clone();
            thread.spawn(move || {
                set_if("spawner, before");
                body();
                set_if("spawner, after");
            })
        });
        let pool = builder.build().unwrap();
        inside(&pool, move |_| in_task("task"));
        pool.shutdown();
        reached.await_arrivals(1);
        assert!(!pool.await_termination(ms(20)), "set by the {setter}");
        drop(release);
        assert!(pool.await_termination(PATIENCE));
    }
}
