//! The one allocation of a task with a handle: its state, its closure and then its result.
//!
//! The queue sees it as a [`Runnable`] and the handle as a [`Joinable`].

use std::mem;
use std::sync::Arc;
use std::task::Waker;

use super::hooks::{Ending, perform};
use super::large::Holds;
use super::state::State;
use super::wait::Awaits;
use super::{Options, Outcome, RunContext, Source, Token};
use crate::error::TaskError;
use crate::sync::{Deadline, Mutex};
use crate::unwind::{self, Panic};

/// A task with its types erased. `run` and `abort` are for whoever claimed it.
pub(crate) trait Runnable: Send + Sync {
    fn state(&self) -> &State;
    fn options(&self) -> &Options;
    /// The cancellation of its batch, if it has one.
    fn token(&self) -> Option<&Arc<Token>>;
    fn source(&self) -> Source;
    fn is_future(&self) -> bool;
    /// What it awaits, if it is a future between polls. It takes the cell's lock.
    fn awaits(&self) -> Awaits;
    /// Runs it. A task that is to run again stays claimed, and is left to the caller to finish.
    fn run(&self, context: &mut dyn RunContext) -> Option<(Outcome, Deadline)>;
    /// Drops the closure and resolves the handle.
    fn abort(&self, error: TaskError);
}

/// A task with only its result's type left.
pub(crate) trait Joinable<T>: Runnable {
    /// Whether there is a result. If not, `waker` is woken when there is.
    fn poll(&self, waker: &Waker) -> bool;
    /// Takes the result, which must be there.
    fn take(&self) -> Result<T, TaskError>;
    fn is_finished(&self) -> bool;
    /// Gives up on the result.
    fn detach(&self);
}

/// The work of a task.
pub(crate) trait Body: Send + Sized {
    type Output: Send;
    const SOURCE: Source = Source::of::<Self>();
    const IS_FUTURE: bool = false;
    /// Runs it once. It must not unwind.
    fn step(self) -> Step<Self>;

    fn awaits(&self) -> Awaits {
        Awaits::default()
    }
}

pub(crate) enum Step<B: Body> {
    Done(Result<B::Output, Panic>),
    Again {
        body: B,
        due: Deadline,
        panic: Option<Panic>,
    },
}

/// A closure that runs once.
pub(crate) struct Once<F>(pub(crate) F);

impl<F: FnOnce() -> T + Send, T: Send> Body for Once<F> {
    type Output = T;
    const SOURCE: Source = Source::of::<F>();

    fn step(self) -> Step<Self> {
        Step::Done(unwind::catch(self.0))
    }
}

/// The batch that a task belongs to; `()` if there is none. Called with no lock held.
pub(crate) trait Watcher: Send + Sync {
    /// Whether it takes the panics that no handle will deliver.
    fn takes_panics(&self) -> bool {
        false
    }

    fn token(&self) -> Option<&Arc<Token>> {
        None
    }

    /// Whether the submitter takes the body back if the task is refused.
    fn takes_refused(&self) -> bool {
        false
    }

    /// Where the task was written, if its body is only a wrapper.
    fn source(&self) -> Option<Source> {
        None
    }

    /// Offers it such a panic. One that it gives back is logged.
    fn keep(&self, panic: Panic) -> Option<Panic> {
        Some(panic)
    }

    /// The handle is about to resolve, and the task still holds its place. It is called under the
    /// cell's lock, so it must not run users' code.
    fn resolving(&self) {}

    /// The handle has resolved, the closure and any unwanted result are destroyed, and no call that
    /// took either as an argument is still on the stack.
    fn finished(&self) {}
}

impl Watcher for () {}

impl Watcher for Source {
    fn source(&self) -> Option<Source> {
        Some(*self)
    }
}

pub(crate) struct Cell<B: Body, W> {
    state: State,
    options: Options,
    stage: Mutex<Stage<B>>,
    watcher: W,
}

enum Stage<B: Body> {
    /// `body` is absent while it runs.
    Pending {
        body: Option<B>,
        waker: Option<Waker>,
    },
    Resolved(Result<B::Output, TaskError>),
    Taken,
}

impl<B: Body, W: Watcher> Cell<B, W> {
    pub(crate) fn new(body: B, options: Options, watcher: W) -> Arc<Self> {
        let stage = Mutex::new(Stage::Pending {
            body: Some(body),
            waker: None,
        });
        Arc::new(Self {
            state: State::new(),
            options,
            stage,
            watcher,
        })
    }

    /// Whether somebody would receive its panic.
    fn is_heard(&self) -> bool {
        !self.state.is_detached() || self.watcher.takes_panics()
    }

    /// Only for whoever has claimed the task.
    pub(crate) fn replace_body(&self, new: Option<B>) -> Option<B> {
        match &mut *self.stage.lock() {
            Stage::Pending { body, .. } => mem::replace(body, new),
            _ => unreachable!("only its claimant resolves a task"),
        }
    }

