//! The results as Markdown tables.

use crate::fold::Runs;
use crate::outcome::{Outcome, Samples, Score};
use crate::row::Role;

/// A column's title, and one row's cell in it.
type Cell<'a> = (&'a str, Option<String>);

const LEGEND: &str = "Costs are medians in nanoseconds a task, ± half the interquartile range. The \
    ratio is the best other cost over workyard's: above 1, workyard is ahead. The distance is a \
    cache line's round trip between two cores, in nanoseconds, with its range.";

pub fn print_run(outcomes: &[Outcome]) {
    println!("{LEGEND}");
    table(outcomes.iter().map(|outcome| {
        let rest = [
            ("Ratio", outcome.ratio().map(ratio)),
            ("Aim", outcome.target.map(ratio)),
            ("Met", outcome.is_met().map(verdict)),
            ("Baseline", outcome.score(Role::Baseline).and_then(cost)),
            ("Gain", outcome.gain().map(ratio)),
            ("Distance", range(&outcome.distances)),
        ];
        costs(outcome).into_iter().chain(rest).collect()
    }));

    let is_crowded = |outcome: &&Outcome| {
        let peers = outcome
            .scores
            .iter()
            .filter(|score| score.role == Role::Peer);
        peers.count() > 1
    };
    let crowded = Vec::from_iter(outcomes.iter().filter(is_crowded));
    let names = |outcome: &Outcome| Vec::from_iter(outcome.scores.iter().map(|s| s.name.clone()));
    for group in crowded.chunk_by(|a, b| names(a) == names(b)) {
        table(group.iter().map(|outcome| {
            let scores = outcome
                .scores
                .iter()
                .map(|score| (&*score.name, cost(score)));
            [("Row", Some(outcome.name.clone()))]
                .into_iter()
                .chain(scores)
                .collect()
        }));
    }
    failures(outcomes);
}

/// A table for each group of rows.
pub fn print_fold(rows: &[Runs]) {
    println!("{LEGEND} The costs are from the run with the median ratio.");
    let group = |runs: &Runs| runs.middle().name.split('/').next().map(String::from);
    for group in rows.chunk_by(|a, b| group(a) == group(b)) {
        table(group.iter().map(|runs| {
            let (middle, ratios) = (runs.middle(), runs.each(Outcome::ratio));
            let distances = runs.all().iter().flat_map(|run| run.distances.iter());
            let rest = [
                ("Median ratio", middle.ratio().map(ratio)),
                ("Worst", ratios.lowest().map(ratio)),
                ("Best", ratios.highest().map(ratio)),
                ("Aim", middle.target.map(ratio)),
                ("Aim for the worst", middle.floor.map(ratio)),
                ("Met", runs.is_met().map(verdict)),
                ("Median gain", runs.each(Outcome::gain).median().map(ratio)),
                ("Distance", range(&distances.collect())),
                ("Runs", Some(runs.all().len().to_string())),
            ];
            costs(middle).into_iter().chain(rest).collect()
        }));
    }
    failures(rows.iter().flat_map(Runs::all));
}

fn costs(outcome: &Outcome) -> [Cell<'static>; 4] {
    [
        ("Row", Some(outcome.name.clone())),
        ("workyard", outcome.score(Role::Subject).and_then(cost)),
        (
            "Best other",
            outcome.best_other().map(|score| score.name.clone()),
        ),
        ("Its cost", outcome.best_other().and_then(cost)),
    ]
}

fn failures<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) {
    let mut lines = Vec::new();
    for outcome in outcomes {
        for score in &outcome.scores {
            let line = |why| format!("- {} in {}: {why}", score.name, outcome.name);
            lines.extend(score.failures.iter().map(line));
        }
    }
    if !lines.is_empty() {
        println!(
            "\nFailed samples, which no figure includes:\n\n{}",
            lines.join("\n")
        );
    }
}

/// The cost of a peer that left after the opening rounds is in brackets.
fn cost(score: &Score) -> Option<String> {
    let (median, spread) = (score.costs.median()?, score.costs.spread()?);
    let decimals = usize::from(median < 100.0);
    Some(match score.dropped {
        true => format!("({median:.decimals$})"),
        false => format!("{median:.decimals$} ±{:.0}%", spread * 100.0),
    })
}

fn range(samples: &Samples) -> Option<String> {
    let (median, low, high) = (samples.median()?, samples.lowest()?, samples.highest()?);
    Some(format!("{median:.0} ({low:.0}–{high:.0})"))
}

fn ratio(ratio: f64) -> String {
    let decimals = if ratio < 0.1 { 3 } else { 2 };
    format!("{ratio:.decimals$}")
}

fn verdict(is_met: bool) -> String {
    if is_met { "yes" } else { "**no**" }.into()
}

/// Leaves out the columns that are empty in every row.
fn table<'a>(rows: impl Iterator<Item = Vec<Cell<'a>>>) {
    let rows = Vec::from_iter(rows);
    let Some(first) = rows.first() else { return };
    let is_used = |&column: &usize| rows.iter().any(|row| row[column].1.is_some());
    let columns = Vec::from_iter((0..first.len()).filter(is_used));
    let titles = Vec::from_iter(columns.iter().map(|&column| first[column].0));
    println!("\n| {} |", titles.join(" | "));
    println!("|---|{}", "--:|".repeat(columns.len() - 1));
    for row in &rows {
        let cell = |&column: &usize| row[column].1.as_deref().unwrap_or_default();
        println!(
            "| {} |",
            Vec::from_iter(columns.iter().map(cell)).join(" | ")
        );
    }
}
