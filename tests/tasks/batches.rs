//! Groups, `invoke_*` and `map`.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use workyard::{BatchError, RejectionPolicy, SubmitError, TaskError, ThreadPoolExecutor, current};

use crate::common::*;

type Task<T> = Box<dyn FnOnce() -> T + Send>;

fn values<T>(results: impl IntoIterator<Item = Result<T, TaskError>>) -> Vec<T> {
    results.into_iter().map(Result::unwrap).collect()
}

fn succeeding<E>(task: impl FnOnce() + Send) -> impl FnOnce() -> Result<(), E> + Send {
    || {
        task();
        Ok(())
    }
}

/// A task that runs until it is cancelled, and one that returns `result` once that has started.
fn sleeper_then<T: Clone + Send + 'static>(result: T, slept: &Counter) -> [Task<T>; 2] {
    let started = Gate::new();
    let (sleep, count, late) = (until_cancelled(&started), slept.task(), result.clone());
    [
        Box::new(move || (sleep(), count(), late).2),
        Box::new(move || (started.await_arrivals(1), result).1),
    ]
}

#[test]
fn a_group_yields_results_as_they_finish() {
    let _watchdog = watchdog();
    let pool = fixed(3, 0);
    let (mut group, gates) = (pool.group(), [(); 3].map(|()| Gate::new()));
    assert!(group.join_next().is_none());
    for (n, gate) in gates.iter().enumerate() {
        let wait = gate.task();
        group.submit(move || (wait(), n).1).unwrap();
    }
    for (n, left) in [(2, 2), (0, 1), (1, 0)] {
        gates[n].open();
        assert_eq!(
            (group.join_next().unwrap().unwrap(), group.len()),
            (n, left)
        );
    }
    assert!(group.join_next().is_none());
}

#[test]
fn giving_up_an_async_wait_on_a_group_loses_no_result() {
    let _watchdog = watchdog();
    let (pool, gate) = (fixed(1, 0), Gate::new());
    let mut group = pool.group();
    group.submit(gate.task()).unwrap();
    pending(&mut Box::pin(group.join_next_async()));
    gate.open();
    assert_is!(block_on(group.join_next_async()), Some(Ok(())));
    assert_is!(ready(group.join_next_async()), None);
}

#[test]
fn a_group_misses_no_wake_up() {
    let _watchdog = watchdog();
    let pool = fixed(2, 2);
    let mut group = pool.group();
    for round in 0..2_000 {
        (0..2).for_each(|_| group.submit(move || dawdle(round)).unwrap());
        assert_is!(group.join_next(), Some(Ok(())));
        assert_is!(block_on(group.join_next_async()), Some(Ok(())));
    }
}

#[test]
fn a_group_meets_the_policy() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    let (gate, mut group) = (occupy(&pool, 1), pool.group());
    group.submit(|| 1).unwrap();
    assert_is!(group.submit(|| 2), Err(SubmitError::Full));
    assert_eq!(group.len(), 1);
    pool.set_rejection_policy(RejectionPolicy::CallerRuns);
    group.submit(|| 3).unwrap();
    assert_is!(group.join_next(), Some(Ok(3)));
    pool.set_rejection_policy(RejectionPolicy::DiscardOldest);
    group.submit(boom).unwrap();
    assert_is!(group.join_next(), Some(Err(TaskError::Discarded)));
    gate.open();
    assert_is!(group.join_next(), Some(Err(TaskError::Panicked(_))));
    assert_is!(group.join_next(), None);
}

#[test]
fn cancel_all_reaches_every_task_and_leaves_the_group_usable() {
    let _watchdog = watchdog();
    let (pool, started) = (fixed(1, 2), Gate::new());
    let mut group = pool.group();
    (0..3).for_each(|_| group.submit(until_cancelled(&started)).unwrap());
    started.await_arrivals(1);
    group.cancel_all();
    assert_eq!(std::iter::from_fn(|| group.join_next()).count(), 3);
    group.submit(|| assert!(!current::is_cancelled())).unwrap();
    assert_is!(group.join_next(), Some(Ok(())));
}

#[test]
fn dropping_a_group_cancels_its_tasks_without_waiting() {
    let _watchdog = watchdog();
    let (pool, gate, seen) = (fixed(1, 2), Gate::new(), Log::new());
    let mut group = pool.group();
    for _ in 0..3 {
        let (wait, log) = (gate.task(), seen.clone());
        group
            .submit(move || log.push((wait(), current::is_cancelled()).1))
            .unwrap();
    }
    gate.await_arrivals(1);
    drop(group);
    gate.open();
    assert_eq!((finish(&pool).cancelled, seen.entries()), (2, vec![true]));
}

