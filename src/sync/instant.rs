//! A point in time that fits one word, even as an `Option`, so that a queue's entry can carry one.

use std::num::NonZero;
use std::ops::{Add, Sub};
use std::time::Duration;

use super::primitives::uptime;

/// Nanoseconds on a monotonic clock, which last for 584 years.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Instant(NonZero<u64>);

impl Instant {
    /// No later than any other time.
    pub(crate) const START: Self = Self(NonZero::<u64>::MIN);
    /// Later than any time that comes.
    pub(crate) const NEVER: Self = Self(NonZero::<u64>::MAX);

    #[inline]
    pub(crate) fn now() -> Self {
        Self::START + uptime()
    }

    /// Zero if `earlier` is in fact later.
    #[inline]
    pub(crate) fn nanos_since(self, earlier: Self) -> u64 {
        self.0.get().saturating_sub(earlier.0.get())
    }

    /// Zero if `earlier` is in fact later.
    #[inline]
    pub(crate) fn seconds_since(self, earlier: Self) -> f64 {
        // A signed number converts in one instruction.
        (self.nanos_since(earlier) as i64) as f64 * 1e-9
    }

    #[inline]
    pub(crate) fn checked_add(self, time: Duration) -> Option<Self> {
        let nanos = u64::try_from(time.as_nanos()).ok()?;
        self.0.checked_add(nanos).map(Self)
    }
}

impl Default for Instant {
    fn default() -> Self {
        Self::START
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    /// A time too far off for the clock is [`NEVER`](Self::NEVER).
    #[inline]
    fn add(self, time: Duration) -> Self {
        self.checked_add(time).unwrap_or(Self::NEVER)
    }
}

impl Sub for Instant {
    type Output = Duration;

    /// Zero if `earlier` is in fact later.
    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.nanos_since(earlier))
    }
}
