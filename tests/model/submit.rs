//! The steps that submit a task, in each way that there is.

use workyard::{Overload, Priority, SubmitError};

use crate::common::HOUR;
use crate::lane::{Newcomer, Task, Waiter};
use crate::machine::{Granted, Machine, Tracked};
use crate::model::{Answer, Outcome, Submitter};
use crate::op::{Kind, Options, Policy, Repeat, Tags, Time, Way, Weight};
use crate::real::{Handle, Puppet, hurrying};

impl<'scope> Machine<'scope, '_> {
    pub fn submit(&mut self, lane: usize, way: Way, tags: Tags, panics: bool) -> Option<()> {
        let takes_tags = !matches!(way, Way::Scoped | Way::Schedule(_) | Way::Series(..));
        let tags = if self.model.fair && takes_tags {
            tags
        } else {
            Tags::default()
        };
        let task = Task {
            id: self.new_id(),
            lane,
            priority: None,
            weight: Weight::Units(1),
            tags,
            panics,
            must_finish: false,
            scoped: false,
            periodic: false,
            joinable_child: false,
            local: false,
            arriving: false,
            follows_a_drop: false,
            signalled: false,
            future: matches!(way, Way::Spawn(_)),
            paused: false,
            woken: false,
        };
        let (scoped, scope) = self.scope;
        let (answer, expected) = match way {
            Way::Submit(options)
            | Way::Execute(options)
            | Way::Async(options)
            | Way::Try(options)
            | Way::Spawn(options) => self.submit_under_policy(task, way, options)?,
            Way::Nested(_, options) => {
                self.submit_under_policy(Task { lane: 0, ..task }, way, options)?
            }
            Way::Permit(pick) => {
                let (lane, permit) = self.permits.remove(pick.of(0..self.permits.len())?);
                let task = Task { lane, ..task };
                let builder = tags.apply(permit.task());
                let answer = self.send(task, |puppet| builder.submit(|| puppet.run()).map(owned));
                (answer, self.model.use_permit(task))
            }
            // It would wait for a place, on this thread.
            Way::Scoped if self.model.admission(scoped, Newcomer::default()) == Answer::Full => {
                return None;
            }
            Way::Scoped => {
                let task = Task {
                    lane: scoped,
                    scoped: true,
                    ..task
                };
                let submit =
                    |puppet: Puppet| Ok(Some(Handle::Scoped(scope.submit(|| puppet.run())?)));
                (
                    self.send(task, submit),
                    self.model.submit(task, None, Submitter::Thread)?,
                )
            }
            Way::Schedule(time) => self.schedule(task, time, None)?,
            Way::Series(first, repeat) => self.schedule(task, first, Some(repeat))?,
        };
        assert_eq!(answer, expected, "{way:?}");
        Some(())
    }

    /// Returns the pool's answer and the model's.
    fn schedule(
        &mut self,
        mut task: Task,
        time: Time,
        repeat: Option<Repeat>,
    ) -> Option<(Answer, Answer)> {
        task.periodic = repeat.is_some();
        let expected = self.model.schedule_admission(task.lane)?;
        let is_full = self.model.admission(task.lane, task.newcomer()) == Answer::Full;
        // Only in the default workload can a step tell when a due task has left the line.
        let followed = self.real.clock.is_some() && (task.lane == 0 || !is_full);
        let time = if followed { time } else { Time::Far };

        let (workload, first) = (&self.real.workloads[task.lane], time.duration());
        let answer = self.send(task, |puppet| {
            let Some(repeat) = repeat else {
                return workload.schedule(first, || puppet.run()).map(owned);
            };
            let run = move || _ = puppet.run_once();
            let series = match repeat {
                Repeat::FixedRate => workload.schedule_at_fixed_rate(first, HOUR, run),
                Repeat::FixedDelay => workload.schedule_with_fixed_delay(first, HOUR, run),
            };
            Ok(Some(Handle::Periodic(series?)))
        });

        let lane = &mut self.model.lanes[task.lane];
        match (expected, time) {
            (Answer::Ok, Time::Far) => lane.scheduled.push(task),
            (Answer::Ok, Time::Near) => {
                lane.line.push_back(Waiter::Due(task));
                self.real.await_timer();
            }
            (refusal, _) => {
                if refusal == Answer::Full {
                    lane.count_rejection(Overload::Capacity);
                }
                self.model.refuse(task, refusal);
            }
        }
        Some((answer, expected))
    }

    /// Returns the pool's answer and the model's.
    fn submit_under_policy(
        &mut self,
        mut task: Task,
        way: Way,
        mut options: Options,
    ) -> Option<(Answer, Answer)> {
        let driven = self.model.kind == Kind::Driven;
        let (submitter, parent) = match way {
            Way::Async(_) => (Submitter::Future, None),
            Way::Nested(pick, _) => match *pick.of(self.model.running())? {
                parent if self.model.lanes[parent.lane].is_holder(&parent) => {
                    (Submitter::Holder, Some(parent))
                }
                parent => (Submitter::PoolThread, Some(parent)),
            },
            _ if driven => (Submitter::PoolThread, None),
            _ => (Submitter::Thread, None),
        };
        // The pool is told only the tags that the task names, and must find the parent's tenant.
        let named = task.tags;
        if let Some(parent) = parent {
            task.tags.tenant = named
                .tenant
                .or(parent.tags.tenant.filter(|_| !options.no_tenant));
            task.joinable_child = parent.lane == task.lane;
        }
        // An exclusive task is a limit, under which the number of threads is not promised exactly.
        options
            .weight
            .take_if(|weight| *weight == Weight::Exclusive && self.model.kind == Kind::Elastic);
        options.weight.take_if(|_| self.model.fair);
        task.priority = options.priority;
        task.must_finish = options.to_finish && options.deadline.is_some();
        task.weight = options.weight.unwrap_or(task.weight);
        let plain = !options.fair
            && task.tags == Tags::default()
            && !self.model.is_divided()
            && task.weight == Weight::Units(1)
            && self.model.level(&task) == Priority::Normal;
        task.local = plain && parent.is_some() && self.model.kind == Kind::Stealing;

        // A near deadline is for a task that is sure to be queued and not to start.
        let stuck = driven || self.model.running().count() >= self.model.sizes.max;
        if !stuck || self.model.admission(task.lane, task.newcomer()) != Answer::Ok {
            options.deadline = options.deadline.and(Some(Time::Far));
        }
        let reason = self.model.overload(task.lane, task.newcomer());
        let mut model = self.model.clone();
        let expected = if let Way::Try(_) = way {
            // It is refused as under `Abort`, but no policy is consulted.
            let answer = model.submit(task, Some(Policy::Abort), submitter)?;
            model.lanes[task.lane].counts.saturated -= u64::from(answer == Answer::Full);
            answer
        } else {
            model.submit(task, options.policy, submitter)?
        };
        if options.deadline == Some(Time::Near) && model.lanes[task.lane].withdraw(task.id) {
            model.end(task, Outcome::Expired);
        }
        self.model = model;

        let workload = self.real.workloads[task.lane].clone();
        let policy = options.policy.map(|policy| self.real.policy(policy));
        let puppet = self.track(task);
        let answer = if let Way::Async(_) = way {
            let future = async move {
                (named.apply(options.apply(&workload, policy)))
                    .submit_async(|| puppet.run())
                    .await
            };
            self.poll(
                task.id,
                Box::pin(async { future.await.map(Granted::Handle) }),
            )
        } else {
            let submit = move || match (way, named.apply(options.apply(&workload, policy))) {
                (Way::Execute(_), builder) => builder.execute(|| _ = puppet.run()).map(|()| None),
                (Way::Try(_), builder) => {
                    let answer = builder.try_submit(|| puppet.run());
                    let told = answer.as_ref().err().and_then(|refused| refused.overload());
                    assert_eq!(told, reason.filter(|_| expected == Answer::Full));
                    Ok(Some(answer?))
                }
                (Way::Spawn(_), builder) => builder.spawn(puppet).map(Some),
                (_, builder) => builder.submit(|| puppet.run()).map(Some),
            };
            let result = match parent {
                Some(parent) => self.tasks[&parent.id]
                    .strings
                    .as_ref()
                    .unwrap()
                    .call(submit),
                None => hurrying(submit),
            };
            self.keep(task, result.map(|handle| handle.map(Handle::Owned)))
        };
        let kept = self.real.record.lock().kept.take();
        if let Some((job, told)) = kept {
            assert_eq!(Some(told), reason, "the reason that a policy is given");
            self.jobs.insert(task.id, job);
        }
        Some((answer, expected))
    }

    fn send(
        &mut self,
        task: Task,
        submit: impl FnOnce(Puppet) -> Result<Option<Handle<'scope>>, SubmitError>,
    ) -> Answer {
        let result = submit(self.track(task));
        self.keep(task, result)
    }

    fn track(&mut self, task: Task) -> Puppet {
        let (puppet, strings) = self.real.puppet(&task);
        self.tasks.insert(
            task.id,
            Tracked {
                task,
                started: false,
                strings: Some(strings),
                handle: None,
            },
        );
        puppet
    }

    fn keep(&mut self, task: Task, result: Result<Option<Handle<'scope>>, SubmitError>) -> Answer {
        let answer = Answer::of(&result);
        self.tasks.get_mut(&task.id).unwrap().handle = result.ok().flatten();
        answer
    }
}

fn owned<'scope>(handle: workyard::TaskHandle<bool>) -> Option<Handle<'scope>> {
    Some(Handle::Owned(handle))
}
