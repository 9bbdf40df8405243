//! How many threads a pool may use for tasks that are not urgent, and whether that is being watched.
//!
//! Without adaptive growth the target is the maximum, so a task's path makes the same comparisons
//! in every pool.

use super::sizing::Sizes;

pub(in crate::pool) struct Target {
    threads: usize,
    bounds: (usize, usize),
    /// A pool with fewer threads than this has something to decide after each change.
    settled_from: usize,
    /// What it was before idleness lowered it, until that has been reported.
    lapsed_from: Option<usize>,
    /// The timer will take another sample.
    is_sampled: bool,
    /// Urgent tasks that started above the target, and have not been set off against an ended task.
    exempt: u64,
}

impl Target {
    pub(super) fn new(sizes: &Sizes) -> Self {
        let mut target = Self {
            threads: 0,
            bounds: (0, 0),
            settled_from: 0,
            lapsed_from: None,
            is_sampled: false,
            exempt: 0,
        };
        target.resize(sizes, 0);
        target
    }

    /// A pool that becomes adaptive starts from the threads that it has.
    pub(super) fn resize(&mut self, sizes: &Sizes, alive: usize) {
        let wanted = if self.adapts() { self.threads } else { alive };
        self.bounds = sizes.target_bounds();
        self.threads = wanted.clamp(self.bounds.0, self.bounds.1);
        self.set_sampled(self.is_sampled);
    }

    #[inline]
    pub(in crate::pool) fn get(&self) -> usize {
        self.threads
    }

    pub(in crate::pool) fn bounds(&self) -> (usize, usize) {
        self.bounds
    }

    /// Whether there is a choice of targets.
    #[inline]
    pub(in crate::pool) fn adapts(&self) -> bool {
        self.bounds.0 < self.bounds.1
    }

    /// Whether a pool of `alive` threads may have to start a thread, or to start sampling.
    #[inline]
    pub(in crate::pool) fn is_unsettled(&self, alive: usize) -> bool {
        alive < self.settled_from
    }

    #[inline]
    pub(in crate::pool) fn awaits_sampling(&self) -> bool {
        self.settled_from == usize::MAX
    }

    /// Threads that have exited for idleness are not replaced until the controller asks for them.
    pub(in crate::pool) fn start_sampling(&mut self, alive: usize) {
        let left = alive.max(self.bounds.0);
        if left < self.threads {
            self.lapsed_from = Some(self.threads);
            self.threads = left;
        }
        self.exempt = 0;
        self.set_sampled(true);
    }

    pub(in crate::pool) fn stop_sampling(&mut self) {
        self.set_sampled(false);
    }

    fn set_sampled(&mut self, is_sampled: bool) {
        self.is_sampled = is_sampled;
        self.settled_from = match self.adapts() && !is_sampled {
            true => usize::MAX,
            false => self.bounds.1,
        };
    }

    /// A worker above the target starts an urgent task.
    pub(in crate::pool) fn count_exempt(&mut self) {
        self.exempt += 1;
    }

    /// How many of `completed` tasks ran within the target. The others must not count as progress,
    /// or a stream of health checks would hide that every other task is stuck.
    ///
    /// A start may not end in a completion, as when it is one poll of a future. So no more are carried
    /// over than there are tasks `running`.
    pub(in crate::pool) fn within(&mut self, completed: u64, running: usize) -> u64 {
        let exempt = self.exempt.min(completed);
        self.exempt = (self.exempt - exempt).min(running as u64);
        completed - exempt
    }

    pub(in crate::pool) fn take_lapsed(&mut self) -> Option<usize> {
        self.lapsed_from.take()
    }

    /// Fails if the target is no longer `from`, or `to` is no longer allowed.
    #[must_use]
    pub(in crate::pool) fn replace(&mut self, from: usize, to: usize) -> bool {
        let applies = self.threads == from && (self.bounds.0..=self.bounds.1).contains(&to);
        if applies {
            self.threads = to;
        }
        applies
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn the_polls_of_an_urgent_future_do_not_hide_later_progress() {
        let mut target = Target::new(&Sizes::of(&Config::default()));
        (0..1000).for_each(|_| target.count_exempt());
        assert_eq!(target.within(0, 1), 0);
        // Only the one that was still running can be among these.
        assert_eq!(target.within(10, 1), 9);
    }
}
