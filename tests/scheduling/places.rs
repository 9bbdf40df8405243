//! Places decide admission, and submitters that find none wait in a fair line.

use std::task::Poll;
use std::thread;

use workyard::{RejectionPolicy, SubmitError, TaskError};

use crate::common::*;

#[test]
fn a_pool_has_a_place_for_each_thread_and_each_slot_of_its_queue() {
    let _watchdog = watchdog();
    for (core, max, capacity) in [(0, 1, 0), (1, 1, 3), (1, 4, 0), (2, 5, 7)] {
        let pool = elastic(core, max, capacity).build().unwrap();
        assert_eq!(free_places(&pool), max + capacity);
    }
}

#[test]
fn running_tasks_queued_tasks_and_permits_each_hold_one_place() {
    let _watchdog = watchdog();
    let pool = fixed(1, 3);
    let gate = occupy(&pool, 1);
    assert_eq!(free_places(&pool), 3);
    let queued = queue(&pool, 1);
    assert_eq!(free_places(&pool), 2);
    let _permit = pool.try_reserve().unwrap();
    assert_eq!(free_places(&pool), 1);
    gate.open();
    join_all(queued);
    assert_eq!(free_places(&pool), 3);
}

#[test]
fn a_task_run_by_its_joiner_keeps_its_place() {
    let _watchdog = watchdog();
    let free = inside(&fixed(1, 2), |pool| {
        let inner = pool.clone();
        pool.submit(move || free_places(&inner)).unwrap().join()
    });
    assert_eq!(free.unwrap(), 1);
}

#[test]
fn a_caller_that_joins_each_task_is_never_refused_by_a_single_place() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    for n in 0..100_000 {
        let task = pool.submit(move || n).unwrap();
        assert_eq!(task.join().unwrap(), n);
    }
}

#[test]
fn callers_with_no_more_tasks_outstanding_than_places_are_never_refused() {
    let _watchdog = watchdog();
    let pool = fixed(2, 2);
    race(4, |_| {
        for turn in 0..3_000 {
            let task = pool
                .submit(move || {
                    if turn % 7 == 0 {
                        boom()
                    }
                })
                .unwrap();
            if turn % 3 == 0 {
                task.cancel();
            }
            let _ = task.join();
        }
    });
    assert_eq!(free_places(&pool), 4);
}

#[test]
fn the_place_is_free_by_the_time_that_the_handle_wakes_its_waiter() {
    let _watchdog = watchdog();
    let (pool, gate, seen) = (fixed(1, 0), Gate::new(), Log::new());
    let mut task = pool.submit(gate.task()).unwrap();
    let (inner, log) = (pool.clone(), seen.clone());
    let waker = waker(move || log.push((free_places(&inner), inner.stats().completed)));
    assert!(poll_with(&mut task, &waker).is_pending());
    gate.open();
    eventually("the waker is called", || !seen.entries().is_empty());
    assert_eq!(seen.entries(), [(1, 1)]);
}

#[test]
fn a_burst_may_fill_idle_threads_before_they_have_woken() {
    let _watchdog = watchdog();
    let pool = fixed(4, 1);
    pool.prestart_core_threads().unwrap();
    for _ in 0..100 {
        let gate = Gate::new();
        let burst: Vec<_> = (0..5).map(|_| pool.submit(gate.task()).unwrap()).collect();
        assert_is!(pool.submit(|| ()), Err(SubmitError::Full));
        gate.await_arrivals(4);
        gate.open();
        join_all(burst);
    }
}

#[test]
fn racing_submitters_take_exactly_the_places_that_exist() {
    let _watchdog = watchdog();
    for _ in 0..100 {
        let (pool, gate, accepted) = (fixed(2, 9), Gate::new(), Counter::new());
        race(4, |_| {
            while pool.execute(gate.task()).is_ok() {
                accepted.bump();
            }
        });
        assert_eq!(accepted.get(), 11);
        gate.open();
    }
}

#[test]
fn no_task_waits_while_a_thread_is_idle() {
    let _watchdog = watchdog();
    let pool = fixed(4, 16);
    pool.prestart_core_threads().unwrap();
    for round in 0..1_000 {
        all_run_together(&pool, 2 + round % 3);
        dawdle(round);
    }
}

#[test]
fn tasks_start_in_the_order_of_submission_however_they_were_submitted() {
    let _watchdog = watchdog();
    let (pool, log) = (fixed(1, 1_000), Log::new());
    let gate = occupy(&pool, 1);
    for n in 0..1_000 {
        let task = log.task(n);
        match n % 6 {
            0 => pool.execute(task).unwrap(),
            1 => drop(pool.submit(task).unwrap()),
            2 => pool.task().name("named").execute(task).unwrap(),
            3 => pool.try_reserve().unwrap().execute(task).unwrap(),
            4 => pool.task().start_within(HOUR).execute(task).unwrap(),
            _ => drop(ready(pool.submit_async(task)).unwrap()),
        }
    }
    gate.open();
    finish(&pool);
    assert_eq!(log.entries(), Vec::from_iter(0..1_000));
}

