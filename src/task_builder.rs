//! Submitting a task with options.

use std::borrow::Cow;
use std::future::poll_fn;
use std::hash::Hash;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use tracing::Span;

use crate::error::SubmitError;
use crate::permit::Permit;
use crate::policy::RejectionPolicy;
use crate::pool::{Denied, Reservation, WorkloadRef, submit};
use crate::priority::Priority;
use crate::refused::Refused;
use crate::task::{
    Body, Boxed, Cell, Holds, Joinable, LargeOnce, Once, Options, OrderKey, Polled, Source, Task,
    TaskHandle, TaskInfo, Watcher, Weight, Within, is_large, once_cell,
};
use crate::workload::Workload;

impl Workload {
    /// Starts a task that has options: a name, a priority, a deadline and so on.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let task = pool.task().name("resize").priority(Priority::High).submit(|| 42)?;
    /// assert_eq!(task.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn task(&self) -> TaskBuilder<'_> {
        TaskBuilder::new(Target::Workload(Cow::Borrowed(self.inner())))
    }

    /// Submits a task if a place is free now, and otherwise hands the closure back.
    ///
    /// It consults no rejection policy, so it never waits for a place or runs the task. `Full`
    /// counts in [`rejected`](crate::Stats::rejected), and not in `saturated`.
    ///
    /// # Errors
    ///
    /// Those of [`submit`](Self::submit), each with the closure.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let busy = ThreadPoolExecutor::builder().max_threads(1).queue_capacity(0).build()?;
    /// let _only_place = busy.try_reserve()?;
    /// let upload = vec![0u8; 1024];
    /// let task = match busy.try_submit(move || upload.len()) {
    ///     Ok(task) => task,
    ///     Err(refused) => pool.submit(refused.into_inner())?,
    /// };
    /// assert_eq!(task.join()?, 1024);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_submit<F, T>(&self, f: F) -> Result<TaskHandle<T>, Refused<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.task().try_submit(f)
    }

    /// As [`submit`](Self::submit), but it never blocks this thread or runs the task on it.
    ///
    /// Under [`Block`](RejectionPolicy::Block), and with no time limit under
    /// [`CallerRuns`](RejectionPolicy::CallerRuns), it waits for a place. Dropping the future
    /// meanwhile drops the task.
    ///
    /// The future is ready once the task is accepted; await the handle for its result. While there
    /// is room it is ready at once, so a loop of these never yields to the runtime.
    ///
    /// # Errors
    ///
    /// As for [`submit`](Self::submit).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let task = pool.submit_async(|| 6 * 7).await?; // accepted
    /// assert_eq!(task.await?, 42); // finished
    /// # Ok(()) }
    /// ```
    pub fn submit_async<T: Send + 'static>(
        &self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = Result<TaskHandle<T>, SubmitError>> {
        // An `async fn` around this future would have room for the closure twice.
        self.task().submit_async(f)
    }

    /// Runs a future as one task, which holds a place until it ends and a thread only while it is
    /// polled.
    ///
    /// It meets the rejection policy once, and a wake-up is never refused. It never runs in its
    /// caller: `CallerRuns` waits in line. Each poll is queued like a task, and runs in the
    /// submitter's span and between the hooks. A cancel drops the future at its next pause.
    /// [`shutdown`](crate::ThreadPoolExecutor::shutdown) and
    /// [`wait_idle`](crate::ThreadPoolExecutor::wait_idle) wait for it to end.
    ///
    /// The pool has no timers or sockets for futures. A [`spawner`](crate::Builder::spawner) can
    /// enter a runtime that has.
    ///
    /// # Errors
    ///
    /// As [`submit`](Self::submit).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).build()?;
    /// let same = pool.clone();
    /// let total = pool.spawn(async move { Ok::<_, TaskError>(same.submit(|| 40)?.await? + 2) })?;
    /// assert_eq!(total.join()??, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn spawn<F>(&self, future: F) -> Result<TaskHandle<F::Output>, SubmitError>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        self.task().spawn_pinned(Box::pin(future))
    }
}

