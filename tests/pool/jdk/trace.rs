//! The lines of a trace file.

use std::fmt;
use std::str::FromStr;

/// `verb key=value ... -> state`, where a `pool` line has no state.
pub struct Line<'a> {
    number: usize,
    pub step: &'a str,
    pub state: &'a str,
}

pub fn parse(text: &str) -> Vec<Line<'_>> {
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.is_empty());
    lines
        .map(|(line, number)| {
            let (step, state) = line.split_once(" -> ").unwrap_or((line, ""));
            Line {
                number,
                step,
                state,
            }
        })
        .collect()
}

impl Line<'_> {
    pub fn verb(&self) -> &str {
        self.step
            .split_once(' ')
            .map_or(self.step, |(verb, _)| verb)
    }

    /// The step's argument called `key`.
    pub fn get<T: FromStr>(&self, key: &str) -> T {
        let mut pairs = self.step.split(' ').filter_map(|word| word.split_once('='));
        pairs
            .find(|(name, _)| *name == key)
            .and_then(|(_, value)| value.parse().ok())
            .unwrap_or_else(|| panic!("{self}: `{key}` is missing or malformed"))
    }
}

impl fmt::Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {} (`{}`)", self.number, self.step)
    }
}
