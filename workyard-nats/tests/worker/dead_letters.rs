//! Storing dead letters whole or not at all, reading them, and putting them back.

use async_nats::HeaderMap;
use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::stream::{Config, DiscardPolicy, RetentionPolicy};
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use workyard_nats::{DeadLetter, DeadLetters, Error, Message};

use crate::common::{holds, soon, stream_config, work_queue};
use crate::fixture::*;
use crate::logs::Logs;

const NOT_STORED: &str = "a dead letter was not stored";

async fn fail_all(broker: &Broker) -> Running {
    let fail = |_: &Message| Err("no".into());
    run(broker.worker().max_attempts(1), &pool(1, 8), fail).await
}

async fn open(broker: &Broker) -> (DeadLetters, Vec<DeadLetter>) {
    let opened = DeadLetters::open(&broker.jetstream, "dead.JOBS").await;
    let dead_letters = opened.unwrap();
    let letters = dead_letters.list().try_collect().await.unwrap();
    (dead_letters, letters)
}

fn values<'a>(message: &'a Message, name: &str) -> Vec<&'a str> {
    let values = message.headers().unwrap().get_all(name);
    values.map(|value| value.as_str()).collect()
}

#[tokio::test]
async fn a_job_whose_dead_letter_is_too_large_stays_in_its_stream() {
    for (size, max_message_size, cause) in [
        ((1 << 20) - 20, -1, "max_payload"),
        (5000, 2000, "exceeds maximum"),
    ] {
        let (broker, logs) = (Broker::with(impatient_consumer()).await, Logs::capture());
        let limited = Config {
            max_message_size,
            ..stream_config("DEAD", "dead.JOBS")
        };
        broker.jetstream.update_stream(limited).await.unwrap();
        broker.publish_one(&[], vec![7; size]).await;
        let worker = fail_all(&broker).await;
        logs.lines(2, NOT_STORED).await;
        worker.stop().await;
        assert!(logs.line(NOT_STORED).await.contains(cause));
        let job = broker.jobs.get_raw_message(1).await.unwrap();
        assert_eq!(job.payload.len(), size);
        holds(&broker.dead, 0).await;
    }
}

#[tokio::test]
async fn a_job_stays_while_no_consumer_is_interested_in_its_dead_letter() {
    let (broker, logs) = (Broker::with(impatient_consumer()).await, Logs::capture());
    let _worker = fail_all(&broker).await;
    broker.jetstream.delete_stream("DEAD").await.unwrap();
    let interest = Config {
        retention: RetentionPolicy::Interest,
        ..stream_config("DEAD", "dead.JOBS")
    };
    broker.jetstream.create_stream(interest).await.unwrap();
    broker.publish(1).await;
    logs.lines(2, "interest retention").await;
    holds(&broker.jobs, 1).await;
    let reader = pull::Config {
        durable_name: Some("reader".into()),
        ..Default::default()
    };
    broker.dead.create_consumer(reader).await.unwrap();
    assert_eq!(broker.only_dead_letter().await.payload, "1");
}

#[tokio::test]
async fn a_dead_letter_is_a_duplicate_only_of_one_that_is_there() {
    for first_is_purged in [false, true] {
        let broker = Broker::start().await;
        broker.publish(1).await;
        let stored_at = broker.jobs.get_raw_message(1).await.unwrap().time;
        let stored_at = std::time::SystemTime::from(stored_at);
        let nanos = stored_at.duration_since(std::time::UNIX_EPOCH).unwrap();
        let mut headers = HeaderMap::new();
        headers.insert(
            "Nats-Msg-Id",
            format!("JOBS.workers.1.{}", nanos.as_nanos()),
        );
        let first = (broker.jetstream).publish_with_headers("dead.JOBS", headers, "1".into());
        first.await.unwrap().await.unwrap();
        if first_is_purged {
            broker.dead.purge().await.unwrap();
        }
        let _worker = fail_all(&broker).await;
        holds(&broker.jobs, 0).await;
        assert_eq!(broker.dead.get_info().await.unwrap().state.messages, 1);
    }
}

#[tokio::test]
async fn a_job_that_is_put_back_has_its_body_headers_id_and_attempts() {
    let broker = Broker::with(impatient_consumer()).await;
    let headers = [("Tag", "a"), ("Tag", "b"), ("Nats-Msg-Id", "order-7")];
    let body = Vec::from_iter((0..=255).cycle().take((1 << 20) - 4096));
    broker.publish_one(&headers, body.clone()).await;
    let (record, mut runs) = mpsc::unbounded_channel();
    let fail = move |message: &Message| {
        record.send(message.clone())?;
        Err("no".into())
    };
    let _worker = run(broker.worker().max_attempts(2), &pool(1, 8), fail).await;
    for round in 1..=3 {
        let ran = [
            soon("a run", runs.recv()).await,
            soon("a run", runs.recv()).await,
        ];
        holds(&broker.jobs, 0).await;
        let (dead_letters, letters) = open(&broker).await;
        let [letter] = &letters[..] else {
            panic!("{} letters", letters.len());
        };
        assert_eq!(
            (letter.number(), letter.reason(), letter.stream()),
            (round, "no", "JOBS")
        );
        for message in ran.iter().flatten().chain([letter.message()]) {
            assert_eq!((message.subject(), message.sequence()), ("jobs", round));
            assert_eq!(
                (message.id(), values(message, "Tag")),
                (Some("order-7"), vec!["a", "b"])
            );
            assert!(message.payload() == body && message.header("Workyard-Reason").is_none());
        }
        dead_letters.requeue(letter).await.unwrap();
        let again = dead_letters.requeue(letter).await;
        assert!(
            matches!(again, Err(Error::NoDeadLetter { .. })),
            "{again:?}"
        );
    }
}

