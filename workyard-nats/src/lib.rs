#![doc = include_str!("../README.md")]

// From the bottom up: each module uses only those above it.
mod error;
mod failure;
mod isolation;
mod metrics;
mod places;
mod retry;
mod subject;

mod api;
mod message;
mod new_job;

mod consumer;
mod letter;
mod store;
mod task;

mod dead_letters;
mod held;
mod ledger;
mod outbox;
mod stall;

mod ack;

mod verdict;

mod delivery;
mod upkeep;

mod intake;

mod worker;

mod queue;

/// The client that this crate is built on, so that a program need not match its version.
pub use async_nats;
pub use dead_letters::DeadLetters;
pub use error::{Error, HandlerError};
pub use failure::Failure;
pub use letter::DeadLetter;
pub use message::Message;
pub use new_job::NewJob;
pub use queue::{Enqueued, Queue, QueueBuilder};
pub use worker::{Builder, Worker};

/// Compiles the Rust blocks of the manual's page.
#[cfg(doctest)]
#[doc = include_str!("../../docs/nats.md")]
mod manual {}
