//! The results of a row, and the figures that follow from them.

use serde::{Deserialize, Serialize};

use crate::row::Role;

#[derive(Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub name: String,
    pub target: Option<f64>,
    pub floor: Option<f64>,
    pub scores: Vec<Score>,
    /// The round trip between cores, after each sample.
    pub distances: Samples,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Score {
    pub name: String,
    pub role: Role,
    pub costs: Samples,
    /// What went wrong with each sample that gave no cost.
    pub failures: Vec<String>,
    /// It was too slow to stay for all of the rounds.
    pub dropped: bool,
}

/// Measurements, lowest first. The figures of an empty set are `None`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn lowest(&self) -> Option<f64> {
        self.0.first().copied()
    }

    pub fn highest(&self) -> Option<f64> {
        self.0.last().copied()
    }

    pub fn median(&self) -> Option<f64> {
        let last = self.0.len().checked_sub(1)?;
        Some(self.0[last / 2].midpoint(self.0[last - last / 2]))
    }

    /// Half of the interquartile range, as a share of the median.
    pub fn spread(&self) -> Option<f64> {
        let (median, last) = (self.median()?, self.0.len() - 1);
        let range = self.0[last - last / 4] - self.0[last / 4];
        Some(if median > 0.0 {
            range / 2.0 / median
        } else {
            0.0
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = f64> {
        self.0.iter().copied()
    }
}

impl Extend<f64> for Samples {
    fn extend<I: IntoIterator<Item = f64>>(&mut self, samples: I) {
        self.0.extend(samples);
        self.0.sort_by(f64::total_cmp);
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(samples: I) -> Self {
        let mut all = Self::default();
        all.extend(samples);
        all
    }
}

impl Outcome {
    pub fn score(&self, role: Role) -> Option<&Score> {
        self.scores.iter().find(|score| score.role == role)
    }

    /// The cheapest of the peers and variants that stayed for every round.
    pub fn best_other(&self) -> Option<&Score> {
        self.scores
            .iter()
            .filter(|score| matches!(score.role, Role::Peer | Role::Variant) && !score.dropped)
            .filter_map(|score| Some((score, score.costs.median()?)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(score, _)| score)
    }

    /// How many times cheaper the subject is than the best other entrant.
    pub fn ratio(&self) -> Option<f64> {
        self.ratio_to(self.best_other()?)
    }

    /// How many times cheaper the subject is than it was in the baseline.
    pub fn gain(&self) -> Option<f64> {
        self.ratio_to(self.score(Role::Baseline)?)
    }

    fn ratio_to(&self, other: &Score) -> Option<f64> {
        let ratio = other.costs.median()? / self.score(Role::Subject)?.costs.median()?;
        ratio.is_finite().then_some(ratio)
    }

    pub fn is_met(&self) -> Option<bool> {
        Some(self.ratio()? >= self.target?)
    }
}
