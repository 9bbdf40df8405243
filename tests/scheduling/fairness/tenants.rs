//! Tenants divide a workload's threads and its queue.

use workyard::{Priority, RejectionPolicy, SubmitError, TaskError, Workload};

use super::setups::{driven, on_each_kind};
use super::timesheet::Timesheet;
use crate::common::*;

/// Submits for `tenant` until it is refused, and returns how many were accepted.
fn flood(workload: &Workload, tenant: &str) -> usize {
    let task = || {
        workload
            .task()
            .tenant(tenant)
            .rejection_policy(RejectionPolicy::Abort)
    };
    (0..).take_while(|_| task().execute(|| ()).is_ok()).count()
}

fn limit_tenants(workload: &Workload, limit: Option<usize>) {
    workload
        .reconfigure(|config| config.max_concurrency_per_tenant = limit)
        .unwrap();
}

#[test]
fn tenants_divide_time_and_not_turns_and_tasks_with_none_are_one_more() {
    for other in [Some("brief"), None] {
        let ((pool, driver), sheet) = (driven(1000), Timesheet::new());
        for _ in 0..8 {
            pool.task()
                .tenant("lengthy")
                .execute(sheet.task(0, ms(5)))
                .unwrap();
        }
        for _ in 0..100 {
            let task = sheet.task(1, ms(1) / 4);
            match other {
                Some(tenant) => pool.task().tenant(tenant).execute(task).unwrap(),
                None => pool.execute(task).unwrap(),
            }
        }
        assert_eq!(driver.run_pending(), 108);
        sheet.assert_divided([1, 1]);
    }
}

#[test]
fn a_free_thread_goes_to_a_newcomer_and_not_to_the_tenant_that_has_the_others() {
    let _watchdog = watchdog();
    on_each_kind(2, 100, |pool, workload| {
        let (other, stuck) = (occupy(pool, 1), Gate::new());
        for _ in 0..10 {
            workload
                .task()
                .tenant("noisy")
                .execute(stuck.task())
                .unwrap();
        }
        stuck.await_arrivals(1);
        let quiet = workload.task().tenant("quiet").submit(|| 7).unwrap();
        other.open();
        assert_eq!(outcome(quiet).unwrap(), 7);
        stuck.open();
    });
}

#[test]
fn each_tenants_tasks_start_in_order() {
    let _watchdog = watchdog();
    on_each_kind(1, 1000, |pool, workload| {
        let (log, workload) = (Log::new(), workload.clone());
        let tasks = Vec::from_iter((0..90).map(|n| (n % 3, log.task(n))));
        // From a pool thread, where work stealing would reverse plain tasks.
        inside(pool, move |_| {
            for (tenant, task) in tasks {
                workload.task().tenant(tenant).execute(task).unwrap();
            }
        });
        pool.wait_idle();
        for tenant in 0..3 {
            let own = log.entries().into_iter().filter(|n| n % 3 == tenant);
            assert!(own.eq((tenant..90).step_by(3)), "{:?}", log.entries());
        }
    });
}

#[test]
fn priority_comes_before_fairness() {
    let ((pool, driver), log) = (driven(100), Log::new());
    pool.task()
        .tenant("quiet")
        .execute(log.task("normal"))
        .unwrap();
    for _ in 0..3 {
        let task = pool.task().tenant("noisy").priority(Priority::High);
        task.execute(log.task("high")).unwrap();
    }
    driver.run_pending();
    assert_eq!(log.entries(), ["high", "high", "high", "normal"]);
}

#[test]
fn a_flood_takes_half_of_the_free_places_and_tasks_with_no_tenant_may_take_all() {
    let _watchdog = watchdog();
    on_each_kind(1, 64, |pool, workload| {
        let stuck = Gate::new();
        workload.execute(stuck.task()).unwrap();
        stuck.await_arrivals(1);
        assert_eq!(
            ["a", "b", "c", "a"].map(|it| flood(workload, it)),
            [32, 16, 8, 0]
        );
        assert_eq!(
            (0..)
                .take_while(|_| workload.execute(|| ()).is_ok())
                .count(),
            8
        );
        assert_eq!(flood(workload, "d"), 0);
        stuck.open();
        pool.wait_idle();
        assert_eq!(workload.stats().completed, 65);
    });
}

