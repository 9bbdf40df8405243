//! The bound on what a workload's running tasks weigh.

use crate::task::Weight;

#[derive(Default)]
pub(super) struct Limit {
    max: Option<usize>,
    /// What the running tasks weigh beyond 1 each.
    extra_weight: u128,
    /// An exclusive task has been submitted, at some time.
    has_exclusives: bool,
    /// How many are running. It is more than one only on the way out of a deadlock.
    exclusives: usize,
}

impl Limit {
    pub(super) fn set(&mut self, max: Option<usize>) {
        self.max = max;
    }

    /// From now on it applies, even with no maximum.
    pub(super) fn expect_exclusive(&mut self) {
        self.has_exclusives = true;
    }

    /// Whether a task that ran outside the pool could break a promise to the others.
    #[inline]
    pub(super) fn applies(&self) -> bool {
        self.max.is_some() || self.has_exclusives
    }

    /// How many more tasks of this weight could start beside those that are `running`.
    #[inline]
    pub(super) fn room_for(&self, weight: Weight, running: usize) -> usize {
        let room = match (weight, self.max) {
            _ if self.exclusives > 0 => 0,
            (Weight::Exclusive, _) => 0,
            (Weight::Units(_), None) => usize::MAX,
            (Weight::Units(units), Some(max)) => {
                (max as u128).saturating_sub(running as u128 + self.extra_weight) as usize / units
            }
        };
        // Whatever a task weighs, even more than a lowered limit, it can run alone.
        room.max(usize::from(running == 0))
    }

    #[inline]
    pub(super) fn start(&mut self, weight: Weight) {
        match weight {
            Weight::Units(1) => {}
            Weight::Units(units) => self.extra_weight += units as u128 - 1,
            Weight::Exclusive => self.exclusives += 1,
        }
    }

    #[inline]
    pub(super) fn finish(&mut self, weight: Weight) {
        match weight {
            Weight::Units(1) => {}
            Weight::Units(units) => self.extra_weight -= units as u128 - 1,
            Weight::Exclusive => self.exclusives -= 1,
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
        assert_eq!(limit.room_for(Weight::Units(9), 0), 1);
        limit.start(Weight::Units(3));
        assert_eq!(limit.room_for(Weight::Units(2), 1), 2);
        assert_eq!(limit.room_for(Weight::Exclusive, 1), 0);
        limit.finish(Weight::Units(3));
        limit.start(Weight::Exclusive);
        assert_eq!(limit.room_for(Weight::ONE, 1), 0);
    }
}
