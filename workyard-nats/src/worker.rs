//! Setting a worker up, and running it.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::Context;
use futures_util::future::join;
use tokio_util::sync::CancellationToken;
use workyard::{TaskBuilder, Workload};

use crate::consumer::Consumer;
use crate::dead_letter::DeadLetters;
use crate::delivery::{Deliveries, Settings};
use crate::error::{Error, HandlerError};
use crate::intake::Intake;
use crate::message::Message;
use crate::places::Places;
use crate::retry::Retry;
use crate::task::Options;

/// Feeds one workload from one JetStream consumer. It keeps the workload's pool open.
///
/// The [crate's guide](crate) has a whole program.
#[must_use = "a worker does nothing until `run_until` is awaited"]
pub struct Worker {
    jetstream: Context,
    consumer: Consumer,
    places: Places,
    settings: Settings,
}

impl Worker {
    /// Starts to set up a worker for the durable pull consumer `consumer` of `stream`.
    pub fn builder(
        jetstream: &Context,
        stream: impl Into<String>,
        consumer: impl Into<String>,
    ) -> Builder {
        let stream = stream.into();
        Builder {
            jetstream: jetstream.clone(),
            dead_letter_subject: format!("dead.{stream}"),
            stream,
            consumer: consumer.into(),
            retry: Retry {
                max_attempts: 5,
                first_delay: Duration::from_secs(1),
                max_delay: Duration::from_secs(60),
            },
            max_in_flight: 1024,
            options: Box::new(|_, task| task),
        }
    }

    /// Handles messages until `stop` is ready or the pool shuts down. Then it stops pulling, gives
    /// back the messages that have not started, and waits for the rest. It leaves the pool open.
    ///
    /// It waits out a lost connection or an election, however long. Progress is reported from the
    /// tokio runtime, which must therefore not be blocked.
    ///
    /// Dropping the future cancels its tasks and settles nothing. The broker delivers their
    /// messages again after the consumer's `ack_wait`.
    ///
    /// # Errors
    ///
    /// If the stream or consumer is deleted, the consumer is found changed to settings that
    /// [`Builder::build`] refuses, or the client is closed. Running handlers finish first.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime that has its timer enabled.
    ///
    /// # Examples
    ///
    /// ```no_run
    /// # async fn example(worker: workyard_nats::Worker) -> Result<(), workyard_nats::Error> {
    /// worker.run_until(async { _ = tokio::signal::ctrl_c().await }).await?;
    /// # Ok(()) }
    /// ```
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Self {
            jetstream,
            consumer,
            places,
            settings,
        } = self;
        let stopping = CancellationToken::new();
        let (deliveries, driver) = Deliveries::new(
            settings,
            jetstream.client(),
            places.clone(),
            stopping.clone(),
        );
        let intake = async {
            let intake = Intake::new(jetstream, consumer, places, deliveries, stopping.clone());
            intake.await?.run().await
        };
        let mut work = pin!(join(intake, driver));
        let (result, ()) = tokio::select! {
            biased;
            () = stop => {
                stopping.cancel();
                work.await
            }
            ended = &mut work => ended,
        };
        result
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("stream", &self.consumer.stream())
            .field("consumer", &self.consumer.name())
            .finish_non_exhaustive()
    }
}

/// A worker's settings, from [`Worker::builder`].
///
/// # Examples
///
/// ```no_run
/// # use std::time::Duration;
/// # use workyard_nats::{Error, Worker, async_nats::jetstream::Context};
/// # async fn example(jetstream: Context, mail: workyard::Workload) -> Result<(), Error> {
/// let worker = Worker::builder(&jetstream, "MAIL", "senders")
///     .dead_letter_subject("dead.mail")
///     .max_attempts(10)
///     .backoff(Duration::from_secs(5), Duration::from_secs(600))
///     .build(&mail, |message| Ok(println!("sent to {:?}", message.header("To"))))
///     .await?;
/// # Ok(()) }
/// ```
#[must_use = "a builder does nothing until `build` is awaited"]
pub struct Builder {
    jetstream: Context,
    stream: String,
    consumer: String,
    dead_letter_subject: String,
    retry: Retry,
    max_in_flight: usize,
    options: Box<Options>,
}

