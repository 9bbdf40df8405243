//! Running a task that the core has begun.

use std::sync::Arc;

use super::Pool;
use super::core::{Ended, Started};
use super::lock::Locked;
use super::sensors::Vitals;
use crate::error::{SubmitError, TaskError};
use crate::task::context::{self, Role, Run};
use crate::task::{
    Awaits, Details, Next, Options, Origin, Ran, Runnable, Runner, Task, TaskId, TaskInfo,
    ThreadId, Token, Trace, stack, tracing_is_on, within,
};
use crate::unwind::{self, Panic};

/// Runs a task and ends its run. It returns with the lock held, and with the task's cell, which is to be
/// dropped once that has been released.
#[inline(always)]
pub(super) fn run<'a>(
    pool: &'a Pool,
    thread: ThreadId,
    mut started: Started,
    vitals: &Vitals,
) -> (Locked<'a>, Option<Arc<dyn Runnable>>) {
    vitals.set_in_task(true);
    let began = started.is_timed.then(|| pool.now());
    let mut ended = call(pool, &mut started);
    let now = pool.now();
    ended.took = began.map(|began| now - began);
    vitals.set_in_task(false);
    let mut core = pool.lock_at(now);
    let has_news = end(&mut core, thread, &started, ended);
    if !has_news && started.details.is_none() {
        return (core, started.work.into_shared());
    }
    core.unlock();
    announce(started, has_news);
    (pool.lock(), None)
}

/// Frees the place and resolves the handle, in one hold of the lock. Returns whether that is news to
/// anybody.
#[inline(always)]
fn end(core: &mut Locked<'_>, thread: ThreadId, started: &Started, ended: Ended) -> bool {
    let has_ended = !ended.next.goes_on();
    core.end(thread, ended);
    has_ended && started.work.shared().is_some_and(|it| it.finish())
}

#[inline(never)]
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
        let ended = context::nested(|| call(pool, &mut started));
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
#[inline(always)]
fn call(pool: &Pool, started: &mut Started) -> Ended {
    match tracing_is_on() || (started.details.as_ref()).is_some_and(|it| it.trace.is_some()) {
        true => call_in_span(pool, started),
        false => call_as_current(pool, started),
    }
}

#[inline(never)]
fn call_in_span(pool: &Pool, started: &mut Started) -> Ended {
    let entered = Trace::enter(started.details.as_mut().and_then(|it| it.trace.take()));
    let mut ended = call_as_current(pool, started);
    if let Some(trace) = entered.and_then(|it| it.exit(ended.next.goes_on())) {
        ended.details.get_or_insert_default().trace = Some(trace);
    }
    ended
}

#[inline(always)]
fn call_as_current(pool: &Pool, started: &mut Started) -> Ended {
    let is_future = started.work.is_future();
    context::begin_run(|| Run {
        pool: pool.id(),
        task: started.run,
        tenant: started.tenant,
        info: started.details.as_ref().and_then(|it| it.info.clone()),
        is_stoppable: started.runner != Runner::Caller(Origin::HandedBack),
        is_future,
        awaits: started.details.as_mut().and_then(|it| it.awaits.take()),
        subtasks: 0,
        token: started.details.as_mut().and_then(|it| it.token.take()),
    });
    let ran = match started.details.is_some() || started.telemetry.is_some() {
        true => call_in_contexts(pool, started),
        false => started.work.run(started.runner),
    };
    let (awaits, token) = context::end_run();
    let mut ended = Ended {
        next: ran.next,
        has_panicked: ran.panic.is_some(),
        took: None,
        details: None,
    };
    if let Some(panic) = ran.panic {
        report_panic(pool, started.run, panic, ended.next);
    }
    if started.details.is_some() || awaits.is_some() || token.is_some() {
        ended.details = keep(started, ended.next, awaits, token);
    }
    ended
}

/// Returns what the task's next run needs, if it has one.
#[inline(never)]
fn keep(
    started: &mut Started,
    next: Next,
    mut awaits: Option<Box<Awaits>>,
    mut token: Option<Arc<Token>>,
) -> Option<Box<Details>> {
    awaits.take_if(|it| !it.trim());
    token.take_if(|_| next != Next::Poll).inspect(|it| it.end());
    // The run and its entry each have the token, and a guard that outlasts a poll has it too.
    token.take_if(|it| Arc::strong_count(it) <= 2);
    if !next.goes_on() {
        started.details.take_if(|it| it.contexts.is_empty());
        return None;
    }
    if awaits.is_some() || token.is_some() {
        let details = started.details.get_or_insert_default();
        (details.awaits, details.token) = (awaits, token);
    }
    started.details.take()
}

#[inline(never)]
fn call_in_contexts(pool: &Pool, started: &mut Started) -> Ran {
    let details = started.details.take();
    let (contexts, info) =
        (details.as_ref()).map_or((&[][..], None), |it| (&it.contexts, it.info.as_deref()));
    let ran = within(contexts, &mut || call_observed(pool, started, info));
    started.details = details;
    ran
}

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
fn report_panic(pool: &Pool, run: TaskId, panic: Panic, next: Next) {
    let info = pool.lock().info(run).clone();
    panic.blame(info.name(), info.workload());
    if next != Next::Heard {
        panic.log_task();
    }
}
