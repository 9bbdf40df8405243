//! The timer's thread. It starts on first use, runs no task, and stops when the pool terminates.
//!
//! A job that was handed back may run after that, and have a deadline. It then gets a *late* timer,
//! which nobody joins, and which stops when the last waker is withdrawn.

use std::io;

use super::Pool;
use super::core::Stage;
use super::lock::Locked;
use super::spawn::inhabit;
use crate::sync::{park_until, thread};
use crate::task::context::{self, Role};
use crate::unwind;

pub(super) fn start(pool: &Pool) -> io::Result<thread::Thread> {
    let ((guard, key), own) = (pool.exits.issue(), pool.shared());
    let is_over = |core: &mut Locked<'_>| core.lifecycle().stage() >= Stage::Ending;
    let live = move |pool: &Pool| keep_time(pool, is_over);
    let handle = builder(pool).spawn(move || inhabit(own, guard, Role::Timer, live))?;
    let thread = handle.thread().clone();
    pool.exits.register(key, handle);
    Ok(thread)
}

/// Replaces the timer of a pool that has ended. If no thread can start, any earlier one stays.
pub(super) fn start_late(pool: &Pool, core: &mut Locked<'_>) {
    let own = pool.shared();
    let spawned = builder(pool).spawn(move || {
        context::replace_started_by(Some((own.id(), Role::Timer)));
        keep_time(&own, |core| !core.has_wakers() || !core.is_on_timer());
        unwind::discard(own);
    });
    if let Ok(handle) = spawned {
        core.replace_timer(handle.thread().clone());
    }
}

fn builder(pool: &Pool) -> thread::Builder {
    thread::Builder::new().name(format!("{}-timer", pool.name()))
}

fn keep_time(pool: &Pool, is_over: impl Fn(&mut Locked<'_>) -> bool) {
    loop {
        let mut core = pool.lock_revoking(None);
        if is_over(&mut core) {
            return;
        }
        let next = core.tick();
        if !core.unlock() {
            park_until(next);
        }
    }
}
