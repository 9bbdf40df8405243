//! What a pool keeps of tenants that have gone.

use std::thread;
use std::time::{Duration, Instant};

use super::execute::readme;
use super::row::Row;
use super::tally;
use crate::table::Aim::AtMost;

const TENANTS: u64 = 10_000_000;
const BATCH: u64 = 10_000;
/// A tenth of a byte for each tenant, which leaves room for the allocator's own caches.
const MOST_KB: f64 = 1000.0;
/// Fairness remembers a tenant for less than this.
const MEMORY: Duration = Duration::from_secs(10);

pub fn rows() -> Vec<Row> {
    vec![
        Row::new(
            "tenants",
            "10 million distinct tenants",
            AtMost(MOST_KB),
            growth,
        )
        .slow(),
    ]
}

fn growth() -> f64 {
    let pool = readme();
    let before = heap_kb();
    for batch in 0..TENANTS / BATCH {
        for n in 1..=BATCH {
            let task = pool.task().tenant(batch * BATCH + n);
            task.execute(move || tally::add(n)).unwrap();
        }
        tally::wait(BATCH);
    }
    let quiet = Instant::now();
    while heap_kb() - before > MOST_KB && quiet.elapsed() < MEMORY {
        thread::sleep(Duration::from_millis(100));
    }
    heap_kb() - before
}

/// What is allocated and not yet freed. An allocator that counted it would slow the other benchmarks.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn heap_kb() -> f64 {
    // SAFETY: `mallinfo2` takes no arguments, and locks each arena while it reads it.
    let heap = unsafe { libc::mallinfo2() };
    (heap.uordblks + heap.hblkhd) as f64 / 1000.0
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn heap_kb() -> f64 {
    f64::NAN
}
