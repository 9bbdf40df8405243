//! What a seed decides about a round. The rest is up to the scheduler.

use std::time::Duration;

use fastrand::Rng;
use workyard::{Config, Growth, Priority, RejectionPolicy, WorkloadConfig};

use crate::common::ms;
use crate::moves::MOVES;
use crate::ticket::run_by_hand;

/// No setting of a round allows more threads.
pub const MOST_THREADS: usize = 6;
/// With the default one.
pub const MOST_WORKLOADS: usize = 4;
/// What each task adds to the time of a bulk round.
const EARNED: Duration = Duration::from_micros(3);
/// The moves that change the pool's sizes.
const RESIZING: [&str; 2] = ["reconfigure", "apply"];

#[derive(Debug)]
pub struct Plan {
    pub seed: u64,
    pub kind: Kind,
    pub config: Config,
    pub scheduler: Scheduler,
    pub workloads: Vec<WorkloadConfig>,
    /// By workload, the default one first. Reconfiguring never goes above these.
    pub tenant_limits: [Option<usize>; MOST_WORKLOADS],
    pub players: usize,
    /// How long until the ending. Slow settings get fewer tasks, not more of the test's time.
    pub time: Duration,
    /// The ending comes sooner if there have been this many tasks.
    pub tasks: usize,
    /// A few moves a round reach states that all of them together would keep undoing.
    pub moves: Vec<&'static str>,
    pub panics: bool,
    pub failing_spawns: bool,
    /// Whether tasks submit tasks.
    pub nesting: bool,
    pub has_context: bool,
    /// The time for `on_stuck`, if the pool has that hook.
    pub stuck_after: Option<Duration>,
    /// Whether `RunningTask::cancel` may hit tasks that do not expect it.
    pub stops_any_task: bool,
    /// Whether a series may have a `start_within`, which leaves `expired` with no upper bound.
    pub late_series: bool,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A short round, mostly with tight queues.
    Brief,
    /// It keeps a backlog for long enough that adaptive growth changes the size.
    Adaptive,
    /// Long bursts through roomy queues, with the other moves between them.
    Bulk,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Brief => "brief",
            Self::Adaptive => "adaptive",
            Self::Bulk => "bulk",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scheduler {
    Shared,
    Stealing,
    /// By `Driver::run`.
    Driven,
    /// By `Driver::run_pending`, whenever `on_work` says so.
    Pumped,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Shutdown,
    ShutdownNow,
    Both,
    /// `drain` or `drain_async`, with little time.
    Drain,
    /// The last clone goes, on whichever thread has it.
    Drop,
    /// The pool comes to rest, and must have every place free before it is closed.
    Rest,
}

impl Plan {
    pub fn new(seed: u64) -> Self {
        use {Ending::*, Scheduler::*};
        let rng = &mut Rng::with_seed(seed);
        let scheduler = pick(
            rng,
            [Shared, Shared, Shared, Stealing, Stealing, Driven, Pumped],
        );
        let mut moves: Vec<_> = MOVES.iter().map(|(name, _)| *name).collect();
        rng.shuffle(&mut moves);
        moves.truncate(rng.usize(1..=MOVES.len()));
        // One move that is sure to submit tasks.
        moves.push(pick(rng, ["submit", "flood", "submit_tagged"]));
        let kind = match rng.u8(..40) {
            0..2 if !scheduler.is_driven() => Kind::Adaptive,
            2..6 => Kind::Bulk,
            _ => Kind::Brief,
        };
        let mut config = config(rng, scheduler, kind);
        if kind == Kind::Adaptive {
            (config.core_threads, config.max_threads) = (rng.usize(0..=1), MOST_THREADS);
            config.growth = Growth::Adaptive;
            moves.push("submit_sleepers");
            if rng.bool() {
                moves.retain(|name| !RESIZING.contains(name));
            }
        }
        Self {
            seed,
            kind,
            config,
            scheduler,
            workloads: (0..rng.usize(..MOST_WORKLOADS))
                .map(|_| {
                    let limit = rng.bool().then(|| rng.usize(1..=4));
                    workload_config(rng, limit, kind)
                })
                .collect(),
            tenant_limits: std::array::from_fn(|_| rng.bool().then(|| rng.usize(1..=2))),
            players: rng.usize(2..=6),
            time: ms(match kind {
                Kind::Brief => 1 << rng.u32(0..7),
                Kind::Adaptive => 600,
                Kind::Bulk => 150,
            }),
            tasks: if kind == Kind::Bulk {
                2_000_000
            } else {
                100_000
            },
            moves,
            panics: rng.bool(),
            failing_spawns: rng.u8(0..3) == 0,
            nesting: scheduler == Stealing || rng.bool(),
            has_context: rng.u8(..if kind == Kind::Bulk { 32 } else { 3 }) == 0,
            stuck_after: pick(rng, [None, None, Some(Duration::ZERO), Some(ms(3))]),
            stops_any_task: rng.bool(),
            late_series: rng.u8(..8) == 0,
            ending: pick(rng, [Shutdown, ShutdownNow, Both, Drain, Drop, Rest]),
        }
    }

