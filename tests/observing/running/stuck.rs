//! `on_stuck`.

use std::io;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tracing::Level;
use tracing::subscriber::{set_default, set_global_default};
use workyard::{RunningTask, ThreadPoolExecutor, WeakExecutor, current};

use crate::common::*;

fn watched(threads: usize, after: Duration) -> (ThreadPoolExecutor, Log<RunningTask>) {
    let reports = Log::new();
    let log = reports.clone();
    let builder = sized(threads, 99).on_stuck(after, move |run| log.push(run.clone()));
    (builder.build().unwrap(), reports)
}

#[test]
fn each_run_is_reported_once_and_counted_until_it_ends() {
    let (pool, reports) = watched(2, ms(5));
    // The second round starts on a pool that has been idle, with nothing to watch.
    for total in [2, 4] {
        let gate = occupy(&pool, 2);
        eventually("both are reported", || reports.entries().len() == total);
        steadily("once each", || reports.entries().len() == total);
        assert!(
            pool.running()
                .iter()
                .all(|run| reports.entries().contains(run))
        );
        assert_eq!(pool.stats().stuck, 2);
        gate.open();
        assert!(pool.wait_idle_timeout(PATIENCE));
        steadily("none is stuck", || pool.stats().stuck == 0);
    }
}

#[test]
fn the_hook_is_never_early_and_runs_on_no_worker() {
    let calls = Log::new();
    let log = calls.clone();
    let pool = sized(1, 1).on_stuck(ms(50), move |run| {
        log.push((thread_id(), Instant::now(), run.elapsed()));
        run.cancel();
    });
    let (pool, start) = (pool.build().unwrap(), Instant::now());
    let worker = inside(&pool, |_| {
        (current::sleep(HOUR).unwrap_err(), thread_id()).1
    });
    let [(thread, at, elapsed)] = calls.entries()[..] else {
        panic!("{calls:?}")
    };
    assert!(thread != worker && at - start >= ms(50) && elapsed >= ms(50));
}

#[test]
fn a_run_that_is_within_its_time_is_not_reported() {
    for after in [HOUR, Duration::MAX] {
        let (pool, reports) = watched(1, after);
        let gate = occupy(&pool, 1);
        steadily("no report", || reports.entries().is_empty());
        gate.open();
        finish(&pool);
    }
}

#[test]
fn every_kind_of_run_is_watched() {
    let _watchdog = watchdog();
    let stall = || current::sleep(HOUR).is_err();
    let builder = || sized(1, 99).on_stuck(ms(1), RunningTask::cancel);
    for work_stealing in [false, true] {
        let pool = builder().work_stealing(work_stealing).build().unwrap();
        let backlog = inside(&pool, move |pool| {
            [(); 3].map(|()| pool.submit(stall).unwrap())
        });
        assert_eq!(join_all(backlog), [true; 3]);
        assert!(inside(&pool, move |pool| pool.submit(stall).unwrap().join()).unwrap());
        assert!(outcome(pool.schedule(ms(1), stall).unwrap()).unwrap());
        assert!(outcome(pool.spawn(async move { stall() }).unwrap()).unwrap());
        let last = pool.submit(stall).unwrap();
        assert_eq!(finish(&pool).stuck, 0);
        assert!(outcome(last).unwrap());
    }
    let (pool, driver) = builder().build_driven().unwrap();
    let handle = pool.submit(stall).unwrap();
    driver.run_pending();
    assert!(outcome(handle).unwrap());
}

#[test]
fn a_hook_that_panics_or_calls_the_pool_stops_nothing() {
    let (own, seen) = (Arc::new(OnceLock::<WeakExecutor>::new()), Log::new());
    let (weak, log) = (Arc::clone(&own), seen.clone());
    let builder = sized(1, 9).on_stuck(ms(1), move |run| {
        let pool = weak.get().unwrap().upgrade().unwrap();
        log.push((pool.running().contains(run), pool.stats().stuck));
        if log.entries().len() == 2 {
            pool.close();
        }
        run.cancel();
        boom()
    });
    let pool = builder.build().unwrap();
    own.set(pool.downgrade()).unwrap();
    for _ in 0..2 {
        inside(&pool, |_| current::sleep(HOUR)).unwrap_err();
    }
    assert!(pool.await_termination(PATIENCE));
    assert_eq!(seen.entries(), [(true, 1); 2]);
}

#[derive(Clone, Default)]
struct Text(Arc<Mutex<Vec<u8>>>);

impl io::Write for Text {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_warning_is_logged_when_the_run_is_reported_and_when_it_ends() {
    in_own_process(|| {
        // With no global subscriber, tracing caches "disabled" for events first hit elsewhere.
        set_global_default(tracing_subscriber::registry()).unwrap();
        let text = Text::default();
        let writer = text.clone();
        let subscriber = tracing_subscriber::fmt().with_max_level(Level::WARN);
        let _default = set_default(subscriber.with_writer(move || writer.clone()).finish());
        let pool = sized(1, 1)
            .on_stuck(ms(1), RunningTask::cancel)
            .build()
            .unwrap();
        pool.task()
            .name("export")
            .execute(|| _ = current::sleep(HOUR))
            .unwrap();
        finish(&pool);
        let text = String::from_utf8(text.0.lock().unwrap().clone()).unwrap();
        let [first, second] = Vec::from_iter(text.lines())[..] else {
            panic!("{text}")
        };
        for (line, message) in [(first, "task is stuck"), (second, "stuck task has ended")] {
            assert!(line.contains(message) && line.contains("export"), "{line}");
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
fn the_watchdog_sleeps_while_there_are_only_suspended_futures() {
    let pool = sized(1, 1)
        .name("watched")
        .on_stuck(ms(0), |_| ())
        .build()
        .unwrap();
    pool.spawn(std::future::pending::<()>()).unwrap();
    eventually("the timer starts", || {
        !OsThread::named("watched-timer").is_empty()
    });
    OsThread::named("watched-timer")[0].await_stillness();
    assert_eq!((pool.stats().suspended, pool.stats().stuck), (1, 0));
    pool.shutdown_now();
}