#[test]
fn a_flood_meets_the_policy_while_others_get_in() {
    use RejectionPolicy::*;
    for policy in every_policy() {
        let pool = sized(1, 4)
            .rejection_policy(policy.clone())
            .build()
            .unwrap();
        let stuck = occupy(&pool, 1);
        let noisy = || pool.task().tenant("noisy");
        let [oldest, _] = [(); 2].map(|()| noisy().submit(thread_id).unwrap());
        match policy {
            Abort => assert_is!(noisy().submit(thread_id), Err(SubmitError::Full)),
            Block(_) => _ = pending(&mut Box::pin(noisy().submit_async(thread_id))),
            CallerRuns => assert_eq!(
                outcome(noisy().submit(thread_id).unwrap()).unwrap(),
                thread_id()
            ),
            DiscardOldest => {
                noisy().submit(thread_id).unwrap();
                assert_is!(outcome(oldest), Err(TaskError::Discarded));
            }
            _ => assert_is!(
                outcome(noisy().submit(thread_id).unwrap()),
                Err(TaskError::Discarded)
            ),
        }
        pool.task().tenant("quiet").execute(|| ()).unwrap();
        assert_eq!(
            (pool.stats().saturated, pool.stats().queued),
            (1, 3),
            "{policy}"
        );
        stuck.open();
        finish(&pool);
    }
}

#[test]
fn a_tenant_that_waits_in_line_holds_up_nobody_else() {
    let (pool, driver) = driven(4);
    pool.set_rejection_policy(RejectionPolicy::Block(HOUR));
    assert_eq!(flood(&pool, "noisy"), 2);
    let mut noisy = Box::pin(pool.task().tenant("noisy").submit_async(|| ()));
    let noisy_wakes = pending(&mut noisy);
    let plain = [(); 2].map(|()| ready(pool.submit_async(|| ())).unwrap());

    let mut quiet = Box::pin(pool.task().tenant("quiet").submit_async(|| ()));
    pending(&mut quiet);
    assert!(plain[0].cancel());
    assert_eq!(noisy_wakes.get(), 0);
    ready(quiet).unwrap();

    driver.run_pending();
    assert_ne!(noisy_wakes.get(), 0);
    ready(noisy).unwrap();
}

#[test]
fn waiters_of_one_tenant_are_let_in_only_up_to_its_share() {
    let (pool, driver) = driven(8);
    pool.set_rejection_policy(RejectionPolicy::Block(HOUR));
    assert_eq!(flood(&pool, "noisy"), 4);
    let mut waiters = [(); 8].map(|()| Box::pin(pool.task().tenant("noisy").submit_async(|| ())));
    waiters.iter_mut().for_each(|waiter| _ = pending(waiter));
    driver.run_pending();
    let served = waiters
        .iter_mut()
        .map(|waiter| poll_once(waiter).is_ready());
    assert_eq!(served.filter(|&served| served).count(), 4);
}

#[test]
fn discard_oldest_takes_from_the_tenant_with_the_most_queued() {
    let (pool, _driver) = driven(5);
    let submit = |tenant: &str| pool.task().tenant(tenant).submit(|| ()).unwrap();
    let tasks = ["quiet", "noisy", "noisy", "b", "c"].map(submit);
    pool.set_rejection_policy(RejectionPolicy::DiscardOldest);
    assert!(!submit("d").is_finished());
    assert_eq!(
        tasks.map(|it| it.is_finished()),
        [false, true, false, false, false]
    );
}

