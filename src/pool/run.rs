//! Running a task that the core has begun.

use std::sync::Arc;

use super::Pool;
use super::core::{Ended, Started};
use super::lock::Locked;
use crate::error::{SubmitError, TaskError};
use crate::sync::Backoff;
use crate::task::context::{self, Role, Run};
use crate::task::{
    Next, Options, Origin, Ran, Runner, Task, TaskId, TaskInfo, ThreadId, Trace, Work, stack,
    tracing_is_on, within,
};
use crate::unwind;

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
    let mut core = pool.lock_with(backoff);
    let has_news = end(&mut core, thread, &started, ended);
    if !has_news && started.details.is_none() {
        return (core, Some(started.work));
    }
    core.unlock();
    announce(started, has_news);
    (pool.lock_with(backoff), None)
}

/// Frees the place and resolves the handle, in one hold of the lock. Returns whether that is news to
/// anybody.
#[inline]
fn end(core: &mut Locked<'_>, thread: ThreadId, started: &Started, ended: Ended) -> bool {
    let has_ended = matches!(ended.next, Next::Heard | Next::Unheard);
    core.end(thread, ended);
    has_ended && started.work.shared().is_some_and(|it| it.finish())
}

fn announce(started: Started, has_news: bool) {
    started
        .work
        .shared()
        .filter(|_| has_news)
        .inspect(|it| it.announce());
    unwind::discard(started);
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
        let has_news = end(&mut pool.lock(), thread, &started, ended);
        announce(started, has_news);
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

/// Calls the task once, as the current one and in its span. It never unwinds. The task's details stay
/// with `started` if they hold a context, which is to outlast the handle's wait.
#[inline]
fn call(pool: &Pool, started: &mut Started) -> Ended {
    let mut run = Run {
        pool: pool.id(),
        task: started.run,
        tenant: started.tenant,
        info: None,
        is_stoppable: started.runner != Runner::Caller(Origin::HandedBack),
        is_future: started.work.is_future(),
        awaits: None,
        subtasks: 0,
        token: None,
    };
    let (mut details, mut trace) = (started.details.take(), None);
    if let Some(it) = &mut details {
        (run.info, run.awaits, run.token) = (it.info.clone(), it.awaits.take(), it.token.take());
        trace = it.trace.take();
    }
    let entered = (trace.is_some() || tracing_is_on())
        .then(|| Trace::enter(trace))
        .flatten();
    let (ran, run) = context::enter(run, || match (&details, &started.telemetry) {
        (None, None) => started.work.run(started.runner),
        (details, _) => {
            let (contexts, info) = details
                .as_ref()
                .map_or((&[][..], None), |it| (&it.contexts, it.info.as_deref()));
            within(contexts, &mut || call_observed(pool, started, info))
        }
    });
    if ran.panic.is_some() {
        report_panic(pool, started.run, &ran);
    }
    let goes_on = matches!(ran.next, Next::Poll | Next::Run(_));
    let trace = entered.and_then(|it| it.exit(goes_on));
    if let Some(token) = run.token.as_ref().filter(|_| ran.next != Next::Poll) {
        token.end();
    }
    // The run and its frame each have the token, and a guard that outlasts a poll has it too.
    let token = run
        .token
        .filter(|it| ran.next == Next::Poll && Arc::strong_count(it) > 2);
    if !goes_on {
        started.details = details.take().filter(|it| !it.contexts.is_empty());
    } else if trace.is_some() || run.awaits.is_some() || token.is_some() {
        let details = details.get_or_insert_default();
        (details.trace, details.awaits, details.token) = (trace, run.awaits, token);
    }
    Ended {
        next: ran.next,
        has_panicked: ran.panic.is_some(),
        details,
    }
}

#[inline(never)]
fn call_observed(pool: &Pool, started: &mut Started, named: Option<&TaskInfo>) -> Ran {
    let (hooks, runner, waited) = (&pool.setup.task_hooks, started.runner, started.waited());
    let Some(telemetry) = started.telemetry.take() else {
        return started.work.run(runner);
    };
    let mut info = (!hooks.is_empty()).then(|| TaskInfo {
        runner,
        waited: Some(waited),
        ..named.unwrap_or(telemetry.info()).clone()
    });
    info.iter().for_each(|it| hooks.call_before(it));
    let ran = started.work.run(runner);
    let took = pool.now() - started.at;
    if !matches!(runner, Runner::Caller(_)) {
        telemetry.ran(waited, took);
    }
    if let Some(info) = &mut info {
        (info.ran, info.panic) = (Some(took), ran.panic.clone());
        hooks.call_after(info);
    }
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
