//! Running a collection of closures: all of them, until one fails, or until one succeeds.

use std::fmt;
use std::sync::Arc;

use super::erase::with_scope;
use super::group::Group;
use super::tracker::{Batch, Kind};
use crate::error::TaskError;
use crate::sync::Mutex;
use crate::task::boxed_if_large;
use crate::task::wait::Runs;
use crate::unwind;
use crate::workload::Workload;

impl Workload {
    /// Runs every closure, and returns their results in the same order. The closures may borrow.
    ///
    /// Like a [`scope`](Self::scope), it waits for places rather than meet the rejection policy. An
    /// item that cannot be submitted is [`TaskError::Refused`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let text = String::from("a pool of threads");
    /// let lengths = pool.invoke_all(text.split(' ').map(|word| move || word.len()));
    /// assert!(matches!(lengths[..], [Ok(1), Ok(4), Ok(2), Ok(7)]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "invokeAll")]
    pub fn invoke_all<T: Send>(
        &self,
        closures: impl IntoIterator<Item = impl FnOnce() -> T + Send>,
    ) -> Vec<Result<T, TaskError>> {
        with_scope(self.inner(), |scope| {
            let handles: Vec<_> = closures.into_iter().map(|f| scope.submit(f)).collect();
            handles
                .into_iter()
                .map(|handle| handle.map_err(TaskError::Refused)?.join())
                .collect()
        })
    }

    /// Runs every closure until one fails, and returns their values in the same order. The closures
    /// may borrow.
    ///
    /// The first failure cancels the rest: queued ones never start, running ones are asked to
    /// [stop](crate::current), and no more are taken from `closures`. It waits for all that started.
    ///
    /// # Errors
    ///
    /// The first failure: a closure's own error, a panic, or an item that never ran.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let parse = |text: &'static str| move || text.parse::<u32>();
    /// assert_eq!(pool.try_invoke_all(["1", "2"].map(parse))?, [1, 2]);
    /// assert!(pool.try_invoke_all(["1", "two"].map(parse)).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "errgroup")]
    pub fn try_invoke_all<T: Send, E: Send>(
        &self,
        closures: impl IntoIterator<Item = impl FnOnce() -> Result<T, E> + Send>,
    ) -> Result<Vec<T>, BatchError<E>> {
        let first_failed = Mutex::new(None);
        let mut results = with_scope(self.inner(), |scope| {
            let (batch, first_failed) = (scope.batch(), &first_failed);
            let fail = move |index: usize| {
                first_failed.lock().get_or_insert(index);
                batch.cancel();
            };
            let mut handles = Vec::new();
            for f in closures {
                // It fails the batch unless the closure runs and succeeds.
                let index = handles.len();
                let alarm = OnDrop(Some(move || fail(index)));
                let is_doomed = batch.is_cancelled();
                handles.push(boxed_if_large!(f => scope.submit(move || {
                    f().inspect(|_| alarm.defuse())
                })));
                if is_doomed || first_failed.lock().is_some() {
                    break;
                }
            }
            batch.wait_until(Runs::Inline, || {
                (batch.is_done() || first_failed.lock().is_some()).then_some(())
            });
            handles
                .iter()
                .flatten()
                .rev()
                .for_each(|handle| _ = handle.cancel());
            handles
                .into_iter()
                .map(|handle| {
                    flatten(
                        handle
                            .map_err(TaskError::Refused)
                            .and_then(|handle| handle.join()),
                    )
                })
                .collect::<Vec<_>>()
        });

        if let Some(index) = first_failed.into_inner() {
            results.swap(0, index);
            results.drain(1..).for_each(log_if_panic);
        }
        values_of(results)
    }

