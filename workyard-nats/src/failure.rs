//! A handler's word on whether and when to retry.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use crate::error::HandlerError;

/// A handler's error, with what the worker should do about it.
///
/// It has the text of the error that it wraps. The worker also finds it among the sources of another
/// error.
///
/// # Examples
///
/// ```
/// use workyard_nats::{Failure, HandlerError, Message};
///
/// fn resize(message: &Message) -> Result<(), HandlerError> {
///     let text = str::from_utf8(message.payload()).map_err(Failure::permanent)?;
///     let _size: u32 = text.parse().map_err(Failure::permanent)?;
///     Ok(())
/// }
/// let error = resize(&Message::new("jobs.resize", "huge")).unwrap_err();
/// assert!(error.downcast_ref::<Failure>().is_some_and(Failure::is_permanent));
/// ```
#[derive(Debug)]
pub struct Failure {
    error: HandlerError,
    advice: Advice,
}

/// When a failed job should run again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Advice {
    BackOff,
    After(Duration),
    Never,
}

impl Failure {
    /// No retry could help, so the job becomes a dead letter at once.
    pub fn permanent(error: impl Into<HandlerError>) -> Self {
        Self {
            error: error.into(),
            advice: Advice::Never,
        }
    }

    /// The job comes back after `delay`, of at most a year, in place of the back-off. It still uses
    /// one of its attempts.
    ///
    /// # Examples
    ///
    /// ```
    /// # use std::time::Duration;
    /// let failure = workyard_nats::Failure::retry_after(Duration::from_secs(30), "rate limited");
    /// assert_eq!(failure.delay(), Some(Duration::from_secs(30)));
    /// assert_eq!(failure.to_string(), "rate limited");
    /// ```
    pub fn retry_after(delay: Duration, error: impl Into<HandlerError>) -> Self {
        Self {
            error: error.into(),
            advice: Advice::After(delay),
        }
    }

    /// Whether it was made by [`permanent`](Self::permanent).
    pub fn is_permanent(&self) -> bool {
        self.advice == Advice::Never
    }

    /// The delay that was given to [`retry_after`](Self::retry_after).
    pub fn delay(&self) -> Option<Duration> {
        match self.advice {
            Advice::After(delay) => Some(delay),
            Advice::BackOff | Advice::Never => None,
        }
    }

    pub(crate) fn advice(&self) -> Advice {
        self.advice
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl Error for Failure {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.error.source()
    }
}
