//! A count for each tenant.

use crate::task::{Tag, WordMap};

/// A tenant whose count is zero takes no memory.
#[derive(Default)]
pub(super) struct Tally {
    named: WordMap<Tag, usize>,
    named_total: usize,
    unnamed: usize,
}

impl Tally {
    pub(super) fn of(&self, tenant: Option<Tag>) -> usize {
        tenant.map_or(self.unnamed, |it| self.named.get(&it).copied().unwrap_or(0))
    }

    pub(super) fn named_total(&self) -> usize {
        self.named_total
    }

    pub(super) fn add(&mut self, tenant: Option<Tag>) {
        *tenant.map_or(&mut self.unnamed, |it| self.named.entry(it).or_default()) += 1;
        self.named_total += usize::from(tenant.is_some());
    }

    pub(super) fn remove(&mut self, tenant: Option<Tag>) {
        let Some(tenant) = tenant else {
            return self.unnamed -= 1;
        };
        self.named_total -= 1;
        match self.named.get_mut(&tenant) {
            _ if self.named_total == 0 => self.named = WordMap::default(),
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = self.named.remove(&tenant),
        }
    }
}
