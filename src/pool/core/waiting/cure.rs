//! Ending a deadlock by the least that will.

use std::collections::HashSet;

use super::Wait;
use super::errand::{Errand, Force, Host};
use super::obstacle::{Obstacle, is_doomed, is_strict, loan_from, obstacle};
use super::search::{Graph, Node, Site};
use crate::error::TaskError;
use crate::pool::core::Core;
use crate::pool::core::queue::{Loan, Phase};
use crate::task::{Awaited, EntryId, Id, Runs, TaskId, ThreadId};

/// The first that applies is taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cure {
    /// A task lacks only a thread. It gets a spare, unless a blocked thread needs it.
    Start(TaskId, Loan, Option<Host>),
    /// A task can never run beside those that wait for it.
    Doomed(TaskId),
    /// One in line gets a place beyond the bound.
    Overdraw(TaskId),
    /// A task starts beyond a limit.
    Pass(TaskId, Option<Host>),
    /// With no spare to be had, a task starts on top of a wait that only may need it.
    Stack(TaskId, Loan, ThreadId),
    /// A queued task starts, in case it is the one that wakes a future.
    StartAny,
    /// Nothing else would do, short of entering a lane or a key twice or out of turn.
    Fail(TaskId),
}

impl Graph<'_> {
    /// Whether a cure holds although the search has left out some tasks. A needless start is harmless,
    /// and the other tasks of a batch cannot move while its workload's limit lets nothing start.
    pub(super) fn is_sure(&self, pool: usize, cure: Cure) -> bool {
        let Cure::Pass(TaskId { workload, .. }, _) = cure else {
            return matches!(cure, Cure::Start(..));
        };
        let is_local = |it: &&Wait| {
            self.site(&it.address)
                .is_ok_and(|it| it == (pool, workload))
        };
        !self.has_hints
            && self.waits.values().all(is_local)
            && self.nodes.contains(&Node::Holders((pool, workload), None))
            && self.pools[pool].1.workloads.load(workload).runnable == 0
    }

    /// The best cure on a cycle through the first node, and its pool. Any other cycle has had, or will
    /// have, a search of its own.
    pub(super) fn cure(&self) -> Option<(usize, Cure)> {
        let cycle = self.leading_to(0, |_, _| true);
        // A wait with a time limit ends by itself, and a future may be woken by anything.
        let is_timed = self.waits.values().any(|it| it.limit.is_some());
        let is_allowed = |cure: &Cure| {
            !matches!(cure, Cure::Doomed(_) | Cure::Fail(_)) || !is_timed && !self.has_hints
        };
        let asks = |&it: &usize| !matches!(self.nodes[it], Node::Wait(id) if self.waits[&id].is_unhelped());
        let cycle = cycle
            .into_iter()
            .filter(|&at| self.needed_by[at].iter().any(asks));
        let cures = cycle.filter_map(|at| self.cure_at(at));
        cures
            .filter(|it| is_allowed(&it.1))
            .min_by_key(|&(pool, cure)| (cure, pool))
    }

    /// The nodes from which there is a way to `end`, along the edges that `follows` accepts.
    fn leading_to(&self, end: usize, follows: impl Fn(Node, Node) -> bool) -> Vec<usize> {
        let (mut found, mut seen, mut next) = (Vec::new(), HashSet::new(), Some(end));
        for done in 0.. {
            let Some(to) = next else { break };
            let is_new =
                |&from: &usize| follows(self.nodes[from], self.nodes[to]) && seen.insert(from);
            found.extend(self.needed_by[to].iter().copied().filter(is_new));
            next = found.get(done).copied();
        }
        found
    }

    fn cure_at(&self, at: usize) -> Option<(usize, Cure)> {
        let (site, entry) = match self.nodes[at] {
            Node::Task(site, entry) => (site, entry),
            Node::Wait(id) => {
                let (Awaited::Place(task), address) =
                    (&self.waits[&id].awaited, &self.waits[&id].address)
                else {
                    return None;
                };
                return Some((self.site(address).ok()?.0, Cure::Overdraw(*task)));
            }
            _ => return None,
        };
        let (core, queue) = (self.pools[site.0].1, self.queue(site));
        let cure = match queue[entry].phase() {
            Phase::Due => Cure::Overdraw(queue.id_of(entry)),
            Phase::Suspended
                if core.workloads.total().runnable > 0 && core.threads.are_all_blocked() =>
            {
                Cure::StartAny
            }
            Phase::Queued | Phase::Local => self.cure_for_queued(at, site, entry)?,
            _ => return None,
        };
        Some((site.0, cure))
    }

    fn cure_for_queued(&self, at: usize, site: Site, entry: EntryId) -> Option<Cure> {
        let (queue, now) = (self.queue(site), self.pools[site.0].1.now());
        let (task, weight) = (queue.id_of(entry), queue.weight(entry));
        if obstacle(queue, entry, None, now).is_none() {
            return self.start(at, site, task, None);
        }
        let is_joined = self.needed_by[at]
            .iter()
            .any(|&it| matches!(self.nodes[it], Node::Wait(_)));
        let ancestors = self.ancestors(at, site);
        let loan = loan_from(queue, entry, &ancestors);
        match obstacle(queue, entry, loan, now) {
            None => self.start(at, site, task, loan),
            Some(Obstacle::Ahead(_)) if !is_strict(queue, entry) => {
                // The task ahead goes first if it can start at all.
                let is_stuck = queue
                    .peek(now)
                    .is_some_and(|it| obstacle(queue, it, None, now).is_some());
                self.start(at, site, task, loan).filter(|_| is_stuck)
            }
            _ if is_joined && is_doomed(queue, entry, &ancestors) && !self.has_hints => {
                Some(Cure::Doomed(task))
            }
            Some(Obstacle::Limit | Obstacle::Tenant) if queue.limit().may_be_passed_by(weight) => {
                let host =
                    (!self.pools[site.0].1.has_spares()).then(|| self.start(at, site, task, None));
                match host.flatten() {
                    Some(Cure::Start(.., host)) => Some(Cure::Pass(task, host)),
                    _ => Some(Cure::Pass(task, None)),
                }
            }
            _ => is_joined.then_some(Cure::Fail(task)),
        }
    }

    /// A task may run on top of a wait that cannot end without it. On top of any other it might come to
    /// wait for what lies below it.
    fn start(&self, at: usize, site: Site, task: TaskId, loan: Loan) -> Option<Cure> {
        let core = self.pools[site.0].1;
        let is_plain_join = |node| match node {
            Node::Wait(id) => self.waits[&id].awaited.narrow(self.waits[&id].runs) == Runs::Inline,
            _ => true,
        };
        let host_among = |waiters: Vec<usize>| {
            let mut threads = waiters
                .into_iter()
                .filter_map(|it| self.thread_of(it, site.0));
            threads.find(|&it| core.may_run_errand(it))
        };
        let joiner =
            host_among(self.leading_to(at, |from, to| is_join(from, to) && is_plain_join(from)));
        if joiner.is_some() || core.has_spares() {
            return Some(Cure::Start(task, loan, joiner.map(|it| (it, true))));
        }
        let is_plain = |from, _| matches!(from, Node::Wait(_) | Node::Task(..));
        if let Some(host) = host_among(self.leading_to(at, is_plain)) {
            return Some(Cure::Start(task, loan, Some((host, false))));
        }
        let host = host_among(self.leading_to(at, |from, _| !matches!(from, Node::Threads(_))))?;
        Some(Cure::Stack(task, loan, host))
    }

    /// The thread of a pool whose wait is at this node.
    fn thread_of(&self, at: usize, pool: usize) -> Option<ThreadId> {
        let Node::Wait(id) = self.nodes[at] else {
            return None;
        };
        let mut threads = self.pools[pool].1.threads.own();
        Some(
            threads
                .find(|it| it.1.wait().is_some_and(|it| Id::of(it) == id))?
                .0,
        )
    }

    /// The queued tasks of a workload that the first node waits for.
    pub(super) fn queued_in(&self, site: Site) -> Vec<TaskId> {
        let queue = self.queue(site);
        let queued = |node: &Node| match *node {
            Node::Task(at, entry) if at == site && queue[entry].phase() == Phase::Queued => {
                Some(queue.id_of(entry))
            }
            _ => None,
        };
        self.nodes.iter().filter_map(queued).collect()
    }

    /// The running tasks of a workload that wait for a task, directly or through other running tasks,
    /// the nearest first.
    fn ancestors(&self, at: usize, site: Site) -> Vec<EntryId> {
        let threads = self
            .leading_to(at, is_join)
            .into_iter()
            .filter_map(|it| self.thread_of(it, site.0));
        threads
            .flat_map(|it| self.pools[site.0].1.ancestors(site.1, it))
            .collect()
    }
}

