//! Running a task that the core has begun.

use super::Pool;
use super::core::{Ended, Started};
use super::lock::Locked;
use crate::error::{SubmitError, TaskError};
use crate::sync::Backoff;
use crate::task::context::{self, Role, Run};
use crate::task::{
    Next, Options, Origin, Ran, Runner, Task, TaskId, TaskInfo, ThreadId, Trace, Work, stack,
    tracing_is_on,
};

/// Runs a task and ends its run. It returns with the lock held, and with the task's work, which is to be
/// dropped once that has been released.
#[inline]
pub(super) fn run<'a>(
    pool: &'a Pool,
    thread: ThreadId,
    mut started: Started,
    backoff: &mut Backoff,
    set_in_task: impl Fn(bool),
) -> (Locked<'a>, Option<Work>) {
    set_in_task(true);
    let ended = call(pool, &mut started);
    set_in_task(false);
    let has_ended = matches!(ended.next, Next::Heard | Next::Unheard);
    let mut core = pool.lock_with(backoff);
    core.end(thread, ended);
    match &started.work {
        Work::Shared(cell) if has_ended && cell.finish() => {
            core.unlock();
            cell.announce();
            drop(started);
            (pool.lock_with(backoff), None)
        }
        _ => (core, Some(started.work)),
    }
}

/// Runs a task on a thread that is in the middle of something else.
pub(super) fn run_nested(pool: &Pool, thread: ThreadId, mut started: Started) {
    stack::with_room(|room| {
        if let Err(cause) = room {
            let (work, details) = (started.work, started.details);
            let options = Options {
                details,
                ..Options::default()
            };
            let error = TaskError::Refused(SubmitError::Spawn(cause));
            return pool.lock().end_unrun(thread, Task { work, options }, error);
        }
        let ended = call(pool, &mut started);
        let has_ended = matches!(ended.next, Next::Heard | Next::Unheard);
        let mut core = pool.lock();
        core.end(thread, ended);
        let news = started.work.shared().filter(|it| has_ended && it.finish());
        drop(core);
        news.inspect(|it| it.announce());
    });
}

/// Runs a held task on this thread, without a place, unless it has been cancelled or has expired.
pub(super) fn run_outside(pool: &Pool, mut core: Locked<'_>, task: TaskId, origin: Origin) {
    let known = context::thread_in(pool.id()).map(|it| it.0);
    let thread = known.unwrap_or_else(|| core.add_guest());
    let started = core.begin_outside(task, thread, origin);
    if known.is_none() {
        context::join_pool(pool.shared(), thread, Role::Guest);
    }
    context::holding(pool.id(), || {
        drop(core);
        started
            .into_iter()
            .for_each(|it| run_nested(pool, thread, it));
    });
    if known.is_none() {
        context::leave_pool(pool.id());
        let mut core = pool.lock();
        core.remove_thread(thread);
        core.lifecycle().release();
    }
}

/// Calls the task once, as the current one and in its span. It never unwinds.
#[inline]
fn call(pool: &Pool, started: &mut Started) -> Ended {
    let mut details = started.details.take();
    let trace = details.as_mut().and_then(|it| it.trace.take());
    let entered = (trace.is_some() || tracing_is_on())
        .then(|| Trace::enter(trace))
        .flatten();
    let run = Run {
        pool: pool.id(),
        task: started.run,
        tenant: started.tenant,
        holds_limit: started.holds_limit,
        is_stoppable: started.runner != Runner::Caller(Origin::HandedBack),
        is_future: started.work.is_future(),
        awaits: details.as_mut().and_then(|it| it.awaits.take()),
        subtasks: 0,
        token: None,
    };
    let (ran, awaits) = context::enter(run, || match started.telemetry.is_some() {
        true => call_observed(
            pool,
            started,
            details.as_ref().and_then(|it| it.info.as_deref()),
        ),
        false => started.work.run(started.runner),
    });
    if ran.panic.is_some() {
        report_panic(pool, started.run, &ran);
    }
    let goes_on = matches!(ran.next, Next::Poll | Next::Run(_));
    let trace = entered.and_then(|it| it.exit(goes_on));
    if goes_on && (trace.is_some() || awaits.is_some()) {
        let details = details.get_or_insert_default();
        (details.trace, details.awaits) = (trace, awaits);
    }
    Ended {
        next: ran.next,
        has_panicked: ran.panic.is_some(),
        details: details.filter(|_| goes_on),
    }
}

#[inline(never)]
fn call_observed(pool: &Pool, started: &mut Started, named: Option<&TaskInfo>) -> Ran {
    let (hooks, runner) = (&pool.setup.task_hooks, started.runner);
    let telemetry = started.telemetry.take().expect("the pool is observed");
    let info = named.unwrap_or(telemetry.info());
    hooks.call_before(info, runner);
    let ran = started.work.run(runner);
    if telemetry.has_probe() && !matches!(runner, Runner::Caller(_)) {
        telemetry.ran(started.waited(), pool.now() - started.at);
    }
    hooks.call_after(info, runner, ran.panic.as_ref());
    ran
}

#[cold]
fn report_panic(pool: &Pool, run: TaskId, ran: &Ran) {
    let info = pool.lock().info(run).clone();
    ran.panic
        .iter()
        .for_each(|it| it.blame(info.name(), info.workload()));
    (ran.panic.iter().filter(|_| ran.next != Next::Heard)).for_each(|it| it.log_task());
}
