//! A future as the body of a task. Each poll is one run, and between polls it is *suspended*.
//!
//! [`state`](super::state) shows why no wake-up is lost.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use super::{Body, Host, Next, Ran, Runnable, Source, Step, context};
use crate::unwind;

pub(crate) struct Polled<F> {
    future: Pin<Box<F>>,
    /// Made at the first poll.
    waker: Option<Waker>,
    /// It keeps the workload there for the waker, for as long as there is a future to wake.
    host: Arc<dyn Host>,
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
            host.resume(&*task);
        }
    }
}

impl<F: Future> Polled<F> {
    pub(crate) fn new(future: Pin<Box<F>>, host: Arc<dyn Host>) -> Self {
        Self {
            future,
            waker: None,
            host,
        }
    }

    fn poll(&mut self, task: &Arc<dyn Runnable>) -> Poll<F::Output> {
        let waker = self.waker.get_or_insert_with(|| {
            Waker::from(Arc::new(Resumer {
                task: Arc::downgrade(task),
                host: Arc::downgrade(&self.host),
            }))
        });
        self.future.as_mut().poll(&mut Context::from_waker(waker))
    }

    /// For `Job::run`. It is pending only if it is cancelled.
    #[cold]
    fn block_on(&mut self) -> Poll<F::Output> {
        let (token, _) = context::cancellation().expect("a task is running");
        let mut polled = Poll::Pending;
        token.block_until(None, |waker| {
            polled = self.future.as_mut().poll(&mut Context::from_waker(waker));
            polled.is_ready()
        });
        polled
    }
}

impl<F: Future<Output: Send> + Send> Body for Polled<F> {
    type Output = F::Output;
    const SOURCE: Source = Source::of::<F>();
    const IS_FUTURE: bool = true;

    fn step(mut self, queued: Option<&Arc<dyn Runnable>>) -> Step<Self> {
        let polled = unwind::catch(|| match queued {
            Some(task) => self.poll(task),
            None => self.block_on(),
        });
        let result = match polled {
            Ok(Poll::Pending) => {
                let (panic, next) = (None, Next::Poll);
                return Step::Again(self, Ran { panic, next });
            }
            Ok(Poll::Ready(value)) => Ok(value),
            Err(panic) => Err(panic),
        };
        unwind::discard(self);
        Step::Done(result)
    }
}
