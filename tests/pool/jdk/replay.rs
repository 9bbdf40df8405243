//! One script, played on a real pool.

use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use workyard::{SubmitError, TaskError, TaskHandle, ThreadPoolExecutor};

use super::trace::Line;
use crate::common::{HOUR, PATIENCE, eventually, ms};

pub struct Replay {
    pool: ThreadPoolExecutor,
    /// Each message lets one task end.
    release: Sender<()>,
    gate: Receiver<()>,
    /// A task's value tells whether its submitter ran it.
    handles: Vec<TaskHandle<bool>>,
}

impl Replay {
    pub fn new(line: &Line<'_>) -> Self {
        assert_eq!(line.verb(), "pool", "{line}: a script starts with its pool");
        let pool = ThreadPoolExecutor::builder()
            .core_threads(line.get("core"))
            .max_threads(line.get("max"))
            .queue_capacity(line.get("queue"))
            .core_timeout(line.get("core_timeout"))
            .rejection_policy(line.get("policy"))
            .keep_alive(HOUR)
            .build()
            .unwrap();
        let (release, gate) = crossbeam_channel::unbounded();
        Self {
            pool,
            release,
            gate,
            handles: Vec::new(),
        }
    }

    /// Takes the step, and requires the JDK's answer and then the JDK's state.
    pub fn step(&mut self, line: &Line<'_>) {
        let pool = &self.pool;
        match line.verb() {
            "submit" => assert_eq!(self.submit(), line.get::<String>("outcome"), "{line}"),
            "finish" => self.release.send(()).unwrap(),
            "resize" => pool
                .reconfigure(|config| {
                    config.core_threads = line.get("core");
                    config.max_threads = line.get("max");
                })
                .unwrap(),
            "policy" => pool.set_rejection_policy(line.get("policy")),
            "expire" => {
                self.set_keep_alive(ms(1));
                // Time for a thread that should stay to show that it does not.
                thread::sleep(ms(2));
                self.await_state(line);
                self.set_keep_alive(HOUR);
            }
            "prestart" => {
                let started = pool.prestart_core_threads().unwrap();
                assert_eq!(started, line.get::<usize>("started"), "{line}");
            }
            "shutdown" => pool.shutdown(),
            "shutdown_now" => {
                let returned = pool.shutdown_now().len();
                assert_eq!(returned, line.get::<usize>("returned"), "{line}");
            }
            _ => panic!("{line}: no such step"),
        }
        self.await_state(line);
    }

    /// Submits a task, and names the outcome from what its submitter can see.
    fn submit(&mut self) -> &'static str {
        let (submitter, gate) = (thread::current().id(), self.gate.clone());
        let submitted = self.pool.submit(move || {
            let by_submitter = thread::current().id() == submitter;
            if !by_submitter {
                // An error means that the test has failed and gone.
                let _ = gate.recv();
            }
            by_submitter
        });
        match submitted.map(|handle| handle.join_timeout(Duration::ZERO)) {
            Err(SubmitError::Full) => "abort",
            Err(SubmitError::ShutDown) => "shut_down",
            Ok(Ok(Ok(true))) => "caller_runs",
            Ok(Ok(Err(TaskError::Discarded))) => "discard",
            Ok(Err(unfinished)) => {
                let evicted = self.take_discarded();
                self.handles.push(unfinished.into_handle());
                match evicted {
                    0 => "accepted",
                    1 => "discard_oldest",
                    _ => "discard_many",
                }
            }
            other => panic!("a submit that the JDK has no name for: {other:?}"),
        }
    }

    /// Forgets the resolved handles, and counts those that were discarded.
    fn take_discarded(&mut self) -> usize {
        let (resolved, open): (Vec<_>, _) =
            self.handles.drain(..).partition(TaskHandle::is_finished);
        self.handles = open;
        let outcomes = resolved.into_iter().map(TaskHandle::join);
        outcomes
            .filter(|outcome| matches!(outcome, Err(TaskError::Discarded)))
            .count()
    }

    fn set_keep_alive(&self, time: Duration) {
        self.pool
            .reconfigure(|config| config.keep_alive = time)
            .unwrap();
    }

    fn await_state(&self, line: &Line<'_>) {
        let start = Instant::now();
        eventually("the JDK's state", || {
            let state = self.state();
            if start.elapsed() > PATIENCE / 2 {
                assert_eq!(state, line.state, "{line}: workyard is left, the JDK right");
            }
            state == line.state
        });
    }

    fn state(&self) -> String {
        let state = match (self.pool.is_terminated(), self.pool.is_shutdown()) {
            (true, _) => "terminated",
            (false, true) => "shut_down",
            (false, false) => "running",
        };
        let stats = self.pool.stats();
        format!(
            "threads={} active={} queued={} completed={} largest={} state={state}",
            stats.threads, stats.active, stats.queued, stats.completed, stats.largest_threads
        )
    }
}
