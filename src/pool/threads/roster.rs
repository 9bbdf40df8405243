//! How many threads a pool has.
//!
//! A worker is counted, as *starting*, under the lock that decides on it. The spawner runs after
//! that lock, and then the first of these ends its starting:
//!
//! - the spawner returns it, or it begins: it is *confirmed*;
//! - its body is dropped unrun: it is no longer counted.

use std::collections::BTreeSet;
use std::time::Duration;

use super::sizing::Sizes;
use super::target::Target;
use crate::sync::{Deadline, Instant, deadline_after};

/// How soon a thread that could not start is tried again, while tasks wait for it.
const RETRY: Duration = Duration::from_millis(50);
/// How long a thread that is neither idle nor running a task is expected back. It may be in a hook
/// or a destructor, and those can block.
const PATIENCE: Duration = Duration::from_millis(100);

pub(in crate::pool) struct Roster {
    sizes: Sizes,
    target: Target,
    /// Workers that have not retired, those that are starting included.
    threads: usize,
    starting: BTreeSet<u64>,
    largest: usize,
    last_key: u64,
    /// The number in the last thread's name.
    last_number: u64,
    /// Until then only a newcomer tries to start a thread.
    retry_at: Deadline,
    /// Since when a joiner has waited for a thread to come back for a task.
    expected_since: Option<Instant>,
}

/// A worker that has been counted, and that its holder is to start.
#[derive(Clone, Copy)]
#[must_use]
pub(in crate::pool) struct SpawnTicket {
    pub(in crate::pool) key: u64,
    /// For its name.
    pub(in crate::pool) number: u64,
}

impl Roster {
    pub(in crate::pool) fn new(sizes: Sizes) -> Self {
        Self {
            sizes,
            target: Target::new(&sizes),
            threads: 0,
            starting: BTreeSet::new(),
            largest: 0,
            last_key: 0,
            last_number: 0,
            retry_at: None,
            expected_since: None,
        }
    }

    #[inline]
    pub(in crate::pool) fn sizes(&self) -> &Sizes {
        &self.sizes
    }

    pub(in crate::pool) fn resize(&mut self, sizes: Sizes) {
        self.target.resize(&sizes, self.threads);
        self.sizes = sizes;
        self.retry_now();
    }

    #[inline]
    pub(in crate::pool) fn threads(&self) -> usize {
        self.threads
    }

    /// Threads that are known to have started.
    pub(in crate::pool) fn confirmed(&self) -> usize {
        self.threads - self.starting.len()
    }

    pub(in crate::pool) fn largest(&self) -> usize {
        self.largest.max(self.threads)
    }

    #[inline]
    pub(in crate::pool) fn target(&self) -> &Target {
        &self.target
    }

    pub(in crate::pool) fn target_mut(&mut self) -> &mut Target {
        &mut self.target
    }

    #[inline]
    pub(in crate::pool) fn has_surplus(&self) -> bool {
        self.threads > self.target.get()
    }

    /// Counts a starting worker.
    pub(in crate::pool) fn add(&mut self) -> SpawnTicket {
        self.threads += 1;
        self.last_key += 1;
        self.last_number += 1;
        self.starting.insert(self.last_key);
        self.expected_since = None;
        SpawnTicket {
            key: self.last_key,
            number: self.last_number,
        }
    }

    pub(in crate::pool) fn confirm(&mut self, key: u64) {
        self.starting.remove(&key);
        self.largest = self.largest.max(self.confirmed());
    }

    /// The worker's body will never run.
    pub(in crate::pool) fn abandon(&mut self, key: u64) {
        self.starting.remove(&key);
        self.threads -= 1;
        self.retry_at = deadline_after(RETRY);
    }

    /// Lets the next thread have the number of one that did not start, if none came between.
    pub(in crate::pool) fn free_number(&mut self, number: u64) {
        if self.last_number == number {
            self.last_number -= 1;
        }
    }

    pub(in crate::pool) fn retire(&mut self) {
        self.threads -= 1;
    }

    /// When a thread may be tried again, if that is not now.
    pub(in crate::pool) fn next_retry(&mut self) -> Deadline {
        self.retry_at = self.retry_at.filter(|&at| at > Instant::now());
        self.retry_at
    }

    pub(in crate::pool) fn retry_now(&mut self) {
        self.retry_at = None;
    }

    /// A worker has come for a task.
    #[inline]
    pub(in crate::pool) fn check_in(&mut self) {
        self.expected_since = None;
    }

    /// Whether it is still worth waiting for a thread that is between tasks.
    pub(in crate::pool) fn expects_check_in(&mut self, now: Instant) -> bool {
        now - *self.expected_since.get_or_insert(now) < PATIENCE
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn a_thread_that_does_not_start_leaves_only_a_time_to_retry() {
        let mut roster = Roster::new(Sizes::of(&Config::default()));
        let SpawnTicket { key, number } = roster.add();
        assert_eq!((roster.threads(), roster.confirmed()), (1, 0));
        roster.abandon(key);
        roster.free_number(number);
        assert_eq!((roster.threads(), roster.largest()), (0, 0));
        assert!(roster.retry_at.is_some());
        assert_eq!(roster.add().number, number);
    }

    #[test]
    fn a_thread_between_tasks_is_expected_only_for_a_while() {
        let (mut roster, now) = (Roster::new(Sizes::of(&Config::default())), Instant::now());
        let later = now.saturating_add(PATIENCE);
        assert!(roster.expects_check_in(now) && !roster.expects_check_in(later));
        roster.check_in();
        assert!(roster.expects_check_in(later));
    }
}
