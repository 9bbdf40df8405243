//! The tasks of each order key, in the order in which they were accepted. The first has the *turn*,
//! and keeps it while it runs or is suspended.

use super::entry::Extra;
use crate::pool::core::collections::{Arena, List, remove_from};
use crate::task::{EntryId, OrderKey, WordMap};

#[derive(Default)]
pub(super) struct Keys(WordMap<OrderKey, Chain>);

#[derive(Default)]
pub(super) struct Chain {
    extras: List,
    pub(super) len: usize,
    /// The seconds that its tasks were expected to take as they came.
    pub(super) seconds: f64,
}

impl Chain {
    #[inline]
    pub(super) fn first(&self, extras: &Arena<Extra>) -> Option<EntryId> {
        Some(extras[self.extras.first()?].entry)
    }
}

impl Keys {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn get(&self, key: OrderKey) -> Option<&Chain> {
        self.0.get(&key)
    }

    /// Returns whether the task has the turn.
    #[inline]
    pub(super) fn join(
        &mut self,
        key: OrderKey,
        extra: u32,
        seconds: f32,
        extras: &mut Arena<Extra>,
    ) -> bool {
        let chain = self.0.entry(key).or_default();
        chain.extras.push_back(extra, extras);
        extras[extra].chained_cost = seconds;
        chain.len += 1;
        chain.seconds += f64::from(seconds);
        chain.len == 1
    }

    /// Returns the task that gets the turn by this.
    #[inline]
    #[must_use]
    pub(super) fn leave(
        &mut self,
        key: OrderKey,
        extra: u32,
        extras: &mut Arena<Extra>,
    ) -> Option<EntryId> {
        let chain = self.0.get_mut(&key).expect("the task has joined it");
        let had_turn = chain.extras.first() == Some(extra);
        chain.extras.remove(extra, extras);
        chain.len -= 1;
        chain.seconds -= f64::from(extras[extra].chained_cost);
        let Some(first) = chain.first(extras) else {
            remove_from(&mut self.0, &key);
            return None;
        };
        had_turn.then_some(first)
    }
}
