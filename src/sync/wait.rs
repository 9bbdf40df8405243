//! Blocking a thread on anything that can wake a [`Waker`], so that blocking and async callers
//! share one mechanism.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use super::{Instant, thread, thread_local};

/// When to give up. `None` is never.
pub(crate) type Deadline = Option<Instant>;

/// A time too far off for the clock, `Duration::MAX` among them, is never.
pub(crate) fn deadline_after(time: Duration) -> Deadline {
    Instant::now().checked_add(time)
}

pub(crate) fn earlier(a: Deadline, b: Deadline) -> Deadline {
    a.into_iter().chain(b).min()
}

struct Unparker(thread::Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// A waker that unparks the calling thread. It allocates once per thread.
pub(crate) fn thread_waker() -> Waker {
    fn new() -> Waker {
        Arc::new(Unparker(thread::current())).into()
    }
    thread_local!(static WAKER: Waker = new());
    WAKER.try_with(Waker::clone).unwrap_or_else(|_| new())
}

/// Parks once, perhaps waking for no reason. Returns false, without parking, past the deadline.
pub(crate) fn park_until(deadline: Deadline) -> bool {
    match deadline.map(|at| at - Instant::now()) {
        None => thread::park(),
        Some(Duration::ZERO) => return false,
        Some(left) => thread::park_timeout(left),
    }
    true
}

/// Calls `poll` after each wake-up until it has an answer or the deadline passes.
///
/// `poll` must look at its condition after any user code that it runs, because that code may
/// park and so use up the wake-up.
pub(crate) fn block_until<R>(
    deadline: Deadline,
    mut poll: impl FnMut(&Waker) -> Option<R>,
) -> Option<R> {
    let waker = thread_waker();
    loop {
        let answer = poll(&waker);
        if answer.is_some() || !park_until(deadline) {
            return answer;
        }
    }
}
