//! How a request to stop reaches a running task.
//!
//! It has four sources: the task's own state word, its [`Run`], its batch's [`Token`], and a pool's
//! [`Signal`]. A run's deadline needs nobody to set it: whoever asks or sleeps looks at the clock.
//! A batch also passes on the cancellation of the task that started it, so a task has a chain of
//! sources, as long as its batches are nested.
//!
//! Whoever sets a source then calls [`announce`], which raises the epoch and wakes those who sleep on
//! that source. A token remembers the epoch at which it last found its chain clear, so that it need
//! not walk it for each task. It reads the epoch before the sources, and all of it is `SeqCst`, so
//! a request that it misses has yet to raise the epoch. A sleeper registers and then looks.
//!
//! A token that is in no other token's chain leaves the epoch alone. A new token marks its parent's
//! before it reads any source, so it either sees that cancellation or is seen by it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Waker;
use std::{iter, mem};

use super::activity::Run;
use super::{Id, Runnable};
use crate::error::Cancelled;
use crate::sync::{
    AtomicBool, AtomicU64, CachePadded, Deadline, Instant, Mutex, block_until, earlier, global,
    thread_waker,
};

#[derive(Default)]
struct Registry {
    epoch: CachePadded<AtomicU64>,
    /// By source and then by sleeper.
    sleepers: Mutex<BTreeMap<Id, BTreeMap<Id, Waker>>>,
}

global!(static REGISTRY: Registry);

/// Must follow the setting of `source`.
pub(super) fn announce(source: Id) {
    REGISTRY.epoch.fetch_add(1, SeqCst);
    wake_sleepers(source);
}

/// They stay registered, because a slot's sleeper may belong to a later run than the one to stop.
fn wake_sleepers(source: Id) {
    let sleepers = REGISTRY.sleepers.lock().get(&source).cloned();
    sleepers.into_iter().flatten().for_each(|(_, w)| w.wake());
}

/// A pool's request that all its tasks stop. Its address is the pool's identity.
#[derive(Default)]
pub(crate) struct Signal(AtomicBool);

impl Signal {
    /// It runs no users' code, so a lock may be held.
    pub(crate) fn stop(&self) {
        self.0.store(true, SeqCst);
        announce(Id::of(self));
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.0.load(SeqCst)
    }
}

/// A running task, as far as cancellation goes.
#[derive(Clone)]
pub(crate) struct Caller {
    /// The pools whose `shutdown_now` it hears.
    pub(super) signals: Arc<[Arc<Signal>]>,
    /// `None` for a task without a handle.
    pub(super) task: Option<Arc<dyn Runnable>>,
    /// `None` on a thread that no pool can see.
    pub(super) run: Option<Run>,
    pub(super) stop_by: Deadline,
}

impl Caller {
    pub(super) fn is_cancelled(&self) -> bool {
        has_passed(self.stop_by)
            || self.is_cancelled_itself()
            || self.token().is_some_and(|token| token.is_cancelled())
    }

    /// The earliest deadline in its chain.
    fn deadline(&self) -> Deadline {
        earlier(self.stop_by, self.token().and_then(|token| token.stop_by))
    }

    fn is_cancelled_itself(&self) -> bool {
        let own = |task: &Arc<dyn Runnable>| task.state().is_cancelled();
        self.signals.iter().any(|signal| signal.is_stopped())
            || self.task.as_ref().is_some_and(own)
            || self.run.as_ref().is_some_and(Run::is_stopped)
    }

    fn token(&self) -> Option<&Arc<Token>> {
        self.task.as_ref()?.token()
    }

    /// It and the tasks whose cancellation it inherits. A loop, because the chain has no bound.
    fn chain(self) -> impl Iterator<Item = Self> {
        iter::successors(Some(self), |caller| caller.token()?.parent.lock().clone())
    }

