//! Start deadlines, delayed tasks and series. Times are checked from below only, which no load breaks.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use workyard::{
    PeriodicHandle, RejectionPolicy, SubmitError, TaskError, TaskHandle, ThreadPoolExecutor,
    current,
};

use crate::common::*;

type Run = Box<dyn FnMut() + Send>;
type Repeat =
    fn(&ThreadPoolExecutor, Duration, Duration, Run) -> Result<PeriodicHandle, SubmitError>;

const SERIES: [Repeat; 2] = [
    |pool, first, period, run| pool.schedule_at_fixed_rate(first, period, run),
    |pool, first, delay, run| pool.schedule_with_fixed_delay(first, delay, run),
];

#[test]
fn a_task_expires_and_frees_its_place_while_every_thread_is_stuck() {
    let _watchdog = watchdog();
    let (pool, drops) = (fixed(1, 1), Counter::new());
    let (gate, start) = (occupy(&pool, 1), Instant::now());
    let task = pool
        .task()
        .start_within(ms(20))
        .submit(owning(drops.token()))
        .unwrap();
    assert_is!(outcome(task), Err(TaskError::Expired));
    assert!(start.elapsed() >= ms(20));
    assert_eq!(
        (
            free_places(&pool),
            pool.stats().expired,
            pool.stats().queued
        ),
        (1, 1, 0)
    );
    eventually("the closure is dropped", || drops.get() == 1);
    gate.open();
}

#[test]
fn a_task_with_no_handle_expires_and_its_place_goes_to_the_line() {
    let _watchdog = watchdog();
    let (pool, ran) = (fixed(1, 1), Counter::new());
    let gate = occupy(&pool, 1);
    pool.task()
        .start_within(ms(10))
        .execute(ran.task())
        .unwrap();
    drop(block_on(pool.reserve()).unwrap());
    gate.open();
    assert_eq!((finish(&pool).expired, ran.get()), (1, 0));
}

#[test]
fn a_near_deadline_is_not_held_up_by_far_ones() {
    let _watchdog = watchdog();
    let pool = fixed(1, 5);
    let gate = occupy(&pool, 1);
    let within = |time| pool.task().start_within(time).submit(|| ()).unwrap();
    let far = [within(Duration::MAX), within(HOUR)];
    steadily("deadlines are not scheduled tasks", || {
        pool.stats().scheduled == 0
    });
    for near in [within(ms(5)), within(Duration::ZERO)] {
        assert_is!(outcome(near), Err(TaskError::Expired));
    }
    gate.open();
    join_all(far);
    finish(&pool);
}

#[test]
fn a_deadline_does_not_touch_a_task_that_has_started() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    eventually("a task starts in time", || {
        let task = pool
            .task()
            .start_within(ms(20))
            .submit(|| current::sleep(ms(40)));
        outcome(task.unwrap()).map(Result::unwrap).is_ok()
    });
}

#[test]
fn a_late_task_never_starts_even_if_the_timer_is_held_up() {
    let _watchdog = watchdog();
    let (pool, timer) = (fixed(1, 2), Gate::new());
    let gate = occupy(&pool, 1);
    pool.task()
        .start_within(ms(50))
        .execute(owning(on_drop(timer.task())))
        .unwrap();
    timer.await_arrivals(1);
    let late = pool.task().start_within(ms(1)).submit(|| ()).unwrap();
    thread::sleep(ms(2));
    gate.open();
    assert_is!(outcome(late), Err(TaskError::Expired));
    timer.open();
}

#[test]
fn a_deadline_counts_the_wait_in_line() {
    let _watchdog = watchdog();
    let pool = sized(1, 0)
        .rejection_policy(RejectionPolicy::Block(HOUR))
        .build()
        .unwrap();
    let (permit, ran) = (pool.try_reserve().unwrap(), Counter::new());
    let mut submit = Box::pin(pool.task().start_within(ms(5)).submit_async(ran.task()));
    let early = poll_once(&mut submit);
    thread::sleep(ms(6));
    drop(permit);
    if early.is_pending() {
        assert_is!(block_on(submit).map(outcome), Ok(Err(TaskError::Expired)));
    }
    finish(&pool);
    assert_eq!(ran.get(), 0);
}

