//! `on_cancel` and its guard.

use std::future::pending;
use std::sync::{Arc, mpsc};
use std::thread;

use workyard::{TaskHandle, ThreadPoolExecutor, current};

use crate::common::*;
use crate::routes::*;

/// Blocks in a call that only `on_cancel` can end, and returns whether that did.
fn interrupted(after: impl FnOnce()) -> bool {
    let (interrupt, call) = mpsc::channel();
    let _guard = current::on_cancel(move || interrupt.send(()).unwrap());
    after();
    call.recv_timeout(PATIENCE / 2).is_ok()
}

#[test]
fn every_reason_to_stop_interrupts_a_blocking_call() {
    let _watchdog = watchdog();
    type Stop = fn(&ThreadPoolExecutor);
    let cases: [(Options, Stop); 5] = [
        (ACME, |pool| assert_eq!(pool.cancel_tenant("acme"), 1)),
        (PLAIN, |pool| pool.running()[0].cancel()),
        (PLAIN, |pool| _ = pool.shutdown_now()),
        (PLAIN, |pool| _ = pool.drain(NOW)),
        (|task| task.run_within(ms(1)), |_| _ = current::sleep(HOUR)),
    ];
    for (with, stop) in cases {
        for rig in Rig::each(|| sized(1, 9)) {
            let pool = rig.pool.clone();
            // The second closure comes after the request, and so is called at once.
            let body = move || interrupted(|| stop(&pool)) && interrupted(|| ());
            assert!(rig.run(&rig.pool, with, body));
        }
    }
}

#[test]
fn a_batch_that_is_cancelled_interrupts_its_tasks() {
    let _watchdog = watchdog();
    let cases: [fn(&ThreadPoolExecutor, Body, Gate); 3] = [
        |pool, body, gate| {
            let race = [Some(body), None].map(|it| {
                let gate = gate.clone();
                move || {
                    it.as_ref().inspect(|body| body());
                    gate.await_arrivals(1);
                    it.map_or(Ok(()), |_| Err(()))
                }
            });
            pool.invoke_any(race).unwrap();
        },
        |pool, body, gate| {
            let mut group = pool.group();
            group.submit(move || body()).unwrap();
            gate.await_arrivals(1);
        },
        |pool, body, gate| {
            let same = pool.clone();
            let parent = pool.submit(move || same.invoke_all([|| body()])).unwrap();
            gate.await_arrivals(1);
            parent.cancel();
        },
    ];
    for case in cases {
        let (pool, gate, results) = (fixed(2, 9), Gate::new(), Log::new());
        let (started, log) = (gate.clone(), results.clone());
        case(
            &pool,
            Arc::new(move || log.push(interrupted(|| started.meet(1)))),
            gate,
        );
        finish(&pool);
        assert_eq!(results.entries(), [true]);
    }
}

#[test]
fn a_suspended_future_hears_of_every_reason_to_stop() {
    type Stop = fn(&ThreadPoolExecutor, &TaskHandle<()>);
    let cases: [(Stop, _); 4] = [
        (|_, task| _ = task.cancel(), NOW),
        (|pool, _| assert_eq!(pool.cancel_tenant("acme"), 1), NOW),
        (|pool, _| _ = pool.shutdown_now(), NOW),
        (|_, _| (), ms(1)),
    ];
    for (stop, time) in cases {
        let ((pool, driver), calls) = (manual(sized(1, 9)), Counter::new());
        let (call, timer) = (calls.task(), pool.schedule(ms(10), || ()).unwrap());
        let future = async move {
            let _guard = current::on_cancel(call);
            timer.await.unwrap();
            pending().await
        };
        let task = ACME(pool.task())
            .finish_within(ms(50))
            .spawn(future)
            .unwrap();
        driver.advance(ms(49));
        assert_eq!(calls.get(), 0);
        stop(&pool, &task);
        driver.advance(time);
        assert_eq!(calls.get(), 1);
        drop(driver);
        assert_eq!(calls.get(), 1);
    }
}

#[test]
fn a_withdrawn_closure_is_dropped_and_a_panic_in_one_spares_the_rest() {
    let _watchdog = watchdog();
    for rig in Rig::each_manual(|| sized(1, 9)) {
        let body = || {
            let (calls, drops) = (Counter::new(), Counter::new());
            let (call, token) = (calls.task(), drops.token());
            drop(current::on_cancel(move || {
                call();
                drop(token);
            }));
            let (dropped, _panics) = (drops.get(), current::on_cancel(boom));
            (
                interrupted(|| _ = current::sleep(HOUR)),
                calls.get(),
                dropped,
            )
        };
        assert_eq!(
            rig.run(&rig.pool, |task| task.finish_within(ms(5)), body),
            (true, 0, 1)
        );
    }
}

#[test]
fn dropping_the_guard_waits_for_a_closure_that_is_running() {
    let (_watchdog, pool) = (watchdog(), fixed(1, 1));
    let [registered, closure] = [Gate::new(), Gate::new()];
    let (arrive, call) = (registered.clone(), closure.clone());
    let task = pool.submit(move || {
        let _guard = current::on_cancel(call.task());
        arrive.meet(1);
        call.await_arrivals(1);
    });
    let task = task.unwrap();
    registered.await_arrivals(1);
    thread::scope(|threads| {
        threads.spawn(|| task.cancel());
        closure.await_arrivals(1);
        steadily("the guard waits", || !task.is_finished());
        closure.open();
    });
    outcome(task).unwrap();
}

#[test]
fn a_guard_that_outlives_its_run_is_never_called() {
    let ((pool, driver), calls) = (manual(sized(1, 9)), Counter::new());
    let call = calls.task();
    let task = pool
        .task()
        .finish_within(ms(50))
        .submit(|| current::on_cancel(call));
    let guard = task.unwrap().join().unwrap();
    driver.advance(HOUR);
    pool.shutdown_now();
    drop(guard);
    assert_eq!(calls.get(), 0);
}

#[test]
fn a_deadline_interrupts_a_job_that_outlives_its_pool() {
    let _watchdog = watchdog();
    let (pool, driver) = ThreadPoolExecutor::builder().build_driven().unwrap();
    let tasks = [(); 2].map(|()| {
        let task = pool.task().run_within(ms(20));
        task.submit(|| interrupted(|| ())).unwrap()
    });
    let jobs = pool.shutdown_now();
    driver.run();
    assert!(pool.is_terminated());
    jobs.into_iter().for_each(|job| job.run());
    assert_eq!(tasks.map(|task| task.join().unwrap()), [true; 2]);
}
