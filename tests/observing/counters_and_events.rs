//! Counters, hooks and tracing.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tracing::{Dispatch, Id, Level, Span, Subscriber, dispatcher, info, info_span};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use workyard::{Job, RejectionPolicy, Stats, TaskInfo};

use crate::common::*;

fn totals(stats: &Stats) -> [u64; 8] {
    let Stats {
        completed,
        panicked,
        cancelled,
        discarded,
        expired,
        ..
    } = *stats;
    [
        completed,
        panicked,
        cancelled,
        discarded,
        expired,
        stats.saturated,
        stats.rejected,
        stats.caller_ran,
    ]
}

#[test]
fn gauges_follow_the_tasks() {
    let _watchdog = watchdog();
    let pool = fixed(2, 5);
    let gauges = |s: Stats| {
        [
            s.threads,
            s.largest_threads,
            s.active,
            s.queued,
            s.scheduled,
        ]
    };
    assert_eq!(gauges(pool.stats()), [0; 5]);
    let gate = occupy(&pool, 2);
    let _held = (
        queue(&pool, 3),
        pool.try_reserve(),
        pool.schedule(HOUR, || ()),
    );
    assert_eq!(gauges(pool.stats()), [2, 2, 2, 3, 1]);
    gate.open();
    pool.wait_idle();
    assert_eq!(gauges(pool.stats()), [2, 2, 0, 0, 1]);
    assert_eq!(gauges(finish(&pool)), [0, 2, 0, 0, 0]);
}

#[test]
fn each_outcome_has_its_own_counter() {
    let _watchdog = watchdog();
    let pool = fixed(1, 2);
    let under = |policy| pool.task().rejection_policy(policy).execute(|| ());
    let gate = occupy(&pool, 1);
    (0..3).for_each(|_| assert!(pool.submit(|| ()).unwrap().cancel()));
    for _ in 0..5 {
        outcome(pool.task().start_within(ms(1)).submit(|| ()).unwrap()).unwrap_err();
    }
    pool.execute(boom).unwrap();
    pool.execute(|| ()).unwrap();
    (0..4).for_each(|_| under(RejectionPolicy::Discard).unwrap());
    (0..6).for_each(|_| drop(under(RejectionPolicy::Abort)));
    (0..7).for_each(|_| under(RejectionPolicy::CallerRuns).unwrap());
    gate.open();
    assert_eq!(totals(&finish(&pool)), [3, 1, 3, 4, 5, 17, 6, 7]);
}

#[test]
fn a_task_is_counted_before_its_handle_resolves() {
    let _watchdog = watchdog();
    let pool = fixed(2, 0);
    for n in 1..=3_000 {
        let _ = pool
            .submit(move || {
                if n % 2 == 0 {
                    boom()
                }
            })
            .unwrap()
            .join();
        let stats = pool.stats();
        assert_eq!(
            (stats.completed, stats.panicked, stats.active),
            (n, n / 2, 0)
        );
    }
}

#[test]
fn counters_stay_sane_under_load_and_outlive_the_threads_that_counted() {
    let _watchdog = watchdog();
    let pool = elastic(0, 3, 4).keep_alive(Duration::ZERO).build().unwrap();
    race(3, |_| {
        let mut before = totals(&pool.stats());
        for _ in 0..3_000 {
            let _ = pool.execute(|| ());
            let stats = pool.stats();
            assert!(stats.threads <= 3 && stats.active <= 3, "{stats:?}");
            assert!(stats.queued <= 9_000, "{stats:?}");
            let now = totals(&stats);
            assert!(now.iter().zip(before).all(|(now, before)| *now >= before));
            before = now;
        }
    });
    let stats = finish(&pool);
    assert_eq!(
        (stats.completed + stats.rejected, stats.saturated),
        (9_000, stats.rejected)
    );
}

#[test]
fn hooks_run_in_order_on_the_thread_of_the_task() {
    let _watchdog = watchdog();
    let log = Log::new();
    let note = |what: &'static str| {
        let log = log.clone();
        move || log.push((what.to_owned(), thread_id()))
    };
    let about = |what: &'static str| {
        let log = log.clone();
        move |task: &TaskInfo| {
            log.push((
                format!("{what} {:?} {:?}", task.workload(), task.name()),
                thread_id(),
            ));
        }
    };
    let builder = sized(1, 1)
        .on_thread_start(note("start"))
        .on_thread_stop(note("stop"));
    let pool = builder
        .before_task(about("before"))
        .after_task(about("after"))
        .build()
        .unwrap();
    let named = pool.workload("db").build().unwrap();
    pool.submit(note("task")).unwrap().join().unwrap();
    named.task().name("query").execute(boom).unwrap();
    finish(&pool);
    let (entries, threads): (Vec<_>, Vec<_>) = log.entries().into_iter().unzip();
    let expected = [
        "start",
        "before None None",
        "task",
        "after None None",
        r#"before Some("db") Some("query")"#,
        r#"after Some("db") Some("query")"#,
        "stop",
    ];
    assert_eq!(entries, expected);
    assert!(threads.iter().all(|thread| *thread == threads[0]));
}

