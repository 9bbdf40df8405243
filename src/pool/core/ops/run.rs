//! One run of a task, from its beginning to its end.

use std::sync::Arc;
use std::time::Duration;

use crate::error::TaskError;
use crate::pool::core::queue::{Loan, Phase};
use crate::pool::core::threads::{Frame, Stop};
use crate::pool::core::timers::Chore;
use crate::pool::core::{Action, Core, Event, Started};
use crate::sync::earlier;
use crate::task::{
    Details, EntryId, Next, Origin, Runner, Task, TaskId, ThreadId, Token, WorkloadId,
};

/// Workers whose runs end closer together than this may be in each other's way.
const HANDOVER: Duration = Duration::from_micros(8);

/// What a thread brings back from a run.
pub(crate) struct Ended {
    pub(crate) next: Next,
    pub(crate) has_panicked: bool,
    /// How long the call took, if it was timed.
    pub(crate) took: Option<Duration>,
    /// They come back only if there is to be another run.
    pub(crate) details: Option<Box<Details>>,
}

/// How a run stands to its thread.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::pool::core) enum Seat {
    /// The thread has taken it from the queue, as a worker.
    Worker,
    /// The run below it, if there is one, cannot go on without it.
    Nested(Runner),
    /// The thread runs it for somebody else.
    Errand(Runner),
}

impl Core {
    /// Counts a task as running on `thread`. If it turns out overdue or unwanted, it ends instead.
    #[inline(always)]
    pub(in crate::pool::core) fn begin(
        &mut self,
        (id, entry): (WorkloadId, EntryId),
        loan: Loan,
        thread: ThreadId,
        seat: Seat,
    ) -> Option<Started> {
        let it = &self.workloads[id].queue[entry];
        if (it.has_extra() || it.cell().is_some()) && !self.is_still_wanted(id, entry) {
            return None;
        }
        let runner = match seat {
            Seat::Worker => Runner::Pool,
            Seat::Nested(runner) | Seat::Errand(runner) => runner,
        };
        let has_place = !matches!(runner, Runner::Caller(_));
        let (now, workload) = (self.cx.now(), self.workloads.edit(id));
        if seat == Seat::Worker {
            workload.add_worker();
        }
        let queue = &mut workload.queue;
        let (phase, queued_at) = match has_place {
            true => (Phase::Running, queue[entry].since()),
            false => (Phase::Outside, now),
        };
        loan.inspect(|&lender| queue.borrow(entry, lender));
        queue.start(entry, phase, thread, &mut self.cx);
        let (run, tenant) = (queue.id_of(entry), queue.tenant(entry).id());
        let source = queue.source(entry).expect("a permit's entry never runs");
        let stop_by = (queue[entry].has_extra()).then(|| queue.begin_run(entry, now));
        if let Some(bound) = workload.places.time_bound().filter(|_| has_place) {
            bound.note_start(queue.level(entry), queue[entry].cost(), now);
            self.look_at_new_kind(id, source);
        }
        if let Some(after) = self.rules.stuck_after {
            self.timers.request(Chore::Watch, now + after / 4);
        }

        self.threads.interrupt(thread, &mut self.cx);
        let frames = &mut self.threads[thread].frames;
        let below = frames.last().filter(|_| matches!(seat, Seat::Nested(_)));
        frames.push(Frame {
            run,
            source,
            runner,
            has_worker: seat == Seat::Worker,
            placed: frames.last().map_or(0, |it| it.placed) + u32::from(has_place),
            chain_from: below.map_or(frames.len() as u32, |it| it.chain_from),
            excluded: 0.0,
            stop: Stop::Nothing,
            stop_by: stop_by.flatten(),
            queued_at,
            watched_from: Some(now),
        });
        let workload = self.workloads.edit(id);
        let telemetry = (self.rules.is_observed).then(|| Arc::clone(workload.telemetry()));
        let (work, details) = workload.queue.lend(entry);
        Some(Started {
            work: work?,
            details,
            run,
            tenant,
            runner,
            queued_at,
            at: now,
            is_timed: seat == Seat::Worker && self.was_handed_over,
            telemetry,
        })
    }

    /// Ends a task that is overdue or whose batch has been cancelled. Any other can no longer expire.
    #[inline(never)]
    fn is_still_wanted(&mut self, id: WorkloadId, entry: EntryId) -> bool {
        let (now, it) = (self.now(), &self.workloads[id].queue[entry]);
        if it.has_extra() && self.start_by(id, entry).is_some_and(|at| at <= now) {
            self.expire(id, entry);
            return false;
        }
        if (it.cell().and_then(|it| it.token())).is_some_and(|it| it.is_cancelled(|| now)) {
            self.abort(id, entry, TaskError::Cancelled);
            return false;
        }
        if it.has_extra() {
            self.set_alarm(id, entry, None);
        }
        true
    }

    /// Begins a held task outside the pool, unless it has been cancelled or has expired.
    pub(crate) fn begin_outside(
        &mut self,
        task: TaskId,
        on: ThreadId,
        why: Origin,
    ) -> Option<Started> {
        self.workloads[task.workload].queue.get(task)?;
        self.begin(
            (task.workload, task.entry),
            None,
            on,
            Seat::Nested(Runner::Caller(why)),
        )
    }

