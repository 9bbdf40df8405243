//! Which tasks a pool accepts, and when and in what order they start.

#[path = "../common/mod.rs"]
mod common;

mod abandoned_waiters;
mod fairness;
mod max_wait;
mod places;
mod policies;
mod stealing;
mod time;
mod tower;
mod try_submit;
mod workloads;
