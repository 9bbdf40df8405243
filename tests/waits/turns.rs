//! A serial lane, an order key and an exclusive task are never entered twice, or out of turn.

use std::sync::mpsc;
use std::thread;

use workyard::{Job, Rejection, RejectionPolicy, TaskError, TaskHandle, ThreadPoolExecutor};

use crate::common::*;
use crate::holders::{Mutual, Section};

/// Queues three tasks, waits for a fourth, and returns what that one saw of them.
fn write_and_flush(section: &Section, way: Way) -> Vec<u8> {
    let log = Log::new();
    (0..3).for_each(|n| section.task().execute(log.task(n)).unwrap());
    way.run(section.task(), move || log.entries()).unwrap()
}

#[test]
fn the_tasks_ahead_run_first_although_every_worker_is_waiting() {
    Mutual::each(|kind| {
        Way::each(|way| {
            for threads in [1, 3] {
                let pool = fixed(threads, 8);
                let section = kind.section(&pool, "journal");
                let seen = on_each_thread(&pool, threads, move || write_and_flush(&section, way));
                assert_eq!(seen, vec![[0, 1, 2]; threads]);
                finish(&pool);
            }
        });
    });
}

#[test]
fn the_tasks_ahead_run_first_for_a_waiter_in_another_pool() {
    Mutual::each(|kind| {
        Way::each(|way| {
            let (home, other) = (fixed(1, 8), fixed(1, 8));
            let section = kind.section(&home, "journal");
            let seen = inside(&home, move |_| {
                let visitor = other.submit(move || write_and_flush(&section, way));
                visitor.unwrap().join().unwrap()
            });
            assert_eq!(seen, [0, 1, 2]);
        });
    });
}

#[test]
fn a_driver_runs_the_tasks_ahead_itself() {
    Mutual::each(|kind| {
        ends(move || {
            let (pool, _driver) = sized(1, 8).build_driven().unwrap();
            let (section, log) = (kind.section(&pool, "journal"), Log::new());
            let tasks = [0, 1, 2].map(|n| {
                let log = log.clone();
                section
                    .task()
                    .submit(move || log.push((n, thread_id())))
                    .unwrap()
            });
            let [_, second, _] = tasks;
            second.join().unwrap();
            assert_eq!(log.entries(), [(0, thread_id()), (1, thread_id())]);
        });
    });
}

#[test]
fn a_waiter_stays_out_while_the_holder_waits_for_a_thread() {
    Mutual::each(|kind| {
        let (pool, log, both) = (fixed(2, 8), Log::new(), Gate::new());
        let section = kind.section(&pool, "journal");
        let (same, met, leaves) = (pool.clone(), both.clone(), log.task("the holder leaves"));
        let holder = section.task().submit(move || {
            met.meet(2);
            Way::ThroughFuture.run(same.task(), || ()).unwrap();
            leaves();
        });
        both.await_arrivals(1);
        let enters = log.task("the next enters");
        inside(&pool, move |_| {
            both.meet(2);
            Way::Join.run(section.task(), enters).unwrap();
        });
        outcome(holder.unwrap()).unwrap();
        assert_eq!(log.entries(), ["the holder leaves", "the next enters"]);
    });
}

#[test]
fn of_holders_that_wait_for_each_others_new_tasks_in_a_ring_one_is_deadlocked() {
    Mutual::each(|kind| {
        for (length, pools) in [(2, 1), (2, 2), (3, 1), (3, 2)] {
            let pools = Vec::from_iter((0..pools).map(|_| fixed(length, 8)));
            let section = |n: usize| kind.section(&pools[n % pools.len()], &n.to_string());
            let sections = Vec::from_iter((0..length).map(section));
            let (all, left) = (Gate::new(), Log::new());
            let results = join_all((0..length).map(|n| {
                let next = (n + 1) % length;
                let (section, all, left) = (sections[next].clone(), all.clone(), left.clone());
                let holder = move || {
                    all.meet(length);
                    let seen = left.clone();
                    let was_free =
                        Way::Join.run(section.task(), move || seen.entries().contains(&next));
                    left.push(n);
                    was_free
                };
                sections[n].task().submit(holder).unwrap()
            }));
            let failed = results
                .iter()
                .filter(|it| matches!(it, Err(TaskError::Deadlocked)));
            let passed = results.iter().filter(|it| matches!(it, Ok(true)));
            assert_eq!(
                (failed.count(), passed.count()),
                (1, length - 1),
                "{results:?}"
            );
        }
    });
}

