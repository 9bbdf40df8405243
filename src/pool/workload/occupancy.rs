//! How many threads run tasks of each priority.

use std::ops::Sub;

use crate::priority::Priority;

/// Tasks that follow their workload's priority are counted apart, since that can change as they run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Occupancy {
    own: [usize; 3],
    following: usize,
}

impl Occupancy {
    pub(super) fn count_mut(&mut self, priority: Option<Priority>) -> &mut usize {
        priority.map_or(&mut self.following, |it| &mut self.own[it as usize])
    }

    /// The same, where all of `total` but those with a priority of their own follow the workload's.
    pub(super) fn filled_to(self, total: usize) -> Self {
        let following = total.saturating_sub(self.own.iter().sum());
        Self { following, ..self }
    }

    pub(super) fn by_level(self, workloads: Priority) -> [usize; 3] {
        let mut levels = self.own;
        levels[workloads as usize] += self.following;
        levels
    }
}

impl Sub for Occupancy {
    type Output = Self;

    fn sub(self, part: Self) -> Self {
        Self {
            own: [0, 1, 2].map(|level| self.own[level].saturating_sub(part.own[level])),
            following: self.following.saturating_sub(part.following),
        }
    }
}
