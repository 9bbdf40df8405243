//! Places where two features meet, and a task, a place or a wake-up could be lost between them.

#[path = "../common/mod.rs"]
mod common;

mod abandoned;
mod bystanders;
mod fairness;
mod hedging;
mod lifecycle;
mod nesting;
mod over_the_limit;
mod stealing;
mod streak;
mod suspended;
mod timers;
mod two_pools;

use std::sync::mpsc;
use std::thread;

/// Runs `body` on a thread of its own, and fails if it has not returned in time.
#[track_caller]
fn ends<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> T {
    let (send, result) = mpsc::channel();
    thread::spawn(move || send.send(body()));
    result
        .recv_timeout(common::PATIENCE)
        .expect("it neither hangs nor panics")
}