#[test]
fn deadlines_still_pass_during_a_graceful_shutdown() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    let gate = occupy(&pool, 1);
    let task = pool.task().start_within(ms(20)).submit(|| ()).unwrap();
    pool.shutdown();
    assert_is!(outcome(task), Err(TaskError::Expired));
    gate.open();
    finish(&pool);
}

#[test]
fn a_task_that_races_its_deadline_and_a_cancel_has_one_outcome() {
    let _watchdog = watchdog();
    let (pool, ran) = (fixed(2, 5_000), Counter::new());
    let tasks = (0..5_000).map(|n| {
        let task = pool.task().start_within(Duration::from_micros(n % 100));
        let task = task.submit(ran.task()).unwrap();
        if n % 3 == 0 {
            task.cancel();
        }
        task
    });
    let succeeded = Vec::from_iter(tasks)
        .into_iter()
        .filter_map(|task| task.join().ok())
        .count();
    assert_eq!(free_places(&pool), 5_002);
    let stats = finish(&pool);
    assert_eq!((ran.get(), stats.completed), (succeeded, succeeded as u64));
    assert_eq!(stats.completed + stats.expired + stats.cancelled, 5_000);
}

#[test]
fn a_delayed_task_runs_on_a_pool_thread_and_never_early() {
    let _watchdog = watchdog();
    let pool = sized(1, 0).name("pool").build().unwrap();
    let _far = pool.schedule(HOUR, || ()).unwrap();
    let worker = inside(&pool, |_| thread_id());
    for delay in [Duration::ZERO, ms(1), ms(20)] {
        let start = Instant::now();
        let task = pool
            .schedule(delay, move || (start.elapsed(), thread_id()))
            .unwrap();
        assert_is!(outcome(task), Ok((waited, thread)) if waited >= delay && thread == worker);
    }
}

#[test]
fn a_joiner_does_not_run_a_delayed_task_early_but_does_run_it() {
    let _watchdog = watchdog();
    inside(&fixed(1, 1), |pool| {
        let start = Instant::now();
        let task = pool.schedule(ms(20), move || start.elapsed()).unwrap();
        assert!(task.join().unwrap() >= ms(20));
    });
}

#[test]
fn tasks_with_the_same_delay_run_in_order_through_one_place() {
    let _watchdog = watchdog();
    let (pool, log) = (fixed(1, 0), Log::new());
    join_all((0..300).map(|n| pool.schedule(ms(5), log.task(n)).unwrap()));
    assert!(log.entries().into_iter().eq(0..300));
}

#[test]
fn a_task_that_is_not_due_holds_no_place_and_no_thread() {
    let _watchdog = watchdog();
    let (pool, drops) = (fixed(1, 0), Counter::new());
    let tasks =
        [HOUR, Duration::MAX].map(|delay| pool.schedule(delay, owning(drops.token())).unwrap());
    pool.wait_idle();
    assert_eq!(
        (
            pool.stats().scheduled,
            pool.stats().threads,
            free_places(&pool)
        ),
        (2, 0, 1)
    );
    for task in tasks {
        assert!(task.cancel());
        assert_is!(ready(task), Err(TaskError::Cancelled));
    }
    let stats = pool.stats();
    assert_eq!(
        (
            stats.scheduled,
            stats.cancelled,
            drops.get(),
            free_places(&pool)
        ),
        (0, 2, 2, 1)
    );
}

#[test]
fn a_due_task_joins_the_line_whatever_the_policy_and_the_timer_goes_on() {
    let _watchdog = watchdog();
    for policy in every_policy() {
        let pool = sized(1, 0).rejection_policy(policy).build().unwrap();
        let (permit, other) = (pool.try_reserve().unwrap(), limited(&pool, 1));
        let mut earlier = pool.reserve();
        pending(&mut earlier);
        let due = pool.schedule(ms(1), || 7).unwrap();
        outcome(other.schedule(ms(2), || ()).unwrap()).unwrap();
        let mut later = pool.reserve();
        pending(&mut later);
        drop(permit);
        assert!(!due.is_finished());
        drop(ready(earlier).unwrap());
        assert_eq!(outcome(due).unwrap(), 7);
        drop(block_on(later).unwrap());
        assert_eq!(pool.stats().saturated, 0);
    }
}

