//! workyard's benchmarks. `cargo bench -- --help` lists the options.

mod benchmark;
mod machine;
mod page;
mod plot;
mod report;
mod scenarios;
mod speed;
mod table;

use std::fs::File;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::benchmark::Benchmark;
use crate::report::Runs;
use crate::scenarios::MIXED;
use crate::table::Table;

/// Measures workyard beside other pools and prints Markdown tables.
#[derive(argh::FromArgs)]
struct Args {
    /// run the benchmarks whose name contains any of these (default: all)
    #[argh(positional)]
    filters: Vec<String>,
    /// how often to run each (default: 5)
    #[argh(option, default = "NonZeroUsize::new(5).unwrap()")]
    runs: NonZeroUsize,
    /// a page in which to replace each table that is measured in full, between its markers; may be
    /// repeated
    #[argh(option)]
    write: Vec<PathBuf>,
    /// an SVG file in which to draw the mixed scenarios, which must all be chosen
    #[argh(option)]
    plot: Option<PathBuf>,
    /// list the benchmarks
    #[argh(switch)]
    list: bool,
    /// take one sample of this entrant in this process, as a profiler needs; the filter must be a
    /// whole name
    #[argh(option)]
    sample: Option<String>,
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    if let Some(entrant) = &args.sample {
        println!("{}", speed::sample(&args.filters.join(" "), entrant)?);
        return Ok(());
    }
    let all = Vec::from_iter(
        speed::benchmarks()
            .into_iter()
            .chain(scenarios::benchmarks()),
    );
    let chosen = choose(&all, &args.filters)?;
    if args.list {
        chosen.iter().for_each(|it| println!("{}", it.name()));
        return Ok(());
    }

    // A wrong path or marker fails now, and not after the runs.
    let size = |table: &Table| all.iter().filter(|it| it.table == table).count();
    let groups = chosen.chunk_by(|a, b| a.table == b.table);
    let whole = groups.filter(|group| group.len() == size(group[0].table));
    let whole = Vec::from_iter(whole.map(|group| group[0].table));
    for path in &args.write {
        page::check(path, &whole)?;
    }
    if let Some(path) = &args.plot {
        ensure!(whole.contains(&&MIXED), "--plot needs all of mixed/");
        let file = File::options().create(true).append(true).open(path);
        file.with_context(|| format!("cannot write {}", path.display()))?;
    }

    let results = measure(&chosen, args.runs.get());
    let groups = results.chunk_by(|a, b| a.table() == b.table());
    let tables = Vec::from_iter(groups.map(|group| (group[0].table(), report::markdown(group))));
    for (table, text) in &tables {
        println!("\n{}", page::section(table, text));
    }
    for path in &args.write {
        for (table, text) in tables.iter().filter(|it| whole.contains(&it.0)) {
            page::write(path, table, text)?;
        }
    }
    if let Some(path) = &args.plot {
        let mixed = results.iter().filter(|it| *it.table() == MIXED);
        plot::draw(&Vec::from_iter(mixed.flat_map(Runs::lines)), path)?;
    }
    ensure!(!results.iter().any(Runs::has_failed), "a benchmark failed");
    Ok(())
}

fn choose<'a>(all: &'a [Benchmark], filters: &[String]) -> Result<Vec<&'a Benchmark>> {
    for filter in filters {
        let is_known = all.iter().any(|it| it.name().contains(filter));
        ensure!(
            is_known,
            "no benchmark's name contains {filter:?}; see --list"
        );
    }
    let is_chosen = |it: &&Benchmark| {
        filters.is_empty() || filters.iter().any(|filter| it.name().contains(filter))
    };
    Ok(all.iter().filter(is_chosen).collect())
}

/// Each run goes through every benchmark, so a slow spell of the machine spoils only one run of each.
fn measure<'a>(chosen: &[&'a Benchmark], runs: usize) -> Vec<Runs<'a>> {
    let (start, mut results) = (
        Instant::now(),
        Vec::from_iter(chosen.iter().map(|it| Runs::new(it))),
    );
    for run in 1..=runs {
        for (benchmark, result) in chosen.iter().zip(&mut results) {
            // A hang is waited for once only.
            if !result.has_failed() {
                eprintln!(
                    "[run {run} of {runs}, {:.1?}] {}",
                    start.elapsed(),
                    benchmark.name()
                );
                result.add(
                    benchmark
                        .run()
                        .inspect_err(|error| eprintln!("  failed: {error:#}")),
                );
            }
        }
    }
    eprintln!("{:.0?} in all", start.elapsed());
    results
}
