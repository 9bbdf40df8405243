//! A task in a thread's own deque is as visible as any other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use workyard::{TaskError, ThreadPoolExecutor, current};

use crate::common::*;

fn stealing(threads: usize) -> ThreadPoolExecutor {
    sized(threads, 20_000).work_stealing(true).build().unwrap()
}

#[test]
fn shutdown_now_hands_back_a_deque_that_is_being_filled() {
    for round in 0..150 {
        let (pool, accepted, ran) = (stealing(1), Counter::new(), Counter::new());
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
        let (pool, ran, churned) = (stealing(1), Counter::new(), Counter::new());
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
        let (pool, gate, stop) = (stealing(2), Gate::new(), Arc::new(AtomicBool::new(false)));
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
    let (pool, retiring, ran) = (stealing(2), Gate::new(), Counter::new());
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
