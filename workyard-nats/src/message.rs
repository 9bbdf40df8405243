//! One delivery of a stored message.

use async_nats::header::{IntoHeaderName, IntoHeaderValue};
use async_nats::{HeaderMap, Subject};
use bytes::Bytes;

/// Holds the publisher's id where `Nats-Msg-Id` is needed for another.
pub(crate) const ORIGINAL_ID: &str = "Workyard-Original-Msg-Id";

/// A message, as its handler sees it. The worker acknowledges it.
///
/// # Examples
///
/// A handler's unit test needs no broker:
///
/// ```
/// use workyard_nats::{HandlerError, Message};
///
/// fn greet(message: &Message) -> Result<String, HandlerError> {
///     let greeting = message.header("Greeting").unwrap_or("Hello");
///     Ok(format!("{greeting}, {}", str::from_utf8(message.payload())?))
/// }
/// let message = Message::new("jobs.greet", "world").with_header("Greeting", "Hi");
/// assert_eq!(greet(&message)?, "Hi, world");
/// # Ok::<(), HandlerError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Message {
    subject: Subject,
    payload: Bytes,
    headers: Option<HeaderMap>,
    key: JobKey,
    deliveries: u64,
}

/// Tells a job from every other of its stream's name. A stream that is made again reuses sequences.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct JobKey {
    pub(crate) sequence: u64,
    /// When the stream stored it, in nanoseconds of Unix time.
    pub(crate) stored_at: u64,
}

impl Message {
    /// Makes a message for a test, as the first delivery of a stream's first message.
    pub fn new(subject: impl Into<String>, payload: impl Into<Vec<u8>>) -> Self {
        Self {
            subject: subject.into().into(),
            payload: payload.into().into(),
            headers: None,
            key: JobKey {
                sequence: 1,
                stored_at: 0,
            },
            deliveries: 1,
        }
    }

    /// Adds a value to a header.
    ///
    /// # Panics
    ///
    /// If no message could have this header, as when its value has a line break.
    #[must_use]
    pub fn with_header(mut self, name: impl IntoHeaderName, value: impl IntoHeaderValue) -> Self {
        self.headers.get_or_insert_default().append(name, value);
        self
    }

    /// Sets what [`sequence`](Self::sequence) gives.
    #[must_use]
    pub fn with_sequence(mut self, sequence: u64) -> Self {
        self.key.sequence = sequence;
        self
    }

    /// Sets what [`deliveries`](Self::deliveries) gives.
    #[must_use]
    pub fn with_deliveries(mut self, deliveries: u64) -> Self {
        self.deliveries = deliveries;
        self
    }

    /// The subject that it was published to.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// Its body.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// The first value of a header. Names are case-sensitive.
    pub fn header(&self, name: &str) -> Option<&str> {
        first_value(self.headers()?, name)
    }

    /// All of its headers, if it has any.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.headers.as_ref()
    }

    /// The [id](crate::NewJob::id) that it was published with. Unlike its sequence, this stays the
    /// same when it is put back from the dead letters.
    ///
    /// # Examples
    ///
    /// ```
    /// let message = workyard_nats::Message::new("jobs", "").with_header("Nats-Msg-Id", "order-7");
    /// assert_eq!(message.id(), Some("order-7"));
    /// ```
    pub fn id(&self) -> Option<&str> {
        self.header(ORIGINAL_ID)
            .or_else(|| self.header("Nats-Msg-Id"))
    }

    /// Its number in the stream. Every delivery has the same, so a handler can tell a repeat by it.
    pub fn sequence(&self) -> u64 {
        self.key.sequence
    }

    /// How many times the broker has delivered it, from 1. Deliveries that never reached a handler
    /// count too.
    pub fn deliveries(&self) -> u64 {
        self.deliveries
    }

    pub(crate) fn key(&self) -> JobKey {
        self.key
    }

    pub(crate) fn body(&self) -> Bytes {
        self.payload.clone()
    }
}

/// Unlike the client's `get`, this takes any text for a name.
pub(crate) fn first_value<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut all = headers.iter();
    let (_, values) = all.find(|(key, _)| AsRef::<str>::as_ref(key) == name)?;
    Some(values.first()?.as_str())
}

