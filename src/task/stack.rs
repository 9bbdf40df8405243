//! Keeping the pool's own nesting from overflowing a thread's stack.
//!
//! Whatever the pool runs inside other code starts with at least half of the thread's stack size
//! free. If there is less, it runs on a fresh stack, on the same thread. A spare thread would not do,
//! because a driven pool's tasks must stay on the driver's thread.

use std::cell::Cell;
use std::{io, ptr};

use crate::sync::{grow_stack, remaining_stack, thread_local};
use crate::unwind;

/// The least that nested code may count on, however small the thread's stack is.
const LEAST_ROOM: usize = 128 * 1024;
/// The most, since a main thread may have a stack without a limit.
const MOST_ROOM: usize = 1 << 30;

#[derive(Clone, Copy)]
struct Stack {
    /// The most that has been seen free on the thread's own stack.
    size: usize,
    /// The highest address at which the thread's own stack has been seen in use.
    top: usize,
    /// How many fresh stacks are in use.
    extensions: usize,
}

thread_local! {
    static STACK: Cell<Stack> = const { Cell::new(Stack { size: 0, top: 0, extensions: 0 }) };
}

fn update<R>(change: impl FnOnce(&mut Stack) -> R) -> R {
    STACK.with(|cell| {
        let mut stack = cell.get();
        let result = change(&mut stack);
        cell.set(stack);
        result
    })
}

impl Stack {
    /// How much room nested code is to have, if the current stack has less than that left. Where the
    /// system does not say what is `remaining`, the stack is taken to be a small one.
    fn shortage(&mut self, remaining: Option<usize>, here: usize) -> Option<usize> {
        self.top = self.top.max(here);
        let remaining = remaining.unwrap_or((2 * LEAST_ROOM).saturating_sub(self.top - here));
        if self.extensions == 0 {
            self.size = self.size.max(remaining);
        }
        let room = (self.size / 2).clamp(LEAST_ROOM, MOST_ROOM);
        (remaining < room).then_some(room)
    }
}

fn shortage() -> Option<usize> {
    let remaining = remaining_stack();
    let here = ptr::from_ref(&remaining).addr();
    update(|stack| stack.shortage(remaining, here))
}

/// Notes the size of a new thread's stack, before its tasks have used any of it.
pub(crate) fn measure() {
    shortage();
}

/// Calls `f`, which must not unwind, on a stack with room. If a fresh stack cannot be mapped, `f` is
/// called on this one, with the error.
pub(crate) fn with_room<R>(f: impl FnOnce(io::Result<()>) -> R) -> R {
    let Some(room) = shortage() else {
        return f(Ok(()));
    };
    let mut f = Some(f);
    let mut call = |room| f.take().expect("only one of the calls is reached")(room);
    update(|stack| stack.extensions += 1);
    // stacker reports a failure to map the stack by a panic, before it calls the closure.
    let grown = unwind::catch(|| grow_stack(room.saturating_mul(4), || call(Ok(()))));
    update(|stack| stack.extensions -= 1);
    grown.unwrap_or_else(|why| call(Err(io::Error::other(format!("no stack for it: {why}")))))
}

/// Whether a task may run in its submitter. Unlike a chain of joins, a chain of submits can be
/// endless, so it gets one fresh stack and no more.
pub(crate) fn may_nest_submit() -> bool {
    update(|stack| stack.extensions == 0) || shortage().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_that_cannot_be_measured_is_extended_after_a_little_use() {
        let (size, top, extensions) = (0, 0, 0);
        let (mut stack, base) = (
            Stack {
                size,
                top,
                extensions,
            },
            1 << 30,
        );
        assert_eq!(stack.shortage(None, base), None);
        assert_eq!(stack.shortage(None, base - LEAST_ROOM), None);
        assert_eq!(
            stack.shortage(None, base - LEAST_ROOM - 1),
            Some(LEAST_ROOM)
        );
    }
}
