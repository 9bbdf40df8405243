//! Bounded waits.

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

/// How long a test waits for something that must happen. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// A time that no test reaches.
pub const HOUR: Duration = Duration::from_secs(3600);

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Ends the process, naming the calling test, unless the guard is dropped in time.
///
/// Start a test with `let _watchdog = watchdog();` so that a lost wake-up fails it.
#[must_use]
pub fn watchdog() -> Watchdog {
    let test = thread::current().name().unwrap_or("a test").to_owned();
    let (alive, dropped) = mpsc::channel();
    let thread = thread::spawn(move || {
        if dropped.recv_timeout(3 * PATIENCE) == Err(RecvTimeoutError::Timeout) {
            // `eprintln!` would be captured by the harness and lost with the process.
            let _ = writeln!(std::io::stderr(), "\nwatchdog: {test} hangs");
            std::process::abort();
        }
    });
    Watchdog(alive, Some(thread))
}

pub struct Watchdog(mpsc::Sender<()>, Option<thread::JoinHandle<()>>);

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.send(());
        self.1.take().map(thread::JoinHandle::join);
    }
}

/// Runs `body` on a thread of its own, and fails if it has not returned in time.
#[track_caller]
pub fn ends<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> T {
    let (send, result) = mpsc::channel();
    thread::spawn(move || send.send(body()));
    result
        .recv_timeout(PATIENCE)
        .expect("it neither hangs nor panics")
}

/// Waits until `holds` is true, and panics with `what` after [`PATIENCE`].
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "never happened: {what}");
        thread::sleep(Duration::from_micros(100));
    }
}

/// Checks for 30 ms that `holds` stays true. A slow machine can hide a fault but not invent one.
#[track_caller]
pub fn steadily(what: &str, mut holds: impl FnMut() -> bool) {
    for _ in 0..15 {
        thread::sleep(ms(2));
        assert!(holds(), "stopped being true: {what}");
    }
}

/// Holds threads until it is opened, and counts those that came. Clones are the same gate.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<(Mutex<GateState>, Condvar)>);

#[derive(Debug, Default)]
struct GateState {
    open: bool,
    arrivals: usize,
}

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets everyone through, for good.
    pub fn open(&self) {
        self.change(|state| state.open = true);
    }

    /// Arrives, and blocks until the gate is open.
    #[track_caller]
    pub fn wait(&self) {
        self.change(|state| state.arrivals += 1);
        self.until("the gate opens", |state| state.open);
    }

    /// Arrives, and blocks until `count` have: a barrier that fails instead of hanging.
    #[track_caller]
    pub fn meet(&self, count: usize) {
        self.change(|state| state.arrivals += 1);
        self.await_arrivals(count);
    }

    /// Blocks until `count` have arrived, without arriving.
    #[track_caller]
    pub fn await_arrivals(&self, count: usize) {
        self.until(&format!("{count} arrive"), |state| state.arrivals >= count);
    }

    /// How many have arrived so far, whether or not they have gone through.
    pub fn arrivals(&self) -> usize {
        self.0.0.lock().unwrap().arrivals
    }

    /// A task that waits at this gate.
    pub fn task(&self) -> impl FnOnce() + Clone + Send + use<> {
        let gate = self.clone();
        move || gate.wait()
    }

    fn change(&self, edit: impl FnOnce(&mut GateState)) {
        edit(&mut self.0.0.lock().unwrap());
        self.0.1.notify_all();
    }

    #[track_caller]
    fn until(&self, what: &str, holds: impl Fn(&GateState) -> bool) {
        let (state, changed) = &*self.0;
        let waited = changed.wait_timeout_while(state.lock().unwrap(), PATIENCE, |s| !holds(s));
        let (state, time) = waited.unwrap();
        let arrivals = state.arrivals;
        drop(state);
        assert!(
            !time.timed_out(),
            "never happened: {what} ({arrivals} arrived)"
        );
    }
}
