//! Whose turn it is: for each priority, a ring of the workloads that may have a task to start.

use std::collections::VecDeque;

use crate::pool::workload::Key;
use crate::priority::Priority;

/// A workload stays listed until its turn finds it with nothing to start.
#[derive(Default)]
pub(super) struct Ready {
    rings: [VecDeque<Key>; 3],
    /// For each key, whether it is in each ring.
    listed: Vec<[bool; 3]>,
}

impl Ready {
    #[inline]
    pub(super) fn list(&mut self, key: Key, level: Priority) {
        if self.listed.len() <= key {
            self.listed.resize(key + 1, [false; 3]);
        }
        if !std::mem::replace(&mut self.listed[key][level as usize], true) {
            self.rings[level as usize].push_back(key);
        }
    }

    /// The workload whose turn it is, among those that `can_start` a task of at least `floor`.
    #[inline(always)]
    pub(super) fn first(
        &mut self,
        floor: Priority,
        can_start: impl Fn(Key, Priority) -> bool,
    ) -> Option<(Key, Priority)> {
        for level in floor.and_above() {
            let ring = &mut self.rings[level as usize];
            while let Some(&key) = ring.front() {
                if can_start(key, level) {
                    return Some((key, level));
                }
                self.listed[key][level as usize] = false;
                ring.pop_front();
            }
        }
        None
    }

    pub(super) fn is_contested(&self, level: Priority) -> bool {
        self.rings[level as usize].len() > 1
    }

    /// A workload has started a task, which was its turn if it is the first of that level.
    #[inline]
    pub(super) fn rotate(&mut self, key: Key, level: Priority) {
        let ring = &mut self.rings[level as usize];
        if ring.len() > 1 && ring[0] == key {
            ring.rotate_left(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn higher_levels_go_first_and_equals_take_turns() {
        let mut ready = Ready::default();
        for (key, level) in [(0, Priority::Low), (1, Priority::High), (2, Priority::High)] {
            ready.list(key, level);
        }
        let turns = [(); 3].map(|()| {
            let (key, level) = ready.first(Priority::Low, |_, _| true).unwrap();
            ready.rotate(key, level);
            key
        });
        assert_eq!(turns, [1, 2, 1]);
        assert_eq!(ready.first(Priority::Normal, |key, _| key == 0), None);
        assert_eq!(
            ready.first(Priority::Low, |_, _| true),
            Some((0, Priority::Low))
        );
    }
}
