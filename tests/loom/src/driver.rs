//! A driver always hears of work.

use loom::thread;

use crate::harness::{Gate, Probe, check, finish, fixed, race};

/// The loop runs only when it is called back, and the task arrives while it is parking again.
#[test]
fn submit_against_the_driver_parking() {
    check(3, || {
        let (pool, driver) = fixed(1).build_driven().unwrap();
        let (called, submitter) = (Gate::default(), pool.clone());
        driver.on_work(called.opener());
        pool.execute(|| ()).unwrap();
        race();
        let submitter = thread::spawn(move || submitter.execute(|| ()).unwrap());
        let mut ran = 0;
        while ran < 2 {
            called.wait();
            ran += driver.run_pending();
        }
        submitter.join().unwrap();
        drop(driver);
        finish(&pool);
    });
}

#[test]
fn submit_against_the_callback_being_set() {
    check(3, || {
        let (pool, driver) = fixed(1).build_driven().unwrap();
        let (called, submitter) = (Gate::default(), pool.clone());
        race();
        let submitter = thread::spawn(move || submitter.execute(|| ()).unwrap());
        driver.on_work(called.opener());
        called.wait();
        assert_eq!(driver.run_pending(), 1);
        submitter.join().unwrap();
        drop(driver);
        finish(&pool);
    });
}

#[test]
fn shutdown_against_a_running_driver() {
    check(2, || {
        let (pool, driver) = fixed(1).build_driven().unwrap();
        let (probe, owner) = (Probe::default(), pool.clone());
        let task = probe.task();
        race();
        let owner = thread::spawn(move || {
            owner.execute(task).unwrap();
            owner.shutdown();
        });
        driver.run();
        probe.assert_ran(true);
        owner.join().unwrap();
        finish(&pool);
    });
}

#[test]
fn a_driver_being_dropped_against_a_permit_being_dropped() {
    check(2, || {
        let (pool, driver) = fixed(1).build_driven().unwrap();
        let permit = pool.try_reserve().unwrap();
        race();
        let holder = thread::spawn(move || drop(permit));
        drop(driver);
        holder.join().unwrap();
        assert!(pool.is_terminated());
        finish(&pool);
    });
}
