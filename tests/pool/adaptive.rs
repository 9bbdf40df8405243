//! Adaptive growth from the outside. How well it sizes a pool is for the controller's simulation
//! and for `benches/scenarios`; these tests are about what must happen on any machine.

use std::fmt::Debug;
use std::sync::mpsc;
use std::thread;

use tracing::field::Field;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use workyard::{Builder, Growth, Priority, SubmitError, ThreadPoolExecutor};

use crate::common::*;

/// More threads than the machine has cores, which the pool would start with no evidence.
fn many() -> usize {
    thread::available_parallelism().unwrap().get() + 4
}

fn adaptive(max: usize) -> Builder {
    elastic(1, max, 1024).growth(Growth::Adaptive)
}

/// Runs `test` on a pool without work stealing, and beside that on one with it.
fn with_each_scheduler(builder: impl Fn() -> Builder + Sync, test: fn(&ThreadPoolExecutor)) {
    let _watchdog = watchdog();
    race(2, |index| {
        let pool = builder().work_stealing(index == 1).build().unwrap();
        test(&pool);
        finish(&pool);
    });
}

/// Keeps the queue full of `task` until `done` holds.
#[track_caller]
fn flood(
    pool: &ThreadPoolExecutor,
    task: impl FnOnce() + Clone + Send + 'static,
    mut done: impl FnMut() -> bool,
) {
    eventually("the pool adapts", || {
        while pool.stats().queued < 100 {
            pool.execute(task.clone()).unwrap();
        }
        thread::sleep(ms(2));
        done()
    });
}

#[test]
fn it_is_spelled_adaptive() {
    assert_eq!(Growth::Adaptive.to_string(), "adaptive");
    assert_eq!("adaptive".parse::<Growth>().unwrap(), Growth::Adaptive);
}

#[test]
fn an_unbounded_queue_is_allowed() {
    let pool = adaptive(3).queue_capacity(usize::MAX).build().unwrap();
    all_run_together(&pool, 3);
}

#[test]
fn tasks_that_wait_for_each_other_all_get_threads() {
    with_each_scheduler(|| adaptive(512), |pool| all_run_together(pool, many()));
}

#[test]
fn a_chain_of_channels_gets_a_thread_for_each_link() {
    with_each_scheduler(
        || adaptive(512),
        |pool| {
            let (mut send, first) = mpsc::channel();
            for _ in 0..many() {
                let (next, receive) = mpsc::channel::<usize>();
                let own = std::mem::replace(&mut send, next);
                let link = move || own.send(receive.recv().unwrap() + 1).unwrap();
                pool.execute(link).unwrap();
            }
            pool.execute(move || send.send(0).unwrap()).unwrap();
            assert_eq!(first.recv_timeout(PATIENCE), Ok(many()));
        },
    );
}

#[test]
fn every_way_to_wait_for_a_child_ends() {
    fn descend(pool: &ThreadPoolExecutor, depth: usize) -> usize {
        if depth == 0 {
            return 0;
        }
        let inner = pool.clone();
        let child = move || descend(&inner, depth - 1);
        1 + match depth % 5 {
            0 => pool.submit(child).unwrap().join().unwrap(),
            1 => outcome(pool.submit(child).unwrap()).unwrap(),
            2 => block_on(pool.submit(child).unwrap()).unwrap(),
            3 => pool.invoke_all([child]).remove(0).unwrap(),
            _ => pool.scope(|scope| scope.submit(child).unwrap().join().unwrap()),
        }
    }
    for inline_join in [true, false] {
        with_each_scheduler(
            || adaptive(512).inline_join(inline_join),
            |pool| assert_eq!(inside(pool, |pool| descend(pool, 10)), 10),
        );
    }
}

#[test]
fn urgent_tasks_that_come_and_go_do_not_hide_a_stall() {
    let (pool, gate) = (adaptive(512).build().unwrap(), Gate::new());
    (0..3 * many()).for_each(|_| pool.execute(gate.task()).unwrap());
    eventually("every task starts", || {
        let check = pool.task().priority(Priority::High).submit(|| ());
        outcome(check.unwrap()).unwrap();
        thread::sleep(ms(5));
        gate.arrivals() == 3 * many()
    });
    gate.open();
    finish(&pool);
}

