//! Waiting for a task, and cancelling it.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::{
    Awaited, Cancel, Canceller, Host, Joinable, Options, Runnable, Runs, Task, Work, context,
};
use crate::error::TaskError;
use crate::sync::{Deadline, deadline_after, spin_until};

/// How long a joiner polls before it parks: about what parking and being woken would cost.
const SPIN: Duration = Duration::from_micros(20);
const SPIN_GAP: Duration = Duration::from_nanos(100);

/// The result of a task, to [`join`](Self::join) or to `.await` on any runtime.
///
/// A handle always resolves. Dropping it detaches the task, which still runs, and it does not keep
/// the pool open.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let task: TaskHandle<u32> = pool.submit(|| 6 * 7)?;
/// assert_eq!(task.await?, 42);
/// # Ok(()) }
/// ```
#[doc(alias = "Future")]
pub struct TaskHandle<T> {
    cell: Arc<dyn Joinable<T>>,
    host: Arc<dyn Host>,
    on_drop: OnDrop,
}

#[derive(Clone, Copy, PartialEq)]
enum OnDrop {
    Detach,
    Cancel,
    /// The result has been taken.
    Nothing,
}

impl<T> TaskHandle<T> {
    /// The two ends of a new task.
    pub(crate) fn pair(
        cell: Arc<dyn Joinable<T>>,
        options: Options,
        host: Arc<dyn Host>,
    ) -> (Task, Self) {
        let handle = Self {
            cell,
            host,
            on_drop: OnDrop::Detach,
        };
        let work = Work::Shared(handle.runnable());
        (Task { work, options }, handle)
    }

    /// Blocks until the task ends, and returns its value.
    ///
    /// On one of the pool's own threads, it runs the task itself if that could start and no thread
    /// is idle for it, so that tasks can submit and join tasks without deadlock. It never runs a task
    /// that it could go on without. The task then meets the joiner's thread-locals and the locks that
    /// the joiner holds; [`Builder::inline_join`](crate::Builder::inline_join) turns this off.
    ///
    /// In a serial lane or an order key, the tasks ahead run first. A task that the joiner's own
    /// weight or key keeps out never runs, and the error is [`TaskError::Deadlocked`].
    ///
    /// # Errors
    ///
    /// A [`TaskError`] if the task panicked or never ran.
    ///
    /// # Panics
    ///
    /// If the handle has been awaited to its end already.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).build()?;
    /// let same = pool.clone();
    /// let outer = pool.submit(move || 2 * same.submit(|| 21).unwrap().join().unwrap())?;
    /// assert_eq!(outer.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "get")]
    pub fn join(self) -> Result<T, TaskError> {
        let inline = self.is_finished() || self.host.joins_inline();
        self.join_running(if inline { Runs::Inline } else { Runs::Never })
    }

    /// As `join`, for a caller that decides by itself whether this thread may run the task.
    pub(crate) fn join_running(mut self, runs: Runs) -> Result<T, TaskError> {
        self.wait(runs, None);
        self.take()
    }

    /// Returns whether the task ended in time.
    pub(crate) fn wait(&self, runs: Runs, deadline: Deadline) -> bool {
        self.assert_unspent();
        let (done, awaited) = (|| self.is_finished(), || Awaited::Task(self.runnable()));
        if !done() && runs != Runs::Never {
            self.host.help(&awaited, runs);
        }
        done()
            || deadline.is_none() && spin_until(SPIN, SPIN_GAP, done)
            || (self.host).wait(awaited(), runs, deadline, &mut |it| self.cell.poll(it))
    }

