//! What `build` refuses.

use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, Config};
use workyard_nats::{Builder, Worker};

use crate::common::server::Server;
use crate::common::stream_config;
use crate::fixture::*;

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

#[tokio::test]
async fn a_setting_that_cannot_work_is_named() {
    let broker = Broker::start().await;
    refuses(broker.worker().max_attempts(0), "max_attempts").await;
    refuses(broker.worker().max_in_flight(0), "max_in_flight").await;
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
