//! What the rounds have added up to.

use std::collections::BTreeMap;
use std::fmt;

/// Counts by heading and name.
#[derive(Default)]
pub struct Totals(BTreeMap<(&'static str, &'static str), u64>);

impl Totals {
    pub const RAN: &str = "tasks that ran, by kind of round";
    pub const FEATURES: &str = "tasks that ran, by what they used";
    pub const PLAIN: &str = "no feature";
    pub const ROUNDS: &str = "rounds, by kind";
    pub const TIME: &str = "milliseconds, by kind of round";
    pub const ADAPTIVE: &str = "adaptive growth";

    pub fn count(&mut self, heading: &'static str, name: &'static str, count: u64) {
        *self.0.entry((heading, name)).or_default() += count;
    }

    pub fn add(&mut self, other: Self) {
        for ((heading, name), count) in other.0 {
            self.count(heading, name, count);
        }
    }

    pub fn get(&self, heading: &'static str, name: &'static str) -> u64 {
        self.0.get(&(heading, name)).copied().unwrap_or(0)
    }

    /// A count over the sum of its heading, or 0 if there are none.
    pub fn part(&self, heading: &'static str, name: &'static str) -> f64 {
        self.get(heading, name) as f64 / self.sum(heading).max(1) as f64
    }

    pub fn sum(&self, heading: &str) -> u64 {
        let under = self.0.iter().filter(|((own, _), _)| *own == heading);
        under.map(|(_, count)| count).sum()
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut last = "";
        for (&(heading, name), count) in &self.0 {
            if heading != std::mem::replace(&mut last, heading) {
                writeln!(f, "{heading}")?;
            }
            writeln!(f, "{count:>14}  {name}")?;
        }
        Ok(())
    }
}
