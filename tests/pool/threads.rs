//! When threads start, when they retire, and what happens when one cannot start.

use std::thread;
use std::time::{Duration, Instant};

use workyard::{Builder, Growth, RejectionPolicy, SubmitError, ThreadPoolExecutor};

use crate::common::*;

const GROWTHS: [Growth; 2] = [Growth::QueueFirst, Growth::ThreadsFirst];

#[test]
fn a_new_pool_has_no_thread() {
    let _watchdog = watchdog();
    assert_eq!(fixed(4, 4).stats().threads, 0);
}

#[test]
fn below_core_a_task_starts_a_thread_even_if_one_is_idle() {
    let _watchdog = watchdog();
    let pool = fixed(3, 10);
    for expected in [1, 2, 3, 3] {
        pool.submit(|| ()).unwrap().join().unwrap();
        assert_eq!(pool.stats().threads, expected);
    }
}

#[test]
fn a_pool_with_no_core_starts_one_thread_for_its_queue() {
    let _watchdog = watchdog();
    let pool = elastic(0, 4, 10).build().unwrap();
    let gate = occupy(&pool, 1);
    queue(&pool, 10);
    assert_eq!(pool.stats().threads, 1);
    gate.open();
    assert_eq!(finish(&pool).completed, 11);
}

#[test]
fn queue_first_grows_only_once_the_queue_is_full() {
    let _watchdog = watchdog();
    let (pool, gate) = (elastic(1, 3, 2).build().unwrap(), Gate::new());
    for threads in [1, 1, 1, 2, 3] {
        pool.execute(gate.task()).unwrap();
        assert_eq!(pool.stats().threads, threads);
        gate.await_arrivals(threads);
    }
    assert_is!(pool.execute(|| ()), Err(SubmitError::Full));
    gate.open();
    assert_eq!(finish(&pool).largest_threads, 3);
}

#[test]
fn threads_first_grows_before_it_queues() {
    let _watchdog = watchdog();
    let pool = elastic(1, 3, 2)
        .growth(Growth::ThreadsFirst)
        .build()
        .unwrap();
    let gate = Gate::new();
    for threads in [1, 2, 3, 3, 3] {
        pool.execute(gate.task()).unwrap();
        assert_eq!(pool.stats().threads, threads);
    }
    assert_is!(pool.execute(|| ()), Err(SubmitError::Full));
    gate.open();
}

#[test]
fn a_thread_is_free_as_soon_as_its_handle_resolves() {
    let _watchdog = watchdog();
    for growth in GROWTHS {
        let pool = elastic(1, 8, 0).growth(growth).build().unwrap();
        for _ in 0..5_000 {
            pool.submit(|| ()).unwrap().join().unwrap();
        }
        assert_eq!(pool.stats().largest_threads, 1, "{growth:?}");
    }
}

#[test]
fn a_burst_on_a_fresh_pool_gets_a_thread_for_every_task() {
    let _watchdog = watchdog();
    for round in 0..500 {
        let pool = elastic(0, 4, 0).growth(GROWTHS[round % 2]).build().unwrap();
        all_run_together(&pool, 4);
    }
}

#[test]
fn a_burst_gets_a_thread_for_every_task_while_threads_are_retiring() {
    let _watchdog = watchdog();
    for growth in GROWTHS {
        let builder = elastic(0, 4, 0).growth(growth);
        let pool = builder
            .keep_alive(Duration::from_micros(20))
            .build()
            .unwrap();
        for _ in 0..300 {
            all_run_together(&pool, 4);
        }
        assert_eq!(pool.stats().largest_threads, 4);
    }
}

#[test]
fn racing_submitters_each_get_a_thread_and_no_more() {
    let _watchdog = watchdog();
    for _ in 0..100 {
        let pool = elastic(0, 8, 8)
            .growth(Growth::ThreadsFirst)
            .build()
            .unwrap();
        let gate = Gate::new();
        race(4, |_| pool.execute(gate.task()).unwrap());
        gate.await_arrivals(4);
        assert_eq!(pool.stats().largest_threads, 4);
        gate.open();
    }
}

