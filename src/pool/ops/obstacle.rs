//! Saying what keeps a task from starting, a place from coming free, or a pool from becoming idle.

use std::sync::Arc;

use super::WorkloadRef;
use crate::pool::{Pool, State};
use crate::task::{Obstacle, Runnable};

pub(super) fn suspended_for(
    workload: &WorkloadRef,
    task: &Arc<dyn Runnable>,
) -> Option<Arc<dyn Runnable>> {
    if task.state().is_suspended() {
        return Some(Arc::clone(task));
    }
    let order = task.options().footprint().order?;
    let state = workload.pool().state.lock();
    state
        .scheduler
        .workloads()
        .get(workload.key())
        .suspended_with(order)
        .cloned()
}

pub(super) fn obstacle_to_start(workload: &WorkloadRef, task: &dyn Runnable) -> Obstacle {
    let (state, key) = (workload.pool().state.lock(), workload.key());
    let (workloads, options) = (state.scheduler.workloads(), task.options());
    let (own, load) = (workloads.get(key), workloads.load(key));
    let running = own.stats().active;
    if own.awaits_wake_up(task) && workloads.has_runnable() {
        // The future may be waiting for any queued task, whatever that one's workload has reserved.
        return threads_for(workload.pool(), &state, workloads.has_startable());
    }
    if !task.state().is_queued() && !options.is_in_line() {
        return Obstacle::None;
    }
    let mut first = options.footprint();
    // A key that the queue does not know has all its tasks in an inbox or held back.
    if let Some(order) = (first.order).filter(|&it| !options.is_in_line() && own.has_key(it)) {
        match (own.next_of(order)).or_else(|| workloads.held_back_with_turn(key, order)) {
            Some(next) => first = next.options().footprint(),
            None => return Obstacle::Turn(order),
        }
    }
    if let Some(limit) = own.limit_against(first) {
        limit
    } else if options.is_in_line() {
        places(workload, &state)
    } else if load.runnable == 0 && load.tasks > running {
        // A heavier task is ahead of it.
        Obstacle::Places { running }
    } else {
        threads(workload, &state)
    }
}

pub(super) fn obstacle_to_place(workload: &WorkloadRef) -> Obstacle {
    places(workload, &workload.pool().state.lock())
}

pub(super) fn obstacle_to_idle(pool: &Pool) -> Obstacle {
    let state = pool.state.lock();
    let (has_startable, busy) = (
        state.scheduler.workloads().has_startable(),
        busy_threads(pool, &state),
    );
    match busy == 0 || has_startable && !pool.setup.driven && state.idle.count() > 0 {
        true => Obstacle::None,
        false => Obstacle::Threads { busy },
    }
}

fn places(workload: &WorkloadRef, state: &State) -> Obstacle {
    let (workloads, key) = (state.scheduler.workloads(), workload.key());
    let (own, running) = (workloads.get(key), workloads.get(key).stats().active);
    if own.may_have_room() {
        Obstacle::None
    } else if workloads.load(key).runnable > 0 {
        threads(workload, state)
    } else if running == 0 && workloads.load(key).suspended > 0 {
        // Futures hold the places, and nothing says what they wait for.
        Obstacle::None
    } else {
        Obstacle::Places { running }
    }
}

fn threads(workload: &WorkloadRef, state: &State) -> Obstacle {
    let is_allowed = state.scheduler.workloads().may_use_thread(workload.key());
    threads_for(workload.pool(), state, is_allowed)
}

/// `is_allowed` says whether the reservations let an idle thread take the task.
fn threads_for(pool: &Pool, state: &State, is_allowed: bool) -> Obstacle {
    let may_use_idle = is_allowed && !pool.setup.driven;
    match busy_threads(pool, state) {
        _ if may_use_idle && state.idle.count() > 0 => Obstacle::None,
        0 => Obstacle::None,
        busy => Obstacle::Threads { busy },
    }
}

/// A driver's thread is never idle: between its calls it does other things, and may wait.
fn busy_threads(pool: &Pool, state: &State) -> usize {
    let idle = if pool.setup.driven {
        0
    } else {
        state.idle.count()
    };
    state.roster.threads() - idle + pool.spares.busy()
}
