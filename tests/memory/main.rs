//! What the pool allocates, keeps and gives back, by a counting allocator.
//!
//! `WORKYARD_LONG=1` raises the counts to millions:
//!
//! ```sh
//! WORKYARD_LONG=1 cargo test --release --test memory -- --nocapture
//! ```

#[path = "../common/mod.rs"]
mod common;
#[path = "../model/settings.rs"]
mod settings;

mod allocations;
mod flat;
mod futures;
mod global_subscriber;
mod heap;
mod released;
mod stuck;
