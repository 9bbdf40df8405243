//! Delayed and repeating tasks.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::time::Duration;

use crate::error::SubmitError;
use crate::pool::ops::submit;
use crate::sync::{Deadline, Instant, deadline_after};
use crate::task::{Body, Boxed, Cell, Extras, Holds, Options, Step, TaskHandle, Trace, is_large};
use crate::unwind;
use crate::workload::Workload;

impl Workload {
    /// Runs `f` once `delay` has passed.
    ///
    /// Until then it holds no place, and shutdown cancels it. Once due it waits for a place, first
    /// come, first served, and meets no rejection policy.
    ///
    /// The task runs in the current span, and so holds it open for the whole delay.
    ///
    /// # Errors
    ///
    /// - [`SubmitError::Full`] beyond [`max_scheduled`](crate::Builder::max_scheduled) tasks in
    ///   this workload.
    /// - [`SubmitError::ShutDown`] after shutdown.
    /// - [`SubmitError::Spawn`] if the timer's thread cannot start.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let (start, delay) = (std::time::Instant::now(), Duration::from_millis(5));
    /// let task = pool.schedule(delay, move || start.elapsed())?;
    /// assert!(task.join()? >= delay);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn schedule<T: Send + 'static>(
        &self,
        delay: Duration,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, SubmitError> {
        let inner = self.inner();
        let options = self.scheduled_options(Trace::current());
        let (task, handle) = TaskHandle::once(f, options, inner.clone());
        submit::schedule(inner, task, deadline_after(delay)).map(|()| handle)
    }

    /// Runs `f` after `first`, and then every `period` from that time on.
    ///
    /// Runs never overlap, and ticks that pass during a run or while it waits are skipped. A panic
    /// is logged and does not end the series. Each run has a span of its own, which follows from
    /// the current one.
    ///
    /// # Errors
    ///
    /// [`SubmitError::ZeroPeriod`], and those of [`schedule`](Self::schedule).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::{time::Duration, sync::mpsc};
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let (tick, ticks) = mpsc::channel();
    /// let period = Duration::from_millis(1);
    /// let series = pool.schedule_at_fixed_rate(period, period, move || _ = tick.send(()))?;
    /// assert_eq!(ticks.iter().take(3).count(), 3);
    /// series.cancel();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "scheduleAtFixedRate")]
    pub fn schedule_at_fixed_rate(
        &self,
        first: Duration,
        period: Duration,
        f: impl FnMut() + Send + 'static,
    ) -> Result<PeriodicHandle, SubmitError> {
        let due = deadline_after(first);
        self.schedule_periodic(
            due,
            Periodic {
                f,
                period,
                grid: due,
            },
        )
    }

    /// Runs `f` after `first`, and then `delay` after the end of each run. Otherwise it is like
    /// [`schedule_at_fixed_rate`](Self::schedule_at_fixed_rate).
    ///
    /// # Errors
    ///
    /// [`SubmitError::ZeroPeriod`], and those of [`schedule`](Self::schedule).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::{time::Duration, sync::mpsc};
    /// # use std::time::Instant;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let (log, runs) = mpsc::channel();
    /// let delay = Duration::from_millis(2);
    /// pool.schedule_with_fixed_delay(delay, delay, move || _ = log.send(Instant::now()))?;
    /// let (first, second) = (runs.recv()?, runs.recv()?);
    /// assert!(second - first >= delay);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "scheduleWithFixedDelay")]
    pub fn schedule_with_fixed_delay(
        &self,
        first: Duration,
        delay: Duration,
        f: impl FnMut() + Send + 'static,
    ) -> Result<PeriodicHandle, SubmitError> {
        self.schedule_periodic(
            deadline_after(first),
            Periodic {
                f,
                period: delay,
                grid: None,
            },
        )
    }

