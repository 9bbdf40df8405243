//! Each poll goes through priorities, limits, shares, tenants and order keys.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use workyard::{Priority, SubmitError, TaskError};

use super::remote::{Remote, await_suspended};
use crate::common::*;

#[test]
fn a_woken_future_goes_to_the_back_of_its_own_priority() {
    let ((pool, driver), order) = (sized(1, 9).build_driven().unwrap(), Log::new());
    let remotes = [Priority::Low, Priority::Normal, Priority::High].map(|priority| {
        let (remote, log) = (Remote::new(), order.clone());
        let future = remote.future_with(move |poll| log.push(format!("{priority:?} {poll}")));
        pool.task().priority(priority).spawn(future).unwrap();
        remote
    });
    driver.run_pending();
    pool.execute(order.task("before".into())).unwrap();
    remotes.iter().for_each(Remote::release);
    pool.execute(order.task("after".into())).unwrap();
    driver.run_pending();
    let expected = "High 1,Normal 1,Low 1,High 2,before,Normal 2,after,Low 2";
    assert_eq!(order.entries().join(","), expected);
}

#[test]
fn a_limit_counts_a_future_only_while_it_is_polled() {
    for kind in ["workload", "exclusive", "tenant"] {
        let (pool, remote, gate) = (fixed(2, 9), Remote::new(), Gate::new());
        let workload = match kind {
            "workload" => pool.workload(kind).max_concurrency(1),
            "tenant" => pool.workload(kind).max_concurrency_per_tenant(1),
            _ => pool.workload(kind),
        };
        let workload = workload.build().unwrap();
        let task = || match kind {
            "exclusive" => workload.task().exclusive(),
            "tenant" => workload.task().tenant("acme"),
            _ => workload.task(),
        };
        let handle = task().spawn(remote.future()).unwrap();
        await_suspended(&pool, 1);
        task().execute(gate.task()).unwrap();
        gate.await_arrivals(1);
        remote.release();
        inside(&pool, |_| ());
        steadily(kind, || remote.counts() == (1, 0));
        gate.open();
        outcome(handle).unwrap();
        assert_eq!(remote.counts(), (2, 1));
    }
}

#[test]
fn a_poll_keeps_off_a_reserved_thread() {
    let (pool, remote) = (fixed(2, 9), Remote::new());
    let health = pool.workload("health").reserved_threads(1).build().unwrap();
    let handle = remote.suspend_on(&pool);
    let gate = occupy(&pool, 1);
    remote.release();
    outcome(health.spawn(yield_now()).unwrap()).unwrap();
    steadily("it waits", || remote.counts() == (1, 0));
    gate.open();
    outcome(handle).unwrap();
}

#[test]
fn polls_are_charged_to_the_workloads_shares() {
    let (pool, order) = (fixed(1, 9), Log::new());
    let gate = occupy(&pool, 1);
    let handles = [("small", 1), ("large", 10_000)].map(|(name, shares)| {
        let (workload, log) = (pool.workload(name).shares(shares), order.clone());
        let polls = async move {
            for _ in 0..20 {
                log.push(name);
                std::thread::sleep(ms(1));
                yield_now().await;
            }
        };
        workload.build().unwrap().spawn(polls).unwrap()
    });
    gate.open();
    join_all(handles);
    // Taking turns would give the small one ten of these.
    let first = &order.entries()[..20];
    assert!(
        first.iter().filter(|&&it| it == "small").count() <= 4,
        "{first:?}"
    );
}

#[test]
fn a_future_that_always_yields_starves_nothing_of_its_priority() {
    for work_stealing in [false, true] {
        let pool = sized(1, 99).work_stealing(work_stealing).build().unwrap();
        let (other, stop) = (
            pool.workload("other").build().unwrap(),
            Arc::new(AtomicBool::new(false)),
        );
        let is_stopped = Arc::clone(&stop);
        let spinner = pool.spawn(async move {
            while !is_stopped.load(SeqCst) {
                yield_now().await;
            }
        });
        for _ in 0..20 {
            join_all(queue(&pool, 3));
            outcome(other.submit(|| ()).unwrap()).unwrap();
            outcome(pool.task().tenant(1).submit(|| ()).unwrap()).unwrap();
            join_all(inside(&pool, |pool| queue(pool, 3)));
        }
        stop.store(true, SeqCst);
        outcome(spinner.unwrap()).unwrap();
    }
}

