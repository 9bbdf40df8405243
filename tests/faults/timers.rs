//! Scheduled tasks are counted, cancelled and bounded by their own workload.

use std::ops::ControlFlow;
use std::sync::mpsc;
use std::time::Duration;

use workyard::{SubmitError, TaskError, TaskHandle};

use crate::common::*;

/// Returns once the timer has dealt with everything that was due. It takes alarms in order.
fn await_timer(pool: &workyard::ThreadPoolExecutor) {
    let other = pool.workload("later").queue_capacity(1).build().unwrap();
    let marker = other.schedule(ms(1), || ()).unwrap();
    eventually("the later task is due", || other.stats().queued == 1);
    assert!(marker.cancel());
}

#[test]
fn a_series_that_waits_for_a_place_is_counted_and_never_handed_back() {
    let (pool, runs) = (fixed(1, 0), Counter::new());
    let gate = occupy(&pool, 1);
    let series = [
        pool.schedule_at_fixed_rate(Duration::ZERO, ms(1), runs.task())
            .unwrap(),
        pool.schedule_with_fixed_delay(Duration::ZERO, ms(1), runs.task())
            .unwrap(),
    ];
    await_timer(&pool);
    assert_eq!((pool.stats().scheduled, pool.stats().queued), (2, 0));
    assert!(pool.shutdown_now().is_empty());
    assert!(series.iter().all(|series| series.is_finished()));
    gate.open();
    assert_eq!((finish(&pool).scheduled, runs.get()), (0, 0));
}

#[test]
fn a_due_task_that_waits_for_a_place_is_counted_until_it_runs_or_is_cancelled() {
    let pool = fixed(1, 0);
    let gate = occupy(&pool, 1);
    let kept = pool.schedule(ms(1), || 1).unwrap();
    let dropped = pool
        .schedule_until(ms(1), || ControlFlow::Break(2))
        .unwrap();
    await_timer(&pool);
    assert_eq!(pool.stats().scheduled, 2);
    assert!(dropped.cancel());
    assert_is!(outcome(dropped), Err(TaskError::Cancelled));
    assert_eq!(pool.stats().scheduled, 1);
    gate.open();
    assert_eq!(outcome(kept).unwrap(), 1);
    assert_eq!(pool.stats().scheduled, 0);
}

#[test]
fn each_workload_may_schedule_up_to_the_bound() {
    let pool = sized(1, 8).max_scheduled(10).build().unwrap();
    let [a, b] = ["a", "b"].map(|name| pool.workload(name).build().unwrap());
    for workload in [&a, &b, &*pool] {
        let tasks = Vec::from_iter((0..10).map(|_| workload.schedule(HOUR, || ()).unwrap()));
        assert_is!(workload.schedule(HOUR, || ()), Err(SubmitError::Full));
        assert!(tasks[0].cancel());
        workload.schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap();
        assert_is!(workload.schedule(HOUR, || ()), Err(SubmitError::Full));
    }
    assert_eq!(pool.stats().scheduled, 30);
}

#[test]
fn a_series_that_a_join_ran_goes_to_the_back_of_the_queue() {
    let (pool, log, joining) = (fixed(2, 8), Log::new(), Gate::new());
    let (gate, workload) = (occupy(&pool, 1), limited(&pool, 2));
    let (send, receive) = mpsc::channel::<TaskHandle<()>>();
    let pause = joining.task();
    let joiner = pool.submit(move || {
        pause();
        receive.recv().unwrap().join().unwrap();
    });
    joining.await_arrivals(1);

    workload.execute(log.task("ahead")).unwrap();
    let (same, runs) = (workload.clone(), log.clone());
    let series = workload.schedule_until(Duration::ZERO, move || {
        if runs.entries().contains(&"first run") {
            runs.push("second run");
            return ControlFlow::Break(());
        }
        runs.push("first run");
        // In a serial workload the joiner leaves the second run to its turn.
        same.reconfigure(|it| it.max_concurrency = Some(1)).unwrap();
        ControlFlow::Continue(Duration::ZERO)
    });
    eventually("the series is queued", || workload.stats().queued == 2);
    workload.execute(log.task("behind")).unwrap();
    send.send(series.unwrap()).unwrap();
    joining.open();
    eventually("the series is queued again", || {
        let stats = workload.stats();
        stats.completed > 0 && stats.scheduled == 0
    });
    gate.open();
    outcome(joiner.unwrap()).unwrap();
    assert_eq!(
        log.entries(),
        ["first run", "ahead", "behind", "second run"]
    );
}
