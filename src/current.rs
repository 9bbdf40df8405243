//! The task that is running on this thread.
//!
//! Nothing can interrupt a running closure. A long task instead asks now and then whether it is
//! still wanted. It is not after its handle's [`cancel`](crate::TaskHandle::cancel), after
//! [`shutdown_now`](crate::ThreadPoolExecutor::shutdown_now), once its batch is cancelled, or
//! past its [`run_within`](crate::TaskBuilder::run_within) or
//! [`finish_within`](crate::TaskBuilder::finish_within).
//! Outside a task, nothing is ever cancelled.

use std::time::Duration;

#[doc(no_inline)]
pub use crate::error::Cancelled;
use crate::pool::Owner;
use crate::sync::earlier;
#[doc(no_inline)]
pub use crate::task::CancelGuard;
use crate::task::context;
use crate::workload::Workload;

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
    pool.sleep(
        earlier(pool.now().checked_add(time), token.stop_by()),
        &token,
    );
    match token.is_cancelled(|| pool.now()) {
        true => Err(Cancelled),
        false => Ok(()),
    }
}

/// The time until the running task's earliest deadline, if it has one: its own, its batch's, or that of
/// the task whose batch it is in. Pass it on as the timeout of a blocking call.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # use std::time::Duration;
/// let (pool, driver) = ThreadPoolExecutor::builder().manual_clock().build_driven()?;
/// let task = pool.task().finish_within(Duration::from_secs(5)).submit(|| {
///     current::sleep(Duration::from_secs(2)).unwrap();
///     current::time_left()
/// })?;
/// assert_eq!(task.join()?, Some(Duration::from_secs(3)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn time_left() -> Option<Duration> {
    let (token, pool) = context::cancellation()?;
    Some(token.due_by()? - pool.now())
}

/// Calls `f` once, as soon as the running task is asked to stop for any reason, or at once if it has been.
///
/// It is how a task gets out of a blocking call: `f` closes the socket, or interrupts the query. It runs
/// on the thread that asks, or on the pool's timer at a deadline, so it should be quick. A future may keep
/// the guard across an `.await`. Outside a task, `f` is never called.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # use std::{sync::mpsc, time::Duration};
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let task = pool.task().run_within(Duration::from_millis(5)).submit(|| {
///     let (interrupt, call) = mpsc::channel();
///     let _guard = current::on_cancel(move || interrupt.send("interrupted").unwrap());
///     call.recv()
/// })?;
/// assert_eq!(task.join()??, "interrupted");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn on_cancel(f: impl FnOnce() + Send + 'static) -> CancelGuard {
    CancelGuard::new(context::cancellation(), Box::new(f))
}

/// The running task's workload. It is `None` outside a task, and once every clone of the pool and of its
/// workloads has been dropped.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let db = pool.workload("db").build()?;
/// let name = db.submit(|| current::workload().unwrap().name().to_owned())?;
/// assert_eq!(name.join()?, "db");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn workload() -> Option<Workload> {
    Owner::current().map(Workload::new)
}
