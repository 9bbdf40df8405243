//! A future as the body of a task. Each poll is one run, and between polls it is *suspended*.
//!
//! # Why no wake-up is lost
//!
//! The bad case would be:
//!
//! ```text
//! waker:  ................ see it running, leave it to the thread
//! thread: poll (pending) ......................................... suspend
//! ```
//!
//! But both go through the task's state word. A waker sets `WOKEN` and the thread pauses, each with a
//! read-modify-write. If the waker is first, the thread sees the flag and queues the task. If it is
//! second, it sees a suspended task and queues it itself. That takes the pool's lock, which the thread
//! holds as it pauses, so the task has been counted as suspended by then.

use std::mem;
use std::pin::Pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use super::cancellation::Caller;
use super::wait::Awaits;
use super::{Body, Host, Runnable, Source, Step, context};
use crate::sync::{AtomicBool, thread_waker};
use crate::unwind;

pub(crate) struct Polled<F> {
    future: Pin<Box<F>>,
    /// Made at the first poll.
    waker: Option<Waker>,
    /// It keeps the workload there for the waker, for as long as there is a future to wake.
    host: Arc<dyn Host>,
    awaits: Awaits,
}

/// A waker owns neither its task nor its pool, so one that outlives them does nothing.
struct Resumer {
    task: Weak<dyn Runnable>,
    host: Weak<dyn Host>,
}

impl Wake for Resumer {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let suspended = self.task.upgrade().filter(|task| task.state().wake());
        if let Some((task, host)) = suspended.and_then(|task| Some((task, self.host.upgrade()?))) {
            host.resume(task);
        }
    }
}

impl<F: Future> Polled<F> {
    pub(crate) fn new(future: Pin<Box<F>>, host: Arc<dyn Host>) -> Self {
        Self {
            future,
            waker: None,
            host,
            awaits: Awaits::default(),
        }
    }

    fn poll(&mut self) -> Poll<F::Output> {
        if self.waker.is_none() {
            let caller = context::caller().expect("a task runs in a frame");
            if !context::holds_place() {
                return self.block_on(&caller);
            }
            self.waker = caller.task.as_ref().map(|task| {
                Waker::from(Arc::new(Resumer {
                    task: Arc::downgrade(task),
                    host: Arc::downgrade(&self.host),
                }))
            });
        }
        let waker = self.waker.as_ref().expect("a future has a cell");
        self.future.as_mut().poll(&mut Context::from_waker(waker))
    }

    /// For `Job::run`, which has no queue to come back through. It is pending only if cancelled.
    #[cold]
    fn block_on(&mut self, caller: &Caller) -> Poll<F::Output> {
        let signal = Arc::new(Unparker {
            woken: AtomicBool::new(false),
            thread: thread_waker(),
        });
        let waker = Waker::from(Arc::clone(&signal));
        // A run's deadline only tells a future that it is late.
        let caller = Caller {
            stop_by: None,
            ..caller.clone()
        };
        loop {
            let polled = self.future.as_mut().poll(&mut Context::from_waker(&waker));
            let is_woken = || signal.woken.swap(false, SeqCst);
            if polled.is_ready() || caller.wait_until(None, is_woken).is_err() {
                return polled;
            }
        }
    }
}

/// It has a flag of its own, because a poll may park the thread and so use up its wake-up.
struct Unparker {
    woken: AtomicBool,
    thread: Waker,
}

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, SeqCst);
        self.thread.wake_by_ref();
    }
}

impl<F: Future<Output: Send> + Send> Body for Polled<F> {
    type Output = F::Output;
    const SOURCE: Source = Source::of::<F>();
    const IS_FUTURE: bool = true;

    fn awaits(&self) -> Awaits {
        self.awaits.clone()
    }

    fn step(mut self) -> Step<Self> {
        let awaits = mem::take(&mut self.awaits);
        let (polled, awaits) = context::polling(awaits, || unwind::catch(|| self.poll()));
        self.awaits = awaits;
        let result = match polled {
            Ok(Poll::Pending) => {
                return Step::Again {
                    body: self,
                    due: None,
                    panic: None,
                };
            }
            Ok(Poll::Ready(value)) => Ok(value),
            Err(panic) => Err(panic),
        };
        unwind::discard(self);
        Step::Done(result)
    }
}
