//! Draws threads and throughput over time.

use std::ops::Range;
use std::path::Path;

use plotters::prelude::*;

use crate::Result;
use crate::trace::Trace;

/// The seconds that one point stands for.
const STEP: f64 = 0.2;
/// These stay apart for colour-blind readers.
const COLOURS: [RGBColor; 4] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(230, 190, 60),
    RGBColor(130, 130, 130),
];
const FONT: (&str, i32) = ("sans-serif", 16);

/// Several entrants' runs through the same phases.
pub struct Timelines {
    pub phases: Vec<&'static str>,
    pub phase_length: f64,
    pub traces: Vec<(String, Trace)>,
}

pub fn draw(timelines: &Timelines, path: &Path) -> Result<()> {
    type Panel = (&'static str, fn(&Trace, &Range<f64>) -> f64, Range<f64>);
    let panels: [Panel; 2] = [
        ("threads in a task", Trace::mean_running, 1.0..1e3),
        ("tasks a second", Trace::throughput, 50.0..1e4),
    ];
    let Timelines {
        phases,
        phase_length,
        traces,
    } = timelines;
    let end = phase_length * phases.len() as f64;

    let canvas = SVGBackend::new(path, (1000, 600)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let areas = canvas.split_by_breakpoints([0; 0], [30, 300, 570]);
    for (x, name) in (85..).step_by(900 / phases.len()).zip(phases) {
        areas[0].draw(&Text::new(*name, (x, 14), FONT))?;
    }
    for (area, (title, value, usual)) in areas[1..3].iter().zip(panels) {
        let line = |(_, trace): &(_, Trace)| {
            let starts = (0..(end / STEP).round() as usize).map(|step| step as f64 * STEP);
            let point = |at| {
                (
                    at + STEP / 2.0,
                    value(trace, &(at..at + STEP)).max(usual.start),
                )
            };
            Vec::from_iter(starts.map(point))
        };
        let lines = Vec::from_iter(traces.iter().map(line));
        let top = lines
            .iter()
            .flatten()
            .map(|it| it.1)
            .fold(usual.end, f64::max);
        let mut chart = ChartBuilder::on(area)
            .margin(10)
            .margin_right(25)
            .x_label_area_size(25)
            .y_label_area_size(65)
            .build_cartesian_2d(0.0..end, (usual.start..top).log_scale())?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .label_style(FONT)
            .x_labels(phases.len() + 1)
            .x_label_formatter(&|seconds| format!("{seconds} s"))
            .y_label_formatter(&|value| format!("{value:.0}"))
            .y_desc(title)
            .draw()?;
        for (line, colour) in lines.into_iter().zip(COLOURS).rev() {
            chart.draw_series(LineSeries::new(line, colour.stroke_width(2)))?;
        }
    }
    for (x, ((name, _), colour)) in (190..).step_by(180).zip(traces.iter().zip(COLOURS)) {
        areas[3].draw(&Rectangle::new([(x, 8), (x + 20, 12)], colour.filled()))?;
        areas[3].draw(&Text::new(name.as_str(), (x + 26, 4), FONT))?;
    }
    Ok(canvas.present()?)
}
