//! A future that a test steers from outside.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use workyard::{TaskHandle, ThreadPoolExecutor};

use crate::common::{Counter, await_stats};

/// Steers one future, and counts its polls and drops. Clones steer the same one.
#[derive(Clone, Default)]
pub struct Remote {
    polls: Counter,
    drops: Counter,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    is_released: bool,
    waker: Option<Waker>,
}

impl Remote {
    pub fn new() -> Self {
        Self::default()
    }

    /// It is pending until it is released.
    pub fn future(&self) -> impl Future<Output = ()> + Send + use<> {
        self.future_with(|_| ())
    }

    /// The same, and each poll ends with a call of `on_poll` with its number, from 1.
    pub fn future_with<F: FnMut(usize) + Send>(
        &self,
        mut on_poll: F,
    ) -> impl Future<Output = ()> + Send + use<F> {
        let (remote, token) = (self.clone(), self.drops.token());
        poll_fn(move |cx| {
            let _owned = &token;
            let mut state = remote.state.lock().unwrap();
            state.waker = Some(cx.waker().clone());
            let is_released = state.is_released;
            drop(state);
            on_poll(remote.polls.bump() + 1);
            match is_released {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        })
    }

    /// Spawns the future, and returns once it is suspended.
    #[track_caller]
    pub fn suspend_on(&self, pool: &ThreadPoolExecutor) -> TaskHandle<()> {
        let before = pool.stats().suspended;
        let handle = pool.spawn(self.future()).unwrap();
        await_suspended(pool, before + 1);
        handle
    }

    /// The waker of its last poll.
    pub fn waker(&self) -> Option<Waker> {
        self.state.lock().unwrap().waker.clone()
    }

    #[track_caller]
    pub fn wake(&self) {
        self.waker().expect("it has been polled").wake();
    }

    /// Makes its next poll the last, and wakes it if it has been polled.
    pub fn release(&self) {
        self.state.lock().unwrap().is_released = true;
        self.waker().into_iter().for_each(Waker::wake);
    }

    /// Its polls and its drops.
    pub fn counts(&self) -> (usize, usize) {
        (self.polls.get(), self.drops.get())
    }
}

#[track_caller]
pub fn await_suspended(pool: &ThreadPoolExecutor, count: usize) {
    await_stats(pool, |stats| stats.suspended == count);
}
