//! Folds the runs of benchmarks into a Markdown table.

use anyhow::Result;

use crate::benchmark::Benchmark;
use crate::machine;
use crate::table::{Cell, Line, Run, Table, number};

/// The runs of one benchmark so far.
pub struct Runs<'a> {
    benchmark: &'a Benchmark,
    runs: Vec<Vec<Line>>,
    has_failed: bool,
}

/// One line as each run had it, from the best to the worst.
pub struct Folded<'a>(Vec<&'a Line>);

impl<'a> Runs<'a> {
    pub fn new(benchmark: &'a Benchmark) -> Self {
        Self {
            benchmark,
            runs: Vec::new(),
            has_failed: false,
        }
    }

    pub fn add(&mut self, run: Result<Vec<Line>>) {
        match run {
            Ok(lines) => self.runs.push(lines),
            Err(_) => self.has_failed = true,
        }
    }

    pub fn table(&self) -> &'static Table {
        self.benchmark.table
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// There are none if a run failed, since the other runs would flatter the pool.
    pub fn lines(&self) -> impl Iterator<Item = Folded<'_>> {
        let first = self.runs.first().filter(|_| !self.has_failed);
        (0..first.map_or(0, Vec::len)).map(|index| {
            let mut lines = Vec::from_iter(self.runs.iter().map(|run| &run[index]));
            lines.sort_by(|a, b| a.badness().total_cmp(&b.badness()));
            Folded(lines)
        })
    }
}

impl Folded<'_> {
    /// Of two runs in the middle, it is the worse.
    pub fn median(&self) -> &Line {
        self.0[self.0.len() / 2]
    }

    fn worst(&self) -> &Line {
        self.0[self.0.len() - 1]
    }

    /// The median of one of the other cells, if it is a number.
    pub fn other(&self, index: usize) -> Option<f64> {
        let numbers = self
            .0
            .iter()
            .filter_map(|line| match line.others.get(index)? {
                Cell::Number(value) => Some(*value),
                Cell::Text(_) => None,
            });
        median(numbers.collect())
    }

    /// The cells that follow the labels.
    fn cells(&self, judged_by: &Run) -> Vec<String> {
        let (median, worst) = (self.median(), self.worst());
        let mut cells = vec![match self.0.len() {
            1 => number(median.figure),
            _ => format!("{} ({})", number(median.figure), number(worst.figure)),
        }];
        cells.extend(
            median
                .others
                .iter()
                .enumerate()
                .map(|(index, cell)| match cell {
                    Cell::Number(_) => self.other(index).map(number).unwrap_or_default(),
                    Cell::Text(text) => text.to_string(),
                }),
        );
        let judged = match judged_by {
            Run::Median => median,
            // An aim may follow a reference of the same run, so the worst figure need not be the one.
            Run::Worst => self.0.iter().rfind(|it| !it.is_met()).unwrap_or(&worst),
        };
        let verdict = if judged.is_met() { "" } else { " **missed**" };
        cells.push(format!("{}{verdict}", judged.aim));
        cells
    }
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[last - last / 2]))
}

/// The table that these benchmarks share, with its method and machine.
pub fn markdown(benchmarks: &[Runs]) -> String {
    let table = benchmarks[0].table();
    let mut text = format!("{}\n\n", table.method);
    text += &format!("| {} | Aim |\n", table.columns.join(" | "));
    text += &format!("|{}\n", "---|".repeat(table.columns.len() + 1));
    for runs in benchmarks {
        if runs.has_failed {
            text += &format!("| `{}` **failed** |\n", runs.benchmark.name());
        }
        let mut above = None;
        for line in runs.lines() {
            let mut cells = line.median().labels.clone();
            if above.replace(cells[0].clone()).as_ref() == Some(&cells[0]) {
                cells[0].clear();
            }
            cells.extend(line.cells(&table.judged_by));
            text += &format!("| {} |\n", cells.join(" | "));
        }
    }
    let runs = match benchmarks.iter().map(|it| it.runs.len()).max() {
        Some(runs @ 2..) => format!("Median (worst) of {runs} runs"),
        _ => "One run".into(),
    };
    text + &format!(
        "\n{runs} of `cargo bench {}/` on {}.",
        table.name,
        machine::describe()
    )
}
