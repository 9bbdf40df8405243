//! A pool's workloads, and what is kept about them as they change: the sum of their loads, which are
//! ready, and which have figures to report. Nothing here visits them all on a task's path.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use slab::Slab;

use super::ready::Ready;
use super::reservations::Reservations;
use super::shares::Shares;
use crate::config::WorkloadConfig;
use crate::pool::telemetry::{Report, Telemetry};
use crate::pool::workload::{Key, Load, Notice, Outbox, Pending, WorkloadState};
use crate::priority::Priority;
use crate::stats::Stats;
use crate::task::{Tag, Task};

#[derive(Default)]
pub(in crate::pool) struct Workloads {
    slots: Slab<Box<Slot>>,
    sum: Load,
    ready: Ready,
    /// Some workload sets shares or reserves threads. Otherwise the next three are not kept.
    is_divided: bool,
    shares: Shares,
    reservations: Reservations,
    /// The sum, as the reservations leave it.
    allowed: Load,
    pending: Pending,
    /// What the workloads that are gone had counted.
    departed: Stats,
    /// Those with a probe that have changed since the last report.
    changed: Vec<Key>,
    /// The last figures of those with a probe that are gone.
    last_reports: Vec<(Arc<Telemetry>, Report)>,
}

struct Slot {
    state: WorkloadState,
    load: Load,
    /// The level at which it can start a task.
    ready_at: Option<Priority>,
    /// It has a probe, and that has its latest figures.
    reported: bool,
    stream: Option<Stream>,
}

/// What an inbox's lease accepts for a workload.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stream {
    Untagged,
    /// Tasks with tenants and order keys too, which may go ahead of those that are queued.
    Tagged,
}

impl Workloads {
    pub(in crate::pool) fn insert(&mut self, state: WorkloadState) -> Key {
        self.slots.insert(Box::new(Slot {
            reported: state.telemetry().has_probe(),
            state,
            load: Load::default(),
            ready_at: None,
            stream: None,
        }))
    }

    /// Removes a workload if it is unused. It is to be dropped with no lock held.
    #[must_use]
    pub(in crate::pool) fn remove(&mut self, key: Key) -> Option<WorkloadState> {
        self.slots.get(key).filter(|slot| slot.state.is_unused())?;
        let state = self.slots.remove(key).state;
        self.shares.remove(key);
        self.reservations.update(key, 0, &Load::default());
        self.review_division();
        self.departed.add_tasks(&state.stats());
        if state.telemetry().has_probe() {
            self.last_reports.push(state.report());
        }
        Some(state)
    }

    #[inline]
    pub(in crate::pool) fn get(&self, key: Key) -> &WorkloadState {
        &self.slots[key].state
    }

    pub(in crate::pool) fn contains(&self, key: Key) -> bool {
        self.slots.contains(key)
    }

    pub(in crate::pool) fn keys(&self) -> Vec<Key> {
        self.slots.iter().map(|(key, _)| key).collect()
    }

    pub(in crate::pool) fn load(&self, key: Key) -> Load {
        self.slots[key].load
    }

    /// What all workloads together ask of the threads.
    #[inline]
    pub(in crate::pool) fn total(&self) -> &Load {
        if self.is_divided {
            &self.allowed
        } else {
            &self.sum
        }
    }

    /// Whether shares or reservations have a say in every start of a task.
    #[inline]
    pub(in crate::pool) fn is_divided(&self) -> bool {
        self.is_divided
    }

    /// Whether the reservations let an idle thread run a task of this workload.
    pub(in crate::pool) fn may_use_thread(&self, key: Key) -> bool {
        self.reservations.allow(key)
    }

    /// The same, once the workers that are between tasks have come back.
    pub(in crate::pool) fn may_use_thread_soon(&self, key: Key) -> bool {
        self.reservations.will_allow(key, &self.sum)
    }

    /// Whether an idle thread could start some task now.
    pub(in crate::pool) fn has_startable(&self) -> bool {
        self.reservations.claimant().is_some()
            || self.has_runnable() && self.reservations.allow_any()
    }

    /// Whether a task that has a reserved thread would wait for an engaged one, in a pool of `threads`.
    pub(in crate::pool) fn lacks_reserved_thread(&self, threads: usize) -> bool {
        self.reservations.want_more_than(threads)
    }

    /// A worker has taken a task. It counts against the reservations until it is `disengage`d.
    #[inline]
    pub(in crate::pool) fn engage(&mut self, key: Key) {
        self.reservations.engage(key);
    }

    #[inline]
    pub(in crate::pool) fn disengage(&mut self, key: Key) {
        self.reservations.disengage(key);
    }

    /// Each workload that reserves threads, and how many.
    pub(in crate::pool) fn reservations(&self) -> impl Iterator<Item = (Key, usize)> {
        self.reservations.iter()
    }

