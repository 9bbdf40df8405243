//! The service with only `max_wait` set, beside a tuned semaphore, as a request's cost rises fivefold.

use std::time::Duration;

use crate::load::Client;
use crate::report::Point;
use crate::server::Server;
use crate::{DEADLINE, Result, Work, check_capacity, command};

const COSTS: [Duration; 2] = [Duration::from_millis(4), Duration::from_millis(20)];
/// The multiple of the measured capacity that is offered.
const LOAD: f64 = 4.0;
/// How long each server has that load before a measurement.
const LEAD_IN: Duration = Duration::from_secs(1);

/// Each row's server, the index of its cost, and the row that it is a percentage of.
const ROWS: [(&str, usize, usize); 5] = [
    ("workyard with max_wait", 0, 1),
    ("semaphore, tuned", 0, 1),
    ("workyard, untouched", 1, 3),
    ("semaphore, retuned", 1, 3),
    ("semaphore, left as it was", 1, 3),
];

pub async fn compare(threads: usize, time: Duration, runs: usize) -> Result<()> {
    let work = COSTS.map(Work::calibrate);
    let mut results = Vec::new();
    for run in 1..=runs {
        eprintln!("run {run} of {runs}");
        results.push(measure(threads, &work, time).await?);
    }
    println!(
        "{threads} threads at {LOAD} times their capacity. The deadline is {DEADLINE:?}, and each point \
         lasts {time:?}. Each cell is the median of {runs}, and the worst.\n\n\
         | Cost | Server | In time, a second | % of the tuned semaphore |\n|--:|---|--:|--:|"
    );
    for (row, (name, cost, base)) in ROWS.into_iter().enumerate() {
        let rate = cell(results.iter().map(|rates| rates[row]));
        let share = cell(results.iter().map(|rates| 100.0 * rates[row] / rates[base]));
        println!("| {:?} | {name} | {rate} | {share} |", COSTS[cost]);
    }
    Ok(())
}

/// The answers in time for each second, in the order of [`ROWS`].
async fn measure(threads: usize, work: &[Work; 2], time: Duration) -> Result<Vec<f64>> {
    // The service's own deadline and its short queue are taken out of the way.
    let settings = format!(
        "deadline = 'never'\ninteractive.queue_capacity = 1024\ninteractive.max_wait = '{:?}'",
        DEADLINE / 2
    );
    let service = Server::start(&command::service(threads, &settings)?)?;
    let tuned = Server::start(&command::semaphore(threads, COSTS[0]))?;
    let retuned = Server::start(&command::semaphore(threads, COSTS[1]))?;

    let mut capacities = Vec::new();
    for (server, work) in [&tuned, &retuned].into_iter().zip(work) {
        let client = Client::new(server, work);
        capacities.push(client.closed_loop(2 * threads, LEAD_IN).await?);
    }
    for (&capacity, cost) in capacities.iter().zip(COSTS) {
        check_capacity(capacity, threads, cost);
    }
    let mut rates = Vec::new();
    let servers = [&service, &tuned, &service, &retuned, &tuned];
    for (server, (_, cost, _)) in servers.into_iter().zip(ROWS) {
        let (client, rate) = (Client::new(server, &work[cost]), LOAD * capacities[cost]);
        client.open_loop(server, rate, LEAD_IN).await?;
        let run = client.open_loop(server, rate, time).await?;
        rates.push(Point::new(run, time).in_time());
    }
    Ok(rates)
}

fn cell(values: impl Iterator<Item = f64>) -> String {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    format!("{:.1} ({:.1})", values[(values.len() - 1) / 2], values[0])
}
