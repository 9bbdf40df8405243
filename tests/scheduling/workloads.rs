//! Named workloads: isolation, priorities and limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use workyard::Priority::{High, Low, Normal};
use workyard::RejectionPolicy::{Abort, Block, CallerRuns, Discard, DiscardOldest};
use workyard::{Job, RejectionPolicy, SubmitError, TaskError, ThreadPoolExecutor, Workload};

use crate::common::*;

fn named(pool: &ThreadPoolExecutor, name: &str) -> Workload {
    pool.workload(name).build().unwrap()
}

fn set_limit(workload: &Workload, limit: Option<usize>) {
    workload
        .reconfigure(|config| config.max_concurrency = limit)
        .unwrap();
}

fn places_of(workload: &Workload) -> usize {
    Vec::from_iter(std::iter::from_fn(|| workload.try_reserve().ok())).len()
}

/// Returns once a task of `weight` is running. It ends when the gate is opened.
fn hold(workload: &Workload, weight: usize) -> Gate {
    let gate = Gate::new();
    workload.task().weight(weight).execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    gate
}

/// The most weight that was ever running at once.
#[derive(Clone, Default)]
struct Peak(Arc<[AtomicUsize; 2]>);

impl Peak {
    fn task(&self, weight: usize) -> impl FnOnce() + Send + use<> {
        let counts = self.0.clone();
        move || {
            let [now, most] = &*counts;
            most.fetch_max(now.fetch_add(weight, SeqCst) + weight, SeqCst);
            dawdle(1);
            now.fetch_sub(weight, SeqCst);
        }
    }

    fn get(&self) -> usize {
        self.0[1].load(SeqCst)
    }
}

#[test]
fn a_workload_starts_from_a_copy_of_the_settings_of_its_pool() {
    let _watchdog = watchdog();
    let pool = sized(2, 7).rejection_policy(Discard).build().unwrap();
    let workload = named(&pool, "db");
    pool.reconfigure(|config| (config.queue_capacity, config.rejection_policy) = (1, Abort))
        .unwrap();
    let config = workload.config();
    assert_eq!(
        (
            config.queue_capacity,
            config.max_concurrency,
            config.priority
        ),
        (7, None, Normal)
    );
    assert_is!(config.rejection_policy, Discard);
    workload.set_rejection_policy(CallerRuns);
    assert_is!(workload.config().rejection_policy, CallerRuns);
    assert_is!(pool.config().rejection_policy, Abort);
}

#[test]
fn a_name_is_taken_for_as_long_as_a_clone_lives() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    let first = named(&pool, "db");
    let clone = first.clone();
    drop(first);
    assert_names(pool.workload("db").build(), "db");
    assert_eq!(pool.workloads().len(), 1);
    drop(clone);
    assert!(pool.workloads().is_empty());
    let _again = (named(&pool, "db"), named(&fixed(1, 1), "db"));
}

#[test]
fn one_of_the_builders_that_race_for_a_name_gets_it() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    for _ in 0..100 {
        let built = Log::new();
        race(3, |_| {
            pool.workload("db")
                .build()
                .into_iter()
                .for_each(|won| built.push(won))
        });
        assert_eq!(built.entries().len(), 1);
    }
}

#[test]
fn a_dropped_workload_finishes_its_tasks_and_stays_in_the_totals() {
    let _watchdog = watchdog();
    let pool = fixed(1, 5);
    let gate = occupy(&pool, 1);
    let old = limited(&pool, 1);
    let (task, permit) = (old.submit(|| 1).unwrap(), old.try_reserve().unwrap());
    drop(old);
    let new = limited(&pool, 1);
    assert_eq!((pool.stats().queued, new.stats().queued), (1, 0));
    gate.open();
    assert_eq!(outcome(task).unwrap(), 1);
    assert_eq!(outcome(permit.submit(|| 2).unwrap()).unwrap(), 2);
    assert_eq!((finish(&pool).completed, new.stats().completed), (3, 0));
}

