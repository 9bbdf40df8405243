//! Which task may wait for which. No wait lies on a cycle, and each chain of waits fits every limit.
//!
//! A task also waits for its turn in an order key or a serial lane, and for a running task beside
//! which it may not run. Where the program leaves the order of two tasks open, each is taken to be
//! behind the other. A cycle of such turns alone cannot come true.
//!
//! A cycle of waits and turns is the program's fault, since it ends only if a lane, a key or an
//! exclusive task is breached. A wait for a place or for another limit is not, so it is no edge.

use crate::program::{Program, Task, TaskId, Weight};

/// Stands in for the limit of a workload that has none. Only an exclusive task uses it up.
const UNLIMITED: usize = 1 << 20;

#[derive(Default)]
pub struct Graph {
    waits: Vec<Wait>,
}

#[derive(Clone, Copy)]
struct Wait {
    waiter: TaskId,
    awaited: TaskId,
    manner: Manner,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// The waiter keeps its thread, and its part of every limit.
    Blocks,
    /// The waiter is a future, and keeps only its place and its key.
    Suspends,
}

/// What one task may need of another.
#[derive(Clone, Copy)]
enum Event {
    /// It starts, or is polled again.
    Start(TaskId),
    /// It gives its thread back, once it has one.
    Return(TaskId),
    End(TaskId),
}

impl Event {
    fn index(self) -> usize {
        match self {
            Self::Start(task) => 3 * task,
            Self::Return(task) => 3 * task + 1,
            Self::End(task) => 3 * task + 2,
        }
    }
}

impl Wait {
    fn edge(&self) -> (Event, Event) {
        let held_up = match self.manner {
            Manner::Blocks => Event::Return(self.waiter),
            Manner::Suspends => Event::End(self.waiter),
        };
        (held_up, Event::End(self.awaited))
    }
}

impl Graph {
    /// Records the wait, unless it would close a cycle or make a chain outweigh a limit.
    #[must_use]
    pub fn allow(
        &mut self,
        program: &Program,
        waiter: TaskId,
        awaited: TaskId,
        manner: Manner,
    ) -> bool {
        self.waits.push(Wait {
            waiter,
            awaited,
            manner,
        });
        let allowed = self.fits(program) && !self.has_cycle_through(program, awaited);
        if !allowed {
            self.waits.pop();
        }
        allowed
    }

    /// Whether the end of `task` and some wait each need the other.
    pub fn has_cycle_through(&self, program: &Program, task: TaskId) -> bool {
        let mut edges = turns(program);
        edges.extend(self.waits.iter().map(Wait::edge));
        let ahead = reachable(program, Event::End(task), edges.iter().copied());
        let reversed = edges.iter().map(|&(from, to)| (to, from));
        let behind = reachable(program, Event::End(task), reversed);
        (self.waits.iter().map(Wait::edge))
            .any(|(from, to)| ahead[from.index()] && behind[to.index()])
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
            // A tenant that a task only inherits never makes a chain too heavy.
            let tenant_fits = |tenant, limit| {
                let names = |task: &Task| task.workload == Some(id) && task.tenant == Some(tenant);
                let lends = |wait: &Wait| {
                    let child = &program.tasks[wait.awaited];
                    (child.submitter, child.workload) == (Some(wait.waiter), Some(id))
                        && child.tenant.is_none_or(|named| named == tenant)
                };
                self.heaviest_chain(program, |task| names(task).into(), lends) <= limit
            };
            self.heaviest_chain(program, weight, |_| false) <= limit
                && (workload.tenant_limit)
                    .is_none_or(|limit| (0..workload.tenants).all(|it| tenant_fits(it, limit)))
        })
    }

    /// Turns are no part of a chain. If a stranger is ahead in a key, its weight is the pool's concern.
    fn heaviest_chain(
        &self,
        program: &Program,
        weight: impl Fn(&Task) -> usize,
        lends: impl Fn(&Wait) -> bool,
    ) -> usize {
        let weights = Vec::from_iter(program.tasks.iter().map(weight));
        // The weight of the heaviest chain that starts at each task.
        let mut chains = weights.clone();
        // No chain has more waits than there are, unless the newest wait has closed a cycle.
        for _ in 0..self.waits.len() {
            let mut changed = false;
            for wait in self.waits.iter().rev() {
                let keeps = wait.manner == Manner::Blocks && !lends(wait);
                let chain = chains[wait.awaited] + if keeps { weights[wait.waiter] } else { 0 };
                if chain > chains[wait.waiter] {
                    (chains[wait.waiter], changed) = (chain, true);
                }
            }
            if !changed {
                break;
            }
        }
        chains.into_iter().max().unwrap_or(0)
    }
}

/// Pairs of an event and one that it may need first, whatever the tasks' steps are.
fn turns(program: &Program) -> Vec<(Event, Event)> {
    use Event::{End, Return, Start};
    let mut edges = Vec::new();
    for (task, plan) in program.tasks.iter().enumerate() {
        edges.extend([(End(task), Start(task)), (End(task), Return(task))]);
        for other in program.neighbours(task) {
            if program.share_a_key(task, other) && !program.is_accepted_before(task, other) {
                edges.push((Start(task), End(other)));
            }
            // A future goes to the back of its lane for each poll.
            let is_ahead = !plan.is_future && program.is_ahead_in_lane(task, other);
            if program.exclude_each_other(task, other) && !is_ahead {
                edges.push((Start(task), Return(other)));
                if program.is_in_lane(task) {
                    edges.push((Start(task), Start(other)));
                }
            }
        }
    }
    edges
}

/// For each event, whether it is `start` or the edges lead to it from there.
fn reachable(
    program: &Program,
    start: Event,
    edges: impl Iterator<Item = (Event, Event)>,
) -> Vec<bool> {
    let mut next = vec![Vec::new(); 3 * program.tasks.len()];
    edges.for_each(|(from, to)| next[from.index()].push(to.index()));
    let (mut reached, mut pending) = (vec![false; next.len()], vec![start.index()]);
    while let Some(event) = pending.pop() {
        if !std::mem::replace(&mut reached[event], true) {
            pending.extend(&next[event]);
        }
    }
    reached
}
