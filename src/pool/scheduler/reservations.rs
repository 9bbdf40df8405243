//! Threads that are kept for one workload. The rest of `max_threads` are *shared*.
//!
//! No particular thread is reserved. A workload's running tasks count against its reservation first,
//! and those beyond it never number more than the shared threads. So a workload that is below its
//! reservation always finds a thread that is free or can start.
//!
//! A worker whose task has ended may still have a waker or a destructor to run, and those can block.
//! So it stays *engaged* until it comes back for a task, and no idle thread starts one in its stead.

use std::collections::{BTreeMap, BTreeSet};

use crate::pool::workload::{Key, Load};

#[derive(Default)]
pub(super) struct Reservations {
    each: BTreeMap<Key, Reservation>,
    sum: Reservation,
    /// The sum of what each is lacking.
    lacking: usize,
    /// The workloads that want one of their threads.
    claimants: BTreeSet<Key>,
    max_threads: usize,
    /// How many workers are engaged, in all and by each workload.
    engaged: usize,
    engaged_by: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
struct Reservation {
    threads: usize,
    /// How many of them run its tasks.
    used: usize,
    /// How many of the others it has a task for.
    wanted: usize,
    /// How many of them it has engaged.
    held: usize,
}

impl Reservation {
    /// How many it has a task for, of those that it has not engaged.
    fn lacking(&self) -> usize {
        self.wanted.min(self.threads - self.held)
    }
}

impl Reservations {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.sum.threads == 0
    }

    pub(super) fn set_max_threads(&mut self, threads: usize) {
        self.max_threads = threads;
    }

    /// Each workload that reserves threads, and how many.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Key, usize)> {
        self.each.iter().map(|(&key, it)| (key, it.threads))
    }

    /// Notes what a workload reserves, and its load.
    pub(super) fn update(&mut self, key: Key, threads: usize, load: &Load) {
        let used = threads.min(load.busy);
        let wanted = load.runnable.min(threads - used);
        self.set(key, threads, used, wanted);
        match wanted {
            0 => self.claimants.remove(&key),
            _ => self.claimants.insert(key),
        };
    }

    /// A workload that is to get the next free thread, as one of its own.
    pub(super) fn claimant(&self) -> Option<Key> {
        self.claimants.first().copied()
    }

    /// A worker has taken a task of this workload.
    #[inline]
    pub(super) fn engage(&mut self, key: Key) {
        if self.engaged_by.len() <= key {
            self.engaged_by.resize(key + 1, 0);
        }
        self.add_engaged(key, 1);
    }

    /// That worker has come back.
    #[inline]
    pub(super) fn disengage(&mut self, key: Key) {
        self.add_engaged(key, -1);
    }

    #[inline]
    fn add_engaged(&mut self, key: Key, workers: isize) {
        self.engaged = self.engaged.wrapping_add_signed(workers);
        self.engaged_by[key] = self.engaged_by[key].wrapping_add_signed(workers);
        if let Some(&it) = self.each.get(&key) {
            self.set(key, it.threads, it.used, it.wanted);
        }
    }

    fn set(&mut self, key: Key, threads: usize, used: usize, wanted: usize) {
        let new = Reservation {
            threads,
            used,
            wanted,
            held: threads.min(self.engaged_by.get(key).copied().unwrap_or(0)),
        };
        let old = match threads {
            0 => self.each.remove(&key),
            _ => self.each.insert(key, new),
        };
        let old = old.unwrap_or_default();
        self.sum.threads = self.sum.threads + threads - old.threads;
        self.sum.used = self.sum.used + used - old.used;
        self.sum.wanted = self.sum.wanted + wanted - old.wanted;
        self.sum.held = self.sum.held + new.held - old.held;
        self.lacking = self.lacking + new.lacking() - old.lacking();
    }

    /// Whether too few of `threads` are not engaged for the tasks that have a reserved one.
    pub(super) fn want_more_than(&self, threads: usize) -> bool {
        self.lacking > threads.saturating_sub(self.engaged)
    }

    /// How many shared threads have no task, given the `sum` of all loads.
    fn shared_room(&self, sum: &Load) -> usize {
        (self.max_threads + self.sum.used).saturating_sub(self.sum.threads + sum.busy)
    }

    /// Whether an idle thread may run a task of a workload that has no reserved one left.
    pub(super) fn allow_any(&self) -> bool {
        self.is_empty() || self.max_threads + self.sum.held > self.sum.threads + self.engaged
    }

    /// Whether an idle thread may run a task of this workload.
    pub(super) fn allow(&self, key: Key) -> bool {
        self.has_own(key) || self.allow_any()
    }

    /// The same, once the workers that are between tasks have come back. `sum` is that of all loads.
    pub(super) fn will_allow(&self, key: Key, sum: &Load) -> bool {
        self.is_empty() || self.has_own(key) || self.shared_room(sum) > 0
    }

    fn has_own(&self, key: Key) -> bool {
        self.each.get(&key).is_some_and(|it| it.used < it.threads)
    }

    /// What the `sum` of all loads asks of the threads: nothing for tasks that find the shared ones
    /// taken, and a thread at once for each that has a reserved one.
    pub(super) fn apply_to(&self, sum: &Load) -> Load {
        let wanted = self.sum.wanted;
        let runnable = sum.runnable.min(wanted + self.shared_room(sum));
        Load {
            runnable,
            urgent: runnable.min(sum.urgent + wanted),
            pressing: runnable.min(sum.pressing + wanted),
            ..*sum
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn others_stop_short_of_a_reservation_and_its_owner_may_go_beyond_it() {
        let load = |busy, runnable| Load {
            busy,
            runnable,
            ..Load::default()
        };
        let mut reservations = Reservations::default();
        reservations.set_max_threads(4);
        reservations.update(1, 1, &load(0, 0));
        (0..2).for_each(|_| reservations.engage(0));
        assert!(reservations.allow(0));
        reservations.engage(0);
        assert!(!reservations.allow(0) && reservations.allow(1));
        assert!(reservations.will_allow(0, &load(2, 9)));
        assert!(!reservations.will_allow(0, &load(3, 9)));
        assert_eq!(reservations.apply_to(&load(3, 9)).runnable, 0);

        reservations.update(1, 1, &load(0, 5));
        let asked = reservations.apply_to(&load(3, 14));
        assert_eq!((asked.runnable, asked.pressing), (1, 1));
        assert_eq!(reservations.claimant(), Some(1));

        reservations.update(1, 1, &load(1, 4));
        assert_eq!(reservations.claimant(), None);
        reservations.engage(1);
        assert!(!reservations.allow(1));
        reservations.disengage(0);
        assert!(reservations.allow(1));
    }
}