#[test]
fn a_limit_of_zero_is_named_and_changes_nothing() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    assert_names(
        pool.workload("db").max_concurrency(0).build(),
        "max_concurrency",
    );
    let workload = named(&pool, "db");
    let edit = workload.reconfigure(|c| (c.queue_capacity, c.max_concurrency) = (9, Some(0)));
    assert_names(edit, "max_concurrency");
    assert_eq!(places_of(&workload), 2);
}

#[test]
fn places_are_the_capacity_plus_the_lesser_of_the_limit_and_the_maximum() {
    let _watchdog = watchdog();
    let pool = fixed(4, 10);
    let (free, capped) = (named(&pool, "free"), limited(&pool, 2));
    assert_eq!((places_of(&free), places_of(&capped)), (14, 12));
    set_limit(&capped, Some(usize::MAX));
    assert_eq!(places_of(&capped), 14);
    resize(&pool, 1, 1);
    assert_eq!((places_of(&free), places_of(&capped)), (11, 11));
}

#[test]
fn a_workload_that_floods_meets_its_own_policy_and_counts_it_alone() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    let flood = pool
        .workload("flood")
        .rejection_policy(Discard)
        .build()
        .unwrap();
    let (calm, gate) = (named(&pool, "calm"), hold(&flood, 1));
    (0..100).for_each(|_| flood.execute(|| ()).unwrap());
    let mut waiter = flood.reserve();
    pending(&mut waiter);
    assert_eq!((places_of(&calm), free_places(&pool)), (2, 2));
    calm.execute(|| ()).unwrap();
    let seen =
        [flood.stats(), calm.stats(), pool.stats()].map(|s| (s.active, s.queued, s.discarded));
    assert_eq!(seen, [(1, 1, 99), (0, 1, 0), (1, 2, 99)]);
    gate.open();
}

#[test]
fn a_caller_that_joins_each_task_is_never_refused_beside_a_flood() {
    let _watchdog = watchdog();
    let (pool, done) = (fixed(2, 8), Counter::new());
    let calm = pool
        .workload("calm")
        .max_concurrency(1)
        .queue_capacity(0)
        .build()
        .unwrap();
    race(2, |racer| {
        let _done = done.token();
        while racer == 0 && done.get() == 0 {
            pool.execute(|| ()).unwrap_or_else(|_| thread::yield_now());
        }
        (0..1_000 * racer).for_each(|_| calm.submit(|| ()).unwrap().join().unwrap());
    });
}

#[test]
fn the_line_of_a_workload_is_woken_by_its_limits_and_by_those_of_the_pool() {
    let _watchdog = watchdog();
    let pool = fixed(2, 0);
    let workload = limited(&pool, 1);
    let _permit = workload.try_reserve().unwrap();
    let mut line = [(); 4].map(|()| workload.reserve());
    let wakes = line.each_mut().map(pending);
    let woken = || wakes.iter().map(Counter::get).sum::<usize>();
    set_limit(&workload, None);
    assert_eq!(woken(), 1);
    resize(&pool, 3, 3);
    assert_eq!(woken(), 2);
    workload
        .reconfigure(|config| config.queue_capacity = 1)
        .unwrap();
    assert_eq!(woken(), 3);
    pool.shutdown();
    assert_is!(ready(&mut line[3]), Err(SubmitError::ShutDown));
}

#[test]
fn shutdown_now_hands_back_the_jobs_of_every_workload() {
    let _watchdog = watchdog();
    let (pool, log) = (fixed(1, 5), Log::new());
    let gate = occupy(&pool, 1);
    let (free, capped) = (named(&pool, "free"), limited(&pool, 1));
    for n in 0..2 {
        pool.task().priority(Low).execute(log.task((0, n))).unwrap();
        free.execute(log.task((1, n))).unwrap();
        capped.execute(log.task((2, n))).unwrap();
    }
    drop(free);
    pool.shutdown_now().into_iter().for_each(Job::run);
    let mut ran = log.entries();
    ran.sort_by_key(|(workload, _)| *workload);
    assert_eq!(ran, [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (2, 1)]);
    gate.open();
}

