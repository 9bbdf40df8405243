//! Starting a task for a thread that waits for it, and saying why one does not start.

use std::sync::Arc;

use super::WorkloadRef;
use super::abort::claim;
use super::lock::{Locked, lock};
use super::run::{Mode, Started, run_nested};
use super::spawn::spawn;
use crate::pool::workload::Key;
use crate::pool::{Pool, State};
use crate::sync::Instant;
use crate::task::context::{self, Role};
use crate::task::{Help, Helped, Obstacle, Runnable, Task, stack};

/// With this many spare threads busy, a waiter runs a task on its own stack after all.
const MOST_SPARES: usize = 256;

pub(super) fn help(workload: &WorkloadRef, task: &Arc<dyn Runnable>, help: Help) -> Helped {
    let (mut pool, key, shared) = (workload.lock(), workload.key(), workload.pool());
    pool.scheduler.workloads_mut().admit_held_back();
    let (state, options) = (task.state(), task.options());
    if !state.is_unclaimed() {
        return Helped::Gone;
    }
    if !state.is_queued() && !options.is_in_line() {
        return Helped::Later;
    }
    let spares = shared.spares.busy();
    let may_spawn = !shared.setup.driven && spares < MOST_SPARES;
    if !help.forced {
        // A limit that lets nothing start holds the task back behind a heavier one.
        let would_be_taken = state.is_queued() && pool.scheduler.workloads().load(key).runnable > 0;
        let is_spare = context::role_in(shared.id()) == Some(Role::Spare);
        let has_spare = is_spare || spares < pool.roster.sizes().max;
        if !pool.workload(key).admits(options.weight())
            || (would_be_taken || state.is_local()) && has_free_thread(&mut pool)
            || help.aside && may_spawn && !has_spare
        {
            return Helped::Later;
        }
        if pool.update(key, |it, outbox| it.is_out_of_turn(&**task, outbox)) {
            // The task ahead may be waiting for this thread's, so it needs a stack of its own.
            let first = (help.impatient && may_spawn)
                .then(|| pool.update(key, |it, outbox| it.pop(outbox)));
            if let Some(first) = first.flatten() {
                let first = start(&mut pool, workload, first);
                run_on_spare(pool, first);
            }
            return Helped::Later;
        }
    }
    if !claim_to_start(&mut pool, key, &**task) {
        return Helped::Gone;
    }
    let started = start(&mut pool, workload, Task::Shared(Arc::clone(task)));
    if help.aside && may_spawn {
        run_on_spare(pool, started);
        return Helped::Aside;
    }
    if context::is_thread_of(shared.id()) {
        drop(pool);
        run_nested(shared, started, Mode::Nested);
    } else {
        pool.unlock_holding(|| run_nested(shared, started, Mode::Nested));
    }
    Helped::Gone
}

/// Claims a task, and keeps a place for it as if for a permit.
fn claim_to_start(pool: &mut Locked<'_>, key: Key, task: &dyn Runnable) -> bool {
    pool.update(key, |workload, _| workload.add_permits(1));
    let claimed = claim(pool, key, task);
    if !claimed {
        pool.update(key, |workload, _| workload.add_permits(-1));
    }
    claimed
}

fn start(pool: &mut Locked<'_>, workload: &WorkloadRef, task: Task) -> Started {
    pool.update(workload.key(), |workload, _| {
        workload.add_permits(-1);
        workload.start(task.options().weight(), true);
    });
    Started {
        key: workload.key(),
        task,
        telemetry: Arc::clone(workload.telemetry()),
    }
}

/// Whether another thread is idle, or is expected to come for a task soon.
fn has_free_thread(pool: &mut Locked<'_>) -> bool {
    if pool.pool().setup.driven {
        return false;
    }
    let between_tasks = pool
        .scheduler
        .workloads()
        .total()
        .free_of(pool.roster.threads())
        > 0;
    // In a hook or a destructor, the thread between tasks would be this one.
    pool.idle.count() > 0
        || between_tasks
            && context::is_busy_in(pool.pool().id())
            && pool.roster.expects_check_in(Instant::now())
}

/// A task for a spare thread that has not begun. If that never does, the task runs where this is dropped.
struct Handover(Arc<Pool>, Option<Started>);

impl Handover {
    fn take(&mut self) -> Option<Started> {
        self.1.take()
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        if let Some(started) = self.take() {
            self.0.spares.abandon();
            context::holding(self.0.id(), || run_nested(&self.0, started, Mode::Nested));
            lock(&self.0).lifecycle.release();
        }
    }
}

fn run_on_spare(mut pool: Locked<'_>, started: Started) {
    let shared = pool.pool();
    let Some(started) = shared.spares.hand_over(started) else {
        return;
    };
    pool.lifecycle.hold();
    let mut handover = Handover(Arc::clone(shared), Some(started));
    let work = |pool: &Arc<Pool>, mut next: Option<Started>| {
        stack::measure();
        while let Some(started) = next {
            run_nested(pool, started, Mode::Nested);
            next = pool.spares.next();
        }
    };
    let name = format!("{}-spare", shared.name());
    pool.unlock_holding(|| _ = spawn(shared, name, Role::Spare, move || handover.take(), work));
}

pub(super) fn obstacle_to_start(workload: &WorkloadRef, task: &dyn Runnable) -> Obstacle {
    let (state, key) = (workload.pool().state.lock(), workload.key());
    let (workloads, options) = (state.scheduler.workloads(), task.options());
    let (own, load) = (workloads.get(key), workloads.load(key));
    let running = own.stats().active;
    if !task.state().is_queued() && !options.is_in_line() {
        Obstacle::None
    } else if !own.admits(options.weight()) {
        let limit = own.config().max_concurrency;
        Obstacle::Limit { running, limit }
    } else if options.is_in_line() {
        places(workload, &state)
    } else if load.runnable == 0 && load.tasks > running {
        // A heavier task is ahead of it.
        Obstacle::Places { running }
    } else {
        threads(workload.pool(), &state)
    }
}

pub(super) fn obstacle_to_place(workload: &WorkloadRef) -> Obstacle {
    places(workload, &workload.pool().state.lock())
}

pub(super) fn obstacle_to_idle(pool: &Pool) -> Obstacle {
    let state = pool.state.lock();
    let (total, busy) = (
        state.scheduler.workloads().total(),
        busy_threads(pool, &state),
    );
    match busy == 0 || total.runnable > 0 && !pool.setup.driven && state.idle.count() > 0 {
        true => Obstacle::None,
        false => Obstacle::Threads { busy },
    }
}

fn places(workload: &WorkloadRef, state: &State) -> Obstacle {
    let (workloads, key) = (state.scheduler.workloads(), workload.key());
    let (own, running) = (workloads.get(key), workloads.get(key).stats().active);
    if own.has_room() || own.permits() > 0 {
        Obstacle::None
    } else if workloads.load(key).runnable > 0 {
        threads(workload.pool(), state)
    } else {
        Obstacle::Places { running }
    }
}

fn threads(pool: &Pool, state: &State) -> Obstacle {
    match busy_threads(pool, state) {
        _ if !pool.setup.driven && state.idle.count() > 0 => Obstacle::None,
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