#[test]
fn the_wait_of_a_group_ends_when_its_jobs_are_dropped() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    let (gate, mut group) = (occupy(&pool, 1), pool.group());
    group.submit(|| ()).unwrap();
    let waiter = thread::spawn(move || group.join_next());
    let jobs = pool.shutdown_now();
    steadily("it waits", || !waiter.is_finished());
    drop(jobs);
    assert_is!(waiter.join().unwrap(), Some(Err(TaskError::Cancelled)));
    gate.open();
}

#[test]
fn invoke_all_borrows_and_keeps_the_order_of_its_input() {
    let _watchdog = watchdog();
    let (pool, words) = (fixed(3, 1), ["a", "bb", "", "cccc"].map(String::from));
    let tasks = words
        .iter()
        .map(|word| move || if word.is_empty() { boom() } else { &word[1..] });
    let results = pool.invoke_all(tasks);
    assert_is!(
        results[..],
        [Ok(""), Ok("b"), Err(TaskError::Panicked(_)), Ok("ccc")]
    );
}

#[test]
fn an_empty_batch_returns_at_once() {
    let _watchdog = watchdog();
    let (pool, none) = (fixed(1, 0), Vec::<Task<Result<u8, String>>>::new);
    assert!(pool.invoke_all(none()).is_empty());
    assert!(pool.try_invoke_all(none()).unwrap().is_empty());
    assert!(pool.invoke_any(none()).is_err());
    assert_eq!(
        pool.map(0..0, |n| n).count() + pool.map_unordered(0..0, |n| n).count(),
        0
    );
}

/// Sends `count` items through each kind of batch.
fn run_every_batch(pool: &ThreadPoolExecutor, count: usize) {
    let all = Vec::from_iter(0..count);
    assert_eq!(values(pool.invoke_all((0..count).map(|n| move || n))), all);
    assert_eq!(
        pool.try_invoke_all((0..count).map(|n| move || Ok::<_, u8>(n)))
            .unwrap(),
        all
    );
    let only_the_last = (0..count).map(|n| move || if n + 1 == count { Ok(n) } else { Err(n) });
    assert_eq!(pool.invoke_any(only_the_last).unwrap(), count - 1);
    assert_eq!(values(pool.map(0..count, |n| n)), all);
    let mut unordered = values(pool.map_unordered(0..count, |n| n));
    unordered.sort();
    assert_eq!(unordered, all);
}

#[test]
fn batches_wait_for_places_instead_of_meeting_the_policy() {
    let _watchdog = watchdog();
    for policy in every_policy() {
        let pool = sized(2, 0).rejection_policy(policy).build().unwrap();
        run_every_batch(&pool, 200);
        assert_eq!((pool.stats().saturated, pool.stats().rejected), (0, 0));
    }
}

#[test]
fn batches_called_from_the_only_thread_run_their_own_tasks() {
    let _watchdog = watchdog();
    for capacity in [0, 1, 100] {
        let pool = fixed(1, capacity);
        inside(&pool, |pool| run_every_batch(pool, 20));
        assert_eq!(free_places(&pool), capacity + 1);
    }
}

#[test]
fn batches_called_from_every_thread_at_once_finish() {
    let _watchdog = watchdog();
    for capacity in [0, 2] {
        let pool = fixed(3, capacity);
        let inner = pool.clone();
        on_each_thread(&pool, 3, move || {
            (0..10).for_each(|_| run_every_batch(&inner, 10))
        });
    }
}

#[test]
fn batches_called_from_a_task_keep_working_through_a_graceful_shutdown() {
    let _watchdog = watchdog();
    for (threads, capacity) in [(1, 0), (1, 5), (3, 5)] {
        let pool = fixed(threads, capacity);
        inside(&pool, |pool| {
            pool.shutdown();
            run_every_batch(pool, 20);
        });
        finish(&pool);
    }
}

#[test]
fn batches_called_from_a_task_survive_a_shutdown_at_any_moment() {
    let _watchdog = watchdog();
    for round in 0..100 {
        let pool = fixed(2, 1);
        let inner = pool.clone();
        let parent = pool.submit(move || run_every_batch(&inner, 5)).unwrap();
        (0..10).for_each(|_| dawdle(round));
        finish(&pool);
        ready(parent).unwrap();
    }
}

