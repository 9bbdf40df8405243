//! A clock that stands still until a timed park runs out.

use std::cell::Cell;
use std::time::Duration;

// Shared by a model's threads. It runs on from one interleaving to the next, which is harmless
// because only differences show.
std::thread_local!(static UPTIME: Cell<Duration> = const { Cell::new(Duration::ZERO) });

pub(crate) fn uptime() -> Duration {
    UPTIME.get()
}

pub(super) fn advance_to(time: Duration) {
    UPTIME.set(uptime().max(time));
}
