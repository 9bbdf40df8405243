//! Every way to submit takes the options of the one builder.

use std::ops::ControlFlow::{Break, Continue};
use std::time::{Duration, Instant};

use tracing::Span;
use workyard::*;

use crate::common::*;

type Work = Box<dyn Fn() + Send + Sync>;
/// Runs the work once, and returns when it has run or with the reason why it will not.
type Way = fn(TaskBuilder<'_>, Work) -> Result<(), TaskError>;

fn fallible(work: Work) -> [impl FnOnce() -> Result<(), ()> + Send; 1] {
    [move || {
        work();
        Ok(())
    }]
}

fn cause(error: BatchError<()>) -> TaskError {
    match error {
        BatchError::Task(error) => error,
        other => panic!("{other:?}"),
    }
}

fn only_cause(failed: AllFailed<()>) -> TaskError {
    cause(failed.into_errors().remove(0))
}

/// Waits for the first run of a series whose second is an hour away.
fn first_run(
    work: Work,
    start: impl FnOnce(Work) -> Result<PeriodicHandle, SubmitError>,
) -> Result<(), TaskError> {
    let ran = Gate::new();
    let arrive = ran.clone();
    let series = start(Box::new(move || {
        work();
        arrive.meet(1);
    }))?;
    ran.await_arrivals(1);
    series.cancel();
    series.join()
}

const ENDING_WAYS: [(&str, Way); 15] = [
    ("submit", |task, work| task.submit(work)?.join()),
    ("try_submit", |task, work| task.try_submit(work)?.join()),
    ("schedule", |task, work| task.schedule(ms(1), work)?.join()),
    ("schedule_until", |task, work| {
        let once = move || {
            work();
            Break(())
        };
        task.schedule_until(ms(1), once)?.join()
    }),
    ("scope", |task, work| task.scope(|s| s.submit(work)?.join())),
    ("a scope's task", |task, work| {
        task.scope(|s| s.task().submit(work)?.join())
    }),
    ("group", |task, work| {
        let mut group = task.group();
        group.submit(work)?;
        group.join_next().unwrap()
    }),
    ("a group's task", |task, work| {
        let mut group = task.group();
        group.task().submit(work)?;
        group.join_next().unwrap()
    }),
    ("invoke_all", |task, work| task.invoke_all([work]).remove(0)),
    ("invoke_all_timeout", |task, work| {
        task.invoke_all_timeout([work], HOUR).remove(0)
    }),
    ("try_invoke_all", |task, work| {
        task.try_invoke_all(fallible(work)).map(drop).map_err(cause)
    }),
    ("invoke_any", |task, work| {
        task.invoke_any(fallible(work)).map_err(only_cause)
    }),
    ("invoke_any_timeout", |task, work| {
        (task.invoke_any_timeout(fallible(work), HOUR)).map_err(only_cause)
    }),
    ("map", |task, work| {
        task.map([work], |work| work()).next().unwrap()
    }),
    ("map_unordered", |task, work| {
        task.map_unordered([work], |work| work()).next().unwrap()
    }),
];

const PERIODIC_WAYS: [(&str, Way); 2] = [
    ("schedule_at_fixed_rate", |task, work| {
        first_run(work, |f| task.schedule_at_fixed_rate(ms(0), HOUR, f))
    }),
    ("schedule_with_fixed_delay", |task, work| {
        first_run(work, |f| task.schedule_with_fixed_delay(ms(0), HOUR, f))
    }),
];

fn every_way() -> impl Iterator<Item = (&'static str, Way)> {
    ENDING_WAYS.into_iter().chain(PERIODIC_WAYS)
}

fn nothing() -> Work {
    Box::new(|| ())
}

/// Logs the name of each task that starts.
fn logging_names(builder: Builder) -> (Builder, Log<String>) {
    let names = Log::new();
    let log = names.clone();
    let hook = move |task: &TaskInfo| log.push(task.name().unwrap_or("unnamed").to_owned());
    (builder.before_task(hook), names)
}

#[test]
fn every_way_takes_a_name_from_a_workload_or_a_permit() {
    let _watchdog = watchdog();
    for (name, way) in every_way() {
        // With one place, a batch that kept the permit's would never get its own.
        let (builder, names) = logging_names(sized(1, 0));
        let pool = builder.build().unwrap();
        way(pool.task().name(name), nothing()).unwrap();
        way(pool.try_reserve().unwrap().task().name(name), nothing()).unwrap();
        assert_eq!(names.entries(), [name, name]);
        assert_eq!(free_places(&pool), 1, "{name}");
    }
}

#[test]
fn every_way_takes_a_priority() {
    let _watchdog = watchdog();
    for (name, way) in every_way() {
        let (pool, order) = (fixed(1, 5), Log::new());
        let gate = occupy(&pool, 1);
        let earlier = pool.submit(order.task("normal")).unwrap();
        let log = order.clone();
        let urgent = pool.task().priority(Priority::High);
        std::thread::scope(|threads| {
            threads.spawn(|| way(urgent, Box::new(move || log.push("high"))).unwrap());
            await_stats(&pool, |stats| stats.queued == 2);
            gate.open();
        });
        outcome(earlier).unwrap();
        assert_eq!(order.entries(), ["high", "normal"], "{name}");
    }
}

#[test]
fn every_way_takes_a_weight() {
    let _watchdog = watchdog();
    for (name, way) in every_way() {
        let pool = fixed(2, 5);
        let db = limited(&pool, 2);
        let too_heavy = way(db.task().weight(3), nothing());
        assert_is!(
            too_heavy,
            Err(TaskError::Refused(SubmitError::InvalidWeight))
        );

        let (gate, ran) = (Gate::new(), Counter::new());
        db.execute(gate.task()).unwrap();
        gate.await_arrivals(1);
        std::thread::scope(|threads| {
            threads.spawn(|| way(db.task().weight(2), Box::new(ran.task())).unwrap());
            await_stats(&pool, |stats| stats.queued == 1);
            steadily(name, || ran.get() == 0);
            gate.open();
        });
        assert_eq!(ran.get(), 1, "{name}");
    }
}

#[test]
fn every_way_that_ends_expires_while_every_thread_is_stuck() {
    let _watchdog = watchdog();
    for (name, way) in ENDING_WAYS {
        let pool = fixed(1, 1);
        let gate = occupy(&pool, 1);
        let result = way(pool.task().start_within(ms(2)), Box::new(boom));
        assert_is!(result, Err(TaskError::Expired));
        assert_eq!((pool.stats().expired, free_places(&pool)), (1, 1), "{name}");
        gate.open();
    }
}

#[test]
fn every_way_but_a_series_runs_in_the_chosen_span() {
    let _watchdog = watchdog();
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
    let (pool, spans) = (fixed(1, 5), Log::new());
    let _other = tracing::info_span!("other").entered();
    // The runs of a series are linked to it instead, which `spans.rs` checks.
    for (name, way) in every_way().filter(|(name, _)| !name.starts_with("schedule_")) {
        let log = spans.clone();
        let work = move || log.push(Span::current().metadata().unwrap().name());
        let chosen = tracing::info_span!("chosen");
        way(pool.task().span(chosen), Box::new(work)).unwrap();
        assert_eq!(spans.entries().pop(), Some("chosen"), "{name}");
    }
}

#[test]
fn a_tasks_own_options_go_on_top_of_its_batchs_and_leave_those_alone() {
    let _watchdog = watchdog();
    let (builder, names) = logging_names(ThreadPoolExecutor::builder());
    let (pool, driver) = builder.build_driven().unwrap();
    let low = || pool.task().name("batch").priority(Priority::Low);

    low().scope(|s| {
        s.task().name("renamed").submit(|| ()).unwrap();
        s.submit(|| ()).unwrap();
        pool.execute(|| ()).unwrap();
        s.task().priority(Priority::High).submit(|| ()).unwrap();
        driver.run_pending();
    });
    let mut group = low().group();
    group.task().name("renamed").submit(|| ()).unwrap();
    group.submit(|| ()).unwrap();
    pool.execute(|| ()).unwrap();
    group.task().priority(Priority::High).submit(|| ()).unwrap();
    driver.run_pending();

    let order = ["batch", "unnamed", "renamed", "batch"];
    assert_eq!(names.entries(), [order, order].concat());
}

#[test]
fn a_group_meets_its_own_policy_and_a_task_of_it_its_own() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let _only_place = pool.try_reserve().unwrap();
    let mut group = (pool.task().rejection_policy(RejectionPolicy::Discard)).group();
    group.submit(thread_id).unwrap();
    assert_is!(group.join_next(), Some(Err(TaskError::Discarded)));
    group.task().submit(thread_id).unwrap();
    assert_is!(group.join_next(), Some(Err(TaskError::Discarded)));
    let here = group.task().rejection_policy(RejectionPolicy::CallerRuns);
    here.submit(thread_id).unwrap();
    assert_is!(group.join_next(), Some(Ok(id)) if id == thread_id());
}

