//! Storing dead letters, reading them, and putting them back.

use async_nats::jetstream::Context;
use futures_util::stream::{BoxStream, StreamExt, try_unfold};

use crate::api::{self, Which};
use crate::consumer::Consumer;
use crate::error::Error;
use crate::letter::{self, DeadLetter};
use crate::message::{JobKey, Message};
use crate::{store, subject};

/// The dead letters on one subject, from [`Queue::dead_letters`](crate::Queue::dead_letters) or
/// [`open`](Self::open).
///
/// # Examples
///
/// ```no_run
/// use futures_util::TryStreamExt;
///
/// # async fn example(queue: workyard_nats::Queue) -> Result<(), workyard_nats::Error> {
/// let dead_letters = queue.dead_letters().await?;
/// let mut letters = dead_letters.list();
/// while let Some(letter) = letters.try_next().await? {
///     if letter.reason().contains("disk full") {
///         dead_letters.requeue(&letter).await?;
///     }
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct DeadLetters {
    jetstream: Context,
    subject: String,
    stream: String,
}

impl DeadLetters {
    /// Finds the stream that stores a worker's
    /// [dead-letter subject](crate::Builder::dead_letter_subject).
    ///
    /// # Errors
    ///
    /// [`Error::Config`] if there is none, and [`Error::Unavailable`] if JetStream does not answer.
    pub async fn open(jetstream: &Context, subject: impl Into<String>) -> Result<Self, Error> {
        let subject = subject.into();
        subject::check_publishable("dead-letter subject", &subject)?;
        match api::stream_of(jetstream, &subject).await? {
            Some(stream) => Ok(Self {
                jetstream: jetstream.clone(),
                subject,
                stream,
            }),
            None => Err(Error::Config(format!(
                "the dead-letter subject {subject:?} is stored by no stream: create one for it"
            ))),
        }
    }

    /// Reads the letters one at a time, oldest first, and leaves them where they are.
    ///
    /// It ends at the letter that was the newest when it began, so a job that is put back and fails
    /// again does not come round a second time. It skips messages that no worker wrote, and ends
    /// after an error.
    pub fn list(&self) -> BoxStream<'_, Result<DeadLetter, Error>> {
        let next = async |(mut from, last): (u64, Option<u64>)| {
            let last = match last {
                Some(last) => last,
                None => api::last_sequence(&self.jetstream, &self.stream).await?,
            };
            while let Some(stored) = self.read(Which::FirstFrom(from, &self.subject)).await?
                && stored.sequence <= last
            {
                from = stored.sequence + 1;
                if let Some(letter) = self.parse(stored) {
                    return Ok(Some((letter, (from, Some(last)))));
                }
            }
            Ok(None)
        };
        try_unfold((1, None), next).boxed()
    }

    /// Reads the letter with this [number](DeadLetter::number).
    ///
    /// # Errors
    ///
    /// [`Error::NoDeadLetter`] if there is none, and [`Error::Unavailable`] if JetStream does not
    /// answer.
    pub async fn get(&self, number: u64) -> Result<DeadLetter, Error> {
        let stored = match number {
            0 => None,
            _ => self.read(Which::At(number)).await?,
        };
        let letter = stored.and_then(|stored| self.parse(stored));
        letter.ok_or(Error::NoDeadLetter { number })
    }

    /// Publishes a letter's job to its subject again, and deletes the letter once that is stored.
    ///
    /// The job gets a new sequence and all of its attempts, and every consumer of its subject gets
    /// it. After an error the call can be repeated: within the duplicate window of the job's stream,
    /// that stores no second job.
    ///
    /// # Errors
    ///
    /// - [`Error::NoDeadLetter`] if the letter is gone.
    /// - [`Error::Config`] if it is not [whole](DeadLetter::is_whole), or its stream denies deletes.
    /// - [`Error::NotStored`] if the job's stream is missing or full. The letter stays.
    /// - [`Error::Unavailable`] if JetStream does not answer.
    pub async fn requeue(&self, letter: &DeadLetter) -> Result<(), Error> {
        let (number, nanos) = (letter.number(), letter.stored().nanos());
        if !letter.is_whole() {
            return Err(Error::Config(format!(
                "dead letter {number} was stored without its body, so it cannot be put back"
            )));
        }
        let subject = letter.message().subject();
        subject::check_publishable("job's subject", subject)?;
        // In a stream that has been made again, the number means another letter.
        if self.get(number).await?.time() != letter.time() {
            return Err(Error::NoDeadLetter { number });
        }
        let id = format!("{}.{number}.{nanos}", self.stream);
        store::store(&self.jetstream, subject, &id, letter.job()).await?;
        match api::delete(&self.jetstream, &self.stream, number).await {
            Err(_) if matches!(self.read(Which::At(number)).await, Ok(None)) => Ok(()),
            deleted => deleted,
        }
    }

    /// Checks that the stream would keep a letter, and that `consumer` would not deliver it again.
    pub(crate) async fn check_for(&self, consumer: &Consumer) -> Result<(), Error> {
        let Self {
            jetstream,
            subject,
            stream,
        } = self;
        let refuse = |problem: &str| {
            let text = format!("the dead-letter subject {subject:?} {problem}");
            Err(Error::Config(text))
        };
        if stream == consumer.stream() && consumer.latest().selects(subject) {
            return refuse("feeds the worker's own consumer: choose another");
        }
        match api::stream_config(jetstream, stream).await {
            Ok(config) => match store::problem_with(jetstream, stream, &config, subject).await? {
                Some(problem) => refuse(&format!("is not safe, because {problem}")),
                None => Ok(()),
            },
            Err(error) => {
                let error = error.to_string();
                tracing::warn!(stream, error, "the dead letters' stream was not checked");
                Ok(())
            }
        }
    }

    /// Returns once all of the message is stored as a dead letter.
    pub(crate) async fn add(
        &self,
        consumer: &Consumer,
        message: &Message,
        reason: &str,
    ) -> Result<(), Error> {
        let stream = consumer.stream();
        let JobKey {
            sequence,
            stored_at,
        } = message.key();
        let id = format!("{stream}.{}.{sequence}.{stored_at}", consumer.name());
        let letter = (letter::headers(message, stream, reason), message.body());
        store::store(&self.jetstream, &self.subject, &id, letter).await
    }

    fn parse(&self, stored: api::Stored) -> Option<DeadLetter> {
        DeadLetter::parse(stored).filter(|letter| letter.stored().subject == self.subject)
    }

    async fn read(&self, which: Which<'_>) -> Result<Option<api::Stored>, Error> {
        api::read(&self.jetstream, &self.stream, which).await
    }
}
