//! A pool's workloads, the sum of their loads, and whose turn it is. Nothing here visits them all on a
//! task's path.
//!
//! No particular thread is reserved. A workload's workers count against its reservation first, and
//! those beyond it never number more than the *shared* threads, which are the rest of the maximum. A
//! worker whose task has ended may still have a waker or a destructor to run, and those can block. So
//! it stays *engaged* until it comes back for a task, and no idle thread starts one in its stead.

use std::collections::VecDeque;
use std::mem;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use super::collections::Arena;
use super::fair::{Account, Accounts, Charge, Fair};
use super::load::Load;
use super::sizing::{Controller, Sizes};
use super::timers::{Alarm, Timers};
use super::waiting::Wants;
use super::workload::Workload;
use crate::pool::telemetry::{Report, Telemetry};
use crate::priority::Priority;
use crate::stats::Stats;
use crate::sync::{Deadline, Instant};
use crate::task::WorkloadId;

/// The workload that every pool has.
pub(crate) const DEFAULT: WorkloadId = 0;

#[derive(Default)]
pub(super) struct Workloads {
    slots: Slots,
    /// The top of the stack of those whose load is out of date.
    dirty: Option<WorkloadId>,
    total: Load,
    /// For each priority, those that take turns. One stays until its turn finds it with nothing.
    rings: [VecDeque<WorkloadId>; 3],
    /// It divides the time while any workload sets shares.
    fair: Fair,
    sharing: usize,
    /// For each priority, how many that set shares could start a task.
    claimants: [usize; 3],
    /// Those that reserve threads, and how many each.
    reserving: Vec<(WorkloadId, usize)>,
    engaged: usize,
    /// What the workloads that are gone had counted.
    departed: Stats,
    /// Those with a probe that have changed since the last report.
    unreported: Vec<WorkloadId>,
    /// The last figures of those with a probe that are gone.
    last_reports: Vec<(Arc<Telemetry>, Report)>,
}

struct Slot {
    workload: Workload,
    load: Load,
    /// The priority at which it can start a task, and the same if it sets shares.
    ready_at: Option<Priority>,
    claims_at: Option<Priority>,
    is_in_ring: [bool; 3],
    is_dirty: bool,
    next_dirty: Option<WorkloadId>,
    /// It has a probe, and that has its latest figures.
    is_reported: bool,
    sets_shares: bool,
    engaged: usize,
    account: Account,
    review_at: Deadline,
}

#[derive(Default)]
struct Slots(Arena<Option<Box<Slot>>>);

impl Index<WorkloadId> for Slots {
    type Output = Slot;

    #[inline(always)]
    fn index(&self, id: WorkloadId) -> &Slot {
        self.0[id].as_ref().expect("the workload exists")
    }
}

impl IndexMut<WorkloadId> for Slots {
    #[inline(always)]
    fn index_mut(&mut self, id: WorkloadId) -> &mut Slot {
        self.0[id].as_mut().expect("the workload exists")
    }
}

impl Accounts for Slots {
    fn account(&mut self, id: WorkloadId) -> &mut Account {
        &mut self[id].account
    }
}

/// A worker's bond to the workload whose task it has taken.
#[derive(Clone, Copy)]
pub(super) struct Engagement(WorkloadId, Option<Charge>);

impl Index<WorkloadId> for Workloads {
    type Output = Workload;

    fn index(&self, id: WorkloadId) -> &Workload {
        &self.slots[id].workload
    }
}

impl Workloads {
    pub(super) fn insert(&mut self, workload: Workload) -> WorkloadId {
        let id = self.slots.0.insert(Some(Box::new(Slot {
            is_reported: workload.telemetry().has_probe(),
            workload,
            load: Load::default(),
            ready_at: None,
            claims_at: None,
            is_in_ring: [false; 3],
            is_dirty: false,
            next_dirty: None,
            sets_shares: false,
            engaged: 0,
            account: Account::default(),
            review_at: None,
        })));
        self.edit(id).queue.set_workload(id);
        id
    }

