//! Requests to JetStream, with errors that name their cause.
//!
//! Some answers are read here and not by the client. Its types leave out fields unless the program
//! happens to turn on their features, and it keeps only one value of a stored message's header.

use std::error::Error as _;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_nats::connection::State;
use async_nats::header::{HeaderName, HeaderValue};
use async_nats::jetstream::context::{PublishErrorKind, RequestErrorKind};
use async_nats::jetstream::publish::PublishAck;
use async_nats::jetstream::stream::{self, RawMessage};
use async_nats::jetstream::{self, Context, ErrorCode};
use async_nats::{Client, HeaderMap};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::error::Error;
use crate::subject;

/// A context's own timeout does not cover the wait to send, and can be turned off.
const LONGEST_REQUEST: Duration = Duration::from_secs(60);
const CONNECTION_POLL_PERIOD: Duration = Duration::from_millis(100);

/// The error code of a server from 2.11 on for an id whose first message is still being stored.
const ID_IN_PROCESS: u64 = 10158;

/// An answer, or the broker's refusal.
pub(crate) type Answer<T> = Result<T, jetstream::Error>;

pub(crate) async fn request<T: DeserializeOwned>(
    jetstream: &Context,
    subject: String,
    body: &(impl Serialize + Sync),
) -> Result<Answer<T>, Error> {
    #[derive(Deserialize)]
    struct Envelope<T> {
        error: Option<jetstream::Error>,
        #[serde(flatten)]
        value: Option<T>,
    }
    let unavailable = |cause: String| Err(Error::Unavailable(cause.into()));
    let sent = jetstream.request::<_, _, Envelope<T>>(subject.clone(), body);
    match timeout(LONGEST_REQUEST, sent).await {
        Ok(Ok(envelope)) => match (envelope.error, envelope.value) {
            (Some(refusal), _) => Ok(Err(refusal)),
            (None, Some(value)) => Ok(Ok(value)),
            (None, None) => unavailable(format!("the answer to {subject} cannot be read")),
        },
        Ok(Err(error)) if error.kind() != RequestErrorKind::TimedOut => {
            unavailable(format!("{subject} failed: {error}"))
        }
        _ => unavailable(silence(&format!("$JS.API.{subject}"))),
    }
}

/// A server reports a missing permission only to the connection as a whole, so to one request it
/// looks like silence.
pub(crate) fn silence(subject: &str) -> String {
    format!(
        "no answer on {subject}: the broker is away, or the user lacks permission to publish to that or to subscribe to its inbox"
    )
}

pub(crate) fn refused(refusal: jetstream::Error) -> Error {
    Error::Unavailable(refusal.into())
}

/// Whether the broker itself said that it cannot serve a request now, as when a stream has no quorum.
pub(crate) fn is_outage(error: &Error) -> bool {
    matches!(error, Error::Unavailable(cause) if cause.is::<jetstream::Error>())
}

pub(crate) fn is_connected(client: &Client) -> bool {
    client.connection_state() == State::Connected
}

/// Without a connection, the client would only pile up what it is given, and send it late.
pub(crate) async fn connected(client: &Client) {
    while !is_connected(client) {
        sleep(CONNECTION_POLL_PERIOD).await;
    }
}

/// The settings of a stream that bear on whether it keeps a message.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct StreamConfig {
    subjects: Vec<String>,
    pub(crate) retention: stream::RetentionPolicy,
    pub(crate) sealed: bool,
    pub(crate) no_ack: bool,
    pub(crate) num_replicas: usize,
    pub(crate) discard: stream::DiscardPolicy,
    pub(crate) max_msgs: i64,
    pub(crate) max_bytes: i64,
}

impl StreamConfig {
    pub(crate) fn stores(&self, subject: &str) -> bool {
        let mut filters = self.subjects.iter();
        filters.any(|filter| subject::matches(filter, subject))
    }
}

#[derive(Default, Deserialize)]
pub(crate) struct StreamInfo {
    pub(crate) config: StreamConfig,
    pub(crate) state: StreamState,
}

#[derive(Default, Deserialize)]
pub(crate) struct StreamState {
    pub(crate) messages: u64,
    pub(crate) bytes: u64,
    last_seq: u64,
}

pub(crate) async fn stream_info(jetstream: &Context, name: &str) -> Result<StreamInfo, Error> {
    let info = request(jetstream, format!("STREAM.INFO.{name}"), &json!({})).await?;
    info.map_err(|refusal| missing_stream(refusal, name))
}

pub(crate) async fn stream_config(jetstream: &Context, name: &str) -> Result<StreamConfig, Error> {
    Ok(stream_info(jetstream, name).await?.config)
}

pub(crate) async fn last_sequence(jetstream: &Context, name: &str) -> Result<u64, Error> {
    Ok(stream_info(jetstream, name).await?.state.last_seq)
}

/// Makes a stream unless one has its name. It gives the settings of the one that is there then.
pub(crate) async fn ensure_stream(
    jetstream: &Context,
    config: &stream::Config,
) -> Result<StreamConfig, Error> {
    let name = &config.name;
    match stream_config(jetstream, name).await {
        Err(Error::NoStream { .. }) => {}
        found => return found,
    }
    let created = request::<Value>(jetstream, format!("STREAM.CREATE.{name}"), config);
    match created.await? {
        Err(refusal) if refusal.error_code() != ErrorCode::STREAM_NAME_EXIST => Err(Error::Config(
            format!("the broker refused to make the stream {name:?}: {refusal}"),
        )),
        _ => stream_config(jetstream, name).await,
    }
}

