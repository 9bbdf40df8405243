//! One thread, as its pool knows it.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crate::pool::core::collections::{Links, linked};
use crate::pool::core::waiting::{Errand, Wait};
use crate::pool::core::workloads::Engagement;
use crate::pool::sensors::Vitals;
use crate::pool::telemetry::Telemetry;
use crate::sync::{Deadline, Instant};
use crate::task::context::Role;
use crate::task::{Details, Id, Runner, Source, TaskId, TenantId, Work};

/// A call that is shorter than this takes less than it does to move the pool's state to another core.
const BRIEF: Duration = Duration::from_nanos(1500);
/// After so many brief calls between other workers' calls, a worker stands back.
const HANDOVERS: u8 = 2;

/// What a thread tells its pool as it begins.
#[derive(Default)]
pub(crate) struct Identity {
    pub(crate) name: Option<Arc<str>>,
    /// It ends the thread's sleep.
    pub(crate) waker: Option<Waker>,
    pub(crate) vitals: Option<Arc<Vitals>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Status {
    /// It is starting, has a task, or has yet to come back from one.
    #[default]
    Working,
    /// It has no task, is awake, and will look for one before it does anything else.
    Searching,
    Sleeping,
}

#[derive(Default)]
pub(crate) struct Thread {
    pub(super) role: Role,
    pub(super) status: Status,
    pub(super) links: Links,
    pub(super) identity: Identity,
    /// What it is parked for, and since when.
    pub(super) blocked: Option<(Arc<Wait>, Instant)>,
    /// When it first slept since its last task.
    pub(super) idle_since: Deadline,
    /// Its last idle spell was so short that spinning would have paid.
    pub(super) spins: bool,
    /// Its runs, outermost first. Their serial numbers rise.
    pub(crate) frames: Vec<Frame>,
    pub(crate) engagement: Option<Engagement>,
    /// What it is to run once it is awake.
    pub(super) errand: Option<Errand>,
    /// What it last waited for with a spare thread's help, and that thread's run.
    pub(crate) helper: Option<(Id, TaskId)>,
    /// How many of the calls that it has timed were brief, in a row.
    pub(super) handovers: u8,
    /// How many tasks it has taken, and when it last made a point of stealing one.
    pub(crate) taken: u64,
    pub(crate) last_steal: Deadline,
}

linked!(Thread);

/// One run in progress.
#[derive(Clone, Copy)]
pub(crate) struct Frame {
    pub(crate) run: TaskId,
    pub(crate) source: Source,
    pub(crate) runner: Runner,
    /// It is the task that a worker took from a queue.
    pub(crate) has_worker: bool,
    /// How many of the frames up to this one hold a place.
    pub(crate) placed: u32,
    /// The frames from this depth up each wait for the one above them.
    pub(crate) chain_from: u32,
    /// The seconds for which it has waited for the pool's other tasks, which are not its cost.
    pub(crate) excluded: f64,
    pub(crate) queued_at: Instant,
    pub(crate) stop: Stop,
    pub(crate) stop_by: Deadline,
    /// From when its time counts towards being stuck. `None` once it has been reported.
    pub(crate) watched_from: Deadline,
}

/// What has been asked to stop.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Stop {
    Nothing,
    /// A series goes on after this.
    Run,
    Task,
}

/// A task that counts as running, with what its thread needs to run it.
pub(crate) struct Started {
    pub(crate) work: Work,
    pub(crate) details: Option<Box<Details>>,
    pub(crate) run: TaskId,
    pub(crate) tenant: Option<TenantId>,
    pub(crate) runner: Runner,
    pub(crate) queued_at: Instant,
    pub(crate) at: Instant,
    /// Another worker has just had the lock, so the thread is to time the call. The core's own times
    /// include the lock's handover.
    pub(crate) is_timed: bool,
    /// It is there if the pool has hooks or probes to show the run to.
    pub(crate) telemetry: Option<Arc<Telemetry>>,
}

impl Started {
    pub(crate) fn waited(&self) -> Duration {
        self.at - self.queued_at
    }
}

impl Thread {
    pub(super) fn new(role: Role) -> Self {
        Self {
            role,
            ..Self::default()
        }
    }

    pub(crate) fn role(&self) -> Role {
        self.role
    }

    pub(crate) fn status(&self) -> Status {
        self.status
    }

    pub(crate) fn identity(&self) -> &Identity {
        &self.identity
    }

    pub(crate) fn has_errand(&self) -> bool {
        self.errand.is_some()
    }

    pub(crate) fn idle_since(&self) -> Deadline {
        self.idle_since
    }

    pub(crate) fn wait(&self) -> Option<&Wait> {
        self.blocked.as_ref().map(|(wait, _)| &**wait)
    }

    /// A call that it has timed `took` so long.
    #[inline]
    pub(crate) fn note_handover(&mut self, took: Duration) {
        self.handovers = match took < BRIEF {
            true => self.handovers.saturating_add(1),
            false => 0,
        };
    }

    /// Whether it takes turns with other workers at tasks that one alone would finish sooner.
    pub(crate) fn is_crowding(&self) -> bool {
        self.handovers >= HANDOVERS
    }

    /// The depth of the frame of a run that is on this thread.
    pub(crate) fn depth_of(&self, serial: u64) -> usize {
        (self.frames).partition_point(|frame| frame.run.serial < serial)
    }

    /// The frames that hold a place. Thousands that hold none may lie above them, and are not visited.
    pub(crate) fn with_place(&self) -> impl Iterator<Item = &Frame> {
        let frames = (self.frames.iter()).filter(|it| !matches!(it.runner, Runner::Caller(_)));
        frames.take(self.frames.last().map_or(0, |top| top.placed as usize))
    }

    /// The frames that cannot go on until this thread's innermost wait has ended.
    pub(crate) fn chain(&self) -> &[Frame] {
        &self.frames[self.frames.last().map_or(0, |top| top.chain_from as usize)..]
    }
}
