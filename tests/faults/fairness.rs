//! Tenants and order keys, where they meet eviction, growth and waits across pools.

use workyard::{Priority, RejectionPolicy, TaskError, ThreadPoolExecutor};

use crate::common::*;
use crate::ends;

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

/// From a task of `pool`, waits for a task of another pool, which waits for a keyed task of `pool`.
fn call_back_with_a_key(pool: ThreadPoolExecutor) -> u32 {
    let other = fixed(1, 1);
    let call = other.submit(move || {
        // This one earns a lease, so that the next is accepted into the inbox.
        pool.task().tenant("earlier").execute(|| ()).unwrap();
        pool.task().in_order("key").submit(|| 7).unwrap().join()
    });
    call.unwrap().join().unwrap().unwrap()
}

#[test]
fn a_join_across_pools_finds_a_keyed_task_in_the_inbox() {
    assert_eq!(
        ends(|| inside(&fixed(1, 100), |pool| call_back_with_a_key(pool.clone()))),
        7
    );
}

#[test]
fn a_join_across_pools_finds_a_keyed_task_that_the_driver_holds_back() {
    let answer = ends(|| {
        let (pool, driver) = ThreadPoolExecutor::builder().build_driven().unwrap();
        let same = pool.clone();
        let task = pool.submit(|| call_back_with_a_key(same)).unwrap();
        driver.run_pending();
        task.join().unwrap()
    });
    assert_eq!(answer, 7);
}
