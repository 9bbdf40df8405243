//! Whether a workload has a place for a task.
//!
//! The bound is a count of *places*: the queue's capacity, plus how many tasks may run at once. A
//! queued task, a running task, a suspended future and an unused permit each hold one.

mod line;
mod max_wait;

use std::time::Duration;

pub(super) use line::{Line, Waiter};
pub(super) use max_wait::{Supply, TimeBound};

use super::queue::{Flag, Phase, Queue};
use crate::error::{Overload, Refusal};
use crate::priority::Priority;
use crate::sync::{Deadline, Instant};
use crate::task::{EntryId, OrderKey, Source, TenantId};

/// With more tenants than this, their halving of the free places leaves a light one too few.
const CROWD: usize = 8;
/// A tenant of a crowd is heavy if it has taken this part of a share.
const HEAVY: f64 = 0.7;
/// The part of the places that the heavy tenants of a crowd leave free.
const KEPT_FOR_LIGHT: usize = 8;

/// What decides whether there is a place for a task. A permit asks as a plain task does.
#[derive(Clone, Copy)]
pub(crate) struct Applicant {
    pub(crate) tenant: Option<TenantId>,
    pub(super) key: Option<OrderKey>,
    pub(super) level: Priority,
    pub(super) source: Option<Source>,
    pub(super) is_subtask: bool,
}

impl Applicant {
    pub(super) fn of(queue: &Queue, id: EntryId) -> Self {
        Self {
            tenant: queue.tenant(id).id(),
            key: queue.key(id),
            level: queue.level(id),
            source: queue.source(id),
            is_subtask: queue[id].is(Flag::Subtask),
        }
    }
}

/// How many newcomers in a row are sure to find a place, if nothing else takes one meanwhile.
#[derive(Clone, Copy, Default)]
pub(crate) struct Allowance {
    pub(crate) tasks: usize,
    /// It holds only for tasks of this kind.
    pub(crate) kind: Option<usize>,
    /// It holds only until then.
    pub(crate) until: Deadline,
}

#[derive(Default)]
pub(super) struct Places {
    capacity: usize,
    /// How many tasks may run at once.
    width: usize,
    permits: usize,
    time_bound: Option<Box<TimeBound>>,
}

impl Places {
    pub(super) fn configure(&mut self, capacity: usize, width: usize, max_wait: Duration) {
        // This is beyond any real count, and small enough that sums of it do not overflow.
        (self.capacity, self.width) = (capacity.min(usize::MAX / 4), width);
        match max_wait {
            Duration::MAX => self.time_bound = None,
            time => self.time_bound.get_or_insert_default().set(time),
        }
    }

    pub(super) fn total(&self) -> usize {
        self.capacity + self.width
    }

    pub(super) fn width(&self) -> usize {
        self.width
    }

    pub(super) fn permits(&self) -> usize {
        self.permits
    }

    pub(super) fn add_permit(&mut self) {
        self.permits += 1;
    }

    pub(super) fn remove_permit(&mut self) {
        self.permits -= 1;
    }

    pub(super) fn time_bound(&mut self) -> Option<&mut TimeBound> {
        self.time_bound.as_deref_mut()
    }

    pub(super) fn has_time_bound(&self) -> bool {
        self.time_bound.is_some()
    }

    /// The places that are held, other than by running tasks.
    fn waiting(&self, queue: &Queue) -> usize {
        queue.queued() + queue.count(Phase::Suspended) + queue.count(Phase::Granted) + self.permits
    }

    /// `busy` is how many of the running tasks have a worker of their own.
    #[inline]
    pub(super) fn free(&self, queue: &Queue, busy: usize) -> usize {
        // Workers above a lowered maximum take no place from the queue.
        let running = queue.count(Phase::Running) - busy.saturating_sub(self.width);
        self.total().saturating_sub(running + self.waiting(queue))
    }

    /// How many more places are held than there are.
    pub(super) fn overdraft(&self, queue: &Queue) -> usize {
        (queue.count(Phase::Running) + self.waiting(queue)).saturating_sub(self.total())
    }

    /// How many queued tasks there are beyond the queue's capacity.
    pub(super) fn beyond_capacity(&self, queue: &Queue) -> usize {
        queue.queued().saturating_sub(self.capacity)
    }

    /// How many slots of the queue stay free even if every suspended future is woken.
    pub(super) fn free_slots(&self, queue: &Queue) -> usize {
        self.capacity.saturating_sub(self.waiting(queue))
    }

    /// Whether a newcomer can take one of the `free` places.
    pub(super) fn check(
        &self,
        queue: &Queue,
        applicant: &Applicant,
        free: usize,
        supply: impl FnOnce() -> Supply,
        now: Instant,
    ) -> Result<(), Refusal> {
        let tenants = queue.tenants();
        let tenant = tenants.find(applicant.tenant).map(|it| tenants.get(it));
        // A tenant leaves as many places free as it has waiting, so a flood never takes the last.
        let kept = tenant.filter(|it| it.id().is_some()).map_or(0, |it| {
            let standing = || tenants.standing(tenant, now);
            let is_heavy =
                tenants.active() > CROWD && standing().map_or(it.waiting() > 0, |it| it > HEAVY);
            it.waiting()
                .max(if is_heavy { self.kept_for_light() } else { 0 })
        });
        if free <= kept {
            let overload = if free == 0 {
                Overload::Capacity
            } else {
                Overload::Tenant
            };
            let price = queue.price(tenants.find(applicant.tenant), applicant.source);
            // Nothing says when a permit or a suspended future will give up its place.
            let running = queue.count(Phase::Running).max(queue.queued().min(1));
            let seconds = (kept + 1 - free) as f64 * f64::from(price) / running as f64;
            let known = Some(seconds).filter(|_| queue.costs().is_known());
            return Err(Refusal::after(overload, known.unwrap_or(f64::INFINITY)));
        }
        match &self.time_bound {
            Some(bound) => bound.check(queue, applicant, tenant, supply(), now),
            None => Ok(()),
        }
    }

    fn kept_for_light(&self) -> usize {
        self.capacity / KEPT_FOR_LIGHT
    }

    /// What `check` is sure to allow from `now` on, whatever the tasks' tenants and keys.
    pub(super) fn allowance(
        &self,
        queue: &Queue,
        free: usize,
        source: Source,
        now: Instant,
    ) -> Allowance {
        // Each newcomer takes a free place and may add to a tenant's, so it narrows the gap by two.
        let kept = queue.tenants().named_entries() + self.kept_for_light();
        let mut allowance = Allowance {
            tasks: free.saturating_sub(kept) / 2,
            ..Allowance::default()
        };
        if let Some(bound) = &self.time_bound {
            // Half of the least budget is for the work, on one thread, and half for standing still.
            let budget = max_wait::LEAST * bound.seconds() / 2.0;
            let queued: f64 = queue.backlog().iter().map(|it| it.seconds).sum();
            let price = queue.costs().at_most(source).unwrap_or(f32::INFINITY);
            allowance.tasks = allowance
                .tasks
                .min(((budget - queued) / f64::from(price)) as usize);
            let since = queue.waiting_since().unwrap_or(now);
            allowance.until = Some(since + Duration::from_secs_f64(budget.min(1.0)));
            allowance.kind = Some(source.kind());
        }
        allowance
    }
}
