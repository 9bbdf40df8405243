//! `RunningTask::cancel` reaches one run and no other.

use std::ops::ControlFlow;

use workyard::{RunningTask, ThreadPoolExecutor, current};

use crate::common::*;

/// A run that has ended, on the pool's only thread.
fn past_run(pool: &ThreadPoolExecutor) -> RunningTask {
    inside(pool, |pool| pool.running().remove(0))
}

#[test]
fn it_stops_a_task_that_has_no_handle_and_no_other_task() {
    let (pool, started, gate) = (fixed(2, 1), Gate::new(), Gate::new());
    let wait = gate.task();
    let other = pool.submit(|| (wait(), current::is_cancelled()).1).unwrap();
    pool.execute(until_cancelled(&started)).unwrap();
    started.await_arrivals(1);
    let is_it = |run: &RunningTask| run.origin().ends_with("until_cancelled");
    pool.running().into_iter().find(is_it).unwrap().cancel();
    await_stats(&pool, |stats| stats.completed == 1);
    gate.open();
    assert!(!outcome(other).unwrap());
    assert_eq!(finish(&pool).panicked, 0);
}

#[test]
fn it_never_reaches_a_later_run_on_the_same_thread() {
    let (pool, gate) = (fixed(1, 1), Gate::new());
    let past = past_run(&pool);
    past.cancel();
    let wait = gate.task();
    let later = pool.submit(|| (wait(), current::is_cancelled()).1).unwrap();
    gate.await_arrivals(1);
    past.cancel();
    assert_ne!(pool.running()[0], past);
    gate.open();
    assert!(!outcome(later).unwrap());
    finish(&pool);
    drop(pool);
    past.cancel();
}

#[test]
fn it_never_reaches_a_later_run_when_it_races_with_the_end_of_its_own() {
    let _watchdog = watchdog();
    let pool = fixed(1, 9);
    for round in 0..2000 {
        let (same, (send, runs)) = (pool.clone(), std::sync::mpsc::channel());
        let first = move || {
            send.send(same.running().remove(0)).unwrap();
            dawdle(round);
        };
        pool.execute(first).unwrap();
        let next = pool.submit(|| (dawdle(20), current::is_cancelled()).1);
        runs.recv().unwrap().cancel();
        assert!(!outcome(next.unwrap()).unwrap());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_sleeper_still_wakes_for_its_own_cancel_after_one_for_an_earlier_run() {
    let (pool, started) = (fixed(1, 1), Gate::new());
    let (past, thread) = (past_run(&pool), inside(&pool, |_| OsThread::current()));
    let sleeper = pool.submit(until_cancelled(&started)).unwrap();
    started.await_arrivals(1);
    thread.await_stillness();
    past.cancel();
    thread.await_stillness();
    pool.running()[0].cancel();
    outcome(sleeper).unwrap();
}

#[test]
fn it_reaches_the_tasks_of_the_runs_batches() {
    let (pool, started) = (fixed(3, 9), Gate::new());
    let (same, children) = (pool.clone(), [(); 2].map(|()| until_cancelled(&started)));
    let parent = pool
        .task()
        .name("parent")
        .submit(move || same.invoke_all(children));
    started.await_arrivals(2);
    let is_parent = |run: &RunningTask| run.info().name().is_some();
    pool.running().into_iter().find(is_parent).unwrap().cancel();
    assert_is!(outcome(parent.unwrap()).unwrap()[..], [Ok(()), Ok(())]);
}

#[test]
fn it_leaves_alone_a_map_that_has_outlived_the_run() {
    let _watchdog = watchdog();
    let pool = fixed(1, 9);
    let (past, mut map) = inside(&pool, |pool| {
        let mut map = pool.map(0..100, |_| current::is_cancelled());
        map.next();
        (pool.running().remove(0), map)
    });
    past.cancel();
    assert!(map.all(|item| matches!(item, Ok(false))));
}

#[test]
fn a_task_inside_a_join_and_its_joiner_are_cancelled_separately() {
    for target in ["outer", "inner"] {
        let pool = fixed(1, 9);
        let (same, own) = (pool.clone(), pool.clone());
        let inner = move || {
            let is_target = |run: &RunningTask| run.info().name() == Some(target);
            own.running().into_iter().find(is_target).unwrap().cancel();
            current::is_cancelled()
        };
        let outer = pool.task().name("outer").submit(move || {
            let inner = same.task().name("inner").submit(inner).unwrap().join();
            (inner.unwrap(), current::is_cancelled())
        });
        let expected = (target == "inner", target == "outer");
        assert_eq!(outcome(outer.unwrap()).unwrap(), expected);
    }
}

#[test]
fn a_series_goes_on_to_its_next_run() {
    let pool = fixed(1, 1);
    let (same, mut seen) = (pool.clone(), Vec::new());
    let series = pool.schedule_until(ms(0), move || {
        if seen.is_empty() {
            same.running()[0].cancel();
        }
        seen.push(current::is_cancelled());
        match seen.len() {
            1 => ControlFlow::Continue(ms(0)),
            _ => ControlFlow::Break(seen.clone()),
        }
    });
    assert_eq!(outcome(series.unwrap()).unwrap(), [true, false]);
}
