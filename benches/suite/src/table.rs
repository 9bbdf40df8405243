//! What one run of a benchmark reports: lines of a table, each with an aim.

use std::fmt;

#[derive(PartialEq)]
pub struct Table {
    /// It names the table's markers, and starts the name of each of its benchmarks.
    pub name: &'static str,
    pub method: &'static str,
    /// The titles of a line's labels, of its figure, and of its other cells.
    pub columns: &'static [&'static str],
    pub judged_by: Run,
}

/// The run that has to meet an aim.
#[derive(PartialEq)]
pub enum Run {
    Median,
    Worst,
}

pub struct Line {
    pub labels: Vec<String>,
    /// workyard's figure. It is NaN if there was nothing to measure, which meets no aim.
    pub figure: f64,
    pub others: Vec<Cell>,
    pub aim: Aim,
}

pub enum Cell {
    Number(f64),
    Text(&'static str),
}

#[derive(Clone, Copy)]
pub enum Aim {
    AtLeast(f64),
    AtMost(f64),
}

impl Table {
    /// The full name of one of its benchmarks.
    pub fn qualify(&self, name: &str) -> String {
        format!("{}/{name}", self.name)
    }
}

impl Line {
    pub fn is_met(&self) -> bool {
        match self.aim {
            Aim::AtLeast(least) => self.figure >= least,
            Aim::AtMost(most) => self.figure <= most,
        }
    }

    /// Of two runs of a line, the worse has more of this.
    pub fn badness(&self) -> f64 {
        match self.aim {
            _ if self.figure.is_nan() => f64::INFINITY,
            Aim::AtLeast(_) => -self.figure,
            Aim::AtMost(_) => self.figure,
        }
    }
}

impl fmt::Display for Aim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::AtLeast(least) => write!(f, "≥{}", number(least)),
            Self::AtMost(most) => write!(f, "≤{}", number(most)),
        }
    }
}

/// Rounds to about three digits.
pub fn number(value: f64) -> String {
    let scale = match value.abs() {
        _ if value.is_nan() => return "n/a".into(),
        100.0.. => 1.0,
        10.0.. => 10.0,
        _ => 100.0,
    };
    // Adding zero turns a negative zero into a plain one.
    ((value * scale).round() / scale + 0.0).to_string()
}
