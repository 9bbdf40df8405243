//! What a thread has that other threads may be waiting for.

use std::collections::BTreeMap;

use super::{Id, Tag, Weight};

/// The [`Id`] of a pool's [`Signal`](super::cancellation::Signal).
pub(crate) type PoolId = Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WorkloadId {
    pub(crate) pool: PoolId,
    pub(crate) key: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Resource {
    Task(Id),
    Batch(Id),
    Workload(WorkloadId),
    /// A part of a tenant's limit.
    Tenant(WorkloadId, Tag),
    /// The turn of an order key.
    Turn(WorkloadId, Tag),
    Threads(PoolId),
}

/// The weight and the frame's depth with which a thread holds each resource, oldest first. Only a
/// workload's weights matter.
#[derive(Default)]
pub(super) struct Holdings(BTreeMap<Resource, Vec<(Weight, usize)>>);

impl Holdings {
    pub(super) const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(super) fn add(&mut self, (resource, weight): (Resource, Weight), depth: usize) {
        self.0.entry(resource).or_default().push((weight, depth));
    }

    /// Undoes the last `add` of `resource`. With nothing left, it owns no memory.
    pub(super) fn remove(&mut self, resource: Resource) {
        let weights = self.0.get_mut(&resource).expect("it was added");
        weights.pop();
        if weights.is_empty() {
            self.0.remove(&resource);
        }
        if self.0.is_empty() {
            *self = Self::new();
        }
    }

    pub(super) fn of(&self, resource: Resource) -> &[(Weight, usize)] {
        self.0.get(&resource).map_or(&[], Vec::as_slice)
    }

    /// Has `change` apply how often it holds each resource in `totals` to that total. It walks the
    /// smaller map, since either a stack can be deep or the threads many.
    pub(super) fn tally(
        &self,
        totals: &mut BTreeMap<Resource, usize>,
        change: fn(usize, usize) -> usize,
    ) {
        if self.0.len() < totals.len() {
            for (&resource, weights) in &self.0 {
                (totals.entry(resource)).and_modify(|total| *total = change(*total, weights.len()));
            }
        } else {
            for (&resource, total) in totals {
                *total = change(*total, self.of(resource).len());
            }
        }
    }
}
