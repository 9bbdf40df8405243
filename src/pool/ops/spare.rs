//! Running a task on a spare thread.

use std::io;
use std::sync::Arc;

use super::lock::{Locked, lock};
use super::run::{Mode, Started, abandon, run_nested};
use super::spawn::spawn;
use crate::error::SubmitError;
use crate::pool::Pool;
use crate::task::context::{self, Role};
use crate::task::stack;

/// What becomes of a task whose spare thread cannot start.
#[derive(Clone, Copy)]
pub(super) enum Fallback {
    RunHere,
    Refuse,
}

/// A task for a spare thread that has not begun. If that never does, dropping this falls back.
struct Handover(Arc<Pool>, Option<Started>, Fallback);

impl Handover {
    fn take(&mut self) -> Option<Started> {
        self.1.take()
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        if let Some(started) = self.take() {
            self.0.spares.abandon();
            context::holding(self.0.id(), || match self.2 {
                Fallback::RunHere => run_nested(&self.0, started, Mode::Nested),
                Fallback::Refuse => {
                    let cause = io::Error::other("a time limit called for a spare thread");
                    abandon(&self.0, started, SubmitError::Spawn(cause));
                }
            });
            lock(&self.0).lifecycle.release();
        }
    }
}

pub(super) fn run_on_spare(mut pool: Locked<'_>, started: Started, fallback: Fallback) {
    let shared = pool.pool();
    let Some(started) = shared.spares.hand_over(started) else {
        return;
    };
    pool.lifecycle.hold();
    let mut handover = Handover(Arc::clone(shared), Some(started), fallback);
    let work = |pool: &Arc<Pool>, mut next: Option<Started>| {
        stack::measure();
        while let Some(started) = next {
            run_nested(pool, started, Mode::Nested);
            next = pool.spares.next();
        }
    };
    let name = format!("{}-spare", shared.name());
    pool.unlock_holding(|| _ = spawn(shared, name, Role::Spare, move || handover.take(), work));
}
