//! What a Prometheus server would scrape from a pool.
#![cfg(feature = "metrics")]

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use workyard::{Builder, Growth, Job, RejectionPolicy, ThreadPoolExecutor, current};

use crate::common::*;

/// The labels of the default workload of the pool that [`reporting`] builds.
const DEFAULT: &str = r#"{pool="p",workload="default"}"#;
const POOL: &str = r#"{pool="p"}"#;
const DB: &str = r#"{pool="p",workload="db"}"#;

struct Scraper(PrometheusHandle);

impl Scraper {
    fn get(&self, name: &str, labels: &str) -> Option<f64> {
        let series = format!("workyard_{name}{labels} ");
        let text = self.0.render();
        text.lines()
            .find_map(|line| line.strip_prefix(&series)?.parse().ok())
    }

    /// A report can trail the change that it describes, so this waits for it.
    #[track_caller]
    fn sees(&self, name: &str, labels: &str, value: u32) {
        let what = format!("{name}{labels} is {value}");
        eventually(&what, || self.get(name, labels) == Some(value.into()));
    }
}

/// Runs `test` with a recorder of its own.
fn scraped(test: impl FnOnce(Scraper)) {
    let _watchdog = watchdog();
    let recorder = PrometheusBuilder::new()
        .set_buckets(&[1.0])
        .unwrap()
        .build_recorder();
    metrics::with_local_recorder(&recorder, || test(Scraper(recorder.handle())));
}

fn reporting(builder: Builder) -> ThreadPoolExecutor {
    builder.name("p").metrics().build().unwrap()
}

#[test]
fn a_pool_that_does_not_ask_reports_nothing() {
    scraped(|scraper| {
        let pool = fixed(1, 1);
        pool.execute(|| {}).unwrap();
        finish(&pool);
        assert_eq!(scraper.0.render(), "");
    });
}

#[test]
fn every_series_exists_before_the_first_task_and_is_documented() {
    scraped(|scraper| {
        let _pool = reporting(sized(1, 1));
        let text = scraper.0.render();
        let types = text
            .lines()
            .filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
        assert_eq!(types.clone().count(), 29, "{text}");
        for (name, kind) in types {
            assert!(text.contains(&format!("# HELP {name} ")), "{name}");
            assert_eq!(name.ends_with("_total"), kind == "counter", "{name}");
            assert_eq!(name.ends_with("_seconds"), kind == "histogram", "{name}");
            let row = format!("| `{name}` | {kind} |");
            assert!(
                include_str!("../../docs/production.md").contains(&row),
                "{row}"
            );
        }
    });
}

#[test]
fn gauges_follow_a_pool_whose_threads_are_stuck() {
    scraped(|scraper| {
        let pool = reporting(sized(2, 8));
        let gate = occupy(&pool, 2);
        scraper.sees("tasks_active", DEFAULT, 2);
        (0..3).for_each(|_| pool.execute(|| {}).unwrap());
        scraper.sees("tasks_queued", DEFAULT, 3);
        let later = pool.schedule(HOUR, || {}).unwrap();
        scraper.sees("tasks_scheduled", DEFAULT, 1);
        later.cancel();
        scraper.sees("tasks_scheduled", DEFAULT, 0);

        gate.open();
        scraper.sees("tasks_queued", DEFAULT, 0);
        scraper.sees("tasks_active", DEFAULT, 0);
    });
}

#[test]
fn each_counter_follows_its_own_outcome() {
    scraped(|scraper| {
        let pool = reporting(sized(1, 1));
        let gate = occupy(&pool, 1);
        (0..3).for_each(|_| assert!(pool.submit(|| {}).unwrap().cancel()));
        scraper.sees("tasks_cancelled_total", DEFAULT, 3);
        for _ in 0..4 {
            pool.task()
                .start_within(ms(1))
                .submit(|| {})
                .unwrap()
                .join()
                .unwrap_err();
        }
        scraper.sees("tasks_expired_total", DEFAULT, 4);

        let _panics = pool.submit(boom::<()>).unwrap();
        for (policy, name, times) in [
            (RejectionPolicy::Abort, "tasks_rejected_total", 5),
            (RejectionPolicy::Discard, "tasks_discarded_total", 6),
            (RejectionPolicy::CallerRuns, "tasks_caller_ran_total", 7),
        ] {
            pool.set_rejection_policy(policy);
            (0..times).for_each(|_| drop(pool.execute(|| {})));
            scraper.sees(name, DEFAULT, times);
        }
        scraper.sees("tasks_saturated_total", DEFAULT, 18);

        gate.open();
        scraper.sees("tasks_completed_total", DEFAULT, 2);
        scraper.sees("tasks_panicked_total", DEFAULT, 1);
    });
}

