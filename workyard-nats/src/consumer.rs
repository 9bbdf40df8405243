//! The broker's consumer: whether it suits a worker, how it stands, and asking it for messages.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use async_nats::Subject;
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::{Context, ErrorCode};
use serde::{Deserialize, Deserializer};
use serde_json::json;
use tokio::time::sleep;

use crate::error::Error;
use crate::{api, subject};

const CHECK_AGAIN_AFTER: Duration = Duration::from_millis(250);

/// A server that has just joined a cluster may not know the consumer yet, so one answer is not proof
/// that it was deleted.
const ANSWERS_TO_PROVE_DELETION: u32 = 4;

/// While this stays the same, a sequence still means the message that it meant.
///
/// A change proves nothing. A server that restarts reports a slightly later time of creation, and
/// most new connections find all as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Generation {
    created: SystemTime,
    /// A server that lost its last writes reuses their sequences, and only this shows its restart.
    connects: u64,
}

impl Generation {
    /// Whether the consumer is too new to have delivered a message that came at `received`, which is
    /// by this machine's clock.
    pub(crate) fn began_after(&self, received: SystemTime) -> bool {
        self.created > received
    }
}

/// What the broker says of a consumer.
#[derive(Debug, Deserialize)]
pub(crate) struct Info {
    #[serde(deserialize_with = "time")]
    created: SystemTime,
    config: Config,
    num_pending: u64,
    num_ack_pending: u64,
    #[serde(default)]
    paused: bool,
    #[serde(skip)]
    connects: u64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Config {
    durable_name: Option<String>,
    deliver_subject: Option<String>,
    ack_policy: String,
    ack_wait: u64,
    max_deliver: i64,
    backoff: Vec<i64>,
    headers_only: bool,
    priority_groups: Vec<String>,
    filter_subject: String,
    filter_subjects: Vec<String>,
    max_ack_pending: i64,
    max_batch: i64,
    max_expires: u64,
}

fn time<'de, D: Deserializer<'de>>(text: D) -> Result<SystemTime, D::Error> {
    let time = async_nats::datetime::parse_rfc3339(&String::deserialize(text)?);
    time.map(Into::into).map_err(serde::de::Error::custom)
}

impl Info {
    async fn fetch(jetstream: &Context, stream: &str, name: &str) -> Result<Self, Error> {
        let subject = format!("CONSUMER.INFO.{stream}.{name}");
        match api::request::<Self>(jetstream, subject, &json!({})).await? {
            Ok(info) => Ok(Self {
                connects: connects(jetstream),
                ..info
            }),
            Err(refusal) => Err(match refusal.error_code() {
                ErrorCode::STREAM_NOT_FOUND => Error::NoStream {
                    stream: stream.into(),
                },
                ErrorCode::CONSUMER_NOT_FOUND => Error::NoConsumer {
                    stream: stream.into(),
                    consumer: name.into(),
                },
                _ => api::refused(refusal),
            }),
        }
    }

    pub(crate) fn generation(&self) -> Generation {
        Generation {
            created: self.created,
            connects: self.connects,
        }
    }

    /// How many messages it has yet to deliver for the first time.
    pub(crate) fn backlog(&self) -> u64 {
        self.num_pending
    }

    /// How many messages workers hold, or have yet to get again.
    pub(crate) fn unacknowledged(&self) -> u64 {
        self.num_ack_pending
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.paused
    }

    pub(crate) fn is_durable(&self) -> bool {
        self.config.durable_name.is_some()
    }

    pub(crate) fn ack_wait(&self) -> Duration {
        Duration::from_nanos(self.config.ack_wait)
    }

    /// The most messages that it lets one pull ask for.
    pub(crate) fn max_batch(&self) -> usize {
        limit(self.config.max_batch)
    }

    pub(crate) fn max_ack_pending(&self) -> usize {
        limit(self.config.max_ack_pending)
    }

    /// Whether it would deliver a message that its stream stored under `subject`.
    pub(crate) fn selects(&self, subject: &str) -> bool {
        let config = &self.config;
        let filters = config.filter_subjects.iter();
        let filters = filters.chain([&config.filter_subject]);
        let mut filters = filters.filter(|filter| !filter.is_empty()).peekable();
        filters.peek().is_none() || filters.any(|filter| subject::matches(filter, subject))
    }

