//! Those who wait for a place in one workload, first come, first served.
//!
//! A place may be free and yet not for the first waiter, whose tenant has its share of the queue. It
//! is then passed over, and so are those like it.
//!
//! A place is *granted* to the first waiter, which is woken to collect it. A future may never be
//! polled again, so its grant *lapses* after a while and the place goes to the next. Many futures
//! behind it may be abandoned too. So a lapse also wakes them all, and those that do not poll in
//! time are dropped from the line together. One that is polled later returns to its old position.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::task::Waker;
use std::time::Duration;

use crate::priority::Priority;
use crate::sync::{Deadline, Instant, earlier};
use crate::task::{EntryId, OrderKey};

/// One search looks at so many kinds of waiter from the front, and then at so many from where the last
/// search ended. So it takes constant time however many are passed over, and none is for ever.
const REACH: usize = 24;

/// A position in the line: the serial number of the waiter's entry.
type Position = u64;

/// Waiters with one tenant, priority and order key all get the same answer.
pub(crate) type Kind = (u32, Priority, Option<OrderKey>);

#[derive(Default)]
pub(crate) struct Line {
    waiting: BTreeMap<Position, (EntryId, Kind, Waiter)>,
    /// The same waiters, with those who are alike side by side.
    alike: BTreeSet<(Kind, Position)>,
    /// The first of each kind.
    firsts: BTreeMap<Position, EntryId>,
    searched_to: Position,
    /// Places that futures have not collected, each with the time at which it lapses.
    granted: BTreeMap<Position, (EntryId, Instant)>,
    /// No grant lapses before then.
    next_lapse: Deadline,
}

pub(crate) enum Waiter {
    /// A blocked thread, or a future with the time that it gets to answer a wake-up.
    Caller(Waker, Option<Duration>),
    /// A future that has been woken to see if it is still polled, and has until then to answer.
    Asked(Instant),
    /// A scheduled task whose time has come.
    Due,
}

impl Line {
    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(crate) fn next_lapse(&self) -> Deadline {
        self.next_lapse
    }

    /// The waiter must not be in line.
    pub(crate) fn join(&mut self, at: Position, id: EntryId, kind: Kind, it: Waiter) {
        let first = self.first_like(kind);
        if first.is_none_or(|first| at < first) {
            first.map(|first| self.firsts.remove(&first));
            self.firsts.insert(at, id);
        }
        self.alike.insert((kind, at));
        self.waiting.insert(at, (id, kind, it));
    }

    /// Gives up a position or a grant. Returns the waker, to wake or to drop with no lock held.
    #[must_use]
    pub(crate) fn leave(&mut self, at: Position) -> Option<Waker> {
        if self.granted.remove(&at).is_some() && self.granted.is_empty() {
            self.next_lapse = None;
        }
        self.remove(at)?.into_waker()
    }

    /// The first waiter that there is a place for.
    pub(crate) fn find(&mut self, has_place: impl Fn(EntryId) -> bool) -> Option<EntryId> {
        let mut front = self.firsts.values().copied().take(REACH);
        let found = front.find(|&id| has_place(id));
        if found.is_some() || self.firsts.len() <= REACH {
            return found;
        }
        let onwards = self
            .firsts
            .range(self.searched_to + 1..)
            .chain(&self.firsts);
        let mut searched = onwards.take(REACH).inspect(|it| self.searched_to = *it.0);
        Some(*searched.find(|it| has_place(*it.1))?.1)
    }

    /// Takes a waiter out of the line for a place. Returns the waker that tells it so.
    #[must_use]
    pub(crate) fn grant(&mut self, at: Position, id: EntryId, now: Instant) -> Option<Waker> {
        let waiter = self.remove(at)?;
        let lapse = match waiter {
            Waiter::Caller(_, patience) => patience.map(|time| now + time),
            Waiter::Asked(until) => Some(until),
            Waiter::Due => None,
        };
        self.granted.extend(lapse.map(|lapse| (at, (id, lapse))));
        self.next_lapse = earlier(self.next_lapse, lapse);
        waiter.into_waker()
    }

    /// Returns those that have lost a grant or a position, and the wakers of those to be asked.
    pub(crate) fn lapse(&mut self, now: Instant) -> (Vec<EntryId>, Vec<Waker>) {
        let (mut lost, mut asked) = (Vec::new(), Vec::new());
        self.granted.retain(|_, &mut (id, at)| {
            lost.extend((at <= now).then_some(id));
            at > now
        });
        self.next_lapse = self.granted.values().map(|&(_, at)| at).min();
        let mut silent = Vec::new();
        for (&at, (id, _, waiter)) in self.waiting.iter_mut().filter(|_| !lost.is_empty()) {
            match *waiter {
                Waiter::Asked(until) if until <= now => silent.push((at, *id)),
                Waiter::Caller(_, Some(patience)) => {
                    asked.extend(mem::replace(waiter, Waiter::Asked(now + patience)).into_waker());
                }
                _ => {}
            }
        }
        for (at, id) in silent {
            self.remove(at);
            lost.push(id);
        }
        (lost, asked)
    }

    fn remove(&mut self, at: Position) -> Option<Waiter> {
        let (_, kind, waiter) = self.waiting.remove(&at)?;
        self.alike.remove(&(kind, at));
        if self.firsts.remove(&at).is_some() {
            (self.firsts).extend(
                self.first_like(kind)
                    .map(|next| (next, self.waiting[&next].0)),
            );
        }
        Some(waiter)
    }

    fn first_like(&self, kind: Kind) -> Option<Position> {
        let mut alike = self.alike.range((kind, 0)..=(kind, Position::MAX));
        alike.next().map(|&(_, at)| at)
    }
}

impl Waiter {
    fn into_waker(self) -> Option<Waker> {
        match self {
            Self::Caller(waker, _) => Some(waker),
            Self::Asked(_) | Self::Due => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(1);

    fn join(line: &mut Line, id: EntryId, tenant: u32) {
        let waiter = Waiter::Caller(Waker::noop().clone(), Some(PATIENCE));
        _ = line.leave(id.into());
        line.join(id.into(), id, (tenant, Priority::Normal, None), waiter);
    }

    #[test]
    fn two_lapses_clear_any_number_of_abandoned_futures() {
        let (mut line, mut now) = (Line::default(), Instant::START);
        (0..100).for_each(|id| join(&mut line, id, 0));
        for _ in 0..2 {
            let first = line.find(|_| true).unwrap();
            _ = line.grant(first.into(), first, now);
            assert!(line.lapse(now).0.is_empty());
            now = now + PATIENCE;
            assert_eq!(line.lapse(now).0[0], first);
            join(&mut line, 90, 0);
        }
        assert_eq!((line.find(|_| true), line.waiting.len()), (Some(90), 1));
    }

    #[test]
    fn a_search_takes_constant_time_and_in_the_end_reaches_every_kind() {
        let (mut line, asked) = (Line::default(), Cell::new(0));
        (0..3000).for_each(|id| join(&mut line, id, id / 3));
        let has_place = |id| (asked.set(asked.get() + 1), id == 2997).1;
        let searches = (1..).find(|_| line.find(has_place).is_some()).unwrap();
        assert!(searches <= 1000 / REACH + 1 && asked.get() <= 2 * REACH * searches);
    }
}
