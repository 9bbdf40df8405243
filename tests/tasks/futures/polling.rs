//! When a future is polled, on what, and inside what.

use std::thread;

use tracing::subscriber::{set_default, set_global_default};
use tracing::{Span, info_span};
use tracing_subscriber::layer::{Identity, SubscriberExt};
use tracing_subscriber::registry;
use tracing_subscriber::registry::{LookupSpan, Registry};
use workyard::{Growth, current};

use super::remote::{Remote, await_suspended};
use crate::common::*;

#[test]
fn a_ready_future_is_polled_once_and_dropped_before_its_handle_resolves() {
    let (pool, remote) = (fixed(1, 1), Remote::new());
    remote.release();
    outcome(pool.spawn(remote.future()).unwrap()).unwrap();
    assert_eq!(remote.counts(), (1, 1));
    assert_eq!(finish(&pool).completed, 1);
}

#[test]
fn a_suspended_future_holds_no_thread_and_is_polled_only_when_woken() {
    let (pool, remote) = (fixed(1, 1), Remote::new());
    let handle = remote.suspend_on(&pool);
    inside(&pool, |_| ());
    let stats = pool.stats();
    assert_eq!((stats.active, stats.queued, stats.suspended), (0, 0, 1));
    assert_eq!((remote.counts(), pool.running().len()), ((1, 0), 0));
    remote.release();
    outcome(handle).unwrap();
    assert_eq!(remote.counts(), (2, 1));
}

#[test]
fn wake_ups_before_a_poll_cause_one_poll() {
    let ((pool, driver), remote) = (sized(1, 1).build_driven().unwrap(), Remote::new());
    pool.spawn(remote.future()).unwrap();
    assert_eq!(driver.run_pending(), 1);
    (0..3).for_each(|_| remote.wake());
    assert_eq!(pool.stats().queued, 1);
    assert_eq!((driver.run_pending(), driver.run_pending()), (1, 0));
    assert_eq!(remote.counts(), (2, 0));
}

#[test]
fn wake_ups_during_a_poll_cause_one_more_after_it() {
    let (pool, remote, gate) = (fixed(2, 1), Remote::new(), Gate::new());
    let in_poll = gate.clone();
    pool.spawn(remote.future_with(move |_| in_poll.wait()))
        .unwrap();
    gate.await_arrivals(1);
    (0..3).for_each(|_| remote.wake());
    inside(&pool, |_| ());
    assert_eq!(remote.counts(), (1, 0));
    gate.open();
    await_suspended(&pool, 1);
    assert_eq!(remote.counts(), (2, 0));
    pool.shutdown_now();
}

#[test]
fn the_waker_of_an_earlier_poll_still_works() {
    let ((pool, driver), remote) = (sized(1, 1).build_driven().unwrap(), Remote::new());
    pool.spawn(remote.future()).unwrap();
    driver.run_pending();
    let first = remote.waker().unwrap();
    for polls in 2..5 {
        first.wake_by_ref();
        driver.run_pending();
        assert_eq!(remote.counts(), (polls, 0));
    }
    assert!(first.will_wake(&remote.waker().unwrap()));
}

#[test]
fn a_future_counts_as_one_task_and_meets_the_hooks_at_each_poll() {
    let (before, after) = (Counter::new(), Counter::new());
    let (count_before, count_after) = (before.task(), after.task());
    let builder = sized(1, 0)
        .before_task(move |_| count_before())
        .after_task(move |_| count_after());
    let pool = builder.build().unwrap();
    let yields = async {
        for _ in 0..100 {
            yield_now().await;
        }
    };
    outcome(pool.spawn(yields).unwrap()).unwrap();
    assert_eq!((before.get(), after.get()), (101, 101));
    let stats = finish(&pool);
    assert_eq!((stats.completed, stats.saturated), (1, 0));
}

#[test]
fn a_large_future_with_a_large_output_is_woken_like_any_other() {
    let pool = fixed(1, 1);
    let large = async {
        let bytes = [7_u8; 16 * 1024];
        yield_now().await;
        bytes
    };
    assert_eq!(outcome(pool.spawn(large).unwrap()).unwrap(), [7; 16 * 1024]);
}

#[test]
fn each_poll_is_in_the_submitters_span_which_closes_when_the_future_ends() {
    in_own_process(|| {
        // With no global subscriber, tracing caches "disabled" for spans first hit elsewhere.
        set_global_default(registry()).unwrap();
        // A registry forgets a closed span only if it has a layer.
        let _default = set_default(registry().with(Identity::new()));
        for is_cancelled in [false, true] {
            let (pool, remote, seen) = (fixed(1, 1), Remote::new(), Log::new());
            let log = seen.clone();
            let future = remote.future_with(move |_| log.push(Span::current().id()));
            let span = info_span!("request");
            let (id, handle) = (span.id(), span.in_scope(|| pool.spawn(future).unwrap()));
            drop(span);
            let is_open = || {
                tracing::dispatcher::get_default(|dispatch| {
                    let registry = dispatch.downcast_ref::<Registry>().unwrap();
                    registry.span(id.as_ref().unwrap()).is_some()
                })
            };
            await_suspended(&pool, 1);
            assert_eq!(inside(&pool, |_| Span::current().id()), None);
            info_span!("waker").in_scope(|| remote.wake());
            await_suspended(&pool, 1);
            assert!(is_open());
            assert_eq!(seen.entries(), [id.clone(), id.clone()]);
            match is_cancelled {
                true => _ = handle.cancel(),
                false => remote.release(),
            }
            finish(&pool);
            assert!(!is_open());
        }
    });
}

