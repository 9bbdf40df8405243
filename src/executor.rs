//! The pool as its owner sees it: settings, figures and shutdown.

use std::ops::Deref;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io};

use crate::config::Config;
use crate::error::ConfigError;
use crate::pool::shutdown::{self, Watch};
use crate::pool::{Pool, Registry, open, reconfigure, running};
use crate::settings::Settings;
use crate::stats::Stats;
use crate::sync::deadline_after;
use crate::task::{Job, RunningTask};
use crate::unwind::event;
use crate::workload::{Workload, WorkloadBuilder};

/// A pool of threads that runs closures.
///
/// It dereferences to its default [`Workload`], which has the ways to submit. Clones are cheap and
/// share the pool. Dropping the last clone of it and of its workloads is a
/// [`shutdown`](Self::shutdown), and never blocks.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// let pool = ThreadPoolExecutor::builder().core_threads(4).build()?;
/// let answer = pool.submit(|| 6 * 7)?;
/// assert_eq!(answer.join()?, 42);
/// pool.close();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[doc(alias = "ExecutorService", alias = "ThreadPool")]
pub struct ThreadPoolExecutor(Workload);

impl ThreadPoolExecutor {
    pub(crate) fn new(registry: &Arc<Registry>) -> Self {
        Self(Workload::new(registry.default_workload()))
    }

    fn pool(&self) -> &Arc<Pool> {
        self.0.inner().pool()
    }