#[test]
fn racing_submitters_never_grow_the_pool_above_its_maximum() {
    let _watchdog = watchdog();
    for round in 0..100 {
        let spawns = Spawns::new();
        let builder = elastic(1, 2, 0).growth(GROWTHS[round % 2]);
        let pool = spawns.install(builder).build().unwrap();
        race(4, |_| (0..20).for_each(|_| drop(pool.execute(|| ()))));
        finish(&pool);
        assert!(spawns.started() <= 2, "{} threads", spawns.started());
    }
}

#[test]
fn tasks_submitted_through_permits_grow_the_pool() {
    let _watchdog = watchdog();
    let (pool, gate) = (elastic(0, 3, 0).build().unwrap(), Gate::new());
    let permits: Vec<_> = (0..3).map(|_| pool.try_reserve().unwrap()).collect();
    for permit in permits {
        permit.execute(gate.task()).unwrap();
    }
    gate.await_arrivals(3);
    gate.open();
}

#[test]
fn unused_permits_and_cancelled_tasks_do_not_grow_the_pool() {
    let _watchdog = watchdog();
    let pool = elastic(1, 4, 2).build().unwrap();
    let gate = occupy(&pool, 1);
    let _permits = [pool.try_reserve().unwrap(), pool.try_reserve().unwrap()];
    for _ in 0..10 {
        assert!(pool.submit(|| ()).unwrap().cancel());
    }
    assert_eq!(pool.stats().largest_threads, 1);
    gate.open();
}

#[test]
fn a_new_thread_takes_the_oldest_task() {
    let _watchdog = watchdog();
    let (pool, log) = (elastic(1, 2, 3).build().unwrap(), Log::new());
    let gate = occupy(&pool, 1);
    join_all((0..4).map(|n| pool.submit(log.task(n)).unwrap()));
    assert_eq!(log.entries(), [0, 1, 2, 3]);
    gate.open();
}

#[test]
fn prestart_starts_only_the_missing_core_threads() {
    let _watchdog = watchdog();
    let pool = elastic(3, 5, 1).build().unwrap();
    pool.submit(|| ()).unwrap().join().unwrap();
    assert_eq!(pool.prestart_core_threads().unwrap(), 2);
    assert_eq!(pool.prestart_core_threads().unwrap(), 0);
    assert_eq!(pool.stats().threads, 3);
}

#[test]
fn prestart_starts_nothing_after_shutdown() {
    let _watchdog = watchdog();
    let spawns = Spawns::new();
    let pool = spawns.install(sized(2, 1)).build().unwrap();
    pool.close();
    let _ = pool.prestart_core_threads();
    assert_eq!(spawns.started(), 0);
}

#[test]
fn threads_are_numbered_after_the_pool() {
    let _watchdog = watchdog();
    let pool = sized(2, 0).name("thumbs").build().unwrap();
    let mut names = on_each_thread(&pool, 2, || thread::current().name().unwrap().to_owned());
    names.sort();
    assert_eq!(names, ["thumbs-1", "thumbs-2"]);
    assert_eq!(pool.name(), "thumbs");
}

#[test]
fn a_thread_that_cannot_start_leaves_no_gap_in_the_numbers() {
    let _watchdog = watchdog();
    let spawns = Spawns::new();
    let pool = spawns.install(sized(1, 0)).name("thumbs").build().unwrap();
    spawns.fail(true);
    pool.prestart_core_threads().unwrap_err();
    spawns.fail(false);
    let name = inside(&pool, |_| thread::current().name().unwrap().to_owned());
    assert_eq!(name, "thumbs-1");
}

