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
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::Outbox;
use crate::priority::Priority;
use crate::sync::{Deadline, Instant, earlier};
use crate::task::{Options, Runnable, Tag};

/// A position in the line.
pub(in crate::pool) type Ticket = u64;

/// What decides whether there is a place for a task. A permit asks as a plain task does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::pool) struct Applicant {
    pub(in crate::pool) tenant: Option<Tag>,
    pub(in crate::pool) priority: Option<Priority>,
}

impl Applicant {
    pub(in crate::pool) fn of(options: &Options) -> Self {
        Self {
            tenant: options.footprint().tenant,
            priority: options.priority(),
        }
    }
}

#[derive(Default)]
pub(super) struct Line {
    last_ticket: Ticket,
    waiting: BTreeMap<Ticket, (Applicant, Waiter)>,
    /// The same waiters, with those who are alike side by side.
    alike: BTreeSet<(Applicant, Ticket)>,
    /// The first of each kind.
    firsts: BTreeMap<Ticket, Applicant>,
    /// Places that have not been collected, each with the time at which it lapses.
    granted: BTreeMap<Ticket, (Applicant, Deadline)>,
    /// No grant lapses before then.
    next_lapse: Deadline,
}

enum Waiter {
    /// A blocked thread, or a future with the time that it gets to answer a wake-up.
    Caller(Waker, Option<Duration>),
    /// A future that has been woken to see if it is still polled, and has until then to answer.
    Asked(Instant),
    /// A scheduled task whose time has come.
    Due(Arc<dyn Runnable>),
}

/// Who got a place.
pub(super) enum Served {
    Caller(Applicant),
    Due(Arc<dyn Runnable>),
}

impl Line {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn next_lapse(&self) -> Deadline {
        self.next_lapse
    }

    pub(super) fn new_ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        self.last_ticket
    }

    /// Puts a caller in line, or renews its waker. Returns the old one, to drop with no lock held.
    #[must_use]
    pub(super) fn wait(
        &mut self,
        (ticket, applicant): (Ticket, Applicant),
        waker: Waker,
        patience: Option<Duration>,
    ) -> Option<Waker> {
        let old = self.insert(ticket, applicant, Waiter::Caller(waker, patience));
        old.and_then(Waiter::into_waker)
    }

    pub(super) fn wait_due(&mut self, task: Arc<dyn Runnable>) -> Ticket {
        let ticket = self.new_ticket();
        self.insert(ticket, Applicant::of(task.options()), Waiter::Due(task));
        ticket
    }

    fn insert(&mut self, ticket: Ticket, applicant: Applicant, waiter: Waiter) -> Option<Waiter> {
        let first = self.first_like(applicant);
        if first.is_none_or(|first| ticket < first) {
            first.map(|first| self.firsts.remove(&first));
            self.firsts.insert(ticket, applicant);
        }
        self.alike.insert((applicant, ticket));
        Some(self.waiting.insert(ticket, (applicant, waiter))?.1)
    }

    fn remove(&mut self, ticket: Ticket) -> Option<(Applicant, Waiter)> {
        let (applicant, waiter) = self.waiting.remove(&ticket)?;
        self.alike.remove(&(applicant, ticket));
        if self.firsts.remove(&ticket).is_some() {
            (self.firsts).extend(self.first_like(applicant).map(|next| (next, applicant)));
        }
        Some((applicant, waiter))
    }

    fn first_like(&self, applicant: Applicant) -> Option<Ticket> {
        let mut alike = self.alike.range((applicant, 0)..=(applicant, Ticket::MAX));
        alike.next().map(|&(_, ticket)| ticket)
    }

    /// Whom the ticket's place was granted to, if it has one. That place is then the caller's own.
    pub(super) fn collect(&mut self, ticket: Ticket) -> Option<Applicant> {
        let granted = self.granted.remove(&ticket);
        if self.granted.is_empty() {
            self.next_lapse = None;
        }
        granted.map(|(applicant, _)| applicant)
    }

    /// Returns a caller's waker, to drop with no lock held.
    #[must_use]
    pub(super) fn leave(&mut self, ticket: Ticket) -> Option<Waker> {
        self.remove(ticket)?.1.into_waker()
    }

    /// The first waiter that there is a place for.
    pub(super) fn first(&self, has_place: impl Fn(Applicant) -> bool) -> Option<Ticket> {
        let mut firsts = self.firsts.iter();
        Some(*firsts.find(|&(_, &applicant)| has_place(applicant))?.0)
    }

    /// Grants a place to a waiter.
    pub(super) fn serve(&mut self, ticket: Ticket, outbox: &mut Outbox<'_>) -> Served {
        let (applicant, waiter) = self.remove(ticket).expect("the ticket came from `first`");
        let lapse = match waiter {
            Waiter::Due(task) => return Served::Due(task),
            Waiter::Asked(until) => Some(until),
            Waiter::Caller(waker, patience) => {
                outbox.wake(waker);
                patience.map(|time| outbox.now().saturating_add(time))
            }
        };
        self.granted.insert(ticket, (applicant, lapse));
        self.next_lapse = earlier(self.next_lapse, lapse);
        Served::Caller(applicant)
    }

    /// Takes back the grants that have lapsed, and returns whose they were.
    pub(super) fn lapse(&mut self, now: Instant, outbox: &mut Outbox<'_>) -> Vec<Applicant> {
        let mut lapsed = Vec::new();
        if self.next_lapse.is_none_or(|at| at > now) {
            return lapsed;
        }
        self.granted.retain(|_, &mut (applicant, at)| {
            let holds = at.is_none_or(|at| at > now);
            lapsed.extend((!holds).then_some(applicant));
            holds
        });
        self.next_lapse = self.granted.values().filter_map(|&(_, at)| at).min();
        if !lapsed.is_empty() {
            let silent: Vec<Ticket> = (self.waiting.iter_mut())
                .filter_map(|(&ticket, (_, waiter))| (!waiter.ask(now, outbox)).then_some(ticket))
                .collect();
            silent
                .into_iter()
                .for_each(|ticket| _ = self.remove(ticket));
        }
        lapsed
    }

    /// For shutdown: wakes the callers, and returns the due tasks.
    pub(super) fn dismiss(&mut self, outbox: &mut Outbox<'_>) -> Vec<Arc<dyn Runnable>> {
        let mut due = Vec::new();
        self.alike.clear();
        self.firsts.clear();
        for (_, waiter) in mem::take(&mut self.waiting).into_values() {
            match waiter {
                Waiter::Caller(waker, _) => outbox.wake(waker),
                Waiter::Asked(_) => {}
                Waiter::Due(task) => due.push(task),
            }
        }
        due
    }
}