#[test]
fn tasks_start_by_priority_and_then_in_order() {
    let _watchdog = watchdog();
    let (pool, log) = (fixed(1, 10), Log::new());
    for workload in [None, Some(named(&pool, "free")), Some(limited(&pool, 1))] {
        let (gate, before) = (occupy(&pool, 1), log.entries().len());
        for (n, priority) in [Low, Normal, High, Low, Normal, High]
            .into_iter()
            .enumerate()
        {
            let task = workload
                .as_ref()
                .map_or_else(|| pool.task(), Workload::task);
            task.priority(priority).execute(log.task(n)).unwrap();
        }
        gate.open();
        pool.wait_idle();
        assert_eq!(log.entries()[before..], [2, 5, 1, 4, 0, 3]);
    }
}

#[test]
fn a_task_takes_the_priority_of_its_workload_unless_it_has_its_own() {
    let _watchdog = watchdog();
    let (pool, log) = (fixed(1, 10), Log::new());
    let gate = occupy(&pool, 1);
    let workload = pool.workload("w").priority(Low).build().unwrap();
    workload.execute(log.task("queued")).unwrap();
    workload
        .task()
        .priority(Low)
        .execute(log.task("own"))
        .unwrap();
    pool.execute(log.task("normal")).unwrap();

    workload
        .reconfigure(|config| config.priority = High)
        .unwrap();
    workload
        .try_reserve()
        .unwrap()
        .execute(log.task("raised"))
        .unwrap();
    gate.open();
    finish(&pool);
    assert_eq!(log.entries(), ["queued", "raised", "normal", "own"]);
}

#[test]
fn a_high_task_is_next_behind_a_huge_low_backlog() {
    let _watchdog = watchdog();
    let (pool, ran) = (fixed(1, 100_000), Counter::new());
    let bulk = pool.workload("bulk").priority(Low).build().unwrap();
    let gate = occupy(&pool, 1);
    (0..100_000).for_each(|_| bulk.execute(ran.task()).unwrap());
    let urgent = pool
        .task()
        .priority(High)
        .submit(move || ran.get())
        .unwrap();
    gate.open();
    assert_eq!(urgent.join().unwrap(), 0);
    pool.shutdown_now();
}

#[test]
fn workloads_that_tie_take_turns_with_the_default_one() {
    let _watchdog = watchdog();
    let (pool, log) = (fixed(1, 20), Log::new());
    let gate = occupy(&pool, 1);
    let (free, capped) = (named(&pool, "free"), limited(&pool, 1));
    (0..20).for_each(|_| pool.execute(log.task(0)).unwrap());
    (0..20).for_each(|_| free.execute(log.task(1)).unwrap());
    (0..20).for_each(|_| capped.execute(log.task(2)).unwrap());
    gate.open();
    finish(&pool);
    let order = log.entries();
    assert!(
        order
            .chunks(3)
            .all(|turn| (0..3).all(|n| turn.contains(&n))),
        "{order:?}"
    );
}

#[test]
fn a_high_task_that_cannot_start_does_not_hold_up_other_workloads() {
    let _watchdog = watchdog();
    let pool = fixed(2, 5);
    let capped = limited(&pool, 1);
    let gate = hold(&capped, 1);
    let urgent = capped.task().priority(High).submit(|| ()).unwrap();
    outcome(pool.task().priority(Low).submit(|| ()).unwrap()).unwrap();
    assert!(!urgent.is_finished());
    gate.open();
}

#[test]
fn a_high_task_grows_the_pool_instead_of_queueing() {
    let _watchdog = watchdog();
    let pool = elastic(1, 2, 10).build().unwrap();
    let gate = occupy(&pool, 1);
    queue(&pool, 3);
    assert_eq!(pool.stats().threads, 1);
    outcome(pool.task().priority(High).submit(|| ()).unwrap()).unwrap();
    gate.open();
}

