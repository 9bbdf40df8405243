//! The task that is running on this thread.
//!
//! Nothing can interrupt a running closure. A long task instead asks now and then whether it is
//! still wanted. It is not after its handle's [`cancel`](crate::TaskHandle::cancel), after
//! [`shutdown_now`](crate::ThreadPoolExecutor::shutdown_now), once its batch is cancelled, or
//! past its [`run_within`](crate::TaskBuilder::run_within).
//! Outside a task, nothing is ever cancelled.

use std::time::Duration;

use super::context;
#[doc(no_inline)]
pub use crate::error::Cancelled;
use crate::sync::{deadline_after, earlier};

/// Whether the running task has been asked to stop.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # use std::{sync::mpsc, thread};
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let (started, running) = mpsc::channel();
/// let task = pool.submit(move || {
///     started.send(()).unwrap();
///     while !current::is_cancelled() {
///         thread::yield_now(); // a slice of the work
///     }
///     "stopped early"
/// })?;
/// running.recv()?;
/// task.cancel();
/// assert_eq!(task.join()?, "stopped early");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "isInterrupted")]
pub fn is_cancelled() -> bool {
    context::cancellation().is_some_and(|(token, pool)| token.is_cancelled(|| pool.now()))
}

/// Sleeps for `time`, or until the running task is asked to stop.
///
/// # Errors
///
/// [`Cancelled`], at once, if the task has been or is asked to stop.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # use std::{time::Duration, sync::mpsc};
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let (started, running) = mpsc::channel();
/// let task = pool.submit(move || {
///     started.send(()).unwrap();
///     current::sleep(Duration::from_secs(3600))
/// })?;
/// running.recv()?;
/// pool.shutdown_now();
/// assert!(task.join()?.is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn sleep(time: Duration) -> Result<(), Cancelled> {
    let Some((token, pool)) = context::cancellation() else {
        std::thread::sleep(time);
        return Ok(());
    };
    token.block_until(earlier(deadline_after(time), token.stop_by()), |_| false);
    match token.is_cancelled(|| pool.now()) {
        true => Err(Cancelled),
        false => Ok(()),
    }
}
