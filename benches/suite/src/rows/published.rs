//! `peers/`: workyard beside all eight published pools.

use std::thread;

use crate::load::Load;
use crate::peers;
use crate::pool::plain;
use crate::row::Row;

/// At most 1.15 times the best peer's cost.
const LEVEL: f64 = 1.0 / 1.15;

pub fn rows() -> Vec<Row> {
    let leads = [
        ("execute-1p", Load::Execute(1), 2.0),
        ("execute-4p", Load::Execute(4), 1.5),
        ("submit-1000", Load::SubmitBatch, 1.25),
        ("round-trip", Load::RoundTrip, 5.0),
    ];
    let levels = [
        ("work-4us", Load::Work(4), 0.95),
        ("trickle-start", Load::TrickleStart, LEVEL),
        ("trickle-cpu", Load::TrickleCpu, LEVEL),
    ];
    let at_both_sizes =
        |(name, load, target)| [2, 32].map(|threads| row(name, load, threads).target(target));
    let leads = leads.into_iter().flat_map(at_both_sizes);
    let mut rows = Vec::from_iter(leads.map(|row| row.floor(1.0).headline()));
    rows.extend(levels.into_iter().flat_map(at_both_sizes));
    rows.push(row("zero-sized", Load::ZeroSized, 2));
    // One producer and one thread for each core.
    let cores = thread::available_parallelism().map_or(1, usize::from);
    rows.push(row("every-core", Load::Execute(cores as u64), cores));
    rows
}

fn row(name: &str, load: Load, threads: usize) -> Row {
    let name = format!("peers/{name}/{threads}t");
    peers::enter(
        Row::new(name, move || load.run(&plain(threads))),
        load,
        threads,
    )
}
