//! Memory does not grow with the number of tasks that have come and gone.

use std::collections::VecDeque;
use std::time::Duration;

use workyard::{Priority, RejectionPolicy, TaskError};

use crate::common::{HOUR, eventually, finish, fixed, pending, sized};
use crate::heap::{Mark, SLACK, still_going, turn};
use crate::settings::quick_or_long;
use crate::stuck::stuck_thread;

const CAPACITY: usize = 64;
/// A map holds up to 512 items, of under 256 bytes each.
const MAP_LIMIT: usize = 512 * 256 + SLACK;

fn repeats() -> u64 {
    quick_or_long(20_000, 10_000_000)
}

/// Repeats `action`, and requires the heap to stay within [`SLACK`] of where it began.
fn assert_flat(what: &str, action: impl FnMut()) {
    assert_within(what, SLACK, action);
}

fn assert_within(what: &str, limit: usize, mut action: impl FnMut()) {
    let (mark, mut peak) = (Mark::now(), 0);
    for done in 1..=repeats() {
        action();
        if done % 100_000 == 0 {
            still_going();
        }
        peak = mark.growth().max(peak);
        assert!(peak < limit, "{what}: {peak} bytes more after {done} times");
    }
    println!("{what}: at most {peak} bytes more over {} times", repeats());
}

#[test]
fn submits_against_a_full_queue_keep_nothing() {
    for policy in [
        RejectionPolicy::Abort,
        RejectionPolicy::CallerRuns,
        RejectionPolicy::Discard,
        RejectionPolicy::DiscardOldest,
        RejectionPolicy::Block(Duration::ZERO),
        RejectionPolicy::custom(|_, _| Ok(())),
    ] {
        let _turn = turn();
        let what = format!("a full queue under {policy}");
        let pool = sized(1, CAPACITY).rejection_policy(policy).build().unwrap();
        let stuck = stuck_thread(&pool);
        (0..CAPACITY).for_each(|_| drop(pool.submit(|| ()).unwrap()));
        assert_flat(&what, || drop(pool.submit(|| ())));
        drop(stuck);
        assert_eq!(finish(&pool).saturated, repeats());
    }
}

#[test]
fn cancels_behind_a_stuck_thread_keep_nothing() {
    let _turn = turn();
    let pool = fixed(1, CAPACITY);
    let stuck = stuck_thread(&pool);
    // A live task at the head, so that dropping cancelled ones from the front is not enough.
    pool.execute(|| ()).unwrap();
    assert_flat("submit and cancel", || {
        assert!(pool.submit(|| ()).unwrap().cancel())
    });
    drop(stuck);
    assert_eq!(finish(&pool).completed, 2);
}

#[test]
fn cancels_in_a_limited_workload_keep_nothing() {
    let _turn = turn();
    let pool = fixed(1, CAPACITY);
    let lane = pool.workload("lane").max_concurrency(2).build().unwrap();
    let stuck = stuck_thread(&pool);
    lane.task().exclusive().execute(|| ()).unwrap();
    let mut priorities = [Priority::Low, Priority::Normal, Priority::High]
        .into_iter()
        .cycle();
    assert_flat("submit and cancel under a limit", || {
        let task = lane.task().priority(priorities.next().unwrap());
        assert!(task.submit(|| ()).unwrap().cancel());
    });
    drop(stuck);
    finish(&pool);
}

#[test]
fn cancels_in_a_threads_own_deque_keep_nothing() {
    let _turn = turn();
    let pool = sized(1, CAPACITY).work_stealing(true).build().unwrap();
    let inner = pool.clone();
    let outer = pool.submit(move || {
        // Each cancelled task lies under a newer one, so that popping the top is not enough.
        let mut last = inner.submit(|| ()).unwrap();
        assert_flat("submit and cancel on a pool thread", || {
            assert!(std::mem::replace(&mut last, inner.submit(|| ()).unwrap()).cancel());
        });
    });
    outer.unwrap().join().unwrap();
    finish(&pool);
}

#[test]
fn tasks_that_their_joiner_ran_keep_nothing() {
    let _turn = turn();
    let pool = fixed(1, CAPACITY);
    let inner = pool.clone();
    let outer = pool.submit(move || {
        assert_flat("submit and join on the only thread", || {
            inner.submit(|| ()).unwrap().join().unwrap();
        });
    });
    outer.unwrap().join().unwrap();
    finish(&pool);
}

#[test]
fn waiters_that_give_up_keep_nothing() {
    let _turn = turn();
    let pool = fixed(1, 0);
    let stuck = stuck_thread(&pool);
    let mut head = pool.reserve();
    pending(&mut head);
    assert_flat("join the line and leave it", || {
        drop(pending(&mut pool.reserve()))
    });
    drop(stuck);
    finish(&pool);
}

#[test]
fn cancelled_timers_keep_nothing() {
    let _turn = turn();
    let pool = fixed(1, CAPACITY);
    let _earliest = pool.schedule(HOUR / 2, || ()).unwrap();
    assert_flat("schedule and cancel", || {
        assert!(pool.schedule(HOUR, || ()).unwrap().cancel());
    });
    assert_flat("start a series and cancel it", || {
        pool.schedule_at_fixed_rate(HOUR, HOUR, || ())
            .unwrap()
            .cancel();
    });
    assert_eq!(pool.stats().scheduled, 1);
    finish(&pool);
}

