//! The results as an SVG chart: a bar from 1 to each row's ratio, and a mark at its target.

use crate::outcome::Outcome;

const WIDTH: usize = 860;
const TOP: usize = 64;
const ROW: usize = 22;

/// The scale is logarithmic, from 1/8 to 16. A longer bar is cut, and its label gives the ratio.
fn x(ratio: f64) -> f64 {
    430.0 + 62.0 * ratio.log2().clamp(-3.0, 4.0)
}

pub fn draw(outcomes: &[Outcome]) -> String {
    let bars: Vec<_> = outcomes
        .iter()
        .filter_map(|outcome| Some((outcome, outcome.ratio()?, &outcome.best_other()?.name)))
        .collect();
    let bottom = TOP + ROW * bars.len();
    let height = bottom + 12;
    let mut svg = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        text(
            12.0,
            24,
            "start",
            "How many times cheaper workyard is than the best other entrant. A black mark is the target; an orange bar misses it.",
        ),
    ];
    for tick in (-3..=4).map(|power| 2f64.powi(power)) {
        let stroke = if tick == 1.0 { "#555" } else { "#ddd" };
        svg.push(format!(
            r#"<path d="M{} {TOP}V{bottom}" stroke="{stroke}"/>"#,
            x(tick)
        ));
        svg.push(text(x(tick), TOP - 8, "middle", &format!("{tick}×")));
    }
    for ((outcome, ratio, other), y) in bars.into_iter().zip((TOP..).step_by(ROW)) {
        let fill = match outcome.is_met() {
            Some(true) => "#2b7bba",
            Some(false) => "#e6802b",
            None => "#9aa5ad",
        };
        svg.push(text(12.0, y + 15, "start", &outcome.name));
        svg.push(format!(
            r#"<path d="M{} {}H{:.1}" stroke="{fill}" stroke-width="14"/>"#,
            x(1.0),
            y + ROW / 2,
            x(ratio)
        ));
        if let Some(target) = outcome.target {
            svg.push(format!(
                r#"<path d="M{:.1} {}v20" stroke="black" stroke-width="2"/>"#,
                x(target),
                y + 1
            ));
        }
        svg.push(text(
            x(16.0) + 12.0,
            y + 15,
            "start",
            &format!("{ratio:.2}× {other}"),
        ));
    }
    svg.join("\n") + "\n</svg>\n"
}

fn text(x: f64, y: usize, anchor: &str, words: &str) -> String {
    format!(r#"<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>"#)
}
