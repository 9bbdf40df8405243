//! What tasks cost, as their runs have shown. A closure's type tells kinds of task apart.

use std::time::Duration;

use crate::sync::Instant;
use crate::task::{Source, WordMap};

/// A busy kind's cost is the mean of about this many runs.
const SAMPLES: u8 = 64;
/// A run that comes this many seconds after the last counts as much as all before it, so a slow spell
/// does not outlast itself.
const STALE: f32 = 0.2;
/// What a task is taken to cost at least, in seconds, and before any has run.
const LEAST: f32 = 1e-6;
/// A kind is known to compute or to block after it has been seen running this often.
const LOOKS: u8 = 4;

/// Runs of one kind are recorded together, until there are so many or they add up to so many seconds.
const BATCH_RUNS: u8 = 16;
const BATCH_SECONDS: f32 = 20e-6;
/// A run that ends this long after the last record is recorded at once.
const BATCH_AGE: Duration = Duration::from_millis(1);

/// A moving mean.
#[derive(Clone, Copy, Default)]
pub(super) struct Mean {
    value: f32,
    samples: u8,
    as_of: Instant,
}

impl Mean {
    pub(super) fn add(&mut self, sample: f32, now: Instant) {
        self.add_many(sample, 1, now);
    }

    /// Adds `count` samples with this mean.
    #[inline]
    fn add_many(&mut self, mean: f32, count: u8, now: Instant) {
        let age = now.seconds_since(self.as_of) as f32;
        (self.samples, self.as_of) = (SAMPLES.min(self.samples + count), now);
        let weight = (age / (age + STALE)).max(f32::from(count) / f32::from(self.samples));
        self.value += weight * (mean - self.value);
    }

    /// `None` unless it has had a sample within that time.
    pub(super) fn since(&self, time: Duration, now: Instant) -> Option<f32> {
        self.get(1).filter(|_| now - self.as_of < time)
    }

    /// `None` until it has that many samples.
    pub(super) fn get(&self, samples: u8) -> Option<f32> {
        (self.samples >= samples).then_some(self.value)
    }
}

#[derive(Default)]
struct Kind {
    cost: Mean,
    /// The longest run in a long while.
    longest: f32,
    /// How many of its workload's tasks have been running together.
    crowd: f32,
    /// The share of the looks at its threads that found them on a core or waiting for one.
    runnable: f32,
    looks: u8,
}

/// The kind that ran last, with its price and the runs that have yet to be recorded.
#[derive(Default)]
struct Batch {
    kind: usize,
    price: f32,
    runs: u8,
    seconds: f32,
    longest: f32,
}

/// One workload's costs.
#[derive(Default)]
pub(super) struct Costs {
    kinds: WordMap<usize, Kind>,
    /// It stands in for a kind that has not run.
    typical: Mean,
    batch: Batch,
}

impl Costs {
    /// How many seconds a task is expected to take.
    #[inline(always)]
    pub(super) fn of(&self, source: Source) -> f32 {
        match source.kind() == self.batch.kind {
            true => self.batch.price,
            false => self.look_up(source),
        }
    }

    #[inline(never)]
    fn look_up(&self, source: Source) -> f32 {
        let known = (self.kinds.get(&source.kind())).and_then(|kind| kind.cost.get(1));
        known.unwrap_or(self.typical.value).max(LEAST)
    }

    /// Whether any task has run.
    pub(super) fn is_known(&self) -> bool {
        self.typical.samples > 0
    }

    /// The most that a task has taken of late, if one of its kind has run.
    pub(super) fn at_most(&self, source: Source) -> Option<f32> {
        let kind = self.kinds.get(&source.kind())?;
        kind.cost.get(1).map(|_| kind.longest.max(LEAST))
    }

    /// A task has run for `seconds`, as one of `crowd`.
    #[inline(always)]
    pub(super) fn record(&mut self, source: Source, seconds: f32, crowd: usize, now: Instant) {
        let is_first = source.kind() != self.batch.kind;
        if is_first {
            self.flush(crowd, now);
            self.batch.kind = source.kind();
        }
        let batch = &mut self.batch;
        (batch.runs, batch.seconds) = (batch.runs + 1, batch.seconds + seconds);
        if seconds > batch.longest {
            batch.longest = seconds;
        }
        let is_due = now.nanos_since(self.typical.as_of) > BATCH_AGE.as_nanos() as u64;
        if is_first || is_due || batch.runs == BATCH_RUNS || batch.seconds > BATCH_SECONDS {
            self.flush(crowd, now);
        }
    }

    #[inline(never)]
    fn flush(&mut self, crowd: usize, now: Instant) {
        let batch = &mut self.batch;
        if batch.runs == 0 {
            return;
        }
        let (runs, kind) = (
            f32::from(batch.runs),
            self.kinds.entry(batch.kind).or_default(),
        );
        self.typical.add_many(batch.seconds / runs, batch.runs, now);
        kind.cost.add_many(batch.seconds / runs, batch.runs, now);
        kind.longest = batch.longest.max((1.0 - 0.001 * runs) * kind.longest);
        kind.crowd += 0.1 * (crowd as f32 - kind.crowd);
        *batch = Batch {
            kind: batch.kind,
            price: kind.cost.value.max(LEAST),
            ..Batch::default()
        };
    }

    /// The system has said whether a thread that runs such a task is runnable.
    pub(super) fn record_look(&mut self, source: Source, is_runnable: bool) {
        let kind = self.kinds.entry(source.kind()).or_default();
        kind.looks = SAMPLES.min(kind.looks + 1);
        kind.runnable += (f32::from(is_runnable) - kind.runnable) / f32::from(kind.looks);
    }

    /// Whether such a task runs for `seconds` at least, and it is not known yet whether it computes.
    #[inline]
    pub(super) fn needs_look(&self, source: Source, seconds: f32) -> bool {
        let is_unknown = |kind: &Kind| kind.looks < LOOKS && kind.cost.value > seconds;
        self.of(source) > seconds && self.kinds.get(&source.kind()).is_some_and(is_unknown)
    }

    /// If such tasks only compute: how many were running together as their cost was measured.
    pub(super) fn computes(&self, source: Source) -> Option<f32> {
        let kind = self.kinds.get(&source.kind())?;
        (kind.looks >= LOOKS && kind.runnable > 0.9).then_some(kind.crowd)
    }
}