/// Returns once the timer has dealt with everything that is due within a millisecond.
fn let_the_timer_pass(pool: &ThreadPoolExecutor) {
    let other = pool.workload("clock").build().unwrap();
    outcome(other.schedule(ms(2), || ()).unwrap()).unwrap();
}

#[test]
fn a_due_task_cancelled_in_line_loses_no_place() {
    let _watchdog = watchdog();
    let (pool, drops) = (fixed(1, 0), Counter::new());
    let permit = pool.try_reserve().unwrap();
    let due = pool.schedule(ms(1), owning(drops.token())).unwrap();
    let_the_timer_pass(&pool);
    assert!(due.cancel());
    assert_eq!(
        (drops.get(), free_places(&pool), pool.stats().scheduled),
        (1, 0, 0)
    );
    drop(permit);
    assert_eq!(free_places(&pool), 1);
}

#[test]
fn a_due_task_in_line_at_shutdown_still_resolves() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let _permit = pool.try_reserve().unwrap();
    let due = pool.schedule(ms(1), || ()).unwrap();
    let_the_timer_pass(&pool);
    finish(&pool);
    assert_is!(ready(due), Ok(()) | Err(TaskError::Cancelled));
}

#[test]
fn a_due_task_for_which_no_thread_can_start_runs_once_one_can() {
    let _watchdog = watchdog();
    let spawns = Spawns::new();
    let pool = spawns.install(sized(1, 1)).build().unwrap();
    spawns.fail(true);
    let due = pool.schedule(ms(1), || ()).unwrap();
    await_stats(&pool, |stats| stats.queued == 1);
    pool.shutdown();
    steadily("it waits", || !due.is_finished() && !pool.is_terminated());
    spawns.fail(false);
    outcome(due).unwrap();
    finish(&pool);
}

#[test]
fn a_due_task_gets_its_thread_though_the_pool_fell_idle_half_way_through_shutdown() {
    let _watchdog = watchdog();
    let spawns = Spawns::new();
    let pool = spawns.install(sized(1, 0)).build().unwrap();
    spawns.fail(true);
    let permit = Mutex::new(pool.try_reserve().ok());
    let due = pool.schedule(Duration::ZERO, || ()).unwrap();
    // Shutdown wakes the line after it has taken the due task out, and before it queues it.
    let free_the_place = waker(move || drop(permit.lock().unwrap().take()));
    let mut waiter = pool.reserve();
    assert!(poll_with(&mut waiter, &free_the_place).is_pending());
    pool.shutdown();
    spawns.fail(false);
    outcome(due).unwrap();
    finish(&pool);
}

#[test]
fn more_than_max_scheduled_is_full_until_one_leaves() {
    let _watchdog = watchdog();
    let pool = sized(1, 5).max_scheduled(2).build().unwrap();
    let named = limited(&pool, 1);
    let (_other, task, _series) = (
        named.schedule(HOUR, || ()).unwrap(),
        pool.schedule(HOUR, || ()).unwrap(),
        SERIES[0](&pool, HOUR, HOUR, Box::new(|| ())),
    );
    assert_is!(pool.schedule(HOUR, || ()), Err(SubmitError::Full));
    assert_is!(
        pool.schedule_until(HOUR, || Break(())),
        Err(SubmitError::Full)
    );
    assert_eq!(
        (
            pool.stats().scheduled,
            named.stats().scheduled,
            pool.stats().rejected
        ),
        (3, 1, 2)
    );
    outcome(pool.task().start_within(HOUR).submit(|| ()).unwrap()).unwrap();
    task.cancel();
    pool.schedule(HOUR, || ()).unwrap();
}

#[test]
fn a_due_task_counts_towards_max_scheduled_until_it_leaves_the_line() {
    let _watchdog = watchdog();
    let pool = sized(1, 0).max_scheduled(2).build().unwrap();
    let _permit = pool.try_reserve().unwrap();
    let due = pool.schedule(ms(1), || ()).unwrap();
    let_the_timer_pass(&pool);
    pool.schedule(HOUR, || ()).unwrap();
    assert_is!(pool.schedule(HOUR, || ()), Err(SubmitError::Full));
    assert!(due.cancel());
    pool.schedule(HOUR, || ()).unwrap();
}