fn is_join(from: Node, to: Node) -> bool {
    matches!(
        (from, to),
        (Node::Wait(_), Node::Task(..)) | (Node::Task(..), Node::Wait(_))
    )
}

impl Core {
    pub(crate) fn apply(&mut self, cure: Cure) {
        let (task, loan, force, host) = match cure {
            Cure::Doomed(task) | Cure::Fail(task) => {
                return self.abort(task.workload, task.entry, TaskError::Deadlocked);
            }
            Cure::Overdraw(task) => return self.grant(task.workload, task.entry),
            Cure::Start(task, loan, host) => (task, loan, Force::Order, host),
            Cure::Stack(task, loan, host) => (task, loan, Force::Order, Some((host, false))),
            Cure::Pass(task, host) => (task, None, Force::Limit, host),
            Cure::StartAny => match self.any_runnable() {
                Some(task) => (task, None, Force::Order, None),
                None => return,
            },
        };
        self.dispatch(Errand {
            task,
            loan,
            force,
            host,
            waiter: None,
            may_be_refused: false,
        });
    }

    /// The oldest of the tasks that each workload would start next.
    fn any_runnable(&self) -> Option<TaskId> {
        let ids = self
            .workloads
            .ids()
            .into_iter()
            .filter(|&id| self.workloads.load(id).runnable > 0);
        let next = |id| {
            let queue = &self.workloads[id].queue;
            let entry = queue
                .peek(self.now())
                .or_else(|| queue.deques().loot_for(u32::MAX))?;
            obstacle(queue, entry, None, self.now())
                .is_none()
                .then(|| queue.id_of(entry))
        };
        ids.filter_map(next).min()
    }

    pub(super) fn has_free_worker(&self) -> bool {
        !self.rules.is_driven && self.threads.idle() > 0 && self.workloads.has_work(&self.sizes)
    }
}
