//! Sending verdicts in batches, each just after one check that the consumer is still the same.
//!
//! A delivery is such a check too, so a verdict that follows its pull very closely goes out at once.
//!
//! Confirmations come to an inbox of the worker's own. The client's requests would cost a timer each,
//! and it never frees one that gets no answer.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::pending;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_nats::{Client, StatusCode, Subject, Subscriber};
use bytes::Bytes;
use futures_util::future::join3;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{Notify, oneshot};
use tokio::task::unconstrained;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::api;
use crate::consumer::{Consumer, Generation};

/// A check costs the broker more than an acknowledgement does, and in a cluster every server gets it.
/// So checks are this far apart, unless waiting would hold up deliveries.
const SPACING: Duration = Duration::from_millis(10);

/// How long after a pull was sent its deliveries still vouch for the consumer. That is about the round
/// trip within a data centre, which a check leaves unguarded too.
const PULL_VOUCHES_FOR: Duration = Duration::from_millis(2);
/// However quick the jobs are, a check is made this often, because pulls are sized by its answer.
const LONGEST_UNCHECKED: Duration = Duration::from_millis(100);

/// How long the broker has to answer. A check that is older, as after a pause of this process, is too
/// old to act on.
pub(crate) const ANSWER_WITHIN: Duration = Duration::from_secs(2);

/// What came of one try to send a verdict.
#[derive(Clone, Copy)]
pub(crate) enum Reply {
    Confirmed,
    /// It was sent to a consumer that is there, and got no answer.
    Silence,
    /// It reached no consumer.
    Away,
    /// It was not sent, because the client's buffer is full.
    Busy,
    /// It was not sent, because the consumer's generation is now this.
    Changed(Generation),
}

struct Queued {
    subject: Subject,
    body: Bytes,
    generation: Generation,
    reply: oneshot::Sender<Reply>,
}

pub(crate) struct Outbox {
    consumer: Arc<Consumer>,
    client: Client,
    inbox_prefix: String,
    max_in_flight: usize,
    state: Mutex<State>,
    /// Is notified when the queue reaches the length that is `wanted`.
    gathered: Notify,
}

#[derive(Default)]
struct State {
    queue: Vec<Queued>,
    wanted: usize,
    last_check: Option<Instant>,
    sent: u64,
    /// The verdicts that have been sent and when, by the number in their reply subjects.
    unanswered: BTreeMap<u64, (Instant, oneshot::Sender<Reply>)>,
}

impl Outbox {
    pub(crate) fn new(consumer: Arc<Consumer>, max_in_flight: usize) -> Self {
        let client = consumer.jetstream().client();
        Self {
            inbox_prefix: client.new_inbox(),
            client,
            consumer,
            max_in_flight,
            state: Mutex::default(),
            gathered: Notify::new(),
        }
    }

    /// Sends a verdict if a check that begins after this call finds the consumer at `generation`, or if
    /// the message was `pulled` a moment ago.
    pub(crate) async fn send(
        &self,
        subject: Subject,
        body: Bytes,
        generation: Generation,
        pulled: Instant,
    ) -> Reply {
        let (reply, answer) = oneshot::channel();
        let verdict = Queued {
            subject,
            body,
            generation,
            reply,
        };
        let (now, last_check) = (Instant::now(), self.lock().last_check);
        if now < pulled + PULL_VOUCHES_FOR
            && last_check.is_some_and(|at| now < at + LONGEST_UNCHECKED)
        {
            self.publish(verdict, now);
        } else {
            self.push(verdict);
        }
        answer.await.unwrap_or(Reply::Away)
    }

    /// Must be polled for as long as verdicts are sent.
    pub(crate) async fn run(&self) -> Infallible {
        let inbox = self.client.subscribe(format!("{}.*", self.inbox_prefix));
        // This fails only if the client is closed, and then every check fails too.
        let inbox = inbox.await;
        let replies = async {
            if let Ok(inbox) = inbox {
                self.take_replies(inbox).await;
            }
        };
        join3(self.send_batches(), replies, self.end_silences()).await;
        pending().await
    }

    async fn send_batches(&self) {
        let mut due = Instant::now();
        loop {
            self.gather(1).await;
            let limit = self.consumer.latest().max_ack_pending();
            _ = timeout_at(due, self.gather(limit.min(self.max_in_flight).div_ceil(2))).await;
            let batch = mem::take(&mut self.lock().queue);
            let checked = Instant::now();
            due = checked + SPACING;
            let Some(generation) = self.check().await else {
                continue;
            };
            self.lock().last_check = Some(checked);
            for verdict in batch {
                let now = Instant::now();
                if verdict.generation != generation {
                    _ = verdict.reply.send(Reply::Changed(generation));
                } else if now < checked + ANSWER_WITHIN {
                    self.publish(verdict, now);
                }
            }
        }
    }

    /// A verdict that would have to wait in the client is not sent, since it could arrive too late.
    fn publish(&self, verdict: Queued, now: Instant) {
        if !api::is_connected(&self.client) {
            return;
        }
        let mut state = self.lock();
        state.sent += 1;
        let number = state.sent;
        let inbox = format!("{}.{number}", self.inbox_prefix);
        let sent = (self.client).publish_with_reply(verdict.subject, inbox, verdict.body);
        match unconstrained(sent).now_or_never() {
            Some(Ok(())) => _ = state.unanswered.insert(number, (now, verdict.reply)),
            Some(Err(_)) => {}
            None => _ = verdict.reply.send(Reply::Busy),
        }
    }

    async fn check(&self) -> Option<Generation> {
        if !api::is_connected(&self.client) {
            return None;
        }
        let info = timeout(ANSWER_WITHIN, self.consumer.refresh()).await;
        Some(info.ok()?.ok()?.generation())
    }

    async fn take_replies(&self, mut inbox: Subscriber) {
        while let Some(answer) = inbox.next().await {
            let number = answer.subject.get(self.inbox_prefix.len() + 1..);
            let number = number.and_then(|number| number.parse().ok());
            let waiter = number.and_then(|number| self.lock().unanswered.remove(&number));
            if let Some((_, waiter)) = waiter {
                // A server answers "no responders" during an election.
                _ = waiter.send(match answer.status {
                    Some(StatusCode::NO_RESPONDERS) => Reply::Away,
                    _ => Reply::Confirmed,
                });
            }
        }
    }

    async fn end_silences(&self) {
        loop {
            sleep(ANSWER_WITHIN / 8).await;
            let unanswered = &mut self.lock().unanswered;
            while let Some(oldest) = unanswered.first_entry()
                && oldest.get().0.elapsed() > ANSWER_WITHIN
            {
                _ = oldest.remove().1.send(Reply::Silence);
            }
        }
    }

    fn push(&self, verdict: Queued) {
        let mut state = self.lock();
        state.queue.push(verdict);
        if state.queue.len() == state.wanted {
            self.gathered.notify_one();
        }
    }

    async fn gather(&self, count: usize) {
        self.lock().wanted = count;
        while self.lock().queue.len() < count {
            self.gathered.notified().await;
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
