//! Users' hooks around one run of a task.

use super::TaskInfo;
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

    pub(crate) fn call_before(&self, info: &TaskInfo) {
        (self.before.as_ref()).map(|hook| unwind::contain("before_task", || hook(info)));
    }

    pub(crate) fn call_after(&self, info: &TaskInfo) {
        if let Some((hook, panic)) = self.on_panic.as_ref().zip(info.panic()) {
            unwind::contain("on_panic", || hook(info, panic));
        }
        (self.after.as_ref()).map(|hook| unwind::contain("after_task", || hook(info)));
    }
}
