//! The format of a dead letter.

use std::time::SystemTime;

use async_nats::HeaderMap;
use async_nats::header::HeaderValue;
use bytes::Bytes;

use crate::api::Stored;
use crate::message::{Message, ORIGINAL_ID, first_value};

const REASON: &str = "Workyard-Reason";
const SUBJECT: &str = "Workyard-Subject";
const STREAM: &str = "Workyard-Stream";
const SEQUENCE: &str = "Workyard-Sequence";
const DELIVERIES: &str = "Workyard-Deliveries";
/// Marks a letter that was stored without its body. Nothing writes it now.
const OMITTED: &str = "Workyard-Omitted-Bytes";
const OWN: [&str; 6] = [REASON, SUBJECT, STREAM, SEQUENCE, DELIVERIES, OMITTED];

/// A header named `Nats-*` is an instruction to whichever stream gets it.
const INSTRUCTION: &str = "Nats-";
/// Takes the place of `INSTRUCTION` in a letter. It must not contain that, since a server looks for
/// the first place where an instruction's name occurs.
const ORIGINAL: &str = "Workyard-Original-";
/// Goes before the name of a job's header that would be taken for one of the letter's.
const ESCAPED: &str = "Workyard-Escaped-";

const MAX_REASON_BYTES: usize = 1024;

/// The headers of the dead letter for a message of `stream`.
pub(crate) fn headers(message: &Message, stream: &str, reason: &str) -> HeaderMap {
    let mut headers = renamed(message.headers(), |name| {
        Some(match name.strip_prefix(INSTRUCTION) {
            Some(rest) => format!("{ORIGINAL}{rest}"),
            None if is_reserved(name) => format!("{ESCAPED}{name}"),
            None => name.into(),
        })
    });
    headers.insert(REASON, one_line(reason));
    headers.insert(SUBJECT, HeaderValue::from_lossy(message.subject()));
    headers.insert(STREAM, stream);
    headers.insert(SEQUENCE, message.sequence().to_string());
    headers.insert(DELIVERIES, message.deliveries().to_string());
    headers
}

fn is_reserved(name: &str) -> bool {
    OWN.contains(&name) || name.starts_with(ORIGINAL) || name.starts_with(ESCAPED)
}

/// Copies the headers for which `rename` gives a name.
fn renamed(headers: Option<&HeaderMap>, rename: impl Fn(&str) -> Option<String>) -> HeaderMap {
    let mut copy = HeaderMap::new();
    for (name, values) in headers.into_iter().flat_map(HeaderMap::iter) {
        if let Some(name) = rename(name.as_ref()) {
            for value in values {
                copy.append(&*name, value.clone());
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

/// A job that was given up, from [`DeadLetters`](crate::DeadLetters).
///
/// Its reason and its message are text from outside the program, so print them with `{:?}`.
#[derive(Clone, Debug)]
pub struct DeadLetter {
    stored: Stored,
    message: Message,
}

impl DeadLetter {
    /// Gives `None` for a message that no worker wrote.
    pub(crate) fn parse(stored: Stored) -> Option<Self> {
        let header = |name| first_value(&stored.headers, name);
        let mut message = Message::new(header(SUBJECT)?, stored.payload.clone())
            .with_sequence(header(SEQUENCE)?.parse().ok()?)
            .with_deliveries(header(DELIVERIES)?.parse().ok()?);
        let original = renamed(Some(&stored.headers), |name| {
            if let Some(rest) = name.strip_prefix(ORIGINAL) {
                Some(format!("{INSTRUCTION}{rest}"))
            } else if let Some(name) = name.strip_prefix(ESCAPED) {
                is_reserved(name).then(|| name.into())
            } else {
                (!OWN.contains(&name) && !name.starts_with(INSTRUCTION)).then(|| name.into())
            }
        });
        for (name, values) in original.iter() {
            for value in values {
                message = message.with_header(name.clone(), value.clone());
            }
        }
        Some(Self { stored, message })
    }

    /// Its sequence in the stream of dead letters.
    pub fn number(&self) -> u64 {
        self.stored.sequence
    }

    /// When it was stored, by the broker's clock.
    pub fn time(&self) -> SystemTime {
        self.stored.time
    }

    /// Why its last attempt failed, in one line of at most 1,024 bytes.
    pub fn reason(&self) -> &str {
        first_value(&self.stored.headers, REASON).unwrap_or_default()
    }

    /// The stream that the job came from.
    pub fn stream(&self) -> &str {
        first_value(&self.stored.headers, STREAM).unwrap_or_default()
    }

    /// The job, as its handler last saw it. Pass it to the handler to reproduce the failure.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// False if it has the header `Workyard-Omitted-Bytes`, with which version 0.2 marked a letter
    /// that it stored without the job's body and headers.
    pub fn is_whole(&self) -> bool {
        first_value(&self.stored.headers, OMITTED).is_none()
    }

    pub(crate) fn stored(&self) -> &Stored {
        &self.stored
    }

    /// The job's headers and body for its return. Its instructions were carried out when it was first
    /// stored, and its id could make the stream drop it as a duplicate.
    pub(crate) fn job(&self) -> (HeaderMap, Bytes) {
        let mut headers = renamed(self.message.headers(), |name| {
            (!name.starts_with(INSTRUCTION)).then(|| name.into())
        });
        if let Some(id) = self.message.id() {
            headers.insert(ORIGINAL_ID, id);
        }
        (headers, self.message.body())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_header_of_a_job_comes_back_from_its_letter() {
        let names = ["Customer", "Nats-Msg-Id", "Nats-Rollup", "Workyard-Other"];
        let names = names.into_iter().chain(OWN).chain([ORIGINAL_ID]);
        let mut message = Message::new("jobs.a", "body").with_sequence(7);
        for name in names.flat_map(|name| [name.to_owned(), format!("{ESCAPED}{name}")]) {
            message = message.with_header(&*name, "1").with_header(&*name, &*name);
        }
        let headers = headers(&message, "JOBS", "why");
        let has_instruction = |(name, _)| AsRef::<str>::as_ref(name).starts_with(INSTRUCTION);
        assert!(!headers.iter().any(has_instruction));
        let letter = DeadLetter::parse(Stored {
            sequence: 1,
            subject: "dead".into(),
            time: SystemTime::UNIX_EPOCH,
            headers,
            payload: message.body(),
        })
        .unwrap();
        assert_eq!(letter.message().headers(), message.headers());
        assert_eq!((letter.reason(), letter.stream()), ("why", "JOBS"));
        assert_eq!(letter.message().sequence(), 7);
        assert!(letter.is_whole());
    }
}
