//! Delayed and repeating tasks.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tracing::Span;

use crate::error::{SubmitError, TaskError};
use crate::pool::submit;
use crate::sync::deadline_after;
use crate::task::{
    Body, Boxed, Cadence, Cancel, Canceller, Cell, Joinable, Next, Ran, Runnable, Runs, Schedule,
    Source, Step, TaskHandle, Trace, is_large, once_cell,
};
use crate::task_builder::TaskBuilder;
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
        self.task().schedule(delay, f)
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
        self.task().schedule_at_fixed_rate(first, period, f)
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
        self.task().schedule_with_fixed_delay(first, delay, f)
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
        self.task().schedule_until(first, f)
    }
}

impl TaskBuilder<'_> {
    /// As [`Workload::schedule`]. [`start_within`](Self::start_within) counts from the end of `delay`.
    ///
    /// # Errors
    ///
    /// Those of [`Workload::schedule`], and [`SubmitError::InvalidWeight`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let task = pool.task().priority(Priority::High).schedule(Duration::from_millis(1), || 42)?;
    /// assert_eq!(task.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn schedule<T: Send + 'static>(
        self,
        delay: Duration,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, SubmitError> {
        self.schedule_cell(once_cell(f, ()), delay, Repeats::Never)
    }

    /// As [`Workload::schedule_at_fixed_rate`]. A run that misses
    /// [`start_within`](Self::start_within) counts as expired, and the series goes on at the next
    /// tick.
    ///
    /// # Errors
    ///
    /// Those of [`Workload::schedule_at_fixed_rate`], and [`SubmitError::InvalidWeight`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::{sync::mpsc, time::Duration};
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let (period, (tick, ticks)) = (Duration::from_millis(1), mpsc::channel());
    /// let heartbeat = pool.task().name("heartbeat").priority(Priority::High);
    /// heartbeat.schedule_at_fixed_rate(period, period, move || _ = tick.send(()))?;
    /// assert_eq!(ticks.iter().take(3).count(), 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn schedule_at_fixed_rate(
        self,
        first: Duration,
        period: Duration,
        f: impl FnMut() + Send + 'static,
    ) -> Result<PeriodicHandle, SubmitError> {
        let series = self.schedule_series(first, Repeats::AtRate(period), f, periodic);
        series.map(PeriodicHandle)
    }

    /// As [`Workload::schedule_with_fixed_delay`]. A run that misses
    /// [`start_within`](Self::start_within) counts as expired, and the next is due `delay` later.
    ///
    /// # Errors
    ///
    /// Those of [`Workload::schedule_with_fixed_delay`], and [`SubmitError::InvalidWeight`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::{sync::mpsc, time::Duration};
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let (delay, (done, sweeps)) = (Duration::from_millis(1), mpsc::channel());
    /// let cache = pool.workload("cache").build()?;
    /// cache.task().exclusive().schedule_with_fixed_delay(delay, delay, move || _ = done.send(()))?;
    /// assert_eq!(sweeps.iter().take(3).count(), 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn schedule_with_fixed_delay(
        self,
        first: Duration,
        delay: Duration,
        f: impl FnMut() + Send + 'static,
    ) -> Result<PeriodicHandle, SubmitError> {
        let series = self.schedule_series(first, Repeats::WithDelay(delay), f, periodic);
        series.map(PeriodicHandle)
    }

    /// As [`Workload::schedule_until`]. A run that misses [`start_within`](Self::start_within) ends
    /// the task as [`Expired`](TaskError::Expired), since only a run can say when the next is due.
    ///
    /// # Errors
    ///
    /// Those of [`Workload::schedule_until`], and [`SubmitError::InvalidWeight`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::{ops::ControlFlow, time::Duration};
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let task = pool.task().name("poll").schedule_until(Duration::ZERO, || ControlFlow::Break(42))?;
    /// assert_eq!(task.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn schedule_until<T: Send + 'static>(
        self,
        first: Duration,
        f: impl FnMut() -> ControlFlow<T, Duration> + Send + 'static,
    ) -> Result<TaskHandle<T>, SubmitError> {
        self.schedule_series(first, Repeats::AsItSays, f, |f| {
            let (panic, next) = (None, Next::Run(Some(f()?)));
            ControlFlow::Continue(Ran { panic, next })
        })
    }

    /// `run` makes one run of `f`.
    fn schedule_series<F: Send + 'static, T: Send + 'static>(
        self,
        first: Duration,
        repeats: Repeats,
        mut f: F,
        run: impl Fn(&mut F) -> ControlFlow<T, Ran> + Send + 'static,
    ) -> Result<TaskHandle<T>, SubmitError> {
        let source = Source::of::<F>();
        let cell: Arc<dyn Joinable<T>> = if const { is_large::<F>() || is_large::<T>() } {
            let mut f = Box::new(f);
            let boxing = move || run(&mut f).map_break(|value| Boxed(Box::new(value)));
            Cell::new(Series(boxing), source)
        } else {
            Cell::new(Series(move || run(&mut f)), source)
        };
        self.schedule_cell(cell, first, repeats)
    }

    fn schedule_cell<T>(
        self,
        cell: Arc<dyn Joinable<T>>,
        first: Duration,
        repeats: Repeats,
    ) -> Result<TaskHandle<T>, SubmitError> {
        let (workload, mut choices) = self.into_choices();
        let due = workload.pool().deadline_after(first);
        let cadence = match repeats {
            Repeats::AtRate(Duration::ZERO) | Repeats::WithDelay(Duration::ZERO) => {
                return Err(SubmitError::ZeroPeriod);
            }
            Repeats::AtRate(period) => Some(Cadence { period, grid: due }),
            Repeats::WithDelay(period) => Some(Cadence { period, grid: None }),
            Repeats::Never | Repeats::AsItSays => None,
        };
        let (details, within) = (choices.options.edit(), choices.within);
        details.schedule = Some(Box::new(Schedule { within, cadence }));
        details.contexts = workload.capture();
        details.trace = match repeats {
            Repeats::Never => choices.span.map_or_else(Trace::current, Trace::within),
            _ => Trace::linked(choices.span.unwrap_or_else(Span::current)),
        };
        // One overload must not end a series.
        choices.options.is_pinned = repeats != Repeats::Never;
        let (task, handle) = TaskHandle::pair(cell, choices.options, workload.as_ref().clone());
        submit::schedule(&workload, task, due)?;
        Ok(handle)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Repeats {
    Never,
    AtRate(Duration),
    WithDelay(Duration),
    AsItSays,
}

/// Ends a periodic task, or waits for its end: [`join`](Self::join) it or `.await` it. Dropping it
/// lets the series go on until shutdown.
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
        self.0.request_stop(TaskError::Cancelled) != Cancel::Needless
    }

    /// A way to end the series while this handle waits for it. Its `cancel` returns true if it ended
    /// the series between runs.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// # let hour = Duration::from_secs(3600);
    /// let series = pool.schedule_at_fixed_rate(hour, hour, || ())?;
    /// assert!(series.canceller().cancel());
    /// assert!(series.is_finished());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn canceller(&self) -> Canceller {
        self.0.canceller()
    }

    /// Blocks until a cancel or a shutdown has ended the series, its last run is over and its closure
    /// is dropped.
    ///
    /// On one of the pool's own threads, it may do the series' runs as [`TaskHandle::join`] would. A
    /// run must not join its own series.
    ///
    /// # Errors
    ///
    /// [`TaskError::Deadlocked`] if the joiner's own weight keeps a run out of a limited workload.
    /// That ends the series.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::{sync::mpsc, time::Duration};
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let (tick, ticks) = mpsc::channel();
    /// let period = Duration::from_millis(1);
    /// let series = pool.schedule_at_fixed_rate(period, period, move || _ = tick.send(()))?;
    /// series.cancel();
    /// series.join()?;
    /// ticks.try_iter().for_each(drop);
    /// assert_eq!(ticks.try_recv(), Err(mpsc::TryRecvError::Disconnected));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn join(self) -> Result<(), TaskError> {
        match self.0.join() {
            Err(TaskError::Cancelled) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// As [`join`](Self::join), for at most `timeout`. Returns whether the series has ended. It never
    /// does a run itself.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// # let hour = Duration::from_secs(3600);
    /// let mut series = pool.schedule_at_fixed_rate(hour, hour, || ())?;
    /// assert!(!series.join_timeout(Duration::from_millis(1)));
    /// series.cancel();
    /// assert!(series.join_timeout(Duration::from_millis(1)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn join_timeout(&mut self, timeout: Duration) -> bool {
        self.0.wait(Runs::Never, deadline_after(timeout))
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

/// It is ready once the series [has ended](PeriodicHandle::is_finished).
impl Future for PeriodicHandle {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        match self.0.poll_end(cx.waker()) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }
}

/// One run of a periodic task, which goes on even after a panic.
fn periodic(f: &mut impl FnMut()) -> ControlFlow<Infallible, Ran> {
    let (panic, next) = (unwind::catch(f).err(), Next::Run(None));
    ControlFlow::Continue(Ran { panic, next })
}

/// A closure that runs until it breaks or panics.
struct Series<F>(F);

impl<F: FnMut() -> ControlFlow<T, Ran> + Send, T: Send> Body for Series<F> {
    type Output = T;

    fn step(mut self, _: Option<&Arc<dyn Runnable>>) -> Step<Self> {
        let result = match unwind::catch(&mut self.0) {
            Ok(ControlFlow::Continue(ran)) => return Step::Again(self, ran),
            Ok(ControlFlow::Break(value)) => Ok(value),
            Err(panic) => Err(panic),
        };
        unwind::discard(self);
        Step::Done(result)
    }
}
