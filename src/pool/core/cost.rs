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

/// A moving mean.
#[derive(Clone, Copy, Default)]
pub(super) struct Mean {
    value: f32,
    samples: u8,
    as_of: Instant,
}

impl Mean {
    #[inline]
    pub(super) fn add(&mut self, sample: f32, now: Instant) {
        let age = now.seconds_since(self.as_of) as f32;
        (self.samples, self.as_of) = (SAMPLES.min(self.samples + 1), now);
        let weight = (age / (age + STALE)).max(1.0 / f32::from(self.samples));
        self.value += weight * (sample - self.value);
    }

    /// `None` unless it has had a sample within that time.
    pub(super) fn since(&self, time: Duration, now: Instant) -> Option<f32> {
        self.get(1).filter(|_| now - self.as_of < time)
    }

    /// `None` until it has that many samples.
    #[inline]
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

/// One workload's costs.
#[derive(Default)]
pub(super) struct Costs {
    kinds: WordMap<usize, Kind>,
    /// It stands in for a kind that has not run.
    typical: Mean,
}

impl Costs {
    /// How many seconds a task is expected to take.
    #[inline]
    pub(super) fn of(&self, source: Source) -> f32 {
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
    #[inline]
    pub(super) fn record(&mut self, source: Source, seconds: f32, crowd: usize, now: Instant) {
        self.typical.add(seconds, now);
        let kind = self.kinds.entry(source.kind()).or_default();
        kind.cost.add(seconds, now);
        kind.longest = seconds.max(0.999 * kind.longest);
        kind.crowd += 0.1 * (crowd as f32 - kind.crowd);
    }

    /// The system has said whether a thread that runs such a task is runnable.
    pub(super) fn record_look(&mut self, source: Source, is_runnable: bool) {
        let kind = self.kinds.entry(source.kind()).or_default();
        kind.looks = SAMPLES.min(kind.looks + 1);
        kind.runnable += (f32::from(is_runnable) - kind.runnable) / f32::from(kind.looks);
    }

    /// Whether such a task runs for `seconds` at least, and it is not known yet whether it computes.
    pub(super) fn needs_look(&self, source: Source, seconds: f32) -> bool {
        let kind = self.kinds.get(&source.kind());
        kind.is_some_and(|kind| kind.looks < LOOKS && kind.cost.value > seconds)
    }

    /// If such tasks only compute: how many were running together as their cost was measured.
    pub(super) fn computes(&self, source: Source) -> Option<f32> {
        let kind = self.kinds.get(&source.kind())?;
        (kind.looks >= LOOKS && kind.runnable > 0.9).then_some(kind.crowd)
    }
}