impl Permit {
    /// As [`Workload::spawn`], in this place.
    ///
    /// # Errors
    ///
    /// As [`submit`](Self::submit).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// assert_eq!(pool.try_reserve()?.spawn(async { 6 * 7 })?.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn spawn<F>(self, future: F) -> Result<TaskHandle<F::Output>, SubmitError>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        self.task().spawn_pinned(Box::pin(future))
    }

    /// As [`Workload::submit`], in this place.
    ///
    /// # Errors
    ///
    /// [`SubmitError::ShutDown`] or [`SubmitError::Spawn`], never [`SubmitError::Full`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let permit = pool.try_reserve()?;
    /// assert_eq!(permit.submit(|| 42)?.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn submit<T: Send + 'static>(
        self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, SubmitError> {
        self.task().submit(f)
    }

    /// As [`Workload::execute`], in this place.
    ///
    /// # Errors
    ///
    /// As for [`submit`](Self::submit).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let permit = pool.try_reserve()?;
    /// pool.shutdown();
    /// assert!(matches!(permit.execute(|| ()), Err(SubmitError::ShutDown)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn execute(self, f: impl FnOnce() + Send + 'static) -> Result<(), SubmitError> {
        self.task().execute(f)
    }

    /// As [`Workload::task`], in this place.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let task = pool.try_reserve()?.task().priority(Priority::High).submit(|| 42)?;
    /// assert_eq!(task.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn task(self) -> TaskBuilder<'static> {
        TaskBuilder::new(Target::Place(self.0))
    }
}

/// The options of a task, or of every task of a series or a batch.
///
/// Get one from [`Workload::task`] or [`Permit::task`], choose options, and end with any way to
/// submit. [`Scope::task`](crate::Scope::task) and [`Group::task`](crate::Group::task) give one for
/// a single task of theirs, and `In` is then that scope or group.
///
/// An option applies to each task of a batch and to each run of a series, except that:
///
/// - [`rejection_policy`](Self::rejection_policy) matters only where a policy is consulted: in
///   `submit`, `execute` and `submit_async`, and in a group.
/// - A permit's place serves only a single task that is submitted at once. A scheduled task, a
///   batch or a group gives it back, and takes places as it needs them.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let builder: TaskBuilder<'_> = pool.task().name("report").priority(Priority::Low);
/// assert_eq!(builder.submit(|| 42)?.join()?, 42);
///
/// let squares = pool.task().name("square").priority(Priority::Low).map(1..=3, |n| n * n);
/// assert_eq!(squares.sum::<Result<u32, _>>()?, 14);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a builder does nothing until the task is submitted"]
pub struct TaskBuilder<'a, In = ()> {
    target: Target<'a>,
    choices: Choices,
    batch: In,
}

enum Target<'a> {
    Workload(Cow<'a, Arc<WorkloadRef>>),
    Place(Reservation),
}

impl Target<'_> {
    fn workload(&self) -> &Arc<WorkloadRef> {
        match self {
            Self::Workload(workload) => workload,
            Self::Place(place) => place.workload(),
        }
    }
}

impl<'a> TaskBuilder<'a> {
    fn new(target: Target<'a>) -> Self {
        Self {
            target,
            choices: Choices::default(),
            batch: (),
        }
    }
}

