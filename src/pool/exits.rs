//! Knowing when threads are really gone.
//!
//! A `JoinHandle` cannot be joined with a timeout, and reports itself finished before its thread's
//! locals are destroyed. So the first local that the pool gives a thread is an [`ExitGuard`], whose
//! destructor runs after those of later ones. Waiting for the guards takes a timeout, and the joins
//! that follow cover the rest. Only a spawner can have set an earlier local, whose destructor could
//! make a join slow. A wait with a time limit then leaves the joins to another thread.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::sync::thread::{self, JoinHandle};
use crate::sync::{Deadline, Event, Mutex, deadline_after, thread_local};

/// How long even a wait with no time left gives that other thread, to join threads long gone.
const GRACE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Exits {
    threads: Mutex<Threads>,
    changed: Event,
}

#[derive(Default)]
struct Threads {
    last_key: u64,
    /// Threads whose guard exists. The handle arrives when the spawner returns.
    present: BTreeMap<u64, Option<JoinHandle<()>>>,
    gone: Vec<JoinHandle<()>>,
}

/// Dropped when its thread ends, or fails to start.
pub(super) struct ExitGuard {
    exits: Arc<Exits>,
    key: u64,
}

impl Exits {
    /// Returns the guard for a new thread, and the key to register its handle with.
    pub(super) fn issue(self: &Arc<Self>) -> (ExitGuard, u64) {
        let mut threads = self.threads.lock();
        threads.last_key += 1;
        let (exits, key) = (Arc::clone(self), threads.last_key);
        threads.present.insert(key, None);
        (ExitGuard { exits, key }, key)
    }

    pub(super) fn register(&self, key: u64, handle: JoinHandle<()>) {
        let mut threads = self.threads.lock();
        match threads.present.get_mut(&key) {
            Some(slot) => *slot = Some(handle),
            None => threads.gone.push(handle),
        }
    }

    /// Joins the threads that are gone. Each thread does so on its way out, so handles, and the
    /// stacks that they keep, do not pile up. The caller has a guard, so no waiter returns meanwhile.
    pub(super) fn reap(&self) {
        let gone = mem::take(&mut self.threads.lock().gone);
        for handle in gone {
            // Only a spawner's own code around the thread's body can have panicked.
            let _ = handle.join();
        }
    }

    /// Waits for every thread to exit, and says whether they did in time.
    pub(super) fn wait(self: &Arc<Self>, deadline: Deadline, slow_joins: bool) -> bool {
        let guards_gone = |deadline| {
            (self.changed).wait_until(deadline, || self.threads.lock().present.is_empty())
        };
        if !guards_gone(deadline) {
            return false;
        }
        let (guard, _) = self.issue();
        if slow_joins && deadline.is_some() && !self.threads.lock().gone.is_empty() {
            let reaper = thread::Builder::new().spawn(move || guard.reap());
            if let Ok(reaper) = reaper {
                return guards_gone(deadline.max(deadline_after(GRACE))) && reaper.join().is_ok();
            }
            self.reap();
        } else {
            self.reap();
            drop(guard);
        }
        // Another waiter may have taken the handles first.
        guards_gone(deadline.and(deadline.max(deadline_after(GRACE))))
    }
}

impl ExitGuard {
    fn reap(self) {
        self.exits.reap();
    }

    /// Keeps the guard until this thread's locals are destroyed, and with it the pool's `identity`,
    /// so that no other pool can have that address while the thread remembers it.
    ///
    /// It gives the guard back on a thread that a pool has started already, and which goes on after.
    #[must_use]
    pub(super) fn keep(self, identity: Weak<dyn Any>) -> Option<Self> {
        type Kept = Option<(ExitGuard, Weak<dyn Any>)>;
        thread_local!(static KEPT: RefCell<Kept> = const { RefCell::new(None) });
        if KEPT.with(|kept| kept.borrow().is_some()) {
            return Some(self);
        }
        KEPT.with(|kept| kept.replace(Some((self, identity))));
        None
    }
}

impl Drop for ExitGuard {
    fn drop(&mut self) {
        let mut threads = self.exits.threads.lock();
        let handle = threads.present.remove(&self.key).flatten();
        threads.gone.extend(handle);
        let last = threads.present.is_empty();
        drop(threads);
        if last {
            self.exits.changed.notify_all();
        }
    }
}
