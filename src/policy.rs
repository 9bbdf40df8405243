//! What to do with a task that finds no free place.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use crate::error::{ConfigError, Overload, Refusal, SubmitError};
use crate::spelling;
use crate::stats::Stats;
use crate::task::{Host, Job};

/// What a workload does with a task that finds no free place.
///
/// After shutdown no policy is consulted: the caller gets [`SubmitError::ShutDown`].
///
/// As text a policy is `"abort"`, `"caller-runs"`, `"discard"`, `"discard-oldest"` or `"block"`
/// with a time, such as `"block 250ms"`. Case, hyphens and underscores do not matter, and
/// `"block"` alone has no time limit. Two custom policies are equal if they share a handler.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # use std::thread;
/// let pool = ThreadPoolExecutor::builder().max_threads(1).queue_capacity(0).build()?;
/// let _only_place = pool.try_reserve()?;
/// assert!(matches!(pool.submit(|| 1), Err(SubmitError::Full)));
///
/// pool.set_rejection_policy(RejectionPolicy::CallerRuns);
/// assert_eq!(pool.submit(|| thread::current().id())?.join()?, thread::current().id());
///
/// pool.set_rejection_policy("discard".parse()?);
/// assert!(matches!(pool.submit(|| 3)?.join(), Err(TaskError::Discarded)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum RejectionPolicy {
    /// Refuses the task with [`SubmitError::Full`]. The default.
    #[default]
    #[doc(alias = "AbortPolicy")]
    Abort,
    /// Runs the task now, on the submitter's thread. A panic goes to the handle.
    ///
    /// Where that would block an async caller, break a workload's limit or run a driven pool's task
    /// off its thread, the submitter waits for a place instead; one of the pool's own threads
    /// must not block, and gets [`SubmitError::Full`].
    ///
    /// It is also `Full` once nested tasks use about twice the thread's stack size. Plain `submit`
    /// holds up an async thread under this policy, so use `submit_async` there.
    #[doc(alias = "CallerRunsPolicy")]
    CallerRuns,
    /// Drops the task. The submit succeeds, and the handle says
    /// [`Discarded`](crate::TaskError::Discarded).
    #[doc(alias = "DiscardPolicy")]
    Discard,
    /// Discards the oldest queued task of the workload's lowest priority, and gives its place to
    /// the new one. It spares tasks of higher priority than the new one, those of a scope, an
    /// `invoke_*`, a `map` or a series, and those in a thread's own deque. If that leaves none, or the queue's
    /// capacity is 0 and a thread is free, it discards the new one.
    #[doc(alias = "DiscardOldestPolicy")]
    DiscardOldest,
    /// Waits this long for a place, first come, first served, and then refuses the task with
    /// [`SubmitError::Full`]. On one of the pool's own threads it acts as `CallerRuns`.
    ///
    /// Plain `submit` blocks an async thread too, so use `submit_async` there.
    Block(Duration),
    /// Hands the task to your own code. See [`RejectionPolicy::custom`].
    Custom(Arc<dyn RejectionHandler>),
}

impl RejectionPolicy {
    /// A policy that calls `handler`, as [`RejectionHandler::rejected`] describes.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).queue_capacity(0).build()?;
    /// let (spill, spilled) = mpsc::channel();
    /// pool.set_rejection_policy(RejectionPolicy::custom(move |job, _| {
    ///     spill.send(job).map_err(|_| SubmitError::Full)
    /// }));
    /// let _only_place = pool.try_reserve()?;
    /// let task = pool.submit(|| 42)?;
    /// spilled.recv()?.run();
    /// assert_eq!(task.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn custom(
        handler: impl Fn(Job, &Rejection<'_>) -> Result<(), SubmitError> + Send + Sync + 'static,
    ) -> Self {
        Self::Custom(Arc::new(FnHandler(handler)))
    }
}

impl PartialEq for RejectionPolicy {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Block(a), Self::Block(b)) => a == b,
            (Self::Custom(a), Self::Custom(b)) => Arc::ptr_eq(a, b),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl Eq for RejectionPolicy {}

impl fmt::Debug for RejectionPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Abort => f.write_str("Abort"),
            Self::CallerRuns => f.write_str("CallerRuns"),
            Self::Discard => f.write_str("Discard"),
            Self::DiscardOldest => f.write_str("DiscardOldest"),
            Self::Block(time) => f.debug_tuple("Block").field(time).finish(),
            Self::Custom(_) => f.write_str("Custom(..)"),
        }
    }
}

impl fmt::Display for RejectionPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Abort => f.pad("abort"),
            Self::CallerRuns => f.pad("caller-runs"),
            Self::Discard => f.pad("discard"),
            Self::DiscardOldest => f.pad("discard-oldest"),
            Self::Block(time) => f.pad(&format!("block {}", spelling::format_duration(*time))),
            Self::Custom(_) => f.pad("custom"),
        }
    }
}