#[test]
fn a_series_is_not_ended_by_a_full_timer() {
    let _watchdog = watchdog();
    let (pool, ran) = (
        sized(1, 5).max_scheduled(1).build().unwrap(),
        Counter::new(),
    );
    let (weak, count) = (pool.downgrade(), ran.task());
    let crowd = move || {
        (
            count(),
            weak.upgrade().map(|pool| pool.schedule(HOUR, || ())),
        )
            .0
    };
    pool.schedule_at_fixed_rate(ms(1), ms(1), crowd).unwrap();
    eventually("it runs again", || ran.get() >= 3);
}

#[test]
fn shutdown_cancels_what_is_not_due_and_refuses_more() {
    let _watchdog = watchdog();
    for now in [false, true] {
        let (pool, drops) = (fixed(1, 1), Counter::new());
        let once = pool.schedule(HOUR, owning(drops.token())).unwrap();
        let retry = pool.schedule_until(Duration::MAX, || Break(())).unwrap();
        let token = drops.token();
        let _series = pool
            .schedule_at_fixed_rate(HOUR, HOUR, move || _ = &token)
            .unwrap();
        assert!(!now || pool.shutdown_now().is_empty());
        let stats = finish(&pool);
        assert_is!(
            [once, retry].map(ready),
            [Err(TaskError::Cancelled), Err(TaskError::Cancelled)]
        );
        assert_eq!((drops.get(), stats.scheduled, stats.cancelled), (2, 0, 3));
        assert_is!(pool.schedule(ms(1), || ()), Err(SubmitError::ShutDown));
        assert_is!(
            SERIES[0](&pool, HOUR, HOUR, Box::new(|| ())),
            Err(SubmitError::ShutDown)
        );
    }
}

#[test]
fn timers_do_not_keep_a_pool_open() {
    let _watchdog = watchdog();
    let (pool, ran) = (fixed(1, 1), Counter::new());
    let _series = pool
        .schedule_at_fixed_rate(ms(1), ms(1), ran.task())
        .unwrap();
    let (task, terminated) = (pool.schedule(HOUR, || ()).unwrap(), pool.terminated());
    eventually("it runs", || ran.get() > 0);
    drop(pool);
    block_on(terminated);
    assert_is!(outcome(task), Err(TaskError::Cancelled));
}

#[test]
fn a_timer_that_races_shutdown_always_resolves() {
    let _watchdog = watchdog();
    for round in 0..200 {
        let (pool, ran) = (fixed(1, 1), Counter::new());
        race(2, |racer| {
            if racer == 0 {
                dawdle(round);
                return pool.close();
            }
            let again = pool.schedule_until(Duration::ZERO, || Continue::<(), _>(Duration::ZERO));
            let set = |n: u64| {
                pool.schedule(Duration::from_micros(n * 20), ran.task())
                    .ok()
            };
            let tasks = Vec::from_iter((0..10).filter_map(set));
            assert_eq!(
                tasks
                    .into_iter()
                    .filter_map(|task| outcome(task).ok())
                    .count(),
                ran.get()
            );
            assert_is!(
                again.map(outcome),
                Err(SubmitError::ShutDown) | Ok(Err(TaskError::Cancelled))
            );
        });
    }
}

#[test]
fn a_zero_period_is_refused_by_name() {
    let _watchdog = watchdog();
    for repeat in SERIES {
        assert_names(
            repeat(&fixed(1, 1), ms(1), Duration::ZERO, Box::new(|| ())),
            "period",
        );
    }
}

#[test]
fn a_period_of_never_runs_once() {
    let _watchdog = watchdog();
    for repeat in SERIES {
        let (pool, ran) = (fixed(1, 1), Counter::new());
        repeat(&pool, Duration::MAX, Duration::MAX, Box::new(ran.task())).unwrap();
        repeat(&pool, Duration::ZERO, Duration::MAX, Box::new(ran.task())).unwrap();
        await_stats(&pool, |stats| stats.completed == 1 && stats.scheduled == 2);
        steadily("it ran once", || ran.get() == 1);
        assert_eq!(finish(&pool).panicked, 0);
    }
}

#[test]
fn runs_of_a_series_never_overlap() {
    let _watchdog = watchdog();
    for repeat in SERIES {
        let (pool, gate) = (fixed(4, 10), Gate::new());
        let inner = gate.clone();
        repeat(
            &pool,
            Duration::ZERO,
            Duration::from_nanos(1),
            Box::new(move || inner.wait()),
        )
        .unwrap();
        gate.await_arrivals(1);
        steadily("one is in the pool", || {
            pool.stats().active + pool.stats().queued == 1
        });
        gate.open();
        gate.await_arrivals(20);
    }
}

