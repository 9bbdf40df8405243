//! Stopping within a time limit.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use workyard::{Job, ThreadPoolExecutor};

use crate::common::*;
use crate::routes::*;

const DRAINS: [fn(&ThreadPoolExecutor, Duration) -> Vec<Job>; 2] = [
    |pool, time| pool.drain(time),
    |pool, time| block_on(pool.drain_async(time)),
];

#[test]
fn a_drain_with_time_enough_runs_all_that_was_accepted() {
    let _watchdog = watchdog();
    for (drain, time) in DRAINS
        .into_iter()
        .flat_map(|it| [(it, HOUR), (it, Duration::MAX)])
    {
        let (pool, ran) = (fixed(1, 99), Counter::new());
        let same = pool.clone();
        pool.execute(move || eventually("the drain", || same.is_shutdown()))
            .unwrap();
        let kept =
            Vec::from_iter(detached_routes().map(|it| it.1(&pool, ACME, Arc::new(ran.task()))));
        assert_eq!((drain(&pool, time).len(), ran.get()), (0, kept.len()));
        assert!(pool.is_terminated() && drain(&pool, time).is_empty());
    }
}

#[test]
fn a_drain_that_runs_out_of_time_returns_what_did_not_run() {
    let _watchdog = watchdog();
    for drain in DRAINS {
        let (pool, ran) = (fixed(1, 99), Counter::new());
        let stuck = occupy(&pool, 1);
        let send = |it: Route| it.1(&pool, ACME, Arc::new(ran.task())).unwrap();
        let kept = Vec::from_iter(announced(&[REFUSABLE]).map(send));
        let jobs = drain(&pool, ms(5));
        assert!(ran.get() == 0 && jobs.iter().all(|it| it.info().tenant() == Some("acme")));
        jobs.into_iter().for_each(Job::run);
        assert_eq!(ran.get(), kept.len());
        stuck.open();
        finish(&pool);
    }
}

#[test]
fn an_async_drain_keeps_to_a_manual_clock() {
    let (pool, driver) = manual(sized(1, 9));
    let future = pool.spawn(std::future::pending::<()>()).unwrap();
    let mut drain = pin!(pool.drain_async(HOUR));
    pending(&mut drain);
    driver.advance(HOUR - ms(1));
    let wakes = pending(&mut drain);
    driver.advance(ms(1));
    assert!(wakes.get() > 0 && ready(drain).is_empty() && future.is_finished());
}
