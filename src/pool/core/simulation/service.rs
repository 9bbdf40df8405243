//! A whole service as data: its machine, its pool and its traffic. All times are in seconds.

use std::fmt;
use std::ops::Range;

use fastrand::Rng;

use crate::config::{Config, WorkloadConfig};

#[derive(Clone)]
pub(super) struct Service {
    pub(super) hardware: Hardware,
    pub(super) pool: Config,
    pub(super) workloads: Vec<WorkloadConfig>,
    pub(super) streams: Vec<Stream>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Hardware {
    /// A quota makes it a fraction.
    pub(super) cores: f64,
    /// Threads of other processes that compute all the time.
    pub(super) neighbours: f64,
    pub(super) readings: Readings,
}

/// What the system tells of the CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Readings {
    ThreadStates,
    ProcessTime,
    Nothing,
}

/// Tasks that are alike, for a span of time.
#[derive(Clone, Debug)]
pub(super) struct Stream {
    pub(super) workload: usize,
    /// Streams with one kind submit one type of closure, so the pool cannot tell them apart.
    pub(super) kind: usize,
    pub(super) during: Range<f64>,
    pub(super) arrivals: Arrivals,
    pub(super) work: Work,
    /// Each task has one of these at random, unless there are none.
    pub(super) tenants: Range<u32>,
    pub(super) keys: Range<u32>,
    pub(super) weight: usize,
    pub(super) seed: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Arrivals {
    /// So many a second, at random.
    Steady(f64),
    Bursts {
        size: usize,
        every: f64,
    },
    /// So many clients each submit a task as their last one ends.
    Clients(usize),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Work {
    pub(super) shape: Shape,
    /// The mean length of a run that waits for no core and no server.
    pub(super) length: f64,
    pub(super) spread: Spread,
    /// With more than one it is a future, and each is a run of that length.
    pub(super) polls: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    Sleep,
    Compute,
    /// It computes for about this part of its length, and sleeps for the rest.
    Both(f64),
    /// This part of the tasks computes, and the rest sleep.
    Either(f64),
    /// It calls a server that admits so many. One is a lock.
    Call(usize),
    /// It blocks until its stream ends.
    Hang,
    /// It waits until so many have come, and then sleeps.
    Meet(usize),
    /// It submits so many children that sleep, and joins them.
    FanOut(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Spread {
    Even,
    Exponential,
    /// One in ten is ten times as long as the rest.
    TwoPeaked,
    /// Pareto's distribution with an index of 1.5, up to 30 times the mean.
    HeavyTailed,
}

impl Hardware {
    /// How many cores the system reports.
    pub(super) fn reported(&self) -> usize {
        (self.cores as usize).max(1)
    }

    /// Whether the pool can tell that its tasks fill the cores.
    pub(super) fn shows_computing(&self) -> bool {
        match self.readings {
            Readings::ThreadStates => true,
            Readings::ProcessTime => self.neighbours == 0.0,
            Readings::Nothing => false,
        }
    }

    /// The cores that the neighbours leave.
    pub(super) fn spare(&self) -> f64 {
        self.cores - self.neighbours
    }
}

impl Work {
    pub(super) fn draw_length(&self, rng: &mut Rng) -> f64 {
        let luck = 1.0 - rng.f64();
        self.length
            * match self.spread {
                Spread::Even => 0.98 + 0.04 * luck,
                Spread::Exponential => -luck.ln(),
                Spread::TwoPeaked => (if luck < 0.1 { 10.0 } else { 1.0 }) / 1.9,
                Spread::HeavyTailed => (0.36 * luck.powf(-1.0 / 1.5)).min(30.0),
            }
    }

    pub(super) fn calls(&self) -> bool {
        matches!(self.shape, Shape::Call(_))
    }

    /// The part of its length for which it needs a core.
    pub(super) fn computing(&self) -> f64 {
        match self.shape {
            Shape::Compute => 1.0,
            Shape::Both(part) | Shape::Either(part) => part,
            _ => 0.0,
        }
    }
}

impl Service {
    /// Those of a stream's first tenant, or else of its workload.
    pub(super) fn shares(&self, stream: &Stream) -> u32 {
        let config = &self.workloads[stream.workload];
        let tenant = config.tenants.get(&stream.tenants.start.to_string());
        (tenant.map_or(config.shares, |it| it.shares)).unwrap_or(100)
    }

    /// How many of a stream's tasks can make progress at once, on any number of threads.
    pub(super) fn useful_threads(&self, stream: &Stream) -> f64 {
        match stream.work.shape {
            Shape::Call(slots) => slots as f64,
            _ => self.hardware.spare() / stream.work.computing(),
        }
    }

    /// How long the search for a size may take: three seconds, or else twelve times what it takes for as
    /// many tasks to end as the pool has threads.
    pub(super) fn settling(&self, stream: &Stream) -> f64 {
        let turnover = self.pool.max_threads as f64 * stream.work.length / self.width(stream);
        (12.0 * turnover).max(3.0)
    }

    /// As `useful_threads`, within the pool's limits. It is the most seconds of work that get done in a second.
    pub(super) fn width(&self, stream: &Stream) -> f64 {
        let config = &self.workloads[stream.workload];
        let per_tenant = config.max_concurrency_per_tenant;
        let limits = [
            Some(self.pool.max_threads),
            config.max_concurrency,
            per_tenant.map(|it| it * stream.tenants.len()),
            Some(stream.keys.len()),
        ];
        let limits = limits.into_iter().flatten().filter(|&it| it > 0);
        limits.fold(self.useful_threads(stream), |all, it| all.min(it as f64))
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (pool, hardware) = (&self.pool, self.hardware);
        let (core, max) = (pool.core_threads, pool.max_threads);
        writeln!(
            f,
            "  {hardware:?}, {}, {core} to {max} threads",
            pool.growth
        )?;
        for (index, it) in self.workloads.iter().enumerate() {
            writeln!(
                f,
                "  max_wait {:?}, limit {:?}, per tenant {:?}, {}, shares {:?}, reserved {}",
                Some(it.max_wait).filter(|it| it.as_secs() < u64::MAX),
                it.max_concurrency,
                it.max_concurrency_per_tenant,
                it.priority,
                it.shares,
                it.reserved_threads,
            )?;
            for it in self.streams.iter().filter(|it| it.workload == index) {
                let (during, arrivals, work) = (&it.during, it.arrivals, it.work);
                write!(f, "    {during:.2?} {arrivals:.2?} {work:.4?}, ")?;
                let (tenants, keys, weight) = (&it.tenants, it.keys.len(), it.weight);
                writeln!(
                    f,
                    "kind {}, tenants {tenants:?}, {keys} keys, weight {weight}, shares {}",
                    it.kind,
                    self.shares(it)
                )?;
            }
        }
        Ok(())
    }
}
