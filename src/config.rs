//! The settings that can change while a pool runs, and what makes them valid.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZero;
use std::str::FromStr;
use std::time::Duration;

use crate::error::ConfigError;
use crate::policy::RejectionPolicy;
use crate::priority::{MOST_SHARES, Priority};
use crate::spelling;

/// The most threads that a pool may have.
const THREAD_LIMIT: usize = 32_768;
const DEFAULT_CAPACITY: usize = 1024;

/// A pool's sizes, with the queue's bounds and the policy of its default workload.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// pool.reconfigure(|config: &mut Config| {
///     config.core_threads = 2;
///     config.max_threads = 8;
/// })?;
/// assert_eq!(pool.config().max_threads, 8);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// Below this many threads each task starts one, and idle threads stay.
    /// The default is [`available_parallelism`](std::thread::available_parallelism).
    #[doc(alias = "corePoolSize")]
    pub core_threads: usize,
    /// The most threads, from 1 to 32,768. The default is `core_threads`.
    ///
    /// Linux aborts a process near 16,000 threads unless `vm.max_map_count` is raised, and the
    /// registry of `tracing-subscriber` panics above 4,096.
    #[doc(alias = "maximumPoolSize")]
    pub max_threads: usize,
    /// How long a thread above the core idles before it exits: 60 s by default, and
    /// `Duration::MAX` for never.
    #[doc(alias = "keepAliveTime")]
    pub keep_alive: Duration,
    /// Whether core threads exit after `keep_alive` too. Off by default.
    #[doc(alias = "allowCoreThreadTimeOut")]
    pub core_timeout: bool,
    /// How many tasks may wait beyond those that `max_threads` can run: 1,024 by default, 0 for
    /// direct hand-off and `usize::MAX` for no bound. It is not allocated up front.
    pub queue_capacity: usize,
    /// A bound on the queue in time: a task that is expected to wait longer finds no place. The
    /// default, `Duration::MAX`, is no bound.
    ///
    /// The estimate is what the tasks ahead have cost of late: those of the task's priority and above,
    /// and those of its order key. It rises while they are stuck. A task with nothing queued ahead of
    /// it is never turned away for this, so zero means that nothing queues behind another task. An
    /// accepted task stays accepted, and `queue_capacity` still holds.
    pub max_wait: Duration,
    /// When threads above the core start.
    pub growth: Growth,
    /// What happens to a task that finds no free place.
    pub rejection_policy: RejectionPolicy,
}

impl Default for Config {
    fn default() -> Self {
        Self::with_sizes(None, None)
    }
}

impl Config {
    /// The defaults, with each size that is not given fitted to the other.
    pub(crate) fn with_sizes(core: Option<usize>, max: Option<usize>) -> Self {
        let core_threads = core.unwrap_or_else(|| {
            let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
            cores.min(max.unwrap_or(THREAD_LIMIT))
        });
        Self {
            core_threads,
            max_threads: max.unwrap_or(core_threads.max(1)),
            keep_alive: Duration::from_secs(60),
            core_timeout: false,
            queue_capacity: DEFAULT_CAPACITY,
            max_wait: Duration::MAX,
            growth: Growth::default(),
            rejection_policy: RejectionPolicy::default(),
        }
    }

    /// Checks the settings without applying them, so that a reload can check a whole file first.
    ///
    /// # Errors
    ///
    /// The one that [`Builder::build`](crate::Builder::build) would give for these settings.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let mut config = Config::default();
    /// config.max_threads = 0;
    /// assert_eq!(config.validate().unwrap_err().field(), "max_threads");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn validate(&self) -> Result<(), ConfigError> {
        let (core, max) = (self.core_threads, self.max_threads);
        let never_full = self.queue_capacity == usize::MAX
            && self.max_wait == Duration::MAX
            && self.growth == Growth::QueueFirst;
        Err(if core > THREAD_LIMIT {
            let problem = format!("is {core}: it and max_threads must be at most {THREAD_LIMIT}");
            ConfigError::new("core_threads", problem)
        } else if !(1..=THREAD_LIMIT).contains(&max) {
            let problem = format!("is {max}: set it between 1 and {THREAD_LIMIT}");
            ConfigError::new("max_threads", problem)
        } else if core > max {
            let problem =
                format!("is {core}, above max_threads ({max}): lower it or raise max_threads");
            ConfigError::new("core_threads", problem)
        } else if self.core_timeout && self.keep_alive.is_zero() {
            let problem = "is zero while core_timeout is on, so no thread would be reused: raise it or turn core_timeout off";
            ConfigError::new("keep_alive", problem)
        } else if never_full && max > core.max(1) {
            let problem = format!(
                "is {max}, which is never reached because an unbounded queue never fills: bound queue_capacity, set growth to ThreadsFirst, or make core_threads equal max_threads"
            );
            ConfigError::new("max_threads", problem)
        } else {
            return Ok(());
        })
    }

    /// What a workload of this pool starts with.
    pub(crate) fn for_workload(&self) -> WorkloadConfig {
        self.apply_to(WorkloadConfig::default())
    }

    /// Replaces those of a workload's settings that a `Config` has too.
    pub(crate) fn apply_to(&self, workload: WorkloadConfig) -> WorkloadConfig {
        WorkloadConfig {
            queue_capacity: self.queue_capacity,
            max_wait: self.max_wait,
            rejection_policy: self.rejection_policy.clone(),
            ..workload
        }
    }
}

