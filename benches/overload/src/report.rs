//! Turns runs into a Markdown table and a plot.

use std::path::Path;
use std::time::Duration;

use plotters::prelude::*;

use crate::load::{Outcome, Run};
use crate::{DEADLINE, LOADS, Result};

pub const HEADER: &str = "\
| server | load | offered/s | in time/s | late/s | 503/s | abandoned/s | p50 ms | p99 ms | MiB half way | MiB at end | send lag p99 ms |
|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|";

/// One server's points, in the order of [`LOADS`].
pub type Curve = (&'static str, Vec<Point>);

/// The figures of one run. Rates are per second, and times in milliseconds.
pub struct Point {
    offered: f64,
    in_time: f64,
    late: f64,
    refused: f64,
    abandoned: f64,
    /// The percentiles are of answered requests, so they flatter a server whose clients give up.
    p50: Option<f64>,
    p99: Option<f64>,
    memory: [Option<f64>; 2],
    lag: Option<f64>,
}

impl Point {
    pub fn new(mut run: Run, time: Duration) -> Self {
        let rate = |count: usize| count as f64 / time.as_secs_f64();
        let rate_of = |kind| rate(run.outcomes.iter().filter(|&&other| other == kind).count());
        let answers = run.outcomes.iter().filter_map(|outcome| match outcome {
            Outcome::Answered(latency) => Some(*latency),
            _ => None,
        });
        let mut latencies: Vec<_> = answers.collect();
        let in_time = latencies
            .iter()
            .filter(|&&latency| latency <= DEADLINE)
            .count();
        Self {
            offered: rate(run.outcomes.len()),
            in_time: rate(in_time),
            late: rate(latencies.len() - in_time),
            refused: rate_of(Outcome::Refused),
            abandoned: rate_of(Outcome::Abandoned),
            p50: percentile(&mut latencies, 50),
            p99: percentile(&mut latencies, 99),
            memory: run.memory,
            lag: percentile(&mut run.lags, 99),
        }
    }

    pub fn in_time(&self) -> f64 {
        self.in_time
    }

    pub fn row(&self, server: &str, load: f64) -> String {
        let rates = [
            self.offered,
            self.in_time,
            self.late,
            self.refused,
            self.abandoned,
        ];
        let rates = rates.map(|rate| format!("{rate:.0}")).join(" | ");
        let rest = [self.p50, self.p99, self.memory[0], self.memory[1], self.lag];
        format!(
            "| {server} | {load}× | {rates} | {} |",
            rest.map(figure).join(" | ")
        )
    }
}

/// By nearest rank.
fn percentile(times: &mut [Duration], percent: usize) -> Option<f64> {
    let rank = (times.len() * percent).div_ceil(100).checked_sub(1)?;
    Some(times.select_nth_unstable(rank).1.as_secs_f64() * 1000.0)
}

fn figure(value: Option<f64>) -> String {
    value.map_or("n/a".into(), |value| format!("{value:.1}"))
}

/// How a server does at the highest load.
pub fn summary((server, points): &Curve) -> String {
    let peak = points.iter().map(|point| point.in_time).fold(0.0, f64::max);
    let (load, last) = LOADS
        .iter()
        .zip(points)
        .next_back()
        .expect("there are loads");
    let share = figure((peak > 0.0).then(|| 100.0 * last.in_time / peak));
    let [p99, before, after] = [last.p99, last.memory[0], last.memory[1]].map(figure);
    format!(
        "- {server} at {load}×: {share}% of its peak rate in time, p99 {p99} ms, memory {before} then {after} MiB"
    )
}

pub fn plot(curves: &[Curve], path: &Path) -> Result<()> {
    type Panel = (&'static str, fn(&Point) -> Option<f64>);
    let panels: [Panel; 3] = [
        ("Answers a second within the deadline", |point| {
            Some(point.in_time)
        }),
        ("p99 of answers, ms", |point| point.p99),
        ("Memory at the end, MiB", |point| point.memory[1]),
    ];
    // These stay apart for colour-blind readers.
    let colours = [
        RGBColor(0, 114, 178),
        RGBColor(213, 94, 0),
        RGBColor(130, 130, 130),
    ];

    let canvas = SVGBackend::new(path, (1050, 340)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let (top, legend) = canvas.split_vertically(310);
    for (area, (title, value)) in top.split_evenly((1, 3)).iter().zip(panels) {
        let values = curves
            .iter()
            .flat_map(|(_, points)| points)
            .filter_map(value);
        let mut chart = ChartBuilder::on(area)
            .caption(title, ("sans-serif", 18))
            .margin(12)
            .x_label_area_size(40)
            .y_label_area_size(40)
            .build_cartesian_2d(
                0.0..LOADS[LOADS.len() - 1],
                0.0..values.fold(1.0, f64::max) * 1.1,
            )?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .label_style(("sans-serif", 15))
            .x_labels(5)
            .x_label_formatter(&|load| format!("{load}×"))
            .y_label_formatter(&|value| format!("{value}"))
            .x_desc("offered load, as a multiple of capacity")
            .draw()?;
        for ((_, points), colour) in curves.iter().zip(colours).rev() {
            let line = LOADS
                .into_iter()
                .zip(points)
                .filter_map(|(x, point)| Some((x, value(point)?)));
            chart.draw_series(
                LineSeries::new(line, colour.filled().stroke_width(2)).point_size(3),
            )?;
        }
    }
    for (x, ((name, _), colour)) in (270..).step_by(180).zip(curves.iter().zip(colours)) {
        legend.draw(&Rectangle::new([(x, 8), (x + 20, 12)], colour.filled()))?;
        legend.draw(&Text::new(*name, (x + 26, 4), ("sans-serif", 17)))?;
    }
    Ok(canvas.present()?)
}
