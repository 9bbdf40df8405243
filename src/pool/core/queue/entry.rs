//! One task, as its workload knows it.

use std::sync::Arc;

use crate::pool::core::collections::{Links, linked};
use crate::priority::Priority;
use crate::sync::{Deadline, Instant};
use crate::task::{
    Details, EntryId, Options, OrderKey, Runnable, TaskId, TaskInfo, ThreadId, Token, Weight,
};

/// Where a task is. Those from `Granted` to `Suspended` hold a place.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Phase {
    /// It is a job, or its submitter has let a place lapse.
    #[default]
    Held,
    /// It waits for its time.
    Scheduled,
    /// It is due, and waits in line.
    Due,
    /// Its submitter waits in line.
    InLine,
    /// Its submitter has been woken to collect a place.
    Granted,
    Queued,
    /// It is queued in a worker's own deque.
    Local,
    Running,
    /// It is a future that waits to be woken.
    Suspended,
    /// It runs in its submitter, or as a job.
    Outside,
    /// It will never run again, and its closure is being dropped.
    Ending,
}

impl Phase {
    pub(super) const COUNT: usize = Self::Ending as usize + 1;
}

pub(super) enum Stored {
    Shared(Arc<dyn Runnable>),
    /// The index of a closure. There is none while it runs, or for a wait in line for a permit.
    Bare(Option<u32>),
}

impl Default for Stored {
    fn default() -> Self {
        Self::Bare(None)
    }
}

/// It takes 56 bytes, so that a queued task with a handle takes under 128.
#[derive(Default)]
pub(crate) struct Entry {
    pub(super) work: Stored,
    /// When it entered its phase.
    pub(super) since: Instant,
    pub(super) serial: u64,
    pub(super) links: Links,
    pub(super) tenant: u32,
    extra: u32,
    /// How many seconds it was expected to take when it came to wait.
    pub(super) cost: f32,
    thread: u16,
    pub(super) phase: Phase,
    flags: u8,
}

linked!(Entry);

const NO_EXTRA: u32 = u32::MAX;

/// The two lowest bits of the flags are the priority, where 3 follows the workload's.
const PRIORITY: u8 = 0b11;

#[derive(Clone, Copy)]
pub(crate) enum Flag {
    /// It is never evicted or handed back.
    Pinned = 1 << 2,
    ChoseTenant = 1 << 3,
    Subtask = 1 << 4,
    /// It is a future, and a poll of it has ended.
    Polled = 1 << 5,
    /// It runs on the part of its tenant's limit that its waiting parent holds.
    Borrows = 1 << 6,
    /// It waits, and a child runs on its part of the tenant's limit.
    Lends = 1 << 7,
}

/// What the lists and counts need to know of one entry.
#[derive(Clone, Copy)]
pub(super) struct View {
    pub(super) id: EntryId,
    pub(super) tenant: u32,
    pub(super) level: Priority,
    pub(super) weight: Weight,
    pub(super) is_keyed: bool,
}

/// What only a task with an order key or details needs.
#[derive(Default)]
pub(super) struct Extra {
    pub(super) entry: EntryId,
    /// They are with the thread while the task runs, so the next two are copies.
    pub(super) details: Option<Box<Details>>,
    pub(super) info: Option<Arc<TaskInfo>>,
    pub(super) weight: Weight,
    /// The weight by which its running time is multiplied.
    pub(super) charged: f32,
    pub(super) key: Option<OrderKey>,
    /// It is among the tasks of its key, which `links` joins.
    pub(super) is_chained: bool,
    pub(super) chained_cost: f32,
    /// The seconds that its last run cost.
    pub(super) last_run: f32,
    pub(super) links: Links,
    pub(super) alarm: Deadline,
    /// That of its run.
    pub(super) token: Option<Arc<Token>>,
    /// The parent whose part it borrows.
    pub(super) lender: Option<TaskId>,
}

linked!(Extra);

impl Entry {
    /// Makes a vacant entry that of a held task.
    #[inline]
    pub(super) fn reset(&mut self, options: &Options, tenant: u32, cost: f32, serial: u64) {
        let flag = |flag: Flag, is_set: bool| if is_set { flag as u8 } else { 0 };
        (self.tenant, self.cost, self.serial) = (tenant, cost, serial);
        (self.phase, self.since, self.extra) = (Phase::Held, Instant::START, NO_EXTRA);
        self.flags = options.priority.map_or(PRIORITY, |it| it as u8)
            | flag(Flag::Pinned, options.is_pinned)
            | flag(Flag::ChoseTenant, options.chose_tenant)
            | flag(Flag::Subtask, options.is_subtask);
    }

    pub(crate) fn phase(&self) -> Phase {
        self.phase
    }

    pub(crate) fn since(&self) -> Instant {
        self.since
    }

    pub(crate) fn serial(&self) -> u64 {
        self.serial
    }

    pub(crate) fn cost(&self) -> f32 {
        self.cost
    }

    /// The index of its tenant.
    pub(crate) fn tenant(&self) -> u32 {
        self.tenant
    }

    /// The thread that runs it, or in whose deque it lies.
    pub(crate) fn thread(&self) -> ThreadId {
        self.thread.into()
    }

    pub(super) fn set_thread(&mut self, thread: ThreadId) {
        self.thread = u16::try_from(thread).expect("a pool has fewer than 65,536 threads");
    }

    #[inline]
    pub(crate) fn cell(&self) -> Option<&Arc<dyn Runnable>> {
        match &self.work {
            Stored::Shared(cell) => Some(cell),
            Stored::Bare(_) => None,
        }
    }

    #[inline]
    pub(super) fn priority(&self) -> Option<Priority> {
        match self.flags & PRIORITY {
            0 => Some(Priority::Low),
            1 => Some(Priority::Normal),
            2 => Some(Priority::High),
            _ => None,
        }
    }

    pub(crate) fn is(&self, flag: Flag) -> bool {
        self.flags & flag as u8 != 0
    }

    #[inline]
    pub(super) fn set(&mut self, flag: Flag, is_set: bool) {
        self.flags = self.flags & !(flag as u8) | if is_set { flag as u8 } else { 0 };
    }

    /// Whether it has an order key or details, or has had a loan or a token.
    pub(crate) fn has_extra(&self) -> bool {
        self.extra != NO_EXTRA
    }

    pub(super) fn extra(&self) -> Option<u32> {
        self.has_extra().then_some(self.extra)
    }

    pub(super) fn set_extra(&mut self, extra: u32) {
        self.extra = extra;
    }
}
