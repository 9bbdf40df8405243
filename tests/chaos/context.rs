//! A context that each submit captures, and that each run checks.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use workyard::Builder;

use crate::common::boom;
use crate::ledger::Id;
use crate::round::Round;
use crate::ticket::{SUBMITTING, Ticket};

thread_local! {
    /// The `task` of the innermost capture that this thread has entered.
    static ENTERED: Cell<Option<Option<Id>>> = const { Cell::new(None) };
}

struct Capture {
    round: Arc<Round>,
    /// Whose it is, unless the submit was one that does not say, such as a batch's.
    task: Option<Id>,
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.round.captures_dropped.fetch_add(1, Relaxed);
        self.round.call_back();
    }
}

pub fn add_to(builder: Builder, round: &Arc<Round>) -> Builder {
    // The round may keep wakers, and those keep the pool.
    let round = Arc::downgrade(round);
    let capture = move || {
        let (round, task) = (round.upgrade().unwrap(), SUBMITTING.get());
        round.captures.fetch_add(1, Relaxed);
        round.call_back();
        Capture { round, task }
    };
    builder.context(capture, |capture, run| {
        let outer = ENTERED.replace(Some(capture.task));
        run();
        ENTERED.set(outer);
        if capture.round.plan.panics && fastrand::u8(..64) == 0 {
            boom::<()>();
        }
    })
}

/// Requires that a run or a poll is within what its own submit captured.
pub fn check(Ticket { round, id, .. }: &Ticket) {
    if round.plan.has_context {
        let entered = ENTERED.get();
        let is_own = entered.is_some_and(|task| task.is_none_or(|task| task == *id));
        assert!(is_own, "{id:?} runs in the context {entered:?}");
    }
}
