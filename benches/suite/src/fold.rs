//! Keeps the results of several runs in one file, and folds them row by row.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::outcome::{Outcome, Samples};

/// One row's outcomes, from the lowest ratio to the highest. It is never empty.
pub struct Runs(Vec<Outcome>);

/// Adds a line of JSON to the file for each outcome.
pub fn save(path: &Path, outcomes: &[Outcome]) -> Result<()> {
    let file = File::options().create(true).append(true).open(path);
    let mut file = file.with_context(|| format!("cannot write {}", path.display()))?;
    for outcome in outcomes {
        writeln!(file, "{}", serde_json::to_string(outcome)?)?;
    }
    Ok(())
}

/// The rows in the order of their first appearance.
pub fn load(path: &Path) -> Result<Vec<Runs>> {
    let unreadable = || format!("cannot read runs from {}", path.display());
    let text = fs::read_to_string(path).with_context(unreadable)?;
    let mut rows = Vec::<Runs>::new();
    for outcome in serde_json::Deserializer::from_str(&text).into_iter::<Outcome>() {
        let outcome = outcome.with_context(unreadable)?;
        match rows.iter_mut().find(|runs| runs.0[0].name == outcome.name) {
            Some(runs) => runs.0.push(outcome),
            None => rows.push(Runs(vec![outcome])),
        }
    }
    ensure!(!rows.is_empty(), "{} holds no run", path.display());
    let ratio = |outcome: &Outcome| outcome.ratio().unwrap_or(0.0);
    for runs in &mut rows {
        runs.0.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
    }
    Ok(rows)
}

impl Runs {
    pub fn all(&self) -> &[Outcome] {
        &self.0
    }

    /// The run with the median ratio, or the lower of the two in the middle.
    pub fn middle(&self) -> &Outcome {
        &self.0[(self.0.len() - 1) / 2]
    }

    /// One figure from each run that has it.
    pub fn each(&self, figure: fn(&Outcome) -> Option<f64>) -> Samples {
        self.0.iter().filter_map(figure).collect()
    }

    /// Whether the middle run reaches the target, and no run is below the floor.
    pub fn is_met(&self) -> Option<bool> {
        let (middle, worst) = (self.middle(), self.each(Outcome::ratio).lowest()?);
        Some(middle.is_met()? && middle.floor.is_none_or(|floor| worst >= floor))
    }
}
