//! What every component needs during an operation: the time, and where to leave work for later.

use std::mem;

use super::action::Action;
use crate::sync::Instant;

#[derive(Default)]
pub(super) struct Cx {
    now: Instant,
    last_serial: u64,
    actions: Vec<Action>,
}

impl Cx {
    pub(super) fn now(&self) -> Instant {
        self.now
    }

    /// Threads read the clock before they get the lock, so the times that they bring may go back.
    pub(super) fn advance_to(&mut self, now: Instant) {
        self.now = self.now.max(now);
    }

    /// A number above all earlier ones. It puts tasks in order, and names one stay of one.
    pub(super) fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    pub(super) fn push(&mut self, action: Action) {
        self.actions.push(action);
    }

    /// Has a value that may be a user's dropped after the lock.
    pub(super) fn discard(&mut self, value: Option<impl Send + 'static>) {
        (self.actions).extend(value.map(|it| Action::Drop(Box::new(it))));
    }

    pub(super) fn has_actions(&self) -> bool {
        !self.actions.is_empty()
    }

    pub(super) fn take_actions(&mut self) -> Vec<Action> {
        mem::take(&mut self.actions)
    }
}
