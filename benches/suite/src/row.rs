//! A row of the benchmark: what is measured, beside what, and with which aim.

use std::thread;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use crate::tally;

/// The name of the entrant that a row is about.
pub const SUBJECT: &str = "workyard";

pub struct Row {
    pub name: String,
    /// The least ratio of the best other entrant's cost to the subject's.
    pub target: Option<f64>,
    /// The least ratio in any one of several runs.
    pub floor: Option<f64>,
    /// Whether `--headline` runs it.
    pub headline: bool,
    /// Whether it needs an API that a baseline may lack.
    pub recent: bool,
    pub entrants: Vec<Entrant>,
}

pub struct Entrant {
    pub name: &'static str,
    pub role: Role,
    /// Builds a pool, measures a cost in nanoseconds and drops the pool.
    run: Box<dyn Fn() -> f64 + Sync>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Subject,
    /// workyard with other settings, or at another size.
    Variant,
    /// Another library.
    Peer,
    /// The subject, as another commit has it.
    Baseline,
}

impl Row {
    pub fn new(name: impl Into<String>, run: impl Fn() -> f64 + Sync + 'static) -> Self {
        Self {
            name: name.into(),
            target: None,
            floor: None,
            headline: false,
            recent: false,
            entrants: Vec::new(),
        }
        .enter(SUBJECT, Role::Subject, Box::new(run))
    }

    /// Adds workyard with other settings, or at another size.
    pub fn beside(self, name: &'static str, run: impl Fn() -> f64 + Sync + 'static) -> Self {
        self.enter(name, Role::Variant, Box::new(run))
    }

    /// Adds another library.
    pub fn peer(self, name: &'static str, run: impl Fn() -> f64 + Sync + 'static) -> Self {
        self.enter(name, Role::Peer, Box::new(run))
    }

    fn enter(mut self, name: &'static str, role: Role, run: Box<dyn Fn() -> f64 + Sync>) -> Self {
        self.entrants.push(Entrant { name, role, run });
        self
    }

    pub fn target(mut self, ratio: impl Into<Option<f64>>) -> Self {
        self.target = ratio.into();
        self
    }

    pub fn floor(mut self, ratio: f64) -> Self {
        self.floor = Some(ratio);
        self
    }

    pub fn headline(mut self) -> Self {
        self.headline = true;
        self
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
