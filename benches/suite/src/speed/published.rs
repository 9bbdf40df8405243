//! workyard beside all eight published pools.

use super::load::Load;
use super::others;
use super::pool::plain;
use super::row::Row;
use crate::table::Aim::AtLeast;

pub fn rows() -> Vec<Row> {
    let loads = [
        ("4-producers", "Four producers", Load::Execute(4), 1.1),
        (
            "submit-1000",
            "1,000 submits, then joins",
            Load::SubmitBatch,
            1.1,
        ),
        ("round-trip", "Round trip", Load::RoundTrip, 1.5),
        ("work-4us", "4 µs tasks", Load::Work(4), 0.95),
        (
            "trickle-start",
            "Trickle, start delay",
            Load::TrickleStart,
            0.87,
        ),
        ("trickle-cpu", "Trickle, CPU time", Load::TrickleCpu, 0.87),
    ];
    let at_both_sizes = |(name, label, load, least): (_, _, Load, _)| {
        [(2, ""), (32, ", 32 threads")].map(|(threads, size)| {
            let (name, label) = (format!("{name}/{threads}t"), format!("{label}{size}"));
            let row = Row::new(&name, &label, AtLeast(least), move || {
                load.run(&plain(threads))
            });
            others::enter(row, load, threads)
        })
    };
    loads.into_iter().flat_map(at_both_sizes).collect()
}
