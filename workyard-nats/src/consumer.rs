//! The broker's consumer: whether it suits a worker, and asking it for messages.

use std::time::Duration;

use async_nats::Subject;
use async_nats::jetstream::Context;
use async_nats::jetstream::consumer::{self, AckPolicy, FromConsumer, PullConsumer, pull};
use async_nats::jetstream::context::ConsumerInfoErrorKind;
use tokio::time::sleep;

use crate::error::Error;

const CHECK_AGAIN_AFTER: Duration = Duration::from_millis(250);

/// A server that has just joined a cluster may not know the consumer yet, so one answer is not proof
/// that it was deleted.
const ANSWERS_TO_PROVE_DELETION: u32 = 4;

/// A consumer whose settings have been checked.
#[derive(Clone, Debug)]
pub(crate) struct Consumer {
    jetstream: Context,
    inner: PullConsumer,
}

impl Consumer {
    pub(crate) async fn find(jetstream: &Context, stream: &str, name: &str) -> Result<Self, Error> {
        let bad_name = || {
            Error::Config(format!(
                "{stream:?} and {name:?} cannot name a stream and a consumer: a name is not empty, and has no white space, '.', '*' or '>'"
            ))
        };
        let source = jetstream
            .get_stream_no_info(stream)
            .await
            .map_err(|_| bad_name())?;
        let info = source
            .consumer_info(name)
            .await
            .map_err(|error| match error.kind() {
                ConsumerInfoErrorKind::InvalidName => bad_name(),
                ConsumerInfoErrorKind::StreamNotFound => Error::NoStream {
                    stream: stream.into(),
                },
                ConsumerInfoErrorKind::NotFound => Error::NoConsumer {
                    stream: stream.into(),
                    consumer: name.into(),
                },
                _ => Error::Unavailable(error.into()),
            })?;
        if let Some(problem) = problem_with(&info.config) {
            return Err(Error::Config(format!("the consumer {name:?} {problem}")));
        }
        let config = pull::Config::try_from_consumer_config(info.config.clone())
            .map_err(Error::Unavailable)?;
        Ok(Self {
            jetstream: jetstream.clone(),
            inner: PullConsumer::new(config, info, jetstream.clone()),
        })
    }

    /// Waits until the broker answers again, and returns the consumer as it is then.
    pub(crate) async fn find_again(self) -> Result<Self, Error> {
        let mut missing = 0;
        loop {
            sleep(CHECK_AGAIN_AFTER).await;
            match Self::find(&self.jetstream, self.stream(), self.name()).await {
                Err(Error::Unavailable(error)) => {
                    tracing::debug!(%error, "the broker is still unavailable");
                    missing = 0;
                }
                Err(Error::NoStream { .. } | Error::NoConsumer { .. })
                    if missing + 1 < ANSWERS_TO_PROVE_DELETION =>
                {
                    missing += 1
                }
                found => return found,
            }
        }
    }

    /// Asks for up to `count` messages. The broker waits up to `wait` for the first, and ends the
    /// pull with a status as soon as it has no more.
    pub(crate) async fn pull(
        &self,
        count: usize,
        wait: Duration,
        inbox: Subject,
    ) -> Result<(), Error> {
        let limit = self.config().max_expires;
        let request = pull::BatchConfig {
            batch: count,
            expires: Some(if limit.is_zero() {
                wait
            } else {
                wait.min(limit)
            }),
            no_wait: true,
            ..Default::default()
        };
        self.inner
            .request_batch(request, inbox)
            .await
            .map_err(|_| Error::Closed)
    }

    /// The most messages that the consumer lets one pull ask for.
    pub(crate) fn max_batch(&self) -> usize {
        let limit = usize::try_from(self.config().max_batch).ok();
        limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX)
    }

    /// The time between reports of progress, such that one can be lost and the next still be late.
    pub(crate) fn progress_interval(&self) -> Duration {
        self.config().ack_wait / 3
    }

    /// Whether it would deliver a message that its stream stored under `subject`.
    pub(crate) fn selects(&self, subject: &str) -> bool {
        let filter = &self.config().filter_subject;
        filter.is_empty() || matches(filter, subject)
    }

    pub(crate) fn stream(&self) -> &str {
        &self.inner.cached_info().stream_name
    }

    pub(crate) fn name(&self) -> &str {
        &self.inner.cached_info().name
    }

    fn config(&self) -> &consumer::Config {
        &self.inner.cached_info().config
    }
}

/// Finishes a sentence about the consumer, if its settings could lose a message.
fn problem_with(config: &consumer::Config) -> Option<&'static str> {
    Some(if config.deliver_subject.is_some() {
        "pushes its messages: use a pull consumer, which has no deliver_subject"
    } else if config.ack_policy != AckPolicy::Explicit {
        "does not use explicit acknowledgements: set its ack_policy to explicit"
    } else if config.durable_name.is_none() {
        "is not durable: give it a durable_name"
    } else if config.max_deliver > 0 {
        "would strand a message at max_deliver: unset that, and set the worker's max_attempts"
    } else if !config.backoff.is_empty() {
        "has a backoff, which replaces its ack_wait: unset that, and set the worker's backoff"
    } else if config.headers_only {
        "delivers no bodies, so a dead letter would lose its own: unset headers_only"
    } else {
        return None;
    })
}

/// Whether a subject matches a filter, in which `*` is one token and `>` is all that remain.
fn matches(filter: &str, subject: &str) -> bool {
    let mut tokens = subject.split('.');
    for wanted in filter.split('.') {
        match tokens.next() {
            Some(_) if wanted == ">" => return true,
            Some(token) if wanted == "*" || wanted == token => {}
            _ => return false,
        }
    }
    tokens.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn filters_match_whole_tokens() {
        for filter in ["a.b", "a.*", "*.b", "a.>", ">"] {
            assert!(matches(filter, "a.b"), "{filter}");
        }
        for filter in ["a", "*", "a.bc", "a.b.*", "a.b.>", "b.>"] {
            assert!(!matches(filter, "a.b"), "{filter}");
        }
    }
}
