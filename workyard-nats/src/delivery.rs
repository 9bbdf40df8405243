//! The life of each delivery, from its receipt until the broker knows its outcome.

use std::convert::identity;
use std::sync::Arc;
use std::time::Duration;

use async_nats::Client;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::poll_fn;
use tokio::sync::{Notify, OwnedSemaphorePermit, mpsc};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use workyard::Permit;

use crate::ack::Acker;
use crate::dead_letter::DeadLetters;
use crate::message::Message;
use crate::places::{Place, Places};
use crate::retry::Retry;
use crate::task::{Handler, Options, Outcome, Task};

/// How long a stopping worker goes on trying to get an acknowledgement confirmed.
const LAST_ACK_WITHIN: Duration = Duration::from_secs(5);

/// What a worker does with its messages.
pub(crate) struct Settings {
    pub(crate) handler: Arc<Handler>,
    pub(crate) options: Box<Options>,
    pub(crate) retry: Retry,
    pub(crate) dead_letters: DeadLetters,
}

/// Accepts deliveries. It is dropped once no pull is open, and that gives back what has not started.
pub(crate) struct Deliveries {
    shared: Arc<Shared>,
    accepted: mpsc::UnboundedSender<BoxFuture<'static, ()>>,
}

struct Shared {
    settings: Settings,
    client: Client,
    places: Places,
    stopping: CancellationToken,
    /// Cancelled when the worker's last pull has ended. A message that was given back any sooner
    /// could come straight back to that pull.
    pulls_ended: CancellationToken,
    unconfirmed_ack: Notify,
}

/// A message's task, or its outcome if it got none, and its unit of `max_in_flight`.
type Started = (Result<Task, Outcome>, Option<OwnedSemaphorePermit>);

/// What the broker is told.
enum Verdict {
    Ack,
    Retry(Duration),
    GiveBack,
}

impl Deliveries {
    /// Also returns the driver, which runs the deliveries. That ends when `Self` is dropped and all are
    /// settled. Once `stopping` is cancelled, no more handlers start.
    pub(crate) fn new(
        settings: Settings,
        client: Client,
        places: Places,
        stopping: CancellationToken,
    ) -> (Self, impl Future<Output = ()>) {
        let shared = Shared {
            settings,
            client,
            places,
            stopping,
            pulls_ended: CancellationToken::new(),
            unconfirmed_ack: Notify::new(),
        };
        let (accepted, mut in_flight) = mpsc::unbounded_channel();
        // One future runs them all, so that tasks which end together wake the runtime once.
        let driver = poll_fn(move |cx| in_flight.poll_recv(cx)).for_each_concurrent(None, identity);
        (
            Self {
                shared: Arc::new(shared),
                accepted,
            },
            driver,
        )
    }

    /// Takes charge of a message. One that came after its pull was given up has no place, and waits
    /// for one.
    pub(crate) fn accept(
        &self,
        message: Message,
        place: Option<Place>,
        progress_interval: Duration,
    ) {
        let message = Arc::new(message);
        // Submitting here, and not in the driver, keeps the broker's order.
        let started = place.map(|place| self.shared.start(place, &message));
        let delivery = self
            .shared
            .clone()
            .deliver(message, started, progress_interval);
        // The driver outlives this sender.
        _ = self.accepted.send(Box::pin(delivery));
    }

    /// Is ready the next time that an acknowledgement goes unconfirmed.
    pub(crate) fn unconfirmed_ack(&self) -> impl Future<Output = ()> + use<> {
        let shared = self.shared.clone();
        async move { shared.unconfirmed_ack.notified().await }
    }
}

impl Drop for Deliveries {
    fn drop(&mut self) {
        self.shared.stopping.cancel();
        self.shared.pulls_ended.cancel();
    }
}

