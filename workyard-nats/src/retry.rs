//! When a message is tried again, and when it is given up.
//!
//! The only count that outlives a process is the broker's count of deliveries. It includes those
//! that were given back unstarted or lost in a crash.

use std::time::Duration;

/// How many deliveries past the last attempt still reach the handler. They keep restarts from
/// making a dead letter of a message that never failed. The limit ends one that kills its process.
const SPARE_DELIVERIES: u64 = 20;

/// The server adds a delay to the time in 64 bits of nanoseconds, so a far longer one would wrap.
const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Retry {
    pub(crate) max_attempts: u32,
    pub(crate) first_delay: Duration,
    pub(crate) max_delay: Duration,
}

impl Retry {
    /// Whether a failure of this delivery makes a dead letter.
    pub(crate) fn is_last(&self, deliveries: u64) -> bool {
        deliveries >= u64::from(self.max_attempts)
    }

    /// Whether this delivery becomes a dead letter without running.
    pub(crate) fn is_exhausted(&self, deliveries: u64) -> bool {
        deliveries > u64::from(self.max_attempts) + SPARE_DELIVERIES
    }

    /// The time between this delivery's end and the next delivery.
    pub(crate) fn delay_after(&self, deliveries: u64) -> Duration {
        let doublings = u32::try_from(deliveries.saturating_sub(1)).unwrap_or(u32::MAX);
        let delay = self
            .first_delay
            .saturating_mul(2u32.saturating_pow(doublings));
        delay.min(self.max_delay).min(LONGEST_DELAY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_its_maximum_and_never_overflows() {
        let mut retry = Retry {
            max_attempts: 5,
            first_delay: Duration::from_secs(1),
            max_delay: Duration::from_secs(5),
        };
        let delays = [1, 2, 3, 4, u64::MAX].map(|n| retry.delay_after(n).as_secs());
        assert_eq!(delays, [1, 2, 4, 5, 5]);
        retry.max_delay = Duration::MAX;
        assert_eq!(retry.delay_after(u64::MAX), LONGEST_DELAY);
    }
}
