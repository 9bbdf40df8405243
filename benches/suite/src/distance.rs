//! How far apart two cores are: the time for a cache line to go from one to the other and back.
//!
//! A host may move a guest's cores at any moment, and the cost of handing a task over follows.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

const TRIPS: u64 = 100;
const BURSTS: usize = 5;
const PATIENCE: Duration = Duration::from_millis(10);

/// Nanoseconds for a round trip between the first core and the last. `None` if there is one core,
/// or the two were too busy to answer.
pub fn measure() -> Option<f64> {
    let [first, .., last] = core_affinity::get_core_ids()?[..] else {
        return None;
    };
    // `Relaxed`, because the count publishes no other data.
    let count = &CachePadded::new(AtomicU64::new(0));
    let deadline = Instant::now() + PATIENCE;
    // Adds one to the count each time that it is this side's turn, and times the bursts.
    let play = move |core, side: u64| {
        // Where threads cannot be pinned, two that spin still end up on different cores.
        core_affinity::set_for_current(core);
        let (mut turn, mut bursts) = (side, Vec::with_capacity(BURSTS));
        for _ in 0..BURSTS {
            let start = Instant::now();
            for _ in 0..TRIPS {
                while !(0..10_000).any(|_| count.load(Relaxed) == turn) {
                    if Instant::now() > deadline {
                        return None;
                    }
                }
                count.store(turn + 1, Relaxed);
                turn += 2;
            }
            bursts.push(start.elapsed());
        }
        bursts.sort();
        Some(bursts[BURSTS / 2].as_nanos() as f64 / TRIPS as f64)
    };
    thread::scope(|scope| {
        scope.spawn(move || play(last, 1));
        scope.spawn(move || play(first, 0)).join().unwrap()
    })
}
