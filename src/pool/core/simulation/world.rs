//! Plays a service on the real core. It stands in for the threads, the timer and the clock.

use std::mem;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::time::Duration;

use super::machine::{Agenda, Barriers, Cpu, Servers};
use super::service::{Readings, Service};
use super::trace::Trace;
use super::traffic::{Sender, Submitted};
use crate::pool::core::{Action, Core, Identity, Rules, Sizes, Step, Ticket};
use crate::pool::telemetry::Telemetry;
use crate::sync::Instant;
use crate::task::{ThreadId, WorkloadId};

/// How long it takes for a thread to start, for one to wake, and for one to give up spinning.
const START: f64 = 200e-6;
const WAKE: f64 = 50e-6;
const SPIN: f64 = 40e-6;
/// A service that has tasks this long after its traffic has ended is stuck.
const PATIENCE: f64 = 600.0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    /// The next arrival of a stream.
    Arrive(usize),
    /// A thread begins, looks for a task, has slept its time, or goes on with its task.
    Begin(ThreadId),
    Look(ThreadId),
    TimeOut(ThreadId),
    Proceed(ThreadId),
    /// A future is woken.
    Resume(usize),
}

#[derive(Default)]
pub(super) struct Thread {
    /// It is there until the thread begins.
    ticket: Option<Ticket>,
    is_alive: bool,
    has_alarm: bool,
    pub(super) is_computing: bool,
    /// The tasks that it is running, the innermost last.
    pub(super) stack: Vec<usize>,
}

pub(super) struct World<'a> {
    pub(super) service: &'a Service,
    pub(super) core: Core,
    pub(super) now: f64,
    pub(super) agenda: Agenda<Event>,
    pub(super) cpu: Cpu,
    pub(super) servers: Servers,
    pub(super) barriers: Barriers,
    pub(super) threads: Vec<Thread>,
    pub(super) senders: Vec<Sender>,
    pub(super) tasks: Vec<Submitted>,
    /// For each workload, the task in each entry of its queue.
    pub(super) entries: Vec<Vec<usize>>,
    pub(super) running: usize,
    pub(super) trace: Trace,
    next_tick: f64,
    woken: Arc<Mutex<Vec<ThreadId>>>,
}

struct Bell(ThreadId, Arc<Mutex<Vec<ThreadId>>>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.1.lock().unwrap().push(self.0);
    }
}

pub(super) fn play(service: &Service) -> Trace {
    let mut world = World::new(service);
    let last = service.streams.iter().map(|it| it.during.end);
    let last = last.fold(0.0, f64::max);
    loop {
        let (event, computed) = (world.agenda.next(), world.cpu.next());
        let now = event.min(computed).min(world.next_tick);
        if now > last + PATIENCE || now > last && world.trace.unfinished == 0 {
            return world.trace;
        }
        world.now = now;
        world.cpu.advance_to(now);
        (world.core).advance_to(Instant::START + Duration::from_secs_f64(now));
        if now == computed {
            let thread = world.cpu.pop();
            world.proceed(thread);
        } else if now == event {
            let event = world.agenda.pop();
            world.handle(event);
        } else {
            world.next_tick = world.core.tick().map_or(f64::INFINITY, seconds) + WAKE;
        }
        world.settle();
    }
}

pub(super) fn seconds(at: Instant) -> f64 {
    at.seconds_since(Instant::START)
}

impl<'a> World<'a> {
    fn new(service: &'a Service) -> Self {
        let mut core = Core::new(Rules::default(), Sizes::of(&service.pool));
        for (index, config) in service.workloads.iter().enumerate() {
            let id = core.add_workload(Telemetry::new(None, None), config.clone());
            assert_eq!(id, index as WorkloadId);
            core.add_ref(id);
        }
        let mut agenda = Agenda::new();
        for (index, stream) in service.streams.iter().enumerate() {
            agenda.push(stream.during.start, Event::Arrive(index));
        }
        Self {
            service,
            core,
            now: 0.0,
            agenda,
            cpu: Cpu::new(service.hardware),
            servers: Servers::default(),
            barriers: Barriers::default(),
            threads: Vec::new(),
            senders: service.streams.iter().map(Sender::new).collect(),
            tasks: Vec::new(),
            entries: vec![Vec::new(); service.workloads.len()],
            running: 0,
            trace: Trace::default(),
            next_tick: f64::INFINITY,
            woken: Arc::default(),
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Arrive(stream) => self.arrive(stream),
            Event::Begin(id) => {
                let thread = &mut self.threads[id as usize];
                let ticket = thread.ticket.take().expect("a thread begins once");
                thread.is_alive = true;
                let identity = Identity {
                    waker: Some(Waker::from(Arc::new(Bell(id, Arc::clone(&self.woken))))),
                    ..Identity::default()
                };
                self.core.identify(ticket, identity);
                self.look(id);
            }
            Event::Look(id) => self.look(id),
            Event::TimeOut(id) => {
                self.threads[id as usize].has_alarm = false;
                self.look(id);
            }
            Event::Proceed(id) => self.proceed(id),
            Event::Resume(task) => self.resume(task),
        }
    }

    /// A worker asks for its next task, unless it is busy or gone.
    pub(super) fn look(&mut self, id: ThreadId) {
        let thread = &self.threads[id as usize];
        if !thread.is_alive || !thread.stack.is_empty() {
            return;
        }
        loop {
            let (step, thread) = (self.core.next(id), &mut self.threads[id as usize]);
            match step {
                Step::Look => {
                    self.settle();
                    continue;
                }
                Step::Run(started) => self.begin(id, &started),
                Step::Spin => self.agenda.push(self.now + SPIN, Event::Look(id)),
                Step::Park(Some(until)) if !mem::replace(&mut thread.has_alarm, true) => {
                    self.agenda.push(seconds(until) + WAKE, Event::TimeOut(id));
                }
                Step::Park(_) => {}
                Step::Retire => {
                    thread.is_alive = false;
                    self.core.lifecycle().release();
                }
            }
            return;
        }
    }

    pub(super) fn spawn(&mut self, ticket: Ticket) {
        let id = ticket.thread as usize;
        (self.threads).resize_with(self.threads.len().max(id + 1), Thread::default);
        self.threads[id].ticket = Some(ticket);
        self.core.spawned(ticket, true);
        (self.agenda).push(self.now + START, Event::Begin(ticket.thread));
    }

    /// What releasing the pool's lock does.
    pub(super) fn settle(&mut self) {
        let (hardware, actions) = (self.service.hardware, self.core.settle());
        if self.core.take_timer_news() {
            self.next_tick = self.next_tick.min(self.now + WAKE);
        }
        for action in actions {
            match action {
                Action::Wake(waker) => {
                    waker.wake();
                    for id in self.woken.lock().unwrap().drain(..) {
                        self.agenda.push(self.now + WAKE, Event::Look(id));
                    }
                }
                Action::Spawn(ticket) => self.spawn(ticket),
                Action::Sample(mut looks) => {
                    for look in &mut looks {
                        let task = self.task_in(look.task);
                        let thread = &self.threads[self.tasks[task].thread as usize];
                        let is_known = hardware.readings == Readings::ThreadStates;
                        look.is_runnable = is_known.then_some(thread.is_computing);
                    }
                    let lacks_states = looks.iter().any(|it| it.is_runnable.is_none());
                    let used = lacks_states.then(|| self.cpu.cores_used()).flatten();
                    self.core.adapt(&looks, hardware.reported() as f64, used);
                    self.settle();
                }
                _ => {}
            }
        }
    }
}