impl FromStr for RejectionPolicy {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let fail = |mend: &str| ConfigError::unreadable("rejection_policy", text, mend);
        let block = text.trim().split_at_checked("block".len());
        if let Some((_, time)) = block.filter(|(word, _)| spelling::spells(word, "block")) {
            return match time.trim_matches([' ', '(', ')', ':', '=', '_']) {
                "" => Ok(Self::Block(Duration::MAX)),
                time => spelling::parse_duration(time)
                    .map(Self::Block)
                    .map_err(|error| fail(&format!("{error}; write a time as in \"block 250ms\""))),
            };
        }
        [
            Self::Abort,
            Self::CallerRuns,
            Self::Discard,
            Self::DiscardOldest,
        ]
        .into_iter()
        .find(|policy| spelling::spells(text, &policy.to_string()))
        .ok_or_else(|| fail("use abort, caller-runs, discard, discard-oldest, or block and a time"))
    }
}

/// A rejection policy of your own.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # use std::sync::Arc;
/// struct KeepAudits;
///
/// impl RejectionHandler for KeepAudits {
///     fn rejected(&self, job: Job, _: &Rejection<'_>) -> Result<(), SubmitError> {
///         if job.info().name() != Some("audit") {
///             return Err(SubmitError::Full);
///         }
///         job.run();
///         Ok(())
///     }
/// }
///
/// let pool = ThreadPoolExecutor::builder().max_threads(1).queue_capacity(0).build()?;
/// pool.set_rejection_policy(RejectionPolicy::Custom(Arc::new(KeepAudits)));
/// let _only_place = pool.try_reserve()?;
/// assert!(pool.task().name("audit").execute(|| ()).is_ok());
/// assert!(pool.execute(|| ()).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "RejectedExecutionHandler")]
pub trait RejectionHandler: Send + Sync + 'static {
    /// Decides the fate of a job that found no free place: run it, keep it, queue it, or drop it,
    /// which resolves its handle as [`Discarded`](crate::TaskError::Discarded).
    ///
    /// It is called on the submitter's thread with no lock held, so it may use the pool. A panic
    /// in it reaches the submitter.
    ///
    /// # Errors
    ///
    /// Whatever error it returns is the submit's.
    fn rejected(&self, job: Job, rejection: &Rejection<'_>) -> Result<(), SubmitError>;
}

struct FnHandler<F>(F);

impl<F> RejectionHandler for FnHandler<F>
where
    F: Fn(Job, &Rejection<'_>) -> Result<(), SubmitError> + Send + Sync + 'static,
{
    fn rejected(&self, job: Job, rejection: &Rejection<'_>) -> Result<(), SubmitError> {
        (self.0)(job, rejection)
    }
}

/// A [`RejectionHandler`]'s view of the workload that is full.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// let pool = ThreadPoolExecutor::builder().max_threads(1).queue_capacity(0).build()?;
/// pool.set_rejection_policy(RejectionPolicy::custom(|job, rejection: &Rejection<'_>| {
///     rejection.try_enqueue(job).map_err(|_| SubmitError::Full)
/// }));
/// let _only_place = pool.try_reserve()?;
/// assert!(matches!(pool.execute(|| ()), Err(SubmitError::Full)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Rejection<'a> {
    pub(crate) host: &'a dyn Host,
    pub(crate) refusal: Refusal,
}

impl Rejection<'_> {
    /// Which bound the task met.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).queue_capacity(0).build()?;
    /// let _only_place = pool.try_reserve()?;
    /// pool.set_rejection_policy(RejectionPolicy::custom(|_job, rejection| {
    ///     assert_eq!(rejection.overload(), Some(Overload::Capacity));
    ///     assert_eq!(rejection.retry_after(), None);
    ///     Err(SubmitError::Full)
    /// }));
    /// assert!(pool.execute(|| ()).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn overload(&self) -> Option<Overload> {
        Some(self.refusal.overload)
    }

    /// When the same task could expect a place, if the pool can tell. [`overload`](Self::overload) has
    /// an example.
    pub fn retry_after(&self) -> Option<Duration> {
        self.refusal.retry_after
    }

    /// The workload's figures, as they are now.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let (pool, _driver) = ThreadPoolExecutor::builder().queue_capacity(1).build_driven()?;
    /// let (log, backlog) = mpsc::channel();
    /// pool.set_rejection_policy(RejectionPolicy::custom(move |_, rejection| {
    ///     log.send(rejection.stats().queued).unwrap();
    ///     Ok(())
    /// }));
    /// (0..3).try_for_each(|_| pool.execute(|| ()))?;
    /// assert_eq!(backlog.try_recv()?, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn stats(&self) -> Stats {
        self.host.stats()
    }

    /// Queues `job` in the workload that it was submitted to, if a place is free by now. It
    /// consults no policy.
    ///
    /// # Errors
    ///
    /// Gives the job back if there is no place, the pool is shut down or no thread can start.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::Mutex;
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).queue_capacity(0).build()?;
    /// let spare = Mutex::new(Some(pool.try_reserve()?));
    /// pool.set_rejection_policy(RejectionPolicy::custom(move |job, rejection| {
    ///     drop(spare.lock().unwrap().take()); // frees a place
    ///     rejection.try_enqueue(job).map_err(|_| SubmitError::Full)
    /// }));
    /// assert_eq!(pool.submit(|| 42)?.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_enqueue(&self, job: Job) -> Result<(), Job> {
        job.try_enqueue()
    }
}

impl fmt::Debug for Rejection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rejection")
            .field("stats", &self.stats())
            .finish()
    }
}
