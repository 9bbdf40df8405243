//! What `build` refuses.

use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, Config};
use async_nats::jetstream::stream::{self, RetentionPolicy};
use serde_json::{Value, json};
use workyard_nats::{Builder, Worker};

use crate::common::server::Server;
use crate::common::stream_config;
use crate::fixture::*;
use crate::logs::Logs;

async fn refuses(builder: Builder, text: &str) {
    let error = builder
        .build(&pool(1, 1), |_| Ok(()))
        .await
        .unwrap_err()
        .to_string();
    assert!(error.contains(text), "{error:?} lacks {text:?}");
}

#[tokio::test]
async fn what_is_missing_is_named() {
    let broker = Broker::start().await;
    let worker = |stream, consumer| Worker::builder(&broker.jetstream, stream, consumer);
    refuses(
        worker("MAIL", "workers"),
        r#"the stream "MAIL" does not exist"#,
    )
    .await;
    refuses(worker("JOBS", "senders"), r#"has no consumer "senders""#).await;
    for (stream, consumer) in [
        ("", "workers"),
        ("JOBS", ""),
        ("a.b", "workers"),
        ("JOBS", "a b"),
    ] {
        refuses(worker(stream, consumer), "cannot name").await;
    }
    refuses(
        broker.worker().dead_letter_subject("lost"),
        r#""lost" is stored by no stream"#,
    )
    .await;
}

#[tokio::test]
async fn a_server_without_jetstream_is_refused() {
    let server = Server::start_with(&[]).await;
    refuses(
        Worker::builder(&server.connect().await, "JOBS", "workers"),
        "-js",
    )
    .await;
}

#[tokio::test]
async fn a_consumer_that_could_lose_messages_is_refused() {
    let broker = Broker::start().await;
    let stream = broker
        .jetstream
        .create_stream(stream_config("LOG", "log"))
        .await
        .unwrap();
    let edits: [(fn(&mut Config), _); 6] = [
        (|config| config.ack_policy = AckPolicy::None, "explicit"),
        (|config| config.ack_policy = AckPolicy::All, "explicit"),
        (
            |config| config.deliver_subject = Some("pushed".into()),
            "pull consumer",
        ),
        (|config| config.durable_name = None, "durable"),
        (|config| config.max_deliver = 5, "max_deliver"),
        (|config| config.headers_only = true, "headers_only"),
    ];
    for (n, (edit, text)) in edits.into_iter().enumerate() {
        let mut config = Config {
            durable_name: Some(format!("c{n}")),
            ..Default::default()
        };
        edit(&mut config);
        let consumer = stream.create_consumer(config).await.unwrap();
        refuses(
            Worker::builder(&broker.jetstream, "LOG", &consumer.cached_info().name),
            text,
        )
        .await;
    }
}

/// Makes a consumer with settings that the client's types lack. It gives whether the server knew
/// `setting`.
async fn create_consumer(broker: &Broker, name: &str, mut config: Value, setting: &str) -> bool {
    (config["durable_name"], config["ack_policy"]) = (name.into(), "explicit".into());
    let body = json!({ "stream_name": "LOG", "config": config });
    let subject = format!("CONSUMER.DURABLE.CREATE.LOG.{name}");
    let answer: Value = broker.jetstream.request(subject, &body).await.unwrap();
    assert!(answer["error"].is_null(), "{answer}");
    !answer["config"][setting].is_null()
}

#[tokio::test]
async fn the_settings_of_newer_servers_are_heeded() {
    let (broker, logs) = (Broker::start().await, Logs::capture());
    let log = stream_config("LOG", "log.*");
    broker.jetstream.create_stream(log).await.unwrap();
    let worker = |name| Worker::builder(&broker.jetstream, "LOG", name);

    let filters = json!({ "filter_subjects": ["log.a", "log.b"] });
    let has_filters = create_consumer(&broker, "some", filters, "filter_subjects").await;
    assert_eq!(has_filters, is_at_least(&broker.jetstream, 10));
    refuses(worker("some").dead_letter_subject("log.b"), "own consumer").await;
    let beside = worker("some").dead_letter_subject("log.dead");
    let built = beside.build(&pool(1, 1), |_| Ok(())).await;
    assert_eq!(built.is_ok(), has_filters);

    let groups = json!({ "priority_policy": "overflow", "priority_groups": ["a"] });
    let has_groups = create_consumer(&broker, "groups", groups, "priority_groups").await;
    assert_eq!(has_groups, is_at_least(&broker.jetstream, 11));
    if has_groups {
        let builder = worker("groups").dead_letter_subject("dead.JOBS");
        refuses(builder, "priority_groups").await;
    }

    let pause = json!({ "pause_until": "2200-01-01T00:00:00Z" });
    if create_consumer(&broker, "paused", pause, "pause_until").await {
        let builder = worker("paused").dead_letter_subject("dead.JOBS");
        let _worker = run(builder, &pool(1, 1), |_| Ok(())).await;
        logs.line("the consumer is paused").await;
    }
}

#[tokio::test]
async fn a_stream_that_would_not_keep_a_dead_letter_is_refused() {
    let broker = Broker::start().await;
    let create = async |config| broker.jetstream.create_stream(config).await.unwrap();
    let worker = |subject| broker.worker().dead_letter_subject(subject);
    let interest = create(stream::Config {
        retention: RetentionPolicy::Interest,
        ..stream_config("INTEREST", "interest.*")
    })
    .await;
    refuses(worker("interest.a"), "interest retention").await;
    let reader = Config {
        durable_name: Some("reader".into()),
        filter_subject: "interest.b".into(),
        ..Default::default()
    };
    interest.create_consumer(reader).await.unwrap();
    refuses(worker("interest.a"), "interest retention").await;
    let built = worker("interest.b").build(&pool(1, 1), |_| Ok(())).await;
    assert!(built.is_ok());

    create(stream::Config {
        no_ack: true,
        ..stream_config("SILENT", "silent")
    })
    .await;
    refuses(worker("silent"), "no_ack").await;

    let mut sealed = stream_config("SEALED", "sealed");
    create(sealed.clone()).await;
    sealed.sealed = true;
    broker.jetstream.update_stream(sealed).await.unwrap();
    refuses(worker("sealed"), "is sealed").await;
}

#[tokio::test]
async fn a_setting_that_cannot_work_is_named() {
    let broker = Broker::start().await;
    refuses(broker.worker().max_attempts(0), "max_attempts").await;
    refuses(broker.worker().max_in_flight(0), "max_in_flight").await;
    refuses(broker.worker().run_within(Duration::ZERO), "run_within").await;
    refuses(
        broker.worker().backoff(Duration::MAX, Duration::ZERO),
        "backoff",
    )
    .await;
    refuses(broker.worker().dead_letter_subject("jobs"), "own consumer").await;
    for subject in ["", "dead.*", "dead..JOBS", "dead JOBS"] {
        refuses(
            broker.worker().dead_letter_subject(subject),
            "cannot be published to",
        )
        .await;
    }
}