#[test]
fn a_joined_task_is_deadlocked_if_the_one_ahead_of_it_waits_for_the_joiner() {
    Mutual::each(|kind| {
        let (pool, ran, started) = (fixed(2, 8), Counter::new(), Gate::new());
        let (section, body, start) = (kind.section(&pool, "journal"), ran.task(), started.task());
        let same = section.clone();
        let joiner = pool.submit(move || (start(), Way::Join.run(same.task(), body)).1);
        started.await_arrivals(1);
        let ahead = section.task().submit(move || {
            started.open();
            joiner.unwrap().join().unwrap()
        });
        assert_is!(outcome(ahead.unwrap()), Ok(Err(TaskError::Deadlocked)));
        finish(&pool);
        assert_eq!(ran.get(), 0);
    });
}

#[test]
fn a_task_behind_the_joined_one_may_wait_for_the_joiner() {
    Mutual::each(|kind| {
        let pool = fixed(1, 8);
        let section = kind.section(&pool, "journal");
        let (send, own_handle) = mpsc::channel::<TaskHandle<u8>>();
        let (report, behind) = mpsc::channel();
        let joiner = pool.submit(move || {
            let own_handle = own_handle.recv().unwrap();
            section.task().execute(|| ()).unwrap();
            let joined = section.task().submit(|| 7).unwrap();
            report
                .send(section.task().submit(|| own_handle.join()).unwrap())
                .unwrap();
            joined.join().unwrap()
        });
        send.send(joiner.unwrap()).unwrap();
        assert_is!(outcome(behind.recv_timeout(PATIENCE).unwrap()), Ok(Ok(7)));
    });
}

#[test]
fn a_joined_task_waits_behind_an_exclusive_one_if_its_joiner_holds_nothing_of_the_workload() {
    let (pool, log, reading) = (fixed(4, 8), Log::new(), Gate::new());
    let store = pool.workload("store").build().unwrap();
    store.execute(reading.task()).unwrap();
    reading.await_arrivals(1);
    store.task().exclusive().execute(log.task("write")).unwrap();
    let read = store.submit(log.task("read")).unwrap();
    let joiner = pool.submit(|| read.join().unwrap()).unwrap();
    await_stats(&pool, |stats| stats.active >= 2 || stats.completed > 0);
    steadily("both wait", || log.entries().is_empty());
    reading.open();
    outcome(joiner).unwrap();
    assert_eq!(log.entries(), ["write", "read"]);
}

#[test]
fn the_only_worker_has_an_exclusive_task_run_before_the_light_one_that_it_joins() {
    let (pool, log) = (fixed(1, 8), Log::new());
    let store = pool.workload("store").build().unwrap();
    let (write, read) = (log.task("write"), log.task("read"));
    inside(&pool, move |_| {
        store.task().exclusive().execute(write).unwrap();
        store.submit(read).unwrap().join().unwrap();
    });
    assert_eq!(log.entries(), ["write", "read"]);
}

#[test]
fn a_light_task_overtakes_an_exclusive_one_that_waits_for_it_through_another_pool() {
    let (pool, other, log, gate) = (fixed(4, 8), fixed(1, 8), Log::new(), Gate::new());
    let (same, start, inner) = (pool.clone(), gate.task(), log.task("inner read"));
    let outer = pool.submit(move || {
        start();
        let middle = move || same.submit(inner).unwrap().join().unwrap();
        other.submit(middle).unwrap().join().unwrap();
    });
    gate.await_arrivals(1);
    let write = pool.task().exclusive().submit(log.task("write"));
    gate.open();
    join_all([outer.unwrap(), write.unwrap()]);
    assert_eq!(log.entries(), ["inner read", "write"]);
}

