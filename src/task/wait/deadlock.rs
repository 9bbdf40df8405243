//! Finding a deadlock among blocked threads, and the mildest way out of it.
//!
//! A blocked thread holds *resources*: the tasks on its stack, their share of their batches and
//! workloads, and itself as a thread of its pools. It can go on when any holder of what it needs
//! moves. So it is *stuck* if all those holders are stuck too. The stuck threads are found by
//! supposing that all are, and clearing those that have a holder outside the set.
//!
//! If the tasks do not wait in a cycle, some stuck thread waits for a task that has not started or
//! for a place. The cure is to start that task, or to queue without the place.

use std::collections::{BTreeMap, BTreeSet};

use crate::task::context::{PoolId, WorkloadId};
use crate::task::{Id, Obstacle, Weight};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Resource {
    Task(Id),
    Batch(Id),
    Workload(WorkloadId),
    Threads(PoolId),
}

/// A resource, and how many holders it has in all.
#[derive(Clone, Copy)]
pub(super) struct Need(pub(super) Resource, pub(super) usize);

/// What one frame holds.
#[derive(Clone, Copy)]
pub(super) struct Held {
    pub(super) task: Option<Id>,
    pub(super) batch: Option<Id>,
    pub(super) running: Option<(WorkloadId, Weight)>,
}

/// What could be done about a wait.
#[derive(Clone, Copy)]
pub(super) enum Offer {
    Nothing,
    Overdraw,
    Start { weight: Weight, driven: bool },
}

pub(super) struct Blocked {
    /// The pools that count it among their threads.
    pub(super) pools: Vec<PoolId>,
    pub(super) frames: Vec<Held>,
    /// Where it waits.
    pub(super) workload: WorkloadId,
    /// The running tasks that it waits for.
    pub(super) started: Option<Need>,
    /// What holds back the rest of what it waits for.
    pub(super) obstacle: Option<Obstacle>,
    pub(super) offer: Offer,
    pub(super) timed: bool,
    /// Its wait is about to end, whatever the other threads do.
    pub(super) ends_anyway: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cure {
    /// Start the task that this other thread, or the same one, waits for.
    Start {
        awaited_by: usize,
    },
    Overdraw,
    /// End the awaited task, which does not fit its limit beside those that wait for it.
    Fail,
}

/// How much a cure departs from what the pool otherwise does, mildest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Harm {
    OutOfTurn,
    BeyondCapacity,
    OnForeignThread,
    BeyondLimit,
    /// A driver runs a task that it does not wait for, since no other thread may.
    Unneeded,
    Failure,
}

impl Blocked {
    fn holdings(&self) -> impl Iterator<Item = Resource> {
        let of_frame = |held: &Held| {
            let workload = held.running.map(|(id, _)| Resource::Workload(id));
            let (task, batch) = (
                held.task.map(Resource::Task),
                held.batch.map(Resource::Batch),
            );
            [task, batch, workload].into_iter().flatten()
        };
        let threads = self.pools.iter().copied().map(Resource::Threads);
        threads.chain(self.frames.iter().flat_map(of_frame))
    }

    fn needs(&self) -> impl Iterator<Item = Need> {
        let unstarted = self.obstacle.and_then(|obstacle| match obstacle {
            Obstacle::None => None,
            Obstacle::Threads { busy } => Some(Need(Resource::Threads(self.workload.pool), busy)),
            Obstacle::Places { running } | Obstacle::Limit { running, .. } => {
                Some(Need(Resource::Workload(self.workload), running))
            }
        });
        self.started.into_iter().chain(unstarted)
    }
}

/// Which thread is to do what, if there is a deadlock that can be broken.
pub(super) fn find_cure(threads: &[Blocked]) -> Option<(usize, Cure)> {
    let can_act = |thread: &Blocked| !thread.ends_anyway && !matches!(thread.offer, Offer::Nothing);
    if !threads.iter().any(can_act) {
        return None;
    }
    let mildest = |stuck: Vec<usize>, worst: Harm| {
        let cures = stuck.iter().filter_map(|&i| cure_for(threads, &stuck, i));
        cures
            .filter(|&(harm, ..)| harm <= worst)
            .min_by_key(|&(harm, ..)| harm)
    };
    // A limit is never passed to save waiting for a time-out.
    let (_, actor, cure) = mildest(stuck(threads, |_| true), Harm::OnForeignThread)
        .or_else(|| mildest(stuck(threads, |thread| !thread.timed), Harm::Failure))?;
    Some((actor, cure))
}

fn stuck(threads: &[Blocked], may_be: impl Fn(&Blocked) -> bool) -> Vec<usize> {
    let mut stuck: Vec<usize> = (0..threads.len())
        .filter(|&i| !threads[i].ends_anyway && may_be(&threads[i]))
        .collect();
    let needed = stuck.iter().flat_map(|&i| threads[i].needs());
    let mut holders: BTreeMap<Resource, usize> = needed.map(|need| (need.0, 0)).collect();
    for resource in stuck.iter().flat_map(|&i| threads[i].holdings()) {
        holders.entry(resource).and_modify(|count| *count += 1);
    }
    loop {
        let before = stuck.len();
        stuck.retain(|&i| {
            let is_stuck = threads[i].needs().all(|need| holders[&need.0] >= need.1);
            for resource in threads[i].holdings().take_while(|_| !is_stuck) {
                holders.entry(resource).and_modify(|count| *count -= 1);
            }
            is_stuck
        });
        if stuck.len() == before {
            return stuck;
        }
    }
}

