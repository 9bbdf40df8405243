//! Finding a deadlock among blocked threads, and the mildest way out of it.
//!
//! A blocked thread holds *resources*: the tasks on its stack, their share of their batches,
//! workloads and tenants, their order keys, and itself as a thread of its pools. It can go on when any holder of what it needs
//! moves. So it is *stuck* if all those holders are stuck too. The stuck threads are found by
//! supposing that all are, and clearing those that have a holder outside the set.
//!
//! A *knot* is a set of stuck threads that all wait for each other, directly or not, and for no
//! other thread. It is the deadlock itself: the other stuck threads go on once the knots do.
//!
//! If the tasks do not wait in a cycle, some thread of a knot waits for a task that has not started
//! or for a place. The cure is to start that task, or to queue without the place.

use std::collections::BTreeMap;
use std::ops::{Add, Sub};

use crate::task::holdings::{Holdings, Resource, WorkloadId};
use crate::task::{Obstacle, Tag, Weight};

/// After this many overdrafts in a row, a thread is taken for a producer that would never stop.
const FEW_OVERDRAFTS: usize = 32;

/// A resource, and how many holders it has in all.
#[derive(Clone, Copy)]
pub(super) struct Need(pub(super) Resource, pub(super) usize);

/// What could be done about a wait.
#[derive(Clone, Copy)]
pub(super) enum Offer {
    Nothing,
    Overdraw { in_a_row: usize },
    Start { driven: bool },
}

pub(super) struct Blocked<'a> {
    pub(super) holdings: &'a Holdings,
    /// Where it waits.
    pub(super) workload: WorkloadId,
    /// The running tasks that it waits for.
    pub(super) started: Option<Need>,
    /// What holds back the rest of what it waits for.
    pub(super) obstacle: Option<Obstacle>,
    pub(super) offer: Offer,
    pub(super) timed: bool,
    /// It waits for any one of several tasks.
    pub(super) any_will_do: bool,
    /// Its wait is about to end, whatever the other threads do.
    pub(super) ends_anyway: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cure {
    /// Start the task that this other thread, or the same one, waits for.
    Start {
        awaited_by: usize,
        /// The actor might go on without the task, which therefore must not run on its stack.
        aside: bool,
    },
    Overdraw,
    /// End the awaited task, which those that wait for it keep from its limit or from its turn.
    Fail,
}

/// How much a cure departs from what the pool otherwise does, mildest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Harm {
    OutOfTurn,
    BeyondCapacity,
    OnForeignThread,
    FarBeyondCapacity,
    BeyondLimit,
    /// A driver runs a task that it does not wait for, since no other thread may.
    Unneeded,
    Failure,
}

impl Blocked<'_> {
    fn holds(&self, resource: Resource) -> bool {
        !self.holdings.of(resource).is_empty()
    }

    fn needs(&self) -> impl Iterator<Item = Need> {
        let unstarted = self.obstacle.and_then(|obstacle| match obstacle {
            Obstacle::None => None,
            Obstacle::Threads { busy } => Some(Need(Resource::Threads(self.workload.pool), busy)),
            Obstacle::Places { running } => Some(Need(self.limit_of(None), running)),
            Obstacle::Limit {
                tenant, running, ..
            } => Some(Need(self.limit_of(tenant), running)),
            Obstacle::Turn(key) => Some(Need(Resource::Turn(self.workload, key), 1)),
        });
        self.started.into_iter().chain(unstarted)
    }

    fn limit_of(&self, tenant: Option<Tag>) -> Resource {
        tenant.map_or(Resource::Workload(self.workload), |it| {
            Resource::Tenant(self.workload, it)
        })
    }

    /// The depth of the lowest task on the stack of `holder` that it cannot go on without, if any.
    fn depends_on(&self, holder: &Self) -> Option<usize> {
        let is_one_task = |need: &Need| matches!(need.0, Resource::Turn(..));
        let turn = self.needs().filter(is_one_task);
        let depth = |need: Need| Some(holder.holdings.of(need.0).first()?.1);
        self.started.into_iter().chain(turn).filter_map(depth).min()
    }

    /// How much of a limit its tasks hold, from `depth` up.
    fn weight_from(&self, depth: usize, limit: Resource) -> u128 {
        let held = self.holdings.of(limit).iter().filter(|it| it.1 >= depth);
        held.map(|it| units(it.0)).sum()
    }
}

