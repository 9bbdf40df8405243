//! The futures of one workload that wait to be woken. Each holds a place, and its order key's turn.

use std::sync::Arc;

use super::Applicant;
use super::tally::Tally;
use crate::task::{Id, Runnable, Tag, WordMap};

#[derive(Default)]
pub(super) struct Suspended {
    tasks: WordMap<Id, Arc<dyn Runnable>>,
    tenants: Tally,
    keys: WordMap<Tag, Id>,
}

impl Suspended {
    pub(super) fn tenants(&self) -> &Tally {
        &self.tenants
    }

    pub(super) fn holds(&self, key: Tag) -> bool {
        self.keys.contains_key(&key)
    }

    pub(super) fn holder(&self, key: Tag) -> Option<&Arc<dyn Runnable>> {
        self.tasks.get(self.keys.get(&key)?)
    }

    pub(super) fn all(&self) -> Vec<Arc<dyn Runnable>> {
        self.tasks.values().cloned().collect()
    }

    pub(super) fn insert(&mut self, task: Arc<dyn Runnable>) {
        self.tenants.add(Applicant::of(task.options()));
        if let Some(key) = task.options().footprint().order {
            self.keys.insert(key, Id::of(&*task));
        }
        self.tasks.insert(Id::of(&*task), task);
    }

    /// Returns whether it was here. The caller has a reference of its own, so this drops no task.
    pub(super) fn remove(&mut self, task: &dyn Runnable) -> bool {
        if self.tasks.remove(&Id::of(task)).is_none() {
            return false;
        }
        self.tenants.remove(Applicant::of(task.options()));
        if let Some(key) = task.options().footprint().order {
            self.keys.remove(&key);
        }
        if self.tasks.is_empty() {
            self.tasks.shrink_to(super::KEPT_CAPACITY);
            self.keys.shrink_to(super::KEPT_CAPACITY);
        }
        true
    }
}
