//! Starting a task for a thread that waits for it.

use std::sync::Arc;

use super::WorkloadRef;
use super::lock::Locked;
use super::run::{Mode, Started, run_nested};
use super::spare::run_on_spare;
use crate::pool::workload::Key;
use crate::sync::Instant;
use crate::task::context::{self, Role};
use crate::task::{Help, Helped, Runnable, Task};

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
    let Some(waited) = task.state().claim() else {
        return false;
    };
    pool.update(key, |workload, outbox| {
        workload.add_permits(1);
        workload.forget(task, waited, task.options().is_scheduled(), outbox);
    });
    true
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
