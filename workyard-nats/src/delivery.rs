//! The life of each delivery, from its receipt until the broker knows its outcome.

use std::convert::identity;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::poll_fn;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::consumer::Generation;
use crate::error::Error;
use crate::held::{Arrival, Receipt};
use crate::isolation::Turn;
use crate::message::{Delivered, Message};
use crate::metrics::Count;
use crate::places::{Place, Places};
use crate::retry::{Admission, History};
use crate::stall::Stall;
use crate::task::{Fault, Outcome, Recipe, Task};
use crate::verdict::{Case, Verdicts};

/// How long a stopping worker goes on trying to tell the broker a delivery's outcome.
const LAST_VERDICT_WITHIN: Duration = Duration::from_secs(5);

/// The steps by which a worker stops, in order.
#[derive(Clone, Default)]
pub(crate) struct Stop {
    /// No more pulls begin, and no more handlers start.
    pub(crate) begun: CancellationToken,
    /// The last pull has ended. A message that was given back any sooner could come straight back to
    /// that pull.
    pulls_ended: CancellationToken,
    /// Running handlers are no longer waited for.
    pub(crate) out_of_time: CancellationToken,
}

/// Accepts deliveries. It is dropped once no pull is open, and that gives back what has not started.
pub(crate) struct Deliveries {
    shared: Arc<Shared>,
    accepted: mpsc::UnboundedSender<BoxFuture<'static, ()>>,
}

struct Shared {
    recipe: Recipe,
    verdicts: Verdicts,
    places: Places,
    stall: Arc<Stall>,
    stop: Stop,
}

/// A job's task, or its outcome if it got none, and what it keeps until its verdict.
struct Started {
    task: Result<Task, Outcome>,
    withdraw: CancellationToken,
    _in_flight: OwnedSemaphorePermit,
    turn: Turn,
}

/// Why a job got no turn to run.
enum Unstarted {
    Withdrawn,
    Crashes,
    NoHistory(Error),
}

impl Deliveries {
    /// Also returns the driver, which runs the deliveries. That ends when `Self` is dropped and all are
    /// settled.
    pub(crate) fn new(
        recipe: Recipe,
        verdicts: Verdicts,
        places: Places,
        stall: Arc<Stall>,
        stop: Stop,
    ) -> (Self, impl Future<Output = ()>) {
        let shared = Arc::new(Shared {
            recipe,
            verdicts,
            places,
            stall,
            stop,
        });
        let (accepted, mut in_flight) = mpsc::unbounded_channel();
        // One future runs them all, so that tasks which end together wake the runtime once.
        let driver = poll_fn(move |cx| in_flight.poll_recv(cx)).for_each_concurrent(None, identity);
        (Self { shared, accepted }, driver)
    }

    /// Takes charge of a message that was `pulled` from the consumer's `generation`. One that came after
    /// its pull was given up has no place, and waits for one.
    pub(crate) fn accept(
        &self,
        delivered: Delivered,
        (pulled, generation): (Instant, Generation),
        place: Option<Place>,
    ) {
        let (shared, message) = (self.shared.clone(), delivered.message);
        let span = tracing::info_span!(
            "job",
            stream = shared.verdicts.consumer.stream(),
            subject = message.subject(),
            sequence = message.sequence(),
            deliveries = message.deliveries(),
        );
        let receipt = Receipt {
            key: message.key(),
            ack_subject: delivered.ack_subject,
            deliveries: message.deliveries(),
            generation,
            pulled,
            received: SystemTime::now(),
        };
        let delivery: BoxFuture<'static, ()> = match shared.verdicts.held.arrive(receipt) {
            Arrival::Held => return,
            Arrival::Finished(receipt) => {
                let in_flight = place.map(|place| place.in_flight);
                let repeat = async move {
                    shared
                        .before_the_end(shared.verdicts.repeated(receipt))
                        .await;
                    drop(in_flight);
                };
                Box::pin(repeat.instrument(span))
            }
            Arrival::New => {
                let message = Arc::new(message);
                // Submitting here, and not in the driver, keeps the broker's order.
                let started = span.in_scope(|| shared.start_now(&message, place));
                Box::pin(shared.deliver(Case::new(message), started).instrument(span))
            }
        };
        // The driver outlives this sender.
        _ = self.accepted.send(delivery);
    }

    /// Is ready the next time that a verdict finds no consumer.
    pub(crate) fn broker_away(&self) -> impl Future<Output = ()> + use<> {
        let acker = self.shared.verdicts.acker.clone();
        async move { acker.broker_away().await }
    }
}

impl Drop for Deliveries {
    fn drop(&mut self) {
        self.shared.stop.begun.cancel();
        self.shared.stop.pulls_ended.cancel();
    }
}

impl Shared {
    /// Every message allocates this future, so the rare paths in it are boxed to keep it small.
    async fn deliver(self: Arc<Self>, mut case: Case, started: Result<Started, Option<Place>>) {
        let started = match started {
            Ok(started) => started,
            Err(mut place) => match Box::pin(self.start_later(&mut case, &mut place)).await {
                Ok(started) => started,
                Err(why) => {
                    let _in_flight = place.map(|place| place.in_flight);
                    let verdict = Box::pin(self.judge_unstarted(case, why));
                    return self.before_the_end(verdict).await;
                }
            },
        };
        let mut turn = Some(started.turn);
        let outcome = match started.task {
            Ok(task) => {
                let mut outcome = pin!(task.outcome(&started.withdraw, &self.stop.out_of_time));
                if let Some(limit) = turn.as_ref().and_then(Turn::limit) {
                    Box::pin(self.run_alone(outcome.as_mut(), limit, &mut case, &mut turn)).await
                } else {
                    outcome.await
                }
            }
            Err(outcome) => outcome,
        };
        self.before_the_end(self.judge(case, outcome)).await;
    }

