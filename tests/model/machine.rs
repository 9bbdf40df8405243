//! Does each operation to both the model and the pool.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use workyard::{Job, Permit, Scope, SubmitError, TaskHandle};

use crate::common::{Counter, HOUR, counting_waker, ms, poll_with, watchdog};
use crate::compare::Turns;
use crate::lane::{Id, Task, Waiter};
use crate::model::{Answer, Model, Outcome};
use crate::op::{Fairness, Kind, Op, Pick, Setup, Sizes, Weight};
use crate::real::{Handle, Real, Strings, hurrying};

/// Plays a script, and returns how many of its operations applied. It panics at a difference.
pub fn run(setup: &Setup, ops: &[Op]) -> usize {
    let _watchdog = watchdog();
    let real = Real::new(setup);
    let scoped = setup.scoped.of(0..real.workloads.len()).unwrap();
    real.workloads[scoped].scope(|scope| {
        let mut machine = Machine {
            model: Model::new(setup),
            real: &real,
            scope: (scoped, scope),
            next_id: 0,
            tasks: BTreeMap::new(),
            futures: BTreeMap::new(),
            permits: Vec::new(),
            jobs: BTreeMap::new(),
            turns: Turns::default(),
        };
        let applied = ops.iter().filter_map(|op| machine.step(*op)).count();
        loop {
            let suspended = machine.model.suspended().next().copied();
            match suspended {
                Some(task) => {
                    machine.wake(task);
                    machine.come_to_rest();
                }
                None if machine.model.tasks() == 0 => break,
                None => machine.step(Op::Finish(Pick::FIRST)).unwrap(),
            }
        }
        applied
    })
}

pub struct Machine<'scope, 'env> {
    pub model: Model,
    pub real: &'env Real,
    /// With the index of its workload.
    pub scope: (usize, &'scope Scope<'scope, 'env>),
    next_id: Id,
    /// Those that have not ended.
    pub tasks: BTreeMap<Id, Tracked<'scope>>,
    /// Those that wait in line, with the count of their wakes.
    pub futures: BTreeMap<Id, (Wait, Counter)>,
    /// With the index of their workload.
    pub permits: Vec<(usize, Permit)>,
    pub jobs: BTreeMap<Id, Job>,
    pub turns: Turns,
}

pub struct Tracked<'scope> {
    pub task: Task,
    /// The pool has been seen to start it.
    pub started: bool,
    /// Dropping them lets the task end.
    pub strings: Option<Strings>,
    pub handle: Option<Handle<'scope>>,
}

pub type Wait = Pin<Box<dyn Future<Output = Result<Granted, SubmitError>>>>;

pub enum Granted {
    Permit(usize, Permit),
    Handle(TaskHandle<bool>),
}

impl Machine<'_, '_> {
    /// `None` if the operation does not apply in this state.
    pub fn step(&mut self, op: Op) -> Option<()> {
        self.apply(op)?;
        self.come_to_rest();
        Some(())
    }

    fn come_to_rest(&mut self) {
        self.settle();
        while let Some((_, waiter, answer)) = self.model.woken.pop_front() {
            self.resume(waiter, answer);
            self.settle();
        }
        self.compare();
    }

