//! Giving a closure back to its submitter when it is not accepted.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use parking_lot::Mutex;

use crate::error::{Overload, Refusal, SubmitError, TaskError};
use crate::pool::Denied;

/// A closure that [`Workload::try_submit`](crate::Workload::try_submit) did not accept, and why.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// pool.shutdown();
/// let refused = pool.try_submit(|| 42).unwrap_err();
/// assert_eq!(refused.to_string(), "the pool is shut down");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Refused<F> {
    /// The mutex is never locked: it is here to make the error `Sync`.
    f: Mutex<Box<F>>,
    error: SubmitError,
    refusal: Option<Refusal>,
}

impl<F> Refused<F> {
    pub(crate) fn new(f: Box<F>, Denied { error, refusal }: Denied) -> Self {
        let f = Mutex::new(f);
        Self { f, error, refusal }
    }

    /// The closure, which has not run.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// pool.shutdown();
    /// let f = pool.try_submit(|| 42).unwrap_err().into_inner();
    /// assert_eq!(f(), 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn into_inner(self) -> F {
        *self.f.into_inner()
    }

    /// Why it was not accepted.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// pool.shutdown();
    /// let refused = pool.try_submit(|| 42).unwrap_err();
    /// assert!(matches!(refused.error(), SubmitError::ShutDown));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn error(&self) -> &SubmitError {
        &self.error
    }

    /// Which bound the task met, if the error is [`SubmitError::Full`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).queue_capacity(0).build()?;
    /// let _only_place = pool.try_reserve()?;
    /// assert_eq!(pool.try_submit(|| ()).unwrap_err().overload(), Some(Overload::Capacity));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn overload(&self) -> Option<Overload> {
        Some(self.refusal?.overload)
    }

    /// When the same task could expect a place, if the pool can tell.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).queue_capacity(0).build()?;
    /// let _only_place = pool.try_reserve()?;
    /// // Nothing says when a permit will be used.
    /// assert_eq!(pool.try_submit(|| ()).unwrap_err().retry_after(), None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn retry_after(&self) -> Option<Duration> {
        self.refusal?.retry_after
    }
}

/// Drops the closure.
impl<F> From<Refused<F>> for SubmitError {
    fn from(refused: Refused<F>) -> Self {
        refused.error
    }
}

/// Drops the closure.
impl<F> From<Refused<F>> for TaskError {
    fn from(refused: Refused<F>) -> Self {
        Self::Refused(refused.error)
    }
}

impl<F> fmt::Debug for Refused<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refused")
            .field("error", &self.error)
            .finish_non_exhaustive()
    }
}

impl<F> fmt::Display for Refused<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<F> Error for Refused<F> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.error.source()
    }
}
