//! A stream of tasks with its own queue, policy and counters.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::config::{WorkloadConfig, validate_workload};
use crate::error::{ConfigError, SubmitError};
use crate::policy::RejectionPolicy;
use crate::pool::{Owner, Registry, WorkloadRef, reconfigure, shutdown, submit};
use crate::priority::Priority;
use crate::stats::Stats;
use crate::task::{Options, Task, TaskHandle, once_cell};

/// A stream of tasks with its own queue, rejection policy and counters. Only the threads are shared
/// with the pool's other workloads, so one that floods never makes another refuse a task.
///
/// [`ThreadPoolExecutor::workload`](crate::ThreadPoolExecutor::workload) builds a named one, and the
/// pool itself dereferences to its default one. Clones are cheap, and each keeps the pool open.
///
/// A workload has `queue_capacity + min(max_concurrency, max_threads)` *places*. A queued task, a
/// running task, a suspended future and an unused [`Permit`](crate::Permit) each hold one. A task
/// that finds no place meets the rejection policy.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
/// let mail = pool.workload("mail").queue_capacity(10).build()?;
/// while mail.execute(|| ()).is_ok() {}
/// assert_eq!(mail.stats().queued, 11);
/// assert!(pool.execute(|| ()).is_ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Workload(Arc<Owner>);

impl Workload {
    /// Submits a task, and returns the handle to its result.
    ///
    /// Under [`Block`](RejectionPolicy::Block) and [`CallerRuns`](RejectionPolicy::CallerRuns) a
    /// full workload holds up this thread. In async code, use [`submit_async`](Self::submit_async).
    ///
    /// # Errors
    ///
    /// - [`SubmitError::Full`] if no place is free and the rejection policy refuses the task.
    /// - [`SubmitError::ShutDown`] after shutdown.
    /// - [`SubmitError::Spawn`] if the task needs a new thread and that cannot start.
    ///
    /// # Panics
    ///
    /// If a [`RejectionHandler`](crate::RejectionHandler) does. A panic in `f` goes to the handle.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let task = pool.submit(|| 6 * 7)?;
    /// assert_eq!(task.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn submit<T: Send + 'static>(
        &self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, SubmitError> {
        let inner = self.inner();
        let cell = once_cell(f, ());
        let options = inner.complete(Options::default(), None);
        let (task, handle) = TaskHandle::pair(cell, options, inner.clone());
        submit::submit(inner, task, None)?;
        Ok(handle)
    }

    /// Submits a task whose result nobody needs. A panic in it is logged.
    ///
    /// A closure of up to 32 bytes costs no allocation of its own.
    ///
    /// # Errors
    ///
    /// As for [`submit`](Self::submit).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let (send, answer) = mpsc::channel();
    /// pool.execute(move || send.send(42).unwrap())?;
    /// assert_eq!(answer.recv()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn execute(&self, f: impl FnOnce() + Send + 'static) -> Result<(), SubmitError> {
        let options = self.inner().complete_unheard(Options::default(), None);
        Ok(submit::submit(self.inner(), Task::bare(f, options), None)?)
    }

    /// Replaces the rejection policy for tasks submitted from now on.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// pool.set_rejection_policy(RejectionPolicy::DiscardOldest);
    /// assert_eq!(pool.config().rejection_policy, RejectionPolicy::DiscardOldest);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "setRejectedExecutionHandler")]
    pub fn set_rejection_policy(&self, policy: RejectionPolicy) {
        reconfigure::set_rejection_policy(self.inner(), policy);
    }

    /// The workload's name. The default workload goes by its pool's.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// assert_eq!(pool.workload("db").build()?.name(), "db");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn name(&self) -> &str {
        self.inner().name()
    }

    /// The figures of this workload's tasks, and of the pool's threads.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let db = pool.workload("db").build()?;
    /// db.submit(|| ())?.join()?;
    /// pool.submit(|| ())?.join()?;
    /// assert_eq!(db.stats().completed, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn stats(&self) -> Stats {
        self.inner().stats()
    }

    /// A copy of the current settings.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// assert_eq!(pool.workload("db").build()?.config().max_concurrency, None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn config(&self) -> WorkloadConfig {
        self.inner().config()
    }

    /// Changes the settings, all or none. Edits of one workload run one at a time.
    ///
    /// A lower limit or capacity stops and drops nothing, and a queued task that outweighs the new
    /// limit runs alone. Queued tasks with no priority of their own move to the new one.
    ///
    /// # Errors
    ///
    /// If `max_concurrency` is 0 or is set on the default workload, or if `edit` itself
    /// reconfigures this workload.
    ///
    /// # Panics
    ///
    /// If `edit` does. Nothing is changed then.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let db = pool.workload("db").max_concurrency(4).build()?;
    /// db.reconfigure(|config| config.max_concurrency = Some(2))?;
    /// assert_eq!(db.config().max_concurrency, Some(2));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn reconfigure(&self, edit: impl FnOnce(&mut WorkloadConfig)) -> Result<(), ConfigError> {
        reconfigure::reconfigure(self.inner(), |_, config| edit(config))
    }

    /// Whether its pool refuses new tasks.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let db = pool.workload("db").build()?;
    /// assert!(!db.is_shutdown());
    /// pool.shutdown();
    /// assert!(db.is_shutdown());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn is_shutdown(&self) -> bool {
        shutdown::is_shutdown(self.inner().pool())
    }

    pub(crate) fn inner(&self) -> &Arc<WorkloadRef> {
        &self.0.workload
    }

    pub(crate) fn new(owner: Owner) -> Self {
        Self(Arc::new(owner))
    }

    pub(crate) fn registry(&self) -> &Arc<Registry> {
        &self.0.registry
    }
}