/// Which thread is to do what, if there is a deadlock that can be broken.
pub(super) fn find_cure(threads: &[Blocked]) -> Option<(usize, Cure)> {
    let can_act = |thread: &Blocked| !thread.ends_anyway && !matches!(thread.offer, Offer::Nothing);
    if !threads.iter().any(can_act) {
        return None;
    }
    let mildest = |stuck: Vec<usize>, worst: Harm| {
        let knots = knots(threads, &stuck);
        let mut cures = Vec::new();
        for cure in knots.iter().filter_map(|&i| cure_for(threads, &stuck, i)) {
            // Finding a cure visits every stuck thread, and none can be milder than this one.
            if cure.0 == Harm::OutOfTurn {
                return Some(cure);
            }
            cures.extend((cure.0 <= worst).then_some(cure));
        }
        cures.into_iter().min_by_key(|&(harm, ..)| harm)
    };
    // A limit is never passed to save waiting for a time-out.
    let (_, actor, cure) = mildest(stuck(threads, |_| true), Harm::FarBeyondCapacity)
        .or_else(|| mildest(stuck(threads, |thread| !thread.timed), Harm::Failure))?;
    Some((actor, cure))
}

fn stuck(threads: &[Blocked], may_be: impl Fn(&Blocked) -> bool) -> Vec<usize> {
    let mut stuck: Vec<usize> = (0..threads.len())
        .filter(|&i| !threads[i].ends_anyway && may_be(&threads[i]))
        .collect();
    let needed = stuck.iter().flat_map(|&i| threads[i].needs());
    let mut holders: BTreeMap<Resource, usize> = needed.map(|need| (need.0, 0)).collect();
    for &i in &stuck {
        threads[i].holdings.tally(&mut holders, usize::add);
    }
    loop {
        let before = stuck.len();
        stuck.retain(|&i| {
            let is_stuck = threads[i].needs().all(|need| holders[&need.0] >= need.1);
            if !is_stuck {
                threads[i].holdings.tally(&mut holders, usize::sub);
            }
            is_stuck
        });
        if stuck.len() == before {
            return stuck;
        }
    }
}

/// The threads of all the knots.
fn knots(threads: &[Blocked], stuck: &[usize]) -> Vec<usize> {
    let waits_for = |i: usize, j: usize| threads[i].needs().any(|need| threads[j].holds(need.0));
    // No root waits for an earlier one, and every knot has one.
    let (mut roots, mut rest) = (Vec::new(), stuck.to_vec());
    while let Some(&root) = rest.last() {
        take_reachable(root, &mut rest, |from, to| waits_for(to, from));
        roots.push(root);
    }
    // So a root is in a knot unless it waits for a later one.
    let (mut knots, mut rest) = (Vec::new(), stuck.to_vec());
    for root in roots.into_iter().rev() {
        if rest.contains(&root) {
            let mut waiters = take_reachable(root, &mut rest, |from, to| waits_for(to, from));
            knots.extend(take_reachable(root, &mut waiters, waits_for));
        }
    }
    knots.sort_unstable();
    knots
}

/// Takes out of `rest` the threads that `leads` to from `first`, which comes first in the result.
fn take_reachable(
    first: usize,
    rest: &mut Vec<usize>,
    leads: impl Fn(usize, usize) -> bool,
) -> Vec<usize> {
    rest.retain(|&i| i != first);
    let (mut found, mut next) = (vec![first], 0);
    while let Some(&from) = found.get(next) {
        rest.retain(|&to| {
            let is_reached = leads(from, to);
            found.extend(is_reached.then_some(to));
            !is_reached
        });
        next += 1;
    }
    found
}

