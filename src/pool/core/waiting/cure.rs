//! Ending a deadlock by the least that will.

use std::collections::HashSet;

use super::Wait;
use super::errand::Errand;
use super::obstacle::{Obstacle, is_doomed, is_strict, loan_from, obstacle};
use super::search::{Graph, Node, Site};
use crate::error::TaskError;
use crate::pool::core::Core;
use crate::pool::core::ops::Seat;
use crate::pool::core::queue::Phase;
use crate::task::{EntryId, Runner, TaskId, ThreadId};

/// A step, and the task that it is taken for. Only the steps that start the task heed the rest of
/// the errand.
#[derive(Clone, Copy)]
pub(crate) struct Cure {
    pub(super) step: Step,
    pub(super) errand: Errand,
}

/// The first that applies is taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    /// A task lacks only a thread. It gets a spare, unless a blocked thread needs it.
    Start,
    /// A task is to pass an exclusive one, and no thread can be sent for it. It goes to the front of the
    /// queue, for whichever thread comes free.
    Promote,
    /// A task can never run beside those that wait for it.
    Doom,
    /// One in line gets a place beyond the bound.
    Overdraw,
    /// A task starts beyond a limit.
    Pass,
    /// With no spare to be had, a task starts on top of a wait that only may need it.
    Stack,
    /// A queued task starts, in case it is the one that wakes a future.
    StartAny,
    /// Nothing else would do, short of entering a lane or a key twice or out of turn.
    Fail,
}

