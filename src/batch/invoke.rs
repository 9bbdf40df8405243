//! Running a collection of closures: all of them, until one fails, or until one succeeds.

use std::sync::Arc;
use std::time::Duration;

use scopeguard::ScopeGuard;

use super::erase::{ScopedHandle, with_scope};
use super::error::{AllFailed, BatchError};
use super::group::Group;
use super::tracker::Kind;
use crate::error::{SubmitError, TaskError};
use crate::sync::Mutex;
use crate::task::{Runs, boxed_if_large};
use crate::task_builder::TaskBuilder;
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
        self.task().invoke_all(closures)
    }

    /// As [`invoke_all`](Self::invoke_all), but returns after `timeout` at the latest. An item that
    /// has not finished by then is [`TaskError::TimedOut`].
    ///
    /// Queued tasks then expire, and running ones are asked to [stop](crate::current). They are not
    /// waited for, which is why the closures may not borrow.
    ///
    /// It never runs a task on this thread. On one of the pool's own, it has a spare thread run
    /// them if no other is free. `Duration::MAX` is no limit, and waits as `invoke_all` does.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// let nap = |time| move || current::sleep(time);
    /// let naps = [Duration::ZERO, Duration::MAX].map(nap);
    /// let results = pool.invoke_all_timeout(naps, Duration::from_millis(50));
    /// assert!(matches!(results[1], Err(TaskError::TimedOut)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn invoke_all_timeout<T: Send + 'static>(
        &self,
        closures: impl IntoIterator<Item = impl FnOnce() -> T + Send + 'static>,
        timeout: Duration,
    ) -> Vec<Result<T, TaskError>> {
        self.task().invoke_all_timeout(closures, timeout)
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
        self.task().try_invoke_all(closures)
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
        self.task().invoke_any(closures)
    }

    /// As [`invoke_any`](Self::invoke_any), but gives up after `timeout`. The tasks that are left
    /// then end as those of [`invoke_all_timeout`](Self::invoke_all_timeout) do, and like that, it
    /// never runs a task on this thread.
    ///
    /// # Errors
    ///
    /// [`AllFailed`] if none succeeds in time, or there are none. It says whether it
    /// [timed out](AllFailed::timed_out).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let slow = || current::sleep(Duration::MAX);
    /// let failed = pool.invoke_any_timeout([slow; 2], Duration::from_millis(5)).unwrap_err();
    /// assert!(failed.timed_out());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn invoke_any_timeout<T: Send + 'static, E: Send + 'static>(
        &self,
        closures: impl IntoIterator<Item = impl FnOnce() -> Result<T, E> + Send + 'static>,
        timeout: Duration,
    ) -> Result<T, AllFailed<E>> {
        self.task().invoke_any_timeout(closures, timeout)
    }
}

