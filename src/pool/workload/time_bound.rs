//! The bound on a workload's queue that `max_wait` sets.

use std::time::Duration;

use super::pace::Pace;
use super::queue::Queue;
use super::{Applicant, Outbox};
use crate::priority::Priority;
use crate::sync::Instant;

/// It keeps the pace of each priority. A tenant's pace is kept with the tenant.
pub(super) struct TimeBound {
    max_wait: Duration,
    paces: [Pace; 3],
}

/// What a newcomer has ahead of it, besides what the queue shows.
#[derive(Clone, Copy)]
pub(super) struct Corrections {
    /// Its tenant's tasks that are on their way to the queue.
    pub(super) expected: usize,
    /// Queued tasks that threads are about to take.
    pub(super) leaving: usize,
}

impl TimeBound {
    /// The bound for a new setting, with what the `old` one has learned.
    pub(super) fn renew(old: Option<Box<Self>>, max_wait: Duration) -> Option<Box<Self>> {
        let paces = old.map(|old| old.paces).unwrap_or_default();
        (max_wait != Duration::MAX).then(|| Box::new(Self { max_wait, paces }))
    }

    pub(super) fn note_start(&mut self, level: Priority) {
        self.paces[level as usize].note_start();
    }

    /// Must follow every change to the workload.
    pub(super) fn observe(&mut self, queue: &Queue, running: usize, outbox: &mut Outbox<'_>) {
        for (level, pace) in Priority::ALL.into_iter().zip(&mut self.paces) {
            pace.observe(queue.startable_at(level), running, self.max_wait, || {
                outbox.now()
            });
        }
    }

    /// How many tasks are queued beyond the bound.
    pub(super) fn excess(&self, queue: &Queue, outbox: &mut Outbox<'_>) -> usize {
        let excess = |(level, pace): (Priority, &Pace)| match queue.startable_at(level) {
            0 => 0,
            tasks => tasks.saturating_sub(pace.capacity(self.max_wait, outbox.now()) as usize),
        };
        Priority::ALL.into_iter().zip(&self.paces).map(excess).sum()
    }

    /// Whether a newcomer can expect to start in time. Ahead of it are the higher priorities, and its
    /// own tenant's tasks of its own. Each of these uses up a part of `max_wait`.
    pub(super) fn admits(
        &self,
        queue: &Queue,
        applicant: Applicant,
        corrections: Corrections,
    ) -> bool {
        let Corrections {
            expected,
            mut leaving,
        } = corrections;
        let (own, mut now, mut used) = (queue.level_for(applicant.priority), None, 0.0);
        for level in own.and_above() {
            let (ahead, tenants_pace) = match queue.tagged() {
                Some(tagged) if level == own => tagged.backlog_of(applicant.tenant, level),
                None if level == own && applicant.tenant.is_some() => (0, None),
                _ => (queue.startable_at(level), None),
            };
            let ahead = ahead + if level == own { expected } else { 0 };
            let staying = ahead.saturating_sub(leaving);
            leaving = leaving.saturating_sub(ahead);
            if staying > 0 {
                let now = *now.get_or_insert_with(Instant::now);
                let paces = tenants_pace
                    .into_iter()
                    .chain([&self.paces[level as usize]]);
                let capacities = paces.map(|pace| pace.capacity(self.max_wait, now));
                used += staying as f64 / capacities.fold(f64::INFINITY, f64::min);
            }
        }
        used <= 1.0
    }
}
