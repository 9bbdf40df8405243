//! A job on its way into a queue.

use async_nats::HeaderMap;
use async_nats::header::{HeaderName, HeaderValue};
use bytes::Bytes;

use crate::error::Error;

/// A job for [`Queue::enqueue`](crate::Queue::enqueue). Text or bytes convert to one with that body.
///
/// # Examples
///
/// ```no_run
/// # async fn example(queue: workyard_nats::Queue) -> Result<(), workyard_nats::Error> {
/// let job = workyard_nats::NewJob::new("receipt 7").id("order-7").header("Customer", "acme");
/// queue.enqueue(job.clone()).await?;
/// assert!(queue.enqueue(job).await?.duplicate);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use = "a job does nothing until it is enqueued"]
pub struct NewJob {
    payload: Bytes,
    subject: Option<String>,
    id: Option<String>,
    headers: Vec<(String, String)>,
}

impl NewJob {
    /// A job with this body.
    pub fn new(payload: impl Into<Vec<u8>>) -> Self {
        Self {
            payload: payload.into().into(),
            subject: None,
            id: None,
            headers: Vec::new(),
        }
    }

    /// Makes it safe to enqueue again: the stream drops a job whose id it has stored within its
    /// [duplicate window](crate::QueueBuilder::duplicate_window).
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// The subject to publish it to, which it needs if the
    /// [queue's](crate::QueueBuilder::subject) has a wildcard.
    pub fn subject(mut self, subject: impl Into<String>) -> Self {
        self.subject = Some(subject.into());
        self
    }

    /// Adds a value to a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub(crate) fn subject_or<'a>(&'a self, default: &'a str) -> &'a str {
        self.subject.as_deref().unwrap_or(default)
    }

    pub(crate) fn body(&self) -> Bytes {
        self.payload.clone()
    }

    /// The bytes of its body and of its headers' lines.
    pub(crate) fn size(&self) -> usize {
        let lines = self.lines();
        let headers = lines.map(|(name, value)| name.len() + value.len() + ": \r\n".len());
        self.payload.len() + headers.sum::<usize>()
    }

    pub(crate) fn headers(&self) -> Result<HeaderMap, Error> {
        if self.id.as_ref().is_some_and(|id| id.trim().is_empty()) {
            return Err(Error::Config("a job's id is blank: leave it unset".into()));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in self.lines() {
            let refuse = |problem| Error::Config(format!("the header {name:?} {problem}"));
            let parsed = name.parse::<HeaderName>().ok().filter(|_| !name.is_empty());
            let name = parsed.ok_or_else(|| refuse("needs a name of visible ASCII with no ':'"))?;
            let value = value.parse::<HeaderValue>();
            let value = value.map_err(|_| refuse("cannot have a line break in its value"))?;
            headers.append(name, value);
        }
        Ok(headers)
    }

    fn lines(&self) -> impl Iterator<Item = (&str, &str)> {
        let id = self.id.as_deref().map(|id| ("Nats-Msg-Id", id));
        let others = self.headers.iter().map(|(name, value)| (&**name, &**value));
        id.into_iter().chain(others)
    }
}

impl<T: Into<Vec<u8>>> From<T> for NewJob {
    fn from(payload: T) -> Self {
        Self::new(payload)
    }
}
