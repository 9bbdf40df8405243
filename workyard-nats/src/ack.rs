//! Telling the broker how a delivery ended.
//!
//! The broker applies an acknowledgement to whatever message has its sequence now. If the stream has
//! been made again, that deletes another job. So a verdict is sent only just after the broker has said
//! that the consumer is the same, or that the stream still holds this very message. The protocol has
//! no conditional acknowledgement, so the moment between that answer and the verdict is unguarded.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_nats::Request;
use async_nats::jetstream::AckKind;
use bytes::Bytes;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::api::{self, Which};
use crate::consumer::{Consumer, Generation};
use crate::error::Error;
use crate::held::Receipt;
use crate::outbox::{ANSWER_WITHIN, Outbox, Reply};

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

pub(crate) struct Acker {
    consumer: Arc<Consumer>,
    outbox: Outbox,
    broker_away: Notify,
}

impl Acker {
    pub(crate) fn new(consumer: Arc<Consumer>, max_in_flight: usize) -> Self {
        Self {
            outbox: Outbox::new(consumer.clone(), max_in_flight),
            consumer,
            broker_away: Notify::new(),
        }
    }

    /// Must be polled for as long as verdicts are sent.
    pub(crate) async fn run(&self) -> Infallible {
        self.outbox.run().await
    }

    /// Is ready the next time that a verdict finds no consumer.
    pub(crate) async fn broker_away(&self) {
        self.broker_away.notified().await;
    }

    pub(crate) async fn send(&self, receipt: &Receipt, kind: AckKind) -> Sent {
        match self.try_once(receipt, kind, receipt.generation).await {
            Reply::Confirmed => Sent::Confirmed,
            // Every delivery's future has room for this one, so the rare path is boxed.
            reply => Box::pin(self.persist(receipt, kind, reply)).await,
        }
    }

    async fn try_once(&self, receipt: &Receipt, kind: AckKind, generation: Generation) -> Reply {
        let subject = receipt.ack_subject.clone();
        self.outbox
            .send(subject, Bytes::from(kind), generation, receipt.pulled)
            .await
    }

    async fn persist(&self, receipt: &Receipt, kind: AckKind, mut reply: Reply) -> Sent {
        // A second request for another delivery could take the message from its next worker. If the
        // first was lost, the acknowledgement wait has the same effect.
        let mut silences_left = match kind {
            AckKind::Ack => SILENCES_TO_GIVE_UP,
            _ => 1,
        };
        let longest = self.consumer.latest().ack_wait().max(OUTAGE_TO_GIVE_UP);
        let sequence = receipt.key.sequence;
        let (start, mut trusted) = (Instant::now(), receipt.generation);
        loop {
            match reply {
                Reply::Confirmed => return Sent::Confirmed,
                Reply::Busy => {}
                Reply::Silence => silences_left -= 1,
                Reply::Away => self.broker_away.notify_waiters(),
                Reply::Changed(generation) => match self.still_stands(receipt, generation).await {
                    Ok(true) => trusted = generation,
                    Ok(false) => {
                        tracing::warn!(
                            sequence,
                            "a job ended after its message or its consumer was deleted"
                        );
                        return Sent::Orphaned;
                    }
                    Err(error) => {
                        tracing::warn!(
                            sequence,
                            error,
                            "an acknowledgement waits until its message is found"
                        );
                    }
                },
            }
            if silences_left == 0 || start.elapsed() > longest {
                let cause = api::silence("$JS.ACK.>");
                tracing::warn!(
                    sequence,
                    cause,
                    "an acknowledgement was not confirmed, and is given up"
                );
                return Sent::Unconfirmed;
            }
            sleep(RESEND_AFTER).await;
            reply = self.try_once(receipt, kind, trusted).await;
        }
    }

    /// Whether a delivery can be answered to a consumer whose generation has changed since.
    async fn still_stands(&self, receipt: &Receipt, now: Generation) -> Result<bool, String> {
        if receipt.predates(now) {
            return Ok(false);
        }
        let (consumer, key) = (&self.consumer, receipt.key);
        let (jetstream, stream) = (consumer.jetstream(), consumer.stream());
        // A request that is lost in an election must not use up the acknowledgement wait.
        let read = timeout(
            ANSWER_WITHIN,
            api::read(jetstream, stream, Which::At(key.sequence)),
        );
        let silence = |_| api::silence(&format!("$JS.API.STREAM.MSG.GET.{stream}"));
        match read.await.map_err(silence)? {
            Ok(stored) => Ok(stored.is_some_and(|it| it.nanos() == key.stored_at.into())),
            Err(Error::NoStream { .. }) => Ok(false),
            Err(error) => Err(error.to_string()),
        }
    }
}

/// Warns if the user seems to lack the permission to acknowledge. It reports progress on a sequence
/// that no stream reaches, which the broker confirms and otherwise ignores.
pub(crate) async fn check_permission(consumer: &Consumer) {
    let subjects = format!("$JS.ACK.{}.{}", consumer.stream(), consumer.name());
    let subject = format!("{subjects}.1.{}.1.1.0", 1_u64 << 59);
    let client = consumer.jetstream().client();
    let request = Request::new().payload(AckKind::Progress.into());
    let mut answer = pin!(client.send_request(subject, request.timeout(None)));
    let mut is_answered = async || timeout(ANSWER_WITHIN, &mut answer).await.is_ok();
    // A broker that is only slow would answer this before a later request.
    if !is_answered().await && consumer.refresh().await.is_ok() && !is_answered().await {
        let cause = api::silence(&format!("{subjects}.>"));
        tracing::warn!(cause, "jobs may not be acknowledged, and would then repeat");
    }
}
