//! A task that waited for its key, its tenant's limit or a reserved thread is found once it can start.

use workyard::{TaskBuilder, ThreadPoolExecutor};

use crate::harness::{Gate, Probe, check, finish, fixed, race, settle, started};

/// Keeps one thread busy until the gate is opened, and lets the others fall asleep.
fn occupy_a_thread(task: TaskBuilder<'_>) -> Gate {
    let release = Gate::default();
    task.execute(release.waiter()).unwrap();
    settle();
    release
}

fn in_order(pool: &ThreadPoolExecutor) -> TaskBuilder<'_> {
    pool.task().in_order("key")
}

/// Returns only if the pool runs the task.
fn run(task: TaskBuilder<'_>) {
    let ran = Gate::default();
    task.execute(ran.opener()).unwrap();
    ran.wait();
}

/// Each push also races with the
/// end of the task that has its key's turn.
#[test]
fn a_tagged_push_against_a_worker_going_to_sleep() {
    check(3, || {
        let pool = started(fixed(2));
        let release = occupy_a_thread(pool.task().tenant("busy"));
        in_order(&pool).execute(|| ()).unwrap();
        race();
        run(in_order(&pool));
        run(in_order(&pool).tenant("other"));
        release.open();
        finish(&pool);
    });
}

/// The plain backlog moves to the tenants' queue while a worker works it off, and keeps its order.
fn push_against_a_busy_worker(pool: &ThreadPoolExecutor, earlier: u64) {
    let release = occupy_a_thread(pool.task());
    pool.execute(|| ()).unwrap();
    pool.execute(|| ()).unwrap();
    let first = pool.submit(|| ()).unwrap();
    let second = pool.submit(move || first.is_finished()).unwrap();
    release.open();
    race();
    run(in_order(pool).tenant("late"));
    assert!(second.join().unwrap(), "overtook");
    finish(pool);
    assert_eq!(pool.stats().completed, earlier + 6);
}

#[test]
fn the_first_tagged_push_against_a_busy_worker() {
    check(3, || {
        let pool = started(fixed(1));
        push_against_a_busy_worker(&pool, 0);
    });
}

/// The terms outlive the tagged task that earned them.
#[test]
fn a_tagged_push_against_a_busy_worker() {
    check(3, || {
        let pool = started(fixed(1));
        in_order(&pool).execute(|| ()).unwrap();
        push_against_a_busy_worker(&pool, 1);
    });
}

#[test]
fn the_turn_passing_against_a_cancel_of_the_next() {
    check(2, || {
        let (pool, probe) = (started(fixed(2)), Probe::default());
        let release = occupy_a_thread(in_order(&pool));
        let next = in_order(&pool).submit(probe.task()).unwrap();
        let last = in_order(&pool).submit(|| ()).unwrap();
        release.open();
        race();
        let cancelled = next.cancel();
        last.join().unwrap();
        finish(&pool);
        drop(next);
        probe.assert_ran(!cancelled);
    });
}

/// The cancelled task has the turn but waits for its tenant's limit. No task ends, so only the cancel
/// can wake a thread for the one behind it.
#[test]
fn a_cancel_that_passes_the_turn_against_a_worker_going_to_sleep() {
    check(3, || {
        let pool = started(fixed(2));
        let builder = pool.workload("api").max_concurrency_per_tenant(1);
        let (api, ran) = (builder.build().unwrap(), Gate::default());
        let release = occupy_a_thread(api.task().tenant("busy"));
        let held = api.task().tenant("busy").in_order("key").submit(|| ());
        api.task().in_order("key").execute(ran.opener()).unwrap();
        pool.execute(|| ()).unwrap();
        race();
        assert!(held.unwrap().cancel());
        ran.wait();
        release.open();
        finish(&pool);
    });
}

/// The only shared thread is stuck. The other runs a last reserved task, and then finds nothing that
/// it may take.
fn end_a_reservation(end: fn(workyard::Workload) -> Option<workyard::Workload>) {
    check(3, move || {
        let (pool, ran) = (started(fixed(2)), Gate::default());
        let health = pool.workload("health").reserved_threads(1).build().unwrap();
        let release = occupy_a_thread(pool.task());
        pool.execute(ran.opener()).unwrap();
        health.execute(|| ()).unwrap();
        race();
        let _kept = end(health);
        ran.wait();
        release.open();
        finish(&pool);
    });
}

#[test]
fn a_dropped_reservation_against_a_worker_going_to_sleep() {
    end_a_reservation(|_| None);
}

#[test]
fn a_lowered_reservation_against_a_worker_going_to_sleep() {
    end_a_reservation(|health| {
        health.reconfigure(|it| it.reserved_threads = 0).unwrap();
        Some(health)
    });
}

/// The first task's end wakes its joiner, so its worker is engaged for a while with no task. The other
/// may go to sleep beside the second task meanwhile.
#[test]
fn an_engaged_worker_coming_back_against_one_going_to_sleep() {
    check(2, || {
        let pool = started(fixed(2));
        let health = pool.workload("health").reserved_threads(1).build().unwrap();
        race();
        let (first, second) = (pool.submit(|| ()).unwrap(), pool.submit(|| ()).unwrap());
        let check = health.submit(|| ()).unwrap();
        for task in [first, second, check] {
            task.join().unwrap();
        }
        finish(&pool);
    });
}

/// The worker goes to sleep beside a queued task that it may not take.
#[test]
fn a_reserved_push_against_a_worker_going_to_sleep() {
    check(3, || {
        let pool = started(fixed(2));
        let health = pool.workload("health").reserved_threads(1).build().unwrap();
        let release = occupy_a_thread(pool.task());
        let shut_out = pool.submit(|| ()).unwrap();
        health.execute(|| ()).unwrap();
        race();
        run(health.task());
        run(health.task());
        assert!(shut_out.cancel(), "it took the reserved thread");
        release.open();
        finish(&pool);
    });
}
