//! The workers' own deques, in a pool that steals work.
//!
//! Only its owner pushes to a deque, and it takes the newest entry; others take the oldest. A task
//! in a deque holds a place in the default workload like any other. While the owner has a *lease*,
//! it pushes, starts and finishes such tasks under the deque's lock alone, and keeps a [`Ledger`] of
//! them for the pool.
//!
//! A deque that has entries or a lease is *listed*, so a thief never looks at the others. Nobody
//! sleeps until each listed deque has been found empty, which also ends its lease. The owner's next
//! push then takes the pool's lock, and so wakes a sleeper.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use crate::pool::workload::{KEPT_CAPACITY, Ledger, Outbox};
use crate::sync::{CachePadded, Mutex, SWEEP_SLACK};
use crate::task::Task;

#[derive(Default)]
pub(in crate::pool) struct Deque(CachePadded<Mutex<Inner>>);

#[derive(Default)]
struct Inner {
    tasks: VecDeque<Task>,
    /// How many entries the last sweep kept.
    swept_len: usize,
    lease: Option<Ledger>,
    listed: bool,
}

impl Deque {
    /// Accepts a new task under the lease, or gives it back.
    #[inline]
    pub(in crate::pool) fn push(&self, task: Task) -> Option<Task> {
        let inner = &mut *self.0.lock();
        let has_room = |it: &&mut Ledger| it.accepted < it.leased + it.completed;
        let needs_sweep = inner.needs_sweep();
        let Some(ledger) = inner
            .lease
            .as_mut()
            .filter(has_room)
            .filter(|_| !needs_sweep)
        else {
            return Some(task);
        };
        ledger.accepted += 1;
        task.mark_new_queued(true);
        inner.tasks.push_back(task);
        None
    }

    /// Counts a task that has returned, if there is a lease to count it under. Given a slot, it also
    /// starts the newest task and puts it there, unless that is a tombstone or needs more than counting.
    #[inline]
    #[must_use]
    pub(in crate::pool) fn finish(&self, next: Option<&mut Option<Task>>) -> bool {
        let Inner { lease, tasks, .. } = &mut *self.0.lock();
        let Some(ledger) = lease else { return false };
        ledger.completed += 1;
        let takes = |next: &Task| next.options().footprint().is_plain() && next.claim_queued();
        if let Some(next) = next.filter(|_| tasks.back().is_some_and(takes)) {
            ledger.started += 1;
            *next = tasks.pop_back();
        }
        true
    }

    pub(in crate::pool) fn has_entries(&self) -> bool {
        !self.0.lock().tasks.is_empty()
    }
}

impl Inner {
    #[inline]
    fn needs_sweep(&self) -> bool {
        self.tasks.len() >= 2 * self.swept_len + SWEEP_SLACK
    }

    fn claim(&mut self, newest: bool, outbox: &mut Outbox<'_>) -> Option<Task> {
        loop {
            let task = match newest {
                true => self.tasks.pop_back()?,
                false => self.tasks.pop_front()?,
            };
            if task.claim_queued() {
                return Some(task);
            }
            outbox.discard(Some(task));
        }
    }
}

/// The listed deques, in the order in which thieves try them.
#[derive(Default)]
pub(super) struct Deques {
    listed: VecDeque<Arc<Deque>>,
    leases: usize,
    /// The ledgers of leases that have ended, for the default workload.
    ended: Vec<Ledger>,
}

impl Deques {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    #[inline]
    pub(super) fn has_leases(&self) -> bool {
        self.leases > 0
    }

    pub(super) fn take_ended(&mut self) -> impl Iterator<Item = Ledger> {
        self.ended.drain(..)
    }

    /// Adds a task that has been marked as queued and counted.
    pub(super) fn push(&mut self, deque: &Arc<Deque>, task: Task, outbox: &mut Outbox<'_>) {
        let mut inner = deque.0.lock();
        if inner.needs_sweep() {
            let (tasks, tombstones): (_, VecDeque<_>) =
                inner.tasks.drain(..).partition(Task::is_queued);
            tombstones
                .into_iter()
                .for_each(|it| outbox.discard(Some(it)));
            inner.tasks = tasks;
            inner.swept_len = inner.tasks.len();
        }
        inner.tasks.push_back(task);
        self.list(deque, &mut inner);
    }