impl Waiter {
    fn into_waker(self) -> Option<Waker> {
        match self {
            Self::Caller(waker, _) => Some(waker),
            _ => None,
        }
    }

    /// Wakes a future to see if it answers. Returns false if it has failed to.
    fn ask(&mut self, now: Instant, outbox: &mut Outbox<'_>) -> bool {
        match *self {
            Self::Asked(until) => return until > now,
            Self::Caller(_, Some(patience)) => {
                let asked = mem::replace(self, Self::Asked(now.saturating_add(patience)));
                asked.into_waker().into_iter().for_each(|w| outbox.wake(w));
            }
            _ => {}
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::super::Pending;
    use super::*;

    #[test]
    fn two_lapses_clear_any_number_of_abandoned_futures() {
        const PATIENCE: Duration = Duration::from_secs(3600);
        let (mut line, mut pending) = (Line::default(), Pending::default());
        let outbox = &mut Outbox::new(0, false, &mut pending);
        let wait = |line: &mut Line, ticket| {
            line.wait(
                (ticket, Applicant::default()),
                Waker::noop().clone(),
                Some(PATIENCE),
            )
        };
        let tickets: Vec<_> = (0..100).map(|_| line.new_ticket()).collect();
        tickets
            .iter()
            .for_each(|&ticket| _ = wait(&mut line, ticket));
        let alive = tickets[90];
        for _ in 0..2 {
            line.serve(line.first(|_| true).unwrap(), outbox);
            assert_eq!(line.lapse(Instant::now(), outbox).len(), 0);
            assert_eq!(line.lapse(line.next_lapse().unwrap(), outbox).len(), 1);
            _ = wait(&mut line, alive);
        }
        line.serve(line.first(|_| true).unwrap(), outbox);
        assert!(line.collect(alive).is_some() && line.is_empty());
    }

    #[test]
    fn waiters_that_are_alike_are_passed_over_together() {
        let mut line = Line::default();
        let [noisy, quiet] = ["noisy", "quiet"].map(|name| Applicant {
            tenant: Some(Tag::of(name)),
            priority: None,
        });
        for waiter in (1..).zip([noisy, noisy, noisy, quiet]) {
            _ = line.wait(waiter, Waker::noop().clone(), None);
        }
        let asked = std::cell::Cell::new(0);
        let has_place = |applicant| {
            asked.set(asked.get() + 1);
            applicant == quiet
        };
        assert_eq!((line.first(has_place), asked.get()), (Some(4), 2));
        _ = line.leave(1);
        assert_eq!(line.first(|_| true), Some(2));
    }
}
