//! The search for a deadlock, across any number of pools.
//!
//! Each node of the graph needs just one of its successors to move. That may not be all that it needs,
//! but any move starts another search. So a node is deadlocked if it reaches nothing that moves by
//! itself, and a search ends at the first such thing that it meets, which is nearly always at once.

use std::collections::HashMap;
use std::ops::ControlFlow;

use super::Wait;
use super::cure::Cure;
use super::obstacle::{Obstacle, obstacle};
use crate::pool::core::queue::{Phase, Queue};
use crate::pool::core::threads::Status;
use crate::pool::core::{Core, Suspect};
use crate::task::{Address, Awaited, EntryId, Id, ThreadId, WorkloadId};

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
pub(super) struct Graph<'a> {
    pub(super) pools: &'a [(Id, &'a Core)],
    pub(super) nodes: Vec<Node>,
    /// For each node, the positions of those that need it.
    pub(super) needed_by: Vec<Vec<usize>>,
    pub(super) waits: HashMap<Id, &'a Wait>,
    /// It follows a future to what that awaits, which is only a hint.
    pub(super) has_hints: bool,
    /// The workloads of the futures that it has met.
    followed: Vec<Site>,
    reach: usize,
    is_cut_short: bool,
}

/// `home` is the position of the suspect's pool.
pub(crate) fn find_deadlock(
    pools: &mut [(Id, &mut Core)],
    home: usize,
    suspect: Suspect,
) -> Finding {
    pools.iter_mut().for_each(|it| it.1.count());
    let (shared, mut followed) = (
        Vec::from_iter(pools.iter().map(|it| (it.0, &*it.1))),
        Vec::new(),
    );
    let mut promoted = None;
    let finding = [GLANCE, usize::MAX].into_iter().find_map(|reach| {
        let mut graph = Graph::new(&shared, reach);
        let explored = graph.root(home, suspect).and_then(|it| graph.explore(it));
        followed.append(&mut graph.followed);
        let cure = explored.map(|()| graph.cure());
        if let Ok(Some((pool, Cure::Pass(task, _)))) = cure {
            promoted = Some((pool, task.workload, graph.queued_in((pool, task.workload))));
        }
        match cure {
            Err(finding) => Some(finding),
            Ok(Some((pool, cure))) if !graph.is_cut_short || graph.is_sure(pool, cure) => {
                Some(Finding::Deadlock(pool, cure))
            }
            Ok(_) => (!graph.is_cut_short).then_some(Finding::Nothing),
        }
    });
    for (pool, id) in followed {
        pools[pool].1.workloads.wants(id).is_followed = true;
    }
    if let Some((pool, id, tasks)) = promoted {
        pools[pool].1.workloads.edit(id).wants.promote(tasks);
    }
    finding.unwrap_or(Finding::Nothing)
}

/// The end of a search that has met something that moves.
const MOVES: Finding = Finding::Nothing;

