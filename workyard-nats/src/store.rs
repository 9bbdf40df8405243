//! Copying a job into a stream so surely that its only other copy can be deleted.
//!
//! The broker's confirmation is not enough for that in two cases. A stream with interest retention
//! confirms, and drops, a message that no consumer wants. And a stream calls a message a duplicate
//! for as long as it remembers the id, even if it no longer has the first, or never had it.

use async_nats::HeaderMap;
use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::Context;
use async_nats::jetstream::stream::RetentionPolicy;
use bytes::Bytes;
use serde::Deserialize;
use serde_json::json;

use crate::api::{self, Published, StreamConfig, Which};
use crate::consumer::Info;
use crate::error::Error;
use crate::message::first_value;

/// Returns once a stream holds the message, or has handed it to a consumer. `id` keeps a repeated call
/// from storing a second copy, where the first can be found.
pub(crate) async fn store(
    jetstream: &Context,
    subject: &str,
    id: &str,
    (mut headers, body): (HeaderMap, Bytes),
) -> Result<(), Error> {
    let stream = api::stream_of(jetstream, subject).await?;
    let stream = stream.ok_or_else(|| api::not_stored(subject, "no stream stores it"))?;
    // A user need not have the permission to read a stream that it publishes to.
    let config = api::stream_config(jetstream, &stream).await;
    let config = config.unwrap_or_default();
    if let Some(problem) = problem_with(jetstream, &stream, &config, subject).await? {
        return Err(api::not_stored(subject, problem));
    }

    headers.insert(NATS_MESSAGE_ID, id);
    let published = api::publish(jetstream, subject, headers.clone(), body.clone()).await?;
    if let Published::Stored(ack) = published {
        // A work queue stores whatever it gives a sequence, and deletes it only once it is handled.
        if !ack.duplicate || config.retention == RetentionPolicy::WorkQueue {
            return Ok(());
        }
        if let Ok(Some(first)) = api::read(jetstream, &ack.stream, Which::At(ack.sequence)).await
            && first_value(&first.headers, "Nats-Msg-Id") == Some(id)
        {
            return Ok(());
        }
    }

    headers.insert(NATS_MESSAGE_ID, format!("{id}.{:x}", fastrand::u64(..)));
    match api::publish(jetstream, subject, headers, body).await? {
        Published::Stored(ack) if !ack.duplicate => Ok(()),
        _ => Err(api::not_stored(subject, "it was taken for a duplicate")),
    }
}

/// Says why `stream` would not keep, or not confirm, a message on `subject`.
pub(crate) async fn problem_with(
    jetstream: &Context,
    stream: &str,
    config: &StreamConfig,
    subject: &str,
) -> Result<Option<String>, Error> {
    let problem = if config.sealed {
        "is sealed: use another"
    } else if config.no_ack {
        "confirms nothing: unset no_ack"
    } else if config.retention == RetentionPolicy::Interest
        && !has_reader(jetstream, stream, subject).await?
    {
        "has interest retention and no durable consumer for it, and so would drop it: use limits retention"
    } else {
        return Ok(None);
    };
    Ok(Some(format!("the stream {stream:?} {problem}")))
}

async fn has_reader(jetstream: &Context, stream: &str, subject: &str) -> Result<bool, Error> {
    #[derive(Deserialize)]
    struct Page {
        total: usize,
        consumers: Option<Vec<Info>>,
    }
    let mut offset = 0;
    loop {
        let body = json!({ "offset": offset });
        let page = api::request::<Page>(jetstream, format!("CONSUMER.LIST.{stream}"), &body);
        let page = page.await?.map_err(api::refused)?;
        let consumers = page.consumers.unwrap_or_default();
        let reads = |consumer: &Info| consumer.is_durable() && consumer.selects(subject);
        offset += consumers.len();
        if consumers.iter().any(reads) {
            return Ok(true);
        } else if consumers.is_empty() || offset >= page.total {
            return Ok(false);
        }
    }
}
