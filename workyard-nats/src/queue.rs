//! Making a queue, and putting jobs into it.

use std::time::Duration;

use async_nats::jetstream::Context;
use async_nats::jetstream::consumer::{IntoConsumerConfig, pull};
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::api::{self, Published};
use crate::consumer::Consumer;
use crate::dead_letters::DeadLetters;
use crate::error::Error;
use crate::ledger::Ledger;
use crate::new_job::NewJob;
use crate::retry::LONGEST_DELAY;
use crate::subject;
use crate::worker::{Builder, Worker};

/// A job leaves this much of the server's `max_payload` for the headers of its dead letter. Its stream
/// allows half of it more, for those that it gains when it is put back.
const HEADROOM: usize = 8 << 10;

/// How often, and how far apart, `enqueue` asks after an id whose first job is not stored yet.
const TRIES_OF_A_TAKEN_ID: u32 = 20;
const TRY_AGAIN_AFTER: Duration = Duration::from_millis(100);

/// A stream of jobs, the consumer that its workers share, and its dead letters.
///
/// # Examples
///
/// ```no_run
/// # use workyard_nats::{Error, Queue, async_nats::jetstream::Context};
/// # async fn example(jetstream: Context, pool: workyard::Workload) -> Result<(), Error> {
/// let queue = Queue::builder(&jetstream, "MAIL").create().await?;
/// queue.enqueue("to: ada@example.com").await?;
/// let worker = queue.worker().build(&pool, |_message| Ok(())).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Queue {
    jetstream: Context,
    stream: String,
    subject: String,
    consumer: String,
    dead_letter_subject: String,
}

/// The broker's word that it has stored a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Enqueued {
    /// The job's [sequence](crate::Message::sequence).
    pub sequence: u64,
    /// Whether a job with its [id](NewJob::id) had been stored already. The sequence is that job's.
    pub duplicate: bool,
}

impl Queue {
    /// Starts to describe the queue whose stream is called `name`.
    pub fn builder(jetstream: &Context, name: impl Into<String>) -> QueueBuilder {
        let stream = name.into();
        QueueBuilder {
            dead_letter_stream: format!("{stream}_DEAD"),
            queue: Self {
                jetstream: jetstream.clone(),
                subject: format!("jobs.{stream}"),
                consumer: "workers".into(),
                dead_letter_subject: format!("dead.{stream}"),
                stream,
            },
            replicas: None,
            ack_wait: Duration::from_secs(30),
            duplicate_window: Duration::from_secs(120),
        }
    }

    /// Publishes a job, and waits until its stream has stored it.
    ///
    /// # Errors
    ///
    /// - [`Error::Config`] if its subject is not the queue's, a header cannot be sent, or it leaves
    ///   less than 8 KiB of the server's `max_payload` for a dead letter's headers.
    /// - [`Error::NotStored`] if the stream is full, or is missing or has no leader.
    /// - [`Error::Unavailable`] if there is no answer. The job may have been stored, so give it an
    ///   [id](NewJob::id) if you will try again.
    pub async fn enqueue(&self, job: impl Into<NewJob>) -> Result<Enqueued, Error> {
        let job = job.into();
        let (subject, headers) = (job.subject_or(&self.subject), job.headers()?);
        subject::check_publishable("job's subject", subject)?;
        if !subject::matches(&self.subject, subject) {
            return Err(Error::Config(format!(
                "the job's subject {subject:?} is not the queue's, which is {:?}",
                self.subject
            )));
        }
        let (size, limit) = (job.size(), self.largest_job(HEADROOM));
        if size > limit {
            return Err(Error::Config(format!(
                "the job has {size} bytes, and only {limit} fit in a dead letter: store its data elsewhere, or raise the server's max_payload"
            )));
        }
        for _ in 0..TRIES_OF_A_TAKEN_ID {
            match api::publish(&self.jetstream, subject, headers.clone(), job.body()).await? {
                Published::IdTaken => sleep(TRY_AGAIN_AFTER).await,
                Published::Stored(ack) => {
                    return Ok(Enqueued {
                        sequence: ack.sequence,
                        duplicate: ack.duplicate,
                    });
                }
            }
        }
        let cause = "the stream remembers its id from a job that it refused: use another id";
        Err(api::not_stored(subject, cause))
    }

