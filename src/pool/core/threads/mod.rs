//! The one registry of a pool's threads: workers, spares, the driver and guests.
//!
//! A worker or a spare is counted, as *starting*, under the lock that decides on it. The spawner runs
//! after that lock. The thread is *confirmed* when the spawner returns or the thread begins, and is no
//! longer counted if its body is dropped unrun.
//!
//! A *searcher* is awake and will look for work before it does anything else. A *sleeper* is on a
//! last-in, first-out stack, so a light load keeps reusing one thread and the others time out. Waking
//! a sleeper makes it a searcher at once.
//!
//! # Why no task is left beside a sleeper
//!
//! Every operation ends with one check, under the same lock: if there are sleepers and no searcher,
//! and a task could start, a sleeper is woken. So a searcher that takes a task passes the wake-up on.
//! If no task could start, the intake is closed, and the next submitter makes that check itself.

mod record;

use std::collections::BTreeSet;
use std::mem;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Duration;

pub(super) use record::{Frame, Status, Stop, Thread};
pub(crate) use record::{Identity, Started};

use super::action::{Action, Ticket};
use super::collections::{Arena, List};
use super::cx::Cx;
use super::waiting::{Errand, Wait};
use crate::sync::{Deadline, Instant};
use crate::task::context::Role;
use crate::task::{TaskId, ThreadId};

/// How soon a thread that could not start is tried again, while tasks wait for it.
const RESPAWN_DELAY: Duration = Duration::from_millis(50);
/// A worker spins only if its last idle spell, waking included, was shorter than this. So a trickle
/// of tasks costs no spinning at all.
const SHORT_SPELL: Duration = Duration::from_micros(100);

#[derive(Default)]
pub(super) struct Threads {
    all: Arena<Thread>,
    /// Workers that have not retired, those that are starting included. A driver counts as one.
    workers: usize,
    largest: usize,
    spares: usize,
    /// The serial numbers of the workers that are starting.
    starting: BTreeSet<u64>,
    /// The number in the last worker's name.
    last_number: u64,
    /// The last attempt to start a worker has failed, and only a newcomer makes another before then.
    retry_at: Deadline,
    spares_fail_until: Deadline,
    searchers: usize,
    /// The one searcher that spins. More would only use up CPU time.
    spinner: Option<ThreadId>,
    sleepers: List,
    sleeping: usize,
    sleeping_spares: List,
    idle_spares: usize,
    /// How many threads, other than guests, are parked in a wait.
    blocked: usize,
    /// Those that have an errand.
    runners: Vec<ThreadId>,
}

impl Index<ThreadId> for Threads {
    type Output = Thread;

    fn index(&self, id: ThreadId) -> &Thread {
        &self.all[id]
    }
}

impl IndexMut<ThreadId> for Threads {
    fn index_mut(&mut self, id: ThreadId) -> &mut Thread {
        &mut self.all[id]
    }
}

impl Threads {
    pub(super) fn get(&self, id: ThreadId) -> Option<&Thread> {
        self.all.get(id)
    }

