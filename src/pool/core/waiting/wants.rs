//! What blocked threads want of one workload.
//!
//! A want is *dormant* while it is behind a task that is running, suspended or scheduled, and costs
//! nothing until that task moves.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use super::Wait;
use super::obstacle::{Obstacle, is_strict, loan_from, obstacle};
use crate::pool::core::queue::{Loan, Phase, Queue};
use crate::sync::Instant;
use crate::task::{Awaited, EntryId, TaskId, ThreadId};

/// What a want is behind if only the end of some run can help it.
pub(super) const ANY_RUN: EntryId = EntryId::MAX - 1;
/// How many of a batch's or a future's tasks are considered, and how many steps are followed. A search
/// finds what lies further back.
const REACH: usize = 16;

#[derive(Default)]
pub(crate) struct Wants {
    all: BTreeMap<u64, Want>,
    /// Each one's key, after the task that it is dormant behind.
    index: BTreeSet<(Option<EntryId>, u64)>,
    active: usize,
    /// Queued tasks that a search has found holders of the limit to wait for, perhaps through other pools.
    promoted: Vec<TaskId>,
    /// A search has passed through one of its futures, so what they await may close a cycle.
    pub(super) is_followed: bool,
}

pub(super) struct Want {
    pub(super) wait: Arc<Wait>,
    /// The waiter, if it is one of the pool's own threads.
    pub(super) thread: Option<ThreadId>,
    /// The waiter's runs in this workload, the innermost first.
    pub(super) ancestors: Vec<EntryId>,
    pub(super) behind: Option<EntryId>,
}

/// What a waiter needs next, the most useful first.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    /// A thread, for its own task or for one that is ahead of that.
    Thread {
        entry: EntryId,
        loan: Loan,
        is_own: bool,
    },
    /// A place, for a task that is due.
    Place(EntryId),
    Limit,
    Tenant,
    /// That this task moves.
    Patience(EntryId),
    Nothing,
}

/// What wants mean for a free worker.
pub(crate) enum First {
    None,
    /// The next free part of the limit is kept for a wanted task.
    Waiting,
    Ready(EntryId, Loan),
}

impl Wants {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    #[inline]
    pub(crate) fn has_active(&self) -> bool {
        self.active > 0
    }

    pub(super) fn insert(&mut self, key: u64, want: Want) {
        self.index.insert((want.behind, key));
        self.active += usize::from(want.behind.is_none());
        self.all.insert(key, want);
    }

    pub(super) fn remove(&mut self, key: u64) -> Option<Want> {
        let want = self.all.remove(&key)?;
        self.index.remove(&(want.behind, key));
        self.active -= usize::from(want.behind.is_none());
        Some(want)
    }

    pub(super) fn put_behind(&mut self, key: u64, behind: Option<EntryId>) {
        self.remove(key)
            .into_iter()
            .for_each(|it| self.insert(key, Want { behind, ..it }));
    }

    /// Those that are dormant behind a task, or else the active ones, oldest first.
    pub(super) fn behind(&self, task: Option<EntryId>) -> impl Iterator<Item = (u64, &Want)> {
        (self.index.range((task, 0)..=(task, u64::MAX))).map(|&(_, key)| (key, &self.all[&key]))
    }

    pub(super) fn revive(&mut self, moved: EntryId) {
        let keys = Vec::from_iter(self.behind(Some(moved)).map(|it| it.0));
        keys.into_iter().for_each(|key| self.put_behind(key, None));
    }

    pub(super) fn promote(&mut self, tasks: Vec<TaskId>) {
        self.promoted = tasks;
    }

    /// A task that a holder of the limit waits for goes ahead of new work.
    #[inline]
    pub(crate) fn first(&mut self, queue: &Queue, now: Instant) -> First {
        match self.has_active() || !self.promoted.is_empty() {
            true => self.find_first(queue, now),
            false => First::None,
        }
    }

    #[inline(never)]
    fn find_first(&mut self, queue: &Queue, now: Instant) -> First {
        self.promoted.retain(|&it| queue.get(it).is_some());
        let holders = self
            .behind(None)
            .map(|it| it.1)
            .filter(|it| !it.ancestors.is_empty());
        let wanted = holders.map(|it| {
            (
                need(queue, &it.wait.awaited, &it.ancestors, now),
                Some(&it.wait),
            )
        });
        let promoted = (self.promoted.iter()).map(|it| (need_for(queue, it.entry, &[], now), None));
        let mut first = First::None;
        for (need, wait) in wanted.chain(promoted) {
            match need {
                // A parent that is about to go on has nothing to lend.
                Need::Thread { loan: Some(_), .. } if wait.is_some_and(|it| it.is_over()) => {}
                Need::Thread { entry, loan, .. } => return First::Ready(entry, loan),
                Need::Limit
                    if wait.is_none_or(|it| {
                        it.parker.is_woken() || !it.is_ending() && !it.is_unhelped()
                    }) =>
                {
                    first = First::Waiting
                }
                _ => {}
            }
        }
        first
    }
}

pub(super) fn need(queue: &Queue, awaited: &Awaited, ancestors: &[EntryId], now: Instant) -> Need {
    let (mut best, mut reach) = (Need::Nothing, REACH);
    awaited.visit(|task| {
        let Some(entry) = queue.find(task) else {
            return ControlFlow::Continue(());
        };
        let need = need_for(queue, entry, ancestors, now);
        reach -= usize::from(queue[entry].phase() != Phase::Running);
        best = match (best, need) {
            (_, Need::Thread { .. } | Need::Place(_)) | (Need::Nothing, _) => need,
            (Need::Patience(_) | Need::Tenant, Need::Limit | Need::Tenant) => need,
            // A running task's end wakes a waiter for its batch anyway.
            (Need::Patience(_), Need::Patience(_)) if queue[entry].phase() != Phase::Running => {
                need
            }
            _ => best,
        };
        match best {
            Need::Thread { .. } | Need::Place(_) => ControlFlow::Break(()),
            _ if reach == 0 => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    });
    best
}

fn need_for(queue: &Queue, own: EntryId, ancestors: &[EntryId], now: Instant) -> Need {
    let (mut entry, mut first_future) = (own, None);
    for _ in 0..REACH {
        match queue[entry].phase() {
            Phase::Queued | Phase::Local => {}
            Phase::Due => return Need::Place(entry),
            Phase::Suspended => {
                let own_future = *first_future.get_or_insert(entry);
                let mut awaited = queue
                    .awaits(entry)
                    .take(REACH)
                    .filter_map(|it| queue.find(it.0));
                match awaited.find(|&it| {
                    matches!(
                        queue[it].phase(),
                        Phase::Queued | Phase::Local | Phase::Suspended
                    )
                }) {
                    Some(next) => entry = next,
                    None => return Need::Patience(own_future),
                }
                continue;
            }
            _ => return Need::Patience(entry),
        }
        let loan = loan_from(queue, entry, ancestors);
        entry = match obstacle(queue, entry, loan, now) {
            Some(Obstacle::Tenant) => return Need::Tenant,
            Some(Obstacle::Limit) => return Need::Limit,
            Some(Obstacle::Key(turn)) => turn,
            // An exclusive task cannot start before the waiter ends, if that is of its workload.
            Some(Obstacle::Ahead(first)) if ancestors.is_empty() || is_strict(queue, entry) => {
                first
            }
            _ => {
                return Need::Thread {
                    entry,
                    loan,
                    is_own: entry == own,
                };
            }
        };
    }
    Need::Patience(own)
}