#[test]
fn a_permit_is_never_refused_and_its_task_counts_for_its_tenant() {
    let (pool, _driver) = driven(8);
    for _ in 0..6 {
        let permit = pool.try_reserve().unwrap();
        permit.task().tenant("noisy").execute(|| ()).unwrap();
    }
    assert_eq!(["noisy", "quiet"].map(|it| flood(&pool, it)), [0, 1]);
}

#[test]
fn cancelled_and_expired_tasks_no_longer_count_against_their_tenant() {
    let (pool, _driver) = driven(8);
    let noisy = || pool.task().tenant("noisy");
    noisy().execute(|| ()).unwrap();
    assert!(noisy().submit(|| ()).unwrap().cancel());
    let late = noisy().start_within(ms(1)).submit(|| ()).unwrap();
    await_stats(&pool, |stats| stats.expired == 1);
    assert_is!(outcome(late), Err(TaskError::Expired));
    assert_eq!(flood(&pool, "noisy"), 3);
}

#[test]
fn a_tenant_at_its_limit_holds_no_more_threads_and_the_limit_changes_live() {
    let _watchdog = watchdog();
    on_each_kind(5, 100, |_, workload| {
        limit_tenants(workload, Some(2));
        let stuck = Gate::new();
        for _ in 0..5 {
            workload
                .task()
                .tenant("noisy")
                .weight(3)
                .execute(stuck.task())
                .unwrap();
        }
        stuck.await_arrivals(2);
        outcome(workload.task().tenant("quiet").submit(|| ()).unwrap()).unwrap();
        steadily("two run", || stuck.arrivals() == 2);
        limit_tenants(workload, Some(3));
        stuck.await_arrivals(3);
        steadily("three run", || stuck.arrivals() == 3);
        limit_tenants(workload, None);
        stuck.await_arrivals(5);
        stuck.open();
    });
}

#[test]
fn the_limit_does_not_apply_to_tasks_with_no_tenant() {
    let pool = fixed(3, 10);
    limit_tenants(&pool, Some(1));
    let stuck = Gate::new();
    pool.task().tenant("a").execute(stuck.task()).unwrap();
    all_run_together(&pool, 2);
    stuck.open();
}

#[test]
fn a_task_that_panics_gives_its_tenants_limit_back_and_shutdown_finishes_the_rest() {
    let pool = fixed(3, 100);
    limit_tenants(&pool, Some(1));
    let stuck = Gate::new();
    pool.task().tenant("a").execute(stuck.task()).unwrap();
    (0..10).for_each(|_| drop(pool.task().tenant("a").submit(boom::<()>).unwrap()));
    pool.shutdown();
    stuck.open();
    assert_eq!(finish(&pool).panicked, 10);
}

#[test]
fn under_a_tenants_limit_caller_runs_waits_in_line() {
    let pool = sized(1, 2)
        .rejection_policy(RejectionPolicy::CallerRuns)
        .build()
        .unwrap();
    limit_tenants(&pool, Some(1));
    let stuck = occupy(&pool, 1);
    assert_eq!(flood(&pool, "noisy"), 1);
    std::thread::scope(|threads| {
        threads.spawn(|| pool.task().tenant("noisy").execute(|| ()).unwrap());
        await_stats(&pool, |stats| stats.saturated == 2);
        stuck.open();
    });
    let stats = finish(&pool);
    assert_eq!((stats.completed, stats.caller_ran), (3, 0));
}

#[test]
fn a_child_is_never_deadlocked_for_its_parents_part_of_the_tenants_limit() {
    let _watchdog = watchdog();
    // A child of weight 2 meets the workload's limit too, when two parents hold it.
    for (parents, weight) in [(1, 1), (2, 2)] {
        let pool = fixed(2, 10);
        let (workload, gate) = (limited(&pool, 3), Gate::new());
        limit_tenants(&workload, Some(1));
        let children = join_all((0..parents).map(|tenant| {
            let (same, gate) = (workload.clone(), gate.clone());
            let parent = move || {
                gate.meet(parents);
                let child = same.task().tenant(tenant).weight(weight);
                child.submit(|| ()).unwrap().join()
            };
            workload.task().tenant(tenant).submit(parent).unwrap()
        }));
        for child in children {
            assert_is!(child, Ok(()));
        }
    }
}