    /// The pool's name, which its threads' names start with.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().name("thumbs").build()?;
    /// assert_eq!(pool.name(), "thumbs");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn name(&self) -> &str {
        self.pool().name()
    }

    /// A copy of the current settings.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().build()?;
    /// assert_eq!(pool.config().queue_capacity, 1024);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn config(&self) -> Config {
        reconfigure::pool_config(self.0.inner())
    }

    /// Changes the settings, all or none, at once. Edits run one at a time.
    ///
    /// A higher core starts threads for queued tasks, a lower maximum retires threads as their
    /// current task ends, and a lower capacity drops nothing.
    ///
    /// # Errors
    ///
    /// If the result is invalid, as [`Builder::build`](crate::Builder::build) describes, or if
    /// `edit` itself reconfigures the pool.
    ///
    /// # Panics
    ///
    /// If `edit` does. Nothing is changed then.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// pool.reconfigure(|config| (config.core_threads, config.max_threads) = (8, 16))?;
    /// assert!(pool.reconfigure(|config| config.max_threads = 4).is_err()); // below the core
    /// assert_eq!(pool.config().max_threads, 16);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(
        alias = "setCorePoolSize",
        alias = "setMaximumPoolSize",
        alias = "setKeepAliveTime"
    )]
    pub fn reconfigure(&self, edit: impl FnOnce(&mut Config)) -> Result<(), ConfigError> {
        reconfigure::edit_pool(self.0.inner(), edit)
    }

    /// Puts the settings of the pool and of its workloads into force, all or none, at once.
    ///
    /// It builds the workloads that are new. A workload that any `Settings` have named lasts as long
    /// as the pool, and returns to the pool's values when later ones leave it out. Other workloads are
    /// left alone. A driven pool checks the sizes and reservations, and keeps its one shared thread.
    ///
    /// # Errors
    ///
    /// If [`Settings::validate`] fails, if the other workloads' reservations would leave no thread to
    /// share, or if it is called from an edit of [`reconfigure`](Self::reconfigure).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let mut settings = Settings::default();
    /// settings.workload("db").max_concurrency = Some(4);
    /// pool.apply(&settings)?;
    /// let db = pool.find_workload("db").unwrap();
    /// assert_eq!(db.config().max_concurrency, Some(4));
    ///
    /// pool.apply(&Settings::default())?;
    /// assert_eq!(db.config().max_concurrency, None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn apply(&self, settings: &Settings) -> Result<(), ConfigError> {
        settings.validate()?;
        self.registry().apply(settings)?;
        event!(INFO, pool = self.name(), config = ?settings, "reconfigured");
        Ok(())
    }

    /// Starts the core threads that are missing, and returns how many it started.
    ///
    /// # Errors
    ///
    /// If one cannot start. Those before it stay.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().core_threads(3).build()?;
    /// assert_eq!(pool.prestart_core_threads()?, 3);
    /// assert_eq!(pool.prestart_core_threads()?, 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "prestartAllCoreThreads")]
    pub fn prestart_core_threads(&self) -> io::Result<usize> {
        open::prestart(self.pool())
    }

    /// The figures of all its workloads together, past ones included.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// pool.submit(|| ())?.join()?;
    /// pool.workload("db").build()?.submit(|| ())?.join()?;
    /// assert_eq!(pool.stats().completed, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn stats(&self) -> Stats {
        self.0.inner().pool_stats()
    }

    /// The tasks on the pool's threads, longest running first. There is nothing to turn on.
    ///
    /// A task that runs inside another, as in a `join`, is listed beside it. One that a rejection
    /// policy runs on a thread of the caller's own is not.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().build()?;
    /// let same = pool.clone();
    /// let seen = pool.task().name("census").submit(move || same.running())?.join()?;
    /// assert_eq!(seen[0].info().name(), Some("census"));
    /// assert!(pool.running().is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn running(&self) -> Vec<RunningTask> {
        running(self.0.inner().pool())
    }

    /// The workload that takes the tasks submitted to the pool itself.
    ///
    /// Its `stats`, `config` and `reconfigure` concern that workload alone, whereas the pool's
    /// methods of those names concern the whole pool.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// pool.workload("db").build()?.submit(|| ())?.join()?;
    /// assert_eq!(pool.stats().completed, 1);
    /// assert_eq!(pool.default_workload().stats().completed, 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn default_workload(&self) -> &Workload {
        &self.0
    }

    /// Starts building a named workload.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let db = pool.workload("db").max_concurrency(4).build()?;
    /// assert_eq!(db.submit(|| "row")?.join()?, "row");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn workload(&self, name: impl Into<String>) -> WorkloadBuilder {
        WorkloadBuilder {
            registry: Arc::clone(self.registry()),
            name: name.into(),
            config: self.config().for_workload(),
        }
    }

    /// The workload of this name among [`workloads`](Self::workloads).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let db = pool.workload("db").max_concurrency(4).build()?;
    /// assert_eq!(pool.find_workload("db").unwrap().config(), db.config());
    /// assert!(pool.find_workload("mail").is_none());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn find_workload(&self, name: &str) -> Option<Workload> {
        self.registry().find(name).map(Workload::new)
    }

    /// The named workloads that still have a clone or came from [`Settings`], in order of name.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let db = pool.workload("db").build()?;
    /// assert_eq!(pool.workloads()[0].name(), "db");
    /// drop(db);
    /// assert!(pool.workloads().is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn workloads(&self) -> Vec<Workload> {
        Vec::from_iter(self.registry().all().into_iter().map(Workload::new))
    }

    /// A reference that does not keep the pool open, for its hooks, handlers and periodic tasks.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let weak = pool.downgrade();
    /// drop(pool);
    /// assert!(weak.upgrade().is_none());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn downgrade(&self) -> WeakExecutor {
        WeakExecutor(Arc::downgrade(self.registry()))
    }

    /// Blocks until no task is queued or running. The pool stays open, and scheduled tasks that
    /// are not due are not waited for. Nor is the handle of a task that another thread is just
    /// cancelling.
    ///
    /// # Panics
    ///
    /// On one of the pool's own threads, where it would wait for itself.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// for _ in 0..10 {
    ///     pool.execute(|| ())?;
    /// }
    /// pool.wait_idle();
    /// assert_eq!(pool.stats().completed, 10);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn wait_idle(&self) {
        assert!(
            !self.0.inner().on_own_thread(),
            "`wait_idle` on one of the pool's own threads would wait for itself"
        );
        shutdown::wait_idle(self.0.inner(), None);
    }

    /// As [`wait_idle`](Self::wait_idle), for at most `timeout`. Returns whether the pool became
    /// idle.
    ///
    /// On one of the pool's own threads it answers at once, and inside a task that is false.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::{sync::mpsc, time::Duration};
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let (release, gate) = mpsc::channel::<()>();
    /// pool.execute(move || _ = gate.recv())?;
    /// assert!(!pool.wait_idle_timeout(Duration::from_millis(1)));
    /// drop(release);
    /// assert!(pool.wait_idle_timeout(Duration::from_secs(60)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "awaitQuiescence")]
    pub fn wait_idle_timeout(&self, timeout: Duration) -> bool {
        shutdown::wait_idle(self.0.inner(), deadline_after(timeout))
    }

    /// As [`wait_idle`](Self::wait_idle), as a future. It is ready once the pool has been idle at
    /// any moment since its first poll, so a task of this pool must not wait for it.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// pool.execute(|| ())?;
    /// pool.idle().await;
    /// assert_eq!(pool.stats().completed, 1);
    /// # Ok(()) }
    /// ```
    pub fn idle(&self) -> Idle {
        Idle(Watch::new(self.pool()))
    }

    /// Refuses new tasks, cancels scheduled ones that are not due, and lets the rest finish. It
    /// does not wait for them.
    ///
    /// From then on a running task's own submits fail, and so do permits that are already held.
    /// A scope, an `invoke_*` or a `map` inside a task keeps working.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let accepted = pool.submit(|| 42)?;
    /// pool.shutdown();
    /// assert!(pool.submit(|| 43).is_err());
    /// assert_eq!(accepted.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn shutdown(&self) {
        shutdown::shutdown(self.pool());
    }

    /// Shuts down, asks the running tasks to [stop](crate::current), and hands back those that have
    /// not started: highest priority first, and oldest first within a workload.
    ///
    /// The tasks of a scope, an `invoke_*`, a `map` or a series are cancelled instead.
    /// A task of any pool that runs inside one of this pool's tasks is asked to stop too.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let queued = pool.submit(|| 42)?;
    /// let jobs = pool.shutdown_now();
    /// assert_eq!(jobs.len(), 1);
    /// drop(jobs);
    /// assert!(matches!(queued.join(), Err(TaskError::Cancelled)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "shutdownNow")]
    pub fn shutdown_now(&self) -> Vec<Job> {
        shutdown::shutdown_now(self.pool())
    }

    /// Blocks until the pool has terminated and its threads have exited, thread-local destructors
    /// included, and returns whether that happened within `timeout`.
    ///
    /// Inside one of the pool's own tasks or hooks it returns false at once.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::{time::Duration, sync::mpsc};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let (release, gate) = mpsc::channel::<()>();
    /// pool.execute(move || _ = gate.recv())?;
    /// pool.shutdown();
    /// assert!(!pool.await_termination(Duration::from_millis(1)));
    /// drop(release);
    /// assert!(pool.await_termination(Duration::MAX));
    /// # Ok(()) }
    /// ```
    #[doc(alias = "awaitTermination")]
    pub fn await_termination(&self, timeout: Duration) -> bool {
        shutdown::await_exit(self.0.inner(), deadline_after(timeout))
    }

    /// A future that is ready once the pool [has terminated](Self::is_terminated).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// pool.shutdown();
    /// pool.terminated().await;
    /// assert!(pool.is_terminated());
    /// # Ok(()) }
    /// ```
    pub fn terminated(&self) -> Terminated {
        Terminated(Watch::new(self.pool()))
    }

    /// Shuts down, and then waits as [`await_termination`](Self::await_termination) does, with no
    /// time limit. Inside one of the pool's own tasks or hooks it only shuts down.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let task = pool.submit(|| ())?;
    /// pool.close();
    /// assert!(task.is_finished());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn close(&self) {
        self.shutdown();
        shutdown::await_exit(self.0.inner(), None);
    }

    /// Whether the pool refuses new tasks.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// assert!(!pool.is_shutdown());
    /// pool.shutdown();
    /// assert!(pool.is_shutdown());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "isShutdown")]
    pub fn is_shutdown(&self) -> bool {
        shutdown::is_shutdown(self.pool())
    }

    /// Whether the pool is shut down and every task and hook has finished.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// pool.execute(|| ())?;
    /// pool.shutdown();
    /// assert!(!pool.is_terminated());
    /// driver.run();
    /// assert!(pool.is_terminated());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "isTerminated")]
    pub fn is_terminated(&self) -> bool {
        shutdown::is_terminated(self.pool())
    }
}

