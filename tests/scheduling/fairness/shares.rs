//! Workloads divide the threads' time by their shares.

use workyard::{Priority, ThreadPoolExecutor, Workload};

use super::setups::{driven, on_each_kind};
use super::timesheet::Timesheet;
use crate::common::*;

fn with_shares(pool: &ThreadPoolExecutor, name: &str, shares: u32) -> Workload {
    pool.workload(name).shares(shares).build().unwrap()
}

/// Queues 40 ms of long tasks in one workload, and 25 ms of short ones in the other.
fn fill(lengthy: &Workload, brief: &Workload) -> Timesheet {
    let sheet = Timesheet::new();
    (0..10).for_each(|_| lengthy.execute(sheet.task(0, ms(4))).unwrap());
    (0..100).for_each(|_| brief.execute(sheet.task(1, ms(1) / 4)).unwrap());
    sheet
}

#[test]
fn time_is_divided_by_shares_and_unset_is_100() {
    for shares in [25, 100, 400] {
        let (pool, driver) = driven(1000);
        let sheet = fill(&with_shares(&pool, "lengthy", shares), &pool);
        driver.run_pending();
        sheet.assert_divided([shares, 100]);
    }
}

#[test]
fn shares_that_are_set_live_apply_to_queued_tasks() {
    let _watchdog = watchdog();
    on_each_kind(1, 1000, |pool, workload| {
        let stuck = Gate::new();
        pool.workload("stuck")
            .build()
            .unwrap()
            .execute(stuck.task())
            .unwrap();
        stuck.await_arrivals(1);
        let sheet = fill(&pool.workload("lengthy").build().unwrap(), workload);
        workload
            .reconfigure(|config| config.shares = Some(300))
            .unwrap();
        stuck.open();
        pool.wait_idle();
        sheet.assert_divided([100, 300]);
    });
}

#[test]
fn workloads_that_set_no_shares_take_turns_even_beside_an_idle_one_that_does() {
    let ((pool, driver), log) = (driven(100), Log::new());
    let _idle = with_shares(&pool, "idle", 500);
    let other = with_shares(&pool, "other", 10_000);
    other.reconfigure(|config| config.shares = None).unwrap();
    (0..3).for_each(|_| pool.execute(log.task(0)).unwrap());
    (0..3).for_each(|_| other.execute(log.task(1)).unwrap());
    driver.run_pending();
    assert_eq!(log.entries(), [0, 1, 0, 1, 0, 1]);
}

#[test]
fn priority_comes_before_shares() {
    let ((pool, driver), log) = (driven(100), Log::new());
    let low = pool
        .workload("low")
        .shares(10_000)
        .priority(Priority::Low)
        .build()
        .unwrap();
    let normal = with_shares(&pool, "normal", 1);
    low.execute(log.task("low")).unwrap();
    (0..2).for_each(|_| normal.execute(log.task("normal")).unwrap());
    driver.run_pending();
    assert_eq!(log.entries(), ["normal", "normal", "low"]);
}

#[test]
fn a_task_that_is_still_running_counts() {
    let pool = fixed(2, 100);
    let [slow, quick] = ["slow", "quick"].map(|name| with_shares(&pool, name, 100));
    let (other, stuck) = (occupy(&pool, 1), Gate::new());
    (0..5).for_each(|_| slow.execute(stuck.task()).unwrap());
    stuck.await_arrivals(1);
    let task = quick.submit(|| ()).unwrap();
    other.open();
    outcome(task).unwrap();
    stuck.open();
}

#[test]
fn idle_time_earns_no_credit() {
    let ((pool, driver), log) = (driven(1000), Log::new());
    let [busy, idle] = ["busy", "idle"].map(|name| with_shares(&pool, name, 100));
    let work = || std::thread::sleep(ms(1));
    (0..100).for_each(|_| busy.execute(work).unwrap());
    let began = std::time::Instant::now();
    driver.run_pending();
    // This bounds the time of any one of those runs, for which `busy` may still have to wait.
    let longest = began.elapsed() - ms(99);
    for _ in 0..50 {
        idle.execute(work).unwrap();
        idle.execute(log.task("idle")).unwrap();
    }
    busy.execute(log.task("busy")).unwrap();
    driver.run_pending();
    let ahead = log.entries().iter().position(|&it| it == "busy").unwrap();
    assert!(ms(ahead as u64) <= longest + ms(2), "{ahead} went first");
}

#[test]
fn no_thread_idles_to_keep_a_ratio() {
    let pool = fixed(4, 100);
    let (_large, small) = (
        with_shares(&pool, "large", 10_000),
        with_shares(&pool, "small", 1),
    );
    let gate = Gate::new();
    (0..4).for_each(|_| small.execute(gate.task()).unwrap());
    gate.await_arrivals(4);
    gate.open();
}

#[test]
fn no_task_goes_to_a_deque_while_a_workload_sets_shares() {
    let pool = sized(1, 100).work_stealing(true).build().unwrap();
    let order = || {
        let log = Log::new();
        let tasks = [0, 1, 2].map(|n| log.task(n));
        inside(&pool, |pool| {
            tasks
                .into_iter()
                .for_each(|task| pool.execute(task).unwrap())
        });
        pool.wait_idle();
        log.entries()
    };
    let divided = with_shares(&pool, "divided", 100);
    assert_eq!(order(), [0, 1, 2]);
    drop(divided);
    assert_eq!(order(), [2, 1, 0]);
}

#[test]
fn shares_out_of_range_are_an_error_that_names_the_workload_and_the_mend() {
    let pool = fixed(1, 1);
    let api = with_shares(&pool, "api", 1);
    for shares in [0, 10_001] {
        let built = pool.workload("api 2").shares(shares).build().unwrap_err();
        let edited = api.reconfigure(|it| it.shares = Some(shares)).unwrap_err();
        for error in [built, edited] {
            let text = error.to_string();
            assert_eq!(error.field(), "shares");
            assert!(
                text.contains("\"api") && text.contains("between 1 and 10000"),
                "{text}"
            );
        }
    }
    assert_eq!(api.config().shares, Some(1));
}