fn cure_for(threads: &[Blocked], stuck: &[usize], waiter: usize) -> Option<(Harm, usize, Cure)> {
    let Blocked { workload, .. } = threads[waiter];
    let (weight, driven) = match threads[waiter].offer {
        Offer::Nothing => return None,
        Offer::Overdraw => return Some((Harm::BeyondCapacity, waiter, Cure::Overdraw)),
        Offer::Start { weight, driven } => (weight, driven),
    };
    let chain = dependents(threads, stuck, waiter);
    let mut least_harm = Harm::OutOfTurn;
    if let Some(Obstacle::Limit { limit, .. }) = threads[waiter].obstacle {
        let frames = chain.iter().flat_map(|&i| &threads[i].frames);
        let running = frames.filter_map(|held| held.running);
        let held = running.filter_map(|(id, weight)| (id == workload).then_some(weight));
        if !fits(weight, &held.collect::<Vec<_>>(), limit) {
            return Some((Harm::Failure, waiter, Cure::Fail));
        }
        least_harm = Harm::BeyondLimit;
    }
    let at_home = |&i: &usize| threads[i].pools.contains(&workload.pool);
    let is_free_to_run = |i: &usize| at_home(i) && !threads[*i].timed;
    let (harm, actor) = match chain.iter().copied().find(is_free_to_run) {
        Some(actor) => (Harm::OutOfTurn, actor),
        None if driven => (Harm::Unneeded, stuck.iter().copied().find(is_free_to_run)?),
        None => (Harm::OnForeignThread, waiter),
    };
    let cure = Cure::Start { awaited_by: waiter };
    Some((harm.max(least_harm), actor, cure))
}

/// `waiter`, and then the stuck threads that wait for a task on its stack, directly or not.
fn dependents(threads: &[Blocked], stuck: &[usize], waiter: usize) -> Vec<usize> {
    let (mut chain, mut rest) = (vec![waiter], stuck.to_vec());
    rest.retain(|&i| i != waiter);
    let mut next = 0;
    while let Some(&holder) = chain.get(next) {
        let held: BTreeSet<Resource> = threads[holder].holdings().collect();
        rest.retain(|&i| {
            let depends = threads[i]
                .started
                .is_some_and(|need| held.contains(&need.0));
            chain.extend(depends.then_some(i));
            !depends
        });
        next += 1;
    }
    chain
}

/// Whether a task could run beside those that `held` these weights, and no others.
fn fits(weight: Weight, held: &[Weight], limit: Option<usize>) -> bool {
    let total = held
        .iter()
        .chain([&weight])
        .try_fold(0_usize, |sum, weight| match weight {
            Weight::Units(units) => Some(sum.saturating_add(*units)),
            Weight::Exclusive => None,
        });
    held.is_empty() || total.is_some_and(|total| total <= limit.unwrap_or(usize::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    static IDS: [u8; 4] = [0; 4];

    fn id(n: usize) -> Id {
        Id::of(&IDS[n])
    }

    fn workload(pool: usize) -> WorkloadId {
        WorkloadId {
            pool: id(pool),
            key: 0,
        }
    }

    /// A thread of pool `home` that runs `task`, and joins a queued task of pool `target`.
    fn joiner(home: usize, task: usize, target: usize, obstacle: Obstacle) -> Blocked {
        Blocked {
            pools: vec![id(home)],
            frames: vec![Held {
                task: Some(id(task)),
                batch: None,
                running: Some((workload(home), Weight::ONE)),
            }],
            workload: workload(target),
            started: None,
            obstacle: Some(obstacle),
            offer: Offer::Start {
                weight: Weight::ONE,
                driven: false,
            },
            timed: false,
            ends_anyway: false,
        }
    }

    fn busy(busy: usize) -> Obstacle {
        Obstacle::Threads { busy }
    }

    fn full(limit: usize) -> Obstacle {
        Obstacle::Limit {
            running: limit,
            limit: Some(limit),
        }
    }

    #[test]
    fn one_thread_that_is_not_blocked_is_a_way_out() {
        let crossed = |threads| [joiner(0, 2, 1, busy(threads)), joiner(1, 3, 0, busy(1))];
        assert_eq!(find_cure(&crossed(2)), None);
        assert_eq!(
            find_cure(&crossed(1)),
            Some((0, Cure::Start { awaited_by: 0 }))
        );
    }

    #[test]
    fn a_thread_of_the_tasks_own_pool_runs_it_if_it_waits_for_it_too() {
        let indirect = Blocked {
            started: Some(Need(Resource::Task(id(3)), 1)),
            obstacle: None,
            offer: Offer::Nothing,
            ..joiner(0, 2, 1, Obstacle::None)
        };
        let cure = find_cure(&[indirect, joiner(1, 3, 0, busy(1))]);
        assert_eq!(cure, Some((0, Cure::Start { awaited_by: 1 })));
    }

    #[test]
    fn a_limit_is_passed_only_for_a_chain_that_fits_it() {
        let mut parents = [joiner(0, 2, 0, full(2)), joiner(0, 3, 0, full(2))];
        assert_eq!(
            find_cure(&parents),
            Some((0, Cure::Start { awaited_by: 0 }))
        );
        parents[1].timed = true;
        assert_eq!(find_cure(&parents), None);
        assert_eq!(
            find_cure(&[joiner(0, 2, 0, full(1))]),
            Some((0, Cure::Fail))
        );
    }
}
