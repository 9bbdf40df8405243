//! Letting a task that borrows into a queue of `'static` ones.
//!
//! # Why this is sound
//!
//! The only values in a task that can borrow are its closure and its result.
//!
//! 1. A task counts as unfinished in its batch from when it is made. It stops counting only after
//!    its closure has been consumed or dropped, and its result either dropped or stored for a
//!    handle that still exists (`Watcher::finished`).
//! 2. [`Scope`]s are made only by `with_scope`, which does not return or unwind until the count
//!    is zero. Its body cannot be skipped over, since panics are caught, and it hands out no guard
//!    that could be forgotten.
//! 3. The count cannot rise after that. Submitting needs a `&'scope Scope`, and only the body and
//!    unfinished tasks can hold one: the body is generic over `'scope`, which is invariant.
//! 4. For the same reason a stored result is taken or dropped within the scope, by a handle that is
//!    bound to `'scope`. A forgotten handle keeps the task's allocation alive for ever, so its
//!    result is leaked and never dropped.
//! 5. What may outlive the scope is a reference to the task, which has neither closure nor result. Reading
//!    its state and freeing it touch nothing borrowed.
//!
//! A scoped task is also never handed out as a `Job`, since it meets no policy and `shutdown_now`
//! cancels it in place. That is for progress: by 2, a job that was kept would only block the scope.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use super::tracker::{Batch, Kind};
use crate::error::SubmitError;
use crate::task::{Joinable, Options, Runs, TaskHandle};
use crate::task_builder::{Choices, TaskBuilder};
use crate::unwind;

/// Submits tasks that may borrow from outside [`Workload::scope`](crate::Workload::scope).
///
/// The lifetimes are those of [`std::thread::Scope`]: `'scope` is the scope's own, and `'env` that
/// of whatever its tasks borrow.
///
/// # Examples
///
/// A task may borrow what outlives the scope, and may submit more tasks:
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let text = String::from("outside");
/// let mut length = 0;
/// pool.scope(|s| {
///     s.submit(|| drop(s.submit(|| length = text.len()))).unwrap();
/// });
/// drop(text);
/// assert_eq!(length, 7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// It cannot outlive what it borrows:
///
/// ```compile_fail,E0505
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let text = String::from("outside");
/// let mut length = 0;
/// pool.scope(|s| {
///     s.submit(|| length = text.len()).unwrap();
///     drop(text);
/// });
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// The scope itself cannot escape:
///
/// ```compile_fail,E0521
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let mut escaped = None;
/// pool.scope(|s| escaped = Some(s));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Scope<'scope, 'env: 'scope> {
    batch: Arc<Batch>,
    choices: Choices,
    _scope: PhantomData<&'scope mut &'scope ()>,
    _env: PhantomData<&'env mut &'env ()>,
}

/// The result of a scoped task. It cannot leave its scope.
///
/// If it is dropped unjoined and the task panics, the scope resumes the panic.
///
/// # Examples
///
/// A task's value may leave the scope:
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let mut kept = None;
/// pool.scope(|s| kept = s.submit(|| 42).unwrap().join().ok());
/// assert_eq!(kept, Some(42));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Its handle may not:
///
/// ```compile_fail,E0521
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let mut kept = None;
/// pool.scope(|s| kept = s.submit(|| 42).ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ScopedHandle<'scope, T> {
    pub(super) handle: TaskHandle<T>,
    _scope: PhantomData<&'scope ()>,
}

/// Runs `body`, waits for every task that it or they submitted, and resumes any unheard panic.
pub(super) fn with_scope<'env, R>(
    options: TaskBuilder<'_>,
    body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
) -> R {
    let (batch, choices) = Batch::new(options, Kind::Scope, Duration::MAX);
    let scope = Scope {
        batch,
        choices,
        _scope: PhantomData,
        _env: PhantomData,
    };
    let result = unwind::catch(|| body(&scope));
    let batch = &scope.batch;
    // Waiting contains the panics of users' code, so only a bug could unwind here.
    if unwind::catch(|| batch.wait(Runs::Inline, None, || batch.is_done().then_some(()))).is_err() {
        std::process::abort();
    }
    match (result, batch.close()) {
        (Ok(value), None) => value,
        (Ok(value), Some(panic)) => {
            unwind::discard(value);
            panic.resume()
        }
        (Err(panic), unheard) => {
            unheard.inspect(|unheard| unheard.log_task());
            panic.resume()
        }
    }
}

impl<'scope, 'env> Scope<'scope, 'env> {
    pub(super) fn batch(&self) -> &Arc<Batch> {
        &self.batch
    }

    /// Submits a task that may borrow. It waits for a place rather than meet the rejection policy,
    /// and is never evicted.
    ///
    /// # Errors
    ///
    /// [`SubmitError::ShutDown`], [`SubmitError::Spawn`] or [`SubmitError::InvalidWeight`], never
    /// [`SubmitError::Full`].
    ///
    /// # Examples
    ///
    /// A local of the scope's body has to be moved into the task:
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// pool.scope(|s| {
    ///     let local = String::from("inside");
    ///     let task = s.submit(move || local.len()).unwrap();
    ///     assert_eq!(task.join().unwrap(), 6);
    /// });
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// It cannot be borrowed, because the body may end before the task does:
    ///
    /// ```compile_fail,E0373
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// pool.scope(|s| {
    ///     let local = String::from("inside");
    ///     let task = s.submit(|| local.len()).unwrap();
    ///     assert_eq!(task.join().unwrap(), 6);
    /// });
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn submit<T: Send + 'scope>(
        &'scope self,
        f: impl FnOnce() -> T + Send + 'scope,
    ) -> Result<ScopedHandle<'scope, T>, SubmitError> {
        self.submit_with(self.choices.options(self.batch.workload()), f)
    }

    /// Starts a task of this scope that has options of its own, on top of the scope's.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let text = String::from("borrowed");
    /// let length = pool.scope(|s| s.task().name("count").submit(|| text.len())?.join())?;
    /// assert_eq!(length, 8);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn task(&'scope self) -> TaskBuilder<'scope, &'scope Scope<'scope, 'env>> {
        let workload = Cow::Borrowed(self.batch.workload());
        self.choices.builder(workload).within(self)
    }

    pub(super) fn submit_with<T: Send + 'scope>(
        &'scope self,
        options: Options,
        f: impl FnOnce() -> T + Send + 'scope,
    ) -> Result<ScopedHandle<'scope, T>, SubmitError> {
        let batch = &self.batch;
        let cell: Arc<dyn Joinable<T> + 'scope> = batch.cell(f, None);
        // SAFETY: only the lifetime changes, and the module's docs show that nothing that it bounds
        // is used after it ends.
        let cell =
            unsafe { mem::transmute::<Arc<dyn Joinable<T> + 'scope>, Arc<dyn Joinable<T>>>(cell) };
        let (task, handle) = batch.pair(cell, options);
        batch.submit_pinned(task).map(|()| ScopedHandle {
            handle,
            _scope: PhantomData,
        })
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
