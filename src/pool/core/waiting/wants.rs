//! What blocked threads want of one workload.
//!
//! A want is *dormant* while it is behind a task that is running, suspended or scheduled, and costs
//! nothing until that task moves.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use super::Wait;
use super::obstacle::{Obstacle, gives_way, is_strict, loan_from, obstacle};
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
    /// Queued tasks that a search has found holders of the limit to wait for, perhaps through other pools.
    promoted: Vec<TaskId>,
    /// A search has passed through one of its futures, or from a future to a task that takes turns. So
    /// its moves may close a cycle although no thread waits here.
    pub(super) is_followed: bool,
}

pub(super) struct Want {
    pub(super) wait: Arc<Wait>,
    /// The waiter, if it is one of the pool's own threads and asks for help.
    pub(super) thread: Option<ThreadId>,
    /// The waiter's runs in this workload, the innermost first.
    pub(super) ancestors: Vec<EntryId>,
    pub(super) behind: Option<EntryId>,
}

/// What a waiter needs next, the most useful first.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    /// A thread for this task.
    Thread(Start),
    /// A place, for a task that is due.
    Place(EntryId),
    Limit,
    Tenant,
    /// That this task moves.
    Patience(EntryId),
    Nothing,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Start {
    pub(super) entry: EntryId,
    pub(super) loan: Loan,
    /// It is a task that the waiter waits for, and not one that is ahead of that.
    pub(super) is_own: bool,
}

/// How a workload's queue looks to one waiter.
#[derive(Clone, Copy)]
pub(super) struct Outlook<'a> {
    pub(super) queue: &'a Queue,
    pub(super) ancestors: &'a [EntryId],
    /// It holds a part of the workload's limit, or a holder waits for it.
    pub(super) is_holder: bool,
    /// Its thread is in a task, and has no spare to run others on.
    pub(super) must_stack: bool,
    pub(super) now: Instant,
}

/// What wants mean for a free worker.
pub(crate) enum First {
    None,
    /// The next free part of the limit is kept for a wanted task.
    Waiting,
    Ready(EntryId, Loan),
}

impl Wants {
    pub(crate) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(crate) fn has_active(&self) -> bool {
        !self.is_empty() && self.index.first().is_some_and(|it| it.0.is_none())
    }

    pub(super) fn insert(&mut self, key: u64, want: Want) {
        self.index.insert((want.behind, key));
        self.all.insert(key, want);
    }

    pub(super) fn remove(&mut self, key: u64) -> Option<Want> {
        let want = self.all.remove(&key)?;
        self.index.remove(&(want.behind, key));
        Some(want)
    }

    pub(super) fn put_behind(&mut self, key: u64, behind: Option<EntryId>) {
        if let Some(want) = self.remove(key) {
            self.insert(key, Want { behind, ..want });
        }
    }

    /// Those that are not dormant, from this key on, oldest first.
    pub(super) fn active(&self, from: u64) -> impl Iterator<Item = (u64, &Want)> {
        let keys = self.index.range((None, from)..=(None, u64::MAX));
        keys.map(|&(_, key)| (key, &self.all[&key]))
    }

    pub(super) fn revive(&mut self, moved: EntryId) {
        let dormant = (Some(moved), 0)..=(Some(moved), u64::MAX);
        while let Some(&(_, key)) = self.index.range(dormant.clone()).next() {
            self.put_behind(key, None);
        }
    }

    pub(super) fn is_promoted(&self, task: TaskId) -> bool {
        self.promoted.contains(&task)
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
        let outlook = |ancestors| Outlook {
            queue,
            ancestors,
            is_holder: true,
            must_stack: false,
            now,
        };
        let mut first = First::None;
        for (_, want) in self.active(0).filter(|it| !it.1.ancestors.is_empty()) {
            let wait = &want.wait;
            match outlook(&want.ancestors).need(&wait.awaited) {
                // A parent that is about to go on has nothing to lend.
                Need::Thread(start) if start.loan.is_some() && wait.is_over() => {}
                Need::Thread(start) => return First::Ready(start.entry, start.loan),
                Need::Limit
                    if wait.parker.is_woken() || !wait.is_ending() && !wait.is_unhelped() =>
                {
                    first = First::Waiting;
                }
                _ => {}
            }
        }
        for task in &self.promoted {
            match outlook(&[]).need_for(task.entry) {
                Need::Thread(start) => return First::Ready(start.entry, start.loan),
                Need::Limit => first = First::Waiting,
                _ => {}
            }
        }
        first
    }
}

impl Outlook<'_> {
    pub(super) fn need(self, awaited: &Awaited) -> Need {
        let (mut best, mut reach) = (Need::Nothing, REACH);
        awaited.visit(|task| {
            let Some(entry) = self.queue.find(task) else {
                return ControlFlow::Continue(());
            };
            let (need, is_running) = (
                self.need_for(entry),
                self.queue[entry].phase() == Phase::Running,
            );
            reach -= usize::from(!is_running);
            best = match (best, need) {
                (_, Need::Thread(_) | Need::Place(_)) | (Need::Nothing, _) => need,
                (Need::Patience(_) | Need::Tenant, Need::Limit | Need::Tenant) => need,
                // A running task's end wakes a waiter for its batch anyway.
                (Need::Patience(_), Need::Patience(_)) if !is_running => need,
                _ => best,
            };
            match reach == 0 || matches!(best, Need::Thread(_) | Need::Place(_)) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        });
        best
    }

    fn need_for(self, own: EntryId) -> Need {
        let (queue, mut entry, mut first_future) = (self.queue, own, None);
        let may_need_help = |&it: &EntryId| {
            matches!(
                queue[it].phase(),
                Phase::Queued | Phase::Local | Phase::Suspended
            )
        };
        for _ in 0..REACH {
            match queue[entry].phase() {
                Phase::Queued | Phase::Local => {}
                Phase::Due => return Need::Place(entry),
                Phase::Suspended => {
                    let own_future = *first_future.get_or_insert(entry);
                    let awaited = queue.awaits(entry).take(REACH);
                    match awaited
                        .filter_map(|it| queue.find(it.0))
                        .find(may_need_help)
                    {
                        Some(next) => entry = next,
                        None => return Need::Patience(own_future),
                    }
                    continue;
                }
                _ => return Need::Patience(entry),
            }
            let (loan, is_own) = (loan_from(queue, entry, self.ancestors), entry == own);
            // An exclusive task cannot start before the waiter ends, if that is of its workload.
            let keeps_turn = !self.is_holder || is_strict(queue, entry);
            let binds = |&it: &Obstacle| !(self.must_stack && gives_way(queue, entry, it));
            entry = match obstacle(queue, entry, loan, self.now).filter(binds) {
                Some(Obstacle::Tenant) => return Need::Tenant,
                Some(Obstacle::Limit) => return Need::Limit,
                Some(Obstacle::Key(turn)) => turn,
                Some(Obstacle::Ahead(first)) if keeps_turn => first,
                _ => {
                    return Need::Thread(Start {
                        entry,
                        loan,
                        is_own,
                    });
                }
            };
        }
        Need::Patience(own)
    }
}
