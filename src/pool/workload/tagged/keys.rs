//! Whose turn it is, for each order key that has a task.

use std::collections::hash_map::Entry;

use super::list::{Links, List};
use crate::task::{Tag, WordMap};

/// It knows a queued task by its index.
#[derive(Default)]
pub(super) struct Keys {
    chains: WordMap<Tag, Chain>,
    links: Links,
}

#[derive(Default)]
struct Chain {
    queued: List,
    /// A task that has started has the turn.
    taken: bool,
}

impl Chain {
    fn next(&self) -> Option<usize> {
        self.queued.first().filter(|_| !self.taken)
    }
}

impl Keys {
    pub(super) fn is_empty(&self) -> bool {
        self.chains.is_empty()
    }

    pub(super) fn capacity(&self) -> usize {
        self.chains.capacity()
    }

    pub(super) fn has(&self, key: Tag) -> bool {
        self.chains.contains_key(&key)
    }

    /// The key's oldest queued task.
    pub(super) fn first(&self, key: Tag) -> Option<usize> {
        self.chains.get(&key)?.queued.first()
    }

    /// The queued task that has the turn, if one has.
    pub(super) fn next(&self, key: Tag) -> Option<usize> {
        self.chains.get(&key)?.next()
    }

    /// Returns whether the task has the turn.
    #[must_use]
    pub(super) fn push(&mut self, key: Tag, index: usize) -> bool {
        let chain = self.chains.entry(key).or_default();
        self.links.push_back(&mut chain.queued, index);
        chain.next() == Some(index)
    }

    /// The task that has taken the turn is queued again, and still has it.
    pub(super) fn resume(&mut self, key: Tag, index: usize) {
        let chain = self.chains.entry(key).or_default();
        self.links.push_front(&mut chain.queued, index);
        chain.taken = false;
    }

    /// The task that has the turn keeps it until `pass`, even out of the queue.
    pub(super) fn take(&mut self, key: Tag) {
        self.chains.entry(key).or_default().taken = true;
    }

    /// Returns the task that gets the turn by this.
    #[must_use]
    pub(super) fn pass(&mut self, key: Tag) -> Option<usize> {
        self.change(key, |chain, _| chain.taken = false)
    }

    /// Returns the task that gets the turn by this.
    #[must_use]
    pub(super) fn remove(&mut self, key: Tag, index: usize) -> Option<usize> {
        self.change(key, |chain, links| links.remove(&mut chain.queued, index))
    }

    fn change(&mut self, key: Tag, change: impl FnOnce(&mut Chain, &mut Links)) -> Option<usize> {
        let Entry::Occupied(mut chain) = self.chains.entry(key) else {
            unreachable!("a key is known for as long as it has a task");
        };
        let before = chain.get().next();
        change(chain.get_mut(), &mut self.links);
        let after = chain.get().next();
        if after.is_none() && !chain.get().taken {
            chain.remove();
        }
        after.filter(|_| after != before)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_turn_passes_however_a_task_leaves_and_an_unused_key_is_forgotten() {
        let (mut keys, key) = (Keys::default(), Tag::of("doc"));
        assert_eq!(
            [0, 1, 2, 3].map(|it| keys.push(key, it)),
            [true, false, false, false]
        );
        assert!(keys.push(Tag::of("other"), 4));
        keys.take(key);
        assert_eq!((keys.remove(key, 0), keys.remove(key, 1)), (None, None));
        assert_eq!((keys.pass(key), keys.remove(key, 2)), (Some(2), Some(3)));
        assert_eq!((keys.remove(key, 3), keys.has(key)), (None, false));
    }
}
