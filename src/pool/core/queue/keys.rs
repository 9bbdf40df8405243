//! The tasks of each order key, in the order in which they were accepted. The first has the *turn*,
//! and keeps it while it runs or is suspended.

use std::mem;

use super::entry::Extra;
use crate::pool::core::collections::{Arena, List, remove_from};
use crate::pool::core::cost::Mean;
use crate::sync::Instant;
use crate::task::{EntryId, OrderKey, WordMap};

#[derive(Default)]
pub(super) struct Keys(WordMap<OrderKey, Chain>);

#[derive(Default)]
pub(super) struct Chain {
    extras: List,
    pub(super) len: usize,
    /// The seconds that its tasks were expected to take as they came.
    pub(super) seconds: f64,
    /// When the first got the turn.
    pub(super) since: Instant,
    /// The seconds by which a turn outlasts the run that ends it. A task keeps the turn while it waits
    /// for a thread or for other tasks, and a future from its first poll to its last.
    pub(super) overhead: Mean,
}

impl Chain {
    pub(super) fn first(&self, extras: &Arena<Extra>) -> Option<EntryId> {
        Some(extras[self.extras.first()?].entry)
    }
}

impl Keys {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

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
        now: Instant,
        extras: &mut Arena<Extra>,
    ) -> bool {
        let chain = self.0.entry(key).or_insert_with(|| Chain {
            since: now,
            ..Chain::default()
        });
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
        now: Instant,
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
        if had_turn {
            let turn = now.seconds_since(mem::replace(&mut chain.since, now)) as f32;
            chain.overhead.add(turn - extras[extra].last_run, now);
        }
        had_turn.then_some(first)
    }
}
