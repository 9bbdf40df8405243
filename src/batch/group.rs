//! Results in the order in which they arrive.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use std::{fmt, mem};

use super::tracker::{Batch, Kind};
use crate::error::{SubmitError, TaskError};
use crate::sync::{Deadline, Listener, deadline_after};
use crate::task::{Host, Options, Runs, Task, TaskHandle, context};
use crate::task_builder::{Choices, TaskBuilder};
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
        self.task().group()
    }
}

impl TaskBuilder<'_> {
    /// As [`Workload::group`], with these options for each task.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let mut group = pool.task().name("fetch").priority(Priority::Low).group();
    /// group.submit(|| 42)?;
    /// assert_eq!(group.join_next().unwrap()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn group<T: Send + 'static>(self) -> Group<T> {
        Group::new(self, Kind::Independent, Duration::MAX)
    }
}

impl<T: Send + 'static> TaskBuilder<'_, &mut Group<T>> {
    /// As [`Group::submit`], and returns what identifies the task in its group.
    ///
    /// # Errors
    ///
    /// Those of [`Workload::submit`], and [`SubmitError::InvalidWeight`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let mut group = pool.group();
    /// let id = group.task().priority(Priority::High).submit(|| 42)?;
    /// assert_eq!(group.join_next_with_id().unwrap().0, id);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn submit(
        self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> Result<GroupTaskId, SubmitError> {
        let (options, policy, group) = self.into_member();
        group.add(f, options, |batch, task| batch.submit(task, policy))
    }
}

/// Tells one task of a [`Group`] from the others. It means nothing to another group.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # use std::collections::HashMap;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let (mut group, mut inputs) = (pool.group(), HashMap::<GroupTaskId, _>::new());
/// for text in ["1", "two"] {
///     inputs.insert(group.task().submit(move || text.parse::<u32>().unwrap())?, text);
/// }
/// while let Some((id, result)) = group.join_next_with_id() {
///     assert_eq!(result.is_err(), inputs[&id] == "two");
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupTaskId(
    /// How many submits to its group came before.
    pub(super) usize,
);

/// A task that has left its group.
type Next<T> = Option<(GroupTaskId, TaskHandle<T>)>;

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
    choices: Choices,
    handles: BTreeMap<usize, TaskHandle<T>>,
    next_key: usize,
    listener: Listener,
}

