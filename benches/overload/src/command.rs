//! Each server's program and arguments.

use std::time::Duration;

use crate::{DEADLINE, Result};

/// Little's law: the queue that the threads empty in half of the deadline.
pub fn queue(threads: usize, cost: Duration) -> usize {
    (threads as f64 * (DEADLINE / 2).div_duration_f64(cost)).round() as usize
}

/// `settings` are further lines of its config file.
pub fn service(threads: usize, settings: &str) -> Result<Vec<String>> {
    let config = concat!(env!("CARGO_TARGET_TMPDIR"), "/overload.toml");
    std::fs::write(config, format!("pool.core_threads = {threads}\n{settings}"))?;
    let program = env!("CARGO_BIN_EXE_service");
    Ok([program, "--listen", "127.0.0.1:0", "--config", config]
        .map(String::from)
        .into())
}

pub fn unbounded() -> Vec<String> {
    vec![env!("CARGO_BIN_EXE_baseline").into()]
}

/// Tuned for requests of that cost.
pub fn semaphore(threads: usize, cost: Duration) -> Vec<String> {
    let places = threads + queue(threads, cost);
    let flags = vec![format!("--threads={threads}"), format!("--places={places}")];
    [unbounded(), flags].concat()
}