impl Deref for ThreadPoolExecutor {
    type Target = Workload;

    fn deref(&self) -> &Workload {
        &self.0
    }
}

impl fmt::Debug for ThreadPoolExecutor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPoolExecutor")
            .field("name", &self.name())
            .field("config", &self.config())
            .field("stats", &self.stats())
            .finish()
    }
}

/// A reference to a pool that does not keep it open.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let weak: WeakExecutor = pool.downgrade();
/// let active = pool.submit(move || weak.upgrade().map(|pool| pool.stats().active))?;
/// assert_eq!(active.join()?, Some(1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct WeakExecutor(Weak<Registry>);

impl WeakExecutor {
    /// The pool, unless every clone of it and of its workloads has been dropped.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let (weak, db) = (pool.downgrade(), pool.workload("db").build()?);
    /// drop(pool);
    /// assert!(weak.upgrade().is_some());
    /// drop(db);
    /// assert!(weak.upgrade().is_none());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn upgrade(&self) -> Option<ThreadPoolExecutor> {
        Some(ThreadPoolExecutor::new(&self.0.upgrade()?))
    }
}

/// The future of [`ThreadPoolExecutor::idle`]. It does not keep the pool open.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let task = pool.submit(|| ())?;
/// let idle: Idle = pool.idle();
/// tokio::spawn(idle).await?;
/// assert!(task.is_finished());
/// # Ok(()) }
/// ```
#[must_use = "futures do nothing unless polled"]
#[derive(Debug)]
pub struct Idle(Watch);

impl Future for Idle {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.0.poll_idle(cx.waker())
    }
}

/// The future of [`ThreadPoolExecutor::terminated`]. It does not keep the pool open.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let task = pool.submit(|| ())?;
/// let terminated: Terminated = pool.terminated();
/// drop(pool);
/// terminated.await;
/// assert!(task.is_finished());
/// # Ok(()) }
/// ```
#[must_use = "futures do nothing unless polled"]
#[derive(Debug)]
pub struct Terminated(Watch);

impl Future for Terminated {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.0.poll_terminated(cx.waker())
    }
}
