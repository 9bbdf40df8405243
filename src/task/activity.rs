//! What one thread is running, for other threads to see.
//!
//! Each frame of the thread has a [`Slot`]. Its owner writes it with plain stores, as a sequence lock:
//! the run's number is odd while a task runs, and the other fields change only while it is even. A
//! reader that finds the same odd number before and after has therefore seen one run's fields.
//!
//! Those fields only inform, so loom need not see them. The request to stop is part of a protocol.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};
use std::time::Duration;

use crossbeam_utils::atomic::AtomicCell;
use parking_lot::Mutex;

use super::holdings::{PoolId, WorkloadId};
use super::{Id, Source, TaskInfo};
use crate::sync;

/// How far the clock of a run may be out. It is read for every task, so it is the system's cheap one.
pub(crate) const CLOCK_ERROR: Duration = Duration::from_millis(16);
/// How many slots a thread keeps once a deep nest of tasks has ended.
const KEPT_SLOTS: usize = 64;

/// One thread, as other threads see it.
pub(crate) struct Activity {
    thread_name: Option<Arc<str>>,
    slots: Mutex<Vec<Arc<Slot>>>,
}

/// The thread's own side of that, which needs no lock to find a slot.
pub(super) struct Recorder {
    activity: Arc<Activity>,
    slots: Vec<Arc<Slot>>,
}

/// Aligned so that no two threads write to one cache line.
#[repr(align(64))]
pub(super) struct Slot {
    run: AtomicU64,
    pool: AtomicCell<PoolId>,
    workload: AtomicUsize,
    started: AtomicU64,
    source: AtomicCell<Source>,
    /// The last run that was asked to stop.
    stopped: sync::AtomicU64,
    notes: Mutex<Notes>,
}

/// What few runs need. Each note says which run it is about.
#[derive(Default)]
struct Notes {
    name: Option<(u64, Box<TaskInfo>)>,
    stuck: u64,
    returned: u64,
}

/// One run of one task.
#[derive(Clone)]
pub(crate) struct Run {
    slot: Arc<Slot>,
    number: u64,
}

/// A run as it was at one moment.
pub(crate) struct Sighting {
    pub(crate) run: Run,
    pub(crate) workload: WorkloadId,
    /// `None` if the task has no name.
    pub(crate) info: Option<TaskInfo>,
    pub(crate) source: Source,
    pub(crate) thread_name: Option<Arc<str>>,
    pub(crate) elapsed: Duration,
}

impl Activity {
    /// Adds the thread's runs to `found`, outermost first.
    pub(crate) fn look(&self, found: &mut Vec<Sighting>) {
        let slots = self.slots.lock();
        found.extend(slots.iter().filter_map(|slot| self.read(slot)));
    }

    fn read(&self, slot: &Arc<Slot>) -> Option<Sighting> {
        loop {
            // `Acquire` pairs with the store that began the run.
            let number = Some(slot.run.load(Acquire)).filter(|number| number % 2 == 1)?;
            let name = slot.notes.lock().name.clone();
            let sighting = Sighting {
                run: Run {
                    slot: Arc::clone(slot),
                    number,
                },
                workload: WorkloadId {
                    pool: slot.pool.load(),
                    key: slot.workload.load(Relaxed),
                },
                info: name.and_then(|(run, info)| (run == number).then_some(*info)),
                source: slot.source.load(),
                thread_name: self.thread_name.clone(),
                elapsed: slot.elapsed(),
            };
            // It pairs with the fence in `begin`: a field of a later run implies a later number.
            fence(Acquire);
            if slot.run.load(Relaxed) == number {
                return Some(sighting);
            }
        }
    }
}

impl Recorder {
    pub(super) fn new() -> Self {
        let activity = Activity {
            thread_name: std::thread::current().name().map(Arc::from),
            slots: Mutex::default(),
        };
        Self {
            activity: Arc::new(activity),
            slots: Vec::new(),
        }
    }

    pub(super) fn activity(&self) -> &Arc<Activity> {
        &self.activity
    }

