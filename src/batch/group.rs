//! Results in the order in which they arrive.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::{fmt, mem};

use super::tracker::{Batch, Kind};
use crate::error::{SubmitError, TaskError};
use crate::sync::Listener;
use crate::task::wait::Runs;
use crate::task::{Host, Task, TaskHandle, context};
use crate::workload::Workload;

impl Workload {
    /// Makes an empty [`Group`] whose tasks go to this workload.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let mut group = pool.group();
    /// group.submit(|| 42)?;
    /// assert_eq!(group.join_next().unwrap()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "CompletionService", alias = "JoinSet")]
    pub fn group<T: Send + 'static>(&self) -> Group<T> {
        Group::new(Batch::new(self.inner(), Kind::Independent))
    }
}

/// Tasks whose results are collected as they finish.
///
/// Dropping it cancels them. Like a handle, it does not keep the pool open.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let mut group = pool.group();
/// for n in 1..=3 {
///     group.submit(move || n * n)?;
/// }
/// let mut sum = 0;
/// while let Some(square) = group.join_next() {
///     sum += square?;
/// }
/// assert_eq!(sum, 14);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a group cancels its tasks"]
pub struct Group<T> {
    batch: Arc<Batch>,
    handles: BTreeMap<usize, TaskHandle<T>>,
    next_key: usize,
    listener: Listener,
}

impl<T: Send + 'static> Group<T> {
    pub(super) fn new(batch: Arc<Batch>) -> Self {
        Self {
            batch,
            handles: BTreeMap::new(),
            next_key: 0,
            listener: Listener::default(),
        }
    }

    /// Submits a task, which meets the workload's rejection policy like any other.
    ///
    /// # Errors
    ///
    /// As for [`Workload::submit`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).queue_capacity(0).build()?;
    /// let _only_place = pool.try_reserve()?;
    /// let mut group = pool.group();
    /// assert!(matches!(group.submit(|| 42), Err(SubmitError::Full)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn submit(&mut self, f: impl FnOnce() -> T + Send + 'static) -> Result<(), SubmitError> {
        self.add(f, Batch::submit)
    }

    /// Submits a task that waits for a place.
    pub(super) fn submit_unevictable(
        &mut self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> Result<(), SubmitError> {
        self.add(f, Batch::submit_unevictable)
    }

    fn add(
        &mut self,
        f: impl FnOnce() -> T + Send + 'static,
        send: impl FnOnce(&Arc<Batch>, Task) -> Result<(), SubmitError>,
    ) -> Result<(), SubmitError> {
        let key = self.next_key;
        self.next_key = key.wrapping_add(1);
        let cell = self.batch.cell(f, Some(key));
        let (task, handle) = TaskHandle::pair(cell, self.batch.host());
        send(&self.batch, task).inspect_err(|_| self.batch.forget_key(key))?;
        self.handles.insert(key, handle);
        Ok(())
    }
}

impl<T> Group<T> {
    /// Blocks until a task has finished and returns its result, or `None` if the group is empty.
    ///
    /// On one of the pool's own threads, if no thread is idle, it runs the group's last task as
    /// [`join`](TaskHandle::join) does. It has a spare thread run any other, since one of the rest
    /// might finish first.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let mut group = pool.group();
    /// group.submit(|| 42)?;
    /// assert!(matches!(group.join_next(), Some(Ok(42))));
    /// assert!(group.join_next().is_none());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn join_next(&mut self) -> Option<Result<T, TaskError>> {
        let helps = self.batch.workload().joins_inline();
        self.wait_next(if helps { Runs::Aside } else { Runs::Never })
    }

    /// As [`join_next`](Self::join_next), without blocking. Dropping the future loses no result.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let mut group = pool.group();
    /// group.submit(|| 42)?;
    /// assert!(matches!(group.join_next_async().await, Some(Ok(42))));
    /// # Ok(()) }
    /// ```
    pub async fn join_next_async(&mut self) -> Option<Result<T, TaskError>> {
        let next = poll_fn(|cx| {
            self.batch.changed().listen(&mut self.listener, cx.waker());
            poll_next(&self.batch, &mut self.handles).map_or(Poll::Pending, Poll::Ready)
        })
        .await;
        self.batch.changed().forget(&mut self.listener);
        Some(next?.join_running(Runs::Never))
    }

    /// [Cancels](TaskHandle::cancel) every task. Their results are still there to be joined, and
    /// tasks submitted later are not affected.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let mut group = pool.group();
    /// group.submit(|| 42)?;
    /// group.cancel_all();
    /// assert!(matches!(group.join_next(), Some(Err(TaskError::Cancelled))));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn cancel_all(&self) {
        // Newest first, so that a running task that stops finds none of them left to start.
        self.handles
            .values()
            .rev()
            .for_each(|handle| _ = handle.cancel());
    }

    /// How many results have not been joined yet.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let mut group = pool.group();
    /// group.submit(|| ())?;
    /// pool.wait_idle();
    /// assert_eq!(group.len(), 1); // finished, but not joined
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn len(&self) -> usize {
        self.handles.len()
    }

    /// Whether every result has been joined.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let mut group = pool.group();
    /// group.submit(|| ())?;
    /// assert!(!group.is_empty());
    /// group.join_next();
    /// assert!(group.is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn is_empty(&self) -> bool {
        self.handles.is_empty()
    }

    pub(super) fn batch(&self) -> &Arc<Batch> {
        &self.batch
    }

    pub(super) fn wait_next(&mut self, runs: Runs) -> Option<Result<T, TaskError>> {
        if context::is_in_a_pool() {
            self.batch
                .move_inside(self.handles.values().map(TaskHandle::runnable));
        }
        let next = self
            .batch
            .wait_until(runs, || poll_next(&self.batch, &mut self.handles));
        Some(next?.join_running(Runs::Never))
    }
}

/// The handle of the next task to finish, or `None` if the caller has to wait.
fn poll_next<T>(
    batch: &Batch,
    handles: &mut BTreeMap<usize, TaskHandle<T>>,
) -> Option<Option<TaskHandle<T>>> {
    if handles.is_empty() {
        return Some(None);
    }
    let handle =
        std::iter::from_fn(|| batch.next_finished()).find_map(|key| handles.remove(&key))?;
    Some(Some(handle))
}

impl<T> Drop for Group<T> {
    fn drop(&mut self) {
        self.batch.changed().forget(&mut self.listener);
        self.cancel_all();
        drop(mem::take(&mut self.handles));
        self.batch.close();
    }
}

impl<T> fmt::Debug for Group<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group")
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
