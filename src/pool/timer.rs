//! The timer's thread. It starts on first use, runs no task, and stops when the pool terminates.

use std::io;

use super::Pool;
use super::core::Stage;
use super::spawn::inhabit;
use crate::sync::{park_until, thread};
use crate::task::context::Role;

pub(super) fn start(pool: &Pool) -> io::Result<thread::Thread> {
    let ((guard, key), own) = (pool.exits.issue(), pool.shared());
    let handle = thread::Builder::new()
        .name(format!("{}-timer", pool.name()))
        .spawn(move || inhabit(own, guard, Role::Timer, keep_time))?;
    let thread = handle.thread().clone();
    pool.exits.register(key, handle);
    Ok(thread)
}

fn keep_time(pool: &Pool) {
    loop {
        let mut core = pool.lock_revoking(None);
        if core.lifecycle().stage() >= Stage::Ending {
            return;
        }
        let next = core.tick();
        if !core.unlock() {
            park_until(next);
        }
    }
}