    /// Runs `f` after `first`, and again after each delay that it returns, until it breaks with a
    /// value: for retries and polling, with no thread held in between.
    ///
    /// A panic ends it and goes to the handle. After a cancel or a shutdown there is no further
    /// run, and the handle says [`Cancelled`](crate::TaskError::Cancelled) unless a run in progress
    /// breaks.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::{time::Duration, ops::ControlFlow};
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let mut attempts = 0;
    /// let task = pool.schedule_until(Duration::ZERO, move || {
    ///     attempts += 1;
    ///     match attempts {
    ///         3 => ControlFlow::Break(attempts),
    ///         _ => ControlFlow::Continue(Duration::from_millis(attempts)),
    ///     }
    /// })?;
    /// assert_eq!(task.join()?, 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn schedule_until<T: Send + 'static>(
        &self,
        first: Duration,
        f: impl FnMut() -> ControlFlow<T, Duration> + Send + 'static,
    ) -> Result<TaskHandle<T>, SubmitError> {
        self.schedule_retries(deadline_after(first), f)
    }

    fn schedule_retries<F, T>(&self, due: Deadline, f: F) -> Result<TaskHandle<T>, SubmitError>
    where
        F: FnMut() -> ControlFlow<T, Duration> + Send + 'static,
        T: Send + 'static,
    {
        if const { is_large::<F>() || is_large::<T>() } {
            let mut f = Box::new(f);
            let boxing = move || f().map_break(|value| Boxed(Box::new(value)));
            self.schedule_series(due, Until(boxing))
        } else {
            self.schedule_series(due, Until(f))
        }
    }

    fn schedule_periodic<F: FnMut() + Send + 'static>(
        &self,
        due: Deadline,
        series: Periodic<F>,
    ) -> Result<PeriodicHandle, SubmitError> {
        if series.period.is_zero() {
            return Err(SubmitError::ZeroPeriod);
        }
        if const { is_large::<F>() } {
            let (f, period, grid) = (Box::new(series.f), series.period, series.grid);
            self.schedule_series(due, Periodic { f, period, grid })
        } else {
            self.schedule_series(due, series)
        }
        .map(PeriodicHandle)
    }

    fn scheduled_options(&self, trace: Option<Trace>) -> Options {
        let mut options = self
            .inner()
            .complete(Extras::default(), trace)
            .into_options();
        options.edit().scheduled = true;
        options
    }

    fn schedule_series<T>(
        &self,
        due: Deadline,
        body: impl Body<Output: Holds<T>> + 'static,
    ) -> Result<TaskHandle<T>, SubmitError> {
        let (inner, options) = (self.inner(), self.scheduled_options(Trace::linked()));
        let (task, handle) = TaskHandle::pair(Cell::new(body, options, ()), inner.clone());
        // One overload must not end a series.
        task.set_unevictable();
        submit::schedule(inner, task, due).map(|()| handle)
    }
}

/// Ends a periodic task. Dropping it instead lets the series go on until shutdown.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # use std::time::Duration;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let hour = Duration::from_secs(3600);
/// drop(pool.schedule_at_fixed_rate(hour, hour, || ())?);
/// assert_eq!(pool.stats().scheduled, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[doc(alias = "ScheduledFuture")]
pub struct PeriodicHandle(TaskHandle<Infallible>);

impl PeriodicHandle {
    /// Ends the series, and returns false if it had been ended before. A run in progress sees
    /// [`current::is_cancelled`](crate::current::is_cancelled), and is the last.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// # let hour = Duration::from_secs(3600);
    /// let series = pool.schedule_at_fixed_rate(hour, hour, || ())?;
    /// assert!(series.cancel());
    /// assert!(!series.cancel());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn cancel(&self) -> bool {
        self.0.request_stop().is_some()
    }

    /// Whether the series has ended, and no run is in progress.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// # let hour = Duration::from_secs(3600);
    /// let series = pool.schedule_at_fixed_rate(hour, hour, || ())?;
    /// assert!(!series.is_finished());
    /// pool.close();
    /// assert!(series.is_finished());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

struct Periodic<F> {
    f: F,
    period: Duration,
    /// A tick, if runs are to keep to whole periods from it.
    grid: Option<Instant>,
}

impl<F: FnMut() + Send> Body for Periodic<F> {
    type Output = Infallible;

    fn step(mut self) -> Step<Self> {
        let panic = unwind::catch(&mut self.f).err();
        let now = Instant::now();
        let late = self
            .grid
            .map_or(Duration::ZERO, |tick| remainder(now - tick, self.period));
        let due = now.checked_add(self.period - late);
        Step::Again {
            body: self,
            due,
            panic,
        }
    }
}

fn remainder(time: Duration, period: Duration) -> Duration {
    // No more than `time`, which has really passed, so it fits 584 years.
    Duration::from_nanos((time.as_nanos() % period.as_nanos()) as u64)
}

struct Until<F>(F);

impl<F: FnMut() -> ControlFlow<T, Duration> + Send, T: Send> Body for Until<F> {
    type Output = T;

    fn step(mut self) -> Step<Self> {
        let result = match unwind::catch(&mut self.0) {
            Ok(ControlFlow::Continue(delay)) => {
                return Step::Again {
                    body: self,
                    due: deadline_after(delay),
                    panic: None,
                };
            }
            Ok(ControlFlow::Break(value)) => Ok(value),
            Err(panic) => Err(panic),
        };
        unwind::discard(self);
        Step::Done(result)
    }
}
