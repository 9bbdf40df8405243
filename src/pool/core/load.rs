//! What workloads ask of the threads.

/// One workload's demand, or the sum of all. The sum is kept as the parts change.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Load {
    /// Tasks that are queued, running or suspended.
    pub(super) tasks: usize,
    pub(super) queued: usize,
    /// Workers that are running them.
    pub(super) busy: usize,
    /// Queued tasks that their limits would let start now.
    pub(super) runnable: usize,
    /// Those of them that adaptive growth would let start now.
    pub(super) startable: usize,
    /// Those of them that are urgent, beyond the queue's bound or short of time.
    pub(super) pressing: usize,
    /// Those of them that get a thread under any growth order: they are of high priority, or one is
    /// reserved for them.
    pub(super) urgent: usize,
    /// Tasks that are running, on any thread.
    pub(super) running: usize,
    /// Workloads that have a busy worker or a runnable task.
    pub(super) active: usize,
}

impl Load {
    /// One of the parts of this sum has changed.
    #[inline]
    pub(super) fn replace(&mut self, old: &Self, new: &Self) {
        self.tasks = self.tasks + new.tasks - old.tasks;
        self.queued = self.queued + new.queued - old.queued;
        self.busy = self.busy + new.busy - old.busy;
        self.runnable = self.runnable + new.runnable - old.runnable;
        self.startable = self.startable + new.startable - old.startable;
        self.pressing = self.pressing + new.pressing - old.pressing;
        self.urgent = self.urgent + new.urgent - old.urgent;
        self.running = self.running + new.running - old.running;
        self.active = self.active + new.active - old.active;
    }
}
