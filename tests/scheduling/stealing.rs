//! Work stealing: tasks that tasks submit go to their thread's own deque.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use workyard::{
    Job, Priority, RejectionPolicy, SubmitError, TaskError, ThreadPoolExecutor, current,
};

use crate::common::*;

fn stealing(threads: usize, capacity: usize) -> ThreadPoolExecutor {
    sized(threads, capacity)
        .work_stealing(true)
        .build()
        .unwrap()
}

/// The order in which the only thread runs three tasks that a task submits in the given way.
fn order_of(
    pool: ThreadPoolExecutor,
    submit: fn(&ThreadPoolExecutor, Box<dyn FnOnce() + Send>),
) -> Vec<u8> {
    let log = Log::new();
    let inner = log.clone();
    inside(&pool, move |pool| {
        (1..=3).for_each(|n| submit(pool, Box::new(inner.task(n))))
    });
    pool.wait_idle();
    log.entries()
}

#[test]
fn a_thread_runs_its_own_tasks_newest_first_only_if_stealing_is_on() {
    let _watchdog = watchdog();
    assert_eq!(
        order_of(stealing(1, 5), |pool, task| pool.execute(task).unwrap()),
        [3, 2, 1]
    );
    assert_eq!(
        order_of(fixed(1, 5), |pool, task| pool.execute(task).unwrap()),
        [1, 2, 3]
    );
}

#[test]
fn fair_low_and_high_tasks_go_to_the_shared_queue() {
    let _watchdog = watchdog();
    let ways: [fn(&ThreadPoolExecutor, _); 3] = [
        |pool, task| pool.task().prefer_fairness().execute(task).unwrap(),
        |pool, task| pool.task().priority(Priority::Low).execute(task).unwrap(),
        |pool, task| pool.task().priority(Priority::High).execute(task).unwrap(),
    ];
    for submit in ways {
        assert_eq!(order_of(stealing(1, 5), submit), [1, 2, 3]);
    }
}

