//! How much of the threads' time each tenant has had of late, and how that compares with a share.
//!
//! Nobody knows how many tenants want more than they get. But those that do all get about the same,
//! and it is the most that any gets. So a *share* is a mean of the tenants' use in which the heaviest
//! count most: the sum of its cubes over the sum of its squares.

use crate::sync::Instant;

/// Use fades in steps of about a quarter of a second, with a time constant of two seconds.
const STEP_BITS: u32 = 28;
const FADING: f64 = 0.875;
/// A steady use of one thread comes to this many seconds.
pub(crate) const WINDOW: f64 = 2.0;

/// The factor that brings a sum from its `step` up to `now`.
#[inline]
fn fading(step: u64, now: Instant) -> f64 {
    match step_at(now).saturating_sub(step) {
        0 => 1.0,
        steps => FADING.powi(steps.min(200) as i32),
    }
}

#[inline]
fn step_at(now: Instant) -> u64 {
    now.nanos_since(Instant::START) >> STEP_BITS
}

/// One tenant's, in seconds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) used: f64,
    /// What its refused tasks would have used.
    pub(crate) refused: f64,
    step: u64,
}

impl Usage {
    #[inline]
    pub(crate) fn at(self, now: Instant) -> Self {
        let factor = fading(self.step, now);
        Self {
            used: self.used * factor,
            refused: self.refused * factor,
            step: step_at(now),
        }
    }
}

/// The sums over all tenants, each scaled to the default shares.
#[derive(Default)]
pub(super) struct Share {
    squares: f64,
    cubes: f64,
    step: u64,
}

impl Share {
    /// A tenant with this `scale` has used so many more seconds.
    #[inline]
    pub(super) fn add(&mut self, usage: &mut Usage, seconds: f64, scale: f64, now: Instant) {
        if self.step != step_at(now) {
            let factor = fading(self.step, now);
            self.squares *= factor * factor;
            self.cubes *= factor * factor * factor;
            self.step = step_at(now);
        }
        *usage = usage.at(now);
        let before = usage.used * scale;
        usage.used += seconds;
        let after = usage.used * scale;
        self.squares = (self.squares + after * after - before * before).max(0.0);
        self.cubes = (self.cubes + after * after * after - before * before * before).max(0.0);
    }

    /// In seconds, for a tenant with the default shares.
    pub(super) fn at(&self, now: Instant) -> f64 {
        self.cubes / self.squares.max(1e-18) * fading(self.step, now)
    }
}
