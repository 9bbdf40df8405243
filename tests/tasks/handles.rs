//! Joining, awaiting and cancelling a task, from outside the pool and from inside it.

use std::cell::Cell;
use std::panic::catch_unwind;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use workyard::{RejectionPolicy, TaskError, TaskHandle, ThreadPoolExecutor, current};

use crate::common::*;

#[test]
fn a_handle_is_finished_only_once_its_task_is() {
    let _watchdog = watchdog();
    let (pool, gate) = (fixed(1, 0), Gate::new());
    let task = pool.submit(gate.task()).unwrap();
    gate.await_arrivals(1);
    assert!(!task.is_finished());
    gate.open();
    eventually("it finishes", || task.is_finished());
    task.join_timeout(Duration::ZERO).unwrap().unwrap();
}

#[test]
fn a_join_that_times_out_gives_the_handle_back() {
    let _watchdog = watchdog();
    let (pool, gate, start) = (fixed(1, 0), Gate::new(), Instant::now());
    let task = pool.submit(gate.task()).unwrap().cancel_on_drop();
    thread::current().unpark();
    let task = task.join_timeout(ms(20)).unwrap_err().into_handle();
    assert!(start.elapsed() >= ms(20));
    gate.open();
    task.join_timeout(Duration::MAX).unwrap().unwrap();
}

#[test]
fn a_handle_that_has_given_its_result_panics_instead_of_waiting_for_another() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let asks: [fn(TaskHandle<()>); 3] = [
        |mut task| drop(poll_once(&mut task)),
        |task| drop(task.join_timeout(Duration::ZERO)),
        |task| drop(task.join()),
    ];
    for ask in asks {
        let mut task = pool.submit(|| ()).unwrap();
        block_on(&mut task).unwrap();
        let panic = outcome(pool.submit(move || ask(task)).unwrap());
        assert_names(panic, "given its result already");
    }
}

#[test]
fn only_the_latest_waker_is_woken_and_only_once() {
    let _watchdog = watchdog();
    let (pool, gate) = (fixed(1, 0), Gate::new());
    let mut task = pool.submit(gate.task()).unwrap();
    let (stale, fresh) = (pending(&mut task), pending(&mut task));
    gate.open();
    finish(&pool);
    assert_eq!((stale.get(), fresh.get()), (0, 1));
    ready(task).unwrap();
}

#[test]
fn a_handle_that_was_polled_can_be_joined_on_another_thread() {
    let _watchdog = watchdog();
    let (pool, gate) = (fixed(1, 0), Gate::new());
    let mut task = pool.submit(gate.task()).unwrap();
    pending(&mut task);
    let joiner = thread::spawn(|| task.join());
    steadily("it waits", || !joiner.is_finished());
    gate.open();
    joiner.join().unwrap().unwrap();
}

#[test]
fn a_task_that_ends_while_it_is_polled_wakes_its_waiter() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    for round in 0..5_000 {
        block_on(pool.submit(move || dawdle(round)).unwrap()).unwrap();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn tasks_are_submitted_and_awaited_from_tokio() {
    let _watchdog = watchdog();
    let pool = sized(1, 1)
        .rejection_policy(RejectionPolicy::CallerRuns)
        .build()
        .unwrap();
    let mut clients = tokio::task::JoinSet::new();
    for n in 0..100 {
        let pool = pool.clone();
        clients.spawn(async move { pool.submit_async(move || n).await.unwrap().await.unwrap() });
    }
    assert_eq!(clients.join_all().await.iter().sum::<u32>(), 4_950);
    pool.shutdown();
    pool.terminated().await;
}

#[test]
fn cancelling_a_queued_task_resolves_it_drops_it_and_frees_its_place_at_once() {
    let _watchdog = watchdog();
    let (pool, drops) = (fixed(1, 1), Counter::new());
    let gate = occupy(&pool, 1);
    let mut task = pool.submit(owning(drops.token())).unwrap();
    let wakes = pending(&mut task);
    assert!(task.cancel());
    assert_eq!((drops.get(), wakes.get(), free_places(&pool)), (1, 1, 1));
    assert_eq!((pool.stats().queued, pool.stats().cancelled), (0, 1));
    assert!(!task.cancel());
    assert_is!(ready(task), Err(TaskError::Cancelled));
    gate.open();
    assert_eq!(finish(&pool).completed, 1);
}

#[test]
fn the_survivors_of_many_cancels_keep_their_order() {
    let _watchdog = watchdog();
    for thread_is_stuck in [true, false] {
        let (pool, log, gate) = (fixed(1, usize::MAX), Log::new(), Gate::new());
        if thread_is_stuck {
            pool.execute(gate.task()).unwrap();
        }
        let mut expected = Vec::new();
        for batch in 0..100 {
            let numbers = batch * 300..(batch + 1) * 300;
            let tasks: Vec<_> = numbers
                .map(|n| (n, pool.submit(log.task(n)).unwrap()))
                .collect();
            let survivors = tasks
                .iter()
                .filter(|(n, task)| n % 10 == 0 || !task.cancel());
            expected.extend(survivors.map(|(n, _)| *n));
        }
        gate.open();
        finish(&pool);
        assert!(log.entries() == expected);
    }
}

#[test]
fn cancel_is_true_for_one_caller_and_only_if_the_task_never_runs() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    for round in 0..1_000 {
        let (ran, wins) = (Counter::new(), Counter::new());
        pool.execute(move || dawdle(round)).unwrap();
        let task = pool.submit(ran.task()).unwrap();
        let cancel = || task.cancel().then(|| wins.bump());
        thread::scope(|threads| (threads.spawn(cancel), cancel()).1);
        assert_eq!(task.join().is_ok(), wins.get() == 0);
        pool.wait_idle();
        assert_eq!(ran.get() + wins.get(), 1);
    }
}

