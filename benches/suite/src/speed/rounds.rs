//! How the entrants of a row take turns.
//!
//! Each sample has a process of its own. A subscriber, a recorder or a stuck thread therefore never
//! reaches another sample, and a sample that hangs can be ended.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};
use wait_timeout::ChildExt;

use super::row::Entrant;
use crate::report::median;
use crate::table::number;

const MOST_ROUNDS: usize = 5;
const FEWEST_ROUNDS: usize = 3;
/// A row that has had its fewest rounds starts no other after this time.
const ROW_TIME: Duration = Duration::from_millis(700);
/// How many entrants besides the first stay after the first round.
const FINALISTS: usize = 3;

/// Medians of the samples.
pub struct Costs {
    pub ours: f64,
    /// The lowest among the other entrants, or NaN if there is none.
    pub best: f64,
    pub best_name: &'static str,
}

struct Score<'a> {
    entrant: &'a Entrant,
    samples: Vec<f64>,
}

impl Score<'_> {
    fn cost(&self) -> f64 {
        median(self.samples.clone()).unwrap_or(f64::INFINITY)
    }
}

/// Samples each entrant once a round. Every round starts one entrant further on. An entrant that has
/// no other to be compared with is sampled once.
pub fn measure(row: &str, entrants: &[Entrant]) -> Result<Costs> {
    let mut scores = Vec::from_iter(entrants.iter().map(|entrant| Score {
        entrant,
        samples: Vec::new(),
    }));
    let (start, rounds) = (
        Instant::now(),
        if entrants.len() == 1 { 1 } else { MOST_ROUNDS },
    );
    for round in 0..rounds {
        if round >= FEWEST_ROUNDS && start.elapsed() > ROW_TIME {
            break;
        }
        let count = scores.len();
        for turn in round..round + count {
            let Score { entrant, samples } = &mut scores[turn % count];
            match sample(row, entrant) {
                Ok(cost) => samples.push(cost),
                Err(error) if entrant.is_peer => {
                    eprintln!("  left out of {}: {error:#}", entrant.name)
                }
                Err(error) => return Err(error.context(entrant.name)),
            }
        }
        scores[1..].sort_by(|a, b| a.cost().total_cmp(&b.cost()));
        scores.truncate(1 + FINALISTS);
    }
    let shown = scores
        .iter()
        .map(|it| format!("{} {}", it.entrant.name, number(it.cost())));
    eprintln!("  {}", Vec::from_iter(shown).join(", "));
    let best = scores.get(1).filter(|it| !it.samples.is_empty());
    Ok(Costs {
        ours: scores[0].cost(),
        best: best.map_or(f64::NAN, Score::cost),
        best_name: best.map_or("", |it| it.entrant.name),
    })
}

fn sample(row: &str, entrant: &Entrant) -> Result<f64> {
    let mut child = Command::new(env::current_exe()?)
        .args([row, "--sample", entrant.name])
        .stdout(Stdio::piped())
        .spawn()?;
    let Some(status) = child.wait_timeout(entrant.time_limit)? else {
        child.kill()?;
        child.wait()?;
        bail!("a sample did not end within {:?}", entrant.time_limit);
    };
    ensure!(status.success(), "a sample ended with {status}");
    let output = io::read_to_string(child.stdout.take().context("no output")?)?;
    Ok(output.trim().parse()?)
}
