//! The one way in which a thread blocks for a task, a batch, a place or a pool.
//!
//! A waiter may start an unstarted task that it waits for. On its own stack it runs only a task
//! that it cannot go on without, for any other might be waiting for it. It offers at once if it is
//! one of that pool's threads. Otherwise it starts the task only when [`deadlock`] tells it to.
//!
//! Whether an offer would be taken changes with every task that starts, and no thread announces
//! that. So a waiter with something to offer asks again after a growing pause. This is the pool's
//! only timed poll, and threads outside any pool never make it.

mod awaits;
mod deadlock;
mod graph;

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::{Force, Help, Helped, Host, Runnable, context};
use crate::error::TaskError;
use crate::sync::{Deadline, Instant, block_until, deadline_after, earlier, thread_waker};
pub(crate) use awaits::Awaits;
pub(crate) use graph::{Awaited, Members, Runs};
use graph::{Remedy, Waiter};

const FIRST_PAUSE: Duration = Duration::from_micros(20);
/// For a waiter that can act only in a deadlock.
const FIRST_IDLE_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);
/// After this long, a waiter no longer expects the pool's threads to get to its task.
const PATIENCE: Duration = Duration::from_millis(100);

pub(crate) struct Wait<'a> {
    host: &'a Arc<dyn Host>,
    awaited: Awaited,
    runs: Runs,
    deadline: Deadline,
    /// The sum of its pauses.
    waited: Duration,
}

impl<'a> Wait<'a> {
    pub(crate) fn new(
        host: &'a Arc<dyn Host>,
        awaited: Awaited,
        runs: Runs,
        deadline: Deadline,
    ) -> Self {
        Self {
            host,
            awaited,
            runs,
            deadline,
            waited: Duration::ZERO,
        }
    }

    /// Calls `poll` after each wake-up until it has an answer. `poll` must register the waker and
    /// then look at its condition.
    ///
    /// `None` means that the deadline has passed or, in a wait for a place, that none will come
    /// free until the caller goes on.
    pub(crate) fn until<R>(&mut self, mut poll: impl FnMut(&Waker) -> Option<R>) -> Option<R> {
        if !context::is_in_a_pool() {
            return block_until(self.deadline, poll);
        }
        let waker = thread_waker();
        let helps = self.runs != Runs::Never && self.host.on_own_thread();
        let first_pause = if helps { FIRST_PAUSE } else { FIRST_IDLE_PAUSE };
        let (mut pause, mut remedy) = (first_pause, None);
        loop {
            if let Some(answer) = poll(&waker) {
                if matches!(self.awaited, Awaited::Place) {
                    context::set_overdrafts(0);
                }
                return Some(answer);
            }
            // A task that runs here can use up a wake-up, so each is followed by another poll.
            match remedy.take() {
                Some(Remedy::Overdraw) => {
                    context::set_overdrafts(context::overdrafts().saturating_add(1));
                    return None;
                }
                Some(Remedy::Start(host, task, runs, force)) => {
                    _ = self.offer(&*host, &task, runs, force)
                }
                Some(Remedy::Fail(task)) => _ = self.host.cancel(task, TaskError::Deadlocked),
                None if self.deadline.is_some_and(|at| at <= Instant::now()) => {
                    return None;
                }
                None if helps && self.help() => pause = first_pause,
                None => {
                    let polls = self.awaited.may_need_help(self.runs);
                    let next_look = polls.then(|| deadline_after(pause)).flatten();
                    remedy = graph::park(self.waiter(), earlier(self.deadline, next_look));
                    self.waited += pause;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
        }
    }

    /// Offers to start an awaited task. Returns whether there is reason to look again at once.
    pub(crate) fn help(&self) -> bool {
        let has_spare = || matches!(&self.awaited, Awaited::Batch(batch) if batch.has_spare());
        let runs = self.awaited.narrow(self.runs);
        let task = self.awaited.unstarted();
        task.filter(|_| runs == Runs::Inline || !has_spare())
            .is_some_and(|task| self.offer(&**self.host, &task, runs, Force::None))
    }

    fn offer(&self, host: &dyn Host, task: &Arc<dyn Runnable>, runs: Runs, force: Force) -> bool {
        let help = Help {
            aside: runs != Runs::Inline,
            only_aside: runs == Runs::OnlyAside,
            impatient: self.waited >= PATIENCE,
            force,
        };
        let helped = host.help(task, help);
        if let (Helped::Aside, Awaited::Batch(batch)) = (helped, &self.awaited) {
            batch.set_spare(task);
        }
        helped != Helped::Later
    }

    fn waiter(&self) -> Waiter {
        Waiter {
            host: Arc::clone(self.host),
            awaited: self.awaited.clone(),
            runs: self.runs,
            deadline: self.deadline,
        }
    }
}
