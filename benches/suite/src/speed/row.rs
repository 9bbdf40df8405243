//! A row of a table: what is measured, beside what, and with which aim.

use std::thread;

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
    /// Builds a pool, measures a cost and drops the pool.
    run: Box<dyn Fn() -> f64 + Sync>,
}

impl Row {
    pub fn new(name: &str, label: &str, aim: Aim, run: impl Fn() -> f64 + Sync + 'static) -> Self {
        let (is_peer, run) = (false, Box::new(run));
        Self {
            name: name.into(),
            label: label.into(),
            aim,
            entrants: vec![Entrant {
                name: "workyard",
                is_peer,
                run,
            }],
        }
    }

    /// Adds workyard with other settings, or at another size.
    pub fn beside(mut self, name: &'static str, run: impl Fn() -> f64 + Sync + 'static) -> Self {
        let (is_peer, run) = (false, Box::new(run));
        self.entrants.push(Entrant { name, is_peer, run });
        self
    }

    /// Adds another library.
    pub fn peer(mut self, name: &'static str, run: impl Fn() -> f64 + Sync + 'static) -> Self {
        let (is_peer, run) = (true, Box::new(run));
        self.entrants.push(Entrant { name, is_peer, run });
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
