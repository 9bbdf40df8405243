//! Telling the broker how a delivery stands.
//!
//! The client's own `double_ack` takes any answer for a confirmation, even the server's "no
//! responders" during an election. A plain request tells the two apart.

use std::convert::Infallible;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::AckKind;
use async_nats::{Client, Request, Subject};
use tokio::time::{sleep, timeout};

const ANSWER_WITHIN: Duration = Duration::from_secs(2);
const RESEND_AFTER: Duration = Duration::from_millis(100);

pub(crate) struct Acker<'a> {
    client: &'a Client,
    subject: Subject,
}

impl<'a> Acker<'a> {
    pub(crate) fn new(client: &'a Client, subject: Subject) -> Self {
        Self { client, subject }
    }

    /// Restarts the broker's acknowledgement wait at each `interval`, until the future is dropped.
    pub(crate) async fn report_progress(&self, interval: Duration) -> Infallible {
        loop {
            sleep(interval).await;
            while !self.is_connected() {
                sleep(RESEND_AFTER).await;
            }
            // This fails only if the client is closed, which the intake reports.
            _ = self
                .client
                .publish(self.subject.clone(), AckKind::Progress.into())
                .await;
        }
    }

    /// Acknowledges the message, as often as it takes to get a confirmation. It calls
    /// `unconfirmed` again and again until then.
    pub(crate) async fn ack(&self, unconfirmed: impl Fn()) {
        while !(self.is_connected() && self.send(AckKind::Ack).await) {
            unconfirmed();
            sleep(RESEND_AFTER).await;
        }
    }

    /// Asks for another delivery. It asks once, because a second request could take the message
    /// from its next worker. If the request is lost, the acknowledgement wait has the same effect.
    pub(crate) async fn nak(&self, delay: Option<Duration>) {
        self.send(AckKind::Nak(delay)).await;
    }

    /// Returns whether the broker confirmed it.
    async fn send(&self, kind: AckKind) -> bool {
        // The client's own timeout would not cover the wait to send.
        let request = Request::new().payload(kind.into()).timeout(None);
        let request = self.client.send_request(self.subject.clone(), request);
        matches!(timeout(ANSWER_WITHIN, request).await, Ok(Ok(_)))
    }

    /// Without a connection, the client would only pile up what it is given.
    fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }
}
