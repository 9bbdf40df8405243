//! The engine. `docs/architecture.md` has its map and its glossary.
//!
//! Its components are plain data: each owns one part of the pool's state, takes no lock of the pool's,
//! calls no users' code and never names [`Pool`]. They live together in a [`State`], under one lock.
//! Only [`ops`] takes that lock, combines components, and acts on what they return.
//!
//! # Locks
//!
//! No users' code runs under any but `editing` and `publishing`, which only other edits and other
//! reports wait for. The order is: those two, a task's result or the graph of waits; the pool's
//! state; an inbox, a deque, the activities, the exits or the sleepers of a cancellation.

mod fair;
mod lifecycle;
pub(crate) mod ops;
mod scheduler;
mod telemetry;
mod threads;
mod timer;
mod workload;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use ops::{Acquire, DriverLoop, Reservation, WorkloadRef};
pub(crate) use telemetry::ProbeFactory;
#[cfg(feature = "metrics")]
pub(crate) use telemetry::{Probe, Report};

use crate::sync::{CachePadded, Event, Mutex, thread};
use crate::task::context::PoolId;
use crate::task::{Activity, Id, RunningTask, Signal, TaskHooks, Trace};
use lifecycle::Lifecycle;
use scheduler::{Idle, Inboxes, Scheduler};
use threads::{Exits, Roster, Spares, SpawnTicket, ThreadIds};
use timer::Timer;

type ThreadHook = Box<dyn Fn() + Send + Sync>;
type Spawner = Box<
    dyn Fn(thread::Builder, Box<dyn FnOnce() + Send>) -> io::Result<thread::JoinHandle<()>>
        + Send
        + Sync,
>;

/// What is fixed when a pool is built.
pub(crate) struct Setup {
    pub(crate) name: String,
    pub(crate) stack_size: Option<usize>,
    pub(crate) inline_join: bool,
    pub(crate) work_stealing: bool,
    pub(crate) max_scheduled: usize,
    /// A driver runs the tasks, and the pool starts no worker.
    pub(crate) driven: bool,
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

impl Default for Setup {
    fn default() -> Self {
        Self {
            name: "workyard".to_owned(),
            stack_size: None,
            inline_join: true,
            work_stealing: false,
            max_scheduled: 1 << 20,
            driven: false,
            spawner: None,
            task_hooks: TaskHooks::default(),
            on_thread_start: None,
            on_thread_stop: None,
            on_terminated: Mutex::new(None),
            probes: None,
            watchdog: None,
        }
    }
}

/// What a pool's workloads share.
pub(crate) struct Pool {
    setup: Setup,
    launch: Launch,
    signal: Arc<Signal>,
    state: CachePadded<Mutex<State>>,
    inboxes: Arc<Inboxes>,
    /// The pool has become idle or terminated, or a spawner has returned.
    changed: Event,
    exits: Arc<Exits>,
    spares: Spares<ops::Started>,
    thread_ids: ThreadIds,
    /// What each of its threads runs. Loom need not see this lock, since it orders nothing.
    activities: parking_lot::Mutex<BTreeMap<Id, Arc<Activity>>>,
    /// Held while figures go to the probes, so that an older report cannot overtake a newer one.
    publishing: Mutex<()>,
}

/// How the pool's threads are started. Any operation may start one, and they in turn use the
/// operations, so they are named here and not called directly.
struct Launch {
    worker: fn(&Arc<Pool>, SpawnTicket) -> io::Result<()>,
    timer: fn(&Arc<Pool>) -> io::Result<thread::Thread>,
}

struct State {
    lifecycle: Lifecycle,
    scheduler: Scheduler,
    idle: Idle,
    roster: Roster,
    timer: Timer,
}

impl Pool {
    pub(crate) fn name(&self) -> &str {
        &self.setup.name
    }

    #[inline]
    pub(crate) fn id(&self) -> PoolId {
        Id::of(&*self.signal)
    }
}
