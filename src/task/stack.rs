//! Keeping the pool's own nesting from overflowing a thread's stack.
//!
//! Whatever the pool runs inside other code starts with at least half of the thread's stack size
//! free. If there is less, it runs on a fresh stack, on the same thread.

use super::context;
use crate::sync::{grow_stack, remaining_stack};

/// The least that nested code may count on, however small the thread's stack is.
const LEAST_ROOM: usize = 128 * 1024;
/// The most, since a main thread may have a stack without a limit.
const MOST_ROOM: usize = 1 << 30;

/// How much room nested code is to have, if the current stack has less than that left.
fn shortage() -> Option<usize> {
    let remaining = remaining_stack()?;
    let size = context::with_stack(|stack| {
        if stack.extensions == 0 {
            stack.size = stack.size.max(remaining);
        }
        stack.size
    });
    let room = (size / 2).clamp(LEAST_ROOM, MOST_ROOM);
    (remaining < room).then_some(room)
}

/// Notes the size of a new thread's stack, before its tasks have used any of it.
pub(crate) fn measure() {
    shortage();
}

/// Runs `f`, which must not unwind, on a stack with room.
pub(crate) fn with_room<R>(f: impl FnOnce() -> R) -> R {
    let Some(room) = shortage() else { return f() };
    context::with_stack(|stack| stack.extensions += 1);
    let result = grow_stack(room.saturating_mul(4), f);
    context::with_stack(|stack| stack.extensions -= 1);
    result
}

/// Whether a task may run in its submitter. Unlike a chain of joins, a chain of submits can be
/// endless, so it gets one fresh stack and no more.
pub(crate) fn may_nest_submit() -> bool {
    context::with_stack(|stack| stack.extensions == 0) || shortage().is_none()
}
