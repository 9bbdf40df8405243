//! Moving a manual clock. It takes the timer's part, since such a pool has no thread.

use super::Pool;
use crate::sync::Instant;

impl Pool {
    /// Rings the alarms that have come, and moves a manual clock to the next one if that is no later
    /// than `end`, or else to `end`. Returns false if it was there already.
    pub(super) fn step_clock(&self, end: Instant) -> bool {
        let Some(clock) = &self.manual_clock else {
            return false;
        };
        let (next, now) = (self.ring_alarms(), self.now());
        *clock.lock() = next.map_or(end, |next| next.min(end)).max(now);
        self.ring_alarms();
        now < end
    }

    /// Returns the time of the next.
    pub(super) fn ring_alarms(&self) -> Option<Instant> {
        loop {
            let mut core = self.lock_revoking(None);
            let next = core.tick();
            // The settling and the actions may each set an earlier one.
            if !core.unlock() && next == self.lock().tick() {
                return next;
            }
        }
    }
}
