//! The library, against a real server.

#[path = "../common/mod.rs"]
mod common;
mod fixture;

mod failures;
mod flow;
mod outages;
mod start;
mod stop;
mod workloads;
