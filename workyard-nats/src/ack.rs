//! Telling the broker how a delivery ended.
//!
//! The broker applies an acknowledgement to whatever message has its sequence now. If the stream has
//! been made again, that deletes another job. So a verdict is sent only just after the broker has said
//! that the consumer is the same, or that the stream still holds this very message. The protocol has
//! no conditional acknowledgement, so the round trip between that answer and the verdict is unguarded.
//!
//! The client's own `double_ack` takes any answer for a confirmation, even the server's "no
//! responders" during an election. A plain request tells the two apart.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::AckKind;
use async_nats::{Client, Request, RequestErrorKind, Subject};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::api::{self, Which};
use crate::checks::Checks;
use crate::consumer::Consumer;
use crate::error::Error;
use crate::held::Receipt;

const ANSWER_WITHIN: Duration = Duration::from_secs(2);
const RESEND_AFTER: Duration = Duration::from_millis(100);

/// From 2.10 on, a server does not answer for a delivery that it has forgotten.
const SILENCES_TO_GIVE_UP: u32 = 3;
/// The least time for which a verdict waits for a broker that is away. It also waits for `ack_wait`,
/// after which the job is delivered again anyway.
const OUTAGE_TO_GIVE_UP: Duration = Duration::from_secs(30);

/// What came of a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sent {
    Confirmed,
    Unconfirmed,
    /// It was not sent, because the consumer that delivered the message is gone, or the message is.
    Orphaned,
}

enum Try {
    Done(Sent),
    /// The consumer is there, and did not answer.
    Silence,
    /// The verdict reached no consumer.
    Away,
}

pub(crate) struct Acker {
    client: Client,
    consumer: Arc<Consumer>,
    checks: Checks,
    broker_away: Notify,
}

impl Acker {
    pub(crate) fn new(consumer: Arc<Consumer>, max_in_flight: usize) -> Self {
        Self {
            client: consumer.jetstream().client(),
            checks: Checks::new(consumer.clone(), max_in_flight),
            consumer,
            broker_away: Notify::new(),
        }
    }

    /// Must be polled for as long as verdicts are sent.
    pub(crate) async fn run(&self) -> Infallible {
        self.checks.run().await
    }

    /// Is ready the next time that a verdict finds no consumer.
    pub(crate) async fn broker_away(&self) {
        self.broker_away.notified().await;
    }

    pub(crate) async fn send(&self, receipt: &Receipt, kind: AckKind) -> Sent {
        let (start, mut silences) = (Instant::now(), 0);
        loop {
            match self.try_once(receipt, kind).await {
                Try::Done(sent) => return sent,
                Try::Silence => silences += 1,
                Try::Away => self.broker_away.notify_waiters(),
            }
            // A second request for another delivery could take the message from its next worker. If
            // the first was lost, the acknowledgement wait has the same effect.
            let allowed = match kind {
                AckKind::Ack => SILENCES_TO_GIVE_UP,
                _ => 1,
            };
            let longest = self.consumer.latest().ack_wait().max(OUTAGE_TO_GIVE_UP);
            if silences >= allowed || start.elapsed() > longest {
                let cause = api::silence("$JS.ACK.>");
                tracing::warn!(
                    cause,
                    "an acknowledgement was not confirmed, and is given up"
                );
                return Sent::Unconfirmed;
            }
            sleep(RESEND_AFTER).await;
        }
    }

    async fn try_once(&self, receipt: &Receipt, kind: AckKind) -> Try {
        let Some(generation) = self.checks.next().await else {
            return Try::Away;
        };
        if generation != receipt.generation {
            let stands = match receipt.predates(generation) {
                true => Some(false),
                false => Box::pin(self.is_still_stored(receipt)).await,
            };
            match stands {
                Some(true) => {}
                Some(false) => {
                    tracing::warn!("a job ended after its message or its consumer was deleted");
                    return Try::Done(Sent::Orphaned);
                }
                None => return Try::Away,
            }
        }
        request(&self.client, receipt.ack_subject.clone(), kind).await
    }

    /// Gives `None` if the broker does not say.
    async fn is_still_stored(&self, receipt: &Receipt) -> Option<bool> {
        let (consumer, key) = (&self.consumer, receipt.key);
        let sent = Instant::now();
        let read = api::read(
            consumer.jetstream(),
            consumer.stream(),
            Which::At(key.sequence),
        );
        match read.await {
            Ok(Some(stored)) if stored.nanos() == key.stored_at.into() => {
                (sent.elapsed() < ANSWER_WITHIN).then_some(true)
            }
            Ok(_) | Err(Error::NoStream { .. }) => Some(false),
            Err(error) => {
                let error = error.to_string();
                tracing::warn!(error, "an acknowledgement waits until its message is found");
                None
            }
        }
    }
}

async fn request(client: &Client, subject: Subject, kind: AckKind) -> Try {
    if !api::is_connected(client) {
        return Try::Away;
    }
    // The client's own timeout would not cover the wait to send.
    let request = Request::new().payload(kind.into()).timeout(None);
    match timeout(ANSWER_WITHIN, client.send_request(subject, request)).await {
        Ok(Ok(_)) => Try::Done(Sent::Confirmed),
        Ok(Err(error)) if error.kind() == RequestErrorKind::NoResponders => Try::Away,
        _ => Try::Silence,
    }
}

/// Warns if the user seems to lack the permission to acknowledge. It reports progress on a sequence
/// that no stream reaches, which the broker confirms and otherwise ignores.
pub(crate) async fn check_permission(consumer: &Consumer) {
    let subjects = format!("$JS.ACK.{}.{}", consumer.stream(), consumer.name());
    let subject = format!("{subjects}.1.{}.1.1.0", 1_u64 << 59);
    let client = consumer.jetstream().client();
    if let Try::Silence = request(&client, subject.into(), AckKind::Progress).await {
        let cause = api::silence(&format!("{subjects}.>"));
        tracing::warn!(cause, "jobs may not be acknowledged, and would then repeat");
    }
}