/// The name of the stream that stores `subject`.
pub(crate) async fn stream_of(jetstream: &Context, subject: &str) -> Result<Option<String>, Error> {
    #[derive(Deserialize)]
    struct Names {
        streams: Option<Vec<String>>,
    }
    let body = json!({ "subject": subject });
    let names = request::<Names>(jetstream, "STREAM.NAMES".into(), &body).await?;
    Ok(names.map_err(refused)?.streams.unwrap_or_default().pop())
}

fn missing_stream(refusal: jetstream::Error, name: &str) -> Error {
    match refusal.error_code() {
        ErrorCode::STREAM_NOT_FOUND => Error::NoStream {
            stream: name.into(),
        },
        _ => refused(refusal),
    }
}

/// A message as its stream holds it.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    pub(crate) sequence: u64,
    pub(crate) subject: String,
    pub(crate) time: SystemTime,
    pub(crate) headers: HeaderMap,
    pub(crate) payload: Bytes,
}

impl Stored {
    /// Its time in nanoseconds of Unix time, as in an acknowledgement's subject.
    pub(crate) fn nanos(&self) -> u128 {
        let since_epoch = self.time.duration_since(UNIX_EPOCH);
        since_epoch.unwrap_or_default().as_nanos()
    }
}

/// Which message of a stream to read.
pub(crate) enum Which<'a> {
    At(u64),
    FirstFrom(u64, &'a str),
    /// nats-server 2.9 can find nothing once a subject's newest message is deleted, so this suits only
    /// a subject with one message.
    LastOf(&'a str),
}

/// Reads from the stream's leader, so the answer is never stale.
pub(crate) async fn read(
    jetstream: &Context,
    stream: &str,
    which: Which<'_>,
) -> Result<Option<Stored>, Error> {
    #[derive(Deserialize)]
    struct Found {
        message: RawMessage,
    }
    let body = match which {
        Which::At(sequence) => json!({ "seq": sequence }),
        Which::FirstFrom(sequence, subject) => json!({ "seq": sequence, "next_by_subj": subject }),
        Which::LastOf(subject) => json!({ "last_by_subj": subject }),
    };
    let raw = match request(jetstream, format!("STREAM.MSG.GET.{stream}"), &body).await? {
        Ok(Found { message }) => message,
        Err(refusal) if refusal.error_code() == ErrorCode::NO_MESSAGE_FOUND => return Ok(None),
        Err(refusal) => return Err(missing_stream(refusal, stream)),
    };
    let decode = |text| {
        let bytes = BASE64_STANDARD.decode(text);
        bytes.map_err(|error| Error::Unavailable(error.into()))
    };
    Ok(Some(Stored {
        sequence: raw.sequence,
        subject: raw.subject,
        time: raw.time.into(),
        headers: parse_headers(&decode(raw.headers.unwrap_or_default())?),
        payload: decode(raw.payload)?.into(),
    }))
}

/// The first line is the protocol's version, and each other has one value of a header.
fn parse_headers(block: &[u8]) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for line in String::from_utf8_lossy(block).lines().skip(1) {
        if let Some((name, value)) = line.split_once(':')
            && let Ok(name) = name.parse::<HeaderName>()
        {
            headers.append(name, HeaderValue::from_lossy(value.trim()));
        }
    }
    headers
}

pub(crate) async fn delete(jetstream: &Context, stream: &str, sequence: u64) -> Result<(), Error> {
    let body = json!({ "seq": sequence, "no_erase": true });
    let deleted = request::<Value>(jetstream, format!("STREAM.MSG.DELETE.{stream}"), &body);
    match deleted.await? {
        Ok(_) => Ok(()),
        Err(refusal) if refusal.error_code() == ErrorCode::CLUSTER_NOT_AVAILABLE => {
            Err(refused(refusal))
        }
        Err(refusal) => Err(Error::Config(format!(
            "the broker refused to delete message {sequence} of {stream:?}: {refusal}"
        ))),
    }
}

/// The broker's answer to a message that it did not refuse.
#[must_use]
pub(crate) enum Published {
    Stored(PublishAck),
    /// The stream has noted the message's id, and has no message to show for it. A replicated stream
    /// of nats-server 2.10 notes the id first, and keeps it even if it then refuses the message.
    IdTaken,
}

pub(crate) async fn publish(
    jetstream: &Context,
    subject: &str,
    headers: HeaderMap,
    payload: Bytes,
) -> Result<Published, Error> {
    let sent = async {
        let subject = subject.to_owned();
        let sent = jetstream.publish_with_headers(subject, headers, payload);
        sent.await?.await
    };
    let no_answer = || Err(Error::Unavailable(silence(subject).into()));
    let error = match timeout(LONGEST_REQUEST, sent).await {
        Ok(Ok(ack)) if ack.sequence == 0 => return Ok(Published::IdTaken),
        Ok(Ok(ack)) => return Ok(Published::Stored(ack)),
        Ok(Err(error)) => error,
        Err(_) => return no_answer(),
    };
    let source = error.source();
    let refusal = source.and_then(|source| source.downcast_ref::<jetstream::Error>());
    let cause = match (refusal, error.kind()) {
        (Some(refusal), _) if refusal.error_code().0 == ID_IN_PROCESS => {
            return Ok(Published::IdTaken);
        }
        (Some(refusal), _) => refusal.to_string(),
        (None, PublishErrorKind::StreamNotFound) => "no stream with a leader stores it".into(),
        (None, PublishErrorKind::MaxPayloadExceeded) => {
            "it is larger than the server's max_payload".into()
        }
        (None, PublishErrorKind::TimedOut) => return no_answer(),
        (None, _) => return Err(Error::Unavailable(error.into())),
    };
    Err(not_stored(subject, cause))
}

pub(crate) fn not_stored(subject: &str, cause: impl Into<String>) -> Error {
    Error::NotStored {
        subject: subject.into(),
        cause: cause.into(),
    }
}
