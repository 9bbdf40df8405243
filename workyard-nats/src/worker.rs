//! Setting a worker up, and running it.

use std::convert::Infallible;
use std::fmt;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::Context;
use futures_util::future::{join, join3};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::sleep;
use workyard::{TaskBuilder, Workload};

use crate::ack::{self, Acker};
use crate::consumer::Consumer;
use crate::dead_letters::DeadLetters;
use crate::delivery::{Deliveries, Stop};
use crate::error::{Error, HandlerError};
use crate::held::Held;
use crate::intake::Intake;
use crate::ledger::Ledger;
use crate::message::Message;
use crate::metrics::Metrics;
use crate::places::Places;
use crate::retry::Retry;
use crate::stall::Stall;
use crate::task::{Options, Recipe};
use crate::upkeep;
use crate::verdict::Verdicts;

/// How long a worker that is out of time to stop still has to give its jobs back.
const GIVE_BACK_WITHIN: Duration = Duration::from_secs(3);

/// A worker remembers as many finished jobs as it can hold, within these bounds.
const REMEMBERED: (usize, usize) = (1024, 65_536);

/// Feeds one workload from one JetStream consumer. It keeps the workload's pool open.
///
/// The [crate's guide](crate) has a whole program.
#[must_use = "a worker does nothing until `run_until` is awaited"]
pub struct Worker {
    recipe: Recipe,
    verdicts: Verdicts,
    places: Places,
    stop_within: Option<Duration>,
}

impl Worker {
    /// Starts to set up a worker for the durable pull consumer `consumer` of `stream`.
    /// [`Queue::worker`](crate::Queue::worker) does so for a queue.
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
            run_within: None,
            stop_within: None,
            metrics: |_, _| Metrics::default(),
        }
    }

    /// Handles messages until `stop` is ready or the pool shuts down. Then it stops pulling, gives
    /// back the messages that have not started, and waits for the rest, for at most
    /// [`stop_within`](Builder::stop_within). It does not wait for a handler that is past its
    /// [deadline](Builder::run_within). It leaves the pool open.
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
            recipe,
            verdicts,
            places,
            stop_within,
        } = self;
        let (consumer, metrics) = (verdicts.consumer.clone(), verdicts.metrics.clone());
        let steps = Stop::default();
        let stall = Arc::new(Stall::new(places.workload().clone(), steps.begun.clone()));
        let upkeep = keep_up(&verdicts, stall.clone());
        let (deliveries, driver) = Deliveries::new(
            recipe,
            verdicts,
            places.clone(),
            stall.clone(),
            steps.clone(),
        );

        let mut result = Ok(());
        let intake = async {
            let (consumer, metrics) = (consumer.clone(), metrics.clone());
            let stopping = steps.begun.clone();
            let intake = Intake::new(consumer, places, deliveries, stall, metrics, stopping);
            result = async { intake.await?.run().await }.await;
        };
        tokio::select! {
            biased;
            () = time_to_stop(stop, stop_within, &steps) => {}
            _ = join(intake, driver) => {}
            never = upkeep => match never {},
        }
        upkeep::set_levels(&consumer, &metrics);
        result
    }
}

/// All that goes on beside the deliveries.
fn keep_up(verdicts: &Verdicts, stall: Arc<Stall>) -> impl Future<Output = Infallible> + use<> {
    let (consumer, metrics) = (verdicts.consumer.clone(), verdicts.metrics.clone());
    let (acker, held) = (verdicts.acker.clone(), verdicts.held.clone());
    let ledger = verdicts.ledger.clone();
    async move {
        // Unlike `select!`, this polls only the chores that have been woken.
        let chores = FuturesUnordered::from_iter([
            acker.run().boxed(),
            stall.watch().boxed(),
            upkeep::report_progress(&consumer, &held).boxed(),
            upkeep::refresh(&consumer).boxed(),
            upkeep::report_levels(&consumer, &metrics).boxed(),
            upkeep::reopen(&ledger, &consumer).boxed(),
        ]);
        chores.count().await;
        pending().await
    }
}

