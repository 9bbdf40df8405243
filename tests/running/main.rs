//! Seeing the tasks that run, stopping them, and being told of those that take too long.

#[path = "../common/mod.rs"]
mod common;

mod cancelling;
mod deadlines;
mod seeing;
mod stuck;