#[test]
fn a_running_task_sees_the_cancel_and_still_delivers_its_value() {
    let _watchdog = watchdog();
    let (pool, gate) = (fixed(1, 0), Gate::new());
    let wait = gate.task();
    let task = pool
        .submit(|| (current::is_cancelled(), wait(), current::is_cancelled()))
        .unwrap();
    gate.await_arrivals(1);
    assert!(!task.cancel());
    assert_eq!(free_places(&pool), 0);
    gate.open();
    assert_eq!(task.join().unwrap(), (false, (), true));
    assert!(!pool.submit(current::is_cancelled).unwrap().join().unwrap());
    assert_eq!((pool.stats().completed, pool.stats().cancelled), (2, 0));
}

#[test]
fn further_cancels_of_a_running_task_change_nothing() {
    let _watchdog = watchdog();
    let (pool, gate) = (fixed(1, 0), Gate::new());
    let wait = gate.task();
    let task = pool.submit(|| (wait(), current::is_cancelled()).1).unwrap();
    gate.await_arrivals(1);
    assert_eq!([task.cancel(), task.cancel()], [false; 2]);
    assert!(!task.is_finished());
    gate.open();
    assert!(outcome(task).unwrap());
}

#[test]
fn cancel_cuts_a_sleep_short_whenever_it_comes() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    for round in 0..1_000 {
        let started = Gate::new();
        let task = pool.submit(until_cancelled(&started)).unwrap();
        started.await_arrivals(1);
        dawdle(round);
        task.cancel();
        outcome(task).unwrap();
    }
}

#[test]
fn a_sleep_that_is_not_cancelled_lasts_its_time_in_a_task_or_out() {
    let _watchdog = watchdog();
    let nap = || {
        let start = Instant::now();
        thread::current().unpark();
        current::sleep(ms(20)).unwrap();
        assert!(start.elapsed() >= ms(20) && !current::is_cancelled());
    };
    nap();
    inside(&fixed(1, 0), move |_| nap());
}

#[test]
fn cancelling_a_finished_task_changes_nothing() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let task = pool.submit(|| 7).unwrap();
    eventually("it finishes", || task.is_finished());
    let gate = Gate::new();
    let wait = gate.task();
    let next = pool.submit(|| (wait(), current::is_cancelled()).1).unwrap();
    gate.await_arrivals(1);
    assert!(!task.cancel());
    gate.open();
    assert_eq!((task.join().unwrap(), next.join().unwrap()), (7, false));
}

#[test]
fn dropping_a_handle_detaches_the_task() {
    let _watchdog = watchdog();
    let (pool, results) = (fixed(1, 1), Counter::new());
    let gate = occupy(&pool, 1);
    let tokens = results.clone();
    drop(pool.submit(move || (!current::is_cancelled()).then(|| tokens.token())));
    gate.open();
    finish(&pool);
    assert_eq!(results.get(), 1);
}