#[test]
fn task_hooks_cover_tasks_run_by_a_joiner_and_skip_those_that_never_run() {
    let _watchdog = watchdog();
    let (before, after) = (Counter::new(), Counter::new());
    let (enter, leave) = (before.task(), after.task());
    let builder = sized(1, 1)
        .before_task(move |_| enter())
        .after_task(move |_| leave());
    let pool = builder.build().unwrap();
    inside(&pool, |pool| {
        assert!(pool.submit(|| ()).unwrap().cancel());
        pool.submit(|| ()).unwrap().join().unwrap();
    });
    finish(&pool);
    assert_eq!((before.get(), after.get()), (2, 2));
}

#[test]
fn the_panic_hook_sees_each_panic_with_or_without_a_handle() {
    let _watchdog = watchdog();
    let seen = Log::new();
    let log = seen.clone();
    let builder = sized(1, 3).on_panic(move |task, panic| {
        log.push(format!(
            "{}: {}",
            task.name().unwrap(),
            panic.message().unwrap()
        ));
    });
    let pool = builder.build().unwrap();
    pool.task().name("fine").execute(|| ()).unwrap();
    pool.task().name("bare").execute(boom).unwrap();
    pool.task()
        .name("held")
        .submit(boom::<()>)
        .unwrap()
        .join()
        .unwrap_err();
    finish(&pool);
    assert_eq!(seen.entries(), ["bare: boom", "held: boom"]);
}

/// The text that a subscriber has written.
#[derive(Clone, Default)]
struct Trace(Arc<Mutex<Vec<u8>>>);

impl io::Write for Trace {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Trace {
    fn dispatch(&self) -> Dispatch {
        let trace = self.clone();
        let format = tracing_subscriber::fmt()
            .without_time()
            .with_span_events(FmtSpan::CLOSE);
        format
            .with_max_level(Level::TRACE)
            .with_writer(move || trace.clone())
            .into()
    }

    /// The trace of the process, which tests share, so each looks for its own pool's name.
    fn global() -> &'static Self {
        static GLOBAL: std::sync::LazyLock<Trace> = std::sync::LazyLock::new(|| {
            let trace = Trace::default();
            dispatcher::set_global_default(trace.dispatch()).unwrap();
            trace
        });
        &GLOBAL
    }

    /// A trace of this thread until the guard is dropped.
    fn local() -> (Self, dispatcher::DefaultGuard) {
        // With no global subscriber, tracing caches "disabled" for events first hit elsewhere.
        Self::global();
        let trace = Self::default();
        let guard = dispatcher::set_default(&trace.dispatch());
        (trace, guard)
    }

    /// The lines that contain all of `words`.
    fn lines(&self, words: &[&str]) -> Vec<String> {
        let text = String::from_utf8(self.0.lock().unwrap().clone()).unwrap();
        let matching = text
            .lines()
            .filter(|line| words.iter().all(|word| line.contains(word)));
        matching.map(String::from).collect()
    }

    #[track_caller]
    fn assert_count(&self, words: &[&str], count: usize) {
        assert_eq!(
            self.lines(words).len(),
            count,
            "{words:?} in {:#?}",
            self.lines(&words[..1])
        );
    }
}

#[test]
fn a_task_runs_in_the_span_and_subscriber_of_its_submitter_and_the_next_does_not() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    let (trace, guard) = Trace::local();
    let first = info_span!("request").in_scope(|| pool.submit(|| info!("first")).unwrap());
    let second = pool.submit(|| info!("second")).unwrap();
    drop(guard);
    join_all([first, second]);
    inside(&pool, |_| info!("third"));
    trace.assert_count(&["first", "request"], 1);
    trace.assert_count(&["second"], 1);
    trace.assert_count(&["second", "request"], 0);
    trace.assert_count(&["third"], 0);
}

