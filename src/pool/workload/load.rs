//! What workloads ask of the threads.

/// One workload's demand, or the sum of all. The sum is kept as the parts change.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::pool) struct Load {
    /// Tasks that are queued, running or suspended.
    pub(in crate::pool) tasks: usize,
    pub(in crate::pool) suspended: usize,
    /// Workers that are running them.
    pub(in crate::pool) busy: usize,
    /// Queued tasks that their limit would let start now.
    pub(in crate::pool) runnable: usize,
    /// Those of them that get a thread under any growth order: they are of high priority, or one
    /// is reserved for them.
    pub(in crate::pool) urgent: usize,
    /// Those of them that are urgent or beyond the queue's bound.
    pub(in crate::pool) pressing: usize,
}

impl Load {
    /// How many of `threads` have no task.
    #[inline]
    pub(in crate::pool) fn free_of(&self, threads: usize) -> usize {
        threads.saturating_sub(self.busy)
    }

    /// One of the parts of this sum has changed.
    #[inline]
    pub(in crate::pool) fn replace(&mut self, old: &Self, new: &Self) {
        self.tasks = self.tasks + new.tasks - old.tasks;
        self.suspended = self.suspended + new.suspended - old.suspended;
        self.busy = self.busy + new.busy - old.busy;
        self.runnable = self.runnable + new.runnable - old.runnable;
        self.urgent = self.urgent + new.urgent - old.urgent;
        self.pressing = self.pressing + new.pressing - old.pressing;
    }
}