impl Shared {
    /// Every message allocates this future, so the rare paths in it are boxed to keep it small.
    async fn deliver(
        self: Arc<Self>,
        message: Arc<Message>,
        started: Option<Started>,
        progress_interval: Duration,
    ) {
        let acker = Acker::new(&self.client, message.ack_subject().clone());
        let work = async {
            let (task, in_flight) = match started {
                Some(started) => started,
                None => Box::pin(self.start_late(&message)).await,
            };
            let outcome = match task {
                Ok(task) => task.outcome(&self.stopping).await,
                Err(outcome) => outcome,
            };
            (self.judge(&message, outcome).await, in_flight)
        };
        // The reports end before the verdict is sent, because one would replace a retry's delay.
        let (verdict, _in_flight) = tokio::select! {
            biased;
            done = work => done,
            never = acker.report_progress(progress_interval) => match never {},
        };
        match verdict {
            Verdict::Ack => self.ack(&acker, message.sequence()).await,
            Verdict::Retry(delay) => acker.nak(Some(delay)).await,
            Verdict::GiveBack => acker.nak(None).await,
        }
    }

    fn start(&self, place: Place, message: &Arc<Message>) -> Started {
        (self.submit(place.permit, message), Some(place.in_flight))
    }

    async fn start_late(&self, message: &Arc<Message>) -> Started {
        match self
            .stopping
            .run_until_cancelled(self.places.reserve())
            .await
        {
            Some(Some(place)) => self.start(place, message),
            _ => (Err(Outcome::NotStarted), None),
        }
    }

    fn submit(&self, permit: Permit, message: &Arc<Message>) -> Result<Task, Outcome> {
        let Settings {
            handler,
            options,
            retry,
            ..
        } = &self.settings;
        if self.stopping.is_cancelled() {
            return Err(Outcome::NotStarted);
        }
        if retry.is_exhausted(message.deliveries()) {
            return Err(Outcome::Failed(format!(
                "it was delivered {} times and never settled: it may crash its worker",
                message.deliveries()
            )));
        }
        Task::submit(permit, message, handler, options)
    }

    async fn judge(&self, message: &Message, outcome: Outcome) -> Verdict {
        let (sequence, deliveries) = (message.sequence(), message.deliveries());
        let retry = || Verdict::Retry(self.settings.retry.delay_after(deliveries));
        let reason = match outcome {
            Outcome::Succeeded => return Verdict::Ack,
            // A handler that `shutdown_now` interrupts has not failed on its message.
            Outcome::NotStarted | Outcome::Interrupted(_) if self.places.is_shut_down() => {
                return self.give_back().await;
            }
            Outcome::NotStarted if self.stopping.is_cancelled() => return self.give_back().await,
            // The task expired or was evicted, and would be again if it came back at once.
            Outcome::NotStarted => return retry(),
            Outcome::Failed(reason) | Outcome::Interrupted(reason) => reason,
        };
        if !self.settings.retry.is_last(deliveries) {
            tracing::warn!(
                sequence,
                deliveries,
                reason,
                "a message failed, and will be tried again"
            );
            return retry();
        }
        match Box::pin(self.settings.dead_letters.store(message, &reason)).await {
            Ok(()) => {
                tracing::error!(
                    sequence,
                    deliveries,
                    reason,
                    "a message became a dead letter"
                );
                Verdict::Ack
            }
            Err(error) => {
                tracing::error!(sequence, reason, %error, "a dead letter was not stored, so its message will be tried again");
                retry()
            }
        }
    }

    async fn give_back(&self) -> Verdict {
        self.stopping.cancel();
        self.pulls_ended.cancelled().await;
        Verdict::GiveBack
    }

    async fn ack(&self, acker: &Acker<'_>, sequence: u64) {
        let out_of_time = async {
            self.stopping.cancelled().await;
            sleep(LAST_ACK_WITHIN).await;
        };
        tokio::select! {
            biased;
            () = acker.ack(|| self.unconfirmed_ack.notify_waiters()) => {}
            () = out_of_time => tracing::warn!(sequence, "an acknowledgement was not confirmed, so its message may run again"),
        }
    }
}
