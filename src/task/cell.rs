//! The one allocation of a task with a handle: its state, its closure and then its result.
//!
//! The pool sees it as a [`Runnable`] and the handle as a [`Joinable`].
//!
//! A run stores its result, which the handle does not look at yet. The thread then gives the place
//! back and marks the task as done under one hold of the pool's lock. So whoever sees the place free
//! or the pool idle also finds the result, and whoever finds the result also sees the place free.

use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::large::Holds;
use super::state::State;
use super::{Source, Token};
use crate::error::{SubmitError, TaskError};
use crate::sync::Mutex;
use crate::unwind::{self, Panic};

/// A task with its types erased. The last four methods are for whoever has it from the pool.
pub(crate) trait Runnable: Send + Sync {
    fn state(&self) -> &State;
    /// The cancellation of its batch, if it has one.
    fn token(&self) -> Option<&Arc<Token>>;
    fn source(&self) -> Source;
    fn is_future(&self) -> bool;
    /// Runs it once. `queued` is the task itself, unless it has no queue to come back through.
    fn run(&self, queued: Option<&Arc<dyn Runnable>>) -> Ran;
    /// Resolves the handle, and returns whether `announce` must follow. It runs no users' code.
    #[must_use]
    fn finish(&self) -> bool;
    /// Wakes whoever waits, or disposes of an unwanted result. No lock may be held.
    fn announce(&self);
    /// Drops the closure and resolves the handle. No lock may be held.
    fn abort(&self, error: TaskError);
}

/// A task with only its result's type left.
pub(crate) trait Joinable<T>: Runnable {
    /// Whether there is a result. If not, `waker` is woken when there is.
    fn poll(&self, waker: &Waker) -> bool;
    /// Takes the result, which must be there.
    fn take(&self) -> Result<T, TaskError>;
    /// Gives up on the result.
    fn detach(&self);
}

/// What came of one run.
pub(crate) struct Ran {
    pub(crate) panic: Option<Panic>,
    pub(crate) next: Next,
}

/// What follows a run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Next {
    /// Somebody will receive its result.
    Heard,
    /// Nobody will.
    Unheard,
    /// Another poll, once the future is woken.
    Poll,
    /// Another run, after this delay or else on the task's beat.
    Run(Option<Duration>),
}

impl Next {
    #[inline]
    pub(crate) fn goes_on(self) -> bool {
        matches!(self, Self::Poll | Self::Run(_))
    }
}

/// The work of a task.
pub(crate) trait Body: Send + Sized {
    type Output: Send;
    const SOURCE: Source = Source::of::<Self>();
    const IS_FUTURE: bool = false;
    /// As [`Runnable::run`]. It must not unwind.
    fn step(self, queued: Option<&Arc<dyn Runnable>>) -> Step<Self>;
}

pub(crate) enum Step<B: Body> {
    Done(Result<B::Output, Panic>),
    Again(B, Ran),
}

/// A closure that runs once.
pub(crate) struct Once<F>(pub(crate) F);

impl<F: FnOnce() -> T + Send, T: Send> Body for Once<F> {
    type Output = T;
    const SOURCE: Source = Source::of::<F>();

    fn step(self, _: Option<&Arc<dyn Runnable>>) -> Step<Self> {
        Step::Done(unwind::catch(self.0))
    }
}

/// The batch that a task belongs to; `()` if there is none.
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

    /// The handle has just resolved. The pool's lock may be held, so it must not run users' code.
    fn resolved(&self) {}

    /// The closure and any unwanted result are destroyed, and no call that took either as an
    /// argument is still on the stack. No lock is held.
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
    slots: Mutex<Slots<B>>,
    watcher: W,
}

struct Slots<B: Body> {
    stage: Stage<B>,
    waker: Option<Waker>,
}

impl<B: Body> Slots<B> {
    #[inline]
    fn take(&mut self) -> (Stage<B>, Option<Waker>) {
        let stage = mem::replace(&mut self.stage, Stage::Empty);
        (stage, self.waker.take())
    }
}

