//! What became of each task of a run, and the figures that follow. Times are in seconds.

use std::ops::Range;

use hdrhistogram::Histogram;

#[derive(Clone)]
pub struct Record {
    pub sender: usize,
    /// When the schedule had it arrive.
    pub due: f64,
    /// When the submit began and when it returned.
    pub offered: f64,
    pub answered: f64,
    /// `None` if it was refused.
    pub ran: Option<Range<f64>>,
}

pub struct Trace(Vec<Record>);

impl FromIterator<Record> for Trace {
    fn from_iter<I: IntoIterator<Item = Record>>(records: I) -> Self {
        Self(records.into_iter().collect())
    }
}

impl Trace {
    /// The part that came from `senders`.
    pub fn of(&self, senders: Range<usize>) -> Self {
        let theirs = self.0.iter().filter(|it| senders.contains(&it.sender));
        theirs.cloned().collect()
    }

    /// The percentage of the tasks due in `window` that were refused.
    pub fn refused(&self, window: &Range<f64>) -> f64 {
        let refused = self.due_in(window).filter(|it| it.ran.is_none()).count();
        100.0 * refused as f64 / self.due_in(window).count() as f64
    }

    /// Tasks that ended in `window`, for each second.
    pub fn throughput(&self, window: &Range<f64>) -> f64 {
        let ended = self.runs().filter(|ran| window.contains(&ran.end));
        ended.count() as f64 / (window.end - window.start)
    }

    pub fn mean_running(&self, window: &Range<f64>) -> f64 {
        let overlap = |ran: &Range<f64>| ran.end.min(window.end) - ran.start.max(window.start);
        self.runs().map(|ran| overlap(ran).max(0.0)).sum::<f64>() / (window.end - window.start)
    }

    /// The most tasks that ran at once at any moment of `window`.
    pub fn most_running(&self, window: &Range<f64>) -> usize {
        let within = |ran: &&Range<f64>| ran.start < window.end && ran.end > window.start;
        let steps = self.runs().filter(within);
        let mut steps = Vec::from_iter(steps.flat_map(|ran| [(ran.start, 1), (ran.end, -1)]));
        steps.sort_by(|a, b| a.0.total_cmp(&b.0));
        let counts = steps.iter().scan(0, |running, step| {
            *running += step.1;
            Some(*running as usize)
        });
        counts.max().unwrap_or(0)
    }

    /// The 99th percentile, in milliseconds, of a time that some of the tasks due in `window` have.
    pub fn p99(&self, window: &Range<f64>, time: impl Fn(&Record) -> Option<f64>) -> f64 {
        let mut micros = Histogram::<u64>::new(3).expect("three digits are allowed");
        for seconds in self.due_in(window).filter_map(time) {
            micros.record((seconds * 1e6) as u64).expect("it resizes");
        }
        match micros.is_empty() {
            true => f64::NAN,
            false => micros.value_at_quantile(0.99) as f64 / 1e3,
        }
    }

    fn due_in(&self, window: &Range<f64>) -> impl Iterator<Item = &Record> {
        self.0.iter().filter(|it| window.contains(&it.due))
    }

    fn runs(&self) -> impl Iterator<Item = &Range<f64>> {
        self.0.iter().filter_map(|it| it.ran.as_ref())
    }
}