impl Graph<'_> {
    /// Whether a step holds although the search has left out some tasks. A needless start is harmless,
    /// and the other tasks of a batch cannot move while its workload's limit lets nothing start.
    pub(super) fn is_sure(&self, site: Site, step: Step) -> bool {
        if step != Step::Pass {
            return step == Step::Start;
        }
        let is_local = |it: &&Wait| self.site_of(&it.address).is_ok_and(|it| it == site);
        !self.has_hints
            && self.waits.values().all(is_local)
            && self.nodes.contains(&Node::Holders(site, None))
            && self.core(site.0).workloads.load(site.1).runnable == 0
    }

    /// The best cure on a cycle through the first node, and its pool. Any other cycle has had, or will
    /// have, a search of its own.
    pub(super) fn cure(&self) -> Option<(usize, Cure)> {
        // A wait with a time limit ends by itself, and a future may be woken by anything.
        let may_fail = !self.has_hints && self.waits.values().all(|it| it.limit.is_none());
        let asks = |&it: &usize| !self.wait_at(it).is_some_and(Wait::is_unhelped);
        let cure_at = |at: usize| match self.nodes[at] {
            Node::Task(site, entry) if self.needed_by[at].iter().any(asks) => {
                let (step, errand) = self.cure_for(at, site, entry, may_fail)?;
                Some((site.0, Cure { step, errand }))
            }
            _ => None,
        };
        let cycle = self.leading_to(0, |_, _| true);
        let cures = cycle.into_iter().filter_map(cure_at);
        cures.min_by_key(|&(pool, cure)| (cure.step, cure.errand.task, pool))
    }

    /// The nodes from which there is a way to `end`, along the edges that `follows` accepts.
    fn leading_to(&self, end: usize, follows: impl Fn(Node, Node) -> bool) -> Vec<usize> {
        let (mut found, mut seen, mut done) = (vec![end], HashSet::new(), 0);
        while let Some(&to) = found.get(done) {
            let is_new =
                |&from: &usize| follows(self.nodes[from], self.nodes[to]) && seen.insert(from);
            found.extend(self.needed_by[to].iter().copied().filter(is_new));
            done += 1;
        }
        found.split_off(1)
    }

    fn cure_for(
        &self,
        at: usize,
        site: Site,
        entry: EntryId,
        may_fail: bool,
    ) -> Option<(Step, Errand)> {
        let (core, queue) = (self.core(site.0), self.queue(site));
        let (mut errand, weight) = (Errand::new(queue.id_of(entry), None), queue.weight(entry));
        match queue[entry].phase() {
            Phase::Queued | Phase::Local => {}
            Phase::Due | Phase::InLine => return Some((Step::Overdraw, errand)),
            Phase::Suspended if core.threads.are_all_blocked() => {
                return Some((Step::StartAny, Errand::new(core.any_runnable()?, None)));
            }
            _ => return None,
        }
        if self.obstacle(site, entry, None).is_none() {
            return self.start(at, site.0, errand);
        }
        let is_joined = (self.needed_by[at].iter()).any(|&it| self.wait_at(it).is_some());
        let ancestors = self.ancestors(at, site);
        let loan = loan_from(queue, entry, &ancestors);
        match self.obstacle(site, entry, loan) {
            None => self.start(at, site.0, Errand { loan, ..errand }),
            Some(Obstacle::Ahead(first)) if !is_strict(queue, entry) => {
                // The task ahead goes first if it can start at all.
                self.obstacle(site, first, None)?;
                let start = self.start(at, site.0, Errand { loan, ..errand });
                start.or(Some((Step::Promote, errand)))
            }
            _ if is_joined && is_doomed(queue, entry, &ancestors) && !self.has_hints => {
                may_fail.then_some((Step::Doom, errand))
            }
            Some(Obstacle::Limit | Obstacle::Tenant) if queue.limit().may_be_passed_by(weight) => {
                errand.may_pass_limit = true;
                let hosted = (!core.has_spares()).then(|| self.start(at, site.0, errand));
                Some((Step::Pass, hosted.flatten().map_or(errand, |it| it.1)))
            }
            _ => (is_joined && may_fail).then_some((Step::Fail, errand)),
        }
    }

    /// A task may run on top of a wait that cannot end without it. On top of any other it might come to
    /// wait for what lies below it.
    fn start(&self, at: usize, pool: usize, errand: Errand) -> Option<(Step, Errand)> {
        let core = self.core(pool);
        let hosted = |follows: &dyn Fn(Node, Node) -> bool| {
            let mut threads = self.threads_leading_to(at, pool, follows);
            let host = Some(threads.find(|&it| core.may_run_errand(it))?);
            Some(Errand { host, ..errand })
        };
        let is_plain_join =
            |node| !matches!(node, Node::Wait(id) if !self.waits[&id].runs_inline());
        if let Some(errand) = hosted(&|from, to| is_join(from, to) && is_plain_join(from)) {
            let seat = Seat::Nested(Runner::Waiter);
            return Some((Step::Start, Errand { seat, ..errand }));
        }
        if core.has_spares() {
            return Some((Step::Start, errand));
        }
        match hosted(&|from, _| matches!(from, Node::Wait(_) | Node::Task(..))) {
            Some(errand) => Some((Step::Start, errand)),
            None => Some((
                Step::Stack,
                hosted(&|from, _| !matches!(from, Node::Threads(_)))?,
            )),
        }
    }

    fn wait_at(&self, at: usize) -> Option<&Wait> {
        match self.nodes[at] {
            Node::Wait(id) => Some(self.waits[&id]),
            _ => None,
        }
    }

    /// As `leading_to`, for the waits of one pool's threads.
    fn threads_leading_to(
        &self,
        end: usize,
        pool: usize,
        follows: impl Fn(Node, Node) -> bool,
    ) -> impl Iterator<Item = ThreadId> {
        let nodes = self.leading_to(end, follows).into_iter();
        nodes.filter_map(move |it| self.wait_at(it)?.thread_in(self.pools[pool].0))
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
        let threads = self.threads_leading_to(at, site.0, is_join);
        (threads.flat_map(|it| self.core(site.0).ancestors(site.1, it))).collect()
    }
}

fn is_join(from: Node, to: Node) -> bool {
    matches!(
        (from, to),
        (Node::Wait(_), Node::Task(..)) | (Node::Task(..), Node::Wait(_))
    )
}

impl Core {
    pub(crate) fn apply(&mut self, Cure { step, errand }: Cure) {
        match step {
            Step::Doom | Step::Fail => self.abort_held(errand.task, TaskError::Deadlocked),
            // The search has done that.
            Step::Promote => {}
            Step::Overdraw => self.grant(errand.task.workload, errand.task.entry),
            Step::Start | Step::Pass | Step::Stack | Step::StartAny => _ = self.dispatch(errand),
        }
    }

    /// The oldest of the tasks that each workload would start next.
    fn any_runnable(&self) -> Option<TaskId> {
        let next = |id| {
            let (queue, now) = (&self.workloads[id].queue, self.now());
            let entry = (queue.peek(now)).or_else(|| queue.deques().loot_for(u32::MAX))?;
            let is_runnable = self.workloads.load(id).runnable > 0;
            (is_runnable && obstacle(queue, entry, None, now).is_none()).then(|| queue.id_of(entry))
        };
        self.workloads.ids().into_iter().filter_map(next).min()
    }
}
