//! Every row, named `group/what`. Pools have 2 threads unless the name ends in a count, as `/32t`.

mod batch;
mod flat;
mod full;
mod overhead;
mod published;
mod real;
mod size;
mod stealing;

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
    groups.iter().flat_map(|rows| rows()).collect()
}