    /// Starts to set up a worker for the queue.
    pub fn worker(&self) -> Builder {
        Worker::builder(&self.jetstream, &self.stream, &self.consumer)
            .dead_letter_subject(&self.dead_letter_subject)
    }

    /// The jobs that its workers have given up.
    ///
    /// # Errors
    ///
    /// As for [`DeadLetters::open`].
    pub async fn dead_letters(&self) -> Result<DeadLetters, Error> {
        DeadLetters::open(&self.jetstream, &self.dead_letter_subject).await
    }

    fn largest_job(&self, headroom: usize) -> usize {
        let max_payload = self.jetstream.client().max_payload();
        max_payload.saturating_sub(headroom).max(max_payload / 2)
    }
}

/// A queue's names and settings, from [`Queue::builder`].
///
/// # Examples
///
/// ```no_run
/// # use workyard_nats::{Error, NewJob, Queue, async_nats::jetstream::Context};
/// # async fn example(jetstream: Context) -> Result<(), Error> {
/// let queue = Queue::builder(&jetstream, "MAIL").subject("mail.>").replicas(3).create().await?;
/// queue.enqueue(NewJob::new("order 7").subject("mail.receipt")).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until `create` is awaited"]
pub struct QueueBuilder {
    queue: Queue,
    dead_letter_stream: String,
    replicas: Option<usize>,
    ack_wait: Duration,
    duplicate_window: Duration,
}

impl QueueBuilder {
    /// The subject of its jobs, which may have wildcards. The default is `jobs.` and its name.
    pub fn subject(mut self, subject: impl Into<String>) -> Self {
        self.queue.subject = subject.into();
        self
    }

    /// The name of its consumer. The default is `workers`.
    pub fn consumer(mut self, name: impl Into<String>) -> Self {
        self.queue.consumer = name.into();
        self
    }

    /// The subject of its dead letters. The default is `dead.` and its name.
    pub fn dead_letter_subject(mut self, subject: impl Into<String>) -> Self {
        self.queue.dead_letter_subject = subject.into();
        self
    }

    /// The name of the stream to make if none stores the dead letters. The default is the queue's
    /// name and `_DEAD`.
    pub fn dead_letter_stream(mut self, name: impl Into<String>) -> Self {
        self.dead_letter_stream = name.into();
        self
    }

    /// How many servers keep each message, from 1 to 5. The default is as many as the cluster
    /// advertises to the client, up to 3.
    pub fn replicas(mut self, replicas: usize) -> Self {
        self.replicas = Some(replicas);
        self
    }

    /// How long the jobs of a worker that has died wait for another. It does not limit how long a job
    /// runs. The default is 30 seconds.
    pub fn ack_wait(mut self, time: Duration) -> Self {
        self.ack_wait = time;
        self
    }

    /// How long the stream remembers a job's [id](NewJob::id). The default is 2 minutes.
    pub fn duplicate_window(mut self, time: Duration) -> Self {
        self.duplicate_window = time;
        self
    }