impl<'a> Graph<'a> {
    fn new(pools: &'a [(Id, &'a Core)], reach: usize) -> Self {
        Self {
            pools,
            nodes: Vec::new(),
            needed_by: Vec::new(),
            waits: HashMap::new(),
            has_hints: false,
            followed: Vec::new(),
            reach,
            is_cut_short: false,
        }
    }

    pub(super) fn queue(&self, (pool, id): Site) -> &'a Queue {
        &self.pools[pool].1.workloads[id].queue
    }

    fn root(&mut self, home: usize, suspect: Suspect) -> Result<Node, Finding> {
        let site = |id| {
            self.pools[home]
                .1
                .workloads
                .get(id)
                .map(|_| (home, id))
                .ok_or(MOVES)
        };
        Ok(match suspect {
            Suspect::Thread(thread) => self.thread(home, thread)?,
            Suspect::Threads => Node::Threads(home),
            Suspect::Holders(id, tenant) => Node::Holders(site(id)?, tenant),
            Suspect::Places(id) => Node::Places(site(id)?),
            Suspect::Task(task) => {
                self.queue(site(task.workload)?).get(task).ok_or(MOVES)?;
                Node::Task((home, task.workload), task.entry)
            }
        })
    }

    fn explore(&mut self, root: Node) -> Result<(), Finding> {
        let (mut positions, mut stack) = (HashMap::from([(root, 0)]), vec![0]);
        (self.nodes, self.needed_by) = (vec![root], vec![Vec::new()]);
        while let Some(from) = stack.pop() {
            let needs = self.needs(self.nodes[from])?;
            if needs.is_empty() {
                return Err(MOVES);
            }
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

    fn needs(&mut self, node: Node) -> Result<Vec<Node>, Finding> {
        match node {
            Node::Wait(id) => self.needs_of_wait(self.waits[&id]),
            Node::Task(site, entry) => self.needs_of_task(site, entry),
            Node::Threads(pool) => self.working_threads(pool),
            Node::Holders(site, tenant) => {
                let queue = self.queue(site);
                let holders = queue.holders(tenant);
                holders
                    .map(|it| self.thread(site.0, queue[it].thread()))
                    .collect()
            }
            // Permits and futures that await no task hold places too, but may do so for ever.
            Node::Places(site) => {
                self.is_cut_short |= self.queue(site).awaiting().nth(self.reach).is_some();
                let futures = self
                    .queue(site)
                    .awaiting()
                    .take(self.reach)
                    .map(|it| Node::Task(site, it));
                Ok(self.active_tasks(site).chain(futures).collect())
            }
        }
    }

    fn thread(&mut self, pool: usize, id: ThreadId) -> Result<Node, Finding> {
        let thread = self.pools[pool]
            .1
            .threads
            .get(id)
            .filter(|it| !it.has_errand());
        let wait = thread
            .and_then(|it| it.wait())
            .filter(|it| !it.is_ending())
            .ok_or(MOVES)?;
        self.waits.insert(Id::of(wait), wait);
        Ok(Node::Wait(Id::of(wait)))
    }

    /// The threads of a pool that could take a task once they are free.
    fn working_threads(&mut self, pool: usize) -> Result<Vec<Node>, Finding> {
        let (core, mut nodes) = (self.pools[pool].1, Vec::new());
        for (id, thread) in core.threads.own() {
            let of = thread
                .frames
                .first()
                .filter(|it| it.has_worker)
                .map(|it| &core.workloads[it.run.workload]);
            let is_reserved = of.is_some_and(|it| it.busy() <= it.config().reserved_threads);
            let is_of_no_use =
                is_reserved || thread.status() != Status::Working && !core.rules.is_driven;
            if thread.wait().is_some() || !is_of_no_use {
                nodes.push(self.thread(pool, id)?);
            }
        }
        Ok(nodes)
    }

    fn active_tasks(&self, site: Site) -> impl Iterator<Item = Node> + use<'a> {
        let queue = self.queue(site);
        let next = queue.peek(self.pools[site.0].1.now());
        queue
            .running()
            .chain(next)
            .map(move |it| Node::Task(site, it))
    }

    pub(super) fn site(&self, address: &Address) -> Result<Site, Finding> {
        let pool = self.pools.iter().position(|it| it.0 == address.pool_id());
        let pool = pool.ok_or_else(|| Finding::Needs(address.clone()))?;
        self.pools[pool]
            .1
            .workloads
            .get(address.workload)
            .ok_or(MOVES)?;
        Ok((pool, address.workload))
    }

    fn needs_of_wait(&mut self, wait: &Wait) -> Result<Vec<Node>, Finding> {
        let site = self.site(&wait.address)?;
        let (queue, workloads) = (self.queue(site), &self.pools[site.0].1.workloads);
        match &wait.awaited {
            Awaited::Place(task)
                if queue
                    .get(*task)
                    .is_some_and(|it| it.phase() == Phase::InLine) =>
            {
                Ok(vec![Node::Places(site)])
            }
            Awaited::Pool => Ok(workloads
                .ids()
                .into_iter()
                .flat_map(|id| self.active_tasks((site.0, id)))
                .collect()),
            Awaited::Batch(batch) if batch.has_result() => Err(MOVES),
            awaited => {
                let mut tasks = Vec::new();
                awaited.visit(|task| {
                    tasks.push(queue.find(task).map(|it| Node::Task(site, it)).ok_or(MOVES));
                    self.is_cut_short |= tasks.len() == self.reach;
                    match tasks.len() == self.reach {
                        true => ControlFlow::Break(()),
                        false => ControlFlow::Continue(()),
                    }
                });
                tasks.into_iter().collect()
            }
        }
    }

    fn needs_of_task(&mut self, site: Site, entry: EntryId) -> Result<Vec<Node>, Finding> {
        let (core, queue) = (self.pools[site.0].1, self.queue(site));
        if queue[entry].cell().is_some_and(|it| it.is_future()) {
            self.followed.push(site);
        }
        Ok(vec![match queue[entry].phase() {
            Phase::Running | Phase::Outside => self.thread(site.0, queue[entry].thread())?,
            Phase::Due => Node::Places(site),
            Phase::Suspended => return self.needs_of_future(site, entry),
            Phase::Queued | Phase::Local if !core.threads.has_errand_for(queue.id_of(entry)) => {
                match obstacle(queue, entry, None, core.now()) {
                    Some(Obstacle::Key(task) | Obstacle::Ahead(task)) => Node::Task(site, task),
                    Some(Obstacle::Tenant) if queue.limit().room_for(queue.weight(entry)) == 0 => {
                        return Ok([Some(queue[entry].tenant()), None]
                            .map(|it| Node::Holders(site, it))
                            .into());
                    }
                    Some(Obstacle::Tenant) => Node::Holders(site, Some(queue[entry].tenant())),
                    None if core.workloads.load(site.1).runnable > 0 => {
                        let is_taken = core.threads.idle() > 0 && core.has_worker_for(site.1, None);
                        return if is_taken {
                            Err(MOVES)
                        } else {
                            Ok(vec![Node::Threads(site.0)])
                        };
                    }
                    // The queue may be standing still for a heavier task.
                    Some(Obstacle::Limit) | None => Node::Holders(site, None),
                }
            }
            _ => return Err(MOVES),
        }])
    }

    /// A future needs a task that it awaits, or else any of its pool's that may wake it.
    fn needs_of_future(&mut self, site: Site, entry: EntryId) -> Result<Vec<Node>, Finding> {
        let (core, mut nodes) = (self.pools[site.0].1, Vec::new());
        self.has_hints = true;
        for (task, address) in self.queue(site).awaits(entry) {
            let site = self.site(address)?;
            let entry = self.queue(site).find(task).ok_or(MOVES)?;
            // One that waits for its time may be only a timeout.
            if self.queue(site)[entry].phase() != Phase::Scheduled {
                nodes.push(Node::Task(site, entry));
            }
            if nodes.len() == self.reach {
                self.is_cut_short = true;
                break;
            }
        }
        if core.workloads.total().runnable > 0
            && core.threads.are_all_blocked()
            && !core.has_free_worker()
        {
            nodes.push(Node::Threads(site.0));
        }
        Ok(nodes)
    }
}