/// Takes a worker through the steps of stopping, and is ready when it must end whatever is left.
async fn time_to_stop(stop: impl Future<Output = ()>, limit: Option<Duration>, steps: &Stop) {
    steps.begun.run_until_cancelled(stop).await;
    steps.begun.cancel();
    match limit {
        Some(limit) => sleep(limit).await,
        None => pending().await,
    }
    tracing::warn!("the time to stop is up, so the jobs that are still running are given back");
    steps.out_of_time.cancel();
    sleep(GIVE_BACK_WITHIN).await;
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("stream", &self.verdicts.consumer.stream())
            .field("consumer", &self.verdicts.consumer.name())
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
    run_within: Option<Duration>,
    stop_within: Option<Duration>,
    metrics: fn(&str, &str) -> Metrics,
}

impl Builder {
    /// Where a message goes after its last attempt. A stream must store this subject. The default is
    /// `dead.` and the name of the worker's stream.
    pub fn dead_letter_subject(mut self, subject: impl Into<String>) -> Self {
        self.dead_letter_subject = subject.into();
        self
    }

    /// A job that fails this many times becomes a dead letter. The default is 5.
    ///
    /// An error, a panic and a missed [deadline](Self::run_within) are failures. Being given back,
    /// or being in a process that dies, is not. A job that has twice been in such a process runs
    /// alone in its next, and a crash then counts. So a job that aborts its process becomes a dead
    /// letter after `attempts + 2` crashes, or 4 if that is more. It stays alone for 10 seconds, and ten
    /// times as long after each crash, so one that crashes later than that takes a few more.
    ///
    /// The counts are kept in a stream that the worker makes, named as its own with `_ATTEMPTS` at
    /// the end. If it cannot, it warns. Once that has lasted too long to be an election, it counts each
    /// delivery as a failure, and gives up a job that is still unsettled 20 deliveries after its last
    /// attempt.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.retry.max_attempts = attempts;
        self
    }

    /// The delay after a first failure, which doubles with each failure up to `max`. The defaults are
    /// 1 and 60 seconds. The message waits in the broker.
    ///
    /// Each delay is then made up to a quarter longer at random, so that jobs which failed together
    /// do not come back together. None exceeds a year.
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

    /// Gives each run of the handler a deadline. The default is none.
    ///
    /// At the deadline the task is [asked to stop](workyard::TaskBuilder::run_within). If the handler
    /// has not returned half a second later, the job has failed, and the handler's result is ignored.
    /// Its thread stays taken. If that leaves the workload's queue standing still, the worker gives
    /// back the jobs in it, and pulls no more until a thread is free.
    ///
    /// # Examples
    ///
    /// ```
    /// # use std::time::Duration;
    /// # fn example(builder: workyard_nats::Builder) -> workyard_nats::Builder {
    /// builder.run_within(Duration::from_secs(300)).stop_within(Duration::from_secs(25))
    /// # }
    /// ```
    pub fn run_within(mut self, time: Duration) -> Self {
        self.run_within = Some(time);
        self
    }

    /// How long a stopping worker waits for running handlers. The default is no limit.
    ///
    /// After that it asks them to stop, and gives their jobs back at no cost to their attempts.
    /// [`Worker::run_until`] returns at most 3 seconds later, even if the broker is away.
    pub fn stop_within(mut self, time: Duration) -> Self {
        self.stop_within = Some(time);
        self
    }

    /// Reports the worker through the [`metrics`](::metrics) crate. Needs the `metrics` feature.
    ///
    /// Every series has the labels `stream` and `consumer`, and its name starts with `workyard_nats_`.
    ///
    /// | Series | Counts |
    /// |---|---|
    /// | `jobs_total` | deliveries by `outcome`, as below |
    /// | `retries_total` | failed jobs that were left in their stream to run again |
    /// | `dead_letters_total` | dead letters stored |
    /// | `dead_letter_errors_total` | times that one could not be stored |
    /// | `unconfirmed_acks_total` | acknowledgements that were given up |
    /// | `pull_errors_total` | times that pulling was paused, because the broker was silent or refused |
    /// | `backlog` | jobs that the consumer has yet to deliver to any worker |
    /// | `unacknowledged` | jobs that any worker holds, or that wait for a retry |
    /// | `connected` | 1 while the client is connected, and else 0 |
    ///
    /// | Outcome | Means that the job |
    /// |---|---|
    /// | `succeeded`, `failed` | returned `Ok`; returned an error or panicked |
    /// | `overran` | was still running past its [deadline](Self::run_within) |
    /// | `crashed` | was given up without running, because it crashes its process |
    /// | `given_back` | was returned by a worker that stopped or was stuck |
    /// | `postponed` | did not run, as when its task expired, and comes back after a delay |
    ///
    /// The two counts of the consumer's jobs are the same for all of its workers, and are renewed at
    /// least every 5 seconds while the broker answers. Install the recorder before
    /// [`build`](Self::build). The crate's `alerts.yml` has rules for Prometheus.
    #[cfg(feature = "metrics")]
    pub fn metrics(mut self) -> Self {
        self.metrics = Metrics::register;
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

    /// Checks the settings against the broker, and makes the stream that counts
    /// [attempts](Self::max_attempts) if it is missing. It pulls nothing yet.
    ///
    /// `handler` runs as a task of `workload`, and may block. It can get the same message more than
    /// once, even in two processes at the same time. It runs in an `INFO` span named `job`, with the
    /// fields `stream`, `subject`, `sequence` and `deliveries`.
    ///
    /// # Errors
    ///
    /// - [`Error::NoStream`] or [`Error::NoConsumer`] if one is missing.
    /// - [`Error::Config`] if the consumer is not a durable pull consumer with explicit
    ///   acknowledgements, or sets `max_deliver`, `backoff`, `headers_only` or `priority_groups`.
    /// - [`Error::Config`] if no stream would keep a dead letter, or the consumer would read it.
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
        let consumer = Arc::new(consumer);
        let dead_letters = DeadLetters::open(&self.jetstream, self.dead_letter_subject).await?;
        let ledger = Ledger::new(&consumer);
        // A missing permission makes each of these wait for an answer, so they wait together.
        let (checked, _, ()) = join3(
            dead_letters.check_for(&consumer),
            ledger.open(),
            ack::check_permission(&consumer),
        )
        .await;
        checked?;
        let remembered = self.max_in_flight.clamp(REMEMBERED.0, REMEMBERED.1);
        Ok(Worker {
            recipe: Recipe {
                handler: Arc::new(handler),
                options: self.options,
                run_within: self.run_within,
            },
            verdicts: Verdicts {
                retry: self.retry,
                ledger: Arc::new(ledger),
                dead_letters,
                held: Arc::new(Held::new(remembered)),
                acker: Arc::new(Acker::new(consumer.clone(), self.max_in_flight)),
                metrics: (self.metrics)(&self.stream, &self.consumer),
                consumer,
            },
            places: Places::new(workload.clone(), self.max_in_flight),
            stop_within: self.stop_within,
        })
    }

    fn problem(&self) -> Option<&'static str> {
        Some(if self.retry.max_attempts == 0 {
            "max_attempts is 0: use 1 for no retries"
        } else if self.max_in_flight == 0 {
            "max_in_flight is 0: use at least 1"
        } else if self.run_within == Some(Duration::ZERO) {
            "run_within is 0: leave it unset for no deadline"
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
            .field("run_within", &self.run_within)
            .field("stop_within", &self.stop_within)
            .finish_non_exhaustive()
    }
}