#[test]
fn a_raised_maximum_starts_a_thread_for_each_queued_high_task_and_no_other() {
    let _watchdog = watchdog();
    for waiting in 0..3 {
        let pool = fixed(1, 10);
        let gate = occupy(&pool, 1);
        let high = || pool.task().priority(High).submit(gate.task()).unwrap();
        queue(&pool, 3);
        (0..waiting).for_each(|_| drop(high()));
        assert!(high().cancel());
        resize(&pool, 1, 8);
        gate.await_arrivals(1 + waiting);
        assert_eq!(pool.stats().threads, 1 + waiting);
        gate.open();
    }
}

#[test]
fn a_workload_with_no_queue_grows_the_pool_whatever_room_the_others_have() {
    let _watchdog = watchdog();
    let pool = elastic(1, 3, 100).build().unwrap();
    let direct = pool.workload("direct").queue_capacity(0).build().unwrap();
    [(); 3]
        .map(|()| hold(&direct, 1))
        .iter()
        .for_each(Gate::open);
}

#[test]
fn discard_oldest_takes_the_lowest_level_and_never_a_higher_one() {
    let _watchdog = watchdog();
    let pool = sized(1, 3).rejection_policy(DiscardOldest).build().unwrap();
    let (gate, log, other) = (occupy(&pool, 1), Log::new(), named(&pool, "other"));
    other
        .task()
        .priority(Low)
        .execute(log.task("other"))
        .unwrap();
    let submit = |priority, name| {
        pool.task()
            .priority(priority)
            .submit(log.task(name))
            .unwrap()
    };
    let (_, normal, low) = (submit(High, "a"), submit(Normal, "b"), submit(Low, "c"));
    submit(Normal, "d");
    assert_is!(ready(low), Err(TaskError::Discarded));
    assert_is!(ready(submit(Low, "e")), Err(TaskError::Discarded));
    submit(High, "f");
    assert_is!(ready(normal), Err(TaskError::Discarded));
    gate.open();
    finish(&pool);
    assert_eq!(log.entries(), ["a", "f", "d", "other"]);
}

#[test]
fn a_limited_workload_fills_its_limit_and_leaves_the_other_threads_free() {
    let _watchdog = watchdog();
    let (pool, peak, gate) = (fixed(16, 100_000), Peak::default(), Gate::new());
    let capped = limited(&pool, 4);
    (0..4).for_each(|_| capped.execute(gate.task()).unwrap());
    (4..100_000).for_each(|_| capped.execute(peak.task(1)).unwrap());
    gate.await_arrivals(4);
    all_run_together(&pool, 12);
    assert_eq!(peak.get(), 0);
    gate.open();
    finish(&pool);
    assert!(peak.get() <= 4);
    assert_eq!(capped.stats().completed, 100_000);
}

#[test]
fn running_weights_never_exceed_the_limit() {
    let _watchdog = watchdog();
    let (pool, peak) = (fixed(6, 5_000), Peak::default());
    let capped = limited(&pool, 5);
    race(3, |racer| {
        for turn in 0..1_500 {
            let weight = 1 + (turn + racer) % 5;
            let task = if weight == 5 {
                capped.task().exclusive()
            } else {
                capped.task().weight(weight)
            };
            let task = task
                .priority([Low, Normal, High][turn % 3])
                .submit(peak.task(weight));
            if turn % 7 == 0 {
                task.unwrap().cancel();
            }
        }
    });
    let stats = finish(&pool);
    assert_eq!((peak.get(), stats.completed + stats.cancelled), (5, 4_500));
}

#[test]
fn a_limit_of_one_is_a_serial_lane() {
    let _watchdog = watchdog();
    let (pool, log) = (fixed(4, 3_000), Log::new());
    let lane = limited(&pool, 1);
    (0..3_000).for_each(|n| lane.execute(log.task(n)).unwrap());
    finish(&pool);
    assert!(log.entries().into_iter().eq(0..3_000));
}

