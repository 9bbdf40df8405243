//! A row of a table: what is measured, beside what, and with which aim.

use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::tally;
use crate::table::{Aim, Cell, Line};

pub struct Row {
    pub name: String,
    label: String,
    aim: Aim,
    /// The one that the row is about comes first.
    pub entrants: Vec<Entrant>,
}

pub struct Entrant {
    pub name: &'static str,
    /// Whether it is another library, and not workyard.
    pub is_peer: bool,
    /// A sample that takes this long has hung.
    pub time_limit: Duration,
    /// Builds a pool, measures a cost and drops the pool.
    run: Box<dyn Fn() -> f64 + Sync>,
}

impl Row {
    pub fn new(name: &str, label: &str, aim: Aim, run: impl Fn() -> f64 + Sync + 'static) -> Self {
        let (name, label, entrants) = (name.into(), label.into(), Vec::new());
        Self {
            name,
            label,
            aim,
            entrants,
        }
        .beside("workyard", run)
    }

    /// Adds workyard with other settings, or at another size.
    pub fn beside(mut self, name: &'static str, run: impl Fn() -> f64 + Sync + 'static) -> Self {
        let (time_limit, run) = (Duration::from_secs(30), Box::new(run));
        self.entrants.push(Entrant {
            name,
            is_peer: false,
            time_limit,
            run,
        });
        self
    }

    /// Adds another library.
    pub fn peer(mut self, name: &'static str, run: impl Fn() -> f64 + Sync + 'static) -> Self {
        let (time_limit, run) = (Duration::from_secs(2), Box::new(run));
        self.entrants.push(Entrant {
            name,
            is_peer: true,
            time_limit,
            run,
        });
        self
    }

    /// Allows workyard's sample minutes.
    pub fn slow(mut self) -> Self {
        self.entrants[0].time_limit = Duration::from_secs(180);
        self
    }

    pub fn line(&self, figure: f64, others: Vec<Cell>) -> Line {
        Line {
            labels: vec![self.label.clone()],
            figure,
            others,
            aim: self.aim,
        }
    }
}

impl Entrant {
    /// Takes a sample in this process, on a thread whose exit the tally can wait for.
    pub fn sample(&self) -> Result<f64> {
        let cost = thread::scope(|scope| scope.spawn(&self.run).join());
        let cost = cost.map_err(|_| anyhow!("{} panicked", self.name))?;
        tally::close();
        Ok(cost)
    }
}
