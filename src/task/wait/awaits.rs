//! The tasks that a suspended future awaits, so that a join on it can be followed to them.
//!
//! A handle that is pending during a poll adds its task to that future's list. The list belongs to
//! the polling thread during a poll, and lies in the future's cell between polls.
//!
//! The list is only a hint. The future may need all of those tasks, any one or none, since a timer
//! or a channel can wake it too. An entry also outlasts its poll, because a combinator need not poll
//! a handle again before that has woken it. So what is found here may start a task on a spare
//! thread, but never fails one. A list that is read too early or too late does no harm either: a
//! joiner of a future looks again after each pause.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use super::graph::{Awaited, Runs, Waiter};
use crate::task::{Host, Id, Runnable};

/// It owns neither the tasks nor their workloads, so dropping it runs no users' code.
#[derive(Clone, Default)]
pub(crate) struct Awaits(Vec<(Weak<dyn Runnable>, Weak<dyn Host>)>);

impl Awaits {
    pub(crate) fn push(&mut self, task: Weak<dyn Runnable>, host: Weak<dyn Host>) {
        let list = &mut self.0;
        // Just before it would grow, which spreads the cost over the pushes.
        if list.len() == list.capacity() {
            list.retain(|(task, _)| task.strong_count() > 0);
            list.sort_unstable_by_key(|(task, _)| task.as_ptr().addr());
            list.dedup_by_key(|(task, _)| task.as_ptr().addr());
            list.reserve_exact(list.len() + 1);
        }
        list.push((task, host));
    }
}

/// What a search has taken a reference to, to be dropped with no lock held.
pub(super) type Examined = Vec<(Arc<dyn Runnable>, Option<Arc<dyn Host>>)>;

/// How much good it does to wait for a task in a future's stead, most first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Prospect {
    Ready,
    Running,
    /// It waits for a wake-up or for its time.
    Dormant,
}

/// If a suspended future holds up `waiter`: a wait for one task that it awaits, directly or through
/// other futures. Equally good tasks take turns as `turn` grows, since some may never be able to start.
pub(super) fn follow(waiter: &Waiter, turn: usize, examined: &mut Examined) -> Option<Waiter> {
    let Awaited::Task(joined) = &waiter.awaited else {
        return None;
    };
    let mut rest = vec![(Arc::clone(joined), Arc::clone(&waiter.host))];
    let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
    while let Some((task, host)) = rest.pop() {
        let (state, future) = (task.state(), host.suspended_for(&task));
        let prospect = match future {
            None if !state.is_unclaimed() => Prospect::Running,
            None if state.is_queued() || task.options().is_in_line() => Prospect::Ready,
            _ => Prospect::Dormant,
        };
        for (task, host) in future.iter().flat_map(|future| future.awaits().0) {
            let Some(task) = task.upgrade() else { continue };
            let (state, host) = (task.state(), host.upgrade());
            if !state.is_done() && !state.is_detached() && seen.insert(Id::of(&*task)) {
                rest.extend(host.clone().map(|host| (Arc::clone(&task), host)));
            }
            examined.push((task, host));
        }
        examined.extend(future.map(|future| (future, None)));
        if !Arc::ptr_eq(&task, joined) {
            found.push((prospect, task, host));
        }
    }
    let best = found.iter().map(|&(prospect, ..)| prospect).min()?;
    found.retain(|&(prospect, ..)| prospect == best);
    let (_, task, host) = found.swap_remove(turn % found.len());
    Some(Waiter {
        host,
        awaited: Awaited::Task(task),
        runs: match waiter.runs {
            Runs::Inline => Runs::Aside,
            runs => runs,
        },
        deadline: waiter.deadline,
    })
}
