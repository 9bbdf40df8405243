//! Turns the runs of a scenario into a Markdown table.

/// One entrant in one case. Every row of a scenario has the same figures.
#[derive(Clone)]
pub struct Row {
    pub case: String,
    pub entrant: String,
    pub figures: Vec<Figure>,
}

#[derive(Clone, Copy)]
pub struct Figure {
    name: &'static str,
    value: f64,
    higher_is_better: bool,
}

impl Figure {
    pub fn higher_is_better(name: &'static str, value: f64) -> Self {
        let higher_is_better = true;
        Self {
            name,
            value,
            higher_is_better,
        }
    }

    pub fn lower_is_better(name: &'static str, value: f64) -> Self {
        let higher_is_better = false;
        Self {
            name,
            value,
            higher_is_better,
        }
    }
}

/// Each run has the same rows.
pub fn table(runs: &[Vec<Row>]) -> String {
    let names = Vec::from_iter(runs[0][0].figures.iter().map(|it| it.name));
    let mut lines = vec![
        format!("| Case | Entrant | {} |", names.join(" | ")),
        format!("|---|---|{}", "--:|".repeat(names.len())),
    ];
    for (index, Row { case, entrant, .. }) in runs[0].iter().enumerate() {
        let column = |at: usize| cell(runs.iter().map(|rows| rows[index].figures[at]).collect());
        let cells = Vec::from_iter((0..names.len()).map(column)).join(" | ");
        lines.push(format!("| {case} | {entrant} | {cells} |"));
    }
    lines.join("\n")
}

/// The median, which of an even number is the worse of two, and the worst.
fn cell(mut figures: Vec<Figure>) -> String {
    figures.sort_by(|a, b| a.value.total_cmp(&b.value));
    if figures[0].higher_is_better {
        figures.reverse();
    }
    let [median, worst] =
        [figures.len() / 2, figures.len() - 1].map(|index| match figures[index].value {
            value if value.is_nan() => "n/a".into(),
            value if value.abs() >= 100.0 || value.fract() == 0.0 => format!("{value:.0}"),
            value if value.abs() >= 1.0 => format!("{value:.1}"),
            value => format!("{value:.2}"),
        });
    match figures.len() {
        1 => median,
        _ => format!("{median} ({worst})"),
    }
}
