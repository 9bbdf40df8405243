//! Idle moments, dropped workloads, and threads that are slow to start or to exit.

use std::cell::RefCell;
use std::sync::mpsc;
use std::thread;

use workyard::{RejectionPolicy, ThreadPoolExecutor, Workload};

use crate::common::*;

#[cfg(target_os = "linux")]
#[test]
fn every_waiter_sees_an_idle_moment_that_the_first_one_ends() {
    for _ in 0..5 {
        let (pool, later, released) = (fixed(1, 8), Gate::new(), Gate::new());
        let gate = occupy(&pool, 1);
        for _ in 0..4 {
            let (pool, task, released) = (pool.clone(), later.clone(), released.clone());
            spawn_until_asleep(move || {
                pool.wait_idle();
                pool.execute(until_cancelled(&task)).unwrap();
                released.meet(1);
            });
        }
        gate.open();
        released.await_arrivals(4);
        pool.shutdown_now();
    }
}

/// A workload whose policy owns a token, so that `drops` tells when its state is freed.
fn watched(pool: &ThreadPoolExecutor, name: &str, drops: &Counter) -> Workload {
    let token = drops.token();
    let policy = RejectionPolicy::custom(move |_, _| {
        let _owned = &token;
        Ok(())
    });
    pool.workload(name)
        .rejection_policy(policy)
        .build()
        .unwrap()
}

#[test]
fn dropped_workloads_are_freed_while_the_pool_keeps_their_counts() {
    let (pool, drops) = (fixed(2, 8), Counter::new());
    let all = Vec::from_iter((0..200).map(|n| watched(&pool, &n.to_string(), &drops)));
    join_all(all.iter().map(|workload| workload.submit(|| ()).unwrap()));
    drop(all);
    eventually("every workload is freed", || drops.get() == 200);
    assert_eq!(pool.stats().completed, 200);
}

#[test]
fn a_dropped_workload_is_freed_after_its_last_task() {
    let (pool, drops, runs) = (fixed(1, 8), Counter::new(), Counter::new());
    let gate = occupy(&pool, 1);
    let workload = watched(&pool, "brief", &drops);
    workload.execute(runs.task()).unwrap();
    workload.schedule(ms(1), runs.task()).unwrap();
    drop(workload);
    gate.open();
    eventually("both tasks run", || runs.get() == 2);
    eventually("the workload is freed", || drops.get() == 1);
}

/// How many times this thread has gone to sleep.
#[cfg(target_os = "linux")]
fn sleeps() -> u64 {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let count = status
        .lines()
        .find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
    count.unwrap().trim().parse().unwrap()
}

#[cfg(target_os = "linux")]
#[test]
fn submit_async_does_not_sleep_while_another_caller_is_in_the_spawner() {
    // The kernel may put a thread to sleep for its own reasons, but not in every round.
    let rounds = (0..5).map(|_| {
        let gate = Gate::new();
        let spawning = gate.clone();
        let builder = sized(1, 8).spawner(move |thread, body| {
            spawning.wait();
            thread.spawn(body)
        });
        let pool = builder.build().unwrap();
        let same = pool.clone();
        let first = thread::spawn(move || same.submit(|| 1).unwrap());
        gate.await_arrivals(1);

        let mut submit = Box::pin(pool.submit_async(|| 2));
        let before = sleeps();
        let polled = poll_once(&mut submit);
        let slept = sleeps() - before;

        gate.open();
        let second = match polled {
            std::task::Poll::Ready(handle) => handle,
            std::task::Poll::Pending => block_on(submit),
        };
        assert_eq!(join_all([first.join().unwrap(), second.unwrap()]), [1, 2]);
        slept
    });
    assert_eq!(rounds.min(), Some(0));
}

/// Gives this thread a local whose destructor arrives at `reached` and lasts until `release` ends.
fn set_slow_local(reached: Gate, release: mpsc::Receiver<()>) {
    thread_local!(static LOCAL: RefCell<Option<Box<dyn Send>>> = const { RefCell::new(None) });
    LOCAL.set(Some(Box::new(on_drop(move || {
        reached.meet(1);
        // A gate would panic if it timed out, and that aborts in a thread-local's destructor.
        _ = release.recv_timeout(PATIENCE);
    }))));
}

#[test]
fn await_termination_times_out_on_a_slow_thread_local_whoever_set_it() {
    for setter in ["spawner, before", "spawner, after", "task"] {
        let (reached, (release, released)) = (Gate::new(), mpsc::channel());
        let (arrive, released) = (
            reached.clone(),
            std::sync::Arc::new(std::sync::Mutex::new(Some(released))),
        );
        let set_if = move |place: &str| {
            if let Some(released) = released.lock().unwrap().take_if(|_| place == setter) {
                set_slow_local(arrive.clone(), released);
            }
        };
        let in_task = set_if.clone();
        let builder = sized(1, 0).spawner(move |thread, body| {
            let set_if = set_if.clone();
            thread.spawn(move || {
                set_if("spawner, before");
                body();
                set_if("spawner, after");
            })
        });
        let pool = builder.build().unwrap();
        inside(&pool, move |_| in_task("task"));
        pool.shutdown();
        reached.await_arrivals(1);
        assert!(!pool.await_termination(ms(20)), "set by the {setter}");
        drop(release);
        assert!(pool.await_termination(PATIENCE));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_waker_that_parks_does_not_use_up_a_workers_wake_up() {
    let (pool, ran, woken) = (fixed(1, 8), Counter::new(), Counter::new());
    let gate = occupy(&pool, 1);
    let (same, task) = (pool.clone(), ran.task());
    // The worker calls this on its way to sleep, when it tells `wait_idle` that the pool is idle.
    let parking = waker(move || {
        if woken.bump() == 0 {
            same.execute(task.clone()).unwrap();
            thread::park_timeout(ms(1));
        }
    });
    let mut terminated = pool.terminated();
    assert!(poll_with(&mut terminated, &parking).is_pending());
    let same = pool.clone();
    spawn_until_asleep(move || same.wait_idle());
    gate.open();
    eventually("the waker's task runs", || ran.get() == 1);
    finish(&pool);
}