    /// The pool's own threads, which leaves out the guests.
    pub(super) fn own(&self) -> impl Iterator<Item = (ThreadId, &Thread)> {
        self.iter().filter(|(_, it)| it.role != Role::Guest)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (ThreadId, &Thread)> {
        self.all.iter()
    }

    // Coming and going.

    pub(super) fn workers(&self) -> usize {
        self.workers
    }

    /// Workers that are known to have started.
    pub(super) fn confirmed(&self) -> usize {
        self.workers - self.starting.len()
    }

    pub(super) fn largest(&self) -> usize {
        self.largest.max(self.workers)
    }

    pub(super) fn busy_spares(&self) -> usize {
        self.spares - self.idle_spares
    }

    pub(super) fn add(&mut self, role: Role, cx: &mut Cx) -> Ticket {
        let serial = cx.next_serial();
        if role == Role::Worker {
            self.starting.insert(serial);
            self.last_number += 1;
        }
        self.workers += usize::from(matches!(role, Role::Worker | Role::Driver));
        self.spares += usize::from(role == Role::Spare);
        Ticket {
            thread: self.all.insert(Thread::new(role)),
            role,
            serial,
            number: self.last_number,
        }
    }

    pub(super) fn confirm(&mut self, ticket: Ticket) {
        if self.starting.remove(&ticket.serial) {
            self.retry_at = None;
        }
        self.largest = self.largest.max(self.confirmed());
    }

    pub(super) fn identify(&mut self, ticket: Ticket, identity: Identity) {
        self.confirm(ticket);
        self.all[ticket.thread].identity = identity;
    }

    /// The thread's body will never run.
    pub(super) fn abandon(&mut self, ticket: Ticket, now: Instant) -> Thread {
        if ticket.role == Role::Worker {
            self.starting.remove(&ticket.serial);
            self.retry_at = Some(now + RESPAWN_DELAY);
            // The next worker gets its number, if none came between.
            self.last_number -= u64::from(self.last_number == ticket.number);
        } else {
            self.spares_fail_until = Some(now + RESPAWN_DELAY);
        }
        self.remove(ticket.thread)
    }

    pub(super) fn remove(&mut self, id: ThreadId) -> Thread {
        self.activate(id);
        let thread = self.all.remove(id);
        self.workers -= usize::from(matches!(thread.role, Role::Worker | Role::Driver));
        self.spares -= usize::from(thread.role == Role::Spare);
        thread
    }

    /// Whether a worker may be started for tasks that are queued already, or else when to ask again.
    /// After a failure they are tried one at a time.
    pub(super) fn may_respawn(&self, now: Instant) -> Result<(), Deadline> {
        match self.retry_at {
            Some(at) if at > now => Err(Some(at)),
            Some(_) if !self.starting.is_empty() => Err(None),
            _ => Ok(()),
        }
    }

    pub(super) fn retry_now(&mut self, now: Instant) {
        self.retry_at = self.retry_at.map(|_| now);
    }

    // Sleeping and waking.

    /// How many workers will take a task at once.
    pub(super) fn idle(&self) -> usize {
        self.searchers + self.sleeping
    }

    /// Whether new work would have to wake somebody.
    pub(super) fn needs_waking(&self) -> bool {
        self.searchers == 0 && self.sleeping > 0
    }

    /// Whether `alert` would do anything.
    pub(super) fn needs_alert(&self) -> bool {
        self.spinner.is_some() || self.needs_waking()
    }

    /// Makes sure that some worker looks for a task soon.
    pub(super) fn alert(&mut self, cx: &mut Cx) {
        let Some(id) = self.spinner.take().or(self.sleepers.last()) else {
            return;
        };
        self.activate(id);
        self.all[id].status = Status::Searching;
        self.searchers += 1;
        self.wake(id, cx);
    }

    /// Has every sleeper reconsider how long to sleep. They stay sleepers.
    pub(super) fn nudge(&self, cx: &mut Cx) {
        let spares = self.sleeping_spares.newest_first(&self.all);
        (self.sleepers.newest_first(&self.all).chain(spares)).for_each(|id| self.wake(id, cx));
    }

    /// Takes a spare thread out of its sleep, for the caller to give it a task.
    pub(super) fn wake_spare(&mut self, cx: &mut Cx) -> Option<ThreadId> {
        let id = self.sleeping_spares.last()?;
        self.activate(id);
        self.wake(id, cx);
        Some(id)
    }

    fn wake(&self, id: ThreadId, cx: &mut Cx) {
        (self.all[id].identity.waker.iter()).for_each(|it| cx.push(Action::Wake(it.clone())));
    }

    /// A worker has come to look for a task. Returns whether it may spin if it finds none.
    #[inline]
    pub(super) fn check_in(&mut self, id: ThreadId, now: Instant) -> bool {
        let thread = &mut self.all[id];
        if thread.status == Status::Working {
            thread.idle_since = None;
            return thread.spins;
        }
        thread.handovers = 0;
        if let Some(since) = thread.idle_since {
            thread.spins = now - since < SHORT_SPELL;
        }
        self.activate(id);
        false
    }

    /// It fails if another worker is spinning.
    #[must_use]
    pub(super) fn spin(&mut self, id: ThreadId) -> bool {
        if self.spinner.is_some() {
            return false;
        }
        (self.spinner, self.all[id].status) = (Some(id), Status::Searching);
        self.searchers += 1;
        true
    }

    /// Makes a worker the searcher, which is to look again after a nap. It fails if there is one.
    #[must_use]
    pub(super) fn nap(&mut self, id: ThreadId) -> bool {
        if self.searchers > 0 {
            return false;
        }
        (self.searchers, self.all[id].status) = (1, Status::Searching);
        true
    }

    pub(super) fn sleep(&mut self, id: ThreadId, now: Instant) {
        let thread = &mut self.all[id];
        thread.status = Status::Sleeping;
        thread.idle_since.get_or_insert(now);
        if thread.role == Role::Spare {
            thread.idle_since = Some(now);
            self.sleeping_spares.push_back(id, &mut self.all);
            self.idle_spares += 1;
        } else {
            self.sleepers.push_back(id, &mut self.all);
            self.sleeping += 1;
        }
    }

    /// Makes a thread `Working`, whatever it was.
    pub(super) fn activate(&mut self, id: ThreadId) {
        let thread = &mut self.all[id];
        match (
            mem::replace(&mut thread.status, Status::Working),
            thread.role,
        ) {
            (Status::Working, _) => {}
            (Status::Searching, _) => {
                self.spinner.take_if(|spinner| *spinner == id);
                self.searchers -= 1;
            }
            (Status::Sleeping, Role::Spare) => {
                self.sleeping_spares.remove(id, &mut self.all);
                self.idle_spares -= 1;
            }
            (Status::Sleeping, _) => {
                self.sleepers.remove(id, &mut self.all);
                self.sleeping -= 1;
            }
        }
    }

    // Waiting.

    pub(super) fn has_errands(&self) -> bool {
        !self.runners.is_empty()
    }

    pub(super) fn has_errand_for(&self, task: TaskId) -> bool {
        (self.runners.iter()).any(|&id| self.all[id].errand.is_some_and(|it| it.task == task))
    }

    pub(super) fn give_errand(&mut self, id: ThreadId, errand: Errand) {
        self.all[id].errand = Some(errand);
        self.runners.push(id);
    }

    pub(super) fn take_errand(&mut self, id: ThreadId) -> Option<Errand> {
        let errand = self.all[id].errand.take()?;
        self.runners.retain(|&it| it != id);
        Some(errand)
    }

    pub(super) fn has_blocked(&self) -> bool {
        self.blocked > 0
    }

    /// Whether some thread is parked in a wait, and every other is too or is idle.
    pub(super) fn are_all_blocked(&self) -> bool {
        self.blocked > 0 && self.blocked + self.idle() >= self.workers + self.busy_spares()
    }

    /// A thread that is about to park may first run users' code among its actions. If that runs a task
    /// or waits, the outer wait is no longer true, and is ended so that it begins anew.
    pub(super) fn interrupt(&self, id: ThreadId, cx: &mut Cx) {
        (self.all[id].wait()).inspect(|it| cx.push(Action::Wake(it.parker.waker())));
    }

    /// Whether a spare thread has failed to start a moment ago.
    pub(super) fn lacks_spares(&self, now: Instant) -> bool {
        self.spares_fail_until > Some(now)
    }

    /// Notes what a thread is parked for from `now` on. Returns the wait that this replaces, and the
    /// seconds that it lasted.
    pub(super) fn set_wait(
        &mut self,
        id: ThreadId,
        wait: Option<Arc<Wait>>,
        now: Instant,
    ) -> Option<(Arc<Wait>, f64)> {
        let thread = &mut self.all[id];
        let old = mem::replace(&mut thread.blocked, wait.map(|wait| (wait, now)));
        if thread.role != Role::Guest {
            self.blocked += usize::from(thread.blocked.is_some());
            self.blocked -= usize::from(old.is_some());
        }
        old.map(|(wait, since)| (wait, now.seconds_since(since)))
    }
}