    /// Blocks until the deadline passes, or the thread is woken and finds itself `done`.
    pub(super) fn wait_until(
        &self,
        deadline: Deadline,
        mut done: impl FnMut() -> bool,
    ) -> Result<(), Cancelled> {
        let chain: Vec<Self> = self.clone().chain().collect();
        let sources = || {
            chain.iter().flat_map(|caller| {
                let signals = caller.signals.iter().map(|signal| Id::of(&**signal));
                signals
                    .chain(caller.task.as_deref().map(Id::of))
                    .chain(caller.run.as_ref().map(Run::id))
                    .chain(caller.token().map(|token| Id::of(&**token)))
            })
        };
        let (me, waker) = (Id::of(&chain), thread_waker());
        let mut sleepers = REGISTRY.sleepers.lock();
        for source in sources() {
            sleepers
                .entry(source)
                .or_default()
                .insert(me, waker.clone());
        }
        drop(sleepers);

        let has_ended = |_: &Waker| (self.is_cancelled() || done()).then_some(());
        block_until(earlier(deadline, self.deadline()), has_ended);

        let mut sleepers = REGISTRY.sleepers.lock();
        for source in sources() {
            let last = |others: &mut BTreeMap<Id, Waker>| {
                others.remove(&me);
                others.is_empty()
            };
            if sleepers.get_mut(&source).is_some_and(last) {
                sleepers.remove(&source);
            }
        }
        drop(sleepers);
        if self.is_cancelled() {
            Err(Cancelled)
        } else {
            Ok(())
        }
    }
}

fn has_passed(deadline: Deadline) -> bool {
    deadline.is_some_and(|at| at <= Instant::now())
}

/// The cancellation that the tasks of one batch share.
pub(crate) struct Token {
    cancelled: AtomicBool,
    /// The task that started the batch.
    parent: Mutex<Option<Caller>>,
    /// The earliest deadline in that task's chain.
    stop_by: Deadline,
    /// One of the batch's tasks has started a batch that inherits this cancellation.
    has_children: AtomicBool,
    /// One more than the epoch at which its parents were last found clear, or `INHERITED`.
    clear_at: AtomicU64,
}

/// A parent has been cancelled, which is never undone.
const INHERITED: u64 = u64::MAX;

impl Token {
    pub(crate) fn new(parent: Option<Caller>) -> Arc<Self> {
        let above = parent.as_ref().and_then(Caller::token);
        if let Some(above) = above.filter(|above| !above.has_children.load(SeqCst)) {
            above.has_children.store(true, SeqCst);
        }
        Arc::new(Self {
            cancelled: AtomicBool::new(false),
            stop_by: parent.as_ref().and_then(Caller::deadline),
            parent: Mutex::new(parent),
            has_children: AtomicBool::new(false),
            clear_at: AtomicU64::new(0),
        })
    }

    /// Returns whether this was the first call.
    pub(crate) fn cancel(&self) -> bool {
        let first = !self.cancelled.swap(true, SeqCst);
        if first && self.has_children.load(SeqCst) {
            announce(Id::of(self));
        } else if first {
            wake_sleepers(Id::of(self));
        }
        first
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        let now = REGISTRY.epoch.load(SeqCst) + 1;
        has_passed(self.stop_by)
            || self.known_at(now).unwrap_or_else(|| {
                let parent = self.parent.lock().clone();
                let decides = |caller: Caller| match caller.is_cancelled_itself() {
                    true => Some(true),
                    false => caller.token()?.known_at(now),
                };
                let found = parent.and_then(|parent| parent.chain().find_map(decides));
                let cancelled = found == Some(true);
                self.clear_at
                    .fetch_max(if cancelled { INHERITED } else { now }, SeqCst);
                cancelled
            })
    }

    fn known_at(&self, now: u64) -> Option<bool> {
        match self.clear_at.load(SeqCst) {
            _ if self.cancelled.load(SeqCst) => Some(true),
            INHERITED => Some(true),
            clear_at => (clear_at >= now).then_some(false),
        }
    }

    /// Lets go of the parent once the batch has ended, or the last tombstone of a deep nest of
    /// batches would drop them all recursively.
    pub(crate) fn unlink(&self) {
        let _parent = mem::take(&mut *self.parent.lock());
    }
}