    /// Makes whichever of the queue's streams and consumer are missing, and checks them as a worker
    /// would. It changes nothing that exists, so every process can call it at each start.
    ///
    /// The streams are kept in files, and drop no job or dead letter for its age or to make room.
    /// Jobs that wait for a retry never hold up new ones.
    ///
    /// # Errors
    ///
    /// - [`Error::Config`] if a name or a setting cannot work, or the broker refuses it.
    /// - [`Error::Config`] if the stream or consumer exists and does not take the queue's subject, or
    ///   [`Builder::build`] would refuse what exists.
    /// - [`Error::Unavailable`] if JetStream does not answer.
    pub async fn create(self) -> Result<Queue, Error> {
        self.check()?;
        let Queue {
            jetstream,
            stream,
            subject,
            dead_letter_subject,
            ..
        } = &self.queue;
        let largest_job = self.queue.largest_job(HEADROOM / 2);
        let jobs = stream::Config {
            retention: RetentionPolicy::WorkQueue,
            max_message_size: largest_job.try_into().unwrap_or(i32::MAX),
            duplicate_window: self.duplicate_window,
            ..self.stream_config(stream, subject)
        };
        if !api::ensure_stream(jetstream, &jobs).await?.stores(subject) {
            return Err(Error::Config(format!(
                "the stream {stream:?} exists, and does not store {subject:?}: set the queue's subject"
            )));
        }
        if (api::stream_of(jetstream, dead_letter_subject).await?).is_none() {
            let dead = self.stream_config(&self.dead_letter_stream, dead_letter_subject);
            api::ensure_stream(jetstream, &dead).await?;
        }
        let consumer = self.ensure_consumer().await?;
        if !consumer.latest().selects(subject) {
            return Err(Error::Config(format!(
                "the consumer {:?} exists, and does not deliver {subject:?}: set the queue's subject",
                consumer.name()
            )));
        }
        let dead_letters = self.queue.dead_letters().await?;
        dead_letters.check_for(&consumer).await?;
        // Making this now lets a worker do without the permission to make streams.
        _ = Ledger::new(&consumer).open().await;
        Ok(self.queue)
    }

    /// Takes the queue to exist, and asks the broker nothing. This suits a program whose only
    /// permission is to publish jobs.
    ///
    /// # Errors
    ///
    /// [`Error::Config`] if a name or a setting cannot work.
    pub fn existing(self) -> Result<Queue, Error> {
        self.check()?;
        Ok(self.queue)
    }

    fn check(&self) -> Result<(), Error> {
        let queue = &self.queue;
        subject::check_name("stream", &queue.stream)?;
        subject::check_name("stream", &self.dead_letter_stream)?;
        subject::check_name("consumer", &queue.consumer)?;
        subject::check_filter(&queue.subject)?;
        subject::check_publishable("dead-letter subject", &queue.dead_letter_subject)?;
        let is_bad = |time: Duration| time.is_zero() || time > LONGEST_DELAY;
        let problem = if subject::matches(&queue.subject, &queue.dead_letter_subject) {
            "the queue's subject covers its dead-letter subject: choose another for one of them"
        } else if self.replicas.is_some_and(|count| !(1..=5).contains(&count)) {
            "replicas must be from 1 to 5"
        } else if is_bad(self.ack_wait) {
            "ack_wait must be above 0 and at most a year"
        } else if is_bad(self.duplicate_window) {
            "duplicate_window must be above 0 and at most a year"
        } else {
            return Ok(());
        };
        Err(Error::Config(problem.into()))
    }

    fn stream_config(&self, name: &str, subject: &str) -> stream::Config {
        let servers = self.queue.jetstream.client().server_info().connect_urls;
        stream::Config {
            name: name.into(),
            subjects: vec![subject.into()],
            discard: DiscardPolicy::New,
            num_replicas: self.replicas.unwrap_or(servers.len().clamp(1, 3)),
            ..Default::default()
        }
    }

    async fn ensure_consumer(&self) -> Result<Consumer, Error> {
        let Queue {
            jetstream,
            stream,
            consumer: name,
            ..
        } = &self.queue;
        match Consumer::find(jetstream, stream, name).await {
            Err(Error::NoConsumer { .. }) => {}
            found => return found,
        }
        let config = pull::Config {
            durable_name: Some(name.clone()),
            ack_wait: self.ack_wait,
            // A job that waits for its retry counts against this, and each worker has its own bound.
            max_ack_pending: -1,
            ..Default::default()
        };
        let subject = format!("CONSUMER.CREATE.{stream}.{name}");
        let body = json!({ "stream_name": stream, "config": config.into_consumer_config() });
        let created = api::request::<Value>(jetstream, subject, &body).await?;
        match (Consumer::find(jetstream, stream, name).await, created) {
            (Err(Error::NoConsumer { .. }), Err(refusal)) => Err(Error::Config(format!(
                "the broker refused to make the consumer {name:?}: {refusal}"
            ))),
            (found, _) => found,
        }
    }
}
