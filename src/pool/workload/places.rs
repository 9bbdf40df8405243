//! The count of a workload's places: its bound, and the source of its gauges.

/// Counts are signed, because a task in a deque can be counted out by a joiner or a cancel before
/// the deque's owner has reported it in.
#[derive(Default)]
pub(super) struct Places {
    capacity: i64,
    /// The capacity, plus how many tasks may run at once.
    limit: i64,
    queued: i64,
    /// Those of the queued tasks that are in deques.
    local: i64,
    running: i64,
    /// Running tasks that have no worker of their own.
    nested: i64,
    /// Futures that wait to be woken.
    suspended: i64,
    /// Places that are set aside for permits.
    permits: i64,
    /// Places that are set aside for leases.
    leased: i64,
}

/// Beyond any real count, and small enough that sums of it do not overflow.
const UNBOUNDED: usize = (i64::MAX >> 2) as usize;

#[inline]
fn clamp(count: i64) -> usize {
    usize::try_from(count.max(0)).unwrap_or(usize::MAX)
}

impl Places {
    /// `width` is how many tasks may run at once.
    pub(super) fn resize(&mut self, capacity: usize, width: usize) {
        self.capacity = capacity.min(UNBOUNDED) as i64;
        self.limit = self.capacity + width as i64;
    }

    #[inline]
    pub(super) fn free(&self) -> usize {
        // Tasks that run above a lowered maximum hold no place. Rather than count them, note that
        // however many run, a queue with a free slot has room.
        let waiting = self.queued + self.suspended + self.permits + self.leased;
        clamp((self.limit - self.running).max(self.capacity - self.nested) - waiting)
    }

    /// How many places are free however the running tasks are counted.
    pub(super) fn surely_free(&self) -> usize {
        clamp(self.limit - self.running - self.queued - self.suspended - self.permits - self.leased)
    }

    pub(super) fn limit(&self) -> usize {
        clamp(self.limit)
    }

    /// How many queued tasks there are beyond the queue's capacity.
    #[inline]
    pub(super) fn beyond_capacity(&self) -> usize {
        clamp(self.queued() as i64 - self.capacity)
    }

    /// How many slots of the queue stay free even if every suspended future is woken.
    pub(super) fn free_slots(&self) -> usize {
        clamp(self.capacity - self.queued - self.suspended - self.leased)
    }

    #[inline]
    pub(super) fn queued(&self) -> usize {
        clamp(self.queued - self.local.min(0))
    }

    #[inline]
    pub(super) fn running(&self) -> usize {
        clamp(self.running)
    }

    /// The workers that its running tasks occupy.
    #[inline]
    pub(super) fn threads(&self) -> usize {
        clamp(self.running - self.nested)
    }

    #[inline]
    pub(super) fn suspended(&self) -> usize {
        clamp(self.suspended)
    }

    pub(super) fn add_suspended(&mut self, tasks: i64) {
        self.suspended += tasks;
    }

    pub(super) fn permits(&self) -> usize {
        clamp(self.permits)
    }

    #[inline]
    pub(super) fn add_queued(&mut self, tasks: i64) {
        self.queued += tasks;
    }

    pub(super) fn add_local(&mut self, tasks: i64) {
        self.queued += tasks;
        self.local += tasks;
    }

    #[inline]
    pub(super) fn add_running(&mut self, tasks: i64, nested: bool) {
        self.running += tasks;
        self.nested += if nested { tasks } else { 0 };
    }

    pub(super) fn add_permits(&mut self, places: i64) {
        self.permits += places;
    }

    pub(super) fn add_leased(&mut self, places: i64) {
        self.leased += places;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_permits_and_leases_each_hold_a_place() {
        let mut places = Places::default();
        places.resize(3, 2);
        places.add_running(2, false);
        places.add_queued(1);
        places.add_permits(1);
        assert_eq!(places.free(), 1);
        places.add_leased(1);
        assert_eq!(places.free(), 0);
    }

    #[test]
    fn tasks_above_a_lowered_maximum_leave_the_queue_its_room() {
        let mut places = Places::default();
        places.resize(3, 1);
        places.add_running(8, false);
        assert_eq!((places.free(), places.surely_free()), (3, 0));
    }
}
