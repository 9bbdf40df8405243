//! Cancelling a task without its handle.

use std::fmt;
use std::sync::Arc;

use super::{Cancel, Host, Runnable};
use crate::error::TaskError;

/// Cancels one task while its handle is being joined or awaited elsewhere, or is gone.
///
/// It keeps neither the task's result nor the pool alive, and dropping it does nothing.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # use std::time::Duration;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let task = pool.submit(|| current::sleep(Duration::MAX))?;
/// let canceller: Canceller = task.canceller();
/// std::thread::spawn(move || canceller.cancel());
/// // It either never started, or stopped in its sleep.
/// assert!(matches!(task.join(), Err(TaskError::Cancelled) | Ok(Err(_))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[doc(alias = "AbortHandle")]
pub struct Canceller {
    task: Arc<dyn Runnable>,
    host: Arc<dyn Host>,
}

impl Canceller {
    pub(super) fn new(task: Arc<dyn Runnable>, host: Arc<dyn Host>) -> Self {
        Self { task, host }
    }

    /// As [`TaskHandle::cancel`](crate::TaskHandle::cancel): true if this call kept the task from
    /// starting.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let canceller = pool.submit(|| 42)?.canceller();
    /// assert!(canceller.cancel());
    /// assert_eq!(driver.run_pending(), 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn cancel(&self) -> bool {
        self.host.cancel(&*self.task, TaskError::Cancelled) == Cancel::Prevented
    }
}

impl fmt::Debug for Canceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Canceller")
            .field("finished", &self.task.state().is_done())
            .finish_non_exhaustive()
    }
}
