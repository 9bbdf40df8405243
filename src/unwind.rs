//! Keeping the panics of users' code away from the pool's.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::{fmt, mem};

/// A panic caught in a task.
///
/// Unlike a raw payload it is `Sync` and `Clone`, and dropping it never panics. Clones share one
/// payload, which goes to the first that [takes](Self::into_payload) it.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let error = pool.submit(|| panic!("bad image"))?.join().unwrap_err();
/// assert_eq!(error.to_string(), "the task panicked: bad image");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, thiserror::Error)]
#[error("{}", self.message().unwrap_or("(no message)"))]
pub struct Panic(Arc<Caught>);

struct Caught {
    message: Option<String>,
    /// The names of the task that panicked and of its workload.
    task: OnceLock<(Option<String>, Option<String>)>,
    /// The mutex is never held across a call, so loom need not see it.
    payload: parking_lot::Mutex<Option<Box<dyn Any + Send>>>,
}

impl Panic {
    /// The text given to `panic!`, or `None` if the payload is not a string.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let result = pool.submit(|| panic!("row {}", 7))?.join();
    /// let Err(TaskError::Panicked(panic)) = result else { unreachable!() };
    /// assert_eq!(panic.message(), Some("row 7"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn message(&self) -> Option<&str> {
        self.0.message.as_deref()
    }

    /// Goes on unwinding on this thread, with the [payload](Self::into_payload).
    ///
    /// # Panics
    ///
    /// Always.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::panic::{AssertUnwindSafe, catch_unwind, panic_any};
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let result = pool.submit(|| panic_any(7u8))?.join();
    /// let Err(TaskError::Panicked(panic)) = result else { unreachable!() };
    /// let payload = catch_unwind(AssertUnwindSafe(|| panic.resume())).unwrap_err();
    /// assert_eq!(payload.downcast_ref(), Some(&7u8));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn resume(self) -> ! {
        panic::resume_unwind(self.into_payload())
    }

    /// The value that the task panicked with. If a clone has taken that, it is this panic's text,
    /// as a `String`.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let result = pool.submit(|| std::panic::panic_any(7u8))?.join();
    /// let Err(TaskError::Panicked(panic)) = result else { unreachable!() };
    /// assert_eq!(panic.into_payload().downcast_ref(), Some(&7u8));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn into_payload(self) -> Box<dyn Any + Send> {
        let payload = self.0.payload.lock().take();
        payload.unwrap_or_else(|| Box::new(self.to_string()))
    }

    pub(crate) fn from_message(message: String) -> Self {
        caught(Box::new(message))
    }

    /// Notes whose panic it is, for [`log_task`](Self::log_task).
    pub(crate) fn blame(&self, task: Option<&str>, workload: Option<&str>) {
        (self.0.task).get_or_init(|| (task.map(Into::into), workload.map(Into::into)));
    }

    /// Logs a task's panic that no handle will deliver.
    pub(crate) fn log_task(&self) {
        let (task, workload) = self.0.task.get().cloned().unwrap_or_default();
        let panic = self.message();
        contain(
            "subscriber",
            || tracing::error!(target: "workyard", task, workload, panic, "task panicked"),
        );
    }

    /// Logs a panic that nobody will receive. `source` says what panicked.
    pub(crate) fn log(&self, source: &'static str) {
        // A subscriber that panics leaves nowhere to report to.
        let _ = catch(
            || tracing::error!(target: "workyard", source, panic = self.message(), "unhandled panic"),
        );
    }
}

impl Drop for Caught {
    fn drop(&mut self) {
        // A payload's destructor may panic with another such payload, without end, so only text
        // is trusted the second time.
        let payload = self.payload.get_mut().take();
        if let Err(second) = panic::catch_unwind(AssertUnwindSafe(|| drop(payload))) {
            if text_of(&*second).is_none() {
                mem::forget(second);
            }
            let _ = panic::catch_unwind(
                || tracing::error!(target: "workyard", "a panic payload's destructor panicked"),
            )
            .map_err(mem::forget);
        }
    }
}

impl fmt::Debug for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Panic").field(&self.message()).finish()
    }
}

fn text_of(payload: &(dyn Any + Send)) -> Option<&str> {
    let formatted = || payload.downcast_ref::<String>().map(String::as_str);
    payload.downcast_ref::<&str>().copied().or_else(formatted)
}

/// Unwind safety is the closure's author's concern, as it is with `thread::spawn`.
#[inline(always)]
pub(crate) fn catch<R>(f: impl FnOnce() -> R) -> Result<R, Panic> {
    panic::catch_unwind(AssertUnwindSafe(f)).map_err(caught)
}

#[cold]
fn caught(payload: Box<dyn Any + Send>) -> Panic {
    Panic(Arc::new(Caught {
        message: text_of(&*payload).map(str::to_owned),
        task: OnceLock::new(),
        payload: Some(payload).into(),
    }))
}

/// Runs users' code that has no caller to panic at. No lock may be held.
pub(crate) fn contain<R>(source: &'static str, f: impl FnOnce() -> R) -> Option<R> {
    catch(f).map_err(|panic| panic.log(source)).ok()
}

/// Drops a user's value. No lock may be held.
pub(crate) fn discard<T>(value: T) {
    contain("destructor", || drop(value));
}

/// Wakes a user's waker. No lock may be held.
pub(crate) fn wake(waker: Waker) {
    contain("waker", || waker.wake());
}

/// Emits a tracing event. A subscriber is users' code, so no lock may be held.
macro_rules! event {
    ($level:ident, $($fields:tt)+) => {{
        $crate::unwind::contain("subscriber", || {
            tracing::event!(target: "workyard", tracing::Level::$level, $($fields)+)
        });
    }};
}
pub(crate) use event;
