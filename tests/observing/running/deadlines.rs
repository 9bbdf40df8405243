//! `run_within`.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use workyard::{RejectionPolicy, current};

use crate::common::*;

#[test]
fn it_stops_sleepers_and_spinners_while_every_thread_and_the_timer_are_busy() {
    let timer = Gate::new();
    let hold = timer.clone();
    let builder = sized(3, 0).on_stuck(ms(0), move |_| hold.wait());
    let pool = builder.build().unwrap();
    let gate = occupy(&pool, 1);
    timer.await_arrivals(1);
    let (start, task) = (Instant::now(), || pool.task().run_within(ms(20)));
    let sleeper = task().submit(move || (current::sleep(HOUR).unwrap_err(), start.elapsed()).1);
    let spinner = task().submit(move || {
        eventually("it is told", current::is_cancelled);
        start.elapsed()
    });
    let times = join_all([sleeper.unwrap(), spinner.unwrap()]);
    assert!(times.iter().all(|&time| time >= ms(20)), "{times:?}");
    let stats = pool.stats();
    assert_eq!((stats.overran, stats.completed, stats.cancelled), (2, 2, 0));
    timer.open();
    gate.open();
}

#[test]
fn time_in_the_queue_does_not_count() {
    let (pool, driver) = sized(1, 1).build_driven().unwrap();
    let task = pool.task().run_within(ms(20));
    let handle = task.submit(|| (current::sleep(HOUR).unwrap_err(), Instant::now()).1);
    steadily("it is queued", || pool.stats().queued == 1);
    let start = Instant::now();
    driver.run_pending();
    assert!(outcome(handle.unwrap()).unwrap() - start >= ms(20));
}

#[test]
fn a_task_that_ends_in_time_is_neither_told_nor_counted() {
    let pool = fixed(1, 1);
    for time in [HOUR, Duration::MAX] {
        let handle = pool
            .task()
            .run_within(time)
            .submit(|| current::sleep(ms(1)));
        outcome(handle.unwrap()).unwrap().unwrap();
    }
    assert_eq!(finish(&pool).overran, 0);
}

#[test]
fn each_overrun_in_a_backlog_is_counted_and_none_reaches_the_next_task() {
    for work_stealing in [false, true] {
        let (pool, told) = (
            sized(1, 999).work_stealing(work_stealing).build().unwrap(),
            Log::new(),
        );
        let log = told.clone();
        inside(&pool, move |pool| {
            for has_deadline in [true, false].repeat(100) {
                let (task, log) = (pool.task(), log.clone());
                let task = if has_deadline {
                    task.run_within(ms(0))
                } else {
                    task
                };
                task.execute(move || log.push(current::is_cancelled() == has_deadline))
                    .unwrap();
            }
        });
        assert_eq!(finish(&pool).overran, 100);
        assert_eq!(told.entries(), [true; 200]);
    }
}

#[test]
fn it_reaches_the_tasks_batches_but_not_a_task_that_it_joins() {
    let _watchdog = watchdog();
    let pool = fixed(1, 9);
    let same = pool.clone();
    let parent = pool.task().run_within(ms(20)).submit(move || {
        let slept = same.invoke_all([|| current::sleep(HOUR)]).remove(0);
        let joined = same.submit(current::is_cancelled).unwrap().join();
        (
            matches!(slept, Ok(Ok(()))),
            joined.unwrap(),
            current::is_cancelled(),
        )
    });
    assert_eq!(outcome(parent.unwrap()).unwrap(), (false, false, true));
    assert_eq!(finish(&pool).overran, 1);
}

#[test]
fn it_holds_for_a_task_that_runs_in_its_caller() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let _only_place = pool.try_reserve().unwrap();
    let task = pool.task().rejection_policy(RejectionPolicy::CallerRuns);
    let handle = task.run_within(ms(1)).submit(|| current::sleep(HOUR));
    assert!(outcome(handle.unwrap()).unwrap().is_err() && !current::is_cancelled());
    assert_eq!((pool.stats().caller_ran, pool.stats().overran), (1, 1));
}

#[test]
fn each_run_of_a_series_has_its_own_time() {
    let (pool, start, mut runs) = (fixed(1, 1), Instant::now(), 0);
    let series = pool
        .task()
        .run_within(ms(10))
        .schedule_until(ms(0), move || {
            current::sleep(HOUR).unwrap_err();
            runs += 1;
            match runs {
                3 => ControlFlow::Break(start.elapsed()),
                _ => ControlFlow::Continue(ms(0)),
            }
        });
    assert!(outcome(series.unwrap()).unwrap() >= ms(30));
    assert_eq!(pool.stats().overran, 3);
}