#[test]
fn it_goes_on_growing_after_shutdown() {
    let (pool, gate) = (adaptive(512).build().unwrap(), Gate::new());
    for _ in 0..many() {
        let gate = gate.clone();
        pool.execute(move || gate.meet(many())).unwrap();
    }
    let stats = finish(&pool);
    assert_eq!((stats.completed, stats.panicked), (many() as u64, 0));
}

#[test]
fn a_high_task_starts_a_thread_in_its_submit_and_the_thread_leaves_after_it() {
    let spawns = Spawns::new();
    let pool = spawns.install(adaptive(512)).build().unwrap();
    let urgent = pool
        .workload("urgent")
        .priority(Priority::High)
        .build()
        .unwrap();
    let gate = occupy(&pool, 1);
    for round in 1..=20 {
        let submitted = match round % 2 {
            0 => urgent.execute(gate.task()),
            _ => pool.task().priority(Priority::High).execute(gate.task()),
        };
        submitted.unwrap();
        assert!(spawns.started() > round);
    }
    gate.await_arrivals(21);
    gate.open();
    await_stats(&pool, |it| {
        it.active == 0 && it.threads <= it.target_threads
    });
}

#[test]
fn a_reserved_thread_starts_in_the_submit_and_takes_its_own_task() {
    let spawns = Spawns::new();
    let pool = spawns.install(adaptive(512)).build().unwrap();
    let health = pool
        .workload("health")
        .reserved_threads(20)
        .build()
        .unwrap();
    let (others, checks) = (occupy(&pool, 1), Gate::new());
    (0..1000).for_each(|_| pool.execute(others.task()).unwrap());
    for round in 1..=20 {
        health.execute(checks.task()).unwrap();
        assert!(spawns.started() > round);
    }
    checks.await_arrivals(20);
    checks.open();
    others.open();
    finish(&pool);
}

#[test]
fn tasks_that_wait_for_their_key_or_tenant_get_no_threads() {
    let pool = adaptive(512).core_threads(2).build().unwrap();
    let api = pool.workload("api").max_concurrency_per_tenant(1);
    let (api, gate) = (api.build().unwrap(), Gate::new());
    for _ in 0..10 {
        api.task()
            .in_order("document")
            .execute(gate.task())
            .unwrap();
        api.task().tenant("customer").execute(gate.task()).unwrap();
    }
    gate.await_arrivals(2);
    (0..12).for_each(|_| steadily("two threads", || pool.stats().largest_threads == 2));
    gate.open();
}

#[test]
fn places_and_the_maximum_stay_as_they_are() {
    let (pool, gate) = (adaptive(3).queue_capacity(2).build().unwrap(), Gate::new());
    (0..5).for_each(|_| pool.execute(gate.task()).unwrap());
    assert_is!(pool.execute(|| ()), Err(SubmitError::Full));
    gate.await_arrivals(3);
    steadily("it stays at its maximum", || pool.stats().threads == 3);
    gate.open();
    assert_eq!(finish(&pool).largest_threads, 3);
}

#[test]
fn tasks_that_sleep_get_threads_although_none_is_stuck() {
    with_each_scheduler(
        || adaptive(512),
        |pool| {
            flood(
                pool,
                || thread::sleep(ms(10)),
                || pool.stats().threads > many(),
            )
        },
    );
}

#[test]
fn it_grows_although_max_wait_keeps_the_queue_short() {
    let pool = adaptive(512).max_wait(ms(0)).build().unwrap();
    eventually("the pool adapts", || {
        // Only a refusal ends a burst.
        while pool.execute(|| thread::sleep(ms(10))).is_ok() {}
        thread::sleep(ms(1));
        pool.stats().threads > many()
    });
}

#[test]
fn threads_that_only_wait_for_a_lock_are_taken_back_but_not_the_core() {
    with_each_scheduler(
        || elastic(2, 32, 1024).growth(Growth::ThreadsFirst),
        |pool| {
            all_run_together(pool, 32);
            pool.reconfigure(|it| it.growth = Growth::Adaptive).unwrap();
            let lock = std::sync::Arc::new(parking_lot::Mutex::new(()));
            let task = move || {
                let _guard = lock.lock();
                thread::sleep(ms(1));
            };
            flood(pool, task, || {
                let stats = pool.stats();
                assert!(stats.threads >= 2 && stats.target_threads >= 2);
                stats.threads <= 8
            });
        },
    );
}

