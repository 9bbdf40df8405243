//! Making a pool.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use crate::config::{Config, Growth, validate_name};
use crate::driver::Driver;
use crate::error::ConfigError;
use crate::executor::ThreadPoolExecutor;
use crate::policy::RejectionPolicy;
use crate::pool::open::open;
use crate::pool::{ProbeFactory, Setup, Watchdog};
use crate::settings::Settings;
use crate::sync::{Mutex, thread};
use crate::task::{RunningTask, TaskInfo, Trace};
use crate::unwind::Panic;

impl ThreadPoolExecutor {
    /// Starts building a pool, with the defaults of [`Config`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().build()?;
    /// assert_eq!(pool.config(), Config::default());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn builder() -> Builder {
        Builder::default()
    }
}

/// Builds a [`ThreadPoolExecutor`].
///
/// # Hooks
///
/// No hook is called with a lock held, so each may use the pool, best through a
/// [`WeakExecutor`](crate::WeakExecutor). A panic in one is logged and costs nothing else. Setting
/// a hook again replaces it.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// let pool = ThreadPoolExecutor::builder()
///     .name("thumbs")
///     .core_threads(4)
///     .max_threads(16)
///     .queue_capacity(1000)
///     .rejection_policy(RejectionPolicy::CallerRuns)
///     .build()?;
/// assert_eq!(pool.submit(|| 6 * 7)?.join()?, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a builder does nothing until `build` is called"]
pub struct Builder {
    /// The two sizes are kept apart, because the default of each depends on the other.
    core_threads: Option<usize>,
    max_threads: Option<usize>,
    settings: Settings,
    setup: Setup,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            core_threads: None,
            max_threads: None,
            settings: Config::with_sizes(Some(1), None).into(),
            setup: Setup {
                name: "workyard".to_owned(),
                inline_join: true,
                max_scheduled: 1 << 20,
                ..Setup::default()
            },
        }
    }
}