#[test]
fn nothing_lighter_overtakes_a_task_that_waits_for_its_weight() {
    let _watchdog = watchdog();
    for priority in [Low, Normal] {
        let (pool, log) = (fixed(4, 10), Log::new());
        let capped = limited(&pool, 3);
        let gate = hold(&capped, 1);
        capped.task().weight(3).execute(log.task("heavy")).unwrap();
        capped
            .task()
            .priority(priority)
            .execute(log.task("light"))
            .unwrap();
        all_run_together(&pool, 3);
        steadily("both wait", || log.entries().is_empty());
        gate.open();
        finish(&pool);
        assert_eq!(log.entries(), ["heavy", "light"]);
    }
}

#[test]
fn the_end_of_an_exclusive_task_starts_everything_that_fits() {
    let _watchdog = watchdog();
    for shut_down in [false, true] {
        let (pool, writer, readers) = (fixed(4, 10), Gate::new(), Gate::new());
        let capped = limited(&pool, 4);
        capped.task().exclusive().execute(writer.task()).unwrap();
        (0..4).for_each(|_| capped.execute(readers.task()).unwrap());
        if shut_down {
            pool.shutdown();
        }
        steadily("it runs alone", || readers.arrivals() == 0);
        writer.open();
        readers.await_arrivals(4);
        readers.open();
    }
}

#[test]
fn an_exclusive_task_runs_alone_even_if_the_limit_is_raised_under_it() {
    let _watchdog = watchdog();
    let (pool, writer, ran) = (fixed(4, 10), Gate::new(), Counter::new());
    let capped = limited(&pool, 2);
    capped.task().exclusive().execute(writer.task()).unwrap();
    writer.await_arrivals(1);
    capped.execute(ran.task()).unwrap();
    set_limit(&capped, Some(4));
    steadily("it runs alone", || ran.get() == 0);
    writer.open();
    assert_eq!(finish(&pool).completed, 2);
}

#[test]
fn an_exclusive_task_runs_alone_in_a_workload_with_no_limit() {
    let _watchdog = watchdog();
    let (pool, writer, ran) = (fixed(4, 10), Gate::new(), Counter::new());
    let free = named(&pool, "free");
    let reader = hold(&free, 1);
    free.task().exclusive().execute(writer.task()).unwrap();
    free.execute(ran.task()).unwrap();
    steadily("it waits", || writer.arrivals() == 0);
    reader.open();
    writer.await_arrivals(1);
    steadily("it runs alone", || ran.get() == 0);
    writer.open();
}

#[test]
fn lighter_tasks_start_when_the_heavy_one_ahead_is_cancelled_expires_or_is_evicted() {
    let _watchdog = watchdog();
    for way in ["cancel", "expire", "evict"] {
        let pool = fixed(3, 1);
        let capped = limited(&pool, 3);
        let _fills_the_queue = capped.try_reserve().unwrap();
        let gate = hold(&capped, 1);
        let patience = if way == "expire" { ms(30) } else { HOUR };
        let heavy = capped
            .task()
            .weight(3)
            .start_within(patience)
            .submit(|| ())
            .unwrap();
        let light = capped.submit(|| ()).unwrap();
        match way {
            "cancel" => assert!(heavy.cancel()),
            "evict" => capped
                .task()
                .rejection_policy(DiscardOldest)
                .execute(|| ())
                .unwrap(),
            _ => (),
        }
        outcome(light).unwrap();
        outcome(heavy).unwrap_err();
        gate.open();
    }
}

#[test]
fn a_bad_weight_is_refused_under_any_policy_and_costs_no_place() {
    let _watchdog = watchdog();
    let pool = fixed(2, 0);
    let capped = limited(&pool, 2);
    for policy in every_policy() {
        capped.set_rejection_policy(policy);
        for weight in [0, 3, usize::MAX] {
            let refusals = [
                capped.task().weight(weight).execute(|| ()),
                ready(capped.task().weight(weight).submit_async(|| ())).map(drop),
                capped
                    .try_reserve()
                    .unwrap()
                    .task()
                    .weight(weight)
                    .execute(|| ()),
            ];
            for refusal in refusals {
                assert_is!(&refusal, Err(SubmitError::InvalidWeight));
                assert_names(refusal, "weight");
            }
        }
    }
    assert_is!(
        pool.task().weight(0).execute(|| ()),
        Err(SubmitError::InvalidWeight)
    );
    assert_eq!(places_of(&capped), 2);
}

