//! The engine. `docs/architecture.md` has its map and its glossary.
//!
//! Every decision is made in [`core`], under one lock. The other modules are the threads and callers
//! around it: each takes the lock, calls the core, and carries out the actions that it returns.
//!
//! # Locks
//!
//! No users' code runs under any but an edit's turn and `publishing`, which only other edits and other
//! reports wait for. The order is: those two; the registry; the pools' states, by rank; an intake or
//! a batch's lists.

mod core;
mod exits;
mod intake;
mod sensors;
mod telemetry;

mod clock;
mod lock;
mod reference;
mod report;
mod run;
mod search;
mod spawn;
mod timer;
mod worker;

mod perform;
mod wait;

mod acquire;
mod enqueue;
mod in_line;
mod reject;

mod change;
mod driver;
mod host;
pub(crate) mod open;
pub(crate) mod reconfigure;
mod registry;
pub(crate) mod shutdown;
pub(crate) mod submit;

use std::any::Any;
use std::io;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

pub(crate) use acquire::{Acquire, Reservation};
pub(crate) use driver::DriverLoop;
pub(crate) use enqueue::Denied;
pub(crate) use reference::WorkloadRef;
pub(crate) use registry::{Owner, Registry};
pub(crate) use report::{publish, running};
pub(crate) use telemetry::ProbeFactory;
#[cfg(feature = "metrics")]
pub(crate) use telemetry::{Probe, Report};

use crate::sync::{CachePadded, Deadline, Event, Instant, Mutex, thread};
use crate::task::{Capture, Id, RunningTask, Scheduler, TaskHooks, Token, Trace};

type ThreadHook = Box<dyn Fn() + Send + Sync>;
type Spawner = Box<
    dyn Fn(thread::Builder, Box<dyn FnOnce() + Send>) -> io::Result<thread::JoinHandle<()>>
        + Send
        + Sync,
>;

/// What is fixed when a pool is built.
#[derive(Default)]
pub(crate) struct Setup {
    pub(crate) name: String,
    pub(crate) stack_size: Option<usize>,
    pub(crate) inline_join: bool,
    pub(crate) work_stealing: bool,
    pub(crate) max_scheduled: usize,
    /// A driver runs the tasks, and the pool starts no worker.
    pub(crate) driven: bool,
    pub(crate) manual_clock: bool,
    pub(crate) contexts: Vec<Capture>,
    pub(crate) spawner: Option<Spawner>,
    pub(crate) task_hooks: TaskHooks,
    pub(crate) on_thread_start: Option<ThreadHook>,
    pub(crate) on_thread_stop: Option<ThreadHook>,
    pub(crate) on_terminated: Mutex<Option<Box<dyn FnOnce() + Send>>>,
    pub(crate) probes: Option<ProbeFactory>,
    pub(crate) watchdog: Option<Watchdog>,
}

/// What to do about runs that take too long.
pub(crate) struct Watchdog {
    pub(crate) after: Duration,
    pub(crate) hook: Box<dyn Fn(&RunningTask) + Send + Sync>,
    /// Where its warnings go.
    pub(crate) trace: Option<Trace>,
}

/// What a pool's workloads share.
pub(crate) struct Pool {
    me: Weak<Self>,
    /// For tasks that ask for their workload.
    registry: OnceLock<Weak<Registry>>,
    /// It rises with each pool of the process. A search takes their locks in this order.
    rank: u64,
    setup: Setup,
    manual_clock: Option<parking_lot::Mutex<Instant>>,
    state: CachePadded<Mutex<lock::State>>,
    intake: intake::Intake,
    /// What `shutdown_now` cancels.
    stop: Token,
    /// The pool has become idle or terminated, or a spawner has returned.
    changed: Event,
    exits: Arc<exits::Exits>,
    sensors: Mutex<sensors::Sensors>,
    /// Held while figures go to the probes, so that an older report cannot overtake a newer one.
    publishing: Mutex<()>,
    edits: reconfigure::Edits,
    /// Releasing the lock calls for these two, and they take the lock in turn. So they are named here
    /// and not called directly.
    perform: fn(&Self, Vec<core::Action>),
    start_timer: fn(&Self) -> io::Result<thread::Thread>,
}

fn downcast(pool: Arc<dyn Scheduler>) -> Arc<Pool> {
    let pool: Arc<dyn Any + Send + Sync> = pool;
    pool.downcast().expect("only a pool is a scheduler")
}

impl Pool {
    pub(crate) fn name(&self) -> &str {
        &self.setup.name
    }

    #[inline]
    pub(crate) fn id(&self) -> Id {
        Id::of(self)
    }

    fn shared(&self) -> Arc<Self> {
        self.me
            .upgrade()
            .expect("a pool is only ever reached through its `Arc`")
    }

    /// The time on the clock by which its tasks are due, expire and are stopped.
    #[inline]
    pub(crate) fn now(&self) -> Instant {
        (self.manual_clock.as_ref()).map_or_else(Instant::now, |it| *it.lock())
    }

    /// A time too far off for that clock, `Duration::MAX` among them, is never.
    pub(crate) fn deadline_after(&self, time: Duration) -> Deadline {
        self.now().checked_add(time)
    }
}
