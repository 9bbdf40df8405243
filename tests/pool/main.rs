//! A pool's threads, from its first task to its termination.

#[path = "../common/mod.rs"]
mod common;

mod adaptive;
mod driver;
mod jdk;
mod shutdown;
mod threads;
mod waiting_for;
