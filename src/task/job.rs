//! A task that has left the pool without starting.

use std::fmt;
use std::sync::Arc;

use super::{Host, Origin, TaskId, TaskInfo};
use crate::error::TaskError;

/// A task that has not started, as a [`RejectionHandler`](crate::RejectionHandler) or the caller of
/// [`shutdown_now`](crate::ThreadPoolExecutor::shutdown_now) gets it. It holds no place.
///
/// Running it or dropping it resolves its handle. A dropped job is
/// [`Discarded`](TaskError::Discarded) if it was rejected, and
/// [`Cancelled`](TaskError::Cancelled) if it was handed back.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
/// let task = pool.submit(|| 42)?;
/// let jobs: Vec<Job> = pool.shutdown_now();
/// assert!(!task.is_finished());
/// drop(jobs);
/// assert!(task.is_finished());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "Runnable")]
pub struct Job {
    /// The task stays with its pool, where a cancel or a deadline finds it. This is `None` once the
    /// job is consumed.
    task: Option<TaskId>,
    info: Box<TaskInfo>,
    host: Arc<dyn Host>,
    origin: Origin,
}

impl Job {
    pub(crate) fn new(task: TaskId, info: TaskInfo, host: Arc<dyn Host>, origin: Origin) -> Self {
        Self {
            task: Some(task),
            info: Box::new(info),
            host,
            origin,
        }
    }

    /// Runs the task on this thread, outside any limit, unless it has been cancelled or has expired.
    /// Its value or panic goes to its handle.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let task = pool.submit(|| 42)?;
    /// pool.shutdown_now().into_iter().for_each(Job::run);
    /// assert_eq!(task.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn run(mut self) {
        if let Some(task) = self.task.take() {
            self.host.run_job(task, self.origin);
        }
    }

    /// The task's name and workload.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// pool.task().name("invoice 17").execute(|| ())?;
    /// let unstarted = pool.shutdown_now();
    /// assert_eq!(unstarted[0].info().name(), Some("invoice 17"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn info(&self) -> &TaskInfo {
        &self.info
    }

    pub(crate) fn try_enqueue(mut self) -> Result<(), Self> {
        self.task = self
            .task
            .take()
            .and_then(|it| self.host.enqueue_job(it).err());
        self.task.map_or(Ok(()), |_| Err(self))
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Some(task) = self.task.take() {
            let error = match self.origin {
                Origin::Rejected => TaskError::Discarded,
                Origin::HandedBack => TaskError::Cancelled,
            };
            self.host.drop_job(task, error);
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("info", self.info())
            .finish_non_exhaustive()
    }
}
