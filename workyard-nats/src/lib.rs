#![doc = include_str!("../README.md")]

// From the bottom up: each module uses only those above it.
mod error;
mod message;
mod retry;

mod ack;
mod consumer;
mod dead_letter;
mod places;
mod task;

mod delivery;

mod intake;

mod worker;

/// The client that this crate is built on, so that a program need not match its version.
pub use async_nats;
pub use error::{Error, HandlerError};
pub use message::Message;
pub use worker::{Builder, Worker};
