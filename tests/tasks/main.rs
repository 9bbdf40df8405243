//! What a task can be, the ways to submit one, and what its handle says.

#[path = "../common/mod.rs"]
mod common;

mod api;
mod batches;
mod closures;
mod futures;
mod groups;
mod handles;
mod large;
mod options;
mod scope;
mod timed_batches;
mod user_code;
