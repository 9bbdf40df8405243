//! One event for a refusal or an expiry, and no secret in any.

use std::io;
use std::sync::Arc;

use workyard::{RejectionPolicy, current};

use crate::common::*;
use crate::routes::*;

#[derive(Clone, Default)]
pub struct Events(Log<String>);

impl io::Write for Events {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.push(String::from_utf8_lossy(line).into_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Events {
    pub fn capture(test: impl FnOnce(&Self)) {
        in_own_process(|| {
            let (events, _watchdog) = (Self::default(), watchdog());
            let writer = events.clone();
            let format = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
            format.with_writer(move || writer.clone()).init();
            test(&events);
        });
    }

    /// Requires that `act` causes one event about a task, which says all of `parts`.
    #[track_caller]
    pub fn one(&self, parts: &[&str], act: impl FnOnce()) {
        let before = self.0.entries().len();
        act();
        let mut new = self.0.entries().split_off(before);
        new.retain(|it| it.contains(": task "));
        assert_eq!(new.len(), 1, "{new:?}");
        assert!(
            parts.iter().all(|it| new[0].contains(it)),
            "{parts:?} in {new:?}"
        );
        assert_eq!(new[0].lines().count(), 1);
    }
}

#[test]
fn every_policy_tells_of_a_task_with_no_place_once() {
    Events::capture(|events| {
        let refusing = RejectionPolicy::custom(|_, _| Err(workyard::SubmitError::Full));
        for policy in every_policy().into_iter().chain([refusing]) {
            let (pool, _driver) = manual(sized(1, 1).rejection_policy(policy));
            queue(&pool, 2);
            let task = pool.task().named_tenant("a\nb");
            events.one(&["reason=capacity", r#"tenant="a\nb""#], || {
                _ = task.execute(|| ())
            });
        }
    });
}

#[test]
fn an_expiry_has_one_event_with_its_tenant_and_what_it_waited_for() {
    let late: Options = |task| ACME(task).in_order(1).finish_within(ms(10));
    let cases: [(Options, _, _, _); 4] = [
        (PLAIN, None, None, "a thread"),
        (|task| task.in_order(1), None, None, "its order key"),
        (ACME, None, Some(1), "its tenant's limit"),
        (PLAIN, Some(1), None, "its workload's limit"),
    ];
    Events::capture(|events| {
        for (ahead, limit, per_tenant, cause) in cases {
            for (_, send) in detached_routes() {
                let (pool, driver) = manual(sized(1, 9));
                let db = pool.workload("db").build().unwrap();
                db.reconfigure(|it| {
                    (it.max_concurrency, it.max_concurrency_per_tenant) = (limit, per_tenant)
                })
                .unwrap();
                let first = move || {
                    let _kept = send(&current::workload().unwrap(), late, work(0)).unwrap();
                    current::sleep(ms(20)).unwrap();
                };
                ahead(db.task()).execute(first).unwrap();
                events.one(&["task expired", r#"tenant="acme""#, cause], || {
                    _ = driver.advance(ms(50))
                });
                assert_eq!((db.stats().expired, db.stats().completed), (1, 1));
            }
        }
    });
}

#[test]
fn a_value_passed_to_tenant_appears_nowhere() {
    let secret: Options = |task| ACME(task).tenant("hunter2").finish_within(ms(10));
    Events::capture(|events| {
        let (hook, shown) = (events.0.clone(), events.0.clone());
        let builder = sized(1, 3).after_task(move |it| hook.push(format!("{it:?}")));
        let (pool, driver) = manual(builder.on_stuck(ms(2), |_| ()));
        let same = pool.clone();
        let body: Body = Arc::new(move || {
            let infos = Vec::from_iter(same.running().iter().map(|it| it.info().clone()));
            shown.push(format!("{infos:?} {:?} {same:?}", same.tenants()));
            _ = current::sleep(HOUR);
        });
        for (_, send) in announced(&[REFUSABLE]) {
            let _kept = [(); 3].map(|()| send(&pool, secret, body.clone()));
            driver.advance(ms(50));
        }
        let text = format!("{:?} {:?}", events.0.entries(), secret(pool.task()));
        for seen in [
            "task refused",
            "task expired",
            "task is stuck",
            "TenantStats",
        ] {
            assert!(text.contains(seen), "{seen}");
        }
        assert!(
            !text.contains("hunter2") && !text.contains("acme"),
            "{text}"
        );
    });
}
