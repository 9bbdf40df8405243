//! Runs the scenarios, as often as asked, and prints each figure's median and worst.

mod adaptive;
mod disturbance;
mod executor;
mod fairness;
mod load;
mod max_wait;
mod neighbour;
mod plot;
mod report;
mod trace;
mod work;

use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;

use disturbance::watch;
use report::Row;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "\
usage: cargo run --release --manifest-path benches/scenarios/Cargo.toml -- [FILTER] [--runs N] [--svg FILE]

  FILTER       only the scenarios whose names contain it
  --runs N     how often each runs, from 1 to 100 (default: 1)
  --svg FILE   instead of measuring, plot threads and throughput through the four phases";

struct Scenario {
    name: &'static str,
    /// Its tasks use no CPU, so it can run beside others of its kind.
    only_sleeps: bool,
    run: fn() -> Vec<Row>,
}

impl Scenario {
    const fn computing(name: &'static str, run: fn() -> Vec<Row>) -> Self {
        let only_sleeps = false;
        Self {
            name,
            only_sleeps,
            run,
        }
    }

    const fn sleeping(name: &'static str, run: fn() -> Vec<Row>) -> Self {
        let only_sleeps = true;
        Self {
            name,
            only_sleeps,
            run,
        }
    }
}

const SCENARIOS: &[Scenario] = &[
    Scenario::computing("adaptive/phases", adaptive::phases),
    Scenario::computing("adaptive/neighbour", adaptive::neighbour),
    Scenario::computing("adaptive/pinned", adaptive::pinned),
    Scenario::sleeping("adaptive/mutex", adaptive::mutex),
    Scenario::sleeping("adaptive/long", adaptive::long),
    Scenario::sleeping("adaptive/stall", adaptive::stall),
    Scenario::sleeping("fairness/tenants", fairness::tenants),
    Scenario::sleeping("fairness/shares", fairness::shares),
    Scenario::sleeping("max-wait", max_wait::changing_costs),
];

fn main() -> ExitCode {
    if let Err(error) = run() {
        eprintln!("scenarios: {error}\n{USAGE}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run() -> Result<()> {
    let mut args = pico_args::Arguments::from_env();
    if args.contains(neighbour::FLAG) {
        neighbour::compute_until_dismissed();
        return Ok(());
    }
    if args.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return Ok(());
    }
    let runs: usize = args.opt_value_from_str("--runs")?.unwrap_or(1);
    let svg: Option<PathBuf> = args.opt_value_from_str("--svg")?;
    let filter: String = args.opt_free_from_str()?.unwrap_or_default();
    if let Some(extra) = args.finish().first() {
        return Err(format!("unexpected argument {extra:?}").into());
    }
    if !(1..=100).contains(&runs) {
        return Err(format!("--runs {runs} is out of range").into());
    }
    if let Some(path) = svg {
        // A path that cannot be written fails now, and not after the runs.
        std::fs::File::create(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        return plot::draw(&adaptive::timelines(), &path);
    }
    let chosen = Vec::from_iter(SCENARIOS.iter().filter(|it| it.name.contains(&filter)));
    if chosen.is_empty() {
        let names = Vec::from_iter(SCENARIOS.iter().map(|it| it.name)).join(", ");
        return Err(format!("{filter:?} is in none of {names}").into());
    }
    measure(&chosen, runs);
    Ok(())
}

fn measure(scenarios: &[&Scenario], runs: usize) {
    let (sleeping, computing): (Vec<&Scenario>, _) =
        scenarios.iter().partition(|it| it.only_sleeps);
    let mut results = vec![Vec::new(); scenarios.len()];
    for run in 1..=runs {
        eprintln!("run {run} of {runs}");
        let mut rows = Vec::from_iter(computing.iter().map(|it| watch(it.name, it.run)));
        if !sleeping.is_empty() {
            rows.extend(watch("those that sleep", || {
                side_by_side(&sleeping, |it| (it.run)())
            }));
        }
        (results.iter_mut().zip(rows)).for_each(|(all, rows)| all.push(rows));
    }
    println!(
        "{} cores. Each cell is the median of {runs}, and the worst.",
        cores()
    );
    for (scenario, runs) in computing.iter().chain(&sleeping).zip(results) {
        println!("\n### {}\n\n{}", scenario.name, report::table(&runs));
    }
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Maps the items, each on a thread of its own.
fn side_by_side<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    f: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    thread::scope(|scope| {
        let threads = Vec::from_iter(items.into_iter().map(|item| scope.spawn(|| f(item))));
        Vec::from_iter(
            threads
                .into_iter()
                .map(|it| it.join().expect("a run failed")),
        )
    })
}
