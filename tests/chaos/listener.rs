//! An `on_cancel` guard, and what must hold of its closure.

use std::sync::Arc;
use std::thread;

use workyard::current::{self, CancelGuard};

use crate::common::boom;
use crate::ledger::{Fact, Id};
use crate::round::Round;
use crate::ticket::Ticket;

/// A task has at most one.
pub struct Listener {
    guard: Option<CancelGuard>,
    round: Arc<Round>,
    id: Id,
}

impl Listener {
    /// Calls `then` when the current run is asked to stop.
    pub fn new(ticket: &Ticket, then: impl FnOnce() + Send + 'static) -> Self {
        let (round, id) = (Arc::clone(&ticket.round), ticket.id);
        let guard = current::on_cancel(move || {
            round.ledger.note(id, Fact::Notified);
            then();
            round.call_back();
            // The task has time to drop its guard, which must wait for this call.
            thread::yield_now();
            let is_late = round.ledger.facts(id).has(Fact::GuardDropped);
            assert!(
                !is_late,
                "{id:?}: `on_cancel` runs after its guard is dropped"
            );
            if round.plan.panics && fastrand::u8(..8) == 0 && !thread::panicking() {
                boom::<()>();
            }
        });
        Self {
            guard: Some(guard),
            round: Arc::clone(&ticket.round),
            id,
        }
    }

    /// Drops the guard from within its run, where it is known whether that has been asked to stop.
    pub fn finish(mut self) {
        let (id, was_asked) = (self.id, current::is_cancelled());
        self.guard = None;
        match self.round.ledger.facts(id).has(Fact::Notified) {
            true => assert!(current::is_cancelled(), "{id:?}: `on_cancel` ran unasked"),
            false => assert!(
                !was_asked,
                "{id:?} was asked to stop, and `on_cancel` never ran"
            ),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.guard = None;
        self.round.ledger.note(self.id, Fact::GuardDropped);
    }
}