#[test]
fn a_backlog_of_any_length_runs_to_its_last_task() {
    let _watchdog = watchdog();
    let pool = fixed(1, 300);
    for length in 1..=300 {
        let gate = occupy(&pool, 1);
        let tasks = queue(&pool, length);
        gate.open();
        assert_eq!(join_all(tasks).len(), length);
    }
}

#[test]
fn a_permit_is_honoured_by_a_full_pool() {
    let _watchdog = watchdog();
    let pool = fixed(1, 2);
    let permits = [pool.try_reserve().unwrap(), pool.try_reserve().unwrap()];
    let gate = occupy(&pool, 1);
    assert_is!(pool.try_reserve(), Err(SubmitError::Full));
    let [plain, named] = permits;
    let tasks = [
        plain.submit(|| 1).unwrap(),
        named.task().name("n").submit(|| 2).unwrap(),
    ];
    gate.open();
    assert_eq!(join_all(tasks), [1, 2]);
    assert_eq!(free_places(&pool), 3);
}

#[test]
fn a_permit_is_honoured_after_its_place_was_configured_away() {
    let _watchdog = watchdog();
    let pool = fixed(1, 2);
    let permits: Vec<_> = (0..3).map(|_| pool.try_reserve().unwrap()).collect();
    pool.reconfigure(|config| config.queue_capacity = 0)
        .unwrap();
    join_all(
        permits
            .into_iter()
            .map(|permit| permit.submit(|| ()).unwrap()),
    );
    assert_eq!(free_places(&pool), 1);
}

#[test]
fn a_task_builder_dropped_unused_returns_its_permit() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    drop(pool.try_reserve().unwrap().task().name("never"));
    assert_eq!(free_places(&pool), 1);
}

#[test]
fn try_reserve_consults_no_policy() {
    let _watchdog = watchdog();
    for policy in every_policy() {
        let pool = sized(1, 0).rejection_policy(policy).build().unwrap();
        let _permit = pool.try_reserve().unwrap();
        assert_is!(pool.try_reserve(), Err(SubmitError::Full));
        assert_eq!((pool.stats().saturated, pool.stats().rejected), (0, 1));
    }
}

#[test]
fn futures_are_served_in_the_order_of_their_first_poll() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let mut permit = pool.try_reserve().unwrap();
    let mut line: Vec<_> = (0..5).map(|_| pool.reserve()).collect();
    line.reverse();
    let wakes: Vec<_> = line.iter_mut().map(pending).collect();
    for (served, waiter) in line.into_iter().enumerate() {
        drop(permit);
        let woken: Vec<_> = wakes.iter().map(Counter::get).collect();
        assert_eq!(
            woken,
            Vec::from_iter((0..5).map(|n| usize::from(n <= served)))
        );
        permit = ready(waiter).unwrap();
    }
}

#[test]
fn polling_again_keeps_the_position_and_replaces_the_waker() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let permit = pool.try_reserve().unwrap();
    let (mut first, mut second) = (pool.reserve(), pool.reserve());
    let stale = pending(&mut first);
    pending(&mut second);
    let fresh = pending(&mut first);
    drop(permit);
    assert_eq!((stale.get(), fresh.get()), (0, 1));
    pending(&mut second);
    drop(ready(first).unwrap());
}

#[test]
fn a_future_that_was_never_polled_holds_nothing() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let _unpolled = (pool.reserve(), pool.submit_async(|| ()));
    assert_eq!(free_places(&pool), 1);
}

#[test]
fn newcomers_do_not_take_the_place_of_a_waiter_that_is_slow_to_wake() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let permit = pool.try_reserve().unwrap();
    let mut waiter = pool.reserve();
    pending(&mut waiter);
    drop(permit);
    assert_is!(pool.try_reserve(), Err(SubmitError::Full));
    assert_is!(pool.execute(|| ()), Err(SubmitError::Full));
    pending(&mut pool.reserve());
    drop(ready(waiter).unwrap());
}