fn cure_for(threads: &[Blocked], stuck: &[usize], waiter: usize) -> Option<(Harm, usize, Cure)> {
    let Blocked { workload, .. } = threads[waiter];
    let driven = match threads[waiter].offer {
        Offer::Nothing => return None,
        Offer::Overdraw { in_a_row } => {
            let harm = match in_a_row < FEW_OVERDRAFTS {
                true => Harm::BeyondCapacity,
                false => Harm::FarBeyondCapacity,
            };
            return Some((harm, waiter, Cure::Overdraw));
        }
        Offer::Start { driven } => driven,
    };
    let chain = dependents(threads, stuck, waiter);
    let mut least_harm = Harm::OutOfTurn;
    if let Some(Obstacle::Turn(key)) = threads[waiter].obstacle {
        // Nothing passes an order key. If its holder waits for this thread, the tasks wait in a cycle.
        let is_cycle = (chain.iter()).any(|&i| threads[i].holds(Resource::Turn(workload, key)));
        return is_cycle.then_some((Harm::Failure, waiter, Cure::Fail));
    }
    if let Some(Obstacle::Limit {
        tenant,
        limit,
        weight,
        also,
        ..
    }) = threads[waiter].obstacle
    {
        let chain_fits = |tenant, weight, limit: Option<usize>| {
            let held = heaviest_chain(threads, &chain, threads[waiter].limit_of(tenant));
            held == 0 || held + units(weight) <= limit.unwrap_or(usize::MAX) as u128
        };
        let fits_tenant = |(tenant, limit)| chain_fits(Some(tenant), Weight::ONE, Some(limit));
        if !(chain_fits(tenant, weight, limit) && also.is_none_or(fits_tenant)) {
            return Some((Harm::Failure, waiter, Cure::Fail));
        }
        least_harm = Harm::BeyondLimit;
    }
    let at_home = |&i: &usize| threads[i].holds(Resource::Threads(workload.pool));
    let is_free_to_run = |i: &usize| at_home(i) && !threads[*i].timed;
    let is_bound = |&i: &usize| !threads[i].timed && !threads[i].any_will_do;
    let bound: Vec<usize> = chain.iter().copied().filter(is_bound).collect();
    // These cannot go on without the task, so it cannot be waiting for them.
    let bound = dependents(threads, &bound, waiter);
    let (harm, actor) = match bound.iter().chain(&chain).copied().find(is_free_to_run) {
        Some(actor) => (Harm::OutOfTurn, actor),
        None if driven => (Harm::Unneeded, stuck.iter().copied().find(is_free_to_run)?),
        None => (Harm::OnForeignThread, waiter),
    };
    let cure = Cure::Start {
        awaited_by: waiter,
        aside: !bound.contains(&actor),
    };
    Some((harm.max(least_harm), actor, cure))
}

/// `waiter`, and then the stuck threads that wait for a task on its stack, directly or not.
fn dependents(threads: &[Blocked], stuck: &[usize], waiter: usize) -> Vec<usize> {
    take_reachable(waiter, &mut stuck.to_vec(), |holder, i| {
        threads[i].depends_on(&threads[holder]).is_some()
    })
}

/// The most of `limit` that any one chain of waits holds, among a waiter's `dependents`. Chains meet
/// where a task has two waiters, such as its joiner and the next of its key. They do not add up.
fn heaviest_chain(threads: &[Blocked], dependents: &[usize], limit: Resource) -> u128 {
    let threads: Vec<&Blocked> = dependents.iter().map(|&i| &threads[i]).collect();
    let total = threads.iter().map(|it| it.weight_from(0, limit)).sum();
    // The waits are found once, since there may be as many rounds as threads.
    let mut waits = Vec::new();
    for (i, thread) in threads.iter().enumerate().skip(1) {
        for (j, holder) in threads.iter().enumerate().filter(|&(j, _)| j != i) {
            let depth = thread.depends_on(holder);
            waits.extend(depth.map(|depth| (i, j, holder.weight_from(depth, limit))));
        }
    }
    // For each thread, the most that is held between the top of its stack and the waiter's task.
    let mut ahead = vec![0; threads.len()];
    for _ in 0..threads.len() {
        let before = ahead.clone();
        for &(i, holder, held) in &waits {
            // Waits in a cycle would count their tasks again in each round.
            ahead[i] = u128::clamp(ahead[holder] + held, ahead[i], total);
        }
        if ahead == before {
            break;
        }
    }
    let chains = (threads.iter().zip(ahead)).map(|(it, ahead)| it.weight_from(0, limit) + ahead);
    chains.max().unwrap_or(0).min(total)
}

