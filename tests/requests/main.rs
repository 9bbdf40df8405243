//! What a service needs around its tasks, with every way to submit them.

#[path = "../common/mod.rs"]
mod common;

mod clock;
mod context;
mod deadlines;
mod draining;
mod events;
mod refusals;
mod routes;
mod stopping;
mod tenants;