impl<In> TaskBuilder<'_, In> {
    /// Names the task, for hooks, rejection handlers and logs.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// pool.task().name("resize").execute(|| ())?;
    /// assert_eq!(pool.shutdown_now()[0].info().name(), Some("resize"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.info_mut().name = Some(name.into());
        self
    }

    /// Uses this policy instead of the workload's if no place is free.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).queue_capacity(0).build()?;
    /// let _only_place = pool.try_reserve()?;
    /// let task = pool.task().rejection_policy(RejectionPolicy::CallerRuns).submit(|| 42)?;
    /// assert_eq!(task.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn rejection_policy(mut self, policy: RejectionPolicy) -> Self {
        self.choices.policy = Some(policy);
        self
    }

    /// Runs the task in this span instead of the one that is current when it is submitted. The
    /// runs of a series are linked to it.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let span = tracing::info_span!("resize");
    /// let task = pool.task().span(span).submit(|| tracing::Span::current().metadata())?;
    /// assert_eq!(task.join()?.unwrap().name(), "resize");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn span(mut self, span: Span) -> Self {
        self.choices.span = Some(span);
        self
    }

    /// Uses this priority instead of the workload's.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let (log, order) = mpsc::channel();
    /// for priority in [Priority::Low, Priority::High] {
    ///     let log = log.clone();
    ///     pool.task().priority(priority).execute(move || log.send(priority).unwrap())?;
    /// }
    /// driver.run_pending();
    /// assert_eq!(order.try_recv()?, Priority::High);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn priority(mut self, priority: Priority) -> Self {
        self.choices.options.priority = Some(priority);
        self
    }

    /// Counts the task as `weight` against its workload's `max_concurrency`. While it waits for
    /// that much, no task of the same or a lower priority overtakes it, except one that a running
    /// task joins.
    ///
    /// A weight bounds running tasks, not queued ones: the task still holds one place.
    ///
    /// Submitting fails with [`SubmitError::InvalidWeight`] if `weight` is 0 or above the limit.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let gigabytes = pool.workload("render").max_concurrency(8).build()?;
    /// assert_eq!(gigabytes.task().weight(6).submit(|| "big")?.join()?, "big");
    /// let too_big = gigabytes.task().weight(9).submit(|| ());
    /// assert!(matches!(too_big, Err(SubmitError::InvalidWeight)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn weight(mut self, weight: usize) -> Self {
        self.choices.options.edit().weight = Weight::Units(weight);
        self
    }

    /// Makes the task weigh its workload's whole limit, so that it runs alone there.
    ///
    /// It works without a limit too. From the first such task on,
    /// [`CallerRuns`](RejectionPolicy::CallerRuns) treats the workload as limited, and that task also
    /// waits for those that callers were running by then. It is [`SubmitError::InvalidWeight`] on the
    /// default workload of a pool that steals work.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().core_threads(4).build()?;
    /// let db = pool.workload("db").max_concurrency(4).build()?;
    /// let reads = [db.submit(|| ())?, db.submit(|| ())?];
    /// let same = db.clone();
    /// let migration = db.task().exclusive().submit(move || same.stats().completed)?;
    /// assert_eq!(migration.join()?, 2); // both reads had ended
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn exclusive(mut self) -> Self {
        self.choices.options.edit().weight = Weight::Exclusive;
        self
    }

    /// Asks the task to stop once it has run for `time`, even if every thread is busy.
    ///
    /// [`current::is_cancelled`](crate::current::is_cancelled) then turns true and
    /// [`current::sleep`](crate::current::sleep) wakes, in the task and in its batches. The handle
    /// still gets the value, and [`Stats::overran`](crate::Stats::overran) counts the task when it
    /// ends. Each run of a series has its own time. A future's counts from its first poll, and it is
    /// neither woken nor dropped for this.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let search = pool.task().run_within(Duration::from_millis(5)).submit(|| {
    ///     while !current::is_cancelled() {} // improve the answer
    ///     "the best so far"
    /// })?;
    /// assert_eq!(search.join()?, "the best so far");
    /// assert_eq!(pool.stats().overran, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn run_within(mut self, time: Duration) -> Self {
        self.choices.options.edit().run_within = Some(time);
        self
    }

    /// Runs the task after all that the workload has accepted with an equal key, and never beside one.
    ///
    /// Until its turn it is a queued task: it holds a place and no thread. Its priority and its tenant
    /// do not move it ahead, and it never runs in its caller. Values that hash alike are one key, so
    /// and equal numbers of any type are one key. A task that joins a later one of its own key gets
    /// [`Deadlocked`](crate::TaskError::Deadlocked).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let pool = ThreadPoolExecutor::builder().core_threads(4).build()?;
    /// let (save, saved) = mpsc::channel();
    /// for version in 0..100 {
    ///     let save = save.clone();
    ///     pool.task().in_order("report.odt").execute(move || save.send(version).unwrap())?;
    /// }
    /// assert!(saved.iter().take(100).eq(0..100));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn in_order(mut self, key: impl Hash) -> Self {
        self.choices.options.key = Some(OrderKey::of(key));
        self
    }

    /// Drops the task as [`Expired`](crate::TaskError::Expired), and frees its place, if it has not
    /// started this long after it was submitted. Time spent waiting for a place counts.
    ///
    /// For a scheduled task the time counts from when each run is due. A periodic task skips a run
    /// that expires and goes on, and `schedule_until` ends with it.
    ///
    /// The closure is then dropped on the timer's thread, where a slow destructor delays other
    /// deadlines.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::{time::Duration, sync::mpsc};
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).build()?;
    /// let (_release, gate) = mpsc::channel::<()>();
    /// pool.execute(move || _ = gate.recv())?; // keeps the only thread
    /// let late = pool.task().start_within(Duration::from_millis(1)).submit(|| ())?;
    /// assert!(matches!(late.join(), Err(TaskError::Expired)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn start_within(mut self, time: Duration) -> Self {
        self.choices.within.start = Some(time);
        self
    }

    /// Gives the task one deadline, `time` after its submit. It expires if it has not started by then, and
    /// is asked to stop if it has. [`current::time_left`](crate::current::time_left) says how much is left.
    ///
    /// The tasks of a scope, an `invoke` or a `map` share one deadline. That of a scheduled task counts from
    /// when each run is due.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// let (pool, driver) = ThreadPoolExecutor::builder().manual_clock().build_driven()?;
    /// let request = || pool.task().finish_within(Duration::from_secs(1));
    /// let slow = request().submit(|| current::sleep(Duration::from_secs(60)))?;
    /// let behind = request().submit(|| ())?;
    /// driver.run_pending();
    /// assert_eq!(slow.join()?, Err(Cancelled));
    /// assert!(matches!(behind.join(), Err(TaskError::Expired)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn finish_within(mut self, time: Duration) -> Self {
        self.choices.within.finish = Some(time);
        self
    }

    /// In a pool that [steals work](crate::Builder::work_stealing), sends the task to the shared
    /// first-in, first-out queue even when another task submits it.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).work_stealing(true).build()?;
    /// let (same, (log, order)) = (pool.clone(), mpsc::channel());
    /// pool.execute(move || {
    ///     for n in 1..=3 {
    ///         let log = log.clone();
    ///         same.task().prefer_fairness().execute(move || log.send(n).unwrap()).unwrap();
    ///     }
    /// })?;
    /// assert_eq!(Vec::from_iter(order), [1, 2, 3]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn prefer_fairness(mut self) -> Self {
        self.choices.options.prefers_fairness = true;
        self
    }
}