#[test]
fn a_wake_up_starts_a_thread_if_all_have_retired_even_after_shutdown() {
    for growth in [Growth::QueueFirst, Growth::ThreadsFirst, Growth::Adaptive] {
        let builder = elastic(1, 2, 1).growth(growth).core_timeout(true);
        let (pool, remote) = (builder.keep_alive(ms(1)).build().unwrap(), Remote::new());
        let handle = remote.suspend_on(&pool);
        await_stats(&pool, |stats| stats.threads == 0);
        pool.shutdown();
        remote.release();
        outcome(handle).unwrap();
        assert_eq!((remote.counts(), finish(&pool).completed), ((2, 1), 1));
    }
}

#[test]
fn a_woken_future_is_kept_until_a_thread_can_start() {
    let (spawns, remote) = (Spawns::new(), Remote::new());
    let builder = sized(1, 0).core_timeout(true).keep_alive(ms(1));
    let pool = spawns.install(builder).build().unwrap();
    let handle = remote.suspend_on(&pool);
    await_stats(&pool, |stats| stats.threads == 0);
    spawns.fail(true);
    remote.release();
    assert_eq!((pool.stats().queued, remote.counts()), (1, (1, 0)));
    spawns.fail(false);
    outcome(handle).unwrap();
}

/// The submits leave the pool's lock alone if they can, and so must not count on the queue's slots.
#[test]
fn woken_futures_count_towards_a_full_queue_and_so_grow_the_pool() {
    let (pool, remotes) = (
        elastic(1, 4, 4).build().unwrap(),
        [(); 2].map(|()| Remote::new()),
    );
    let handles = remotes.each_ref().map(|remote| remote.suspend_on(&pool));
    let gate = occupy(&pool, 1);
    pool.execute(|| ()).unwrap();
    remotes.iter().for_each(Remote::release);
    queue(&pool, 2);
    // The oldest task and the first future need a second thread.
    let [first, _] = handles;
    eventually("the pool grows", || first.is_finished());
    gate.open();
    assert_eq!(finish(&pool).panicked, 0, "the gate gave up");
}

#[test]
fn a_driver_polls_on_its_own_thread_once_a_call_and_is_told_of_wake_ups() {
    let ((pool, driver), remote) = (sized(1, 2).build_driven().unwrap(), Remote::new());
    let (calls, owner) = (Counter::new(), thread_id());
    let yielding = pool.spawn(yield_now()).unwrap();
    let steered = pool.spawn(remote.future_with(move |_| assert_eq!(thread_id(), owner)));
    assert_eq!(driver.run_pending(), 2);
    assert!(!yielding.is_finished());
    assert_eq!((driver.run_pending(), driver.run_pending()), (1, 0));
    driver.on_work(calls.task());
    let before = calls.get();
    thread::scope(|threads| _ = threads.spawn(|| remote.release()));
    assert_eq!((calls.get() - before, driver.run_pending()), (1, 1));
    outcome(steered.unwrap()).unwrap();
}

#[test]
fn a_spawner_lends_futures_the_timers_of_a_runtime() {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_time()
        .build()
        .unwrap();
    let reactor = runtime.handle().clone();
    let builder = sized(1, 1).name("own").spawner(move |thread, body| {
        let reactor = reactor.clone();
        thread.spawn(move || {
            let _entered = reactor.enter();
            body();
        })
    });
    let pool = builder.build().unwrap();
    let sleeper = pool.spawn(async {
        tokio::time::sleep(ms(2)).await;
        thread::current().name().map(String::from)
    });
    assert_eq!(outcome(sleeper.unwrap()).unwrap().unwrap(), "own-1");
}

#[test]
fn run_within_counts_from_the_first_poll_and_neither_wakes_nor_drops() {
    let (pool, remote, late) = (fixed(1, 1), Remote::new(), Log::new());
    let log = late.clone();
    let future = remote.future_with(move |poll| match poll {
        1 => current::sleep(HOUR).map_or((), |()| unreachable!()),
        _ => log.push(current::is_cancelled()),
    });
    let handle = pool.task().run_within(ms(20)).spawn(future).unwrap();
    await_suspended(&pool, 1);
    steadily("it is left alone", || remote.counts() == (1, 0));
    assert!(!inside(&pool, |_| current::is_cancelled()));
    remote.release();
    outcome(handle).unwrap();
    assert_eq!((late.entries(), pool.stats().overran), (vec![true], 1));
}
