//! How fast a backlog is worked off, and so how many tasks fit into `max_wait`.
//!
//! A sample is the time from one start to the next while tasks wait. A start that adds to the threads
//! at work is no sample: an idle thread takes a task at once, however long tasks take.

use std::time::Duration;

use crate::sync::Instant;

/// The pace is the mean of at least this many samples, and of at least twice `max_wait` of them.
const SAMPLES: f64 = 64.0;
/// It never looks back further than this many times `max_wait`, so a stall is soon forgotten.
const LONGEST_MEMORY: f64 = 8.0;
/// It predicts at most this many times as far as it has seen, so one hiccup refuses nothing.
const FURTHEST_GUESS: f64 = 4.0;
/// After this long with no backlog, the old pace says nothing about the next.
const STALE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default)]
pub(super) struct Pace {
    /// The last start, or else the beginning of the backlog.
    since: Option<Instant>,
    /// The most tasks that have run at once during this backlog. `None` if there is no backlog.
    peak: Option<usize>,
    has_started: bool,
    /// The sum of the samples in seconds, and their number. Both fade as new ones come.
    time: f64,
    starts: f64,
}

impl Pace {
    /// One of the waiting tasks has started. `observe` must follow.
    pub(super) fn note_start(&mut self) {
        self.has_started = true;
    }

    /// Must follow every change.
    pub(super) fn observe(
        &mut self,
        waiting: usize,
        running: usize,
        max_wait: Duration,
        mut now: impl FnMut() -> Instant,
    ) {
        let has_started = std::mem::take(&mut self.has_started);
        match self.peak.zip(self.since) {
            Some((peak, since)) if has_started => {
                if running <= peak {
                    self.add((now() - since).as_secs_f64(), max_wait.as_secs_f64());
                }
                (self.since, self.peak) = (Some(now()), Some(peak.max(running)));
            }
            None if waiting > 0 => {
                if self.since.is_some_and(|since| now() - since > STALE) {
                    *self = Self::default();
                }
                (self.since, self.peak) = (Some(now()), Some(running));
            }
            _ => {}
        }
        self.peak = self.peak.filter(|_| waiting > 0);
    }

    fn add(&mut self, sample: f64, max_wait: f64) {
        self.time += sample;
        self.starts += 1.0;
        let enough = (SAMPLES / self.starts).max(2.0 * max_wait / self.time);
        let kept = enough.min(LONGEST_MEMORY * max_wait / self.time).min(1.0);
        (self.time, self.starts) = (self.time * kept, self.starts * kept);
    }

    /// How many tasks a newcomer can have ahead of it and still expect to start within `max_wait`.
    pub(super) fn capacity(&self, max_wait: Duration, now: Instant) -> f64 {
        let stuck_for = self.peak.and(self.since).map(|since| now - since);
        let left = max_wait
            .saturating_sub(stuck_for.unwrap_or_default())
            .as_secs_f64();
        if left > FURTHEST_GUESS * self.time {
            return f64::INFINITY;
        }
        if left == 0.0 {
            return 0.0;
        }
        // A sum of `n` waits scatters by the root of `n`, and most tasks are to be in time.
        let starts = left * self.starts / self.time;
        (starts - starts.sqrt() / 2.0 - 1.0).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAX_WAIT: Duration = Duration::from_millis(40);

    /// A backlog on one thread, in virtual time.
    struct Backlog(Pace, Instant);

    impl Backlog {
        fn new() -> Self {
            let mut backlog = Self(Pace::default(), Instant::now());
            backlog.observe(1, 1);
            backlog
        }

        fn observe(&mut self, waiting: usize, running: usize) {
            self.0.observe(waiting, running, MAX_WAIT, || self.1);
        }

        fn pass(&mut self, micros: u64) -> f64 {
            self.1 = self.1.saturating_add(Duration::from_micros(micros));
            self.0.capacity(MAX_WAIT, self.1)
        }

        fn work(&mut self, tasks: usize, micros: u64) -> f64 {
            for _ in 0..tasks {
                self.pass(micros);
                self.0.note_start();
                self.observe(1, 1);
            }
            self.pass(0)
        }
    }

    #[test]
    fn the_capacity_follows_the_cost_of_a_task_both_ways() {
        let mut backlog = Backlog::new();
        for (micros, expected) in [(250, 140.0..160.0), (2000, 16.0..20.0), (250, 140.0..160.0)] {
            let capacity = backlog.work(1_000_000 / micros as usize, micros);
            assert!(expected.contains(&capacity), "{capacity}");
        }
    }

    #[test]
    fn it_falls_to_nothing_while_the_work_is_stuck_and_soon_recovers() {
        let mut backlog = Backlog::new();
        let before = backlog.work(1000, 1000);
        assert!(backlog.pass(20_000) < before / 2.0);
        assert_eq!(backlog.pass(60_000_000), 0.0);
        assert!(backlog.work(400, 1000) > 0.9 * before);
    }

    #[test]
    fn neither_a_hiccup_nor_an_idle_thread_nor_an_old_backlog_sets_the_pace() {
        let mut backlog = Backlog::new();
        assert_eq!(backlog.work(1, 5000), f64::INFINITY);
        let before = backlog.work(1000, 1000);
        for running in 2..100 {
            backlog.0.note_start();
            backlog.observe(1, running);
        }
        assert_eq!(backlog.pass(0), before);
        backlog.observe(0, 0);
        backlog.pass(60_000_000);
        backlog.observe(1, 0);
        assert_eq!(backlog.pass(0), f64::INFINITY);
    }
}
