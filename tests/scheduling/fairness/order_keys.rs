//! Tasks with equal order keys run one at a time, in order.

use workyard::{Priority, RejectionPolicy, SubmitError, TaskError, Workload};

use super::setups::{driven, on_each_kind};
use crate::common::*;

/// Returns once a running task has the turn of "doc".
fn hold_turn(workload: &Workload) -> Gate {
    let gate = Gate::new();
    workload
        .task()
        .in_order("doc")
        .execute(gate.task())
        .unwrap();
    gate.await_arrivals(1);
    gate
}

#[test]
fn equal_keys_run_one_at_a_time_in_order_however_they_are_submitted() {
    let _watchdog = watchdog();
    on_each_kind(4, 1000, |pool, workload| {
        let logs = [(); 3].map(|()| Log::new());
        let submit = |numbers: std::ops::Range<usize>| {
            let (logs, workload) = (logs.clone(), workload.clone());
            move || {
                for (n, key) in numbers.flat_map(|n| (0..3).map(move |key| (n, key))) {
                    let task = match n % 5 {
                        0 => workload.try_reserve().unwrap().task(),
                        1 => workload.task().priority(Priority::High),
                        2 => workload.task().priority(Priority::Low).tenant(n % 2),
                        _ => workload.task(),
                    };
                    let log = logs[key].clone();
                    let body = move || {
                        log.push(2 * n);
                        std::thread::yield_now();
                        log.push(2 * n + 1);
                    };
                    task.in_order(key).execute(body).unwrap();
                }
            }
        };
        submit(0..30)();
        outcome(pool.submit(submit(30..60)).unwrap()).unwrap();
        pool.wait_idle();
        for log in logs {
            assert_eq!(log.entries(), Vec::from_iter(0..120));
        }
    });
}

#[test]
fn a_high_task_waits_for_a_low_one_of_its_key() {
    let ((pool, driver), log) = (driven(10), Log::new());
    for (priority, name) in [(Priority::Low, "low"), (Priority::High, "high")] {
        pool.task()
            .in_order("doc")
            .priority(priority)
            .execute(log.task(name))
            .unwrap();
    }
    pool.execute(log.task("other")).unwrap();
    assert_eq!(driver.run_pending(), 3);
    assert_eq!(log.entries(), ["other", "low", "high"]);
}

#[test]
fn a_task_that_waits_for_its_turn_holds_a_place_and_no_thread() {
    let _watchdog = watchdog();
    on_each_kind(2, 4, |pool, workload| {
        let turn = hold_turn(workload);
        let waiting = [(); 4].map(|()| workload.task().in_order("doc").submit(|| ()).unwrap());
        outcome(workload.task().in_order("other").submit(|| ()).unwrap()).unwrap();
        outcome(workload.submit(|| ()).unwrap()).unwrap();
        let elsewhere = pool.workload("elsewhere").build().unwrap();
        outcome(elsewhere.task().in_order("doc").submit(|| ()).unwrap()).unwrap();
        assert_eq!((workload.stats().active, workload.stats().queued), (1, 4));
        workload.task().in_order("doc").execute(|| ()).unwrap();
        assert_is!(workload.execute(|| ()), Err(SubmitError::Full));
        turn.open();
        join_all(waiting);
    });
}

#[test]
fn tasks_that_wait_for_their_turn_start_no_thread() {
    let pool = elastic(1, 8, 0).build().unwrap();
    let turn = hold_turn(&pool);
    (0..7).for_each(|_| pool.task().in_order("doc").execute(|| ()).unwrap());
    turn.open();
    assert_eq!(finish(&pool).largest_threads, 1);
}

#[test]
fn shutdown_finishes_the_tasks_that_wait_for_their_turn() {
    let _watchdog = watchdog();
    on_each_kind(3, 200, |pool, workload| {
        let (turn, log) = (hold_turn(workload), Log::new());
        (0..200).for_each(|n| {
            workload
                .task()
                .in_order("doc")
                .execute(log.task(n))
                .unwrap()
        });
        pool.shutdown();
        turn.open();
        finish(pool);
        assert_eq!(log.entries(), Vec::from_iter(0..200));
    });
}

#[test]
fn shutdown_now_hands_them_back_in_order_whatever_their_priority() {
    let _watchdog = watchdog();
    on_each_kind(2, 100, |pool, workload| {
        let (turn, log) = (hold_turn(workload), Log::new());
        for n in 0..9 {
            let priority = [Priority::Normal, Priority::Low, Priority::High][n % 3];
            let task = workload.task().in_order("doc").tenant(n % 2);
            task.priority(priority).execute(log.task(n)).unwrap();
        }
        let jobs = pool.shutdown_now();
        turn.open();
        jobs.into_iter().for_each(|job| job.run());
        assert_eq!(log.entries(), Vec::from_iter(0..9));
    });
}

#[test]
fn the_turn_passes_on_however_the_task_that_has_it_ends() {
    for ending in ["panic", "cancel", "expiry", "eviction"] {
        let pool = fixed(1, 2);
        let stuck = occupy(&pool, 1);
        let within = if ending == "expiry" { ms(20) } else { HOUR };
        let first = pool
            .task()
            .in_order("doc")
            .start_within(within)
            .submit(boom::<()>)
            .unwrap();
        let second = pool.task().in_order("doc").submit(|| 2).unwrap();
        match ending {
            "cancel" => assert!(first.cancel()),
            "expiry" => await_stats(&pool, |stats| stats.expired == 1),
            "eviction" => {
                pool.set_rejection_policy(RejectionPolicy::DiscardOldest);
                pool.execute(|| ()).unwrap();
            }
            _ => {}
        }
        stuck.open();
        assert_is!(
            (ending, outcome(first).unwrap_err()),
            ("panic", TaskError::Panicked(_))
                | ("cancel", TaskError::Cancelled)
                | ("expiry", TaskError::Expired)
                | ("eviction", TaskError::Discarded)
        );
        assert_eq!(outcome(second).unwrap(), 2);
    }
}

