//! One first-in, first-out queue of tasks.
//!
//! A task that is claimed from the middle leaves a tombstone. Tombstones are swept out once they
//! outnumber the tasks, so each costs constant time on average.
//!
//! Deadlines of one length arrive in order, so the first to pass is at the front and the rest need
//! no alarm. A task whose deadline is out of order is made claimable, and gets an alarm of its own.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use super::Outbox;
use crate::sync::{Deadline, Instant, SWEEP_SLACK};
use crate::task::{Runnable, Task};

/// Submitters read the clock before they take their turn, so deadlines may be out of order by this
/// much and still count as in order.
const DISORDER: Duration = Duration::from_millis(1);
/// How many entries an empty buffer keeps room for, if no more tasks are expected.
pub(in crate::pool) const KEPT_CAPACITY: usize = 128;
/// Up to this many entries a buffer grows by doubling, and is kept while tasks are expected.
const SMALL_CAPACITY: usize = 4096;

#[derive(Default)]
pub(super) struct Fifo {
    /// The oldest entries, which an eviction has passed over and the next need not pass again.
    spared: VecDeque<Task>,
    rest: VecDeque<Task>,
    /// The entries that are not tombstones.
    len: usize,
    /// The latest deadline since it was last empty, where having none counts as never.
    latest: Deadline,
}

/// Appends to a buffer, which doubling would leave half unused after a long backlog.
#[inline(always)]
pub(in crate::pool) fn push_back(buffer: &mut VecDeque<Task>, task: Task) {
    if buffer.len() == buffer.capacity() {
        grow(buffer);
    }
    buffer.push_back(task);
}

#[cold]
fn grow(buffer: &mut VecDeque<Task>) {
    let len = buffer.len();
    buffer.reserve_exact(if len < SMALL_CAPACITY {
        len.max(4)
    } else {
        len / 10
    });
}

impl Fifo {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn push(&mut self, mut task: Task, outbox: &mut Outbox<'_>) {
        let deadline = task.deadline();
        let is_out_of_order = |at: Instant| Some(at.saturating_add(DISORDER)) < self.latest;
        if deadline.is_some_and(is_out_of_order) {
            task = outbox.watch_deadline(task);
        }
        self.latest = self.latest.max(deadline.or(Some(Instant::NEVER)));
        self.len += 1;
        push_back(&mut self.rest, task);
    }

    /// Takes all of `tasks`, none of which has a deadline, and leaves an empty buffer there.
    pub(super) fn append(&mut self, tasks: &mut VecDeque<Task>) {
        self.len += tasks.len();
        self.latest = Some(Instant::NEVER);
        if self.rest.is_empty() {
            mem::swap(&mut self.rest, tasks);
        } else {
            self.rest.append(tasks);
        }
    }

    /// Swaps its entries with an empty buffer, unless they are in two parts.
    pub(super) fn lend(&mut self, tasks: &mut VecDeque<Task>) -> bool {
        let is_whole = self.spared.is_empty();
        if is_whole {
            mem::swap(&mut self.rest, tasks);
        }
        is_whole
    }

    /// Undoes `lend`, after which so many tasks have been `popped`.
    pub(super) fn take_back(
        &mut self,
        tasks: &mut VecDeque<Task>,
        popped: usize,
        outbox: &mut Outbox<'_>,
    ) {
        mem::swap(&mut self.rest, tasks);
        // A future may have moved to the back, and it has no deadline.
        if self.rest.back().is_some_and(Task::has_paused) {
            self.latest = Some(Instant::NEVER);
        }
        self.count_out(popped, outbox);
    }

    /// The oldest task, which stays queued.
    #[inline]
    pub(super) fn peek(&mut self, outbox: &mut Outbox<'_>) -> Option<&Task> {
        for part in [&mut self.spared, &mut self.rest] {
            while part.front().is_some_and(|task| !task.is_queued()) {
                outbox.discard(part.pop_front());
            }
        }
        self.spared.front().or(self.rest.front())
    }

    /// The next deadline that has no alarm of its own. Spared tasks all have one.
    pub(super) fn next_deadline(&mut self, outbox: &mut Outbox<'_>) -> Deadline {
        while self.rest.front().is_some_and(|task| !task.is_queued()) {
            outbox.discard(self.rest.pop_front());
        }
        self.rest.front()?.deadline()
    }

    /// Claims the task whose deadline that is.
    pub(super) fn pop_next_deadline(&mut self, outbox: &mut Outbox<'_>) -> Option<Task> {
        let task = self.rest.pop_front().filter(Task::claim_queued)?;
        self.count_out(1, outbox);
        Some(task)
    }

