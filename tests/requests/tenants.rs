//! Tenants' names, figures, shares and limits.

use std::sync::Arc;

use workyard::{TenantConfig, Workload, current};

use crate::common::*;
use crate::routes::*;

/// Each tenant's name, and how many of its tasks are queued, are running and were refused.
fn listed(workload: &Workload) -> Vec<String> {
    let rows = workload.tenants().into_iter();
    Vec::from_iter(rows.map(|it| {
        let name = it.name.unwrap_or("?".into());
        format!("{name} {} {} {}", it.queued, it.active, it.rejected)
    }))
}

fn configure(workload: &Workload, name: &str, shares: Option<u32>, limit: Option<usize>) {
    let mut tenant = TenantConfig::default();
    (tenant.shares, tenant.max_concurrency) = (shares, limit);
    workload
        .reconfigure(|it| _ = it.tenants.insert(name.into(), tenant))
        .unwrap();
}

#[test]
fn a_name_shows_in_hooks_and_among_the_tenants_and_the_running() {
    let (_watchdog, hooked) = (watchdog(), Log::new());
    let builder = || {
        let hooked = hooked.clone();
        sized(1, 9).before_task(move |it| hooked.push(it.tenant() == Some("acme")))
    };
    for rig in Rig::each(builder) {
        let pool = rig.pool.clone();
        let look = move || (listed(&pool), pool.running().remove(0));
        let (tenants, run) = rig.run(&rig.pool, ACME, look);
        assert_eq!(
            (tenants, run.info().tenant()),
            (vec!["acme 0 1 0".into()], Some("acme"))
        );
    }
    assert_eq!(hooked.entries(), vec![true; 2 * all_routes().count()]);
}

#[test]
fn a_child_in_another_workload_has_its_parents_name_unless_it_chooses() {
    let _watchdog = watchdog();
    let cases: [(Options, &[&str]); 3] = [
        (PLAIN, &["acme 0 1 0"]),
        (|task| task.no_tenant(), &[]),
        (|task| task.tenant(7), &["? 0 1 0"]),
    ];
    for (with, expected) in cases {
        for (_, send) in all_routes() {
            let ((pool, driver), seen) = (manual(sized(1, 9)), Log::new());
            let (db, log) = (pool.workload("db").build().unwrap(), seen.clone());
            let child: Body = Arc::new(move || log.push(listed(&current::workload().unwrap())));
            let parent = move || std::mem::forget(send(&db, with, child).unwrap());
            ACME(pool.task()).execute(parent).unwrap();
            driver.advance(NOW);
            assert_eq!(seen.entries(), [expected]);
        }
    }
}

#[test]
fn a_tenant_that_has_only_been_refused_is_listed_by_name() {
    for (_, send) in announced(&[REFUSABLE]) {
        let (pool, _driver) = manual(sized(1, 1));
        queue(&pool, 2);
        send(&pool, ACME, work(0)).unwrap_err();
        assert_eq!(listed(&pool), ["acme 0 0 1"]);
    }
}

#[test]
fn any_text_is_a_name_and_all_of_it_tells_tenants_apart() {
    let (pool, driver) = manual(sized(1, 99));
    let long = "€".repeat(100_000);
    let names = [
        "",
        "\0",
        "a\n\"{b}",
        &format!("{long}a"),
        &format!("{long}b"),
    ];
    for name in names {
        pool.task().named_tenant(name).execute(|| ()).unwrap();
        pool.task().tenant(name).execute(|| ()).unwrap();
    }
    let mut shown = Vec::from_iter(pool.tenants().into_iter().map(|it| it.name.unwrap()));
    shown.sort();
    assert_eq!(
        shown,
        [names[0], names[1], names[2], &long[..255], &long[..255]]
    );
    assert_eq!(names.map(|name| pool.cancel_tenant(name)), [2; 5]);
    driver.advance(ms(10_000));
    assert_eq!(pool.tenants(), []);
}

#[test]
fn one_busy_thread_counts_as_its_tasks_weight_however_long_they_are() {
    for (millis, weight) in [(10, 1), (1000, 1), (20_000, 1), (10, 4)] {
        let (pool, driver) = manual(sized(1, 9));
        let db = limited(&pool, 4);
        for _ in 0..20_000 / millis {
            let task = ACME(db.task()).weight(weight);
            task.execute(move || _ = current::sleep(ms(millis)))
                .unwrap();
            driver.run_pending();
        }
        db.task().named_tenant("new").execute(|| ()).unwrap();
        let threads = db.tenants()[0].recent_threads / weight as f64;
        assert!(
            (0.85..1.15).contains(&threads),
            "{threads} for {millis} ms, weight {weight}"
        );
    }
}

