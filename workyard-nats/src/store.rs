//! Copying a job into a stream so surely that its only other copy can be deleted.
//!
//! The broker's confirmation is not enough for that in two cases. A stream with interest retention
//! confirms, and drops, a message that no consumer wants. And a stream calls a message a duplicate
//! for as long as it remembers the id, even if it no longer has the first, or never had it.

use async_nats::HeaderMap;
use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::Context;
use async_nats::jetstream::stream::{DiscardPolicy, RetentionPolicy};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::json;

use crate::api::{self, Published, StreamConfig, StreamInfo, Which};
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
    let info = api::stream_info(jetstream, &stream).await;
    let info = info.unwrap_or_default();
    if let Some(problem) = problem_with(jetstream, &stream, &info.config, subject).await? {
        return Err(api::not_stored(subject, problem));
    }
    if risks_refusal(&info, body.len()) {
        let problem = format!("the stream {stream:?} is full, or nearly: raise its limit");
        return Err(api::not_stored(subject, problem));
    }

    headers.insert(NATS_MESSAGE_ID, id);
    let published = api::publish(jetstream, subject, headers.clone(), body.clone()).await?;
    if let Published::Stored(ack) = published {
        // A work queue stores whatever it gives a sequence, and deletes it only once it is handled.
        if !ack.duplicate || info.config.retention == RetentionPolicy::WorkQueue {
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

/// Whether a replicated stream is so near a limit that it might refuse a body of `size` bytes.
///
/// nats-server 2.9 and 2.10 write such a message to Raft's log, and each replica refuses it by itself.
/// A replica that is killed replays the log against the stream as it is by then, and stores what was
/// refused. It is then fuller than its leader, and drops messages that the leader confirms. So the last
/// tenth is left for workers that look at the same time.
fn risks_refusal(StreamInfo { config, state }: &StreamInfo, size: usize) -> bool {
    // The broker writes 0 or -1 for no limit.
    let is_near = |used: u64, added: u64, limit: i64| match u64::try_from(limit) {
        Ok(limit @ 1..) => used >= limit - limit / 10 || used + added > limit,
        _ => false,
    };
    config.num_replicas > 1
        && config.retention == RetentionPolicy::Limits
        && config.discard == DiscardPolicy::New
        && (is_near(state.messages, 1, config.max_msgs)
            || is_near(state.bytes, size as u64, config.max_bytes))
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
