//! Starting a task for a thread that waits for it.

use std::sync::Arc;

use super::WorkloadRef;
use super::lock::Locked;
use super::run::{Mode, Started, run_nested};
use super::spare::{Fallback, run_on_spare};
use crate::pool::Pool;
use crate::sync::Instant;
use crate::task::context::{self, Role};
use crate::task::{Force, Help, Helped, Runnable, Task};

/// With this many spare threads busy, a waiter runs a task on its own stack after all.
const MOST_SPARES: usize = 256;

pub(super) fn help(workload: &WorkloadRef, task: &Arc<dyn Runnable>, help: Help) -> Helped {
    let (mut pool, key) = (workload.lock(), workload.key());
    let (state, options) = (task.state(), task.options());
    if options.footprint().is_tagged() && options.is_in_line() {
        // Only the queue knows whose turn it is, so this one place is overdrawn.
        pool.update(key, |it, outbox| it.admit_due(Arc::clone(task), outbox));
    }
    pool.scheduler.workloads_mut().admit_held_back();
    if !state.is_unclaimed() {
        return Helped::Gone;
    }
    if pool.workload(key).awaits_wake_up(&**task) {
        // The search for deadlocks is to see every queued task.
        pool.scheduler.collect();
        if help.force != Force::None && !help.only_aside {
            start_any(pool);
        }
        return Helped::Later;
    }
    if !state.is_queued() && !options.is_in_line() {
        return Helped::Later;
    }
    let Some(order) = options.footprint().order else {
        return offer(pool, workload, task, help);
    };
    // The waiter cannot go on without those that are ahead of its task, either.
    let Some(first) = pool.update(key, |it, _| it.share_next_of(order)) else {
        return Helped::Later;
    };
    let is_own = Arc::ptr_eq(&first, task);
    if help.only_aside && !is_own {
        // It would be refused if no spare could start, and it is somebody else's.
        return Helped::Later;
    }
    match offer(pool, workload, &first, help) {
        Helped::Aside if !is_own => Helped::Later,
        helped => helped,
    }
}

/// Starts an unclaimed task that has its turn, unless it is better left to others.
fn offer(
    mut pool: Locked<'_>,
    workload: &WorkloadRef,
    task: &Arc<dyn Runnable>,
    help: Help,
) -> Helped {
    let (key, shared) = (workload.key(), workload.pool());
    let (state, options) = (task.state(), task.options());
    let started = |task| Started {
        key,
        task,
        telemetry: Arc::clone(workload.telemetry()),
    };
    let spares = shared.spares.busy();
    let may_spawn = may_spawn(shared);
    if help.only_aside && !may_spawn {
        return Helped::Later;
    }
    let limit = pool.workload(key).limit_against(options.footprint());
    if limit.is_some() && help.force != Force::Limit {
        return Helped::Later;
    }
    if help.force == Force::None {
        // A limit that lets nothing start holds the task back behind a heavier one.
        let workloads = pool.scheduler.workloads();
        let would_be_taken =
            state.is_queued() && workloads.load(key).runnable > 0 && workloads.may_use_thread(key);
        let is_spare = context::role_in(shared.id()) == Some(Role::Spare);
        let has_spare = is_spare || spares < pool.roster.sizes().max;
        if (would_be_taken || state.is_local()) && has_free_thread(&mut pool)
            || help.aside && may_spawn && !has_spare
        {
            return Helped::Later;
        }
        if pool.update(key, |it, outbox| it.is_out_of_turn(&**task, outbox)) {
            // The task ahead may be waiting for this thread's, so it needs a stack of its own.
            let mut first = None;
            if let Some(level) = (pool.workload(key).top())
                .filter(|_| help.impatient && may_spawn && !help.only_aside)
            {
                pool.update(key, |it, outbox| {
                    it.start_next(level, true, &mut first, outbox)
                });
            }
            if let Some(first) = first {
                run_on_spare(pool, started(first), Fallback::RunHere);
            }
            return Helped::Later;
        }
    }
    let Some(waited) = state.claim() else {
        return Helped::Gone;
    };
    pool.update(key, |workload, outbox| {
        workload.start(options.footprint(), true);
        workload.forget(
            &**task,
            waited,
            options.is_scheduled() || task.is_future(),
            outbox,
        );
    });
    let started = started(Task::Shared(Arc::clone(task)));
    if help.aside && may_spawn {
        let fallback = match help.only_aside {
            true => Fallback::Refuse,
            false => Fallback::RunHere,
        };
        run_on_spare(pool, started, fallback);
        return Helped::Aside;
    }
    run_here(pool, started);
    Helped::Gone
}

fn may_spawn(pool: &Pool) -> bool {
    !pool.setup.driven && pool.spares.busy() < MOST_SPARES
}

fn run_here(pool: Locked<'_>, started: Started) {
    let shared = pool.pool();
    if context::is_thread_of(shared.id()) {
        drop(pool);
        run_nested(shared, started, Mode::Nested);
    } else {
        pool.unlock_holding(|| run_nested(shared, started, Mode::Nested));
    }
}

/// Starts the next task while every thread is blocked and one waits for a suspended future. Nothing
/// says which task will wake that future, so this one may not be needed, and goes to a spare thread
/// if there can be one.
fn start_any(mut pool: Locked<'_>) {
    pool.scheduler.empty_deques(None);
    let Some((key, task)) = pool.scheduler.workloads_mut().start_nested() else {
        return;
    };
    let telemetry = Arc::clone(pool.workload(key).telemetry());
    let started = Started {
        key,
        task,
        telemetry,
    };
    if may_spawn(pool.pool()) {
        run_on_spare(pool, started, Fallback::RunHere);
    } else {
        run_here(pool, started);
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

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;
    use crate::ThreadPoolExecutor;

    #[test]
    fn a_cure_that_was_not_for_a_limit_keeps_one_that_has_filled_since() {
        const PATIENCE: Duration = Duration::from_secs(60);
        let pool = ThreadPoolExecutor::builder().build().unwrap();
        let workload = pool.workload("api").max_concurrency_per_tenant(1);
        let workload = workload.build().unwrap();
        let ((started, running), (_release, gate)) = (mpsc::channel(), mpsc::channel::<()>());
        let holder = move || _ = (started.send(()), gate.recv());
        workload.task().tenant("a").execute(holder).unwrap();
        running.recv_timeout(PATIENCE).unwrap();
        let queued = workload.task().tenant("a").submit(|| ()).unwrap();
        let offer = |force| {
            let offer = Help {
                aside: false,
                only_aside: false,
                impatient: false,
                force,
            };
            help(workload.inner(), &queued.runnable(), offer)
        };
        assert!(offer(Force::Order) == Helped::Later && !queued.is_finished());
        assert!(offer(Force::Limit) == Helped::Gone && queued.is_finished());
    }
}
