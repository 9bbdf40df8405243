//! What the passing of time brings.

use std::iter;
use std::task::Waker;
use std::time::Duration;

use crate::pool::core::admission::Waiter;
use crate::pool::core::queue::Phase;
use crate::pool::core::timers::{Alarm, Chore};
use crate::pool::core::{Action, Core};
use crate::sync::{Deadline, Instant};
use crate::task::{AlarmId, EntryId, WorkloadId};

/// A timer that is this late has been paused, and with it the whole process.
const PAUSE: Duration = Duration::from_millis(100);

impl Core {
    /// Rings the alarms whose time has come, and returns when to do so next.
    pub(crate) fn tick(&mut self) -> Deadline {
        let now = self.now();
        let rung = Vec::from_iter(iter::from_fn(|| self.timers.pop(now)));
        self.ring(rung);
        self.timers.go_to_sleep()
    }

    /// There is nobody to call `tick`, so any alarm is news.
    pub(crate) fn forget_next_tick(&mut self) {
        self.timers.forget_sleep();
    }

    pub(crate) fn wake_at(&mut self, at: Instant, waker: Waker) -> AlarmId {
        let index = self.wakers.insert(Some(waker));
        self.timers.reset(Alarm::Wake(index), None, Some(at));
        AlarmId(at, index)
    }

    pub(crate) fn withdraw_alarm(&mut self, AlarmId(at, index): AlarmId) {
        self.timers.reset(Alarm::Wake(index), Some(at), None);
        self.cx.discard(self.wakers.remove(index));
    }

    /// Whether an alarm of `wake_at` has yet to be withdrawn.
    pub(crate) fn has_wakers(&self) -> bool {
        self.wakers.len() > 0
    }

    /// For a shutdown, to which a task is due even if the timer has yet to notice.
    pub(super) fn ring_task_alarms(&mut self) {
        let due = self.timers.take_task_alarms(self.cx.now());
        self.ring(due);
    }

    fn ring(&mut self, mut alarms: Vec<(Instant, Alarm)>) {
        // Tasks that are due together keep the order in which they were scheduled.
        alarms.sort_by_key(|&(at, alarm)| match alarm {
            Alarm::Task(id, entry) => (at, self.workloads[id].queue[entry].serial()),
            _ => (at, u64::MAX),
        });
        for (at, alarm) in alarms {
            match alarm {
                Alarm::Task(id, entry) => self.ring_for(id, entry),
                Alarm::Wake(index) => (self.wakers[index].take().into_iter())
                    .for_each(|it| self.cx.push(Action::Wake(it))),
                Alarm::Review(id) => self.review(id),
                Alarm::Chore(Chore::Sample) => self.sample(),
                Alarm::Chore(Chore::Watch) => self.watch(at),
                Alarm::Chore(Chore::Report) => self.cx.push(Action::Publish),
                // The settling tries again.
                Alarm::Chore(Chore::Respawn) => {}
            }
        }
    }

    fn ring_for(&mut self, id: WorkloadId, entry: EntryId) {
        let (start_by, queue) = (self.start_by(id, entry), &mut self.workloads.edit(id).queue);
        queue.replace_alarm(entry, None);
        match queue[entry].phase() {
            _ if start_by.is_some_and(|at| at <= self.cx.now()) => return self.expire(id, entry),
            Phase::Scheduled => {
                self.join_line(id, entry, Phase::Due, Waiter::Due);
                self.note_moved(id, entry);
            }
            Phase::InLine => self.dismiss(id, entry),
            _ => {}
        }
        self.set_alarm(id, entry, start_by);
    }

    /// Sends a submitter out of the line.
    pub(super) fn dismiss(&mut self, id: WorkloadId, entry: EntryId) {
        self.leave_line(id, entry);
        (self.workloads.edit(id).queue).shift(entry, Phase::Held, &mut self.cx);
    }

    fn review(&mut self, id: WorkloadId) {
        let (now, workload) = (self.cx.now(), self.workloads.review(id));
        workload.queue.forget_quiet_tenants(now);
        let (lost, asked) = workload.line.lapse(now);
        (lost.into_iter()).for_each(|it| workload.queue.shift(it, Phase::Held, &mut self.cx));
        (asked.into_iter()).for_each(|it| self.cx.push(Action::WakeInLine(id, it)));
    }

    /// Reports the runs that have taken too long. It looks several times within that time, so that it
    /// can tell how much of it the process has spent paused.
    fn watch(&mut self, meant_for: Instant) {
        let (now, after) = (self.now(), self.rules.stuck_after.unwrap_or(Duration::MAX));
        let pause = Some(now - meant_for).filter(|&it| it > PAUSE.max(after / 8));
        for sighting in self.running() {
            let frame = self.frame(sighting.run).expect("it is running");
            let Some(from) = frame.watched_from else {
                continue;
            };
            let from = now.min(from + pause.unwrap_or_default());
            frame.watched_from = Some(from).filter(|&from| from + after > now);
            if frame.watched_from.is_some() {
                self.timers
                    .request(Chore::Watch, (from + after).min(now + after / 4));
            } else {
                self.workloads.edit(sighting.run.workload).counts.stuck += 1;
                self.lifecycle.hold();
                self.cx.push(Action::ReportStuck(Box::new(sighting)));
            }
        }
    }
}