#[test]
fn threads_are_reported_once_for_the_pool_whichever_workload_starts_them() {
    scraped(|scraper| {
        let pool = reporting(sized(2, 0).core_threads(0).keep_alive(ms(1)));
        let (db, gate) = (pool.workload("db").build().unwrap(), Gate::new());
        db.reconfigure(|config| config.queue_capacity = 0).unwrap();
        (0..2).for_each(|_| db.execute(gate.task()).unwrap());
        scraper.sees("threads", r#"{pool="p"}"#, 2);
        scraper.sees("tasks_active", r#"{pool="p",workload="db"}"#, 2);
        scraper.sees("tasks_active", DEFAULT, 0);

        gate.open();
        scraper.sees("threads", r#"{pool="p"}"#, 0);
        scraper.sees("largest_threads", r#"{pool="p"}"#, 2);
    });
}

#[test]
fn waiting_and_running_are_timed_apart_in_seconds() {
    scraped(|scraper| {
        let builder = ThreadPoolExecutor::builder().name("p").metrics();
        let (pool, driver) = builder.build_driven().unwrap();
        let start = std::time::Instant::now();
        pool.execute(|| std::thread::sleep(ms(10))).unwrap();
        std::thread::sleep(ms(40));
        driver.run_pending();
        let whole = start.elapsed().as_secs_f64();

        let [waited, took] = ["wait", "run"].map(|name| {
            scraper.sees(&format!("task_{name}_seconds_count"), DEFAULT, 1);
            scraper
                .get(&format!("task_{name}_seconds_sum"), DEFAULT)
                .unwrap()
        });
        assert!(
            waited >= 0.04 && took >= 0.01 && waited + took <= whole,
            "{waited} {took} {whole}"
        );
    });
}

#[test]
fn pools_that_share_a_name_add_up_and_leave_no_gauge_behind() {
    scraped(|scraper| {
        let pools = [reporting(sized(1, 0)), reporting(sized(1, 0))];
        let gates = pools.each_ref().map(|pool| occupy(pool, 1));
        scraper.sees("tasks_active", DEFAULT, 2);
        gates.iter().for_each(Gate::open);
        drop(pools);
        scraper.sees("tasks_completed_total", DEFAULT, 2);
        scraper.sees("largest_threads", r#"{pool="p"}"#, 0);
    });
}

#[test]
fn no_change_is_lost_among_racing_submitters() {
    scraped(|scraper| {
        let pool = reporting(sized(3, usize::MAX));
        std::thread::scope(|threads| {
            for _ in 0..4 {
                threads.spawn(|| (0..1000).for_each(|_| pool.execute(|| {}).unwrap()));
            }
        });
        scraper.sees("tasks_completed_total", DEFAULT, 4000);
        scraper.sees("task_run_seconds_count", DEFAULT, 4000);
        scraper.sees("tasks_queued", DEFAULT, 0);
        scraper.sees("tasks_active", DEFAULT, 0);
    });
}

#[test]
fn an_odd_name_stays_inside_its_label() {
    scraped(|scraper| {
        let pool = reporting(sized(1, 1));
        let odd = pool.workload("a\"} 9\nb").build().unwrap();
        odd.execute(|| {}).unwrap();
        scraper.sees(
            "tasks_completed_total",
            r#"{pool="p",workload="a\"} 9\nb"}"#,
            1,
        );
    });
}

#[test]
fn a_panic_outside_the_pool_has_a_counter_of_its_own() {
    scraped(|scraper| {
        let pool = reporting(sized(1, 1).rejection_policy(RejectionPolicy::CallerRuns));
        let gate = occupy(&pool, 1);
        pool.execute(boom).unwrap();

        pool.execute(|| {}).unwrap();
        pool.submit(boom::<()>).unwrap().join().unwrap_err();
        assert_eq!(pool.stats().caller_panicked, 1);
        pool.set_rejection_policy(RejectionPolicy::custom(|job, _| {
            job.run();
            Ok(())
        }));
        pool.execute(boom).unwrap();
        assert_eq!(pool.stats().caller_panicked, 2);
        pool.shutdown_now().into_iter().for_each(Job::run);

        gate.open();
        let stats = finish(&pool);
        assert_eq!((stats.caller_panicked, stats.panicked), (3, 0));
        scraper.sees("tasks_caller_panicked_total", DEFAULT, 3);
    });
}

#[test]
fn a_workload_named_default_adds_to_the_series_of_the_pool() {
    scraped(|scraper| {
        let pool = reporting(sized(2, 0));
        let (named, gate) = (pool.workload("default").build().unwrap(), occupy(&pool, 1));
        named.execute(gate.task()).unwrap();
        scraper.sees("tasks_active", DEFAULT, 2);
        gate.open();
        scraper.sees("tasks_completed_total", DEFAULT, 2);
    });
}

#[test]
fn limits_show_and_change_on_a_pool_that_has_never_had_a_task() {
    scraped(|scraper| {
        let pool = reporting(elastic(1, 3, 5).growth(Growth::Adaptive));
        scraper.sees("max_threads", POOL, 3);
        scraper.sees("target_threads", POOL, 1);
        scraper.sees("queue_capacity", DEFAULT, 5);
        let db = pool.workload("db").queue_capacity(7).build().unwrap();
        scraper.sees("queue_capacity", DB, 7);

        resize(&pool, 2, 9);
        scraper.sees("max_threads", POOL, 9);
        scraper.sees("target_threads", POOL, 2);
        for (capacity, shown) in [(usize::MAX, u32::MAX), (1, 1)] {
            db.reconfigure(|it| it.queue_capacity = capacity).unwrap();
            scraper.sees("queue_capacity", DB, shown);
        }
        drop(db);
        scraper.sees("queue_capacity", DB, 0);
        scraper.sees("queue_capacity", DEFAULT, 5);
    });
}

#[test]
fn permits_and_waiters_show_while_no_task_moves() {
    scraped(|scraper| {
        let pool = reporting(sized(1, 1));
        let db = pool.workload("db").build().unwrap();
        let (first, second) = (db.try_reserve().unwrap(), db.try_reserve().unwrap());
        scraper.sees("permits", DB, 2);
        let mut line = vec![db.reserve(), db.reserve(), db.reserve()];
        line.iter_mut().for_each(|waiter| drop(pending(waiter)));
        scraper.sees("waiters", DB, 3);
        let due = db.schedule(ms(1), || {}).unwrap();
        scraper.sees("waiters", DB, 4);
        assert_eq!((pool.stats().permits, pool.stats().waiters), (2, 4));
        scraper.sees("permits", DEFAULT, 0);

        due.cancel();
        scraper.sees("waiters", DB, 3);
        drop(line);
        scraper.sees("waiters", DB, 0);
        drop(first);
        scraper.sees("permits", DB, 1);
        second.execute(|| {}).unwrap();
        scraper.sees("permits", DB, 0);
    });
}

#[test]
fn a_blocked_submitter_is_a_waiter_and_leaves_no_permit_behind() {
    scraped(|scraper| {
        let pool = reporting(sized(1, 0).rejection_policy(RejectionPolicy::Block(HOUR)));
        let gate = occupy(&pool, 1);
        std::thread::scope(|threads| {
            threads.spawn(|| pool.execute(|| {}).unwrap());
            scraper.sees("waiters", DEFAULT, 1);
            gate.open();
        });
        pool.wait_idle();
        for name in ["waiters", "permits"] {
            assert_eq!(scraper.get(name, DEFAULT), Some(0.0), "{name}");
        }
    });
}

#[test]
fn a_future_is_suspended_until_it_is_cancelled() {
    scraped(|scraper| {
        let pool = reporting(sized(1, 1));
        let future = pool.spawn(std::future::pending::<()>()).unwrap();
        scraper.sees("tasks_suspended", DEFAULT, 1);
        scraper.sees("tasks_active", DEFAULT, 0);
        future.cancel();
        scraper.sees("tasks_suspended", DEFAULT, 0);
        scraper.sees("tasks_cancelled_total", DEFAULT, 1);
    });
}

#[test]
fn a_stuck_task_shows_until_it_ends_and_an_overrun_is_counted() {
    scraped(|scraper| {
        let pool = reporting(sized(2, 0).on_stuck(ms(1), |_| {}));
        let gate = occupy(&pool, 1);
        scraper.sees("tasks_stuck", DEFAULT, 1);
        gate.open();
        scraper.sees("tasks_stuck", DEFAULT, 0);

        let late = pool.task().run_within(ms(1));
        late.execute(|| _ = current::sleep(HOUR)).unwrap();
        scraper.sees("tasks_completed_total", DEFAULT, 2);
        scraper.sees("tasks_overran_total", DEFAULT, 1);
    });
}

#[test]
fn the_alert_rules_name_only_series_that_are_exported() {
    scraped(|scraper| {
        let pool = reporting(sized(1, 1));
        pool.execute(|| {}).unwrap();
        finish(&pool);
        let text = scraper.0.render();
        let names: Vec<_> = include_str!("../../docs/alerts.yml")
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .filter(|word| word.starts_with("workyard_"))
            .collect();
        assert!(names.len() >= 10, "{names:?}");
        for name in names {
            assert!(text.contains(&format!("\n{name}{{")), "{name}");
        }
    });
}
