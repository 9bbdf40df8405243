//! One task, from its closure to its outcome, and the thread that runs it or waits for it.
//!
//! A task knows its pool only as a [`Host`] and a [`RunContext`].

mod activity;
mod cancellation;
mod canceller;
mod cell;
mod closure;
pub(crate) mod context;
pub mod current;
mod extras;
mod footprint;
mod future;
mod handle;
mod holdings;
mod hooks;
mod host;
mod job;
mod large;
mod lateness;
mod options;
mod running;
mod source;
pub(crate) mod stack;
mod state;
mod trace;
pub(crate) mod wait;

use std::sync::Arc;
use std::{mem, ptr};

pub(crate) use activity::{Activity, CLOCK_ERROR, Sighting};
pub(crate) use cancellation::{Signal, Token};
pub use canceller::Canceller;
pub(crate) use cell::{Body, Cell, Joinable, Once, Runnable, Step, Watcher};
pub(crate) use extras::Extras;
pub(crate) use footprint::{Footprint, Tag, Weight, WordMap};
pub(crate) use future::Polled;
pub use handle::{TaskHandle, Timeout};
pub(crate) use hooks::TaskHooks;
pub(crate) use host::{Force, Help, Helped, Host, Obstacle, Outcome, RunContext, Runner};
pub use job::Job;
pub(crate) use job::Origin;
pub(crate) use large::{
    Boxed, Holds, LARGEST_UNBOXED, LargeOnce, boxed_if_large, is_large, once_cell,
};
pub(crate) use lateness::{Cadence, Lateness};
pub use options::TaskInfo;
pub(crate) use options::{AlarmKey, Options, Waiting};
pub use running::RunningTask;
pub(crate) use source::Source;
pub(crate) use state::{Paused, Waited};
pub(crate) use trace::{Trace, is_on as tracing_is_on};

use crate::error::TaskError;
use crate::sync::{Deadline, Instant};
use crate::unwind;
use closure::Closure;
use hooks::{Ending, perform};

/// The address of something that outlives its mention. It is only ever compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id(usize);

impl Id {
    #[inline]
    pub(crate) fn of<T: ?Sized>(value: &T) -> Self {
        Self(ptr::from_ref(value).addr())
    }
}

/// What a queue holds.
pub(crate) enum Task {
    /// A task with no handle. Only its holder can reach it, so it needs no state.
    Bare(Closure, Extras),
    /// A task that others can claim. Once one has, this is a *tombstone*.
    Shared(Arc<dyn Runnable>),
}

/// A repeating task or a future that has ended one run, and still has its claim and its place.
pub(crate) struct Again {
    pub(crate) task: Arc<dyn Runnable>,
    pub(crate) outcome: Outcome,
    pub(crate) due: Deadline,
}

impl Task {
    /// A task whose result nobody waits for.
    #[inline]
    pub(crate) fn bare(f: impl FnOnce() + Send + 'static, extras: Extras) -> Self {
        Self::Bare(Closure::new(f), extras)
    }

    /// A future that is queued again after a poll.
    pub(crate) fn requeued(future: Arc<dyn Runnable>) -> Self {
        let mut task = Self::Shared(future);
        task.restamp();
        task
    }

    /// Makes it a task that others can claim. If it is queued, `local` says whether in a deque.
    pub(crate) fn into_shared(self, local: Option<bool>) -> Arc<dyn Runnable> {
        match self {
            Self::Shared(cell) => cell,
            Self::Bare(mut closure, extras) => {
                let source = closure.source();
                let cell = Cell::new(Once(move || closure.call()), extras.into_options(), source);
                cell.detach();
                local.inspect(|&local| cell.state().queue_new(local));
                cell
            }
        }
    }

    /// The same in place, for a task in a workload's queue.
    pub(crate) fn share_queued(&mut self) -> &Arc<dyn Runnable> {
        let task = mem::replace(self, Self::bare(|| (), Extras::default()));
        *self = Self::Shared(task.into_shared(Some(false)));
        self.shared().expect("it has just been shared")
    }

