//! The jobs that a worker holds or has just finished, so that it runs none of them twice.
//!
//! The broker delivers a job again when it has not heard of it for `ack_wait`, as after an outage.
//! That delivery often goes to the worker that still has the job.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use async_nats::Subject;
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use crate::consumer::Generation;
use crate::message::JobKey;

/// What it takes to answer one delivery.
#[derive(Clone, Debug)]
pub(crate) struct Receipt {
    pub(crate) key: JobKey,
    pub(crate) ack_subject: Subject,
    pub(crate) deliveries: u64,
    /// The consumer's when the message was asked for.
    pub(crate) generation: Generation,
    /// When its pull was sent.
    pub(crate) pulled: Instant,
    pub(crate) received: SystemTime,
}

impl Receipt {
    /// Whether the consumer has been made again since this delivery, as far as the clocks can tell.
    pub(crate) fn predates(&self, generation: Generation) -> bool {
        self.generation != generation && generation.began_after(self.received)
    }
}

#[must_use]
pub(crate) enum Arrival {
    /// The worker holds the job from now on.
    New,
    /// The worker holds the job already, and its verdict will answer this delivery.
    Held,
    /// The job has ended here, and needs only an acknowledgement.
    Finished(Receipt),
}

pub(crate) struct Held {
    state: Mutex<State>,
    remembered: usize,
}

#[derive(Default)]
struct State {
    /// The newest delivery of each job that has no verdict yet.
    open: FxHashMap<JobKey, Receipt>,
    /// A delivery with a higher count than this is a repeat. One with a lower count is from a consumer
    /// that has been made again, which is how a stream is replayed.
    finished: FxHashMap<JobKey, u64>,
    /// The keys of `finished`, oldest first.
    order: VecDeque<JobKey>,
}

impl Held {
    /// It remembers the last `remembered` jobs that finished.
    pub(crate) fn new(remembered: usize) -> Self {
        Self {
            state: Mutex::default(),
            remembered,
        }
    }

    pub(crate) fn arrive(&self, receipt: Receipt) -> Arrival {
        let mut state = self.lock();
        let finished = state.finished.get(&receipt.key);
        if finished.is_some_and(|&count| receipt.deliveries > count) {
            return Arrival::Finished(receipt);
        }
        match state.open.insert(receipt.key, receipt) {
            Some(_) => Arrival::Held,
            None => Arrival::New,
        }
    }

    /// The count of the newest delivery of a job that is held.
    pub(crate) fn deliveries(&self, key: JobKey) -> u64 {
        self.lock().open[&key].deliveries
    }

    /// Lets go of a held job that is to be delivered again.
    pub(crate) fn release(&self, key: JobKey) -> Receipt {
        let receipt = self.lock().open.remove(&key);
        receipt.expect("a job is held until its one verdict")
    }

    /// Lets go of a held job that has ended. Until it is `confirmed`, any delivery is a repeat, since
    /// a server that was killed may have forgotten its count.
    pub(crate) fn finish(&self, key: JobKey) -> Receipt {
        let mut state = self.lock();
        if state.finished.insert(key, 0).is_none() {
            state.order.push_back(key);
        }
        if state.order.len() > self.remembered
            && let Some(oldest) = state.order.pop_front()
        {
            state.finished.remove(&oldest);
        }
        let receipt = state.open.remove(&key);
        receipt.expect("a job is held until its one verdict")
    }

    /// Notes that the consumer has the acknowledgement of a finished job.
    pub(crate) fn confirmed(&self, receipt: &Receipt) {
        self.repeats_are_above(receipt.key, receipt.deliveries);
    }

    /// Notes that the consumer of a finished job is gone. Another's delivery is no repeat.
    pub(crate) fn orphaned(&self, receipt: &Receipt) {
        self.repeats_are_above(receipt.key, u64::MAX);
    }

    /// The acknowledgement subjects of the held jobs that this consumer can have delivered.
    pub(crate) fn ack_subjects(&self, generation: Generation) -> Vec<(JobKey, Subject)> {
        let state = self.lock();
        let current = state.open.values().filter(|it| !it.predates(generation));
        current.map(|it| (it.key, it.ack_subject.clone())).collect()
    }

    pub(crate) fn contains(&self, key: JobKey) -> bool {
        self.lock().open.contains_key(&key)
    }

    fn repeats_are_above(&self, key: JobKey, deliveries: u64) {
        if let Some(count) = self.lock().finished.get_mut(&key) {
            *count = deliveries;
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