impl TaskBuilder<'_> {
    /// As [`Workload::invoke_all`], with these options for each task.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let results = pool.task().priority(Priority::High).invoke_all([1, 2].map(|n| move || n * n));
    /// assert!(matches!(results[..], [Ok(1), Ok(4)]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn invoke_all<T: Send>(
        self,
        closures: impl IntoIterator<Item = impl FnOnce() -> T + Send>,
    ) -> Vec<Result<T, TaskError>> {
        with_scope(self, |scope| {
            let handles: Vec<_> = closures.into_iter().map(|f| scope.submit(f)).collect();
            handles.into_iter().map(join).collect()
        })
    }

    /// As [`Workload::invoke_all_timeout`], with these options for each task.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let results = pool.task().name("answer").invoke_all_timeout([|| 42], Duration::from_secs(60));
    /// assert!(matches!(results[..], [Ok(42)]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn invoke_all_timeout<T: Send + 'static>(
        self,
        closures: impl IntoIterator<Item = impl FnOnce() -> T + Send + 'static>,
        timeout: Duration,
    ) -> Vec<Result<T, TaskError>> {
        let mut group = Group::new(self, Kind::Nested, timeout);
        let batch = Arc::clone(group.batch());
        // Each item starts out as timed out, and is submitted unless the time is up.
        let mut errors = Vec::new();
        for f in closures {
            let refused = match batch.is_overdue() {
                true => None,
                false => boxed_if_large!(f => group.submit_pinned(f)).err(),
            };
            errors.push(refused.map_or(TaskError::TimedOut, TaskError::Refused));
        }
        let mut results = Vec::from_iter(errors.into_iter().map(Err));
        while let Some((id, handle)) = group.wait_next(batch.runs_any(), batch.deadline()) {
            results[id.0] = handle.join_running(Runs::Never);
        }
        group.stop_all(TaskError::TimedOut);
        results
    }

    /// As [`Workload::try_invoke_all`], with these options for each task.
    ///
    /// # Errors
    ///
    /// As for [`Workload::try_invoke_all`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let parse = |text: &'static str| move || text.parse::<u32>();
    /// assert_eq!(pool.task().name("parse").try_invoke_all(["1", "2"].map(parse))?, [1, 2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_invoke_all<T: Send, E: Send>(
        self,
        closures: impl IntoIterator<Item = impl FnOnce() -> Result<T, E> + Send>,
    ) -> Result<Vec<T>, BatchError<E>> {
        let first_failed = Mutex::new(None);
        let mut results = with_scope(self, |scope| {
            let (batch, first_failed) = (scope.batch(), &first_failed);
            let fail = move |index: usize| {
                first_failed.lock().get_or_insert(index);
                batch.cancel();
            };
            let mut handles = Vec::new();
            for f in closures {
                batch.wraps(&f);
                // It fails the batch unless the closure runs and succeeds.
                let alarm = scopeguard::guard(handles.len(), fail);
                let is_doomed = batch.is_cancelled();
                handles.push(boxed_if_large!(f => scope.submit(move || {
                    f().inspect(|_| _ = ScopeGuard::into_inner(alarm))
                })));
                if is_doomed || first_failed.lock().is_some() {
                    break;
                }
            }
            batch.wait(Runs::Inline, None, || {
                (batch.is_done() || first_failed.lock().is_some()).then_some(())
            });
            for handle in handles.iter().flatten().rev() {
                handle.cancel();
            }
            Vec::from_iter(handles.into_iter().map(|handle| flatten(join(handle))))
        });

        if let Some(index) = first_failed.into_inner() {
            results.swap(0, index);
            for unheard in results.drain(1..) {
                unheard.map_or_else(log_if_panic, unwind::discard);
            }
        }
        values_of(results)
    }

    /// As [`Workload::invoke_any`], with these options for each task.
    ///
    /// # Errors
    ///
    /// As for [`Workload::invoke_any`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let attempts = ["one", "2"].map(|text| move || text.parse::<u32>());
    /// assert_eq!(pool.task().priority(Priority::High).invoke_any(attempts)?, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn invoke_any<T: Send + 'static, E: Send + 'static>(
        self,
        closures: impl IntoIterator<Item = impl FnOnce() -> Result<T, E> + Send + 'static>,
    ) -> Result<T, AllFailed<E>> {
        self.invoke_any_timeout(closures, Duration::MAX)
    }

    /// As [`Workload::invoke_any_timeout`], with these options for each task.
    ///
    /// # Errors
    ///
    /// As for [`Workload::invoke_any_timeout`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let attempts = ["one", "2"].map(|text| move || text.parse::<u32>());
    /// let minute = Duration::from_secs(60);
    /// assert_eq!(pool.task().name("parse").invoke_any_timeout(attempts, minute)?, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn invoke_any_timeout<T: Send + 'static, E: Send + 'static>(
        self,
        closures: impl IntoIterator<Item = impl FnOnce() -> Result<T, E> + Send + 'static>,
        timeout: Duration,
    ) -> Result<T, AllFailed<E>> {
        let mut group = Group::new(self, Kind::Race, timeout);
        let batch = Arc::clone(group.batch());
        let mut failures = Vec::new();
        for f in closures {
            if batch.is_overdue() {
                failures.push(BatchError::Task(TaskError::TimedOut));
                break;
            }
            batch.wraps(&f);
            // The winner cancels the rest itself, because the caller may be running one of them.
            let winner = Arc::clone(&batch);
            let submitted = boxed_if_large!(f => group.submit_pinned(move || {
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

        while let Some((_, handle)) = group.wait_next(batch.runs_any(), batch.deadline()) {
            match handle.join_running(Runs::Never) {
                Ok((Ok(value), true)) => {
                    failures.into_iter().for_each(log_if_panic);
                    return Ok(value);
                }
                Ok((Ok(late), false)) => unwind::discard(late),
                Ok((Err(error), _)) => failures.push(BatchError::Failed(error)),
                Err(error) => failures.push(BatchError::Task(error)),
            }
        }
        // A winner that came too late may have cancelled others, which the time limit answers for.
        for failure in failures.iter_mut().filter(|_| !group.is_empty()) {
            if let BatchError::Task(error @ TaskError::Cancelled) = failure {
                *error = TaskError::TimedOut;
            }
        }
        failures.extend((0..group.len()).map(|_| BatchError::Task(TaskError::TimedOut)));
        group.stop_all(TaskError::TimedOut);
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

fn join<T>(submitted: Result<ScopedHandle<'_, T>, SubmitError>) -> Result<T, TaskError> {
    submitted?.join()
}

fn flatten<T, E>(result: Result<Result<T, E>, TaskError>) -> Result<T, BatchError<E>> {
    result
        .map_err(BatchError::Task)?
        .map_err(BatchError::Failed)
}

/// Drops a failure that the caller will not get.
fn log_if_panic<E>(failure: BatchError<E>) {
    match failure {
        BatchError::Task(TaskError::Panicked(panic)) => panic.log_task(),
        other => unwind::discard(other),
    }
}