#[test]
fn a_batch_that_waits_for_places_meets_no_policy_even_its_own() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let discarding = pool.task().rejection_policy(RejectionPolicy::Discard);
    let results = discarding.invoke_all((0..50).map(|n| move || n));
    assert!(results.into_iter().map(Result::unwrap).eq(0..50));
    assert_eq!(pool.stats().saturated, 0);
}

#[test]
fn a_scoped_task_expires_in_line_and_its_capture_is_gone_when_the_scope_returns() {
    let _watchdog = watchdog();
    let (pool, drops) = (fixed(1, 0), Counter::new());
    let gate = occupy(&pool, 1);
    (pool.task().start_within(ms(2))).scope(|s| drop(s.submit(owning(drops.token())).unwrap()));
    assert_eq!((drops.get(), pool.stats().expired), (1, 1));
    gate.open();
}

#[test]
fn the_deadline_of_a_maps_item_counts_from_when_it_is_taken() {
    let _watchdog = watchdog();
    let (pool, _driver) = ThreadPoolExecutor::builder().build_driven().unwrap();
    let limit = ms(500);
    let mut items = pool.task().start_within(limit).map([7], |n| n);
    // The time itself is what is being tested.
    std::thread::sleep(limit + ms(10));
    assert_is!(items.next(), Some(Ok(7)));
}

