//! The series that a worker reports.

use std::time::Duration;

use metrics_exporter_prometheus::PrometheusBuilder;
use workyard_nats::Message;

use crate::common::{eventually, holds};
use crate::fixture::*;

#[tokio::test]
async fn outcomes_the_backlog_and_the_connection_are_reported() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let labels = r#"stream="JOBS",consumer="workers""#;
    let shows = async |name: &str, outcome: &str, value: u64| {
        let line = match outcome {
            "" => format!("workyard_nats_{name}{{{labels}}} {value}\n"),
            _ => format!("workyard_nats_{name}{{{labels},outcome=\"{outcome}\"}} {value}\n"),
        };
        let is_shown = async || recorder.handle().render().contains(&line).then_some(());
        eventually(&line, is_shown).await;
    };

    let (mut broker, gate) = (Broker::with(impatient_consumer()).await, Gate::closed());
    broker.publish(10).await;
    let hold = gate.handler();
    let handler = move |message: &Message| match message.sequence() {
        10 => Err("no".into()),
        _ => hold(message),
    };
    let builder = broker.worker().metrics().max_attempts(3).max_in_flight(2);
    // Spare places keep pulls long. nats-server 2.9 mishandles a retry that is due as one expires.
    let worker = builder.build(&pool(2, 8), handler).await.unwrap();

    // Each series that an alert reads is there before anything has happened.
    let text = recorder.handle().render();
    let rules = include_str!("../../alerts.yml");
    let words = rules.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    for name in words.filter(|word| word.starts_with("workyard_nats_")) {
        assert!(text.contains(&format!("# HELP {name} ")), "{name}");
    }

    tokio::spawn(worker.run_until(std::future::pending()));
    shows("connected", "", 1).await;
    shows("backlog", "", 8).await;
    shows("unacknowledged", "", 2).await;
    gate.open();
    holds(&broker.jobs, 0).await;
    shows("jobs_total", "succeeded", 9).await;
    shows("jobs_total", "failed", 3).await;
    shows("retries_total", "", 2).await;
    shows("dead_letters_total", "", 1).await;
    shows("dead_letter_errors_total", "", 0).await;
    shows("backlog", "", 0).await;

    let (busy, hung) = (pool(1, 1), Gate::closed());
    broker.server.process.kill();
    shows("connected", "", 0).await;
    shows("pull_errors_total", "", 1).await;

    let broker = Broker::start().await;
    broker.publish(2).await;
    let builder = broker.worker().metrics().max_attempts(1);
    let builder = builder.run_within(Duration::from_millis(1));
    let _worker = run(builder, &busy, hung.handler()).await;
    shows("jobs_total", "overran", 1).await;
    shows("jobs_total", "given_back", 1).await;
}
