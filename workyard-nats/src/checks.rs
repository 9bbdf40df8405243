//! Asking which consumer is there, once for all the verdicts that are ready.

use std::convert::Infallible;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use crate::api;
use crate::consumer::{Consumer, Generation};

/// The request costs the broker more than an acknowledgement does, and in a cluster every server gets
/// it. So checks are this far apart, unless waiting would hold up deliveries.
const SPACING: Duration = Duration::from_millis(10);

/// An answer that took longer, as when this process was paused, is too old to act on.
const ANSWER_WITHIN: Duration = Duration::from_secs(2);

pub(crate) struct Checks {
    consumer: Arc<Consumer>,
    max_in_flight: usize,
    waiting: Mutex<Vec<oneshot::Sender<Generation>>>,
    joined: Notify,
}

impl Checks {
    pub(crate) fn new(consumer: Arc<Consumer>, max_in_flight: usize) -> Self {
        Self {
            consumer,
            max_in_flight,
            waiting: Mutex::default(),
            joined: Notify::new(),
        }
    }

    /// The answer to a request that is sent after this call, or `None` if the consumer gave none.
    pub(crate) async fn next(&self) -> Option<Generation> {
        let (sender, answer) = oneshot::channel();
        self.waiting().push(sender);
        self.joined.notify_one();
        answer.await.ok()
    }

    /// Serves `next`.
    pub(crate) async fn run(&self) -> Infallible {
        let client = self.consumer.jetstream().client();
        let mut due = Instant::now();
        loop {
            self.gather(1).await;
            let limit = self.consumer.latest().max_ack_pending();
            _ = timeout_at(due, self.gather(limit.min(self.max_in_flight).div_ceil(2))).await;
            let waiting = mem::take(&mut *self.waiting());
            let sent = Instant::now();
            due = sent + SPACING;
            if api::is_connected(&client)
                && let Ok(Ok(info)) = timeout(ANSWER_WITHIN, self.consumer.refresh()).await
                && sent.elapsed() < ANSWER_WITHIN
            {
                for sender in waiting {
                    _ = sender.send(info.generation());
                }
            }
        }
    }

    async fn gather(&self, count: usize) {
        while self.waiting().len() < count {
            self.joined.notified().await;
        }
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<oneshot::Sender<Generation>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