    /// Claims the oldest task, and puts it `into` an empty slot.
    ///
    /// Returning it would copy it at each call on the way up, which costs more than all the rest.
    #[inline(always)]
    pub(super) fn pop(&mut self, into: &mut Option<Task>, outbox: &mut Outbox<'_>) {
        loop {
            let part = if self.spared.is_empty() {
                &mut self.rest
            } else {
                &mut self.spared
            };
            match part.front().map(Task::claim_queued) {
                None => return,
                Some(true) => {
                    mem::forget(mem::replace(into, part.pop_front()));
                    return self.count_out(1, outbox);
                }
                Some(false) => outbox.discard(part.pop_front()),
            }
        }
    }

    /// Claims the oldest task that may be evicted.
    pub(super) fn evict(&mut self, outbox: &mut Outbox<'_>) -> Option<Task> {
        while let Some(task) = self.rest.pop_front() {
            if task.is_unevictable() {
                self.spared.push_back(task);
            } else if task.claim_queued() {
                self.count_out(1, outbox);
                return Some(task);
            } else {
                outbox.discard(Some(task));
            }
        }
        None
    }

    /// Takes over a task from a retired thread's deque. It goes first, and is never evicted.
    pub(super) fn adopt(&mut self, task: Task) {
        self.len += 1;
        self.spared.push_back(task);
    }

    /// One of its tasks has been claimed or unqueued from the middle. If that may be queued `again`,
    /// its entry is found and removed, or the tombstone would come back to life.
    pub(super) fn forget(&mut self, task: &dyn Runnable, again: bool, outbox: &mut Outbox<'_>) {
        for part in [&mut self.rest, &mut self.spared]
            .into_iter()
            .filter(|_| again)
        {
            if let Some(index) = part.iter().rposition(|entry| entry.is(task)) {
                outbox.discard(part.remove(index));
                break;
            }
        }
        self.count_out(1, outbox);
        if self.spared.len() + self.rest.len() > 2 * self.len + SWEEP_SLACK {
            self.sweep(outbox);
        }
    }

    /// Removes every task, oldest first, without claiming it.
    pub(super) fn drain(&mut self, outbox: &mut Outbox<'_>) -> impl Iterator<Item = Task> + use<> {
        self.sweep(outbox);
        let Self { spared, rest, .. } = mem::take(self);
        spared.into_iter().chain(rest)
    }

    fn sweep(&mut self, outbox: &mut Outbox<'_>) {
        for part in [&mut self.spared, &mut self.rest] {
            for _ in 0..part.len() {
                match part.pop_front() {
                    Some(task) if task.is_queued() => part.push_back(task),
                    tombstone => outbox.discard(tombstone),
                }
            }
        }
    }

    /// Frees the room that a backlog has left.
    pub(super) fn trim(&mut self) {
        if self.len == 0 {
            self.spared.shrink_to_fit();
            self.rest.shrink_to(KEPT_CAPACITY);
        }
    }

    #[inline(always)]
    fn count_out(&mut self, tasks: usize, outbox: &mut Outbox<'_>) {
        self.len -= tasks;
        if self.len == 0 {
            self.clear(outbox);
        }
    }

    /// Its last task has gone.
    fn clear(&mut self, outbox: &mut Outbox<'_>) {
        self.latest = None;
        if !self.spared.is_empty() || !self.rest.is_empty() {
            self.sweep(outbox);
        }
        if self.rest.capacity() > SMALL_CAPACITY || !outbox.expects_more() {
            self.trim();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Notice, Pending};
    use super::*;
    use crate::task::Extras;

    fn due_in(start: Instant, seconds: u64) -> Task {
        let at = start.saturating_add(Duration::from_secs(seconds));
        Task::bare(|| (), Extras::Deadline(at))
    }

    #[test]
    fn only_a_deadline_that_is_out_of_order_needs_an_alarm() {
        let (mut fifo, mut pending, start) = (Fifo::default(), Pending::default(), Instant::now());
        for seconds in [1, 2, 2, 9, 3] {
            fifo.push(
                due_in(start, seconds),
                &mut Outbox::new(0, false, &mut pending),
            );
        }
        let [Notice::Deadline(_, task)] = &pending.notices[..] else {
            panic!("{} notices", pending.notices.len());
        };
        assert_eq!(task.options().deadline(), due_in(start, 3).deadline());
    }

    #[test]
    fn tombstones_never_outnumber_tasks_by_much() {
        let (mut fifo, mut pending) = (Fifo::default(), Pending::default());
        let outbox = &mut Outbox::new(0, false, &mut pending);
        fifo.push(Task::bare(|| (), Extras::default()), outbox);
        for _ in 0..1000 {
            let task = Task::bare(|| (), Extras::default()).into_shared(Some(false));
            fifo.push(Task::Shared(task.clone()), outbox);
            assert!(task.state().claim_queued());
            fifo.forget(&*task, false, outbox);
            assert!(fifo.rest.len() <= 2 + SWEEP_SLACK);
        }
        let mut first = None;
        fifo.pop(&mut first, outbox);
        assert!(first.is_some() && fifo.rest.is_empty());
    }
}