    /// The slot of the top frame, on a stack of so many.
    #[inline(always)]
    pub(super) fn slot(&self, frames: usize) -> Option<&Arc<Slot>> {
        self.slots.get(frames.wrapping_sub(1))
    }

    /// A frame for tasks of `pool` has been pushed, and makes so many.
    pub(super) fn enter(&mut self, frames: usize, pool: PoolId) {
        while self.slots.len() < frames {
            let slot = Arc::new(Slot::new(pool));
            self.activity.slots.lock().push(Arc::clone(&slot));
            self.slots.push(slot);
        }
        self.slots[frames - 1].pool.store(pool);
    }

    /// A frame has been popped, which leaves so many.
    pub(super) fn leave(&mut self, frames: usize) {
        if frames < KEPT_SLOTS / 2 && self.slots.len() > KEPT_SLOTS {
            self.slots = self.slots[..KEPT_SLOTS].to_vec();
            *self.activity.slots.lock() = self.slots.clone();
        }
    }
}

impl Slot {
    fn new(pool: PoolId) -> Self {
        Self {
            run: AtomicU64::new(0),
            pool: AtomicCell::new(pool),
            workload: AtomicUsize::new(0),
            started: AtomicU64::new(0),
            source: AtomicCell::new(Source::of::<()>()),
            stopped: sync::AtomicU64::new(0),
            notes: Mutex::default(),
        }
    }

    /// Only its thread changes the number, so that thread's loads of it are `Relaxed`.
    #[inline(always)]
    pub(super) fn begin(&self, workload: usize, source: Source, name: Option<&TaskInfo>) {
        let number = self.run.load(Relaxed) + 1;
        fence(Release);
        self.workload.store(workload, Relaxed);
        self.source.store(source);
        (self.started).store(
            coarsetime::Instant::now_without_cache_update().as_ticks(),
            Relaxed,
        );
        if let Some(info) = name {
            self.set_name(number, info);
        }
        self.run.store(number, Release);
    }

    #[cold]
    fn set_name(&self, number: u64, info: &TaskInfo) {
        self.notes.lock().name = Some((number, Box::new(info.clone())));
    }

    /// Ends the run, if there is one.
    #[inline(always)]
    pub(super) fn end(&self) {
        self.run
            .store(self.run.load(Relaxed).next_multiple_of(2), Release);
    }

    /// The run that the slot's own thread is in.
    pub(super) fn current(self: &Arc<Self>) -> Option<Run> {
        let number = Some(self.run.load(Relaxed)).filter(|number| number % 2 == 1)?;
        Some(Run {
            slot: Arc::clone(self),
            number,
        })
    }

    fn elapsed(&self) -> Duration {
        let started = self.started.load(Relaxed);
        let now = coarsetime::Instant::now_without_cache_update().as_ticks();
        coarsetime::Duration::from_ticks(now.saturating_sub(started)).into()
    }
}

impl Run {
    /// What those who sleep in it are woken by.
    pub(super) fn id(&self) -> Id {
        Id::of(&*self.slot)
    }

    /// It must be announced. A later run has a higher number, and so is not affected.
    pub(super) fn stop(&self) {
        // A batch that outlives the run still listens to it. `Relaxed` is enough to see an end that
        // the caller could know of.
        if self.slot.run.load(Relaxed) == self.number {
            self.slot.stopped.fetch_max(self.number, SeqCst);
        }
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.slot.stopped.load(SeqCst) == self.number
    }

    /// Returns whether this is the first time, and its task has not returned.
    pub(crate) fn mark_stuck(&self) -> bool {
        let mut notes = self.slot.notes.lock();
        let is_news = notes.stuck.max(notes.returned) < self.number;
        if is_news {
            notes.stuck = self.number;
        }
        is_news
    }

    /// For its own thread. Returns how long it has taken, if it was marked as stuck.
    pub(crate) fn mark_returned(&self) -> Option<Duration> {
        let mut notes = self.slot.notes.lock();
        notes.returned = self.number;
        (notes.stuck == self.number).then(|| self.slot.elapsed())
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id() && self.number == other.number
    }
}