    /// Publishes the result, or nothing if the handle is known to be gone.
    ///
    /// A task that ran gives its place back under the same lock. So whoever sees its place free or
    /// the pool idle also finds the result, and whoever finds the result also sees the place free.
    fn resolve(
        &self,
        result: Option<Result<B::Output, TaskError>>,
        mut ran: Option<(&mut dyn RunContext, Outcome)>,
    ) {
        let mut stage = self.stage.lock();
        // `detach` sets its flag before it locks, so either this sees the flag or it sees the result.
        let (resolved, unwanted) = match result {
            Some(result) if !self.state.is_detached() => (Stage::Resolved(result), None),
            unwanted => (Stage::Taken, unwanted),
        };
        self.watcher.resolving();
        if let Some((context, outcome)) = &mut ran {
            let wakes = matches!(*stage, Stage::Pending { waker: Some(_), .. });
            let users_code_follows = wakes || unwanted.is_some() || self.watcher.token().is_some();
            context.finish(*outcome, !users_code_follows);
        }
        let pending = mem::replace(&mut *stage, resolved);
        self.state.finish();
        drop(stage);

        if let Some((context, _)) = ran {
            context.notify();
        }
        if let Stage::Pending {
            waker: Some(waker), ..
        } = pending
        {
            unwind::wake(waker);
        }
        if let Some(result) = unwanted {
            self.dispose(result);
        }
    }

    fn dispose(&self, unwanted: Result<B::Output, TaskError>) {
        let panic = match unwanted {
            Err(TaskError::Panicked(panic)) => panic,
            // A scope must not return as if a task had run that did not.
            Err(error @ TaskError::Deadlocked) => Panic::from_message(error.to_string()),
            other => return unwind::discard(other),
        };
        let details = self.options.details();
        let info = details.and_then(|details| details.info.as_ref());
        self.watcher
            .keep(panic)
            .inspect(|panic| panic.log_task(info));
    }
}

impl<B: Body, W: Watcher> Runnable for Cell<B, W> {
    fn state(&self) -> &State {
        &self.state
    }

    fn options(&self) -> &Options {
        &self.options
    }

    fn token(&self) -> Option<&Arc<Token>> {
        self.watcher.token()
    }

    fn source(&self) -> Source {
        self.watcher.source().unwrap_or(B::SOURCE)
    }

    fn is_future(&self) -> bool {
        B::IS_FUTURE
    }

    fn awaits(&self) -> Awaits {
        match B::IS_FUTURE.then(|| self.stage.lock()).as_deref() {
            Some(Stage::Pending { body: Some(it), .. }) => it.awaits(),
            _ => Awaits::default(),
        }
    }

    fn run(&self, context: &mut dyn RunContext) -> Option<(Outcome, Deadline)> {
        if B::IS_FUTURE {
            self.state.begin_poll();
        }
        let body = self
            .replace_body(None)
            .expect("a claimed task has its body");
        let (step, ending) = perform(
            context,
            &self.options,
            &mut self.options.take_trace(),
            || body.step(),
            |step| match step {
                Step::Again { panic, .. } => (panic.as_ref(), Ending::Again),
                Step::Done(result) if self.is_heard() => (result.as_ref().err(), Ending::Heard),
                Step::Done(result) => (result.as_ref().err(), Ending::Unheard),
            },
        );
        match step {
            Step::Done(result) => {
                let outcome = Outcome::of_run(result.as_ref().err());
                let mut result = Some(result.map_err(TaskError::Panicked));
                if ending == Ending::Unheard {
                    unwind::discard(result.take());
                }
                self.resolve(result, Some((context, outcome)));
                self.watcher.finished();
                None
            }
            Step::Again { body, due, panic } => {
                self.replace_body(Some(body));
                Some((Outcome::of_run(panic.as_ref()), due))
            }
        }
    }

    fn abort(&self, error: TaskError) {
        if self.watcher.takes_refused() && matches!(error, TaskError::Refused(_)) {
            return;
        }
        unwind::discard(self.replace_body(None));
        self.resolve(Some(Err(error)), None);
        self.watcher.finished();
    }
}

impl<B: Body<Output: Holds<T>>, W: Watcher, T> Joinable<T> for Cell<B, W> {
    fn poll(&self, waker: &Waker) -> bool {
        // Cloning and dropping a waker are users' code, so both happen outside the lock.
        let mut spare = Some(waker.clone());
        let resolved = match &mut *self.stage.lock() {
            Stage::Pending { waker, .. } => {
                mem::swap(waker, &mut spare);
                false
            }
            _ => true,
        };
        unwind::discard(spare);
        resolved
    }

    fn take(&self) -> Result<T, TaskError> {
        match mem::replace(&mut *self.stage.lock(), Stage::Taken) {
            Stage::Resolved(result) => Holds::unpack(result),
            _ => unreachable!("a handle takes its result once, and only when it is there"),
        }
    }

    fn is_finished(&self) -> bool {
        !matches!(*self.stage.lock(), Stage::Pending { .. })
    }

    fn detach(&self) {
        self.state.detach();
        let mut stage = self.stage.lock();
        if let Stage::Pending { waker, .. } = &mut *stage {
            let waker = waker.take();
            drop(stage);
            return unwind::discard(waker);
        }
        let ended = mem::replace(&mut *stage, Stage::Taken);
        drop(stage);
        if let Stage::Resolved(result) = ended {
            self.dispose(result);
        }
    }
}
