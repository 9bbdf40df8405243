//! The life of a simulated task: its submit, the steps of each run, and its end.

use std::sync::{Arc, Weak};

use fastrand::Rng;

use super::service::{Arrivals, Shape, Stream};
use super::trace::{Run, Submit};
use super::world::{Event, World, seconds};
use crate::pool::Pool;
use crate::pool::core::{Ended, Started, Wait};
use crate::sync::Parker;
use crate::task::{
    Address, Awaited, Cell, Next, Once, Options, OrderKey, Runnable, Runs, Source, Task, TaskId,
    TenantId, ThreadId, Weight, Work, WorkloadId,
};

const KINDS: [Source; 4] = [
    Source::of::<u8>(),
    Source::of::<u16>(),
    Source::of::<u32>(),
    Source::of::<u64>(),
];
const CHILDREN: Source = Source::of::<i8>();
/// How long a client waits after a refusal, and a future between its polls.
const RETRY: f64 = 0.01;
const YIELD: f64 = 10e-6;

/// A stream's own luck, so that its traffic is the same under any pool and beside any other stream.
pub(super) struct Sender {
    rng: Rng,
    has_begun: bool,
}

impl Sender {
    pub(super) fn new(stream: &Stream) -> Self {
        let (rng, has_begun) = (Rng::with_seed(stream.seed), false);
        Self { rng, has_begun }
    }
}

pub(super) struct Submitted {
    pub(super) thread: ThreadId,
    /// It is there until the task ends.
    cell: Option<Arc<dyn Runnable>>,
    rng: Rng,
    tenant: Option<TenantId>,
    shape: Shape,
    polls: u32,
    is_child: bool,
    /// The thread that is blocked until it ends.
    joiner: Option<ThreadId>,
    run: Run,
    /// What is left of the run, the next step last.
    steps: Vec<Step>,
}

enum Step {
    Sleep(f64),
    Compute(f64),
    /// Notes the wait for a core, given when the computing would have ended without one.
    Computed(f64),
    Enter(usize),
    Serve(f64),
    Leave(usize),
    Meet(usize),
    Join(usize),
    Unblock,
}

