//! Retries and dead letters.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use futures_util::{Stream, StreamExt};
use workyard::{RejectionPolicy, ThreadPoolExecutor};
use workyard_nats::{Failure, Message};

use crate::common::{eventually, holds, soon, stream_config};
use crate::fixture::*;
use crate::logs::Logs;

#[derive(Debug, thiserror::Error)]
#[error("cannot save")]
struct CannotSave(#[source] std::io::Error);

/// Its spare places make every pull outlast the back-off by far. nats-server 2.9 mishandles a
/// redelivery that is due just as a pull expires.
fn roomy_pool() -> ThreadPoolExecutor {
    pool(1, 8)
}

/// Spare places would otherwise hide one that a failed message has kept.
async fn leaves_no_place_held(worker: Running, pool: &ThreadPoolExecutor) {
    worker.stop().await;
    let stats = pool.stats();
    assert_eq!((stats.permits, stats.queued, stats.active), (0, 0, 0));
}

#[tokio::test]
async fn a_failure_is_retried_after_a_growing_delay() {
    let broker = Broker::start().await;
    let (record, starts) = mpsc::channel();
    broker.publish(1).await;
    let handler = move |message: &Message| {
        record.send(Instant::now())?;
        if message.deliveries() < 3 {
            Err("not yet".into())
        } else {
            Ok(())
        }
    };
    let _worker = run(broker.worker(), &roomy_pool(), handler).await;
    holds(&broker.jobs, 0).await;
    holds(&broker.dead, 0).await;
    let starts = Vec::from_iter(starts.try_iter());
    assert_eq!(starts.len(), 3);
    assert!(starts[1] - starts[0] >= BACKOFF && starts[2] - starts[1] >= BACKOFF * 2);
}

#[tokio::test]
async fn a_message_that_always_fails_becomes_a_dead_letter_with_the_reason() {
    let broker = Broker::start().await;
    // The second header would make the dead letters' stream refuse the copy.
    broker
        .publish_one(
            &[("Customer", "a"), ("Nats-Expected-Stream", "JOBS")],
            "body",
        )
        .await;
    let fail = |_: &Message| Err(CannotSave(std::io::Error::other("disk full")).into());
    let _worker = run(broker.worker().max_attempts(3), &roomy_pool(), fail).await;
    let letter = broker.only_dead_letter().await;
    assert_eq!(letter.payload, "body");
    for (name, value) in [
        ("Customer", "a"),
        ("Workyard-Reason", "cannot save: disk full"),
        ("Workyard-Subject", "jobs"),
        ("Workyard-Stream", "JOBS"),
        ("Workyard-Sequence", "1"),
        ("Workyard-Deliveries", "3"),
    ] {
        assert_eq!(header(&letter, name), value);
    }
}

#[tokio::test]
async fn a_message_that_always_panics_becomes_a_dead_letter_and_blocks_nothing() {
    let broker = Broker::start().await;
    broker.publish(20).await;
    let handler = |message: &Message| {
        if message.sequence() == 1 {
            panic!("boom")
        } else {
            Ok(())
        }
    };
    let pool = roomy_pool();
    let worker = run(broker.worker().max_in_flight(1), &pool, handler).await;
    let letter = broker.only_dead_letter().await;
    assert_eq!(
        header(&letter, "Workyard-Reason"),
        "the task panicked: boom"
    );
    assert_eq!(header(&letter, "Workyard-Deliveries"), "5");
    leaves_no_place_held(worker, &pool).await;
}

#[tokio::test]
async fn a_reason_stays_one_short_header() {
    let broker = Broker::start().await;
    broker.publish(1).await;
    let fail = |_: &Message| {
        Err(format!(
            "a\r\nNats-Expected-Stream: X\r\n\r\n\0b{}",
            "€".repeat(1 << 20)
        )
        .into())
    };
    let _worker = run(broker.worker().max_attempts(1), &pool(1, 1), fail).await;
    let letter = broker.only_dead_letter().await;
    let reason = header(&letter, "Workyard-Reason");
    assert!(
        reason.starts_with("a  Nats-Expected-Stream: X     b€"),
        "{reason}"
    );
    assert!(reason.len() <= 1024);
    assert_eq!(letter.payload, "1");
}

#[tokio::test]
async fn a_message_is_kept_until_its_dead_letter_is_stored() {
    let (broker, mut gate) = (Broker::start().await, Gate::opened());
    let record = gate.handler();
    let fail = move |message: &Message| record(message).and(Err("no".into()));
    let _worker = run(broker.worker().max_attempts(1), &roomy_pool(), fail).await;
    broker.jetstream.delete_stream("DEAD").await.unwrap();
    broker.publish(1).await;
    assert_eq!([gate.next().await, gate.next().await], [(1, 1), (1, 2)]);
    holds(&broker.jobs, 1).await;
    broker
        .jetstream
        .create_stream(stream_config("DEAD", "dead.JOBS"))
        .await
        .unwrap();
    assert_eq!(broker.only_dead_letter().await.payload, "1");
}

#[tokio::test]
async fn a_permanent_failure_is_not_retried_even_inside_another_error() {
    #[derive(Debug, thiserror::Error)]
    #[error("cannot resize")]
    struct CannotResize(#[source] Failure);

    let broker = Broker::start().await;
    broker.publish(1).await;
    let cause = || CannotSave(std::io::Error::other("no such disk"));
    let fail = move |_: &Message| Err(CannotResize(Failure::permanent(cause())).into());
    let _worker = run(broker.worker(), &roomy_pool(), fail).await;
    let letter = broker.only_dead_letter().await;
    assert_eq!(header(&letter, "Workyard-Deliveries"), "1");
    let reason = "cannot resize: cannot save: no such disk";
    assert_eq!(header(&letter, "Workyard-Reason"), reason);
}

/// The delays that the worker asks of the broker.
async fn delays(broker: &Broker) -> impl Stream<Item = Duration> + use<> {
    let acks = broker.jetstream.client().subscribe("$JS.ACK.>").await;
    acks.unwrap().filter_map(|ack| {
        let delay = ack.payload.strip_prefix(b"-NAK ").map(|json| {
            let json: serde_json::Value = serde_json::from_slice(json).unwrap();
            Duration::from_nanos(json["delay"].as_u64().unwrap())
        });
        std::future::ready(delay)
    })
}

#[tokio::test]
async fn a_handler_chooses_its_delay_and_still_uses_an_attempt() {
    let (broker, hour) = (Broker::start().await, Duration::from_secs(3600));
    let delays = delays(&broker).await;
    broker.publish(1).await;
    let builder = broker.worker().backoff(hour, hour).max_attempts(3);
    let fail = |_: &Message| Err(Failure::retry_after(BACKOFF, "busy").into());
    let _worker = run(builder, &roomy_pool(), fail).await;
    let letter = broker.only_dead_letter().await;
    assert_eq!(header(&letter, "Workyard-Deliveries"), "3");
    let delays: Vec<_> = soon("delays", delays.take(2).collect()).await;
    assert_eq!(delays, [BACKOFF; 2]);
}

#[tokio::test]
async fn jobs_that_fail_together_come_back_apart() {
    let (broker, hour) = (Broker::start().await, Duration::from_secs(3600));
    let delays = delays(&broker).await;
    broker.publish(100).await;
    let builder = broker.worker().backoff(hour, hour);
    let _worker = run(builder, &roomy_pool(), |_| Err("no".into())).await;
    let mut delays: Vec<_> = soon("delays", delays.take(100).collect()).await;
    delays.sort();
    assert!(delays[0] >= hour && delays[99] <= hour * 5 / 4);
    assert!(delays[99] - delays[0] > hour / 8);
}

#[tokio::test]
async fn a_job_runs_and_fails_in_a_span_that_names_it() {
    let (broker, logs) = (Broker::start().await, Logs::capture());
    broker.publish(1).await;
    let fail = |_: &Message| {
        let span = tracing::Span::current();
        Err(format!("in\n{}", span.metadata().ok_or("no span")?.name()).into())
    };
    let _worker = run(broker.worker().max_attempts(1), &roomy_pool(), fail).await;
    let line = logs.line("became a dead letter").await;
    let span = r#"job{stream="JOBS" subject="jobs" sequence=1 deliveries=1}"#;
    assert!(
        line.contains(span) && line.contains(r#""in\njob""#),
        "{line}"
    );
}

#[tokio::test]
async fn options_that_panic_or_cannot_work_fail_only_their_message() {
    for (body, reason) in [
        ("panic", "task_options panicked"),
        ("heavy", "invalid weight"),
    ] {
        let broker = Broker::start().await;
        broker.publish_one(&[], body).await;
        broker.publish(5).await;
        let builder = broker
            .worker()
            .max_attempts(2)
            .task_options(|message, task| match message.payload() {
                b"panic" => panic!("boom"),
                b"heavy" => task.weight(0),
                _ => task,
            });
        let pool = roomy_pool();
        let worker = run(builder.max_in_flight(1), &pool, |_| Ok(())).await;
        assert!(header(&broker.only_dead_letter().await, "Workyard-Reason").contains(reason));
        leaves_no_place_held(worker, &pool).await;
    }
}

#[tokio::test]
async fn a_task_that_expires_comes_back_and_is_no_failure() {
    let (broker, pool, mut gate) = (Broker::start().await, roomy_pool(), Gate::closed());
    let builder = broker
        .worker()
        .max_attempts(1)
        .task_options(
            |message, task| match (message.sequence(), message.deliveries()) {
                (2, 1) => task.start_within(Duration::from_millis(1)),
                _ => task,
            },
        );
    broker.publish(2).await;
    let _worker = run(builder, &pool, gate.handler()).await;
    eventually("the expiry", async || {
        (pool.stats().expired == 1).then_some(())
    })
    .await;
    gate.open();
    assert_eq!([gate.next().await, gate.next().await], [(1, 1), (2, 2)]);
    holds(&broker.jobs, 0).await;
    holds(&broker.dead, 0).await;
}

#[tokio::test]
async fn a_task_that_another_submitter_evicts_comes_back() {
    let (broker, pool, mut gate) = (Broker::start().await, pool(1, 1), Gate::closed());
    broker.publish(2).await;
    let _worker = run(broker.worker().max_attempts(1), &pool, gate.handler()).await;
    assert_eq!(gate.next().await, (1, 1));
    has_queued(&pool, 1).await;
    pool.task()
        .rejection_policy(RejectionPolicy::DiscardOldest)
        .execute(|| ())
        .unwrap();
    // As in `roomy_pool`.
    pool.reconfigure(|it| it.queue_capacity = 8).unwrap();
    gate.open();
    assert_eq!(gate.next().await, (2, 2));
}