enum Stage<B: Body> {
    Waiting(B),
    Ended(Result<B::Output, TaskError>),
    /// The task is running, or its result has been taken.
    Empty,
}

impl<B: Body, W: Watcher> Cell<B, W> {
    pub(crate) fn new(body: B, watcher: W) -> Arc<Self> {
        let (stage, waker) = (Stage::Waiting(body), None);
        Arc::new(Self {
            state: State::new(),
            slots: Mutex::new(Slots { stage, waker }),
            watcher,
        })
    }

    /// Only for whoever has the task, while it is not running.
    pub(crate) fn take_body(&self) -> B {
        match mem::replace(&mut self.slots.lock().stage, Stage::Empty) {
            Stage::Waiting(body) => body,
            _ => unreachable!("a task that has not ended has its body"),
        }
    }

    /// Drops the waker and any result, for a handle that is gone.
    fn dispose(&self) {
        let (stage, waker) = self.slots.lock().take();
        unwind::discard(waker);
        let panic = match stage {
            Stage::Ended(Err(TaskError::Panicked(panic))) => panic,
            // A scope must not return as if a task had run that did not.
            Stage::Ended(Err(
                error @ (TaskError::Deadlocked | TaskError::Refused(SubmitError::Spawn(_))),
            )) => Panic::from_message(error.to_string()),
            other => return unwind::discard(other),
        };
        self.watcher.keep(panic).inspect(|panic| panic.log_task());
    }
}

impl<B: Body, W: Watcher> Runnable for Cell<B, W> {
    fn state(&self) -> &State {
        &self.state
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

    fn run(&self, queued: Option<&Arc<dyn Runnable>>) -> Ran {
        if B::IS_FUTURE {
            self.state.begin_poll();
        }
        let result = match self.take_body().step(queued) {
            Step::Done(result) => result,
            Step::Again(body, ran) => {
                self.slots.lock().stage = Stage::Waiting(body);
                return ran;
            }
        };
        let panic = result.as_ref().err().cloned();
        let next = if self.state.is_detached() && !self.watcher.takes_panics() {
            self.state.set_unheard();
            unwind::discard(result);
            Next::Unheard
        } else {
            self.slots.lock().stage = Stage::Ended(result.map_err(TaskError::Panicked));
            Next::Heard
        };
        Ran { panic, next }
    }

    fn finish(&self) -> bool {
        let has_news = self.state.finish();
        self.watcher.resolved();
        has_news || self.watcher.token().is_some()
    }

    fn announce(&self) {
        if self.state.was_detached_first() {
            self.dispose();
        } else {
            let waker = self.slots.lock().waker.take();
            waker.into_iter().for_each(unwind::wake);
        }
        self.watcher.finished();
    }

    fn abort(&self, error: TaskError) {
        if self.watcher.takes_refused() && matches!(error, TaskError::Refused(SubmitError::Full)) {
            return;
        }
        unwind::discard(self.take_body());
        self.slots.lock().stage = Stage::Ended(Err(error));
        if self.finish() {
            self.announce();
        }
    }
}

impl<B: Body<Output: Holds<T>>, W: Watcher, T> Joinable<T> for Cell<B, W> {
    fn poll(&self, waker: &Waker) -> bool {
        // Cloning and dropping a waker are users' code, so both happen outside the lock.
        let new = waker.clone();
        let old = self.slots.lock().waker.replace(new);
        unwind::discard(old);
        self.state.set_awaited()
    }

    fn take(&self) -> Result<T, TaskError> {
        // A waker that came too late to be woken must not be left for the pool to drop.
        let (stage, _waker) = self.slots.lock().take();
        match stage {
            Stage::Ended(result) => Holds::unpack(result),
            _ => unreachable!("a handle takes its result once, and only when it is there"),
        }
    }

    fn detach(&self) {
        if self.state.is_awaited() {
            let waker = self.slots.lock().waker.take();
            unwind::discard(waker);
        }
        if self.state.detach() {
            self.dispose();
        }
    }
}