/// When the first `count` runs of a series started and ended, the first of which lasts `stall`.
fn runs_of(repeat: Repeat, period: Duration, stall: Duration, count: usize) -> Vec<[Duration; 2]> {
    let (pool, log, start) = (fixed(2, 100), Log::new(), Instant::now());
    let (inner, mut stall) = (log.clone(), Some(stall));
    let run = move || {
        let began = start.elapsed();
        thread::sleep(stall.take().unwrap_or_default());
        inner.push([began, start.elapsed()]);
    };
    repeat(&pool, period, period, Box::new(run)).unwrap();
    eventually("enough runs", || log.entries().len() >= count);
    log.entries()
}

#[test]
fn a_fixed_rate_never_runs_ahead_of_its_ticks() {
    let _watchdog = watchdog();
    for (tick, [began, _]) in (1_u32..).zip(runs_of(SERIES[0], ms(3), Duration::ZERO, 10)) {
        assert!(began >= ms(3) * tick);
    }
}

#[test]
fn a_fixed_rate_skips_the_ticks_that_it_missed() {
    let _watchdog = watchdog();
    let runs = runs_of(SERIES[0], ms(5), ms(100), 8);
    // One run may follow at once and one at the next tick; each other needs a period of its own.
    for (periods, [began, _]) in (0_u32..).zip(&runs[2..]) {
        assert!(*began >= runs[0][1] + ms(5) * periods, "{runs:?}");
    }
}

#[test]
fn a_fixed_delay_is_counted_from_the_end_of_a_run() {
    let _watchdog = watchdog();
    let runs = runs_of(SERIES[1], ms(5), ms(12), 4);
    assert!(
        runs.windows(2).all(|pair| pair[1][0] >= pair[0][1] + ms(5)),
        "{runs:?}"
    );
}

#[test]
fn a_series_goes_on_after_a_panic_and_after_its_handle_is_dropped() {
    let _watchdog = watchdog();
    for repeat in SERIES {
        let panics = Counter::new();
        let count = panics.task();
        let pool = sized(1, 0).on_panic(move |_, _| count()).build().unwrap();
        drop(repeat(&pool, ms(1), ms(1), Box::new(boom)).unwrap());
        await_stats(&pool, |stats| stats.panicked >= 3);
        assert_eq!(finish(&pool).panicked, panics.get() as u64);
    }
}

#[test]
fn cancelling_a_series_reaches_the_current_run_and_frees_the_closure() {
    let _watchdog = watchdog();
    for repeat in SERIES {
        let (pool, started, drops) = (fixed(1, 0), Gate::new(), Counter::new());
        let (inner, token) = (started.clone(), drops.token());
        let run = move || (until_cancelled(&inner)(), &token).0;
        let series = repeat(&pool, ms(1), ms(1), Box::new(run)).unwrap();
        started.await_arrivals(1);
        series.cancel();
        eventually("the closure is dropped", || drops.get() == 1);
        assert_eq!((started.arrivals(), pool.stats().scheduled), (1, 0));
    }
}

#[test]
fn only_the_first_cancel_of_a_running_series_reports_ending_it() {
    let _watchdog = watchdog();
    let (pool, gate) = (fixed(1, 0), Gate::new());
    let run = gate.clone();
    let series = pool
        .schedule_with_fixed_delay(ms(0), HOUR, move || run.wait())
        .unwrap();
    gate.await_arrivals(1);
    assert_eq!([(); 3].map(|()| series.cancel()), [true, false, false]);
    gate.open();
}

#[test]
fn a_series_ends_whenever_its_cancel_comes() {
    let _watchdog = watchdog();
    let pool = fixed(2, 0);
    for round in 0..500 {
        let drops = Counter::new();
        let token = drops.token();
        let period = Duration::from_micros(1);
        let series =
            SERIES[round % 2](&pool, period, period, Box::new(move || _ = &token)).unwrap();
        (0..5).for_each(|_| dawdle(round));
        series.cancel();
        eventually("the closure is dropped", || drops.get() == 1);
    }
    pool.wait_idle();
    assert_eq!(pool.stats().scheduled, 0);
    eventually("the places are free", || free_places(&pool) == 2);
}

