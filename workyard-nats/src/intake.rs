//! Pulling as many messages as there are places for.
//!
//! One pull is open at a time, and it holds a place for each message that it asks for. Other
//! submitters cannot use those places, so a pull asks for no more than the broker last said it had.
//! With no backlog it asks for one, and waits long only if that leaves the workload a free place.
//!
//! A message's count of the backlog leaves out redeliveries, so after one of those a pull may also ask
//! for as many as are unacknowledged.
//!
//! Every pull expires, and a stopping worker waits for that. Unsubscribing would leave the pull on
//! the server, and nats-server 2.9 moves the consumer back by one message if it picks such a pull
//! for a redelivery. It does the same with a pull that has only just expired.

use std::iter::from_fn;
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_nats::{StatusCode, Subject, Subscriber};
use futures_util::StreamExt;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::consumer::{Consumer, Generation};
use crate::delivery::Deliveries;
use crate::error::Error;
use crate::message::Delivered;
use crate::metrics::{Count, Metrics};
use crate::places::{Place, Places};
use crate::retry::History;
use crate::stall::Stall;
use crate::{api, isolation};

/// How long a pull waits when the broker had a backlog, which other workers may have taken since.
const BACKLOG_WAIT: Duration = Duration::from_millis(250);
/// How long a pull waits when the broker had none. Such a pull begins as a message arrives, and so
/// does the delay of one that fails at once. A round time would often have both end together.
const IDLE_WAIT: Duration = Duration::from_millis(850);
/// How long it waits instead if it holds the workload's last free place. A much shorter pull
/// could expire before a busy server has looked at it.
const LAST_PLACE_WAIT: Duration = Duration::from_millis(50);
/// The least time from the start of a pull that got nothing to the start of the next.
const EMPTY_PULL_PERIOD: Duration = Duration::from_millis(200);
/// How long a pull may be silent after its expiry, or after a message, before it counts as lost.
const LOST_AFTER: Duration = Duration::from_secs(1);
/// A pull that takes this long has shown the round trip to a distant broker. A quicker one is not worth
/// a timer, and a slower one has probably waited for its message.
const DISTANT: Range<Duration> = Duration::from_millis(5)..Duration::from_millis(200);
const SHUTDOWN_CHECK_PERIOD: Duration = Duration::from_millis(250);

const MAX_PULL_MESSAGES: usize = 256;
/// By default, the server disconnects a client that it has 64 MiB waiting for.
const MAX_PULL_BYTES: usize = 16 << 20;

pub(crate) struct Intake {
    consumer: Arc<Consumer>,
    /// When the last pull was sent, and the consumer's generation then.
    last_pull: (Instant, Generation),
    places: Places,
    deliveries: Deliveries,
    stall: Arc<Stall>,
    metrics: Metrics,
    stopping: CancellationToken,
    /// A workload tells of its shutdown only to those who wait for a place, so other waits ask.
    shutdown_checks: Interval,
    /// Gets the answers to all pulls, so that a message that comes late is not lost.
    inbox: Subscriber,
    inbox_prefix: String,
    pulls: u64,
}

/// How a pull ended.
#[must_use]
enum Pulled {
    /// It got messages, and the broker has `more` that one pull can ask for.
    Messages {
        more: usize,
        /// Whether the last of them has its history read before it starts.
        reads_history: bool,
    },
    Nothing,
    /// The broker did not answer, or answered with an error.
    Failed(String),
}