impl Builder {
    /// Where a message goes after its last attempt. A stream must store this subject. The default is
    /// `dead.` and the name of the worker's stream.
    pub fn dead_letter_subject(mut self, subject: impl Into<String>) -> Self {
        self.dead_letter_subject = subject.into();
        self
    }

    /// A message that fails on this delivery, or a later one, becomes a dead letter. The default is 5.
    ///
    /// The broker also counts a delivery that was given back or lost in a crash. A message that is
    /// still unsettled 20 deliveries later becomes a dead letter without running.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.retry.max_attempts = attempts;
        self
    }

    /// The delay after a first failure, which doubles with each delivery up to `max`. The defaults are
    /// 1 and 60 seconds, and no delay exceeds a year. The message waits in the broker.
    pub fn backoff(mut self, first: Duration, max: Duration) -> Self {
        self.retry.first_delay = first;
        self.retry.max_delay = max;
        self
    }

    /// The most messages that the worker holds, even if the workload has more places. A message is
    /// held until the broker knows its outcome. The default is 1,024.
    pub fn max_in_flight(mut self, messages: usize) -> Self {
        self.max_in_flight = messages;
        self
    }

    /// Sets each task's tenant, order key or any other option from its message.
    ///
    /// They apply among the messages that this worker holds. A retry or another worker can still
    /// run the messages of one key out of order.
    ///
    /// `options` runs on the tokio runtime, so it must not block. A panic in it, or an invalid
    /// weight, is a failed attempt. A task that expires is delivered again after the back-off.
    ///
    /// # Examples
    ///
    /// ```
    /// # fn example(builder: workyard_nats::Builder) -> workyard_nats::Builder {
    /// builder.task_options(|message, task| {
    ///     task.tenant(message.header("Customer")).in_order(message.subject())
    /// })
    /// # }
    /// ```
    pub fn task_options(
        mut self,
        options: impl Fn(&Message, TaskBuilder<'static>) -> TaskBuilder<'static> + Send + Sync + 'static,
    ) -> Self {
        self.options = Box::new(options);
        self
    }

    /// Checks the settings against the broker. It pulls nothing yet.
    ///
    /// `handler` runs as a task of `workload`, and may block. It can get the same message more than
    /// once, even in two processes at the same time.
    ///
    /// # Errors
    ///
    /// - [`Error::NoStream`] or [`Error::NoConsumer`] if one is missing.
    /// - [`Error::Config`] if the consumer is not a durable pull consumer with explicit
    ///   acknowledgements, or sets `max_deliver`, `backoff` or `headers_only`.
    /// - [`Error::Config`] if no stream stores the dead-letter subject, or the consumer reads it.
    /// - [`Error::Config`] if a limit is 0, or the first delay is above the maximum.
    /// - [`Error::Unavailable`] if JetStream does not answer.
    pub async fn build(
        self,
        workload: &Workload,
        handler: impl Fn(&Message) -> Result<(), HandlerError> + Send + Sync + 'static,
    ) -> Result<Worker, Error> {
        if let Some(problem) = self.problem() {
            return Err(Error::Config(problem.into()));
        }
        let consumer = Consumer::find(&self.jetstream, &self.stream, &self.consumer).await?;
        let dead_letters =
            DeadLetters::open(&self.jetstream, self.dead_letter_subject, &consumer).await?;
        Ok(Worker {
            jetstream: self.jetstream,
            consumer,
            places: Places::new(workload.clone(), self.max_in_flight),
            settings: Settings {
                handler: Arc::new(handler),
                options: self.options,
                retry: self.retry,
                dead_letters,
            },
        })
    }

    fn problem(&self) -> Option<&'static str> {
        Some(if self.retry.max_attempts == 0 {
            "max_attempts is 0: use 1 for no retries"
        } else if self.max_in_flight == 0 {
            "max_in_flight is 0: use at least 1"
        } else if self.retry.first_delay > self.retry.max_delay {
            "the backoff's first delay is above its maximum: lower it, or raise the maximum"
        } else {
            return None;
        })
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("stream", &self.stream)
            .field("consumer", &self.consumer)
            .field("dead_letter_subject", &self.dead_letter_subject)
            .field("retry", &self.retry)
            .field("max_in_flight", &self.max_in_flight)
            .finish_non_exhaustive()
    }
}
