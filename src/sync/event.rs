//! A condition variable that futures can wait on too.

use std::collections::BTreeMap;
use std::mem;
use std::task::Waker;

use super::{Deadline, Mutex, block_until};
use crate::unwind;

/// Waiters register and then test their condition; notifiers change it and then notify. The lock
/// orders the two, so either the waiter sees the change or the notifier sees the waiter.
#[derive(Default)]
pub(crate) struct Event(Mutex<Waiters>);

#[derive(Default)]
struct Waiters {
    last_key: u64,
    wakers: BTreeMap<u64, Waker>,
}

/// One waiter's registration with an [`Event`].
#[derive(Debug, Default)]
pub(crate) struct Listener(Option<u64>);

impl Event {
    /// Has the next notification wake `waker`, in place of the listener's earlier one.
    pub(crate) fn listen(&self, listener: &mut Listener, waker: &Waker) {
        let waker = waker.clone();
        let mut waiters = self.0.lock();
        let key = *listener.0.get_or_insert_with(|| {
            waiters.last_key += 1;
            waiters.last_key
        });
        let replaced = waiters.wakers.insert(key, waker);
        drop(waiters);
        unwind::discard(replaced);
    }

    pub(crate) fn forget(&self, listener: &mut Listener) {
        if let Some(key) = listener.0.take() {
            let waker = self.0.lock().wakers.remove(&key);
            unwind::discard(waker);
        }
    }

    pub(crate) fn notify_all(&self) {
        let wakers = mem::take(&mut self.0.lock().wakers);
        wakers.into_values().for_each(unwind::wake);
    }

    /// Blocks until `condition` holds or the deadline passes, and says whether it holds.
    pub(crate) fn wait_until(
        &self,
        deadline: Deadline,
        mut condition: impl FnMut() -> bool,
    ) -> bool {
        let mut listener = Listener::default();
        let held = block_until(deadline, |waker| {
            self.listen(&mut listener, waker);
            condition()
        });
        self.forget(&mut listener);
        held
    }
}