    /// Returns the workload's old settings, to drop with no lock held.
    #[must_use]
    pub(super) fn configure(
        &mut self,
        key: Key,
        config: WorkloadConfig,
        max_threads: usize,
    ) -> WorkloadConfig {
        let had_shares = !self.shares.is_empty();
        self.shares.set(key, config.shares);
        self.reservations.set_max_threads(max_threads);
        self.is_divided = true;
        let old = self.update(key, |workload, outbox| {
            let old = workload.configure(config, outbox);
            workload.fit_to(max_threads);
            old
        });
        if !had_shares && !self.shares.is_empty() {
            self.keys().into_iter().for_each(|key| self.touch(key));
        }
        old
    }

    fn review_division(&mut self) {
        self.is_divided = !self.shares.is_empty() || !self.reservations.is_empty();
        self.allowed = match self.reservations.is_empty() {
            true => self.sum,
            false => self.reservations.apply_to(&self.sum),
        };
    }

    /// The one way to change a workload.
    #[inline(always)]
    pub(in crate::pool) fn update<R>(
        &mut self,
        key: Key,
        change: impl FnOnce(&mut WorkloadState, &mut Outbox<'_>) -> R,
    ) -> R {
        let slot = &mut *self.slots[key];
        let mut outbox = Outbox::new(key, slot.stream.is_some(), &mut self.pending);
        let result = change(&mut slot.state, &mut outbox);
        self.settle(key);
        result
    }

    #[inline(never)]
    fn settle(&mut self, key: Key) {
        let slot = &mut *self.slots[key];
        let mut outbox = Outbox::new(key, slot.stream.is_some(), &mut self.pending);
        let load = slot.state.settle(&mut outbox);
        self.sum.replace(&slot.load, &load);
        slot.load = load;
        let ready_at = (load.runnable > 0).then(|| slot.state.top()).flatten();
        if mem::replace(&mut slot.ready_at, ready_at) != ready_at {
            ready_at.inspect(|&level| self.ready.list(key, level));
        }
        if slot.reported {
            slot.reported = false;
            self.changed.push(key);
            self.pending.notices.push(Notice::Changed);
        }
        if self.is_divided {
            self.settle_division(key);
        }
    }

    #[cold]
    fn settle_division(&mut self, key: Key) {
        let Slot {
            state,
            load,
            ready_at,
            ..
        } = &*self.slots[key];
        (self.reservations).update(key, state.config().reserved_threads, load);
        if !self.shares.is_empty() {
            self.shares.update(key, *ready_at, state.threads_by_level());
        }
        self.review_division();
    }

    /// Notes a change to the figures that a workload reports but does not own.
    pub(in crate::pool) fn touch(&mut self, key: Key) {
        self.update(key, |_, _| ());
    }

    pub(super) fn set_stream(&mut self, key: Key, stream: Option<Stream>) {
        self.slots[key].stream = stream;
    }

    /// Whether every task in a workload's inbox has others ahead of it.
    #[inline]
    pub(super) fn has_backlog(&self, key: Key) -> bool {
        let slot = &self.slots[key];
        slot.stream != Some(Stream::Tagged) && slot.state.has_backlog()
    }

    /// The workload whose turn it is, among those that can start a task of at least `floor`.
    #[inline(always)]
    pub(super) fn first_ready(&mut self, floor: Priority) -> Option<(Key, Priority)> {
        let turn = self.next_turn(floor)?;
        if self.is_divided {
            self.overrule(turn)
        } else {
            Some(turn)
        }
    }

    #[inline(always)]
    fn next_turn(&mut self, floor: Priority) -> Option<(Key, Priority)> {
        let slots = &self.slots;
        let can_start = |key, level| slots.get(key).is_some_and(|it| it.ready_at == Some(level));
        self.ready.first(floor, can_start)
    }

    /// What reservations and shares make of a workload's turn.
    #[cold]
    fn overrule(&self, (key, level): (Key, Priority)) -> Option<(Key, Priority)> {
        if let Some(claimant) = self.reservations.claimant() {
            return Some((claimant, self.slots[claimant].ready_at?));
        }
        let key = self.shares.first(level).unwrap_or(key);
        self.may_use_thread(key).then_some((key, level))
    }

    /// Claims and starts the next task of at least `floor`, and puts it `into` an empty slot.
    #[inline(always)]
    pub(super) fn start_next(&mut self, floor: Priority, into: &mut Option<Task>) -> Option<Key> {
        let (key, level) = self.first_ready(floor)?;
        self.ready.rotate(key, level);
        if self.is_divided {
            self.shares.starting(key, level);
        }
        self.update(
            key,
            #[inline(always)]
            |workload, outbox| workload.start_next(level, false, into, outbox),
        );
        Some(key)
    }

    /// Whether some task waits only for a thread, reserved or not.
    pub(in crate::pool) fn has_runnable(&self) -> bool {
        self.sum.runnable > 0
    }

    /// Whether a running task of this workload would be the next to start, if it were queued again.
    pub(super) fn is_uncontested(&self, key: Key) -> bool {
        !self.has_runnable() && !self.is_divided && self.get(key).is_unobstructed()
    }

    /// Claims such a task, and starts it with no worker of its own.
    pub(in crate::pool) fn start_nested(&mut self) -> Option<(Key, Task)> {
        let (key, level) = self.next_turn(Priority::Low)?;
        self.ready.rotate(key, level);
        let mut task = None;
        self.update(key, |it, outbox| {
            it.start_next(level, true, &mut task, outbox)
        });
        Some((key, task?))
    }

    /// Swaps the queue whose turn it is into `tasks`, if every turn would be its own.
    #[inline]
    pub(super) fn lend_queue(&mut self, tasks: &mut VecDeque<Task>) -> Option<(Key, Priority)> {
        if self.sum.runnable < 2 || self.is_divided {
            return None;
        }
        let (key, level) = self.first_ready(Priority::Low)?;
        let slot = &mut self.slots[key];
        let is_alone = !self.ready.is_contested(level) && slot.stream != Some(Stream::Tagged);
        let is_lent = is_alone && slot.state.lend_queue(level, tasks);
        is_lent.then_some((key, level))
    }

    /// From now on new tasks are held back, or else no longer.
    pub(in crate::pool) fn hold_back(&mut self, on: bool) {
        self.admit_held_back();
        self.pending.held_back = on.then(Vec::new);
    }

    pub(super) fn holds_back(&self) -> bool {
        self.pending.held_back.is_some()
    }

    /// The woken future that has the turn of `order`, if it is held back.
    pub(in crate::pool) fn held_back_with_turn(&self, key: Key, order: Tag) -> Option<&Task> {
        let held_back = self.pending.held_back.iter().flatten();
        (held_back.filter(|it| it.0 == key).map(|it| &it.1))
            .find(|task| task.has_paused() && task.options().footprint().order == Some(order))
    }

    /// For a caller that looks for a particular task.
    #[inline]
    pub(in crate::pool) fn admit_held_back(&mut self) {
        // Admitting one can give a place to a due task, which is then held back in its turn.
        while let Some(tasks) = self.pending.held_back.as_mut().filter(|it| !it.is_empty()) {
            for (key, task) in mem::take(tasks) {
                self.update(key, |workload, outbox| workload.admit(task, outbox));
            }
        }
    }

    #[inline]
    pub(in crate::pool) fn has_notices(&self) -> bool {
        !self.pending.notices.is_empty()
    }

    #[must_use]
    pub(in crate::pool) fn take_notices(&mut self) -> Vec<Notice> {
        mem::take(&mut self.pending.notices)
    }

    /// The figures of all workloads together, without those of the threads.
    pub(in crate::pool) fn stats(&self) -> Stats {
        let mut stats = self.departed;
        (self.slots.iter()).for_each(|(_, slot)| stats.add_tasks(&slot.state.stats()));
        stats
    }

    /// The figures that have changed since the last call, without those of the threads.
    #[must_use]
    pub(in crate::pool) fn take_reports(&mut self) -> Vec<(Arc<Telemetry>, Report)> {
        let mut reports = mem::take(&mut self.last_reports);
        for key in mem::take(&mut self.changed) {
            if let Some(slot) = self.slots.get_mut(key).filter(|slot| !slot.reported) {
                slot.reported = true;
                reports.push(slot.state.report());
            }
        }
        reports
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::{Extras, Footprint, Outcome};

    fn add(workloads: &mut Workloads, limit: Option<usize>, tasks: usize) -> Key {
        let key = workloads.insert(WorkloadState::new(Telemetry::new(None, None)));
        workloads.update(key, |workload, outbox| {
            let config = WorkloadConfig {
                max_concurrency: limit,
                ..WorkloadConfig::default()
            };
            _ = workload.configure(config, outbox);
            workload.fit_to(8);
            (0..tasks).for_each(|_| workload.push(Task::bare(|| (), Extras::default()), outbox));
        });
        key
    }

    #[test]
    fn a_workload_at_its_limit_asks_for_no_thread_and_gets_no_turn() {
        let mut workloads = Workloads::default();
        let (serial, free) = (
            add(&mut workloads, Some(1), 3),
            add(&mut workloads, None, 2),
        );
        assert_eq!(
            (workloads.total().tasks, workloads.total().runnable),
            (5, 3)
        );
        let turns = std::iter::from_fn(|| workloads.start_next(Priority::Low, &mut None));
        assert_eq!(turns.collect::<Vec<_>>(), [serial, free, free]);
        assert_eq!((workloads.total().busy, workloads.total().runnable), (3, 0));
        workloads.update(serial, |it, _| {
            it.finish(&Footprint::PLAIN, false, Outcome::Returned)
        });
        assert_eq!(
            workloads.first_ready(Priority::Low),
            Some((serial, Priority::Normal))
        );
    }

    #[test]
    fn a_workload_goes_only_with_its_last_task_and_stays_in_the_totals() {
        let mut workloads = Workloads::default();
        let key = add(&mut workloads, None, 1);
        assert!(
            workloads.start_next(Priority::Low, &mut None).is_some()
                && workloads.remove(key).is_none()
        );
        workloads.update(key, |it, _| {
            it.finish(&Footprint::PLAIN, false, Outcome::Returned)
        });
        assert!(workloads.remove(key).is_some());
        assert_eq!(workloads.stats().completed, 1);
    }
}
