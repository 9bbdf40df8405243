//! Whether workers compete for the CPU, from their states in the kernel.
//!
//! Tasks that block come back at random moments, so the cores stay busy only if a few workers are
//! waiting for them. Each allowance of runnable workers therefore has a part for each core and a
//! part for each blocked worker.

use super::Sample;

/// So many runnable workers for each core, and so many for each blocked worker.
struct Allowance(f64, f64);

/// Above this, the CPU is what limits throughput.
const FULL: Allowance = Allowance(1.2, 0.3);
/// What shedding leaves.
const ENOUGH: Allowance = Allowance(1.5, 0.55);
/// Above this, threads are shed.
const CROWDED: Allowance = Allowance(2.2, 1.0);

impl Allowance {
    fn of(&self, sample: &Sample, blocked: f64) -> f64 {
        self.0 * sample.cpu.cores + self.1 * blocked
    }
}

/// Whether the workers are known to have all the CPU that they can get.
pub(super) fn is_full(sample: &Sample) -> bool {
    (sample.cpu.workers).is_some_and(|it| it.runnable > FULL.of(sample, sample.blocked(it)))
}

#[derive(Default)]
pub(super) struct Crowding {
    /// How many workers were blocked in the last sample, if it was crowded.
    blocked: Option<f64>,
}

impl Crowding {
    /// Returns a size below `size` after two crowded samples in a row. It is at least half of
    /// `size`, so that a short hiccup of the machine costs little.
    pub(super) fn observe(&mut self, sample: &Sample, size: usize) -> Option<usize> {
        let earlier = self.blocked.take();
        let workers = sample.cpu.workers?;
        let blocked = sample.blocked(workers);
        if workers.runnable.min(sample.running as f64) <= CROWDED.of(sample, blocked) {
            return None;
        }
        let Some(blocked) = earlier.map(|earlier| earlier.max(blocked)) else {
            self.blocked = Some(blocked);
            return None;
        };
        let enough = (blocked + ENOUGH.of(sample, blocked)).round() as usize;
        Some(sample.bound(enough.max(size.min(sample.running) / 2))).filter(|&fewer| fewer < size)
    }
}
