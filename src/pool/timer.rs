//! Things to do at a time, in order. Setting and removing one are logarithmic, and exact.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;

use super::workload::Key;
use crate::sync::{Deadline, Instant, thread};
use crate::task::{AlarmKey, Runnable};

pub(super) enum Alarm {
    /// A scheduled task joins the line.
    Due(Key, Arc<dyn Runnable>),
    /// A task that has not started expires. Its workload's queue does not watch it.
    Expire(Key, Arc<dyn Runnable>),
    /// A future stops waiting for a place.
    Wake(Waker),
    Chore(Chore),
}

/// An alarm of which there is at most one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Chore {
    /// The oldest tasks of a workload may have expired, or places handed to its line lapsed.
    Review(Key),
    /// A thread that could not start is tried again.
    Respawn,
    /// An adaptive pool is sampled.
    Sample,
    /// Runs that take too long are reported.
    Watch,
    /// Figures go to the probes.
    Tick,
}

#[derive(Default)]
pub(super) struct Timer {
    last_serial: u64,
    alarms: BTreeMap<AlarmKey, Alarm>,
    chores: BTreeMap<Chore, AlarmKey>,
    thread: Option<thread::Thread>,
    /// When the thread looks next, without being woken.
    wakes_at: Deadline,
}

impl Timer {
    pub(super) fn is_started(&self) -> bool {
        self.thread.is_some()
    }

    pub(super) fn start(&mut self, thread: thread::Thread) {
        self.thread = Some(thread);
    }

    pub(super) fn wake(&self) {
        self.thread.iter().for_each(thread::Thread::unpark);
    }

    pub(super) fn insert(&mut self, at: Instant, alarm: Alarm) -> AlarmKey {
        if self.wakes_at.is_none_or(|wakes_at| at < wakes_at) {
            self.wakes_at = Some(at);
            self.wake();
        }
        self.last_serial += 1;
        self.alarms.insert((at, self.last_serial), alarm);
        (at, self.last_serial)
    }

    #[must_use]
    pub(super) fn remove(&mut self, key: AlarmKey) -> Option<Alarm> {
        self.alarms.remove(&key)
    }

    /// Has `chore` done no later than `at`.
    pub(super) fn request(&mut self, chore: Chore, at: Instant) {
        if self.time_of(chore).is_none_or(|set| at < set) {
            self.withdraw(chore);
            let key = self.insert(at, Alarm::Chore(chore));
            self.chores.insert(chore, key);
        }
    }

    pub(super) fn withdraw(&mut self, chore: Chore) {
        if let Some(key) = self.chores.remove(&chore) {
            self.alarms.remove(&key);
        }
    }

    pub(super) fn time_of(&self, chore: Chore) -> Deadline {
        self.chores.get(&chore).map(|&(at, _)| at)
    }

    /// The first alarm if its time has come, or else when the thread is to look again.
    pub(super) fn pop(&mut self, now: Instant) -> Result<Alarm, Deadline> {
        match self.alarms.first_entry() {
            Some(first) if first.key().0 <= now => {
                if let Alarm::Chore(chore) = first.get() {
                    self.chores.remove(chore);
                }
                Ok(first.remove())
            }
            first => {
                self.wakes_at = first.map(|first| first.key().0);
                Err(self.wakes_at.filter(|&at| at < Instant::NEVER))
            }
        }
    }

    /// Removes the scheduled tasks, in order, each with its time.
    pub(super) fn take_scheduled(&mut self) -> Vec<(Instant, Key, Arc<dyn Runnable>)> {
        let mut scheduled = Vec::new();
        self.alarms.retain(|&(at, _), alarm| match alarm {
            Alarm::Due(key, task) => {
                scheduled.push((at, *key, Arc::clone(task)));
                false
            }
            _ => true,
        });
        scheduled
    }

    /// Removes what is left at termination.
    pub(super) fn take_all(&mut self) -> Vec<Alarm> {
        self.chores.clear();
        std::mem::take(&mut self.alarms).into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_chore_rings_once_at_the_earliest_time_asked_for() {
        let (mut timer, start) = (Timer::default(), Instant::now());
        let after = |seconds| start.saturating_add(Duration::from_secs(seconds));
        for seconds in [5, 2, 9] {
            timer.request(Chore::Tick, after(seconds));
        }
        assert_eq!(timer.pop(after(1)).err(), Some(Some(after(2))));
        assert!(matches!(timer.pop(after(2)), Ok(Alarm::Chore(Chore::Tick))));
        assert_eq!(timer.pop(after(10)).err(), Some(None));
    }
}
