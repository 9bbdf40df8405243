//! The threads that are parked in a wait, across all pools, and what each waits for.
//!
//! A thread enters the graph just before it parks, and looks for a deadlock as it does. It needs
//! the graph's lock to leave, so those in the graph stay put while another examines them. This lock
//! comes before any cell's or pool's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::awaits::{self, Examined};
use super::deadlock::{self, Blocked, Cure, Need, Offer};
use crate::sync::{Deadline, Instant, Mutex, deadline_after, earlier, global, park_until, thread};
use crate::task::context;
use crate::task::holdings::{Holdings, Resource};
use crate::task::{Force, Host, Id, Obstacle, Runnable};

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
    Start(Arc<dyn Host>, Arc<dyn Runnable>, Runs, Force),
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
    looks: usize,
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

    // Another thread's workload is not to stay alive for as long as this one waits.
    let has_workload = examined.iter().any(|(_, host)| host.is_some());
    let let_go = has_workload.then(|| deadline_after(super::LONGEST_PAUSE));
    park_until(earlier(until, let_go.flatten()));

    let parked = GRAPH.lock().parked.remove(&key);
    let parked = parked.expect("only its own thread removes a waiter");
    context::resume(parked.holdings);
    drop(examined);
    parked.remedy
}

impl Graph {
    fn break_deadlock(&mut self) -> Examined {
        let (start, mut examined) = (Instant::now(), Examined::new());
        if self.next_look.is_some_and(|at| start < at) {
            return examined;
        }
        self.looks = self.looks.wrapping_add(1);
        let follow = |parked: &Parked| awaits::follow(&parked.waiter, self.looks, &mut examined);
        let followed: Vec<_> = self.parked.values().map(follow).collect();
        // What futures await is a hint, so the waits as they are get a look if it leads to no cure.
        if !(followed.iter().any(Option::is_some) && self.cure(&followed, start, &mut examined)) {
            self.cure(&[], start, &mut examined);
        }
        self.next_look = start.checked_add(start.elapsed() * REST_FACTOR);
        examined
    }

    /// Returns whether it gave a thread a remedy. `followed` is empty, or has for each thread the wait
    /// that stands in for its own, if any. A future might go on without that, so then no task fails.
    fn cure(&mut self, followed: &[Option<Waiter>], now: Instant, examined: &mut Examined) -> bool {
        let mut parked: Vec<&mut Parked> = self.parked.values_mut().collect();
        let waiter =
            |i: usize| (followed.get(i).and_then(Option::as_ref)).unwrap_or(&parked[i].waiter);
        let describe = |i: usize| parked[i].describe(waiter(i), now);
        let (blocked, tasks): (Vec<_>, Vec<_>) = (0..parked.len()).map(describe).unzip();
        let cure = deadlock::find_cure(&blocked);
        let cure = cure.filter(|&(_, cure)| cure != Cure::Fail || followed.is_empty());
        if let Some((actor, cure)) = cure {
            let remedy = match cure {
                Cure::Overdraw => Some(Remedy::Overdraw),
                Cure::Fail => tasks[actor].clone().map(Remedy::Fail),
                Cure::Start { awaited_by, aside } => tasks[awaited_by].clone().map(|task| {
                    let waiter = waiter(awaited_by);
                    let runs = if aside && waiter.runs != Runs::OnlyAside {
                        Runs::Aside
                    } else {
                        waiter.awaited.narrow(waiter.runs)
                    };
                    let force = match blocked[awaited_by].obstacle {
                        Some(Obstacle::Limit { .. }) => Force::Limit,
                        _ => Force::Order,
                    };
                    Remedy::Start(Arc::clone(&waiter.host), task, runs, force)
                }),
            };
            parked[actor].remedy = remedy;
            parked[actor].thread.unpark();
        }
        examined.extend(tasks.into_iter().flatten().map(|task| (task, None)));
        cure.is_some()
    }
}

impl Parked {
    /// Its part in the graph as `waiter`, and the unstarted task that it waits for.
    fn describe(&self, waiter: &Waiter, now: Instant) -> (Blocked<'_>, Option<Arc<dyn Runnable>>) {
        let Waiter {
            host,
            awaited,
            runs,
            deadline,
        } = waiter;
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
