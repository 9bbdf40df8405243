//! What users' code may know about a task.

use std::sync::Arc;
use std::time::Duration;

use super::Runner;
use crate::unwind::Panic;

/// What hooks and rejection handlers may know about a task.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # use std::sync::mpsc;
/// let (log, seen) = mpsc::channel::<TaskInfo>();
/// let pool = ThreadPoolExecutor::builder()
///     .before_task(move |info| log.send(info.clone()).unwrap())
///     .build()?;
/// pool.workload("db").build()?.task().name("vacuum").execute(|| ())?;
/// let info = seen.recv()?;
/// assert_eq!((info.workload(), info.name()), (Some("db"), Some("vacuum")));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct TaskInfo {
    pub(crate) name: Option<String>,
    pub(crate) workload: Option<Arc<str>>,
    pub(crate) tenant: Option<Arc<str>>,
    pub(crate) tenant_shares: Option<u32>,
    /// The shares that came with the parent's tenant, and that go if the task chooses another.
    pub(crate) inherited_shares: Option<u32>,
    /// The rest is set only in the copy that describes one run.
    pub(crate) runner: Runner,
    pub(crate) panic: Option<Panic>,
    pub(crate) waited: Option<Duration>,
    pub(crate) ran: Option<Duration>,
}

impl TaskInfo {
    pub(crate) fn new(name: Option<String>, workload: Option<Arc<str>>) -> Self {
        Self {
            name,
            workload,
            runner: Runner::Pool,
            panic: None,
            tenant: None,
            tenant_shares: None,
            inherited_shares: None,
            waited: None,
            ran: None,
        }
    }

    #[inline]
    pub(crate) fn shares(&self) -> Option<u32> {
        self.tenant_shares.or(self.inherited_shares)
    }

    /// The name given with [`TaskBuilder::name`](crate::TaskBuilder::name), if any.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// pool.execute(|| ())?;
    /// assert_eq!(pool.shutdown_now()[0].info().name(), None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The name of the task's workload, or `None` for the pool's default one.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// pool.workload("db").build()?.execute(|| ())?;
    /// assert_eq!(pool.shutdown_now()[0].info().workload(), Some("db"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn workload(&self) -> Option<&str> {
        self.workload.as_deref()
    }

    /// The name of its tenant, if that was given by [`named_tenant`](crate::TaskBuilder::named_tenant).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// pool.task().named_tenant("acme").execute(|| ())?;
    /// assert_eq!(pool.shutdown_now()[0].info().tenant(), Some("acme"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }

    /// How long this run or poll was queued, once it has begun.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::{sync::mpsc, time::Duration};
    /// let (log, times) = mpsc::channel();
    /// let (pool, driver) = ThreadPoolExecutor::builder()
    ///     .after_task(move |task| log.send((task.waited(), task.ran())).unwrap())
    ///     .manual_clock()
    ///     .build_driven()?;
    /// let second = Duration::from_secs(1);
    /// pool.execute(move || current::sleep(second).unwrap())?;
    /// pool.execute(|| ())?;
    /// driver.run_pending();
    /// assert_eq!(times.recv()?, (Some(Duration::ZERO), Some(second)));
    /// assert_eq!(times.recv()?, (Some(second), Some(Duration::ZERO)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn waited(&self) -> Option<Duration> {
        self.waited
    }

    /// How long this run or poll took, once it has ended. [`waited`](Self::waited) has an example.
    pub fn ran(&self) -> Option<Duration> {
        self.ran
    }

    /// In [`after_task`](crate::Builder::after_task), the panic that ended the task, or `None` if
    /// it returned. There, [`current::is_cancelled`](crate::current::is_cancelled) says whether it
    /// was asked to stop.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let (log, failures) = mpsc::channel();
    /// let pool = ThreadPoolExecutor::builder()
    ///     .after_task(move |task| log.send(task.panic().is_some()).unwrap())
    ///     .build()?;
    /// pool.execute(|| panic!("bad image"))?;
    /// assert!(failures.recv()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn panic(&self) -> Option<&Panic> {
        self.panic.as_ref()
    }

    /// In a hook, whether the task runs outside the pool: in its submitter, by a rejection policy,
    /// or in the caller of [`Job::run`](crate::Job::run).
    ///
    /// The thread is then in the middle of other work, so a hook should not clear its locals.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let (log, in_caller) = mpsc::channel();
    /// let pool = ThreadPoolExecutor::builder()
    ///     .max_threads(1)
    ///     .queue_capacity(0)
    ///     .before_task(move |task| log.send(task.runs_in_caller()).unwrap())
    ///     .build()?;
    /// let _only_place = pool.try_reserve()?;
    /// pool.task().rejection_policy(RejectionPolicy::CallerRuns).execute(|| ())?;
    /// assert!(in_caller.recv()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn runs_in_caller(&self) -> bool {
        matches!(self.runner, Runner::Caller(_))
    }

    /// In a hook, whether the task runs inside a `join` or a batch that waits for it. That thread,
    /// too, is in the middle of other work.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let (log, in_waiter) = mpsc::channel();
    /// let (pool, driver) = ThreadPoolExecutor::builder()
    ///     .before_task(move |task| log.send(task.runs_in_waiter()).unwrap())
    ///     .build_driven()?;
    /// pool.submit(|| ())?.join()?;
    /// assert!(in_waiter.recv()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn runs_in_waiter(&self) -> bool {
        self.runner == Runner::Waiter
    }
}
