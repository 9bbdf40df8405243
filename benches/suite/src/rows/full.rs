//! `full/`: a queue of 64 that stays full, beside a bounded crossbeam channel with plain threads.

use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use workyard::{RejectionPolicy, ThreadPoolExecutor};

use crate::load::{Load, cost};
use crate::pool::{Pool, Task, builder, start};
use crate::row::Row;
use crate::tally;

const THREADS: usize = 2;
const CAPACITY: usize = 64;

pub fn rows() -> Vec<Row> {
    // Nothing runs: this is the cost of turning one task away.
    let refusal = |name, policy: RejectionPolicy, when_full| {
        Row::new(format!("full/{name}"), move || {
            let pool = bounded(policy.clone());
            refuse(&pool, |one| _ = pool.execute(move || tally::add(one)))
        })
        .peer("channel", move || {
            let pool = Channel::start(when_full);
            refuse(&pool, |one| pool.post(move || tally::add(one)))
        })
    };
    // Everything runs. The tasks take 1 µs, because threads keep up with empty ones.
    let throughput = |name, policy: RejectionPolicy, when_full| {
        Row::new(format!("full/{name}"), move || {
            Load::Work(1).run(&bounded(policy.clone()))
        })
        .peer("channel", move || {
            Load::Work(1).run(&Channel::start(when_full))
        })
    };
    vec![
        refusal("abort", RejectionPolicy::Abort, |_, job| drop(job)),
        refusal("discard", RejectionPolicy::Discard, |_, job| drop(job)),
        refusal(
            "discard-oldest",
            RejectionPolicy::DiscardOldest,
            |pool, job| {
                drop(pool.receiver.try_recv());
                pool.sender.send(job).unwrap();
            },
        ),
        refusal(
            "custom",
            RejectionPolicy::custom(|_, _| Ok(())),
            |_, job| drop(job),
        ),
        throughput("caller-runs", RejectionPolicy::CallerRuns, |_, job| job()),
        throughput(
            "block",
            RejectionPolicy::Block(Duration::MAX),
            |pool, job| {
                pool.sender.send(job).unwrap();
            },
        ),
    ]
}

fn bounded(policy: RejectionPolicy) -> ThreadPoolExecutor {
    start(
        builder(THREADS)
            .queue_capacity(CAPACITY)
            .rejection_policy(policy),
    )
}

/// Offers tasks to a pool that is stuck and full, then checks that one queue's worth survived.
fn refuse(pool: &impl Pool, offer: impl Fn(u64)) -> f64 {
    let release = pool.hold(THREADS);
    (0..CAPACITY).for_each(|_| offer(1));
    let cost = cost(10_000, |tasks| (0..tasks).for_each(|_| offer(1)));
    release();
    tally::wait_for_sum(CAPACITY as u64);
    cost
}

type Job = Box<dyn FnOnce() + Send>;

struct Channel {
    sender: Sender<Job>,
    receiver: Receiver<Job>,
    when_full: fn(&Self, Job),
}

impl Channel {
    fn start(when_full: fn(&Self, Job)) -> Self {
        let (sender, receiver) = crossbeam_channel::bounded::<Job>(CAPACITY);
        for _ in 0..THREADS {
            let receiver = receiver.clone();
            thread::spawn(move || receiver.iter().for_each(|job| job()));
        }
        Self {
            sender,
            receiver,
            when_full,
        }
        .warm(THREADS)
    }
}

impl Pool for Channel {
    fn post(&self, task: impl Task) {
        if let Err(full) = self.sender.try_send(Box::new(task)) {
            (self.when_full)(self, full.into_inner());
        }
    }
}
