//! Offers three servers the same requests, open loop, from half of their capacity to four times it.
//!
//! Each point gets a fresh server, and the servers take turns, so that none inherits a backlog and
//! a slow spell of the machine falls on all of them. Every digest is checked.

mod command;
mod load;
mod max_wait;
mod report;
mod server;
#[expect(dead_code, reason = "the query string is for the servers")]
#[path = "../../../examples/service/work.rs"]
mod work;

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use load::Client;
use report::Point;
use server::Server;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const USAGE: &str = "\
usage: cargo bench --manifest-path benches/overload/Cargo.toml -- [--time TIME] [--svg FILE | --max-wait RUNS]

  --time TIME       how long each point lasts, from 100ms to 1m (default: 5s)
  --svg FILE        where the plot goes, from the repository's root (default: target/overload.svg)
  --max-wait RUNS   instead, compare max_wait with a semaphore as the cost changes, 1 to 100 times";

/// Multiples of the measured capacity.
const LOADS: [f64; 5] = [0.5, 1.0, 2.0, 3.0, 4.0];
/// The CPU time of one request.
const COST: Duration = Duration::from_millis(10);
/// The service's start deadline, and the latency within which an answer counts as in time.
const DEADLINE: Duration = Duration::from_millis(100);
/// How long a client waits before it hangs up.
const PATIENCE: Duration = Duration::from_secs(1);
const BODY: &[u8] = &[b'x'; 16 * 1024];

/// A request that has a given cost on this machine, and its answer.
struct Work {
    rounds: u64,
    digest: String,
}

impl Work {
    fn calibrate(cost: Duration) -> Self {
        const TRIAL: u64 = 100_000;
        let time = |_| {
            let start = Instant::now();
            black_box(work::digest(black_box(BODY), TRIAL));
            start.elapsed()
        };
        let fastest = (0..20).map(time).min().expect("there are trials");
        let rounds = (TRIAL as f64 * cost.div_duration_f64(fastest)) as u64;
        let digest = work::digest(BODY, rounds).expect("only a task can be cancelled");
        Self { rounds, digest }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    if let Err(error) = run().await {
        eprintln!("overload: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

async fn run() -> Result<()> {
    let (time, svg, max_wait) = options().map_err(|error| format!("{error}\n{USAGE}"))?;
    // Every request that waits holds a connection, here and in the server, which inherits this.
    rlimit::increase_nofile_limit(u64::MAX)?;

    let threads = std::thread::available_parallelism()?.get();
    if let Some(runs) = max_wait {
        return max_wait::compare(threads, time, runs).await;
    }
    let queue = command::queue(threads, COST);
    let servers = servers(threads, queue)?;
    let work = Work::calibrate(COST);
    let capacity = {
        let server = Server::start(&servers[0].1)?;
        Client::new(&server, &work)
            .closed_loop(2 * threads, time)
            .await?
    };
    check_capacity(capacity, threads, COST);

    println!(
        "{threads} threads and a queue of {queue}. A request is {} KiB and {COST:?} of CPU, and \
         capacity measures {capacity:.0} a second. The deadline is {DEADLINE:?}, clients give up after \
         {PATIENCE:?}, and each point lasts {time:?}.\n\n{}",
        BODY.len() / 1024,
        report::HEADER,
    );
    let mut curves = servers.each_ref().map(|(name, _)| (*name, Vec::new()));
    for load in LOADS {
        for ((name, command), (_, points)) in servers.iter().zip(&mut curves) {
            let server = Server::start(command)?;
            let run = Client::new(&server, &work)
                .open_loop(&server, load * capacity, time)
                .await;
            let point = Point::new(run.map_err(|error| format!("{name}: {error:?}"))?, time);
            println!("{}", point.row(name, load));
            points.push(point);
        }
    }
    println!("\n{}", curves.each_ref().map(report::summary).join("\n"));
    report::plot(&curves, &svg)?;
    eprintln!("drew {}", svg.canonicalize()?.display());
    Ok(())
}

fn check_capacity(capacity: f64, threads: usize, cost: Duration) {
    let ideal = threads as f64 / cost.as_secs_f64();
    if capacity < 0.8 * ideal {
        eprintln!("warning: capacity is well below {ideal:.0} a second: is the machine busy?");
    }
}

fn options() -> Result<(Duration, PathBuf, Option<usize>)> {
    let mut args = pico_args::Arguments::from_env();
    args.contains("--bench"); // Cargo adds it.
    let time = args.opt_value_from_fn("--time", humantime::parse_duration)?;
    let time = time.unwrap_or(Duration::from_secs(5));
    let svg: PathBuf = args
        .opt_value_from_str("--svg")?
        .unwrap_or("target/overload.svg".into());
    let max_wait = args.opt_value_from_str("--max-wait")?;
    if let Some(runs) = max_wait.filter(|runs| !(1..=100).contains(runs)) {
        return Err(format!("--max-wait {runs} is out of range").into());
    }
    if let Some(extra) = args.finish().first() {
        return Err(format!("unexpected argument {extra:?}").into());
    }
    if !(Duration::from_millis(100)..=Duration::from_secs(60)).contains(&time) {
        return Err(format!("--time {time:?} is out of range").into());
    }
    let svg = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(svg);
    std::fs::create_dir_all(svg.parent().ok_or("--svg needs a file name")?)?;
    Ok((time, svg, max_wait))
}

/// Each server's name and command. The two that have bounds get the same ones.
fn servers(threads: usize, queue: usize) -> Result<[(&'static str, Vec<String>); 3]> {
    let settings = format!("deadline = '{DEADLINE:?}'\ninteractive.queue_capacity = {queue}");
    Ok([
        ("workyard", command::service(threads, &settings)?),
        ("spawn_blocking", command::unbounded()),
        (
            "spawn_blocking + semaphore",
            command::semaphore(threads, COST),
        ),
    ])
}
