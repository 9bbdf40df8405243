//! A model of a pool with an endless supply of tasks, on a noisy machine.

use fastrand::Rng;

use super::super::{Controller, Cpu, Sample, Workers};

/// The seconds between samples.
const INTERVAL: f64 = 0.05;

/// What one task does, in seconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Work {
    pub(super) cpu: f64,
    pub(super) sleep: f64,
    /// Time inside something that admits so many tasks at once.
    pub(super) server: Option<(f64, usize)>,
    /// How many tasks are outstanding at most.
    pub(super) clients: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Signals {
    All,
    CpuTime,
    None,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Machine {
    pub(super) cores: usize,
    /// A quota in cores. The process is told its whole part, and gets it unevenly.
    pub(super) quota: Option<f64>,
    /// Threads of another process that compute all the time.
    pub(super) neighbours: usize,
    /// The standard deviation of the machine's speed from one sample to the next.
    pub(super) noise: f64,
    pub(super) signals: Signals,
    pub(super) max_threads: usize,
}

/// The lower of two rates, less near the point where they meet, as queues have it.
fn soft_min(a: f64, b: f64) -> f64 {
    let (low, high) = (a.min(b), a.max(b));
    low / (1.0 + (low / high).powi(8)).powf(1.0 / 8.0)
}

impl Machine {
    fn capacity(&self) -> f64 {
        self.quota.unwrap_or(self.cores as f64)
    }

    /// Tasks a second with `running` at once, and how many of those are runnable.
    pub(super) fn steady_state(&self, work: &Work, running: usize) -> (f64, f64) {
        let (n, (service, slots)) = (running as f64, work.server.unwrap_or((0.0, 1)));
        let unhindered = n / (work.cpu + work.sleep + service);
        let offered = unhindered.min(slots as f64 / service);
        // The kernel divides the cores evenly among runnable threads.
        let wanted = offered * work.cpu;
        let share = self.cores as f64 * wanted / (wanted + self.neighbours as f64);
        let limit = share.min(self.capacity()) / work.cpu;
        let rate = match work.sleep + service {
            0.0 => offered.min(limit),
            _ => soft_min(offered, limit),
        };
        let runnable = match offered < unhindered && offered < limit {
            true => wanted,
            false => n - rate * (work.sleep + service),
        };
        (rate, runnable)
    }
}

/// What a stretch of time came to.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Outcome {
    /// Tasks a second, without the noise.
    pub(super) rate: f64,
    pub(super) most_running: usize,
    pub(super) changes: usize,
}

pub(super) struct Simulation {
    machine: Machine,
    rng: Rng,
    controller: Controller,
    target: usize,
    running: usize,
    /// How much is left of each running task, if tasks are slow enough to be followed one by one.
    remaining: Vec<f64>,
    /// A slow drift in the machine's speed.
    drift: f64,
    ticks: u64,
}

impl Simulation {
    pub(super) fn new(machine: Machine, seed: u64) -> Self {
        Self {
            machine,
            rng: Rng::with_seed(seed),
            controller: Controller::default(),
            target: 1,
            running: 1,
            remaining: Vec::new(),
            drift: 0.0,
            ticks: 0,
        }
    }

    pub(super) fn run(&mut self, work: &Work, seconds: f64) -> Outcome {
        let (mut outcome, ticks) = (Outcome::default(), (seconds / INTERVAL).round());
        for _ in 0..ticks as usize {
            let (rate, runnable) = self.machine.steady_state(work, self.running);
            outcome.rate += rate / ticks;
            let completed = self.complete(work, rate);
            // A worker above the target goes only when its task ends.
            self.running = self.running.saturating_sub(completed as usize);
            self.start_tasks(work);
            let sample = Sample {
                seconds: INTERVAL,
                completed,
                running: self.running,
                backlog: self.running < work.clients,
                target: self.target,
                bounds: (1, self.machine.max_threads),
                cpu: self.signals(rate * work.cpu, runnable),
            };
            if let Some(decision) = self.controller.decide(&sample) {
                assert!((1..=self.machine.max_threads).contains(&decision.target));
                self.target = decision.target;
                outcome.changes += 1;
            }
            self.start_tasks(work);
            outcome.most_running = outcome.most_running.max(self.running);
        }
        outcome
    }

    fn start_tasks(&mut self, work: &Work) {
        self.running = self.running.max(self.target).min(work.clients);
    }

    /// How many tasks end in one interval.
    fn complete(&mut self, work: &Work, rate: f64) -> u64 {
        self.ticks += 1;
        self.drift = 0.95 * self.drift + 0.1 * self.machine.noise * self.normal();
        let hiccup = if self.rng.f64() < 0.1 * self.machine.noise {
            0.3
        } else {
            1.0
        };
        let speed = hiccup * (1.0 + self.drift + self.machine.noise * self.normal()).max(0.0);
        let mean = rate * INTERVAL * speed * self.throttling(work.cpu * rate);
        if work.cpu + work.sleep < 4.0 * INTERVAL {
            self.remaining.clear();
            return self.poisson(mean);
        }
        let (rng, progress) = (&mut self.rng, mean / self.running as f64);
        (self.remaining).resize_with(self.running, || 0.8 + 0.4 * rng.f64());
        self.remaining.iter_mut().for_each(|left| *left -= progress);
        self.remaining.retain(|&left| left > 0.0);
        (self.running - self.remaining.len()) as u64
    }

    /// A process that uses up its quota runs early in each period of two samples, and then stops.
    fn throttling(&self, used: f64) -> f64 {
        match self.machine.quota {
            Some(quota) if used > 0.95 * quota => [1.4, 0.6][self.ticks as usize % 2],
            _ => 1.0,
        }
    }

    fn signals(&mut self, used: f64, runnable: f64) -> Cpu {
        let Machine { noise, signals, .. } = self.machine;
        let on_cpu = used * self.throttling(used) * (1.0 + noise * self.normal()).max(0.0);
        let waiting = (runnable - used) * (1.0 + 3.0 * noise * self.normal()).max(0.0);
        let runnable = used + waiting;
        Cpu {
            cores: self.machine.capacity().floor().max(1.0),
            used: (signals != Signals::None).then_some(on_cpu),
            workers: (signals == Signals::All).then_some(Workers { on_cpu, runnable }),
        }
    }

    fn normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.rng.f64()).ln()).sqrt();
        radius * (std::f64::consts::TAU * self.rng.f64()).cos()
    }

    fn poisson(&mut self, mean: f64) -> u64 {
        if mean > 20.0 {
            return (mean + mean.sqrt() * self.normal()).round() as u64;
        }
        let (mut count, mut product) = (0, self.rng.f64());
        while product > (-mean).exp() {
            (count, product) = (count + 1, product * self.rng.f64());
        }
        count
    }
}