#[test]
fn discard_oldest_does_not_end_a_series() {
    let _watchdog = watchdog();
    let pool = sized(1, 1)
        .rejection_policy(RejectionPolicy::DiscardOldest)
        .build()
        .unwrap();
    let (gate, ran) = (occupy(&pool, 1), Counter::new());
    pool.schedule_at_fixed_rate(ms(1), ms(1), ran.task())
        .unwrap();
    await_stats(&pool, |stats| stats.queued == 1);
    pool.execute(|| ()).unwrap();
    gate.open();
    eventually("it runs on", || ran.get() >= 2);
}

#[test]
fn shutdown_now_does_not_hand_back_a_series_that_has_run_before() {
    let _watchdog = watchdog();
    let (pool, ran) = (fixed(1, 2), Counter::new());
    pool.schedule_at_fixed_rate(ms(1), ms(1), ran.task())
        .unwrap();
    eventually("it has run", || ran.get() >= 1);
    let gate = occupy(&pool, 1);
    await_stats(&pool, |stats| stats.queued == 1);
    assert_eq!(pool.shutdown_now().len(), 0);
    gate.open();
    assert_eq!(finish(&pool).cancelled, 1);
}

#[test]
fn schedule_until_waits_as_told_and_delivers_the_value() {
    let _watchdog = watchdog();
    let (pool, start, mut tries) = (fixed(1, 0), Instant::now(), 0);
    let retry = pool.schedule_until(ms(1), move || {
        tries += 1;
        if tries == 4 {
            Break(tries)
        } else {
            Continue(ms(5) * tries)
        }
    });
    assert_eq!(outcome(retry.unwrap()).unwrap(), 4);
    assert!(start.elapsed() >= ms(31));
    assert_eq!((pool.stats().scheduled, free_places(&pool)), (0, 1));
}

#[test]
fn a_panic_ends_schedule_until() {
    let _watchdog = watchdog();
    let (pool, tries) = (fixed(1, 0), Counter::new());
    let inner = tries.clone();
    let retry = pool.schedule_until(ms(1), move || match inner.bump() {
        0 => Continue::<(), _>(ms(1)),
        _ => boom(),
    });
    assert_is!(outcome(retry.unwrap()), Err(TaskError::Panicked(_)));
    steadily("it has ended", || tries.get() == 2);
}

#[test]
fn schedule_until_is_cancelled_between_tries_or_during_one() {
    let _watchdog = watchdog();
    let (pool, started) = (fixed(1, 0), Gate::new());
    let between = pool
        .schedule_until(ms(1), || Continue::<(), _>(Duration::MAX))
        .unwrap();
    await_stats(&pool, |stats| stats.completed == 1 && stats.scheduled == 1);
    between.cancel();
    assert_is!(ready(between), Err(TaskError::Cancelled));

    let inner = started.clone();
    let during = pool.schedule_until(ms(1), move || {
        (until_cancelled(&inner)(), Continue::<(), _>(HOUR)).1
    });
    let during = during.unwrap();
    started.await_arrivals(1);
    during.cancel();
    assert_is!(outcome(during), Err(TaskError::Cancelled));
}

#[test]
fn a_due_task_obeys_the_limit_of_its_workload() {
    let _watchdog = watchdog();
    let (pool, gate) = (fixed(2, 5), Gate::new());
    let lane = limited(&pool, 1);
    lane.execute(gate.task()).unwrap();
    let due = lane.schedule(ms(1), || ()).unwrap();
    steadily("it waits", || !due.is_finished());
    gate.open();
    outcome(due).unwrap();
}

#[test]
#[cfg(target_os = "linux")]
fn one_timer_thread_starts_on_first_use_sleeps_and_exits_with_the_pool() {
    let _watchdog = watchdog();
    let pool = sized(1, 1).name("clk").build().unwrap();
    inside(&pool, |_| ());
    assert_eq!(OsThread::named("clk-").len(), 1);
    race(3, |_| {
        outcome(pool.schedule(ms(1), || ()).unwrap()).unwrap()
    });
    pool.schedule(HOUR, || ()).unwrap();
    let threads = OsThread::named("clk-");
    assert_eq!((threads.len(), pool.stats().threads), (2, 1));
    threads.iter().for_each(OsThread::await_stillness);
    finish(&pool);
    eventually("both are gone", || OsThread::named("clk-").is_empty());
}