/// When a pool starts threads above its core.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// assert_eq!("threads-first".parse(), Ok(Growth::ThreadsFirst));
/// assert_eq!(Growth::default().to_string(), "queue-first");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Growth {
    /// Only once the queue is full, as in Java. The default.
    #[default]
    QueueFirst,
    /// As soon as a task finds no free thread. The queue fills only at `max_threads`.
    ThreadsFirst,
    /// When that raises throughput. The pool measures itself, and looks for the fewest threads
    /// between the core and the maximum that keep throughput at its peak.
    ///
    /// It adds threads while tasks wait and those that run are blocked. It takes back threads that
    /// only compete for the CPU, a lock or a server. A task may therefore wait while the pool is
    /// below its maximum, even with a `queue_capacity` of 0. A task of [`Priority::High`], or one
    /// with a reserved thread, still starts a thread at once.
    ///
    /// Each change of [`Stats::target_threads`](crate::Stats::target_threads) is a `DEBUG` event
    /// with its reason.
    Adaptive,
}

impl fmt::Display for Growth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::QueueFirst => "queue-first",
            Self::ThreadsFirst => "threads-first",
            Self::Adaptive => "adaptive",
        })
    }
}

impl FromStr for Growth {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let choices = [Self::QueueFirst, Self::ThreadsFirst, Self::Adaptive];
        spelling::choose("growth", text, &choices)
    }
}

/// The settings of one [`Workload`](crate::Workload).
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let db = pool.workload("db").build()?;
/// db.reconfigure(|config: &mut WorkloadConfig| config.priority = Priority::Low)?;
/// assert_eq!(db.config().priority, Priority::Low);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct WorkloadConfig {
    /// The most weight that may run at once; a task weighs 1 unless it says otherwise. `None`, the
    /// default, is no limit, and 1 is a serial lane.
    ///
    /// The pool passes the limit only to break a deadlock, when all the tasks that hold it are
    /// blocked in the pool's own waits.
    pub max_concurrency: Option<usize>,
    /// How many tasks may wait beyond those that could run, as in [`Config::queue_capacity`].
    pub queue_capacity: usize,
    /// A bound on the queue in time, as in [`Config::max_wait`].
    pub max_wait: Duration,
    /// The priority of tasks that set none of their own.
    pub priority: Priority,
    /// What happens to a task that finds no free place.
    pub rejection_policy: RejectionPolicy,
    /// Its part of the threads' time, from 1 to 10,000, beside the workloads of its priority that
    /// have tasks waiting. `None`, the default, counts as 100 beside one that sets shares, and takes
    /// turns with those that do not.
    pub shares: Option<u32>,
    /// How many of the pool's `max_threads` the other workloads leave to this one. The default is 0.
    ///
    /// All reservations together must leave a thread to share. One ends when the last clone of its
    /// workload is dropped.
    pub reserved_threads: usize,
    /// The most tasks that one [tenant](crate::TaskBuilder::tenant) may run at once, whatever they
    /// weigh. `None`, the default, is no limit. It does not apply to tasks with no tenant.
    pub max_concurrency_per_tenant: Option<usize>,
    /// The settings of single tenants, by name. They win over what a task says.
    pub tenants: BTreeMap<String, TenantConfig>,
}

impl Default for WorkloadConfig {
    fn default() -> Self {
        Self {
            max_concurrency: None,
            queue_capacity: DEFAULT_CAPACITY,
            max_wait: Duration::MAX,
            priority: Priority::default(),
            rejection_policy: RejectionPolicy::default(),
            shares: None,
            reserved_threads: 0,
            max_concurrency_per_tenant: None,
            tenants: BTreeMap::new(),
        }
    }
}

