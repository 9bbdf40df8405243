//! workyard's benchmark. `cargo bench -- --help` lists the options, and `rows` has the rows.

mod baseline;
mod chart;
mod distance;
mod fold;
mod load;
mod outcome;
mod peers;
mod pool;
mod report;
mod rounds;
mod row;
mod rows;
mod tally;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use crate::outcome::Outcome;
use crate::rounds::Plan;
use crate::row::Row;

/// Measures workyard beside the published pools and prints Markdown tables.
#[derive(argh::FromArgs)]
struct Args {
    /// run the rows whose name contains any of these (default: all)
    #[argh(positional)]
    filters: Vec<String>,
    /// run only the headline rows
    #[argh(switch)]
    headline: bool,
    /// take 3 rounds, and drop the slow peers after the first
    #[argh(switch)]
    quick: bool,
    /// take exactly this many rounds (default: 7, or as few as 3 in a slow row)
    #[argh(option)]
    rounds: Option<NonZeroUsize>,
    /// run these entrants alone, as in "workyard,rayon"
    #[argh(option)]
    only: Option<String>,
    /// add workyard as it is in this git revision to each row
    #[argh(option)]
    against: Option<String>,
    /// add the results to this file, for --fold
    #[argh(option)]
    save: Option<PathBuf>,
    /// measure nothing, and print the median and worst ratios of the runs saved in this file
    #[argh(option)]
    fold: Option<PathBuf>,
    /// draw the ratios in this SVG file
    #[argh(option)]
    chart: Option<PathBuf>,
    /// list the rows and their entrants
    #[argh(switch)]
    list: bool,
    /// print one sample of this row's first entrant, for a parent process
    #[argh(option, hidden_help)]
    sample: Option<String>,
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    let rows = select(&args)?;
    if let Some(name) = &args.sample {
        let row = rows
            .iter()
            .find(|row| row.name == *name)
            .context("no such row")?;
        println!("{}", row.entrants[0].sample()?);
    } else if args.list {
        for row in rows {
            let names: Vec<_> = row.entrants.iter().map(|entrant| entrant.name).collect();
            println!("{:36}{}", row.name, names.join(","));
        }
    } else if let Some(path) = &args.fold {
        let rows = fold::load(path)?;
        report::print_fold(&rows);
        draw(
            &Vec::from_iter(rows.iter().map(|runs| runs.middle().clone())),
            &args,
        )?;
    } else {
        draw(&measure(&rows, &args)?, &args)?;
    }
    Ok(())
}

fn select(args: &Args) -> Result<Vec<Row>> {
    let mut rows = rows::all();
    rows.retain(|row| row.headline || !args.headline);
    for filter in &args.filters {
        let known = rows.iter().any(|row| row.name.contains(filter));
        ensure!(known, "no row's name contains {filter:?}; see --list");
    }
    if !args.filters.is_empty() {
        rows.retain(|row| args.filters.iter().any(|filter| row.name.contains(filter)));
    }
    if let Some(only) = &args.only {
        for name in only.split(',') {
            let known = rows
                .iter()
                .flat_map(|row| &row.entrants)
                .any(|entrant| entrant.name == name);
            ensure!(known, "these rows have no entrant {name:?}; see --list");
        }
        rows.retain_mut(|row| {
            row.entrants
                .retain(|entrant| only.split(',').any(|name| name == entrant.name));
            !row.entrants.is_empty()
        });
    }
    Ok(rows)
}

fn measure(rows: &[Row], args: &Args) -> Result<Vec<Outcome>> {
    let (rounds, opening_rounds) = if args.quick { (3, 1) } else { (7, 2) };
    let plan = Plan {
        rounds: args.rounds.map_or(rounds, usize::from),
        opening_rounds,
        time_each: args
            .rounds
            .map_or(Duration::from_millis(450), |_| Duration::MAX),
        baseline: args.against.as_deref().map(baseline::build).transpose()?,
    };
    let work = load::cost(1000, |tasks| {
        (0..tasks).for_each(|_| load::work(0, 4 * load::MICROSECOND))
    }) / 1000.0;

    let (start, mut outcomes) = (Instant::now(), Vec::new());
    for (row, number) in rows.iter().zip(1..) {
        eprintln!(
            "[{number}/{}, {:.1?}] {}",
            rows.len(),
            start.elapsed(),
            row.name
        );
        outcomes.push(
            plan.measure(row)
                .with_context(|| format!("in row {}", row.name))?,
        );
    }

    let (cores, time) = (thread::available_parallelism()?, start.elapsed());
    println!("\nCores: {cores}. Time: {time:.0?}. The \"4 µs\" task takes {work:.1} µs here.");
    report::print_run(&outcomes);
    if let Some(path) = &args.save {
        fold::save(path, &outcomes)?;
    }
    Ok(outcomes)
}

fn draw(outcomes: &[Outcome], args: &Args) -> Result<()> {
    let Some(path) = &args.chart else {
        return Ok(());
    };
    fs::write(path, chart::draw(outcomes))
        .with_context(|| format!("cannot write {}", path.display()))
}
