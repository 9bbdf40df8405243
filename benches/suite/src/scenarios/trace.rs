//! What became of each task of a run, and the figures that follow. Times are in seconds.

use std::ops::Range;

#[derive(Clone)]
pub struct Record {
    pub sender: usize,
    /// When the schedule had it arrive.
    pub due: f64,
    /// When the submit began.
    pub offered: f64,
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

    /// The part that ended within this many seconds of its submit.
    pub fn ended_within(&self, seconds: f64) -> Self {
        let is_in_time = |it: &&Record| {
            it.ran
                .as_ref()
                .is_some_and(|ran| ran.end - it.offered <= seconds)
        };
        self.0.iter().filter(is_in_time).cloned().collect()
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

    /// The percentage of these threads' time that went to tasks.
    pub fn busy(&self, window: &Range<f64>, threads: usize) -> f64 {
        100.0 * self.mean_running(window) / threads as f64
    }

    /// From the submit to the start.
    pub fn p99_wait(&self, window: &Range<f64>) -> f64 {
        self.p99(window, |ran| ran.start)
    }

    /// From the submit to the end.
    pub fn p99_latency(&self, window: &Range<f64>) -> f64 {
        self.p99(window, |ran| ran.end)
    }

    /// The 99th percentile of the milliseconds until `moment`, over the accepted tasks due in `window`.
    fn p99(&self, window: &Range<f64>, moment: fn(&Range<f64>) -> f64) -> f64 {
        let time = |it: &Record| Some(1e3 * (moment(it.ran.as_ref()?) - it.offered));
        let mut times = Vec::from_iter(self.due_in(window).filter_map(time));
        times.sort_by(f64::total_cmp);
        times
            .get(times.len() * 99 / 100)
            .copied()
            .unwrap_or(f64::NAN)
    }

    fn due_in(&self, window: &Range<f64>) -> impl Iterator<Item = &Record> {
        self.0.iter().filter(|it| window.contains(&it.due))
    }

    fn runs(&self) -> impl Iterator<Item = &Range<f64>> {
        self.0.iter().filter_map(|it| it.ran.as_ref())
    }
}
