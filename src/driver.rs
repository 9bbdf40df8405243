//! A pool whose tasks run on a thread that the user owns.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use crate::pool::{DriverLoop, Pool};

/// Runs the tasks of a [driven](crate::Builder::build_driven) pool: in a UI's loop, or in a test.
///
/// It does not keep the pool open. Dropping it is
/// [`shutdown_now`](crate::ThreadPoolExecutor::shutdown_now), and cancels what is queued.
///
/// # Examples
///
/// The pool may go to another thread:
///
/// ```
/// # use workyard::*;
/// # use std::thread;
/// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
/// thread::spawn(move || drop(pool)).join().unwrap();
/// assert_eq!(driver.run_pending(), 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// The driver may not, because it is not `Send`:
///
/// ```compile_fail,E0277
/// # use workyard::*;
/// # use std::thread;
/// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
/// thread::spawn(move || drop(driver)).join().unwrap();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping the driver shuts its pool down"]
pub struct Driver {
    inner: DriverLoop,
    _not_send: PhantomData<*const ()>,
}

impl Driver {
    pub(crate) fn new(pool: &Arc<Pool>) -> Self {
        Self {
            inner: DriverLoop::new(Arc::clone(pool)),
            _not_send: PhantomData,
        }
    }

    /// Runs the tasks that are queued now, and returns how many ran. Tasks that they submit wait
    /// for the next call. Inside one of those tasks it does nothing.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let same = pool.clone();
    /// pool.execute(move || same.execute(|| ()).unwrap())?;
    /// assert_eq!(driver.run_pending(), 1); // the outer task
    /// assert_eq!(driver.run_pending(), 1); // the one that it submitted
    /// assert_eq!(driver.run_pending(), 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn run_pending(&self) -> usize {
        self.inner.run_pending()
    }

    /// Moves a [manual clock](crate::Builder::manual_clock) on by `time`, and runs everything as it comes due, in
    /// order, with whatever those tasks submit. Returns how many runs it made.
    ///
    /// # Panics
    ///
    /// If the pool has no manual clock.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// let (pool, driver) = ThreadPoolExecutor::builder().manual_clock().build_driven()?;
    /// let hour = Duration::from_secs(3600);
    /// pool.schedule_at_fixed_rate(hour, hour, || ())?;
    /// assert_eq!(driver.advance(24 * hour), 24);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn advance(&self, time: Duration) -> usize {
        self.inner.advance(time)
    }

    /// Runs tasks as they come, until the pool is shut down and has none left.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::thread;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let client = thread::spawn(move || pool.submit(|| 6 * 7).unwrap().join());
    /// driver.run(); // until the client drops the pool
    /// assert_eq!(client.join().unwrap()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn run(&self) {
        self.inner.run();
    }

    /// Calls `f` whenever [`run_pending`](Self::run_pending) should be called: when work arrives or
    /// is there already, and at shutdown. Tasks that arrive before the next `run_pending` share a
    /// call.
    ///
    /// `f` runs on any thread with no lock held, and should only wake the loop.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let (wake, events) = mpsc::channel();
    /// driver.on_work(move || _ = wake.send(()));
    /// pool.execute(|| ())?;
    /// events.recv()?;
    /// assert_eq!(driver.run_pending(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn on_work(&self, f: impl Fn() + Send + Sync + 'static) {
        self.inner.on_work(Arc::new(f));
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.inner.abandon();
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver")
            .field("pool", &self.inner.pool().name())
            .finish_non_exhaustive()
    }
}