#[test]
fn shutdown_now_hands_back_the_tasks_of_every_tenant() {
    let ((pool, _driver), log) = (driven(100), Log::new());
    for n in 0..9 {
        pool.task().tenant(n % 3).execute(log.task(n)).unwrap();
    }
    pool.shutdown_now().into_iter().for_each(|job| job.run());
    assert_eq!(log.entries(), Vec::from_iter(0..9));
}

#[test]
fn a_limit_of_0_is_an_error_that_names_the_workload_and_the_mend() {
    let pool = fixed(1, 1);
    let error = pool
        .workload("api")
        .max_concurrency_per_tenant(0)
        .build()
        .unwrap_err();
    assert_eq!(error.field(), "max_concurrency_per_tenant");
    for part in ["\"api\"", "at least 1"] {
        assert!(error.to_string().contains(part), "{error}");
    }
    let api = pool
        .workload("api")
        .max_concurrency_per_tenant(2)
        .build()
        .unwrap();
    assert_names(
        api.reconfigure(|it| it.max_concurrency_per_tenant = Some(0)),
        "\"api\"",
    );
    assert_eq!(api.config().max_concurrency_per_tenant, Some(2));
}

#[test]
fn breaking_a_deadlock_over_a_tenants_limit_keeps_a_limit_that_a_live_task_holds() {
    let _watchdog = watchdog();
    let pool = fixed(3, 100);
    let workload = limited(&pool, 4);
    limit_tenants(&workload, Some(2));
    let (live, parents, children) = (Gate::new(), Gate::new(), Counter::new());
    workload
        .task()
        .tenant("other")
        .weight(2)
        .execute(live.task())
        .unwrap();
    live.await_arrivals(1);
    let parents = [(); 2].map(|()| {
        let (same, parents, child) = (workload.clone(), parents.clone(), children.task());
        let parent = move || {
            parents.meet(2);
            same.task()
                .tenant("a")
                .weight(3)
                .submit(child)
                .unwrap()
                .join()
        };
        workload.task().tenant("a").submit(parent).unwrap()
    });
    await_stats(&pool, |stats| {
        stats.queued == 2 && stats.active == 3 || children.get() > 0
    });
    steadily("no child runs beside the live task", || children.get() == 0);
    live.open();
    join_all(parents).into_iter().for_each(Result::unwrap);
}

#[test]
fn an_eviction_lets_no_waiter_past_its_tenants_bound() {
    let pool = fixed(1, 4);
    let (_busy, noisy) = (occupy(&pool, 1), || pool.task().tenant("noisy"));
    let [oldest, _] = [(); 2].map(|()| noisy().submit(|| ()).unwrap());
    let patient = noisy().rejection_policy(RejectionPolicy::Block(HOUR));
    let mut waiter = Box::pin(patient.submit_async(|| ()));
    let wakes = pending(&mut waiter);

    let evicting = noisy().rejection_policy(RejectionPolicy::DiscardOldest);
    evicting.execute(|| ()).unwrap();
    assert_is!(outcome(oldest), Err(TaskError::Discarded));
    assert_eq!((wakes.get(), free_places(&pool)), (0, 2));
}

#[test]
fn a_thread_starts_for_a_task_that_gets_its_turn_from_a_cancel() {
    let (pool, gate) = (elastic(1, 3, 100).build().unwrap(), Gate::new());
    let api = pool
        .workload("api")
        .max_concurrency_per_tenant(1)
        .build()
        .unwrap();
    api.task().tenant("busy").execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    let held = api.task().tenant("busy").in_order("key").submit(|| ());
    let urgent = api.task().in_order("key").priority(Priority::High);
    urgent.execute(gate.task()).unwrap();
    assert!(held.unwrap().cancel());
    gate.await_arrivals(2);
    gate.open();
}