#[test]
fn every_way_to_submit_carries_the_span() {
    let _watchdog = watchdog();
    let (pool, (trace, _guard)) = (fixed(1, 20), Trace::local());
    let named = pool.workload("named").max_concurrency(1).build().unwrap();
    let permit = pool.try_reserve().unwrap();
    let mark = || info!("mark");
    info_span!("request").in_scope(|| {
        pool.execute(mark).unwrap();
        permit.execute(mark).unwrap();
        named.execute(mark).unwrap();
        ready(pool.submit_async(mark)).unwrap();
        pool.scope(|scope| drop(scope.submit(mark)));
        pool.invoke_all([mark]);
        pool.map([()], move |()| mark()).for_each(drop);
        pool.schedule(ms(1), mark).unwrap().join().unwrap();
    });
    finish(&pool);
    trace.assert_count(&["mark", "request"], 8);
}

#[test]
fn a_job_run_elsewhere_keeps_its_span() {
    let _watchdog = watchdog();
    let pool = fixed(1, 1);
    let gate = occupy(&pool, 1);
    let (trace, guard) = Trace::local();
    info_span!("request").in_scope(|| pool.execute(|| info!("mark")).unwrap());
    drop(guard);
    pool.shutdown_now().into_iter().for_each(Job::run);
    trace.assert_count(&["mark", "request"], 1);
    gate.open();
}

#[test]
fn a_task_may_be_given_another_span() {
    let _watchdog = watchdog();
    let (pool, (trace, _guard)) = (fixed(1, 1), Trace::local());
    let chosen = info_span!("chosen");
    info_span!("ambient").in_scope(|| {
        pool.task().span(chosen).execute(|| info!("first")).unwrap();
        pool.task()
            .span(Span::none())
            .execute(|| info!("second"))
            .unwrap();
    });
    finish(&pool);
    trace.assert_count(&["first", "chosen"], 1);
    trace.assert_count(&["second"], 1);
    trace.assert_count(&["observing", "ambient", "second"], 0);
}

#[test]
fn a_task_run_by_its_joiner_does_not_log_to_the_subscriber_of_the_joiner() {
    let _watchdog = watchdog();
    Trace::global();
    inside(&fixed(1, 1), |pool| {
        let child = pool.submit(|| info!("stranger")).unwrap();
        let (trace, _guard) = Trace::local();
        child.join().unwrap();
        info!("joiner");
        trace.assert_count(&["stranger"], 0);
        trace.assert_count(&["joiner"], 1);
    });
}

#[test]
fn a_span_closes_once_its_task_has_ended_though_the_handle_lives() {
    let _watchdog = watchdog();
    let (pool, (trace, _guard)) = (fixed(1, 2), Trace::local());
    let gate = occupy(&pool, 1);
    let cancelled = info_span!("dropped").in_scope(|| pool.submit(|| ()).unwrap());
    let _ran = info_span!("finished").in_scope(|| pool.submit(|| ()).unwrap());
    trace.assert_count(&["close"], 0);
    cancelled.cancel();
    trace.assert_count(&["close", "dropped"], 1);
    gate.open();
    eventually("the span closes", || {
        trace.lines(&["close", "finished"]).len() == 1
    });
}

#[test]
fn a_series_does_not_hold_the_span_of_its_submitter_open() {
    let _watchdog = watchdog();
    let (pool, (trace, _guard)) = (fixed(1, 1), Trace::local());
    let series = || {
        pool.schedule_at_fixed_rate(ms(1), ms(1), || info!("beat"))
            .unwrap()
    };
    let series = info_span!("startup").in_scope(series);
    eventually("the span closes", || {
        trace.lines(&["startup", "close"]).len() == 1
    });
    eventually("the runs are traced", || trace.lines(&["beat"]).len() >= 2);
    series.cancel();
    trace.assert_count(&["beat", "startup"], 0);
}

#[test]
fn a_series_follows_from_the_span_of_its_submitter() {
    let _watchdog = watchdog();
    struct Links(Log<Id>);
    impl<S: Subscriber> Layer<S> for Links {
        fn on_follows_from(&self, _: &Id, cause: &Id, _: Context<'_, S>) {
            self.0.push(cause.clone());
        }
    }
    Trace::global();
    let (pool, causes) = (fixed(1, 1), Log::new());
    let _guard = dispatcher::set_default(
        &tracing_subscriber::registry()
            .with(Links(causes.clone()))
            .into(),
    );
    let startup = info_span!("startup").entered();
    pool.schedule_with_fixed_delay(HOUR, HOUR, || ()).unwrap();
    assert_eq!(causes.entries(), [startup.id().unwrap()]);
}