/// A message from a consumer, with what only the worker needs to know.
pub(crate) struct Delivered {
    pub(crate) message: Message,
    pub(crate) ack_subject: Subject,
    /// How many messages the consumer had yet to deliver for the first time, after this one.
    pub(crate) backlog: u64,
    /// The size of its headers and body.
    pub(crate) size: usize,
}

impl Delivered {
    /// Gives `None` for a message that no JetStream consumer sent. `inbox` starts each pull's reply
    /// subject.
    ///
    /// Between servers, a message's subject travels after an `@` at the end of its reply subject.
    /// Before 2.11.2 the last server splits the two at the last `@`, even if that is the subject's
    /// own, and does not split them if it is the last letter. This joins the subject again.
    pub(crate) fn parse(raw: async_nats::Message, inbox: &str) -> Option<Self> {
        let reply = raw.reply?;
        let mut splits = reply.match_indices('@');
        let split = splits.find_map(|(at, _)| Some((at, parse_ack_subject(&reply[..at])?)));
        let (subject, ack_subject, [deliveries, sequence, _, stored_at, backlog]) = match split {
            None => {
                let numbers = parse_ack_subject(&reply)?;
                (raw.subject, reply, numbers)
            }
            Some((at, numbers)) => {
                let start = &reply[at + 1..];
                let subject = match raw.subject.starts_with(inbox) {
                    true => start.into(),
                    false => format!("{start}@{}", raw.subject).into(),
                };
                (subject, reply[..at].into(), numbers)
            }
        };
        Some(Self {
            message: Message {
                subject,
                payload: raw.payload,
                headers: raw.headers,
                key: JobKey {
                    sequence,
                    stored_at,
                },
                deliveries,
            },
            ack_subject,
            backlog,
            size: raw.length,
        })
    }
}

/// Gives the count of deliveries, the sequences in the stream and the consumer, the time, and the
/// backlog. The stream and consumer come before them, and in the newer form a domain and an account.
fn parse_ack_subject(subject: &str) -> Option<[u64; 5]> {
    let rest = subject.strip_prefix("$JS.ACK.")?.as_bytes();
    let is_dot = |&byte: &u8| byte == b'.';
    let names = match rest.iter().filter(|byte| is_dot(byte)).count() + 1 {
        7 => 2,
        9.. => 4,
        _ => return None,
    };
    let mut tokens = rest.split(is_dot).skip(names);
    let mut numbers = [0; 5];
    for number in &mut numbers {
        *number = str::from_utf8(tokens.next()?).ok()?.parse().ok()?;
    }
    Some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(subject: &str, reply: &str) -> Option<Delivered> {
        let raw = async_nats::Message {
            subject: subject.into(),
            reply: Some(reply.into()),
            payload: Bytes::new(),
            headers: None,
            status: None,
            description: None,
            length: 0,
        };
        Delivered::parse(raw, "_INBOX.abc")
    }

    #[test]
    fn a_subject_is_whole_however_a_server_split_it() {
        for ack in [
            "$JS.ACK.S.C.2.30.40.500.6",
            "$JS.ACK.S@1.@C.2.30.40.500.6",
            "$JS.ACK._.HASH.S.C.2.30.40.500.6",
            "$JS.ACK.hub.HASH.S.C.2.30.40.500.6.random",
        ] {
            for subject in ["a", "a@b", "@", "a@", "@a", "a@@b", "1.2@3.4.5@6.7", "a@.b"] {
                let routed = format!("{ack}@{subject}");
                let by_an_old_server = match routed.rsplit_once('@').unwrap() {
                    (_, "") => ("_INBOX.abc.1", &*routed),
                    (reply, subject) => (subject, reply),
                };
                for (got, reply) in [(subject, ack), by_an_old_server] {
                    let it = parse(got, reply).unwrap();
                    assert_eq!((it.message.subject(), &*it.ack_subject), (subject, ack));
                    let key = it.message.key();
                    let numbers = (it.message.deliveries(), key.sequence, key.stored_at);
                    assert_eq!((numbers, it.backlog), ((2, 30, 500), 6));
                }
            }
        }
    }

    #[test]
    fn another_reply_subject_is_no_delivery() {
        for reply in ["reply", "$JS.ACK.S.C.1.2.3", "$JS.ACK.S.C.1.2.3.4.x", "@"] {
            assert!(parse("a", reply).is_none(), "{reply}");
        }
    }
}