#[test]
fn a_driver_that_is_in_no_task_keeps_a_joined_one_behind_an_exclusive_one() {
    ends(|| {
        let ((pool, _driver), log) = (sized(1, 8).build_driven().unwrap(), Log::new());
        pool.execute(log.task("read")).unwrap();
        pool.task().exclusive().execute(log.task("write")).unwrap();
        Way::Join.run(pool.task(), log.task("read again")).unwrap();
        assert_eq!(log.entries(), ["read", "write", "read again"]);
    });
}

/// Has a plain thread run `task` by `CallerRuns`. The pool's places are free again as that begins.
fn run_in_a_caller(task: impl FnOnce(&ThreadPoolExecutor) + Send + 'static) -> ThreadPoolExecutor {
    let builder = sized(2, 2).rejection_policy(RejectionPolicy::CallerRuns);
    let pool = builder.build().unwrap();
    let permits = Vec::from_iter(std::iter::from_fn(|| pool.try_reserve().ok()));
    let (caller, same) = (pool.clone(), pool.clone());
    thread::spawn(move || caller.execute(move || (drop(permits), task(&same)).1));
    pool
}

#[test]
fn the_first_exclusive_task_waits_for_one_that_a_caller_is_running() {
    let (log, reading) = (Log::new(), Gate::new());
    let (wait, read) = (reading.task(), log.task("read"));
    let pool = run_in_a_caller(move |_| (wait(), read()).1);
    reading.await_arrivals(1);
    let write = pool.task().exclusive().submit(log.task("write")).unwrap();
    steadily("the writer waits", || log.entries().is_empty());
    reading.open();
    outcome(write).unwrap();
    assert_eq!(log.entries(), ["read", "write"]);
}

#[test]
fn a_task_in_its_caller_may_join_one_behind_the_exclusive_task_that_waits_for_it() {
    Way::each(|way| {
        let log = Log::new();
        let (write, read) = (log.task("write"), log.task("read"));
        let _pool = run_in_a_caller(move |pool| {
            pool.task().exclusive().execute(write).unwrap();
            way.run(pool.task(), read).unwrap();
        });
        eventually("both run", || log.entries().len() == 2);
        assert_eq!(log.entries(), ["read", "write"]);
    });
}

#[test]
fn an_exclusive_child_is_deadlocked_whether_or_not_its_parent_runs_in_a_caller() {
    let (send, result) = mpsc::channel();
    let parent = move |pool: &ThreadPoolExecutor| {
        _ = send.send(Way::Join.run(pool.task().exclusive(), || ()));
    };
    let _pool = run_in_a_caller(parent.clone());
    let other = fixed(2, 2);
    let same = other.clone();
    other.execute(move || parent(&same)).unwrap();
    for _ in 0..2 {
        assert_is!(
            result.recv_timeout(PATIENCE),
            Ok(Err(TaskError::Deadlocked))
        );
    }
}

#[test]
fn a_job_on_a_plain_thread_gets_past_the_exclusive_task_that_waits_for_it_on_a_driven_pool() {
    for driver_joins in [false, true] {
        ends(move || {
            let on_a_thread = |job: Job, _: &Rejection<'_>| {
                thread::spawn(|| job.run());
                Ok(())
            };
            let builder = sized(1, 2).rejection_policy(RejectionPolicy::custom(on_a_thread));
            let ((pool, driver), log) = (builder.build_driven().unwrap(), Log::new());
            let permits = Vec::from_iter(std::iter::from_fn(|| pool.try_reserve().ok()));
            let (write, read, same) = (log.task("write"), log.task("read"), pool.clone());
            let (send, writer) = mpsc::channel();
            let job = move || {
                drop(permits);
                _ = send.send(same.task().exclusive().submit(write).unwrap());
                Way::Join.run(same.task(), read).unwrap();
                same.shutdown();
            };
            pool.execute(job).unwrap();
            let writer = writer.recv().unwrap();
            if driver_joins {
                writer.join().unwrap();
            }
            driver.run();
            assert_eq!(log.entries(), ["read", "write"]);
        });
    }
}
