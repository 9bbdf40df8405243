//! Retries and dead letters.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use async_nats::jetstream::AckKind;
use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::stream::Config;
use futures_util::StreamExt;
use workyard::{RejectionPolicy, ThreadPoolExecutor};
use workyard_nats::Message;

use crate::common::{eventually, holds, soon, stream_config};
use crate::fixture::*;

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
async fn a_dead_letter_that_is_too_large_goes_without_its_body() {
    for (size, max_message_size) in [(1 << 20, -1), (5000, 2000)] {
        let broker = Broker::start().await;
        let limited = Config {
            max_message_size,
            ..stream_config("DEAD", "dead.JOBS")
        };
        broker.jetstream.update_stream(limited).await.unwrap();
        broker.publish_one(&[], vec![7; size]).await;
        let _worker = run(broker.worker().max_attempts(1), &pool(1, 1), |_| {
            Err("no".into())
        })
        .await;
        let letter = broker.only_dead_letter().await;
        assert_eq!(header(&letter, "Workyard-Reason"), "no");
        assert_eq!(header(&letter, "Workyard-Omitted-Bytes"), size.to_string());
    }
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
async fn only_a_message_far_past_its_attempts_is_given_up_without_running() {
    for (unsettled, runs) in [(20, true), (21, false)] {
        let (broker, mut gate) = (Broker::start().await, Gate::opened());
        broker.publish(1).await;
        let consumer: PullConsumer = broker.jobs.get_consumer("workers").await.unwrap();
        for _ in 0..unsettled {
            let mut batch = consumer.batch().max_messages(1).messages().await.unwrap();
            let message = soon("a delivery", batch.next()).await.unwrap().unwrap();
            message.double_ack_with(AckKind::Nak(None)).await.unwrap();
        }
        let _worker = run(broker.worker().max_attempts(1), &pool(1, 1), gate.handler()).await;
        holds(&broker.jobs, 0).await;
        assert_eq!(gate.rest().len(), usize::from(runs));
        if !runs {
            let letter = broker.only_dead_letter().await;
            assert!(header(&letter, "Workyard-Reason").contains("delivered 22 times"));
        }
    }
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