    #[inline]
    pub(crate) fn options(&self) -> &Options {
        match self {
            Self::Bare(_, extras) => extras.options(),
            Self::Shared(cell) => cell.options(),
        }
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Deadline {
        match self {
            Self::Bare(_, extras) => extras.deadline(),
            Self::Shared(cell) => cell.options().deadline().filter(|_| !self.has_paused()),
        }
    }

    #[inline(always)]
    pub(crate) fn source(&self) -> Source {
        match self {
            Self::Bare(closure, _) => closure.source(),
            Self::Shared(cell) => cell.source(),
        }
    }

    pub(crate) fn is_future(&self) -> bool {
        self.shared().is_some_and(|cell| cell.is_future())
    }

    /// Whether it is a future that has been polled.
    pub(crate) fn has_paused(&self) -> bool {
        self.shared().is_some_and(|cell| cell.state().has_paused())
    }

    /// Whether it may go to the submitting thread's own deque. A future may not, since a tombstone
    /// that it left there would come back to life when it was woken.
    #[inline]
    pub(crate) fn may_stay_local(&self) -> bool {
        self.options().may_stay_local() && !self.is_future()
    }

    #[inline]
    pub(crate) fn is_overdue(&self) -> bool {
        self.deadline().is_some_and(|at| at <= Instant::now())
    }

    /// When it was queued, if the pool reports metrics.
    #[inline]
    pub(crate) fn queued_at(&self) -> Option<Instant> {
        match self {
            Self::Bare(_, extras) => extras.queued_at(),
            Self::Shared(cell) => cell.options().queued_at(),
        }
    }

    /// Starts its time in the queue anew, after it has waited elsewhere.
    pub(crate) fn restamp(&mut self) {
        if self.queued_at().is_none() {
            return;
        }
        match self {
            Self::Bare(_, extras) => extras.set_queued_at(Instant::now()),
            Self::Shared(cell) => {
                let details = cell.options().details();
                details.inspect(|it| *it.queued_at.lock() = Some(Instant::now()));
            }
        }
    }

    #[inline]
    pub(crate) fn shared(&self) -> Option<&Arc<dyn Runnable>> {
        match self {
            Self::Bare(..) => None,
            Self::Shared(cell) => Some(cell),
        }
    }

    pub(crate) fn is(&self, task: &dyn Runnable) -> bool {
        self.shared()
            .is_some_and(|cell| ptr::addr_eq(&**cell, task))
    }

    /// Whether this entry of a queue is still a task, not a tombstone.
    #[inline]
    pub(crate) fn is_queued(&self) -> bool {
        self.shared().is_none_or(|cell| cell.state().is_queued())
    }

    /// Only for its submitter, before it is submitted.
    pub(crate) fn set_unevictable(&self) {
        self.shared().inspect(|cell| cell.state().set_unevictable());
    }

    /// Whether it is never to be evicted or handed back.
    pub(crate) fn is_unevictable(&self) -> bool {
        self.shared()
            .is_some_and(|cell| cell.state().is_unevictable())
    }

    /// Whether it is a closure and nothing else.
    #[inline(always)]
    pub(crate) fn is_plain(&self) -> bool {
        matches!(self, Self::Bare(_, extras) if extras.is_empty())
    }

    /// Why a task that has just been claimed for running must not run after all.
    #[inline]
    pub(crate) fn reason_to_skip(&self) -> Option<TaskError> {
        let token = self.shared().and_then(|cell| cell.token());
        if token.is_some_and(|token| token.is_cancelled()) {
            return Some(TaskError::Cancelled);
        }
        (self.is_overdue() || self.options().is_run_overdue()).then_some(TaskError::Expired)
    }

    /// Only for its submitter, before anybody else can reach it.
    #[inline]
    pub(crate) fn mark_new_queued(&self, local: bool) {
        self.shared().inspect(|cell| cell.state().queue_new(local));
    }

    // Each of these transitions returns false if somebody else claimed the task first.

    #[must_use]
    pub(crate) fn mark_queued(&self, local: bool) -> bool {
        self.shared().is_none_or(|cell| cell.state().queue(local))
    }

    #[must_use]
    pub(crate) fn mark_unqueued(&self) -> bool {
        self.shared().is_none_or(|cell| cell.state().unqueue())
    }

    #[must_use]
    #[inline(always)]
    pub(crate) fn claim_queued(&self) -> bool {
        self.shared().is_none_or(|cell| cell.state().claim_queued())
    }

    #[must_use]
    pub(crate) fn claim_unqueued(&self) -> bool {
        self.shared()
            .is_none_or(|cell| cell.state().claim_unqueued())
    }

    /// Runs a claimed task.
    #[must_use]
    #[inline(always)]
    pub(crate) fn run(&mut self, context: &mut impl RunContext) -> Option<Again> {
        match self {
            Self::Bare(closure, extras) => {
                let call = || unwind::catch(|| closure.call()).err();
                let mut trace = extras.take_trace();
                let (panic, _) = perform(context, extras.options(), &mut trace, call, |panic| {
                    (panic.as_ref(), Ending::Unheard)
                });
                let outcome = Outcome::of_run(panic.as_ref());
                drop(panic);
                context.finish(outcome, true);
                context.notify();
                None
            }
            Self::Shared(task) => {
                let (outcome, due) = task.run(context)?;
                let task = Arc::clone(task);
                Some(Again { task, outcome, due })
            }
        }
    }

    /// Ends a claimed task without running it. Its place must have gone back already, so that a
    /// destructor that submits finds it free.
    pub(crate) fn abort(mut self, error: TaskError) {
        // A destructor may cancel the next task, and that one's the next.
        stack::with_room(|| {
            let trace = match &mut self {
                Self::Bare(_, extras) => extras.take_trace(),
                Self::Shared(cell) => cell.options().take_trace(),
            };
            if let Some(trace) = trace {
                unwind::contain("subscriber", || trace.release());
            }
            match self {
                Self::Bare(closure, _) => unwind::discard(closure),
                Self::Shared(cell) => cell.abort(error),
            }
        });
    }
}
