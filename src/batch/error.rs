//! Why a batch has no value.

use std::fmt;

use crate::error::TaskError;

/// Why one item of a batch has no value.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let result = pool.try_invoke_all([|| Err::<(), _>("no such user")]);
/// assert!(matches!(result, Err(BatchError::Failed("no such user"))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum BatchError<E> {
    /// Its closure returned this error.
    Failed(E),
    /// It panicked or never ran.
    Task(TaskError),
}

// A derived one would drop the formatter's flags, and with them `anyhow`'s chain of causes.
impl<E: fmt::Display> fmt::Display for BatchError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(error) => error.fmt(f),
            Self::Task(error) => error.fmt(f),
        }
    }
}

impl<E: fmt::Debug + fmt::Display> std::error::Error for BatchError<E> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Failed(_) => None,
            Self::Task(error) => error.source(),
        }
    }
}

/// No closure of [`Workload::invoke_any`](crate::Workload::invoke_any) succeeded.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let failed = pool.invoke_any([|| Err::<(), _>("down"); 2]).unwrap_err();
/// assert_eq!(failed.to_string(), "all 2 tasks failed, among them: down");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct AllFailed<E>(pub(super) Vec<BatchError<E>>);

impl<E> AllFailed<E> {
    /// Whether the time ran out before every closure had failed.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let failed = pool.invoke_any_timeout([|| Err::<(), _>("down")], Duration::from_secs(60));
    /// assert!(!failed.unwrap_err().timed_out());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn timed_out(&self) -> bool {
        (self.0.iter()).any(|error| matches!(error, BatchError::Task(TaskError::TimedOut)))
    }

    /// Each failure, in no particular order. It is empty if there were no closures.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let failed = pool.invoke_any([|| Err::<(), _>("down"); 3]).unwrap_err();
    /// assert_eq!(failed.errors().len(), 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn errors(&self) -> &[BatchError<E>] {
        &self.0
    }

    /// As [`errors`](Self::errors), by value.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let failed = pool.invoke_any([|| Err::<(), _>(503)]).unwrap_err();
    /// assert!(matches!(failed.into_errors().pop(), Some(BatchError::Failed(503))));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn into_errors(self) -> Vec<BatchError<E>> {
        self.0
    }
}

impl<E: fmt::Display> fmt::Display for AllFailed<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.first() {
            Some(_) if self.timed_out() => f.write_str("no task succeeded within the time limit"),
            Some(first) => write!(f, "all {} tasks failed, among them: {first}", self.0.len()),
            None => f.write_str("there was no task to run"),
        }
    }
}

impl<E: fmt::Debug + fmt::Display> std::error::Error for AllFailed<E> {}