impl TaskBuilder<'_> {
    /// As [`Workload::submit`].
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
    /// assert_eq!(pool.task().name("answer").submit(|| 42)?.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn submit<T: Send + 'static>(
        self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, SubmitError> {
        self.submit_cell(once_cell(f, ()))
    }

    /// As [`Workload::try_submit`].
    ///
    /// # Errors
    ///
    /// Those of [`submit`](Self::submit), each with the closure.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let refused = pool.task().weight(0).try_submit(|| 42).unwrap_err();
    /// assert!(matches!(refused.error(), SubmitError::InvalidWeight));
    /// assert_eq!(pool.submit(refused.into_inner())?.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_submit<F, T>(self, f: F) -> Result<TaskHandle<T>, Refused<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        if const { is_large::<F>() || is_large::<T>() } {
            self.offer(LargeOnce(Box::new(f)), |body| body.0)
        } else {
            self.offer(Once(f), |body| Box::new(body.0))
        }
    }

    fn offer<B: Body<Output: Holds<T>> + 'static, F, T>(
        self,
        body: B,
        closure_of: impl FnOnce(B) -> Box<F>,
    ) -> Result<TaskHandle<T>, Refused<F>> {
        let cell = Cell::new(body, Submitter);
        let submitted = self.try_submit_cell(cell.clone());
        // A refusal takes the task out of the pool and leaves its body, so nobody else can have that.
        submitted.map_err(|denied| Refused::new(closure_of(cell.take_body()), denied))
    }

    /// Submits a task without consulting a policy.
    pub(crate) fn try_submit_cell<T>(
        mut self,
        cell: Arc<dyn Joinable<T>>,
    ) -> Result<TaskHandle<T>, Denied> {
        let (task, handle) = self.pair(cell);
        match self.target {
            Target::Workload(workload) => submit::try_submit(&workload, task)?,
            Target::Place(place) => place.submit(task)?,
        }
        Ok(handle)
    }

    /// As [`Workload::execute`].
    ///
    /// # Errors
    ///
    /// As for [`submit`](Self::submit).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// pool.task().priority(Priority::Low).execute(|| ())?;
    /// assert_eq!(driver.run_pending(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn execute(mut self, f: impl FnOnce() + Send + 'static) -> Result<(), SubmitError> {
        let mut options = self.take_options();
        options.is_subtask = false;
        self.send(Task::bare(f, options))
    }

    /// As [`Workload::submit_async`].
    ///
    /// # Errors
    ///
    /// As for [`submit`](Self::submit).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let patient = RejectionPolicy::Block(Duration::from_secs(1));
    /// let task = pool.task().rejection_policy(patient).submit_async(|| 42).await?;
    /// assert_eq!(task.await?, 42);
    /// # Ok(()) }
    /// ```
    pub async fn submit_async<T: Send + 'static>(
        mut self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, SubmitError> {
        let (task, handle) = self.pair(once_cell(f, ()));
        match self.target {
            Target::Workload(workload) => {
                submit::submit_async(&workload, task, self.choices.policy).await?
            }
            Target::Place(place) => place.submit(task)?,
        }
        Ok(handle)
    }

    /// As [`Workload::spawn`], with these options.
    ///
    /// # Errors
    ///
    /// As [`submit`](Self::submit).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// assert_eq!(pool.task().tenant("acme").spawn(async { 6 * 7 })?.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn spawn<F>(self, future: F) -> Result<TaskHandle<F::Output>, SubmitError>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        self.spawn_pinned(Box::pin(future))
    }

    fn spawn_pinned<F>(self, mut future: Pin<Box<F>>) -> Result<TaskHandle<F::Output>, SubmitError>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let host = self.target.workload().clone();
        if const { is_large::<F::Output>() } {
            let boxing = poll_fn(move |cx| future.as_mut().poll(cx).map(|it| Boxed(Box::new(it))));
            let body = Polled::new(Box::pin(boxing), host);
            self.submit_cell(Cell::new(body, Source::of::<F>()))
        } else {
            self.submit_cell(Cell::new(Polled::new(future, host), ()))
        }
    }

    fn submit_cell<T>(mut self, cell: Arc<dyn Joinable<T>>) -> Result<TaskHandle<T>, SubmitError> {
        let (task, handle) = self.pair(cell);
        self.send(task).map(|()| handle)
    }

    #[inline]
    fn pair<T>(&mut self, cell: Arc<dyn Joinable<T>>) -> (Task, TaskHandle<T>) {
        TaskHandle::pair(cell, self.take_options(), self.target.workload().clone())
    }
}

