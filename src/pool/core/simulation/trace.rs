//! What happened in a simulated service, and the figures that follow from it.

use std::ops::Range;

#[derive(Default, PartialEq)]
pub(super) struct Trace {
    pub(super) runs: Vec<Run>,
    pub(super) submits: Vec<Submit>,
    /// How many accepted tasks never ended.
    pub(super) unfinished: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Run {
    pub(super) stream: usize,
    pub(super) queued: f64,
    pub(super) began: f64,
    /// When its work began, which is later if it waited at a server.
    pub(super) served: f64,
    pub(super) ended: f64,
    /// The seconds of work that it stands for. If its stream computes, only its use of a core counts,
    /// scaled to the whole length.
    pub(super) length: f64,
    /// How long it waited for a core.
    pub(super) delay: f64,
    /// How many workers had a task once it had begun.
    pub(super) running: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Submit {
    pub(super) stream: usize,
    pub(super) at: f64,
    pub(super) is_refused: bool,
}

/// Some of the streams, for a span of time.
pub(super) struct View<'a> {
    trace: &'a Trace,
    streams: Range<usize>,
    during: Range<f64>,
}

impl Trace {
    pub(super) fn view(&self, streams: Range<usize>, during: Range<f64>) -> View<'_> {
        View {
            trace: self,
            streams,
            during,
        }
    }
}

impl View<'_> {
    fn runs(&self) -> impl Iterator<Item = &Run> {
        (self.trace.runs.iter()).filter(|it| self.streams.contains(&it.stream))
    }

    /// How many tasks were refused, and how many were submitted.
    pub(super) fn refused(&self) -> (usize, usize) {
        let submits = self.trace.submits.iter();
        submits
            .filter(|it| self.streams.contains(&it.stream) && self.during.contains(&it.at))
            .fold((0, 0), |sum, it| {
                (sum.0 + usize::from(it.is_refused), sum.1 + 1)
            })
    }

    pub(super) fn p99_wait(&self) -> f64 {
        self.p99(|it| it.began - it.queued)
    }

    pub(super) fn p99_run(&self) -> f64 {
        self.p99(|it| it.ended - it.began)
    }

    fn p99(&self, time: impl Fn(&Run) -> f64) -> f64 {
        let runs = self.runs().filter(|it| self.during.contains(&it.queued));
        let mut times = Vec::from_iter(runs.map(time));
        match times.len() {
            0 => 0.0,
            count => {
                *times
                    .select_nth_unstable_by(count * 99 / 100, f64::total_cmp)
                    .1
            }
        }
    }

    pub(super) fn longest_delay(&self) -> f64 {
        self.runs().map(|it| it.delay).fold(0.0, f64::max)
    }

    pub(super) fn most_running(&self) -> usize {
        let runs = self.runs().filter(|it| self.during.contains(&it.began));
        runs.map(|it| it.running).max().unwrap_or(0)
    }

    /// The mean number of threads that the runs held.
    pub(super) fn threads(&self) -> f64 {
        self.mean(|it| (it.began, it.ended - it.began))
    }

    /// The seconds of work that were done in a second.
    pub(super) fn throughput(&self) -> f64 {
        self.mean(|it| (it.served, it.length))
    }

    /// Each run has an amount, which is spread from the given time to its end.
    fn mean(&self, of: impl Fn(&Run) -> (f64, f64)) -> f64 {
        let Range { start, end } = self.during;
        let part = |it: &Run| {
            let (from, amount) = of(it);
            amount * (it.ended.min(end) - from.max(start)).max(0.0) / (it.ended - from).max(1e-9)
        };
        self.runs().map(part).sum::<f64>() / (end - start)
    }

    pub(super) fn first_refusal(&self) -> Option<f64> {
        let mut submits = self.trace.submits.iter();
        Some(
            submits
                .find(|it| it.is_refused && self.streams.contains(&it.stream))?
                .at,
        )
    }
}