#[test]
fn the_life_of_a_pool_is_told_in_events_that_name_it() {
    let _watchdog = watchdog();
    let trace = Trace::global();
    let pool = sized(1, 0).name("chronicle").build().unwrap();
    let gate = occupy(&pool, 1);
    pool.execute(|| ()).unwrap_err();
    resize(&pool, 1, 2);
    gate.open();
    finish(&pool);
    for word in ["started", "stopped", "refused", "reconfigured", "shutdown"] {
        trace.assert_count(&["chronicle", word], 1);
    }
}

#[test]
fn a_panic_is_logged_only_if_no_handle_delivers_it() {
    let _watchdog = watchdog();
    let (pool, trace) = (fixed(1, 5), Trace::global());
    let throw = |message: &'static str| move || std::panic::resume_unwind(Box::new(message));
    let gate = occupy(&pool, 1);
    pool.execute(throw("with no handle")).unwrap();
    drop(pool.submit::<()>(throw("detached early")));
    let late = pool.submit::<()>(throw("detached late")).unwrap();
    let joined = pool.submit::<()>(throw("delivered to a joiner")).unwrap();
    gate.open();
    joined.join().unwrap_err();
    drop(late);
    finish(&pool);
    for message in ["with no handle", "detached early", "detached late"] {
        trace.assert_count(&[message, "ERROR"], 1);
    }
    trace.assert_count(&["delivered to a joiner"], 0);
}

#[test]
fn the_panic_of_a_detached_task_is_logged_in_its_span_even_if_it_was_cancelled() {
    let _watchdog = watchdog();
    for cancelled in [false, true] {
        let ((trace, _guard), pool, gate) = (Trace::local(), fixed(1, 0), Gate::new());
        let wait = gate.task();
        let task = pool.task().span(info_span!("request"));
        let task = task.submit::<()>(|| (wait(), boom()).1).unwrap();
        gate.await_arrivals(1);
        drop(if cancelled {
            task.cancel_on_drop()
        } else {
            task
        });
        gate.open();
        finish(&pool);
        trace.assert_count(&["boom", "ERROR", "request"], 1);
    }
}

#[test]
fn a_panic_in_a_hook_is_logged() {
    let _watchdog = watchdog();
    let trace = Trace::global();
    let hook = || std::panic::resume_unwind(Box::new("from a hook"));
    let pool = sized(1, 0).on_thread_start(hook).build().unwrap();
    inside(&pool, |_| ());
    trace.assert_count(&["from a hook", "ERROR"], 1);
}

#[test]
fn a_name_cannot_forge_a_line_of_the_log() {
    let _watchdog = watchdog();
    let trace = Trace::global();
    let pool = sized(1, 0).name("pool\nforged").build().unwrap();
    let named = pool.workload("workload\nforged").build().unwrap();
    let task = named.task().name("task\nforged");
    task.execute(|| std::panic::resume_unwind(Box::new("message\nforged")))
        .unwrap();
    finish(&pool);
    let lines = trace.lines(&["forged"]);
    assert!(
        !lines.is_empty() && !lines.iter().any(|line| line.starts_with("forged")),
        "{lines:#?}"
    );
}

#[test]
fn a_subscriber_may_call_back_into_the_pool() {
    let _watchdog = watchdog();
    Trace::global();
    let (pool, events) = (fixed(1, 0), Counter::new());
    let (weak, count) = (pool.downgrade(), events.task());
    let writer = move || {
        count();
        let _ = weak
            .upgrade()
            .map(|pool| (pool.stats(), pool.config(), pool.workloads()));
        io::sink()
    };
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(Level::TRACE)
        .with_writer(writer);
    let _guard = dispatcher::set_default(&subscriber.into());
    let gate = occupy(&pool, 1);
    pool.execute(|| ()).unwrap_err();
    resize(&pool, 1, 2);
    pool.execute(boom).unwrap();
    gate.open();
    finish(&pool);
    assert!(events.get() >= 4);
}

#[cfg(feature = "metrics")]
#[test]
fn a_pool_that_finds_no_recorder_warns_once() {
    in_own_process(|| {
        let (trace, _guard) = Trace::local();
        let build = |name| sized(1, 1).name(name).metrics().build().unwrap();
        let pool = build("unheard");
        let db = pool.workload("db").build().unwrap();
        db.submit(|| ()).unwrap().join().unwrap();
        pool.close();

        // These recorders have no size, just as the stand-in for a missing one has none.
        metrics::with_local_recorder(&metrics::NoopRecorder, || build("local"));
        metrics::set_global_recorder(metrics::NoopRecorder).unwrap();
        build("global");
        trace.assert_count(&["WARN", "no metrics recorder", "unheard"], 1);
        trace.assert_count(&["no metrics recorder"], 1);
    });
}
