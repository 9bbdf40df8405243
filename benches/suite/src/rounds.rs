//! How the entrants of a row take turns.
//!
//! Each sample has a process of its own. A subscriber, a recorder or a stuck thread therefore never
//! reaches another sample, and a sample that hangs can be ended.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};
use wait_timeout::ChildExt;

use crate::distance;
use crate::outcome::{Outcome, Samples, Score};
use crate::row::{Role, Row, SUBJECT};

/// How many peers stay after the opening rounds.
const FINALISTS: usize = 3;
/// A row that is out of time still has this many rounds.
const FEWEST_ROUNDS: usize = 3;
/// An entrant that has failed this often in a row of the benchmark takes no more turns in it.
const MOST_FAILURES: usize = 2;

pub struct Plan {
    pub rounds: usize,
    /// The rounds in which every peer takes part.
    pub opening_rounds: usize,
    /// A row starts no round once it has taken this long for each entrant that is still in it.
    pub time_each: Duration,
    /// This program, built against another commit.
    pub baseline: Option<PathBuf>,
}

impl Plan {
    /// Samples each entrant once a round. Every round starts one entrant further on.
    pub fn measure(&self, row: &Row) -> Result<Outcome> {
        let entrants = row
            .entrants
            .iter()
            .map(|entrant| (entrant.name, entrant.role));
        let has_baseline = self.baseline.is_some() && !row.recent;
        let baseline = has_baseline.then_some(("baseline", Role::Baseline));
        let mut scores = Vec::from_iter(entrants.chain(baseline).map(|(name, role)| Score {
            name: name.into(),
            role,
            costs: Samples::default(),
            failures: Vec::new(),
            dropped: false,
        }));
        let (mut distances, mut spent) = (Samples::default(), Duration::ZERO);
        for round in 0..self.rounds {
            if round == self.opening_rounds {
                drop_slow_peers(&mut scores);
            }
            let is_in = |score: &&mut Score| !score.dropped && score.failures.len() < MOST_FAILURES;
            let mut turns = Vec::from_iter(scores.iter_mut().filter(is_in));
            let count = turns.len();
            if count == 0 || round >= FEWEST_ROUNDS && spent > self.time_each {
                break;
            }
            turns.rotate_left(round % count);
            for score in turns {
                let start = Instant::now();
                match self.sample(row, score) {
                    Ok(cost) => {
                        score.costs.extend([cost]);
                        spent += start.elapsed() / count as u32;
                    }
                    Err(error) if matches!(score.role, Role::Peer | Role::Baseline) => {
                        score.failures.push(format!("{error:#}"));
                    }
                    Err(error) => return Err(error.context(score.name.clone())),
                }
                distances.extend(distance::measure());
            }
        }
        Ok(Outcome {
            name: row.name.clone(),
            target: row.target,
            floor: row.floor,
            scores,
            distances,
        })
    }

    fn sample(&self, row: &Row, score: &Score) -> Result<f64> {
        // A sample takes well under a second. workyard gets longer, since its failure ends the run.
        let patience = Duration::from_secs(match score.role {
            Role::Peer => 2,
            Role::Baseline => 5,
            Role::Subject | Role::Variant => 20,
        });
        match (score.role, &self.baseline) {
            (Role::Baseline, Some(program)) => sample_in(program, row, SUBJECT, patience),
            _ => sample_in(&env::current_exe()?, row, &score.name, patience),
        }
    }
}

/// Ranks each peer by its best sample, so that one unlucky sample does not put it out.
fn drop_slow_peers(scores: &mut [Score]) {
    let best = |score: &Score| score.costs.lowest().unwrap_or(f64::INFINITY);
    let mut peers = Vec::from_iter(scores.iter_mut().filter(|score| score.role == Role::Peer));
    peers.sort_by(|a, b| best(a).total_cmp(&best(b)));
    for peer in peers.into_iter().skip(FINALISTS) {
        peer.dropped = true;
    }
}

fn sample_in(program: &Path, row: &Row, entrant: &str, patience: Duration) -> Result<f64> {
    let mut child = Command::new(program)
        .args(["--sample", &row.name, "--only", entrant])
        .stdout(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot run {}", program.display()))?;
    let Some(status) = child.wait_timeout(patience)? else {
        child.kill()?;
        child.wait()?;
        bail!("a sample did not end within {patience:?}");
    };
    ensure!(status.success(), "a sample ended with {status}");
    let output = io::read_to_string(child.stdout.take().context("no output")?)?;
    Ok(output.trim().parse()?)
}