#[test]
fn a_weight_stays_valid_if_the_limit_is_lowered_while_its_submitter_waits() {
    let pool = fixed(1, 0);
    let capped = limited(&pool, 3);
    capped.reconfigure(|it| it.queue_capacity = 0).unwrap();
    let only_place = capped.try_reserve().unwrap();
    let heavy = capped.task().weight(3).rejection_policy(CallerRuns);
    let mut waiter = Box::pin(heavy.submit_async(|| 42));
    pending(&mut waiter);
    capped
        .reconfigure(|it| it.max_concurrency = Some(1))
        .unwrap();
    drop(only_place);
    assert_eq!(outcome(ready(waiter).unwrap()).unwrap(), 42);
}

#[test]
fn huge_weights_do_not_overflow() {
    let _watchdog = watchdog();
    let pool = fixed(3, 5);
    let capped = limited(&pool, usize::MAX);
    let gate = hold(&capped, usize::MAX - 1);
    outcome(capped.submit(|| ()).unwrap()).unwrap();
    let heavy = capped.task().weight(usize::MAX - 1).submit(|| ()).unwrap();
    steadily("it waits", || !heavy.is_finished());
    gate.open();
    outcome(heavy).unwrap();
    let free = named(&pool, "free");
    join_all((0..3).map(|_| free.task().weight(usize::MAX).submit(|| ()).unwrap()));
}

#[test]
fn a_queued_task_that_outweighs_a_lowered_limit_runs_alone() {
    let _watchdog = watchdog();
    let (pool, heavy, ran) = (fixed(4, 10), Gate::new(), Counter::new());
    let capped = limited(&pool, 4);
    let gate = hold(&capped, 1);
    capped.task().weight(4).execute(heavy.task()).unwrap();
    capped.execute(ran.task()).unwrap();
    set_limit(&capped, Some(2));
    steadily("it waits", || heavy.arrivals() == 0);
    gate.open();
    heavy.await_arrivals(1);
    steadily("it runs alone", || ran.get() == 0);
    heavy.open();
    assert_eq!(finish(&pool).completed, 3);
}

#[test]
fn a_raised_limit_starts_waiting_tasks() {
    let _watchdog = watchdog();
    let pool = fixed(4, 10);
    let capped = limited(&pool, 1);
    let gate = hold(&capped, 1);
    (0..3).for_each(|_| capped.execute(gate.task()).unwrap());
    set_limit(&capped, Some(3));
    gate.await_arrivals(3);
    steadily("three run", || gate.arrivals() == 3);
    set_limit(&capped, None);
    gate.await_arrivals(4);
    gate.open();
}

#[test]
fn a_new_limit_counts_the_tasks_that_are_already_running() {
    let _watchdog = watchdog();
    let (pool, ran) = (fixed(4, 10), Counter::new());
    let workload = named(&pool, "w");
    let (first, second) = (hold(&workload, 1), hold(&workload, 1));
    set_limit(&workload, Some(1));
    let next = workload.submit(ran.task()).unwrap();
    first.open();
    steadily("it waits", || ran.get() == 0);
    second.open();
    outcome(next).unwrap();
}

#[test]
fn tasks_that_wait_for_a_limit_do_not_grow_the_pool() {
    let _watchdog = watchdog();
    let pool = elastic(1, 8, 100)
        .growth(workyard::Growth::ThreadsFirst)
        .build()
        .unwrap();
    let capped = limited(&pool, 1);
    let gate = hold(&capped, 1);
    (0..50).for_each(|_| capped.task().priority(High).execute(|| ()).unwrap());
    gate.open();
    assert_eq!(finish(&pool).largest_threads, 1);
}