#[test]
fn batches_called_from_a_task_pass_its_cancellation_on() {
    let _watchdog = watchdog();
    let batches: [fn(&ThreadPoolExecutor, Task<()>); 4] = [
        |pool, task| drop(pool.invoke_all([task])),
        |pool, task| drop(pool.try_invoke_all([succeeding::<u8>(task)])),
        |pool, task| drop(pool.invoke_any([succeeding::<u8>(task)])),
        |pool, task| pool.map([task], |task| task()).for_each(drop),
    ];
    for threads in [1, 2] {
        for batch in batches {
            let (pool, started) = (fixed(threads, 1), Gate::new());
            let (inner, child) = (pool.clone(), Box::new(until_cancelled(&started)));
            let parent = pool.submit(move || batch(&inner, child)).unwrap();
            started.await_arrivals(1);
            parent.cancel();
            outcome(parent).unwrap();
            finish(&pool);
        }
    }
}

#[test]
fn a_batch_called_from_a_task_stays_within_the_limit_of_its_workload() {
    let _watchdog = watchdog();
    let (pool, gate, ran) = (fixed(2, 0), Gate::new(), Counter::new());
    let (lane, task) = (limited(&pool, 1), ran.task());
    lane.execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    let parent = pool
        .submit(move || values(lane.invoke_all([&task; 5])).len())
        .unwrap();
    steadily("the limit holds", || ran.get() == 0);
    gate.open();
    assert_eq!(outcome(parent).unwrap(), 5);
}

#[test]
fn the_only_thread_runs_a_batch_of_a_limited_workload() {
    let _watchdog = watchdog();
    for capacity in [0, 3] {
        inside(&fixed(1, capacity), |pool| {
            let lane = limited(pool, 1);
            assert_eq!(values(lane.invoke_all((0..9).map(|n| move || n))).len(), 9);
            assert_eq!(values(lane.map(0..9, |n| n)).len(), 9);
            assert_eq!(values(lane.map_unordered(0..9, |n| n)).len(), 9);
        });
    }
}

/// Arrives at `read` as each item is taken, by when the one before is in the queue. `Stats::queued`
/// cannot tell that, since it also counts a task on its way there.
fn announced<I: IntoIterator>(items: I, read: &Gate) -> impl Iterator<Item = I::Item> {
    items.into_iter().inspect(|_| read.meet(1))
}

#[test]
fn the_tasks_of_a_batch_are_never_evicted() {
    let _watchdog = watchdog();
    let pool = sized(1, 2)
        .rejection_policy(RejectionPolicy::DiscardOldest)
        .build()
        .unwrap();
    let gate = occupy(&pool, 1);
    thread::scope(|threads| {
        threads.spawn(|| values(pool.invoke_all([|| ()])));
        threads.spawn(|| values(pool.map([1], |n| n)));
        await_stats(&pool, |stats| stats.queued == 2);
        assert_is!(
            ready(pool.submit(|| ()).unwrap()),
            Err(TaskError::Discarded)
        );
        gate.open();
    });
}

#[test]
fn items_that_cannot_be_submitted_are_refused() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    pool.close();
    let refused = |error: &TaskError| matches!(error, TaskError::Refused(SubmitError::ShutDown));
    assert_is!(&pool.invoke_all([|| (); 2])[..], [Err(a), Err(b)] if refused(a) && refused(b));
    assert_is!(pool.try_invoke_all([|| Ok::<u8, u8>(1)]), Err(BatchError::Task(e)) if refused(&e));
    assert!(pool.invoke_any([|| Ok::<u8, u8>(1)]).is_err());
    assert_is!(&Vec::from_iter(pool.map(0.., |n: u8| n))[..], [Err(e)] if refused(e));
    assert_is!(&Vec::from_iter(pool.map_unordered(0.., |n: u8| n))[..], [Err(e)] if refused(e));
}

#[test]
fn a_batch_that_waits_for_a_place_is_released_by_shutdown() {
    let _watchdog = watchdog();
    let (pool, read) = (fixed(1, 1), Gate::new());
    let gate = occupy(&pool, 1);
    thread::scope(|threads| {
        let batch = threads.spawn(|| pool.invoke_all(announced([|| (); 2], &read)));
        read.await_arrivals(2);
        assert!(pool.shutdown_now().is_empty());
        let results = batch.join().unwrap();
        assert_is!(
            results[..],
            [Err(TaskError::Cancelled), Err(TaskError::Refused(_))]
        );
    });
    gate.open();
}

#[test]
fn try_invoke_all_cancels_the_rest_on_the_first_error_and_waits_for_them() {
    let _watchdog = watchdog();
    let (pool, slept) = (fixed(2, 0), Counter::new());
    let result = pool.try_invoke_all(sleeper_then(Err::<(), _>("no"), &slept));
    assert_is!(result, Err(BatchError::Failed("no")));
    assert_eq!(slept.get(), 1);
}

