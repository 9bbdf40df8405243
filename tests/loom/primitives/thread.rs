//! Loom's threads, with a park token of their own and a timed park.
//!
//! Loom's `unpark` also wakes a thread that waits for a lock, and loses its token when the thread
//! next has to wait for one. So it is called here only on a thread that is known to be parked.

use std::cell::OnceCell;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use loom::sync::atomic::AtomicI8;
pub(crate) use loom::thread::{ThreadId, yield_now};

use super::clock;

/// A timed park of up to this long can run out at any step of another thread. A longer one never
/// does, so a lost wake-up is a deadlock rather than a delay.
const LONGEST_TIMEOUT: Duration = Duration::from_millis(10);

const PARKED: i8 = -1;
const EMPTY: i8 = 0;
const NOTIFIED: i8 = 1;

loom::thread_local!(static CURRENT: OnceCell<Thread> = OnceCell::new());

#[derive(Clone, Debug)]
pub(crate) struct Thread(Arc<Parker>);

#[derive(Debug)]
struct Parker {
    /// As in `std`, an unpark is a release and the park that it ends is an acquire.
    token: AtomicI8,
    /// Set before the thread first runs.
    thread: OnceLock<loom::thread::Thread>,
}

impl Thread {
    pub(crate) fn name(&self) -> Option<&str> {
        None
    }

    fn new(thread: OnceLock<loom::thread::Thread>) -> Self {
        let token = AtomicI8::new(EMPTY);
        Self(Arc::new(Parker { token, thread }))
    }

    pub(crate) fn id(&self) -> ThreadId {
        self.inner().id()
    }

    pub(crate) fn unpark(&self) {
        if self.0.token.swap(NOTIFIED, Release) == PARKED {
            self.inner().unpark();
        }
    }

    fn take_token(&self) -> bool {
        self.0.token.swap(EMPTY, Acquire) == NOTIFIED
    }

    fn inner(&self) -> &loom::thread::Thread {
        self.0.thread.get().expect("the thread has been spawned")
    }
}

pub(crate) fn current() -> Thread {
    let adopt = || Thread::new(loom::thread::current().into());
    CURRENT.with(|current| current.get_or_init(adopt).clone())
}

pub(crate) fn park() {
    let thread = current();
    if thread.0.token.fetch_sub(1, Acquire) == EMPTY {
        loom::thread::park();
        thread.take_token();
    }
}

pub(crate) fn park_timeout(time: Duration) {
    if time > LONGEST_TIMEOUT {
        return park();
    }
    let start = clock::uptime();
    yield_now();
    if !current().take_token() {
        clock::advance_to(start + time);
    }
}

/// Public because a spawner is given one.
#[derive(Debug)]
pub struct Builder(loom::thread::Builder);

impl Builder {
    pub(crate) fn new() -> Self {
        Self(loom::thread::Builder::new())
    }

    pub(crate) fn name(self, name: String) -> Self {
        Self(self.0.name(name))
    }

    pub(crate) fn stack_size(self, size: usize) -> Self {
        Self(self.0.stack_size(size))
    }

    /// Starts the thread.
    pub fn spawn(self, body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
        let thread = Thread::new(OnceLock::new());
        let own = thread.clone();
        let handle = self.0.spawn(move || {
            CURRENT.with(|current| _ = current.set(own));
            body();
        })?;
        thread.0.thread.get_or_init(|| handle.thread().clone());
        Ok(JoinHandle { handle, thread })
    }
}

/// Public because a spawner returns one.
#[derive(Debug)]
pub struct JoinHandle<T> {
    handle: loom::thread::JoinHandle<T>,
    thread: Thread,
}

impl<T> JoinHandle<T> {
    pub(crate) fn thread(&self) -> &Thread {
        &self.thread
    }

    pub(crate) fn join(self) -> std::thread::Result<T> {
        self.handle.join()
    }
}
