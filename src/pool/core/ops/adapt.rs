//! Sampling the threads, for adaptive growth and for what `max_wait` must know of the CPU.

use std::mem;
use std::time::Duration;

use crate::pool::core::queue::Phase;
use crate::pool::core::sizing::{Cpu, Demand};
use crate::pool::core::timers::Chore;
use crate::pool::core::workload::Workload;
use crate::pool::core::{Action, Core, Event, Look};
use crate::task::{Source, WorkloadId};

/// The time between samples while tasks wait and a thread might help them, and otherwise.
pub(super) const FAST_SAMPLE: Duration = Duration::from_millis(2);
const SLOW_SAMPLE: Duration = Duration::from_millis(10);
/// How many threads stand for all, so that a sample costs about the same in any pool.
const PANEL: usize = 12;
const LEAST_PANEL: usize = 3;
/// A workload gets no more runnable threads once the pool has twice this many for each core.
const EXHAUSTED: f64 = 1.75;
/// A process that uses this part of its cores has filled them.
const FULL: f64 = 0.9;
/// Workers retire once the pool needs less than this part of them.
const SURPLUS: f64 = 0.8;

impl Core {
    /// A workload has tasks that only its allowance keeps from starting.
    #[inline]
    pub(super) fn note_starved(&mut self, id: WorkloadId) {
        let now = self.now();
        if !self.workloads[id].controller.is_watching() {
            self.workloads.controller(id).watch(now);
            self.sampled
                .extend((!self.sampled.contains(&id)).then_some(id));
        }
        if !self.workloads[id].controller.is_holding() {
            self.timers.request(Chore::Sample, now + FAST_SAMPLE);
        }
    }

    /// Has a task that has just begun looked at, if it is not known yet whether such tasks compute.
    #[inline(always)]
    pub(super) fn look_at_new_kind(&mut self, id: WorkloadId, source: Source) {
        let (costs, soon) = (self.workloads[id].queue.costs(), FAST_SAMPLE / 2);
        if self.sizes.max > 2 && costs.needs_look(source, 3.0 * soon.as_secs_f32()) {
            self.sampled
                .extend((!self.sampled.contains(&id)).then_some(id));
            self.timers.request(Chore::Sample, self.now() + soon);
        }
    }

    /// Chooses the threads to ask the system about.
    pub(super) fn sample(&mut self) {
        let panel = (PANEL / self.sampled.len().max(1)).max(LEAST_PANEL);
        let (mut looks, turn) = (Vec::new(), self.cx.next_serial() as usize);
        for &id in &self.sampled {
            let (workload, load) = (&self.workloads[id], self.workloads.load(id));
            // Only a workload whose tasks wait has anything to decide.
            let is_of_use = load.runnable > 0
                || workload.controller.has_refused()
                || !workload.controller.is_watching();
            let stride = workload.queue.count(Phase::Running).div_ceil(panel).max(1);
            let running = workload.queue.running().skip(turn % stride).step_by(stride);
            for entry in running.filter(|_| is_of_use) {
                let thread = &self.threads[workload.queue[entry].thread()];
                let run = workload.queue.id_of(entry);
                looks.extend(
                    thread
                        .frames
                        .last()
                        .filter(|it| it.run == run)
                        .map(|frame| Look {
                            task: run,
                            source: frame.source,
                            vitals: thread.identity().vitals.clone(),
                            is_runnable: None,
                        }),
                );
            }
        }
        self.cx.push(Action::Sample(looks));
    }

    /// Takes in the system's answers: the threads' states, or else how many of its `cores` the process
    /// has `used`, if there is news of that.
    pub(crate) fn adapt(&mut self, looks: &[Look], cores: f64, used: Option<f64>) {
        self.count();
        self.cores = cores;
        let (now, mut readings) = (self.now(), Vec::new());
        let busy = self.workloads.total().busy.max(1) as f64;
        let by_process = used.map(|used| (used < FULL * cores).then_some((used / busy).min(1.0)));
        for id in mem::take(&mut self.sampled) {
            let (workload, mut seen) = (self.workloads.edit(id), (0.0, 0.0));
            let own = looks.iter().filter(|it| it.task.workload == id);
            for (look, is_runnable) in own.filter_map(|it| Some((it, it.is_runnable?))) {
                seen = (seen.0 + f64::from(is_runnable), seen.1 + 1.0);
                if workload.queue.get(look.task).is_some() {
                    workload.queue.record_look(look.source, is_runnable);
                }
            }
            let runnable = (seen.1 > 0.0).then(|| Some(seen.0 / seen.1)).or(by_process);
            let cpu = runnable.map(|runnable| Cpu { cores, runnable });
            readings.extend(workload.controller.is_watching().then_some((id, cpu)));
        }
        let share = |core: &Self, &(id, cpu): &(_, Option<Cpu>)| match cpu {
            Some(cpu) => cpu.runnable.unwrap_or(1.0),
            None => core.workloads[id].controller.runnable(),
        };
        let runnable_in =
            |core: &Self, it: &(_, _)| share(core, it) * core.workloads.load(it.0).busy as f64;
        let computing = readings.iter().filter(|it| share(self, it) > 0.5).count();
        let runnable: f64 = readings.iter().map(|it| runnable_in(self, it)).sum();

        let (mut needed, mut reason) = (self.workloads.total().busy, None);
        for (id, cpu) in readings {
            let load = *self.workloads.load(id);
            let others =
                self.workloads.total().busy - load.busy + self.workloads.unused_by_others(id);
            let Workload {
                queue, controller, ..
            } = &self.workloads[id];
            let is_stuck =
                |it: &_| now.seconds_since(queue[*it].since()) > controller.stuck_after();
            let demand = Demand {
                stuck: load
                    .busy
                    .min(queue.longest_running().take_while(is_stuck).count()),
                threads: load.busy,
                floor: (self.sizes.floor().saturating_sub(others)).max(1),
                reach: self.sizes.max.saturating_sub(others),
                is_waiting: load.runnable > 0,
            };
            let left = EXHAUSTED * cores - (runnable - runnable_in(self, &(id, cpu))) / 2.0;
            let cores = (cores / computing.max(1) as f64).min(left.max(0.5));
            let controller = &mut self.workloads.edit(id).controller;
            reason = (controller.sample(demand, cpu.map(|it| Cpu { cores, ..it }), now)).or(reason);
            needed = needed + controller.allowance() - load.busy;
            if controller.is_watching() {
                let is_pressing = demand.is_waiting && !controller.is_holding();
                let gap = if is_pressing {
                    FAST_SAMPLE
                } else {
                    SLOW_SAMPLE
                };
                self.timers.request(Chore::Sample, now + gap);
                self.sampled.push(id);
            }
        }
        let needed = needed.max(self.sizes.floor());
        if let Some(reason) = reason.filter(|_| (needed as f64) < SURPLUS * self.target as f64) {
            self.set_target(needed, reason);
            self.threads.nudge(&mut self.cx);
        }
    }

    pub(super) fn set_target(&mut self, to: usize, reason: &'static str) {
        let from = mem::replace(&mut self.target, to);
        if from != to {
            self.workloads.edit(crate::pool::core::DEFAULT);
            self.cx.push(Action::Log(Box::new(Event::TargetChanged {
                from,
                to,
                reason,
            })));
        }
    }
}