#[test]
fn try_invoke_all_reports_the_first_error_in_time_not_in_order() {
    let _watchdog = watchdog();
    let started = Gate::new();
    let sleep = until_cancelled(&started);
    let tasks: [Task<Result<(), _>>; 2] = [
        Box::new(|| (sleep(), Err("consequence")).1),
        Box::new(move || (started.await_arrivals(1), Err("cause")).1),
    ];
    assert_is!(
        fixed(2, 0).try_invoke_all(tasks),
        Err(BatchError::Failed("cause"))
    );
}

#[test]
fn a_batch_that_is_decided_stops_reading_its_input() {
    let _watchdog = watchdog();
    let pool = fixed(1, 2);
    let endless = || (0_u64..).map(|n| move || if n == 3 { Err(n) } else { Ok(n) });
    assert_is!(pool.try_invoke_all(endless()), Err(BatchError::Failed(3)));
    assert_eq!(pool.invoke_any(endless()).unwrap(), 0);
    inside(&pool, move |pool| {
        assert!(pool.try_invoke_all(endless()).is_err())
    });
}

#[test]
fn a_failure_reaches_running_tasks_while_the_batch_still_waits_for_a_place() {
    let _watchdog = watchdog();
    let (pool, slept) = (fixed(2, 0), Counter::new());
    let more = (0..5).map(|_| {
        let sleep = until_cancelled(&Gate::new());
        Box::new(succeeding(sleep)) as Task<_>
    });
    let tasks = sleeper_then(Err("no"), &slept).into_iter().chain(more);
    assert_is!(pool.try_invoke_all(tasks), Err(BatchError::Failed("no")));
}

#[test]
fn a_panic_fails_try_invoke_all() {
    let _watchdog = watchdog();
    let sleep = until_cancelled(&Gate::new());
    let tasks: [Task<Result<(), u8>>; 2] = [Box::new(succeeding(sleep)), Box::new(boom)];
    assert_is!(
        fixed(2, 0).try_invoke_all(tasks),
        Err(BatchError::Task(TaskError::Panicked(_)))
    );
}

#[test]
fn invoke_any_cancels_the_rest_on_the_first_success() {
    let _watchdog = watchdog();
    let (pool, slept) = (fixed(2, 0), Counter::new());
    assert_eq!(
        pool.invoke_any(sleeper_then(Ok::<_, u8>(7), &slept))
            .unwrap(),
        7
    );
    finish(&pool);
    assert_eq!(slept.get(), 1);
}

#[test]
fn invoke_any_does_not_wait_for_the_losers() {
    let _watchdog = watchdog();
    let (pool, gate) = (fixed(2, 0), Gate::new());
    let (wait, started) = (gate.task(), gate.clone());
    let tasks: [Task<Result<u8, u8>>; 2] = [
        Box::new(|| (wait(), Ok(1)).1),
        Box::new(move || (started.await_arrivals(1), Ok(2)).1),
    ];
    assert_eq!(pool.invoke_any(tasks).unwrap(), 2);
    assert_eq!(pool.stats().active, 1);
    gate.open();
}

#[test]
fn invoke_any_fails_only_when_every_task_has() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let tasks: [fn() -> Result<u8, &'static str>; 3] = [|| Err("no"), boom, || Ok(7)];
    assert_eq!(pool.invoke_any(tasks).unwrap(), 7);
    let failed = pool.invoke_any(tasks[..2].to_vec()).unwrap_err();
    assert_is!(
        failed.errors(),
        [
            BatchError::Failed("no"),
            BatchError::Task(TaskError::Panicked(_))
        ]
    );
}

#[test]
fn map_keeps_order_when_later_items_finish_first_and_goes_on_after_a_panic() {
    let _watchdog = watchdog();
    let (pool, gate) = (fixed(2, 2), Gate::new());
    let results = pool.map(0..4, move |n| match n {
        0 => (gate.wait(), n).1,
        1 => (gate.open(), boom()).1,
        _ => n,
    });
    assert_is!(
        Vec::from_iter(results)[..],
        [Ok(0), Err(TaskError::Panicked(_)), Ok(2), Ok(3)]
    );
}

#[test]
fn map_unordered_does_not_wait_for_a_slow_item() {
    let _watchdog = watchdog();
    let (pool, gate) = (fixed(2, 0), Gate::new());
    let slow = gate.clone();
    let mut results = pool.map_unordered(0..500, move |n| {
        (
            if n == 0 {
                slow.wait()
            },
            n,
        )
            .1
    });
    assert!(values(results.by_ref().take(499)).iter().all(|n| *n > 0));
    gate.open();
    assert_eq!(values(results), [0]);
}

