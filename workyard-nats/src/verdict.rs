//! Carrying out what follows from a delivery's outcome: the ledger's entry, the dead letter, and the
//! word to the broker, in that order.

use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::AckKind;

use crate::ack::{Acker, Sent};
use crate::consumer::Consumer;
use crate::dead_letters::DeadLetters;
use crate::error::Error;
use crate::held::{Held, Receipt};
use crate::ledger::{Entry, Ledger};
use crate::message::{JobKey, Message};
use crate::metrics::{Count, Metrics};
use crate::retry::{History, Retry};
use crate::task::Fault;

/// A delivery, and what is known of its job's past.
pub(crate) struct Case {
    message: Arc<Message>,
    /// `None` until the ledger has been asked.
    entry: Option<Entry>,
}

impl Case {
    pub(crate) fn new(message: Arc<Message>) -> Self {
        let entry = (message.deliveries() == 1).then(Entry::default);
        Self { message, entry }
    }

    pub(crate) fn message(&self) -> &Arc<Message> {
        &self.message
    }
}

pub(crate) struct Verdicts {
    pub(crate) consumer: Arc<Consumer>,
    pub(crate) retry: Retry,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) dead_letters: DeadLetters,
    pub(crate) held: Arc<Held>,
    pub(crate) acker: Arc<Acker>,
    pub(crate) metrics: Metrics,
}

impl Verdicts {
    /// The job's history before this delivery.
    pub(crate) async fn history(&self, case: &mut Case) -> Result<History, Error> {
        Ok(match case.entry {
            Some(entry) => entry.history,
            None if self.ledger.is_abandoned() => {
                self.retry.assumed_history(case.message.deliveries())
            }
            None => {
                let entry = self.ledger.read(case.message.key()).await?;
                case.entry.insert(entry).history
            }
        })
    }

    /// Records a crash in advance. Whatever verdict follows takes it out again.
    pub(crate) async fn presume_crash(&self, case: &mut Case) -> Result<(), Error> {
        let history = self.history(case).await?;
        let written = self.ledger.write(case.message.key(), history.with_crash());
        case.entry.insert(written.await?).history = history;
        Ok(())
    }

    /// Takes out the crash that was recorded in advance, while the job still runs.
    pub(crate) async fn acquit(&self, case: &mut Case) -> Result<(), Error> {
        let history = self.history(case).await?;
        case.entry = Some(self.ledger.write(case.message.key(), history).await?);
        Ok(())
    }

    pub(crate) async fn succeeded(&self, case: Case) {
        self.acknowledge(self.held.finish(case.message.key()), case.entry)
            .await;
    }

    /// Acknowledges a repeated delivery of a job that has ended here.
    pub(crate) async fn repeated(&self, receipt: Receipt) {
        self.acknowledge(receipt, None).await;
    }

    pub(crate) async fn failed(&self, mut case: Case, Fault { reason, advice }: Fault) {
        // A history that cannot be read is taken for empty, which errs on the side of another try.
        let known = self.history(&mut case).await;
        let is_known = known.is_ok();
        let history = known.unwrap_or_default().with_failure();
        let (sequence, deliveries) = (case.message.sequence(), case.message.deliveries());
        if !self.retry.is_last(history, advice) {
            tracing::warn!(
                sequence,
                deliveries,
                reason,
                "a message failed, and will be tried again"
            );
        } else if self.bury(&case, &reason).await {
            return self.succeeded(case).await;
        }
        self.metrics.count(Count::Retry);
        let delay = self.retry.delay(history, advice, fastrand::f64());
        self.send_back(&case, is_known.then_some(history), Some(delay))
            .await;
    }

    /// Gives up, without running it, a job that crashes its process.
    pub(crate) async fn crashed(&self, case: Case) {
        let deliveries = case.message.deliveries();
        let reason = format!(
            "it was delivered {deliveries} times and never settled: it may crash its worker"
        );
        match self.bury(&case, &reason).await {
            true => self.succeeded(case).await,
            false => self.postponed(case).await,
        }
    }

    /// Has a job that did not run come back after a delay, since it would fare no better at once.
    pub(crate) async fn postponed(&self, mut case: Case) {
        let history = self.history(&mut case).await.ok();
        let delay = (self.retry).backoff(case.message.deliveries(), fastrand::f64());
        self.send_back(&case, history, Some(delay)).await;
    }

    pub(crate) async fn given_back(&self, mut case: Case) {
        let history = self.history(&mut case).await.ok();
        self.send_back(&case, history, None).await;
    }

    /// Returns whether the dead letter is stored.
    async fn bury(&self, case: &Case, reason: &str) -> bool {
        let (sequence, deliveries) = (case.message.sequence(), case.message.deliveries());
        let stored = self.dead_letters.add(&self.consumer, &case.message, reason);
        let Err(error) = stored.await else {
            tracing::error!(
                sequence,
                deliveries,
                reason,
                "a message became a dead letter"
            );
            self.metrics.count(Count::DeadLetter);
            return true;
        };
        let error = error.to_string();
        tracing::error!(
            sequence,
            reason,
            error,
            "a dead letter was not stored, so its message stays in its stream"
        );
        self.metrics.count(Count::DeadLetterError);
        false
    }

    /// The history is stored first, because the job's next worker reads it.
    async fn send_back(&self, case: &Case, history: Option<History>, delay: Option<Duration>) {
        let key = case.message.key();
        let recorded = match history {
            Some(history) => {
                let (first, last) = (case.message.deliveries(), self.held.deliveries(key));
                self.record(key, history.with_deliveries(first, last)).await
            }
            None => Err("its earlier attempts could not be read".into()),
        };
        if let Err(error) = recorded {
            let sequence = key.sequence;
            tracing::warn!(
                sequence,
                error,
                "an attempt was not recorded, and so does not count"
            );
        }
        let receipt = self.held.release(key);
        if self.acker.send(&receipt, AckKind::Nak(delay)).await == Sent::Unconfirmed {
            self.metrics.count(Count::UnconfirmedAck);
        }
    }

    async fn record(&self, key: JobKey, history: History) -> Result<(), String> {
        if !self.ledger.is_abandoned() {
            let written = self.ledger.write(key, history).await;
            written.map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    async fn acknowledge(&self, receipt: Receipt, entry: Option<Entry>) {
        match self.acker.send(&receipt, AckKind::Ack).await {
            Sent::Confirmed => self.held.confirmed(&receipt),
            Sent::Orphaned => self.held.orphaned(&receipt),
            Sent::Unconfirmed => {
                self.metrics.count(Count::UnconfirmedAck);
                // The job may go to another worker, which must not find a crash that was presumed.
                if let Some(entry) = entry.filter(Entry::is_stored) {
                    _ = Box::pin(self.record(receipt.key, entry.history)).await;
                }
                return;
            }
        }
        if entry.is_none_or(|entry| entry.is_stored()) && !self.ledger.is_abandoned() {
            Box::pin(self.forget(receipt.key, entry)).await;
        }
    }

    async fn forget(&self, key: JobKey, entry: Option<Entry>) {
        let entry = match entry {
            Some(entry) => entry,
            None => self.ledger.read(key).await.unwrap_or_default(),
        };
        self.ledger.forget(entry).await;
    }
}
