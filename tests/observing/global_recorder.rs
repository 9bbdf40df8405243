//! Pools under a global Prometheus recorder that drops idle series.
#![cfg(feature = "metrics")]

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use metrics_util::MetricKindMask;
use workyard::{Builder, ThreadPoolExecutor};

use crate::common::*;

/// Installs the global exporter. A series expires only during a scrape.
fn exporter() -> PrometheusHandle {
    let builder = PrometheusBuilder::new().idle_timeout(MetricKindMask::ALL, Some(ms(20)));
    builder.install_recorder().unwrap()
}

fn reporting(name: &str, builder: Builder) -> ThreadPoolExecutor {
    builder.name(name).metrics().build().unwrap()
}

fn value(text: &str, name: &str, pool: &str) -> Option<f64> {
    let series = format!(r#"workyard_{name}{{pool="{pool}",workload="default"}} "#);
    text.lines()
        .find_map(|line| line.strip_prefix(&series)?.parse().ok())
}

#[track_caller]
fn sees(exporter: &PrometheusHandle, name: &str, pool: &str, expected: f64) {
    eventually(&format!("{name} is {expected}"), || {
        value(&exporter.render(), name, pool) == Some(expected)
    });
}

#[track_caller]
fn await_expiry(exporter: &PrometheusHandle, pool: &str) {
    eventually("the series expire", || {
        !exporter.render().contains(&format!(r#"pool="{pool}""#))
    });
}

#[test]
fn counters_and_histograms_come_back_after_each_expiry_and_miss_nothing() {
    in_own_process(|| {
        let (exporter, _watchdog) = (exporter(), watchdog());
        let pool = reporting("returning", sized(1, 0));
        for _ in 0..3 {
            await_expiry(&exporter, "returning");
            let gate = occupy(&pool, 1);
            (0..2).for_each(|_| drop(pool.execute(|| {}).unwrap_err()));
            gate.open();
            pool.wait_idle();

            // A series may expire again at any scrape after its first, so each is noted when seen.
            let mut missing = vec![
                ("tasks_rejected_total", 2.0),
                ("tasks_completed_total", 1.0),
                ("task_wait_seconds_count", 1.0),
                ("task_run_seconds_count", 1.0),
            ];
            eventually("every series is back", || {
                let text = exporter.render();
                missing.retain(|&(name, count)| value(&text, name, "returning") != Some(count));
                missing.is_empty()
            });
        }
    });
}

#[test]
fn a_gauge_that_two_pools_share_comes_back_at_its_true_value() {
    in_own_process(|| {
        let (exporter, _watchdog) = (exporter(), watchdog());
        let pools = [(); 2].map(|()| reporting("twins", sized(1, 0)));
        let later = |pool: &ThreadPoolExecutor| pool.schedule(HOUR, || {}).unwrap();
        let _waiting = [later(&pools[0]), later(&pools[0]), later(&pools[1])];
        // The exporter may lose a write that races the scrape that drops its series.
        pools.iter().for_each(ThreadPoolExecutor::wait_idle);
        sees(&exporter, "tasks_scheduled", "twins", 3.0);
        eventually("the gauge expires", || {
            value(&exporter.render(), "tasks_scheduled", "twins").is_none()
        });

        later(&pools[1]);
        pools[1].wait_idle();
        sees(&exporter, "tasks_scheduled", "twins", 4.0);
        pools[0].close();
        sees(&exporter, "tasks_scheduled", "twins", 2.0);
    });
}

#[test]
fn a_pool_keeps_the_recorder_that_it_was_built_under() {
    in_own_process(|| {
        let (exporter, _watchdog) = (exporter(), watchdog());
        let recorder = PrometheusBuilder::new().build_recorder();
        let global = reporting("global", sized(1, 1));
        let local = metrics::with_local_recorder(&recorder, || {
            global.execute(|| {}).unwrap();
            global.close();
            reporting("local", sized(1, 1))
        });
        local.execute(|| {}).unwrap();
        local.close();

        for name in ["tasks_completed_total", "task_run_seconds_count"] {
            sees(&recorder.handle(), name, "local", 1.0);
        }
        let text = exporter.render();
        assert_eq!(value(&text, "tasks_completed_total", "global"), Some(1.0));
        assert!(!text.contains(r#"pool="local""#));
        assert!(!recorder.handle().render().contains(r#"pool="global""#));
    });
}

#[test]
fn local_recorders_that_reuse_an_address_stay_apart() {
    in_own_process(|| {
        let _watchdog = watchdog();
        let both = [1, 2].map(|tasks| {
            let recorder = PrometheusBuilder::new().build_recorder();
            let pool = metrics::with_local_recorder(&recorder, || reporting("p", sized(2, 0)));
            (recorder.handle(), occupy(&pool, tasks), pool)
        });
        sees(&both[0].0, "tasks_active", "p", 1.0);
        sees(&both[1].0, "tasks_active", "p", 2.0);
        both.iter().for_each(|(_, gate, _)| gate.open());
    });
}
