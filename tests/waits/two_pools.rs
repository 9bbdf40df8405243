//! A task that runs inside a task of another pool belongs to both.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use workyard::{Cancelled, RejectionPolicy, TaskHandle, ThreadPoolExecutor, current};

use crate::common::*;

fn caller_runs() -> ThreadPoolExecutor {
    sized(1, 0)
        .rejection_policy(RejectionPolicy::CallerRuns)
        .build()
        .unwrap()
}

/// Runs `body` in the caller, as a task of another pool.
fn in_another_pools_task<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> T {
    let other = caller_runs();
    let _only_place = other.try_reserve().unwrap();
    other.submit(body).unwrap().join().unwrap()
}

#[test]
fn close_only_shuts_down_below_two_tasks_that_run_in_their_caller() {
    let pool = caller_runs();
    let (_only_place, same) = (pool.try_reserve().unwrap(), pool.clone());
    let outer = pool.clone();
    let task = move || in_another_pools_task(move || same.close());
    ends(move || outer.submit(task).unwrap().join().unwrap());
    assert!(pool.is_shutdown());
    finish(&pool);
}

#[test]
fn await_termination_is_false_below_two_tasks_that_run_in_their_caller() {
    let pool = caller_runs();
    let (_only_place, same) = (pool.try_reserve().unwrap(), pool.clone());
    let task = move || {
        same.shutdown();
        in_another_pools_task(move || same.await_termination(HOUR))
    };
    assert!(!ends(move || pool.submit(task).unwrap().join().unwrap()));
}

#[test]
fn a_pools_thread_never_waits_for_that_pool_inside_another_pools_task() {
    let pool = fixed(1, 0);
    inside(&pool, |pool| {
        let pool = pool.clone();
        in_another_pools_task(move || {
            assert!(catch_unwind(AssertUnwindSafe(|| pool.wait_idle())).is_err());
            pool.close();
            assert!(!pool.await_termination(HOUR));
        });
    });
    finish(&pool);
}

fn sleeper(started: &Gate) -> impl FnOnce() -> Result<(), Cancelled> + Send + use<> {
    let started = started.clone();
    move || {
        started.meet(1);
        current::sleep(Duration::MAX)
    }
}

#[test]
fn a_forwarded_job_hears_both_pools_and_its_handle() {
    for source in ["spare", "main", "handle"] {
        let (spare, started) = (fixed(1, 8), Gate::new());
        let overflow = spare.clone();
        let forward = RejectionPolicy::custom(move |job, _| overflow.execute(move || job.run()));
        let main = sized(1, 0).rejection_policy(forward).build().unwrap();
        let _only_place = main.try_reserve().unwrap();
        let task = main.submit(sleeper(&started)).unwrap();
        started.await_arrivals(1);
        match source {
            "spare" => drop(spare.shutdown_now()),
            "main" => drop(main.shutdown_now()),
            _ => assert!(!task.cancel()),
        }
        assert_eq!(outcome(task).unwrap(), Err(Cancelled), "from the {source}");
    }
}

#[test]
fn a_task_that_runs_in_its_caller_hears_the_pool_whose_thread_it_is_on() {
    let (pool, started) = (fixed(1, 0), Gate::new());
    let inner = sleeper(&started);
    let task = pool
        .submit(|| in_another_pools_task(|| in_another_pools_task(inner)))
        .unwrap();
    started.await_arrivals(1);
    pool.shutdown_now();
    assert_eq!(outcome(task).unwrap(), Err(Cancelled));
}

#[test]
fn two_busy_pools_may_each_wait_for_a_new_task_of_the_other() {
    for capacity in [0, 4] {
        let (pools, both) = ([fixed(1, capacity), fixed(1, capacity)], Gate::new());
        let parents = (0..2).map(|n| {
            let (other, both) = (pools[1 - n].clone(), both.clone());
            let parent = move || {
                both.meet(2);
                other.invoke_all([|| n]).remove(0).unwrap()
            };
            pools[n].submit(parent).unwrap()
        });
        assert_eq!(join_all(parents), [0, 1]);
    }
}

