//! Things to do at a time, in order. Setting and removing one are logarithmic, and exact.

use std::collections::BTreeSet;
use std::mem;

use crate::sync::{Deadline, Instant};
use crate::task::{EntryId, WorkloadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Alarm {
    /// A task is due or expires, or its submitter stops waiting in line.
    Task(WorkloadId, EntryId),
    /// Something in a workload lapses, or becomes urgent.
    Review(WorkloadId),
    Chore(Chore),
    /// The waker with this index is woken.
    Wake(u32),
}

/// An alarm of which there is at most one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Chore {
    /// A thread that could not start is tried again.
    Respawn,
    /// An adaptive pool is sampled.
    Sample,
    /// Runs that take too long are reported.
    Watch,
    /// Figures go to the probes.
    Report,
}

#[derive(Default)]
pub(super) struct Timers {
    alarms: BTreeSet<(Instant, Alarm)>,
    chores: [Deadline; 4],
    /// When the timer's thread looks next, unless it is woken.
    wakes_at: Deadline,
    /// That has moved forward since the thread last looked.
    is_moved: bool,
}

impl Timers {
    /// Moves an alarm, where `None` is not set.
    #[inline]
    pub(super) fn reset(&mut self, alarm: Alarm, from: Deadline, to: Deadline) {
        from.map(|at| self.alarms.remove(&(at, alarm)));
        if let Some(at) = to {
            self.alarms.insert((at, alarm));
            if self.wakes_at.is_none_or(|wakes_at| at < wakes_at) {
                (self.wakes_at, self.is_moved) = (to, true);
            }
        }
    }

    /// Has `chore` done no later than `at`.
    #[inline]
    pub(super) fn request(&mut self, chore: Chore, at: Instant) {
        let set = self.time_of(chore);
        if set.is_none_or(|set| at < set) {
            self.reset(Alarm::Chore(chore), set, Some(at));
            self.chores[chore as usize] = Some(at);
        }
    }

    pub(super) fn time_of(&self, chore: Chore) -> Deadline {
        self.chores[chore as usize]
    }

    pub(super) fn wakes_at(&self) -> Deadline {
        self.wakes_at
    }

    /// Whether the timer's thread has to be woken.
    pub(super) fn take_moved(&mut self) -> bool {
        mem::take(&mut self.is_moved)
    }

    /// The first alarm and its time, if that has come.
    pub(super) fn pop(&mut self, now: Instant) -> Option<(Instant, Alarm)> {
        self.alarms.first().filter(|first| first.0 <= now)?;
        let first = self.alarms.pop_first()?;
        if let Alarm::Chore(chore) = first.1 {
            self.chores[chore as usize] = None;
        }
        Some(first)
    }

    /// Takes out the tasks' alarms whose time has come.
    pub(super) fn take_task_alarms(&mut self, now: Instant) -> Vec<(Instant, Alarm)> {
        let due = self.alarms.iter().take_while(|it| it.0 <= now).copied();
        let due = Vec::from_iter(due.filter(|it| matches!(it.1, Alarm::Task(..))));
        due.iter().for_each(|it| _ = self.alarms.remove(it));
        due
    }

    pub(super) fn forget_sleep(&mut self) {
        self.wakes_at = None;
    }

    /// When the thread is to look again.
    pub(super) fn go_to_sleep(&mut self) -> Deadline {
        self.wakes_at = self.alarms.first().map(|first| first.0);
        self.is_moved = false;
        self.wakes_at.filter(|&at| at < Instant::NEVER)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_chore_rings_once_at_the_earliest_time_asked_for() {
        let mut timers = Timers::default();
        let after = |seconds| Instant::START + Duration::from_secs(seconds);
        for seconds in [5, 2, 9] {
            timers.request(Chore::Report, after(seconds));
        }
        assert_eq!(
            (timers.pop(after(1)), timers.go_to_sleep()),
            (None, Some(after(2)))
        );
        assert_eq!(
            timers.pop(after(2)),
            Some((after(2), Alarm::Chore(Chore::Report)))
        );
        assert_eq!((timers.pop(after(10)), timers.go_to_sleep()), (None, None));
    }
}
