//! Seeing the tasks that run, stopping them, and being told of those that take too long.

mod cancelling;
mod deadlines;
mod seeing;
mod stuck;
