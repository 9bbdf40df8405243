//! Checks that every task ran, at the same small cost in every pool.
//!
//! The tasks of a batch are numbered from 1, and each adds its number to a sum that only its own
//! thread writes. The batch is over when the sums reach the known total: a lost task never gets
//! there, and one that ran twice overshoots.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

/// `Relaxed` throughout: a sum has one writer and publishes no other data.
type Sum = Arc<CachePadded<AtomicU64>>;

struct Tally {
    sums: Vec<Sum>,
    expected: u64,
}

impl Tally {
    const EMPTY: Self = Self {
        sums: Vec::new(),
        expected: 0,
    };

    fn is_settled(&self) -> bool {
        let total: u64 = self.sums.iter().map(|sum| sum.load(Relaxed)).sum();
        assert!(total <= self.expected, "a task ran that should not have");
        total == self.expected
    }
}

static TALLY: Mutex<Tally> = Mutex::new(Tally::EMPTY);

thread_local! {
    static SUM: Sum = {
        let sum = Sum::default();
        TALLY.lock().unwrap().sums.push(sum.clone());
        sum
    };
}

/// Records that the task with this number ran.
#[inline]
pub fn add(number: u64) {
    SUM.with(|sum| sum.store(sum.load(Relaxed) + number, Relaxed));
}

/// Waits until tasks 1 to `tasks` have run.
pub fn wait(tasks: u64) {
    TALLY.lock().unwrap().expected += tasks * (tasks + 1) / 2;
    poll(Tally::is_settled);
}

/// Waits until every thread that called [`add`] has exited, so that no pool overlaps the next.
pub fn close() {
    poll(|tally| tally.sums.iter().all(|sum| Arc::strong_count(sum) == 1));
    let mut tally = TALLY.lock().unwrap();
    assert!(tally.is_settled(), "a task never ran");
    *tally = Tally::EMPTY;
}

/// Sleeps between looks, to leave the cores to the pool, for a hundredth of the wait so far.
fn poll(done: impl Fn(&Tally) -> bool) {
    let start = Instant::now();
    while !done(&TALLY.lock().unwrap()) {
        thread::sleep(Duration::from_micros(20).max(start.elapsed() / 100));
    }
}
