//! Taking a place before there is a task to put in it.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::error::SubmitError;
use crate::pool::{Acquire, Reservation};
use crate::sync::deadline_after;
use crate::workload::Workload;

impl Workload {
    /// Takes a place now, without consulting the rejection policy.
    ///
    /// # Errors
    ///
    /// [`SubmitError::Full`] if none is free or others are waiting for one, and
    /// [`SubmitError::ShutDown`] after shutdown.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).queue_capacity(0).build()?;
    /// let permit = pool.try_reserve()?;
    /// assert!(matches!(pool.try_reserve(), Err(SubmitError::Full)));
    /// drop(permit);
    /// assert!(pool.try_reserve().is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_reserve(&self) -> Result<Permit, SubmitError> {
        Reservation::try_new(self.inner()).map(Permit)
    }

    /// Waits for a place, without consulting the rejection policy. Waiters are served in the order
    /// of their first poll.
    ///
    /// While there is room it is ready at once, so a loop of these never yields to the runtime. A
    /// future that does not collect its place within 250 ms loses it to others, but keeps its
    /// position if it is polled again.
    ///
    /// # Errors
    ///
    /// The future gives [`SubmitError::ShutDown`] if the pool is or gets shut down.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let permit = pool.reserve().await?;
    /// assert_eq!(permit.submit(|| 42)?.await?, 42);
    /// # Ok(()) }
    /// ```
    pub fn reserve(&self) -> Reserve {
        Reserve(Acquire::for_future(self.inner()))
    }

    /// As [`reserve`](Self::reserve), but blocks this thread, for at most `timeout`.
    ///
    /// On one of the pool's own threads it is [`try_reserve`](Self::try_reserve), because the place
    /// that it would wait for may be that thread's own.
    ///
    /// # Errors
    ///
    /// [`SubmitError::Full`] if no place comes in time, and [`SubmitError::ShutDown`] if the pool is
    /// or gets shut down.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).queue_capacity(0).build()?;
    /// let first = pool.submit(|| ())?;
    /// let permit = pool.reserve_blocking(Duration::MAX)?;
    /// assert!(first.is_finished());
    /// assert!(matches!(pool.reserve_blocking(Duration::ZERO), Err(SubmitError::Full)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn reserve_blocking(&self, timeout: Duration) -> Result<Permit, SubmitError> {
        Reservation::wait(self.inner(), deadline_after(timeout)).map(Permit)
    }
}

/// A place in a workload, so that one task is sure not to find it full.
///
/// Dropping it frees the place. It neither keeps the pool open nor holds termination up.
/// After shutdown, even a graceful one, submitting through it fails.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let permit = pool.try_reserve()?;
/// let upload = vec![0u8; 1024]; // read only once there is room for it
/// assert_eq!(permit.submit(move || upload.len())?.join()?, 1024);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a permit gives its place back"]
pub struct Permit(pub(crate) Reservation);

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").finish_non_exhaustive()
    }
}

/// The future of [`Workload::reserve`]. Dropping it leaves the line and loses no place.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # use std::time::Duration;
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let pool = ThreadPoolExecutor::builder().max_threads(1).queue_capacity(0).build()?;
/// let held = pool.try_reserve()?;
/// let waiting: Reserve = pool.reserve();
/// assert!(tokio::time::timeout(Duration::from_millis(1), waiting).await.is_err());
/// drop(held);
/// assert!(pool.reserve().await.is_ok());
/// # Ok(()) }
/// ```
#[must_use = "futures do nothing unless polled"]
pub struct Reserve(pub(crate) Acquire);

impl Future for Reserve {
    type Output = Result<Permit, SubmitError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll(cx.waker()).map_ok(Permit)
    }
}

impl fmt::Debug for Reserve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reserve").finish_non_exhaustive()
    }
}