/// One who takes the closure back if the task is refused.
struct Submitter;

impl Watcher for Submitter {
    fn takes_refused(&self) -> bool {
        true
    }
}

impl<'a, In> TaskBuilder<'a, In> {
    /// The options of a task that is submitted now.
    #[inline]
    fn take_options(&mut self) -> Options {
        let (workload, mut within) = (self.target.workload(), self.choices.within);
        let mut options = mem::take(&mut self.choices.options);
        if within != Within::default() {
            let (details, now) = (options.edit(), workload.pool().now());
            let shared = details.finish_by.map(|at| at - now);
            within.finish = within.finish.into_iter().chain(shared).min();
            details.count_from(now, within);
        }
        workload.complete(options, self.choices.span.take())
    }

    #[inline]
    fn send(self, task: Task) -> Result<(), SubmitError> {
        Ok(match self.target {
            Target::Workload(workload) => submit::submit(&workload, task, self.choices.policy),
            Target::Place(place) => place.submit(task),
        }?)
    }

    pub(crate) fn options_mut(&mut self) -> &mut Options {
        &mut self.choices.options
    }

    pub(crate) fn info_mut(&mut self) -> &mut TaskInfo {
        self.choices.options.info_mut(self.target.workload().info())
    }

    /// Makes it a builder for one task of a batch.
    pub(crate) fn within<B>(self, batch: B) -> TaskBuilder<'a, B> {
        TaskBuilder {
            target: self.target,
            choices: self.choices,
            batch,
        }
    }

    pub(crate) fn into_member(mut self) -> (Options, Option<RejectionPolicy>, In) {
        (self.take_options(), self.choices.policy, self.batch)
    }

    /// For tasks that are submitted later. A permit is of no use to those, and is given back.
    pub(crate) fn into_choices(mut self) -> (Cow<'a, Arc<WorkloadRef>>, Choices) {
        let workload = match self.target {
            Target::Workload(workload) => workload,
            Target::Place(place) => Cow::Owned(Arc::clone(place.workload())),
        };
        self.choices.options.inherit_tenant(workload.info());
        (workload, self.choices)
    }
}

/// What a builder has been told.
#[derive(Clone, Default)]
pub(crate) struct Choices {
    pub(crate) options: Options,
    pub(crate) policy: Option<RejectionPolicy>,
    pub(crate) span: Option<Span>,
    pub(crate) within: Within,
}

impl Choices {
    /// A builder for one more task of a batch that has made these choices.
    pub(crate) fn builder<'a>(&self, workload: Cow<'a, Arc<WorkloadRef>>) -> TaskBuilder<'a> {
        TaskBuilder {
            target: Target::Workload(workload),
            choices: self.clone(),
            batch: (),
        }
    }

    /// The options of such a task.
    #[inline]
    pub(crate) fn options(&self, workload: &Arc<WorkloadRef>) -> Options {
        self.builder(Cow::Borrowed(workload)).take_options()
    }
}

impl<In> fmt::Debug for TaskBuilder<'_, In> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let workload = self.target.workload().info();
        let info = self.choices.options.info().unwrap_or(workload);
        f.debug_struct("TaskBuilder")
            .field("info", info)
            .finish_non_exhaustive()
    }
}
