//! What a task carries besides its closure. A plain task carries one null pointer.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Cadence, Footprint, Lateness, Runner, Trace, Weight};
use crate::priority::Priority;
use crate::sync::{Deadline, Instant, deadline_after};
use crate::unwind::Panic;

/// What hooks and rejection handlers may know about a task.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # use std::sync::mpsc;
/// let (log, seen) = mpsc::channel::<TaskInfo>();
/// let pool = ThreadPoolExecutor::builder()
///     .before_task(move |info| log.send(info.clone()).unwrap())
///     .build()?;
/// pool.workload("db").build()?.task().name("vacuum").execute(|| ())?;
/// let info = seen.recv()?;
/// assert_eq!((info.workload(), info.name()), (Some("db"), Some("vacuum")));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct TaskInfo {
    pub(crate) name: Option<String>,
    pub(crate) workload: Option<Arc<str>>,
    /// These two are set only in the copy that a hook is shown.
    pub(super) runner: Runner,
    pub(super) panic: Option<Panic>,
}

impl TaskInfo {
    pub(crate) fn new(name: Option<String>, workload: Option<Arc<str>>) -> Self {
        Self {
            name,
            workload,
            runner: Runner::Pool,
            panic: None,
        }
    }

    /// The name given with [`TaskBuilder::name`](crate::TaskBuilder::name), if any.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// pool.execute(|| ())?;
    /// assert_eq!(pool.shutdown_now()[0].info().name(), None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The name of the task's workload, or `None` for the pool's default one.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// pool.workload("db").build()?.execute(|| ())?;
    /// assert_eq!(pool.shutdown_now()[0].info().workload(), Some("db"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn workload(&self) -> Option<&str> {
        self.workload.as_deref()
    }

    /// In [`after_task`](crate::Builder::after_task), the panic that ended the task, or `None` if
    /// it returned. There, [`current::is_cancelled`](crate::current::is_cancelled) says whether it
    /// was asked to stop.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let (log, failures) = mpsc::channel();
    /// let pool = ThreadPoolExecutor::builder()
    ///     .after_task(move |task| log.send(task.panic().is_some()).unwrap())
    ///     .build()?;
    /// pool.execute(|| panic!("bad image"))?;
    /// assert!(failures.recv()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn panic(&self) -> Option<&Panic> {
        self.panic.as_ref()
    }

    /// In a hook, whether the task runs outside the pool: in its submitter, by a rejection policy,
    /// or in the caller of [`Job::run`](crate::Job::run).
    ///
    /// The thread is then in the middle of other work, so a hook should not clear its locals.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let (log, in_caller) = mpsc::channel();
    /// let pool = ThreadPoolExecutor::builder()
    ///     .max_threads(1)
    ///     .queue_capacity(0)
    ///     .before_task(move |task| log.send(task.runs_in_caller()).unwrap())
    ///     .build()?;
    /// let _only_place = pool.try_reserve()?;
    /// pool.task().rejection_policy(RejectionPolicy::CallerRuns).execute(|| ())?;
    /// assert!(in_caller.recv()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn runs_in_caller(&self) -> bool {
        self.runner == Runner::Caller
    }

    /// In a hook, whether the task runs inside a `join` or a batch that waits for it. That thread,
    /// too, is in the middle of other work.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let (log, in_waiter) = mpsc::channel();
    /// let (pool, driver) = ThreadPoolExecutor::builder()
    ///     .before_task(move |task| log.send(task.runs_in_waiter()).unwrap())
    ///     .build_driven()?;
    /// pool.submit(|| ())?.join()?;
    /// assert!(in_waiter.recv()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn runs_in_waiter(&self) -> bool {
        self.runner == Runner::Waiter
    }
}

/// When an alarm rings, and a serial number that makes it unique.
pub(crate) type AlarmKey = (Instant, u64);

/// Whether a task counts as scheduled.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Waiting {
    #[default]
    No,
    ForItsTime,
    /// It is due, and has this ticket for a place.
    InLine(u64),
}

/// Its locks guard one word each and are never held across a call, so loom need not see them.
#[derive(Default)]
pub(crate) struct Details {
    pub(crate) info: Option<TaskInfo>,
    pub(crate) footprint: Footprint,
    /// It stays out of the submitting thread's own deque.
    pub(crate) fair: bool,
    /// It expires unless it starts by then.
    pub(crate) deadline: Deadline,
    /// It is asked to stop this long after it starts.
    pub(crate) run_within: Option<Duration>,
    /// When that is, once it has started.
    pub(crate) stop_by: Mutex<Deadline>,
    /// It waits for a time before it runs, perhaps more than once.
    pub(crate) scheduled: bool,
    /// How late each of those runs may start.
    pub(crate) lateness: Option<Box<Lateness>>,
    /// Taken when the task ends, so that a handle or a tombstone holds no span open.
    pub(crate) trace: Mutex<Option<Trace>>,
    /// Its entry in the timer.
    pub(crate) alarm: Mutex<Option<AlarmKey>>,
    pub(crate) waiting: Mutex<Waiting>,
    /// When it was queued, if the pool reports metrics.
    pub(crate) queued_at: Mutex<Option<Instant>>,
}

