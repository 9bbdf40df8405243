//! A thread pool for services, modelled on Java's `ThreadPoolExecutor`.
//!
//! It runs closures and futures on threads that come and go with the load, behind a bounded queue.
//!
//! ```
//! use workyard::ThreadPoolExecutor;
//!
//! let pool = ThreadPoolExecutor::builder().core_threads(4).queue_capacity(100).build()?;
//! let answer = pool.submit(|| 6 * 7)?;
//! assert_eq!(answer.join()?, 42); // or answer.await?
//! pool.close();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # The life of a task
//!
//! 1. **It is submitted to a [`Workload`]**, which has a queue, a policy and counters. A
//!    [`ThreadPoolExecutor`] dereferences to its default one, and
//!    [builds more](ThreadPoolExecutor::workload) that share its threads.
//! 2. **It takes a place**, which is room for one queued or running task. If none is free, the
//!    [`RejectionPolicy`] decides what happens, and the caller may get a [`SubmitError`].
//! 3. **A thread runs it**, by [`Priority`] and then oldest first, in the [`tracing`] span that it
//!    was submitted in. [`Config`] says when threads start and exit.
//! 4. **Its [`TaskHandle`] resolves**, with the value or a [`TaskError`]. Nothing interrupts a
//!    running task, so a long one checks [`current::is_cancelled`].
//!
//! Dropping the last clone of a pool and of its workloads shuts it down without waiting. Call
//! [`close`](ThreadPoolExecutor::close) before `main` returns if accepted tasks must finish.
//!
//! A pool does not survive `fork`: build a new one in the child. The target must have `AtomicU64`.
//!
//! # Where to look
//!
//! | To | See |
//! |---|---|
//! | set sizes and hooks | [`Builder`], [`ThreadPoolExecutor::reconfigure`] |
//! | submit a task | [`Workload::submit`], [`Workload::execute`], [`Workload::submit_async`] |
//! | run a future | [`Workload::spawn`] |
//! | get the closure back if there is no room | [`Workload::try_submit`] |
//! | give a task, a series or a batch a name, a weight or a deadline | [`TaskBuilder`] |
//! | stop a task from elsewhere, or after a time | [`Canceller`], [`TaskBuilder::run_within`] |
//! | wait for room first | [`Workload::reserve`], [`Workload::reserve_blocking`], [`Permit`] |
//! | limit one kind of work | [`WorkloadBuilder::max_concurrency`] |
//! | keep one customer from crowding out the rest | [`TaskBuilder::tenant`], [`Workload::tenants`] |
//! | answer 429 or 503 | [`Refused::overload`], [`Refused::retry_after`] |
//! | give a request one deadline | [`TaskBuilder::finish_within`], [`current::on_cancel`] |
//! | carry your own context into tasks | [`Builder::context`] |
//! | keep related tasks in order | [`TaskBuilder::in_order`] |
//! | divide or reserve the threads | [`WorkloadBuilder::shares`], [`WorkloadBuilder::reserved_threads`] |
//! | do without tuning | [`Growth::Adaptive`], [`Builder::max_wait`] |
//! | borrow local data | [`Workload::scope`], [`Workload::invoke_all`] |
//! | stop at the first error or success | [`Workload::try_invoke_all`], [`Workload::invoke_any`] |
//! | give a batch a time limit | [`Workload::invoke_all_timeout`], [`Workload::invoke_any_timeout`] |
//! | stream results | [`Workload::map`], [`Group`] |
//! | delay or repeat | [`Workload::schedule`], [`Workload::schedule_at_fixed_rate`] |
//! | retry or poll | [`Workload::schedule_until`] |
//! | split work recursively | [`Builder::work_stealing`] |
//! | run tasks in a UI loop or a test | [`Driver`], [`Builder::manual_clock`] |
//! | watch the pool | [`Stats`], [`ThreadPoolExecutor::running`], [`Builder::on_stuck`] |
//! | stop it | [`ThreadPoolExecutor::shutdown`], [`ThreadPoolExecutor::drain`] |
//!
//! # Cargo features
//!
//! All are off by default.
//!
//! - `serde`: read and write [`Config`] and [`WorkloadConfig`].
//! - `metrics`: `Builder::metrics` reports to the `metrics` crate's recorder.
//! - `tokio`: `Builder::tokio` lets tasks see their submitter's runtime.
//! - `tower`: `Workload::service` makes a `tower::Service` of a blocking function.

#![deny(unsafe_code)]

// From the bottom up: each group uses only those above it.
mod error;
mod priority;
mod spelling;
mod stats;
mod sync;
mod unwind;

mod task;

mod config;
mod policy;
mod refused;
mod settings;

mod pool;

mod builder;
mod driver;
mod executor;
mod permit;
mod task_builder;
mod workload;

mod batch;
pub mod current;
mod drain;
mod schedule;
mod tenant;

mod auto_traits;

mod integrations;

pub use batch::{
    AllFailed, BatchError, Group, GroupTaskId, Map, MapUnordered, Scope, ScopedHandle,
};
pub use builder::Builder;
pub use config::{Config, Growth, TenantConfig, WorkloadConfig};
pub use driver::Driver;
pub use error::{Cancelled, ConfigError, Overload, SubmitError, TaskError};
pub use executor::{Idle, Terminated, ThreadPoolExecutor, WeakExecutor};
#[cfg(feature = "tower")]
pub use integrations::tower::{CallError, CallFuture, DecideAtCall, ResponseFuture, TaskService};
pub use permit::{Permit, Reserve};
pub use policy::{Rejection, RejectionHandler, RejectionPolicy};
pub use priority::Priority;
pub use refused::Refused;
pub use schedule::PeriodicHandle;
pub use settings::Settings;
pub use stats::{Stats, TenantStats};
pub use task::{CancelGuard, Canceller, Job, RunningTask, TaskHandle, TaskInfo, Timeout};
pub use task_builder::TaskBuilder;
pub use unwind::Panic;
pub use workload::{Workload, WorkloadBuilder};

/// Compiles and runs the Rust blocks of the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[doc = include_str!("../docs/sizing.md")]
    mod sizing {}
    #[doc = include_str!("../docs/workloads.md")]
    mod workloads {}
    #[doc = include_str!("../docs/fairness.md")]
    mod fairness {}
    #[doc = include_str!("../docs/batches.md")]
    mod batches {}
    #[doc = include_str!("../docs/options.md")]
    mod options {}
    #[cfg(feature = "tokio")]
    #[doc = include_str!("../docs/recipes.md")]
    mod recipes {}
    #[doc = include_str!("../docs/waiting.md")]
    mod waiting {}
    #[doc = include_str!("../docs/time.md")]
    mod time {}
    #[doc = include_str!("../docs/running.md")]
    mod running {}
    #[doc = include_str!("../docs/futures.md")]
    mod futures {}
    #[doc = include_str!("../docs/schedulers.md")]
    mod schedulers {}
    #[doc = include_str!("../docs/from-java.md")]
    mod from_java {}
}
