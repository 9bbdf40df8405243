//! A workload as a tower service, alone and under tower's own layers.
#![cfg(feature = "tower")]

use std::task::Poll;

use tower::load_shed::error::Overloaded;
use tower::timeout::error::Elapsed;
use tower::{Service, ServiceBuilder, ServiceExt};
use workyard::{RejectionPolicy, SubmitError, TaskError, current};

use crate::common::*;

fn double(n: u32) -> u32 {
    n * 2
}

#[test]
fn requests_run_on_the_workload() {
    let pool = sized(1, 0).name("pool").build().unwrap();
    let db = pool.workload("db").build().unwrap();
    let service = db.service(|n: u32| (n, std::thread::current().name().map(String::from)));
    assert_eq!(
        block_on(service.oneshot(7)).unwrap(),
        (7, Some("pool-1".into()))
    );
    assert_eq!(db.stats().completed, 1);
}

#[test]
fn readiness_holds_exactly_one_place_until_the_service_is_dropped() {
    let pool = fixed(1, 1);
    let mut service = pool.service(double);
    ready(service.ready()).unwrap();
    ready(service.ready()).unwrap();
    let _other = pool.try_reserve().unwrap();
    assert!(matches!(pool.try_reserve(), Err(SubmitError::Full)));

    let mut clone = service.clone();
    let wakes = pending(&mut clone.ready());
    drop(service);
    assert!(wakes.get() > 0);
    assert_eq!(block_on(clone.oneshot(4)).unwrap(), 8);
}

#[test]
fn a_full_workload_is_pending_whatever_its_policy() {
    let pool = sized(1, 0)
        .rejection_policy(RejectionPolicy::CallerRuns)
        .build()
        .unwrap();
    let gate = occupy(&pool, 1);
    let mut response = Box::pin(pool.service(double).oneshot(1));
    pending(&mut response);
    gate.open();
    assert_eq!(block_on(response).unwrap(), 2);
    assert_eq!(pool.stats().caller_ran, 0);
}

#[test]
fn dropping_the_response_cancels_a_queued_task() {
    let pool = fixed(1, 1);
    let gate = occupy(&pool, 1);
    let drops = Counter::new();
    let mut service = pool.service(|_: Token| unreachable!());
    drop(ready(service.ready()).unwrap().call(drops.token()));
    assert_eq!((drops.get(), pool.stats().cancelled), (1, 1));
    ready(service.ready()).unwrap();
    gate.open();
}

#[test]
fn dropping_the_response_signals_a_running_task() {
    let (pool, started) = (fixed(1, 0), Gate::new());
    let mut service = pool.service(|started: Gate| {
        started.meet(1);
        current::sleep(HOUR)
    });
    let response = ready(service.ready()).unwrap().call(started.clone());
    started.await_arrivals(1);
    drop(response);
    assert_eq!(finish(&pool).completed, 1);
}

#[test]
fn a_panic_fails_one_request_only() {
    let mut service = fixed(1, 0).service(|fail: bool| if fail { boom() } else { 1 });
    assert!(matches!(
        block_on((&mut service).oneshot(true)),
        Err(TaskError::Panicked(_))
    ));
    assert_eq!(block_on(service.oneshot(false)).unwrap(), 1);
}

#[test]
fn a_clone_keeps_the_start_deadline() {
    let pool = fixed(1, 1);
    let gate = occupy(&pool, 1);
    let service = pool.service(double).start_within(ms(1));
    assert!(matches!(
        block_on(service.clone().oneshot(1)),
        Err(TaskError::Expired)
    ));
    gate.open();
}

#[test]
fn shutdown_fails_a_ready_service_and_a_waiting_one() {
    let pool = fixed(1, 0);
    let (mut first, mut second) = (pool.service(double), pool.service(double));
    ready(first.ready()).unwrap();
    let wakes = pending(&mut second.ready());
    pool.shutdown();

    assert!(wakes.get() > 0);
    let errors = [
        ready(first.call(1)).unwrap_err(),
        ready(second.ready()).unwrap_err(),
        ready(second.ready()).unwrap_err(),
    ];
    for error in errors {
        assert!(
            matches!(error, TaskError::Refused(SubmitError::ShutDown)),
            "{error}"
        );
    }
}

#[test]
fn a_call_without_readiness_takes_a_free_place_or_is_refused() {
    let pool = fixed(1, 0);
    let mut service = pool.service(double);
    let permit = pool.try_reserve().unwrap();
    let refused = poll_once(&mut service.call(1));
    assert!(matches!(
        refused,
        Poll::Ready(Err(TaskError::Refused(SubmitError::Full)))
    ));

    // The place goes to the service's own turn in the line, which must not shut it out.
    pending(&mut service.ready());
    drop(permit);
    assert_eq!(block_on(service.call(2)).unwrap(), 4);
}

#[test]
fn load_shed_refuses_while_the_workload_is_full_and_then_recovers() {
    let pool = fixed(1, 0);
    let only_place = pool.try_reserve().unwrap();
    let mut service = ServiceBuilder::new()
        .load_shed()
        .service(pool.service(double));
    assert!(
        ready((&mut service).oneshot(1))
            .unwrap_err()
            .is::<Overloaded>()
    );
    drop(only_place);
    assert_eq!(block_on(service.oneshot(2)).unwrap(), 4);
}

#[tokio::test]
async fn buffer_feeds_many_callers_through_one_place() {
    let _watchdog = watchdog();
    let service = ServiceBuilder::new()
        .buffer(4)
        .service(fixed(1, 0).service(double));
    let callers: Vec<_> = (0..200)
        .map(|n| tokio::spawn(service.clone().oneshot(n)))
        .collect();
    for (n, caller) in (0..).zip(callers) {
        assert_eq!(caller.await.unwrap().unwrap(), n * 2);
    }
}

#[tokio::test]
async fn timeout_cancels_the_task() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    let gate = occupy(&pool, 1);
    let service = ServiceBuilder::new()
        .timeout(ms(1))
        .service(pool.service(double));
    assert!(service.oneshot(1).await.unwrap_err().is::<Elapsed>());
    assert_eq!(pool.stats().cancelled, 1);
    gate.open();
}

#[test]
fn a_service_can_be_shared_between_threads_as_axum_requires() {
    let service = fixed(1, 0).service(double);
    let ask = || block_on(service.clone().oneshot(3)).unwrap();
    assert_eq!(
        std::thread::scope(|threads| threads.spawn(ask).join().unwrap()),
        6
    );
}

#[test]
fn each_request_gets_the_options_that_are_chosen_for_it_on_a_clone_too() {
    let _watchdog = watchdog();
    let (pool, _driver) = sized(1, 5).build_driven().unwrap();
    let service = pool.service(|path: &'static str| path.len());
    let service = service.options(|&path, task| match path {
        "/health" => task.name(path).priority(workyard::Priority::High),
        _ => task.name(path),
    });
    let _responses = ["/report", "/health"].map(|path| service.clone().call(path));
    let jobs = pool.shutdown_now();
    let names = Vec::from_iter(jobs.iter().map(|job| job.info().name()));
    assert_eq!(names, [Some("/health"), Some("/report")]);
}
