//! The threads that are parked in a wait, across all pools, and what each waits for.
//!
//! A thread enters the graph just before it parks, and looks for a deadlock as it does. It needs
//! the graph's lock to leave, so those in the graph stay put while another examines them. This lock
//! comes before any pool's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::deadlock::{self, Blocked, Cure, Need, Offer};
use crate::sync::{Deadline, Instant, Mutex, global, park_until, thread};
use crate::task::context;
use crate::task::holdings::{Holdings, Resource};
use crate::task::{Host, Id, Obstacle, Runnable};

/// A wait that will time out this soon is not worth breaking a deadlock for.
const SOON: Duration = Duration::from_secs(1);
/// Looking for deadlocks takes at most one part in this many of one core's time.
const REST_FACTOR: u32 = 20;

#[derive(Clone)]
pub(crate) enum Awaited {
    Task(Arc<dyn Runnable>),
    Batch(Arc<dyn Members>),
    Place,
    /// The pool's idleness or its termination.
    Pool,
}

/// Where a waiter may run an unstarted task that it waits for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Runs {
    Never,
    /// On its own stack, because it cannot go on without the task.
    Inline,
    /// On a spare thread, because any one of several tasks would let it go on.
    Aside,
    /// On a spare thread or nowhere, because it must be free to leave at its deadline.
    OnlyAside,
}

/// The tasks of a batch. None of these methods runs users' code.
pub(crate) trait Members: Send + Sync {
    /// The [`Id`] of its token.
    fn id(&self) -> Id;
    fn unfinished(&self) -> usize;
    fn count_unstarted(&self) -> usize;
    fn oldest_unstarted(&self) -> Option<Arc<dyn Runnable>>;
    /// Whether a result is there to be collected.
    fn has_result(&self) -> bool;
    /// Whether the task last given to `set_spare` is still running.
    fn has_spare(&self) -> bool;
    fn set_spare(&self, task: &Arc<dyn Runnable>);
}

impl Awaited {
    pub(super) fn unstarted(&self) -> Option<Arc<dyn Runnable>> {
        match self {
            Self::Task(task) => task.state().is_unclaimed().then(|| Arc::clone(task)),
            Self::Batch(batch) => batch.oldest_unstarted(),
            Self::Place | Self::Pool => None,
        }
    }

    /// A waiter for any of several tasks cannot go on without the last of them.
    pub(super) fn narrow(&self, runs: Runs) -> Runs {
        // A task reports its result before it stops counting, so the count is read first.
        let is_last = |batch: &Arc<dyn Members>| batch.unfinished() == 1 && !batch.has_result();
        match self {
            Self::Batch(batch) if runs == Runs::Aside && is_last(batch) => Runs::Inline,
            _ => runs,
        }
    }

    /// Whether the wait could come to depend on the waiter without the waiter being woken.
    pub(super) fn may_need_help(&self, runs: Runs) -> bool {
        match self {
            Self::Place => true,
            _ if runs == Runs::Never => false,
            Self::Task(task) if task.options().is_scheduled() || task.is_future() => true,
            _ => self.unstarted().is_some(),
        }
    }
}

pub(super) struct Waiter {
    pub(super) host: Arc<dyn Host>,
    pub(super) awaited: Awaited,
    pub(super) runs: Runs,
    pub(super) deadline: Deadline,
}

/// What a waiter is to do to break a deadlock.
pub(super) enum Remedy {
    Start(Arc<dyn Host>, Arc<dyn Runnable>, Runs),
    /// Queue its task without a place.
    Overdraw,
    /// End this task, which it waits for and which can never start.
    Fail(Arc<dyn Runnable>),
}

struct Parked {
    waiter: Waiter,
    thread: thread::Thread,
    holdings: Holdings,
    overdrafts: usize,
    remedy: Option<Remedy>,
}

#[derive(Default)]
struct Graph {
    last_key: u64,
    parked: BTreeMap<u64, Parked>,
    /// Nobody looks for deadlocks before then.
    next_look: Deadline,
}

global!(static GRAPH: Mutex<Graph>);