#[test]
fn a_newcomer_racing_a_freed_place_never_beats_the_line() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    for _ in 0..1_000 {
        let gate = occupy(&pool, 1);
        let mut waiter = pool.reserve();
        let wakes = pending(&mut waiter);
        gate.open();
        while wakes.get() == 0 {
            assert_is!(pool.try_reserve(), Err(SubmitError::Full));
            thread::yield_now();
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn blocked_threads_and_futures_share_one_line() {
    let _watchdog = watchdog();
    let pool = sized(1, 0)
        .rejection_policy(RejectionPolicy::Block(HOUR))
        .build()
        .unwrap();
    let (permit, log) = (pool.try_reserve().unwrap(), Log::new());
    let submitters: Vec<_> = (0..6)
        .map(|n| {
            let (pool, task) = (pool.clone(), log.task(n));
            spawn_until_asleep(move || match n % 3 {
                0 => pool.execute(task),
                1 => block_on(pool.reserve())?.execute(task),
                _ => block_on(pool.submit_async(task)).map(drop),
            })
        })
        .collect();
    drop(permit);
    for submitter in submitters {
        submitter.join().unwrap().unwrap();
    }
    finish(&pool);
    assert_eq!(log.entries(), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn a_cancelled_task_gives_its_place_to_the_line() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    let gate = occupy(&pool, 1);
    let (task, mut waiter) = (pool.submit(|| ()).unwrap(), pool.reserve());
    let wakes = pending(&mut waiter);
    assert!(task.cancel());
    assert_eq!(wakes.get(), 1);
    assert_is!(ready(task), Err(TaskError::Cancelled));
    drop(ready(waiter).unwrap());
    gate.open();
}

#[test]
fn raised_limits_serve_as_many_waiters_as_they_add_places() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let _permit = pool.try_reserve().unwrap();
    let mut line: Vec<_> = (0..4).map(|_| pool.reserve()).collect();
    let wakes: Vec<_> = line.iter_mut().map(pending).collect();
    let woken = || wakes.iter().map(Counter::get).collect::<Vec<_>>();
    pool.reconfigure(|config| config.queue_capacity = 2)
        .unwrap();
    assert_eq!(woken(), [1, 1, 0, 0]);
    pool.reconfigure(|config| config.max_threads = 2).unwrap();
    assert_eq!(woken(), [1, 1, 1, 0]);
}

#[test]
fn the_line_waits_until_a_lowered_limit_is_met() {
    let _watchdog = watchdog();
    let pool = fixed(1, 2);
    let mut permits: Vec<_> = (0..3).map(|_| pool.try_reserve().unwrap()).collect();
    let mut waiter = pool.reserve();
    let wakes = pending(&mut waiter);
    pool.reconfigure(|config| config.queue_capacity = 0)
        .unwrap();
    for expected in [0, 0, 1] {
        permits.pop();
        assert_eq!(wakes.get(), expected);
    }
}

#[test]
fn a_waiter_dropped_before_its_turn_leaves_the_others_in_order() {
    let _watchdog = watchdog();
    for leaver in 0..3 {
        let pool = fixed(1, 0);
        let permit = pool.try_reserve().unwrap();
        let mut line: Vec<_> = (0..3).map(|_| pool.reserve()).collect();
        let wakes: Vec<_> = line.iter_mut().map(pending).collect();
        drop(line.remove(leaver));
        drop(permit);
        for waiter in line {
            drop(ready(waiter).unwrap());
        }
        assert_eq!((wakes[leaver].get(), free_places(&pool)), (0, 1));
    }
}

#[test]
fn a_waiter_dropped_after_its_turn_came_passes_the_place_on() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let permit = pool.try_reserve().unwrap();
    let (mut first, mut second) = (pool.reserve(), pool.reserve());
    pending(&mut first);
    let wakes = pending(&mut second);
    drop(permit);
    drop(first);
    assert_eq!(wakes.get(), 1);
    drop(second);
    assert_eq!(free_places(&pool), 1);
}

#[test]
fn waiters_that_give_up_as_their_turn_comes_lose_no_place() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    let brief = RejectionPolicy::Block(std::time::Duration::from_micros(5));
    race(4, |racer| {
        for _ in 0..3_000 {
            if racer == 0 {
                let _ = pool.task().rejection_policy(brief.clone()).execute(|| ());
            } else if let Poll::Ready(permit) = poll_once(&mut pool.reserve()) {
                permit.unwrap().execute(|| ()).unwrap();
            }
        }
    });
    pool.wait_idle();
    assert_eq!(free_places(&pool), 2);
}

#[test]
fn every_waiting_submitter_gets_through_one_place() {
    let _watchdog = watchdog();
    let pool = sized(1, 0)
        .rejection_policy(RejectionPolicy::Block(HOUR))
        .build()
        .unwrap();
    let ran = Counter::new();
    race(4, |racer| {
        for _ in 0..1_000 {
            match racer % 2 {
                0 => pool.execute(ran.task()).unwrap(),
                _ => block_on(pool.reserve())
                    .unwrap()
                    .execute(ran.task())
                    .unwrap(),
            }
        }
    });
    finish(&pool);
    assert_eq!(ran.get(), 4_000);
}