    /// Removes a workload if it is unused. It is to be dropped with no lock held.
    #[cold]
    #[must_use]
    pub(super) fn remove_unused(
        &mut self,
        id: WorkloadId,
        timers: &mut Timers,
    ) -> Option<Workload> {
        let slot = &self.slots[id];
        if !slot.workload.is_unused() || slot.engaged > 0 || slot.is_dirty || id == DEFAULT {
            return None;
        }
        let slot = self.slots.0.remove(id)?;
        timers.reset(Alarm::Review(id), slot.review_at, None);
        for (ring, _) in (self.rings.iter_mut().zip(slot.is_in_ring)).filter(|it| it.1) {
            ring.retain(|&other| other != id);
        }
        self.sharing -= usize::from(slot.sets_shares);
        self.end_reservation(id);
        self.departed.add_tasks(&slot.workload.stats());
        if slot.workload.telemetry().has_probe() {
            self.last_reports.push(report(&slot.workload));
        }
        Some(slot.workload)
    }

    pub(super) fn get(&self, id: WorkloadId) -> Option<&Workload> {
        Some(&self.slots.0.get(id)?.as_ref()?.workload)
    }

    pub(super) fn ids(&self) -> Vec<WorkloadId> {
        self.slots.0.ids()
    }

    /// The one way to change a workload. Its load is out of date until it is counted again.
    #[inline(always)]
    pub(super) fn edit(&mut self, id: WorkloadId) -> &mut Workload {
        let slot = &mut self.slots[id];
        if !mem::replace(&mut slot.is_dirty, true) {
            slot.next_dirty = self.dirty.replace(id);
        }
        &mut slot.workload
    }

    /// For a change that leaves the workload's load as it is.
    pub(super) fn controller(&mut self, id: WorkloadId) -> &mut Controller {
        &mut self.slots[id].workload.controller
    }

    /// Likewise.
    pub(super) fn wants(&mut self, id: WorkloadId) -> &mut Wants {
        &mut self.slots[id].workload.wants
    }

    /// A workload that has changed since it was counted.
    pub(super) fn last_dirty(&self) -> Option<WorkloadId> {
        self.dirty
    }

    /// Brings all that is kept about the last dirty workload up to date, and returns it with its load.
    #[inline(always)]
    pub(super) fn count(
        &mut self,
        id: WorkloadId,
        sizes: &Sizes,
        timers: &mut Timers,
        now: Instant,
    ) -> (&Workload, Load) {
        debug_assert_eq!(self.dirty, Some(id));
        let slot = &mut self.slots[id];
        let (load, ready_at) = slot.workload.measure(sizes, now);
        self.total.replace(&slot.load, &load);
        (slot.load, slot.ready_at) = (load, ready_at);
        (slot.is_dirty, self.dirty) = (false, slot.next_dirty);
        if let Some(level) = ready_at.filter(|&it| !slot.is_in_ring[it as usize]) {
            slot.is_in_ring[level as usize] = true;
            self.rings[level as usize].push_back(id);
        }
        let review = slot.workload.next_review(sizes, now);
        if review.is_some_and(|at| slot.review_at.is_none_or(|set| at < set)) {
            let before = mem::replace(&mut slot.review_at, review);
            timers.reset(Alarm::Review(id), before, review);
        }
        if slot.is_reported {
            slot.is_reported = false;
            self.unreported.push(id);
        }
        if self.sharing > 0 || self.fair.waiting() > 0 || slot.claims_at.is_some() {
            let claims_at = ready_at.filter(|_| slot.sets_shares);
            (mem::replace(&mut slot.claims_at, claims_at))
                .inspect(|&it| self.claimants[it as usize] -= 1);
            claims_at.inspect(|&it| self.claimants[it as usize] += 1);
            // One that adaptive growth holds back is not waiting for its turn, and earns no credit.
            let waits_at = ready_at.filter(|_| self.sharing > 0 && load.startable > 0);
            self.fair.update(id, &mut slot.account, waits_at, now);
        }
        (&slot.workload, load)
    }

    /// The alarm for a review has rung.
    pub(super) fn review(&mut self, id: WorkloadId) -> &mut Workload {
        self.slots[id].review_at = None;
        self.edit(id)
    }

    /// Takes note of a workload's shares and reservation, after a change of its settings.
    pub(super) fn note_config(&mut self, id: WorkloadId) {
        let (slot, was_sharing) = (&mut self.slots[id], self.sharing > 0);
        let config = slot.workload.config();
        let (shares, reserved) = (config.shares, config.reserved_threads);
        self.sharing += usize::from(shares.is_some());
        self.sharing -= usize::from(mem::replace(&mut slot.sets_shares, shares.is_some()));
        slot.account.set_shares(shares);
        self.end_reservation(id);
        self.reserving
            .extend((reserved > 0).then_some((id, reserved)));
        if self.sharing > 0 && !was_sharing {
            self.ids().into_iter().for_each(|id| _ = self.edit(id));
        }
    }