/// Parks once, perhaps waking for no reason.
pub(super) fn park(waiter: Waiter, until: Deadline) -> Option<Remedy> {
    let parked = Parked {
        waiter,
        thread: thread::current(),
        holdings: context::suspend(),
        overdrafts: context::overdrafts(),
        remedy: None,
    };
    let mut graph = GRAPH.lock();
    graph.last_key += 1;
    let key = graph.last_key;
    graph.parked.insert(key, parked);
    let examined = graph.break_deadlock();
    drop(graph);

    park_until(until);

    let parked = GRAPH.lock().parked.remove(&key);
    let parked = parked.expect("only its own thread removes a waiter");
    context::resume(parked.holdings);
    drop(examined);
    parked.remedy
}

impl Graph {
    /// Returns the tasks that it looked at, to be dropped with no lock held.
    fn break_deadlock(&mut self) -> Vec<Option<Arc<dyn Runnable>>> {
        let start = Instant::now();
        if self.next_look.is_some_and(|at| start < at) {
            return Vec::new();
        }
        let mut parked: Vec<&mut Parked> = self.parked.values_mut().collect();
        let (blocked, tasks): (Vec<_>, Vec<_>) = parked.iter().map(|p| p.describe(start)).unzip();
        if let Some((actor, cure)) = deadlock::find_cure(&blocked) {
            let remedy = match cure {
                Cure::Overdraw => Some(Remedy::Overdraw),
                Cure::Fail => tasks[actor].clone().map(Remedy::Fail),
                Cure::Start { awaited_by, aside } => tasks[awaited_by].clone().map(|task| {
                    let waiter = &parked[awaited_by].waiter;
                    let runs = if aside && waiter.runs != Runs::OnlyAside {
                        Runs::Aside
                    } else {
                        waiter.awaited.narrow(waiter.runs)
                    };
                    Remedy::Start(Arc::clone(&waiter.host), task, runs)
                }),
            };
            parked[actor].remedy = remedy;
            parked[actor].thread.unpark();
        }
        self.next_look = start.checked_add(start.elapsed() * REST_FACTOR);
        tasks
    }
}

impl Parked {
    /// Its part in the graph, and the unstarted task that it waits for.
    fn describe(&self, now: Instant) -> (Blocked<'_>, Option<Arc<dyn Runnable>>) {
        let Waiter {
            host,
            awaited,
            runs,
            deadline,
        } = &self.waiter;
        let unstarted = awaited.unstarted();
        let obstacle = match (awaited, &unstarted) {
            (_, Some(task)) => Some(host.obstacle_to_start(&**task)),
            (Awaited::Place, _) => Some(host.obstacle_to_place()),
            (Awaited::Pool, _) => Some(host.obstacle_to_idle()),
            (Awaited::Task(_) | Awaited::Batch(_), None) => None,
        };
        let (started, has_ended) = match awaited {
            Awaited::Task(task) => {
                let need = Need(Resource::Task(Id::of(&**task)), 1);
                (unstarted.is_none().then_some(need), task.state().is_done())
            }
            Awaited::Batch(batch) => {
                let unfinished = batch.unfinished();
                let running = unfinished.saturating_sub(batch.count_unstarted());
                let need = Need(Resource::Batch(batch.id()), running);
                (Some(need), unfinished == 0 || batch.has_result())
            }
            Awaited::Place | Awaited::Pool => (None, false),
        };
        let ends_anyway = has_ended
            || self.remedy.is_some()
            || obstacle == Some(Obstacle::None)
            || deadline.is_some_and(|at| at - now < SOON);
        let offer = match (awaited, &unstarted) {
            (Awaited::Place, _) => Offer::Overdraw {
                in_a_row: self.overdrafts,
            },
            (_, Some(_)) if *runs != Runs::Never => Offer::Start {
                driven: host.is_driven(),
            },
            _ => Offer::Nothing,
        };
        let blocked = Blocked {
            holdings: &self.holdings,
            workload: host.id(),
            started,
            obstacle,
            offer,
            timed: deadline.is_some(),
            any_will_do: awaited.narrow(*runs) == Runs::Aside,
            ends_anyway,
        };
        (blocked, unstarted)
    }
}