    fn apply(&mut self, op: Op) -> Option<()> {
        let (model, real) = (&mut self.model, self.real);
        let lanes = 0..model.lanes.len();
        match op {
            Op::Submit {
                workload,
                way,
                tags,
                panics,
            } => self.submit(workload.of(lanes)?, way, tags, panics)?,
            Op::Finish(_) if model.kind == Kind::Driven => self.drive(None),
            Op::Finish(pick) => {
                let task = *pick.of(model.running())?;
                model.finish(task);
                self.tasks.get_mut(&task.id).unwrap().strings = None;
            }
            // The number of threads that suspended futures call for is not promised exactly.
            Op::Suspend(_) if model.kind == Kind::Elastic => return None,
            Op::Suspend(pick) if model.kind == Kind::Driven => {
                // One with a key would keep tasks that are pending from running in the same call.
                let queued = model.lanes.iter().flat_map(|lane| &lane.queue);
                let id = pick
                    .of(queued.filter(|task| task.future && task.tags.key.is_none()))?
                    .id;
                real.record.lock().to_suspend.push(id);
                self.drive(Some(id));
            }
            Op::Suspend(pick) => {
                let task = *pick.of(model.running().filter(|task| task.future))?;
                model.suspend(task);
                let (strings, record) = (
                    self.tasks[&task.id].strings.as_ref(),
                    Arc::clone(&real.record),
                );
                strings
                    .unwrap()
                    .call(move || record.lock().to_suspend.push(task.id));
            }
            Op::Wake(pick) => {
                let polled = self
                    .tasks
                    .values()
                    .filter(|it| it.task.future && it.started);
                self.wake(pick.of(polled)?.task);
            }
            Op::SetNoWait(pick, on) => {
                let lane = pick.of(lanes).filter(|_| model.kind != Kind::Elastic)?;
                model.lanes[lane].no_wait = on;
                let time = if on { Duration::ZERO } else { Duration::MAX };
                real.workloads[lane]
                    .reconfigure(|config| config.max_wait = time)
                    .unwrap();
            }
            Op::Cancel(pick) => {
                let (task, handle) = pick.of(self
                    .tasks
                    .values()
                    .filter_map(|t| Some((t.task, t.handle.as_ref()?))))?;
                assert_eq!(handle.cancel(), model.cancel(task), "cancel of {task:?}");
            }
            Op::CancelTenant(pick, tenant) => self.cancel_tenant(pick.of(lanes)?, tenant)?,
            Op::TryReserve(pick) => {
                let lane = pick.of(lanes)?;
                let permit = real.workloads[lane].try_reserve();
                assert_eq!(
                    Answer::of(&permit),
                    model.reserve(lane, None),
                    "try_reserve"
                );
                self.permits.extend(permit.map(|permit| (lane, permit)));
            }
            Op::Reserve(pick) => {
                let (lane, id) = (pick.of(lanes)?, self.new_id());
                let reserve = real.workloads[lane].reserve();
                let answer = self.poll(
                    id,
                    Box::pin(async move { Ok(Granted::Permit(lane, reserve.await?)) }),
                );
                assert_eq!(answer, self.model.reserve(lane, Some(id)), "reserve");
            }
            Op::DropPermit(pick) => {
                let (lane, _permit) = self.permits.remove(pick.of(0..self.permits.len())?);
                model.lanes[lane].permits -= 1;
            }
            Op::LeaveLine(pick) => {
                let id = *pick.of(self.futures.keys())?;
                model.leave_line(id);
                self.futures.remove(&id);
            }
            Op::RunJob(pick) | Op::DropJob(pick) => {
                let id = *pick.of(self.jobs.keys())?;
                let job = self.jobs.remove(&id).unwrap();
                self.dispose(id, matches!(op, Op::RunJob(_)), Outcome::Discarded);
                if let Op::RunJob(_) = op {
                    hurrying(|| job.run());
                }
            }
            Op::InvokeAll(from, count) => self.invoke_all(from, count)?,
            Op::Resize(sizes) => self.resize(sizes)?,
            Op::SetFairness(pick, fairness) => self.set_fairness(pick.of(lanes)?, fairness)?,
            Op::Apply(sizes, pick, fairness) => {
                self.apply_settings(sizes, pick.of(lanes)?, fairness)?
            }
            Op::Retune(pick, mut tuning) => {
                let lane = pick.of(lanes.skip(1))?;
                // Where tasks with tenants or keys come to stand in their new level is not promised.
                if model.fair && !model.lanes[lane].queue.is_empty() {
                    tuning.priority = model.lanes[lane].tuning.priority;
                }
                let mut retuned = model.lanes[lane].clone();
                retuned.retune(tuning);
                let answer = real.workloads[lane].reconfigure(|config| tuning.apply(config));
                assert_eq!(
                    answer.is_ok(),
                    retuned.can_use_its_reservation(),
                    "{answer:?}"
                );
                model.lanes[lane] = answer.ok().map(|()| retuned)?;
            }
            Op::SetPolicy(pick, policy) => {
                let lane = pick.of(lanes)?;
                model.lanes[lane].policy = policy;
                real.workloads[lane].set_rejection_policy(real.policy(policy));
            }
            Op::Reap | Op::Prestart if model.kind != Kind::Elastic => return None,
            Op::Reap => {
                model.reap();
                real.pool
                    .reconfigure(|config| config.keep_alive = ms(1) / 10)
                    .unwrap();
                self.compare();
                real.pool
                    .reconfigure(|config| config.keep_alive = HOUR)
                    .unwrap();
            }
            Op::Prestart => {
                assert_eq!(real.pool.prestart_core_threads().unwrap(), model.prestart())
            }
            Op::Shutdown => {
                model.shutdown();
                real.pool.shutdown();
            }
            Op::ShutdownNow => self.shutdown_now(),
            Op::ShutdownNowWhileFilling(from, count) => self.stop_while_filling(from, count)?,
        }
        Some(())
    }

    pub fn new_id(&mut self) -> Id {
        self.next_id += 1;
        self.next_id
    }

    /// Polls a future, and keeps it or what it gives.
    pub fn poll(&mut self, id: Id, mut future: Wait) -> Answer {
        let (waker, wakes) = counting_waker();
        let Poll::Ready(result) = poll_with(&mut future, &waker) else {
            self.futures.insert(id, (future, wakes));
            return Answer::Pending;
        };
        let answer = Answer::of(&result);
        match result {
            Ok(Granted::Permit(lane, permit)) => self.permits.push((lane, permit)),
            Ok(Granted::Handle(handle)) => {
                self.tasks.get_mut(&id).unwrap().handle = Some(Handle::Owned(handle))
            }
            Err(_) => {}
        }
        answer
    }

