//! When a job is tried again, run alone, or given up. Nothing here does I/O or reads a clock.
//!
//! The broker counts only deliveries, and so cannot tell a failure from a restart. A job's
//! [`History`] does. A delivery that no worker accounted for is *lost*: its process died, or it never
//! arrived. That is nobody's fault yet, but a job that is lost twice is a *suspect*. A suspect runs
//! alone, and a crash is written into its history before it starts and taken out when it ends,
//! or when its time alone does.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::failure::Advice;

/// Running alone is slow, and a single crash loses every job of its process.
const LOSSES_OF_A_SUSPECT: u64 = 2;
/// One crash could still be a kill from outside, so even a job with one attempt gets two.
const CRASHES_OF_A_CULPRIT: u32 = 2;
/// How long a new suspect may keep other jobs from starting, since it may never end. A job that crashes
/// later than that is lost once more, and each loss makes its time ten times as long.
const FIRST_TIME_ALONE: Duration = Duration::from_secs(10);
/// Where no history can be kept, a job is taken for a culprit this many deliveries past its last
/// attempt.
const SPARE_DELIVERIES: u64 = 20;

/// The server adds a delay to the time in 64 bits of nanoseconds, so a far longer one would wrap.
pub(crate) const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// What became of a job's earlier deliveries. It is stored as JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct History {
    /// Runs that failed, panicked or passed their deadline.
    failures: u32,
    /// Times that its process died while it ran alone.
    crashes: u32,
    /// Deliveries that a worker saw to their end, whatever that was.
    accounted: u64,
}

impl History {
    /// Whether a history could keep this delivery from simply running.
    pub(crate) fn decides_admission(delivery: u64) -> bool {
        delivery > LOSSES_OF_A_SUSPECT
    }

    pub(crate) fn with_failure(mut self) -> Self {
        self.failures = self.failures.saturating_add(1);
        self
    }

    pub(crate) fn with_crash(mut self) -> Self {
        self.crashes = self.crashes.saturating_add(1);
        self
    }

    /// Accounts for the deliveries from `first` to `last`, which one worker got while it held the job.
    pub(crate) fn with_deliveries(mut self, first: u64, last: u64) -> Self {
        self.accounted = last.saturating_sub(self.lost_before(first));
        self
    }

    fn lost_before(&self, delivery: u64) -> u64 {
        let earlier = delivery.saturating_sub(1);
        // A consumer that is made again counts from 1, and nothing is known of its deliveries.
        earlier.checked_sub(self.accounted).unwrap_or(earlier)
    }
}

/// What to do with a job that has been delivered.
#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Admission {
    Run,
    /// It is a suspect, and runs alone for at most this long.
    RunAlone(Duration),
    /// It crashes its process, and becomes a dead letter without running.
    GiveUp,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Retry {
    pub(crate) max_attempts: u32,
    pub(crate) first_delay: Duration,
    pub(crate) max_delay: Duration,
}

impl Retry {
    /// The history to assume where none can be kept: each earlier delivery was a failure.
    pub(crate) fn assumed_history(&self, delivery: u64) -> History {
        let earlier = delivery.saturating_sub(1);
        let is_culprit = delivery > u64::from(self.max_attempts) + SPARE_DELIVERIES;
        History {
            failures: earlier.try_into().unwrap_or(u32::MAX),
            crashes: if is_culprit { CRASHES_OF_A_CULPRIT } else { 0 },
            accounted: earlier,
        }
    }

    pub(crate) fn admit(&self, history: History, delivery: u64) -> Admission {
        let attempts = history.failures.saturating_add(history.crashes);
        let lost = history.lost_before(delivery);
        if history.crashes >= CRASHES_OF_A_CULPRIT && attempts >= self.max_attempts {
            Admission::GiveUp
        } else if history.crashes > 0 || lost >= LOSSES_OF_A_SUSPECT {
            let further = lost.saturating_sub(LOSSES_OF_A_SUSPECT).min(6) as u32;
            Admission::RunAlone(FIRST_TIME_ALONE * 10_u32.pow(further))
        } else {
            Admission::Run
        }
    }

