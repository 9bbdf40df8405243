//! The search for a deadlock, across any number of pools.
//!
//! Each node of the graph needs just one of its successors to move. That may not be all that it needs,
//! but any move starts another search. So a node is deadlocked if it reaches nothing that moves by
//! itself, and a search ends at the first such thing that it meets, which is nearly always at once.

use std::collections::HashMap;
use std::ops::ControlFlow;

use super::Wait;
use super::cure::{Cure, Step};
use super::obstacle::{Obstacle, gives_way, is_strict, obstacle};
use crate::pool::core::queue::{Loan, Phase, Queue};
use crate::pool::core::threads::Status;
use crate::pool::core::{Core, Suspect};
use crate::task::{Address, Awaited, EntryId, Id, TaskId, ThreadId, WorkloadId};

/// A first search follows so many of a batch's or a future's tasks. A cure that the rest could make
/// needless or wrong waits for a search that follows all.
const GLANCE: usize = 8;

/// A workload: its pool's position among those that are searched, and its index there.
pub(super) type Site = (usize, WorkloadId);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Node {
    Wait(Id),
    Task(Site, EntryId),
    Threads(usize),
    /// The holders of a workload's limit, or of one tenant's.
    Holders(Site, Option<u32>),
    Places(Site),
}

pub(crate) enum Finding {
    /// There is no deadlock, or none that the pools can end.
    Nothing,
    /// The search is to be made again with this pool too.
    Needs(Address),
    /// The pool at this position is to apply the cure.
    Deadlock(usize, Cure),
}

/// What a suspect reaches. The suspect is the first node.
#[derive(Default)]
pub(super) struct Graph<'a> {
    pub(super) pools: &'a [(Id, &'a Core)],
    pub(super) nodes: Vec<Node>,
    /// For each node, the positions of those that need it.
    pub(super) needed_by: Vec<Vec<usize>>,
    pub(super) waits: HashMap<Id, &'a Wait>,
    /// It follows a future to what that awaits, which is only a hint.
    pub(super) has_hints: bool,
    /// The workloads whose moves are to be followed from now on.
    followed: Vec<Site>,
    reach: usize,
    /// It may have left out some of a node's successors.
    is_cut_short: bool,
}

/// `home` is the position of the suspect's pool.
pub(crate) fn find_deadlock(
    pools: &mut [(Id, &mut Core)],
    home: usize,
    suspect: Suspect,
) -> Finding {
    pools.iter_mut().for_each(|it| it.1.count());
    let shared = Vec::from_iter(pools.iter().map(|it| (it.0, &*it.1)));
    let (mut followed, mut promoted) = (Vec::new(), None);
    let finding = [GLANCE, usize::MAX].into_iter().find_map(|reach| {
        let mut graph = Graph {
            pools: &shared,
            reach,
            ..Graph::default()
        };
        let explored = graph.root(home, suspect).and_then(|it| graph.explore(it));
        followed.append(&mut graph.followed);
        if let Err(finding) = explored {
            return Some(finding);
        }
        let Some((pool, cure)) = graph.cure() else {
            return (!graph.is_cut_short).then_some(Finding::Nothing);
        };
        let site = (pool, cure.errand.task.workload);
        if matches!(cure.step, Step::Pass | Step::Promote) {
            promoted = Some((site, graph.queued_in(site)));
        }
        (!graph.is_cut_short || graph.is_sure(site, cure.step))
            .then_some(Finding::Deadlock(pool, cure))
    });
    for (pool, id) in followed {
        pools[pool].1.workloads.wants(id).is_followed = true;
    }
    if let Some(((pool, id), tasks)) = promoted {
        pools[pool].1.workloads.edit(id).wants.promote(tasks);
    }
    finding.unwrap_or(Finding::Nothing)
}

/// A node's successors, unless the search ends there.
type Needs = Result<Vec<Node>, Finding>;

/// The end of a search that has met something that moves.
const MOVES: Finding = Finding::Nothing;

