//! Counts that change by one at a time, kept in order in constant time.

/// Equal counts are side by side in `order`. To change one, its owner first swaps places with the
/// first or the last of its equals, and then the boundary moves past it.
#[derive(Default)]
pub(super) struct Ranking {
    /// The owners of the counts above zero, largest first.
    order: Vec<usize>,
    /// For each count, how many owners have more.
    above: Vec<usize>,
    owners: Vec<Owner>,
}

#[derive(Clone, Copy, Default)]
struct Owner {
    count: usize,
    /// Its index in `order`.
    rank: usize,
}

impl Ranking {
    pub(super) fn count(&self, id: usize) -> usize {
        self.owners.get(id).map_or(0, |owner| owner.count)
    }

    pub(super) fn largest_count(&self) -> usize {
        self.above.len()
    }

    /// The owners of the counts above zero, largest first.
    pub(super) fn order(&self) -> &[usize] {
        &self.order
    }

    pub(super) fn increment(&mut self, id: usize) {
        if self.owners.len() <= id {
            self.owners.resize(id + 1, Owner::default());
        }
        let count = self.owners[id].count;
        if count == 0 {
            self.owners[id].rank = self.order.len();
            self.order.push(id);
        }
        if self.above.len() == count {
            self.above.push(0);
        }
        self.move_to(id, self.above[count]);
        self.above[count] += 1;
        self.owners[id].count += 1;
    }

    pub(super) fn decrement(&mut self, id: usize) {
        self.owners[id].count -= 1;
        let count = self.owners[id].count;
        self.above[count] -= 1;
        self.move_to(id, self.above[count]);
        if self.above[count] == 0 {
            self.above.pop();
        }
        if count == 0 {
            self.order.pop();
        }
    }

    fn move_to(&mut self, id: usize, rank: usize) {
        let (other, old) = (self.order[rank], self.owners[id].rank);
        self.order.swap(old, rank);
        (self.owners[other].rank, self.owners[id].rank) = (old, rank);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_follows_the_counts() {
        let (mut ranking, mut counts) = (Ranking::default(), [0; 7]);
        for step in 0..2000_usize {
            let id = step * step / 5 % counts.len();
            if counts[id] > 0 && step % 11 < 6 {
                ranking.decrement(id);
                counts[id] -= 1;
            } else {
                ranking.increment(id);
                counts[id] += 1;
            }
            let mut expected: Vec<_> = counts.into_iter().filter(|&it| it > 0).collect();
            expected.sort_by(|a, b| b.cmp(a));
            assert!((ranking.order().iter().map(|&id| counts[id])).eq(expected.iter().copied()));
            assert_eq!(
                ranking.largest_count(),
                expected.first().copied().unwrap_or(0)
            );
        }
    }
}