impl Intake {
    pub(crate) async fn new(
        consumer: Arc<Consumer>,
        places: Places,
        deliveries: Deliveries,
        stall: Arc<Stall>,
        metrics: Metrics,
        stopping: CancellationToken,
    ) -> Result<Self, Error> {
        let client = consumer.jetstream().client();
        let inbox_prefix = client.new_inbox();
        let inbox = client
            .subscribe(format!("{inbox_prefix}.*"))
            .await
            .map_err(|_| Error::Closed)?;
        let mut shutdown_checks = interval(SHUTDOWN_CHECK_PERIOD);
        shutdown_checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            last_pull: (Instant::now(), consumer.generation()),
            consumer,
            places,
            deliveries,
            stall,
            metrics,
            stopping,
            shutdown_checks,
            inbox,
            inbox_prefix,
            pulls: 0,
        })
    }

    /// Pulls until the worker stops or the pool shuts down. It leaves no pull open.
    pub(crate) async fn run(mut self) -> Result<(), Error> {
        let places = self.places.clone();
        let (mut backlog, mut group) = (0, None);
        while let Some(first) = self.first_place().await? {
            let limit = self.consumer.latest().max_batch().min(places.max_batch());
            let count = backlog.min(limit).max(1);
            let mut reserved = vec![first];
            if let Some((size, deadline)) = group.take() {
                let gathered = timeout_at(deadline, places.gather(&mut reserved, count.min(size)));
                if self.between_pulls(gathered).await?.is_none() {
                    break;
                }
            }
            let wanted = count - reserved.len();
            reserved.extend(from_fn(|| places.reserve_now()).take(wanted));
            let wait = match backlog {
                0 if places.workload_has_room() => IDLE_WAIT,
                0 => LAST_PLACE_WAIT,
                _ => BACKLOG_WAIT,
            };
            let start = Instant::now();
            backlog = 0;
            let size = reserved.len();
            match self.pull(reserved, wait).await? {
                Pulled::Messages {
                    more,
                    reads_history,
                } => {
                    backlog = more;
                    // Such jobs spend a second round trip in their places, and then start together.
                    // A pull for the first place that they free would cost the others a third.
                    let round_trip = start.elapsed();
                    if reads_history && size < count && DISTANT.contains(&round_trip) {
                        let spare = from_fn(|| places.reserve_now()).take(count - size);
                        let size = size + Vec::from_iter(spare).len();
                        group = Some((size, Instant::now() + round_trip * 3 / 2));
                    }
                }
                Pulled::Nothing => {
                    self.between_pulls(sleep(EMPTY_PULL_PERIOD.saturating_sub(start.elapsed())))
                        .await?;
                }
                Pulled::Failed(cause) => self.recover(&cause).await?,
            }
        }
        Ok(())
    }

    /// Waits for room for one message. Gives `None` if the worker stops or the pool shuts down.
    async fn first_place(&mut self) -> Result<Option<Place>, Error> {
        let places = self.places.clone();
        loop {
            // Unconfirmed messages can use up `max_in_flight`, and then no pull would find out that
            // the consumer is gone.
            let broker_away = self.deliveries.broker_away();
            // A job that was pulled while a suspect runs would only wait, and be lost in its crash.
            let place = async {
                isolation::suspects_done().await;
                places.reserve().await
            };
            let reserved = async {
                tokio::select! {
                    biased;
                    place = place => Ok(place),
                    () = broker_away => Err("an acknowledgement found no consumer"),
                }
            };
            match self.between_pulls(reserved).await? {
                Some(Ok(Some(place))) if self.stall.has_begun() => {
                    self.outlast_stall(place).await?
                }
                Some(Ok(place)) => return Ok(place),
                Some(Err(cause)) => self.recover(cause).await?,
                None => return Ok(None),
            }
        }
    }

    /// Waits until the workload has a thread to run an empty task.
    async fn outlast_stall(&mut self, place: Place) -> Result<(), Error> {
        let ran = async {
            match place.permit.submit(|| ()) {
                Ok(task) => task.cancel_on_drop().await.is_ok(),
                Err(_) => false,
            }
        };
        if self.between_pulls(ran).await? == Some(true) {
            self.stall.end();
        } else {
            self.between_pulls(sleep(EMPTY_PULL_PERIOD)).await?;
        }
        Ok(())
    }

    async fn pull(&mut self, mut reserved: Vec<Place>, wait: Duration) -> Result<Pulled, Error> {
        self.pulls += 1;
        self.last_pull = (Instant::now(), self.consumer.generation());
        let reply = Subject::from(format!("{}.{}", self.inbox_prefix, self.pulls));
        let mut deadline = Instant::now() + wait + LOST_AFTER;
        let request = self.consumer.pull(reserved.len(), wait, reply.clone());
        match timeout_at(deadline, request).await {
            Ok(sent) => sent?,
            Err(_) => return Ok(Pulled::Failed("a pull could not be sent".into())),
        }
        let (mut pulled, mut largest) = (Pulled::Nothing, 1);
        let others_unacknowledged = self.consumer.latest().unacknowledged().saturating_sub(1);
        while !reserved.is_empty() {
            let Ok(answer) = timeout_at(deadline, self.inbox.next()).await else {
                let (stream, name) = (self.consumer.stream(), self.consumer.name());
                let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{name}");
                return Ok(Pulled::Failed(api::silence(&subject)));
            };
            let answer = answer.ok_or(Error::Closed)?;
            // A stored message can have a status in its headers too, but only it has a reply subject.
            match answer.status.filter(|_| answer.reply.is_none()) {
                // Only a status names its pull. A message has the subject that it was published to.
                Some(_) if answer.subject != reply => {}
                Some(StatusCode::TIMEOUT | StatusCode::NOT_FOUND) => break,
                Some(status) => {
                    let description = answer.description.unwrap_or_default();
                    return Ok(Pulled::Failed(format!("a pull got {status} {description}")));
                }
                None => {
                    let Some(delivered) = self.parse(answer) else {
                        continue;
                    };
                    largest = delivered.size.max(largest);
                    let limit = (MAX_PULL_BYTES / largest).clamp(1, MAX_PULL_MESSAGES);
                    // Redeliveries come first, so more may be due only if one fills the pull.
                    let mut more = delivered.backlog;
                    if delivered.message.deliveries() > 1 && reserved.len() == 1 {
                        more = more.max(others_unacknowledged);
                    }
                    let more = usize::try_from(more).map_or(limit, |more| more.min(limit));
                    let reads_history = History::decides_admission(delivered.message.deliveries());
                    pulled = Pulled::Messages {
                        more,
                        reads_history,
                    };
                    deadline = deadline.max(Instant::now() + LOST_AFTER);
                    self.deliveries
                        .accept(delivered, self.last_pull, reserved.pop());
                }
            }
        }
        Ok(pulled)
    }

    /// Waits for the broker, so that pulls do not pile up while it is away.
    async fn recover(&mut self, cause: &str) -> Result<(), Error> {
        tracing::warn!(cause, "pulling is paused until the broker answers");
        self.metrics.count(Count::PullError);
        let consumer = self.consumer.clone();
        let found = self.between_pulls(consumer.find_again()).await?;
        found.unwrap_or(Ok(()))
    }

    /// Waits for `future` and accepts late messages meanwhile. Gives `None` if the worker stops or
    /// the pool shuts down.
    async fn between_pulls<T>(
        &mut self,
        future: impl Future<Output = T>,
    ) -> Result<Option<T>, Error> {
        let mut future = pin!(future);
        loop {
            tokio::select! {
                biased;
                answer = self.inbox.next() => {
                    if let Some(delivered) = self.parse(answer.ok_or(Error::Closed)?) {
                        self.deliveries.accept(delivered, self.last_pull, None);
                    }
                }
                () = self.stopping.cancelled() => return Ok(None),
                value = &mut future => return Ok(Some(value)),
                _ = self.shutdown_checks.tick() => {
                    if self.places.is_shut_down() {
                        self.stopping.cancel();
                    }
                }
            }
        }
    }

    /// Gives `None` for a status, and warns of anything else that is no delivery.
    fn parse(&self, answer: async_nats::Message) -> Option<Delivered> {
        let reply = answer.reply.clone()?;
        let delivered = Delivered::parse(answer, &self.inbox_prefix);
        if delivered.is_none() {
            let reply = reply.as_str();
            tracing::warn!(
                reply,
                "a message is skipped, because it cannot be acknowledged"
            );
        }
        delivered
    }
}
