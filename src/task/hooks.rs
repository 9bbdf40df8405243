//! What surrounds one run of a task: its span and the hooks.

use std::borrow::Cow;

use super::trace::{self, Entered};
use super::{Options, RunContext, Runner, TaskInfo, Trace};
use crate::unwind::{self, Panic, event};

type Hook = Box<dyn Fn(&TaskInfo) + Send + Sync>;
type PanicHook = Box<dyn Fn(&TaskInfo, &Panic) + Send + Sync>;

#[derive(Default)]
pub(crate) struct TaskHooks {
    pub(crate) before: Option<Hook>,
    pub(crate) after: Option<Hook>,
    pub(crate) on_panic: Option<PanicHook>,
}

/// What follows a run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// Somebody will receive its result.
    Heard,
    /// Nobody will, so a panic is logged.
    Unheard,
    /// Another run. A panic is logged.
    Again,
}

/// Runs `work`, which must not unwind, in the task's span and between the hooks. `ending` says, from
/// its result, whether it panicked and what follows.
#[inline(always)]
pub(super) fn perform<R>(
    context: &(impl RunContext + ?Sized),
    options: &Options,
    trace: &mut Option<Trace>,
    work: impl FnOnce() -> R,
    ending: impl FnOnce(&R) -> (Option<&Panic>, Ending),
) -> (R, Ending) {
    let hooks = context.hooks();
    let mut entered = None;
    if trace.is_some() || hooks.before.is_some() || trace::is_on() {
        open(
            hooks,
            options.info_or(context.info()),
            context.runner(),
            trace,
            &mut entered,
        );
    }
    let result = work();
    context.returned(options);
    let (panic, ending) = ending(&result);
    if entered.is_some() || hooks.after.is_some() || panic.is_some() {
        close(
            hooks,
            options.info_or(context.info()),
            context.runner(),
            options,
            &mut entered,
            panic,
            ending,
        );
    }
    (result, ending)
}

/// What a hook is shown. A task that returns on one of the pool's threads needs no copy.
fn shown<'a>(info: &'a TaskInfo, runner: Runner, panic: Option<&Panic>) -> Cow<'a, TaskInfo> {
    let mut info = Cow::Borrowed(info);
    if runner != Runner::Pool || panic.is_some() {
        let copy = info.to_mut();
        (copy.runner, copy.panic) = (runner, panic.cloned());
    }
    info
}

fn open(
    hooks: &TaskHooks,
    info: &TaskInfo,
    runner: Runner,
    trace: &mut Option<Trace>,
    entered: &mut Option<Entered>,
) {
    *entered = Trace::enter(trace.take());
    if let Some(hook) = &hooks.before {
        unwind::contain("before_task", || hook(&shown(info, runner, None)));
    }
}

fn close(
    hooks: &TaskHooks,
    info: &TaskInfo,
    runner: Runner,
    options: &Options,
    entered: &mut Option<Entered>,
    panic: Option<&Panic>,
    ending: Ending,
) {
    if let Some(panic) = panic {
        if ending != Ending::Heard {
            panic.log_task(Some(info));
        }
        if let Some(hook) = &hooks.on_panic {
            unwind::contain("on_panic", || {
                hook(&shown(info, runner, Some(panic)), panic)
            });
        }
    }
    if let Some(hook) = &hooks.after {
        unwind::contain("after_task", || hook(&shown(info, runner, panic)));
    }
    let trace = entered
        .take()
        .and_then(|entered| entered.exit(ending == Ending::Again));
    if let (Some(trace), Some(details)) = (trace, options.details()) {
        *details.trace.lock() = Some(trace);
    }
}

impl Panic {
    /// Logs a task's panic that no handle will deliver.
    pub(crate) fn log_task(&self, info: Option<&TaskInfo>) {
        let (task, workload) = (
            info.and_then(TaskInfo::name),
            info.and_then(TaskInfo::workload),
        );
        event!(
            ERROR,
            task,
            workload,
            panic = self.message(),
            "task panicked"
        );
    }
}
