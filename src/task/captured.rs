//! Users' own context, carried from a task's submitter to each of its runs.

use std::sync::Arc;

use crate::unwind;

/// Calls its argument within one captured value.
pub(crate) type Captured = Arc<dyn Fn(&mut dyn FnMut()) + Send + Sync>;
/// Is called on a submitter's thread.
pub(crate) type Capture = Box<dyn Fn() -> Captured + Send + Sync>;

/// Calls `f`, which must not unwind, within all of `contexts`, the first outermost. It is called
/// exactly once, whatever they do.
pub(crate) fn within<R>(contexts: &[Captured], f: &mut dyn FnMut() -> R) -> R {
    let Some((first, rest)) = contexts.split_first() else {
        return f();
    };
    let mut result = None;
    unwind::contain("context", || {
        first(&mut || _ = result.get_or_insert_with(|| within(rest, f)))
    });
    result.unwrap_or_else(|| within(rest, f))
}