#[test]
fn map_is_lazy_and_reads_a_bounded_way_ahead_even_with_an_unbounded_queue() {
    let _watchdog = watchdog();
    let (pool, read) = (fixed(2, usize::MAX), Cell::new(0));
    let endless = || std::iter::repeat_with(|| read.set(read.get() + 1));
    let maps: [Box<dyn Iterator<Item = _>>; 2] = [
        Box::new(pool.map(endless(), |()| ())),
        Box::new(pool.map_unordered(endless(), |()| ())),
    ];
    for map in maps {
        assert_eq!(read.get(), 0);
        for (taken, result) in map.take(10_000).enumerate() {
            result.unwrap();
            assert!(
                read.get() - taken <= 512,
                "{} read, {taken} taken",
                read.get()
            );
        }
        read.set(0);
    }
}

#[test]
fn many_items_pass_through_the_smallest_queues_with_none_refused() {
    let _watchdog = watchdog();
    let count = if cfg!(debug_assertions) {
        5_000
    } else {
        1_000_000
    };
    for capacity in [0, 1] {
        let pool = fixed(2, capacity);
        assert!(pool.map(0..count, |n| n).map(Result::unwrap).eq(0..count));
        assert_eq!(pool.stats().rejected, 0);
    }
}

#[test]
fn dropping_a_map_cancels_its_tasks() {
    let _watchdog = watchdog();
    let (pool, started) = (fixed(2, 4), Gate::new());
    let sleeper = started.clone();
    let mut map = pool.map(0.., move |n: u32| {
        if n > 0 {
            until_cancelled(&sleeper)()
        }
    });
    map.next().unwrap().unwrap();
    started.await_arrivals(1);
    drop(map);
    pool.wait_idle();
    assert_eq!(free_places(&pool), 6);
}

#[test]
fn a_map_yields_what_was_accepted_before_its_one_refusal() {
    let _watchdog = watchdog();
    let pool = fixed(2, 4);
    let items = (0..).inspect(|n| {
        if *n == 5 {
            pool.shutdown()
        }
    });
    let results = Vec::from_iter(pool.map(items, |n: u8| n));
    assert_is!(
        results[..],
        [
            Ok(0),
            Ok(1),
            Ok(2),
            Ok(3),
            Ok(4),
            Err(TaskError::Refused(_))
        ]
    );
}

#[test]
fn a_map_that_is_not_being_read_holds_no_place() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let mut map = pool.map(0..100, |n| n);
    map.next().unwrap().unwrap();
    pool.wait_idle();
    assert_eq!(free_places(&pool), 1);
}

#[test]
fn maps_can_feed_each_other_through_one_place() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let doubled = pool.map(0..200, |n| n * 2).map(Result::unwrap);
    assert_eq!(
        values(pool.map_unordered(doubled, |n| n + 1))
            .iter()
            .sum::<i32>(),
        40_000
    );
}

#[test]
fn an_input_that_panics_leaves_no_task_borrowing_and_no_place_taken() {
    let _watchdog = watchdog();
    let (pool, drops) = (fixed(2, 2), Counter::new());
    let tasks = (0..9).map(|n| {
        if n == 5 {
            boom()
        } else {
            owning(drops.token())
        }
    });
    assert!(catch_unwind(AssertUnwindSafe(|| pool.invoke_all(tasks))).is_err());
    assert_eq!(drops.get(), 5);
    pool.wait_idle();
    assert_eq!(free_places(&pool), 4);
}

#[test]
fn a_batch_whose_caller_is_cancelled_stops_reading_its_input() {
    let _watchdog = watchdog();
    let (pool, started, read) = (fixed(2, 2), Gate::new(), Counter::new());
    let (inner, sleep, count) = (pool.clone(), until_cancelled(&started), read.clone());
    let parent = pool.submit(move || {
        sleep();
        let items = || {
            (0..1_000)
                .inspect(|_| _ = count.bump())
                .map(|n| move || Ok::<u32, u8>(n))
        };
        (
            inner.try_invoke_all(items()).is_err(),
            inner.invoke_any(items()).is_err(),
        )
    });
    let parent = parent.unwrap();
    started.await_arrivals(1);
    parent.cancel();
    assert_eq!(outcome(parent).unwrap(), (true, true));
    assert!(read.get() < 100, "{} items were read", read.get());
}