impl World<'_> {
    pub(super) fn task_in(&self, id: TaskId) -> usize {
        self.entries[id.workload as usize][id.entry as usize]
    }

    pub(super) fn arrive(&mut self, index: usize) {
        let (stream, sender) = (&self.service.streams[index], &mut self.senders[index]);
        if self.now >= stream.during.end {
            return;
        }
        let is_first = !std::mem::replace(&mut sender.has_begun, true);
        let (count, gap) = match stream.arrivals {
            Arrivals::Steady(rate) => (1, Some(-(1.0 - sender.rng.f64()).ln() / rate)),
            Arrivals::Bursts { size, every } => (size, Some(every)),
            Arrivals::Clients(clients) => (if is_first { clients } else { 1 }, None),
        };
        gap.inspect(|gap| self.agenda.push(self.now + gap, Event::Arrive(index)));
        for _ in 0..count {
            let rng = self.senders[index].rng.fork();
            if self.submit(index, rng, None).is_none() && gap.is_none() {
                self.agenda.push(self.now + RETRY, Event::Arrive(index));
            }
        }
    }

    /// Returns the task, unless it is refused.
    fn submit(&mut self, index: usize, mut rng: Rng, parent: Option<usize>) -> Option<usize> {
        let stream = &self.service.streams[index];
        let (id, is_child) = (stream.workload as WorkloadId, parent.is_some());
        let tenant =
            (rng.choice(stream.tenants.clone())).map(|it| TenantId::of(it.to_string().as_str()));
        let mut options = Options {
            tenant: parent.map_or(tenant, |it| self.tasks[it].tenant),
            key: (rng.choice(stream.keys.clone()).filter(|_| !is_child)).map(OrderKey::of),
            chose_tenant: tenant.is_some() && !is_child,
            is_subtask: is_child,
            ..Options::default()
        };
        if stream.weight > 1 {
            options.edit().weight = Weight::Units(stream.weight);
        }
        let source = if is_child {
            CHILDREN
        } else {
            KINDS[stream.kind]
        };
        let applicant = self.core.applicant(id, &options, Some(source));
        let is_refused = self.core.admit(id, &applicant).is_err();
        self.trace.submits.push(Submit {
            stream: index,
            at: self.now,
            is_refused,
        });
        if is_refused {
            self.core.note_refusal(id, &applicant);
            self.settle();
            return None;
        }

        let (cell, task): (Arc<dyn Runnable>, _) =
            (Cell::new(Once(|| ()), source), self.tasks.len());
        self.tasks.push(Submitted {
            thread: 0,
            cell: Some(Arc::clone(&cell)),
            rng,
            tenant: options.tenant,
            shape: if is_child {
                Shape::Sleep
            } else {
                stream.work.shape
            },
            polls: if is_child { 1 } else { stream.work.polls },
            is_child,
            joiner: None,
            run: Run {
                stream: index,
                ..Run::default()
            },
            steps: Vec::new(),
        });
        self.trace.unfinished += 1;
        let work = Work::Shared(cell);
        let held = self.core.hold(id, Task { work, options });
        let entries = &mut self.entries[stream.workload];
        entries.resize(entries.len().max(held.entry as usize + 1), 0);
        entries[held.entry as usize] = task;
        let (_, ticket) = self.core.enqueue(held, None);
        ticket.into_iter().for_each(|it| self.spawn(it));
        self.settle();
        Some(task)
    }

    pub(super) fn resume(&mut self, task: usize) {
        let task = &self.tasks[task];
        let id = self.service.streams[task.run.stream].workload as WorkloadId;
        (self.core).resume(id, &**task.cell.as_ref().expect("it has polls left"));
    }

    pub(super) fn begin(&mut self, thread: ThreadId, started: &Started) {
        let (index, stack) = (
            self.task_in(started.run),
            &mut self.threads[thread as usize].stack,
        );
        self.running += usize::from(stack.is_empty());
        stack.push(index);
        let (task, now) = (&mut self.tasks[index], self.now);
        let stream = &self.service.streams[task.run.stream];
        let length = stream.work.draw_length(&mut task.rng);
        task.thread = thread;
        task.run = Run {
            queued: seconds(started.queued_at),
            began: now,
            served: now,
            length: if stream.work.computing() > 0.0 {
                0.0
            } else {
                length
            },
            running: self.running,
            ..task.run
        };
        let compute = |part: f64| {
            let (own, rest) = (part * length, (1.0 - part) * length);
            vec![
                Step::Sleep(rest),
                Step::Computed(now + own),
                Step::Compute(own),
            ]
        };
        self.tasks[index].steps = match task.shape {
            Shape::Compute => compute(1.0),
            Shape::Both(part) => compute(part * (0.5 + task.rng.f64())),
            Shape::Either(part) if task.rng.f64() < part => compute(1.0),
            Shape::Sleep | Shape::Either(_) => vec![Step::Sleep(length)],
            Shape::Call(slots) => vec![Step::Leave(slots), Step::Serve(length), Step::Enter(slots)],
            Shape::Hang => vec![Step::Sleep(stream.during.end - now)],
            Shape::Meet(parties) => vec![Step::Sleep(length), Step::Meet(parties)],
            Shape::FanOut(count) => {
                let (mut rng, stream) = (task.rng.fork(), task.run.stream);
                let children =
                    (0..count).filter_map(|_| self.submit(stream, rng.fork(), Some(index)));
                children.map(Step::Join).collect()
            }
        };
        self.agenda.push(now, Event::Proceed(thread));
    }

    /// Takes a thread through the steps of its innermost run, until one takes time.
    pub(super) fn proceed(&mut self, thread: ThreadId) {
        let (record, now) = (&mut self.threads[thread as usize], self.now);
        let index = *record.stack.last().expect("it has a run");
        record.is_computing = false;
        while let Some(step) = self.tasks[index].steps.pop() {
            let mut release = |it| self.agenda.push(now, Event::Proceed(it));
            match step {
                Step::Serve(time) => {
                    self.tasks[index].run.served = now;
                    return self.agenda.push(now + time, Event::Proceed(thread));
                }
                Step::Sleep(time) if time > 0.0 => {
                    return self.agenda.push(now + time, Event::Proceed(thread));
                }
                Step::Sleep(_) => {}
                Step::Compute(time) => {
                    let run = &mut self.tasks[index].run;
                    run.length = time / self.service.streams[run.stream].work.computing();
                    self.threads[thread as usize].is_computing = true;
                    return self.cpu.compute(thread, time);
                }
                Step::Computed(due) => self.tasks[index].run.delay = now - due,
                Step::Enter(slots) if self.servers.enter(slots, thread) => {}
                Step::Enter(_) => return,
                Step::Leave(slots) => self.servers.leave(slots).into_iter().for_each(release),
                Step::Meet(parties) => {
                    let met = self
                        .barriers
                        .meet(self.tasks[index].run.stream, parties, thread);
                    return met.into_iter().for_each(&mut release);
                }
                Step::Join(child) if self.tasks[child].cell.is_none() => {}
                Step::Join(child) => return self.join(thread, index, child),
                Step::Unblock => _ = self.core.unblock(thread, true),
            }
        }
        self.end(thread, index);
    }

    /// Runs a child on its parent's thread if the pool says so, and otherwise blocks for it.
    fn join(&mut self, thread: ThreadId, parent: usize, child: usize) {
        let workload = self.service.streams[self.tasks[child].run.stream].workload as WorkloadId;
        let awaited = Awaited::Task(self.tasks[child].cell.clone().expect("it has not ended"));
        if let Some(started) = self.core.help(workload, thread, &awaited, false, true) {
            return self.begin(thread, &started);
        }
        let pool = Weak::<Pool>::new();
        let wait = Wait {
            address: Address { pool, workload },
            awaited,
            runs: Runs::Inline,
            limit: None,
            is_patient: false,
            is_in_task: true,
            homes: Vec::new(),
            parker: Parker::new(),
        };
        self.core.block(thread, &Arc::new(wait));
        self.tasks[child].joiner = Some(thread);
        self.tasks[parent].steps.push(Step::Unblock);
    }

    fn end(&mut self, thread: ThreadId, index: usize) {
        let (task, now) = (&mut self.tasks[index], self.now);
        (task.polls, task.run.ended, task.steps) = (task.polls - 1, now, Vec::new());
        self.trace.runs.push(task.run);
        let ended = Ended {
            next: if task.polls > 0 {
                Next::Poll
            } else {
                Next::Heard
            },
            has_panicked: false,
            took: None,
            details: None,
        };
        self.core.end(thread, ended);
        if task.polls > 0 {
            self.agenda.push(now + YIELD, Event::Resume(index));
        } else {
            (task.cell, self.trace.unfinished) = (None, self.trace.unfinished - 1);
            (task.joiner).inspect(|&it| self.agenda.push(now, Event::Proceed(it)));
            let arrivals = self.service.streams[task.run.stream].arrivals;
            if matches!(arrivals, Arrivals::Clients(_)) && !task.is_child {
                self.agenda
                    .push(now + YIELD, Event::Arrive(task.run.stream));
            }
        }
        let stack = &mut self.threads[thread as usize].stack;
        stack.pop();
        if stack.is_empty() {
            self.running -= 1;
            self.look(thread);
        } else {
            self.agenda.push(now, Event::Proceed(thread));
        }
    }
}