#[tokio::test]
async fn a_dead_letter_stays_if_its_job_cannot_be_stored() {
    let broker = Broker::start().await;
    broker.publish(1).await;
    let worker = fail_all(&broker).await;
    broker.only_dead_letter().await;
    worker.stop().await;
    let full = Config {
        max_messages: 1,
        discard: DiscardPolicy::New,
        ..work_queue("JOBS", "jobs")
    };
    broker.jetstream.update_stream(full).await.unwrap();
    broker.publish(1).await;
    let (dead_letters, letters) = open(&broker).await;
    let error = dead_letters.requeue(&letters[0]).await.unwrap_err();
    assert!(error.to_string().contains("maximum messages"), "{error}");
    holds(&broker.dead, 1).await;
    broker.jobs.purge().await.unwrap();
    dead_letters.requeue(&letters[0]).await.unwrap();
    holds(&broker.jobs, 1).await;
    holds(&broker.dead, 0).await;
}

#[tokio::test]
async fn a_list_ends_though_each_job_that_is_put_back_fails_again() {
    let broker = Broker::start().await;
    broker.publish(3).await;
    let _worker = fail_all(&broker).await;
    holds(&broker.dead, 3).await;
    let (dead_letters, _) = open(&broker).await;
    let put_back = dead_letters.list().then(async |letter| {
        dead_letters.requeue(&letter.unwrap()).await.unwrap();
        holds(&broker.dead, 3).await;
    });
    assert_eq!(soon("the list's end", put_back.count()).await, 3);
}

#[tokio::test]
async fn a_list_has_every_letter_that_is_left_in_whatever_order_they_go() {
    let broker = Broker::start().await;
    broker.publish(20).await;
    let worker = fail_all(&broker).await;
    holds(&broker.jobs, 0).await;
    worker.stop().await;
    let (mut left, mut random) = (Vec::from_iter(1..=20), fastrand::Rng::with_seed(1));
    while !left.is_empty() {
        let (dead_letters, letters) = open(&broker).await;
        assert_eq!(Vec::from_iter(letters.iter().map(DeadLetter::number)), left);
        let next = [0, left.len() - 1, random.usize(..left.len())][left.len() % 3];
        dead_letters.requeue(&letters[next]).await.unwrap();
        left.remove(next);
    }
    holds(&broker.jobs, 20).await;
}

/// The headers are as version 0.2.0 wrote them, for a small job and for one that was too large.
#[tokio::test]
async fn the_dead_letters_of_the_last_release_still_read() {
    let broker = Broker::start().await;
    let stray = broker.jetstream.publish("dead.JOBS", "no letter".into());
    stray.await.unwrap().await.unwrap();
    for (sequence, extra, body) in [
        ("41", &[("Tag", "a"), ("Tag", "b")][..], "body"),
        ("42", &[("Workyard-Omitted-Bytes", "1048576")], ""),
    ] {
        let id = format!("JOBS.workers.{sequence}.1798700000000000000");
        let mut headers = HeaderMap::new();
        for &(name, value) in extra.iter().chain(&[
            ("Nats-Msg-Id", &*id),
            ("Workyard-Reason", "cannot save: disk full"),
            ("Workyard-Subject", "jobs"),
            ("Workyard-Stream", "JOBS"),
            ("Workyard-Sequence", sequence),
            ("Workyard-Deliveries", "5"),
        ]) {
            headers.append(name, value);
        }
        let sent = (broker.jetstream).publish_with_headers("dead.JOBS", headers, body.into());
        sent.await.unwrap().await.unwrap();
    }

    let (dead_letters, letters) = open(&broker).await;
    let [whole, omitted] = &letters[..] else {
        panic!("{letters:?}");
    };
    let job = whole.message();
    assert_eq!(
        (whole.reason(), whole.stream()),
        ("cannot save: disk full", "JOBS")
    );
    assert_eq!(
        (job.subject(), job.sequence(), job.deliveries()),
        ("jobs", 41, 5)
    );
    assert_eq!((job.payload(), job.id()), (&b"body"[..], None));
    assert_eq!(
        (values(job, "Tag"), job.headers().unwrap().len()),
        (vec!["a", "b"], 1)
    );
    assert!(whole.is_whole() && !omitted.is_whole());

    let error = dead_letters.requeue(omitted).await.unwrap_err();
    assert!(error.to_string().contains("without its body"), "{error}");
    dead_letters.requeue(whole).await.unwrap();
    assert_eq!(
        broker.jobs.get_raw_message(1).await.unwrap().payload,
        "body"
    );
    holds(&broker.dead, 2).await;
}