/// An exclusive task outweighs every limit.
fn units(weight: Weight) -> u128 {
    match weight {
        Weight::Units(units) => units as u128,
        Weight::Exclusive => usize::MAX as u128 + 1,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::OnceLock;

    use super::*;
    use crate::task::Id;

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
    fn joiner(home: usize, task: usize, target: usize, obstacle: Obstacle) -> Blocked<'static> {
        static HOLDINGS: [[OnceLock<Holdings>; 4]; 4] =
            [const { [const { OnceLock::new() }; 4] }; 4];
        let holdings = HOLDINGS[home][task].get_or_init(|| {
            let mut holdings = Holdings::new();
            holdings.add((Resource::Threads(id(home)), Weight::ONE), 0);
            holdings.add((Resource::Task(id(task)), Weight::ONE), 0);
            holdings.add((Resource::Workload(workload(home)), Weight::ONE), 0);
            holdings
        });
        Blocked {
            holdings,
            workload: workload(target),
            started: None,
            obstacle: Some(obstacle),
            offer: Offer::Start { driven: false },
            timed: false,
            any_will_do: false,
            ends_anyway: false,
        }
    }

    fn start(awaited_by: usize) -> Cure {
        Cure::Start {
            awaited_by,
            aside: false,
        }
    }

    fn busy(busy: usize) -> Obstacle {
        Obstacle::Threads { busy }
    }

    fn full(limit: usize) -> Obstacle {
        Obstacle::Limit {
            tenant: None,
            weight: Weight::ONE,
            running: limit,
            limit: Some(limit),
            also: None,
        }
    }

    #[test]
    fn one_thread_that_is_not_blocked_is_a_way_out() {
        let crossed = |threads| [joiner(0, 2, 1, busy(threads)), joiner(1, 3, 0, busy(1))];
        assert_eq!(find_cure(&crossed(2)), None);
        assert_eq!(find_cure(&crossed(1)), Some((0, start(0))));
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
        assert_eq!(cure, Some((0, start(1))));
    }

    #[test]
    fn a_limit_is_passed_only_for_a_chain_that_fits_it() {
        let mut parents = [joiner(0, 2, 0, full(2)), joiner(0, 3, 0, full(2))];
        assert_eq!(find_cure(&parents), Some((0, start(0))));
        parents[1].timed = true;
        assert_eq!(find_cure(&parents), None);
        assert_eq!(
            find_cure(&[joiner(0, 2, 0, full(1))]),
            Some((0, Cure::Fail))
        );
    }

    /// Each thread comes before the one that it waits for, so each round gets one link further.
    #[test]
    fn a_long_chain_is_weighed_whole_in_the_worst_order() {
        const LENGTH: usize = 500;
        let (tasks, limit) = ([0u8; LENGTH], Resource::Workload(workload(0)));
        let task = |n: usize| Resource::Task(Id::of(&tasks[n]));
        let holdings = Vec::from_iter((0..LENGTH).map(|n| {
            let mut holdings = Holdings::new();
            holdings.add((task(n), Weight::ONE), 0);
            holdings.add((limit, Weight::ONE), 0);
            holdings
        }));
        let threads = Vec::from_iter(holdings.iter().enumerate().map(|(n, holdings)| Blocked {
            holdings,
            started: n.checked_sub(1).map(|ahead| Need(task(ahead), 1)),
            ..joiner(0, 2, 0, Obstacle::None)
        }));
        let order = Vec::from_iter([0].into_iter().chain((1..LENGTH).rev()));
        assert_eq!(heaviest_chain(&threads, &order, limit), LENGTH as u128);
    }
}
