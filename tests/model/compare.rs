//! Waits for the pool to come to rest where the model has.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{mem, thread};

use workyard::{Priority, Stats};

use crate::SHRINKING;
use crate::common::{PATIENCE, ms};
use crate::lane::{Lane, Task};
use crate::machine::Machine;
use crate::model::Outcome;
use crate::op::Kind;
use crate::real::{Handle, remove};

/// How many times in a row each workload could have had a thread, at some level, and did not.
#[derive(Default)]
pub struct Turns(BTreeMap<(usize, Priority), usize>);

impl Machine<'_, '_> {
    /// Waits for `check` to succeed, and panics with its last complaint if it never does.
    pub fn expect<T>(&self, mut check: impl FnMut() -> Result<T, String>) -> T {
        let (start, patience) = (
            Instant::now(),
            if SHRINKING.get() { ms(100) } else { PATIENCE },
        );
        loop {
            match check() {
                Ok(value) => return value,
                Err(_) if start.elapsed() < patience => thread::sleep(Duration::from_micros(10)),
                Err(complaint) => panic!("{complaint}\n{:?}", self.model),
            }
        }
    }

    /// Serves the lines, and requires a start for as long as a thread is free and a task can run.
    pub fn settle(&mut self) {
        self.model.serve_lines();
        let one_at_a_time = self.model.free_threads() == 1;
        while self.model.kind != Kind::Driven
            && self.model.free_threads() > 0
            && !self.model.candidates().is_empty()
        {
            let rivals = self.model.candidates();
            let task = self.await_start();
            self.count_turn(&task, if one_at_a_time { &rivals } else { &[] });
            self.model.serve_lines();
        }
        let queued = self.model.lanes.iter_mut().flat_map(|lane| &mut lane.queue);
        queued.for_each(|task| (task.arriving, task.follows_a_drop) = (false, false));
    }

    /// Waits for a task that may start to do so, and starts it in the model. Threads that start
    /// tasks together may report them in any order; the driver reports them in the true one.
    pub fn await_start(&mut self) -> Task {
        let candidates = self.model.candidates();
        let reach = if self.model.kind == Kind::Driven {
            1
        } else {
            usize::MAX
        };
        let task = self.expect(|| {
            let started = &mut self.real.record.lock().started;
            let found =
                started.iter().take(reach).enumerate().find_map(|(at, id)| {
                    Some((at, *candidates.iter().find(|task| task.id == *id)?))
                });
            let (at, task) = found
                .ok_or_else(|| format!("{started:?} started, and not one of {candidates:?}"))?;
            started.remove(at);
            Ok(task)
        });
        self.model.start(task);
        self.tasks.get_mut(&task.id).unwrap().started = true;
        task
    }

    /// Among workloads that tie, none waits for more than one turn of each of the others.
    fn count_turn(&mut self, winner: &Task, rivals: &[Task]) {
        let mut before = mem::take(&mut self.turns.0);
        if self.model.is_divided() || rivals.iter().any(|task| task.local || task.arriving) {
            return;
        }
        for rival in rivals.iter().filter(|rival| rival.lane != winner.lane) {
            let key = (rival.lane, self.model.level(rival));
            let passed = *self
                .turns
                .0
                .entry(key)
                .or_insert_with(|| before.remove(&key).unwrap_or(0) + 1);
            assert!(
                passed < self.model.lanes.len(),
                "{rival:?} was passed over {passed} times"
            );
        }
    }

    pub fn compare(&mut self) {
        for (id, outcome) in mem::take(&mut self.model.ended) {
            self.compare_outcome(id, outcome);
        }
        self.expect(|| self.compare_counters());

        let record = self.real.record.lock();
        assert_eq!(
            record.started,
            [],
            "tasks started out of turn: {:?}",
            self.model
        );
        assert_eq!(
            record.dropped,
            [],
            "tasks were dropped early: {:?}",
            self.model
        );
        for tracked in self.tasks.values() {
            let resolved = tracked
                .handle
                .as_ref()
                .is_some_and(|handle| handle.is_finished());
            assert!(!resolved, "{:?} resolved early", tracked.task);
        }
        for (id, (_, wakes)) in &self.futures {
            assert_eq!(
                wakes.get(),
                0,
                "waiter {id} was woken out of turn: {:?}",
                self.model
            );
        }
    }

