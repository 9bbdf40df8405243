//! One delivery of a stored message.

use async_nats::{HeaderMap, Subject, jetstream};

/// A message, as its handler sees it. The worker acknowledges it.
///
/// # Examples
///
/// ```
/// use workyard_nats::{HandlerError, Message};
///
/// fn greet(message: &Message) -> Result<(), HandlerError> {
///     let greeting = message.header("Greeting").unwrap_or("Hello");
///     println!("{greeting}, {}", str::from_utf8(message.payload())?);
///     Ok(())
/// }
/// ```
#[derive(Debug)]
pub struct Message {
    inner: async_nats::Message,
    ack_subject: Subject,
    sequence: u64,
    deliveries: u64,
    backlog: u64,
    stored_at: i128,
}

impl Message {
    /// Gives `None` for a message that no JetStream consumer sent.
    pub(crate) fn parse(message: jetstream::Message) -> Option<Self> {
        let info = message.info().ok()?;
        Some(Self {
            sequence: info.stream_sequence,
            deliveries: info.delivered.try_into().ok()?,
            backlog: info.pending,
            stored_at: info.published.unix_timestamp_nanos(),
            ack_subject: message.reply.clone()?,
            inner: message.message,
        })
    }

    /// The subject that it was published to.
    pub fn subject(&self) -> &str {
        &self.inner.subject
    }

    /// Its body.
    pub fn payload(&self) -> &[u8] {
        &self.inner.payload
    }

    /// The first value of a header. Names are case-sensitive.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, values) = self
            .headers()?
            .iter()
            .find(|(key, _)| AsRef::<str>::as_ref(key) == name)?;
        Some(values.first()?.as_str())
    }

    /// All of its headers, if it has any.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.inner.headers.as_ref()
    }

    /// Its number in the stream. Every delivery has the same, so a handler can tell a repeat by it.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// How many times the broker has delivered it, from 1. Deliveries that never reached a handler
    /// count too.
    pub fn deliveries(&self) -> u64 {
        self.deliveries
    }

    pub(crate) fn ack_subject(&self) -> &Subject {
        &self.ack_subject
    }

    /// How many messages the consumer had yet to deliver for the first time, after this one.
    pub(crate) fn backlog(&self) -> u64 {
        self.backlog
    }

    /// When the stream stored it, in nanoseconds of Unix time.
    pub(crate) fn stored_at(&self) -> i128 {
        self.stored_at
    }

    /// The size of its headers and body.
    pub(crate) fn size(&self) -> usize {
        self.inner.length
    }
}