#[test]
fn a_nested_batch_with_options_gets_through_one_thread_and_no_queue() {
    let _watchdog = watchdog();
    for stealing in [false, true] {
        let pool = sized(1, 0).work_stealing(stealing).build().unwrap();
        for priority in [Priority::Low, Priority::Normal, Priority::High] {
            let sum = inside(&pool, move |pool| {
                let task = pool.task().name("part").priority(priority).weight(2);
                let parts = (0..1000).map(|n| move || n);
                let results = task.start_within(HOUR).invoke_all(parts);
                results.into_iter().sum::<Result<u32, _>>()
            });
            assert_is!(sum, Ok(499_500));
        }
    }
}

#[test]
fn a_nested_batch_with_mixed_priorities_gets_through_a_serial_lane() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let (serial, ran) = (limited(&pool, 1), Counter::new());
    let count = ran.task();
    inside(&pool, move |_| {
        serial.scope(|s| {
            for priority in [Priority::Low, Priority::Normal, Priority::High] {
                s.task().priority(priority).submit(&count).unwrap();
            }
        });
    });
    assert_eq!(ran.get(), 3);
}

#[test]
fn a_nested_batch_that_is_too_heavy_beside_its_owner_fails_rather_than_hangs() {
    let _watchdog = watchdog();
    let pool = fixed(2, 5);
    let db = limited(&pool, 2);
    let same = db.clone();
    let parent = db.submit(move || same.task().weight(2).invoke_all([|| (); 2]));
    assert_is!(
        outcome(parent.unwrap()).unwrap()[..],
        [Err(TaskError::Deadlocked), Err(TaskError::Deadlocked)]
    );
}

#[test]
fn a_delayed_tasks_deadline_counts_from_when_it_is_due() {
    let _watchdog = watchdog();
    for capacity in [0, 1] {
        let (pool, start) = (fixed(1, capacity), Instant::now());
        let gate = occupy(&pool, 1);
        let task = pool.task().start_within(ms(20)).schedule(ms(30), || ());
        assert_is!(outcome(task.unwrap()), Err(TaskError::Expired));
        assert!(start.elapsed() >= ms(50));
        let stats = pool.stats();
        assert_eq!((stats.scheduled, stats.queued, stats.expired), (0, 0, 1));
        gate.open();
    }
}

