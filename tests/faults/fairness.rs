//! Tenants and order keys, where they meet eviction and growth.

use workyard::{Priority, RejectionPolicy, TaskError};

use crate::common::*;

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