    /// The deque must have no lease.
    pub(super) fn lease(&mut self, deque: &Arc<Deque>, places: usize) {
        let mut inner = deque.0.lock();
        inner.lease = Some(Ledger {
            leased: places,
            ..Ledger::default()
        });
        self.leases += 1;
        self.list(deque, &mut inner);
    }

    pub(super) fn recall(&mut self, deque: &Deque) {
        self.end_lease(&mut deque.0.lock());
    }

    pub(super) fn recall_all(&mut self) {
        let listed = mem::take(&mut self.listed);
        for deque in &listed {
            if self.has_leases() {
                self.recall(deque);
            }
        }
        self.listed = listed;
    }

    /// Claims the newest task of the caller's own deque.
    pub(super) fn pop(&mut self, own: &Deque, outbox: &mut Outbox<'_>) -> Option<Task> {
        own.0.lock().claim(true, outbox)
    }

    /// Claims the oldest task of some deque but the thief's own.
    pub(super) fn steal(&mut self, own: &Arc<Deque>, outbox: &mut Outbox<'_>) -> Option<Task> {
        self.find(|deque, inner| (!Arc::ptr_eq(deque, own)).then(|| inner.claim(false, outbox))?)
    }

    /// Whether some deque has an entry. If not, none has a lease any more.
    pub(super) fn has_entries(&mut self) -> bool {
        let found = self.find(|_, inner| (!inner.tasks.is_empty()).then_some(()));
        found.is_some()
    }

    /// Removes the tasks of `only` that deque or else of all, oldest first, without claiming them.
    pub(super) fn drain(
        &mut self,
        only: Option<&Arc<Deque>>,
        outbox: &mut Outbox<'_>,
    ) -> Vec<Task> {
        let deques = self.listed.iter().filter(|_| only.is_none()).chain(only);
        let entries = deques.flat_map(|deque| mem::take(&mut deque.0.lock().tasks));
        let (tasks, tombstones): (_, Vec<_>) = entries.partition(Task::is_queued);
        tombstones
            .into_iter()
            .for_each(|it| outbox.discard(Some(it)));
        tasks
    }

    /// Tries each deque in turn, and unlists those that it leaves empty with nothing found.
    fn find<R>(&mut self, mut look: impl FnMut(&Arc<Deque>, &mut Inner) -> Option<R>) -> Option<R> {
        for _ in 0..self.listed.len() {
            let deque = self.listed.pop_front()?;
            let mut inner = deque.0.lock();
            let found = look(&deque, &mut inner);
            if found.is_none() && inner.tasks.is_empty() {
                self.end_lease(&mut inner);
                (inner.listed, inner.swept_len) = (false, 0);
                inner.tasks.shrink_to(KEPT_CAPACITY);
                continue;
            }
            drop(inner);
            self.listed.push_back(deque);
            if found.is_some() {
                return found;
            }
        }
        None
    }

    fn list(&mut self, deque: &Arc<Deque>, inner: &mut Inner) {
        if !mem::replace(&mut inner.listed, true) {
            self.listed.push_back(Arc::clone(deque));
        }
    }

    fn end_lease(&mut self, inner: &mut Inner) {
        if let Some(ledger) = inner.lease.take() {
            self.leases -= 1;
            self.ended.push(ledger);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::Extras;

    #[test]
    fn a_lease_reuses_its_places_and_ends_when_the_deque_is_found_empty() {
        let (mut deques, deque) = (Deques::default(), Arc::<Deque>::default());
        let accepts = || deque.push(Task::bare(|| (), Extras::default())).is_none();
        assert!(!accepts());
        deques.lease(&deque, 1);
        assert!(accepts() && !accepts() && deques.has_entries());
        assert!(deque.finish(Some(&mut None)) && accepts() && !accepts());
        assert!(deque.finish(Some(&mut None)));
        assert!(!deques.has_entries() && deques.is_empty() && !accepts());
        let ledger = Ledger {
            leased: 1,
            accepted: 2,
            started: 2,
            completed: 2,
        };
        assert_eq!(deques.take_ended().collect::<Vec<_>>(), [ledger]);
    }
}
