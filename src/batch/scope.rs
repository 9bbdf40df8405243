//! Tasks that borrow.

use std::fmt;

use super::erase::{Scope, ScopedHandle, with_scope};
use crate::error::{SubmitError, TaskError};
use crate::task::Runs;
use crate::task_builder::TaskBuilder;
use crate::workload::Workload;

impl Workload {
    /// Runs `body` with a [`Scope`], whose tasks may borrow, and then waits for all of them.
    ///
    /// It returns, even if `body` panics, only when every closure and every unclaimed result has
    /// been destroyed. Called from one of the pool's own tasks, it runs its queued tasks itself
    /// when no thread is free, passes that task's cancellation on to them, and keeps working
    /// through a graceful shutdown.
    ///
    /// # Panics
    ///
    /// It resumes a panic of `body`, or else the first of a task that was not joined.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let mut numbers = [1, 2, 3, 4];
    /// pool.scope(|s| {
    ///     for half in numbers.chunks_mut(2) {
    ///         s.submit(|| half.reverse())?;
    ///     }
    ///     Ok::<_, SubmitError>(())
    /// })?;
    /// assert_eq!(numbers, [2, 1, 4, 3]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn scope<'env, R>(
        &self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
    ) -> R {
        with_scope(self.task(), body)
    }
}

impl TaskBuilder<'_> {
    /// As [`Workload::scope`], with these options for each task.
    ///
    /// The scope returns normally if a task [expires](Self::start_within), so join the handles if
    /// you must know that every task ran.
    ///
    /// # Panics
    ///
    /// As for [`Workload::scope`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let mut numbers = [1, 2];
    /// pool.task().priority(Priority::Low).scope(|s| s.submit(|| numbers.reverse()).map(drop))?;
    /// assert_eq!(numbers, [2, 1]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn scope<'env, R>(
        self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
    ) -> R {
        with_scope(self, body)
    }
}

impl<'scope> TaskBuilder<'scope, &'scope Scope<'scope, '_>> {
    /// As [`Scope::submit`].
    ///
    /// # Errors
    ///
    /// As for [`Scope::submit`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let mut ran = false;
    /// pool.scope(|s| s.task().priority(Priority::High).submit(|| ran = true).map(drop))?;
    /// assert!(ran);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// As there, the task cannot borrow a local of the scope's body:
    ///
    /// ```compile_fail,E0373
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build().unwrap();
    /// pool.scope(|s| {
    ///     let local = String::from("inside");
    ///     s.task().submit(|| local.len()).unwrap();
    /// });
    /// ```
    pub fn submit<T: Send + 'scope>(
        self,
        f: impl FnOnce() -> T + Send + 'scope,
    ) -> Result<ScopedHandle<'scope, T>, SubmitError> {
        let (options, _, scope) = self.into_member();
        scope.submit_with(options, f)
    }
}

impl<T> ScopedHandle<'_, T> {
    /// As [`TaskHandle::join`](crate::TaskHandle::join), whatever
    /// [`inline_join`](crate::Builder::inline_join) says.
    ///
    /// # Errors
    ///
    /// A [`TaskError`] if the task panicked or never ran.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let text = String::from("borrowed");
    /// let length = pool.scope(|s| s.submit(|| text.len()).unwrap().join())?;
    /// assert_eq!(length, 8);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn join(self) -> Result<T, TaskError> {
        self.handle.join_running(Runs::Inline)
    }

    /// As [`TaskHandle::cancel`](crate::TaskHandle::cancel).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let mut ran = false;
    /// pool.scope(|s| assert!(s.submit(|| ran = true).unwrap().cancel()));
    /// assert!(!ran);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn cancel(&self) -> bool {
        self.handle.cancel()
    }

    /// As [`TaskHandle::is_finished`](crate::TaskHandle::is_finished).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// pool.scope(|s| {
    ///     let task = s.submit(|| ()).unwrap();
    ///     assert!(!task.is_finished());
    ///     driver.run_pending();
    ///     assert!(task.is_finished());
    /// });
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn is_finished(&self) -> bool {
        self.handle.is_finished()
    }
}

impl<T> fmt::Debug for ScopedHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedHandle")
            .field("finished", &self.is_finished())
            .finish_non_exhaustive()
    }
}