    /// How long until the ending, after so many tasks. A bulk round goes on while it is fast, so the
    /// fast ones get most of a long run's time.
    pub fn time_for(&self, tasks: usize) -> Duration {
        match self.kind {
            Kind::Bulk => self.time + EARNED * tasks as u32,
            _ => self.time,
        }
    }

    /// Whether only adaptive growth changes the number of threads that the pool aims for.
    pub fn keeps_adapting(&self) -> bool {
        self.kind == Kind::Adaptive && !self.moves.iter().any(|name| RESIZING.contains(name))
    }
}

impl Scheduler {
    pub fn is_driven(self) -> bool {
        matches!(self, Self::Driven | Self::Pumped)
    }
}

pub fn pick<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    rng.choice(choices).unwrap()
}

pub fn config(rng: &mut Rng, scheduler: Scheduler, kind: Kind) -> Config {
    let mut config = Config::default();
    config.max_threads = if scheduler.is_driven() {
        1
    } else {
        rng.usize(1..=MOST_THREADS)
    };
    config.core_threads = rng.usize(0..=config.max_threads);
    let moment = moment(rng);
    config.keep_alive = pick(rng, [Duration::ZERO, moment, ms(2), Duration::MAX]);
    config.core_timeout = rng.bool() && !config.keep_alive.is_zero();
    config.queue_capacity = capacity(rng, kind);
    config.max_wait = max_wait(rng, kind);
    if rng.bool() || config.queue_capacity == usize::MAX {
        config.growth = pick(rng, [Growth::ThreadsFirst, Growth::Adaptive]);
    }
    config.rejection_policy = policy(rng);
    config
}

pub fn workload_config(rng: &mut Rng, limit: Option<usize>, kind: Kind) -> WorkloadConfig {
    let mut config = WorkloadConfig::default();
    config.max_concurrency = limit;
    config.queue_capacity = capacity(rng, kind);
    config.max_wait = max_wait(rng, kind);
    config.priority = priority(rng);
    config.rejection_policy = policy(rng);
    config
}

pub fn policy(rng: &mut Rng) -> RejectionPolicy {
    match rng.u8(0..8) {
        0 => RejectionPolicy::Abort,
        1 => RejectionPolicy::CallerRuns,
        2 => RejectionPolicy::Discard,
        3 => RejectionPolicy::DiscardOldest,
        4 => RejectionPolicy::Block(moment(rng)),
        5 => RejectionPolicy::Block(Duration::MAX),
        6 => RejectionPolicy::custom(|job, rejection| {
            drop(rejection.try_enqueue(job));
            Ok(())
        }),
        _ => RejectionPolicy::custom(|job, _| {
            run_by_hand(job);
            Ok(())
        }),
    }
}

pub fn priority(rng: &mut Rng) -> Priority {
    pick(rng, [Priority::Low, Priority::Normal, Priority::High])
}

/// A time short enough to race with whatever comes next.
pub fn moment(rng: &mut Rng) -> Duration {
    Duration::from_nanos(100 << rng.u32(0..12))
}

pub fn max_wait(rng: &mut Rng, kind: Kind) -> Duration {
    match rng.u8(..if kind == Kind::Bulk { 32 } else { 8 }) {
        0 => Duration::ZERO,
        1 => moment(rng),
        2 => pick(rng, [ms(1), ms(20)]),
        _ => Duration::MAX,
    }
}

fn capacity(rng: &mut Rng, kind: Kind) -> usize {
    match kind {
        Kind::Bulk => pick(rng, [4096, 16_384, usize::MAX]),
        _ => pick(rng, [0, 1, 4, 64, 1024, usize::MAX]),
    }
}
