//! What a blocked thread or a suspended future waits for.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::{Address, Id, Runnable, TaskId};

#[derive(Clone)]
pub(crate) enum Awaited {
    Task(Arc<dyn Runnable>),
    Batch(Arc<dyn Members>),
    /// A place, for the holder of this position in line.
    Place(TaskId),
    /// The pool's idleness or its termination.
    Pool,
}

/// Where a waiter may have a task run that it waits for, if no thread is idle.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Runs {
    Never,
    /// On its own stack, because it cannot go on without the task.
    Inline,
    /// On a spare thread, because any one of several tasks would let it go on.
    Aside,
    /// On a spare thread or nowhere, because it must be free to leave at its deadline.
    OnlyAside,
}

/// The tasks of a batch. None of these methods runs users' code.
pub(crate) trait Members: Send + Sync {
    fn unfinished(&self) -> usize;
    /// Whether a result is there, and its owner waits for any one.
    fn has_result(&self) -> bool;
    /// Shows `visit` the unfinished tasks, oldest first, until it breaks off.
    fn visit(&self, visit: &mut dyn FnMut(&dyn Runnable) -> ControlFlow<()>);
}

impl Awaited {
    /// What it waits for, if that is a task or a batch.
    pub(crate) fn id(&self) -> Option<Id> {
        match self {
            Self::Task(task) => Some(Id::of(&**task)),
            Self::Batch(batch) => Some(Id::of(&**batch)),
            Self::Place(_) | Self::Pool => None,
        }
    }

    /// As [`Members::visit`].
    pub(crate) fn visit(&self, mut visit: impl FnMut(&dyn Runnable) -> ControlFlow<()>) {
        match self {
            Self::Task(task) => _ = visit(&**task),
            Self::Batch(batch) => batch.visit(&mut visit),
            Self::Place(_) | Self::Pool => {}
        }
    }

    /// A waiter for any of several tasks cannot go on without the last of them.
    pub(crate) fn narrow(&self, runs: Runs) -> Runs {
        // A task reports its result before it stops counting, so the count is read first.
        let is_last = |batch: &dyn Members| batch.unfinished() == 1 && !batch.has_result();
        match self {
            Self::Batch(batch) if runs == Runs::Aside && is_last(&**batch) => Runs::Inline,
            _ => runs,
        }
    }
}

/// The tasks whose handles a future has found pending.
///
/// The list is only a hint. The future may need all of those tasks, any one or none, since a timer
/// or a channel can wake it too. An entry also outlasts its poll, because a combinator need not poll
/// a handle again before that has woken it. So what is found here may start a task on a spare
/// thread, but never fails one.
#[derive(Clone, Default)]
pub(crate) struct Awaits {
    list: Vec<(Arc<dyn Runnable>, Address)>,
    /// Pushes and polls since the last sweep.
    age: usize,
}

impl Awaits {
    pub(super) fn push(&mut self, task: Arc<dyn Runnable>, address: Address) {
        self.list.reserve_exact(usize::from(self.list.is_empty()));
        self.list.push((task, address));
        self.trim();
    }

    /// Now and then it forgets the tasks that have ended, at a constant cost on average. Returns whether
    /// any is left.
    pub(crate) fn trim(&mut self) -> bool {
        self.age += 1;
        if 2 * self.age >= self.list.len() {
            let mut seen = BTreeSet::new();
            (self.list).retain(|(task, _)| is_awaited(&**task) && seen.insert(Id::of(&**task)));
            self.age = 0;
        }
        !self.list.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&dyn Runnable, &Address)> {
        (self.list.iter().map(|it| (&*it.0, &it.1))).filter(|it| is_awaited(it.0))
    }
}

fn is_awaited(task: &dyn Runnable) -> bool {
    !task.state().is_done() && !task.state().is_detached()
}
