//! Checking how one thread's time was divided, in a way that a slow machine cannot upset.
//!
//! The pool charges a task at least the time inside its closure, and at most the time from the end of
//! the task before to the start of the one after. The check takes whichever favours the pool.

use std::thread;
use std::time::{Duration, Instant};

use crate::common::{Log, ms};

/// The runs of two parties, 0 and 1.
pub struct Timesheet {
    began: Instant,
    runs: Log<(usize, Instant, Instant)>,
}

impl Timesheet {
    pub fn new() -> Self {
        Self {
            began: Instant::now(),
            runs: Log::new(),
        }
    }

    pub fn task(&self, party: usize, length: Duration) -> impl FnOnce() + Send + use<> {
        let runs = self.runs.clone();
        move || {
            let start = Instant::now();
            thread::sleep(length);
            runs.push((party, start, Instant::now()));
        }
    }

    /// Requires that, while both had tasks waiting, none started for the party that was ahead.
    #[track_caller]
    pub fn assert_divided(&self, shares: [u32; 2]) {
        let runs = self.runs.entries();
        let last_of = |party| runs.iter().rposition(|run| run.0 == party).unwrap();
        let (mut least, mut most) = ([Duration::ZERO; 2], [ms(2); 2]);
        let mut free_since = self.began;
        for (index, &(party, start, end)) in runs[..last_of(0).min(last_of(1))].iter().enumerate() {
            let other = 1 - party;
            assert!(
                least[party] * shares[other] <= most[other] * shares[party],
                "run {index} went to {party}, after {:?} against {:?}",
                least[party],
                most[other]
            );
            least[party] += end - start;
            most[party] += runs[index + 1].1 - free_since;
            free_since = end;
        }
    }
}
