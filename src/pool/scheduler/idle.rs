//! Workers without a task.
//!
//! A *searcher* is awake and will look for work before it does anything else. A *sleeper* is on a
//! last-in, first-out stack, so a light load keeps reusing one thread and the others time out.
//! Waking a sleeper makes it a searcher at once.
//!
//! # Why no task is left beside a sleeper
//!
//! Every change to the pool ends with one check, under the same lock: if there are sleepers and no
//! searcher, and a task could start, a sleeper is woken. So a searcher that takes a task passes the
//! wake-up on. Tasks that arrive without that lock are covered in `inbox` and `deque`.

use std::collections::VecDeque;
use std::task::Waker;

#[derive(Default)]
pub(in crate::pool) struct Idle {
    searchers: usize,
    /// One of the searchers is spinning. More would only use up CPU time.
    spinning: bool,
    last_token: ParkToken,
    /// In order of token.
    sleepers: VecDeque<(ParkToken, Waker)>,
}

/// Names one sleep of one thread.
type ParkToken = u64;

/// What the pool counts one worker as.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::pool) enum Status {
    #[default]
    Working,
    Spinning,
    /// A sleeper, or a searcher if it has been woken since.
    Parked(ParkToken),
}

impl Idle {
    /// How many workers will take a task at once.
    pub(in crate::pool) fn count(&self) -> usize {
        self.searchers + self.sleepers.len()
    }

    pub(in crate::pool) fn sleepers(&self) -> usize {
        self.sleepers.len()
    }

    #[inline]
    pub(in crate::pool) fn has_spinner(&self) -> bool {
        self.spinning
    }

    /// Whether new work would have to wake somebody.
    #[inline]
    pub(in crate::pool) fn needs_waking(&self) -> bool {
        self.searchers == 0 && !self.sleepers.is_empty()
    }

    /// Makes the newest sleeper a searcher, and returns its waker.
    #[must_use]
    pub(in crate::pool) fn wake_one(&mut self) -> Option<Waker> {
        let (_, waker) = self.sleepers.pop_back()?;
        self.searchers += 1;
        Some(waker)
    }

    /// The wakers of all sleepers, to have them reconsider how long to sleep. They stay sleepers.
    pub(in crate::pool) fn wakers(&self) -> impl Iterator<Item = Waker> {
        self.sleepers.iter().map(|(_, waker)| waker.clone())
    }

    /// For a worker that is `Working`. It fails if another is spinning.
    #[must_use]
    pub(in crate::pool) fn spin(&mut self, status: &mut Status) -> bool {
        if self.spinning {
            return false;
        }
        (self.spinning, *status) = (true, Status::Spinning);
        self.searchers += 1;
        true
    }

    /// For a worker that is `Working`.
    pub(in crate::pool) fn park(&mut self, status: &mut Status, waker: Waker) {
        self.last_token += 1;
        self.sleepers.push_back((self.last_token, waker));
        *status = Status::Parked(self.last_token);
    }

    #[inline]
    pub(in crate::pool) fn is_asleep(&self, status: Status) -> bool {
        matches!(status, Status::Parked(token) if self.find(token).is_some())
    }

    /// Makes a worker `Working`, whatever it was.
    #[inline]
    pub(in crate::pool) fn activate(&mut self, status: &mut Status) {
        match std::mem::take(status) {
            Status::Working => {}
            Status::Spinning => (self.spinning, self.searchers) = (false, self.searchers - 1),
            Status::Parked(token) => match self.find(token) {
                Some(index) => _ = self.sleepers.remove(index),
                None => self.searchers -= 1,
            },
        }
    }

    fn find(&self, token: ParkToken) -> Option<usize> {
        let found = self.sleepers.binary_search_by_key(&token, |(it, _)| *it);
        found.ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_to_sleep_is_woken_and_searches_until_it_is_back() {
        let mut idle = Idle::default();
        let [mut first, mut last] = [Status::Working; 2];
        idle.park(&mut first, Waker::noop().clone());
        idle.park(&mut last, Waker::noop().clone());
        assert!(idle.needs_waking() && idle.wake_one().is_some());
        assert!(idle.is_asleep(first) && !idle.is_asleep(last) && !idle.needs_waking());
        idle.activate(&mut last);
        assert!(idle.needs_waking());
        assert!(idle.spin(&mut last) && !idle.spin(&mut Status::Working));
        assert!(!idle.needs_waking());
    }
}