#[test]
fn a_producer_stops_overfilling_a_queue_if_another_way_out_exists() {
    let block = sized(1, 2).rejection_policy(RejectionPolicy::Block(HOUR));
    let (consumer, producer, both) = (block.build().unwrap(), fixed(1, 2), Gate::new());
    let (other, met) = (producer.clone(), both.clone());
    let joiner = consumer.submit(move || {
        met.meet(2);
        other.submit(|| ()).unwrap().join().unwrap();
    });
    let most = inside(&producer, move |_| {
        both.meet(2);
        let queued_after_submit = |_| {
            consumer.execute(|| ()).unwrap();
            consumer.stats().queued
        };
        (0..500).map(queued_after_submit).max().unwrap()
    });
    assert!(most < 100, "{most} tasks were queued");
    outcome(joiner.unwrap()).unwrap();
}

#[test]
fn a_waiter_for_any_task_does_not_nest_what_only_one_of_them_needs() {
    let (home, other) = (fixed(1, 4), fixed(2, 4));
    let (send_own_handle, own_handle) = mpsc::channel::<TaskHandle<()>>();
    let (same, (send_result, result)) = (home.clone(), mpsc::channel());
    let owner = home.submit(move || {
        let after_owner = same.submit(move || own_handle.recv().unwrap().join().unwrap());
        let (quick, mut group, started) = (same.submit(|| ()), other.group(), Gate::new());
        let [first, second] = [started.clone(), started.clone()];
        let slow = move || {
            first.meet(3);
            send_result.send(after_owner.unwrap().join()).unwrap();
        };
        group.submit(slow).unwrap();
        let fast = move || {
            second.meet(3);
            // The pause makes this the last thread to block.
            thread::sleep(ms(50));
            quick.unwrap().join().unwrap();
        };
        group.submit(fast).unwrap();
        started.meet(3);
        group.join_next().unwrap().unwrap();
    });
    send_own_handle.send(owner.unwrap()).unwrap();
    assert_is!(result.recv_timeout(PATIENCE), Ok(Ok(())));
}

/// From a task of `pool`, waits for a task of another pool, which waits for a keyed task of `pool`.
fn call_back_with_a_key(pool: ThreadPoolExecutor) -> u32 {
    let other = fixed(1, 1);
    let call = other.submit(move || {
        pool.task().tenant("earlier").execute(|| ()).unwrap();
        pool.task().in_order("key").submit(|| 7).unwrap().join()
    });
    call.unwrap().join().unwrap().unwrap()
}

#[test]
fn a_join_across_pools_finds_a_keyed_task_that_has_only_just_been_submitted() {
    assert_eq!(
        ends(|| inside(&fixed(1, 100), |pool| call_back_with_a_key(pool.clone()))),
        7
    );
}

#[test]
fn a_join_across_pools_finds_a_keyed_task_that_arrives_during_a_drivers_call() {
    let answer = ends(|| {
        let (pool, driver) = ThreadPoolExecutor::builder().build_driven().unwrap();
        let same = pool.clone();
        let task = pool.submit(|| call_back_with_a_key(same)).unwrap();
        driver.run_pending();
        task.join().unwrap()
    });
    assert_eq!(answer, 7);
}

#[test]
fn pools_that_wait_for_each_other_keep_their_tasks_on_threads_of_their_own() {
    Way::each(|way| {
        let names = ["left", "right"];
        let (pools, both) = (
            names.map(|name| sized(1, 4).name(name).build().unwrap()),
            Gate::new(),
        );
        let ran_on = join_all((0..2).map(|n| {
            let (other, both) = (pools[1 - n].clone(), both.clone());
            let parent = move || {
                both.meet(2);
                way.run(other.task(), || {
                    thread::current().name().unwrap().to_owned()
                })
                .unwrap()
            };
            pools[n].submit(parent).unwrap()
        }));
        assert!(
            ran_on[0].starts_with("right") && ran_on[1].starts_with("left"),
            "{ran_on:?}"
        );
    });
}