    /// Waits for a suspect, and ends its turn if it outlasts `limit`. From then on a crash could be
    /// another job's, so it no longer counts against this one.
    async fn run_alone(
        &self,
        mut outcome: Pin<&mut impl Future<Output = Outcome>>,
        limit: Duration,
        case: &mut Case,
        turn: &mut Option<Turn>,
    ) -> Outcome {
        if let Ok(outcome) = timeout(limit, &mut outcome).await {
            return outcome;
        }
        if let Err(error) = self.verdicts.acquit(case).await {
            let error = error.to_string();
            tracing::warn!(
                error,
                "a crash would now count against a job that is not alone"
            );
        }
        *turn = None;
        outcome.await
    }

    /// Gives the place back if the job has to wait for something.
    fn start_now(
        &self,
        message: &Arc<Message>,
        place: Option<Place>,
    ) -> Result<Started, Option<Place>> {
        match place {
            Some(place) if !History::decides_admission(message.deliveries()) => {
                match Turn::try_shared() {
                    Some(turn) => Ok(self.start(message, place, turn)),
                    None => Err(Some(place)),
                }
            }
            place => Err(place),
        }
    }

    /// Takes the job's place out of `place` if it starts.
    async fn start_later(
        &self,
        case: &mut Case,
        place: &mut Option<Place>,
    ) -> Result<Started, Unstarted> {
        let admitted = async {
            if place.is_none() {
                *place = Some(self.places.reserve().await.ok_or(Unstarted::Withdrawn)?);
            }
            self.admit(case).await
        };
        let withdraw = self.stall.withdrawal();
        let turn = withdraw.run_until_cancelled(admitted).await;
        let turn = turn.ok_or(Unstarted::Withdrawn)??;
        let place = place.take().ok_or(Unstarted::Withdrawn)?;
        Ok(self.start(case.message(), place, turn))
    }

    async fn admit(&self, case: &mut Case) -> Result<Turn, Unstarted> {
        let deliveries = case.message().deliveries();
        if !History::decides_admission(deliveries) {
            return Ok(Turn::shared().await);
        }
        let history = self.verdicts.history(case).await;
        let history = history.map_err(Unstarted::NoHistory)?;
        match self.verdicts.retry.admit(history, deliveries) {
            Admission::Run => Ok(Turn::shared().await),
            Admission::GiveUp => Err(Unstarted::Crashes),
            Admission::RunAlone(limit) => {
                let turn = Turn::alone(limit).await;
                tracing::info!("a job runs alone, because it may have crashed its process");
                let presumed = self.verdicts.presume_crash(case).await;
                presumed.map(|()| turn).map_err(Unstarted::NoHistory)
            }
        }
    }

    fn start(&self, message: &Arc<Message>, place: Place, turn: Turn) -> Started {
        let withdraw = self.stall.withdrawal();
        let task = match withdraw.is_cancelled() {
            true => Err(Outcome::Withdrawn),
            false => Task::submit(place.permit, message, &self.recipe),
        };
        Started {
            task,
            withdraw,
            _in_flight: place.in_flight,
            turn,
        }
    }

    async fn judge(&self, case: Case, outcome: Outcome) {
        let (count, fault) = match outcome {
            Outcome::Succeeded => {
                self.verdicts.metrics.count(Count::Succeeded);
                return self.verdicts.succeeded(case).await;
            }
            Outcome::Withdrawn => return Box::pin(self.give_back(case)).await,
            // A handler that `shutdown_now` interrupts has not failed on its message.
            Outcome::Dropped | Outcome::Interrupted(_) if self.places.is_shut_down() => {
                return Box::pin(self.give_back(case)).await;
            }
            Outcome::Dropped => return Box::pin(self.postpone(case)).await,
            Outcome::Failed(fault) | Outcome::Interrupted(fault) => (Count::Failed, fault),
            Outcome::Overran(task) => {
                self.stall.note_overrun(*task);
                (Count::Overran, Fault::new("it ran past its deadline"))
            }
        };
        self.verdicts.metrics.count(count);
        Box::pin(self.verdicts.failed(case, fault)).await;
    }

    async fn judge_unstarted(&self, case: Case, why: Unstarted) {
        match why {
            Unstarted::Withdrawn => self.give_back(case).await,
            Unstarted::Crashes => {
                self.verdicts.metrics.count(Count::Crashed);
                self.verdicts.crashed(case).await;
            }
            Unstarted::NoHistory(error) => {
                let error = error.to_string();
                tracing::warn!(
                    error,
                    "a job is postponed until its attempts can be recorded"
                );
                self.postpone(case).await;
            }
        }
    }

    async fn postpone(&self, case: Case) {
        self.verdicts.metrics.count(Count::Postponed);
        self.verdicts.postponed(case).await;
    }

    async fn give_back(&self, case: Case) {
        if self.places.is_shut_down() {
            self.stop.begun.cancel();
        }
        if self.stop.begun.is_cancelled() {
            self.stop.pulls_ended.cancelled().await;
        }
        self.verdicts.metrics.count(Count::GivenBack);
        self.verdicts.given_back(case).await;
    }

    /// Carries out a verdict, unless the worker is stopping and the broker takes too long.
    async fn before_the_end(&self, verdict: impl Future<Output = ()>) {
        let too_late = async {
            self.stop.pulls_ended.cancelled().await;
            Box::pin(sleep(LAST_VERDICT_WITHIN)).await;
        };
        tokio::select! {
            biased;
            () = verdict => {}
            () = too_late => {
                tracing::warn!("the worker stops before the broker knows a job's outcome, so the job may run again");
            }
        }
    }
}
