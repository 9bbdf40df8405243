//! Those who wait for a place in one workload, first come, first served.
//!
//! A place is *granted* to the first waiter, which is woken to collect it. A future may never be
//! polled again, so its grant *lapses* after a while and the place goes to the next. Many futures
//! behind it may be abandoned too. So a lapse also wakes them all, and those that do not poll in
//! time are dropped from the line together. One that is polled later returns to its old position.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::Outbox;
use crate::sync::{Deadline, Instant, earlier};
use crate::task::Runnable;

/// A position in the line.
pub(in crate::pool) type Ticket = u64;

#[derive(Default)]
pub(super) struct Line {
    last_ticket: Ticket,
    waiting: BTreeMap<Ticket, Waiter>,
    /// Places that have not been collected, each with the time at which it lapses.
    granted: BTreeMap<Ticket, Deadline>,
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
    Caller,
    Due(Arc<dyn Runnable>),
}

impl Line {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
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
        ticket: Ticket,
        waker: Waker,
        patience: Option<Duration>,
    ) -> Option<Waker> {
        let old = self.waiting.insert(ticket, Waiter::Caller(waker, patience));
        old.and_then(Waiter::into_waker)
    }

    pub(super) fn wait_due(&mut self, task: Arc<dyn Runnable>) -> Ticket {
        let ticket = self.new_ticket();
        self.waiting.insert(ticket, Waiter::Due(task));
        ticket
    }

    /// Whether the caller has been granted a place, which is then its own.
    pub(super) fn collect(&mut self, ticket: Ticket) -> bool {
        let granted = self.granted.remove(&ticket).is_some();
        if self.granted.is_empty() {
            self.next_lapse = None;
        }
        granted
    }

    /// Returns a caller's waker, to drop with no lock held.
    #[must_use]
    pub(super) fn leave(&mut self, ticket: Ticket) -> Option<Waker> {
        self.waiting.remove(&ticket)?.into_waker()
    }

    /// Grants a place to the first waiter.
    pub(super) fn serve(&mut self, outbox: &mut Outbox<'_>) -> Option<Served> {
        let (ticket, waiter) = self.waiting.pop_first()?;
        let lapse = match waiter {
            Waiter::Due(task) => return Some(Served::Due(task)),
            Waiter::Asked(until) => Some(until),
            Waiter::Caller(waker, patience) => {
                outbox.wake(waker);
                patience.map(|time| Instant::now().saturating_add(time))
            }
        };
        self.granted.insert(ticket, lapse);
        self.next_lapse = earlier(self.next_lapse, lapse);
        Some(Served::Caller)
    }

    /// Takes back the grants that have lapsed, and returns how many.
    pub(super) fn lapse(&mut self, now: Instant, outbox: &mut Outbox<'_>) -> usize {
        if self.next_lapse.is_none_or(|at| at > now) {
            return 0;
        }
        let before = self.granted.len();
        self.granted.retain(|_, at| at.is_none_or(|at| at > now));
        self.next_lapse = self.granted.values().copied().flatten().min();
        let lapsed = before - self.granted.len();
        if lapsed > 0 {
            self.waiting.retain(|_, waiter| waiter.ask(now, outbox));
        }
        lapsed
    }

    /// For shutdown: wakes the callers, and returns the due tasks.
    pub(super) fn dismiss(&mut self, outbox: &mut Outbox<'_>) -> Vec<Arc<dyn Runnable>> {
        let mut due = Vec::new();
        for waiter in mem::take(&mut self.waiting).into_values() {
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
        let wait =
            |line: &mut Line, ticket| line.wait(ticket, Waker::noop().clone(), Some(PATIENCE));
        let tickets: Vec<_> = (0..100).map(|_| line.new_ticket()).collect();
        tickets
            .iter()
            .for_each(|&ticket| _ = wait(&mut line, ticket));
        let alive = tickets[90];
        for _ in 0..2 {
            assert!(line.serve(outbox).is_some());
            assert_eq!(line.lapse(Instant::now(), outbox), 0);
            assert_eq!(line.lapse(line.next_lapse().unwrap(), outbox), 1);
            _ = wait(&mut line, alive);
        }
        assert!(line.serve(outbox).is_some() && line.collect(alive) && line.is_empty());
    }
}