#[test]
fn a_tenants_suspended_futures_leave_room_for_other_tenants() {
    let (pool, driver) = sized(1, 7).build_driven().unwrap();
    let flood = || pool.task().tenant("flood").spawn(Remote::new().future());
    let accepted = std::iter::from_fn(|| flood().inspect(|_| _ = driver.run_pending()).ok());
    let handles = Vec::from_iter(accepted);
    assert_eq!((handles.len(), pool.stats().suspended), (4, 4));
    pool.task().tenant("other").execute(|| ()).unwrap();
    assert_is!(flood(), Err(SubmitError::Full));
    handles.iter().for_each(|handle| _ = handle.cancel());
    flood().unwrap();
}

#[test]
fn a_future_keeps_its_order_key_until_it_is_dropped_however_it_ends() {
    for way in ["returns", "panics", "suspended", "woken", "polled"] {
        let ((pool, driver), remote) = (sized(1, 9).build_driven().unwrap(), Remote::new());
        let (same, seen) = (pool.clone(), remote.clone());
        let future = remote.future_with(move |poll| match (poll, way) {
            (3, "panics") => boom(),
            (3, "polled") => same.running()[0].cancel(),
            _ => (),
        });
        let first = pool.task().in_order("doc").spawn(future).unwrap();
        let urgent = pool.task().in_order("doc").priority(Priority::High);
        let second = urgent.submit(move || seen.counts().1).unwrap();
        pool.task().in_order("other").execute(|| ()).unwrap();
        assert_eq!(driver.run_pending(), 2);
        remote.wake();
        assert_eq!((driver.run_pending(), second.is_finished()), (1, false));
        match way {
            "returns" => remote.release(),
            "suspended" => _ = first.cancel(),
            "woken" => _ = (remote.wake(), first.cancel()),
            _ => remote.wake(),
        }
        while driver.run_pending() > 0 {}
        assert!(first.is_finished(), "{way}");
        assert_eq!(outcome(second).unwrap(), 1, "{way}");
    }
}

#[test]
fn a_woken_future_stays_ahead_in_its_key_when_the_workloads_priority_changes() {
    let ((pool, driver), remote) = (sized(1, 9).build_driven().unwrap(), Remote::new());
    let (workload, seen) = (pool.workload("docs").build().unwrap(), remote.clone());
    workload.task().in_order(1).spawn(remote.future()).unwrap();
    let second = workload.task().in_order(1).submit(move || seen.counts());
    driver.run_pending();
    remote.release();
    workload
        .reconfigure(|it| it.priority = Priority::High)
        .unwrap();
    while driver.run_pending() > 0 {}
    assert_eq!(outcome(second.unwrap()).unwrap(), (2, 1));
}

#[test]
fn shutdown_now_hands_back_in_order_the_tasks_behind_a_futures_key() {
    for is_woken in [false, true] {
        let ((pool, driver), remote) = (sized(1, 9).build_driven().unwrap(), Remote::new());
        let first = pool.task().in_order(1).spawn(remote.future()).unwrap();
        for (name, priority) in [("a", Priority::Low), ("b", Priority::High)] {
            let task = pool.task().in_order(1).name(name).priority(priority);
            task.execute(|| ()).unwrap();
        }
        driver.run_pending();
        if is_woken {
            remote.wake();
        }
        let jobs = pool.shutdown_now();
        let names = jobs.iter().map(|job| job.info().name().unwrap());
        assert_eq!(Vec::from_iter(names), ["a", "b"]);
        assert_is!(outcome(first), Err(TaskError::Cancelled));
    }
}
