//! Blocking a thread on anything that can wake a [`Waker`], so that blocking and async callers
//! share one mechanism.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::task::{Wake, Waker};
use std::time::Duration;

use super::{AtomicBool, Instant, thread};

/// When to give up. `None` is never.
pub(crate) type Deadline = Option<Instant>;

/// A time too far off for the clock, `Duration::MAX` among them, is never.
pub(crate) fn deadline_after(time: Duration) -> Deadline {
    Instant::now().checked_add(time)
}

pub(crate) fn earlier(a: Deadline, b: Deadline) -> Deadline {
    a.into_iter().chain(b).min()
}

/// One thread's wait for a wake-up.
///
/// Users' code that runs between a look and the park may itself park, and so use up the thread's
/// token. The parker has a flag of its own, which only its `park` clears.
pub(crate) struct Parker {
    /// Each swap is the partner of the one before, so a parker sees what its wakers wrote.
    woken: AtomicBool,
    thread: thread::Thread,
}

impl Parker {
    /// Only the calling thread may park on it.
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            woken: AtomicBool::new(false),
            thread: thread::current(),
        })
    }

    pub(crate) fn waker(self: &Arc<Self>) -> Waker {
        Arc::clone(self).into()
    }

    /// `Relaxed` is enough for a hint to stop spinning.
    pub(crate) fn is_woken(&self) -> bool {
        self.woken.load(Relaxed)
    }

    /// Returns whether it has been woken since the last call.
    pub(crate) fn take_wake_up(&self) -> bool {
        self.woken.swap(false, AcqRel)
    }

    /// As `park`, but it stays woken.
    pub(crate) fn park_once(&self, deadline: Deadline) {
        while !self.woken.load(Acquire) {
            if !park_until(deadline) {
                return;
            }
        }
    }

    /// Returns false if the deadline passes before a wake-up comes.
    pub(crate) fn park(&self, deadline: Deadline) -> bool {
        while !self.take_wake_up() {
            if !park_until(deadline) {
                return false;
            }
        }
        true
    }
}

/// Returns false, without parking, if the deadline has passed.
pub(crate) fn park_until(deadline: Deadline) -> bool {
    match deadline.map(|at| at - Instant::now()) {
        None => thread::park(),
        Some(Duration::ZERO) => return false,
        Some(left) => thread::park_timeout(left),
    }
    true
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.woken.swap(true, AcqRel) {
            self.thread.unpark();
        }
    }
}

/// Calls `poll` after each wake-up until it is true, or else returns false at the deadline.
pub(crate) fn block_until(deadline: Deadline, mut poll: impl FnMut(&Waker) -> bool) -> bool {
    let parker = Parker::new();
    let waker = parker.waker();
    while !poll(&waker) {
        if !parker.park(deadline) {
            return poll(&waker);
        }
    }
    true
}
