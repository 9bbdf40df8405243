//! What single operations cost. Pools have 2 threads unless a row says otherwise.

mod batch;
mod execute;
mod flat;
mod futures;
mod load;
mod memory;
mod others;
mod pool;
mod published;
mod rounds;
mod row;
mod size;
mod stealing;
mod tally;
mod telemetry;
mod waiting;

use anyhow::{Context, Result};

use self::rounds::Costs;
use self::row::Row;
use crate::benchmark::Benchmark;
use crate::table::{Cell, Run, Table};

const EXECUTE: Table = Table {
    name: "execute",
    method: "Empty tasks from one producer on 2 threads, as a multiple of the cost of rusty_pool's \
        bare `execute`. \"README\" is `max_threads(256)`, adaptive growth and a `max_wait` too long to refuse.",
    columns: &["`execute`", "Cost", "Nanoseconds"],
    judged_by: Run::Median,
};

const PEERS: Table = Table {
    name: "peers",
    method: "Throughput as a multiple of the best peer's, on 2 threads unless stated. The peers are \
        threadpool, rusty_pool, threadfin, rayon, futures, executors, qubit and tokio; those with \
        telemetry keep it by hand. Entrants take turns, each sample in a new process.",
    columns: &["Work", "Throughput", "Peer"],
    judged_by: Run::Median,
};

const SCALE: Table = Table {
    name: "scale",
    method: "The cost of one operation, as a multiple of its cost in the second case.",
    columns: &["Operation", "Cost"],
    judged_by: Run::Median,
};

const WAITING: Table = Table {
    name: "waiting",
    method: "The tasks are empty, so all of the time is the pool's.",
    columns: &["Case", "workyard"],
    judged_by: Run::Worst,
};

const MEMORY: Table = Table {
    name: "memory",
    method: "The growth of the heap in the README's pool, within ten seconds of the last task.",
    columns: &["After", "KB"],
    judged_by: Run::Worst,
};

/// Turns the costs of a row's entrants into its figure and its other cells.
type Figure = fn(&Costs) -> (f64, Vec<Cell>);

fn tables() -> Vec<(&'static Table, Figure, Vec<Row>)> {
    let peers = [
        published::rows(),
        telemetry::rows(),
        futures::rows(),
        batch::rows(),
        stealing::rows(),
    ];
    let scale = [
        flat::rows(),
        size::rows(),
        vec![telemetry::deadline(), stealing::on_and_off()],
    ];
    vec![
        (
            &EXECUTE,
            |it| (it.ours / it.best, vec![Cell::Number(it.ours)]),
            execute::rows(),
        ),
        (
            &PEERS,
            |it| (it.best / it.ours, vec![Cell::Text(it.best_name)]),
            peers.into_iter().flatten().collect(),
        ),
        (
            &SCALE,
            |it| (it.ours / it.best, vec![]),
            scale.into_iter().flatten().collect(),
        ),
        (&WAITING, |it| (it.ours, vec![]), waiting::rows()),
        (&MEMORY, |it| (it.ours, vec![]), memory::rows()),
    ]
}

pub fn benchmarks() -> Vec<Benchmark> {
    let mut all = Vec::new();
    for (table, figure, rows) in tables() {
        all.extend(rows.into_iter().map(|row| {
            Benchmark::new(table, &row.name.clone(), move || {
                let costs = rounds::measure(&table.qualify(&row.name), &row.entrants)?;
                let (figure, others) = figure(&costs);
                Ok(vec![row.line(figure, others)])
            })
        }));
    }
    all
}

/// Takes one sample in this process.
pub fn sample(name: &str, entrant: &str) -> Result<f64> {
    let named = |(table, _, rows): (&Table, _, Vec<Row>)| {
        rows.into_iter()
            .find(|row| table.qualify(&row.name) == name)
    };
    let row = tables().into_iter().find_map(named);
    let row = row.with_context(|| format!("no benchmark that takes samples is called {name:?}"))?;
    let found = row.entrants.iter().find(|it| it.name == entrant);
    found
        .with_context(|| format!("{name} has no entrant {entrant:?}"))?
        .sample()
}