#[test]
fn threads_get_the_stack_that_was_asked_for() {
    let _watchdog = watchdog();
    let pool = sized(1, 0).stack_size(64 << 20).build().unwrap();
    let deep = pool.submit(|| {
        let mut frame = [1_u8; 8 << 20];
        std::hint::black_box(&mut frame)[0]
    });
    assert_eq!(deep.unwrap().join().unwrap(), 1);
}

#[test]
fn a_trickle_of_tasks_does_not_keep_a_burst_of_threads_alive() {
    let _watchdog = watchdog();
    let pool = elastic(1, 32, 0).keep_alive(ms(200)).build().unwrap();
    all_run_together(&pool, 32);
    eventually("the pool shrinks", || {
        pool.submit(|| ()).unwrap().join().unwrap();
        thread::sleep(ms(2));
        pool.stats().threads <= 2
    });
}

#[test]
#[cfg(target_os = "linux")]
fn the_thread_that_went_idle_last_is_reused_first() {
    let _watchdog = watchdog();
    let pool = fixed(3, 0);
    let busy = [(); 3].map(|()| {
        let gate = Gate::new();
        let wait = gate.task();
        let task = pool
            .submit(move || (wait(), OsThread::current()).1)
            .unwrap();
        gate.await_arrivals(1);
        (gate, task)
    });
    let [_, _, last] = busy.map(|(gate, task)| {
        gate.open();
        let thread = task.join().unwrap();
        thread.await_stillness();
        thread
    });
    for _ in 0..4 {
        assert_eq!(
            pool.submit(OsThread::current).unwrap().join().unwrap(),
            last
        );
        last.await_stillness();
    }
}

#[test]
fn threads_that_time_out_together_leave_exactly_the_core() {
    let _watchdog = watchdog();
    for _ in 0..10 {
        let spawns = Spawns::new();
        let pool = spawns
            .install(elastic(2, 6, 0))
            .keep_alive(ms(1))
            .build()
            .unwrap();
        all_run_together(&pool, 6);
        await_stats(&pool, |stats| stats.threads <= 2);
        steadily("two remain", || pool.stats().threads == 2);
        eventually("the others exit", || spawns.alive() == 2);
    }
}

#[test]
fn a_thread_waits_out_its_keep_alive() {
    let _watchdog = watchdog();
    let pool = elastic(0, 1, 0).keep_alive(ms(50)).build().unwrap();
    let idle_since = pool.submit(Instant::now).unwrap().join().unwrap();
    await_stats(&pool, |stats| stats.threads == 0);
    assert!(idle_since.elapsed() >= ms(50));
}

#[test]
fn core_timeout_empties_the_pool_and_the_next_task_refills_it() {
    let _watchdog = watchdog();
    let pool = sized(2, 1)
        .core_timeout(true)
        .keep_alive(ms(1))
        .build()
        .unwrap();
    for _ in 0..3 {
        all_run_together(&pool, 2);
        await_stats(&pool, |stats| stats.threads == 0);
    }
    assert!(!pool.is_terminated());
}