#[test]
fn deadlines_that_were_met_keep_nothing() {
    let _turn = turn();
    let (pool, driver) = sized(1, CAPACITY).build_driven().unwrap();
    assert_flat("start within a deadline", || {
        pool.task().start_within(HOUR).execute(|| ()).unwrap();
        assert_eq!(driver.run_pending(), 1);
    });
}

#[test]
fn deadlines_of_cancelled_and_evicted_tasks_keep_nothing() {
    let _turn = turn();
    let pool = sized(1, 4)
        .rejection_policy(RejectionPolicy::DiscardOldest)
        .build()
        .unwrap();
    let stuck = stuck_thread(&pool);
    let submit = || pool.task().start_within(HOUR).submit(|| ()).unwrap();
    assert_flat("cancel before a deadline", || assert!(submit().cancel()));
    let mut queued: VecDeque<_> = (0..4).map(|_| submit()).collect();
    assert_flat("evict before a deadline", || {
        queued.push_back(submit());
        let evicted = queued.pop_front().unwrap().join();
        assert!(matches!(evicted, Err(TaskError::Discarded)));
    });
    drop(stuck);
    finish(&pool);
}

#[test]
fn dropped_workloads_keep_nothing() {
    let _turn = turn();
    let (pool, driver) = sized(1, CAPACITY).build_driven().unwrap();
    let mut tenants = 0_u64..;
    assert_flat("build, use and drop a workload", || {
        let tenant = pool.workload(format!("tenant-{}", tenants.next().unwrap()));
        tenant.build().unwrap().execute(|| ()).unwrap();
        assert_eq!(driver.run_pending(), 1);
    });
}

#[test]
fn an_endless_map_runs_in_constant_memory() {
    let _turn = turn();
    // No bound on the queue, so the bound on memory is the map's own.
    let pool = fixed(2, usize::MAX);
    let mut doubles = pool.map(0_u64.., |n| 2 * n).zip(0..);
    assert_within("map", MAP_LIMIT, || {
        let (double, n) = doubles.next().unwrap();
        assert_eq!(double.unwrap(), 2 * n);
    });
    drop(doubles);
    finish(&pool);
}

#[test]
fn an_endless_unordered_map_runs_in_constant_memory() {
    let _turn = turn();
    let pool = fixed(2, usize::MAX);
    let mut doubles = pool.map_unordered(0_u64.., |n| 2 * n);
    assert_within("map_unordered", MAP_LIMIT, || {
        assert_eq!(doubles.next().unwrap().unwrap() % 2, 0)
    });
    drop(doubles);
    finish(&pool);
}

#[test]
fn a_scope_keeps_nothing_of_its_finished_tasks() {
    let _turn = turn();
    let pool = fixed(2, CAPACITY);
    pool.scope(|scope| assert_flat("one long scope", || drop(scope.submit(|| ()).unwrap())));
    assert_eq!(finish(&pool).completed, repeats());
}

#[test]
fn tenants_and_order_keys_that_have_come_and_gone_keep_nothing() {
    let _turn = turn();
    // On this clock no tenant uses any time, so none is worth remembering.
    let builder = sized(1, CAPACITY).max_wait(HOUR).manual_clock();
    let (pool, driver) = builder.build_driven().unwrap();
    let mut next = 0_u64;
    assert_flat("distinct tenants and keys", || {
        next += 1;
        let task = pool.task().tenant(next).in_order(next).start_within(HOUR);
        let handle = task.submit(|| ()).unwrap();
        if next % 3 == 0 {
            assert!(handle.cancel());
        }
        if next % 16 == 0 {
            driver.run_pending();
        }
    });
}

#[test]
fn tenants_and_order_keys_keep_nothing_in_a_queue_that_is_never_empty() {
    let _turn = turn();
    // A tenant with a task takes about a kilobyte, so a longer queue would not fit into the slack.
    let pool = fixed(2, 8);
    let (hold, held) = std::sync::mpsc::channel::<()>();
    pool.task()
        .in_order("held")
        .execute(move || _ = held.recv())
        .unwrap();
    pool.task().in_order("held").execute(|| ()).unwrap();
    pool.set_rejection_policy(RejectionPolicy::Block(HOUR));
    let mut next = 0_u64;
    // A tenant that has used some time is remembered for a few seconds, and 16,384 are at most.
    let mark = Mark::now();
    assert_within(
        "distinct tenants and keys, beside a stuck key",
        16 << 20,
        || {
            next += 1;
            pool.task()
                .tenant(next)
                .in_order(next)
                .execute(|| ())
                .unwrap();
        },
    );
    eventually("the memory is back", || mark.growth() < SLACK);
    drop(hold);
    assert_eq!(finish(&pool).completed, repeats() + 2);
}

#[test]
fn a_backlog_of_distinct_tenants_and_keys_gives_its_memory_back() {
    let _turn = turn();
    let pool = fixed(1, usize::MAX);
    let (stuck, mark) = (stuck_thread(&pool), Mark::now());
    for n in 0..quick_or_long(20_000, 500_000) {
        pool.task().tenant(n).in_order(n).execute(|| ()).unwrap();
    }
    assert!(mark.growth() > SLACK);
    drop(stuck);
    pool.wait_idle();
    eventually("the memory is back", || mark.growth() < SLACK);
}
