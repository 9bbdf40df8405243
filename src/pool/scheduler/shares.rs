//! Dividing the threads' time among workloads, while any of them sets shares.

use std::collections::{BTreeMap, BTreeSet};

use crate::pool::fair::{DEFAULT_SHARES, Demand, Fair};
use crate::pool::workload::Key;
use crate::priority::Priority;
use crate::sync::Instant;

#[derive(Default)]
pub(super) struct Shares {
    /// The workloads that set shares.
    set: BTreeMap<Key, u32>,
    levels: [Level; 3],
}

#[derive(Default)]
struct Level {
    fair: Fair,
    /// The workloads that set shares and can start a task of this priority.
    claimants: BTreeSet<Key>,
}

impl Shares {
    pub(super) fn is_empty(&self) -> bool {
        self.set.is_empty()
    }

    /// If these are the first shares, every workload is to be updated next; otherwise this one.
    pub(super) fn set(&mut self, key: Key, shares: Option<u32>) {
        match shares {
            Some(shares) => self.set.insert(key, shares),
            None => self.set.remove(&key),
        };
        for level in &mut self.levels {
            level.claimants.remove(&key);
            if self.set.is_empty() {
                level.fair.clear();
            }
        }
    }

    pub(super) fn remove(&mut self, key: Key) {
        self.set(key, None);
        self.levels.iter_mut().for_each(|it| it.fair.close(key));
    }

    /// Notes the level at which a workload can start a task, and its threads at each level.
    pub(super) fn update(&mut self, key: Key, ready_at: Option<Priority>, threads: [usize; 3]) {
        let shares = self.set.get(&key).copied();
        for (priority, level) in Priority::ALL.into_iter().zip(&mut self.levels) {
            let demand = Demand {
                waiting: ready_at == Some(priority),
                running: threads[priority as usize],
                shares: shares.unwrap_or(DEFAULT_SHARES),
            };
            level.fair.set(key, demand, Instant::now);
            match demand.waiting && shares.is_some() {
                true => level.claimants.insert(key),
                false => level.claimants.remove(&key),
            };
        }
    }

    /// The next workload of a level. `None` if they are to take turns, since none sets shares.
    pub(super) fn first(&self, level: Priority) -> Option<Key> {
        let level = &self.levels[level as usize];
        level.fair.first().filter(|_| !level.claimants.is_empty())
    }

    /// A workload is about to start a task, whether or not its shares call for that.
    pub(super) fn starting(&mut self, key: Key, level: Priority) {
        if self.first(level) != Some(key) {
            self.levels[level as usize].fair.interrupt(key);
        }
    }
}
