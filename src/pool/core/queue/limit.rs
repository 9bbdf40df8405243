//! The bound on what a workload's running tasks weigh.

use std::collections::BTreeSet;

use super::Backlog;
use crate::task::{EntryId, Weight};

#[derive(Default)]
pub(crate) struct Limit {
    max: Option<usize>,
    running: usize,
    /// What the running tasks weigh beyond 1 each.
    extra_weight: u128,
    /// An exclusive task has been submitted, at some time.
    has_exclusives: bool,
    is_held_exclusively: bool,
    /// How many queued tasks have a weight other than 1.
    queued_heavy: usize,
    /// The serial numbers of the exclusive tasks that are queued.
    queued_exclusives: BTreeSet<u64>,
    /// The tasks that callers were running as the first exclusive one came, and are running still.
    in_callers: BTreeSet<EntryId>,
}

impl Limit {
    pub(super) fn set(&mut self, max: Option<usize>) {
        self.max = max;
    }

    /// From now on it applies, even with no maximum.
    pub(super) fn expect_exclusive(&mut self, in_callers: Vec<EntryId>) {
        self.has_exclusives = true;
        self.in_callers.extend(in_callers);
    }

    pub(super) fn in_callers(&self) -> impl Iterator<Item = EntryId> {
        self.in_callers.iter().copied()
    }

    pub(super) fn release_caller(&mut self, id: EntryId) {
        self.in_callers.remove(&id);
    }

    pub(crate) fn applies(&self) -> bool {
        self.max.is_some() || self.has_exclusives
    }

    pub(crate) fn is_serial(&self) -> bool {
        self.max == Some(1)
    }

    /// How many more tasks of this weight could start.
    #[inline]
    pub(crate) fn room_for(&self, weight: Weight) -> usize {
        let room = match (weight, self.max) {
            _ if self.is_held_exclusively => 0,
            (Weight::Exclusive, _) => 0,
            (Weight::Units(_), None) => usize::MAX,
            (Weight::Units(units), Some(max)) => {
                let held = self.running as u128 + self.extra_weight;
                (max as u128).saturating_sub(held) as usize / units
            }
        };
        // Whatever a task weighs, even more than a lowered limit, it can run alone.
        room.max(usize::from(self.running == 0 && self.in_callers.is_empty()))
    }

    /// Whether a task of this weight could ever run beside tasks of those weights.
    pub(crate) fn fits_beside(&self, weight: Weight, others: &[Weight]) -> bool {
        let units = |weight: &Weight| match *weight {
            Weight::Units(units) => Some(units as u128),
            Weight::Exclusive => None,
        };
        let total: Option<u128> = others.iter().chain([&weight]).map(units).sum();
        others.is_empty() || total.is_some_and(|it| self.max.is_none_or(|max| it <= max as u128))
    }

    /// Whether a deadlock may be broken by starting such a task beyond the limit. Users take a serial
    /// lane and an exclusive task for locks, so those are never entered twice.
    pub(crate) fn may_be_passed_by(&self, weight: Weight) -> bool {
        let is_lock = self.is_serial() || self.is_held_exclusively || weight == Weight::Exclusive;
        !is_lock || self.room_for(weight) > 0
    }

    /// The seconds that the heavy tasks of a backlog take at least, however many threads there are.
    pub(crate) fn seconds_for(&self, backlog: Backlog) -> f64 {
        backlog.exclusive + self.max.map_or(0.0, |max| backlog.weighted / max as f64)
    }

    /// Whether an exclusive task is queued that is older than this serial number.
    pub(crate) fn has_exclusive_before(&self, serial: u64) -> bool {
        self.queued_exclusives
            .first()
            .is_some_and(|&it| it < serial)
    }

    /// The factor of such a task's running time in its tenant's use.
    #[inline]
    pub(super) fn charge_for(&self, weight: Weight) -> f32 {
        match weight {
            Weight::ONE => 1.0,
            Weight::Units(units) => self.max.map_or(1, |max| max.min(units)) as f32,
            Weight::Exclusive => self.max.unwrap_or(1) as f32,
        }
    }

    pub(super) fn has_queued_heavy(&self) -> bool {
        self.queued_heavy > 0
    }

    /// Counts a task that does not weigh 1 in or out of the queue.
    #[cold]
    pub(super) fn set_queued(&mut self, weight: Weight, serial: u64, is_queued: bool) {
        match is_queued {
            true => self.queued_heavy += 1,
            false => self.queued_heavy -= 1,
        }
        match weight {
            Weight::Units(_) => {}
            Weight::Exclusive if is_queued => _ = self.queued_exclusives.insert(serial),
            Weight::Exclusive => _ = self.queued_exclusives.remove(&serial),
        }
    }

    #[inline]
    pub(super) fn acquire(&mut self, weight: Weight) {
        self.running += 1;
        match weight {
            Weight::ONE => {}
            Weight::Units(units) => self.extra_weight += units as u128 - 1,
            Weight::Exclusive => self.is_held_exclusively = true,
        }
    }

    #[inline]
    pub(super) fn release(&mut self, weight: Weight) {
        self.running -= 1;
        match weight {
            Weight::ONE => {}
            Weight::Units(units) => self.extra_weight -= units as u128 - 1,
            Weight::Exclusive => self.is_held_exclusively = false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_add_up_and_anything_can_run_alone() {
        let mut limit = Limit::default();
        limit.set(Some(7));
        assert_eq!(limit.room_for(Weight::Units(9)), 1);
        limit.acquire(Weight::Units(3));
        assert_eq!(limit.room_for(Weight::Units(2)), 2);
        assert_eq!(limit.room_for(Weight::Exclusive), 0);
        limit.release(Weight::Units(3));
        limit.acquire(Weight::Exclusive);
        assert_eq!(limit.room_for(Weight::ONE), 0);
        assert!(!limit.may_be_passed_by(Weight::ONE));
    }
}
