//! The library, against a real server.

#[path = "../common/mod.rs"]
mod common;
mod fixture;
mod logs;

mod attempts;
mod crashes;
mod dead_letters;
mod deadlines;
mod failures;
mod flow;
#[cfg(feature = "metrics")]
mod metrics;
mod outages;
mod permissions;
mod queue;
mod remade;
mod replicated;
mod start;
mod stop;
mod workloads;