#[derive(Default)]
pub(crate) struct Options(Option<Box<Details>>);

impl Options {
    pub(super) const NONE: Self = Self(None);

    #[inline]
    pub(crate) fn details(&self) -> Option<&Details> {
        self.0.as_deref()
    }

    pub(crate) fn edit(&mut self) -> &mut Details {
        self.0.get_or_insert_default()
    }

    /// The same choices for another task, without what belongs to one task alone.
    pub(crate) fn duplicate(&self) -> Self {
        Self(self.details().map(|details| {
            Box::new(Details {
                info: details.info.clone(),
                lateness: None,
                stop_by: Mutex::default(),
                trace: Mutex::default(),
                alarm: Mutex::default(),
                waiting: Mutex::default(),
                queued_at: Mutex::default(),
                ..*details
            })
        }))
    }

    pub(crate) fn info_or<'a>(&'a self, unnamed: &'a TaskInfo) -> &'a TaskInfo {
        self.details()
            .and_then(|details| details.info.as_ref())
            .unwrap_or(unnamed)
    }

    #[inline]
    pub(crate) fn footprint(&self) -> &Footprint {
        self.details()
            .map_or(&Footprint::PLAIN, |details| &details.footprint)
    }

    #[inline]
    pub(crate) fn priority(&self) -> Option<Priority> {
        self.footprint().priority
    }

    #[inline]
    pub(crate) fn weight(&self) -> Weight {
        self.footprint().weight
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Deadline {
        self.details()?.deadline
    }

    #[inline]
    pub(super) fn queued_at(&self) -> Option<Instant> {
        *self.details()?.queued_at.lock()
    }

    /// Whether it may go to the submitting thread's own deque.
    #[inline]
    pub(crate) fn may_stay_local(&self) -> bool {
        self.details().is_none_or(|it| {
            !it.fair
                && !it.scheduled
                && it.footprint.weight == Weight::ONE
                && !it.footprint.is_tagged()
        })
    }

    /// When the run that begins now is to stop. A future's time counts from its first poll.
    pub(crate) fn begin_run(&self, resumes: bool) -> Deadline {
        let details = self.details()?;
        let (time, mut stop_by) = (details.run_within?, details.stop_by.lock());
        if !resumes {
            *stop_by = deadline_after(time);
        }
        *stop_by
    }

    pub(crate) fn is_scheduled(&self) -> bool {
        self.details().is_some_and(|details| details.scheduled)
    }

    pub(crate) fn lateness(&self) -> Option<&Lateness> {
        self.details()?.lateness.as_deref()
    }

    /// How it goes on after a run has expired, if it does.
    pub(crate) fn cadence(&self) -> Option<Cadence> {
        self.lateness()?.cadence
    }

    /// For a scheduled task that is due, whose alarm is then its run's deadline.
    #[inline]
    pub(super) fn is_run_overdue(&self) -> bool {
        let details = self.details().filter(|it| it.lateness.is_some());
        let alarm = details.and_then(|it| *it.alarm.lock());
        alarm.is_some_and(|(at, _)| at <= Instant::now())
    }

    pub(crate) fn is_in_line(&self) -> bool {
        self.details()
            .is_some_and(|details| matches!(*details.waiting.lock(), Waiting::InLine(_)))
    }

    pub(crate) fn set_waiting(&self, waiting: Waiting) {
        self.details().inspect(|it| *it.waiting.lock() = waiting);
    }

    #[inline]
    pub(crate) fn has_alarm(&self) -> bool {
        self.details().is_some_and(|it| it.alarm.lock().is_some())
    }

    pub(crate) fn set_alarm(&self, key: AlarmKey) {
        self.details().inspect(|it| *it.alarm.lock() = Some(key));
    }

    #[inline]
    pub(crate) fn take_alarm(&self) -> Option<AlarmKey> {
        self.details()?.alarm.lock().take()
    }

    #[inline]
    pub(super) fn take_trace(&self) -> Option<Trace> {
        self.details()?.trace.lock().take()
    }
}
