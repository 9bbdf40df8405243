//! How much of the threads' time a tenant has had of late.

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

fn step_at(now: Instant) -> u64 {
    now.nanos_since(Instant::START) >> STEP_BITS
}

/// The recent use of threads that a run has made, if it has lasted so many seconds until now.
pub(super) fn threads_of_run(seconds: f64) -> f64 {
    1.0 - (-seconds / WINDOW).exp()
}

/// One tenant's, in seconds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) used: f64,
    /// What the last few of its refused tasks would have used.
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