    fn compare_outcome(&mut self, id: usize, outcome: Outcome) {
        let tracked = self.tasks.remove(&id).unwrap();
        let (task, record) = (tracked.task, &self.real.record);
        self.expect(|| {
            let resolved = tracked
                .handle
                .as_ref()
                .is_none_or(|handle| handle.is_finished());
            let ended = resolved && remove(&mut record.lock().dropped, id);
            ended
                .then_some(())
                .ok_or_else(|| format!("{task:?} does not end as {outcome:?}"))
        });
        // A series ends as cancelled whether or not it ran. Its runs are checked as they start.
        // A future may be cancelled after any number of polls.
        if !(task.periodic || task.future && tracked.started && outcome == Outcome::Cancelled) {
            let ran = tracked.started || remove(&mut record.lock().started, id);
            assert_eq!(
                ran,
                matches!(outcome, Outcome::Value { .. } | Outcome::Panicked),
                "whether {task:?} ran"
            );
        }
        if let Some(joined) = tracked.handle.and_then(Handle::join) {
            assert_eq!(joined, outcome, "{task:?}");
        }
    }

    fn compare_counters(&self) -> Result<(), String> {
        let (model, real) = (&self.model, self.real);
        let clock = real.clock.iter().map(|(clock, _)| clock.stats());
        let total = model
            .lanes
            .iter()
            .map(Lane::stats)
            .chain(clock)
            .map(figures);
        let total =
            total.reduce(|sum, more| std::array::from_fn(|i| (sum[i].0, sum[i].1 + more[i].1)));
        let stats = real.pool.stats();
        same("the pool", figures(stats), total.unwrap())?;
        for (workload, lane) in real.workloads.iter().zip(&model.lanes).skip(1) {
            same(
                "a workload",
                figures(workload.stats()),
                figures(lane.stats()),
            )?;
        }
        for (workload, lane) in real.workloads.iter().zip(&model.lanes) {
            let all = workload.tenants().into_iter();
            let busy = all.filter(|it| it.queued + it.active > 0);
            let mut busy = Vec::from_iter(busy.map(|it| (it.name, it.queued, it.active)));
            busy.sort();
            same("tenants, queued and active", busy, lane.busy_tenants())?;
        }
        if model.kind == Kind::Elastic || !model.closed {
            same(
                "threads, and the most",
                (stats.threads, stats.largest_threads),
                (model.threads, model.largest),
            )?;
        }
        same("is_shutdown", real.pool.is_shutdown(), model.closed)?;
        let done = model.closed && model.tasks() + model.suspended().count() == 0;
        // A driven pool ends when its driver next looks.
        if done && model.kind == Kind::Driven {
            real.driver.as_ref().unwrap().run_pending();
        }
        same("is_terminated", real.pool.is_terminated(), done)
    }
}

fn same<T: PartialEq + std::fmt::Debug>(what: &str, real: T, model: T) -> Result<(), String> {
    (real == model)
        .then_some(())
        .ok_or_else(|| format!("{what}:\n real {real:?}\nmodel {model:?}"))
}

/// The figures that add up over workloads.
fn figures(stats: Stats) -> [(&'static str, u64); 16] {
    [
        ("active", stats.active as u64),
        ("queued", stats.queued as u64),
        ("suspended", stats.suspended as u64),
        ("scheduled", stats.scheduled as u64),
        ("completed", stats.completed),
        ("panicked", stats.panicked),
        ("cancelled", stats.cancelled),
        ("discarded", stats.discarded),
        ("expired", stats.expired),
        ("saturated", stats.saturated),
        ("rejected", stats.rejected),
        ("for capacity", stats.rejected_for_capacity),
        ("for a tenant", stats.rejected_for_tenant),
        ("for an order key", stats.rejected_for_order_key),
        ("for max_wait", stats.rejected_for_max_wait),
        ("caller_ran", stats.caller_ran),
    ]
}