impl<'a> Graph<'a> {
    pub(super) fn core(&self, pool: usize) -> &'a Core {
        self.pools[pool].1
    }

    pub(super) fn queue(&self, (pool, id): Site) -> &'a Queue {
        &self.core(pool).workloads[id].queue
    }

    /// The waits of tasks that may have others stacked on them, since their pool has no spare.
    fn exposed(&self, pool: usize) -> impl Iterator<Item = &'a Wait> + use<'a> {
        let core = self.core(pool);
        let threads = core.threads.own().take_while(|_| !core.has_spares());
        (threads.filter_map(|it| it.1.wait())).filter(|it| it.is_in_task)
    }

    pub(super) fn obstacle(&self, site: Site, entry: EntryId, loan: Loan) -> Option<Obstacle> {
        let (core, queue) = (self.core(site.0), self.queue(site));
        let must_stack = self.exposed(site.0).next().is_some();
        let is_promoted = || core.workloads[site.1].wants.is_promoted(queue.id_of(entry));
        obstacle(queue, entry, loan, core.now()).filter(|&it| match it {
            Obstacle::Ahead(_) if !is_strict(queue, entry) && is_promoted() => false,
            _ => !(must_stack && gives_way(queue, entry, it)),
        })
    }

    fn site(&self, pool: usize, id: WorkloadId) -> Result<Site, Finding> {
        self.core(pool).workloads.get(id).ok_or(MOVES)?;
        Ok((pool, id))
    }

    pub(super) fn site_of(&self, address: &Address) -> Result<Site, Finding> {
        let pool = self.pools.iter().position(|it| it.0 == address.pool_id());
        let pool = pool.ok_or_else(|| Finding::Needs(address.clone()))?;
        self.site(pool, address.workload)
    }

    fn root(&mut self, home: usize, suspect: Suspect) -> Result<Node, Finding> {
        match suspect {
            Suspect::Thread(thread) => self.thread(home, thread),
            Suspect::Threads => Ok(Node::Threads(home)),
            Suspect::Holders(id, tenant) => Ok(Node::Holders(self.site(home, id)?, tenant)),
            Suspect::Places(id) => Ok(Node::Places(self.site(home, id)?)),
            Suspect::Task(task) => self.task(home, task),
        }
    }

    fn task(&self, pool: usize, task: TaskId) -> Result<Node, Finding> {
        let site = self.site(pool, task.workload)?;
        self.queue(site).get(task).ok_or(MOVES)?;
        Ok(Node::Task(site, task.entry))
    }

    fn explore(&mut self, root: Node) -> Result<(), Finding> {
        let (mut positions, mut stack) = (HashMap::from([(root, 0)]), vec![0]);
        (self.nodes, self.needed_by) = (vec![root], vec![Vec::new()]);
        while let Some(from) = stack.pop() {
            let needs = self.needs(self.nodes[from])?;
            if needs.is_empty() {
                return Err(MOVES);
            }
            self.is_cut_short |= needs.len() >= self.reach;
            for node in needs.into_iter().rev() {
                let to = *positions.entry(node).or_insert_with(|| {
                    stack.push(self.nodes.len());
                    self.nodes.push(node);
                    self.needed_by.push(Vec::new());
                    self.nodes.len() - 1
                });
                self.needed_by[to].push(from);
            }
        }
        Ok(())
    }

    fn needs(&mut self, node: Node) -> Needs {
        match node {
            Node::Wait(id) => self.needs_of_wait(self.waits[&id]),
            Node::Task(site, entry) => self.needs_of_task(site, entry),
            Node::Threads(pool) => self.working_threads(pool),
            Node::Holders(site, tenant) => {
                let queue = self.queue(site);
                let threads = queue.holders(tenant).map(|it| queue[it].thread());
                threads.map(|it| self.thread(site.0, it)).collect()
            }
            // Permits and futures that await no task hold places too, but may do so for ever.
            Node::Places(site) => {
                let futures = self.queue(site).awaiting().take(self.reach);
                let tasks = self.active_tasks(site).chain(futures);
                Ok(tasks.map(|it| Node::Task(site, it)).collect())
            }
        }
    }

    fn thread(&mut self, pool: usize, id: ThreadId) -> Result<Node, Finding> {
        let thread = self.core(pool).threads.get(id).ok_or(MOVES)?;
        let is_stuck = |it: &&Wait| !it.is_ending() && !thread.has_errand();
        let wait = thread.wait().filter(is_stuck).ok_or(MOVES)?;
        self.waits.insert(Id::of(wait), wait);
        Ok(Node::Wait(Id::of(wait)))
    }

    /// The threads of a pool that could take a task once they are free.
    fn working_threads(&mut self, pool: usize) -> Needs {
        let (core, mut nodes) = (self.core(pool), Vec::new());
        for (id, thread) in core.threads.own() {
            let taken = thread.frames.first().filter(|it| it.has_worker);
            let of = taken.map(|it| &core.workloads[it.run.workload]);
            let is_reserved = of.is_some_and(|it| it.busy() <= it.config().reserved_threads);
            let is_of_no_use =
                is_reserved || thread.status() != Status::Working && !core.rules.is_driven;
            if thread.wait().is_some() || !is_of_no_use {
                nodes.push(self.thread(pool, id)?);
            }
        }
        Ok(nodes)
    }

    /// The running tasks of a workload, and the next to start.
    fn active_tasks(&self, site: Site) -> impl Iterator<Item = EntryId> + use<'a> {
        let queue = self.queue(site);
        queue.running().chain(queue.peek(self.core(site.0).now()))
    }

    fn needs_of_wait(&mut self, wait: &Wait) -> Needs {
        let site = self.site_of(&wait.address)?;
        match &wait.awaited {
            Awaited::Place(position) => Ok(vec![self.task(site.0, *position)?]),
            Awaited::Pool => {
                let ids = self.core(site.0).workloads.ids().into_iter();
                let tasks_in = |site| self.active_tasks(site).map(move |it| Node::Task(site, it));
                Ok(ids.flat_map(|id| tasks_in((site.0, id))).collect())
            }
            Awaited::Batch(batch) if batch.has_result() => Err(MOVES),
            awaited => {
                let (queue, mut tasks) = (self.queue(site), Vec::new());
                awaited.visit(|task| {
                    tasks.push(queue.find(task).map(|it| Node::Task(site, it)).ok_or(MOVES));
                    match tasks.len() == self.reach {
                        true => ControlFlow::Break(()),
                        false => ControlFlow::Continue(()),
                    }
                });
                tasks.into_iter().collect()
            }
        }
    }

    fn needs_of_task(&mut self, site: Site, entry: EntryId) -> Needs {
        let (core, queue) = (self.core(site.0), self.queue(site));
        let takes_turns = queue.key(entry).is_some() || is_strict(queue, entry);
        if queue[entry].cell().is_some_and(|it| it.is_future()) || self.has_hints && takes_turns {
            self.followed.push(site);
        }
        match queue[entry].phase() {
            Phase::Running | Phase::Outside => {
                Ok(vec![self.thread(site.0, queue[entry].thread())?])
            }
            Phase::Due | Phase::InLine => Ok(vec![Node::Places(site)]),
            Phase::Suspended => self.needs_of_future(site, entry),
            Phase::Queued | Phase::Local if !core.threads.has_errand_for(queue.id_of(entry)) => {
                self.needs_of_queued(site, entry)
            }
            _ => Err(MOVES),
        }
    }

    fn needs_of_queued(&self, site: Site, entry: EntryId) -> Needs {
        let (core, queue) = (self.core(site.0), self.queue(site));
        let [tenant, all] = [Some(queue[entry].tenant()), None].map(|it| Node::Holders(site, it));
        Ok(match self.obstacle(site, entry, None) {
            Some(Obstacle::Key(task) | Obstacle::Ahead(task)) => vec![Node::Task(site, task)],
            Some(Obstacle::Tenant) if queue.limit().room_for(queue.weight(entry)) > 0 => {
                vec![tenant]
            }
            Some(Obstacle::Tenant) => vec![tenant, all],
            Some(Obstacle::Limit) => vec![all],
            // The queue may be standing still for a heavier task.
            None if core.workloads.load(site.1).runnable == 0 => vec![all],
            None if core.threads.idle() > 0 && core.has_worker_for(site.1, None) => {
                return Err(MOVES);
            }
            None => vec![Node::Threads(site.0)],
        })
    }

    /// A future needs a task that it awaits, or else any of its pool's that may wake it.
    fn needs_of_future(&mut self, site: Site, entry: EntryId) -> Needs {
        let (pool, core, mut nodes) = (site.0, self.core(site.0), Vec::new());
        self.has_hints = true;
        for (task, address) in self.queue(site).awaits(entry) {
            let site = self.site_of(address)?;
            let entry = self.queue(site).find(task).ok_or(MOVES)?;
            // One that waits for its time may be only a timeout. But stacking a stranger on a task can do
            // harm, so that is left until the task's thread looks again.
            if self.queue(site)[entry].phase() != Phase::Scheduled {
                nodes.push(Node::Task(site, entry));
            } else if self.exposed(pool).any(|it| it.is_patient) {
                return Err(MOVES);
            }
            if nodes.len() == self.reach {
                break;
            }
        }
        let has_free_worker = !core.rules.is_driven
            && core.threads.idle() > 0
            && core.workloads.has_work(&core.sizes);
        if core.workloads.total().runnable > 0 && core.threads.are_all_blocked() && !has_free_worker
        {
            nodes.push(Node::Threads(site.0));
        }
        Ok(nodes)
    }
}
