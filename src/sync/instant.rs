//! A point in time that fits one word, even as an `Option`, so that a queue's entry can carry one.

use std::num::NonZero;
use std::ops::Sub;
use std::time::Duration;

use super::primitives::uptime;

/// Nanoseconds on the monotonic clock, which last for 584 years.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Instant(NonZero<u64>);

impl Instant {
    /// Later than any time that comes.
    pub(crate) const NEVER: Self = Self(NonZero::<u64>::MAX);

    #[inline]
    pub(crate) fn now() -> Self {
        Self(NonZero::<u64>::MIN).saturating_add(uptime())
    }

    pub(crate) fn elapsed(self) -> Duration {
        Self::now() - self
    }

    /// Zero if `earlier` is in fact later.
    #[inline]
    pub(crate) fn nanos_since(self, earlier: Self) -> u64 {
        self.0.get().saturating_sub(earlier.0.get())
    }

    #[inline]
    pub(crate) fn checked_add(self, time: Duration) -> Option<Self> {
        let nanos = u64::try_from(time.as_nanos()).ok()?;
        self.0.checked_add(nanos).map(Self)
    }

    #[inline]
    pub(crate) fn saturating_add(self, time: Duration) -> Self {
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