    /// Ends the innermost run of `thread`.
    #[inline(always)]
    pub(crate) fn end(&mut self, thread: ThreadId, ended: Ended) {
        let record = &mut self.threads[thread];
        let (frame, now) = (record.frames.pop().expect("it has a run"), self.cx.now());
        let (id, entry) = (frame.run.workload, frame.run.entry);
        let is_keeping_up = self.sizes.adapts() && self.workloads.load(id).runnable == 0;
        let workload = self.workloads.edit(id);
        let elapsed = now.seconds_since(workload.queue[entry].since());
        if let Some(below) = record.frames.last_mut() {
            below.excluded += elapsed;
        }
        let seconds = (elapsed - frame.excluded).max(0.0);
        workload.queue.record_cost(
            entry,
            frame.source,
            seconds as f32,
            frame.excluded as f32,
            now,
        );
        if frame.has_worker {
            workload.remove_worker();
            ended.took.inspect(|&took| record.note_handover(took));
            self.was_handed_over = self.last_to_end != thread && now < self.last_end + HANDOVER;
            (self.last_end, self.last_to_end) = (now, thread);
            if self.sizes.adapts() {
                let idle = is_keeping_up.then_some(workload.busy());
                (workload.controller).note_run(elapsed, idle);
            }
        }

        let counts = &mut workload.counts;
        if ended.next != Next::Poll {
            if frame.stop_by.is_some_and(|at| at <= now) {
                counts.overran += 1;
            }
            if let Runner::Caller(origin) = frame.runner {
                counts.caller_ran += u64::from(origin == Origin::Rejected);
                counts.caller_panicked += u64::from(ended.has_panicked);
            } else {
                counts.completed += 1;
                counts.panicked += u64::from(ended.has_panicked);
            }
        }
        if frame.watched_from.is_none() {
            self.note_unstuck(id, entry);
        }
        match ended.next {
            Next::Heard | Next::Unheard => self.remove(id, entry),
            next => self.pause(frame, next, ended.details),
        }
    }

    #[cold]
    fn note_unstuck(&mut self, id: WorkloadId, entry: EntryId) {
        let workload = self.workloads.edit(id);
        workload.counts.stuck -= 1;
        let took = self.cx.now() - workload.queue[entry].since();
        let event = Event::StuckTaskEnded(workload.info(entry).clone(), took);
        self.cx.push(Action::Log(Box::new(event)));
    }

    /// Ends the innermost run of `thread`, a nested one that has found no stack, with its task uncalled.
    pub(crate) fn end_unrun(&mut self, thread: ThreadId, task: Task, error: TaskError) {
        let Frame {
            run, has_worker, ..
        } = self.threads[thread].frames.pop().expect("it has a run");
        if has_worker {
            self.workloads.edit(run.workload).remove_worker();
        }
        let queue = &mut self.workloads.edit(run.workload).queue;
        queue.restore(run.entry, Some(task.work), task.options.details);
        self.abort(run.workload, run.entry, error);
    }

    /// A run has ended, and its task goes on unless it has been asked to stop.
    #[inline(never)]
    fn pause(&mut self, frame: Frame, next: Next, details: Option<Box<Details>>) {
        let (id, entry, now) = (frame.run.workload, frame.run.entry, self.now());
        let cadence = details
            .as_ref()
            .and_then(|it| it.schedule.as_ref()?.cadence);
        let queue = &mut self.workloads.edit(id).queue;
        queue.restore(entry, None, details);
        queue.set_token(entry, None);
        if let Next::Run(delay) = next {
            match delay
                .map(|it| now + it)
                .or(cadence.map(|it| it.next_due(now)))
            {
                Some(due) if frame.stop < Stop::Task && self.lifecycle.is_open() => {
                    self.schedule(id, entry, due);
                }
                _ => return self.abort(id, entry, TaskError::Cancelled),
            }
            return self.note_moved(id, entry);
        }
        queue.set_polled(entry);
        let is_outside = matches!(frame.runner, Runner::Caller(_));
        if frame.stop > Stop::Nothing || self.lifecycle.is_stopped() || is_outside {
            return self.abort(id, entry, TaskError::Cancelled);
        }
        match queue[entry].cell().is_some_and(|it| it.state().suspend()) {
            true => queue.requeue(entry, Phase::Queued, &mut self.cx),
            false => queue.shift(entry, Phase::Suspended, &mut self.cx),
        }
        self.note_moved(id, entry);
    }

    /// The frame of a run that is in progress.
    pub(super) fn frame(&mut self, run: TaskId) -> Option<&mut Frame> {
        let thread = self.workloads.get(run.workload)?.queue.get(run)?.thread();
        let depth = self.threads[thread].depth_of(run.serial);
        self.threads[thread].frames.get_mut(depth)
    }

    /// Makes the token of a run that is in progress. It is to be adopted by the second, its batch's.
    pub(crate) fn make_token(&mut self, run: TaskId) -> (Arc<Token>, Option<Arc<Token>>) {
        let cell = self.workloads[run.workload].queue[run.entry].cell();
        let batch = cell.and_then(|it| it.token()).cloned();
        let frame = self.frame(run).expect("only the run itself asks");
        let (stop_by, due_by) = batch
            .as_ref()
            .map_or((None, None), |it| (it.stop_by(), it.due_by()));
        let token = Token::new(earlier(frame.stop_by, stop_by), due_by);
        if frame.stop > Stop::Nothing {
            self.cx.push(Action::Cancel(Arc::clone(&token)));
        }
        let queue = &mut self.workloads.edit(run.workload).queue;
        queue.set_token(run.entry, Some(Arc::clone(&token)));
        (token, batch)
    }
}