    fn end_reservation(&mut self, id: WorkloadId) {
        self.reserving.retain(|it| it.0 != id);
    }

    // Loads.

    pub(super) fn load(&self, id: WorkloadId) -> &Load {
        &self.slots[id].load
    }

    pub(super) fn total(&self) -> &Load {
        &self.total
    }

    pub(super) fn queued(&self) -> usize {
        (self.slots.0.iter().map(|(id, _)| self[id].queue.queued())).sum()
    }

    /// How many workers have a task, or have yet to come back from one.
    pub(super) fn engaged(&self) -> usize {
        self.engaged
    }

    /// Whether shares or reservations have a say in every start of a task.
    pub(super) fn is_divided(&self) -> bool {
        self.sharing > 0 || !self.reserving.is_empty()
    }

    pub(super) fn reservations(&self) -> &[(WorkloadId, usize)] {
        &self.reserving
    }

    /// The sum of `part` over the reservations. It is given each one's threads and workload.
    #[inline]
    fn reserved(&self, part: impl Fn(usize, &Slot) -> usize) -> usize {
        (self.reserving.iter())
            .map(|&(id, threads)| part(threads, &self.slots[id]))
            .sum()
    }

    /// How many threads the other workloads have reserved and do not use.
    pub(super) fn unused_by_others(&self, id: WorkloadId) -> usize {
        let own = self[id]
            .config()
            .reserved_threads
            .saturating_sub(self.load(id).busy);
        (self.reserved(|threads, it| threads.saturating_sub(it.load.busy))).saturating_sub(own)
    }

    /// What all workloads together ask of the threads. Tasks that find the shared threads taken ask
    /// for nothing.
    #[inline]
    pub(super) fn demand(&self, sizes: &Sizes) -> Load {
        let mut demand = self.total;
        let below_floor = sizes.floor().saturating_sub(demand.busy);
        demand.startable = demand.startable.max(demand.runnable.min(below_floor));
        if !self.reserving.is_empty() {
            let unused = |threads: usize, it: &Slot| threads.saturating_sub(it.load.busy);
            let wanted = self.reserved(|threads, it| unused(threads, it).min(it.load.runnable));
            let shared = sizes
                .max
                .saturating_sub(demand.busy + self.reserved(unused));
            demand.startable = demand.startable.min(wanted + shared);
            demand.pressing = demand.pressing.min(demand.startable);
        }
        demand
    }

    /// Whether a task that has a reserved thread would wait for an engaged one, in a pool of `threads`.
    #[inline]
    pub(super) fn lacks_reserved_thread(&self, threads: usize) -> bool {
        let lacking =
            |threads: usize, it: &Slot| threads.saturating_sub(it.engaged).min(it.load.runnable);
        self.reserved(lacking) > threads.saturating_sub(self.engaged)
    }

    // Whose turn it is.

    /// A workload that is to get the next free thread, as one of its own.
    #[inline]
    fn with_reserved_thread(&self) -> Option<WorkloadId> {
        let claims =
            |id, threads| self.load(id).busy < threads && self.slots[id].ready_at.is_some();
        Some(self.reserving.iter().find(|it| claims(it.0, it.1))?.0)
    }

    #[inline]
    fn has_shared_thread(&self, sizes: &Sizes) -> bool {
        self.reserving.is_empty()
            || self.engaged + self.reserved(|threads, it| threads.saturating_sub(it.engaged))
                < sizes.max
    }

    /// Whether adaptive growth lets one more of a workload's tasks start.
    fn may_grow(&self, slot: &Slot, sizes: &Sizes) -> bool {
        slot.load.startable > 0 || slot.load.runnable > 0 && self.total.busy < sizes.floor()
    }

    /// Whether an idle worker may take one of this workload's tasks now.
    #[inline]
    pub(super) fn may_start(&self, id: WorkloadId, sizes: &Sizes) -> bool {
        let slot = &self.slots[id];
        let has_own = slot.load.busy < slot.workload.config().reserved_threads;
        self.may_grow(slot, sizes) && (has_own || self.has_shared_thread(sizes))
    }

    /// Whether an idle worker would find a task.
    #[inline]
    pub(super) fn has_work(&self, sizes: &Sizes) -> bool {
        let Load {
            startable,
            runnable,
            busy,
            ..
        } = self.total;
        (startable > 0 || runnable > 0 && busy < sizes.floor()) && self.has_shared_thread(sizes)
            || self.with_reserved_thread().is_some()
    }

