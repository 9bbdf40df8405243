//! Handing tasks to spare threads, which linger a moment in case another follows.

use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

const LINGER: Duration = Duration::from_millis(5);

/// Loom's models start no spare thread, so this does not go through `sync`.
pub(in crate::pool) struct Spares<T> {
    counts: Mutex<Counts>,
    channel: (Sender<T>, Receiver<T>),
}

#[derive(Default)]
struct Counts {
    /// Spares that have a task, or for which one is in the channel.
    busy: usize,
    lingering: usize,
}

impl<T> Spares<T> {
    pub(in crate::pool) fn new() -> Self {
        Self {
            counts: Mutex::default(),
            channel: crossbeam_channel::unbounded(),
        }
    }

    pub(in crate::pool) fn busy(&self) -> usize {
        self.counts.lock().busy
    }

    /// Gives the task back if the caller has to start a spare for it, which is counted already.
    pub(in crate::pool) fn hand_over(&self, task: T) -> Option<T> {
        let mut counts = self.counts.lock();
        counts.busy += 1;
        if counts.lingering == 0 {
            return Some(task);
        }
        counts.lingering -= 1;
        self.channel.0.send(task).expect("the receiver is here too");
        None
    }

    /// The spare that was to be started never will be.
    pub(in crate::pool) fn abandon(&self) {
        self.counts.lock().busy -= 1;
    }

    /// For a spare whose task has ended: its next one, or `None` if it is to exit.
    pub(in crate::pool) fn next(&self) -> Option<T> {
        let mut counts = self.counts.lock();
        counts.busy -= 1;
        counts.lingering += 1;
        drop(counts);
        self.channel.1.recv_timeout(LINGER).ok().or_else(|| {
            // Tasks are sent under this lock, so none can be on its way.
            let mut counts = self.counts.lock();
            let late = self.channel.1.try_recv().ok();
            counts.lingering -= usize::from(late.is_none());
            late
        })
    }
}