impl WorkloadConfig {
    /// Checks the settings of a named workload without applying them.
    ///
    /// # Errors
    ///
    /// The one that [`WorkloadBuilder::build`](crate::WorkloadBuilder::build) would give for these
    /// settings, whatever the pool.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let mut config = WorkloadConfig::default();
    /// config.max_concurrency = Some(0);
    /// assert_eq!(config.validate().unwrap_err().field(), "max_concurrency");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn validate(&self) -> Result<(), ConfigError> {
        validate_limit("max_concurrency", self.max_concurrency)?;
        validate_limit(
            "max_concurrency_per_tenant",
            self.max_concurrency_per_tenant,
        )?;
        validate_shares(self.shares)?;
        for (name, tenant) in &self.tenants {
            validate_limit("max_concurrency", tenant.max_concurrency)
                .and_then(|()| validate_shares(tenant.shares))
                .map_err(|error| error.for_tenant(name))?;
        }
        let reserved = self.reserved_threads;
        if let Some(limit) = self.max_concurrency.filter(|&limit| limit < reserved) {
            let problem = format!(
                "is {reserved}, above max_concurrency ({limit}): lower it or raise max_concurrency"
            );
            return Err(ConfigError::new("reserved_threads", problem));
        }
        Ok(())
    }

    /// Checks what only a named workload may have.
    pub(crate) fn validate_as_default(&self) -> Result<(), ConfigError> {
        if self.max_concurrency.is_some() {
            let mend = "cannot be set on the default workload: build a named one";
            return Err(ConfigError::new("max_concurrency", mend));
        }
        Ok(())
    }
}

/// The settings of one tenant in one workload, as kept in [`WorkloadConfig::tenants`].
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let api = pool.workload("api").build()?;
/// let mut paid = TenantConfig::default();
/// paid.shares = Some(400);
/// api.reconfigure(|config| _ = config.tenants.insert("acme".into(), paid))?;
/// assert_eq!(api.config().tenants["acme"].shares, Some(400));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TenantConfig {
    /// Its part of the workload's time beside the other tenants, from 1 to 10,000. `None`, the
    /// default, leaves it to the tasks, and is 100 if they do not say.
    pub shares: Option<u32>,
    /// The most tasks that it may run at once, in place of
    /// [`WorkloadConfig::max_concurrency_per_tenant`]. `None`, the default, leaves that in force.
    pub max_concurrency: Option<usize>,
}

fn validate_limit(field: &'static str, limit: Option<usize>) -> Result<(), ConfigError> {
    if limit == Some(0) {
        let problem = "is 0, so nothing could run: set it to at least 1, or leave it unset";
        return Err(ConfigError::new(field, problem));
    }
    Ok(())
}

fn validate_shares(shares: Option<u32>) -> Result<(), ConfigError> {
    if let Some(shares) = shares.filter(|it| !(1..=MOST_SHARES).contains(it)) {
        let problem = format!("is {shares}: set it between 1 and {MOST_SHARES}, or leave it unset");
        return Err(ConfigError::new("shares", problem));
    }
    Ok(())
}

/// Checks a named workload, whatever its pool.
pub(crate) fn validate_workload(name: &str, config: &WorkloadConfig) -> Result<(), ConfigError> {
    if name.is_empty() {
        return Err(ConfigError::new("name", "is empty: give the workload one"));
    }
    validate_name(name)?;
    config.validate().map_err(|error| error.in_workload(name))
}

/// Checks that these workloads' reservations leave a thread to share, beside `others` that are
/// reserved already. The error names the largest.
pub(crate) fn validate_reservations(
    max: usize,
    others: usize,
    reservations: &[(&str, usize)],
) -> Result<(), ConfigError> {
    let mut reservations = reservations.to_vec();
    reservations.sort_by_key(|it| it.1);
    let (name, threads) = reservations.pop().unwrap_or_default();
    let others = (reservations.iter()).fold(others, |sum, it| sum.saturating_add(it.1));
    if threads.saturating_add(others) < max {
        return Ok(());
    }
    let most = (max - 1).saturating_sub(others);
    let problem = format!(
        "is {threads}, which with the {others} that other workloads reserve leaves none of max_threads ({max}) to share: lower it to {most} or raise max_threads"
    );
    Err(ConfigError::new("reserved_threads", problem).in_workload(name))
}

/// Checks the name of a pool or a workload.
pub(crate) fn validate_name(name: &str) -> Result<(), ConfigError> {
    if name.contains('\0') {
        let problem = format!("{name:?} contains a NUL character: remove it");
        return Err(ConfigError::new("name", problem));
    }
    Ok(())
}
