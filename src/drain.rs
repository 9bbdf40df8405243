//! Stopping a pool within a time limit.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use crate::executor::ThreadPoolExecutor;
use crate::task::{Job, Scheduler};

impl ThreadPoolExecutor {
    /// Shuts down, and gives the accepted tasks `time` to finish. It then calls
    /// [`shutdown_now`](Self::shutdown_now), and returns the tasks that did not run.
    ///
    /// Tasks that are still running have been asked to stop, and are not waited for. One of the pool's
    /// own threads, a driver included, would be waiting for itself, so there it does not wait at all.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).build()?;
    /// pool.execute(|| _ = current::sleep(Duration::from_secs(3600)))?;
    /// pool.task().name("late").execute(|| ())?;
    /// let unstarted = pool.drain(Duration::from_millis(10));
    /// assert_eq!(unstarted.last().unwrap().info().name(), Some("late"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn drain(&self, time: Duration) -> Vec<Job> {
        self.shutdown();
        match self.await_termination(time) {
            true => Vec::new(),
            false => self.shutdown_now(),
        }
    }

    /// As [`drain`](Self::drain), without blocking. It needs no runtime's timer.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let pool = ThreadPoolExecutor::builder().build()?;
    /// let task = pool.submit(|| 42)?;
    /// assert!(pool.drain_async(Duration::from_secs(60)).await.is_empty());
    /// assert!(task.is_finished());
    /// # Ok(())
    /// # }
    /// ```
    pub async fn drain_async(&self, time: Duration) -> Vec<Job> {
        let pool = &**self.inner().pool();
        let (deadline, mut terminated, mut alarm) =
            (pool.deadline_after(time), self.terminated(), None);
        self.shutdown();
        poll_fn(|cx| {
            if Pin::new(&mut terminated).poll(cx).is_ready() {
                return Poll::Ready(Vec::new());
            }
            if deadline.is_some_and(|at| at <= pool.now()) {
                return Poll::Ready(self.shutdown_now());
            }
            let id = deadline.map(|at| pool.wake_at(at, cx.waker().clone()));
            alarm = id.map(|id| scopeguard::guard(id, |id| pool.withdraw_alarm(id)));
            Poll::Pending
        })
        .await
    }
}