    /// Blocks until the task ends, for at most `timeout`. It never runs the task itself.
    ///
    /// # Errors
    ///
    /// The outer error is a [`Timeout`] that holds this handle; the task goes on. The inner one is
    /// that of [`join`](Self::join).
    ///
    /// # Panics
    ///
    /// If the handle has been awaited to its end already.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::{time::Duration, sync::mpsc};
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let (_release, gate) = mpsc::channel::<()>();
    /// let stuck = pool.submit(move || gate.recv())?;
    /// assert!(stuck.join_timeout(Duration::from_millis(1)).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn join_timeout(mut self, timeout: Duration) -> Result<Result<T, TaskError>, Timeout<T>> {
        if self.wait(Runs::Never, deadline_after(timeout)) {
            Ok(self.take())
        } else {
            Err(Timeout(self))
        }
    }

    /// Whether the task has ended, so that [`join`](Self::join) would not block.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let task = pool.submit(|| ())?;
    /// assert!(!task.is_finished());
    /// driver.run_pending();
    /// assert!(task.is_finished());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "isDone")]
    pub fn is_finished(&self) -> bool {
        self.cell.state().is_done()
    }

    /// Cancels the task, and returns true if this call kept it from starting.
    ///
    /// A task that has not started is dropped on this thread, its place is free at once, and the
    /// handle says [`TaskError::Cancelled`]. A running one sees
    /// [`current::is_cancelled`](crate::current::is_cancelled), and the handle still gets its value.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let task = pool.submit(|| 42)?;
    /// assert!(task.cancel());
    /// assert!(matches!(task.join(), Err(TaskError::Cancelled)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn cancel(&self) -> bool {
        self.request_stop(TaskError::Cancelled) == Cancel::Prevented
    }

    /// A way to [`cancel`](Self::cancel) the task that can be cloned, and kept apart from the handle.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let task = pool.submit(|| 42)?;
    /// assert!(task.canceller().cancel());
    /// assert!(matches!(task.join(), Err(TaskError::Cancelled)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn canceller(&self) -> Canceller {
        Canceller::new(self.runnable(), Arc::clone(&self.host))
    }

    /// Makes dropping this handle [`cancel`](Self::cancel) the task instead of detaching it.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let task = pool.submit(|| 42)?.cancel_on_drop();
    /// drop(task);
    /// assert_eq!(driver.run_pending(), 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use = "dropping the handle now cancels the task"]
    pub fn cancel_on_drop(mut self) -> Self {
        if self.on_drop == OnDrop::Detach {
            self.on_drop = OnDrop::Cancel;
        }
        self
    }

    /// Ends the task with `error` if it is not running, and otherwise asks it to stop.
    pub(crate) fn request_stop(&self, error: TaskError) -> Cancel {
        match self.is_finished() {
            true => Cancel::Needless,
            false => self.host.cancel(&*self.cell, error),
        }
    }

    /// Whether the task has ended. If not, `waker` is woken when it does.
    pub(crate) fn poll_end(&self, waker: &Waker) -> bool {
        let has_ended = self.is_finished() || self.cell.poll(waker);
        if !has_ended {
            self.note_awaited();
        }
        has_ended
    }

    /// Tells the pool's future that this thread is polling, if any, that it awaits this task.
    pub(crate) fn note_awaited(&self) {
        context::with_awaits(|awaits| {
            awaits.push(self.runnable(), self.host.address());
        });
    }

    pub(crate) fn runnable(&self) -> Arc<dyn Runnable> {
        Arc::<dyn Joinable<T>>::clone(&self.cell)
    }

    fn take(&mut self) -> Result<T, TaskError> {
        self.on_drop = OnDrop::Nothing;
        self.cell.take()
    }

    fn assert_unspent(&self) {
        assert!(
            self.on_drop != OnDrop::Nothing,
            "this `TaskHandle` has given its result already"
        );
    }
}

/// Awaiting never runs the task on the awaiting thread. Polling after the end panics.
impl<T> Future for TaskHandle<T> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.assert_unspent();
        if self.poll_end(cx.waker()) {
            Poll::Ready(self.take())
        } else {
            Poll::Pending
        }
    }
}

impl<T> Drop for TaskHandle<T> {
    fn drop(&mut self) {
        if self.on_drop != OnDrop::Nothing {
            self.cell.detach();
        }
        if self.on_drop == OnDrop::Cancel {
            self.cancel();
        }
    }
}

impl<T> fmt::Debug for TaskHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle")
            .field("finished", &self.is_finished())
            .finish_non_exhaustive()
    }
}

/// [`TaskHandle::join_timeout`] ran out of time. The task goes on, and this holds its handle.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # use std::time::Duration;
/// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
/// let timeout = pool.submit(|| 42)?.join_timeout(Duration::ZERO).unwrap_err();
/// assert_eq!(timeout.to_string(), "the task did not finish in time");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(thiserror::Error)]
#[error("the task did not finish in time")]
#[doc(alias = "TimeoutException")]
pub struct Timeout<T>(TaskHandle<T>);

impl<T> Timeout<T> {
    /// The handle, to wait again or to cancel.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let timeout = pool.submit(|| 42)?.join_timeout(Duration::ZERO).unwrap_err();
    /// driver.run_pending();
    /// assert_eq!(timeout.into_handle().join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn into_handle(self) -> TaskHandle<T> {
        self.0
    }
}

impl<T> fmt::Debug for Timeout<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Timeout").field(&self.0).finish()
    }
}