#[test]
fn a_panic_gives_its_weight_back() {
    let _watchdog = watchdog();
    let pool = fixed(2, 5);
    let capped = limited(&pool, 2);
    capped.task().weight(2).execute(boom).unwrap();
    outcome(capped.task().exclusive().submit(|| ()).unwrap()).unwrap();
}

#[test]
fn under_a_limit_caller_runs_waits_in_line() {
    let _watchdog = watchdog();
    let pool = sized(2, 0).rejection_policy(CallerRuns).build().unwrap();
    let capped = limited(&pool, 1);
    let gate = hold(&capped, 1);
    thread::scope(|threads| {
        let submitter = threads.spawn(|| {
            assert_ne!(
                capped.submit(thread_id).unwrap().join().unwrap(),
                thread_id()
            );
        });
        await_stats(&pool, |stats| stats.saturated == 1);
        steadily("it waits", || !submitter.is_finished());
        gate.open();
    });
}

#[test]
fn under_a_limit_a_pool_thread_is_refused_instead_of_waiting_or_running() {
    let _watchdog = watchdog();
    for policy in [CallerRuns, Block(HOUR)] {
        let pool = sized(2, 0).rejection_policy(policy).build().unwrap();
        let capped = limited(&pool, 1);
        let gate = hold(&capped, 1);
        inside(&pool, move |_| {
            assert_is!(capped.submit(|| ()), Err(SubmitError::Full))
        });
        assert_eq!(pool.stats().rejected, 1);
        gate.open();
    }
}

#[test]
fn a_handler_may_run_a_job_outside_the_limit() {
    let _watchdog = watchdog();
    let pool = fixed(2, 0);
    let capped = limited(&pool, 1);
    capped.set_rejection_policy(RejectionPolicy::custom(|job, rejection| {
        assert_eq!(
            (job.info().workload(), rejection.stats().active),
            (Some("limited"), 1)
        );
        job.run();
        Ok(())
    }));
    let gates = [hold(&capped, 1), occupy(&pool, 1)];
    assert_eq!(ready(capped.submit(|| 7).unwrap()).unwrap(), 7);
    gates.iter().for_each(Gate::open);
}

#[test]
fn a_joiner_runs_a_task_of_another_workload() {
    let _watchdog = watchdog();
    let pool = fixed(1, 5);
    let capped = limited(&pool, 2);
    let inner = capped.clone();
    inside(&pool, move |_| {
        let nested = inner.clone();
        let child = inner.submit(move || nested.submit(|| ()).unwrap().join().unwrap());
        child.unwrap().join().unwrap();
        inner
            .task()
            .exclusive()
            .submit(|| ())
            .unwrap()
            .join()
            .unwrap();
    });
    assert_eq!((capped.stats().completed, places_of(&capped)), (3, 6));
}

#[test]
fn a_joiner_waits_for_the_limit_and_is_not_forgotten_when_it_clears() {
    let _watchdog = watchdog();
    let (pool, ran) = (fixed(2, 5), Counter::new());
    let capped = limited(&pool, 1);
    let (gate, decoy) = (hold(&capped, 1), Gate::new());
    let (child, joining) = (capped.submit(ran.task()).unwrap(), Gate::new());
    let arrive = joining.clone();
    let joiner = pool
        .submit(move || (arrive.meet(1), child.join().unwrap()))
        .unwrap();
    joining.await_arrivals(1);
    // The thread that clears the limit takes this instead, so only the joiner can run the child.
    pool.task().priority(High).execute(decoy.task()).unwrap();
    steadily("the limit holds", || ran.get() == 0);
    gate.open();
    outcome(joiner).unwrap();
    decoy.open();
}

