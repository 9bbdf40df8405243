//! Storing a message that has been given up, with the reason.

use std::error::Error as _;

use async_nats::HeaderMap;
use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::context::{GetStreamByNameErrorKind, PublishError, PublishErrorKind};
use async_nats::jetstream::{self, Context, ErrorCode};

use crate::consumer::Consumer;
use crate::error::Error;
use crate::message::Message;

const MAX_REASON_BYTES: usize = 1024;

#[derive(Debug)]
pub(crate) struct DeadLetters {
    jetstream: Context,
    subject: String,
    stream: String,
    consumer: String,
}

impl DeadLetters {
    /// Checks that a stream stores `subject`, and that `consumer` would not deliver it again.
    pub(crate) async fn open(
        jetstream: &Context,
        subject: String,
        consumer: &Consumer,
    ) -> Result<Self, Error> {
        let refuse = |problem| {
            Err(Error::Config(format!(
                "the dead-letter subject {subject:?} {problem}"
            )))
        };
        let is_bad =
            |token: &str| matches!(token, "" | "*" | ">") || token.contains(char::is_whitespace);
        if subject.split('.').any(is_bad) {
            return refuse("cannot be published to: use no wildcard, white space or empty token");
        }
        match jetstream.stream_by_subject(&subject).await {
            Ok(stream) if stream == consumer.stream() && consumer.selects(&subject) => {
                refuse("feeds the worker's own consumer: choose another")
            }
            Ok(_) => Ok(Self {
                jetstream: jetstream.clone(),
                subject,
                stream: consumer.stream().into(),
                consumer: consumer.name().into(),
            }),
            Err(error) if error.kind() == GetStreamByNameErrorKind::NotFound => {
                refuse("is stored by no stream: create one for it")
            }
            Err(error) => Err(Error::Unavailable(error.into())),
        }
    }

    /// Returns once the broker has confirmed the dead letter. If that is too large for the broker,
    /// it goes without the message's body and headers, so that the message still ends.
    pub(crate) async fn store(&self, message: &Message, reason: &str) -> Result<(), PublishError> {
        let whole = self.describe(message, reason, copy_headers(message));
        match self.publish(whole, message.payload()).await {
            Err(error) if is_too_large(&error) => {
                let mut headers = self.describe(message, reason, HeaderMap::new());
                headers.insert(
                    "Workyard-Omitted-Bytes",
                    message.payload().len().to_string(),
                );
                self.publish(headers, &[]).await?;
                tracing::error!(
                    sequence = message.sequence(),
                    "a dead letter was too large, and was stored without its body"
                );
                Ok(())
            }
            stored => stored,
        }
    }

    fn describe(&self, message: &Message, reason: &str, mut headers: HeaderMap) -> HeaderMap {
        let Self {
            stream, consumer, ..
        } = self;
        let sequence = message.sequence();
        // The id lets the broker drop a second copy. The time in it tells apart the messages of a
        // stream that was deleted and made again.
        let id = format!("{stream}.{consumer}.{sequence}.{}", message.stored_at());
        headers.insert(NATS_MESSAGE_ID, id);
        headers.insert("Workyard-Reason", one_line(reason));
        headers.insert("Workyard-Subject", message.subject());
        headers.insert("Workyard-Stream", stream.as_str());
        headers.insert("Workyard-Sequence", sequence.to_string());
        headers.insert("Workyard-Deliveries", message.deliveries().to_string());
        headers
    }

    async fn publish(&self, headers: HeaderMap, body: &[u8]) -> Result<(), PublishError> {
        let subject = self.subject.clone();
        let sent = self
            .jetstream
            .publish_with_headers(subject, headers, body.to_vec().into());
        sent.await?.await.map(drop)
    }
}

/// The message's headers, except those that were instructions for the stream that it came from.
fn copy_headers(message: &Message) -> HeaderMap {
    let mut copy = HeaderMap::new();
    for (name, values) in message.headers().into_iter().flat_map(HeaderMap::iter) {
        if !AsRef::<str>::as_ref(name).starts_with("Nats-") {
            for value in values {
                copy.append(name.clone(), value.clone());
            }
        }
    }
    copy
}

/// Makes text fit a header's value, in which a line break would start another header.
fn one_line(text: &str) -> String {
    let end = (0..=MAX_REASON_BYTES).rfind(|&end| text.is_char_boundary(end));
    text[..end.unwrap_or(0)].replace(char::is_control, " ")
}

fn is_too_large(error: &PublishError) -> bool {
    let refusal = error
        .source()
        .and_then(|source| source.downcast_ref::<jetstream::Error>());
    error.kind() == PublishErrorKind::MaxPayloadExceeded
        || matches!(
            refusal.map(jetstream::Error::error_code),
            Some(
                ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM
                    | ErrorCode::STREAM_HEADER_EXCEEDS_MAXIMUM
            )
        )
}
