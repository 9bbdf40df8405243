//! Every refusal has its reason.

use std::time::Duration;

use workyard::{Overload, RejectionPolicy, Stats, SubmitError, TaskError, current};

use crate::common::*;
use crate::events::Events;
use crate::routes::*;

const SECOND: Duration = ms(1000);

/// The capacity, the `max_wait` and the options with which a flood meets each reason.
const FLOODS: [(Overload, usize, Duration, Options); 4] = [
    (Overload::Capacity, 6, Duration::MAX, |task| {
        task.no_tenant()
    }),
    (Overload::Tenant, 12, Duration::MAX, ACME),
    (Overload::OrderKey, 999, SECOND, |task| task.in_order(1)),
    (Overload::MaxWait, 999, SECOND, PLAIN),
];

fn count(stats: Stats, reason: Overload) -> u64 {
    match reason {
        Overload::Capacity => stats.rejected_for_capacity,
        Overload::Tenant => stats.rejected_for_tenant,
        Overload::OrderKey => stats.rejected_for_order_key,
        _ => stats.rejected_for_max_wait,
    }
}

#[test]
fn each_reason_has_its_counter_and_one_event() {
    Events::capture(|events| {
        for (reason, capacity, max_wait, with) in FLOODS {
            for (_, send) in announced(&[REFUSABLE]) {
                let (pool, driver) = manual(sized(1, capacity).max_wait(max_wait));
                for _ in 0..10 {
                    let _kept = send(&pool, with, work(100)).unwrap();
                    driver.advance(ms(100));
                }
                let mut kept = Vec::new();
                events.one(&[&format!("reason={reason}")], || {
                    kept.extend((0..99).map_while(|_| send(&pool, with, work(100)).ok()));
                });
                assert_eq!((pool.stats().rejected, count(pool.stats(), reason)), (1, 1));
                if matches!(reason, Overload::Tenant | Overload::OrderKey) {
                    let other = send(&pool, |task| task.tenant("other"), work(100));
                    assert!(other.is_ok(), "{reason} means that others get in");
                }
            }
        }
    });
}

#[test]
fn a_refusal_says_why_and_for_how_long() {
    let _watchdog = watchdog();
    for (reason, capacity, max_wait, with) in FLOODS {
        let (pool, driver) = manual(sized(1, capacity).max_wait(max_wait));
        let slow = || _ = current::sleep(ms(100));
        for _ in 0..10 {
            with(pool.task()).execute(slow).unwrap();
            driver.advance(ms(100));
        }
        let same = pool.clone();
        let flood = move || {
            let task = || with(same.task());
            (0..99).try_for_each(|_| task().execute(slow)).unwrap_err();
            let (refused, told) = (task().try_submit(slow).unwrap_err(), Log::new());
            let log = told.clone();
            let handler = RejectionPolicy::custom(move |_, it| {
                log.push((it.overload(), it.retry_after()));
                Ok(())
            });
            task().rejection_policy(handler).execute(slow).unwrap();
            told.push((refused.overload(), refused.retry_after()));
            told.entries()
        };
        let told = pool.submit(flood).unwrap().join().unwrap();
        assert_eq!(told.len(), 2);
        for (overload, retry_after) in told {
            assert_eq!(overload, Some(reason));
            assert_is!(retry_after, Some(time) if time > NOW && time <= SECOND);
        }
        pool.shutdown();
        let closed = pool.try_submit(slow).unwrap_err();
        assert_eq!((closed.overload(), closed.retry_after()), (None, None));
    }
}

#[test]
fn a_tenant_that_floods_max_wait_is_told_so_and_others_get_in() {
    let (pool, driver) = manual(sized(1, 999).max_wait(SECOND));
    let slow = || _ = current::sleep(ms(100));
    let refusal = |name| pool.task().tenant(name).try_submit(slow).err()?.overload();
    for _ in 0..10 {
        assert_eq!(refusal("flood"), None);
        driver.advance(ms(100));
    }
    let flood = (0..99).fold(None, |_, _| refusal("flood"));
    assert_eq!((flood, refusal("quiet")), (Some(Overload::Tenant), None));
}

#[test]
fn shares_out_of_range_are_refused_and_are_no_overload() {
    let _watchdog = watchdog();
    let cases: [Options; 2] = [
        |task| ACME(task).tenant_shares(0),
        |task| task.tenant_shares(10_001),
    ];
    for (_, send) in detached_routes() {
        let pool = fixed(1, 99);
        let gate = occupy(&pool, 1);
        for with in cases {
            queue(&pool, 3);
            let error = send(&pool, with, work(0)).unwrap_err();
            assert_is!(error, TaskError::Refused(SubmitError::InvalidShares));
        }
        gate.open();
        assert_eq!(finish(&pool).rejected, 0);
    }
}

#[cfg(feature = "tower")]
#[test]
fn a_service_that_decides_at_call_refuses_the_flooding_tenant_alone() {
    use tower::Service;
    let (pool, driver) = manual(sized(1, 3));
    let service = pool.service(|name: &'static str| name);
    let mut service = service
        .options(|name, task| task.named_tenant(name))
        .decide_at_call();
    let calls = ["a", "a", "a", "b", "c", "d"].map(|name| service.call(name));
    driver.run_pending();
    let answers = calls.map(|it| ready(it).map_err(|error| error.overload().unwrap()));
    let (tenant, capacity) = (Err(Overload::Tenant), Err(Overload::Capacity));
    assert_eq!(
        answers,
        [Ok("a"), Ok("a"), tenant, Ok("b"), Ok("c"), capacity]
    );
}

#[test]
fn max_wait_does_not_count_on_a_reserved_thread_that_others_still_hold() {
    let (_watchdog, pool) = (watchdog(), fixed(2, 9));
    let gate = occupy(&pool, 2);
    let health = pool.workload("health").reserved_threads(1);
    let health = health.max_wait(Duration::ZERO).build().unwrap();
    let [first, second] = [(); 2].map(|()| health.try_submit(|| ()));
    gate.open();
    assert_eq!(second.unwrap_err().overload(), Some(Overload::MaxWait));
    outcome(first.unwrap()).unwrap();
}
