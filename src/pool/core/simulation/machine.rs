//! What tasks contend for, in virtual time: cores, servers and barriers.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use super::service::{Hardware, Readings};
use crate::task::ThreadId;

/// Things in the order of their times, and then of their coming.
pub(super) struct Agenda<T> {
    heap: BinaryHeap<Reverse<(u64, u64, T)>>,
    count: u64,
}

impl<T: Ord> Agenda<T> {
    pub(super) fn new() -> Self {
        let heap = BinaryHeap::new();
        Self { heap, count: 0 }
    }

    pub(super) fn push(&mut self, at: f64, it: T) {
        self.count += 1;
        // The bits of positive numbers are in the same order as the numbers.
        self.heap.push(Reverse((at.to_bits(), self.count, it)));
    }

    pub(super) fn next(&self) -> f64 {
        (self.heap.peek()).map_or(f64::INFINITY, |it| f64::from_bits(it.0.0))
    }

    pub(super) fn pop(&mut self) -> T {
        self.heap.pop().expect("something is due").0.2
    }
}

/// The cores, which all runnable threads share evenly.
pub(super) struct Cpu {
    hardware: Hardware,
    now: f64,
    /// The time that a thread would have had if it had always been runnable.
    progress: f64,
    /// The runnable threads, by the progress at which they are done.
    runnable: Agenda<ThreadId>,
    /// The process's CPU time, and the last reading of it with its time.
    used: f64,
    reading: (f64, f64),
}

impl Cpu {
    pub(super) fn new(hardware: Hardware) -> Self {
        Self {
            hardware,
            now: 0.0,
            progress: 0.0,
            runnable: Agenda::new(),
            used: 0.0,
            reading: (0.0, f64::NEG_INFINITY),
        }
    }

    fn speed(&self) -> f64 {
        let threads = self.runnable.heap.len() as f64 + self.hardware.neighbours;
        (self.hardware.cores / threads).min(1.0)
    }

    pub(super) fn advance_to(&mut self, now: f64) {
        let gained = (now - self.now) * self.speed();
        self.used += gained * self.runnable.heap.len() as f64;
        (self.now, self.progress) = (now, self.progress + gained);
    }

    pub(super) fn compute(&mut self, thread: ThreadId, seconds: f64) {
        self.runnable.push(self.progress + seconds, thread);
    }

    /// When the next thread is done.
    pub(super) fn next(&self) -> f64 {
        self.now + (self.runnable.next() - self.progress).max(0.0) / self.speed()
    }

    pub(super) fn pop(&mut self) -> ThreadId {
        self.runnable.pop()
    }

    /// How many cores the process has used of late, as the pool's sensors would tell it.
    pub(super) fn cores_used(&mut self) -> Option<f64> {
        if self.hardware.readings == Readings::Nothing {
            return Some(0.0);
        }
        let ((earlier, at), now) = (self.reading, self.now);
        if now - at >= 0.004 {
            self.reading = (self.used, now);
        }
        ((0.004..0.025).contains(&(now - at))).then(|| (self.used - earlier) / (now - at))
    }
}

/// Servers by their number of slots. Callers are served first come, first served.
#[derive(Default)]
pub(super) struct Servers(BTreeMap<usize, (usize, VecDeque<ThreadId>)>);

impl Servers {
    /// Returns whether the thread has a slot at once.
    pub(super) fn enter(&mut self, slots: usize, thread: ThreadId) -> bool {
        let (callers, line) = self.0.entry(slots).or_default();
        *callers += 1;
        line.extend((*callers > slots).then_some(thread));
        *callers <= slots
    }

    /// Returns the thread that gets the slot.
    pub(super) fn leave(&mut self, slots: usize) -> Option<ThreadId> {
        let (callers, line) = self.0.get_mut(&slots)?;
        *callers -= 1;
        line.pop_front()
    }
}

/// A barrier for each stream.
#[derive(Default)]
pub(super) struct Barriers(BTreeMap<usize, Vec<ThreadId>>);

impl Barriers {
    /// Returns the threads that may go on.
    pub(super) fn meet(
        &mut self,
        stream: usize,
        parties: usize,
        thread: ThreadId,
    ) -> Vec<ThreadId> {
        let waiting = self.0.entry(stream).or_default();
        waiting.push(thread);
        waiting.split_off(if waiting.len() == parties {
            0
        } else {
            waiting.len()
        })
    }
}