#[test]
fn a_joiner_does_not_reorder_a_serial_lane() {
    let _watchdog = watchdog();
    let (pool, log) = (fixed(2, 5), Log::new());
    let (lane, gate) = (limited(&pool, 1), occupy(&pool, 1));
    let inner = log.clone();
    let joiner = pool.submit(move || {
        let [_, second] = [1, 2].map(|n| lane.submit(inner.task(n)).unwrap());
        second.join().unwrap();
    });
    steadily("the second is not first", || {
        log.entries().first() != Some(&2)
    });
    gate.open();
    outcome(joiner.unwrap()).unwrap();
    assert_eq!(log.entries(), [1, 2]);
}

#[test]
fn a_joiner_keeps_a_serial_lanes_order_even_if_no_other_thread_is_left() {
    let _watchdog = watchdog();
    let (pool, log) = (fixed(1, 5), Log::new());
    let (lane, inner) = (limited(&pool, 1), log.clone());
    inside(&pool, move |_| {
        let [_, second] = [1, 2].map(|n| lane.submit(inner.task(n)).unwrap());
        second.join().unwrap();
    });
    finish(&pool);
    assert_eq!(log.entries(), [1, 2]);
}

#[test]
fn a_joiner_does_not_wait_behind_a_cancelled_task_in_a_serial_lane() {
    let _watchdog = watchdog();
    let pool = fixed(2, 5);
    let (lane, gate) = (limited(&pool, 1), occupy(&pool, 1));
    inside(&pool, move |_| {
        let [first, second] = [(); 2].map(|()| lane.submit(|| ()).unwrap());
        assert!(first.cancel());
        second.join().unwrap();
    });
    gate.open();
    assert_eq!(finish(&pool).panicked, 0);
}

#[test]
fn the_end_of_a_heavy_task_grows_the_pool_for_the_tasks_that_it_lets_in() {
    let _watchdog = watchdog();
    let pool = elastic(0, 2, 5)
        .growth(workyard::Growth::ThreadsFirst)
        .build()
        .unwrap();
    let (capped, light) = (limited(&pool, 2), Gate::new());
    let heavy = hold(&capped, 2);
    (0..2).for_each(|_| capped.execute(light.task()).unwrap());
    heavy.open();
    light.await_arrivals(2);
    light.open();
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

#[test]
fn a_heavy_task_keeps_its_turn_when_a_heavy_one_of_another_priority_is_cancelled() {
    for tenants in [
        [None; 3],
        [Some("a"), Some("b"), Some("c")],
        [Some("a"), Some("a"), Some("b")],
    ] {
        for (cancelled_at, waiting_at) in
            [(High, Normal), (High, Low), (Normal, Low), (Low, Normal)]
        {
            println!("{tenants:?}, {cancelled_at:?} is cancelled and {waiting_at:?} waits");
            let (capped, log) = (limited(&fixed(3, 20), 3), Log::new());
            let task = |index: usize, priority| {
                let task = capped.task().priority(priority);
                tenants[index]
                    .into_iter()
                    .fold(task, |task, it| task.tenant(it))
            };
            // The heavy task's tenant is using time, so fairness alone would favour the light one's.
            let gate = Gate::new();
            task(0, Normal).execute(gate.task()).unwrap();
            gate.await_arrivals(1);
            let heavy = task(0, waiting_at).weight(3).submit(log.task("heavy"));
            let cancelled = task(1, cancelled_at).weight(3).submit(|| ()).unwrap();
            let light = task(2, waiting_at).submit(log.task("light"));
            assert!(cancelled.cancel());
            steadily("the light one waits", || log.entries().is_empty());
            gate.open();
            join_all([heavy.unwrap(), light.unwrap()]);
            assert_eq!(log.entries(), ["heavy", "light"]);
        }
    }
}

#[test]
fn a_name_that_is_taken_is_the_error_even_if_the_twin_would_reserve_too_many_threads() {
    let pool = fixed(2, 1);
    let build = |reserved| pool.workload("health").reserved_threads(reserved).build();
    let _first = build(1).unwrap();
    let [plain, reserving] = [0, 1].map(|reserved| build(reserved).unwrap_err());
    assert_ne!(reserving.field(), "reserved_threads");
    assert_eq!(reserving.to_string(), plain.to_string());
}