    /// Whether the newest failure in `history` makes a dead letter.
    pub(crate) fn is_last(&self, history: History, advice: Advice) -> bool {
        advice == Advice::Never || history.failures >= self.max_attempts
    }

    /// The wait after the newest failure in `history`. `chance` is from 0 to 1.
    pub(crate) fn delay(&self, history: History, advice: Advice, chance: f64) -> Duration {
        match advice {
            Advice::After(delay) => delay.min(LONGEST_DELAY),
            Advice::BackOff | Advice::Never => self.backoff(history.failures.into(), chance),
        }
    }

    /// The wait after try number `tries`. It is up to a quarter longer by `chance`, from 0 to 1, so
    /// that jobs which failed together do not come back together.
    pub(crate) fn backoff(&self, tries: u64, chance: f64) -> Duration {
        let doublings = u32::try_from(tries.saturating_sub(1)).unwrap_or(u32::MAX);
        let doubled = self
            .first_delay
            .saturating_mul(2u32.saturating_pow(doublings));
        let delay = doubled.min(self.max_delay).min(LONGEST_DELAY);
        (delay + delay.mul_f64(chance / 4.0)).min(LONGEST_DELAY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn retry(max_attempts: u32) -> Retry {
        Retry {
            max_attempts,
            first_delay: Duration::from_secs(4),
            max_delay: Duration::from_secs(20),
        }
    }

    #[test]
    fn the_delay_doubles_up_to_its_maximum_and_never_overflows() {
        let mut retry = retry(5);
        let delays = |chance| [1, 2, 3, 4, u64::MAX].map(|n| retry.backoff(n, chance).as_secs());
        assert_eq!(delays(0.0), [4, 8, 16, 20, 20]);
        assert_eq!(delays(1.0), [5, 10, 20, 25, 25]);
        retry.max_delay = Duration::MAX;
        assert_eq!(retry.backoff(u64::MAX, 1.0), LONGEST_DELAY);
        let advice = Advice::After(Duration::MAX);
        assert_eq!(retry.delay(History::default(), advice, 0.0), LONGEST_DELAY);
    }

    #[test]
    fn a_job_that_always_crashes_is_given_up_a_few_crashes_past_its_attempts() {
        for (max_attempts, crashes_after, crashes) in [
            (1, 0, 4),
            (2, 0, 4),
            (5, 0, 7),
            (100, 0, 102),
            (5, 60, 8),
            (5, 3600, 10),
        ] {
            let mut history = History::default();
            let last = (1..1000).find(|&delivery| {
                let admission = retry(max_attempts).admit(history, delivery);
                assert!(History::decides_admission(delivery) || admission == Admission::Run);
                if matches!(admission, Admission::RunAlone(time) if time.as_secs() > crashes_after)
                {
                    history = history.with_crash();
                }
                admission == Admission::GiveUp
            });
            assert_eq!(last, Some(crashes + 1));
        }
    }

    /// The job is given back, delivered twice over, or lost while it is not running alone.
    #[test]
    fn whatever_else_befalls_a_job_it_gets_all_of_its_attempts() {
        for seed in 0..1000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let retry = retry(random.u32(1..8));
            let (mut history, mut delivery, mut failures, mut lost) = (History::default(), 0, 0, 0);
            while !retry.is_last(history, Advice::BackOff) {
                delivery += 1;
                match retry.admit(history, delivery) {
                    Admission::Run => assert!(lost < 2, "seed {seed}"),
                    Admission::RunAlone(_) => assert!(lost >= 2, "seed {seed}"),
                    Admission::GiveUp => panic!("seed {seed}"),
                }
                let first = delivery;
                match random.u8(..8) {
                    0 => {
                        lost += 1;
                        continue;
                    }
                    1 => (history, failures) = (history.with_failure(), failures + 1),
                    2 => delivery += random.u64(1..30),
                    _ => {}
                }
                history = history.with_deliveries(first, delivery);
            }
            assert_eq!(failures, retry.max_attempts, "seed {seed}");
        }
    }
}
