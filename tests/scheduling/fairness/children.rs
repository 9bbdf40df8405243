//! A child belongs to its parent's tenant, and a parent that waits lends it its part of the limit.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use workyard::{RejectionPolicy, TaskBuilder, ThreadPoolExecutor, Workload};

use crate::common::*;

/// A workload in which each tenant runs one task at a time.
fn one_each(pool: &ThreadPoolExecutor, name: &str) -> Workload {
    let builder = pool.workload(name).max_concurrency_per_tenant(1);
    builder.build().unwrap()
}

/// Returns once a task of "noisy" has all of that tenant's limit.
fn hold_limit(workload: &Workload) -> Gate {
    let gate = Gate::new();
    workload
        .task()
        .tenant("noisy")
        .execute(gate.task())
        .unwrap();
    gate.await_arrivals(1);
    gate
}

#[track_caller]
fn as_noisy<T: Send + 'static>(
    workload: &Workload,
    body: impl FnOnce() -> T + Send + 'static,
) -> T {
    outcome(workload.task().tenant("noisy").submit(body).unwrap()).unwrap()
}

type Child = Box<dyn FnOnce() + Send>;

/// Requires that the task which `submit` is given waits for the limit of "noisy" in `api`.
#[track_caller]
fn belongs_to_noisy(api: &Workload, submit: impl FnOnce(Workload, Child)) {
    let (holder, ran) = (hold_limit(api), Counter::new());
    submit(api.clone(), Box::new(ran.task()));
    eventually("the child is accepted", || {
        api.stats().queued + ran.get() > 0
    });
    outcome(api.task().tenant("quiet").submit(|| ()).unwrap()).unwrap();
    steadily("the child waits for its tenant's limit", || ran.get() == 0);
    holder.open();
    eventually("the child runs", || ran.get() == 1);
}

#[test]
fn a_child_inherits_the_tenant_however_it_is_submitted() {
    let ways: [fn(Workload, Child); 8] = [
        |api, child| api.execute(child).unwrap(),
        |api, child| drop(api.submit(child).unwrap()),
        |api, child| drop(api.try_submit(child).ok().unwrap()),
        |api, child| drop(block_on(api.submit_async(child)).unwrap()),
        |api, child| drop(api.spawn(async { child() }).unwrap()),
        |api, child| api.try_reserve().unwrap().execute(child).unwrap(),
        |api, child| drop(api.schedule(ms(1), child).unwrap()),
        |api, child| api.task().name("child").in_order(1).execute(child).unwrap(),
    ];
    for (index, way) in ways.into_iter().enumerate() {
        println!("way {index}");
        let pool = fixed(4, 20);
        belongs_to_noisy(&one_each(&pool, "api"), |api, child| {
            as_noisy(&pool, move || way(api, child))
        });
    }
}

#[test]
fn a_child_that_is_waited_for_inherits_the_tenant_too() {
    Way::each(|way| {
        let pool = fixed(4, 20);
        belongs_to_noisy(&one_each(&pool, "api"), |api, child| {
            let parent = move || way.run(api.task(), child).unwrap();
            pool.task().tenant("noisy").execute(parent).unwrap();
        });
    });
}

#[test]
fn the_tenant_passes_through_other_pools_and_down_the_generations() {
    let (pool, first, second) = (fixed(4, 20), fixed(1, 20), fixed(1, 20));
    belongs_to_noisy(&one_each(&pool, "api"), |api, child| {
        let middle = move || api.execute(child).unwrap();
        as_noisy(&first, move || second.execute(middle).unwrap());
    });
}

#[test]
fn a_future_passes_its_tenant_on_in_every_poll() {
    let pool = fixed(4, 20);
    belongs_to_noisy(&one_each(&pool, "api"), |api, child| {
        let (gate, other) = (Gate::new(), fixed(1, 1));
        let pause = other.submit(gate.task()).unwrap();
        let future = async move {
            pause.await.unwrap();
            api.execute(child).unwrap();
        };
        pool.task().tenant("noisy").spawn(future).unwrap();
        await_stats(&pool, |stats| stats.suspended == 1);
        gate.open();
    });
}

#[test]
fn a_task_that_runs_in_its_caller_passes_its_tenant_on() {
    let (pool, full) = (fixed(4, 20), fixed(1, 0));
    let _only_place = full.try_reserve().unwrap();
    belongs_to_noisy(&one_each(&pool, "api"), |api, child| {
        let parent = full
            .task()
            .tenant("noisy")
            .rejection_policy(RejectionPolicy::CallerRuns);
        parent.execute(move || api.execute(child).unwrap()).unwrap();
    });
}

#[test]
fn a_child_may_name_another_tenant() {
    let pool = fixed(4, 20);
    let api = one_each(&pool, "api");
    let holder = hold_limit(&api);
    let child = as_noisy(&pool, move || {
        api.task().tenant("quiet").submit(|| 7).unwrap()
    });
    assert_eq!(outcome(child).unwrap(), 7);
    holder.open();
}