#[test]
fn cancel_on_drop_reaches_queued_and_running_tasks() {
    let _watchdog = watchdog();
    let (pool, started) = (fixed(1, 1), Gate::new());
    let running = pool
        .submit(until_cancelled(&started))
        .unwrap()
        .cancel_on_drop();
    started.await_arrivals(1);
    drop(pool.submit(|| ()).unwrap().cancel_on_drop());
    drop(running);
    let stats = finish(&pool);
    assert_eq!(
        (stats.completed, stats.cancelled, stats.panicked),
        (1, 1, 0)
    );
}

#[test]
fn a_task_may_cancel_itself() {
    let _watchdog = watchdog();
    let (pool, (send, handle)) = (fixed(1, 0), mpsc::channel::<TaskHandle<()>>());
    let seen = Log::new();
    let log = seen.clone();
    let task = pool.submit(move || {
        log.push(handle.recv().unwrap().cancel());
        log.push(current::is_cancelled());
    });
    send.send(task.unwrap()).unwrap();
    finish(&pool);
    assert_eq!(seen.entries(), [false, true]);
}

#[test]
fn the_only_thread_runs_the_task_that_it_joins_and_no_other() {
    let _watchdog = watchdog();
    let (pool, log) = (fixed(1, 3), Log::new());
    let inner = log.clone();
    inside(&pool, move |pool| {
        let [_, middle, _] = [1, 2, 3].map(|n| pool.submit(inner.task(n)).unwrap());
        middle.join().unwrap();
        assert_eq!(
            (inner.entries(), free_places(pool), pool.stats().queued),
            (vec![2], 1, 2)
        );
    });
    let stats = finish(&pool);
    assert_eq!(
        (log.entries(), stats.completed, stats.active),
        (vec![2, 1, 3], 4, 0)
    );
}

#[test]
fn nested_joins_finish_on_any_number_of_threads() {
    let _watchdog = watchdog();
    for threads in [1, 2, 4] {
        let pool = fixed(threads, usize::MAX);
        assert_eq!(inside(&pool, |pool| fibonacci(pool, 18)), 2_584);
    }
}

#[test]
fn nested_joins_finish_in_a_pool_that_would_only_grow_with_a_full_queue() {
    let _watchdog = watchdog();
    let pool = elastic(1, 4, 100).build().unwrap();
    assert_eq!(inside(&pool, |pool| fibonacci(pool, 12)), 144);
}

#[test]
fn threads_that_all_join_at_once_do_not_wait_for_each_other() {
    let _watchdog = watchdog();
    let pool = fixed(3, 3);
    for _ in 0..500 {
        let parents = (0..3).map(|_| {
            let inner = pool.clone();
            pool.submit(move || inner.submit(|| ()).unwrap().join().unwrap())
                .unwrap()
        });
        join_all(parents);
    }
}

#[test]
fn a_joiner_takes_over_when_the_free_thread_picks_another_task() {
    let _watchdog = watchdog();
    let pool = fixed(2, 2);
    pool.prestart_core_threads().unwrap();
    for _ in 0..500 {
        inside(&pool, |pool| {
            let gate = Gate::new();
            let decoy = pool.submit(gate.task()).unwrap();
            pool.submit(move || gate.open()).unwrap().join().unwrap();
            decoy.join().unwrap();
        });
    }
}

#[test]
fn a_joiner_leaves_the_task_to_a_free_thread() {
    let _watchdog = watchdog();
    let pool = fixed(2, 2);
    pool.prestart_core_threads().unwrap();
    inside(&pool, |pool| {
        for _ in 0..200 {
            assert_ne!(pool.submit(thread_id).unwrap().join().unwrap(), thread_id());
        }
    });
}

#[test]
fn a_joiner_takes_over_when_the_free_thread_is_retired() {
    let _watchdog = watchdog();
    for round in 0..200 {
        let pool = fixed(2, 2);
        pool.prestart_core_threads().unwrap();
        let inner = pool.clone();
        let parent = pool
            .submit(move || inner.submit(|| ()).unwrap().join().unwrap())
            .unwrap();
        dawdle(round);
        resize(&pool, 1, 1);
        outcome(parent).unwrap();
    }
}

#[test]
fn a_joiner_still_runs_its_task_during_a_graceful_shutdown() {
    let _watchdog = watchdog();
    inside(&fixed(1, 1), |pool| {
        let child = pool.submit(|| 7).unwrap();
        pool.shutdown();
        assert_eq!(child.join().unwrap(), 7);
    });
}

