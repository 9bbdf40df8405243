//! What a pool tells of itself: counters, hooks, logs, spans, metrics and running tasks.

#[path = "../common/mod.rs"]
mod common;

mod counters_and_events;
mod global_recorder;
mod hooks;
mod late_subscriber;
mod metrics;
mod running;
mod spans;
