//! Doubly linked lists through the items of an arena. Any item leaves in constant time.

use std::iter;

use super::Arena;

const END: u32 = u32::MAX;

/// An item's neighbours in the one list that it is in.
#[derive(Clone, Copy, Default)]
pub(crate) struct Links {
    before: u32,
    after: u32,
}

pub(crate) trait Linked {
    fn links(&self) -> Links;
    fn links_mut(&mut self) -> &mut Links;
}

/// Implements [`Linked`] for a type with a field called `links`.
macro_rules! linked {
    ($type:ty) => {
        impl $crate::pool::core::collections::Linked for $type {
            fn links(&self) -> Links {
                self.links
            }

            fn links_mut(&mut self) -> &mut Links {
                &mut self.links
            }
        }
    };
}
pub(crate) use linked;

#[derive(Clone, Copy)]
pub(crate) struct List {
    first: u32,
    last: u32,
}

impl Default for List {
    #[inline]
    fn default() -> Self {
        let (first, last) = (END, END);
        Self { first, last }
    }
}

fn item(link: u32) -> Option<u32> {
    (link != END).then_some(link)
}

impl List {
    pub(crate) fn first(self) -> Option<u32> {
        item(self.first)
    }

    pub(crate) fn last(self) -> Option<u32> {
        item(self.last)
    }

    #[inline(always)]
    pub(crate) fn push_back(&mut self, id: u32, items: &mut Arena<impl Linked>) {
        let (before, after) = (self.last, END);
        *items[id].links_mut() = Links { before, after };
        match item(before) {
            Some(before) => items[before].links_mut().after = id,
            None => self.first = id,
        }
        self.last = id;
    }

    /// The item must be in this list.
    #[inline(always)]
    pub(crate) fn remove(&mut self, id: u32, items: &mut Arena<impl Linked>) {
        let Links { before, after } = items[id].links();
        match item(before) {
            Some(before) => items[before].links_mut().after = after,
            None => self.first = after,
        }
        match item(after) {
            Some(after) => items[after].links_mut().before = before,
            None => self.last = before,
        }
    }

    pub(crate) fn oldest_first(self, items: &Arena<impl Linked>) -> impl Iterator<Item = u32> {
        iter::successors(self.first(), |&id| item(items[id].links().after))
    }

    pub(crate) fn newest_first(self, items: &Arena<impl Linked>) -> impl Iterator<Item = u32> {
        iter::successors(self.last(), |&id| item(items[id].links().before))
    }
}
