//! A workload's queued tasks, by priority and then in order.
//!
//! Plain tasks lie in one FIFO for each priority. The first task with a tenant or an order key moves
//! them all to a [`Tagged`] queue, which serves until it is unused. So a task moves at most once, and
//! a workload that uses neither pays for neither.

use std::collections::VecDeque;
use std::time::Duration;

use super::Outbox;
use super::fifo::Fifo;
use super::occupancy::Occupancy;
use super::tagged::Tagged;
use crate::config::WorkloadConfig;
use crate::priority::Priority;
use crate::sync::{Deadline, Instant};
use crate::task::{Options, Runnable, Task};

#[derive(Default)]
pub(super) struct Queue {
    /// They are empty while there is a `tagged` one.
    levels: [Fifo; 3],
    tagged: Option<Box<Tagged>>,
    /// The level of tasks that have none of their own.
    priority: Priority,
    tenant_limit: Option<usize>,
    /// An unused one, which saves allocating the next.
    recycled: Option<Box<Tagged>>,
}

impl Queue {
    #[inline]
    pub(super) fn tagged(&self) -> Option<&Tagged> {
        self.tagged.as_deref()
    }

    #[inline]
    pub(super) fn tagged_mut(&mut self) -> Option<&mut Tagged> {
        self.tagged.as_deref_mut()
    }

    /// How many tasks of a level wait for nothing but a thread and the workload's limit.
    #[inline]
    pub(super) fn startable_at(&self, level: Priority) -> usize {
        match &self.tagged {
            None => self.levels[level as usize].len(),
            Some(tagged) => tagged.startable_at(level),
        }
    }

    #[inline]
    pub(super) fn level_of(&self, options: &Options) -> Priority {
        self.level_for(options.priority())
    }

    #[inline]
    pub(super) fn level_for(&self, priority: Option<Priority>) -> Priority {
        priority.unwrap_or(self.priority)
    }

    /// The highest level that has such a task.
    #[inline]
    pub(super) fn top(&self) -> Option<Priority> {
        Priority::Low
            .and_above()
            .find(|&level| self.startable_at(level) > 0)
    }

    /// Queued tasks that have no priority of their own follow the workload's.
    pub(super) fn configure(&mut self, config: &WorkloadConfig, outbox: &mut Outbox<'_>) {
        let old = std::mem::replace(&mut self.priority, config.priority);
        self.tenant_limit = config.max_concurrency_per_tenant;
        if let Some(tagged) = &mut self.tagged {
            tagged.configure(self.priority, self.tenant_limit);
        } else if old != self.priority {
            for task in self.levels[old as usize].drain(outbox) {
                self.push(task, outbox);
            }
        }
    }

    /// Must follow every change to a tagged queue. `threads` are those that the workload occupies.
    #[cold]
    pub(super) fn settle(
        &mut self,
        threads: Occupancy,
        max_wait: Duration,
        outbox: &mut Outbox<'_>,
    ) {
        if let Some(tagged) = &mut self.tagged {
            tagged.settle(threads, max_wait, outbox);
        }
        if let Some(mut unused) = self.tagged.take_if(|tagged| tagged.is_unused()) {
            self.recycled = unused.reset().then_some(unused);
        }
    }

    #[inline]
    pub(super) fn push(&mut self, task: Task, outbox: &mut Outbox<'_>) {
        if self.tagged.is_some() || task.options().footprint().is_tagged() {
            return self.push_tagged(task, outbox);
        }
        self.levels[self.level_of(task.options()) as usize].push(task, outbox);
    }

    #[inline(never)]
    fn push_tagged(&mut self, task: Task, outbox: &mut Outbox<'_>) {
        let tagged = self.tagged.get_or_insert_with(|| {
            let mut tagged = (self.recycled.take()).unwrap_or_else(|| Box::new(Tagged::new()));
            tagged.configure(self.priority, self.tenant_limit);
            for fifo in self.levels.iter_mut().filter(|fifo| fifo.len() > 0) {
                (fifo.drain(outbox)).for_each(|older| tagged.push(older, true, outbox));
            }
            tagged
        });
        tagged.push(task, true, outbox);
    }