/// Returns once the timer has dealt with everything that was due. It takes alarms in order.
fn await_timer(pool: &ThreadPoolExecutor) {
    let other = pool.workload("later").queue_capacity(1).build().unwrap();
    let marker = other.schedule(ms(1), || ()).unwrap();
    eventually("the later task is due", || other.stats().queued == 1);
    assert!(marker.cancel());
}

#[test]
fn a_series_that_waits_for_a_place_is_counted_and_never_handed_back() {
    let (pool, runs) = (fixed(1, 0), Counter::new());
    let gate = occupy(&pool, 1);
    let series = [
        pool.schedule_at_fixed_rate(Duration::ZERO, ms(1), runs.task())
            .unwrap(),
        pool.schedule_with_fixed_delay(Duration::ZERO, ms(1), runs.task())
            .unwrap(),
    ];
    await_timer(&pool);
    assert_eq!((pool.stats().scheduled, pool.stats().queued), (2, 0));
    assert!(pool.shutdown_now().is_empty());
    assert!(series.iter().all(|series| series.is_finished()));
    gate.open();
    assert_eq!((finish(&pool).scheduled, runs.get()), (0, 0));
}

#[test]
fn a_due_task_that_waits_for_a_place_is_counted_until_it_runs_or_is_cancelled() {
    let pool = fixed(1, 0);
    let gate = occupy(&pool, 1);
    let kept = pool.schedule(ms(1), || 1).unwrap();
    let dropped = pool.schedule_until(ms(1), || Break(2)).unwrap();
    await_timer(&pool);
    assert_eq!(pool.stats().scheduled, 2);
    assert!(dropped.cancel());
    assert_is!(outcome(dropped), Err(TaskError::Cancelled));
    assert_eq!(pool.stats().scheduled, 1);
    gate.open();
    assert_eq!(outcome(kept).unwrap(), 1);
    assert_eq!(pool.stats().scheduled, 0);
}

#[test]
fn each_workload_may_schedule_up_to_the_bound() {
    let pool = sized(1, 8).max_scheduled(10).build().unwrap();
    let [a, b] = ["a", "b"].map(|name| pool.workload(name).build().unwrap());
    for workload in [&a, &b, &*pool] {
        let tasks = Vec::from_iter((0..10).map(|_| workload.schedule(HOUR, || ()).unwrap()));
        assert_is!(workload.schedule(HOUR, || ()), Err(SubmitError::Full));
        assert!(tasks[0].cancel());
        workload.schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap();
        assert_is!(workload.schedule(HOUR, || ()), Err(SubmitError::Full));
    }
    assert_eq!(pool.stats().scheduled, 30);
}

#[test]
fn a_series_that_a_join_ran_goes_to_the_back_of_the_queue() {
    let (pool, log, joining) = (fixed(2, 8), Log::new(), Gate::new());
    let (gate, workload) = (occupy(&pool, 1), limited(&pool, 2));
    let (send, receive) = mpsc::channel::<TaskHandle<()>>();
    let pause = joining.task();
    let joiner = pool.submit(move || {
        pause();
        receive.recv().unwrap().join().unwrap();
    });
    joining.await_arrivals(1);

    workload.execute(log.task("ahead")).unwrap();
    let (same, runs) = (workload.clone(), log.clone());
    let series = workload.schedule_until(Duration::ZERO, move || {
        if runs.entries().contains(&"first run") {
            runs.push("second run");
            return Break(());
        }
        runs.push("first run");
        // In a serial workload the joiner leaves the second run to its turn.
        same.reconfigure(|it| it.max_concurrency = Some(1)).unwrap();
        Continue(Duration::ZERO)
    });
    eventually("the series is queued", || workload.stats().queued == 2);
    workload.execute(log.task("behind")).unwrap();
    send.send(series.unwrap()).unwrap();
    joining.open();
    eventually("the series is queued again", || {
        let stats = workload.stats();
        stats.completed > 0 && stats.scheduled == 0
    });
    gate.open();
    outcome(joiner.unwrap()).unwrap();
    assert_eq!(
        log.entries(),
        ["first run", "ahead", "behind", "second run"]
    );
}