#[test]
fn a_task_run_by_its_joiner_meets_its_thread_locals_but_keeps_its_own_panic() {
    let _watchdog = watchdog();
    thread_local!(static MARK: Cell<u8> = const { Cell::new(0) });
    inside(&fixed(1, 1), |pool| {
        MARK.set(7);
        assert_eq!(pool.submit(|| MARK.get()).unwrap().join().unwrap(), 7);
        assert_is!(
            pool.submit(boom::<()>).unwrap().join(),
            Err(TaskError::Panicked(_))
        );
    });
}

#[test]
fn a_task_run_by_its_joiner_does_not_share_its_cancellation() {
    let _watchdog = watchdog();
    let (pool, started) = (fixed(1, 1), Gate::new());
    let (inner, sleep) = (pool.clone(), until_cancelled(&started));
    let parent = pool.submit(move || {
        sleep();
        let child = inner.submit(current::is_cancelled).unwrap().join().unwrap();
        (child, current::is_cancelled())
    });
    let parent = parent.unwrap();
    started.await_arrivals(1);
    parent.cancel();
    assert_eq!(parent.join().unwrap(), (false, true));
}

#[test]
fn join_timeout_and_await_never_run_the_task() {
    let _watchdog = watchdog();
    inside(&fixed(1, 1), |pool| {
        let mut task = pool.submit(|| ()).unwrap();
        pending(&mut task);
        assert!(task.join_timeout(ms(10)).is_err());
    });
}

/// Checks that a task of `joiners` that joins a task queued in `stuck` waits for the gate.
fn assert_join_waits(joiners: &ThreadPoolExecutor, stuck: &ThreadPoolExecutor) {
    let gate = occupy(stuck, 1);
    let stuck = stuck.clone();
    let joiner = joiners.submit(move || {
        assert_ne!(
            stuck.submit(thread_id).unwrap().join().unwrap(),
            thread_id()
        );
    });
    let joiner = joiner.unwrap();
    steadily("the joiner waits", || !joiner.is_finished());
    gate.open();
    outcome(joiner).unwrap();
}

#[test]
fn with_inline_join_off_the_joiner_waits() {
    let _watchdog = watchdog();
    let pool = sized(2, 1).inline_join(false).build().unwrap();
    assert_join_waits(&pool, &pool);
}

#[test]
fn a_thread_of_another_pool_never_runs_the_task() {
    let _watchdog = watchdog();
    assert_join_waits(&fixed(1, 0), &fixed(1, 1));
}

#[test]
fn a_pool_thread_never_waits_for_its_own_pool_to_end() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    inside(&pool, |pool| {
        let idle = catch_unwind(std::panic::AssertUnwindSafe(|| pool.wait_idle()));
        assert!(idle.is_err());
        assert!(!pool.await_termination(Duration::MAX));
        pool.close();
        assert!(pool.is_shutdown() && !pool.is_terminated());
        assert!(!pool.await_termination(Duration::MAX));
    });
    finish(&pool);
}

#[test]
fn a_pool_thread_does_wait_for_another_pool_to_end() {
    let _watchdog = watchdog();
    inside(&fixed(1, 0), |_| {
        let other = fixed(1, 0);
        other.execute(|| current::sleep(ms(10)).unwrap()).unwrap();
        other.wait_idle();
        other.close();
        assert!(other.is_terminated() && other.await_termination(Duration::ZERO));
    });
}

#[test]
fn a_canceller_stops_a_queued_or_a_running_task_without_its_handle() {
    let _watchdog = watchdog();
    let (pool, started, drops) = (fixed(1, 1), Gate::new(), Counter::new());
    let running = pool.submit(until_cancelled(&started)).unwrap();
    let queued = pool.submit(owning(drops.token())).unwrap().canceller();
    started.await_arrivals(1);

    let wins = Counter::new();
    race(4, |_| _ = queued.clone().cancel().then(|| wins.bump()));
    assert_eq!((wins.get(), drops.get(), free_places(&pool)), (1, 1, 1));

    assert!(!running.canceller().cancel());
    assert_is!(outcome(running), Ok(()));
    assert_eq!(finish(&pool).cancelled, 1);
}

#[test]
fn a_canceller_keeps_neither_the_result_nor_the_pool_and_is_harmless_afterwards() {
    let _watchdog = watchdog();
    let (pool, drops) = (fixed(1, 1), Counter::new());
    let (token, terminated) = (drops.token(), pool.terminated());
    let canceller = pool.submit(|| token).unwrap().canceller();
    drop((canceller.clone(), pool));
    block_on(terminated);
    assert_eq!(drops.get(), 1);
    assert!(!canceller.cancel());
}