    /// Takes all of `tasks`, which are plain.
    pub(super) fn append(&mut self, tasks: &mut VecDeque<Task>, outbox: &mut Outbox<'_>) {
        match &mut self.tagged {
            None => self.levels[self.priority as usize].append(tasks),
            Some(tagged) => (tasks.drain(..)).for_each(|task| tagged.push(task, true, outbox)),
        }
    }

    pub(super) fn lend(&mut self, level: Priority, tasks: &mut VecDeque<Task>) -> bool {
        self.tagged.is_none() && self.levels[level as usize].lend(tasks)
    }

    pub(super) fn take_back(
        &mut self,
        level: Priority,
        tasks: &mut VecDeque<Task>,
        popped: usize,
        outbox: &mut Outbox<'_>,
    ) {
        self.levels[level as usize].take_back(tasks, popped, outbox);
    }

    /// Takes over a task from a deque. It is never evicted.
    pub(super) fn adopt(&mut self, task: Task, outbox: &mut Outbox<'_>) {
        match &mut self.tagged {
            None => self.levels[self.level_of(task.options()) as usize].adopt(task),
            Some(tagged) => tagged.push(task, false, outbox),
        }
    }

    /// The next task, which stays queued.
    pub(super) fn peek(&mut self, outbox: &mut Outbox<'_>) -> Option<&Task> {
        let level = self.top()?;
        match &mut self.tagged {
            None => self.levels[level as usize].peek(outbox),
            Some(tagged) => tagged.peek(level),
        }
    }

    /// Claims the next task of a level, which is to start, and puts it `into` an empty slot.
    #[inline(always)]
    pub(super) fn pop(
        &mut self,
        level: Priority,
        into: &mut Option<Task>,
        outbox: &mut Outbox<'_>,
    ) {
        match &mut self.tagged {
            None => self.levels[level as usize].pop(into, outbox),
            Some(tagged) => *into = tagged.pop(level),
        }
    }

    /// Claims the task that a newcomer may replace: the oldest of the lowest level up to its own.
    pub(super) fn evict(&mut self, newcomer: &Options, outbox: &mut Outbox<'_>) -> Option<Task> {
        let ceiling = self.level_of(newcomer);
        if let Some(tagged) = &mut self.tagged {
            return tagged.evict(ceiling, newcomer.footprint().tenant);
        }
        let mut levels = self.levels.iter_mut().take(ceiling as usize + 1);
        levels.find_map(|fifo| fifo.evict(outbox))
    }

    /// Claims a task at the front of a level whose deadline has passed, or else says when the next
    /// one's does.
    pub(super) fn pop_overdue(
        &mut self,
        now: Instant,
        outbox: &mut Outbox<'_>,
    ) -> Result<Task, Deadline> {
        let front = |level: Priority| {
            let deadline = self.levels[level as usize].next_deadline(outbox)?;
            Some((deadline, level))
        };
        match Priority::ALL.into_iter().filter_map(front).min() {
            Some((at, level)) if at <= now => self.levels[level as usize]
                .pop_next_deadline(outbox)
                .ok_or(None),
            first => Err(first.map(|(at, _)| at)),
        }
    }

    /// As [`Fifo::forget`].
    pub(super) fn forget(&mut self, task: &dyn Runnable, again: bool, outbox: &mut Outbox<'_>) {
        match &mut self.tagged {
            None => self.levels[self.level_of(task.options()) as usize].forget(task, again, outbox),
            Some(tagged) => outbox.discard(Some(tagged.forget(task))),
        }
    }

    /// Removes the tasks of a level without claiming them. The higher levels must have gone first.
    pub(super) fn drain(&mut self, level: Priority, outbox: &mut Outbox<'_>) -> Vec<Task> {
        match &mut self.tagged {
            None => self.levels[level as usize].drain(outbox).collect(),
            Some(tagged) => tagged.drain(level),
        }
    }

    pub(super) fn trim(&mut self) {
        self.levels.iter_mut().for_each(Fifo::trim);
    }
}
