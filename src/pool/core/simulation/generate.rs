//! Makes a service from a seed. Each kind of service is bound to meet the premise of one property, and
//! leaves the rest to chance.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use super::service::{Arrivals, Hardware, Readings, Service, Shape, Spread, Stream, Work};
use crate::config::{Config, Growth, TenantConfig, WorkloadConfig};
use crate::priority::Priority;

/// The tenants of the light streams are numbered from here, and those of the heavy ones from 0.
pub(super) const LIGHT: u32 = 100_000;

pub(super) struct Generator {
    rng: Rng,
    service: Service,
}

impl Generator {
    /// An adaptive pool with no workload yet.
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let cores = [1, 2, 2, 2, 4, 4, 8, 16, 32, 64][rng.usize(..10)];
        let (quota, neighbours) = match rng.u8(..8) {
            0 => (0.5, 0),
            1 => (0.0, rng.usize(..=cores / 2)),
            _ => (0.0, 0),
        };
        let hardware = Hardware {
            cores: cores as f64 + quota,
            neighbours: neighbours as f64,
            readings: match rng.u8(..8) {
                0 => Readings::ProcessTime,
                1 => Readings::Nothing,
                _ => Readings::ThreadStates,
            },
        };
        let core = [0, 1, cores, cores][rng.usize(..4)];
        let mut pool = Config::with_sizes(Some(core), Some([128, 256, 512][rng.usize(..3)]));
        pool.growth = Growth::Adaptive;
        let service = Service {
            hardware,
            pool,
            workloads: Vec::new(),
            streams: Vec::new(),
        };
        Self { rng, service }
    }

    /// Up to five workloads whose traffic changes, and that need only some of the threads and cores.
    pub(super) fn modest(mut self) -> Service {
        let count = self.pick([1, 1, 1, 2, 3, 5]);
        for _ in 0..count {
            let workload = self.workload_with_options();
            let mut start = self.pick([0.0, 0.0, 0.5]);
            if self.rng.u8(..4) == 0 {
                let mut hung = self.stream(workload, 0.2..200.0, Shape::Hang);
                hung.arrivals = Arrivals::Clients(20 / count);
                self.service.streams.push(hung);
            }
            for _ in 0..self.rng.usize(1..=3) {
                let end = self.modest_stream(workload, start, 1.0 / count as f64);
                start = end + self.pick([0.0, 0.0, 0.0, 2.0, 90.0]);
            }
        }
        self.service
    }

    /// One workload under a `max_wait`, with more work than one of its limits lets through.
    pub(super) fn overloaded(mut self) -> Service {
        let (workload, max_wait) = (self.workload(), self.max_wait());
        self.service.workloads[workload].max_wait = max_wait;
        let (mut shape, mut tenants, mut keys) =
            (Shape::Sleep, self.tenants(), self.pick([0, 0, 5000]));
        let narrow = self.pick([1, 2, 4, 8, 16]);
        match self.rng.u8(..8) {
            0 | 1 => self.few_threads(2 * narrow),
            2 => self.service.workloads[workload].max_concurrency = Some(narrow),
            3 => keys = narrow as u32,
            4 => {
                self.service.workloads[workload].max_concurrency_per_tenant = Some(narrow);
                tenants = self.pick([1, 3]);
            }
            5 => shape = Shape::Compute,
            _ => shape = self.contended(),
        }
        let mut start = 0.0;
        for _ in 0..self.rng.usize(1..=2) {
            let mut stream = self.stream(workload, start..start + 4.0, shape);
            (stream.tenants, stream.keys) = (0..tenants, 0..keys);
            let rate = self.between(200.0, 1200.0);
            stream.work.length = self.service.width(&stream) / rate;
            stream.arrivals = Arrivals::Steady(rate * self.between(1.5, 3.0));
            start = stream.during.end + self.pick([0.0, 0.0, 70.0]);
            self.service.streams.push(stream);
        }
        self.service
    }

    /// A flood under a `max_wait`, which is the first stream, on threads of which it gets only a part.
    pub(super) fn contested(mut self) -> Service {
        let (own, threads) = (self.workload(), self.pick([8, 16, 32, 32]));
        self.few_threads(threads);
        let max_wait = self.max_wait();
        self.service.workloads[own].max_wait = max_wait;
        let mut flood = self.stream(own, 0.0..4.0, Shape::Sleep);
        let rate = self.between(80.0, 100.0) / max_wait.as_secs_f64();
        (flood.arrivals, flood.tenants) = (Arrivals::Steady(1.5 * rate), 0..self.tenants());
        flood.work.length = threads as f64 / rate;

        let (workload, start) = (self.workload(), self.pick([0.0, 0.5]));
        let mut other = self.stream(workload, start..4.0, Shape::Sleep);
        other.work.length = flood.work.length * self.between(0.5, 2.0);
        other.arrivals = Arrivals::Clients(threads / 2);
        match self.rng.u8(..6) {
            0 => self.service.workloads[workload].priority = Priority::High,
            1 => self.service.workloads[workload].reserved_threads = threads / 2,
            2 => {
                self.service.workloads[workload].shares = Some(self.pick([50, 100, 200]));
                other.arrivals = Arrivals::Clients(2 * threads);
            }
            3 => {
                // A tenant that had the threads to itself is deep in debt when a crowd comes.
                (flood.during.start, flood.tenants) = (2.0, 1..5000);
                (other.workload, other.tenants) = (own, 0..1);
                (other.arrivals, other.work.spread) =
                    (Arrivals::Clients(2 * threads), Spread::Even);
                flood.work.spread = Spread::Even;
            }
            4 => other.work.shape = Shape::Hang,
            _ => (other.work.shape, other.workload) = (Shape::Hang, own),
        }
        self.service.streams.extend([flood, other]);
        self.service
    }

    /// A load that nearly fills the threads, which is the first stream, straight after an overload.
    pub(super) fn easing(self) -> Service {
        let mut service = self.contested();
        service.workloads.truncate(1);
        let mut flood = service.streams[0].clone();
        (flood.during, flood.work.spread) = (0.0..1.0, Spread::Exponential);
        let mut usual = flood.clone();
        let rate = service.width(&flood) / flood.work.length;
        (usual.during, usual.arrivals) = (1.0..4.0, Arrivals::Steady(0.85 * rate));
        service.streams = vec![usual, flood];
        service
    }

    /// A burst, which is the first stream, on an idle pool that has run such tasks. They may have been
    /// slow for a spell before that.
    pub(super) fn bursting(mut self) -> Service {
        let (workload, max_wait) = (self.workload(), self.max_wait());
        self.service.workloads[workload].max_wait = max_wait;
        let shape = self.pick([Shape::Sleep, Shape::Sleep, Shape::Compute]);
        if shape == Shape::Sleep {
            let threads = self.pick([2, 4, 16, 64]);
            self.few_threads(threads);
        }
        let mut burst = self.stream(workload, 9.0..9.1, shape);
        burst.work.spread = Spread::Even;
        burst.work.length = max_wait.as_secs_f64() / self.between(4.0, 10.0);
        burst.arrivals = Arrivals::Bursts {
            size: 1000,
            every: 1.0,
        };
        let [mut slow, mut usual] = [burst.clone(), burst.clone()];
        (slow.during, slow.arrivals) = (0.0..self.pick([0.0, 2.0]), Arrivals::Clients(2));
        slow.work.length *= 20.0;
        (usual.during, usual.arrivals) = (
            6.0..8.5,
            Arrivals::Bursts {
                size: 1,
                every: 0.1,
            },
        );
        self.service.streams.extend([burst, slow, usual]);
        self.service
    }

    /// Tenants that together ask for too much, and one or many that ask for little.
    pub(super) fn crowded(mut self) -> Service {
        let (workload, threads) = (self.workload(), self.pick([4, 8, 16, 32]));
        match self.rng.bool() {
            true => self.few_threads(threads),
            false => self.service.workloads[workload].max_concurrency = Some(threads),
        }
        match self.rng.u8(..4) {
            0 => self.service.workloads[workload].queue_capacity = self.pick([128, 1024]),
            _ => self.service.workloads[workload].max_wait = self.max_wait(),
        }
        let (heavy, light) = (self.pick([1, 2, 5, 50, 500]), self.pick([1, 1, 10, 200]));
        let mut flood = self.stream(workload, 0.0..5.0, Shape::Sleep);
        let rate = self.between(150.0, 800.0);
        (flood.tenants, flood.work.length) = (0..heavy, threads as f64 / rate);
        flood.arrivals = Arrivals::Steady(rate * self.between(1.5, 3.0));

        let mut trickle = self.stream(workload, 0.0..5.0, Shape::Sleep);
        let part = self.between(0.15, 0.45) * f64::from(light) / f64::from(heavy + light);
        trickle.work.length = flood.work.length * self.pick([0.2, 1.0, 1.0]);
        let rate = (part * threads as f64 / trickle.work.length).min(500.0);
        trickle.tenants = LIGHT..LIGHT + light;
        trickle.arrivals = match self.pick([1, 1, 4]) {
            size if size > 1 && rate > 20.0 * f64::from(light) => Arrivals::Bursts {
                size,
                every: size as f64 / rate,
            },
            _ => Arrivals::Steady(rate),
        };
        self.service.streams.extend([flood, trickle]);
        self.service
    }

    /// A few tenants or workloads that each always have work, with tasks of very different lengths.
    pub(super) fn rivals(mut self) -> Service {
        if self.rng.u8(..5) == 0 {
            return self.persistent();
        }
        let (count, threads) = (self.rng.usize(2..=4), self.pick([2, 4, 8, 16]));
        let (are_workloads, is_limited) = (self.rng.u8(..3) == 0, self.rng.bool());
        let shared = self.workload();
        if is_limited && !are_workloads {
            self.service.workloads[shared].max_concurrency = Some(threads);
        } else {
            self.few_threads(threads);
        }
        let max_wait = self.pick([Duration::MAX, Duration::MAX, Duration::from_millis(200)]);
        for index in 0..count {
            let workload = if are_workloads && index > 0 {
                self.workload()
            } else {
                shared
            };
            let mut stream = self.stream(workload, 0.0..16.0, Shape::Sleep);
            let rate = self.between(60.0, 500.0);
            stream.work.length = threads as f64 / rate;
            stream.arrivals = Arrivals::Clients(self.pick([2, 8]) * threads);
            let shares = self.pick([100, 100, 50, 300]);
            if are_workloads {
                self.service.workloads[workload].shares = Some(shares);
            } else {
                stream.tenants = index as u32..index as u32 + 1;
                let settings = TenantConfig {
                    shares: Some(shares),
                    max_concurrency: None,
                };
                (self.service.workloads[workload].tenants).insert(index.to_string(), settings);
                if max_wait < Duration::MAX {
                    self.service.workloads[workload].max_wait = max_wait;
                    stream.arrivals = Arrivals::Steady(rate * self.between(1.0, 1.5));
                } else if is_limited {
                    stream.weight = self.pick([1, 1, 2, threads]);
                }
            }
            self.service.streams.push(stream);
        }
        self.service
    }

    /// A tenant with a backlog, beside others that each keep one long task outstanding.
    fn persistent(mut self) -> Service {
        let (workload, threads) = (self.workload(), self.pick([1, 2, 4]));
        self.few_threads(threads);
        for index in 0..=threads as u32 {
            let mut stream = self.stream(workload, 0.0..16.0, Shape::Sleep);
            (stream.tenants, stream.work.spread) = (index..index + 1, Spread::Even);
            (stream.arrivals, stream.work.length) = match index {
                0 => (Arrivals::Clients(20), 0.002),
                _ => (Arrivals::Clients(1), self.between(0.02, 0.2)),
            };
            self.service.streams.push(stream);
        }
        self.service
    }

    /// A modest workload, whose stream is the first, beside others that hang, compute or queue.
    pub(super) fn disturbed(mut self) -> Service {
        self.service.pool.max_threads = 512;
        let victim = self.workload_with_options();
        let end = self.modest_stream(victim, 1.0, 0.25);
        let work = &mut self.service.streams[0].work;
        if work.computing() > 0.0 {
            work.shape = Shape::Sleep;
        }
        for _ in 0..self.rng.usize(1..=3) {
            let (workload, start) = (self.workload_with_options(), self.pick([0.0, 1.0, 1.2]));
            let shape = self.pick([Shape::Hang, Shape::Compute, Shape::Call(3)]);
            let mut stream = self.stream(workload, start..end, shape);
            stream.work.length = self.service.width(&stream) * end / self.between(200.0, 1000.0);
            stream.arrivals = Arrivals::Clients(self.pick([16, 50, 100]));
            self.service.streams.push(stream);
        }
        self.service
    }

    /// An overload that lasts, and whose work may change.
    pub(super) fn lasting(mut self) -> Service {
        let workload = self.workload();
        let max_wait = self.max_wait();
        self.service.workloads[workload].max_wait = self.pick([Duration::MAX, max_wait]);
        self.service.workloads[workload].queue_capacity = 256;
        let mut start = 0.0;
        for _ in 0..self.pick([1, 1, 2]) {
            let contended = self.contended();
            let shape = self.pick([Shape::Sleep, Shape::Compute, contended, contended]);
            let mut stream = self.stream(workload, start..start, shape);
            let rate = self.between(200.0, 1500.0);
            stream.work.length = self.service.width(&stream) / rate;
            stream.during.end = start + 2.0 * self.service.settling(&stream);
            stream.work.polls = self.pick([1, 1, 1, 5]);
            stream.arrivals = match self.rng.bool() {
                true => Arrivals::Steady(2.0 * rate),
                false => Arrivals::Clients(self.service.pool.max_threads + 20),
            };
            start = stream.during.end;
            self.service.streams.push(stream);
        }
        self.service
    }

    /// A burst that fits, long after an overload at a lock or a server.
    pub(super) fn rested(mut self) -> Service {
        let (workload, contended) = (self.workload(), self.contended());
        self.service.workloads[workload].max_wait = self.max_wait();
        let mut burst = self.stream(workload, 30.0..30.001, Shape::Sleep);
        (burst.work.length, burst.arrivals) = (0.1, Arrivals::Clients(100));
        let (end, rate) = (self.between(1.0, 8.0), self.between(200.0, 1500.0));
        let mut flood = self.stream(workload, 0.0..end, contended);
        flood.work.length = self.service.width(&flood) / rate;
        flood.arrivals = Arrivals::Steady(2.0 * rate);
        self.service.streams.extend([burst, flood]);
        self.service
    }

    /// Tasks that only compute, in bursts and floods. The pool may have run others long before.
    pub(super) fn computing(mut self) -> Service {
        let (count, start) = (self.pick([1, 1, 2, 3]), self.pick([5.0, 100.0]));
        for _ in 0..count {
            let workload = self.workload();
            let max_wait = self.max_wait();
            self.service.workloads[workload].max_wait = self.pick([Duration::MAX, max_wait]);
            let start = start + self.pick([0.0, 0.0, 0.3]);
            let mut stream = self.stream(workload, start..start + 1.5, Shape::Compute);
            let rate = self.between(50.0, 1000.0);
            stream.work.length = self.service.width(&stream) / rate;
            let (size, load) = (self.rng.usize(20..400), self.between(0.3, 2.0));
            let bursts = Arrivals::Bursts { size, every: 0.7 };
            stream.arrivals = self.pick([bursts, bursts, Arrivals::Steady(load * rate)]);
            self.service.streams.push(stream);
        }
        if self.rng.bool() {
            let mut stream = self.stream(0, 0.0..1.0, Shape::Sleep);
            (stream.arrivals, stream.work.length) = (Arrivals::Clients(60), 0.1);
            self.service.streams.push(stream);
        }
        self.service
    }

    // The parts.

    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.rng.usize(..N)]
    }

    /// Each order of magnitude is as likely as any other.
    fn between(&mut self, least: f64, most: f64) -> f64 {
        least * (most / least).powf(self.rng.f64())
    }

    fn max_wait(&mut self) -> Duration {
        Duration::from_millis(self.pick([50, 50, 100, 200]))
    }

    fn tenants(&mut self) -> u32 {
        self.pick([0, 0, 1, 3, 50, 500, 10_000])
    }

    fn few_threads(&mut self, max: usize) {
        let growth = self.pick([Growth::Adaptive, Growth::ThreadsFirst, Growth::QueueFirst]);
        let pool = &mut self.service.pool;
        (pool.growth, pool.max_threads) = (growth, max);
        pool.core_threads = match growth {
            Growth::QueueFirst => max,
            _ => pool.core_threads.min(max),
        };
    }

    /// Work that blocks, and that some number of threads is enough for.
    fn contended(&mut self) -> Shape {
        let Service { hardware, pool, .. } = &self.service;
        let least = (4.0 * hardware.cores / pool.max_threads as f64).min(0.5);
        let (part, slots) = (self.between(least, 0.6), self.pick([4, 12, 24]));
        self.pick([
            Shape::Call(1),
            Shape::Call(slots),
            Shape::Both(part),
            Shape::Either(part),
        ])
    }

    fn workload(&mut self) -> usize {
        self.service.workloads.push(WorkloadConfig::default());
        self.service.workloads.len() - 1
    }

    fn workload_with_options(&mut self) -> usize {
        let (index, max_wait) = (self.workload(), self.max_wait());
        self.service.workloads[index] = WorkloadConfig {
            max_wait: self.pick([max_wait, max_wait, max_wait, Duration::MAX]),
            max_concurrency: self.pick([None, None, None, Some(120)]),
            priority: self.pick([
                Priority::Low,
                Priority::Normal,
                Priority::Normal,
                Priority::High,
            ]),
            shares: self.pick([None, None, Some(30), Some(400)]),
            reserved_threads: self.pick([0, 0, 0, 2]),
            ..WorkloadConfig::default()
        };
        index
    }

    /// A stream whose arrivals and length are still to be set.
    fn stream(&mut self, workload: usize, during: Range<f64>, shape: Shape) -> Stream {
        use Spread::*;
        Stream {
            workload,
            kind: self.pick([0, 0, 0, 1]),
            during,
            arrivals: Arrivals::Clients(1),
            work: Work {
                shape,
                length: 0.0,
                spread: self.pick([Even, Even, Exponential, TwoPeaked, HeavyTailed]),
                polls: 1,
            },
            tenants: 0..0,
            keys: 0..0,
            weight: 1,
            seed: self.rng.u64(..),
        }
    }

    /// Adds a stream that stays well within its `part` of the pool and the CPU, and returns its end.
    fn modest_stream(&mut self, workload: usize, start: f64, part: f64) -> f64 {
        let most = (0.35 * part * self.service.pool.max_threads as f64).min(80.0);
        let (threads, length) = (self.between(2.0, most), self.between(0.002, 0.4));
        let (size, slots) = (threads as usize, self.pick([2, 4]) * threads as usize);
        let spare = part * self.service.hardware.spare();
        let computing = (0.3 * spare / threads)
            .min(0.003 * spare / threads / length)
            .min(0.6);
        let shape = self.pick([
            Shape::Sleep,
            Shape::Sleep,
            Shape::Sleep,
            Shape::Both(computing),
            Shape::Either(computing),
            Shape::Call(slots),
            Shape::Meet(size),
            Shape::FanOut(size.min(8)),
        ]);
        let seconds = (self.between(300.0, 1500.0) * part * length / threads).min(40.0);
        let mut stream = self.stream(workload, start..start + seconds, shape);
        let every = length * self.between(2.0, 20.0);
        let (steady, bursts) = (
            Arrivals::Steady(threads / length),
            Arrivals::Bursts { size, every },
        );
        stream.arrivals = match shape {
            Shape::Meet(_) => bursts,
            Shape::FanOut(children) => Arrivals::Steady(threads / length / (2 * children) as f64),
            _ => self.pick([steady, steady, bursts, Arrivals::Clients(size)]),
        };
        stream.work.length = length;
        stream.tenants = 0..self.tenants();
        if !matches!(shape, Shape::Meet(_) | Shape::FanOut(_)) {
            stream.work.polls = self.pick([1, 1, 1, 1, 2]);
            stream.keys = 0..self.pick([0, 0, 0, u32::MAX]);
        }
        self.service.streams.push(stream);
        start + seconds
    }
}