    /// Requires a future's wake, and then its answer.
    pub fn await_answer(&mut self, waiter: Waiter, answer: Answer) {
        let id = waiter.future().unwrap();
        let (future, wakes) = self.futures.remove(&id).unwrap();
        self.expect(|| {
            (wakes.get() > 0)
                .then_some(())
                .ok_or_else(|| format!("{waiter:?} is not woken"))
        });
        assert_eq!(self.poll(id, future), answer, "the turn of {waiter:?}");
    }

    fn resume(&mut self, waiter: Waiter, answer: Answer) {
        self.await_answer(waiter, answer);
        match (waiter, answer) {
            (Waiter::Async(task), Answer::Ok) => _ = self.model.use_permit(task),
            (Waiter::Async(task), _) => _ = self.model.refuse(task, answer),
            _ => {}
        }
    }

    /// In the model, runs or drops a job unless it has been cancelled.
    pub fn dispose(&mut self, id: Id, run: bool, dropped: Outcome) {
        match self.model.take_job(id) {
            Some(job) if run => self.model.run_job(job),
            Some(job) => self.model.end(job.task, dropped),
            None => {}
        }
    }

    fn wake(&mut self, task: Task) {
        self.model.wake(task);
        let waker = self.real.record.lock().wakers[&task.id].clone();
        waker.wake();
    }

    /// Every task ends, except the future that is `to_suspend`.
    fn drive(&mut self, to_suspend: Option<Id>) {
        let pending: Vec<_> = self
            .model
            .lanes
            .iter()
            .flat_map(|lane| &lane.queue)
            .map(|task| task.id)
            .collect();
        let ran = hurrying(|| self.real.driver.as_ref().unwrap().run_pending());
        assert_eq!(ran, pending.len(), "run_pending");
        for _ in 0..ran {
            let task = self.await_start();
            assert!(
                pending.contains(&task.id),
                "{task:?} was not ready on entry"
            );
            // A task that starts no longer counts against its tenant's part of the queue.
            self.model.serve_lines();
            match to_suspend == Some(task.id) {
                true => self.model.suspend(task),
                false => self.model.finish(task),
            }
            self.model.serve_lines();
        }
    }

    fn set_fairness(&mut self, lane: usize, fairness: Fairness) -> Option<()> {
        let mut model = self.model.clone();
        model.lanes[lane].fairness = fairness;
        if !model.fair {
            return None;
        }
        let answer = self.real.workloads[lane].reconfigure(|config| fairness.apply(config));
        assert_eq!(answer.is_ok(), model.has_valid_reservations(), "{answer:?}");
        if answer.is_ok() {
            self.model = model;
        }
        Some(())
    }

    fn resize(&mut self, sizes: Sizes) -> Option<()> {
        let model = &mut self.model;
        // A new thread may count a place on its way to the line as a task, and start one more.
        if model.kind == Kind::Elastic && !model.lanes[0].line.is_empty() {
            return None;
        }
        // A closed pool starts no thread in advance.
        if model.kind != Kind::Elastic && model.closed {
            return None;
        }
        let answer = self.real.pool.reconfigure(|config| sizes.apply(config));
        assert_eq!(
            answer.is_ok(),
            model.reserved_threads() < sizes.max,
            "{answer:?}"
        );
        answer.ok()?;
        model.resize(sizes);
        if model.kind != Kind::Elastic {
            self.real.pool.prestart_core_threads().unwrap();
        }
        Some(())
    }

    /// However full the pool is, and after a graceful shutdown too, every task of the batch runs.
    fn invoke_all(&mut self, from: Pick, count: usize) -> Option<()> {
        let model = &mut self.model;
        let default = &model.lanes[0];
        let shut_out = default
            .running
            .iter()
            .chain(&default.queue)
            .any(|task| task.weight == Weight::Exclusive);
        if shut_out || model.stopped || model.kind == Kind::Elastic {
            return None;
        }
        let pool = self.real.pool.clone();
        let batch = move || pool.invoke_all((0..count).map(|index| move || index));
        let results = match model.kind {
            Kind::Driven => (!model.closed).then(batch)?,
            _ => {
                let may_call =
                    |task: &&Task| !task.signalled && default.has_room_for_children_of(task);
                let caller = from.of(model.running().filter(may_call))?;
                // A child that fills its tenant's limit keeps that tenant's queued tasks from being ahead of
                // anybody. Whether a waiter gets a place meanwhile depends on how many children are left.
                let tenant = caller.tags.tenant;
                let is_held_back =
                    default.limit_of(tenant).is_some() && default.queued_by(tenant).count() > 0;
                if is_held_back && default.no_wait && !default.line.is_empty() {
                    return None;
                }
                self.tasks[&caller.id].strings.as_ref().unwrap().call(batch)
            }
        };
        assert!(results.into_iter().map(Result::unwrap).eq(0..count));
        model.lanes[0].counts.completed += count as u64;
        Some(())
    }
}