#[test]
fn a_waiting_task_that_is_cancelled_or_expires_does_not_let_the_next_go_early() {
    let _watchdog = watchdog();
    on_each_kind(2, 10, |_, workload| {
        let (turn, task) = (hold_turn(workload), || workload.task().in_order("doc"));
        let cancelled = task().submit(|| ()).unwrap();
        let late = task().start_within(ms(5)).submit(|| ()).unwrap();
        let last = task().submit(|| ()).unwrap();
        assert!(cancelled.cancel());
        assert_is!(outcome(late), Err(TaskError::Expired));
        steadily("the last one waits", || workload.stats().queued == 1);
        turn.open();
        outcome(last).unwrap();
    });
}

#[test]
fn no_policy_runs_a_task_with_a_key_in_its_caller() {
    let _watchdog = watchdog();
    for policy in every_policy() {
        let pool = sized(1, 1)
            .rejection_policy(policy.clone())
            .build()
            .unwrap();
        let (turn, log) = (hold_turn(&pool), Log::new());
        pool.task().in_order("doc").execute(log.task(1)).unwrap();
        std::thread::scope(|threads| {
            threads.spawn(|| _ = pool.task().in_order("doc").execute(log.task(2)));
            await_stats(&pool, |stats| stats.saturated == 1);
            if policy == RejectionPolicy::DiscardOldest {
                await_stats(&pool, |stats| stats.discarded == 1);
            }
            let waits = matches!(
                policy,
                RejectionPolicy::CallerRuns | RejectionPolicy::Block(_)
            );
            await_stats(&pool, |stats| {
                waits || stats.discarded + stats.rejected == 1
            });
            turn.open();
        });
        assert_eq!(finish(&pool).caller_ran, 0);
        let expected: &[i32] = match policy {
            RejectionPolicy::CallerRuns | RejectionPolicy::Block(_) => &[1, 2],
            RejectionPolicy::DiscardOldest => &[2],
            _ => &[1],
        };
        assert_eq!(log.entries(), expected, "{policy}");
    }
}

#[test]
fn on_a_pool_thread_a_task_with_a_key_is_refused_rather_than_run_there() {
    for policy in [RejectionPolicy::CallerRuns, RejectionPolicy::Block(HOUR)] {
        let pool = sized(1, 0).rejection_policy(policy).build().unwrap();
        let result = inside(&pool, |pool| pool.task().in_order("doc").execute(|| ()));
        assert_is!(result, Err(SubmitError::Full));
    }
}

#[test]
fn a_join_runs_the_tasks_ahead_of_its_target_and_no_others() {
    let _watchdog = watchdog();
    on_each_kind(1, 10, |pool, workload| {
        let workload = workload.clone();
        let seen = inside(pool, move |_| {
            let (log, task) = (Log::new(), || workload.task().in_order("doc"));
            workload
                .task()
                .in_order("other")
                .execute(log.task(9))
                .unwrap();
            (0..2).for_each(|n| task().execute(log.task(n)).unwrap());
            let target = task().submit(log.task(2)).unwrap();
            task().execute(log.task(3)).unwrap();
            target.join().unwrap();
            log.entries()
        });
        assert_eq!(seen, [0, 1, 2]);
    });
}

#[test]
fn joining_a_later_task_of_ones_own_key_is_deadlocked_and_the_key_goes_on() {
    let _watchdog = watchdog();
    on_each_kind(2, 10, |_, workload| {
        let same = workload.clone();
        let parent = move || same.task().in_order("doc").submit(|| ()).unwrap().join();
        let parent = workload.task().in_order("doc").submit(parent).unwrap();
        assert_is!(outcome(parent), Ok(Err(TaskError::Deadlocked)));
        outcome(workload.task().in_order("doc").submit(|| ()).unwrap()).unwrap();
    });
}

#[test]
fn the_order_survives_a_change_of_the_workloads_priority() {
    let _watchdog = watchdog();
    on_each_kind(2, 10, |pool, workload| {
        let (turn, log) = (hold_turn(workload), Log::new());
        for (n, priority) in [Priority::Low, Priority::High, Priority::Normal]
            .into_iter()
            .enumerate()
        {
            workload
                .task()
                .in_order("doc")
                .execute(log.task(n))
                .unwrap();
            workload
                .reconfigure(|config| config.priority = priority)
                .unwrap();
        }
        steadily("none starts", || log.entries().is_empty());
        turn.open();
        pool.wait_idle();
        assert_eq!(log.entries(), [0, 1, 2]);
    });
}

#[test]
fn a_driver_keeps_the_order_of_tasks_that_arrive_while_it_runs() {
    let ((pool, driver), log) = (driven(10), Log::new());
    let (same, third) = (pool.clone(), log.task(3));
    let first = move || same.task().in_order("doc").execute(third).unwrap();
    pool.task().in_order("doc").execute(first).unwrap();
    pool.task().in_order("doc").execute(log.task(2)).unwrap();
    assert_eq!((driver.run_pending(), driver.run_pending()), (2, 1));
    assert_eq!(log.entries(), [2, 3]);
}
