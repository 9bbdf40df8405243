//! The manual clock.

use std::pin::pin;

use workyard::{Builder, Growth, RejectionPolicy, Settings, SubmitError, current};

use crate::common::*;
use crate::routes::*;

#[test]
fn advance_runs_everything_as_it_comes_due_in_order() {
    let ((pool, driver), ran) = (manual(sized(1, 0)), Log::new());
    for millis in [30, 10, 41, 40] {
        pool.schedule(ms(millis), ran.task(millis)).unwrap();
    }
    let (same, child) = (pool.clone(), ran.task(25));
    let parent = move || current::sleep(ms(5)).map(|()| same.schedule(ms(5), child));
    pool.schedule(ms(15), parent).unwrap();
    assert_eq!((driver.run_pending(), driver.advance(ms(9))), (0, 0));
    assert_eq!(
        (driver.advance(ms(31)), ran.entries()),
        (5, vec![10, 25, 30, 40])
    );
}

#[test]
fn what_a_task_schedules_with_no_delay_runs_before_the_clock_moves() {
    let ((pool, driver), ran) = (manual(sized(1, 9)), Log::new());
    let (same, child) = (pool.clone(), ran.task("child"));
    pool.schedule(ms(1), ran.task("later")).unwrap();
    pool.submit(move || same.task().start_within(ms(1)).schedule(NOW, child))
        .unwrap();
    assert_eq!(
        (driver.advance(HOUR), ran.entries()),
        (3, vec!["child", "later"])
    );
}

#[test]
fn a_future_that_waits_for_a_place_gives_up_by_the_clock() {
    let (pool, driver) = manual(sized(1, 0).rejection_policy(RejectionPolicy::Block(HOUR)));
    let (_place, mut waiting) = (pool.try_reserve().unwrap(), pin!(pool.submit_async(|| ())));
    let wakes = pending(&mut waiting);
    driver.advance(HOUR - ms(1));
    assert_eq!(wakes.get(), 0);
    driver.advance(ms(1));
    assert_eq!(wakes.get(), 1);
    assert_is!(ready(waiting), Err(SubmitError::Full));
}

#[test]
fn a_task_that_sleeps_for_ever_is_found_stuck() {
    let _watchdog = watchdog();
    let (send, result) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let (pool, _driver) = manual(sized(1, 0).on_stuck(HOUR, |it| it.cancel()));
        let task = pool.submit(|| current::sleep(std::time::Duration::MAX));
        send.send(task.unwrap().join().unwrap())
    });
    assert_is!(result.recv_timeout(PATIENCE), Ok(Err(_)));
}

#[test]
fn production_settings_are_taken_and_start_no_thread() {
    in_own_process(|| {
        let (_watchdog, mut settings) = (watchdog(), Settings::default());
        let pool = &mut settings.pool;
        (pool.core_threads, pool.max_threads) = (8, 64);
        (pool.growth, pool.max_wait) = (Growth::Adaptive, ms(500));
        let db = settings.workload("db");
        (db.reserved_threads, db.max_concurrency) = (4, Some(16));
        let builder = || {
            let builder = Builder::default().name("manual").settings(settings.clone());
            builder.work_stealing(true).on_stuck(ms(5), |_| ())
        };
        for rig in Rig::each_manual(builder) {
            rig.pool.apply(&settings).unwrap();
            rig.pool.prestart_core_threads().unwrap();
            let db = rig.pool.find_workload("db").unwrap();
            let body = || current::sleep(HOUR).map_err(|_| thread_id());
            assert_eq!(
                rig.run(&db, |task| task.finish_within(ms(50)), body),
                Err(thread_id())
            );
            #[cfg(target_os = "linux")]
            assert_eq!(OsThread::named("manual"), []);
        }
    });
}
