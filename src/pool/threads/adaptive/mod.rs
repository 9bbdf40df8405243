//! The controller of adaptive growth: samples in, a target for the number of threads out.
//!
//! It reads no clock and asks the system nothing, so the same samples give the same decisions.
//! Three rules apply, and the first that has something to say wins:
//!
//! 1. [`crowding`] takes back workers that only wait for a core.
//! 2. [`stall`] adds threads while tasks wait and none ends.
//! 3. [`search`] tries another size, and keeps it only if throughput says so.
//!
//! Only throughput tells a sleep, which more threads overlap, from a lock or a full server, which
//! they do not. So the search works alone, and what is known of the CPU only makes it quicker.

mod crowding;
mod sample;
mod search;
#[cfg(test)]
mod simulation;
mod stall;
mod window;

pub(in crate::pool) use sample::{Cpu, Decision, Reason, Sample, Workers};

use crowding::Crowding;
use search::Search;
use stall::{Relief, Stall};

#[derive(Default)]
pub(in crate::pool) struct Controller {
    crowding: Crowding,
    stall: Stall,
    search: Search,
    /// A target above the search's size, which lasts until a task ends.
    temporary: usize,
    /// The target as the last decision left it.
    target: usize,
    has_used_cores: bool,
}

impl Controller {
    #[must_use]
    pub(in crate::pool) fn decide(&mut self, sample: &Sample) -> Option<Decision> {
        if sample.target != self.target {
            // The pool has been reconfigured, or has lost threads while it was idle.
            self.search.restart(sample.target, sample);
            (self.temporary, self.has_used_cores) = (0, false);
        }
        if sample.completed > 0 {
            self.temporary = 0;
        }
        let reason = self.apply_rules(sample).unwrap_or(Reason::Resumed);
        self.target = sample.bound(self.search.size().max(self.temporary));
        let target = self.target;
        (target != sample.target).then_some(Decision { target, reason })
    }

    fn apply_rules(&mut self, sample: &Sample) -> Option<Reason> {
        let (size, relief) = (self.search.size(), self.stall.observe(sample));
        let cores = sample.cpu.cores.round() as usize;
        let fewer = self.crowding.observe(sample, size);
        let (size, reason) = match (fewer, relief) {
            (Some(fewer), _) => (fewer, Reason::Crowded),
            (None, Some(Relief::Lasting(more))) => (more, Reason::Stalled),
            (None, Some(Relief::Temporary(more))) => {
                self.temporary = more;
                return Some(Reason::Stalled);
            }
            // A thread for each core is the first guess, which saves the search several steps.
            _ if sample.backlog && !self.has_used_cores && size < cores => {
                (cores, Reason::UnusedCores)
            }
            _ => {
                self.has_used_cores |= sample.backlog;
                return self.search.observe(sample);
            }
        };
        (self.temporary, self.has_used_cores) = (0, true);
        self.search.restart(size, sample);
        Some(reason)
    }
}
