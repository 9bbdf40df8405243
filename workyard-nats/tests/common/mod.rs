//! Servers and worker processes for tests and measurements. Dropping one kills it.

#![allow(dead_code, reason = "each test program uses a part")]

pub mod cluster;
pub mod faulty;
pub mod process;
pub mod server;

use std::time::Duration;

use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::stream::{Config, RetentionPolicy, Stream};
use async_nats::jetstream::{AckKind, Context};
use futures_util::{StreamExt, stream};
use tokio::time::{sleep, timeout};

/// How long a test waits for something that must happen.
pub const PATIENCE: Duration = Duration::from_secs(60);
const POLL_PERIOD: Duration = Duration::from_millis(20);

/// Fails rather than hang.
pub async fn soon<T>(what: &str, future: impl Future<Output = T>) -> T {
    let result = timeout(PATIENCE, future).await;
    result.unwrap_or_else(|_| panic!("timed out waiting for {what}"))
}

/// Asks again and again until there is an answer.
pub async fn eventually<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    soon(what, async {
        loop {
            match ask().await {
                Some(answer) => return answer,
                None => sleep(POLL_PERIOD).await,
            }
        }
    })
    .await
}

pub fn stream_config(name: &str, subject: &str) -> Config {
    Config {
        name: name.into(),
        subjects: vec![subject.into()],
        ..Default::default()
    }
}

pub fn work_queue(name: &str, subject: &str) -> Config {
    Config {
        retention: RetentionPolicy::WorkQueue,
        ..stream_config(name, subject)
    }
}

/// Stores the messages "1" to `count`, in order.
pub async fn publish_numbers(jetstream: &Context, subject: &'static str, count: u64) {
    let sent = stream::iter(1..=count).then(|n| jetstream.publish(subject, n.to_string().into()));
    let stored = sent.map(|sent| sent.unwrap().into_future()).buffered(256);
    stored.for_each(async |stored| _ = stored.unwrap()).await;
}

/// Delivers the first job and gives it back, with no worker to account for that.
pub async fn lose_deliveries(jobs: &Stream, count: u64) {
    let consumer: PullConsumer = jobs.get_consumer("workers").await.unwrap();
    for _ in 0..count {
        let mut batch = consumer.batch().max_messages(1).messages().await.unwrap();
        let message = soon("a delivery", batch.next()).await.unwrap().unwrap();
        message.double_ack_with(AckKind::Nak(None)).await.unwrap();
    }
}

/// Waits until a stream holds exactly `count` messages, and fails if it stops coming nearer to that.
pub async fn holds(stream: &Stream, count: u64) {
    let what = format!(
        "{} to hold {count} messages",
        stream.cached_info().config.name
    );
    let mut gap = u64::MAX;
    while gap > 0 {
        gap = eventually(&what, async || {
            let now = stream.get_info().await.ok()?.state.messages.abs_diff(count);
            (now < gap).then_some(now)
        })
        .await;
        if gap > 0 {
            sleep(POLL_PERIOD).await;
        }
    }
}
