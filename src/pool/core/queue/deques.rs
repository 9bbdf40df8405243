//! The workers' own deques, in a pool that steals work.
//!
//! A worker takes its newest task, and a thief the oldest. A deque outlives a worker that retires,
//! until thieves have emptied it.

use std::collections::BTreeMap;

use super::entry::Entry;
use crate::pool::core::collections::{Arena, List};
use crate::task::{EntryId, ThreadId};

#[derive(Default)]
pub(crate) struct Deques {
    /// Only those that have a task.
    lists: BTreeMap<ThreadId, List>,
    /// Thieves go round the deques, and this was the last that lost its oldest task.
    last_victim: ThreadId,
}

impl Deques {
    pub(super) fn push(&mut self, id: EntryId, entries: &mut Arena<Entry>) {
        let list = self.lists.entry(entries[id].thread()).or_default();
        list.push_back(id, entries);
    }

    pub(super) fn remove(&mut self, id: EntryId, entries: &mut Arena<Entry>) {
        let owner = entries[id].thread();
        let list = self.lists.get_mut(&owner).expect("the task is in it");
        if list.first() == Some(id) {
            self.last_victim = owner;
        }
        list.remove(id, entries);
        if list.first().is_none() {
            self.lists.remove(&owner);
        }
    }

    pub(crate) fn newest_of(&self, owner: ThreadId) -> Option<EntryId> {
        self.lists.get(&owner)?.last()
    }

    pub(crate) fn loot_for(&self, thief: ThreadId) -> Option<EntryId> {
        let mut round = self.lists.range(self.last_victim + 1..).chain(&self.lists);
        round.find(|&(&owner, _)| owner != thief)?.1.first()
    }
}