#[test]
fn the_tenant_belongs_to_the_task_and_not_to_its_thread() {
    let (pool, front) = (fixed(4, 20), fixed(1, 20));
    let api = one_each(&pool, "api");
    let holder = hold_limit(&api);
    let submit = move || api.submit(|| ()).unwrap();

    // One task with no tenant runs inside a task of "noisy", and one after it.
    let (send, stranger) = std::sync::mpsc::channel::<workyard::TaskHandle<_>>();
    let joiner = front.task().tenant("noisy");
    let joiner = joiner.submit(move || stranger.recv().unwrap().join().unwrap());
    send.send(front.submit(submit.clone()).unwrap()).unwrap();
    outcome(outcome(joiner.unwrap()).unwrap()).unwrap();
    outcome(outcome(front.submit(submit).unwrap()).unwrap()).unwrap();
    holder.open();
}

#[test]
fn a_flood_of_children_keeps_to_its_tenants_limit_and_half_of_the_queue() {
    for stealing in [false, true] {
        let pool = sized(4, 36).work_stealing(stealing).build().unwrap();
        (pool
            .default_workload()
            .reconfigure(|it| it.max_concurrency_per_tenant = Some(1)))
        .unwrap();
        let (same, stuck) = (pool.clone(), Gate::new());
        let child = stuck.task();
        let accepted = as_noisy(&pool, move || {
            (0..)
                .take_while(|_| same.execute(child.clone()).is_ok())
                .count()
        });
        assert_eq!(accepted, 20);
        stuck.await_arrivals(1);
        outcome(pool.task().tenant("quiet").submit(|| ()).unwrap()).unwrap();
        steadily("one child runs", || stuck.arrivals() == 1);
        stuck.open();
    }
}

#[test]
fn a_waiting_parent_lends_its_part_to_a_child_that_names_or_inherits_the_tenant() {
    let tenants: [fn(TaskBuilder<'_>) -> TaskBuilder<'_>; 2] = [|it| it, |it| it.tenant("noisy")];
    Way::each(|way| {
        for (threads, tenant) in [1, 4].into_iter().flat_map(|n| tenants.map(|it| (n, it))) {
            let api = one_each(&fixed(threads, 20), "api");
            let same = api.clone();
            assert_is!(
                as_noisy(&api, move || way.run(tenant(same.task()), || 7)),
                Ok(7)
            );
        }
    });
}

#[test]
fn the_part_is_lent_on_through_generations_and_other_pools() {
    fn descend(here: Workload, there: Workload, depth: usize) -> usize {
        let (way, same) = (Way::ALL[depth % Way::ALL.len()], there.clone());
        match depth {
            0 => 0,
            _ => {
                1 + way
                    .run(there.task(), move || descend(same, here, depth - 1))
                    .unwrap()
            }
        }
    }
    let [one, other] = [(); 2].map(|()| one_each(&fixed(2, 100), "api"));
    for there in [one.clone(), other] {
        let here = one.clone();
        assert_eq!(as_noisy(&one, move || descend(here, there, 20)), 20);
    }
}

#[test]
fn a_parent_lends_to_one_child_at_a_time() {
    let api = one_each(&fixed(4, 20), "api");
    let same = api.clone();
    as_noisy(&api, move || {
        let running = AtomicUsize::new(0);
        let child = || {
            running.fetch_add(1, SeqCst);
            steadily("it runs alone", || running.load(SeqCst) == 1);
            running.fetch_sub(1, SeqCst);
        };
        same.invoke_all([child; 4])
            .into_iter()
            .for_each(Result::unwrap);
    });
}

#[test]
fn a_lent_part_goes_to_the_child_and_not_to_the_tenants_other_tasks() {
    let (api, gate, log) = (one_each(&fixed(4, 20), "api"), Gate::new(), Log::new());
    let (same, start) = (api.clone(), gate.task());
    let (child, end) = (log.task("child"), log.task("parent"));
    let parent = api.task().tenant("noisy").submit(move || {
        start();
        same.submit(child).unwrap().join().unwrap();
        end();
    });
    gate.await_arrivals(1);
    let next = api.task().tenant("noisy").submit(log.task("next"));
    gate.open();
    join_all([parent.unwrap(), next.unwrap()]);
    assert_eq!(log.entries(), ["child", "parent", "next"]);
}

#[test]
fn children_that_inherit_a_limited_tenant_may_join_each_other() {
    let api = one_each(&fixed(2, 20), "api");
    let same = api.clone();
    let last = as_noisy(&api, move || {
        let first = same
            .task()
            .priority(workyard::Priority::Low)
            .submit(|| 1)
            .unwrap();
        (1..5).fold(first, |before, _| {
            same.submit(|| before.join().unwrap() + 1).unwrap()
        })
    });
    assert_eq!(outcome(last).unwrap(), 5);
}

#[test]
fn a_serial_lane_keeps_its_order_among_the_children_of_different_tenants() {
    let (pool, log, gate) = (fixed(2, 100), Log::new(), Gate::new());
    let lane = limited(&pool, 1);
    lane.execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    // Taking turns by tenant would bring the later ones forward.
    for (n, tenant) in ["a", "a", "a", "a", "b", "c", "a", "b"]
        .into_iter()
        .enumerate()
    {
        let (lane, write) = (lane.clone(), log.task(n));
        let parent = pool
            .task()
            .tenant(tenant)
            .submit(move || lane.execute(write).unwrap());
        outcome(parent.unwrap()).unwrap();
    }
    lane.execute(log.task(8)).unwrap();
    gate.open();
    finish(&pool);
    assert_eq!(log.entries(), Vec::from_iter(0..9));
}