#[test]
fn tasks_that_a_limit_holds_back_get_no_threads() {
    let pool = adaptive(512).build().unwrap();
    let (serial, gate) = (limited(&pool, 1), Gate::new());
    (0..10).for_each(|_| serial.execute(gate.task()).unwrap());
    // Together these outlast two steps of growth.
    (0..12).for_each(|_| steadily("one thread", || pool.stats().largest_threads == 1));
    gate.open();
}

#[test]
fn a_pool_becomes_adaptive_while_it_is_stuck() {
    let (pool, gate) = (elastic(1, 4, 1024).build().unwrap(), Gate::new());
    (0..4).for_each(|_| pool.execute(gate.task()).unwrap());
    assert_eq!(pool.stats().threads, 1);
    pool.reconfigure(|it| it.growth = Growth::Adaptive).unwrap();
    gate.await_arrivals(4);
    gate.open();
}

#[test]
fn a_pool_that_stops_being_adaptive_follows_its_new_growth_at_once() {
    let (pool, gate) = (adaptive(32).build().unwrap(), Gate::new());
    (0..32).for_each(|_| pool.execute(gate.task()).unwrap());
    pool.reconfigure(|it| it.growth = Growth::ThreadsFirst)
        .unwrap();
    let stats = pool.stats();
    assert_eq!((stats.threads, stats.target_threads), (32, 32));
    gate.open();
}

#[test]
fn new_bounds_move_the_target_at_once() {
    let pool = adaptive(32).build().unwrap();
    resize(&pool, 8, 32);
    assert_eq!(pool.stats().target_threads, 8);
    all_run_together(&pool, 8);
    resize(&pool, 1, 3);
    assert!(pool.stats().target_threads <= 3);
    await_stats(&pool, |it| it.threads <= 3);
}

#[test]
fn it_grows_again_after_its_threads_have_timed_out() {
    let pool = adaptive(4)
        .keep_alive(ms(1))
        .core_timeout(true)
        .build()
        .unwrap();
    for _ in 0..2 {
        all_run_together(&pool, 4);
        await_stats(&pool, |it| it.threads == 0);
    }
}

/// The fields of every event.
struct Events(Log<String>);

impl<S: tracing::Subscriber> Layer<S> for Events {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut line = String::new();
        event
            .record(&mut |field: &Field, value: &dyn Debug| line += &format!("{field}={value:?} "));
        self.0.push(line);
    }
}

#[test]
fn a_change_of_size_is_an_event_with_its_reason() {
    in_own_process(|| {
        let log = Log::new();
        let subscriber = tracing_subscriber::registry().with(Events(log.clone()));
        tracing::subscriber::set_global_default(subscriber).unwrap();
        let (core, max) = (many(), many() + 1);
        let pool = adaptive(max)
            .core_threads(core)
            .name("heard")
            .build()
            .unwrap();
        all_run_together(&pool, max);
        finish(&pool);
        let expected = format!(
            r#"message=thread target changed pool="heard" from={core} to={max} reason="tasks wait for a thread" "#
        );
        assert!(log.entries().contains(&expected), "{:#?}", log.entries());
    });
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_pool_is_not_sampled() {
    let pool = adaptive(3).name("rests").build().unwrap();
    all_run_together(&pool, 3);
    let timer = OsThread::named("rests-timer").pop().unwrap();
    eventually("the timer stops waking", || {
        let before = timer.sleeps();
        thread::sleep(ms(200));
        timer.sleeps() == before
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_driven_pool_has_nothing_to_adapt() {
    let builder = ThreadPoolExecutor::builder()
        .name("driven")
        .growth(Growth::Adaptive);
    let (pool, driver) = builder.build_driven().unwrap();
    let tasks = queue(&pool, 3);
    steadily("no thread starts", || OsThread::named("driven").is_empty());
    assert_eq!(driver.run_pending(), 3);
    join_all(tasks);
}
