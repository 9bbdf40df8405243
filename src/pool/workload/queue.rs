//! A workload's queued tasks, by priority and then in order.

use std::collections::VecDeque;

use super::Outbox;
use super::fifo::Fifo;
use crate::priority::Priority;
use crate::sync::{Deadline, Instant};
use crate::task::{Options, Runnable, Task};

#[derive(Default)]
pub(super) struct Queue {
    levels: [Fifo; 3],
    /// The level of tasks that have none of their own.
    priority: Priority,
}

impl Queue {
    #[inline]
    pub(super) fn len_at(&self, level: Priority) -> usize {
        self.levels[level as usize].len()
    }

    #[inline]
    pub(super) fn level_of(&self, options: &Options) -> Priority {
        options.priority().unwrap_or(self.priority)
    }

    /// The highest level that has a task.
    #[inline]
    pub(super) fn top(&self) -> Option<Priority> {
        Priority::Low
            .and_above()
            .find(|&level| self.len_at(level) > 0)
    }

    /// Queued tasks that have no priority of their own follow the workload's.
    pub(super) fn set_priority(&mut self, new: Priority, outbox: &mut Outbox<'_>) {
        let old = std::mem::replace(&mut self.priority, new);
        if old != new {
            for task in self.levels[old as usize].drain(outbox) {
                self.push(task, outbox);
            }
        }
    }

    #[inline]
    pub(super) fn push(&mut self, task: Task, outbox: &mut Outbox<'_>) {
        self.levels[self.level_of(task.options()) as usize].push(task, outbox);
    }

    /// Takes all of `tasks`, which have the workload's priority and no deadline.
    pub(super) fn append(&mut self, tasks: &mut VecDeque<Task>) {
        self.levels[self.priority as usize].append(tasks);
    }

    pub(super) fn lend(&mut self, level: Priority, tasks: &mut VecDeque<Task>) -> bool {
        self.levels[level as usize].lend(tasks)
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

    pub(super) fn adopt(&mut self, task: Task) {
        self.levels[self.level_of(task.options()) as usize].adopt(task);
    }

    /// The next task, which stays queued.
    pub(super) fn peek(&mut self, outbox: &mut Outbox<'_>) -> Option<&Task> {
        self.levels[self.top()? as usize].peek(outbox)
    }

    /// Claims the oldest task of a level, and puts it `into` an empty slot.
    #[inline(always)]
    pub(super) fn pop_into(
        &mut self,
        level: Priority,
        into: &mut Option<Task>,
        outbox: &mut Outbox<'_>,
    ) {
        self.levels[level as usize].pop(into, outbox);
    }

    pub(super) fn pop(&mut self, level: Priority, outbox: &mut Outbox<'_>) -> Option<Task> {
        let mut task = None;
        self.pop_into(level, &mut task, outbox);
        task
    }

    /// Claims the oldest task of the lowest level, up to `ceiling`.
    pub(super) fn evict(&mut self, ceiling: Priority, outbox: &mut Outbox<'_>) -> Option<Task> {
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
        self.levels[self.level_of(task.options()) as usize].forget(task, again, outbox);
    }

    /// Removes the tasks of a level without claiming them.
    pub(super) fn drain(&mut self, level: Priority, outbox: &mut Outbox<'_>) -> Vec<Task> {
        self.levels[level as usize].drain(outbox).collect()
    }

    pub(super) fn trim(&mut self) {
        self.levels.iter_mut().for_each(Fifo::trim);
    }
}
