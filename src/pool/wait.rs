//! Blocking a thread until something happens in a pool.

use std::sync::Arc;
use std::task::Waker;

use super::core::{CHECK_IN, Suspect, Wait};
use super::run::run_nested;
use super::search::search;
use super::{WorkloadRef, downcast};
use crate::sync::{Deadline, Instant, Parker, block_until, deadline_after, earlier};
use crate::task::context::{self, Role};
use crate::task::{Awaited, Runs};

/// As [`Host::help`](crate::task::Host::help). Returns whether it has run a task.
pub(super) fn help(
    workload: &WorkloadRef,
    awaited: &dyn Fn() -> Awaited,
    runs: Runs,
    is_patient: bool,
) -> bool {
    let pool = workload.pool();
    let Some((thread, _)) = context::thread_in(pool.id()).filter(|it| it.1 != Role::Guest) else {
        return false;
    };
    let awaited = awaited();
    if awaited.narrow(runs) != Runs::Inline {
        return false;
    }
    let is_in_task = context::current_task().is_some();
    let started = (pool.lock()).help(workload.id(), thread, &awaited, is_patient, is_in_task);
    started.map(|it| run_nested(pool, thread, it)).is_some()
}

/// As [`Host::wait`](crate::task::Host::wait).
pub(super) fn wait(
    workload: &WorkloadRef,
    awaited: Awaited,
    runs: Runs,
    deadline: Deadline,
    poll: &mut dyn FnMut(&Waker) -> bool,
) -> bool {
    if !context::is_in_a_pool() {
        return block_until(deadline, poll);
    }
    let mut look_again = deadline_after(CHECK_IN).filter(|_| runs != Runs::Never);
    loop {
        let parker = Parker::new();
        if poll(&parker.waker()) {
            return true;
        }
        let limit = deadline.map(|at| at - Instant::now());
        if limit.is_some_and(|it| it.is_zero()) {
            return false;
        }
        // The thread looks again by itself once, so until then it may count on a worker's return.
        let is_patient = look_again.is_some_and(|at| at > Instant::now());
        if !help(workload, &|| awaited.clone(), runs, is_patient) {
            let wait = Wait {
                address: workload.address(),
                awaited: awaited.clone(),
                runs,
                limit,
                is_patient,
                is_in_task: context::current_task().is_some(),
                homes: context::homes(),
                parker,
            };
            look_again = look_again.filter(|_| is_patient);
            park(workload, &Arc::new(wait), earlier(deadline, look_again));
        }
    }
}

/// Parks once, and has every pool that depends on this thread know why. Any of them may wake it for an
/// errand.
fn park(workload: &WorkloadRef, wait: &Arc<Wait>, deadline: Deadline) {
    let homes = wait.homes.iter().cloned();
    let homes = Vec::from_iter(homes.map(|it| (downcast(it.pool), it.thread)));
    let target = workload.pool();
    let key = target.lock().want(wait, wait.thread_in(target.id()));
    for (pool, thread) in &homes {
        pool.lock().block(*thread, wait);
    }
    if !wait.parker.is_woken() {
        search(&homes[0].0, Suspect::Thread(homes[0].1));
    }

    wait.parker.park_once(deadline);

    let mut errands = Vec::new();
    for (pool, thread) in &homes {
        let errand = pool.lock().unblock(*thread, pool.id() == target.id());
        errands.extend(errand.map(|it| (pool, *thread, it)));
    }
    target.lock().unwant(workload.id(), key);
    for (pool, thread, errand) in errands {
        run_nested(pool, thread, errand);
    }
}
