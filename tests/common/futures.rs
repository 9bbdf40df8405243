//! Driving futures by hand.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Instant;

use super::{Counter, PATIENCE};

/// A waker that calls `on_wake`.
pub fn waker(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Calls<F>(F);
    impl<F: Fn()> Wake for Calls<F> {
        fn wake(self: Arc<Self>) {
            (self.0)();
        }
    }
    Waker::from(Arc::new(Calls(on_wake)))
}

/// A waker, and the count of its wakes.
pub fn counting_waker() -> (Waker, Counter) {
    let wakes = Counter::new();
    (waker(wakes.task()), wakes)
}

pub fn poll_with<F: Future + Unpin>(future: &mut F, waker: &Waker) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(waker))
}

/// Polls once with a waker that does nothing.
pub fn poll_once<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    poll_with(future, Waker::noop())
}

/// Polls a future that must be pending, and returns the count of its wakes.
#[track_caller]
pub fn pending<F: Future + Unpin>(future: &mut F) -> Counter {
    let (waker, wakes) = counting_waker();
    assert!(
        poll_with(future, &waker).is_pending(),
        "the future is ready"
    );
    wakes
}

/// The output of a future that must be ready.
#[track_caller]
pub fn ready<F: Future>(future: F) -> F::Output {
    match poll_once(&mut pin!(future)) {
        Poll::Ready(output) => output,
        Poll::Pending => panic!("the future is pending"),
    }
}

/// Runs a future on this thread. It is polled only when woken, so a lost wake-up fails the test.
#[track_caller]
pub fn block_on<F: Future>(future: F) -> F::Output {
    let (wakes, this_thread) = (Counter::new(), thread::current());
    let count = wakes.task();
    let waker = waker(move || {
        count();
        this_thread.unpark();
    });
    let mut future = pin!(future);
    loop {
        let (seen, since) = (wakes.get(), Instant::now());
        if let Poll::Ready(output) = poll_with(&mut future, &waker) {
            return output;
        }
        while wakes.get() == seen {
            assert!(since.elapsed() < PATIENCE, "the future was never woken");
            thread::park_timeout(PATIENCE);
        }
    }
}

/// Is pending once, and wakes itself.
pub async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