#[test]
fn tasks_of_named_workloads_and_from_other_pools_keep_their_order() {
    let _watchdog = watchdog();
    let (pool, log) = (stealing(1, 5), Log::new());
    let (named, inner) = (pool.workload("named").build().unwrap(), log.clone());
    inside(&pool, move |_| {
        (1..=3).for_each(|n| named.execute(inner.task(n)).unwrap())
    });
    pool.wait_idle();
    let (gate, target, inner) = (occupy(&pool, 1), pool.clone(), log.clone());
    inside(&stealing(1, 5), move |_| {
        (4..=6).for_each(|n| target.execute(inner.task(n)).unwrap())
    });
    gate.open();
    finish(&pool);
    assert_eq!(log.entries(), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_thief_takes_the_oldest_task_of_a_thread_that_is_blocked() {
    let _watchdog = watchdog();
    let pool = stealing(2, 5);
    let gate = occupy(&pool, 1);
    inside(&pool, move |pool| {
        let log = Log::new();
        let tasks = [1, 2, 3].map(|n| pool.submit(log.task(n)).unwrap());
        gate.open();
        join_all(tasks);
        assert_eq!(log.entries()[0], 1);
    });
}

#[test]
fn local_tasks_wake_every_idle_thread_that_they_need() {
    let _watchdog = watchdog();
    inside(&stealing(4, 5), |pool| {
        for round in 0..1_000 {
            all_run_together(pool, 1 + round % 3);
            dawdle(round);
        }
    });
}

#[test]
fn local_tasks_grow_the_pool_and_it_shrinks_again() {
    let _watchdog = watchdog();
    let builder = elastic(0, 4, 0).keep_alive(Duration::from_micros(20));
    let pool = builder.work_stealing(true).build().unwrap();
    for _ in 0..200 {
        inside(&pool, |pool| all_run_together(pool, 3));
    }
    await_stats(&pool, |stats| stats.threads == 0);
}

#[test]
fn local_tasks_hold_places_until_they_are_cancelled_or_expire() {
    let _watchdog = watchdog();
    inside(&stealing(1, 2), |pool| {
        let cancelled = pool.submit(|| ()).unwrap();
        let _kept = pool.submit(|| ()).unwrap();
        assert_is!(pool.submit(|| ()), Err(SubmitError::Full));
        assert_eq!(pool.stats().queued, 2);
        assert!(cancelled.cancel());
        let late = pool.task().start_within(ms(1)).submit(|| ()).unwrap();
        assert_is!(outcome(late), Err(TaskError::Expired));
        assert_eq!((free_places(pool), pool.stats().queued), (1, 1));
    });
}

#[test]
fn local_tasks_survive_a_mass_of_cancels_around_them() {
    let _watchdog = watchdog();
    let (pool, ran) = (stealing(1, 101), Counter::new());
    let task = ran.task();
    inside(&pool, move |pool| {
        for _ in 0..100 {
            pool.execute(task.clone()).unwrap();
            (0..200).for_each(|_| assert!(pool.submit(|| ()).unwrap().cancel()));
        }
    });
    assert_eq!((finish(&pool).cancelled, ran.get()), (20_000, 100));
}

#[test]
fn local_tasks_are_never_evicted() {
    let _watchdog = watchdog();
    let pool = stealing(1, 1);
    pool.set_rejection_policy(RejectionPolicy::DiscardOldest);
    let local = inside(&pool, |pool| {
        let local = pool.submit(|| ()).unwrap();
        assert_is!(
            ready(pool.submit(|| ()).unwrap()),
            Err(TaskError::Discarded)
        );
        local
    });
    outcome(local).unwrap();
}

#[test]
fn a_high_task_goes_ahead_of_local_ones() {
    let _watchdog = watchdog();
    let (pool, log) = (stealing(1, 5), Log::new());
    let inner = log.clone();
    inside(&pool, move |pool| {
        pool.task()
            .priority(Priority::Low)
            .execute(inner.task("low"))
            .unwrap();
        pool.task()
            .priority(Priority::High)
            .execute(inner.task("high"))
            .unwrap();
        pool.execute(inner.task("local")).unwrap();
    });
    finish(&pool);
    assert_eq!(log.entries(), ["high", "local", "low"]);
}

#[test]
fn endless_local_work_starves_neither_the_shared_queue_nor_a_workload() {
    let _watchdog = watchdog();
    fn respawn(pool: ThreadPoolExecutor) {
        let _ = pool.clone().execute(|| respawn(pool));
    }
    let pool = stealing(1, 5);
    inside(&pool, |pool| respawn(pool.clone()));
    outcome(pool.submit(|| ()).unwrap()).unwrap();
    outcome(limited(&pool, 1).submit(|| ()).unwrap()).unwrap();
    finish(&pool);
}

#[test]
fn a_thread_that_retires_strands_nothing() {
    let _watchdog = watchdog();
    let (pool, ran) = (stealing(2, 20), Counter::new());
    let (gate, task) = (occupy(&pool, 1), ran.task());
    inside(&pool, move |pool| {
        (0..10).for_each(|_| pool.execute(task.clone()).unwrap());
        resize(pool, 1, 1);
    });
    await_stats(&pool, |stats| stats.threads == 1);
    gate.open();
    eventually("all run", || ran.get() == 10);
}

#[test]
fn shutdown_finishes_local_tasks() {
    let _watchdog = watchdog();
    let pool = stealing(2, 100);
    inside(&pool, |pool| (queue(pool, 100), pool.shutdown()));
    assert_eq!(finish(&pool).completed, 101);
}

#[test]
fn shutdown_now_hands_back_local_tasks() {
    let _watchdog = watchdog();
    let (pool, gate, ran) = (stealing(1, 5), Gate::new(), Counter::new());
    let (inner, task, wait) = (pool.clone(), ran.task(), gate.task());
    pool.execute(move || {
        (
            (0..3).for_each(|_| inner.execute(task.clone()).unwrap()),
            wait(),
        )
            .1
    })
    .unwrap();
    gate.await_arrivals(1);
    let jobs = pool.shutdown_now();
    gate.open();
    assert_eq!((finish(&pool).completed, jobs.len()), (1, 3));
    jobs.into_iter().for_each(Job::run);
    assert_eq!(ran.get(), 3);
}

/// Submits a binary tree of tasks, and counts those that were accepted and those that ran.
fn fan_out(pool: &ThreadPoolExecutor, depth: u32, [accepted, ran]: &[Counter; 2]) {
    for _ in 0..2.min(2 * depth) {
        let (inner, counts) = (pool.clone(), [accepted.clone(), ran.clone()]);
        let child = move || (counts[1].bump(), fan_out(&inner, depth - 1, &counts)).1;
        if pool.execute(child).is_ok() {
            accepted.bump();
        }
    }
}

#[test]
fn a_recursive_fan_out_runs_every_task_once_and_is_counted_exactly() {
    let _watchdog = watchdog();
    let (pool, counts) = (stealing(4, usize::MAX), [Counter::new(), Counter::new()]);
    fan_out(&pool, 15, &counts);
    pool.wait_idle();
    let stats = pool.stats();
    assert_eq!(
        (counts[1].get(), stats.completed, stats.queued, stats.active),
        (65_534, 65_534, 0, 0)
    );
}

#[test]
fn a_local_task_that_races_shutdown_now_is_run_refused_or_handed_back() {
    let _watchdog = watchdog();
    for round in 0..200 {
        let (pool, counts) = (stealing(3, usize::MAX), [Counter::new(), Counter::new()]);
        fan_out(&pool, 30, &counts);
        (0..5).for_each(|_| dawdle(round));
        let jobs = pool.shutdown_now();
        finish(&pool);
        assert_eq!(counts[0].get(), counts[1].get() + jobs.len());
    }
}

#[test]
fn nested_joins_finish_on_any_number_of_threads() {
    let _watchdog = watchdog();
    for threads in [1, 2, 4] {
        assert_eq!(
            inside(&stealing(threads, 1_000), |pool| fibonacci(pool, 18)),
            2_584
        );
    }
}

#[test]
fn thread_hooks_may_submit() {
    let _watchdog = watchdog();
    let (ran, slot) = (
        Counter::new(),
        std::sync::Arc::new(std::sync::OnceLock::new()),
    );
    let (task, weak) = (ran.task(), slot.clone());
    let once = |hook: Counter| {
        let (task, weak) = (task.clone(), weak.clone());
        move || {
            let pool = weak.get().and_then(workyard::WeakExecutor::upgrade);
            if hook.bump() == 0 {
                pool.unwrap().execute(task.clone()).unwrap();
            }
        }
    };
    let builder = elastic(0, 1, 5)
        .keep_alive(Duration::ZERO)
        .work_stealing(true);
    let builder = builder
        .on_thread_start(once(Counter::new()))
        .on_thread_stop(once(Counter::new()));
    let pool = builder.build().unwrap();
    slot.get_or_init(|| pool.downgrade());
    pool.execute(|| ()).unwrap();
    eventually("both tasks run", || ran.get() == 2);
}

#[test]
fn a_thread_prefers_its_own_tasks_to_older_shared_ones() {
    let _watchdog = watchdog();
    let pool = stealing(1, 16);
    let (same, gate, log) = (pool.clone(), Gate::new(), Log::new());
    let (wait, own) = (gate.task(), log.clone());
    pool.execute(move || {
        wait();
        (0..8).for_each(|_| same.execute(own.task("own")).unwrap());
    })
    .unwrap();
    gate.await_arrivals(1);
    (0..8).for_each(|_| pool.execute(log.task("shared")).unwrap());
    gate.open();
    pool.wait_idle();
    // The shared queue's turn may come once among them.
    assert_eq!(log.entries()[9..], ["shared"; 7]);
}

#[test]
fn shutdown_now_hands_back_a_deque_that_is_being_filled() {
    for round in 0..150 {
        let (pool, accepted, ran) = (stealing(1, 20_000), Counter::new(), Counter::new());
        let (same, count, task) = (pool.clone(), accepted.clone(), ran.task());
        let fill = move || {
            while !current::is_cancelled() {
                if same.execute(task.clone()).is_ok() {
                    count.bump();
                }
            }
        };
        pool.execute(fill).unwrap();
        eventually("the deque grows", || accepted.get() > round * 61);
        let jobs = pool.shutdown_now();
        finish(&pool);
        assert!(
            ran.get() <= 1,
            "{} ran; only a submit in flight may",
            ran.get()
        );
        assert_eq!(jobs.len() + ran.get(), accepted.get());
    }
}

#[test]
fn shutdown_now_hands_back_a_deque_that_is_full_of_cancelled_tasks() {
    for round in 0..50 {
        let (pool, ran, churned) = (stealing(1, 20_000), Counter::new(), Counter::new());
        let (same, task, count) = (pool.clone(), ran.task(), churned.task());
        let churn = move || {
            (0..500).for_each(|_| same.execute(task.clone()).unwrap());
            while let Ok(handle) = same.submit(|| ()) {
                handle.cancel();
                count();
            }
            current::sleep(HOUR).unwrap_err();
        };
        pool.execute(churn).unwrap();
        eventually("tasks are cancelled", || churned.get() > round * 41);
        let jobs = pool.shutdown_now();
        finish(&pool);
        assert_eq!(ran.get(), 0);
        assert!(jobs.len() >= 500);
    }
}

/// Keeps one task in the shared queue, or running, until `stop` is set.
fn circulate(pool: ThreadPoolExecutor, stop: Arc<AtomicBool>) {
    if !stop.load(SeqCst) {
        let same = pool.clone();
        pool.task()
            .prefer_fairness()
            .execute(move || circulate(same, stop))
            .unwrap();
    }
}

#[test]
fn a_busy_threads_tasks_are_stolen_while_the_shared_queue_is_never_empty() {
    for children in [1, 20] {
        let (pool, gate, stop) = (
            stealing(2, 20_000),
            Gate::new(),
            Arc::new(AtomicBool::new(false)),
        );
        let (same, pause, ran) = (pool.clone(), gate.task(), Counter::new());
        let owner = pool.submit(move || {
            pause();
            (0..children).for_each(|_| same.execute(ran.task()).unwrap());
            eventually("the tasks are stolen", || ran.get() == children);
        });
        gate.await_arrivals(1);
        (0..200).for_each(|_| circulate(pool.clone(), Arc::clone(&stop)));
        let _stop = on_drop(|| stop.store(true, SeqCst));
        gate.open();
        outcome(owner.unwrap()).unwrap();
    }
}

#[test]
fn a_retired_threads_task_does_not_hide_the_deadlines_behind_it() {
    let (pool, retiring, ran) = (stealing(2, 20_000), Gate::new(), Counter::new());
    let stuck = occupy(&pool, 1);
    let (same, child, pause) = (pool.clone(), ran.task(), retiring.task());
    let owner = move || {
        same.execute(child).unwrap();
        pause();
    };
    pool.execute(owner).unwrap();
    retiring.await_arrivals(1);
    resize(&pool, 1, 1);
    let late = pool.task().start_within(ms(200)).submit(|| ()).unwrap();
    retiring.open();
    await_stats(&pool, |stats| stats.threads == 1);

    assert_is!(outcome(late), Err(TaskError::Expired));
    assert_eq!(ran.get(), 0, "it expired while the last thread was stuck");
    stuck.open();
    assert_eq!((finish(&pool).expired, ran.get()), (1, 1));
}

#[test]
fn tasks_stay_in_their_deque_when_shares_are_set() {
    let (pool, log) = (stealing(1, 20), Log::new());
    let tasks = [0, 1, 2].map(|n| log.task(n));
    let _divided = inside(&pool, |pool| {
        tasks
            .into_iter()
            .for_each(|task| pool.execute(task).unwrap());
        pool.workload("divided").shares(100).build().unwrap()
    });
    finish(&pool);
    assert_eq!(log.entries(), [2, 1, 0]);
}
