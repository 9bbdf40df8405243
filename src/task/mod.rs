//! One task, from its closure to its outcome, and the thread that runs it.
//!
//! A task knows its pool only as a [`Host`] and a [`Scheduler`].

mod awaited;
mod callback;
mod cancellation;
mod canceller;
mod captured;
mod cell;
mod closure;
pub(crate) mod context;
mod future;
mod handle;
mod hooks;
mod host;
mod ids;
mod info;
mod job;
mod large;
mod options;
mod running;
mod source;
pub(crate) mod stack;
mod state;
mod trace;

use std::sync::Arc;

pub(crate) use awaited::{Awaited, Awaits, Members, Runs};
pub use callback::CancelGuard;
pub(crate) use cancellation::Token;
pub use canceller::Canceller;
pub(crate) use captured::{Capture, Captured, within};
pub(crate) use cell::{Body, Cell, Joinable, Next, Once, Ran, Runnable, Step, Watcher};
pub(crate) use closure::Closure;
pub(crate) use future::Polled;
pub use handle::{TaskHandle, Timeout};
pub(crate) use hooks::TaskHooks;
pub(crate) use host::{Address, AlarmId, Cancel, Host, Origin, Runner, Scheduler};
pub(crate) use ids::{EntryId, Id, OrderKey, TaskId, TenantId, ThreadId, WordMap, WorkloadId};
pub use info::TaskInfo;
pub use job::Job;
pub(crate) use large::{
    Boxed, Holds, LARGEST_UNBOXED, LargeOnce, boxed_if_large, is_large, once_cell,
};
pub(crate) use options::{Cadence, Details, Options, Schedule, Weight, Within};
pub use running::RunningTask;
pub(crate) use running::Sighting;
pub(crate) use source::Source;
pub(crate) use trace::{Trace, is_on as tracing_is_on};

use crate::error::{SubmitError, TaskError};
use crate::unwind;

/// What is submitted.
pub(crate) struct Task {
    pub(crate) work: Work,
    pub(crate) options: Options,
}

pub(crate) enum Work {
    /// A closure whose result nobody waits for.
    Bare(Closure),
    /// A closure or a future with a handle.
    Shared(Arc<dyn Runnable>),
}

impl Work {
    #[inline]
    pub(crate) fn shared(&self) -> Option<&Arc<dyn Runnable>> {
        match self {
            Self::Bare(_) => None,
            Self::Shared(cell) => Some(cell),
        }
    }

    #[inline]
    pub(crate) fn into_shared(self) -> Option<Arc<dyn Runnable>> {
        match self {
            Self::Bare(_) => None,
            Self::Shared(cell) => Some(cell),
        }
    }

    #[inline]
    pub(crate) fn source(&self) -> Source {
        match self {
            Self::Bare(closure) => closure.source(),
            Self::Shared(cell) => cell.source(),
        }
    }

    #[inline]
    pub(crate) fn is_future(&self) -> bool {
        self.shared().is_some_and(|cell| cell.is_future())
    }

    /// Runs it once. It never unwinds.
    #[inline(always)]
    pub(crate) fn run(&mut self, runner: Runner) -> Ran {
        match self {
            Self::Bare(closure) => Ran {
                panic: unwind::catch(|| closure.call()).err(),
                next: Next::Unheard,
            },
            Self::Shared(cell) => {
                cell.run(Some(&*cell).filter(|_| !matches!(runner, Runner::Caller(_))))
            }
        }
    }
}

impl Task {
    /// A task whose result nobody waits for.
    #[inline]
    pub(crate) fn bare(f: impl FnOnce() + Send + 'static, options: Options) -> Self {
        let work = Work::Bare(Closure::new(f));
        Self { work, options }
    }

    /// Ends it without running it. Its place must have gone back already, so that a destructor that
    /// submits finds it free.
    pub(crate) fn abort(self, error: TaskError) {
        // A destructor may cancel the next task, and that one's the next.
        stack::with_room(|_| {
            let mut details = self.options.details;
            // A future that is suspended may hold a guard, whose closure is to hear of this.
            details
                .as_ref()
                .and_then(|it| it.token.as_ref())
                .map(|it| it.cancel());
            if let Some(trace) = details.as_mut().and_then(|it| it.trace.take()) {
                unwind::contain("subscriber", || trace.release());
            }
            match self.work {
                Work::Bare(closure) => unwind::discard(closure),
                Work::Shared(cell) => cell.abort(error),
            }
            unwind::discard(details);
        });
    }

    /// Ends a task whose submitter gets an error, and so never sees its handle.
    pub(crate) fn refuse(self) {
        self.abort(TaskError::Refused(SubmitError::Full));
    }
}
