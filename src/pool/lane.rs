//! Everything that one workload does not share with the others.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::backlog::Backlog;
use super::line::Line;
use super::places::Places;
use super::probe::Reporter;
use crate::config::WorkloadConfig;
use crate::policy::RejectionPolicy;
use crate::stats::Stats;
use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, CachePadded, Mutex, thread};
use crate::task::TaskInfo;

pub(super) struct Lane {
    /// Describes its tasks that have no name.
    pub(super) info: TaskInfo,
    pub(super) backlog: Backlog,
    pub(super) line: Line,
    /// For each level, whether the lane is in that ring of `Ready`.
    pub(super) listed: [AtomicBool; 3],
    pub(super) reporter: Option<Reporter>,
    pub(super) counters: CachePadded<Counters>,
    pub(super) config: CachePadded<Mutex<WorkloadConfig>>,
    /// Held while a user's edit of the config runs. Submitters and threads never take it.
    pub(super) editing: Mutex<()>,
    /// Who holds `editing`.
    pub(super) editor: Mutex<Option<thread::ThreadId>>,
}

/// All `Relaxed`: each is changed before the release or the unlock that publishes its task's end.
#[derive(Default)]
pub(super) struct Counters {
    pub(super) scheduled: AtomicUsize,
    pub(super) panicked: AtomicU64,
    pub(super) cancelled: AtomicU64,
    pub(super) discarded: AtomicU64,
    pub(super) expired: AtomicU64,
    pub(super) saturated: AtomicU64,
    pub(super) rejected: AtomicU64,
    pub(super) caller_ran: AtomicU64,
    pub(super) caller_panicked: AtomicU64,
}

impl Lane {
    /// A lane with no places until it is configured.
    pub(super) fn new(name: Option<Arc<str>>, reporter: Option<Reporter>) -> Arc<Self> {
        Arc::new(Self {
            info: TaskInfo {
                name: None,
                workload: name,
            },
            backlog: Backlog::new(),
            line: Line::default(),
            listed: Default::default(),
            reporter,
            counters: CachePadded::default(),
            config: CachePadded::default(),
            editing: Mutex::default(),
            editor: Mutex::default(),
        })
    }

    pub(super) fn places(&self) -> &Places {
        &self.backlog.places
    }

    pub(super) fn is_default(&self) -> bool {
        self.info.workload.is_none()
    }

    /// Returns what it replaced, to be dropped with no lock held. If the new policy is the
    /// `unedited` one, the lane keeps its own, which may have been swapped since.
    #[must_use]
    pub(super) fn configure(
        &self,
        mut new: WorkloadConfig,
        unedited: Option<&RejectionPolicy>,
        max_threads: usize,
    ) -> WorkloadConfig {
        self.backlog.configure(new.max_concurrency, new.priority);
        let mut config = self.config.lock();
        if unedited == Some(&new.rejection_policy) {
            mem::swap(&mut config.rejection_policy, &mut new.rejection_policy);
        }
        let old = mem::replace(&mut *config, new);
        drop(config);
        self.fit_to(max_threads);
        old
    }

    pub(super) fn fit_to(&self, max_threads: usize) {
        let config = self.config.lock();
        let width = config
            .max_concurrency
            .map_or(max_threads, |limit| limit.min(max_threads));
        self.places().resize(config.queue_capacity, width);
    }

    /// Its figures, without those of the threads.
    pub(super) fn stats(&self) -> Stats {
        let (running, completed) = self.backlog.progress();
        let counters = &self.counters;
        Stats {
            active: running as usize,
            queued: self.places().queued() as usize,
            scheduled: counters.scheduled.load(Relaxed),
            completed,
            panicked: counters.panicked.load(Relaxed),
            cancelled: counters.cancelled.load(Relaxed),
            discarded: counters.discarded.load(Relaxed),
            expired: counters.expired.load(Relaxed),
            saturated: counters.saturated.load(Relaxed),
            rejected: counters.rejected.load(Relaxed),
            caller_ran: counters.caller_ran.load(Relaxed),
            caller_panicked: counters.caller_panicked.load(Relaxed),
            ..Stats::default()
        }
    }
}