    /// Takes the turn of the next workload that can start a task of at least `lowest` priority.
    #[inline(always)]
    pub(super) fn take_turn(
        &mut self,
        lowest: Priority,
        sizes: &Sizes,
        now: Instant,
    ) -> Option<WorkloadId> {
        if !self.reserving.is_empty() {
            let claimant = self.with_reserved_thread();
            if claimant.is_some() || !self.has_shared_thread(sizes) {
                return claimant;
            }
        }
        for level in lowest.and_above() {
            // A workload that claims a share is in the ring too.
            if self.rings[level as usize].is_empty() {
                continue;
            }
            let mut next = None;
            if self.claimants[level as usize] > 0 {
                next = self.fairest(level, sizes, now);
            }
            if next.is_none() {
                next = self.next_in_ring(level, sizes, now);
            }
            if next.is_some() {
                return next;
            }
        }
        None
    }

    #[inline(never)]
    fn fairest(&mut self, level: Priority, sizes: &Sizes, now: Instant) -> Option<WorkloadId> {
        self.fair.refresh(&mut self.slots, now);
        let can_start = |it: &Slot| it.ready_at == Some(level) && self.may_grow(it, sizes);
        self.fair.first().filter(|&id| can_start(&self.slots[id]))
    }

    #[inline(always)]
    fn next_in_ring(&mut self, level: Priority, sizes: &Sizes, now: Instant) -> Option<WorkloadId> {
        let mut position = 0;
        loop {
            let id = *self.rings[level as usize].get(position)?;
            let slot = &self.slots[id];
            if slot.ready_at != Some(level) {
                self.slots[id].is_in_ring[level as usize] = false;
                self.rings[level as usize].remove(position);
            } else if self.may_grow(slot, sizes) {
                let ring = &mut self.rings[level as usize];
                if position + 1 < ring.len() {
                    match position {
                        0 => ring.pop_front(),
                        _ => ring.remove(position),
                    };
                    ring.push_back(id);
                }
                if self.sharing > 0 && self.claimants[level as usize] == 0 {
                    self.fair.forgive(&mut self.slots[id].account, now);
                }
                return Some(id);
            } else {
                position += 1;
            }
        }
    }

    /// A worker has taken a task that is expected to take so many seconds.
    #[inline(always)]
    pub(super) fn engage(&mut self, id: WorkloadId, estimate: f32, now: Instant) -> Engagement {
        let slot = &mut self.slots[id];
        let charge = (self.sharing > 0).then_some(Charge {
            weight: 1.0,
            estimate,
        });
        charge.inspect(|&charge| self.fair.start(&mut slot.account, charge, now));
        slot.engaged += 1;
        self.engaged += 1;
        Engagement(id, charge)
    }

    /// That worker has come back.
    #[inline(always)]
    pub(super) fn disengage(&mut self, Engagement(id, charge): Engagement, now: Instant) {
        let slot = &mut self.slots[id];
        charge.inspect(|&charge| self.fair.stop(&mut slot.account, charge, now));
        slot.engaged -= 1;
        self.engaged -= 1;
        if charge.is_some() || slot.workload.is_unused() {
            self.edit(id);
        }
    }

    // Figures.

    /// The figures of all workloads together, without those of the threads.
    pub(super) fn stats(&self) -> Stats {
        let mut stats = self.departed;
        (self.slots.0.iter()).for_each(|(id, _)| stats.add_tasks(&self[id].stats()));
        stats
    }

    pub(super) fn has_unreported(&self) -> bool {
        !self.unreported.is_empty() || !self.last_reports.is_empty()
    }

    /// The figures that have changed since the last call, without those of the threads.
    #[must_use]
    pub(super) fn take_reports(&mut self) -> Vec<(Arc<Telemetry>, Report)> {
        let mut reports = mem::take(&mut self.last_reports);
        for id in mem::take(&mut self.unreported) {
            if self.get(id).is_some() && !self.slots[id].is_reported {
                self.slots[id].is_reported = true;
                reports.push(report(&self[id]));
            }
        }
        reports
    }
}

fn report(workload: &Workload) -> (Arc<Telemetry>, Report) {
    let report = Report {
        stats: workload.stats(),
        queue_capacity: workload.config().queue_capacity,
        max_threads: 0,
    };
    (Arc::clone(workload.telemetry()), report)
}
