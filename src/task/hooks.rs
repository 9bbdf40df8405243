//! Users' hooks around one run of a task.

use std::borrow::Cow;

use super::{Runner, TaskInfo};
use crate::unwind::{self, Panic};

type Hook = Box<dyn Fn(&TaskInfo) + Send + Sync>;
type PanicHook = Box<dyn Fn(&TaskInfo, &Panic) + Send + Sync>;

#[derive(Default)]
pub(crate) struct TaskHooks {
    pub(crate) before: Option<Hook>,
    pub(crate) after: Option<Hook>,
    pub(crate) on_panic: Option<PanicHook>,
}

impl TaskHooks {
    pub(crate) fn is_empty(&self) -> bool {
        self.before.is_none() && self.after.is_none() && self.on_panic.is_none()
    }

    pub(crate) fn call_before(&self, info: &TaskInfo, runner: Runner) {
        if let Some(hook) = &self.before {
            unwind::contain("before_task", || hook(&shown(info, runner, None)));
        }
    }

    pub(crate) fn call_after(&self, info: &TaskInfo, runner: Runner, panic: Option<&Panic>) {
        if let Some((hook, panic)) = self.on_panic.as_ref().zip(panic) {
            unwind::contain("on_panic", || {
                hook(&shown(info, runner, Some(panic)), panic)
            });
        }
        if let Some(hook) = &self.after {
            unwind::contain("after_task", || hook(&shown(info, runner, panic)));
        }
    }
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
