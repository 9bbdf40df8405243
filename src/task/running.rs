//! A task that is running, as users see it.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Scheduler, Source, TaskId, TaskInfo};

/// One run of a task on one of a pool's threads, as it was when the pool looked.
///
/// It comes from [`running`](crate::ThreadPoolExecutor::running) or
/// [`on_stuck`](crate::Builder::on_stuck). For a future, a run is one poll.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # use std::{sync::mpsc, time::Duration};
/// fn export(pool: &Workload, started: mpsc::Sender<()>) -> Result<TaskHandle<bool>, SubmitError> {
///     pool.task().name("orders.csv").submit(move || {
///         started.send(()).unwrap();
///         current::sleep(Duration::MAX).is_ok()
///     })
/// }
/// let pool = ThreadPoolExecutor::builder().name("io").build()?;
/// let (started, has_started) = mpsc::channel();
/// let handle = export(&pool, started)?;
/// has_started.recv()?;
///
/// let task = &pool.running()[0];
/// assert_eq!((task.info().name(), task.thread_name()), (Some("orders.csv"), Some("io-1")));
/// assert!(task.origin().ends_with("::export"));
/// task.cancel();
/// assert!(!handle.join()?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct RunningTask {
    pub(crate) pool: Weak<dyn Scheduler>,
    pub(crate) seen: Sighting,
}

/// A run as it was at one moment.
#[derive(Clone)]
pub(crate) struct Sighting {
    pub(crate) run: TaskId,
    pub(crate) info: TaskInfo,
    pub(crate) source: Source,
    pub(crate) thread_name: Option<Arc<str>>,
    pub(crate) elapsed: Duration,
}

impl RunningTask {
    /// Its name and its workload.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let db = pool.workload("db").build()?;
    /// let seen = db.task().name("vacuum").submit(move || pool.running())?.join()?;
    /// assert_eq!((seen[0].info().name(), seen[0].info().workload()), (Some("vacuum"), Some("db")));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn info(&self) -> &TaskInfo {
        &self.seen.info
    }

    /// The function that wrote its closure or future, such as `app::thumbs::resize`.
    ///
    /// It is taken from the [type's name](std::any::type_name), so it is for people to read. A
    /// `Box<dyn FnOnce()>` or a function pointer no longer says where it came from.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// fn census(pool: &ThreadPoolExecutor) -> Result<Vec<RunningTask>, TaskError> {
    ///     let same = pool.clone();
    ///     pool.submit(move || same.running())?.join()
    /// }
    /// assert!(census(&pool)?[0].origin().ends_with("::census"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn origin(&self) -> &str {
        self.seen.source.function()
    }

    /// The name of the thread that runs it.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().name("io").build()?;
    /// let same = pool.clone();
    /// let seen = pool.submit(move || same.running())?.join()?;
    /// assert_eq!(seen[0].thread_name(), Some("io-1"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn thread_name(&self) -> Option<&str> {
        self.seen.thread_name.as_deref()
    }

    /// How long it had been running when the pool looked.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::{thread, time::Duration};
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let same = pool.clone();
    /// let task = pool.submit(move || {
    ///     thread::sleep(Duration::from_millis(50));
    ///     same.running()[0].elapsed()
    /// })?;
    /// assert!(task.join()? >= Duration::from_millis(30));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn elapsed(&self) -> Duration {
        self.seen.elapsed
    }

    /// Asks this run to stop, as [`current::is_cancelled`](crate::current::is_cancelled) will tell it.
    ///
    /// If the run has ended, nothing happens. A periodic task goes on to its next run. A future is
    /// dropped as this poll ends.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).build()?;
    /// let same = pool.clone();
    /// let ended = pool.submit(move || same.running().remove(0))?.join()?;
    /// let later = pool.submit(move || {
    ///     ended.cancel();
    ///     current::is_cancelled()
    /// })?;
    /// assert!(!later.join()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn cancel(&self) {
        self.pool
            .upgrade()
            .inspect(|pool| pool.stop_run(self.seen.run));
    }
}

/// Two are equal if they show the same run, at whatever moments.
impl PartialEq for RunningTask {
    fn eq(&self, other: &Self) -> bool {
        self.seen.run == other.seen.run && self.pool.ptr_eq(&other.pool)
    }
}

impl Eq for RunningTask {}

impl fmt::Debug for RunningTask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunningTask")
            .field("name", &self.seen.info.name())
            .field("workload", &self.seen.info.workload())
            .field("origin", &self.origin())
            .field("thread_name", &self.thread_name())
            .field("elapsed", &self.seen.elapsed)
            .finish()
    }
}
