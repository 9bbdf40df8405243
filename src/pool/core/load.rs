//! What workloads ask of the threads.

/// One workload's demand, or the sum of all. The sum is kept as the parts change.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Load {
    /// Tasks that are queued, running or suspended.
    pub(super) tasks: usize,
    /// Workers that are running them.
    pub(super) busy: usize,
    /// Queued tasks that their limits would let start now.
    pub(super) runnable: usize,
    /// Those of them that adaptive growth would let start now.
    pub(super) startable: usize,
    /// Those of them that get a thread in a pool that queues first: they are of high priority, have a
    /// reserved thread, are beyond the queue's bound or are short of time.
    pub(super) pressing: usize,
    /// Workloads that have a busy worker or a runnable task.
    pub(super) active: usize,
}

impl Load {
    /// One of the parts of this sum has changed.
    #[inline(always)]
    pub(super) fn replace(&mut self, old: &Self, new: &Self) {
        self.tasks = self.tasks + new.tasks - old.tasks;
        self.busy = self.busy + new.busy - old.busy;
        self.runnable = self.runnable + new.runnable - old.runnable;
        self.startable = self.startable + new.startable - old.startable;
        self.pressing = self.pressing + new.pressing - old.pressing;
        self.active = self.active + new.active - old.active;
    }
}
