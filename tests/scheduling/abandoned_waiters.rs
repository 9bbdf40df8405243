//! A waiter that has stopped polling does not keep an idle pool from working.

use workyard::{Permit, RejectionPolicy, ThreadPoolExecutor};

use crate::common::*;

fn take_every_place(pool: &ThreadPoolExecutor) -> Vec<Permit> {
    std::iter::from_fn(|| pool.try_reserve().ok()).collect()
}

#[track_caller]
fn gets_its_places_back(pool: &ThreadPoolExecutor, places: usize) {
    eventually("every place is free", || free_places(pool) == places);
    assert_eq!(inside(pool, |_| 7), 7);
}

#[test]
fn an_abandoned_reserve_gives_its_place_up_and_can_still_finish() {
    let pool = fixed(1, 0);
    let (burst, mut reserve) = (take_every_place(&pool), pool.reserve());
    pending(&mut reserve);
    drop(burst);
    gets_its_places_back(&pool, 1);
    assert_eq!(
        outcome(block_on(reserve).unwrap().submit(|| 1).unwrap()).unwrap(),
        1
    );
}

#[test]
fn a_reserve_that_is_polled_again_is_ahead_of_those_that_came_later() {
    let pool = fixed(1, 0);
    let (burst, mut early, mut late) = (take_every_place(&pool), pool.reserve(), pool.reserve());
    pending(&mut early);
    drop(burst);
    let mut permit = None;
    eventually("the place lapses", || {
        permit = pool.try_reserve().ok();
        permit.is_some()
    });
    pending(&mut late);
    pending(&mut early);
    drop(permit);
    let _place = ready(early).unwrap();
    pending(&mut late);
}

#[test]
fn an_abandoned_submit_async_does_not_hold_up_a_blocked_submitter() {
    let pool = sized(1, 0)
        .rejection_policy(RejectionPolicy::Block(PATIENCE))
        .build()
        .unwrap();
    let (burst, mut submit) = (take_every_place(&pool), Box::pin(pool.submit_async(|| 1)));
    pending(&mut submit);
    drop(burst);
    assert_eq!(inside(&pool, |_| 2), 2);
    assert_eq!(outcome(block_on(submit).unwrap()).unwrap(), 1);
}

#[test]
fn an_abandoned_reserve_does_not_hold_up_a_due_task() {
    let pool = fixed(1, 0);
    let (burst, mut reserve) = (take_every_place(&pool), pool.reserve());
    pending(&mut reserve);
    let task = pool.schedule(ms(1), || 7).unwrap();
    drop(burst);
    assert_eq!(outcome(task).unwrap(), 7);
}

#[test]
fn thousands_of_abandoned_reserves_do_not_each_take_a_turn() {
    let pool = fixed(1, 1);
    let burst = take_every_place(&pool);
    let mut reserves = Vec::from_iter((0..5000).map(|_| pool.reserve()));
    reserves.iter_mut().for_each(|reserve| _ = pending(reserve));
    drop(burst);
    gets_its_places_back(&pool, 2);
    drop(reserves);
    assert_eq!(free_places(&pool), 2);
}

#[cfg(feature = "tower")]
mod tower_layers {
    use tower::buffer::Buffer;
    use tower::load_shed::error::Overloaded;
    use tower::{Service, ServiceBuilder, ServiceExt};

    use super::*;

    fn shed_once_each(clones: usize) {
        let pool = fixed(2, 2);
        let burst = take_every_place(&pool);
        let service = ServiceBuilder::new()
            .load_shed()
            .service(pool.service(|n: u32| n));
        let mut services = vec![service; clones];
        for service in &mut services {
            let response = ready(service.ready()).unwrap().call(1);
            assert!(ready(response).unwrap_err().is::<Overloaded>());
        }
        drop(burst);
        gets_its_places_back(&pool, 4);
        for service in &mut services {
            assert_eq!(
                block_on(ready(service.ready()).unwrap().call(2)).unwrap(),
                2
            );
        }
    }

    #[test]
    fn services_that_shed_a_request_keep_no_place() {
        shed_once_each(4);
    }

    #[test]
    fn thousands_of_services_that_shed_a_request_keep_no_place() {
        shed_once_each(3000);
    }

    #[test]
    fn a_buffer_whose_caller_gave_up_keeps_no_place() {
        let pool = fixed(1, 0);
        let burst = take_every_place(&pool);
        let (mut buffer, worker) = Buffer::pair(pool.service(|n: u32| n), 4);
        let mut worker = Box::pin(worker);
        let response = ready(buffer.ready()).unwrap().call(1);
        pending(&mut worker);
        drop(response);
        drop(burst);
        // The worker is woken, drops the request, and does not poll the service again.
        pending(&mut worker);
        gets_its_places_back(&pool, 1);

        let response = ready(buffer.ready()).unwrap().call(2);
        pending(&mut worker);
        assert_eq!(block_on(response).unwrap(), 2);
    }
}