impl Builder {
    /// Replaces every setting that a [`Config`] has.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let mut config = Config::default();
    /// config.queue_capacity = 10;
    /// let pool = ThreadPoolExecutor::builder().config(config.clone()).build()?;
    /// assert_eq!(pool.config(), config);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn config(mut self, config: Config) -> Self {
        self.core_threads = Some(config.core_threads);
        self.max_threads = Some(config.max_threads);
        self.settings.pool = config;
        self
    }

    /// Replaces every setting that a [`Config`] has, and gives the pool its workloads, as
    /// [`apply`](ThreadPoolExecutor::apply) does. Later setters change only the pool's own settings.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let mut settings = Settings::default();
    /// settings.workload("db").max_concurrency = Some(4);
    /// let pool = ThreadPoolExecutor::builder().settings(settings).build()?;
    /// assert_eq!(pool.workloads()[0].name(), "db");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn settings(self, settings: Settings) -> Self {
        let config = settings.pool.clone();
        Self { settings, ..self }.config(config)
    }

    /// Sets [`Config::core_threads`]. Unset, it is the machine's parallelism, or `max_threads` if
    /// that is lower.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().core_threads(3).build()?;
    /// assert_eq!((pool.config().core_threads, pool.config().max_threads), (3, 3));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn core_threads(mut self, threads: usize) -> Self {
        self.core_threads = Some(threads);
        self
    }

    /// Sets [`Config::max_threads`]. Unset, it is `core_threads`, and at least 1.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).build()?;
    /// assert_eq!((pool.config().core_threads, pool.config().max_threads), (1, 1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn max_threads(mut self, threads: usize) -> Self {
        self.max_threads = Some(threads);
        self
    }

    /// Sets [`Config::keep_alive`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// let pool = ThreadPoolExecutor::builder().keep_alive(Duration::from_secs(5)).build()?;
    /// assert_eq!(pool.config().keep_alive.as_secs(), 5);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn keep_alive(mut self, time: Duration) -> Self {
        self.settings.pool.keep_alive = time;
        self
    }

    /// Sets [`Config::core_timeout`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().core_timeout(true).build()?;
    /// assert!(pool.config().core_timeout);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn core_timeout(mut self, on: bool) -> Self {
        self.settings.pool.core_timeout = on;
        self
    }

    /// Sets [`Config::queue_capacity`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, _driver) = ThreadPoolExecutor::builder().queue_capacity(2).build_driven()?;
    /// let accepted = (0..10).filter(|_| pool.execute(|| ()).is_ok()).count();
    /// assert_eq!(accepted, 3); // two for the queue, and one for the thread
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn queue_capacity(mut self, capacity: usize) -> Self {
        self.settings.pool.queue_capacity = capacity;
        self
    }

    /// Sets [`Config::max_wait`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::{thread, time::Duration};
    /// let max_wait = Duration::from_millis(10);
    /// let (pool, _driver) = ThreadPoolExecutor::builder().max_wait(max_wait).build_driven()?;
    /// pool.execute(|| ())?;
    /// thread::sleep(max_wait); // nobody calls the driver, so the queue is stuck
    /// assert!(matches!(pool.execute(|| ()), Err(SubmitError::Full)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn max_wait(mut self, time: Duration) -> Self {
        self.settings.pool.max_wait = time;
        self
    }

    /// Sets [`Config::growth`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// let pool = ThreadPoolExecutor::builder()
    ///     .core_threads(1)
    ///     .max_threads(8)
    ///     .growth(Growth::ThreadsFirst)
    ///     .build()?;
    /// for _ in 0..3 {
    ///     pool.execute(|| _ = current::sleep(Duration::MAX))?;
    /// }
    /// assert_eq!(pool.stats().threads, 3); // `QueueFirst` would have 1
    /// # pool.shutdown_now();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn growth(mut self, growth: Growth) -> Self {
        self.settings.pool.growth = growth;
        self
    }

    /// Sets [`Config::rejection_policy`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().rejection_policy("caller-runs".parse()?).build()?;
    /// assert_eq!(pool.config().rejection_policy, RejectionPolicy::CallerRuns);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn rejection_policy(mut self, policy: RejectionPolicy) -> Self {
        self.settings.pool.rejection_policy = policy;
        self
    }

    /// Names the pool, `"workyard"` by default. Its threads are `name-1`, `name-2` and so on, and
    /// its timer's is `name-timer`. A temporary thread for `invoke_any` or `Group::join_next` is
    /// `name-spare`. Linux shows only the first 15 bytes of a thread's name.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::thread;
    /// let pool = ThreadPoolExecutor::builder().name("thumbs").build()?;
    /// let thread = pool.submit(thread::current)?.join()?;
    /// assert_eq!(thread.name(), Some("thumbs-1"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.setup.name = name.into();
        self
    }

    /// Sets the stack size of the threads that run tasks. The default is the standard library's.
    ///
    /// When a stack is more than half used, a task that runs inside another continues on a fresh
    /// one, on the same thread.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().stack_size(32 << 20).build()?;
    /// let task = pool.submit(|| std::hint::black_box([0u8; 4 << 20]).len())?;
    /// assert_eq!(task.join()?, 4 << 20);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.setup.stack_size = Some(bytes);
        self
    }

    /// Whether [`join`](crate::TaskHandle::join) on one of the pool's threads may run the task that
    /// it waits for. It is on by default.
    ///
    /// On, every join ends unless tasks wait in a cycle, or on locks and channels of your own. A
    /// child that cannot fit beside its parent in a workload's limit does not run, and its handle
    /// says so.
    ///
    /// Off, a joined task never meets its joiner's thread-locals and locks, and nested joins
    /// deadlock once every thread is in one. The same goes for
    /// [`Group::join_next`](crate::Group::join_next). Scopes, `invoke_*` and maps run their own tasks
    /// regardless.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::thread;
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).inline_join(false).build()?;
    /// let same = pool.clone();
    /// let outer = pool.submit(move || {
    ///     let inner = same.submit(thread::current).unwrap().join().unwrap();
    ///     inner.id() == thread::current().id()
    /// })?;
    /// assert!(!outer.join()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn inline_join(mut self, on: bool) -> Self {
        self.setup.inline_join = on;
        self
    }

    /// Whether tasks that tasks submit go to their thread's own deque. It is off by default.
    ///
    /// A thread runs the newest task of its deque first, and idle threads steal the oldest, which
    /// suits recursive work. It applies to `Normal` tasks of the default workload that have no
    /// weight and do not [prefer fairness](crate::TaskBuilder::prefer_fairness). They hold places
    /// like any other, have no order, and are never evicted.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).work_stealing(true).build()?;
    /// let (same, (log, order)) = (pool.clone(), mpsc::channel());
    /// pool.execute(move || {
    ///     for n in 1..=3 {
    ///         let log = log.clone();
    ///         same.execute(move || log.send(n).unwrap()).unwrap();
    ///     }
    /// })?;
    /// assert_eq!(Vec::from_iter(order), [3, 2, 1]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn work_stealing(mut self, on: bool) -> Self {
        self.setup.work_stealing = on;
        self
    }

    /// The most delayed and periodic tasks of each workload that may wait at once, for their time
    /// or then for a place; scheduling more is [`SubmitError::Full`](crate::SubmitError::Full). The
    /// default is 1,048,576.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// let pool = ThreadPoolExecutor::builder().max_scheduled(1).build()?;
    /// pool.schedule(Duration::from_secs(3600), || ())?;
    /// let second = pool.schedule(Duration::from_secs(3600), || ());
    /// assert!(matches!(second, Err(SubmitError::Full)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn max_scheduled(mut self, tasks: usize) -> Self {
        self.setup.max_scheduled = tasks;
        self
    }

    /// Starts the threads that run tasks, in place of [`thread::Builder::spawn`].
    ///
    /// `f` gets a builder with the name and stack size set, and the body that the new thread must
    /// run. It is called with no lock held, on whichever thread finds that one more is needed. A
    /// panic in it counts as an error.
    ///
    /// If a start fails while tasks wait, the timer's thread tries again every 50 ms. If the system
    /// refuses that thread too, the next try comes with the next submit, the end of a task, or
    /// shutdown.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::thread;
    /// let pool = ThreadPoolExecutor::builder()
    ///     .spawner(|builder, body| builder.name("mine".into()).spawn(body))
    ///     .build()?;
    /// assert_eq!(pool.submit(thread::current)?.join()?.name(), Some("mine"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "ThreadFactory")]
    pub fn spawner(
        mut self,
        f: impl Fn(thread::Builder, Box<dyn FnOnce() + Send>) -> io::Result<thread::JoinHandle<()>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.setup.spawner = Some(Box::new(f));
        self
    }

    /// Calls `f` on each new thread, before its first task.
    ///
    /// A new thread inherits the CPU affinity of the thread that starts it, which is usually a
    /// submitter. This is the place to set another.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::cell::Cell;
    /// thread_local!(static READY: Cell<bool> = const { Cell::new(false) });
    /// let pool = ThreadPoolExecutor::builder().on_thread_start(|| READY.set(true)).build()?;
    /// assert!(pool.submit(|| READY.get())?.join()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn on_thread_start(mut self, f: impl Fn() + Send + Sync + 'static) -> Self {
        self.setup.on_thread_start = Some(Box::new(f));
        self
    }

    /// Calls `f` on each thread that retires, after its last task.
    ///
    /// The thread no longer counts against `max_threads` by then, so another may start beside it.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let (log, stops) = mpsc::channel();
    /// let pool = ThreadPoolExecutor::builder()
    ///     .core_threads(2)
    ///     .on_thread_stop(move || log.send(()).unwrap())
    ///     .build()?;
    /// pool.prestart_core_threads()?;
    /// pool.close();
    /// assert_eq!(stops.try_iter().count(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn on_thread_stop(mut self, f: impl Fn() + Send + Sync + 'static) -> Self {
        self.setup.on_thread_stop = Some(Box::new(f));
        self
    }

    /// Calls `f` after every task and every other hook, just before the pool counts as terminated.
    /// It runs on whichever thread ends the pool's last work: a worker, the driver, the timer or a caller.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let (log, events) = mpsc::channel();
    /// let pool = ThreadPoolExecutor::builder()
    ///     .on_terminated(move || log.send("terminated").unwrap())
    ///     .build()?;
    /// pool.close();
    /// assert_eq!(events.try_recv()?, "terminated");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "terminated")]
    pub fn on_terminated(mut self, f: impl FnOnce() + Send + 'static) -> Self {
        self.setup.on_terminated = Mutex::new(Some(Box::new(f)));
        self
    }

    /// Calls `f` once for each run of a task that lasts longer than `after`. A warning is logged then,
    /// and another when the task returns. [`Stats::stuck`](crate::Stats::stuck) counts them meanwhile.
    ///
    /// `f` runs on the pool's timer thread, about 20 ms late. It may call the pool, but deadlines and
    /// scheduled tasks wait while it runs, so it must not block.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::time::Duration;
    /// let pool = ThreadPoolExecutor::builder()
    ///     .on_stuck(Duration::from_millis(10), |task| task.cancel())
    ///     .build()?;
    /// assert!(pool.submit(|| current::sleep(Duration::MAX))?.join()?.is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn on_stuck(
        mut self,
        after: Duration,
        f: impl Fn(&RunningTask) + Send + Sync + 'static,
    ) -> Self {
        self.setup.watchdog = (after != Duration::MAX).then(|| Watchdog {
            after,
            hook: Box::new(f),
            trace: Trace::outside_spans(),
        });
        self
    }

    /// Calls `f` just before each task, in its span, on whichever thread runs it: a submitter's
    /// too, under [`CallerRuns`](RejectionPolicy::CallerRuns). [`TaskInfo::runs_in_caller`] and
    /// [`TaskInfo::runs_in_waiter`] tell which.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let (log, names) = mpsc::channel();
    /// let pool = ThreadPoolExecutor::builder()
    ///     .before_task(move |task| log.send(task.name().map(String::from)).unwrap())
    ///     .build()?;
    /// pool.task().name("resize").execute(|| ())?;
    /// assert_eq!(names.recv()?.as_deref(), Some("resize"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "beforeExecute")]
    pub fn before_task(mut self, f: impl Fn(&TaskInfo) + Send + Sync + 'static) -> Self {
        self.setup.task_hooks.before = Some(Box::new(f));
        self
    }

    /// Calls `f` just after each task, even one that panicked, in its span and on its thread,
    /// before its handle resolves. [`TaskInfo::panic`] tells how it ended.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let (log, ends) = mpsc::channel();
    /// let pool = ThreadPoolExecutor::builder()
    ///     .after_task(move |_| log.send(()).unwrap())
    ///     .build()?;
    /// pool.submit(|| ())?.join()?;
    /// assert_eq!(ends.try_iter().count(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "afterExecute")]
    pub fn after_task(mut self, f: impl Fn(&TaskInfo) + Send + Sync + 'static) -> Self {
        self.setup.task_hooks.after = Some(Box::new(f));
        self
    }

    /// Calls `f` for each task that panics, whether or not a handle gets the panic too, on its
    /// thread and before [`after_task`](Self::after_task).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::sync::mpsc;
    /// let (log, panics) = mpsc::channel();
    /// let pool = ThreadPoolExecutor::builder()
    ///     .on_panic(move |_, panic| log.send(panic.to_string()).unwrap())
    ///     .build()?;
    /// pool.execute(|| panic!("bad image"))?;
    /// assert_eq!(panics.recv()?, "bad image");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn on_panic(mut self, f: impl Fn(&TaskInfo, &Panic) + Send + Sync + 'static) -> Self {
        self.setup.task_hooks.on_panic = Some(Box::new(f));
        self
    }

    /// Carries a context of your own from each submitter to its task. It may be called more than once.
    ///
    /// `capture` is called on the submitter's thread, for every way to submit. `enter` is called around each
    /// run or poll and its hooks, and is to call its second argument once. The value is dropped after the
    /// task's handle has resolved.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// use std::cell::Cell;
    ///
    /// thread_local!(static REQUEST: Cell<u32> = const { Cell::new(0) });
    /// let enter = |&request: &u32, run: &mut dyn FnMut()| {
    ///     let outer = REQUEST.replace(request);
    ///     run();
    ///     REQUEST.set(outer);
    /// };
    /// let pool = ThreadPoolExecutor::builder().context(|| REQUEST.get(), enter).build()?;
    /// REQUEST.set(17);
    /// assert_eq!(pool.submit(|| REQUEST.get())?.join()?, 17);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn context<C: Send + Sync + 'static>(
        mut self,
        capture: impl Fn() -> C + Send + Sync + 'static,
        enter: impl Fn(&C, &mut dyn FnMut()) + Send + Sync + 'static,
    ) -> Self {
        let enter = Arc::new(enter);
        self.setup.contexts.push(Box::new(move || {
            let (value, enter) = (capture(), Arc::clone(&enter));
            Arc::new(move |run: &mut dyn FnMut()| enter(&value, run))
        }));
        self
    }

    /// Gives a [driven](Self::build_driven) pool a clock that moves only in
    /// [`Driver::advance`] and in a task's [`current::sleep`](crate::current::sleep).
    ///
    /// Such a pool starts no thread. A thread that blocks with a timeout still waits in real time.
    /// [`build`](Self::build) refuses it.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// assert!(ThreadPoolExecutor::builder().manual_clock().build_driven().is_ok());
    /// assert!(ThreadPoolExecutor::builder().manual_clock().build().is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn manual_clock(mut self) -> Self {
        self.setup.manual_clock = true;
        self
    }

    #[cfg_attr(not(feature = "metrics"), expect(dead_code))]
    pub(crate) fn probes(mut self, factory: ProbeFactory) -> Self {
        self.setup.probes = Some(factory);
        self
    }

    /// Makes the pool. Its threads start as tasks arrive.
    ///
    /// # Errors
    ///
    /// - `max_threads` is 0 or above 32,768, or `core_threads` is above it.
    /// - `core_timeout` is on and `keep_alive` is zero.
    /// - `max_threads` can never be reached, because an unbounded queue fills first.
    /// - The name contains NUL.
    /// - Its [`settings`](Self::settings) are not [valid](Settings::validate).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let pool = ThreadPoolExecutor::builder().core_threads(8).max_threads(4).build();
    /// assert_eq!(pool.unwrap_err().field(), "core_threads");
    /// ```
    pub fn build(self) -> Result<ThreadPoolExecutor, ConfigError> {
        if self.setup.manual_clock {
            let problem = "is set, and only a driver can move it: call build_driven";
            return Err(ConfigError::new("manual_clock", problem));
        }
        self.open()
    }

    /// Makes a pool whose tasks run only on the calling thread, when it calls the [`Driver`].
    ///
    /// That thread counts as the pool's one thread, so `core_threads` and `max_threads` are always
    /// 1, and it cannot wait for the pool: `join` there runs the task, and `close` only shuts down.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # use std::thread;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let task = pool.submit(|| thread::current().id())?;
    /// assert!(!task.is_finished());
    /// driver.run_pending();
    /// assert_eq!(task.join()?, thread::current().id());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn build_driven(mut self) -> Result<(ThreadPoolExecutor, Driver), ConfigError> {
        (self.setup.driven, self.setup.work_stealing) = (true, false);
        let executor = self.open()?;
        let driver = Driver::new(executor.inner().pool());
        Ok((executor, driver))
    }

    fn open(mut self) -> Result<ThreadPoolExecutor, ConfigError> {
        validate_name(&self.setup.name)?;
        let sizes = Config::with_sizes(self.core_threads, self.max_threads);
        let pool = &mut self.settings.pool;
        (pool.core_threads, pool.max_threads) = (sizes.core_threads, sizes.max_threads);
        Ok(ThreadPoolExecutor::new(&open(self.setup, &self.settings)?))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("name", &self.setup.name)
            .field("core_threads", &self.core_threads)
            .field("max_threads", &self.max_threads)
            .field("queue_capacity", &self.settings.pool.queue_capacity)
            .field("rejection_policy", &self.settings.pool.rejection_policy)
            .finish_non_exhaustive()
    }
}
