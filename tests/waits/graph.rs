//! Which task may wait for which. No wait lies on a cycle, and each path fits every limit.
//!
//! A task with an order key also waits for its turn. Where the program leaves the order of two such
//! tasks open, each is taken to be behind the other. A cycle of turns alone cannot come true.

use crate::program::{Program, Task, TaskId, Weight};

/// Stands in for the limit of a workload that has none. Only an exclusive task uses it up.
const UNLIMITED: usize = 1 << 20;

#[derive(Default)]
pub struct Graph {
    /// Pairs of a running task and a task that it waits for.
    waits: Vec<(TaskId, TaskId)>,
    /// Pairs of a queued task and a task of its key that may be ahead of it.
    turns: Vec<(TaskId, TaskId)>,
}

impl Graph {
    /// Records the wait, unless it would close a cycle or make a chain outweigh a limit.
    #[must_use]
    pub fn allow(&mut self, program: &Program, waiter: TaskId, awaited: TaskId) -> bool {
        self.waits.push((waiter, awaited));
        let allowed = self.is_sound_at(program, waiter);
        if !allowed {
            self.waits.pop();
        }
        allowed
    }

    /// The same for the order key of the newest task.
    #[must_use]
    pub fn allow_key(&mut self, program: &Program, task: TaskId) -> bool {
        let before = self.turns.len();
        for other in (0..task).filter(|&other| program.share_a_key(other, task)) {
            self.turns.push((task, other));
            if !program.is_accepted_before(other, task) {
                self.turns.push((other, task));
            }
        }
        let allowed = self.is_sound_at(program, task);
        if !allowed {
            self.turns.truncate(before);
        }
        allowed
    }

    /// Every edge that is new since the last check must touch `task`.
    fn is_sound_at(&self, program: &Program, task: TaskId) -> bool {
        let edges = self.waits.iter().chain(&self.turns).copied();
        let ahead = reachable(program, task, edges.clone());
        let behind = reachable(program, task, edges.map(|(from, to)| (to, from)));
        !(self.waits.iter()).any(|&(from, to)| ahead[from] && behind[to]) && self.fits(program)
    }

    fn fits(&self, program: &Program) -> bool {
        program.workloads.iter().enumerate().all(|(id, workload)| {
            let limit = workload.limit.unwrap_or(UNLIMITED);
            let weight = |task: &Task| match task.weight {
                _ if task.workload != Some(id) => 0,
                Weight::One => 1,
                Weight::Heavy(weight) => weight,
                Weight::Exclusive => limit,
            };
            let tenant_fits = |tenant, limit| {
                let is_own = |task: &Task| task.workload == Some(id) && task.tenant == Some(tenant);
                self.heaviest_chain(program, |task| is_own(task).into()) <= limit
            };
            self.heaviest_chain(program, weight) <= limit
                && (workload.tenant_limit)
                    .is_none_or(|limit| (0..workload.tenants).all(|it| tenant_fits(it, limit)))
        })
    }

    /// A task that waits for its turn is not running, so it adds nothing to the chain ahead of it.
    fn heaviest_chain(&self, program: &Program, weight: impl Fn(&Task) -> usize) -> usize {
        let weights = Vec::from_iter(program.tasks.iter().map(weight));
        let waits = (self.waits.iter().rev()).map(|&(from, to)| (from, to, weights[from]));
        let edges = waits.chain(self.turns.iter().map(|&(from, to)| (from, to, 0)));
        // The weight of the heaviest chain that starts at each task.
        let mut chains = weights.clone();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (waiter, awaited, held) in edges.clone() {
                if held + chains[awaited] > chains[waiter] {
                    (chains[waiter], changed) = (held + chains[awaited], true);
                }
            }
        }
        chains.into_iter().max().unwrap_or(0)
    }
}

/// For each task, whether it is `start` or the edges lead to it from there.
fn reachable(
    program: &Program,
    start: TaskId,
    edges: impl Iterator<Item = (TaskId, TaskId)> + Clone,
) -> Vec<bool> {
    let mut reached = vec![false; program.tasks.len()];
    reached[start] = true;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (from, to) in edges.clone() {
            if reached[from] && !reached[to] {
                (reached[to], changed) = (true, true);
            }
        }
    }
    reached
}
