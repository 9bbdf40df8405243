//! Every row, named `group/what`. Pools have 2 threads unless the name ends in a count, as `/32t`.

mod batch;
mod flat;
mod full;
#[cfg(feature = "recent")]
mod futures;
mod overhead;
mod published;
mod real;
mod size;
mod stealing;
#[cfg(feature = "recent")]
mod tagged;

use crate::row::Row;

pub fn all() -> Vec<Row> {
    let groups = [
        published::rows,
        real::rows,
        full::rows,
        overhead::rows,
        flat::rows,
        size::rows,
        batch::rows,
        stealing::rows,
    ];
    let rows = groups.iter().flat_map(|rows| rows());
    #[cfg(feature = "recent")]
    let rows = rows.chain(recent());
    rows.collect()
}

#[cfg(feature = "recent")]
fn recent() -> impl Iterator<Item = Row> {
    let rows = tagged::rows().into_iter().chain(futures::rows());
    rows.map(|row| Row {
        recent: true,
        ..row
    })
}