impl<T: Send + 'static> Group<T> {
    pub(super) fn new(tasks: TaskBuilder<'_>, kind: Kind, time: Duration) -> Self {
        let (batch, choices) = Batch::new(tasks, kind, time);
        Self {
            batch,
            choices,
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
        let options = self.choices.options(self.batch.workload());
        let policy = self.choices.policy.clone();
        self.add(f, options, |batch, task| batch.submit(task, policy))
            .map(drop)
    }

    /// Starts a task of this group that has options of its own, on top of the group's. Submitting it
    /// gives its [`GroupTaskId`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let mut group = pool.group();
    /// group.submit(|| "second")?;
    /// group.task().priority(Priority::High).submit(|| "first")?;
    /// driver.run_pending();
    /// assert_eq!(group.join_next().unwrap()?, "first");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn task(&mut self) -> TaskBuilder<'_, &mut Self> {
        let workload = Cow::Owned(Arc::clone(self.batch.workload()));
        self.choices.builder(workload).within(self)
    }

    /// Submits a task that waits for a place.
    pub(super) fn submit_pinned(
        &mut self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> Result<(), SubmitError> {
        let options = self.choices.options(self.batch.workload());
        self.add(f, options, Batch::submit_pinned).map(drop)
    }

    fn add(
        &mut self,
        f: impl FnOnce() -> T + Send + 'static,
        options: Options,
        send: impl FnOnce(&Arc<Batch>, Task) -> Result<(), SubmitError>,
    ) -> Result<GroupTaskId, SubmitError> {
        let key = self.next_key;
        self.next_key = key.wrapping_add(1);
        let cell = self.batch.cell(f, Some(key));
        let (task, handle) = self.batch.pair(cell, options);
        send(&self.batch, task).inspect_err(|_| self.batch.forget_key(key))?;
        self.handles.insert(key, handle);
        Ok(GroupTaskId(key))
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
        let (_, handle) = self.wait_next(self.runs(), None)?;
        Some(handle.join_running(Runs::Never))
    }

    /// As [`join_next`](Self::join_next), and says which task the result came from.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let mut group = pool.group();
    /// let id = group.task().submit(|| 42)?;
    /// assert!(matches!(group.join_next_with_id(), Some((from, Ok(42))) if from == id));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn join_next_with_id(&mut self) -> Option<(GroupTaskId, Result<T, TaskError>)> {
        let (id, handle) = self.wait_next(self.runs(), None)?;
        Some((id, handle.join_running(Runs::Never)))
    }

    /// The result of a task that has finished already. It is `None` if none has, and
    /// [`is_empty`](Self::is_empty) says whether more are to come.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let mut group = pool.group();
    /// group.submit(|| 42)?;
    /// assert!(group.try_join_next().is_none());
    /// driver.run_pending();
    /// assert!(matches!(group.try_join_next(), Some(Ok(42))));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "poll")]
    pub fn try_join_next(&mut self) -> Option<Result<T, TaskError>> {
        let (_, handle) = poll_next(&self.batch, &mut self.handles).flatten()?;
        Some(handle.join_running(Runs::Never))
    }

    /// As [`try_join_next`](Self::try_join_next), and says which task the result came from.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let mut group = pool.group();
    /// let id = group.task().submit(|| 42)?;
    /// driver.run_pending();
    /// assert!(matches!(group.try_join_next_with_id(), Some((from, Ok(42))) if from == id));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_join_next_with_id(&mut self) -> Option<(GroupTaskId, Result<T, TaskError>)> {
        let (id, handle) = poll_next(&self.batch, &mut self.handles).flatten()?;
        Some((id, handle.join_running(Runs::Never)))
    }

    /// As [`join_next`](Self::join_next), for at most `timeout`. It is `None` if no task finishes in
    /// that time, and at once if the group [is empty](Self::is_empty).
    ///
    /// Like [`TaskHandle::join_timeout`], it never runs a task, and cancels none.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::{sync::mpsc, time::Duration};
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let (release, gate) = mpsc::channel::<()>();
    /// let mut group = pool.group();
    /// group.submit(move || _ = gate.recv())?;
    /// assert!(group.join_next_timeout(Duration::from_millis(1)).is_none());
    /// drop(release);
    /// assert!(group.join_next_timeout(Duration::from_secs(60)).is_some());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn join_next_timeout(&mut self, timeout: Duration) -> Option<Result<T, TaskError>> {
        let (_, handle) = self.wait_next(Runs::Never, deadline_after(timeout))?;
        Some(handle.join_running(Runs::Never))
    }

    /// As [`join_next_timeout`](Self::join_next_timeout), and says which task the result came from.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let mut group = pool.group();
    /// let id = group.task().submit(|| 42)?;
    /// let minute = std::time::Duration::from_secs(60);
    /// assert!(matches!(group.join_next_timeout_with_id(minute), Some((from, Ok(42))) if from == id));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn join_next_timeout_with_id(
        &mut self,
        timeout: Duration,
    ) -> Option<(GroupTaskId, Result<T, TaskError>)> {
        let (id, handle) = self.wait_next(Runs::Never, deadline_after(timeout))?;
        Some((id, handle.join_running(Runs::Never)))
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
        let (_, handle) = self.await_next().await?;
        Some(handle.join_running(Runs::Never))
    }

    /// As [`join_next_async`](Self::join_next_async), and says which task the result came from.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let mut group = pool.group();
    /// let id = group.task().submit(|| 42)?;
    /// assert!(matches!(group.join_next_async_with_id().await, Some((from, Ok(42))) if from == id));
    /// # Ok(()) }
    /// ```
    pub async fn join_next_async_with_id(&mut self) -> Option<(GroupTaskId, Result<T, TaskError>)> {
        let (id, handle) = self.await_next().await?;
        Some((id, handle.join_running(Runs::Never)))
    }

    /// [Cancels](TaskHandle::cancel) one task, and returns true if this call kept it from starting.
    /// Its result is still there to be joined. A task that has been joined is ignored.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let mut group = pool.group();
    /// let id = group.task().submit(|| 42)?;
    /// assert!(group.cancel(id));
    /// assert!(matches!(group.join_next(), Some(Err(TaskError::Cancelled))));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn cancel(&self, id: GroupTaskId) -> bool {
        self.handles.get(&id.0).is_some_and(TaskHandle::cancel)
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
        self.stop_all(TaskError::Cancelled);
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

    fn runs(&self) -> Runs {
        match self.batch.workload().joins_inline() {
            true => Runs::Aside,
            false => Runs::Never,
        }
    }

    /// The next task to finish, unless the group is empty or the deadline passes.
    pub(super) fn wait_next(&mut self, runs: Runs, deadline: Deadline) -> Next<T> {
        if context::is_in_a_pool() {
            self.batch
                .move_inside(self.handles.values().map(TaskHandle::runnable));
        }
        let next = || poll_next(&self.batch, &mut self.handles);
        self.batch.wait(runs, deadline, next)?
    }

    async fn await_next(&mut self) -> Next<T> {
        let next = poll_fn(|cx| {
            self.batch.changed().listen(&mut self.listener, cx.waker());
            if let Some(next) = poll_next(&self.batch, &mut self.handles) {
                return Poll::Ready(next);
            }
            // Any task's end brings another poll, so the oldest and the newest stand for them all.
            let mut handles = self.handles.values();
            let ends = [handles.next(), handles.next_back()];
            ends.into_iter()
                .flatten()
                .for_each(TaskHandle::note_awaited);
            Poll::Pending
        })
        .await;
        self.batch.changed().forget(&mut self.listener);
        next
    }

    /// Ends the tasks that have not started with `error`, and asks the rest to stop.
    pub(super) fn stop_all(&self, error: TaskError) {
        // Newest first, so that a running task that stops finds none of them left to start.
        for handle in self.handles.values().rev() {
            handle.request_stop(error.clone());
        }
    }
}

/// The next task to finish, or `None` if the caller has to wait.
fn poll_next<T>(batch: &Batch, handles: &mut BTreeMap<usize, TaskHandle<T>>) -> Option<Next<T>> {
    if handles.is_empty() {
        return Some(None);
    }
    let (key, handle) =
        std::iter::from_fn(|| batch.next_finished()).find_map(|key| handles.remove_entry(&key))?;
    Some(Some((GroupTaskId(key), handle)))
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
