//! A count of tasks for each tenant and priority.

use super::Applicant;
use crate::priority::Priority;
use crate::task::{Tag, WordMap};

/// One count for each priority, and a last for the tasks that have none of their own.
type Counts = [usize; 4];

/// A tenant whose counts are zero takes no memory.
#[derive(Default)]
pub(super) struct Tally {
    named: WordMap<Tag, Counts>,
    named_total: usize,
    unnamed: Counts,
}

fn index(priority: Option<Priority>) -> usize {
    priority.map_or(Priority::ALL.len(), |it| it as usize)
}

impl Tally {
    /// How many of a tenant's tasks have a priority that `counts`.
    pub(super) fn of(
        &self,
        tenant: Option<Tag>,
        counts: impl Fn(Option<Priority>) -> bool,
    ) -> usize {
        let own = tenant.map_or(Some(&self.unnamed), |it| self.named.get(&it));
        let priorities = Priority::ALL.map(Some).into_iter().chain([None]);
        own.map_or(0, |own| {
            (priorities.filter(|&it| counts(it)).map(|it| own[index(it)])).sum()
        })
    }

    pub(super) fn named_total(&self) -> usize {
        self.named_total
    }

    pub(super) fn add(&mut self, task: Applicant) {
        self.counts_mut(task.tenant)[index(task.priority)] += 1;
        self.named_total += usize::from(task.tenant.is_some());
    }

    pub(super) fn remove(&mut self, task: Applicant) {
        let counts = self.counts_mut(task.tenant);
        counts[index(task.priority)] -= 1;
        let is_last = *counts == Counts::default();
        let Some(tenant) = task.tenant else { return };
        self.named_total -= 1;
        if self.named_total == 0 {
            self.named = WordMap::default();
        } else if is_last {
            self.named.remove(&tenant);
        }
    }

    fn counts_mut(&mut self, tenant: Option<Tag>) -> &mut Counts {
        tenant.map_or(&mut self.unnamed, |it| self.named.entry(it).or_default())
    }
}
