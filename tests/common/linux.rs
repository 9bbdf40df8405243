//! What the kernel knows of a thread, for promises that no counter shows.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::{fs, thread};

use super::{eventually, ms};

/// A thread's directory under `/proc`.
#[derive(Clone, Debug, PartialEq)]
pub struct OsThread(PathBuf);

impl OsThread {
    pub fn current() -> Self {
        Self(Path::new("/proc/thread-self").canonicalize().unwrap())
    }

    /// The threads of this process whose names start with `prefix`.
    pub fn named(prefix: &str) -> Vec<Self> {
        let all = fs::read_dir("/proc/self/task")
            .unwrap()
            .flatten()
            .map(|entry| Self(entry.path()));
        all.filter(|thread| thread.status("Name:").starts_with(prefix))
            .collect()
    }

    /// Waits until the thread has been asleep for 30 ms without a break, as one that polls never is.
    #[track_caller]
    pub fn await_stillness(&self) {
        let sample = || {
            (
                self.status("State:"),
                self.status("voluntary_ctxt_switches:"),
            )
        };
        eventually("the thread sleeps without a break", || {
            let before = sample();
            thread::sleep(ms(30));
            before.0.starts_with('S') && before == sample()
        });
    }

    /// How often it has gone to sleep.
    pub fn sleeps(&self) -> u64 {
        self.status("voluntary_ctxt_switches:").parse().unwrap()
    }

    /// A field of the thread's status, or nothing if the thread has gone.
    fn status(&self, field: &str) -> String {
        let status = fs::read_to_string(self.0.join("status")).unwrap_or_default();
        let value = status.lines().find_map(|line| line.strip_prefix(field));
        value.unwrap_or_default().trim().to_owned()
    }
}

/// Starts a thread and returns once it is blocked.
pub fn spawn_until_asleep<T: Send + 'static>(
    body: impl FnOnce() -> T + Send + 'static,
) -> thread::JoinHandle<T> {
    let (send, started) = mpsc::channel();
    let thread = thread::spawn(move || {
        send.send(OsThread::current()).unwrap();
        body()
    });
    started.recv().unwrap().await_stillness();
    thread
}