    /// Runs the closures until one succeeds, and returns its value at once. The rest are cancelled
    /// and not waited for, which is why they may not borrow.
    ///
    /// # Errors
    ///
    /// [`AllFailed`] if none succeeds, or there are none.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let attempts = ["one", "2", "three"].map(|text| move || text.parse::<u32>());
    /// assert_eq!(pool.invoke_any(attempts)?, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "invokeAny")]
    pub fn invoke_any<T: Send + 'static, E: Send + 'static>(
        &self,
        closures: impl IntoIterator<Item = impl FnOnce() -> Result<T, E> + Send + 'static>,
    ) -> Result<T, AllFailed<E>> {
        let batch = Batch::new(self.inner(), Kind::Race);
        let mut group = Group::new(Arc::clone(&batch));
        let mut failures = Vec::new();
        for f in closures {
            // The winner cancels the rest itself, because the caller may be running one of them.
            let winner = Arc::clone(&batch);
            let submitted = boxed_if_large!(f => group.submit_unevictable(move || {
                let result = f();
                let first = result.is_ok() && winner.cancel();
                (result, first)
            }));
            if let Err(error) = submitted {
                failures.push(BatchError::Task(TaskError::Refused(error)));
                break;
            }
            if batch.is_cancelled() {
                break;
            }
        }

        while let Some(result) = group.wait_next(batch.runs_any()) {
            match result {
                Ok((Ok(value), true)) => {
                    failures
                        .into_iter()
                        .map(Err::<(), _>)
                        .for_each(log_if_panic);
                    return Ok(value);
                }
                Ok((Ok(late), false)) => unwind::discard(late),
                Ok((Err(error), _)) => failures.push(BatchError::Failed(error)),
                Err(error) => failures.push(BatchError::Task(error)),
            }
        }
        Err(AllFailed(failures))
    }
}

/// As `collect`, but with few copies of a large result on the stack, and none in the caller's frame.
#[inline(never)]
fn values_of<T, E>(results: Vec<Result<T, E>>) -> Result<Vec<T>, E> {
    let mut values = Vec::with_capacity(results.len());
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(error) => return Err(error),
        }
    }
    Ok(values)
}

fn flatten<T, E>(result: Result<Result<T, E>, TaskError>) -> Result<T, BatchError<E>> {
    result
        .map_err(BatchError::Task)?
        .map_err(BatchError::Failed)
}

/// Drops a result that the caller will not get.
fn log_if_panic<T, E>(result: Result<T, BatchError<E>>) {
    match result {
        Err(BatchError::Task(TaskError::Panicked(panic))) => panic.log_task(None),
        other => unwind::discard(other),
    }
}

struct OnDrop<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> OnDrop<F> {
    fn defuse(mut self) {
        self.0 = None;
    }
}

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        if let Some(f) = self.0.take() {
            f();
        }
    }
}

/// Why one item of a batch has no value.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let result = pool.try_invoke_all([|| Err::<(), _>("no such user")]);
/// assert!(matches!(result, Err(BatchError::Failed("no such user"))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum BatchError<E> {
    /// Its closure returned this error.
    Failed(E),
    /// It panicked or never ran.
    Task(TaskError),
}

impl<E: fmt::Display> fmt::Display for BatchError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(error) => error.fmt(f),
            Self::Task(error) => error.fmt(f),
        }
    }
}

impl<E: fmt::Debug + fmt::Display> std::error::Error for BatchError<E> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Failed(_) => None,
            Self::Task(error) => error.source(),
        }
    }
}

/// No closure of [`Workload::invoke_any`] succeeded.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let failed = pool.invoke_any([|| Err::<(), _>("down"); 2]).unwrap_err();
/// assert_eq!(failed.to_string(), "all 2 tasks failed, among them: down");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct AllFailed<E>(Vec<BatchError<E>>);

impl<E> AllFailed<E> {
    /// Each failure, in no particular order. It is empty if there were no closures.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let failed = pool.invoke_any([|| Err::<(), _>("down"); 3]).unwrap_err();
    /// assert_eq!(failed.errors().len(), 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn errors(&self) -> &[BatchError<E>] {
        &self.0
    }

    /// As [`errors`](Self::errors), by value.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let failed = pool.invoke_any([|| Err::<(), _>(503)]).unwrap_err();
    /// assert!(matches!(failed.into_errors().pop(), Some(BatchError::Failed(503))));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn into_errors(self) -> Vec<BatchError<E>> {
        self.0
    }
}

impl<E: fmt::Display> fmt::Display for AllFailed<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.first() {
            Some(first) => write!(f, "all {} tasks failed, among them: {first}", self.0.len()),
            None => f.write_str("there was no task to run"),
        }
    }
}

impl<E: fmt::Debug + fmt::Display> std::error::Error for AllFailed<E> {}