#[test]
fn a_periodic_task_skips_the_runs_that_expire_and_goes_on() {
    let _watchdog = watchdog();
    // It expires in line without a queue, and in the queue with one.
    for (capacity, fixed_rate) in [(0, true), (0, false), (1, true), (1, false)] {
        let (pool, runs) = (fixed(1, capacity), Counter::new());
        let gate = occupy(&pool, 1);
        let task = pool.task().start_within(ms(10));
        let series = match fixed_rate {
            true => task.schedule_at_fixed_rate(ms(0), ms(1), runs.task()),
            false => task.schedule_with_fixed_delay(ms(0), ms(1), runs.task()),
        };
        let series = series.unwrap();
        await_stats(&pool, |stats| stats.expired >= 3);
        assert!(runs.get() == 0 && !series.is_finished());
        gate.open();
        eventually("the series runs", || runs.get() >= 3);
        series.cancel();
        series.join().unwrap();
        let stats = finish(&pool);
        assert_eq!((stats.scheduled, stats.queued, stats.cancelled), (0, 0, 1));
        assert_eq!(stats.completed, 1 + runs.get() as u64);
    }
}

#[test]
fn a_run_that_expires_frees_its_place() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    let gate = occupy(&pool, 1);
    let task = pool.task().start_within(ms(1));
    let series = task.schedule_at_fixed_rate(ms(0), HOUR, boom).unwrap();
    await_stats(&pool, |stats| stats.expired == 1);
    assert_eq!((free_places(&pool), pool.stats().scheduled), (1, 1));
    gate.open();
    assert_eq!(finish(&pool).panicked, 0);
    assert!(series.is_finished());
}

#[test]
fn no_run_starts_after_its_deadline_even_if_a_thread_reaches_it_before_the_timer() {
    let _watchdog = watchdog();
    let (pool, driver) = ThreadPoolExecutor::builder().build_driven().unwrap();
    let (runs, timer, limit) = (Counter::new(), Gate::new(), ms(100));
    let task = pool.task().start_within(limit);
    let series = task.schedule_at_fixed_rate(ms(0), HOUR, runs.task());
    // Its destructor keeps the timer's thread, after the series has come due.
    let hold_up = owning(on_drop(timer.task()));
    let holder = pool.task().priority(Priority::High).start_within(ms(1));
    holder.schedule(ms(0), hold_up).unwrap();
    timer.await_arrivals(1);
    std::thread::sleep(limit);
    assert_eq!(driver.run_pending(), 0);
    let stats = pool.stats();
    assert_eq!((runs.get(), stats.expired, stats.scheduled), (0, 2, 1));
    assert!(!series.unwrap().is_finished());
    timer.open();
}

#[test]
fn each_run_of_a_retry_has_a_deadline_of_its_own() {
    let _watchdog = watchdog();
    let (pool, driver) = ThreadPoolExecutor::builder().build_driven().unwrap();
    let (runs, limit) = (Counter::new(), ms(500));
    let count = runs.clone();
    let retry = move || Continue::<(), _>([limit, ms(0)][count.bump()]);
    let task = pool.task().start_within(limit).schedule_until(ms(0), retry);
    // The second run starts after the first one's deadline, and nobody starts the third.
    for _ in 0..2 {
        await_stats(&pool, |stats| stats.queued == 1);
        assert_eq!(driver.run_pending(), 1);
    }
    assert_is!(outcome(task.unwrap()), Err(TaskError::Expired));
    assert_eq!(runs.get(), 2);
}

#[test]
fn a_series_ends_once_when_expiry_races_a_cancel_or_a_shutdown() {
    let _watchdog = watchdog();
    for round in 0..300 {
        let (pool, drops) = (fixed(1, round % 2), Counter::new());
        let (token, time) = (drops.token(), Duration::from_micros(20));
        let task = pool.task().start_within(time);
        let series = task.schedule_with_fixed_delay(ms(0), time, move || _ = &token);
        let mut series = series.unwrap();
        await_stats(&pool, |stats| stats.expired + stats.completed > 0);
        dawdle(round);
        match round % 3 {
            0 => assert!(series.cancel()),
            1 => pool.shutdown(),
            _ => assert!(pool.shutdown_now().is_empty()),
        }
        assert!(series.join_timeout(PATIENCE));
        let stats = finish(&pool);
        assert_eq!((drops.get(), stats.cancelled, stats.scheduled), (1, 1, 0));
    }
}
