//! A thread that waits runs what it needs, and nothing that may be waiting for it.

use workyard::{RejectionPolicy, Workload};

use crate::common::*;

#[test]
fn a_scoped_task_may_join_a_sibling_that_fills_the_queue() {
    for capacity in [2, 8] {
        let runs = Counter::new();
        let count = runs.task();
        inside(&fixed(1, capacity), move |pool| {
            pool.scope(|s| {
                let fill = move || (0..50).for_each(|_| drop(s.submit(count.clone()).unwrap()));
                let filler = s.submit(fill).unwrap();
                s.submit(move || filler.join().unwrap()).unwrap();
            });
        });
        assert_eq!(runs.get(), 50);
    }
}

#[test]
fn a_scoped_task_may_join_a_sibling_that_runs_a_batch_of_its_own() {
    let sum = inside(&fixed(1, 2), |pool| {
        pool.scope(|s| {
            let batch = s
                .submit(|| pool.map(1..=20, |n| n).flatten().sum::<u32>())
                .unwrap();
            s.submit(move || batch.join().unwrap())
                .unwrap()
                .join()
                .unwrap()
        })
    });
    assert_eq!(sum, 210);
}

#[test]
fn each_of_thousands_of_tasks_may_join_the_one_before() {
    let pool = sized(1, 5000).stack_size(256 << 10).build().unwrap();
    let length = inside(&pool, |pool| {
        let mut last = pool.submit(|| 1).unwrap();
        for _ in 1..5000 {
            last = pool.submit(move || last.join().unwrap() + 1).unwrap();
        }
        last.join().unwrap()
    });
    assert_eq!(length, 5000);
}

/// Starts a parent, lets `bystander` queue a task behind it, and then has the parent wait.
fn child_overtakes(
    workload: &Workload,
    bystander: fn(workyard::TaskBuilder) -> workyard::TaskBuilder,
) {
    let waits: [fn(&Workload) -> u32; 5] = [
        |w| w.submit(|| 1).unwrap().join().unwrap(),
        |w| w.invoke_all([|| 1]).remove(0).unwrap(),
        |w| w.invoke_any([|| Ok::<_, ()>(1)]).unwrap(),
        |w| w.map([1], |n| n).flatten().sum(),
        |w| w.schedule(ms(1), || 1).unwrap().join().unwrap(),
    ];
    for wait in waits {
        let (gate, log) = (Gate::new(), Log::new());
        let (pause, done, same) = (gate.task(), log.task("parent"), workload.clone());
        let parent = workload.submit(move || {
            pause();
            assert_eq!(wait(&same), 1);
            done();
        });
        gate.await_arrivals(1);
        let bystander = bystander(workload.task()).submit(log.task("bystander"));
        gate.open();
        join_all([parent.unwrap(), bystander.unwrap()]);
        assert_eq!(log.entries(), ["parent", "bystander"]);
    }
}

#[test]
fn a_child_overtakes_an_exclusive_task_that_waits_for_its_parent() {
    for threads in [1, 4] {
        child_overtakes(&fixed(threads, 8), |task| task.exclusive());
    }
}

#[test]
fn a_child_overtakes_a_heavy_task_that_waits_for_its_parent() {
    for threads in [1, 4] {
        child_overtakes(&limited(&fixed(threads, 8), 3), |task| task.weight(3));
    }
}

#[test]
fn a_join_runs_a_due_task_that_has_no_place() {
    let value = inside(&fixed(1, 0), |pool| {
        pool.schedule(ms(1), || 7).unwrap().join()
    });
    assert_eq!(value.unwrap(), 7);
}

#[test]
fn parents_that_together_use_up_a_limit_still_get_their_children() {
    let (workload, both) = (limited(&fixed(4, 8), 2), Gate::new());
    let parents = (0..2).map(|n| {
        let (same, both) = (workload.clone(), both.clone());
        let parent = move || {
            both.meet(2);
            same.submit(move || n).unwrap().join().unwrap()
        };
        workload.submit(parent).unwrap()
    });
    assert_eq!(join_all(parents), [0, 1]);
}

#[test]
fn a_task_that_runs_in_its_caller_may_run_a_batch_on_the_full_pool() {
    let pool = sized(1, 0)
        .rejection_policy(RejectionPolicy::CallerRuns)
        .build()
        .unwrap();
    let sum = inside(&pool, |pool| {
        let same = pool.clone();
        let child = pool.submit(move || same.map(1..=4, |n| n).flatten().sum::<u32>());
        child.unwrap().join().unwrap()
    });
    assert_eq!((sum, pool.stats().caller_ran), (10, 1));
}
