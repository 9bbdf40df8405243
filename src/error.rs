//! What can go wrong.

use std::time::Duration;
use std::{fmt, io};

use crate::unwind::Panic;

/// Why a task was not accepted. Its closure has been dropped and will never run, unless a
/// [`Refused`](crate::Refused) hands it back.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// pool.shutdown();
/// assert!(matches!(pool.submit(|| ()), Err(SubmitError::ShutDown)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[doc(alias = "RejectedExecutionException")]
pub enum SubmitError {
    /// The workload has no free place, or has [`max_scheduled`](crate::Builder::max_scheduled)
    /// scheduled tasks already. It is also the answer if the task would have run in its caller, and
    /// tasks are already nested too deeply on that thread.
    #[error("the pool has no room for the task")]
    Full,
    /// The pool has been shut down.
    #[error("the pool is shut down")]
    ShutDown,
    /// The task needed a new thread, and the thread could not start.
    #[error("a thread for the task could not start")]
    Spawn(#[source] io::Error),
    /// The task's weight is 0 or above its workload's `max_concurrency`, or the task is exclusive
    /// on the default workload of a pool that steals work.
    #[error(
        "invalid weight: use 1 up to the workload's max_concurrency, and a named workload for exclusive tasks if the pool steals work"
    )]
    InvalidWeight,
    /// A periodic task's period or delay is zero.
    #[error("the period of a periodic task is zero: give it a positive one")]
    ZeroPeriod,
    /// The task's [`tenant_shares`](crate::TaskBuilder::tenant_shares) are out of range.
    #[error("invalid tenant_shares: use 1 up to 10,000")]
    InvalidShares,
}

/// Which bound a task met when it found no place.
///
/// With `Tenant` and `OrderKey`, other tasks would still get in, which is HTTP's 429. The rest are 503.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// let status = |overload| match overload {
///     Overload::Tenant | Overload::OrderKey => 429,
///     _ => 503,
/// };
/// assert_eq!(status(Overload::MaxWait), 503);
/// assert_eq!(Overload::MaxWait.to_string(), "max_wait");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Overload {
    /// Every place of the workload is taken.
    Capacity,
    /// The task's tenant has its part of the queue, or of `max_wait`.
    Tenant,
    /// The tasks of its order key that are ahead of it would take longer than `max_wait`.
    OrderKey,
    /// It would wait longer than `max_wait` for a thread.
    MaxWait,
}

impl fmt::Display for Overload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Capacity => "capacity",
            Self::Tenant => "tenant",
            Self::OrderKey => "order_key",
            Self::MaxWait => "max_wait",
        })
    }
}

/// Why there is no place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Refusal {
    pub(crate) overload: Overload,
    /// When the same task could expect one, if the pool can tell.
    pub(crate) retry_after: Option<Duration>,
}

impl Refusal {
    pub(crate) const CAPACITY: Self = Self {
        overload: Overload::Capacity,
        retry_after: None,
    };

    pub(crate) fn after(overload: Overload, seconds: f64) -> Self {
        let retry_after = Duration::try_from_secs_f64(seconds).ok();
        Self {
            overload,
            retry_after,
        }
    }
}

/// An `io::Error` cannot be cloned, so the clone of `Spawn` keeps only its code, kind and text.
impl Clone for SubmitError {
    fn clone(&self) -> Self {
        match self {
            Self::Full => Self::Full,
            Self::ShutDown => Self::ShutDown,
            Self::Spawn(error) => Self::Spawn(match error.raw_os_error() {
                Some(code) => io::Error::from_raw_os_error(code),
                None => io::Error::new(error.kind(), error.to_string()),
            }),
            Self::InvalidWeight => Self::InvalidWeight,
            Self::ZeroPeriod => Self::ZeroPeriod,
            Self::InvalidShares => Self::InvalidShares,
        }
    }
}

/// Why a task has no value.
///
/// A [`SubmitError`] converts to it, so one function can use `?` on both `submit` and `join`.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let task = pool.submit(|| panic!("bad image"))?;
/// assert!(matches!(task.join(), Err(TaskError::Panicked(_))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[doc(alias = "ExecutionException")]
pub enum TaskError {
    /// The task panicked.
    #[error("the task panicked: {0}")]
    Panicked(Panic),
    /// The task was cancelled before it started.
    #[error("the task was cancelled before it started")]
    Cancelled,
    /// A rejection policy dropped the task.
    #[error("the task was discarded by a rejection policy")]
    Discarded,
    /// The task did not start by its deadline.
    #[error("the task did not start by its deadline")]
    Expired,
    /// The task could not be submitted.
    #[error("the task could not be submitted")]
    Refused(#[from] SubmitError),
    /// The task never ran, because the tasks that waited for it held its order key, or too much of
    /// its workload's or its tenant's limit for it ever to start. It counts as cancelled.
    #[error(
        "the task can never start, because the tasks that wait for it hold its order key or use up its limit: raise max_concurrency or the tenant's limit, or give it another key or workload"
    )]
    Deadlocked,
    /// The task had not finished when its batch ran out of time. It may still be running, and has
    /// then been asked to stop.
    #[error("the task did not finish within its batch's time limit")]
    TimedOut,
}

/// The task has been asked to stop. Returned by [`current::sleep`](crate::current::sleep).
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # use std::time::Duration;
/// fn wait_for_file() -> Result<(), Cancelled> {
///     loop {
///         current::sleep(Duration::from_secs(1))?;
///     }
/// }
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let task = pool.submit(wait_for_file)?;
/// task.cancel();
/// // It either never started, or stopped in its sleep.
/// assert!(matches!(task.join(), Err(TaskError::Cancelled) | Ok(Err(Cancelled { .. }))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the task was asked to stop")]
#[doc(alias = "InterruptedException")]
pub struct Cancelled;

/// A setting that cannot work. The message names the setting and how to mend it.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// let error = ThreadPoolExecutor::builder().max_threads(0).build().unwrap_err();
/// assert_eq!(error.to_string(), "max_threads is 0: set it between 1 and 32768");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} {problem}")]
pub struct ConfigError {
    field: &'static str,
    problem: String,
}

impl ConfigError {
    /// `problem` finishes a sentence that starts with the field's name.
    pub(crate) fn new(field: &'static str, problem: impl Into<String>) -> Self {
        let problem = problem.into();
        Self { field, problem }
    }

    /// For a `text` that spells no value of the field.
    pub(crate) fn unreadable(field: &'static str, text: &str, mend: &str) -> Self {
        Self::new(field, format!("is {text:?}: {mend}"))
    }

    /// Says whose setting it is.
    pub(crate) fn in_workload(mut self, name: &str) -> Self {
        self.problem = format!("{} (in workload {name:?})", self.problem);
        self
    }

    /// Says which tenant's setting it is.
    pub(crate) fn for_tenant(mut self, name: &str) -> Self {
        self.problem = format!("{} (for tenant {name:?})", self.problem);
        self
    }

    /// The name of the setting at fault, such as `"max_threads"`.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let error = "urgent".parse::<Priority>().unwrap_err();
    /// assert_eq!(error.field(), "priority");
    /// ```
    pub fn field(&self) -> &str {
        self.field
    }
}