    /// Refuses settings that could lose a message, or that a worker cannot serve.
    fn check(&self, name: &str) -> Result<(), Error> {
        let config = &self.config;
        let problem = if config.deliver_subject.is_some() {
            "pushes its messages: use a pull consumer, which has no deliver_subject"
        } else if config.ack_policy != "explicit" {
            "does not use explicit acknowledgements: set its ack_policy to explicit"
        } else if !self.is_durable() {
            "is not durable: give it a durable_name"
        } else if config.max_deliver > 0 {
            "would strand a message at max_deliver: unset that, and set the worker's max_attempts"
        } else if !config.backoff.is_empty() {
            "has a backoff, which replaces its ack_wait: unset that, and set the worker's backoff"
        } else if config.headers_only {
            "delivers no bodies, so a dead letter would lose its own: unset headers_only"
        } else if !config.priority_groups.is_empty() {
            "serves only pulls that name a priority group: unset priority_groups"
        } else {
            return Ok(());
        };
        Err(Error::Config(format!("the consumer {name:?} {problem}")))
    }
}

fn connects(jetstream: &Context) -> u64 {
    // The count guards no other data, so its ordering is relaxed.
    jetstream.client().statistics().connects.load(Relaxed)
}

/// The broker writes 0 or -1 for no limit.
fn limit(value: i64) -> usize {
    let limit = usize::try_from(value).ok();
    limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX)
}

/// A consumer whose settings have been checked, and the last that was heard of it.
#[derive(Debug)]
pub(crate) struct Consumer {
    jetstream: Context,
    inner: PullConsumer,
    latest: Mutex<Arc<Info>>,
}

impl Consumer {
    pub(crate) async fn find(jetstream: &Context, stream: &str, name: &str) -> Result<Self, Error> {
        subject::check_name("stream", stream)?;
        subject::check_name("consumer", name)?;
        let info = Info::fetch(jetstream, stream, name).await?;
        info.check(name)?;
        let inner = jetstream.get_consumer_from_stream(name, stream).await;
        Ok(Self {
            jetstream: jetstream.clone(),
            inner: inner.map_err(|error| Error::Unavailable(error.into()))?,
            latest: Mutex::new(Arc::new(info)),
        })
    }

    pub(crate) fn latest(&self) -> Arc<Info> {
        let latest = self.latest.lock();
        latest.unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The generation to expect of a message that is asked for now.
    pub(crate) fn generation(&self) -> Generation {
        Generation {
            created: self.latest().created,
            connects: connects(&self.jetstream),
        }
    }

    /// Asks the broker once.
    pub(crate) async fn refresh(&self) -> Result<Arc<Info>, Error> {
        let info = Arc::new(Info::fetch(&self.jetstream, self.stream(), self.name()).await?);
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = info.clone();
        Ok(info)
    }

    /// Waits until the broker answers again, and checks the consumer as it is then.
    pub(crate) async fn find_again(&self) -> Result<(), Error> {
        let mut missing = 0;
        loop {
            sleep(CHECK_AGAIN_AFTER).await;
            api::connected(&self.jetstream.client()).await;
            match self.refresh().await {
                Err(Error::Unavailable(error)) => {
                    tracing::debug!(%error, "the broker is still unavailable");
                    missing = 0;
                }
                Err(_) if missing + 1 < ANSWERS_TO_PROVE_DELETION => missing += 1,
                found => return found?.check(self.name()),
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
        let expires = match self.latest().config.max_expires {
            0 => wait,
            limit => wait.min(Duration::from_nanos(limit)),
        };
        let request = pull::BatchConfig {
            batch: count,
            expires: Some(expires),
            no_wait: true,
            ..Default::default()
        };
        self.inner
            .request_batch(request, inbox)
            .await
            .map_err(|_| Error::Closed)
    }

    pub(crate) fn jetstream(&self) -> &Context {
        &self.jetstream
    }

    pub(crate) fn stream(&self) -> &str {
        &self.inner.cached_info().stream_name
    }

    pub(crate) fn name(&self) -> &str {
        &self.inner.cached_info().name
    }
}
