//! Which task may wait for which. The graph has no cycle, and each path fits every limit.

use crate::program::{Program, TaskId, Weight, WorkloadId};

/// Stands in for the limit of a workload that has none. Only an exclusive task uses it up.
const UNLIMITED: usize = 1 << 20;

#[derive(Default)]
pub struct Graph {
    /// Pairs of a waiter and the task that it waits for.
    edges: Vec<(TaskId, TaskId)>,
}

impl Graph {
    /// Records the wait, unless it would close a cycle or make a chain outweigh a limit.
    #[must_use]
    pub fn allow(&mut self, program: &Program, waiter: TaskId, awaited: TaskId) -> bool {
        if self.reaches(awaited, waiter) {
            return false;
        }
        self.edges.push((waiter, awaited));
        let fits = (0..program.workloads.len()).all(|workload| self.fits(program, workload));
        if !fits {
            self.edges.pop();
        }
        fits
    }

    fn awaited_by(&self, waiter: TaskId) -> impl Iterator<Item = TaskId> {
        let edges = self.edges.iter();
        edges.filter_map(move |&(from, to)| (from == waiter).then_some(to))
    }

    fn reaches(&self, from: TaskId, to: TaskId) -> bool {
        from == to || self.awaited_by(from).any(|next| self.reaches(next, to))
    }

    fn fits(&self, program: &Program, workload: WorkloadId) -> bool {
        let limit = program.workloads[workload].limit.unwrap_or(UNLIMITED);
        let weights = Vec::from_iter(program.tasks.iter().map(|task| match task.weight {
            _ if task.workload != Some(workload) => 0,
            Weight::One => 1,
            Weight::Heavy(weight) => weight,
            Weight::Exclusive => limit,
        }));
        // The weight of the heaviest chain that starts at each task.
        let mut chains = weights.clone();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &(waiter, awaited) in self.edges.iter().rev() {
                let chain = weights[waiter] + chains[awaited];
                if chain > chains[waiter] {
                    (chains[waiter], changed) = (chain, true);
                }
            }
        }
        chains.iter().all(|&chain| chain <= limit)
    }
}
