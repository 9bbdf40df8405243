//! Keeping each job's history in the broker, where it outlives a process.
//!
//! The ledger of the stream `JOBS` is the stream `JOBS_ATTEMPTS`. It has one small message for each
//! job that has been delivered and has not ended, so a job that succeeds at once never touches it.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_nats::HeaderMap;
use async_nats::jetstream::{Context, stream};
use tokio::time::{sleep, timeout};

use crate::api::{self, Published, Which};
use crate::consumer::Consumer;
use crate::error::Error;
use crate::message::JobKey;
use crate::retry::{History, LONGEST_DELAY};

/// An entry is left behind if its job is purged, its consumer is made again, or its worker dies just
/// after the acknowledgement. The oldest go when there are this many.
const MAX_ENTRIES: i64 = 1_000_000;

/// How long the ledger is tried before a failure is believed. That is longer than an election takes.
pub(crate) const TRY_FOR: Duration = Duration::from_secs(15);
const TRY_AGAIN_AFTER: Duration = Duration::from_millis(250);

/// A job's history, and where the ledger has it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Entry {
    pub(crate) history: History,
    sequence: Option<u64>,
}

impl Entry {
    pub(crate) fn is_stored(&self) -> bool {
        self.sequence.is_some()
    }
}

pub(crate) struct Ledger {
    jetstream: Context,
    job_stream: String,
    stream: String,
    consumer: String,
    standing: Mutex<Standing>,
}

/// An election and a missing permission look alike at first. To take the one for the other would blame
/// jobs for deliveries that were no failures, so a ledger is relied on until that is ruled out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Unproven,
    Open,
    Abandoned,
}

impl Ledger {
    pub(crate) fn new(consumer: &Consumer) -> Self {
        Self {
            jetstream: consumer.jetstream().clone(),
            job_stream: consumer.stream().into(),
            stream: format!("{}_ATTEMPTS", consumer.stream()),
            consumer: consumer.name().into(),
            standing: Mutex::new(Standing::Unproven),
        }
    }

    /// Whether it has ever worked.
    pub(crate) fn is_open(&self) -> bool {
        *self.standing() == Standing::Open
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        *self.standing() == Standing::Abandoned
    }

    /// Does without the ledger until it opens.
    pub(crate) fn abandon(&self, cause: &Error) {
        *self.standing() = Standing::Abandoned;
        tracing::warn!(
            stream = self.stream,
            error = cause.to_string(),
            "attempts cannot be recorded, so every delivery counts as one, even after a restart"
        );
    }

    /// Makes the stream if it is missing, and tries each permission that it needs. It warns if that
    /// fails, and may be called again.
    pub(crate) async fn open(&self) -> Result<(), Error> {
        let key = JobKey {
            sequence: 0,
            stored_at: fastrand::u64(..),
        };
        let tried = async {
            self.ensure_stream().await?;
            let sequence = self.write_once(key, History::default()).await?;
            self.read_once(key).await?;
            api::delete(&self.jetstream, &self.stream, sequence).await
        };
        let opened = tried.await;
        match &opened {
            Ok(()) => *self.standing() = Standing::Open,
            Err(error) if self.is_abandoned() || matches!(error, Error::Config(_)) => {
                self.abandon(error);
            }
            Err(error) => tracing::warn!(
                stream = self.stream,
                error = error.to_string(),
                "attempts cannot be recorded yet"
            ),
        }
        opened
    }

    pub(crate) async fn read(&self, key: JobKey) -> Result<Entry, Error> {
        self.persist(|| self.read_once(key)).await
    }

    pub(crate) async fn write(&self, key: JobKey, history: History) -> Result<Entry, Error> {
        let write = || async {
            let written = self.write_once(key, history).await;
            if let Err(Error::NotStored { .. }) = written {
                self.ensure_stream().await?;
            }
            written
        };
        Ok(Entry {
            history,
            sequence: Some(self.persist(write).await?),
        })
    }

    /// Deletes the entry of a job that has ended.
    pub(crate) async fn forget(&self, entry: Entry) {
        let Some(sequence) = entry.sequence else {
            return;
        };
        let delete = || async {
            match api::delete(&self.jetstream, &self.stream, sequence).await {
                Err(error @ Error::Unavailable(_)) => Err(error),
                // Another worker has replaced or deleted it.
                _ => Ok(()),
            }
        };
        if let Err(error) = self.persist(delete).await {
            tracing::debug!(%error, "the attempts of a finished job were not deleted");
        }
    }

    async fn read_once(&self, key: JobKey) -> Result<Entry, Error> {
        let subject = self.subject(key);
        match api::read(&self.jetstream, &self.stream, Which::LastOf(&subject)).await {
            Ok(Some(stored)) => Ok(Entry {
                history: serde_json::from_slice(&stored.payload).unwrap_or_default(),
                sequence: Some(stored.sequence),
            }),
            Ok(None) | Err(Error::NoStream { .. }) => Ok(Entry::default()),
            Err(error) => Err(error),
        }
    }

    async fn write_once(&self, key: JobKey, history: History) -> Result<u64, Error> {
        let subject = self.subject(key);
        let body = serde_json::to_vec(&history).expect("numbers can be written as JSON");
        match api::publish(&self.jetstream, &subject, HeaderMap::new(), body.into()).await? {
            Published::Stored(ack) => Ok(ack.sequence),
            Published::IdTaken => Err(api::not_stored(&subject, "it was given no sequence")),
        }
    }

    async fn ensure_stream(&self) -> Result<(), Error> {
        let subjects = format!("workyard.attempts.{}.>", self.job_stream);
        let jobs = api::stream_config(&self.jetstream, &self.job_stream).await?;
        let config = stream::Config {
            name: self.stream.clone(),
            description: Some("The attempts of jobs that workyard-nats has not finished.".into()),
            subjects: vec![subjects.clone()],
            max_messages_per_subject: 1,
            max_messages: MAX_ENTRIES,
            max_age: LONGEST_DELAY * 2,
            num_replicas: jobs.num_replicas,
            ..Default::default()
        };
        let found = api::ensure_stream(&self.jetstream, &config).await?;
        if !found.stores(&subjects) {
            let stream = &self.stream;
            let problem = format!("the stream {stream:?} does not store {subjects:?}");
            return Err(Error::Config(problem));
        }
        Ok(())
    }

    fn standing(&self) -> MutexGuard<'_, Standing> {
        self.standing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn subject(&self, key: JobKey) -> String {
        format!(
            "workyard.attempts.{}.{}.{}.{}",
            self.job_stream, self.consumer, key.sequence, key.stored_at
        )
    }

    async fn persist<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let mut last_error = Error::Unavailable(api::silence(&self.stream).into());
        let until_done = async {
            loop {
                api::connected(&self.jetstream.client()).await;
                match attempt().await {
                    Ok(value) => return value,
                    Err(error) => last_error = error,
                }
                sleep(TRY_AGAIN_AFTER).await;
            }
        };
        let done = timeout(TRY_FOR, until_done).await;
        done.map_err(|_| last_error)
    }
}