#[test]
fn time_is_divided_by_shares_and_the_settings_win() {
    let _watchdog = watchdog();
    let cases: [(Options, _, usize); 4] = [
        (ACME, None, 50),
        (|task| task.tenant_shares(300).tenant("acme"), None, 75),
        (ACME, Some(900), 90),
        (|task| ACME(task).tenant_shares(10_000), Some(25), 20),
    ];
    for (with, shares, percent) in cases {
        for (_, send) in detached_routes() {
            let ((pool, driver), ran) = (manual(sized(1, 2000)), Log::new());
            let body = |is_acme| -> Body {
                let ran = ran.clone();
                Arc::new(move || ran.push(current::sleep(ms(10)).is_ok() && is_acme))
            };
            let other: Options = |task| task.tenant("other");
            let both = |_| {
                [
                    send(&pool, with, body(true)),
                    send(&pool, other, body(false)),
                ]
            };
            let _kept = Vec::from_iter((0..100).flat_map(both).map(Result::unwrap));
            configure(&pool, "acme", shares, None);
            driver.advance(NOW);
            let got = ran.entries()[..100].iter().filter(|it| **it).count();
            assert!(got.abs_diff(percent) <= 5, "{got}% for {percent}%");
        }
    }
}

#[test]
fn a_member_that_names_another_tenant_does_not_inherit_shares() {
    let ((pool, driver), ran) = (manual(sized(1, 2000)), Log::new());
    let log = ran.clone();
    let parent = move || {
        let mut group = current::workload().unwrap().group();
        for (index, name) in ["free", "other"].repeat(100).into_iter().enumerate() {
            let (task, log) = (group.task().tenant(name), log.clone());
            let task = if index % 2 == 0 {
                task
            } else {
                task.tenant_shares(100)
            };
            task.submit(move || current::sleep(ms(10)).map(|()| log.push(name)))
                .unwrap();
        }
        group
    };
    let _group = ACME(pool.task()).tenant_shares(900).submit(parent).unwrap();
    driver.advance(ms(10));
    let free = ran.entries()[..100]
        .iter()
        .filter(|it| **it == "free")
        .count();
    assert!(free.abs_diff(50) <= 5, "{free}%");
}

#[test]
fn a_reload_limits_one_tenant_alone_and_frees_it_again() {
    let _watchdog = watchdog();
    for (_, send) in detached_routes() {
        let (pool, gate) = (fixed(5, 99), Gate::new());
        let same = gate.clone();
        let body: Body = Arc::new(move || same.wait());
        configure(&pool, "acme", None, Some(1));
        let other: Options = |task| task.named_tenant("other");
        let _kept =
            [ACME, ACME, ACME, other, other].map(|it| send(&pool, it, body.clone()).unwrap());
        let reaches = |active, row: &str| {
            gate.await_arrivals(active);
            eventually(row, || listed(&pool).iter().any(|it| it == row));
        };
        reaches(3, "acme 2 1 0");
        configure(&pool, "acme", None, Some(2));
        reaches(4, "acme 1 2 0");
        pool.default_workload()
            .reconfigure(|it| it.tenants.clear())
            .unwrap();
        reaches(5, "acme 0 3 0");
        gate.open();
    }
}

#[test]
fn cancelling_a_tenant_drops_its_tasks_in_one_workload_and_no_others() {
    for (_, send) in detached_routes() {
        let ((pool, driver), ran) = (manual(sized(1, 99)), Counter::new());
        let db = pool.workload("db").build().unwrap();
        let tasks = [(&*pool, ACME), (&db, ACME), (&db, ACME), (&db, PLAIN)];
        let _kept = tasks.map(|(to, with)| send(to, with, Arc::new(ran.task())).unwrap());
        assert_eq!(
            ["acme", "acme", "nobody"].map(|it| db.cancel_tenant(it)),
            [2, 0, 0]
        );
        let _later = send(&db, ACME, Arc::new(ran.task())).unwrap();
        driver.advance(NOW);
        assert_eq!((ran.get(), db.stats().cancelled), (3, 2));
    }
}