#[test]
fn a_task_that_arrives_as_the_last_thread_retires_still_runs() {
    let _watchdog = watchdog();
    for keep_alive in [Duration::ZERO, Duration::from_micros(10)] {
        let pool = elastic(0, 1, 4).keep_alive(keep_alive).build().unwrap();
        for round in 0..1_500 {
            outcome(pool.submit(|| ()).unwrap()).unwrap();
            dawdle(round);
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn idle_core_threads_never_wake_however_short_the_keep_alive() {
    let _watchdog = watchdog();
    for keep_alive in [Duration::ZERO, ms(1), Duration::MAX] {
        let pool = sized(2, 0).keep_alive(keep_alive).build().unwrap();
        for thread in on_each_thread(&pool, 2, OsThread::current) {
            thread.await_stillness();
        }
    }
}

#[test]
fn with_no_thread_a_failed_spawn_refuses_the_task_and_the_pool_recovers() {
    let _watchdog = watchdog();
    let (spawns, drops) = (Spawns::new(), Counter::new());
    let pool = spawns.install(sized(1, 2)).build().unwrap();
    spawns.fail(true);
    for refused in 1..=5 {
        assert_is!(
            pool.submit(owning(drops.token())),
            Err(SubmitError::Spawn(_))
        );
        assert_is!(
            pool.execute(owning(drops.token())),
            Err(SubmitError::Spawn(_))
        );
        assert_eq!(drops.get(), 2 * refused);
    }
    let stats = pool.stats();
    assert_eq!(
        (stats.threads, stats.queued, stats.rejected, stats.cancelled),
        (0, 0, 0, 0)
    );
    assert_eq!(free_places(&pool), 3);
    spawns.fail(false);
    assert_eq!(outcome(pool.submit(|| 7).unwrap()).unwrap(), 7);
    assert_eq!(finish(&pool).completed, 1);
}

#[test]
fn a_failed_spawn_reports_the_error_of_the_spawner() {
    let _watchdog = watchdog();
    let pool = failing(sized(1, 1));
    let Err(SubmitError::Spawn(cause)) = pool.execute(|| ()) else {
        panic!("the task was not refused");
    };
    assert_eq!(cause.kind(), Spawns::ERROR);
    assert_eq!(
        pool.prestart_core_threads().unwrap_err().kind(),
        Spawns::ERROR
    );
    assert_eq!(finish(&pool).largest_threads, 0);
}

#[test]
fn a_spawner_may_run_the_body_inside_a_task_of_another_pool() {
    let _watchdog = watchdog();
    let outer = fixed(1, 0);
    let host = outer.clone();
    let builder = sized(1, 1).spawner(move |thread, body| {
        let task = host.task().name("host").submit(body).unwrap();
        thread.spawn(|| task.join().unwrap())
    });
    let pool = builder.build().unwrap();
    let inner = pool.workload("inner").build().unwrap();
    let task = inner.submit(|| workyard::current::workload().unwrap().name().to_owned());
    assert_eq!(outcome(task.unwrap()).unwrap(), "inner");
    finish(&pool);
    assert_eq!(finish(&outer).completed, 1);
}

#[test]
fn a_failed_spawn_is_reported_by_every_way_to_submit() {
    let _watchdog = watchdog();
    let pool = failing(sized(1, 1).rejection_policy(RejectionPolicy::Block(HOUR)));
    let named = pool.workload("named").max_concurrency(1).build().unwrap();
    assert_is!(
        pool.try_reserve().unwrap().submit(|| ()),
        Err(SubmitError::Spawn(_))
    );
    assert_is!(
        block_on(pool.submit_async(|| ())),
        Err(SubmitError::Spawn(_))
    );
    assert_is!(
        pool.task().start_within(HOUR).submit(|| ()),
        Err(SubmitError::Spawn(_))
    );
    assert_is!(pool.group().submit(|| ()), Err(SubmitError::Spawn(_)));
    assert_is!(named.submit(|| ()), Err(SubmitError::Spawn(_)));
    assert_eq!(free_places(&pool), 2);
    pool.wait_idle();
    finish(&pool);
}

#[test]
fn with_a_thread_a_failed_spawn_refuses_only_what_has_no_room() {
    let _watchdog = watchdog();
    for growth in GROWTHS {
        let spawns = Spawns::new();
        let pool = spawns
            .install(elastic(2, 4, 2))
            .growth(growth)
            .build()
            .unwrap();
        let gate = occupy(&pool, 1);
        spawns.fail(true);
        let accepted = queue(&pool, 2);
        assert_is!(pool.submit(|| ()), Err(SubmitError::Spawn(_)));
        gate.open();
        join_all(accepted);
        spawns.fail(false);
        all_run_together(&pool, 2);
    }
}

#[test]
fn a_task_accepted_during_failing_spawns_always_runs() {
    let _watchdog = watchdog();
    for _ in 0..100 {
        let (spawns, accepted, ran) = (Spawns::new(), Counter::new(), Counter::new());
        let builder = elastic(0, 2, 8).keep_alive(Duration::ZERO);
        let pool = spawns.install(builder).build().unwrap();
        race(3, |racer| {
            for turn in 0..6 {
                if racer == 0 {
                    spawns.fail(turn % 2 == 1);
                }
                if pool.execute(ran.task()).is_ok() {
                    accepted.bump();
                }
            }
        });
        spawns.fail(false);
        eventually("each one runs", || ran.get() == accepted.get());
        assert_eq!(finish(&pool).completed, accepted.get() as u64);
    }
}

#[test]
fn a_task_that_trusted_a_spawn_in_progress_is_not_stranded_when_it_fails() {
    let _watchdog = watchdog();
    for submit_returns_first in [false, true] {
        let gate = Gate::new();
        let slow = gate.clone();
        let builder = sized(1, 4).spawner(move |thread, body| {
            if slow.arrivals() > 0 {
                return thread.spawn(body);
            }
            slow.wait();
            Err(Spawns::ERROR.into())
        });
        let pool = builder.build().unwrap();
        thread::scope(|threads| {
            let first = threads.spawn(|| pool.submit(|| ()));
            gate.await_arrivals(1);
            let second = threads.spawn(|| pool.submit(|| ()));
            await_stats(&pool, |stats| stats.queued == 2);
            eventually("it returns", || {
                !submit_returns_first || second.is_finished()
            });
            gate.open();
            outcome(second.join().unwrap().unwrap()).unwrap();
            assert_is!(
                first.join().unwrap().map(outcome),
                Ok(Ok(())) | Err(SubmitError::Spawn(_))
            );
        });
        finish(&pool);
    }
}

#[test]
fn a_task_that_arrives_while_the_first_thread_fails_to_start_is_refused_too() {
    let _watchdog = watchdog();
    /// How long a submitter waits for another's spawner before it trusts it.
    const TRUSTS_AFTER: Duration = ms(100);
    let gate = Gate::new();
    let slow = gate.clone();
    let builder = sized(1, 4).spawner(move |_, _| {
        slow.wait();
        Err(Spawns::ERROR.into())
    });
    let pool = builder.build().unwrap();
    thread::scope(|threads| {
        threads.spawn(|| pool.execute(|| ()).unwrap_err());
        gate.await_arrivals(1);
        let second = threads.spawn(|| {
            let start = Instant::now();
            (pool.execute(|| ()), start.elapsed())
        });
        await_stats(&pool, |stats| stats.queued == 2);
        steadily("the maximum is one thread", || gate.arrivals() == 1);
        gate.open();
        assert_is!(
            second.join().unwrap(),
            (ref answer, took) if matches!(answer, Err(SubmitError::Spawn(_))) || took >= TRUSTS_AFTER
        );
    });
    pool.shutdown_now();
}

#[test]
fn a_thread_that_is_still_starting_counts_towards_the_maximum() {
    let _watchdog = watchdog();
    let (spawning, spawns) = (Gate::new(), Counter::new());
    let (slow, calls) = (spawning.clone(), spawns.clone());
    let builder = sized(1, 4).spawner(move |thread, body| {
        if calls.bump() == 0 {
            slow.wait();
        }
        thread.spawn(body)
    });
    let pool = builder.growth(Growth::ThreadsFirst).build().unwrap();
    thread::scope(|threads| {
        threads.spawn(|| pool.execute(|| ()).unwrap());
        spawning.await_arrivals(1);
        pool.execute(|| ()).unwrap();
        spawning.open();
    });
    assert_eq!((finish(&pool).completed, spawns.get()), (2, 1));
}

#[test]
fn a_pool_shut_down_during_a_spawn_terminates_whatever_comes_of_it() {
    let _watchdog = watchdog();
    for works in [true, false] {
        let (gate, ran) = (Gate::new(), Counter::new());
        let wait = gate.task();
        let builder = sized(1, 1).spawner(move |thread, body| {
            wait.clone()();
            if works {
                thread.spawn(body)
            } else {
                Err(Spawns::ERROR.into())
            }
        });
        let pool = builder.build().unwrap();
        let accepted = thread::scope(|threads| {
            let submitter = threads.spawn(|| pool.execute(ran.task()).is_ok());
            gate.await_arrivals(1);
            pool.shutdown();
            gate.open();
            submitter.join().unwrap()
        });
        finish(&pool);
        assert_eq!(ran.get(), usize::from(accepted));
    }
}

#[test]
fn a_stack_that_the_system_refuses_is_a_spawn_error() {
    let _watchdog = watchdog();
    let pool = sized(1, 1).stack_size(isize::MAX as usize).build().unwrap();
    assert_is!(pool.execute(|| ()), Err(SubmitError::Spawn(_)));
}

fn failing(builder: Builder) -> ThreadPoolExecutor {
    let spawns = Spawns::new();
    spawns.fail(true);
    spawns.install(builder).build().unwrap()
}

#[test]
fn a_queued_task_gets_its_thread_once_spawning_works_with_no_further_submit() {
    let _watchdog = watchdog();
    let spawns = Spawns::new();
    let pool = spawns.install(sized(2, 2)).build().unwrap();
    let gate = occupy(&pool, 1);
    spawns.fail(true);
    let task = pool.submit(|| ()).unwrap();
    spawns.fail(false);
    outcome(task).unwrap();
    gate.open();
}

#[test]
fn a_spawner_that_reports_success_but_drops_the_body_strands_no_task() {
    let _watchdog = watchdog();
    let calls = Counter::new();
    let builder = sized(1, 1).spawner(move |thread, body| match calls.bump() {
        0 => {
            drop(body);
            thread.spawn(|| ())
        }
        1 => thread.spawn(move || drop(body)),
        _ => thread.spawn(body),
    });
    let pool = builder.build().unwrap();
    for _ in 0..3 {
        assert_is!(
            pool.submit(|| ()).map(outcome),
            Ok(Ok(())) | Err(SubmitError::Spawn(_))
        );
    }
    inside(&pool, |_| ());
    finish(&pool);
}

#[test]
fn a_thread_that_drops_its_body_after_the_submit_has_returned_is_replaced() {
    let _watchdog = watchdog();
    let (gate, spawns) = (Gate::new(), Counter::new());
    let late = gate.clone();
    let builder = sized(1, 1).spawner(move |thread, body| {
        if spawns.bump() > 0 {
            return thread.spawn(body);
        }
        let wait = late.task();
        thread.spawn(move || (wait(), drop(body)).1)
    });
    let pool = builder.build().unwrap();
    let task = pool.submit(|| ()).unwrap();
    gate.open();
    outcome(task).unwrap();
    finish(&pool);
}

#[test]
fn a_spawner_that_reports_failure_and_drops_the_body_later_strands_no_task() {
    let _watchdog = watchdog();
    let ((keep, kept), spawns) = (crossbeam_channel::unbounded(), Counter::new());
    let builder = sized(1, 0).rejection_policy(RejectionPolicy::Block(ms(5)));
    let builder = builder.spawner(move |thread, body| {
        if spawns.bump() > 0 {
            return thread.spawn(body);
        }
        keep.send(body).unwrap();
        Err(Spawns::ERROR.into())
    });
    let pool = builder.build().unwrap();
    let task = pool.schedule(Duration::ZERO, || ()).unwrap();
    let body = kept.recv().unwrap();
    // The timer ends this wait, so by then it has finished with the failure.
    assert_is!(block_on(pool.submit_async(|| ())), Err(SubmitError::Full));
    drop(body);
    outcome(task).unwrap();
    finish(&pool);
}

#[test]
fn a_lowered_maximum_retires_every_surplus_thread_while_one_is_slow_to_stop() {
    let (stopping, backlog) = (Gate::new(), Counter::new());
    let hook = stopping.clone();
    let pool = sized(3, 100)
        .on_thread_stop(move || hook.wait())
        .build()
        .unwrap();
    let running = [(); 3].map(|()| occupy(&pool, 1));
    (0..10).for_each(|_| pool.execute(backlog.task()).unwrap());
    resize(&pool, 1, 1);
    // Nothing here asks the pool for its figures, which would bring it up to date.
    for (gone, task) in (1..).zip(&running[..2]) {
        task.open();
        stopping.await_arrivals(gone);
    }
    assert_eq!(backlog.get(), 0);
    running[2].open();
    stopping.open();
    finish(&pool);
}

/// How many times this thread has gone to sleep.
#[cfg(target_os = "linux")]
fn sleeps() -> u64 {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let count = status
        .lines()
        .find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
    count.unwrap().trim().parse().unwrap()
}

#[cfg(target_os = "linux")]
#[test]
fn submit_async_does_not_sleep_while_another_caller_is_in_the_spawner() {
    // The kernel may put a thread to sleep for its own reasons, but not in every round.
    let rounds = (0..5).map(|_| {
        let gate = Gate::new();
        let spawning = gate.clone();
        let builder = sized(1, 8).spawner(move |thread, body| {
            spawning.wait();
            thread.spawn(body)
        });
        let pool = builder.build().unwrap();
        let same = pool.clone();
        let first = thread::spawn(move || same.submit(|| 1).unwrap());
        gate.await_arrivals(1);

        let mut submit = Box::pin(pool.submit_async(|| 2));
        let before = sleeps();
        let polled = poll_once(&mut submit);
        let slept = sleeps() - before;

        gate.open();
        let second = match polled {
            std::task::Poll::Ready(handle) => handle,
            std::task::Poll::Pending => block_on(submit),
        };
        assert_eq!(join_all([first.join().unwrap(), second.unwrap()]), [1, 2]);
        slept
    });
    assert_eq!(rounds.min(), Some(0));
}

#[cfg(target_os = "linux")]
#[test]
fn a_waker_that_parks_does_not_use_up_a_workers_wake_up() {
    let (pool, ran, woken) = (fixed(1, 8), Counter::new(), Counter::new());
    let gate = occupy(&pool, 1);
    let (same, task) = (pool.clone(), ran.task());
    // The worker calls this on its way to sleep, when it tells `wait_idle` that the pool is idle.
    let parking = waker(move || {
        if woken.bump() == 0 {
            same.execute(task.clone()).unwrap();
            thread::park_timeout(ms(1));
        }
    });
    let mut terminated = pool.terminated();
    assert!(poll_with(&mut terminated, &parking).is_pending());
    let same = pool.clone();
    spawn_until_asleep(move || same.wait_idle());
    gate.open();
    eventually("the waker's task runs", || ran.get() == 1);
    finish(&pool);
}

/// A slow machine makes fewer tries, never more.
#[test]
fn while_threads_cannot_start_the_pool_tries_one_at_a_time_and_not_each_that_it_lacks() {
    let (tries, mended) = (Counter::new(), Counter::new());
    let (count, is_mended) = (tries.clone(), mended.clone());
    let builder = sized(200, 200).spawner(move |thread, body| match count.bump() {
        1.. if is_mended.get() == 0 => Err(Spawns::ERROR.into()),
        _ => thread.spawn(body),
    });
    let pool = builder.build().unwrap();
    let (gate, tasks) = (occupy(&pool, 1), queue(&pool, 199));
    let (start, before) = (std::time::Instant::now(), tries.get());
    eventually("the pool tries again", || tries.get() >= before + 3);
    std::thread::sleep(ms(100));
    let made = tries.get() - before;
    let allowed = 10 + start.elapsed().as_millis() as usize / 25;
    assert!(made <= allowed, "{made} tries in {:?}", start.elapsed());
    mended.bump();
    join_all(tasks);
    gate.open();
}
