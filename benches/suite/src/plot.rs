//! Draws the refusals and waits of the mixed scenarios as bars.

use std::path::Path;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::report::Folded;
use crate::scenarios::{LIGHT_REFUSED, MIXED, REFUSED, WAIT};
use crate::table::number;

/// These stay apart for colour-blind readers.
const COLOURS: [RGBColor; 3] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(130, 130, 130),
];

// Lengths are in pixels.
const LABEL_WIDTH: i32 = 280;
const PANEL_WIDTH: i32 = 300;
const LONGEST_BAR: f64 = 230.0;
const BAR_HEIGHT: i32 = 13;
const CASE_HEIGHT: i32 = 4 * BAR_HEIGHT;
const MARGIN: i32 = 36;

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// `lines` are those of the whole table. Each bar is a median.
pub fn draw(lines: &[Folded], path: &Path) -> Result<()> {
    let with = |measures: &[&str]| {
        Vec::from_iter(
            lines
                .iter()
                .filter(|it| measures.contains(&&*it.median().labels[1])),
        )
    };
    let (refused, waits) = (with(&[REFUSED, LIGHT_REFUSED]), with(&[WAIT]));
    let (width, bottom) = (LABEL_WIDTH + 2 * PANEL_WIDTH, top_of(waits.len()));
    let canvas =
        SVGBackend::new(path, (width as u32, (bottom + MARGIN) as u32)).into_drawing_area();
    canvas.fill(&WHITE)?;
    for (index, line) in waits.iter().enumerate() {
        text(
            &canvas,
            &line.median().labels[0],
            16,
            (10, top_of(index) + 3 * BAR_HEIGHT / 2),
        )?;
    }
    panel(
        &canvas,
        "Refused, % (of tenants: the light ones)",
        &refused,
        LABEL_WIDTH,
    )?;
    panel(&canvas, WAIT, &waits, LABEL_WIDTH + PANEL_WIDTH)?;
    for ((name, colour), x) in MIXED.columns[2..]
        .iter()
        .zip(COLOURS)
        .zip((LABEL_WIDTH..).step_by(160))
    {
        canvas.draw(&Rectangle::new(
            [(x, bottom + 6), (x + 12, bottom + 18)],
            colour.filled(),
        ))?;
        text(&canvas, name, 16, (x + 18, bottom + 12))?;
    }
    Ok(canvas.present()?)
}

fn panel(canvas: &Canvas, title: &str, lines: &[&Folded], left: i32) -> Result<()> {
    text(canvas, title, 16, (left, MARGIN / 2))?;
    let figures = |it: &&Folded| {
        [Some(it.median().figure), it.other(0), it.other(1)].map(|it| it.unwrap_or(f64::NAN))
    };
    let cases = Vec::from_iter(lines.iter().map(figures));
    let longest = cases.iter().flatten().copied().fold(1.0, f64::max);
    for (index, figures) in cases.into_iter().enumerate() {
        let tops = (top_of(index)..).step_by(BAR_HEIGHT as usize);
        for ((figure, colour), top) in figures.into_iter().zip(COLOURS).zip(tops) {
            // A zero is still a sliver, whose colour says whose it is.
            let right = left + 2 + (LONGEST_BAR * figure / longest) as i32;
            canvas.draw(&Rectangle::new(
                [(left, top), (right, top + BAR_HEIGHT - 2)],
                colour.filled(),
            ))?;
            text(
                canvas,
                &number(figure),
                13,
                (right + 5, top + BAR_HEIGHT / 2),
            )?;
        }
    }
    Ok(())
}

fn top_of(case: usize) -> i32 {
    MARGIN + case as i32 * CASE_HEIGHT
}

fn text(canvas: &Canvas, text: &str, size: i32, at: (i32, i32)) -> Result<()> {
    let style = TextStyle::from(("sans-serif", size)).pos(Pos::new(HPos::Left, VPos::Center));
    Ok(canvas.draw_text(text, &style, at)?)
}