impl fmt::Debug for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workload")
            .field("name", &self.name())
            .field("config", &self.config())
            .field("stats", &self.stats())
            .finish()
    }
}

/// Builds a named [`Workload`]. It starts with a copy of the pool's queue capacity, `max_wait`
/// and rejection policy, [`Priority::Normal`] and no limit.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// let pool = ThreadPoolExecutor::builder().queue_capacity(50).build()?;
/// let db = pool.workload("db").max_concurrency(4).build()?;
/// assert_eq!(db.config().queue_capacity, 50);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a builder does nothing until `build` is called"]
pub struct WorkloadBuilder {
    pub(crate) registry: Arc<Registry>,
    pub(crate) name: String,
    pub(crate) config: WorkloadConfig,
}

impl WorkloadBuilder {
    /// Replaces every setting.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let primary = pool.workload("primary").max_concurrency(4).build()?;
    /// let replica = pool.workload("replica").config(primary.config()).build()?;
    /// assert_eq!(replica.config().max_concurrency, Some(4));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn config(self, config: WorkloadConfig) -> Self {
        Self { config, ..self }
    }

    /// Sets [`WorkloadConfig::max_concurrency`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let pool = ThreadPoolExecutor::builder().core_threads(4).build()?;
    /// let serial = pool.workload("journal").max_concurrency(1).build()?;
    /// let (log, order) = mpsc::channel();
    /// for n in 0..4 {
    ///     let log = log.clone();
    ///     serial.execute(move || log.send(n).unwrap())?;
    /// }
    /// assert!(order.iter().take(4).eq(0..4));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn max_concurrency(mut self, limit: usize) -> Self {
        self.config.max_concurrency = Some(limit);
        self
    }

    /// Sets [`WorkloadConfig::queue_capacity`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let db = pool.workload("db").max_concurrency(1).queue_capacity(2).build()?;
    /// let permits = Vec::from_iter(std::iter::from_fn(|| db.try_reserve().ok()));
    /// assert_eq!(permits.len(), 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn queue_capacity(mut self, capacity: usize) -> Self {
        self.config.queue_capacity = capacity;
        self
    }

    /// Sets [`WorkloadConfig::priority`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let bulk = pool.workload("bulk").priority(Priority::Low).build()?;
    /// assert_eq!(bulk.config().priority, Priority::Low);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn priority(mut self, priority: Priority) -> Self {
        self.config.priority = priority;
        self
    }

    /// Sets [`WorkloadConfig::max_wait`]. It starts as the pool's.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// let pool = ThreadPoolExecutor::builder().max_wait(Duration::from_millis(50)).build()?;
    /// let reports = pool.workload("reports").max_wait(Duration::MAX).build()?;
    /// assert_ne!(reports.config().max_wait, pool.config().max_wait);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn max_wait(mut self, time: Duration) -> Self {
        self.config.max_wait = time;
        self
    }

    /// Sets [`WorkloadConfig::shares`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// // Nine tenths of the threads' time, while the default workload wants some too.
    /// let api = pool.workload("api").shares(900).build()?;
    /// assert_eq!(api.config().shares, Some(900));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn shares(mut self, shares: u32) -> Self {
        self.config.shares = Some(shares);
        self
    }

    /// Sets [`WorkloadConfig::reserved_threads`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// let pool = ThreadPoolExecutor::builder().max_threads(4).build()?;
    /// let health = pool.workload("health").reserved_threads(1).build()?;
    /// for _ in 0..100 {
    ///     pool.execute(|| _ = current::sleep(Duration::MAX))?;
    /// }
    /// assert_eq!(health.submit(|| "alive")?.join()?, "alive");
    /// # pool.shutdown_now();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn reserved_threads(mut self, threads: usize) -> Self {
        self.config.reserved_threads = threads;
        self
    }

    /// Sets [`WorkloadConfig::max_concurrency_per_tenant`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let api = pool.workload("api").max_concurrency_per_tenant(4).build()?;
    /// assert_eq!(api.task().tenant("acme").submit(|| 7)?.join()?, 7);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn max_concurrency_per_tenant(mut self, limit: usize) -> Self {
        self.config.max_concurrency_per_tenant = Some(limit);
        self
    }

    /// Sets [`WorkloadConfig::rejection_policy`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let logs = pool.workload("logs").rejection_policy(RejectionPolicy::Discard).build()?;
    /// assert_eq!(logs.config().rejection_policy, RejectionPolicy::Discard);
    /// assert_eq!(pool.config().rejection_policy, RejectionPolicy::Abort);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn rejection_policy(mut self, policy: RejectionPolicy) -> Self {
        self.config.rejection_policy = policy;
        self
    }

    /// Adds the workload to its pool.
    ///
    /// It shares nothing with a dropped workload of the same name. The tasks of a rebuilt serial
    /// lane can run beside those that the old one still has.
    ///
    /// # Errors
    ///
    /// If `max_concurrency` is 0, or the name is empty, contains NUL, or belongs to a workload of
    /// this pool that still has a clone or came from [`Settings`](crate::Settings).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let db = pool.workload("db").build()?;
    /// assert_eq!(pool.workload("db").build().unwrap_err().field(), "name");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn build(self) -> Result<Workload, ConfigError> {
        validate_workload(&self.name, &self.config)?;
        self.registry
            .add(&self.name, &self.config)
            .map(Workload::new)
    }
}

impl fmt::Debug for WorkloadBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkloadBuilder")
            .field("name", &self.name)
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
