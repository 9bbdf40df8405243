//! Worker processes on a cluster of three servers that fail. `JOBS` sets the number of jobs, and `SEED`
//! makes another choice of faults:
//!
//! ```sh
//! JOBS=100000 cargo test --release --test cluster -- --nocapture --test-threads 1
//! ```

#[path = "../common/mod.rs"]
mod common;

mod chaos;
mod failover;
