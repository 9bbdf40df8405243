//! The real pool under loom, through its public API: one model for each race.
//!
//! ```text
//! cd tests/loom
//! cargo test -- --nocapture                   # also prints how many interleavings each has
//! WORKYARD_LOOM_DEEPER=1 cargo test           # allows each model one more preemption
//! ```
//!
//! A lost wake-up shows as a deadlock, so a model waits for its tasks *before* it shuts the pool down,
//! which would wake everybody. The stand-ins for locks, atomics and time are in `../primitives`.

mod driver;
mod fairness;
mod futures;
mod harness;
mod intake;
mod lifecycle;
mod line;
mod sleep;
mod tasks;
mod waiting;
mod workloads;
